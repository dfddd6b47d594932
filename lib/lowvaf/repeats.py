"""Where in a repeat an indel may be placed."""

import numpy as np

from lowvaf.compiled import inline_kernel


@inline_kernel
def slide(reference: np.ndarray, position: int, unit: np.ndarray, change: int) -> tuple[int, int]:
    """The base before an indel's first placement, and the last base that any placement touches.

    `change` bases, the first of `unit`, are inserted or, if it is negative, deleted just before index `position`.
    The indel can slide for as long as the reference repeats them. The first result is -1 if nothing stops it.
    """
    size, anchor, last = abs(change), position - 1, position - 1 + max(-change, 0)
    while anchor >= 0 and reference[anchor] == unit[(anchor - position) % size]:
        anchor -= 1
    while last + 1 < len(reference) and reference[last + 1] == unit[(last + 1 - position) % size]:
        last += 1
    return anchor, last
