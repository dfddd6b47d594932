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
    columns = chrom[owner[chosen]].tolist(), start.tolist(), end.tolist(), clips, (carried + disputed)[chosen].tolist()
    return [Hint(sample, *row) for row in zip(*columns, is_link[chosen].tolist(), strict=True)]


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
