"""The unbroken stretches that reads cover. From them, an indel that only another sample shows gets its depth."""

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.pileup.layout import SPANS, Tally
from lowvaf.pileup.records import JOINT_KIND, SKIP, USES_REFERENCE, Read, first_above, operation_at

MOST_SPANS = 4 << 16
"""More than a fragment can have: a CIGAR holds under 65,536 operations."""
KIND_BITS, LENGTH_BITS, RECENT_BITS = 7, 20, 11
KINDS = len(JOINT_KIND)
_ONE = np.eye(KINDS, dtype=np.int64)
SPAN_WEIGHTS = np.concatenate([_ONE, (_ONE[JOINT_KIND] - _ONE[:, None] - _ONE[None, :]).reshape(-1, KINDS)])
"""What each kind of span adds to the depth, by evidence: a read of each kind, then the overlap of a first and a second
mate of any two kinds, which turns their two observations into one."""


@inline_kernel
def _next_span(data: np.ndarray, read: Read, entry: int, position: int) -> tuple[int, int, int, int]:
    """The unmasked stretch up to the next skip (N), then the CIGAR entry and the position that follow that skip."""
    if not read.kinds & 1 << SKIP:
        return read.first, read.stop, read.sequence, read.end
    start, skipped = position, 0
    while entry < read.sequence and not skipped:
        kind, size = operation_at(data, entry)
        entry += 4
        if kind == SKIP:
            skipped = size
        else:
            position += size * (USES_REFERENCE >> kind & 1)
    return max(start, read.first), min(position, read.stop), entry, position + skipped


@inline_kernel
def spans_over(data: np.ndarray, read: Read, anchor: int, last: int) -> bool:
    """Whether the read covers a base on each side of an indel's repeat, and so could tell its alleles apart."""
    entry, position = read.cigar, read.start
    while entry < read.sequence:
        start, end, entry, position = _next_span(data, read, entry, position)
        if start <= anchor and last + 1 < end:
            return True
    return False


@inline_kernel
def note_spans(data: np.ndarray, read: Read, mate_data: np.ndarray, mate: Read, origin: int, tally: Tally) -> None:
    mate_entry, mate_position = mate.cigar, mate.start
    while mate_entry < mate.sequence:
        mate_start, mate_end, mate_entry, mate_position = _next_span(mate_data, mate, mate_entry, mate_position)
        _note_span(origin + mate_start, origin + mate_end, mate.evidence, tally)
    entry, position = read.cigar, read.start
    while entry < read.sequence:
        start, end, entry, position = _next_span(data, read, entry, position)
        _note_span(origin + start, origin + end, read.evidence, tally)
        mate_entry, mate_position = mate.cigar, mate.start
        while mate_entry < mate.sequence:
            mate_start, mate_end, mate_entry, mate_position = _next_span(mate_data, mate, mate_entry, mate_position)
            first, second = (mate, read) if mate.is_second < read.is_second else (read, mate)
            kind = KINDS * (1 + first.evidence) + second.evidence
            _note_span(origin + max(start, mate_start), origin + min(end, mate_end), kind, tally)


@inline_kernel
def _note_span(start: int, end: int, kind: int, tally: Tally) -> None:
    """A span that was seen of late is counted in its row. Others get a new one, so a few are listed twice."""
    if end - start > 1:
        span = (end << LENGTH_BITS | min(end - start, (1 << LENGTH_BITS) - 1)) << KIND_BITS | kind
        slot = np.uint64(span * 0x2545F4914F6CDD1D) >> np.uint64(64 - RECENT_BITS)
        fresh = np.uint64(tally.used[SPANS])
        tally.spans[fresh, 0], tally.spans[fresh, 1] = span, 0
        row = np.uint64(tally.recent_spans[slot, 1]) if tally.recent_spans[slot, 0] == span else fresh
        tally.spans[row, 1] += 1
        tally.recent_spans[slot, 0], tally.recent_spans[slot, 1] = span, row
        tally.used[SPANS] += row == fresh


@inline_kernel
def indel_depths(spans: np.ndarray, windows: np.ndarray, depth: np.ndarray) -> None:
    """Add up the spans that cover each window, from its anchor to the base after its last.

    Windows come sorted, as rows of anchor, last, and the greatest last so far. A span is added to all the windows whose
    anchor it covers, then taken from the few that it ends in; both by differences, for which `depth` has a spare row.
    """
    first = stop = 0
    for index in range(len(spans)):
        span, seen = spans[index, 0], spans[index, 1]
        end, kind = span >> LENGTH_BITS + KIND_BITS, span & (1 << KIND_BITS) - 1
        first = _first_from(windows, end - (span >> KIND_BITS & (1 << LENGTH_BITS) - 1), first)
        window = stop = _first_from(windows, end, stop)
        if first < stop:
            _add_between(first, stop, kind, seen, depth)
        while window > first and windows[window - 1, 2] + 1 >= end:
            window -= 1
            if windows[window, 1] + 1 >= end:
                _add_between(window, window + 1, kind, -seen, depth)
    for window in range(1, len(windows)):
        for evidence in range(depth.shape[1]):
            depth[window, evidence] += depth[window - 1, evidence]


@inline_kernel
def _first_from(windows: np.ndarray, position: int, guess: int) -> int:
    """The first window whose anchor is not before a position. Spans come nearly in order, so most guesses hold."""
    if (guess and windows[guess - 1, 0] >= position) or (guess < len(windows) and windows[guess, 0] < position):
        return first_above(windows, 0, position - 1)
    return guess


@inline_kernel
def _add_between(first: int, stop: int, kind: int, seen: int, differences: np.ndarray) -> None:
    for evidence in range(differences.shape[1]):
        differences[first, evidence] += seen * SPAN_WEIGHTS[kind, evidence]
        differences[stop, evidence] -= seen * SPAN_WEIGHTS[kind, evidence]
