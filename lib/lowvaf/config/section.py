"""What every section of the parameter file has in common."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator

WHOLE_NUMBER = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+|[1-9](\.[0-9]+)?[eE]\+?[0-9]")
"""As people write large ones, and pydantic does not take them: 10,000 or 1e6."""


def anchored(path: Path, info: ValidationInfo) -> Path:
    """Start a relative path at the parameter file's folder, or at the working directory if there is no file."""
    folder = Path((info.context or {}).get("folder", Path.cwd()))
    path = Path(str(path).strip().replace("\\", "/"))
    try:
        return folder / path.expanduser()
    except RuntimeError:  # A name that starts with ~ and is nobody's home.
        return folder / path


InputPath = Annotated[Path, AfterValidator(anchored)]
Fraction = Annotated[float, Field(gt=0, le=1)]


def leaf_types(annotation: Any) -> list[Any]:
    """The plain types and the choices that an annotation allows, whether alone or as items of lists and mappings."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is None:
        return [annotation]
    if origin is Literal:
        return [part if isinstance(part, str) else type(part) for part in parts]
    parts = parts[:1] if origin is Annotated else parts[1:] if origin is dict else parts
    return [leaf for part in parts for leaf in leaf_types(part)]


def _tidied(value: Any, wanted: list[Any]) -> Any:
    """pydantic turns text into what a field wants. This adds large whole numbers, and choices in any case."""
    if not isinstance(value, str) or str in wanted:
        return value
    text = value.strip().lower()
    if int in wanted and WHOLE_NUMBER.fullmatch(text):
        return float(text.replace(",", ""))
    return text if text in wanted else value


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _read_as_meant(cls, given: Any) -> Any:
        """An empty value means the default."""
        if not isinstance(given, dict):
            return given
        fields = cls.model_fields
        return {
            key: _tidied(value, leaf_types(fields[key].annotation)) if key in fields else value
            for key, value in given.items()
            if key not in fields or not (value is None or (isinstance(value, str) and not value.strip()))
        }
