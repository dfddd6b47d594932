"""Where to start reading a BAM file, from its BAI or CSI index.

htslib answers only by decoding reads, one query at a time; an exome asks hundreds of thousands of times.
"""

import gzip
import struct
from pathlib import Path

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.errors import DataError
from lowvaf.raw import int32_at, int64_at

BAI_WINDOW_BITS, BAI_LEVELS, MOST_LEVELS = 14, 5, 10


class Index:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._data: np.ndarray = np.asarray(np.memmap(path, np.uint8, "c"))
        self._is_csi = self._data[:4].tobytes() != b"BAI\1"
        self._window_bits, self._levels, at = BAI_WINDOW_BITS, BAI_LEVELS, 4
        if self._is_csi:
            if self._data[:4].tobytes() != b"CSI\1":
                self._data = np.frombuffer(bytearray(gzip.decompress(self._data.data)), np.uint8)
            self._window_bits, self._levels, extra = struct.unpack_from("<3I", self._data.data, 4)
            at = 16 + extra
        (contigs,) = struct.unpack_from("<i", self._data.data, at)
        self.contigs: int = min(max(contigs, 0), len(self._data))
        self._level_starts = (8 ** np.arange(np.clip(self._levels, 0, MOST_LEVELS) + 2) - 1) // 7
        self._starts = np.full(self.contigs + 1, at + 4)
        spans = np.zeros((self.contigs, 2), np.int64)
        self.unmapped = np.full(self.contigs, -1)
        """The unmapped reads on each contig; -1 if the index does not say."""
        is_whole = _find_contigs(self._data, self._is_csi, self._level_starts[-1], self._starts, spans, self.unmapped)
        self.spans = spans[spans.any(axis=1)]
        """The virtual offsets at which the reads of each contig that has any begin and end."""
        if not is_whole:
            raise DataError(f"{path} is damaged. Delete it, or make it again with `samtools index`.")

    @property
    def unplaced_reads(self) -> int:
        return int.from_bytes(self._data[self._starts[-1] :][:6].tobytes(), "little")

    def offsets(self, contig: int, positions: np.ndarray) -> np.ndarray | None:
        """For each position, a virtual offset before which no read reaches it. None if the contig has no reads."""
        if contig >= self.contigs:
            raise DataError(f"{self._path} lacks a contig of its BAM file. Delete it, or make it again.")
        bins = np.empty((int32_at(self._data, self._starts[contig]), 3), np.int64)
        linear = _read_bins(self._data, self._starts[contig], self._is_csi, bins)
        level_starts = self._level_starts
        number, first_overlapping, first_chunk = bins[bins[:, 0] < level_starts[-1]].T
        if not len(number):
            return None
        if self._is_csi:
            level = np.searchsorted(level_starts, number, "right") - 1
            marks = (number - level_starts[level]) << (self._window_bits + 3 * (self._levels - level))
            marks, offsets = np.sort(marks), first_overlapping[np.argsort(marks)]
        else:
            offsets = self._data[linear + 4 : self._starts[contig + 1]].view("<i8")
            marks = np.arange(len(offsets)) << BAI_WINDOW_BITS
        offsets = np.maximum.accumulate(np.append(first_chunk.min(), offsets))
        return offsets[np.searchsorted(marks, positions, "right")]


@inline_kernel
def _find_contigs(
    data: np.ndarray, is_csi: bool, bin_count: int, starts: np.ndarray, spans: np.ndarray, unmapped: np.ndarray
) -> bool:
    """Fill in where each contig's entry starts, its span and its unmapped reads, and say whether the index is whole."""
    at = starts[0]
    for contig in range(1, len(starts)):
        if at + 4 > len(data) or int32_at(data, at) < 0:
            return False
        bins = int32_at(data, at)
        at += 4
        for _ in range(bins):
            chunks = at + (16 if is_csi else 8)
            if chunks + 16 > len(data) or int32_at(data, chunks - 4) < 0:
                return False
            number = int32_at(data, at) & 0xFFFFFFFF
            # One number past the real bins holds the span. For any other, htslib would search without end.
            if number == bin_count + 1:
                spans[contig - 1, 0], spans[contig - 1, 1] = int64_at(data, chunks), int64_at(data, chunks + 8)
                if chunks + 32 <= len(data):
                    unmapped[contig - 1] = int64_at(data, chunks + 24)
            elif number >= bin_count:
                return False
            at = chunks + 16 * int32_at(data, chunks - 4)
        if not is_csi:
            if at + 4 > len(data) or int32_at(data, at) < 0:
                return False
            at += 4 + 8 * int32_at(data, at)
        starts[contig] = at
    return len(data) - at == 0 or len(data) - at == 8


@inline_kernel
def _read_bins(data: np.ndarray, at: int, is_csi: bool, bins: np.ndarray) -> int:
    """Fill in each bin's number, first overlapping read and first chunk. Returns where the bins end."""
    at += 4
    for row in range(len(bins)):
        bins[row, 0] = int32_at(data, at) & 0xFFFFFFFF
        bins[row, 1] = int64_at(data, at + 4) if is_csi else 0
        at += 16 if is_csi else 8
        bins[row, 2] = 1 << 62
        for _ in range(int32_at(data, at - 4)):
            bins[row, 2] = min(bins[row, 2], int64_at(data, at))
            at += 16
    return at
