"""Kernels that describe each fragment at a site: where the site lies on it, how well it is read, what else it shows.

A `place` is an index into the stretch of the reference around the site, which starts at the position `origin`.
"""

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.evidence import MOLECULE_KINDS
from lowvaf.pileup.fragments import Fragments
from lowvaf.pileup.records import REVERSE, SECOND_MATE, USES_READ, USES_REFERENCE

END_DISTANCE, CLIP_DISTANCE, BASE_QUALITY, MAPPING_QUALITY, MISMATCHES, FOLDED, ORIENTATION = range(7)
TRAITS = 7
LARGEST = 255
"""Of any trait. As a distance from a clip it stands for no clip, and as a base quality for none given."""
F1R2, F2R1, BOTH_STRANDS = range(3)
"""Orientations: a copy of the molecule's top strand, of its bottom strand, or a duplex."""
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


@inline_kernel
def orientation_of(reads: Fragments, row: int) -> int:
    if reads.evidence[row] == DUPLEX:
        return BOTH_STRANDS
    return F1R2 if (reads.flag[row] & REVERSE != 0) == (reads.flag[row] & SECOND_MATE != 0) else F2R1


@inline_kernel
def list_mismatches(
    reads: Fragments,
    carries: np.ndarray,
    reference: np.ndarray,
    origin: int,
    min_quality: int,
    covered: np.ndarray,
    seen: np.ndarray,
    found: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """List the good bases that differ from the reference, as `4 * place + code`; a row's are between its `bounds`.

    Tallies, by orientation, the fragments that have `covered` each place and those `seen` with each mismatch.
    """
    count = 0
    for row in range(len(reads.start)):
        mate, orientation, is_carrier = reads.mate[row], orientation_of(reads, row), carries[reads.fragment[row]]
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
                for at in range(high - low if _differ(expected, letters) else 0):
                    if letters[at] != expected[at] and reads.qualities[index + low - place + at] >= min_quality:
                        code = CODE[letters[at]]
                        if code != N and CODE[expected[at]] != N:
                            found[count] = 4 * (low + at) + code
                            seen[orientation, found[count]] += 1
                            seen[CARRIERS, found[count]] += is_carrier
                            count += 1
            place += size * (USES_REFERENCE >> kind & 1)
            index += size * (USES_READ >> kind & 1)
        bounds[row + 1] = count
    for orientation in range(len(covered)):
        for place in range(len(reference)):
            covered[orientation, place + 1] += covered[orientation, place]


@inline_kernel
def _differ(these: np.ndarray, those: np.ndarray) -> bool:
    """With no early exit, so that it runs on vector instructions: most reads have no mismatch."""
    differences = np.uint8(0)
    for at in range(len(these)):
        differences = np.uint8(differences | these[at] ^ those[at])
    return differences != 0


@inline_kernel
def tally_changes(
    reference: np.ndarray, excused: np.ndarray, covered: np.ndarray, seen: np.ndarray, changes: np.ndarray
) -> None:
    """Sum up `changes` by orientation, reference base and base read, where the diagonal holds the bases covered.

    Places that are `excused` or hold an inherited allele are left out, and their mismatches are no longer `seen`.
    """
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
def count_linked(covered: np.ndarray, seen: np.ndarray) -> int:
    """The rare changes that go with the allele: most of its fragments show them, and most that do are its own."""
    linked, previous = 0, -RUN_GAP
    for at in range(seen.shape[1]):
        place, shown = at // 4, seen[CARRIERS, at]
        if shown > 1 and 2 * shown > max(covered[CARRIERS, place], seen[0, at] + seen[1, at] + seen[2, at]):
            linked, previous = linked + (place - previous >= RUN_GAP), place
    return linked


@inline_kernel
def describe_fragments(
    reads: Fragments,
    index: np.ndarray,
    first: int,
    stop: int,
    reference: np.ndarray,
    seen: np.ndarray,
    found: np.ndarray,
    bounds: np.ndarray,
    traits: np.ndarray,
) -> None:
    """Fill `traits`, by fragment, for an allele from `first` up to `stop`. `index` is of each read's base there.

    Of two mates, the better placed and better read one counts; but a clip on either is the fragment's.
    """
    traits[:, CLIP_DISTANCE] = LARGEST
    for row in range(len(reads.start)):
        own = traits[reads.fragment[row]]
        before, after = max(first - reads.start[row], 0), max(reads.end[row] - stop, 0)
        if index[row] >= 0:
            own[END_DISTANCE] = max(own[END_DISTANCE], min(before, after, LARGEST))
            own[BASE_QUALITY] = max(own[BASE_QUALITY], reads.qualities[index[row]])
        own[MAPPING_QUALITY] = max(own[MAPPING_QUALITY], reads.mapping_quality[row])
        own[ORIENTATION] = orientation_of(reads, row)

        previous = -RUN_GAP
        for mismatch in found[bounds[row] : bounds[row + 1]]:
            if seen[own[ORIENTATION], mismatch]:
                own[MISMATCHES] = min(own[MISMATCHES] + (mismatch // 4 - previous >= RUN_GAP), LARGEST)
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
                own[FOLDED] |= _is_of_other_strand(letters[start : start + FOLD_WORD], reference)


@inline_kernel
def _is_of_other_strand(word: np.ndarray, reference: np.ndarray) -> bool:
    """Whether the word is on the reverse strand of the reference and, unlike a repeat of TA, not on the forward one."""
    forward = reverse = window = 0
    for at in range(len(word)):
        forward = forward << 3 | CODE[word[at]]
        reverse |= ((3 - int(CODE[word[at]])) & 7) << 3 * at
    is_reverse = False
    for letter in reference:
        window = (window << 3 | int(CODE[letter])) & (1 << 3 * len(word)) - 1
        if window == forward:
            return False
        is_reverse |= window == reverse
    return is_reverse


@inline_kernel
def tally_traits(traits: np.ndarray, allele: np.ndarray, histograms: np.ndarray) -> None:
    """Count fragments by allele, trait and value. An allele of -1 is neither."""
    for fragment in range(len(allele)):
        for trait in range(TRAITS if allele[fragment] >= 0 else 0):
            histograms[allele[fragment], trait, traits[fragment, trait]] += 1
