"""The haplotypes that one sample's reads spell at a locus."""

from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np

from lowvaf.haplotypes.alignment import END, FROM, KIND, READ, START, SUBSTITUTION, TO
from lowvaf.haplotypes.carriers import ALT, TINY, Assignment
from lowvaf.haplotypes.hints import (
    CLIP,
    COMMON_TINY_SHARE,
    COMPLEX,
    ENOUGH_READS,
    FEWEST_FRAGMENTS,
    FEWEST_IF_TINY,
    LEAST_INDEL_SHARE,
    LEAST_SHORT_SHARE,
    LINK,
    REACH,
    UNMAPPED,
    Hint,
    Window,
)
from lowvaf.haplotypes.junctions import clipped_alleles, unmapped_insertions
from lowvaf.haplotypes.locus import APART, SHORT, Haplotype, Locus
from lowvaf.haplotypes.shown import indel_as_aligned
from lowvaf.inputs.alleles import Allele, Stretch
from lowvaf.pileup.records import SKIP, SOFT_CLIP

MISALIGNED_SHARE = 0.3
"""A tiny indel is left to its CIGARs unless it is common, or they fail to count this share of its reads."""
CODON_GAP, INDEL_GAP = 1, 10
"""The most matching bases between two SNVs of one event, or between two of its parts if one is an indel."""
INDEPENDENCE = 3
"""An SNV or a gap that is this many times as common as the whole is an event of its own."""
MOST_CANDIDATES = 100


def find_haplotypes(
    locus: Locus, weights: np.ndarray, window: Window, unmapped: Callable[[], list[bytes]]
) -> list[Allele]:
    """The alleles, other than SNVs, that the reads show in a window.

    Each way in which reads differ from the reference is a candidate. The candidates then compete for the reads, which
    leaves nothing to an aligner's other spellings of an allele, or to its copies with an error in them.
    Each read stands for `weights` reads. `unmapped` gives the reads that were placed here only by their mates.
    """
    found, fragments = locus.differences[locus.differences[:, KIND] != SKIP], locus.fragments
    _, start, end, hints = window
    events = _events(_without_common_gaps(found[found[:, KIND] != SOFT_CLIP], weights), start, end)
    links = np.array([hint.start for hint in hints if hint.kind == LINK])
    # Substitutions alone are an event only where the pileup has seen them go together.
    is_linked = links.searchsorted(events[:, START]) < links.searchsorted(events[:, END] - 1)
    spelt = locus.tally(events[is_linked | (events[:, KIND] != SUBSTITUTION)])
    voters, snvs = defaultdict[Allele, list[int]](list), _snv_counts(locus, weights)
    for allele, reads in (*spelt.items(), *clipped_alleles(locus, _events(found, start, end), unmapped)):
        voters[_without_neighbours(allele, locus.stretch, snvs, INDEPENDENCE * weights[reads].sum())] += reads
    votes = {
        allele: weights[reads].sum()
        for allele, reads in voters.items()
        if len(reads) >= FEWEST_FRAGMENTS
        and (abs(allele.growth) > SHORT or not allele.is_resolved or any(_is_at(allele, one) for one in hints))
    }
    depth = {allele: weights[(fragments.start < allele.pos) & (allele.pos <= fragments.end)].sum() for allele in votes}
    likely = [
        allele
        for allele in votes
        if (votes[allele] >= _share_needed(allele) * depth[allele] or 3 * len(voters[allele]) >= ENOUGH_READS)
        and not allele.is_snv
    ]
    likely.sort(key=lambda allele: (not allele.is_resolved, -votes[allele], allele))
    candidates = [Haplotype(allele, locus.stretch) for allele in likely[:MOST_CANDIDATES]]
    # A tiny indel with no hint of its own is no commoner than the errors in its repeat, however common those are.
    own_hints = [hint for hint in hints if hint.kind != COMPLEX]
    alleles = [
        allele
        for allele, verdicts in _surviving(locus, candidates).items()
        if not _is_tiny(allele)
        or (
            weights[verdicts == ALT].sum() >= COMMON_TINY_SHARE * depth[allele]
            and any(_is_at(allele, hint) for hint in own_hints)
        )
        or _is_misaligned(locus, weights, allele, verdicts)
    ]
    for hint in hints:
        if hint.kind == UNMAPPED:
            alleles += unmapped_insertions(locus, hint.start, hint.fragments, unmapped())
    return alleles


def _surviving(locus: Locus, candidates: list[Haplotype]) -> dict[Allele, np.ndarray]:
    """The candidates that keep enough fragments against the others, each with its verdict on every read."""
    while candidates:
        assignment = Assignment(locus, candidates)
        verdicts = {number: assignment.verdicts(number) for number in assignment.seen if number < len(candidates)}
        weak = [
            number
            for number, candidate in enumerate(candidates)
            if number not in verdicts
            or np.count_nonzero(locus.fragments.agreed(verdicts[number])[0] == ALT)
            < (FEWEST_IF_TINY if _is_tiny(candidate.allele) else FEWEST_FRAGMENTS)
        ]
        if not weak:
            return {candidates[number].allele: shown for number, shown in verdicts.items()}
        # Two weak candidates may be one allele, whose reads the better of them gets once the other has gone.
        first = [one for one in weak if not any(candidates[one].overlaps(other) for other in candidates[:one])]
        dropped = set(weak) - set(first) or set(weak)
        candidates = [candidate for number, candidate in enumerate(candidates) if number not in dropped]
    return {}


def _is_tiny(allele: Allele) -> bool:
    return allele.is_plain_indel and abs(allele.growth) <= TINY


def _is_at(allele: Allele, hint: Hint) -> bool:
    reach = APART if hint.kind == LINK or hint.end <= hint.start else 0
    # An aligner puts the gap of a complex change at the start of its repeat, however long that is.
    reach = REACH if hint.kind == CLIP or (reach and hint.kind != LINK and not allele.is_plain_indel) else reach
    return allele.pos - 1 <= hint.end + reach and hint.start - reach < allele.end


def _is_misaligned(locus: Locus, weights: np.ndarray, tiny: Allele, verdicts: np.ndarray) -> bool:
    """Whether the pileup, which goes by the reads' own gaps, misses many of the reads that show a tiny indel.

    A read whose mate truly disputes it is an error, and no loss. One whose mate is counted still adds its strand.
    """
    fragments, leaning = locus.fragments, locus.aligned_to(Haplotype(tiny, locus.stretch)).reads
    shown, by_fragment = indel_as_aligned(fragments, *tiny[:4])
    is_counted = (shown == ALT) & (by_fragment[fragments.fragment] == ALT)
    shown[leaning] = verdicts[leaning]
    is_carrying = (shown == ALT) & (fragments.agreed(shown)[0][fragments.fragment] == ALT)
    missed = weights[is_carrying & ~is_counted]
    return bool(len(missed) >= FEWEST_FRAGMENTS and missed.sum() > MISALIGNED_SHARE * weights[is_carrying].sum())


def _share_needed(allele: Allele) -> float:
    """Of the reads, to spell a candidate."""
    if _is_tiny(allele) or not allele.is_resolved:
        return LEAST_INDEL_SHARE
    return LEAST_SHORT_SHARE if abs(allele.growth) <= SHORT else 0


def _snv_counts(locus: Locus, weights: np.ndarray) -> Counter[tuple[int, int]]:
    """The reads with each mismatch, by its position and letter."""
    mismatches, letters = locus.differences[locus.differences[:, KIND] == SUBSTITUTION], locus.fragments.bases
    keys, which = np.unique(mismatches[:, START] << 8 | letters[mismatches[:, FROM]], return_inverse=True)
    counts = np.bincount(which, weights[mismatches[:, READ]]).astype(np.int64)
    return Counter({divmod(key, 1 << 8): count for key, count in zip(keys.tolist(), counts.tolist(), strict=True)})


def _events(differences: np.ndarray, start: int, end: int) -> np.ndarray:
    """Those that touch a range."""
    events = _joined(differences)[0]
    return events[(events[:, START] <= end) & (events[:, END] >= start)]


def _joined(differences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Differences that lie close together in a read, as one row each of their highest KIND; and each one's row."""
    if not len(differences):
        return differences, np.zeros(0, np.int64)
    gap = np.append(0, differences[1:, START] - differences[:-1, END])
    opens = (np.diff(differences[:, READ], prepend=-1) != 0) | (gap > INDEL_GAP)
    has_indel = np.maximum.reduceat(differences[:, KIND], np.flatnonzero(opens)) != SUBSTITUTION
    opens |= (gap > CODON_GAP) & ~has_indel[np.cumsum(opens) - 1]
    first = np.flatnonzero(opens)
    events, last = differences[first], differences[np.append(first[1:], 0) - 1]
    events[:, [END, TO]], events[:, KIND] = last[:, [END, TO]], np.maximum.reduceat(differences[:, KIND], first)
    return events, np.cumsum(opens) - 1


def _without_common_gaps(differences: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Without a gap where it joins a far rarer event: it is inherited, or a common error, and an event of its own."""

    def reads_alike(rows: np.ndarray) -> np.ndarray:
        shapes = rows[:, START] << 30 ^ (rows[:, END] - rows[:, START]) << 15 ^ rows[:, TO] - rows[:, FROM]
        which = np.unique(shapes, return_inverse=True)[1]
        return np.bincount(which, weights[rows[:, READ]])[which]

    (events, event), gaps = _joined(differences), np.flatnonzero(differences[:, KIND] != SUBSTITUTION)
    gapped, which = np.unique(event[gaps], return_inverse=True)
    is_common = reads_alike(differences[gaps]) > INDEPENDENCE * reads_alike(events[gapped])[which]
    return np.delete(differences, gaps[is_common], axis=0)


def _without_neighbours(allele: Allele, stretch: Stretch, snvs: Counter[tuple[int, int]], most: int) -> Allele:
    """A deletion-insertion without the SNVs at its ends that are events of their own: far from the rest, or in more
    than `most` reads."""
    while allele.is_resolved and not allele.is_plain_indel and (allele.growth or len(allele.ref) > APART + 1):
        start, stop, new = allele.pos - 1, allele.end, allele.alt.encode()
        old, is_indel = allele.ref.encode(), allele.growth != 0
        leading = _leading_snvs(old, new, stretch.between(stop, stop + APART))
        trailing = _leading_snvs(old[::-1], new[::-1], stretch.between(start - APART, start)[::-1])
        # In a repeat, the indel may as well lie beside the SNV. Only a duplication holds one and is still itself.
        if is_indel and allele.growth <= SHORT:
            leading *= leading and stretch.allele(start + leading, stop, new[leading:]).pos >= start + leading + APART
            trailing *= (
                trailing and stretch.allele(start, stop - trailing, new[:-trailing]).end <= stop - trailing - APART
            )
        if size := leading or int(is_indel and snvs[start, new[0]] > most):
            allele = stretch.allele(start + size, stop, new[size:])
        elif size := trailing or int(is_indel and snvs[stop - 1, new[-1]] > most):
            allele = stretch.allele(start, stop - size, new[:-size])
        else:
            break
    return allele


def _leading_snvs(old: bytes, new: bytes, after: bytes) -> int:
    """The length of a substitution, within a codon, that a run of APART matching bases follows; or 0."""
    for size in range(1, min(len(old), len(new), CODON_GAP + 2) + 1):
        if (old + after)[size : size + APART] == (new + after)[size : size + APART]:
            return size
    return 0
