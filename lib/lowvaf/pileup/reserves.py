"""Large tables that are used again by each count, since the system takes longer to clear new ones than to fill them."""

import threading

import numpy as np
from numpy.typing import DTypeLike

_OF_THIS_THREAD = threading.local()


def reserve(name: str, size: int, dtype: DTypeLike) -> np.ndarray:
    """It holds anything, and is good until this thread asks for the name again. Pages never touched cost nothing."""
    kept = vars(_OF_THIS_THREAD)
    if name not in kept or len(kept[name]) < size:
        kept[name] = np.empty(size, dtype)
    return kept[name][:size]
