"""Tell a common allele of a repeat from slippage, by the other lengths that the reads show there.

Slips gain or lose one copy at a time, so those of one template grow rarer on both sides of their commonest length.
That need not be the template's own: Ion Torrent reads long homopolymers short, and so does much PCR. But they blur
the lengths as they shift them. So an indel of two or more copies is a template of its own if it is a sharp peak, or
if a gap parts it from a peak at the reference. The reference's slips are rarer at the indel than in that gap.
"""

import numpy as np
import pandas as pd

from lowvaf.counts import length_change, repeat_unit

COMMON = 0.23
"""Of a run's fragments. With less, either enough samples lack the allele to show its errors, or none inherited it."""
OVER_GAP, SHARP = 2, 4
"""Both peaks are so many times as common as the gap; a sharp one, as the lengths on either side."""


def slip_fractions(alleles: pd.DataFrame, count: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """For each allele that is such a peak in all samples together, the most that slips can add. NaN for the rest.

    Counts are by sample, allele and evidence.
    """
    slips, seen, fragments = np.full(len(alleles), np.nan), count.sum(axis=0).sum(axis=1), depth.sum(axis=0).sum(axis=1)
    is_indel, pos = length_change(alleles) != 0, alleles["pos"].to_numpy()
    rows = np.flatnonzero(is_indel & np.isin(pos, pos[is_indel & (seen > COMMON * fragments)]))
    for members in alleles.iloc[rows].groupby(["chrom", "pos"]).indices.values():
        if len(place := rows[members]) > 1:
            slips[place] = _in_one_repeat(alleles.iloc[place], seen[place], np.maximum(fragments[place], 1))
    return slips


def _in_one_repeat(indels: pd.DataFrame, seen: np.ndarray, fragments: np.ndarray) -> np.ndarray:
    """Fractions are compared with a standard error to spare. A length that is not listed is not known to be rare."""
    low, fraction, high = ((seen + z * np.sqrt(seen + 1)) / fragments for z in (-1, 0, 1))
    units = np.array([repeat_unit(ref[1:] + alt[1:]) for ref, alt in zip(indels["ref"], indels["alt"], strict=True)])
    slips, growth, reference = np.full(len(indels), np.nan), length_change(indels), 1 - fraction.sum()
    for at in np.flatnonzero(fraction > COMMON):
        # Copies of its own unit, counted in its own direction from the reference.
        copies = (units == units[at]) * growth * np.sign(growth[at]) // len(units[at])
        if (between := (copies > 0) & (copies < copies[at])).any():
            gap, beside = high[between].min(), high[(copies > 0) & (np.abs(copies - copies[at]) == 1)].max(initial=0)
            is_parted = min(low[at], reference) > OVER_GAP * gap and low[at] > beside
            slips[at] = gap if is_parted or low[at] > SHARP * max(beside, gap) else np.nan
    return slips
