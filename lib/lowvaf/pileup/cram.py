"""A CRAM file's reads as raw BAM records, straight from the htslib inside pysam.

pysam offers only a Python object for each read, or a BAM file on disk, and either costs as much again as the decoding.
So a kernel asks htslib's public C interface for each read.
"""

import ctypes
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from ctypes import c_char_p, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pysam.libchtslib

from lowvaf.compiled import inline_kernel
from lowvaf.errors import DataError
from lowvaf.inputs.alignments import Alignment
from lowvaf.inputs.files import quiet_htslib
from lowvaf.pileup import records as bam
from lowvaf.raw import call_function, move_bytes

BATCH_BYTES = 1 << 19
"""Few enough to be counted while still in the processor's cache."""
MANDATORY_FIELDS, TAGS, READ_GROUP = 0x7FF, 0x800, 0x1000
"""Of htslib's `required_fields`. What is not required is not decompressed."""
FINISHED, FAILED = -1, -2
MOST_OPERATIONS = 0xFFFF
BAM1_T = np.dtype(
    {
        "names": "pos tid bin qual l_extranul flag l_qname n_cigar l_qseq mtid mpos isize id data l_data".split(),  # noqa: SIM905
        "formats": "i8 i4 u2 u1 u1 u2 u2 u4 i4 i4 i8 i8 u8 u8 i4".split(),  # noqa: SIM905
    },
    align=True,
)
"""A read as htslib's sam.h declares it."""
SAMTOOLS = threading.Lock()
"""The samtools inside pysam and `quiet_htslib` keep global state, and a Dask worker may run several threads."""


@cache
def _htslib() -> ctypes.CDLL:
    library = ctypes.CDLL(pysam.libchtslib.__file__)
    for name in ("hts_open", "sam_hdr_read", "sam_index_load3", "sam_itr_regarray", "bam_init1"):
        getattr(library, name).restype = c_void_p
    return library


class Cram:
    """An open file, which `stack` closes."""

    def __init__(self, alignment: Alignment, with_tags: bool, stack: ExitStack) -> None:
        self._alignment, library = alignment, _htslib()
        path, index, reference = (
            os.fsencode(Path(str(name)).absolute())
            for name in (alignment.path, alignment.index, alignment.cram_reference)
        )
        fields = MANDATORY_FIELDS | TAGS * with_tags | READ_GROUP * (with_tags or len(alignment.read_groups) > 1)
        with SAMTOOLS, quiet_htslib():
            self._file = self._owned(library.hts_open(path, b"r"), library.hts_close, stack)
            options = c_void_p()
            stack.callback(library.hts_opt_free, options)
            for option in (b"decode_md=0", b"required_fields=%d" % fields):
                library.hts_opt_add(ctypes.byref(options), option)
            if library.hts_set_fai_filename(self._file, reference) or library.hts_opt_apply(self._file, options):
                raise self._error()
            self._header = self._owned(library.sam_hdr_read(self._file), library.sam_hdr_destroy, stack)
            loaded = library.sam_index_load3(self._file, path, index, 0)
            self._index = self._owned(loaded, library.hts_idx_destroy, stack)
        self._read = self._owned(library.bam_init1(), library.bam_destroy1, stack)

    def records(self, regions: Sequence[str]) -> Iterator[np.ndarray]:
        """The whole records of the reads that touch some regions. Each batch is good until the next."""
        library, names = _htslib(), (c_char_p * len(regions))(*map(str.encode, regions))
        # Pages that are never touched cost nothing.
        data, status = np.empty(BATCH_BYTES + bam.LARGEST_RECORD, np.uint8), 0
        read = np.frombuffer(memoryview((ctypes.c_char * BAM1_T.itemsize).from_address(self._read.value)), BAM1_T)
        advance = ctypes.cast(library.hts_itr_multi_next, c_void_p).value
        with ExitStack() as stack:
            with SAMTOOLS, quiet_htslib():
                made = library.sam_itr_regarray(self._index, self._header, names, len(names))
            iterator = self._owned(made, library.hts_itr_destroy, stack)
            while status != FINISHED:
                with SAMTOOLS, quiet_htslib():
                    status, size = _write_records(advance, self._file.value, iterator.value, read, data)
                if status <= FAILED:
                    raise self._error()
                yield data[:size]

    def _owned(self, address: int | None, release: Any, stack: ExitStack) -> Any:
        if not address:
            raise self._error()
        stack.callback(release, pointer := c_void_p(address))
        return pointer

    def _error(self) -> DataError:
        return DataError(
            f"{self._alignment.source} could not be decoded. It is damaged, or was made with another reference."
        )


@inline_kernel
def _write_records(advance: int, file: int, iterator: int, reads: np.ndarray, data: np.ndarray) -> tuple[int, int]:
    """Returns htslib's last status, and the bytes written."""
    at = 0
    while at < BATCH_BYTES:
        status = call_function(advance, file, iterator, reads.ctypes.data)
        if status < 0:
            return status, at
        read = reads[0]
        if bam.NAME + read.l_data > bam.LARGEST_RECORD:
            return FAILED, at
        # htslib pads the name.
        name, source = read.l_qname - np.int64(read.l_extranul), np.int64(read.data)
        cigar, operations, rest = at + bam.NAME + name, int(read.n_cigar), read.l_data - np.int64(read.l_qname)
        move_bytes(data[at + bam.NAME :].ctypes.data, source, name)
        move_bytes(data[cigar:].ctypes.data, source + read.l_qname, rest)
        if operations > MOST_OPERATIONS:
            _stand_in(data[cigar : cigar + rest], operations, read.l_qseq)
            operations, rest = 2, rest - 4 * (operations - 2)
        size, record = cigar + rest - at, data[at:]
        bam.put_int(record, 0, 4, size - 4)
        bam.put_int(record, bam.CONTIG, 4, np.int64(read.tid))
        bam.put_int(record, bam.POSITION, 4, read.pos)
        bam.put_int(record, bam.NAME_LENGTH, 4, name | np.int64(read.qual) << 8)
        bam.put_int(record, bam.OPERATIONS, 4, operations | np.int64(read.flag) << 16)
        bam.put_int(record, bam.READ_LENGTH, 4, np.int64(read.l_qseq))
        bam.put_int(record, bam.MATE_CONTIG, 4, np.int64(read.mtid))
        bam.put_int(record, bam.MATE_POSITION, 4, read.mpos)
        bam.put_int(record, bam.TEMPLATE_LENGTH, 4, read.isize)
        at += size
    return 0, at


@inline_kernel
def _stand_in(data: np.ndarray, operations: int, length: int) -> None:
    """BAM has no room for so long a CIGAR. In its place go a clip of the whole read and a skip of its span."""
    span = 0
    for entry in range(0, 4 * operations, 4):
        kind, size = bam.operation_at(data, entry)
        span += size * (bam.USES_REFERENCE >> kind & 1)
    bam.put_int(data, 0, 4, np.int64(length) << 4 | bam.SOFT_CLIP)
    bam.put_int(data, 4, 4, span << 4 | bam.SKIP)
    bam.copy(data[4 * operations :], data[8:])
