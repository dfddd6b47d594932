"""One sample's counts of the haplotypes of a locus, and the pieces of them that its pileup has counted."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from dataclasses import replace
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
from lowvaf.haplotypes.carriers import ALT, DOMINANCE, Assignment, History
from lowvaf.haplotypes.locus import SHORT, Haplotype, Locus
from lowvaf.inputs.alleles import Allele
from lowvaf.pileup.fragments import Fragments
from lowvaf.pileup.records import PAIRED, SKIP

PRIOR_FRAGMENTS = 4
"""With fewer carriers than this, the chance of seeing an allele is judged mostly from the reference's fragments."""
MAPPABLE, UNMAPPABLE_WEIGHT = 35, 0.01
"""A read that enters an insertion with fewer reference bases on each side of it may not be mapped at all."""
TWO_PRIMERS, SHORTEST_PRIMER = 60, 15
MOST_AMPLICONS = 8
"""Ends are taken for an amplicon's if over so many fragments have them, and over one in so many."""


class LocusCounts(NamedTuple):
    """Each array is by kind of evidence."""

    haplotypes: dict[Allele, tuple[np.ndarray, np.ndarray]]
    """The count and depth of each."""
    pieces: dict[Allele, np.ndarray]
    """The fragments in which an SNV or indel is only the aligner's spelling of a haplotype; less those whose SNV it
    has hidden in an insertion or a clip."""


class LocusCounter:
    """Adds up the parts of a locus. A duplication with an SNV in one copy counts as both, unless it is `listed`."""

    def __init__(
        self, haplotypes: list[Haplotype], listed: Container[Allele], kinds: int, history: History | None = None
    ) -> None:
        self._listed, self._parts = listed, [None if one.allele in listed else one.as_duplication for one in haplotypes]
        self._haplotypes, self._kinds, self._history = haplotypes, kinds, history or History()
        self._tallies = [_Tally(kinds) for _ in haplotypes]
        self._pieces = defaultdict[Allele, np.ndarray](lambda: np.zeros(kinds, np.int64))
        self._present: list[set[int]] = []
        self._dismissed: set[int] = set()

    def again(self) -> "LocusCounter | None":
        """A new counter that knows the whole, if an early part took for an error what proved none, or the reverse."""
        final = self._present[-1]
        if self._dismissed.isdisjoint(final) and all(present <= final for present in self._present):
            return None
        return LocusCounter(self._haplotypes, self._listed, self._kinds, replace(self._history, is_complete=True))

    def add(self, locus: Locus) -> None:
        assignment = Assignment(locus, self._haplotypes, self._history)
        self._present.append({number for number in assignment.seen if number < len(self._haplotypes)})
        self._dismissed |= self._history.shown - self._present[-1]
        pieces = np.zeros(len(locus.differences), bool)
        whole = {haplotype.allele for haplotype in self._haplotypes}
        for number, (tally, parts) in enumerate(zip(self._tallies, self._parts, strict=True)):
            if tally.add(assignment, number):
                pieces |= pieces_of(assignment, number)
                if parts:
                    whole.add(parts[1])
                    self._pieces[parts[1]] -= _hiding(assignment, number, parts[1], self._kinds)
        for allele, reads in locus.tally(locus.differences[pieces]).items():
            if allele not in whole:
                self._pieces[allele] += _by_kind(locus.fragments, reads, self._kinds)

    def counts(self, unmapped: Iterable[bytes]) -> LocusCounts:
        """`unmapped` are the reads that were placed here only by their mates. They are taken only if need be."""
        rows: dict[Allele, tuple[np.ndarray, np.ndarray]] = {}
        hidden = [one for one, tally in zip(self._haplotypes, self._tallies, strict=True) if tally.is_beside_primer]
        carriers = Counter(_best_of(hidden, read) for read in (unmapped if hidden else ()))
        for haplotype, tally, parts in zip(self._haplotypes, self._tallies, self._parts, strict=True):
            count, others = tally.counts(carriers[haplotype], haplotype.allele in self._listed)
            row, depth = parts[0] if parts else haplotype.allele, count + np.diff(np.rint(others.cumsum()), prepend=0)
            if parts:
                rows[haplotype.allele] = np.zeros(self._kinds, np.int32), depth.astype(np.int32)
            if row in rows:
                # The depth of either holds the other's carriers.
                depth, count = depth if count.sum() > rows[row][0].sum() else rows[row][1], count + rows[row][0]
            rows[row] = count.astype(np.int32), np.maximum(depth, count).astype(np.int32)
        return LocusCounts(rows, dict(self._pieces))


def _best_of(haplotypes: list[Haplotype], read: bytes) -> Haplotype | None:
    """The one that an unmapped read shows, if any. One that is spelt in full takes a tie."""
    scores = [(haplotype.matches_in(read), haplotype.allele.is_resolved) for haplotype in haplotypes]
    return haplotypes[scores.index(max(scores))] if max(scores)[0] else None


def _hiding(assignment: Assignment, number: int, snv: Allele, kinds: int) -> np.ndarray:
    """The fragments that carry a haplotype, and in which the pileup has not counted its SNV."""
    fragments = assignment.locus.fragments
    shown, kind = fragments.agreed(assignment.verdicts(number))
    counted = fragments.observed(snv.pos - 1, assignment.locus.min_quality)[0] == ord(snv.alt)
    return np.bincount(kind[(shown == ALT) & ~counted], minlength=kinds)


def _by_kind(fragments: Fragments, reads: np.ndarray | list[int], kinds: int) -> np.ndarray:
    """The fragments of some reads, given by their rows or as a mask."""
    shown = np.zeros(len(fragments.mate), np.int8)
    shown[reads] = 1
    present, kind = fragments.agreed(shown)
    return np.bincount(kind[present > 0], minlength=kinds)


class _Tally:
    """By kind: the fragments that carry a haplotype, and the others that would have shown it had they carried it.

    A long allele and the reference are not equally likely to be seen. But a read that runs up to the allele from its
    own start is: its molecule has had no say yet. If `a` such reads go on as the haplotype and `r` as anything else,
    the odds of the haplotype are a / r, and `n` carriers stand against n r / a others. With few carriers, n / a is
    drawn towards what the other fragments suggest.

    In a duplication, a read that starts within the segment goes on as the reference from the second copy as often
    as it meets the junction from the first. So those that meet the junction are taken from `r`.
    """

    def __init__(self, kinds: int) -> None:
        self._count, self._others, self._from_nearby = np.zeros((3, kinds))
        self._from_afar, self._has_rival = 0, False
        self._alt = self._plain = self._twins = self._expected = self._by_products = 0.0

    def add(self, assignment: Assignment, number: int) -> bool:
        """Returns whether the sample has carriers so far."""
        haplotype, fragments, kinds = assignment.haplotypes[number], assignment.locus.fragments, len(self._count)
        usable = assignment.usable(number)
        verdict = assignment.verdicts(number, usable)
        shown, kind = fragments.agreed(verdict)
        count, is_alt = np.bincount(kind[shown == ALT], minlength=kinds), verdict == ALT
        has_alt = is_alt | np.append(is_alt, False)[fragments.mate]
        self._count += count

        run_up, starts_inside = _approaches(assignment, number)
        arrives = (run_up >= 0) & usable & (~has_alt | (shown[fragments.fragment] == ALT))
        arrives[assignment.undecided(number)] = False
        if haplotype.is_long:
            self._by_products += count.sum() if count.any() and _is_by_product(assignment, number, count.sum()) else 0
            inserted = haplotype.rejoins + haplotype.growth - haplotype.departs
            is_mappable = np.maximum(run_up, assignment.locus.length - run_up - inserted) >= MAPPABLE
            if haplotype.growth > SHORT:
                self._from_afar += int(np.count_nonzero(arrives & (run_up >= MAPPABLE)))
                self._from_nearby += _by_kind(fragments, arrives & (run_up < MAPPABLE) & ~has_alt, kinds)
                self._has_rival |= bool(assignment.rivals(number))
            arrives &= (is_mappable | self._count.any()) & (
                has_alt | ~_unprimed(assignment, number, bool(self._count.any()))
            )
            weight = arrives * np.where(is_mappable, 1, UNMAPPABLE_WEIGHT)
            self._alt += weight[is_alt].sum()
            self._plain += weight[~is_alt].sum()
            self._twins += weight[is_alt & starts_inside].sum()
            self._expected += _as_carriers(assignment, number, arrives & ~has_alt)
        self._others += _by_kind(fragments, arrives & ~has_alt, kinds)
        return self._count.sum() > 2 * self._by_products

    @property
    def is_beside_primer(self) -> bool:
        """Whether nearly all reads would meet an insertion too soon to be mapped by the bases before it."""
        return bool(self._from_nearby.sum() > DOMINANCE * self._from_afar) and not self._has_rival

    def counts(self, unmapped: int, is_listed: bool) -> tuple[np.ndarray, np.ndarray]:
        """`unmapped` carriers are taken to be of the kinds that the other reads from their primer are.

        That there are none rules an allele out only if it was found in this run, whose files so prove to keep them.
        """
        if unmapped or (self.is_beside_primer and not is_listed and not self._count.any()):
            shares = self._from_nearby.cumsum() / self._from_nearby.sum()
            return self._count + np.diff(np.rint(unmapped * shares), prepend=0), self._from_nearby
        carriers, others = self._count.sum(), self._others.sum()
        if 2 * self._by_products > carriers:
            return 0 * self._count, 0 * self._others
        if not self._expected:
            return self._count, self._others
        fragments_a_read = (carriers + PRIOR_FRAGMENTS) / (self._alt + PRIOR_FRAGMENTS * self._plain / self._expected)
        return self._count, self._others / others * max(self._plain - self._twins, 0) * fragments_a_read


def _as_carriers(assignment: Assignment, number: int, arrives: np.ndarray) -> float:
    """How many carriers would be seen of molecules that give these reads of the reference.

    The reference is met at two ends, and a carrier at one junction. So a fragment with both mates over one end
    counts half, unless too few reads arrive from the other side to make up for that, as in an amplicon.
    """
    haplotype, locus = assignment.haplotypes[number], assignment.locus
    is_reverse, mate = locus.is_reverse, locus.fragments.mate
    met, (mate_start, mate_end) = np.where(is_reverse, haplotype.rejoins, haplotype.departs), locus.span[mate].T
    halves = np.count_nonzero(arrives & (mate >= 0) & ~arrives[mate] & (mate_start < met) & (met < mate_end))
    from_one_side = np.bincount(is_reverse[arrives], minlength=1).max()
    return max(locus.fragments_among(np.flatnonzero(arrives)) - halves / 2, from_one_side)


def _unprimed(assignment: Assignment, number: int, is_carried: bool) -> np.ndarray:
    """The reads of amplicons that a molecule with a deletion would not give, since it takes a primer's site.

    The ends of an amplicon's fragments are alike. Carriers prove that there is a site, if perhaps a trimmed one.
    """
    haplotype, fragments = assignment.haplotypes[number], assignment.locus.fragments
    is_lost, primer = np.zeros(len(fragments.mate), bool), 0 if is_carried else SHORTEST_PRIMER
    if haplotype.growth < 0:
        # A single read may have stopped short of its fragment's end.
        is_known = (fragments.flag & PAIRED != 0) | (not is_carried)
        for ends, is_within in (
            (fragments.right, ~fragments.is_reverse & (fragments.right - primer < haplotype.rejoins)),
            (fragments.left, fragments.is_reverse & (fragments.left + primer > haplotype.departs)),
        ):
            _, which, alike = np.unique(ends[is_within], return_inverse=True, return_counts=True)
            is_lost[is_within] = is_known[is_within] & (alike[which] > max(len(which) / MOST_AMPLICONS, MOST_AMPLICONS))
    return is_lost


def _is_by_product(assignment: Assignment, number: int, carriers: int) -> bool:
    """Whether a long haplotype is one that primers or probes make of themselves.

    A dimer has nothing of the reference but two primers. In a concatemer, the duplicated segment runs to where the
    fragments end.
    """
    haplotype, fragments, stretch = assignment.haplotypes[number], assignment.locus.fragments, assignment.locus.stretch
    placed = assignment.placed[number][assignment.fits[number]]
    first, stop = placed[:, FIRST], placed[:, STOP] - haplotype.growth
    if haplotype.growth < 0:
        flanks = stretch.between(first.min(), haplotype.departs) + stretch.between(haplotype.rejoins, stop.max())
        # Any bases can be placed on a masked reference.
        return len(flanks) - flanks.count(b"N") < TWO_PRIMERS
    passing = []
    for end, beyond in ((haplotype.rejoins, haplotype.rejoins - first), (haplotype.departs, stop - haplotype.departs)):
        aligned = np.count_nonzero((fragments.left + SHORT < end) & (end < fragments.right - SHORT))
        # The carriers may be most of the fragments, and go beyond it only in the bases that were clipped.
        clipped = np.count_nonzero(beyond > SHORT) * (b"N" not in stretch.between(end - SHORT, end + SHORT))
        passing.append(int(max(aligned, clipped)))
    return haplotype.departs - haplotype.rejoins > SHORT and min(passing) < carriers / 2


def _approaches(assignment: Assignment, number: int) -> tuple[np.ndarray, np.ndarray]:
    """For each read: its bases before it meets the allele, negative if it could not have shown it that way; and
    whether it starts too close to tell the reference from the allele."""
    haplotype, is_reverse = assignment.haplotypes[number], assignment.locus.is_reverse
    start, end = assignment.locus.span.T.copy()
    for other in (*assignment.rivals(number), number):
        fits = assignment.fits[other]
        reads, placed = assignment.reads[other][fits], assignment.placed[other][fits]
        # A read keeps the position of its own start, which for a reverse read is beyond the allele.
        shift = is_reverse[reads] * assignment.haplotypes[other].growth
        start[reads], end[reads] = placed[:, FIRST] - shift, placed[:, STOP] - shift
    forward = (start <= haplotype.left_proof + haplotype.growth) & (end >= haplotype.right_proof)
    reverse = (end >= haplotype.right_proof - haplotype.growth) & (start <= haplotype.left_proof)
    if not haplotype.allele.is_resolved:
        forward, reverse = forward & haplotype.is_spelt[0], reverse & haplotype.is_spelt[1]
    run_up = np.where(
        is_reverse, np.where(reverse, end - haplotype.rejoins, -1), np.where(forward, haplotype.departs - start, -1)
    )
    return run_up, np.where(is_reverse, end < haplotype.right_proof, start > haplotype.left_proof)


def pieces_of(assignment: Assignment, number: int) -> np.ndarray:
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
    # A substitution's own bases are its pieces whatever other gap the read has.
    own = haplotype.bases.take(found[:, START] - locus.stretch.start, mode="clip")
    is_own = (fragments.bases[found[:, FROM]] == own) & (not haplotype.growth)
    is_gone &= (found[:, KIND] != SUBSTITUTION) | is_own | (expected != plain[:, None]).all(axis=1)
    is_gone &= (found[:, START] >= fragments.first[read]) & (found[:, END] <= fragments.stop[read])
    pieces = np.zeros(len(locus.differences), bool)
    pieces[rows[is_gone]] = True
    return pieces
