"""Notebooks, executed by papermill on this interpreter's own kernel."""

import gc
import logging
import os
import tempfile
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import zip_longest
from pathlib import Path
from typing import Any

import jupytext
import nbformat
import papermill
from jupyter_client import AsyncKernelClient, AsyncKernelManager
from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpecManager
from jupyter_core.utils import ensure_event_loop, run_sync
from nbclient.exceptions import DeadKernelError

from lowvaf.errors import DataError, LowvafError, ParameterError
from lowvaf.runner.variables import UPGRADE

KERNEL = {"name": NATIVE_KERNEL_NAME, "display_name": "Python 3", "language": "python"}
LONGEST_SOCKET_FOLDER = 70
"""A socket's whole path must fit into about 100 bytes."""
_LAST_CELL = """\
# This shows that the notebook got to its end, and clears the kernel for the next.
get_ipython().reset()
__import__("os").chdir({folder!r})"""


def read_notebook(path: Path) -> nbformat.NotebookNode:
    """From `.ipynb`, or from a percent-format `.py`."""
    try:
        notebook = jupytext.read(path)
        nbformat.validate(notebook)
    except (ValueError, TypeError, AttributeError, nbformat.ValidationError) as error:
        raise DataError(f"{path} is not a notebook: {str(error).splitlines()[0]}") from None
    notebook.metadata.pop("jupytext", None)
    notebook.metadata["kernelspec"] = KERNEL
    return notebook


def parameters_cell(notebook: nbformat.NotebookNode, path: Path) -> nbformat.NotebookNode:
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", ()):
            return cell
    raise ParameterError(f"{path} has no cell tagged `parameters`, so it cannot be given the parameter file.")


def execute_in_order(
    paths: Sequence[Path], parameters: Mapping[str, Any], environment: Mapping[str, str], files: Sequence[int] = ()
) -> Generator[tuple[Path, nbformat.NotebookNode]]:
    """Each notebook once it has run, while the next runs. They share a kernel, which saves each the libraries' import,
    but no variables. The kernel inherits the open `files`."""
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    # An inherited MPLBACKEND=Agg would drop every figure that pyplot draws.
    variables = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"} | dict(environment)
    short = None if len(os.fsencode(tempfile.gettempdir())) <= LONGEST_SOCKET_FOLDER else "/tmp"
    with tempfile.TemporaryDirectory(dir=short) as scratch, ThreadPoolExecutor(1) as thread:
        kernel = _Kernel(f"{scratch}/kernel", {"env": variables, "pass_fds": files})
        running = thread.submit(_execute, paths[0], kernel, parameters)
        try:
            for path, following in zip_longest(paths, paths[1:]):
                notebook = running.result()
                if following:
                    running = thread.submit(_execute, following, kernel, parameters)
                yield path, notebook
        finally:
            while not running.done():
                kernel.kill()
                wait([running], timeout=0.2)
            thread.submit(kernel.close).result()


def _execute(path: Path, kernel: "_Kernel", parameters: Mapping[str, Any]) -> nbformat.NotebookNode:
    notebook = read_notebook(path)
    notebook.cells.append(nbformat.v4.new_code_cell(_LAST_CELL.format(folder=str(Path.cwd()))))
    try:
        executed = papermill.execute_notebook(
            notebook, None, dict(parameters), progress_bar=False, start_timeout=600, km=kernel
        )
    except papermill.PapermillExecutionError as error:
        refusal = {kind.__name__: kind for kind in (DataError, ParameterError, LowvafError)}.get(error.ename)
        message = f"{path} failed in cell [{error.exec_count}] with {error.ename}: {error.evalue}"
        if error.ename in ("ImportError", "ModuleNotFoundError", "AttributeError") and "lowvaf" in error.evalue:
            message += f"\n{UPGRADE}"
        raise (refusal(error.evalue) if refusal else LowvafError(message)) from None
    except DeadKernelError:
        raise LowvafError(
            f"The kernel died while running {path}, most likely for lack of memory. Run again with --workers 1, or "
            "use `lowvaf call`, which needs no notebooks: finished work is kept."
        ) from None
    finally:
        kernel.disconnect()
    if executed.cells.pop().execution_count is None:
        raise LowvafError(f"{path} stopped before its last cell. Remove any exit() from it.")
    return executed


class _Kernel(AsyncKernelManager):
    """Ignores the kernels that the user has installed. It talks through files, since ports would be raced for."""

    def __init__(self, sockets: str, launch: dict[str, Any]) -> None:
        quiet = logging.Logger("kernel", logging.CRITICAL)
        super().__init__(transport="ipc", ip=sockets, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), log=quiet)
        self._launch = launch
        self._clients: list[AsyncKernelClient] = []

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        collect_less = f"--IPKernelApp.exec_lines=__import__('gc').set_threshold({gc.get_threshold()[0]})"
        arguments = [*options.get("extra_arguments", ()), collect_less]
        await super().start_kernel(**options | self._launch | {"extra_arguments": arguments})

    def client(self, **options: Any) -> AsyncKernelClient:  # type: ignore[override]
        self._clients.append(super().client(**options))
        return self._clients[-1]

    def disconnect(self) -> None:
        """papermill cleans up only after a kernel of its own making."""
        while self._clients:
            self._clients.pop().stop_channels()

    def close(self) -> None:
        if self.has_kernel:
            run_sync(self.shutdown_kernel)(now=True)
        ensure_event_loop().close()

    def kill(self) -> None:
        """From any thread."""
        if process := getattr(self.provisioner, "process", None):
            process.kill()
