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


def _prefetch(_typing: Any, address: Any) -> Any:
    """Start to bring the 64 bytes around an address into the cache, without waiting. Any address is harmless."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        kind = cgutils.ir.FunctionType(cgutils.ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        to_read, to_keep, is_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), to_read, to_keep, is_data])

    return types.void(address), generate


def _call_function(_typing: Any, address: Any, first: Any, second: Any, third: Any) -> Any:
    """Call the C function at an address, which takes three pointers and returns an int."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = cgutils.ir.FunctionType(cgutils.int32_t, [cgutils.voidptr_t] * 3)
        pointers = [builder.inttoptr(argument, cgutils.voidptr_t) for argument in arguments[1:]]
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), pointers)

    return types.int32(address, first, second, third), generate


call_function: Any = intrinsic(_call_function)
move_bytes: Any = intrinsic(_move_bytes)
prefetch: Any = intrinsic(_prefetch)
