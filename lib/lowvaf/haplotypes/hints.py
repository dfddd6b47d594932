"""Where a sample's pileup says that its reads may hold a haplotype."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from lowvaf.counts import OBSERVATIONS
from lowvaf.haplotypes.carriers import TINY
from lowvaf.haplotypes.locus import SHORT
from lowvaf.pileup.counter import Piece
from lowvaf.pileup.hints import SEED, weigh_reads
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
    UNMAPPED_MATE,
    UNSPANNED,
)

FEWEST_FRAGMENTS, FEWEST_IF_TINY = 2, 3
LEAST_LONG_SHARE, LEAST_SHORT_SHARE, LEAST_INDEL_SHARE, COMMON_TINY_SHARE = 1e-5, 0.0002, 0.001, 0.02
"""Of the depth. At great depth, errors spell many short alleles, and plain indels most of all."""
LEAST_LINKED_SHARE = 2 / 3
"""Of the rarest part of a complex change, unless the change is common."""
SLIPPERY = 5
"""In a repeat this long, a faint tiny indel is most often an error."""
INHERITED_SHARE, ABOVE_ERRORS, SPREADS = 0.25, 3, 3
"""A short indel that is rarer than the first must be so many times as common as errors are, and so many standard
deviations more."""
FEWEST_SAMPLES, FEWEST_ERRORS, BASES_AN_ERROR = 4, 10, 1000
"""Errors are what most samples show, of at least so many; and what one sample shows at so many places, and at one
more for every so many bases of the targets."""
SAMPLES_OF_A_CLIP = 3
"""The same clip in many samples is the same allele, or an adapter: only those with the most of it are read."""
REACH = 40
"""Of a window around a hint. It holds the other side of a duplication that amplicon mates see only together."""
SEARCHED_DEPTH, MOST_READS, ENOUGH_READS = 4000, 30_000, 60
"""A deeper window is searched in a share of its fragments, and in enough of the reads that show each hint."""
CLIP, LINK, COMPLEX, SHORT_INDEL, UNMAPPED = range(5)
"""Kinds of hint. Errors give the last two everywhere, so those must stand above them."""


class Hint(NamedTuple):
    sample: str
    chrom: str
    start: int
    end: int
    kind: int
    detail: int
    """The codes of a clip's bases or of a link's, four bits each from the lowest; or else the change in length."""
    fragments: int
    depth: int


class Window(NamedTuple):
    """Where a sample's reads are searched."""

    chrom: str
    start: int
    end: int
    hints: list[Hint]


def hints_in(piece: Piece, following: Callable[[], Piece], chrom: np.ndarray, pos: np.ndarray) -> np.ndarray:
    """Rows of a Hint's fields but for `sample`. In place of `chrom` is an index into the region's positions.

    `chrom` and `pos` are of those positions, and then of the first few of the `following` region's.
    """
    events = piece.events[piece.events[:, COUNT:].sum(axis=1) >= FEWEST_FRAGMENTS]
    seen, reach = events[:, COUNT:].sum(axis=1), events[:, LAST] - events[:, ANCHOR]
    is_indel = events[:, CHANGE] != 0
    is_link, is_clip = ~is_indel & (reach > 0), ~is_indel & np.isin(reach, [LEFT_CLIP, RIGHT_CLIP])
    columns = events[:, OWNER].copy()
    for row in np.flatnonzero(is_clip):
        columns[row] = _nearest_column(events[row, ANCHOR], columns[row], pos[: piece.matches.shape[1]])
    depth = np.maximum(piece.matches[:, columns].sum(axis=0), seen)

    # The parts of a complex change mostly come together, where errors meet by chance.
    parts = np.bincount(events[:, OWNER], seen * is_indel)[events[:, OWNER]]
    if is_link.any():
        parts[is_link] = _rarer_snvs(events[is_link], piece, following, chrom, pos)
    size = np.abs(events[:, CHANGE])
    # Two fragments are enough to call an indel that is no ordinary error, and so must be enough to join it.
    is_longer = np.isin(events[:, OWNER], events[size > TINY, OWNER])
    is_joint = is_link | (reach == COMPOUND) & (is_longer | (seen >= FEWEST_IF_TINY))
    is_together = is_joint & (seen >= np.maximum(LEAST_LINKED_SHARE * parts, LEAST_SHORT_SHARE * depth))
    chosen = is_together | is_link & (seen >= COMMON_TINY_SHARE * depth)

    is_long_clip = is_clip & (piece.text[(events[:, TEXT] + SEED - 1) * is_clip] > 0) if is_clip.any() else is_clip
    chosen |= (is_long_clip | (size > SHORT)) & (seen >= LEAST_LONG_SHARE * depth)
    chosen |= (size > TINY) & (seen >= LEAST_INDEL_SHARE * depth)
    chosen |= is_indel & (seen >= np.maximum(FEWEST_IF_TINY, COMMON_TINY_SHARE * depth))
    is_unusual = is_clip | (reach == UNSPANNED) | (reach == UNMAPPED_MATE) | is_indel & (reach < SLIPPERY)
    chosen |= is_unusual & (seen >= np.maximum(FEWEST_IF_TINY, 2 * LEAST_INDEL_SHARE * depth))

    is_in_repeat = reach >= size * np.where(events[:, CHANGE] < 0, 2, 1)
    is_no_error = is_together | (size > SHORT) | (size > TINY) & ~is_in_repeat
    kind = np.select(
        [is_clip, is_link, is_no_error, reach == UNMAPPED_MATE], [CLIP, LINK, COMPLEX, UNMAPPED], SHORT_INDEL
    )
    detail = events[:, CHANGE].astype(np.int64)
    for rows, letters in ((is_clip & chosen, np.arange(SEED)), (is_link & chosen, np.arange(2))):
        detail[rows] = piece.text[events[rows, TEXT, None] + letters] @ 16**letters
    return np.column_stack([events[:, [OWNER, ANCHOR, LAST]], kind, detail, seen, depth])[chosen]


def _nearest_column(position: int, owner: int, pos: np.ndarray) -> int:
    """The position of a clip's interval that is nearest to it. Its owner is any of them."""
    step = 1 if position > pos[owner] else -1
    way = pos[owner::step][: abs(position - pos[owner]) + 1]
    return owner + step * (int(np.count_nonzero(way == pos[owner] + step * np.arange(len(way)))) - 1)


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


def windows_by_sample(hints: pd.DataFrame, samples: int, target_size: int) -> dict[str, list[Window]]:
    """The windows around those rows of Hint that are worth a search. They ascend and lie apart."""
    windows = defaultdict[str, list[Window]](list)
    for hint in sorted(map(Hint._make, _worth_a_search(hints, samples, target_size).to_numpy().tolist())):
        own = windows[hint.sample]
        if not own or (own[-1].chrom, own[-1].end) < (hint.chrom, hint.start - REACH):
            own.append(Window(hint.chrom, max(hint.start - REACH, 0), 0, []))
        own[-1].hints.append(hint)
        own[-1] = own[-1]._replace(end=max(own[-1].end, hint.end + REACH))
    return windows


def _worth_a_search(hints: pd.DataFrame, samples: int, target_size: int) -> pd.DataFrame:
    """Without what is no commoner than errors: some instruments slip at every repeat, or fail many a second read."""
    hints = hints.assign(event=hints.groupby(list(Hint._fields[1:6]), sort=False, observed=True).ngroup())
    hints = hints.sort_values(["fragments", "sample", "depth"], ascending=[False, True, True])
    # A clip beside two regions is noted in both.
    hints = hints.drop_duplicates(["event", "sample"])
    event, kind, fragments, depth = (hints[name].to_numpy() for name in ("event", "kind", "fragments", "depth"))
    rank, share = hints.groupby("event").cumcount().to_numpy(), fragments / depth

    errors = np.zeros(len(hints))
    if (
        is_usual := (kind >= SHORT_INDEL) & (2 * np.bincount(event)[event] > samples) & (samples >= FEWEST_SAMPLES)
    ).any():
        row = pd.factorize(event[is_usual])[0]
        shares = np.zeros((row.max() + 1, samples))
        shares[row, rank[is_usual]] = share[is_usual]
        errors[is_usual] = np.median(shares, axis=1)[row]
    repeat, places = (hints["end"] - hints["start"]).to_numpy(), FEWEST_ERRORS + target_size // BASES_AN_ERROR
    for own in hints.groupby(["sample", "kind"], observed=True).indices.values():
        if kind[own[0]] >= SHORT_INDEL:
            errors[own] = np.maximum(errors[own], _errors_by_repeat(repeat[own], share[own], places))

    expected = np.minimum(ABOVE_ERRORS * errors, INHERITED_SHARE) * depth
    is_above = fragments >= expected + SPREADS * expected**0.5 * (share < INHERITED_SHARE)
    return hints.loc[is_above & ((kind != CLIP) | (rank < SAMPLES_OF_A_CLIP)), list(Hint._fields)]


def _errors_by_repeat(lengths: np.ndarray, shares: np.ndarray, places: int) -> np.ndarray:
    """For each of a sample's hints of a kind, the share that they reach at so many places whose repeat is no longer."""
    distinct, which = np.unique(lengths, return_inverse=True)
    reached = (np.partition(np.append(shares[lengths <= length], np.zeros(places)), -places) for length in distinct)
    return np.array([ranked[-places] for ranked in reached])[which]


class Thinning:
    """Chooses the reads that a window is searched in, whatever batches they come in."""

    def __init__(self, window: Window) -> None:
        self.window, self._share = window, min(SEARCHED_DEPTH / max(hint.depth for hint in window.hints), 1.0)
        self._sought = np.array(
            [
                (start, max(start + 1, end), ENOUGH_READS, detail * (kind == LINK))
                for _, _, start, end, kind, detail, *_ in window.hints
            ]
        )
        self._room, self._weighed, self._weights = MOST_READS, 0, [np.zeros(0)]

    def __call__(self, data: np.ndarray, listed: np.ndarray) -> np.ndarray:
        weights, done = np.empty(len(listed)), 0
        while done < len(listed):
            more, self._room = weigh_reads(
                data, listed[done:], self._sought, self._share, self._room, self._weighed, weights[done:]
            )
            done, self._weighed = done + more, self._weighed + more
            if not self._room:
                # Under a primer or off the targets, the pileup does not know the depth.
                self._share, self._room = self._share * SEARCHED_DEPTH / MOST_READS, MOST_READS
        self._weights.append(weights[weights > 0])
        return weights > 0

    @property
    def weights(self) -> np.ndarray:
        """How many reads each chosen one stands for."""
        return np.concatenate(self._weights)
