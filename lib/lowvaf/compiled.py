"""The decorators of all compiled code, whose cache stays true to the source."""

from collections.abc import Callable
from typing import Any

from numba import njit

from lowvaf.sources import source_key


def _compiler(**options: bool) -> Callable[[Callable[..., Any]], Any]:
    def compile_lazily(function: Callable[..., Any]) -> Any:
        # Numba watches only a kernel's own file, so after an upgrade it could go on running an old callee. It names
        # its cache files after the function, so a name that changes with the callees' source prevents that.
        function.__qualname__ += f"_{source_key(function.__module__)[:8]}"
        return njit(cache=True, nogil=True, error_model="numpy", **options)(function)  # type: ignore[call-overload]

    return compile_lazily


kernel = _compiler()
inline_kernel = _compiler(forceinline=True, _nrt=False)
"""Inlined and without reference counting, so that slices and calls are free. In return it may not allocate."""
