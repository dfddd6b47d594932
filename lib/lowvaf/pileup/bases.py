"""A fragment's bases, added to the tally.

Each read is laid along the interval as two masks of one bit a position: where it shows anything, and where that is not
the reference base. Mates are merged and matches counted 64 positions at a time; only mismatches are taken one by one.
"""

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.pileup.events import find_event
from lowvaf.pileup.lanes import LANES, add_mask, compare_bases, trailing_zeros
from lowvaf.pileup.layout import (
    COLUMN,
    COUNT,
    DELETED,
    END,
    LINK_REACH,
    PREVIOUS_END,
    SHIFT,
    START,
    TEXT_USED,
    Layout,
    Tally,
)
from lowvaf.pileup.records import DELETION, SKIP, USES_READ, USES_REFERENCE, Read, first_above, joint_kind, operation_at

LANE_BITS = LANES.bit_length() - 1


@inline_kernel
def count_bases(
    data: np.ndarray, read: Read, mate_data: np.ndarray, mate: Read, interval: int, layout: Layout, tally: Tally
) -> None:
    """Count a read and its overlapping mate, which may be empty. Both start before `interval` ends."""
    intervals, masks, codes = layout.intervals, tally.masks, tally.codes
    first, stop, joint = min(read.first, mate.first), max(read.stop, mate.stop), joint_kind(read, mate)
    if interval and intervals[interval - 1, END] > first:
        interval = first_above(intervals, END, first)
    while interval < len(intervals) and intervals[interval, START] < stop:
        start, end, column = intervals[interval, START], intervals[interval, END], intervals[interval, COLUMN]
        # A few bases on each side of the interval are laid out too, for their links with its own.
        begin = max(start - LINK_REACH, intervals[interval, PREVIOUS_END], first)
        finish = min(end + LINK_REACH, stop)
        # Masks start at `low`, so as to line up with the cache lines of the matches.
        low = start - (column & LANES - 1) - LANES
        reference = np.int64(layout.reference.ctypes.data) + intervals[interval, SHIFT]
        _lay_out(data, read, begin, finish, low, reference, layout.min_base_quality, masks[0], codes[0])
        if mate.length:
            _lay_out(mate_data, mate, begin, finish, low, reference, layout.min_base_quality, masks[1], codes[1])
        # The last two mismatches, each as its position and then its code.
        last = before_last = np.int64(-1) << 40
        for word in range(begin - low >> LANE_BITS, finish - low + LANES - 1 >> LANE_BITS):
            at, edge = np.uint64(word), low + word * LANES
            shown, other, mate_shown, mate_other = masks[0, at, 0], masks[0, at, 1], masks[1, at, 0], masks[1, at, 1]
            masks[0, at, 0] = masks[0, at, 1] = masks[1, at, 0] = masks[1, at, 1] = 0
            matching = _lowest(end - edge) & ~_lowest(start - edge) & ~(other | mate_other)
            counts = np.int64(tally.matches.ctypes.data) + 4 * (column + edge - start + LANES)
            add_mask(counts + read.evidence * tally.matches.strides[0], matching & shown & ~mate_shown)
            if mate.length:
                add_mask(counts + mate.evidence * tally.matches.strides[0], matching & mate_shown & ~shown)
                add_mask(counts + joint * tally.matches.strides[0], matching & shown & mate_shown)

            # Mates that agree are one observation, and mates that disagree are none.
            differing = other & ~mate_shown | mate_other & ~shown | other & mate_other
            while differing:
                bit = trailing_zeros(differing)
                differing &= differing - 1
                position, ours, theirs = edge + bit, shown >> bit & 1, mate_shown >> bit & 1
                code = np.int64(codes[1 - ours, position - low])
                if code != codes[theirs, position - low]:
                    continue
                if start <= position < end:
                    evidence = joint if ours & theirs else read.evidence if ours else mate.evidence
                    tally.bases[column + position - start, evidence, trailing_zeros(code)] += 1
                if code != DELETED:
                    for near in (before_last, last):
                        if position - (near >> 4) <= LINK_REACH:
                            _link(near >> 4, near & 15, position, code, intervals[interval], tally)
                    before_last, last = last, position << 4 | code
        interval += 1


@inline_kernel
def _lowest(count: int) -> int:
    """A mask of so many bits, or of all, or of none."""
    return -1 if count >= LANES else (1 << max(count, 0)) - 1


@inline_kernel
def _lay_out(
    data: np.ndarray,
    read: Read,
    begin: int,
    finish: int,
    low: int,
    reference: int,
    min_quality: int,
    masks: np.ndarray,
    codes: np.ndarray,
) -> None:
    """`reference` is the address that position 0 would have."""
    position, used, address = read.start, 0, np.int64(data.ctypes.data)
    for entry in range(read.cigar, read.sequence, 4):
        kind, size = operation_at(data, entry)
        if USES_REFERENCE >> kind & 1:
            left, right = max(position, begin, read.first), min(position + size, finish, read.stop)
            while left < right and kind != SKIP:
                index, place = used + left - position, left - low
                bit = place & LANES - 1
                count = min(right - left, LANES - bit)
                if kind == DELETION:
                    shown = other = -1
                    for step in range(count):
                        codes[place + step] = DELETED
                else:
                    packed, quality = address + read.sequence + (index >> 1), address + read.quality + index
                    unpacked = np.int64(codes.ctypes.data) + place
                    shown, other = compare_bases(packed, index & 1, quality, min_quality, reference + left, unpacked)
                within = ~(-2 << count - 1)
                masks[np.uint64(place >> LANE_BITS), 0] |= (shown & within) << bit
                masks[np.uint64(place >> LANE_BITS), 1] |= (other & within) << bit
                left += count
            position += size
        used += size * (USES_READ >> kind & 1)


@inline_kernel
def _link(first: int, first_code: int, second: int, second_code: int, interval: np.ndarray, tally: Tally) -> None:
    """Count two mismatches that lie close together. The first on target owns the pair."""
    owner = first if first >= interval[START] else second
    if interval[START] <= owner < interval[END]:
        tally.text[tally.used[TEXT_USED]], tally.text[tally.used[TEXT_USED] + 1] = first_code, second_code
        tally.events[find_event(interval[COLUMN] + owner - interval[START], first, second, 0, 2, tally), COUNT] += 1
