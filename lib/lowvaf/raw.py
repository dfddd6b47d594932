"""Compiled reading of little-endian bytes, with no check of bounds."""

import numpy as np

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
