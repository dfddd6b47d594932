"""lowvaf finds cancer mutations carried by a few reads in ten thousand. docs/api.md describes this interface."""

from importlib import import_module
from typing import Any

# Imported on first use, so that the command starts quickly.
_HOMES = {
    "Run": "runner.run",
    "DataError": "errors",
    "LowvafError": "errors",
    "ParameterError": "errors",
    "call_variants": "api",
    "count_reads": "api",
    "fit_errors": "api",
    "open_counts": "stores",
    "read_counts": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
