"""Stronger variants beside a candidate."""

import numpy as np
import pandas as pd

from lowvaf.counts import length_change

NEARBY_BASES = 5
NEARBY_RATIO = 10
INSIDE_INDEL_RATIO = 4
"""Reads that end within an indel's repeat are aligned with mismatches in its place, and they can be over a tenth."""
THIRD_ALLELE_RATIO = 100
"""At an SNV's own position nothing is misaligned, but its base has errors that the other samples cannot show."""


def beside_stronger_variant(candidates: pd.DataFrame, called: np.ndarray) -> np.ndarray:
    """Whether the sample has a much stronger call near each candidate. An indel reaches as far as its repeat."""
    vaf = candidates["vaf"].to_numpy()
    contig, contigs = pd.factorize(candidates["chrom"])
    line = (candidates["column"].to_numpy() * len(contigs) + contig) << 34
    first, last = line + candidates["pos"].to_numpy(), line + candidates["end"].to_numpy()
    is_indel = length_change(candidates) != 0
    call, reached = _bases(first[called] - NEARBY_BASES, last[called] + NEARBY_BASES)
    call = np.flatnonzero(called)[call]
    inside = (first[call] <= reached) & (reached <= last[call])
    ratio = np.select([~inside, is_indel[call]], [NEARBY_RATIO, INSIDE_INDEL_RATIO], THIRD_ALLELE_RATIO)
    doubtful_up_to = pd.Series(vaf[call] / ratio).groupby(reached).max()
    row, touched = _bases(first, last)
    outdone = doubtful_up_to.reindex(touched).to_numpy() >= vaf[row]
    return np.bincount(row[outdone], minlength=len(candidates)) > 0


def _bases(first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every base of some spans, each with the index of its span."""
    lengths = np.maximum(last - first, 0) + 1
    span = np.repeat(np.arange(len(first)), lengths)
    return span, first[span] + np.arange(len(span)) - (lengths.cumsum() - lengths)[span]
