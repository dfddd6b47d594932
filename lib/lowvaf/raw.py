"""Compiled reading of little-endian bytes, with no check of bounds."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lowvaf.compiled import inline_kernel


@inline_kernel
def uint16_at(data: np.ndarray, at: int) -> int:
    return np.int64(data[np.uint64(at)]) | np.int64(data[np.uint64(at + 1)]) << 8  # type: ignore[return-value]


@inline_kernel
def int32_at(data: np.ndarray, at: int) -> int:
    return np.int64(np.int32(uint16_at(data, at) | uint16_at(data, at + 2) << 16))  # type: ignore[return-value]


@inline_kernel
def int64_at(data: np.ndarray, at: int) -> int:
    return int32_at(data, at) & 0xFFFFFFFF | int32_at(data, at + 4) << 32


def _move_bytes(_typing: Any, destination: Any, source: Any, count: Any) -> Any:
    """C's memmove, between two addresses. On a few hundred bytes it is several times as quick as a compiled loop."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        target, origin = (builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2])
        cgutils.raw_memmove(builder, target, origin, arguments[2], 1)

    return types.void(destination, source, count), generate


move_bytes: Any = intrinsic(_move_bytes)
