"""`lowvaf run`: a run's notebooks, executed and rendered among its results."""

import json
import re
import shutil
from contextlib import closing
from pathlib import Path
from typing import Any

from lowvaf.config.parameters import Parameters
from lowvaf.errors import ParameterError
from lowvaf.runner.index import INDEX, holds_batch
from lowvaf.runner.kernel import Kernel
from lowvaf.runner.notebooks import execute_in_order, parameters_cell, read_notebook
from lowvaf.runner.run import RESULTS, Run
from lowvaf.runner.variables import COMMAND, analysis_notebooks, shipped
from lowvaf.runner.workers import CAN_FORK

NUMBERED = re.compile(r"\d\d_\w+")
MOST_DRAWING = 4
"""Figures at a time, each in a copy of the kernel."""


def report_on(run: Run, kernel: Kernel, notebooks: Path | None = None) -> Path:
    """Analyse the run, execute its notebooks, publish everything and return the report's path."""
    given = run.parameters
    standard, added = _sources(given, notebooks)
    sources = [*standard, *added]
    pages = {f"{source.stem}.html": _label(source.stem) for source in sources}
    # Every key is set, so that no default edited into a notebook can make it differ from the files.
    parameters = dict.fromkeys(Parameters.model_fields) | given.model_dump(mode="json", exclude_unset=True)
    run.folder.check_free((), sources)
    names = (*RESULTS, INDEX, *pages, *(f"{source.stem}.ipynb" for source in sources))
    links = pages | ({f"../{INDEX}": "All runs"} if holds_batch(run.out.parent) else {})
    with run.holding(names), run.workers.scheduler() as scheduler:
        kernel.preamble = _preamble(run, sources, scheduler, kernel.terminal)
        staging = run.staging
        shutil.rmtree(run.folder.handed, ignore_errors=True)
        with closing(execute_in_order(sources, kernel, parameters)) as executed:
            for source, notebook in executed:
                run.progress.say(f"Finished the notebook {source.stem}")
                _write_pages(notebook, staging / source.stem, given.name, links, is_report=source == standard[-1])
                if source == standard[0] and given.experiment is None:
                    _ = run.context  # Publishing needs this, and a second core can load it while the notebooks run.
        run.take_over_from_notebooks()
        return run.publish() / INDEX


def _write_pages(notebook: Any, stem: Path, name: str, links: dict[str, str], *, is_report: bool) -> None:
    # These are imported only now, while the kernel is busy with the next notebook.
    import nbformat

    from lowvaf.report.pages import notebook_page

    nbformat.write(notebook, f"{stem}.ipynb")
    page = notebook_page(notebook, f"{name}: {_label(stem.name)}", {INDEX: "Report"} | links, code=True)
    Path(f"{stem}.html").write_text(page, "utf-8")
    if is_report:
        stem.with_name(INDEX).write_text(notebook_page(notebook, name, links, code=False), "utf-8")


def _preamble(run: Run, sources: list[Path], scheduler: str | None, terminal: int) -> str:
    """The code by which the notebooks come to share the command's folder, workers and terminal."""
    command: dict[str, Any] = {"out": str(run.out), "workers": run.workers.count, "scheduler": scheduler}
    command["terminal"] = terminal if run.progress.shown else None
    # As in JupyterLab, a notebook can import the modules beside it. An experiment's copy may rely on lowvaf's own.
    modules = [*(str(source.parent.resolve()) for source in sources), str(shipped("notebooks") / "papers")]
    spare_cores = min(run.workers.count, MOST_DRAWING) - 1 if CAN_FORK else 0
    return f"""
__import__("os").environ[{COMMAND!r}] = {json.dumps(command)!a}
__import__("sys").path[:0] = {modules!a}
__import__("lowvaf.plots.display").plots.display.ASIDE.cores = {spare_cores}"""


def _sources(parameters: Parameters, folder: Path | None) -> tuple[list[Path], list[Path]]:
    """The run's notebooks, as the user's copies where there are any, and the numbered ones that the user added."""
    experiment = parameters.experiment
    standard = [shipped("notebooks") / "papers" / f"{experiment.notebook}.py"] if experiment else analysis_notebooks()
    if folder is None:
        return standard, []
    names, copies = [path.stem for path in standard], dict[str, Path]()
    for path in sorted(path for suffix in ("ipynb", "py") for path in folder.glob(f"*.{suffix}")):
        if path.stem in names or (NUMBERED.fullmatch(path.stem) and not experiment):
            notebook = read_notebook(path)
            parameters_cell(notebook, path)
            other = copies.setdefault(path.stem, path)
            if [cell.source for cell in notebook.cells] != [cell.source for cell in read_notebook(other).cells]:
                raise ParameterError(f"--notebooks: {other} and {path} differ. Remove the one that should not run.")
    # In a batch, the folder may be meant for the runs that are no reproduction.
    if not copies and not (experiment and any(folder.glob("[0-9][0-9]_*"))):
        raise ParameterError(
            f"--notebooks: {folder} holds no notebook such as {names[-1]}.ipynb. `lowvaf init DIR` writes copies."
        )
    return [copies.pop(path.stem, path) for path in standard], list(copies.values())


def _label(stem: str) -> str:
    number, _, words = stem.partition("_")
    return f"{int(number)}. {words.replace('_', ' ').capitalize()}" if number.isdigit() else "With its code"
