"""One sample, counted in one region."""

from typing import NamedTuple

import numpy as np
from numcodecs import Blosc

from lowvaf.config.parameters import PileupOptions
from lowvaf.counts import OBSERVATIONS
from lowvaf.errors import DataError
from lowvaf.evidence import MOLECULE_KINDS, READ_KINDS
from lowvaf.inputs.alignments import Alignment
from lowvaf.limits import MAX_READ_INDEL_LENGTH
from lowvaf.pileup import layout, mates, records, spans
from lowvaf.pileup.lanes import LANES
from lowvaf.pileup.panel import Region
from lowvaf.pileup.reader import open_reader, unplaced_reads
from lowvaf.pileup.reserves import reserve

MOST_EVENTS, FIRST_SPANS = 1 << 22, 1 << 18
NO_RECORDS = np.zeros(0, np.uint8), np.zeros((0, 4), np.int64)
SPAN_CODEC = Blosc("lz4", 5, typesize=16)
TALLIES = (*records.FATES, "overlong_indels")


class Piece(NamedTuple):
    matches: np.ndarray
    """Reference bases, by evidence and position."""
    others: np.ndarray
    """Each other observation that occurs: its flat index into (position, evidence, base), and its count."""
    events: np.ndarray
    text: np.ndarray
    spans: bytes
    """Those of the tally, by SPAN_CODEC: they are most of a piece, and only one of its readers needs them."""
    tallies: np.ndarray


def kinds_in(alignment: Alignment) -> tuple[str, ...]:
    return MOLECULE_KINDS if alignment.is_consensus else READ_KINDS


def count_region(alignment: Alignment, region: Region, options: PileupOptions, is_first: bool) -> Piece:
    """The run's first region also reports the reads that have no place at all."""
    counter = _Counter(region.size, len(kinds_in(alignment)))
    if region.layouts.keys() & alignment.contigs.keys():
        with open_reader(alignment, options) as reader:
            for chrom, part in region.layouts.items():
                starts, ends = part.intervals[:, [layout.START, layout.END]].T.copy()
                for data, listed in reader.batches(chrom, starts, ends):
                    counter.add(data, listed, part, options.mates == "merge")
                counter.add(*NO_RECORDS, part, False)
            reader.landmarks.save()
    if is_first:
        counter.tally.fates[records.FATES.index("unmapped")] += unplaced_reads(alignment)
    check_room(counter.tally, str(alignment.source))
    return counter.piece()


def empty_tally(size: int, kinds: int) -> layout.Tally:
    """Good until this thread asks for another."""
    width = (max(size, MAX_READ_INDEL_LENGTH) // LANES + 5) * LANES
    matches = np.zeros(kinds * width + LANES, np.int32)
    to_cache_line = -matches.ctypes.data % mates.CACHE_LINE // matches.itemsize
    return layout.Tally(
        matches=matches[to_cache_line : to_cache_line + kinds * width].reshape(kinds, width),
        bases=np.zeros((size, kinds, len(OBSERVATIONS)), np.int32),
        events=reserve("events", MOST_EVENTS * (layout.COUNT + 2 * kinds), np.int32).reshape(MOST_EVENTS, -1),
        first_event=np.zeros(size, np.int64),
        text=reserve("text", 8 * MOST_EVENTS, np.uint8),
        spans=reserve("spans", 2 * (FIRST_SPANS + spans.MOST_SPANS), np.int64).reshape(-1, 2),
        recent_spans=np.zeros((1 << spans.RECENT_BITS, 2), np.int64),
        used=np.zeros(layout.OVERFLOWED + 1, np.int64),
        fates=np.zeros(len(records.FATES), np.int64),
        masks=np.zeros((2, width // LANES, 2), np.int64),
        codes=np.empty((2, width), np.uint8),
        marks=np.empty(2 << 16, np.int64),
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
        self.tally, self._waiting = empty_tally(size, kinds), mates.empty_queue()
        self.tally.spans[0] = 0  # Stands in where there are none, as Blosc cannot unpack nothing.

    def add(self, data: np.ndarray, listed: np.ndarray, part: layout.Layout, merge_mates: bool) -> None:
        """With no records, count those that still wait."""
        if len(listed):
            last = listed[-1, records.OFFSET]
            if last + 4 + int.from_bytes(data[last : last + 4], "little") + LANES > len(data):
                data = np.append(data, np.zeros(LANES, np.uint8))  # Vectors are read past a record's end.
        hashes = np.empty(len(listed) + 2 * mates.AHEAD, np.int64)
        while (done := mates.count_records(data, listed, hashes, merge_mates, part, self.tally, self._waiting)) >= 0:
            listed, self._waiting = listed[done:], mates.with_room(self._waiting)
            if self.tally.used[layout.SPANS] + spans.MOST_SPANS > len(self.tally.spans):
                self.tally = self.tally._replace(spans=np.tile(self.tally.spans, (2, 1)))
            if len(data) and not len(listed):  # Or it would be taken for the end of the contig.
                break

    def piece(self) -> Piece:
        tally, used = self.tally, self.tally.used
        shown = np.flatnonzero(tally.bases != 0)
        events = tally.events[1 : used[layout.EVENTS] + 1]
        events = events[(events[:, layout.CHANGE] != 0) | (events[:, layout.COUNT] > 1)]
        return Piece(
            tally.matches[:, LANES : LANES + len(tally.bases)].copy(),
            np.stack([shown.astype(np.int32), tally.bases.ravel()[shown]]),
            events,
            tally.text[: used[layout.TEXT_USED]].copy(),
            SPAN_CODEC.encode(tally.spans[: max(used[layout.SPANS], 1)]),
            np.append(tally.fates, used[layout.OVERLONG]),
        )
