"""From a YAML file or a mapping to validated Parameters, with every mistake in one message."""

import difflib
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from lowvaf.config.parameters import Parameters
from lowvaf.config.section import Section, leaf_types
from lowvaf.errors import ParameterError, Problems
from lowvaf.limits import MAX_PARAMETER_BYTES, MAX_PARAMETER_VALUES

YAML_NULL, YAML_MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


def load_parameters(path: str | Path) -> Parameters:
    """Read a parameter file. Relative paths start at its folder, and `name` defaults to its own."""
    path = Path(path).absolute()
    problems: list[str] = []
    given = _read_yaml(path, problems)
    if not isinstance(given, dict):
        raise ParameterError(f"{path}: expected lines of `key: value`. `lowvaf init` writes an example.")
    if "simulate" in given and given["simulate"] is None:
        given["simulate"] = {}
    if given.get("name") is None:
        given["name"] = path.stem
    return _validated(given, path, problems)


def parameters_from(mapping: Mapping[str, Any]) -> Parameters:
    """Validate parameters that came through papermill or the API. Relative paths start at the working directory."""
    given = dict(mapping)
    if isinstance(given.get("targets"), Path):
        given["targets"] = str(given["targets"].absolute())
    return _validated(given, None, [])


def _read_yaml(path: Path, problems: list[str]) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_PARAMETER_BYTES + 1)
        if len(content) > MAX_PARAMETER_BYTES:
            raise ParameterError(f"{path} is over {MAX_PARAMETER_BYTES:,} bytes, the limit for a parameter file.")
        documents = [_as_text(node, problems, itertools.count()) for node in yaml.compose_all(content, yaml.SafeLoader)]
    except OSError as error:
        raise ParameterError(f"Cannot read the parameter file {path}: {error.strerror}.") from None
    except RecursionError:
        raise ParameterError(f"{path} nests too deeply, or holds over {MAX_PARAMETER_VALUES:,} values.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ParameterError(
            f"{path}{line}: not valid YAML ({error.problem}). Indent with spaces, not tabs, leave a space after "
            "each key's colon, and put 'single quotes' around a value that starts with * or { or holds a colon."
        ) from None
    except yaml.YAMLError:
        raise ParameterError(f"{path} is not UTF-8 text. Save the parameter file as plain text in UTF-8.") from None
    documents = [document for document in documents if document is not None]
    if len(documents) > 1:
        raise ParameterError(f"{path} holds several YAML documents, split by ---. Give each run a file of its own.")
    return documents[0] if documents else None


def _as_text(node: yaml.Node, problems: list[str], values_seen: Iterator[int]) -> Any:
    """The YAML with its scalars left as text, since only the field knows whether `007` is a number."""
    if next(values_seen) > MAX_PARAMETER_VALUES:
        raise RecursionError
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag == YAML_NULL else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_as_text(item, problems, values_seen) for item in node.value]
    inherited: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key_node, value_node in node.value:
        key, value = str(_as_text(key_node, problems, values_seen)), _as_text(value_node, problems, values_seen)
        if key_node.tag == YAML_MERGE and isinstance(value, dict):
            inherited |= value
            continue
        if key in own:
            problems.append(f"{key}: given a second time on line {key_node.start_mark.line + 1}. Keep one.")
        own[key] = value
    return inherited | own


def _validated(given: dict[str, Any], file: Path | None, problems: list[str]) -> Parameters:
    """With no `file` the values came from Python, and advice is given in its terms."""
    try:
        parameters = Parameters.model_validate(given, context={"folder": file.parent if file else Path.cwd()})
    except ValidationError as error:
        # A value that fits no branch of a union fails each. The branch of its own type has the most to say.
        by_value: dict[tuple[str, int], str] = {}
        for details in sorted(error.errors(), key=lambda details: details["type"].endswith("_type")):
            message = _explained(details, in_python=file is None)
            by_value.setdefault((message.partition(":")[0], id(details["input"])), message)
        problems += by_value.values()
    problems = list(dict.fromkeys([*problems, *_conflicts(given)]))
    if problems:
        raise ParameterError("\n  ".join([f"{file or 'Parameters'}:", *problems[: Problems.MOST_SHOWN]]))
    return parameters


def _conflicts(given: dict[str, Any]) -> Iterator[str]:
    """Keys that need or exclude each other."""
    present = {key for key, value in given.items() if value not in (None, "", [])}
    misspelt = {
        near
        for key in given.keys() - Parameters.model_fields.keys()
        for near in _nearest(key, list(Parameters.model_fields))
    }
    meant = present | misspelt
    if "simulate" in present:
        for key in sorted(present & {"samples", "counts", "reference"}):
            yield f"{key}: a simulated run makes its own. Remove either `{key}` or `simulate`."
    elif "counts" in present:
        if isinstance(given.get("samples"), list):
            yield "samples: beside `counts` it can only be a sample sheet. Remove either the list or `counts`."
        if isinstance(given.get("pileup"), dict) and given["pileup"].get("primers"):
            yield "pileup.primers: primers are masked in reads, and `counts` has none. Remove one of the two."
        if "annotation" in present and "reference" not in meant:
            yield "reference: missing. `annotation` needs the FASTA file to name protein changes."
    elif "samples" in present:
        if not meant & {"reference", "counts"}:
            yield "reference: missing. Give the FASTA file that the reads were aligned to."
    elif not meant & {"samples", "counts", "simulate", "experiment"}:
        yield "samples: missing. Give `samples` and `reference`, or `counts`, or `simulate`."


def keys_of(section: type[Section] = Parameters) -> list[str]:
    """Every key of a section and of those within it, as in `pileup.mates`."""
    keys = []
    for name, field in section.model_fields.items():
        keys.append(name)
        for leaf in leaf_types(field.annotation):
            if isinstance(leaf, type) and issubclass(leaf, Section):
                keys += [f"{name}.{inner}" for inner in keys_of(leaf)]
    return keys


def _nearest(word: Any, choices: list[str], cutoff: float = 0.6) -> list[str]:
    return difflib.get_close_matches(str(word).lower(), choices, n=1, cutoff=cutoff)


def _suggestion(section: str, unknown: str, in_python: bool) -> str:
    places = [key.rpartition(".") for key in keys_of()]
    siblings = [name for parent, _, name in places if parent == section]
    elsewhere = [parent for parent, _, name in places if name == unknown]
    if elsewhere and not _nearest(unknown, siblings, cutoff=0.85):
        if not (parent := elsewhere[0]):
            return "It belongs at the top" + ("." if in_python else ", unindented.")
        return f"Write {_example(parent, unknown)}." if in_python else f"It belongs under `{parent}:`, indented."
    if near := _nearest(unknown, siblings):
        return f"Did you mean `{near[0]}`?"
    return f"The keys here are {', '.join(siblings)}."


def _example(section: str, key: str) -> str:
    """A key of a section, as a notebook assigns it."""
    (top, *inner), value = section.split("."), "..."
    for name in reversed([*inner, key]):
        value = f'{{"{name}": {value}}}'
    return f"{top} = {value}"


def _explained(details: ErrorDetails, in_python: bool) -> str:
    known, kind, value = keys_of(), details["type"], details["input"]
    # A location also names list indexes and the branches of unions, which mean nothing to the user.
    key = ""
    for part in details["loc"][:-1] if kind == "extra_forbidden" else details["loc"]:
        if (deeper := f"{key}.{part}".lstrip(".")) in known:
            key = deeper
    if kind == "extra_forbidden":
        unknown = str(details["loc"][-1])
        return f"{key}{'.' if key else ''}{unknown}: unknown key. {_suggestion(key, unknown, in_python)}"
    if kind == "missing":
        return f"{key}: missing."
    if kind == "value_error":
        return f"{key}: {str(details['ctx']['error']).rstrip('.')}."
    shown = repr(value)[:80]
    if kind == "string_type" and not isinstance(value, list | dict):
        return f"{key}: expected text, got {shown}. Put it in quotes, which keep a name such as '007' as it is."
    if kind == "model_type" and in_python:
        first = next(name for name in known if name.startswith(f"{key}.")).rpartition(".")[2]
        return f"{key}: expected a dict, such as {_example(key, first)}; got {shown}."
    if kind == "model_type":
        return f"{key}: expected a section of indented `key: value` lines, got {shown}."
    if kind == "path_type" or key in ("samples", "counts"):
        return f"{key}: expected a path, got {shown}."
    return f"{key}: {details['msg'].removeprefix('Input ').split(', unable')[0]}; got {shown}."
