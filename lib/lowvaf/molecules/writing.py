"""A sorted BAM file and its index, written together. Indexing it afterwards would mean inflating it all again."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pysam
from isal import isal_zlib

from lowvaf.bgzf import BGZF_PAYLOAD, bgzf
from lowvaf.inputs.alignments import Alignment
from lowvaf.inputs.index import BAI_WINDOW_BITS
from lowvaf.pileup import records as bam

READS_IN_A_WRITE = 1 << 12
"""Few enough to be compressed while still in the processor's cache."""
ROOT_BIN, SUMMARY_BIN = 0, 37450


def _compress(piece: bytes, level: int) -> bytes:
    """ISA-L's fixed code is three times as quick as libdeflate, and twice as quick to read, for a third more bytes.

    It can make odd data outgrow a block, which a higher level cannot.
    """
    packed = isal_zlib.compress(piece, 0, -15)
    return packed if len(packed) <= BGZF_PAYLOAD else isal_zlib.compress(piece, level, -15)


class BamWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._windows: dict[int, list[int]] = defaultdict(list)
        """For each window of each contig, the virtual offset of the first read that reaches it or beyond."""
        self._ends: dict[int, int] = {}
        self._reads: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(2, np.int64))
        """Mapped and unmapped."""

    def add(self, contig: int, data: np.ndarray, listed: np.ndarray) -> None:
        """The next records, listed in order."""
        in_order, windows = np.empty(len(data), np.uint8), self._windows[contig]
        for first in range(0, len(listed), READS_IN_A_WRITE):
            part, blocks = listed[first : first + READS_IN_A_WRITE].copy(), []
            text = in_order[: bam.gather_records(data, part, in_order, 0)].data
            for at in range(0, len(text), BGZF_PAYLOAD):
                blocks.append(self._file.tell())
                self._file.write(bgzf(text[at : at + BGZF_PAYLOAD], _compress))
            reached = np.maximum.accumulate(part[:, bam.END] - 1 >> BAI_WINDOW_BITS)
            opening = part[reached.searchsorted(np.arange(len(windows), reached[-1] + 1)), bam.OFFSET]
            windows += (np.array(blocks)[opening // BGZF_PAYLOAD] << 16 | opening % BGZF_PAYLOAD).tolist()
            self._ends[contig] = self._file.tell() << 16
        self._reads[contig] += np.bincount(listed[:, bam.FATE] != bam.COUNTED, minlength=2)

    def index(self, contigs: int) -> bytes:
        """BAI, by section 5.2 of the SAM specification. A contig's reads are one chunk: the windows do the work."""
        parts = [b"BAI\1", struct.pack("<i", contigs)]
        for contig in range(contigs):
            bins = struct.pack("<i", 0)
            if windows := self._windows[contig]:
                span = windows[0], self._ends[contig]
                bins = struct.pack("<3i2Q2i4Q", 2, ROOT_BIN, 1, *span, SUMMARY_BIN, 2, *span, *self._reads[contig])
            parts += [bins, struct.pack(f"<i{len(windows)}Q", len(windows), *windows)]
        return b"".join(parts)


@contextmanager
def writing_bam(like: Alignment, path: Path, index: Path) -> Iterator[BamWriter]:
    """A file with another's contigs."""
    contigs = [{"SN": name, "LN": size} for name, size in zip(like.contig_names, like.contig_lengths, strict=True)]
    pysam.AlignmentFile(str(path), "wb", header={"HD": {"VN": "1.6", "SO": "coordinate"}, "SQ": contigs}).close()
    header = path.read_bytes().removesuffix(bgzf(b""))
    with path.open("wb") as file:
        file.write(header)
        yield (writer := BamWriter(file))
        file.write(bgzf(b""))
    index.write_bytes(writer.index(len(contigs)))
