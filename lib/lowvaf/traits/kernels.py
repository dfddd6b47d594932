"""Kernels that describe each fragment at a site: where the site lies on it, how well it is read, what else it shows.

A `place` is an index into the stretch of the reference around the site, which starts at the position `origin`.
"""

from typing import NamedTuple

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.evidence import MOLECULE_KINDS
from lowvaf.pileup.decoding import locate, next_difference
from lowvaf.pileup.fragments import Fragments
from lowvaf.pileup.records import REVERSE, SECOND_MATE, USES_READ, USES_REFERENCE, first_above

END_DISTANCE, CLIP_DISTANCE, BASE_QUALITY, MAPPING_QUALITY, MISMATCHES, STRAY, FOLDED, ORIENTATION = range(8)
"""STRAY mismatches are those that most of the allele's fragments lack."""
TRAITS = 8
REF, ALT = range(2)
"""The axis of alleles. REF stands for any other allele too, and -1 for neither."""
LARGEST = 255
"""Of any trait. As a distance from a clip it stands for no clip, and as a base quality for none given or no base."""
F1R2, F2R1, BOTH_STRANDS = range(3)
"""Orientations: a copy of the molecule's top strand, of its bottom strand, or a duplex."""
BOTH_ENDS, LEFT_END, RIGHT_END = range(3)
SHEARED = 0.05
"""In a sheared library, two fragments have the same ends less often than this."""
CARRIERS = 3
"""Tallies by orientation have one more row, for the fragments that carry the allele."""
DUPLEX = MOLECULE_KINDS.index("duplex")
N = 4
CODE: np.ndarray = np.array([b"ACGTN".find(letter) % (N + 1) for letter in range(256)])
"""Of each letter. The complement of a code is 3 minus it."""
INHERITED_SHARE = 0.2
"""A mismatch on this share of the fragments is taken for the sample's own sequence."""
EVEN_COUNT, EVEN_RATIO = 3, 2
"""A mismatch that is this common in each orientation, within this ratio, may be a variant. It is no sign of damage."""
RUN_GAP = 3
"""Mismatches this close together are one change, which the aligner has spelt out base by base."""
FOLD_REACH, FOLD_WORD, SHORTEST_FOLD = 40, 12, 4
"""A clip this near the site is a fold-back if 12 bases at its junction, 4 or more of them clipped, come from the
other strand nearby. By chance they would once in 20,000."""


class Traits(NamedTuple):
    """The first axis of each array is the observation."""

    histograms: np.ndarray
    """Fragments by allele, trait and value."""
    distinct_ends: np.ndarray
    """Distinct pairs of fragment ends, by allele."""
    commonest_ends: np.ndarray
    """By allele, the fragments with the pair of ends that is commonest among the alternate ones."""
    shared_ends: np.ndarray
    """The chance that two reference fragments share both ends, the left, and the right: near 0 if sheared."""
    linked: np.ndarray
    """Other rare changes that go with the allele: how many, and as a word of bits."""
    divergence: np.ndarray
    """The share of the bases of the allele's fragments that are such changes."""
    at_homopolymer: np.ndarray
    """Whether the site is in or beside a long run of one base."""
    changes: np.ndarray
    """Errors around the site, by orientation, reference base and base read. The diagonal holds the bases covered."""

    @property
    def is_sheared(self) -> np.ndarray:
        return self.shared_ends[:, BOTH_ENDS] < SHEARED


class Surroundings(NamedTuple):
    """Of a site, and the same for all samples."""

    first: int
    """The allele lies from here up to `stop`."""
    stop: int
    origin: int
    reference: np.ndarray
    excused: np.ndarray
    """Where a mismatch does not count: at the site itself, and at a listed variant."""
    words: np.ndarray
    """See `words_of`."""


class Mismatches(NamedTuple):
    """The good bases that differ from the reference, each as `4 * place + code`."""

    covered: np.ndarray
    """Fragments by orientation and place."""
    seen: np.ndarray
    """Fragments by orientation and mismatch."""
    found: np.ndarray
    bounds: np.ndarray
    """Each read's part of `found`."""


def describe_site(
    reads: Fragments,
    by_read: np.ndarray,
    allele: np.ndarray,
    around: Surroundings,
    quality: int,
    traits: Traits,
    row: int,
) -> None:
    """Fill in one row of `traits`, from the allele of each read and of each fragment."""
    places, size = len(around.reference), len(allele)
    mismatches = Mismatches(
        covered=np.zeros((CARRIERS + 1, places + 1), np.int32),
        seen=np.zeros((CARRIERS + 1, 4 * places), np.int32),
        found=np.empty(len(reads.bases), np.int32),
        bounds=np.zeros(len(by_read) + 1, np.int64),
    )
    index, described = np.empty(len(by_read), np.int64), np.zeros((size, TRAITS), np.int16)
    slots = np.empty((2 << size.bit_length(), 3), np.int64)
    _describe_site(reads, by_read, allele, around, quality, mismatches, index, described, slots, traits, row)


@inline_kernel
def _describe_site(
    reads: Fragments,
    by_read: np.ndarray,
    allele: np.ndarray,
    around: Surroundings,
    quality: int,
    mismatches: Mismatches,
    index: np.ndarray,
    described: np.ndarray,
    slots: np.ndarray,
    traits: Traits,
    row: int,
) -> None:
    _list_mismatches(reads, allele, around, quality, mismatches)
    _tally_changes(around, mismatches, traits.changes[row])
    traits.linked[row, 0], traits.linked[row, 1], traits.divergence[row] = _count_linked(mismatches)
    locate(reads.start, reads.offset, reads.cigar, reads.cigar_offset, reads.cigar_length, around.first, index)
    _describe_fragments(reads, by_read, index, around, mismatches, described)
    for fragment in range(len(allele)):
        for trait in range(TRAITS if allele[fragment] >= 0 else 0):
            traits.histograms[row, allele[fragment], trait, described[fragment, trait]] += 1
    _tally_ends(reads, allele, slots, traits.distinct_ends[row], traits.commonest_ends[row], traits.shared_ends[row])


@inline_kernel
def _orientation_of(reads: Fragments, row: int) -> int:
    if reads.evidence[row] == DUPLEX:
        return BOTH_STRANDS
    return F1R2 if (reads.flag[row] & REVERSE != 0) == (reads.flag[row] & SECOND_MATE != 0) else F2R1


@inline_kernel
def _list_mismatches(
    reads: Fragments, allele: np.ndarray, around: Surroundings, min_quality: int, mismatches: Mismatches
) -> None:
    origin, reference = around.origin, around.reference
    covered, seen, found, bounds = mismatches
    count = 0
    for row in range(len(reads.start)):
        mate, orientation, is_carrier = reads.mate[row], _orientation_of(reads, row), allele[reads.fragment[row]] == ALT
        # Where mates overlap, the first speaks for both.
        first = max(reads.first[row], reads.stop[mate] if 0 <= mate < row else 0, origin) - origin
        stop = min(reads.stop[row] - origin, len(reference))
        place, index = reads.start[row] - origin, reads.offset[row]
        for operation in reads.cigar[reads.cigar_offset[row] : reads.cigar_offset[row] + reads.cigar_length[row]]:
            kind, size = operation & 15, operation >> 4
            low, high = max(place, first), min(place + size, stop)
            if (USES_READ & USES_REFERENCE) >> kind & 1 and low < high:
                covered[orientation, low] += 1
                covered[orientation, high] -= 1
                covered[CARRIERS, low] += is_carrier
                covered[CARRIERS, high] -= is_carrier
                letters, expected = reads.bases[index + low - place :], reference[low:high]
                at = next_difference(expected, letters, np.int64(0))
                while at < len(expected):
                    if reads.qualities[index + low - place + at] >= min_quality:
                        code = CODE[letters[at]]
                        if code != N and CODE[expected[at]] != N:
                            found[count] = 4 * (low + at) + code
                            seen[orientation, found[count]] += 1
                            seen[CARRIERS, found[count]] += is_carrier
                            count += 1
                    at = next_difference(expected, letters, at + 1)
            place += size * (USES_REFERENCE >> kind & 1)
            index += size * (USES_READ >> kind & 1)
        bounds[row + 1] = count
    for orientation in range(len(covered)):
        for place in range(len(reference)):
            covered[orientation, place + 1] += covered[orientation, place]


@inline_kernel
def _tally_changes(around: Surroundings, mismatches: Mismatches, changes: np.ndarray) -> None:
    """Sum up `changes` by orientation, reference base and base read, where the diagonal holds the bases covered.

    Places that are `excused` or hold an inherited allele are left out, and their mismatches are no longer `seen`.
    """
    reference, excused, covered, seen = around.reference, around.excused, mismatches.covered, mismatches.seen
    for place in range(len(reference)):
        base, depth = CODE[reference[place]], covered[0, place] + covered[1, place] + covered[2, place]
        for code in range(4 if depth and base != N else 0):
            at = 4 * place + code
            is_error = not excused[place] and seen[0, at] + seen[1, at] + seen[2, at] < INHERITED_SHARE * depth
            for row in range(len(seen)):
                seen[row, at] *= is_error
            fewer, more = min(seen[F1R2, at], seen[F2R1, at]), max(seen[F1R2, at], seen[F2R1, at])
            is_even = fewer >= EVEN_COUNT and EVEN_RATIO * fewer >= more
            for orientation in range(len(changes) if is_error and not is_even else 0):
                changes[orientation, base, code] += (
                    covered[orientation, place] if code == base else seen[orientation, at]
                )


@inline_kernel
def _is_of_most_carriers(covered: np.ndarray, seen: np.ndarray, mismatch: int) -> bool:
    return 2 * seen[CARRIERS, mismatch] > max(covered[CARRIERS, mismatch // 4], 2)


@inline_kernel
def _count_linked(mismatches: Mismatches) -> tuple[int, int, float]:
    """The rare changes that go with the allele: most of its fragments show them, and most that do are its own.

    Returns their number, a word of bits, and their divergence. Two samples are compared by the word, in which a change
    sets a bit if half of the allele's fragments show it, however few those are.
    """
    covered, seen = mismatches.covered, mismatches.seen
    linked, bits, previous, shown, bases = 0, 0, -RUN_GAP, 0, 0
    for at in range(seen.shape[1]):
        bases += covered[CARRIERS, at // 4] if at % 4 == 0 else 0
        if _is_of_most_carriers(covered, seen, at) and 2 * seen[CARRIERS, at] > seen[0, at] + seen[1, at] + seen[2, at]:
            linked, previous = linked + (at // 4 - previous >= RUN_GAP), at // 4
            shown += seen[CARRIERS, at]
        if 2 * seen[CARRIERS, at] >= max(covered[CARRIERS, at // 4], 1):
            bits |= 1 << at % 61
    return linked, bits, shown / max(bases, 1)


@inline_kernel
def _describe_fragments(
    reads: Fragments,
    by_read: np.ndarray,
    index: np.ndarray,
    around: Surroundings,
    mismatches: Mismatches,
    traits: np.ndarray,
) -> None:
    """Fill `traits`, by fragment. `index` is of each read's base at the site.

    Of two mates, the better placed and better read one counts; but a clip on either is the fragment's.
    """
    first, stop, words = around.first, around.stop, around.words
    covered, seen, found, bounds = mismatches
    for fragment in range(len(traits)):
        traits[fragment, CLIP_DISTANCE] = traits[fragment, BASE_QUALITY] = LARGEST
    for row in range(len(reads.start)):
        own = traits[reads.fragment[row]]
        before, after = max(first - reads.start[row], 0), max(reads.end[row] - stop, 0)
        if by_read[row] >= 0:
            own[END_DISTANCE] = max(own[END_DISTANCE], min(before, after, LARGEST))
            if index[row] >= 0 and (own[BASE_QUALITY] == LARGEST or own[BASE_QUALITY] < reads.qualities[index[row]]):
                own[BASE_QUALITY] = reads.qualities[index[row]]
        own[MAPPING_QUALITY] = max(own[MAPPING_QUALITY], reads.mapping_quality[row])
        own[ORIENTATION] = _orientation_of(reads, row)

        previous = -RUN_GAP
        for mismatch in found[bounds[row] : bounds[row + 1]]:
            if seen[own[ORIENTATION], mismatch]:
                if mismatch // 4 - previous >= RUN_GAP and own[MISMATCHES] < LARGEST:
                    own[MISMATCHES] += 1
                    own[STRAY] += not _is_of_most_carriers(covered, seen, mismatch)
                previous = mismatch // 4

        # An aligner may force a short fold onto the reference, with mismatches or a gap in place of a clip.
        is_forced = previous >= 0 or reads.cigar_length[row] > 2
        letters = reads.bases[reads.offset[row] : reads.offset[row] + reads.length[row]]
        for clip, distance, word in (
            (reads.left_clip[row], before, reads.left_clip[row] - FOLD_WORD),
            (reads.right_clip[row], after, len(letters) - reads.right_clip[row]),
        ):
            if clip:
                own[CLIP_DISTANCE] = min(own[CLIP_DISTANCE], distance)
            if (clip >= SHORTEST_FOLD or is_forced) and distance <= FOLD_REACH and len(letters) >= FOLD_WORD:
                start = min(max(word, 0), len(letters) - FOLD_WORD)
                own[FOLDED] |= _is_of_other_strand(letters[start : start + FOLD_WORD], words)


def words_of(reference: np.ndarray) -> np.ndarray:
    """Each run of FOLD_WORD bases as a number, three bits a base, in one ascending column."""
    return np.sort(np.convolve(CODE[reference], 8 ** np.arange(FOLD_WORD))[FOLD_WORD - 1 : len(reference)])[:, None]


@inline_kernel
def _is_of_other_strand(word: np.ndarray, words: np.ndarray) -> bool:
    """Whether the word is on the reverse strand of the reference and, unlike a repeat of TA, not on the forward one."""
    forward = reverse = 0
    for at in range(len(word)):
        forward = forward << 3 | CODE[word[at]]
        reverse |= ((3 - int(CODE[word[at]])) & 7) << 3 * at
    return _is_among(reverse, words) and not _is_among(forward, words)


@inline_kernel
def _is_among(word: int, words: np.ndarray) -> bool:
    row = first_above(words, 0, word)
    return bool(row and words[row - 1, 0] == word)


@inline_kernel
def _tally_ends(
    reads: Fragments,
    allele: np.ndarray,
    slots: np.ndarray,
    distinct: np.ndarray,
    commonest: np.ndarray,
    alike: np.ndarray,
) -> None:
    """Fill in the fields of `Traits` on fragment ends. `slots` is a hash table: counts by allele, then the ends."""
    for sides in range(3):
        for at in range(len(slots)):
            slots[at, REF] = slots[at, ALT] = slots[at, 2] = 0
        pairs, size, best = 0, 0, 0
        for row in range(len(reads.start)):
            own = allele[reads.fragment[row]]
            if own < 0 or reads.mate[row] > row:
                continue
            ends = (reads.left[row] << 32) * (sides != RIGHT_END) + reads.right[row] * (sides != LEFT_END) + 1
            at = ends * 0x2545F4914F6CDD1D >> 32 & len(slots) - 1
            while slots[at, 2] and slots[at, 2] != ends:
                at = at + 1 & len(slots) - 1
            if own == REF:
                pairs, size = pairs + slots[at, REF], size + 1
            distinct[own] += sides == BOTH_ENDS and not slots[at, own]
            slots[at, own] += 1
            slots[at, 2] = ends
            best = at if slots[at, ALT] > slots[best, ALT] else best
        alike[sides] = 2 * pairs / (size * (size - 1)) if size > 1 else 1
        if sides == BOTH_ENDS:
            commonest[REF], commonest[ALT] = slots[best, REF], slots[best, ALT]
