"""The optional fields of raw BAM records. Nothing has vouched for them, so every step checks its bounds."""

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.pileup import records as bam
from lowvaf.raw import int32_at, uint16_at


def tag_code(name: str) -> int:
    return int.from_bytes(name.encode(), "little")


READ_GROUP, FAMILY_SIZE, TOP_SIZE, BOTTOM_SIZE = map(tag_code, ("RG", "cD", "aD", "bD"))
STRAND_SIZE, DUPLEX_SIZE = map(tag_code, ("XV", "XW"))
"""DRAGEN's: the reads of one strand, and those of the duplex or 0."""
TEXT, HEX, ARRAY, COLON, ZERO = b"ZHB:0"
VALUE_SIZES = np.zeros(256, np.int64)
VALUE_SIZES[list(b"AcCsSiIf")] = 1, 1, 1, 2, 2, 4, 4, 4
MARIANAS = int.from_bytes(b"Mari", "little")
"""That tool names a consensus read `Marianas:UMI:contig:position:top reads:bottom reads:...`."""


@inline_kernel
def find_tag(data: np.ndarray, record: int, code: int) -> tuple[int, int]:
    """Where a tag's value starts and stops; 0 and 0 if the record lacks it."""
    at, end = bam.tags_at(data, record), record + 4 + int32_at(data, record)
    while at + 4 <= end:
        kind, start = data[np.uint64(at + 2)], at + 3
        stop = following = start + VALUE_SIZES[kind]
        if kind in (TEXT, HEX):
            while stop < end and data[np.uint64(stop)]:
                stop += 1
            following = stop + 1
        elif kind == ARRAY and start + 5 <= end:
            stop = following = start + 5 + VALUE_SIZES[data[start]] * (int32_at(data, start + 1) & 0xFFFFFFFF)
        if following == start or following > end:
            break
        if uint16_at(data, at) == code:
            return start, stop
        at = following
    return 0, 0


@inline_kernel
def _count_in_tag(data: np.ndarray, record: int, code: int) -> int:
    start, stop = find_tag(data, record, code)
    value = 0
    for index in range(min(stop - start, 4)):
        value |= int(data[start + index]) << 8 * index
    return value


@inline_kernel
def family_of(data: np.ndarray, record: int) -> tuple[int, int]:
    """The reads behind a consensus read, from each strand of its molecule. One read, if the record does not say."""
    top, bottom = _count_in_tag(data, record, TOP_SIZE), _count_in_tag(data, record, BOTTOM_SIZE)
    name = data[record + bam.NAME : record + bam.NAME + data[record + bam.NAME_LENGTH] - 1]
    if not top + bottom and len(name) > 8 and int32_at(name, 0) == MARIANAS:
        field = 0
        for letter in name:
            if letter == COLON:
                field += 1
            elif field == 4:
                top = 10 * top + letter - ZERO
            elif field == 5:
                bottom = 10 * bottom + letter - ZERO
    if top + bottom > 0:
        return top, bottom
    size = _count_in_tag(data, record, FAMILY_SIZE)
    if size:
        return size, 0
    strand, duplex = max(_count_in_tag(data, record, STRAND_SIZE), 1), _count_in_tag(data, record, DUPLEX_SIZE)
    return strand, max(duplex - strand, min(duplex, 1))


@inline_kernel
def support_of(top: int, bottom: int) -> int:
    """An index into `evidence.SUPPORTS`."""
    return 3 if top > 0 and bottom > 0 else min(max(top + bottom, 1), 3) - 1


@inline_kernel
def hash_text(text: np.ndarray, seed: int) -> int:
    digest = len(text) + (seed << 8)
    for at in range(0, len(text) - 3, 4):
        digest = (digest ^ int32_at(text, at)) * 0x2545F4914F6CDD1D
    for at in range(len(text) & ~3, len(text)):
        digest = digest * 257 + text[at]
    digest = (digest ^ digest >> 32) * 0x2545F4914F6CDD1D
    return digest ^ digest >> 32


@inline_kernel
def hash_name(data: np.ndarray, record: int) -> int:
    """What two mates share: their name, within their read group."""
    name = data[record + bam.NAME : record + bam.NAME + data[record + bam.NAME_LENGTH]]
    return hash_text(name, uint16_at(data, record + bam.NOTE) >> bam.SUPPORT_BITS)


@inline_kernel
def hash_fragment(data: np.ndarray, record: int, row: int) -> int:
    """The same, but different for each read that has no name."""
    return hash_name(data, record) if bam.has_name(data, record) else hash_text(data[record : record + bam.NAME], row)


@inline_kernel
def note_tags(data: np.ndarray, records: np.ndarray, read_groups: np.ndarray, is_consensus: bool) -> None:
    """Write each record's NOTE. `read_groups` has the hash of each ID, ascending, and its number."""
    for index in range(len(records)):
        record, note = records[index, bam.OFFSET], 0
        if len(read_groups) > 1:
            start, stop = find_tag(data, record, READ_GROUP)
            row = bam.first_above(read_groups, 0, hash_text(data[start:stop], 0)) - 1
            note = read_groups[max(row, 0), 1] << bam.SUPPORT_BITS
        if is_consensus:
            top, bottom = family_of(data, record)
            note |= support_of(top, bottom)
        data[record + bam.NOTE], data[record + bam.NOTE + 1] = note & 255, note >> 8 & 255
