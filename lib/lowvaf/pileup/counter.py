"""One sample, counted in one region."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from lowvaf.config.parameters import PileupOptions
from lowvaf.counts import OBSERVATIONS
from lowvaf.errors import DataError
from lowvaf.evidence import MOLECULE_KINDS, READ_KINDS
from lowvaf.inputs.alignments import Alignment
from lowvaf.limits import MAX_READ_INDEL_LENGTH
from lowvaf.pileup import layout, mates, records
from lowvaf.pileup.bases import ROWS
from lowvaf.pileup.panel import Region
from lowvaf.pileup.reader import open_reader, unplaced_reads

MOST_EVENTS = 1 << 22
FIRST_WAITING_WORDS, RESERVED_WAITING_WORDS = 1 << 16, 1 << 26
CACHED_WORDS = 1 << 18
TALLIES = (*records.FATES, "overlong_indels")


class Piece(NamedTuple):
    matches: np.ndarray
    """Reference bases, by evidence and position."""
    others: np.ndarray
    """Each other observation that occurs: its flat index into (position, evidence, base), and its count."""
    events: np.ndarray
    text: np.ndarray
    spans: np.ndarray
    """Each distinct span, ascending, and how often it was seen."""
    tallies: np.ndarray


def kinds_in(alignment: Alignment) -> tuple[str, ...]:
    return MOLECULE_KINDS if alignment.is_consensus else READ_KINDS


def count_region(alignment: Alignment, region: Region, options: PileupOptions, scratch: Path, is_first: bool) -> Piece:
    """The run's first region also reports the reads that have no place at all."""
    counter = _Counter(region.size, len(kinds_in(alignment)))
    if region.layouts.keys() & alignment.contigs.keys():
        with open_reader(alignment, options, scratch, region.intervals) as reader:
            for chrom, part in region.layouts.items():
                starts, ends = part.intervals[:, [layout.START, layout.END]].T.copy()
                for data, listed in reader.batches(chrom, starts, ends):
                    counter.add(data, listed, part, options.mates == "merge")
                counter.release(1 << 31, part)
            reader.landmarks.save()
    if is_first:
        counter.tally.fates[records.FATES.index("unmapped")] += unplaced_reads(alignment)
    check_room(counter.tally, str(alignment.source))
    return counter.piece()


def empty_tally(size: int, kinds: int) -> layout.Tally:
    # Pages that are never touched cost nothing, so the tables can start at their full size.
    return layout.Tally(
        matches=np.zeros((kinds, size), np.int32),
        bases=np.zeros((size, kinds, len(OBSERVATIONS)), np.int32),
        events=np.empty((MOST_EVENTS, layout.COUNT + 2 * kinds), np.int32),
        first_event=np.zeros(size, np.int64),
        text=np.empty(8 * MOST_EVENTS, np.uint8),
        spans=np.empty(2 * mates.MOST_SPANS, np.int64),
        used=np.zeros(layout.OVERFLOWED + 1, np.int64),
        fates=np.zeros(len(records.FATES), np.int64),
        rows=np.zeros((ROWS, max(size, MAX_READ_INDEL_LENGTH) + 8), np.uint8),
        marks=np.empty(size + (2 << 16), np.int64),
    )


def check_room(tally: layout.Tally, whose: str) -> None:
    if tally.used[layout.OVERFLOWED]:
        raise DataError(
            f"{whose} shows more distinct indels than lowvaf can hold ({MOST_EVENTS:,} in "
            f"{len(tally.first_event):,} positions). Reads so noisy need to be made into consensus reads first."
        )


class _Counter:
    """Owns the kernels' memory, and makes room when they ask for it."""

    def __init__(self, size: int, kinds: int) -> None:
        self.tally = empty_tally(size, kinds)
        self._spans = np.zeros((0, 2), np.int64)
        # Waiting reads use only the start of their reserve for as long as they can, to stay in the cache.
        self._reserve = np.empty(RESERVED_WAITING_WORDS, np.int64)
        self._reserve[0] = 1
        self._waiting = _waiting_in(self._reserve[:FIRST_WAITING_WORDS])

    def add(self, data: np.ndarray, listed: np.ndarray, part: layout.Layout, merge_mates: bool) -> None:
        if self._waiting.words[0] > CACHED_WORDS:
            mates.fetch_mates(data, listed, self._waiting, np.empty(len(listed), np.int64))
        while (at := mates.count_records(data, listed, merge_mates, part, self.tally, self._waiting)) < len(listed):
            listed = listed[at:]
            self.release(listed[0, records.START], part, room=len(data) // 8 + 2 * mates.HEADER)

    def release(self, position: int, part: layout.Layout, room: int = 0) -> None:
        """Count the reads that wait in vain, and leave room for more."""
        while (left := mates.release(position, part, self.tally, self._waiting)) < 0:
            self._fold_spans()
        if self.tally.used[layout.SPANS] > mates.MOST_SPANS:
            self._fold_spans()
        words = self._waiting.words
        size = len(words) if 2 * left + room <= len(words) else max(4 * left + room, len(words))
        if size > len(self._reserve):
            self._reserve = np.empty(2 * size, np.int64)
            self._reserve[: words[0]] = words[: words[0]]
        self._waiting = _waiting_in(self._reserve[:size])
        mates.close_up(self._waiting)

    def _fold_spans(self) -> None:
        spans, seen = np.unique(self.tally.spans[: self.tally.used[layout.SPANS]], return_counts=True)
        self.tally.used[layout.SPANS] = 0
        if len(self._spans):
            spans, which = np.unique(np.append(self._spans[:, 0], spans), return_inverse=True)
            seen = np.bincount(which, np.append(self._spans[:, 1], seen)).astype(np.int64)
        self._spans = np.column_stack([spans, seen])

    def piece(self) -> Piece:
        self._fold_spans()
        tally, used = self.tally, self.tally.used
        shown = np.flatnonzero(tally.bases != 0)
        events = tally.events[1 : used[layout.EVENTS] + 1]
        events = events[(events[:, layout.CHANGE] != 0) | (events[:, layout.COUNT] > 1)]
        return Piece(
            tally.matches,
            np.stack([shown.astype(np.int32), tally.bases.ravel()[shown]]),
            events,
            tally.text[: used[layout.TEXT_USED]].copy(),
            self._spans,
            np.append(tally.fates, used[layout.OVERLONG]),
        )


def _waiting_in(words: np.ndarray) -> mates.Waiting:
    return mates.Waiting(words, words.view(np.uint8), np.zeros(1 << (len(words) // 16).bit_length(), np.int32))
