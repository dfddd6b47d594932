"""Each family as BAM records: one consensus read for each direction, with its family's size in fgbio's tags."""

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.molecules.templates import (
    FORWARD,
    IS_BOTTOM,
    LEFT,
    NAME_HASH,
    NO_END,
    RIGHT,
    UNMAPPED,
    UmiPlace,
    mate_number,
)
from lowvaf.molecules.voting import INDELS, OFFSET, SPAN, STRAND, Ballots, empty_ballots, in_strides, vote
from lowvaf.pileup import records as bam
from lowvaf.pileup.decoding import AHEAD
from lowvaf.pileup.reader import Batch
from lowvaf.pileup.records import put_int
from lowvaf.pileup.tags import BOTTOM_SIZE, TOP_SIZE
from lowvaf.raw import int32_at, prefetch, uint16_at

NAME, OUTER_END = range(2)
"""Columns of the families: the least hash of a name, and the outermost two ends."""
NAME_LETTERS, LETTER_A, UNSIGNED_SHORT = 11, ord("A"), ord("S")
GROWTH = NAME_LETTERS + 10
"""The most bytes that a consensus has beyond its frame: the name and two tags."""
LONGEST_OVERHANG = 12
"""A read aligns only a few bases past its molecule's end. Mates that cross by more lie in a tandem duplication."""
USUAL_RECORD = 320
PROPER, FIRST_MATE = 0x2, 0x40
ALIGNED = bam.USES_READ & bam.USES_REFERENCE


def consensus_of(
    data: np.ndarray, listed: np.ndarray, templates: np.ndarray, family: np.ndarray, place: UmiPlace, out: np.ndarray
) -> Batch:
    """The consensus records of all families, listed by their start, and an unmapped mate of each that lacks one.

    They are written to `out` if it is surely large enough, since fresh memory takes as long to touch as to fill.
    """
    families = np.tile([np.iinfo(np.int64).max, NO_END, NO_END], (family.max() + 1, 1))
    sizes = np.zeros((len(families), 2), np.int64)
    _describe(templates, family, families, sizes)
    bounds, members = np.append(0, sizes.cumsum()), np.empty((sizes.sum(), INDELS + 1), np.int64)
    _list_members(listed, templates, family, bounds.copy(), members)
    ballots = empty_ballots(int(np.diff(listed[:, bam.OFFSET], append=len(data)).max()))
    if len(out) < (most := len(data) + GROWTH * len(listed)):
        out = np.empty(most, np.uint8)
    written = np.zeros((np.count_nonzero(sizes), 4), np.int64)
    count, size = _write_families(data, members, bounds, families, place, ballots, out, written)
    rows = np.flatnonzero((templates[:, UNMAPPED] >= 0) & (family >= 0))
    rows = rows[np.unique(family[rows], return_index=True)[1]]
    unmapped = listed[templates[rows[~sizes[family[rows]].all(axis=1)], UNMAPPED]]
    out = out[: bam.gather_records(data, unmapped, out, size)]
    written = np.concatenate([written[:count], unmapped])
    return out, written[np.argsort(written[:, bam.START] << 32 | np.arange(len(written)))]


@inline_kernel
def _describe(templates: np.ndarray, family: np.ndarray, families: np.ndarray, sizes: np.ndarray) -> None:
    """Fill in the families, and their reads in each direction."""
    for index in range(len(templates)):
        if family[index] < 0:
            continue
        template, own = templates[index], families[family[index]]
        own[NAME] = min(own[NAME], template[NAME_HASH])
        if template[LEFT] != NO_END and (own[OUTER_END] == NO_END or template[LEFT] < own[OUTER_END]):
            own[OUTER_END] = template[LEFT]
        own[OUTER_END + 1] = max(own[OUTER_END + 1], template[RIGHT])
        for side in range(2):
            sizes[family[index], side] += template[FORWARD + side] >= 0


@inline_kernel
def _list_members(
    listed: np.ndarray, templates: np.ndarray, family: np.ndarray, free: np.ndarray, members: np.ndarray
) -> None:
    """Sort the reads by family and direction. `free` has the first row of each."""
    for index in range(len(templates)):
        for side in range(2):
            row = templates[index, FORWARD + side]
            if row >= 0 and family[index] >= 0:
                member = members[free[2 * family[index] + side]]
                member[OFFSET], member[SPAN] = listed[row, bam.OFFSET], listed[row, bam.END] - listed[row, bam.START]
                member[STRAND] = templates[index, IS_BOTTOM]
                free[2 * family[index] + side] += 1


@inline_kernel
def _write_families(
    data: np.ndarray,
    members: np.ndarray,
    bounds: np.ndarray,
    families: np.ndarray,
    place: UmiPlace,
    ballots: Ballots,
    out: np.ndarray,
    written: np.ndarray,
) -> tuple[int, int]:
    count = at = 0
    for family in range(len(families)):
        before, has_top = count, False
        for side in range(2):
            low, high = bounds[2 * family + side], bounds[2 * family + side + 1]
            if low == high:
                continue
            _fetch_reads(data, members[low + AHEAD : high + AHEAD])
            source, top, bottom = vote(data, members[low:high], ballots)
            first, stop = _own_bases(data, source, families[family, OUTER_END:], place)
            record = out[at:]
            size, start, end = _write_read(data, source, first, stop, families[family, NAME], ballots, record)
            if start < end:
                for tag, reads in ((TOP_SIZE, top), (BOTTOM_SIZE, bottom)):
                    put_int(record, size, 5, tag | UNSIGNED_SHORT << 16 | min(reads, 0xFFFF) << 24)
                    size += 5
                put_int(record, 0, 4, size - 4)
                written[count, bam.OFFSET], written[count, bam.START], written[count, bam.END] = at, start, end
                count, at, has_top = count + 1, at + size, has_top or top > 0
        if count == before + 2:
            _make_mates(out, written[before], written[before + 1], has_top)
    return count, at


@inline_kernel
def _fetch_reads(data: np.ndarray, members: np.ndarray) -> None:
    """A family's reads lie far apart. Unless they are asked for ahead, the wait is nearly as long as their vote."""
    for row in range(len(members)):
        for at in range(0, USUAL_RECORD, 64):
            prefetch(data[members[row, OFFSET] + at :].ctypes.data)


@inline_kernel
def _own_bases(data: np.ndarray, at: int, ends: np.ndarray, place: UmiPlace) -> tuple[int, int]:
    """The bases of a read that are the molecule's: after its own UMI, and not run on into its mate's."""
    read, number = bam.read_at(data, at), mate_number(data, at)
    side = 1 if uint16_at(data, at + bam.FLAG) & bam.REVERSE else 0
    near, far_end, clip = place.skipped[number], ends[1 - side], bam.soft_clips(data, read)[1 - side]
    overhang = 0 if far_end == NO_END else far_end - read.start if side else read.end - far_end
    # Where a gap lies in the overhang, it is the mate's end that is misplaced.
    step = 4 if clip else 0
    kind, size = bam.operation_at(data, read.cigar + step if side else read.sequence - 4 - step)
    far = overhang + clip if 0 < overhang < min(size, LONGEST_OVERHANG) and ALIGNED >> kind & 1 else 0
    far = max(far, read.length - place.stops[number])
    return (far, read.length - near) if side else (near, read.length - far)


@inline_kernel
def _write_read(
    data: np.ndarray, source: int, first: int, stop: int, name: int, ballots: Ballots, record: np.ndarray
) -> tuple[int, int, int]:
    """Write the voted bases from `first` to `stop`, aligned as the source is. Returns the size, start and end."""
    read = bam.read_at(data, source)
    bam.copy(data[source : source + bam.NAME], record)
    for letter in range(NAME_LETTERS):
        record[bam.NAME + letter] = LETTER_A + (name >> 5 * letter & 31)
    record[bam.NAME + NAME_LETTERS], record[bam.NAME_LENGTH] = 0, NAME_LETTERS + 1
    cigar = at = bam.NAME + NAME_LETTERS + 1
    start, end, position, used = read.end, read.start, read.start, 0
    for entry in range(read.cigar, read.sequence, 4):
        kind, size = bam.operation_at(data, entry)
        on_read, on_reference = bam.USES_READ >> kind & 1, bam.USES_REFERENCE >> kind & 1
        cut = max(first - used, 0) * on_read
        kept = min(size, stop - used) - cut if on_read else size * on_reference * (first < used < stop)
        if kept > 0:
            put_int(record, at, 4, kept << 4 | kind)
            at += 4
            if on_reference:
                start, end = min(start, position + cut), position + cut + kept
        position, used = position + size * on_reference, used + size * on_read
    if start >= end:
        return 0, 0, 0
    put_int(record, bam.POSITION, 4, start)
    put_int(record, bam.OPERATIONS, 2, at - cigar >> 2)
    put_int(record, bam.FLAG, 2, uint16_at(data, source + bam.FLAG) & ~bam.DUPLICATE)
    put_int(record, bam.READ_LENGTH, 4, stop - first)
    template = int32_at(data, source + bam.TEMPLATE_LENGTH)
    put_int(record, bam.TEMPLATE_LENGTH, 4, template - (start - read.start if template > 0 else 0))
    ballots.codes[0, stop] = 0
    _pack(ballots.codes[0, first:], record[at : at + in_strides(stop - first) // 2])
    at += stop - first + 1 >> 1
    bam.copy(ballots.qualities[0, first:stop], record[at:])
    at += stop - first
    return at, start, end


@inline_kernel
def _make_mates(out: np.ndarray, forward: np.ndarray, reverse: np.ndarray, is_top: bool) -> None:
    length = reverse[bam.END] - forward[bam.START]
    for side in range(2):
        record = out[(reverse if side else forward)[bam.OFFSET] :]
        number = FIRST_MATE if (side == 0) == is_top else bam.SECOND_MATE
        put_int(record, bam.FLAG, 2, bam.PAIRED | PROPER | number | (bam.REVERSE if side else bam.MATE_REVERSE))
        put_int(record, bam.MATE_CONTIG, 4, int32_at(record, bam.CONTIG))
        put_int(record, bam.MATE_POSITION, 4, (forward if side else reverse)[bam.START])
        put_int(record, bam.TEMPLATE_LENGTH, 4, -length if side else length)


@inline_kernel
def _pack(codes: np.ndarray, packed: np.ndarray) -> None:
    for index in range(len(packed)):
        packed[index] = codes[np.uint64(2 * index)] << 4 | codes[np.uint64(2 * index + 1)]
