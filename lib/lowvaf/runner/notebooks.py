"""Notebooks, executed by papermill on this interpreter's own kernel."""

import logging
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import wait
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lowvaf.errors import DataError, LowvafError, ParameterError
from lowvaf.runner.variables import UPGRADE

# Every command that writes a notebook imports this module, and these libraries are slow to import.
if TYPE_CHECKING:
    from nbformat import NotebookNode

    from lowvaf.runner.kernel import Kernel

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_LAST_CELL = """\
# This shows that the notebook got to its end, and clears the kernel for the next.
__import__("lowvaf.plots.display").plots.display.ASIDE.finish()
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
    paths: Sequence[Path], kernel: "Kernel", parameters: Mapping[str, Any]
) -> Generator[tuple[Path, "NotebookNode"]]:
    """Each notebook once it has run, while the next runs. They share the kernel, which saves each the libraries'
    import, but no variables."""
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    running = kernel.thread.submit(_execute, paths[0], kernel, parameters)
    try:
        for path, following in zip_longest(paths, paths[1:]):
            notebook = running.result()
            if following:
                running = kernel.thread.submit(_execute, following, kernel, parameters)
            yield path, notebook
    finally:
        while not running.done():
            kernel.kill()
            wait([running], timeout=0.2)


def _execute(path: Path, kernel: "Kernel", parameters: Mapping[str, Any]) -> "NotebookNode":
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
