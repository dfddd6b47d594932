"""The kinds of evidence that an observation can rest on. Each has an error rate of its own.

A run's kinds are the `evidence` coordinate of its Counts: READ_KINDS without UMIs, MOLECULE_KINDS with them.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

STRANDS = ("fwd", "rev", "both")
SUPPORTS = {"lone": "Lone read", "family2": "Family of 2", "family3": "Family of 3 or more", "duplex": "Duplex"}
"""How many reads stand behind an observation, weakest first, with the label of each."""


class Kind(NamedTuple):
    strand: str
    """The direction of the reads, of STRANDS. `both` is two mates that agree, or the two strands of a duplex.

    A family gains little from its mates' overlap, so there it is filed under the direction of its first mate.
    """
    support: str
    """One of SUPPORTS. Without UMIs every fragment is `lone`."""
    label: str


KINDS = {
    "fwd": Kind("fwd", "lone", "Forward"),
    "rev": Kind("rev", "lone", "Reverse"),
    "both": Kind("both", "lone", "Both mates"),
    "family2_fwd": Kind("fwd", "family2", "Family of 2, forward"),
    "family2_rev": Kind("rev", "family2", "Family of 2, reverse"),
    "family3_fwd": Kind("fwd", "family3", "Family of 3+, forward"),
    "family3_rev": Kind("rev", "family3", "Family of 3+, reverse"),
    "duplex": Kind("both", "duplex", "Duplex"),
}
MOLECULE_KINDS = tuple(KINDS)
READ_KINDS = MOLECULE_KINDS[:3]
"""They come first, so that a kind has one index in every run."""


def kinds_along(counts: np.ndarray) -> tuple[str, ...]:
    """The kinds of an array whose last axis is a run's evidence."""
    return MOLECULE_KINDS[: counts.shape[-1]]


def are_molecules(kinds: Iterable[str]) -> bool:
    """Whether counts of these kinds are of molecules, as told by UMIs, and not of reads."""
    return any(KINDS[name].support != "lone" for name in kinds)


def labels_of(kinds: Sequence[str]) -> list[str]:
    """Among molecules, a lone read is said to be one."""
    labels = [KINDS[name].label for name in kinds]
    is_lone = [are_molecules(kinds) and KINDS[name].support == "lone" for name in kinds]
    return [f"Lone read, {label.lower()}" if lone else label for label, lone in zip(labels, is_lone, strict=True)]


def strands_of(kinds: Iterable[str]) -> np.ndarray:
    """Each kind's index in STRANDS."""
    return np.array([STRANDS.index(KINDS[name].strand) for name in kinds])


def supports_of(kinds: Iterable[str]) -> np.ndarray:
    """Each kind's index in SUPPORTS."""
    return np.array([list(SUPPORTS).index(KINDS[name].support) for name in kinds])


def sum_by_strand(counts: np.ndarray, kinds: Iterable[str]) -> np.ndarray:
    """Counts whose last axis is these kinds, with STRANDS in its place."""
    return counts @ np.eye(len(STRANDS), dtype=counts.dtype)[strands_of(kinds)]


def sum_by_support(counts: np.ndarray, kinds: Iterable[str]) -> np.ndarray:
    """Counts whose last axis is these kinds, with SUPPORTS in its place."""
    return counts @ np.eye(len(SUPPORTS), dtype=counts.dtype)[supports_of(kinds)]
