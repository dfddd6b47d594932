"""Batches of checked records from a BAM or CRAM file."""

import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

import deflate
import numpy as np
import pysam

from lowvaf.config.parameters import PileupOptions
from lowvaf.errors import DataError
from lowvaf.inputs.alignments import Alignment
from lowvaf.inputs.files import complaint, damaged, quiet_htslib
from lowvaf.inputs.index import Index
from lowvaf.pileup import records, tags
from lowvaf.pileup.cram import SAMTOOLS, Cram
from lowvaf.pileup.landmarks import Landmarks
from lowvaf.pileup.reserves import keep_freed_memory

BLOCK_HEADER, LARGEST_BLOCK = 18, 1 << 16
BLOCK_TRAILER = struct.Struct("<II")
BLOCKS_IN_A_BATCH = 8
"""Few enough to be counted while still in the processor's cache."""
FIRST_HELD_BYTES = 30 << 20
"""Small enough for the memory to be used again once it is freed: see `keep_freed_memory`."""
FAULTS = {
    records.DAMAGED: "is damaged or cut short, or its index is another file's. Copy both again from their source",
    records.UNSORTED: "is not sorted by coordinate, or its index is another file's. Sort and index it with samtools",
    records.CIGAR_IN_TAG: "holds a read of over 65,535 CIGAR operations, kept in the CG tag, which lowvaf does not "
    "read. Remove such reads with `samtools view -e 'ncigar <= 65535'`",
}
Batch = tuple[np.ndarray, np.ndarray]
"""Bytes, and a list of records in them."""


class HeldRecords:
    """Records from any number of batches, end to end in one buffer that is used again and again."""

    def __init__(self) -> None:
        self._data, self._used = np.empty(0, np.uint8), 0
        self._lists = [np.zeros((0, 4), np.int64)]

    def add(self, data: np.ndarray, listed: np.ndarray) -> None:
        if (needed := self._used + len(data)) > len(self._data):
            # Pages that are never touched cost nothing.
            self._data, before = np.empty(max(4 * needed, FIRST_HELD_BYTES), np.uint8), self._data[: self._used]
            self._data[: self._used] = before
        self._lists.append(listed.copy())
        self._used = records.gather_records(data, self._lists[-1], self._data, self._used)

    def batch(self) -> Batch:
        """Good until the next change."""
        self._lists = [np.concatenate(self._lists)]
        return self._data[: self._used], self._lists[0]

    def keep(self, rows: np.ndarray) -> None:
        """Let go of all but these rows of the batch."""
        self._lists = [self.batch()[1][rows]]
        self._used = records.gather_records(self._data, self._lists[0], self._data, 0)


class Reader:
    def __init__(self, alignment: Alignment, file: BinaryIO, index: Index, options: PileupOptions) -> None:
        self._index = index
        self._descriptor, self._next_block, self._header = file.fileno(), 0, b""
        self._take_rules(alignment, options)

    def _take_rules(self, alignment: Alignment, options: PileupOptions) -> None:
        self._alignment = alignment
        self.landmarks = Landmarks(alignment)
        self._filters = options.min_mapping_quality, options.counts_duplicates or alignment.is_consensus
        names = [np.frombuffer(bytearray(name, "utf-8"), np.uint8) for name in alignment.read_groups]
        hashes = [(tags.hash_text(name, 0), number) for number, name in enumerate(names)] if len(names) > 1 else []
        self._read_groups = np.array(sorted(hashes), np.int64).reshape(-1, 2)

    def batches(self, chrom: str, starts: np.ndarray, ends: np.ndarray) -> Iterator[Batch]:
        """In order, every read that touches these intervals, and some others."""
        contig = self._alignment.contigs.get(chrom)
        if contig is None or (offsets := self._index.offsets(contig, starts)) is None:
            return
        offsets = np.maximum(offsets, self.landmarks.offsets(contig, starts))
        status, previous, reached, is_first = records.MORE, -1, 0, True
        intervals = np.column_stack([starts, ends])
        while status == records.MORE:
            interval = ends.searchsorted(previous, "right")
            block, within = divmod(int(offsets[interval]), LARGEST_BLOCK)
            if is_first or block >= self._next_block:
                rest, blocks, is_first = self._inflate_at(block, within), 0, False
                reached = max(reached, int(starts[interval]))
            inflated, places, size = [], [], len(rest)
            for _ in range(blocks):
                places.append((size, self._next_block))
                inflated.append(self._inflate())
                size += len(inflated[-1] or b"")
            data = np.frombuffer(bytearray().join([rest, *filter(None, inflated)]), np.uint8)
            listed = np.empty((len(data) // records.NAME, 4), np.int64)
            status, count, used = records.list_records(
                data, None in inflated, contig, self._index.contigs, previous, intervals, *self._filters, listed
            )
            rest, blocks = bytearray(data[used:].data), min(blocks + 1, BLOCKS_IN_A_BATCH) + (len(data) - used >> 16)
            if status == records.MORE and None in inflated:
                status = records.DAMAGED if rest else records.FINISHED
            if status in FAULTS:
                raise self._error(status)
            if count:
                previous = listed[count - 1, records.START]
                reached = self.landmarks.note(contig, listed[:count], places, reached)
                yield self._with_tags(data, listed[:count])

    def _with_tags(self, data: np.ndarray, listed: np.ndarray) -> Batch:
        if len(self._read_groups) or self._alignment.is_consensus:
            tags.note_tags(data, listed, self._read_groups, self._alignment.is_consensus)
        return data, listed

    def may_have_unmapped(self, chrom: str) -> bool:
        """Whether any unmapped read may lie on a contig, beside its mate."""
        return bool(self._index.unmapped[self._alignment.contigs[chrom]])

    def _inflate_at(self, block: int, within: int) -> bytearray:
        self._next_block = min(max(block, 0), os.fstat(self._descriptor).st_size)
        self._header = os.pread(self._descriptor, BLOCK_HEADER, self._next_block)
        data = self._inflate()
        if data is None or within > len(data):
            raise self._error(records.DAMAGED)
        return data[within:]

    def _inflate(self) -> bytearray | None:
        """The next BGZF block, its checksum verified; None at the end of the file."""
        if not (header := self._header):
            return None
        # The header of the block after it comes along, so that each takes one read and no copy.
        size = max(int.from_bytes(header[16:], "little") + 1, BLOCK_HEADER + BLOCK_TRAILER.size)
        body, end = os.pread(self._descriptor, size, self._next_block + BLOCK_HEADER), size - BLOCK_HEADER
        self._next_block, self._header = self._next_block + size, body[end:]
        with suppress(deflate.DeflateError, ValueError, struct.error):
            checksum, inflated = BLOCK_TRAILER.unpack_from(body, end - BLOCK_TRAILER.size)
            if header[12:14] == b"BC" and inflated <= LARGEST_BLOCK:
                # `gzip_decompress` would pass over a block that claims to be empty, or that holds the next one too.
                data = deflate.deflate_decompress(memoryview(body)[: end - BLOCK_TRAILER.size], max(inflated, 1))
                if deflate.crc32(data) == checksum:
                    return data
        raise self._error(records.DAMAGED)

    def _error(self, fault: int) -> DataError:
        return DataError(f"{self._alignment.source} {FAULTS[fault]}.")


class CramReader(Reader):
    def __init__(self, alignment: Alignment, cram: Cram, options: PileupOptions) -> None:
        self._cram = cram
        self._take_rules(alignment, options)

    def batches(self, chrom: str, starts: np.ndarray, ends: np.ndarray) -> Iterator[Batch]:
        """Each is good until the next."""
        if (contig := self._alignment.contigs.get(chrom)) is None:
            return
        names, intervals, previous = self._alignment.contig_names, np.column_stack([starts, ends]), -1
        for data in self._cram.records([f"{{{names[contig]}}}:{start + 1}-{end}" for start, end in intervals.tolist()]):
            listed = np.empty((len(data) // records.NAME, 4), np.int64)
            status, count, _ = records.list_records(
                data, True, contig, len(names), previous, intervals, *self._filters, listed
            )
            if status in FAULTS:
                raise self._error(status)
            if count:
                previous = listed[count - 1, records.START]
                yield self._with_tags(data, listed[:count])

    def may_have_unmapped(self, chrom: str) -> bool:
        return True


@contextmanager
def open_reader(alignment: Alignment, options: PileupOptions, *, with_tags: bool = False) -> Iterator[Reader]:
    """Unless asked for, a CRAM's records lack the tags that counting does not need."""
    keep_freed_memory()
    with ExitStack() as stack:
        if alignment.is_cram:
            yield CramReader(alignment, Cram(alignment, with_tags or alignment.is_consensus, stack), options)
        else:
            file = stack.enter_context(alignment.path.open("rb", buffering=0))
            yield Reader(alignment, file, Index(alignment.index), options)


def unplaced_reads(alignment: Alignment) -> int:
    """Unmapped reads that lie beside no mate, and so in no region."""
    if not alignment.is_cram:
        return Index(alignment.index).unplaced_reads
    arguments = "-c", "-T", alignment.cram_reference, "-X", alignment.path, alignment.index, "*"
    try:
        with SAMTOOLS, quiet_htslib():
            return int(str(pysam.samtools.view(*map(str, arguments))))
    except pysam.SamtoolsError as error:
        raise damaged(alignment.source, complaint(error)) from None
