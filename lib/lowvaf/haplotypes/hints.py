"""Where a sample's pileup says that its reads may hold a haplotype."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lowvaf.counts import OBSERVATIONS
from lowvaf.haplotypes.carriers import TINY
from lowvaf.haplotypes.discovery import (
    COMMON_TINY_SHARE,
    FEWEST_FRAGMENTS,
    FEWEST_IF_LONG,
    LEAST_SHORT_SHARE,
    LEAST_TINY_SHARE,
)
from lowvaf.haplotypes.locus import NEAR, SHORT
from lowvaf.inputs.intervals import united
from lowvaf.pileup.counter import Piece
from lowvaf.pileup.hints import SEED
from lowvaf.pileup.layout import ANCHOR, CHANGE, COMPOUND, COUNT, LAST, LEFT_CLIP, OWNER, RIGHT_CLIP, TEXT, UNSPANNED

LEAST_LINKED_SHARE = 0.4
"""Of the rarest part of a complex change that is not common. Parts that stand out from error mostly come together."""
SLIPPERY = 5
"""In a repeat this long, mates often dispute an indel because one of them has slipped."""
SAMPLES_OF_A_CLIP = 3
"""The same clip in many samples is the same allele, or an adapter: only those with the most of it are read."""
HINT_COLUMNS = ["sample", "chrom", "start", "end", "clip", "fragments", "is_link"]


def hints_in(piece: Piece, chrom: np.ndarray, sample: str) -> list[tuple]:
    """Rows of HINT_COLUMNS. `chrom` is that of each position of the region; `clip` is empty for any other hint."""
    events = piece.events
    events = events[events[:, COUNT:].sum(axis=1) >= FEWEST_IF_LONG]
    owner, size, reach = events[:, OWNER], np.abs(events[:, CHANGE]), events[:, LAST] - events[:, ANCHOR]
    carried, disputed = events[:, COUNT::2].sum(axis=1), events[:, COUNT + 1 :: 2].sum(axis=1)
    depth = piece.matches[:, owner].sum(axis=0)
    is_link = (size == 0) & (reach > 0)
    is_clip = (size == 0) & ((reach == LEFT_CLIP) | (reach == RIGHT_CLIP))
    chosen = (size > TINY) | (carried + disputed >= np.maximum(FEWEST_FRAGMENTS, COMMON_TINY_SHARE * depth)) & (
        size > 0
    )
    # A tiny indel that the pileup could not count, or that mates dispute, may be far commoner than it looks.
    uncounted = np.where(size == 0, carried * (reach == UNSPANNED), disputed * (reach < SLIPPERY))
    chosen |= uncounted >= np.maximum(FEWEST_FRAGMENTS, LEAST_TINY_SHARE * depth)
    if len(compound := np.flatnonzero((size == 0) & (reach == COMPOUND) & (carried >= FEWEST_FRAGMENTS))):
        of_indels = np.bincount(owner, (carried + disputed) * (size > 0))[owner[compound]]
        chosen[compound] = carried[compound] >= LEAST_LINKED_SHARE * of_indels
    if len(pairs := np.flatnonzero(is_link & (carried >= FEWEST_FRAGMENTS))):
        rarer = np.minimum(
            *(_snv_counts(piece, owner[pairs] + at * reach[pairs], events[pairs, TEXT] + at) for at in (0, 1))
        )
        chosen[pairs] = carried[pairs] >= np.minimum(LEAST_LINKED_SHARE * rarer, COMMON_TINY_SHARE * depth[pairs])
    chosen = chosen & (carried + disputed >= LEAST_SHORT_SHARE * depth) | is_clip | (size > SHORT)
    clips = [
        piece.text[at : at + SEED * clip].tobytes()
        for at, clip in zip(events[chosen, TEXT], is_clip[chosen], strict=True)
    ]
    start, end = events[chosen][:, [ANCHOR, LAST]].T
    columns = chrom[owner[chosen]].tolist(), start.tolist(), end.tolist(), clips, carried[chosen].tolist()
    return [(sample, *row) for row in zip(*columns, is_link[chosen].tolist(), strict=True)]


def _snv_counts(piece: Piece, position: np.ndarray, letter: np.ndarray) -> np.ndarray:
    """The fragments with a base, given by its index in the piece's text, at each position."""
    place, count = piece.others
    key = place // (len(piece.matches) * len(OBSERVATIONS)) * len(OBSERVATIONS) + place % len(OBSERVATIONS)
    wanted = position * len(OBSERVATIONS) + np.log2(piece.text[letter]).astype(np.int64)
    return np.bincount(key, count, wanted.max() + 1)[wanted]


def windows_by_sample(hints: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The stretches of each sample in which to look for haplotypes: chrom, start, end and the `linked` positions."""
    same = ["chrom", "start", "end", "clip", "is_link"]
    hints = hints.sort_values(["fragments", "sample"], ascending=[False, True]).drop_duplicates(["sample", *same])
    hints = hints[(hints["clip"] == b"") | (hints.groupby(same).cumcount() < SAMPLES_OF_A_CLIP)]
    return {
        str(sample): pd.DataFrame(_windows(own), columns=["chrom", "start", "end", "linked"])
        for sample, own in hints.groupby("sample")
    }


def _windows(hints: pd.DataFrame) -> Iterator[tuple]:
    for chrom, part in hints.groupby("chrom"):
        spans = part[["start", "end"]].to_numpy(np.int64)
        links = np.sort(spans[part["is_link"], 0])
        for start, end in united((spans + np.array([-NEAR, NEAR])).clip(min=0)).tolist():
            yield chrom, start, end, links[slice(*links.searchsorted([start, end]))].tolist()
