"""How many reads stand behind a sample's molecules, and what more sequencing would find."""

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf.compiled import inline_kernel
from lowvaf.counts import BASES, kinds_of
from lowvaf.evidence import SUPPORTS, sum_by_support
from lowvaf.pileup import records as bam
from lowvaf.pileup.tags import family_of, hash_fragment

LARGEST_SIZE = 1000
"""Larger families are filed under this size."""
VARIANT_MOLECULES, VARIANT_FRACTION = 3, 1e-3


def molecules_at(sizes: np.ndarray, effort: float) -> np.ndarray:
    """The molecules that `effort` times the reads would find, from f_k, the families of k reads (the last axis).

    With fewer reads, the sum of f_k (1 - (1 - effort)^k). With more, Chao's lower bound on the molecules not yet seen,
    f_0 = f_1 (f_1 - 1) / (2 f_2 + 2), of which f_0 (1 - exp(-(effort - 1) f_1 / f_0)) turn up (Shen et al. 2003).
    """
    if effort <= 1:
        return sizes @ (1 - (1 - effort) ** np.arange(sizes.shape[-1]))
    lone, pairs = sizes[..., 1], sizes[..., 2]
    unseen = np.maximum(lone * (lone - 1.0) / (2 * pairs + 2), 1e-9)
    return sizes.sum(axis=-1) - unseen * np.expm1(-(effort - 1) * lone / unseen)


def molecules_by_support(molecules: xr.Dataset) -> pd.DataFrame:
    one_strand, duplex = molecules["sizes"].to_numpy().swapaxes(0, 1)
    found = [one_strand[:, 1], one_strand[:, 2], one_strand[:, 3:].sum(axis=1), duplex.sum(axis=1)]
    return pd.DataFrame(dict(zip(SUPPORTS, found, strict=True)), molecules["sample"].to_numpy())


def errors_by_support(counts: xr.Dataset) -> pd.DataFrame:
    """The `errors` and `depth` of each support, over all samples. It needs no model, so it takes any substitution that
    a sample has in three molecules and at 0.1% for a variant, and leaves it out."""
    bases = sum_by_support(counts["bases"].to_numpy()[..., : len(BASES)].swapaxes(2, 3), kinds_of(counts))
    shown = bases.sum(axis=3)
    is_variant = (shown >= VARIANT_MOLECULES) & (shown >= VARIANT_FRACTION * shown.sum(axis=2, keepdims=True))
    is_error = ~is_variant & (counts["ref"].to_numpy()[:, None] != list(BASES))
    return pd.DataFrame({"errors": bases[is_error].sum(axis=0), "depth": bases.sum(axis=(0, 1, 2))}, list(SUPPORTS))


def molecule_table(molecules: xr.Dataset) -> pd.DataFrame:
    """Each sample's columns of the quality table."""
    sizes = molecules["sizes"].sum("is_duplex").to_numpy()
    found = np.where(sizes.any(axis=1), sizes.sum(axis=1), np.nan)
    return pd.DataFrame(
        {
            "umi": molecules["source"],
            "molecules": sizes.sum(axis=1),
            "reads_per_molecule": sizes @ np.arange(sizes.shape[1]) / found,
            "lone_share": sizes[:, 1] / found,
            "duplex_share": molecules["sizes"].to_numpy()[:, 1].sum(axis=1) / found,
            "gain_from_doubling": molecules_at(sizes, 2) / found - 1,
            "crowded_reads": molecules["crowded"],
        },
        molecules["sample"].to_numpy(),
    )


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
        names[row] = hash_fragment(data, listed[row, bam.OFFSET], row)
        classes[row] = (top > 0 and bottom > 0) * (LARGEST_SIZE + 1) + max(min(top + bottom, LARGEST_SIZE), 1)
