"""Soft clips, noted while counting, which say where reads must be realigned; and the reads behind any such hint."""

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.pileup.events import code_at, find_event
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
    first_above,
    operation_at,
    read_at,
    soft_clips,
)

SEED = 12
"""The clipped bases that are noted. So many are in a locus by chance once in 10,000 times."""
SAME_EDGE = 4
MOST_DOUBTFUL = 3
"""A clip is noted if no more of them are poor, and at least as many differ from the reference."""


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
        if clip - (ends_here and mate.length > 0) * adapter_bases(edge, clip, mate_edge, mate_clip) >= SEED:
            noted = _clip_event(data, read, side, clip, layout, tally)
            tally.events[noted, COUNT] += 1
        if mate_clip - (not ends_here) * adapter_bases(mate_edge, mate_clip, edge, clip) >= SEED:
            row = _clip_event(mate_data, mate, side, mate_clip, layout, tally)
            tally.events[row, COUNT] += row != noted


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
    first, place = (clip - SEED, position - SEED) if side == LEFT_CLIP else (read.length - clip, position)
    interval = layout.intervals[min(first_above(layout.intervals, END, read.start), len(layout.intervals) - 1)]
    has_reference = interval[WINDOW_START] <= place <= interval[WINDOW_END] - SEED
    poor, different, digest = 0, 0, position
    for index in range(SEED):
        code = code_at(data, read, first + index)
        tally.text[tally.used[TEXT_USED] + index], digest = code, digest * 5 + code
        poor += data[read.quality + first + index] < layout.min_base_quality
        different += not has_reference or code != layout.reference[place + index + interval[SHIFT]]
    if poor > MOST_DOUBTFUL or different < MOST_DOUBTFUL:
        return 0
    # Any position of the contig can own it; spread out, the clips at an amplicon's end make no long chain.
    owner = interval[COLUMN] + digest % (interval[END] - interval[START])
    return find_event(owner, position, position + side, 0, SEED, tally)


@inline_kernel
def mark_hinted(data: np.ndarray, listed: np.ndarray, hints: np.ndarray, marked: np.ndarray) -> None:
    """Mark the reads that show a hint, while it has room for more.

    A row of `hints` is a start, an end, the room, and the codes of the two SNVs there, or 0 for a gap or a clip.
    """
    for row in range(len(listed)):
        read = read_at(data, listed[row, OFFSET])
        for hint in hints:
            start, end, room, first, second = hint[0], hint[1], hint[2], hint[3], hint[4]
            position, used, is_shown = read.start, 0, False
            for entry in range(read.cigar, read.sequence if room else 0, 4):
                kind, size = operation_at(data, entry)
                along, taken = size * (USES_REFERENCE >> kind & 1), size * (USES_READ >> kind & 1)
                if not first:
                    is_break = kind in (INSERTION, DELETION) or (kind == SOFT_CLIP and size >= SEED)
                    is_shown |= is_break and start <= position <= end + 1
                elif taken and position <= start and end < position + along:
                    at = used - position
                    is_shown = code_at(data, read, at + start) == first and code_at(data, read, at + end) == second
                position, used = position + along, used + taken
            hint[2] -= is_shown
            marked[row] |= is_shown
