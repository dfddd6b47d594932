"""From a notebook's variables to a run's parameters."""

import ast
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lowvaf.config.loading import load_parameters, parameters_from
from lowvaf.config.parameters import Parameters
from lowvaf.errors import ParameterError

PACKAGE = Path(__file__).parents[1]
PARAMETER_FILE = "parameter_file"
KEYS = {PARAMETER_FILE, *Parameters.model_fields}
INPUT_KEYS = {"samples", "reference", "counts", "simulate", "experiment"}
INJECTED = "# Parameters"
"""How papermill starts the cell that it adds."""
COMMAND = "LOWVAF_COMMAND"
"""Tells a notebook what the `lowvaf run` that started it was given. That holds the folder, and will publish."""
UPGRADE = (
    "The notebooks of lowvaf 0.1.0 only displayed results. If you have copies of those, write new ones with "
    "`lowvaf init NEW_FOLDER`, and move your own cells into them."
)


def shipped(folder: str) -> Path:
    """`notebooks` or `params`: inside the package if it came as a wheel, else at the top of the checkout."""
    return PACKAGE / folder if (PACKAGE / folder).is_dir() else PACKAGE.parents[1] / folder


def analysis_notebooks() -> list[Path]:
    return sorted(shipped("notebooks").glob("[0-9][0-9]_*.py"))


def notebook_variables(variables: Mapping[str, Any], is_rerun: bool) -> dict[str, Any]:
    """The variables that are meant as parameters, misspelt ones included.

    A kernel keeps every variable of an earlier run through the notebook, even if its line has been deleted. So only
    those count that the parameters' cell, and the cells between it and `from_notebook`, assigned when they last ran.
    """
    # All four notebooks of 0.1.0 import this module, and no later one does.
    if getattr(variables.get("warnings"), "__name__", None) == "lowvaf.report.warnings":
        raise ParameterError(f"This notebook is out of date. {UPGRADE}")
    cells = list(variables.get("_ih", ()))
    assigned = [_assigned_in(cell) for cell in cells]
    if starts := [
        number for number, names in enumerate(assigned) if PARAMETER_FILE in names and number < len(cells) - 1
    ]:
        # papermill's cell follows the parameters' cell, and may name a parameter file too.
        start = starts[-2] if len(starts) > 1 and cells[starts[-1]].startswith(INJECTED) else starts[-1]
        stop = next((number for number in range(start, len(cells)) if "from_notebook" in cells[number]), len(cells) - 1)
        names = set().union(*assigned[start:stop], assigned[stop] & KEYS)
    else:
        # IPython lists its own variables, and those of the user's start-up files.
        hidden = variables["get_ipython"]().user_ns_hidden if "get_ipython" in variables else ()
        names = KEYS if is_rerun else KEYS | (variables.keys() - set(hidden))
    return {
        name: value
        for name, value in variables.items()
        if name in names
        and not name.startswith("_")
        and isinstance(value, str | int | float | list | dict | os.PathLike)
    }


def _assigned_in(cell: str) -> set[str]:
    try:
        nodes = ast.walk(ast.parse(cell))
    except SyntaxError:
        return set()
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def is_trial(variables: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    """Anything but a whole parameter file that papermill has put into the notebook."""
    return not (given.keys() & INPUT_KEYS and any(cell.startswith(INJECTED) for cell in variables.get("_ih", ())))


def notebook_parameters(variables: Mapping[str, Any]) -> Parameters:
    """Variables that name no input are laid over `parameter_file`, or over the demo if there is none."""
    given = {name: value for name, value in variables.items() if name != PARAMETER_FILE}
    if not given.keys() & INPUT_KEYS:
        file = load_parameters(variables.get(PARAMETER_FILE) or shipped("params") / "demo.yaml")
        given = _laid_over(file.model_dump(mode="json", exclude_unset=True), given)
    return parameters_from(given)


def _laid_over(below: Any, above: Any) -> Any:
    if not isinstance(below, dict) or not isinstance(above, dict):
        return above
    return below | {key: _laid_over(below.get(key), value) for key, value in above.items()}
