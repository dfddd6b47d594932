"""A fragment's indels, added to the tally."""

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.limits import MAX_READ_INDEL_LENGTH
from lowvaf.pileup.layout import (
    ANCHOR,
    CHANGE,
    COLUMN,
    COMPOUND,
    COUNT,
    END,
    EVENTS,
    LAST,
    NEXT,
    OVERFLOWED,
    OVERLONG,
    OWNER,
    PREVIOUS_END,
    SEEN,
    SHIFT,
    START,
    TEXT,
    TEXT_USED,
    UNSPANNED,
    WINDOW_END,
    WINDOW_START,
    Layout,
    Tally,
)
from lowvaf.pileup.records import (
    DELETION,
    INSERTION,
    USES_READ,
    USES_REFERENCE,
    Read,
    code_at,
    first_above,
    joint_kind,
    operation_at,
)
from lowvaf.pileup.spans import spans_over
from lowvaf.repeats import slide

BESIDE = 6
"""A mismatch this close to an indel's repeat may be a part of the same event."""


@inline_kernel
def find_event(owner: int, anchor: int, last: int, change: int, letters: int, tally: Tally) -> int:
    """The row of an event, added if new. Its letters have been written just past the text in use.

    Row 0 is no event: it ends each chain, and takes the counts once the table is full.
    """
    events, text, used = tally.events, tally.text, tally.used
    row = tally.first_event[owner]
    while row:
        if events[row, ANCHOR] == anchor and events[row, LAST] == last and events[row, CHANGE] == change:
            same = 0
            while same < letters and text[events[row, TEXT] + same] == text[used[TEXT_USED] + same]:
                same += 1
            if same == letters:
                return row
        row = events[row, NEXT]
    row = used[EVENTS] + 1
    if row == len(events) or used[TEXT_USED] + letters + MAX_READ_INDEL_LENGTH > len(text):
        used[OVERFLOWED] = 1
        return 0
    for field in range(SEEN, events.shape[1]):
        events[row, field] = 0
    events[row, NEXT], events[row, OWNER], events[row, TEXT] = tally.first_event[owner], owner, used[TEXT_USED]
    events[row, ANCHOR], events[row, LAST], events[row, CHANGE] = anchor, last, change
    tally.first_event[owner] = used[EVENTS] = row
    used[TEXT_USED] += letters
    return row


@inline_kernel
def find_events(indels: np.ndarray, text: np.ndarray, tally: Tally, rows: np.ndarray) -> None:
    """The rows in this tally of another's indels."""
    for index in range(len(indels)):
        indel = indels[index]
        letters = max(indel[CHANGE], 0)
        for letter in range(letters):
            tally.text[tally.used[TEXT_USED] + letter] = text[indel[TEXT] + letter]
        rows[index] = find_event(indel[OWNER], indel[ANCHOR], indel[LAST], indel[CHANGE], letters, tally)


@inline_kernel
def count_indels(data: np.ndarray, read: Read, mate_data: np.ndarray, mate: Read, layout: Layout, tally: Tally) -> None:
    """An indel counts once a fragment, and not at all if one mate spans it without showing it."""
    marked = 0
    for number in range(2):
        marked = _mark_indels(mate_data if number else data, mate if number else read, number, marked, layout, tally)
    for row in tally.marks[:marked]:
        event = tally.events[row]
        column = 2 * joint_kind(read, mate)
        if event[SEEN] == 1:
            column = column + 1 if spans_over(mate_data, mate, event[ANCHOR], event[LAST]) else 2 * read.evidence
        elif event[SEEN] == 2:
            column = column + 1 if spans_over(data, read, event[ANCHOR], event[LAST]) else 2 * mate.evidence
        event[COUNT + column] += 1
        event[SEEN] = 0


@inline_kernel
def _mark_indels(data: np.ndarray, read: Read, number: int, marked: int, layout: Layout, tally: Tally) -> int:
    position, used, entry = read.start, 0, read.cigar
    while entry < read.sequence:
        kind, size = operation_at(data, entry)
        entry += 4
        if kind in (INSERTION, DELETION):
            # Padding, or an empty operation, does not part two halves of one indel.
            while entry < read.sequence:
                other, more = operation_at(data, entry)
                if other != kind and more and (USES_READ | USES_REFERENCE) >> other & 1:
                    break
                size += more if other == kind else 0
                entry += 4
            row = _left_aligned(data, read, position, used, size if kind == INSERTION else -size, layout, tally)
            if row:
                if not tally.events[row, SEEN]:
                    tally.marks[marked] = row
                    marked += 1
                tally.events[row, SEEN] |= 1 << number
        position += size * (USES_REFERENCE >> kind & 1)
        used += size * (USES_READ >> kind & 1)
    return marked


@inline_kernel
def _left_aligned(
    data: np.ndarray, read: Read, position: int, used: int, change: int, layout: Layout, tally: Tally
) -> int:
    """The event of an indel just before `position`, or 0 if it is off target or the read does not span it."""
    intervals, reference, size = layout.intervals, layout.reference, abs(change)
    if size > MAX_READ_INDEL_LENGTH:
        tally.used[OVERLONG] += owner_of(intervals, position - 1, position - 1 + max(-change, 0)) >= 0
        return 0
    window = first_above(intervals, WINDOW_END, position + max(-change, 0))
    if not size or window == len(intervals) or position <= intervals[window, WINDOW_START]:
        return 0
    shift, low, high = intervals[window, SHIFT], intervals[window, WINDOW_START], intervals[window, WINDOW_END]
    unit = tally.codes[0]
    for index in range(size):
        code = reference[position + shift + index] if change < 0 else code_at(data, read, used + index)
        if change > 0 and (code == 0 or code & (code - 1)):
            return 0
        unit[index] = code
    anchor, last = slide(reference[low + shift : high + shift], position - low, unit, change)
    anchor, last = anchor + low, last + low
    owner = owner_of(intervals, anchor, last)
    if owner < 0 or anchor < low or last + 1 == high:
        return 0
    if not spans_over(data, read, anchor, last):
        if read.first <= last + 1 and anchor < read.stop:
            tally.events[find_event(owner, position, position + UNSPANNED, 0, 0, tally), COUNT] += 1
        return 0
    if last - anchor > MAX_READ_INDEL_LENGTH:
        tally.used[OVERLONG] += 1
        return 0
    for place in range(max(anchor - BESIDE + 1, low), min(last + BESIDE + 1, high)):
        index = used + place - position + change * (place >= position)
        if 0 <= index < read.length and not position <= place < position - change:
            is_good = data[read.quality + index] >= layout.min_base_quality
            if is_good and code_at(data, read, index) & ~reference[place + shift]:
                tally.events[find_event(owner, anchor, anchor + COMPOUND, 0, 0, tally), COUNT] += 1
                break
    for index in range(max(change, 0)):
        tally.text[tally.used[TEXT_USED] + index] = unit[(anchor + 1 - position + index) % size]
    return find_event(owner, anchor, last, change, max(change, 0), tally)


@inline_kernel
def owner_of(intervals: np.ndarray, anchor: int, last: int) -> int:
    """The index of the first target position from `anchor` to `last`; -1 if it is not of this region."""
    interval = first_above(intervals, END, anchor)
    if interval == len(intervals) or intervals[interval, START] > last or intervals[interval, PREVIOUS_END] > anchor:
        return -1
    return intervals[interval, COLUMN] + max(anchor - intervals[interval, START], 0)
