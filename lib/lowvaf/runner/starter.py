"""`lowvaf init`: a commented parameter file, and notebooks to edit."""

import ast
import inspect
import os
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import nbformat
import yaml

from lowvaf.config.loading import parameters_from
from lowvaf.config.parameters import Parameters
from lowvaf.config.section import Section
from lowvaf.errors import DataError
from lowvaf.inputs.contigs import some
from lowvaf.runner.notebooks import parameters_cell, read_notebook
from lowvaf.runner.variables import PARAMETER_FILE, analysis_notebooks, shipped

PARAMS = "params.yaml"
INTRODUCTION = f"""\
# Run this with: lowvaf run {PARAMS}
# Relative paths start at this file's folder. To change a key, remove the # before it and give it a value."""
EXAMPLES = {
    "annotate": None,
    "samples": "samples.csv",
    "reference": "genome.fa",
    "targets": "panel.bed",
    "counts": "counts.tsv.gz",
    "annotation": "genes.gff3",
    "primers": "primers.bed",
    "keep_duplicates": True,
    "saved": "reports/normals/model.zarr",
    "min_qval": 20,
    "known_variants": "hotspots.vcf",
    "pairs": "pairs.tsv",
    "power_min_vaf": 0.01,
}
"""For the keys that have no default to show. Others that have none are too rare to list."""


def start_project(folder: Path, inputs: Mapping[str, Any]) -> list[Path]:
    """Write the files, or none if any exists. With no `inputs`, the parameter file is a simulated run."""
    given = {"name": folder.resolve().name.lstrip(".") or "run", **inputs}
    if inputs:
        given = parameters_from(given).model_dump(mode="json", exclude_unset=True)
    lines = [INTRODUCTION, *_commented(Parameters, given)]
    if not inputs:
        demo = (shipped("params") / "demo.yaml").read_text("utf-8")
        lines += [
            "\n# A simulated run. To analyse your own `samples`, delete all from here on.",
            demo[demo.index("\nsimulate:") + 1 :],
        ]
    files = {folder / PARAMS: "\n".join(lines).rstrip() + "\n"}
    for source in analysis_notebooks():
        notebook = read_notebook(source)
        cell = parameters_cell(notebook, source)
        setting = f'{PARAMETER_FILE} = "{PARAMS}"  # Read unless an input is given below.'
        cell.source = "\n".join([setting, *cell.source.splitlines()[1:]])
        files[folder / f"{source.stem}.ipynb"] = nbformat.writes(notebook) + "\n"
    return _write_all(folder, files)


def start_lessons(folder: Path, *, lessons: bool, papers: bool) -> list[Path]:
    """Write the lessons, or the experiments with their parameter files and their code, or both."""
    files, notebooks = {}, shipped("notebooks")
    for source in sorted(notebooks.glob("tutorial/*.py")) if lessons else ():
        files[folder / f"{source.stem}.ipynb"] = nbformat.writes(read_notebook(source)) + "\n"
    if papers:
        for source in sorted(notebooks.glob("papers/*.py")):
            notebook, params = read_notebook(source), f"{source.stem}.yaml"
            parameters_cell(notebook, source).source = f'{PARAMETER_FILE} = "{params}"'
            files[folder / f"{source.stem}.ipynb"] = nbformat.writes(notebook) + "\n"
            files[folder / params] = (shipped("params") / params).read_text("utf-8")
        for source in sorted(notebooks.glob("papers/reproduction/*.*")):
            files[folder / "reproduction" / source.name] = source.read_text("utf-8")
    return _write_all(folder, files)


def _write_all(folder: Path, files: Mapping[Path, str]) -> list[Path]:
    if existing := [path.name for path in files if os.path.lexists(path)]:
        raise DataError(f"{folder} already holds {some(existing)}. Nothing was written; choose a new folder.")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    return list(files)


def _commented(section: type[Section], given: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    """The section's keys with their own descriptions, so that the file cannot fall behind the code."""
    for key, field in section.model_fields.items():
        example = EXAMPLES.get(key, None if field.is_required() else field.default)
        if isinstance(example, Section):
            yield f"\n{indent}{key}:"
            yield from _commented(type(example), {}, f"{indent}  ")
        elif key in given or example is not None:
            yield f"\n{indent}# {_description(section, key)}"
            text = yaml.safe_dump({key: given.get(key, example)}, sort_keys=False, allow_unicode=True, width=1000)
            yield f"{indent}{'' if key in given else '#'}{text.rstrip()}"


def _description(section: type[Section], key: str) -> str:
    """A field's docstring. pydantic could gather these, but every command would then wait for it."""
    (definition,) = ast.parse(inspect.getsource(section)).body
    assert isinstance(definition, ast.ClassDef)
    following = {
        ast.unparse(one.target): text for one, text in pairwise(definition.body) if isinstance(one, ast.AnnAssign)
    }
    return ast.literal_eval(ast.unparse(following[key]))
