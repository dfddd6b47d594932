"""One sample's counts of the haplotypes of a locus, and the pieces of them that its pileup has counted."""

from typing import NamedTuple

import numpy as np

from lowvaf.haplotypes.alignment import (
    END,
    FIRST,
    FIRST_DIAGONAL,
    FROM,
    KIND,
    LAST_DIAGONAL,
    READ,
    START,
    STOP,
    SUBSTITUTION,
)
from lowvaf.haplotypes.carriers import ALT, Assignment
from lowvaf.haplotypes.locus import SHORT, Haplotype, Locus
from lowvaf.inputs.alleles import Allele
from lowvaf.pileup.fragments import Fragments
from lowvaf.pileup.records import SKIP

PRIOR_FRAGMENTS = 4
"""With fewer carriers than this, the chance of seeing an allele is judged mostly from the reference's fragments."""
MAPPABLE, UNMAPPABLE_WEIGHT = 35, 0.01
"""A read that enters an insertion with fewer reference bases on each side of it may not be mapped at all."""
TWO_PRIMERS = 60


class LocusCounts(NamedTuple):
    alt_count: np.ndarray
    """By haplotype and kind of evidence, as is `depth`."""
    depth: np.ndarray
    pieces: dict[Allele, np.ndarray]
    """By kind of evidence, the fragments in which an SNV or indel is only the aligner's spelling of a haplotype."""


def count_haplotypes(locus: Locus, haplotypes: list[Haplotype], kinds: int) -> LocusCounts:
    assignment = Assignment(locus, haplotypes)
    count, depth = np.zeros((2, len(haplotypes), kinds), np.int32)
    pieces = np.zeros(len(locus.differences), bool)
    for number in range(len(haplotypes)):
        count[number], others = _count(assignment, number, kinds)
        depth[number] = count[number] + np.diff(np.rint(others.cumsum()), prepend=0)
        if count[number].any():
            pieces |= _pieces(assignment, number)
    by_allele = locus.tally(locus.differences[pieces])
    for haplotype in haplotypes:
        by_allele.pop(haplotype.allele, None)
    return LocusCounts(count, depth, {one: _by_kind(locus.fragments, reads, kinds) for one, reads in by_allele.items()})


def _by_kind(fragments: Fragments, reads: np.ndarray | list[int], kinds: int) -> np.ndarray:
    """The fragments of some reads, given by their rows or as a mask."""
    shown = np.zeros(len(fragments.mate), np.int8)
    shown[reads] = 1
    present, kind = fragments.agreed(shown)
    return np.bincount(kind[present > 0], minlength=kinds)


def _count(assignment: Assignment, number: int, kinds: int) -> tuple[np.ndarray, np.ndarray]:
    """By kind: the fragments that carry a haplotype, and the others that would have shown it had they carried it.

    A long allele and the reference are not equally likely to be seen. But a read that runs up to the allele from its
    own start is: its molecule has had no say yet. If `a` such reads go on as the haplotype and `r` as anything else,
    the odds of the haplotype are a / r, and `n` carriers stand against n r / a others. With few carriers, n / a is
    drawn towards what the other fragments suggest.

    In a duplication, a read that starts within the segment goes on as the reference from the second copy as often
    as it meets the junction from the first. So those that meet the junction are taken from `r`.
    """
    haplotype, fragments = assignment.haplotypes[number], assignment.locus.fragments
    verdict = assignment.verdicts(number)
    shown, kind = fragments.agreed(verdict)
    count, is_alt = np.bincount(kind[shown == ALT], minlength=kinds), verdict == ALT
    has_alt = is_alt | np.append(is_alt, False)[fragments.mate]

    run_up, starts_inside = _approaches(assignment, number)
    arrives = (run_up >= 0) & assignment.usable(number) & (~has_alt | (shown[fragments.fragment] == ALT))
    arrives[assignment.undecided(number)] = False
    if not haplotype.is_long:
        return count, _by_kind(fragments, arrives & ~has_alt, kinds)
    if count.any() and _is_by_product(assignment, number, count.sum()):
        return np.zeros_like(count), np.zeros(kinds)

    inserted = haplotype.rejoins + haplotype.growth - haplotype.departs
    is_mappable = np.maximum(run_up, assignment.locus.length - run_up - inserted) >= MAPPABLE
    arrives &= is_mappable | count.any()
    others = _by_kind(fragments, arrives & ~has_alt, kinds)
    if not others.any():
        return count, others
    weight = arrives * np.where(is_mappable, 1, UNMAPPABLE_WEIGHT)
    alt, plain, twins = weight[is_alt].sum(), weight[~is_alt].sum(), weight[is_alt & starts_inside].sum()
    expected = _as_carriers(assignment, number, arrives & ~has_alt) / plain
    fragments_a_read = (count.sum() + PRIOR_FRAGMENTS) / (alt + PRIOR_FRAGMENTS / expected)
    return count, others / others.sum() * max(plain - twins, 0) * fragments_a_read


def _as_carriers(assignment: Assignment, number: int, arrives: np.ndarray) -> float:
    """How many carriers would be seen of molecules that give these reads of the reference.

    The reference is met at two ends, and a carrier at one junction. So a fragment with both mates over one end
    counts half, unless too few reads arrive from the other side to make up for that, as in an amplicon.
    """
    haplotype, locus = assignment.haplotypes[number], assignment.locus
    is_reverse, mate = locus.fragments.is_reverse, locus.fragments.mate
    met, (mate_start, mate_end) = np.where(is_reverse, haplotype.rejoins, haplotype.departs), locus.span[mate].T
    halves = np.count_nonzero(arrives & (mate >= 0) & ~arrives[mate] & (mate_start < met) & (met < mate_end))
    from_one_side = np.bincount(is_reverse[arrives]).max()
    return max(locus.fragments_among(np.flatnonzero(arrives)) - halves / 2, from_one_side)


def _is_by_product(assignment: Assignment, number: int, carriers: int) -> bool:
    """Whether a long haplotype is one that primers or probes make of themselves.

    A dimer has nothing of the reference but two primers. In a concatemer, the duplicated segment runs to where the
    fragments end.
    """
    haplotype, fragments = assignment.haplotypes[number], assignment.locus.fragments
    if haplotype.growth < 0:
        placed, stretch = assignment.placed[number][assignment.fits[number]], assignment.locus.stretch
        flanks = stretch.between(placed[:, FIRST].min(), haplotype.departs)
        flanks += stretch.between(haplotype.rejoins, placed[:, STOP].max() - haplotype.growth)
        # Any bases can be placed on a masked reference.
        return len(flanks) - flanks.count(b"N") < TWO_PRIMERS
    inside = [
        np.count_nonzero((fragments.left + SHORT < end) & (end < fragments.right - SHORT))
        for end in (haplotype.rejoins, haplotype.departs)
    ]
    return haplotype.departs - haplotype.rejoins > SHORT and int(min(inside)) < carriers / 2


def _approaches(assignment: Assignment, number: int) -> tuple[np.ndarray, np.ndarray]:
    """For each read: its bases before it meets the allele, negative if it could not have shown it that way; and
    whether it starts too close to tell the reference from the allele."""
    haplotype, is_reverse = assignment.haplotypes[number], assignment.locus.fragments.is_reverse
    start, end = assignment.locus.span.T.copy()
    for other in (*assignment.rivals(number), number):
        fits = assignment.fits[other]
        reads, placed = assignment.reads[other][fits], assignment.placed[other][fits]
        # A read keeps the position of its own start, which for a reverse read is beyond the allele.
        shift = is_reverse[reads] * assignment.haplotypes[other].growth
        start[reads], end[reads] = placed[:, FIRST] - shift, placed[:, STOP] - shift
    forward = (start <= haplotype.left_proof + haplotype.growth) & (end >= haplotype.right_proof)
    reverse = (end >= haplotype.right_proof - haplotype.growth) & (start <= haplotype.left_proof)
    run_up = np.where(
        is_reverse, np.where(reverse, end - haplotype.rejoins, -1), np.where(forward, haplotype.departs - start, -1)
    )
    return run_up, np.where(is_reverse, end < haplotype.right_proof, start > haplotype.left_proof)


def _pieces(assignment: Assignment, number: int) -> np.ndarray:
    """Which differences are gone once their reads are placed on a haplotype."""
    locus, haplotype, fits = assignment.locus, assignment.haplotypes[number], assignment.fits[number]
    reads, placed, fragments = assignment.reads[number][fits], assignment.placed[number][fits], locus.fragments
    rows = np.flatnonzero(np.isin(locus.differences[:, READ], reads) & (locus.differences[:, KIND] < SKIP))
    found = locus.differences[rows]
    read = found[:, READ]
    diagonals = placed[np.searchsorted(reads, read)][:, [FIRST_DIAGONAL, LAST_DIAGONAL]]
    place = diagonals + (found[:, FROM] - fragments.offset[read] - locus.stretch.start)[:, None]
    expected = haplotype.bases.take(place, mode="clip")
    # A read with a gap of its own is on one diagonal or the other, and only differences at the allele are in doubt.
    is_gone = (diagonals[:, 0] == diagonals[:, 1]) | (
        (found[:, START] <= haplotype.end) & (found[:, END] >= haplotype.start)
    )
    plain = locus.reference.take(found[:, START] - locus.stretch.start, mode="clip")
    is_gone &= (found[:, KIND] != SUBSTITUTION) | (expected != plain[:, None]).all(axis=1)
    is_gone &= (found[:, START] >= fragments.first[read]) & (found[:, END] <= fragments.stop[read])
    pieces = np.zeros(len(locus.differences), bool)
    pieces[rows[is_gone]] = True
    return pieces
