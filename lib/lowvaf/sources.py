"""A key that changes with the package's own source, for whatever is cached."""

import hashlib
import os
import re
from functools import cache
from pathlib import Path

LIB = Path(__file__).parents[1]
_IMPORT = re.compile(r"\nfrom (lowvaf[\w.]*) import (\([^)]*\)|.*)")


@cache
def sources() -> dict[str, str]:
    """The text of every module, by its name."""
    return {
        f"{folder}.{name}"[len(str(LIB)) + 1 : -len(".py")].replace(os.sep, "."): Path(folder, name).read_text("utf-8")
        for folder, _, names in os.walk(LIB / "lowvaf")
        for name in names
        if name.endswith(".py") and not name.startswith(".")
    }


@cache
def source_key(module: str) -> str:
    """Changes with the source of a module or package, or of any part of lowvaf that it imports, however indirectly."""
    found = {name for name in sources() if f"{name}.".startswith(f"{module}.")}
    waiting = list(found) if len(found) < len(sources()) else []
    while waiting:
        more = _imported_by(waiting.pop()) - found
        found |= more
        waiting += more
    return hashlib.sha256("".join(sources()[name] for name in sorted(found)).encode()).hexdigest()


@cache
def _imported_by(module: str) -> set[str]:
    imported = set()
    for home, names in _IMPORT.findall("\n" + sources()[module]):
        imported |= {home, *(f"{home}.{name}" for name in re.findall(r"\w+", names))}
    return imported & sources().keys()
