"""The decorators of all compiled code, whose cache stays true to the source."""

from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import overload

from lowvaf.sources import source_key


class _QuickCache(FunctionCache):
    """Loads a compiled kernel without first importing all that numba needs to compile one, a quarter of a second."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


def _compiler(**options: bool) -> Callable[[Callable[..., Any]], Any]:
    settings: Any = {"error_model": "numpy", "no_cfunc_wrapper": True, **options}

    def compile_lazily(function: Callable[..., Any]) -> Any:
        @wraps(function)
        def called(*arguments: Any, **keywords: Any) -> Any:
            return dispatcher()(*arguments, **keywords)

        @cache
        def dispatcher() -> Any:
            compiled: Any = njit(nogil=True, **settings)(function)
            compiled._cache = _QuickCache(function)
            return compiled

        # Numba watches only a kernel's own file, so after an upgrade it could go on running an old callee. It names
        # its cache files after the function, so a name that changes with the callees' source prevents that.
        function.__qualname__ += f"_{source_key(function.__module__)[:8]}"
        vars(called)["dispatcher"] = dispatcher
        # Inside another kernel it is compiled with no conversion of Python's objects, which saves a third of the time.
        overload(called, jit_options=settings, strict=False)(lambda *arguments, **keywords: function)
        return called

    return compile_lazily


kernel = _compiler()
inline_kernel = _compiler(forceinline=True, _nrt=False)
"""Inlined and without reference counting, so that slices and calls are free. In return it may not allocate."""


def is_cached(kernel: Any) -> bool:
    """Whether a kernel that is called from Python has been compiled by an earlier run."""
    dispatcher = kernel.dispatcher()
    return any(Path(dispatcher.stats.cache_path).glob(f"*.{dispatcher.py_func.__qualname__}-*.nbi"))
