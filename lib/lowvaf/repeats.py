"""Repeats of the reference: the homopolymer that holds a base, and where an indel may be placed."""

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.limits import MAX_READ_INDEL_LENGTH

UNKNOWN = ord("N")


def sequence_features(sequence: bytes | bytearray, places: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The `context` and `homopolymer` of some bases of an upper-case sequence, or of all.

    >>> sequence_features(b"ACCCG", np.array([0, 2]))
    (array(['NAC', 'CCC'], dtype='<U3'), array([1, 3]))
    """
    places = np.arange(len(sequence)) if places is None else np.array(places, np.int64)
    assert places.min(initial=0) >= 0 and places.max(initial=-1) < len(sequence), "The kernel checks no bounds."
    context, run = np.empty((len(places), 3), np.uint32), np.empty(len(places), np.int64)
    _describe_bases(np.frombuffer(sequence, np.uint8), places, context, run)
    return context.view("U3")[:, 0], run


@inline_kernel
def _describe_bases(letters: np.ndarray, places: np.ndarray, context: np.ndarray, run: np.ndarray) -> None:
    first = stop = 0
    for row in range(len(places)):
        at = places[row]
        context[row, 0] = letters[at - 1] if at else UNKNOWN
        context[row, 1] = letters[at]
        context[row, 2] = letters[at + 1] if at + 1 < len(letters) else UNKNOWN
        if not first <= at < stop:
            first, stop = at, at + 1
            while first and letters[first - 1] == letters[at]:
                first -= 1
            while stop < len(letters) and letters[stop] == letters[at]:
                stop += 1
        run[row] = min(stop - first, MAX_READ_INDEL_LENGTH)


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
