"""Notebooks, executed by papermill on this interpreter's own kernel."""

import gc
import logging
import os
import tempfile
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jupyter_client import AsyncKernelClient, AsyncKernelManager
from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpecManager
from jupyter_core.utils import ensure_event_loop, run_sync

from lowvaf.errors import DataError, LowvafError, ParameterError
from lowvaf.runner.variables import UPGRADE

# The libraries for notebooks are imported where they are used, so that the kernel can start meanwhile.
if TYPE_CHECKING:
    from nbformat import NotebookNode

KERNEL = {"name": NATIVE_KERNEL_NAME, "display_name": "Python 3", "language": "python"}
LONGEST_SOCKET_FOLDER = 70
"""A socket's whole path must fit into about 100 bytes."""
_LAST_CELL = """\
# This shows that the notebook got to its end, and clears the kernel for the next.
__import__("gc").freeze()  # Else it searches all the libraries for garbage, three times over.
get_ipython().reset()
__import__("gc").unfreeze()
__import__("os").chdir({folder!r})"""


def read_notebook(path: Path) -> "NotebookNode":
    """From `.ipynb`, or from a percent-format `.py`."""
    import jupytext
    import nbformat

    try:
        notebook = jupytext.read(path)
        nbformat.validate(notebook)
    except (ValueError, TypeError, AttributeError, nbformat.ValidationError) as error:
        raise DataError(f"{path} is not a notebook: {str(error).splitlines()[0]}") from None
    notebook.metadata.pop("jupytext", None)
    notebook.metadata["kernelspec"] = KERNEL
    return notebook


def parameters_cell(notebook: "NotebookNode", path: Path) -> "NotebookNode":
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", ()):
            return cell
    raise ParameterError(f"{path} has no cell tagged `parameters`, so it cannot be given the parameter file.")


def execute_in_order(
    paths: Sequence[Path], parameters: Mapping[str, Any], environment: Mapping[str, str], files: Sequence[int] = ()
) -> Generator[tuple[Path, "NotebookNode"]]:
    """Each notebook once it has run, while the next runs. They share a kernel, which saves each the libraries' import,
    but no variables. The kernel inherits the open `files`."""
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    # An inherited MPLBACKEND=Agg would drop every figure that pyplot draws.
    variables = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"} | dict(environment)
    short = None if len(os.fsencode(tempfile.gettempdir())) <= LONGEST_SOCKET_FOLDER else "/tmp"
    with tempfile.TemporaryDirectory(dir=short) as scratch, ThreadPoolExecutor(1) as thread:
        kernel = _Kernel(f"{scratch}/kernel")
        running: Future = thread.submit(kernel.launch, variables, files)
        try:
            running.result()
            running = thread.submit(_execute, paths[0], kernel, parameters)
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


def _execute(path: Path, kernel: "_Kernel", parameters: Mapping[str, Any]) -> "NotebookNode":
    import papermill
    from nbclient.exceptions import DeadKernelError
    from nbformat.v4 import new_code_cell

    notebook = read_notebook(path)
    notebook.cells.append(new_code_cell(_LAST_CELL.format(folder=str(Path.cwd()))))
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
    if executed.cells.pop().execution_count is None:
        raise LowvafError(f"{path} stopped before its last cell. Remove any exit() from it.")
    return executed


class _Client(AsyncKernelClient):
    """Connects once for all the notebooks, since that takes a fifth of a second."""

    _is_ready = False

    def start_channels(self, *channels: bool, **named: bool) -> None:
        if not self._is_ready:
            super().start_channels(*channels, **named)

    async def wait_for_ready(self, timeout: float | None = None) -> None:
        if not self._is_ready:
            await super().wait_for_ready(timeout)
        self._is_ready = True


class _Kernel(AsyncKernelManager):
    """Ignores the kernels that the user has installed. It talks through files, since ports would be raced for."""

    def __init__(self, sockets: str) -> None:
        quiet = logging.Logger("kernel", logging.CRITICAL)
        super().__init__(transport="ipc", ip=sockets, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), log=quiet)
        self.client_factory = _Client
        self._client: AsyncKernelClient | None = None

    def launch(self, variables: dict[str, str], files: Sequence[int]) -> None:
        collect_less = f"--IPKernelApp.exec_lines=__import__('gc').set_threshold({gc.get_threshold()[0]})"
        arguments = ["--HistoryManager.hist_file=:memory:", collect_less]
        run_sync(self.start_kernel)(extra_arguments=arguments, env=variables, pass_fds=files)

    def client(self, **options: Any) -> AsyncKernelClient:  # type: ignore[override]
        self._client = self._client or super().client(**options)
        return self._client

    def close(self) -> None:
        """papermill cleans up only after a kernel of its own making."""
        if self._client:
            self._client.stop_channels()
        if self.has_kernel:
            run_sync(self.shutdown_kernel)(now=True)
        ensure_event_loop().close()

    def kill(self) -> None:
        """From any thread."""
        if process := getattr(self.provisioner, "process", None):
            process.kill()
