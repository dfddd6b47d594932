"""Where a sample's pileup says that its reads may hold a haplotype."""

import numpy as np
import pandas as pd

from lowvaf.counts import OBSERVATIONS
from lowvaf.haplotypes.carriers import TINY
from lowvaf.haplotypes.discovery import FEWEST_FRAGMENTS, FEWEST_IF_LONG, LEAST_LINKED_SHARE, LEAST_TINY_SHARE
from lowvaf.haplotypes.locus import NEAR
from lowvaf.inputs.intervals import united
from lowvaf.pileup.counter import Piece
from lowvaf.pileup.hints import SEED
from lowvaf.pileup.layout import ANCHOR, CHANGE, COMPOUND, COUNT, LAST, LEFT_CLIP, OWNER, RIGHT_CLIP, TEXT, UNSPANNED

COMMON_TINY_SHARE = 0.02
"""Under this, the few reads of a tiny indel that are misaligned matter to nothing, and its CIGARs are trusted."""
SAMPLES_OF_A_CLIP = 3
"""The same clip in many samples is the same allele, or an adapter: only those with the most of it are read."""
HINT_COLUMNS = ["sample", "chrom", "start", "end", "clip", "fragments"]


def hints_in(piece: Piece, chrom: np.ndarray, sample: str) -> list[tuple]:
    """Rows of HINT_COLUMNS. `chrom` is that of each position of the region; `clip` is empty for any other hint."""
    events = piece.events
    events = events[events[:, COUNT:].sum(axis=1) >= FEWEST_IF_LONG]
    owner, size, reach = events[:, OWNER], np.abs(events[:, CHANGE]), events[:, LAST] - events[:, ANCHOR]
    carried, disputed = events[:, COUNT::2].sum(axis=1), events[:, COUNT + 1 :: 2].sum(axis=1)
    depth = piece.matches[:, owner].sum(axis=0)
    is_clip = (size == 0) & ((reach == LEFT_CLIP) | (reach == RIGHT_CLIP))
    # A tiny indel that the pileup could not count, or that mates dispute, may be far commoner than it looks.
    uncounted = np.where(size == 0, carried * (reach == UNSPANNED), disputed)
    chosen = is_clip | (size > TINY) | (uncounted >= np.maximum(FEWEST_FRAGMENTS, LEAST_TINY_SHARE * depth))
    chosen |= (size > 0) & (carried + disputed >= np.maximum(FEWEST_FRAGMENTS, COMMON_TINY_SHARE * depth))
    chosen |= (size == 0) & (reach == COMPOUND) & (carried >= FEWEST_FRAGMENTS)
    if len(pairs := np.flatnonzero((size == 0) & (reach > 0) & (carried >= FEWEST_FRAGMENTS))):
        rarer = np.minimum(
            *(_snv_counts(piece, owner[pairs] + at * reach[pairs], events[pairs, TEXT] + at) for at in (0, 1))
        )
        chosen[pairs] = carried[pairs] >= LEAST_LINKED_SHARE * rarer
    clips = [
        piece.text[at : at + SEED * clip].tobytes()
        for at, clip in zip(events[chosen, TEXT], is_clip[chosen], strict=True)
    ]
    start, end = events[chosen][:, [ANCHOR, LAST]].T
    columns = chrom[owner[chosen]].tolist(), start.tolist(), end.tolist(), clips, carried[chosen].tolist()
    return [(sample, *row) for row in zip(*columns, strict=True)]


def _snv_counts(piece: Piece, position: np.ndarray, letter: np.ndarray) -> np.ndarray:
    """The fragments with a base, given by its index in the piece's text, at each position."""
    place, count = piece.others
    key = place // (len(piece.matches) * len(OBSERVATIONS)) * len(OBSERVATIONS) + place % len(OBSERVATIONS)
    wanted = position * len(OBSERVATIONS) + np.log2(piece.text[letter]).astype(np.int64)
    return np.bincount(key, count, wanted.max() + 1)[wanted]


def windows_by_sample(hints: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The stretches of each sample in which to look for haplotypes."""
    same = ["chrom", "start", "end", "clip"]
    hints = hints.sort_values(["fragments", "sample"], ascending=[False, True]).drop_duplicates(["sample", *same])
    hints = hints[(hints["clip"] == b"") | (hints.groupby(same).cumcount() < SAMPLES_OF_A_CLIP)]
    hints = hints.assign(start=hints["start"] - NEAR, end=hints["end"] + NEAR)
    return {
        str(sample): pd.DataFrame(
            [
                (chrom, *window)
                for chrom, part in own.groupby("chrom")
                for window in united(part[["start", "end"]].to_numpy(np.int64).clip(min=0)).tolist()
            ],
            columns=["chrom", "start", "end"],
        )
        for sample, own in hints.groupby("sample")
    }
