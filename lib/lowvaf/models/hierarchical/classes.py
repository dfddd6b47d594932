"""Which sites are alike in their errors, and in their chance of a variant."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lowvaf.counts import FLANKS, SUBSTITUTIONS, length_change

KINDS = ("SNV", "indel")
CHANGES = (*SUBSTITUTIONS, "del 1", "del 2-4", "del 5+", "ins 1", "ins 2-4", "ins 5+", "complex")
FIRST_INDEL = len(SUBSTITUTIONS)
SHORTEST_INDELS = np.array([1, 2, 5, 1, 2, 5, 5])
"""The length of the shortest allele of each change from FIRST_INDEL on."""
SETTINGS = len(FLANKS) + 1
"""A substitution's setting is its flanks, or the last if they are unknown; an indel's is its count of repeats."""
LIBRARY_CLASSES = (*SUBSTITUTIONS, "indel")
DISPERSION_CLASSES = ("deamination", "oxidation", "other SNV", "indel")
_DAMAGE = {"C>T": 0, "G>A": 0, "C>A": 1, "G>T": 1, "indel": 3}
_DISPERSION_CLASS = np.array([_DAMAGE.get(name, 2) for name in LIBRARY_CLASSES])

IS_CPG = np.zeros((len(CHANGES), SETTINGS), bool)
"""By change and setting: the transitions at a CpG."""
IS_CPG[CHANGES.index("C>T"), :-1] = [flanks.endswith("G") for flanks in FLANKS]
IS_CPG[CHANGES.index("G>A"), :-1] = [flanks.startswith("C") for flanks in FLANKS]


@dataclass(frozen=True)
class Classes:
    """For each site, indices into CHANGES and SETTINGS."""

    change: np.ndarray
    setting: np.ndarray

    @property
    def kind(self) -> np.ndarray:
        return (self.change >= FIRST_INDEL).astype(np.int64)

    @property
    def library_class(self) -> np.ndarray:
        return np.minimum(self.change, FIRST_INDEL)

    @property
    def dispersion_class(self) -> np.ndarray:
        return _DISPERSION_CLASS[self.library_class]

    def is_indel_of(self, length: int) -> np.ndarray:
        """Which sites are plain indels of this length or more."""
        return np.isin(self.change, FIRST_INDEL + np.flatnonzero(SHORTEST_INDELS[:-1] >= length))

    def take(self, rows: np.ndarray | slice) -> "Classes":
        return Classes(self.change[rows], self.setting[rows])


def classify(table: pd.DataFrame) -> Classes:
    ref, alt, context = (table[name].to_numpy(dtype=object) for name in ("ref", "alt", "context"))
    change = pd.Index(SUBSTITUTIONS).get_indexer(ref + ">" + alt)
    other = change < 0
    growth = length_change(table[other])
    indel = FIRST_INDEL + 3 * (growth > 0) + np.digitize(np.abs(growth), [2, 5])
    is_simple = [min(len(before), len(after)) == 1 for before, after in zip(ref[other], alt[other], strict=True)]
    change[other] = np.where(np.logical_and(growth != 0, is_simple), indel, len(CHANGES) - 1)
    codes, contexts = pd.factorize(context)
    setting = pd.Index(FLANKS).get_indexer([f"{text[:1]}_{text[2:]}" for text in contexts])[codes] % SETTINGS
    setting[other] = np.clip(table["repeat"].to_numpy()[other], 0, SETTINGS - 1)
    return Classes(change.astype(np.int64), setting)


def complement(change: np.ndarray) -> np.ndarray:
    """The change as the other strand reads it."""
    return np.where(change < FIRST_INDEL, FIRST_INDEL - 1 - change, change)


def unlisted_indels(classes: Classes, positions: float) -> np.ndarray:
    """By change and setting, about how many possible indels no read shows, and Counts therefore lack.

    A stretch of random sequence is followed by c - 1 more copies of itself with the chance 4^(-length * (c - 1)).
    Without these sites, a run's few real indels would pass for its error rate.
    """
    unlisted = np.zeros((len(CHANGES), SETTINGS))
    unlisted[FIRST_INDEL:] = positions * 0.25 ** np.outer(SHORTEST_INDELS, np.maximum(np.arange(SETTINGS) - 1, 0))
    np.subtract.at(unlisted, (classes.change, classes.setting), 1)
    return np.maximum(unlisted, 0).round()
