"""Memory that is used again, since the system can take longer to clear new pages than counting takes to fill them."""

import threading
from functools import cache

import numpy as np
from numpy.typing import DTypeLike

_OF_THIS_THREAD = threading.local()


@cache
def keep_freed_memory() -> None:
    """glibc returns freed memory to the system, to have it cleared again for the next batch or chunk.

    Once it has freed one block this large, it keeps twice as much: see M_MMAP_THRESHOLD in mallopt(3).
    """
    np.empty(31 << 20, np.uint8)


def reserve(name: str, size: int, dtype: DTypeLike) -> np.ndarray:
    """It holds anything, and is good until this thread asks for the name again. Pages never touched cost nothing."""
    kept = vars(_OF_THIS_THREAD)
    if name not in kept or len(kept[name]) < size:
        kept[name] = np.empty(size, dtype)
    return kept[name][:size]
