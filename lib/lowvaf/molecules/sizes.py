"""How many reads stand behind a sample's molecules."""

import numpy as np
import pandas as pd

from lowvaf.compiled import inline_kernel
from lowvaf.pileup import records as bam
from lowvaf.pileup.tags import family_of, hash_name

LARGEST_SIZE = 1000
"""Larger families are filed under this size."""


class SizeTally:
    """Molecules by whether they are duplexes and by their reads, from consensus records. Mates count once."""

    def __init__(self) -> None:
        self.counts = np.zeros((2, LARGEST_SIZE + 1), np.int64)
        self._previous = np.zeros(0, np.int64)

    def add(self, data: np.ndarray, listed: np.ndarray) -> None:
        names, classes = np.empty((2, len(listed)), np.int64)
        _classify(data, listed, names, classes)
        is_new = ~pd.Index(np.append(self._previous, names)).duplicated()[len(self._previous) :]
        self.counts += np.bincount(classes[is_new], minlength=self.counts.size).reshape(2, -1)
        self._previous = names


@inline_kernel
def _classify(data: np.ndarray, listed: np.ndarray, names: np.ndarray, classes: np.ndarray) -> None:
    for row in range(len(listed)):
        top, bottom = family_of(data, listed[row, bam.OFFSET])
        names[row] = hash_name(data, listed[row, bam.OFFSET])
        classes[row] = (top > 0 and bottom > 0) * (LARGEST_SIZE + 1) + max(min(top + bottom, LARGEST_SIZE), 1)
