"""Where a sample's pileup says that its reads may hold a haplotype."""

from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from lowvaf.counts import OBSERVATIONS
from lowvaf.haplotypes.carriers import TINY
from lowvaf.haplotypes.discovery import (
    COMMON_TINY_SHARE,
    FEWEST_FRAGMENTS,
    FEWEST_IF_LONG,
    LEAST_INDEL_SHARE,
    LEAST_SHORT_SHARE,
)
from lowvaf.haplotypes.locus import NEAR, SHORT
from lowvaf.inputs.intervals import united
from lowvaf.pileup.counter import Piece
from lowvaf.pileup.hints import SEED
from lowvaf.pileup.layout import ANCHOR, CHANGE, COMPOUND, COUNT, LAST, LEFT_CLIP, OWNER, RIGHT_CLIP, TEXT, UNSPANNED

LEAST_LINKED_SHARE = 2 / 3
"""Of the rarest part of a complex change, unless the change is common."""
SLIPPERY = 5
"""In a repeat this long, mates often dispute an indel because one of them has slipped."""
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


def hints_in(piece: Piece, chrom: np.ndarray, sample: str) -> list[Hint]:
    """`chrom` is that of each position of the region."""
    events = piece.events[piece.events[:, COUNT:].sum(axis=1) >= FEWEST_IF_LONG]
    seen, reach = events[:, COUNT:].sum(axis=1), events[:, LAST] - events[:, ANCHOR]
    depth, is_indel = piece.matches[:, events[:, OWNER]].sum(axis=0), events[:, CHANGE] != 0
    is_link, is_clip = ~is_indel & (reach > 0), ~is_indel & np.isin(reach, [LEFT_CLIP, RIGHT_CLIP])

    # The parts of a complex change mostly come together, where errors meet by chance.
    parts = np.bincount(events[:, OWNER], seen * is_indel)[events[:, OWNER]]
    if len(links := events[is_link]):
        first = _snv_counts(piece, links[:, OWNER], links[:, TEXT])
        parts[is_link] = np.minimum(first, _snv_counts(piece, links[:, OWNER] + reach[is_link], links[:, TEXT] + 1))
    together = np.clip(LEAST_LINKED_SHARE * parts, LEAST_SHORT_SHARE * depth, COMMON_TINY_SHARE * depth)
    chosen = (is_link | (reach == COMPOUND)) & (seen >= np.maximum(FEWEST_FRAGMENTS, together))

    size = np.abs(events[:, CHANGE])
    chosen |= is_clip | (size > SHORT) | (size > TINY) & (seen >= LEAST_INDEL_SHARE * depth)
    chosen |= is_indel & (seen >= np.maximum(FEWEST_FRAGMENTS, COMMON_TINY_SHARE * depth))
    # A tiny indel that the pileup could not count, or that mates dispute, may be far commoner than it looks.
    uncounted = np.where(reach == UNSPANNED, seen, events[:, COUNT + 1 :: 2].sum(axis=1) * (reach < SLIPPERY))
    chosen |= uncounted >= np.maximum(FEWEST_FRAGMENTS, 2 * LEAST_INDEL_SHARE * depth)

    rows = np.column_stack([events[:, [OWNER, ANCHOR, LAST, TEXT]], is_clip, seen, is_link])[chosen].tolist()
    return [
        Hint(sample, chrom[owner], start, end, piece.text[text : text + SEED * clip].tobytes(), count, bool(link))
        for owner, start, end, text, clip, count, link in rows
    ]


def _snv_counts(piece: Piece, position: np.ndarray, letter: np.ndarray) -> np.ndarray:
    """The fragments with a base, given by its index in the piece's text, at each position."""
    place, count = piece.others
    key = place // (len(piece.matches) * len(OBSERVATIONS)) * len(OBSERVATIONS) + place % len(OBSERVATIONS)
    wanted = position * len(OBSERVATIONS) + np.log2(piece.text[letter]).astype(np.int64)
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
