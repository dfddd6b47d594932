"""A fragment's bases, added to the tally.

Each read is laid along the interval as a row of codes, 0 where it shows nothing. The loops over rows have no
branches, so they run on vectors; only the rare read with a mismatch is then walked base by base.
"""

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.pileup.events import find_event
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
    A,
    C,
    G,
    Layout,
    T,
    Tally,
)
from lowvaf.pileup.records import DELETION, SKIP, USES_READ, USES_REFERENCE, Read, first_above, joint_kind, operation_at

OVERLAP, MISMATCHES, UNPACKED = 2, 3, 4
"""Rows of scratch, after one for each mate."""
ROWS = 5


@inline_kernel
def count_bases(data: np.ndarray, read: Read, mate_data: np.ndarray, mate: Read, layout: Layout, tally: Tally) -> None:
    """Count a read and its overlapping mate, which may be empty."""
    intervals, rows = layout.intervals, tally.rows
    first, stop = min(read.first, mate.first), max(read.stop, mate.stop)
    for interval in range(first_above(intervals, END, first), len(intervals)):
        if intervals[interval, START] >= stop:
            break
        # A few bases on each side of the interval are laid out too, for their links with its own.
        low = max(intervals[interval, START] - LINK_REACH, intervals[interval, PREVIOUS_END], 0)
        # From here on, positions count from `low`, and the interval runs from `lead` to `size`.
        lead, size = intervals[interval, START] - low, intervals[interval, END] - low
        reference = layout.reference[low + intervals[interval, SHIFT] :]
        read_from, read_to = max(read.first - low, 0), min(read.stop - low, size + LINK_REACH)
        mate_from, mate_to = max(mate.first - low, 0), min(mate.stop - low, size + LINK_REACH)
        both_from, both_to = max(read_from, mate_from), min(read_to, mate_to)
        if read_from < read_to:
            _lay_out(data, read, low, read_from, read_to, reference, layout.min_base_quality, rows[0], rows[UNPACKED])
        if mate_from < mate_to:
            _lay_out(
                mate_data, mate, low, mate_from, mate_to, reference, layout.min_base_quality, rows[1], rows[UNPACKED]
            )
        if both_from < both_to:
            _merge(rows[0, both_from:both_to], rows[1, both_from:both_to], rows[OVERLAP, both_from:both_to])
        column, marked = intervals[interval, COLUMN] - lead, 0
        for row, (begin, end, evidence) in enumerate(
            (
                (read_from, read_to, read.evidence),
                (mate_from, mate_to, mate.evidence),
                (both_from, both_to, joint_kind(read, mate)),
            )
        ):
            if begin >= end:
                continue
            own = max(begin, lead)
            _add_matches(rows[row, own : min(end, size)], reference[own:], tally.matches[evidence, column + own :])
            if _differs(rows[row, begin:end], reference[begin:]):
                marked = _add_others(rows[row], reference, begin, end, lead, size, column, evidence, marked, tally)
        if marked:
            _add_links(low, lead, size, column, marked, tally)


@inline_kernel
def _lay_out(
    data: np.ndarray,
    read: Read,
    low: int,
    begin: int,
    end: int,
    reference: np.ndarray,
    min_quality: int,
    row: np.ndarray,
    unpacked: np.ndarray,
) -> None:
    position, used = read.start - low, 0
    for entry in range(read.cigar, read.sequence, 4):
        kind, size = operation_at(data, entry)
        if USES_REFERENCE >> kind & 1:
            left, right = max(position, begin), min(position + size, end)
            if left < right and kind in (DELETION, SKIP):
                for index in range(left, right):
                    row[index] = DELETED if kind == DELETION else 0
            elif left < right:
                at = used + left - position
                unpack(data[read.sequence + (at >> 1) : read.sequence + (at + right - left + 1 >> 1)], unpacked)
                _keep_good(
                    unpacked[at & 1 :], data[read.quality + at :], reference[left:], min_quality, row[left:right]
                )
            position += size
        used += size * (USES_READ >> kind & 1)


@inline_kernel
def unpack(packed: np.ndarray, codes: np.ndarray) -> None:
    for index in range(len(packed)):
        pair = packed[index]
        codes[np.uint64(2 * index)] = pair >> 4
        codes[np.uint64(2 * index + 1)] = pair & 15


@inline_kernel
def _keep_good(codes: np.ndarray, quality: np.ndarray, reference: np.ndarray, least: int, row: np.ndarray) -> None:
    """Keep the bases that are A, C, G or T and of good quality. Code 0 is `=`, the reference base."""
    threshold = np.uint8(least)
    for index in range(len(row)):
        code, expected = codes[index], reference[index]
        code = expected if code == 0 else code
        is_good = (np.uint8(code & np.uint8(code - 1)) == 0) & (quality[index] >= threshold)
        row[index] = code if is_good else np.uint8(0)


@inline_kernel
def _merge(read: np.ndarray, mate: np.ndarray, both: np.ndarray) -> None:
    """Leave one observation a position: in `both` if the mates agree, in neither if they disagree."""
    nothing = np.uint8(0)
    for index in range(len(both)):
        ours, theirs = read[index], mate[index]
        both[index] = ours if ours == theirs else nothing
        read[index] = ours if theirs == nothing else nothing
        mate[index] = theirs if ours == nothing else nothing


@inline_kernel
def _add_matches(row: np.ndarray, reference: np.ndarray, matches: np.ndarray) -> None:
    for index in range(len(row)):
        matches[index] += row[index] == reference[index]


@inline_kernel
def _differs(row: np.ndarray, reference: np.ndarray) -> bool:
    others = np.uint8(0)
    for index in range(len(row)):
        others = np.uint8(others | row[index] & ~reference[index])
    return bool(others)


@inline_kernel
def _add_others(
    row: np.ndarray,
    reference: np.ndarray,
    begin: int,
    end: int,
    lead: int,
    size: int,
    column: int,
    evidence: int,
    marked: int,
    tally: Tally,
) -> int:
    for index in range(begin, end):
        code = row[np.uint64(index)]
        if code & ~reference[np.uint64(index)]:
            if lead <= index < size:
                base = 0 if code == A else 1 if code == C else 2 if code == G else 3 if code == T else 4
                tally.bases[column + index, evidence, base] += 1
            if code != DELETED:
                tally.rows[MISMATCHES, index] = code
                tally.marks[marked] = index
                marked += 1
    return marked


@inline_kernel
def _add_links(low: int, lead: int, size: int, column: int, marked: int, tally: Tally) -> None:
    """Count the mismatches that lie close together, then clear their row. The first on target owns a pair."""
    mismatches = tally.rows[MISMATCHES]
    for index in tally.marks[:marked]:
        for other in range(index + 1, index + 1 + LINK_REACH):
            owner = index if index >= lead else other
            if lead <= owner < size and mismatches[other]:
                text = tally.text[tally.used[TEXT_USED] :]
                text[0], text[1] = mismatches[index], mismatches[other]
                tally.events[find_event(column + owner, low + index, low + other, 0, 2, tally), COUNT] += 1
    for index in tally.marks[:marked]:
        mismatches[index] = 0
