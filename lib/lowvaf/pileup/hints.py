"""Soft clips and unmapped mates, noted while counting, which say where to realign; and the reads behind any hint."""

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.pileup.decoding import draw
from lowvaf.pileup.events import find_event, owner_of
from lowvaf.pileup.layout import (
    COLUMN,
    COUNT,
    END,
    EVENTS,
    LEFT_CLIP,
    RIGHT_CLIP,
    SHIFT,
    START,
    TEXT_USED,
    UNMAPPED_MATE,
    WINDOW_END,
    WINDOW_START,
    Layout,
    Tally,
)
from lowvaf.pileup.records import (
    DELETION,
    INSERTION,
    OFFSET,
    SOFT_CLIP,
    USES_READ,
    USES_REFERENCE,
    Read,
    code_at,
    first_above,
    operation_at,
    read_at,
    soft_clips,
)

SEED, SHORTEST_CLIP = 12, 6
"""The clipped bases that are noted. So many are in a locus by chance once in 10,000 times. At a read's end fewer are
noted too, since the reads of an amplicon all end alike, and so none may show more."""
SHORTEST_TAIL = 3
"""So few show nothing alone, but may be the other side of a longer clip."""
SAME_EDGE = 4
FEWEST_DIFFERENT, POOR_SHARE = 3, 0.25
"""A clip is noted if so many of them differ from the reference, and no more than this share are poor."""


@inline_kernel
def note_clips(
    data: np.ndarray, read: Read, mate_data: np.ndarray, mate: Read, is_reverse: bool, layout: Layout, tally: Tally
) -> None:
    """A clip counts once a fragment. The mate, which may be empty, faces the other way."""
    (left, right), (mate_left, mate_right) = soft_clips(data, read), soft_clips(mate_data, mate)
    for side, edge, clip, mate_edge, mate_clip in (
        (LEFT_CLIP, -read.start, left, -mate.start, mate_left),
        (RIGHT_CLIP, read.end, right, mate.end, mate_right),
    ):
        noted, ends_here = 0, is_reverse == (side == LEFT_CLIP)
        least, mate_least = (SHORTEST_CLIP, SEED) if ends_here else (SEED, SHORTEST_CLIP)
        if clip - (ends_here and mate.length > 0) * adapter_bases(edge, clip, mate_edge, mate_clip) >= least:
            noted = _clip_event(data, read, side, clip, layout, tally)
            tally.events[noted, COUNT] += 1
        if mate_clip - (not ends_here) * adapter_bases(mate_edge, mate_clip, edge, clip) >= mate_least:
            row = _clip_event(mate_data, mate, side, mate_clip, layout, tally)
            tally.events[row, COUNT] += row != noted


@inline_kernel
def note_unmapped_mate(read: Read, is_reverse: bool, layout: Layout, tally: Tally) -> None:
    """By where the read starts, so that only an amplicon's add up."""
    owner, position = owner_of(layout.intervals, read.start, read.end - 1), read.end if is_reverse else read.start
    if owner >= 0:
        tally.events[find_event(owner, position, position + UNMAPPED_MATE, 0, 0, tally), COUNT] += 1


@inline_kernel
def adapter_bases(edge: int, clip: int, mate_edge: int, mate_clip: int) -> int:
    """How many clipped bases at a read's 3' end lie past its mate's start, if both are aligned to about one edge.

    For the left side, negate the edges.
    """
    return min(max(edge + clip - mate_edge - mate_clip, 0), clip) if abs(edge - mate_edge) <= SAME_EDGE else 0


@inline_kernel
def _clip_event(data: np.ndarray, read: Read, side: int, clip: int, layout: Layout, tally: Tally) -> int:
    position = read.start if side == LEFT_CLIP else read.end
    # A read that is all primer is of a primer dimer. Half of the table is kept for indels, lest they be crowded out.
    if read.first == read.stop or 2 * tally.used[EVENTS] > len(tally.events):
        return 0
    size = min(clip, SEED)
    first, place = (clip - size, position - size) if side == LEFT_CLIP else (read.length - clip, position)
    interval = layout.intervals[min(first_above(layout.intervals, END, read.start), len(layout.intervals) - 1)]
    has_reference = interval[WINDOW_START] <= place <= interval[WINDOW_END] - size
    poor, different, digest = 0, 0, position
    for index in range(size):
        code = code_at(data, read, first + index)
        tally.text[tally.used[TEXT_USED] + index], digest = code, digest * 5 + code
        poor += data[read.quality + first + index] < layout.min_base_quality
        different += not has_reference or code != layout.reference[place + index + interval[SHIFT]]
    for index in range(size, SEED):
        tally.text[tally.used[TEXT_USED] + index] = 0
    if poor > POOR_SHARE * size or different < FEWEST_DIFFERENT:
        return 0
    # Any position of the contig can own it; spread out, the clips at an amplicon's end make no long chain.
    owner = interval[COLUMN] + digest % (interval[END] - interval[START])
    return find_event(owner, position, position + side, 0, SEED, tally)


@inline_kernel
def weigh_reads(
    data: np.ndarray, listed: np.ndarray, hints: np.ndarray, share: float, room: int, before: int, weights: np.ndarray
) -> tuple[int, int]:
    """Choose a share of the reads, and those that show a hint, until there is no more room.

    A read's weight is how many it stands for, or 0. A row of `hints` is a start, an end, how many more reads it wants,
    and the codes of the two SNVs there, or 0 for a gap or a clip. `before` reads have been weighed already.
    Returns how many more have been, and the room left.
    """
    for row in range(len(listed)):
        if not room:
            return row, room
        read, is_hinted = read_at(data, listed[row, OFFSET]), share == 1
        for hint in hints:
            if share < 1 and hint[2] and _shows(data, read, hint[0], hint[1], hint[3]):
                hint[2], is_hinted = hint[2] - 1, True
        weights[row] = 1 if is_hinted else (draw(data, listed[row, OFFSET], before + row) < share) / share
        room -= weights[row] > 0
    return len(listed), room


@inline_kernel
def _shows(data: np.ndarray, read: Read, start: int, end: int, codes: int) -> bool:
    position, used, is_shown = read.start, 0, False
    for entry in range(read.cigar, read.sequence, 4):
        kind, size = operation_at(data, entry)
        along, taken = size * (USES_REFERENCE >> kind & 1), size * (USES_READ >> kind & 1)
        if not codes:
            is_break = kind in (INSERTION, DELETION) or (kind == SOFT_CLIP and size >= SHORTEST_TAIL)
            is_shown |= is_break and start <= position <= end + 1
        elif taken and position <= start and end < position + along:
            at = used - position
            is_shown = code_at(data, read, at + start) | code_at(data, read, at + end) << 4 == codes
        position, used = position + along, used + taken
    return is_shown
