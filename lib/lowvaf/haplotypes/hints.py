"""Where a sample's pileup says that its reads may hold a haplotype."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from lowvaf.counts import OBSERVATIONS
from lowvaf.haplotypes.carriers import TINY
from lowvaf.haplotypes.discovery import (
    COMMON_TINY_SHARE,
    FEWEST_FRAGMENTS,
    FEWEST_IF_TINY,
    LEAST_INDEL_SHARE,
    LEAST_SHORT_SHARE,
)
from lowvaf.haplotypes.locus import NEAR, SHORT
from lowvaf.inputs.intervals import united
from lowvaf.pileup.counter import Piece
from lowvaf.pileup.hints import SEED
from lowvaf.pileup.layout import (
    ANCHOR,
    CHANGE,
    COMPOUND,
    COUNT,
    LAST,
    LEFT_CLIP,
    LINK_REACH,
    OWNER,
    RIGHT_CLIP,
    TEXT,
    UNSPANNED,
)

LEAST_LINKED_SHARE = 2 / 3
"""Of the rarest part of a complex change, unless the change is common."""
SLIPPERY = 5
"""In a repeat this long, a faint tiny indel is most often an error."""
SAMPLES_OF_A_CLIP = 3
"""The same clip in many samples is the same allele, or an adapter: only those with the most of it are read."""
ENOUGH_FRAGMENTS = 200
"""To spell a haplotype. A deep locus is thinned until its weakest hint has this many; it is counted in full."""


class Hint(NamedTuple):
    sample: str
    chrom: str
    start: int
    end: int
    clip: bytes
    """Empty for any hint but a soft clip."""
    fragments: int
    is_link: bool


def hints_in(
    piece: Piece, following: Callable[[], Piece], chrom: np.ndarray, pos: np.ndarray, sample: str
) -> list[Hint]:
    """`chrom` and `pos` are of the region's positions, and then of the first few of the `following` region's."""
    events = piece.events[piece.events[:, COUNT:].sum(axis=1) >= FEWEST_FRAGMENTS]
    seen, reach = events[:, COUNT:].sum(axis=1), events[:, LAST] - events[:, ANCHOR]
    depth, is_indel = piece.matches[:, events[:, OWNER]].sum(axis=0), events[:, CHANGE] != 0
    is_link, is_clip = ~is_indel & (reach > 0), ~is_indel & np.isin(reach, [LEFT_CLIP, RIGHT_CLIP])

    # The parts of a complex change mostly come together, where errors meet by chance.
    parts = np.bincount(events[:, OWNER], seen * is_indel)[events[:, OWNER]]
    if is_link.any():
        parts[is_link] = _rarer_snvs(events[is_link], piece, following, chrom, pos)
    together = np.clip(LEAST_LINKED_SHARE * parts, LEAST_SHORT_SHARE * depth, COMMON_TINY_SHARE * depth)
    chosen = (is_link | (reach == COMPOUND) & (seen >= FEWEST_IF_TINY)) & (seen >= together)

    size = np.abs(events[:, CHANGE])
    chosen |= is_clip | (size > SHORT) | (size > TINY) & (seen >= LEAST_INDEL_SHARE * depth)
    chosen |= is_indel & (seen >= np.maximum(FEWEST_IF_TINY, COMMON_TINY_SHARE * depth))
    is_unusual = (reach == UNSPANNED) | is_indel & (reach < SLIPPERY)
    chosen |= is_unusual & (seen >= np.maximum(FEWEST_IF_TINY, 2 * LEAST_INDEL_SHARE * depth))

    rows = np.column_stack([events[:, [OWNER, ANCHOR, LAST, TEXT]], is_clip, seen, is_link])[chosen].tolist()
    return [
        Hint(sample, chrom[owner], start, end, piece.text[text : text + SEED * clip].tobytes(), count, bool(link))
        for owner, start, end, text, clip, count, link in rows
    ]


def _rarer_snvs(
    links: np.ndarray, piece: Piece, following: Callable[[], Piece], chrom: np.ndarray, pos: np.ndarray
) -> np.ndarray:
    """The fragments with the rarer SNV of each link. One that lies off the targets has no count, and is passed over."""
    first, size = links[:, OWNER], piece.matches.shape[1]
    # Codes of one bit each become indices into OBSERVATIONS.
    bases = np.log2(piece.text[links[:, TEXT, None] + np.arange(2)]).astype(np.int64)
    rarer = _snv_counts(piece, first, np.where(pos[first] == links[:, ANCHOR], bases[:, 0], bases[:, 1]))
    for step in range(1, LINK_REACH + 1):
        second = np.minimum(first + step, len(pos) - 1)
        is_there = (pos[second] == links[:, LAST]) & (chrom[second] == chrom[first])
        for rows, source, offset in ((second < size, lambda: piece, 0), (second >= size, following, size)):
            if (rows := rows & is_there).any():
                rarer[rows] = np.minimum(rarer[rows], _snv_counts(source(), second[rows] - offset, bases[rows, 1]))
    return rarer


def _snv_counts(piece: Piece, position: np.ndarray, base: np.ndarray) -> np.ndarray:
    place, count = piece.others
    key = place // (len(piece.matches) * len(OBSERVATIONS)) * len(OBSERVATIONS) + place % len(OBSERVATIONS)
    wanted = position * len(OBSERVATIONS) + base
    return np.bincount(key, count, wanted.max() + 1)[wanted]


def windows_by_sample(hints: list[Hint]) -> dict[str, pd.DataFrame]:
    """Where to look for haplotypes in each sample: chrom, start, end, the `share` of the fragments that is enough,
    and the `linked` positions."""
    kept, samples_of = defaultdict[tuple[str, str], list[Hint]](list), defaultdict[tuple, set[str]](set)
    for hint in sorted(hints, key=lambda hint: (-hint.fragments, hint.sample)):
        # A clip beside two regions is noted in both.
        samples = samples_of[hint.chrom, hint.start, hint.end, hint.clip] if hint.clip else set()
        if hint.sample not in samples and len(samples) < SAMPLES_OF_A_CLIP:
            samples.add(hint.sample)
            kept[hint.sample, hint.chrom].append(hint)
    windows = defaultdict[str, list[tuple]](list)
    for (sample, chrom), own in sorted(kept.items()):
        spans = united(np.array([(max(hint.start - NEAR, 0), hint.end + NEAR) for hint in own])).tolist()
        own.sort(key=lambda hint: hint.start)
        starts = [hint.start for hint in own]
        for start, end in spans:
            inside = own[bisect_left(starts, start) : bisect_left(starts, end)]
            share = min(ENOUGH_FRAGMENTS / min(hint.fragments for hint in inside), 1)
            windows[sample].append((chrom, start, end, share, [hint.start for hint in inside if hint.is_link]))
    return {
        sample: pd.DataFrame(rows, columns=["chrom", "start", "end", "share", "linked"])
        for sample, rows in windows.items()
    }
