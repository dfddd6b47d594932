"""From the bases that an aligner clipped to the allele that they belong to.

A split read is clipped too. A left clip is a right clip of the reversed sequences, which a `step` of -1 reads.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from lowvaf.haplotypes.alignment import KIND, READ
from lowvaf.haplotypes.locus import NEAR, SHORT, Locus
from lowvaf.inputs.alleles import Allele, shared_start
from lowvaf.pileup.fragments import COMPLEMENT
from lowvaf.pileup.hints import SEED, SHORTEST_CLIP, SHORTEST_TAIL
from lowvaf.pileup.records import SOFT_CLIP

OVERLAP, LEAST_JOIN = 15, 8
"""Bases by which any read extends another, and by which the reads from an allele's two sides must meet."""
LONGEST_TAIL, MOST_TAILS, MOST_VOTERS = 400, 100, 30
FACING, LONGEST_COPY = 100, 320
"""The most that is deleted where an insertion is put together from several reads; and that a short tail goes back."""
CHECKED, LEAST_IDENTITY, FEWEST_TRIPLETS = 40, 0.85, 7
"""A tail is back on the reference if so many of its next bases match so well, and are no simple repeat."""
FEWEST_EXACT, FEWEST_AFTER_FILLER = 8, 11
"""Fewer will do if they end the read, and are found just where the tail left or once in the LONGEST_COPY before it.
By chance that happens once in 200 times, and as often if the tail may start with up to 60 other bases."""
LEAST_RETURNING = 0.1
"""Of the reads that leave the reference. If fewer come back, they are a chimera among adapters or probes."""
UNREAD, MOST_SPELT, FEWEST_UNRESOLVED = b"N" * 10, 30, 3
"""What stands for the middle of an insertion that no read reaches; the bases given on each side; the reads it needs."""


class Tail(NamedTuple):
    """Reads that leave the reference at one position with the same bases."""

    step: int
    position: int
    seed: bytes
    reads: list[int]
    lines: bytes
    """Their clipped bases, one read a line."""

    @property
    def bases(self) -> bytes:
        return self.seed + _continuation(self.seed, self.lines)


def clipped_alleles(
    locus: Locus, events: np.ndarray, unmapped: Callable[[], list[bytes]]
) -> Iterator[tuple[Allele, list[int]]]:
    """Each allele that the reads of some events are clipped at, with those reads."""
    events = events[events[:, KIND] == SOFT_CLIP]
    tails = _tails(locus, events)
    for tail in (tail for tail in tails if len(tail.seed) >= SHORTEST_CLIP):
        junction = _junction(locus, tail, tails, partial(_bridging, locus, events[:, READ], unmapped))
        if junction and (allele := _allele_of(locus, tail, *junction)):
            yield allele, tail.reads


def unmapped_insertions(locus: Locus, far_end: int, mates: int, reads: list[bytes]) -> Iterator[Allele]:
    """Those that an amplicon's reads enter too soon after their primer to be mapped.

    So many `mates` of unmapped reads start at `far_end`. Each of the `reads` is placed by its first bases.
    """
    for step in (1, -1):
        reference, found = locus.stretch.bases[::step], defaultdict[tuple[int, bytes], list[bytes]](list)
        for read in (read[::step] for read in reads):
            used, at = _leaving(reference, read)
            found[at, read[used : used + SEED]].append(read[used:])
        for (at, seed), lines in found.items():
            position = locus.stretch.start + (at if step > 0 else len(reference) - at)
            is_common = len(lines) >= max(FEWEST_UNRESOLVED, LEAST_RETURNING * min(mates, len(reads)))
            if is_common and at and len(seed) == SEED and (far_end - position) * step > 2 * NEAR:
                tail = Tail(step, position, seed, [], b"\n".join(lines))
                junction = _follow(reference, at, seed, tail.lines) or (tail.bases[:MOST_SPELT] + UNREAD, 0)
                if _is_new(locus, tail) and (allele := _allele_of(locus, tail, *junction)) and allele.growth > SHORT:
                    yield allele


def _leaving(reference: bytes, read: bytes) -> tuple[int, int]:
    """The indices in a read and in the reference at which the two part, or zeros if it does not start there."""
    ends = [(0, 0)]
    # A UMI may come before the primer, and the primer may start in a repeat.
    for first in range(0, 2 * SEED, SHORTEST_CLIP):
        if (at := reference.find(read[first : first + SEED])) >= 0:
            size = shared_start(read[first:], reference[at:])
            ends.append((first + size, at + size))
    return max(ends)


def _allele_of(locus: Locus, tail: Tail, new: bytes, removed: int) -> Allele | None:
    start = tail.position if tail.step > 0 else tail.position - removed
    return locus.allele(start, start + removed, new[:: tail.step], UNREAD)


def _junction(
    locus: Locus, tail: Tail, tails: list[Tail], bridging: Callable[[bool], bytes]
) -> tuple[bytes, int] | None:
    """The bases that a tail's allele puts in, and how many it takes out: by its own reads, or with the other side's."""
    step, position, stretch = tail.step, tail.position, locus.stretch
    reference = stretch.bases[::step]
    at = position - stretch.start if step > 0 else stretch.start + len(reference) - position
    if junction := _follow(reference, at, tail.seed, tail.lines):
        return junction
    if (other := _facing(locus, tail, tails)) is None:
        return (tail.bases[:MOST_SPELT] + UNREAD, 0) if _is_unresolved(locus, tail, None) else None
    other_at, is_unresolved = at + (other.position - position) * step, _is_unresolved(locus, tail, other)
    junction = _joined(reference, at, tail.bases, other_at, other.bases[::-1])
    if junction is None and len(tail.seed) == SEED and abs(other_at - at) <= FACING:
        # An amplicon's unmapped reads start at its primers like the rest, and reach no further.
        is_sheared = 2 * np.bincount([*map(len, tail.lines.split())]).max() <= len(tail.reads) + 1
        junction = _follow(reference, at, tail.seed, bridging(is_unresolved and is_sheared)[::step])
    if junction is None and is_unresolved:
        seen = tail.bases[:MOST_SPELT] + UNREAD + other.bases[:MOST_SPELT][::-1]
        return seen + reference[other_at:at], max(other_at - at, 0)
    return junction


def _bridging(locus: Locus, clipped: np.ndarray, unmapped: Callable[[], list[bytes]], with_unmapped: bool) -> bytes:
    """The reads that may bridge an insertion too long for those of either side, one a line."""
    begins = locus.fragments.offset + locus.begin
    lines = [locus.text[begins[read] : begins[read] + locus.length[read]] for read in clipped]
    return b"\n".join(lines + unmapped() if with_unmapped else lines)


def _tails(locus: Locus, clips: np.ndarray) -> list[Tail]:
    """The commonest first. A short one is at its read's end, since a UMI is often clipped from the start."""
    begins, is_reverse = locus.fragments.offset + locus.begin, locus.is_reverse
    found = defaultdict[tuple[int, int, bytes], dict[int, bytes]](dict)
    for read, _, left, right, first, stop in clips.tolist():
        step, position = (1, left) if first > begins[read] else (-1, right)
        if stop - first >= (SHORTEST_TAIL if is_reverse[read] == (step < 0) else SEED):
            bases = locus.text[first:stop][::step]
            found[step, position, bases[:SEED]][read] = bases
    common = sorted((key for key in found if len(found[key]) > 1), key=lambda key: -len(found[key]))[:MOST_TAILS]

    def is_outdone(key: tuple[int, int, bytes]) -> bool:
        longer = (one for one in common if one[:2] == key[:2] and one != key and one[2].startswith(key[2]))
        return any(len(found[one]) >= LEAST_RETURNING * len(found[key]) for one in longer)

    return [Tail(*key, list(found[key]), b"\n".join(found[key].values())) for key in common if not is_outdone(key)]


def _facing(locus: Locus, tail: Tail, tails: list[Tail]) -> Tail | None:
    """The reads that are clipped at the same allele from its other side: the mates, or else the commonest nearby."""
    opposite, mates = [one for one in tails if one.step != tail.step], set(locus.fragments.mate[tail.reads].tolist())
    of_mates = (one for one in opposite if 2 * len(mates.intersection(one.reads)) > len(tail.reads))
    nearby = (one for one in opposite if -NEAR <= (one.position - tail.position) * tail.step <= FACING)
    # A few reads whose errors got them clipped are no other side.
    common = (one for one in nearby if len(one.reads) >= LEAST_RETURNING * len(tail.reads))
    return next(of_mates, None) or next((one for one in common if len(one.seed) >= SHORTEST_CLIP), None)


def _joined(reference: bytes, at: int, tail: bytes, other_at: int, head: bytes) -> tuple[bytes, int] | None:
    """As `_follow`, where the reads that leave at `at` overlap those that come back with `head` at `other_at`."""
    end = max(at, other_at) + len(tail)
    left, right = reference[max(at - len(head), 0) : at] + tail, head + reference[other_at:end]
    for size in range(min(len(left), len(right)), LEAST_JOIN - 1, -1):
        if left.endswith(right[:size]) and len(set(right[:size])) > 2:
            return tail + right[size:], end - at
    return None


def _is_unresolved(locus: Locus, tail: Tail, other: Tail | None) -> bool:
    """Whether reads end within an insertion, and not in an adapter, a chimera or a fold-back.

    Then their mates are on the reference beyond it, or other reads end within it from its other side.
    """
    fragments, ending = locus.fragments, _ending(locus, tail)
    far_ends = (fragments.right if tail.step > 0 else fragments.left)[ending]
    resuming = np.count_nonzero((far_ends - tail.position) * tail.step > 2 * NEAR)
    is_faced = other is not None and len(other.seed) == len(tail.seed) == SEED and len(_ending(locus, other)) > 0
    is_real = len(ending) > 0 if is_faced else resuming >= max(FEWEST_UNRESOLVED, len(tail.reads) / 2)
    return bool(is_real) and _is_new(locus, tail)


def _is_new(locus: Locus, tail: Tail) -> bool:
    """Whether a tail is neither a fold-back nor a simple repeat."""
    # The shorter a tail, the nearer its other strand must lie to be no chance.
    reach, folded = 4 ** len(tail.seed) // 100, tail.seed[:: -tail.step].translate(COMPLEMENT)
    is_folded = folded in locus.stretch.between(tail.position - reach, tail.position + reach)
    return not is_folded and _is_complex(tail.bases[:CHECKED])


def _ending(locus: Locus, tail: Tail) -> np.ndarray:
    """The reads that end in a tail, as against those that start in it."""
    reads = np.array(tail.reads)
    return reads[locus.is_reverse[reads] == (tail.step < 0)]


def _is_complex(bases: bytes) -> bool:
    triplets = {bases[index : index + 3] for index in range(len(bases) - 2)}
    return len(triplets) >= min(FEWEST_TRIPLETS, len(bases) // 2)


def _follow(reference: bytes, at: int, tail: bytes, reads: bytes) -> tuple[bytes, int] | None:
    """The bases that an allele puts in at index `at`, and how many it takes out; None if the reads never come back.

    `tail` starts where reads leave the reference. It is extended by the consensus of the `reads` (one a line) that
    hold its end, until it is the reference again: further on for a deletion, and further back for a duplication.
    """
    whole = tail = tail + _continuation(tail, reads)
    while True:
        # A tail that repeats itself has been led round in a circle.
        goes_on = OVERLAP <= len(whole) < LONGEST_TAIL and whole.count(whole[-OVERLAP:]) == 1
        more = _continuation(whole[-OVERLAP:], reads) if goes_on else b""
        if (found := _return_to(reference, at, whole, is_whole=not more)) or not more:
            break
        whole += more
    # The few reads that go furthest may have gone wrong there.
    if found is None and len(whole) > len(tail):
        found = _return_to(reference, at, tail, is_whole=True)
    if found is None:
        return None
    inserted, resumes = found
    returning = reads.count(whole[max(inserted - SEED // 2, 0) : inserted + SEED])
    is_chimera = returning < LEAST_RETURNING * reads.count(whole[:SEED])
    return None if is_chimera else (whole[:inserted] + reference[resumes:at], max(resumes - at, 0))


def _continuation(seed: bytes, reads: bytes) -> bytes:
    """What most of the reads that hold a sequence go on with, as far as half of the longest of them reach."""
    rests = sorted(re.findall(re.escape(seed) + rb"([A-Z]+)", reads), key=len)[-MOST_VOTERS:]
    if not rests:
        return b""
    size = len(rests[(len(rests) - 1) // 2])
    letters = np.array(rests, f"S{size}").view(np.uint8).reshape(len(rests), size)
    bases = np.frombuffer(b"ACGT", np.uint8)
    return bases[(letters[..., None] == bases).sum(axis=0).argmax(axis=1)].tobytes()


def _return_to(reference: bytes, at: int, tail: bytes, is_whole: bool) -> tuple[int, int] | None:
    """The first index of the tail from which it is the reference, and that base's index in the reference."""
    for inserted in range(len(tail) - (FEWEST_EXACT if is_whole else CHECKED) + 1):
        rest, places = tail[inserted : inserted + CHECKED], []
        # With bases inserted at the junction there are more places to try, so more must match.
        if len(rest) < (OVERLAP if inserted else SEED):
            if reference.startswith(rest, at) and len(set(rest)) > 2:
                return inserted, at
            behind = max(at - LONGEST_COPY, 0), at + len(rest) + SHORT
            is_enough = not inserted or len(rest) >= FEWEST_AFTER_FILLER
            if is_enough and reference.count(rest, *behind) == 1 and _is_complex(rest):
                return inserted, reference.find(rest, *behind)
            continue
        place = reference.find(rest[:SEED])
        while place >= 0:
            identity = sum(map(int.__eq__, rest, reference[place : place + len(rest)])) / len(rest)
            places.append((-identity, abs(place - at - inserted), place))
            place = reference.find(rest[:SEED], place + 1)
        if places and _is_complex(rest) and -min(places)[0] >= LEAST_IDENTITY:
            return inserted, min(places)[2]
    return None
