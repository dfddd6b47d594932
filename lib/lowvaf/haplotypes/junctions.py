"""From the bases that an aligner clipped to the allele that they belong to."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from lowvaf.haplotypes.alignment import FROM, KIND, READ, TO
from lowvaf.haplotypes.locus import NEAR, Locus
from lowvaf.inputs.alleles import Allele
from lowvaf.pileup.hints import SEED
from lowvaf.pileup.records import SOFT_CLIP

OVERLAP = 15
"""Bases by which one read extends another."""
LONGEST_TAIL, MOST_TAILS, MOST_VOTERS = 400, 100, 30
FACING = 100
"""The most that is deleted where an insertion is put together from several reads."""
CHECKED, LEAST_IDENTITY, FEWEST_TRIPLETS = 40, 0.85, 7
"""A tail is back on the reference if so many of its next bases match so well, and are no simple repeat."""
IN_PLACE = 8
"""Fewer will do if it comes back just where it left, after a plain insertion."""
LEAST_RETURNING = 0.1
"""Of the reads that leave the reference. If fewer come back, they are a chimera among adapters or probes."""


def clipped_alleles(
    locus: Locus, events: np.ndarray, unmapped: Callable[[], list[bytes]]
) -> Iterator[tuple[Allele, list[int]]]:
    """Each allele that the reads of some events are clipped at, with those reads.

    A split read is clipped too. A left clip is a right clip of the reversed sequences, which a step of -1 reads.
    """
    events, stretch = events[(events[:, KIND] == SOFT_CLIP) & (events[:, TO] - events[:, FROM] >= SEED)], locus.stretch
    begins, lengths = (locus.fragments.offset + locus.begin)[events[:, READ]], locus.length[events[:, READ]]
    tails = defaultdict[tuple[int, int, bytes], dict[int, bytes]](dict)
    for begin, read, _, left, right, first, stop in zip(begins.tolist(), *events.T.tolist(), strict=True):
        step, position = (1, left) if first > begin else (-1, right)
        tail = locus.text[first:stop][::step]
        tails[step, position, tail[:SEED]][read] = tail
    common = sorted((key for key in tails if len(tails[key]) > 1), key=lambda key: -len(tails[key]))[:MOST_TAILS]
    for step, position, seed in common:
        reference, own = stretch.bases[::step], tails[step, position, seed]
        at = position - stretch.start if step > 0 else stretch.start + len(reference) - position
        junction = _follow(reference, at, seed, b"\n".join(own.values()))
        is_faced = any(way != step and -NEAR <= (place - position) * step <= FACING for way, place, _ in common)
        if junction is None and is_faced:
            # Reads clipped from both sides lie at an insertion too long for either. Other reads may bridge it.
            clipped = (locus.text[begin : begin + length] for begin, length in zip(begins, lengths, strict=True))
            junction = _follow(reference, at, seed, b"\n".join([*clipped, *unmapped()])[::step])
        if junction is not None:
            new, removed = junction[0][::step], junction[1]
            start = position if step > 0 else position - removed
            if allele := locus.allele(start, start + removed, new):
                yield allele, list(own)


def _follow(reference: bytes, at: int, tail: bytes, reads: bytes) -> tuple[bytes, int] | None:
    """The bases that an allele puts in at index `at`, and how many it takes out; None if the reads never come back.

    `tail` starts where reads leave the reference. It is extended by the consensus of the `reads` (one a line) that
    hold its end, until it is the reference again: further on for a deletion, and further back for a duplication.
    """
    more = _continuation(tail, reads)
    while True:
        tail += more
        # A tail that repeats itself has been led round in a circle.
        goes_on = OVERLAP <= len(tail) < LONGEST_TAIL and tail.count(tail[-OVERLAP:]) == 1
        more = _continuation(tail[-OVERLAP:], reads) if goes_on else b""
        if found := _return_to(reference, at, tail, is_whole=not more):
            inserted, resumes = found
            returning = reads.count(tail[max(inserted - SEED // 2, 0) : inserted + SEED])
            if returning < LEAST_RETURNING * reads.count(tail[:SEED]):
                return None
            return tail[:inserted] + reference[resumes:at], max(resumes - at, 0)
        if not more:
            return None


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
    for inserted in range(len(tail) - (IN_PLACE if is_whole else CHECKED) + 1):
        rest, places = tail[inserted : inserted + CHECKED], []
        # With bases inserted at the junction there are more places to try, so more must match.
        if inserted and len(rest) < SEED + 3:
            if reference.startswith(rest, at) and len(set(rest)) > 2:
                return inserted, at
            continue
        place = reference.find(rest[:SEED])
        while place >= 0:
            identity = sum(map(int.__eq__, rest, reference[place : place + len(rest)])) / len(rest)
            places.append((-identity, abs(place - at - inserted), place))
            place = reference.find(rest[:SEED], place + 1)
        triplets = len({rest[index : index + 3] for index in range(len(rest) - 2)}) if places else 0
        if triplets >= FEWEST_TRIPLETS and -min(places)[0] >= LEAST_IDENTITY:
            return inserted, min(places)[2]
    return None
