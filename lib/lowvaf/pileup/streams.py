"""The fragments of windows of any depth, in bounded memory: all of them in parts, or a chosen few."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from lowvaf.pileup import decoding, records
from lowvaf.pileup.reader import Batch, HeldRecords, Reader

PART = 1 << 14
"""Fragments. A window with under twice as many is one part."""
Choice = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From a batch to the records that are wanted, as a mask."""


def parts_in(
    reader: Reader, chrom: str, windows: np.ndarray, merge_mates: bool, choices: list[Choice] | None
) -> Iterator[tuple[int, Batch]]:
    """Each window's number with some of its records, or with none if it has none. Mates are in the same part.

    `windows` has rows of start and end, which ascend and lie apart. With a choice, a window is one part.
    """
    (starts, ends), done = windows.T.copy(), 0
    queues = defaultdict[int, _Queue](partial(_Queue, merge_mates, is_whole=choices is not None))
    for data, listed in reader.batches(chrom, starts, ends):
        passed, reached = ends.searchsorted(listed[-1, records.START], "right"), listed[:, records.END].max()
        _, first, stop, fate = listed.T
        for number in range(done, starts.searchsorted(reached)):
            own = listed.compress((first < ends[number]) & (stop > starts[number]) & (fate == records.COUNTED), axis=0)
            parts = queues[number].add(data, own[choices[number](data, own)] if choices else own)
            yield from ((number, part) for part in parts)
            if number < passed:
                yield from ((number, part) for part in queues.pop(number).rest())
                done = number + 1
    for number in range(done, len(windows)):
        yield from ((number, part) for part in queues[number].rest())
        del queues[number]


class _Queue:
    """One window's records. Fragments leave in the order of their last reads, however the file was cut into batches."""

    def __init__(self, merge_mates: bool, is_whole: bool) -> None:
        self._held, self._merge_mates, self._is_whole = HeldRecords(), merge_mates, is_whole
        self._room = 4 * PART

    def add(self, data: np.ndarray, listed: np.ndarray) -> Iterator[Batch]:
        """Yields the parts that are full."""
        self._held.add(data, listed)
        self._room -= len(listed)
        if self._room < 0 and not self._is_whole:
            data, listed = self._held.batch()
            stays = np.ones(len(listed), bool)
            for rows in self._parts(is_complete=False)[:-1]:
                stays[rows] = False
                yield data, listed.take(rows, axis=0)
            self._held.keep(stays)
            # Reads that wait for their mates are looked through each time, so the more there are, the more seldom.
            self._room = max(4 * PART, int(stays.sum()) // 2)

    def rest(self) -> list[Batch]:
        data, listed = self._held.batch()
        if self._is_whole or len(listed) < 2 * PART:
            return [(data, listed)]
        return [(data, listed[rows]) for rows in self._parts(is_complete=True)]

    def _parts(self, is_complete: bool) -> list[np.ndarray]:
        """The rows of each. The last takes the remainder, and until the window is complete a lone mate is in none."""
        data, listed = self._held.batch()
        rows, is_paired = np.arange(len(listed)), data[listed[:, records.OFFSET] + records.FLAG] & records.PAIRED != 0
        mate = decoding.find_mates(data, listed, 1 << 31) if self._merge_mates else np.full(len(listed), -1)
        waits = (mate < 0) & is_paired & self._merge_mates
        last = np.concatenate([rows[(mate < rows) & ~waits], rows[waits & is_complete]])
        parts = np.split(last, PART * np.arange(1, len(last) // PART))
        return [np.sort(np.append(mate[part][mate[part] >= 0], part), kind="stable") for part in parts]
