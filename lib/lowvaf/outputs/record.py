"""run.json: what was run, on what, with what."""

import json
import platform
from datetime import datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from lowvaf.config.parameters import Parameters
from lowvaf.inputs.files import fingerprint, is_one_input
from lowvaf.stores import FORMAT_VERSION

LIBRARIES = ("lowvaf", "numpy", "scipy", "pandas", "numba", "pysam", "xarray", "zarr")


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES} | {"python": platform.python_version()}


def run_record(
    parameters: Parameters, inputs: list[Path], keys: dict[str, str], quality: pd.DataFrame | None, **facts: Any
) -> dict[str, Any]:
    """`keys` names each finished stage by all that it depends on."""
    return {
        "format_version": FORMAT_VERSION,
        "name": parameters.name,
        "finished": datetime.now().astimezone().isoformat(timespec="seconds"),
        **facts,
        "versions": versions(),
        "parameters": parameters.model_dump(mode="json"),
        "inputs": {str(path): fingerprint(path) for path in inputs if is_one_input(path)},
        "keys": keys,
        "samples": {} if quality is None else json.loads(quality.to_json(orient="index", double_precision=15)),
    }
