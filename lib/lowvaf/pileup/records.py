"""Raw BAM records, as section 4.2 of the SAM specification lays them out.

Numba checks no bounds, so `list_records` vouches for every length in a record before another kernel reads it.
"""

from typing import NamedTuple

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.evidence import KINDS, SUPPORTS, strands_of, supports_of
from lowvaf.raw import int32_at, move_bytes, uint16_at

CONTIG, POSITION, NAME_LENGTH, MAPPING_QUALITY, OPERATIONS, FLAG = 4, 8, 12, 13, 16, 18
READ_LENGTH, MATE_CONTIG, MATE_POSITION, TEMPLATE_LENGTH, NAME = 20, 24, 28, 32, 36
NOTE, SUPPORT_BITS = 14, 2
"""A record's bin is of no use once it is read. In its place goes what its tags say: read group, then support."""
SECOND_MATE, NO_NAME = 0x80, ord("*")
PAIRED, UNMAPPED, MATE_UNMAPPED, REVERSE, MATE_REVERSE, MATE_NUMBER = 0x1, 0x4, 0x8, 0x10, 0x20, 0xC0
SECONDARY, QC_FAILED, DUPLICATE, SUPPLEMENTARY = 0x100, 0x200, 0x400, 0x800
INSERTION, DELETION, SKIP, SOFT_CLIP, LAST_OPERATION = 1, 2, 3, 4, 8
# One bit for each of the operations MIDNSHP=X.
USES_READ, USES_REFERENCE = 0b110010011, 0b110001101
LARGEST_RECORD = 1 << 27

FATES = (
    "counted",
    "unmapped",
    "secondary",
    "supplementary",
    "qc_failed",
    "duplicate",
    "low_mapping_quality",
    "no_sequence",
)
COUNTED = 0
OFFSET, START, END, FATE = range(4)
"""Columns of the list of records."""
MORE, FINISHED, DAMAGED, UNSORTED, CIGAR_IN_TAG = range(5)
"""Why listing stopped."""


def _kind_tables() -> tuple[np.ndarray, np.ndarray]:
    supports, strands = supports_of(KINDS), strands_of(KINDS)
    # Each support has a kind for each direction, or only one, for `both`.
    of_read = np.array([np.flatnonzero(supports == support)[:2].repeat(2)[[0, -1]] for support in range(len(SUPPORTS))])
    stronger = np.maximum.outer(supports, supports)
    return of_read, np.where(stronger, of_read[stronger, strands[:, None] % 2], list(KINDS).index("both"))


READ_KIND, JOINT_KIND = _kind_tables()
"""The kind of evidence of a read, by support and direction; and of agreeing mates, by the first's and second's."""


class Read(NamedTuple):
    """Where a record's parts lie in its buffer, and where the read lies on the contig."""

    cigar: int
    sequence: int
    quality: int
    length: int
    start: int
    end: int
    first: int
    """From here up to `stop` its bases count; primers lie outside."""
    stop: int
    evidence: int
    is_second: int
    kinds: int
    """One bit for each kind of CIGAR operation in it."""


@inline_kernel
def operation_at(data: np.ndarray, at: int) -> tuple[int, int]:
    """The kind and length of a CIGAR operation."""
    packed = int32_at(data, at)
    return packed & 15, packed >> 4 & 0xFFFFFFF


@inline_kernel
def read_at(data: np.ndarray, at: int) -> Read:
    cigar = at + NAME + data[at + NAME_LENGTH]
    sequence = cigar + 4 * uint16_at(data, at + OPERATIONS)
    length = int32_at(data, at + READ_LENGTH)
    start = end = int32_at(data, at + POSITION)
    kinds = 0
    for entry in range(cigar, sequence, 4):
        kind, size = operation_at(data, entry)
        end += size * (USES_REFERENCE >> kind & 1)
        kinds |= 1 << kind
    flag, quality = uint16_at(data, at + FLAG), sequence + (length + 1) // 2
    evidence = READ_KIND[data[at + NOTE] & (1 << SUPPORT_BITS) - 1, 1 if flag & REVERSE else 0]
    return Read(cigar, sequence, quality, length, start, end, start, end, evidence, flag & SECOND_MATE, kinds)


@inline_kernel
def tags_at(data: np.ndarray, at: int) -> int:
    """Where a record's optional fields start."""
    length, cigar = int32_at(data, at + READ_LENGTH), at + NAME + data[at + NAME_LENGTH]
    return cigar + 4 * uint16_at(data, at + OPERATIONS) + (length + 1 >> 1) + length


@inline_kernel
def joint_kind(read: Read, mate: Read) -> int:
    return (
        JOINT_KIND[mate.evidence, read.evidence]
        if mate.is_second < read.is_second
        else JOINT_KIND[read.evidence, mate.evidence]
    )


@inline_kernel
def code_at(data: np.ndarray, read: Read, index: int) -> int:
    return data[read.sequence + (index >> 1)] >> (0 if index & 1 else 4) & 15


@inline_kernel
def has_name(data: np.ndarray, at: int) -> bool:
    return data[at + NAME_LENGTH] > 2 or data[at + NAME] not in (NO_NAME, 0)


@inline_kernel
def can_have_mate(data: np.ndarray, at: int) -> bool:
    return bool(uint16_at(data, at + FLAG) & PAIRED) and has_name(data, at)


@inline_kernel
def soft_clips(data: np.ndarray, read: Read) -> tuple[int, int]:
    return _soft_clip(data, read.cigar, read.sequence, 4), _soft_clip(data, read.sequence - 4, read.cigar - 4, -4)


@inline_kernel
def _soft_clip(data: np.ndarray, entry: int, stop: int, step: int) -> int:
    for at in range(entry, stop, step):
        kind, size = operation_at(data, at)
        if (USES_READ | USES_REFERENCE) >> kind & 1:
            return size if kind == SOFT_CLIP else 0
    return 0


@inline_kernel
def _fate(flag: int, mapping_quality: int, is_empty: bool, min_mapping_quality: int, keep_duplicates: bool) -> int:
    """An index into FATES: the first reason to drop a read."""
    for fate, bit in enumerate((UNMAPPED, SECONDARY, SUPPLEMENTARY, QC_FAILED, 0 if keep_duplicates else DUPLICATE)):
        if flag & bit:
            return fate + 1
    if mapping_quality < min_mapping_quality:
        return len(FATES) - 2
    return len(FATES) - 1 if is_empty else COUNTED


@inline_kernel
def _fault(data: np.ndarray, read: Read) -> int:
    """Whether a mapped read's CIGAR can be followed through its bases."""
    used = 0
    for entry in range(read.cigar, read.sequence, 4):
        kind, size = operation_at(data, entry)
        used += size * (USES_READ >> kind & 1)
    if read.kinds >> LAST_OPERATION > 1 or read.start < 0 or read.end >= 1 << 31:
        return DAMAGED
    if read.length and read.kinds and used != read.length:
        return DAMAGED
    return CIGAR_IN_TAG if read.kinds == 1 << SOFT_CLIP | 1 << SKIP else MORE


@inline_kernel
def list_records(
    data: np.ndarray,
    ends_file: bool,
    contig: int,
    contigs: int,
    previous: int,
    intervals: np.ndarray,
    min_mapping_quality: int,
    keep_duplicates: bool,
    records: np.ndarray,
) -> tuple[int, int, int]:
    """Check the whole records in `data`, and list those of the contig that start before the intervals end.

    Returns why it stopped, the records listed and the bytes used. `previous` is the start of the record before.
    """
    at = count = 0
    place, last_wanted = (contig << 32) + previous, (contig << 32) + intervals[-1, 1] - 1
    while at + 4 <= len(data):
        following = at + 4 + int32_at(data, at)
        if not NAME < following - at <= LARGEST_RECORD:
            return DAMAGED, count, at
        if following > len(data):
            break
        length, its_contig = int32_at(data, at + READ_LENGTH), int32_at(data, at + CONTIG)
        cigar, tags = at + NAME + data[at + NAME_LENGTH], tags_at(data, at)
        is_listed = -1 <= its_contig < contigs and -1 <= int32_at(data, at + MATE_CONTIG) < contigs
        if length < 0 or tags > following or cigar == at + NAME or data[cigar - 1] or not is_listed:
            return DAMAGED, count, at
        read = read_at(data, at)
        before, place = place, contigs << 32 if its_contig == -1 else (its_contig << 32) + read.start
        if place < before:
            return UNSORTED, count, at
        if not ends_file and (following + 4 > len(data) or following + 4 + int32_at(data, following) > len(data)):
            # The last whole record waits until its successor has borne out its place.
            place = before
            break
        if place > last_wanted:
            # The rest is still checked for order, lest one stray position pass for the end of the target.
            at = following
            continue
        flag = uint16_at(data, at + FLAG)
        fault = MORE if flag & UNMAPPED else _fault(data, read)
        is_empty = length == 0 or read.end == read.start
        fate = _fate(flag, data[at + MAPPING_QUALITY], is_empty, min_mapping_quality, keep_duplicates)
        if fault == CIGAR_IN_TAG:
            is_wanted = fate == COUNTED and intervals[first_above(intervals, 1, read.start), 0] < read.end
            fault = fault if is_wanted else MORE
        if fault != MORE:
            return fault, count, at
        data[at + NOTE] = data[at + NOTE + 1] = 0
        records[count, OFFSET] = at
        records[count, START] = read.start
        records[count, END] = read.start + 1 if flag & UNMAPPED else max(read.end, read.start + 1)
        records[count, FATE] = fate
        count += 1
        at = following
    return FINISHED if place > last_wanted else MORE, count, at


@inline_kernel
def first_above(table: np.ndarray, column: int, value: int) -> int:
    """The first row whose entry in an ascending column exceeds the value."""
    low, high = 0, len(table)
    while low < high:
        middle = (low + high) >> 1
        if table[middle, column] > value:
            high = middle
        else:
            low = middle + 1
    return low


@inline_kernel
def copy(source: np.ndarray, destination: np.ndarray) -> None:
    """Between contiguous arrays of one type, which may overlap."""
    move_bytes(destination.ctypes.data, source.ctypes.data, source.size * source.itemsize)


@inline_kernel
def put_int(data: np.ndarray, at: int, size: int, value: int) -> None:
    for index in range(size):
        data[np.uint64(at + index)] = value >> 8 * index & 255


@inline_kernel
def gather_records(data: np.ndarray, records: np.ndarray, into: np.ndarray, at: int) -> int:
    """Copy listed records end to end, from byte `at`, and list them where they now lie. Returns where they end."""
    for index in range(len(records)):
        source = records[index, OFFSET]
        size = 4 + int32_at(data, source)
        copy(data[source : source + size], into[at:])
        records[index, OFFSET] = at
        at += size
    return at
