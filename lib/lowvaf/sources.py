"""A key that changes with the package's own source, for whatever is cached."""

import hashlib
import re
from functools import cache
from pathlib import Path

LIB = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from (lowvaf[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def source_key(module: str) -> str:
    """Changes with the source of a module or package, or of any part of lowvaf that it imports, however indirectly."""
    sources: dict[str, str] = {}
    inside = (LIB / module.replace(".", "/")).rglob("*.py")
    waiting = [module, *(".".join(path.relative_to(LIB).with_suffix("").parts) for path in inside)]
    while waiting:
        name = waiting.pop()
        if name not in sources:
            sources[name], imported = _read(name)
            waiting += imported
    return hashlib.sha256("".join(sources[name] for name in sorted(sources)).encode()).hexdigest()


@cache
def _read(module: str) -> tuple[str, list[str]]:
    """A module's source and what it imports. An imported name that is no module has neither."""
    path = LIB / f"{module.replace('.', '/')}.py"
    source = path.read_text("utf-8") if path.is_file() else ""
    imported = []
    for home, names in _IMPORT.findall(source):
        imported += [home, *(f"{home}.{name}" for name in re.findall(r"\w+", names))]
    return source, imported
