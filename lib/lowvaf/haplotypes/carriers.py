"""Which reads and fragments carry which haplotype."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from lowvaf.haplotypes.alignment import END, FROM, KIND, READ, START, SUBSTITUTION, TO
from lowvaf.haplotypes.locus import ONE_BASE, SHORT, Haplotype, Locus, distinct
from lowvaf.inputs.alleles import Allele, shared_start
from lowvaf.pileup.records import SKIP

NEITHER, REF, ALT = range(3)
TINY = 2
"""Indels up to this length are ordinary errors, found at every position."""
DOMINANCE = 10
"""A read that fits two haplotypes alike goes to one that is this many times as common in the sample."""
SNV_ERROR_SHARE, INDEL_ERROR_SHARE, ERROR_P = 0.003, 0.05, 1e-4
"""The most that one further error turns of an SNV's fragments, or of a longer allele's, into a given haplotype."""


@dataclass
class History:
    """What the parts of a deep locus have shown. Each Assignment adds to it, and judges by the sum."""

    rivals: list[Haplotype] = field(default_factory=list)
    shown: set[int] = field(default_factory=set)
    wins: Counter[tuple[int, int]] = field(default_factory=Counter)
    is_complete: bool = False


class Assignment:
    """The reads of a locus, each given to the haplotypes that explain it best.

    The sample's own SNVs and tiny indels compete too. Arrays are by haplotype and read, those of `haplotypes` first.
    """

    def __init__(self, locus: Locus, haplotypes: list[Haplotype], history: History | None = None) -> None:
        history = history or History()
        history.rivals += _small_rivals(locus, haplotypes, haplotypes + history.rivals)
        self.locus, self.haplotypes, shown, wins = locus, haplotypes + history.rivals, history.shown, history.wins
        self.reads, self.placed, self.gain = zip(*map(locus.aligned_to, self.haplotypes), strict=True)
        shown |= {number for number, gain in enumerate(self.gain) if (gain >= self.haplotypes[number].needed).any()}
        leads = self._leads(sorted(shown))
        if not history.is_complete:
            wins.update(
                {
                    (one, other): won
                    for one, (others, lead) in leads.items()
                    for other, won in zip(others, self._wins(one, lead), strict=True)
                }
            )
        errors = {
            one
            for one, (others, _) in leads.items()
            if any(self._is_error_of(one, other, wins[one, other], wins[other, one]) for other in others)
        }
        self.seen = sorted(shown - errors)
        """The haplotypes that are in the sample."""
        self.fits = [np.full(len(reads), number in self.seen) for number, reads in enumerate(self.reads)]
        """For each of its reads, whether a haplotype is the best explanation, however narrowly."""
        for one in self.seen:
            others, lead = leads[one]
            least = [
                -np.inf if other in errors else 1 - ONE_BASE if self._takes_ties(one, other, wins) else ONE_BASE
                for other in others
            ]
            self.fits[one] &= (lead >= np.array(least)[:, None]).all(axis=0)
        self._carrying = [
            reads[fits & (gain >= haplotype.needed)]
            for haplotype, reads, fits, gain in zip(self.haplotypes, self.reads, self.fits, self.gain, strict=True)
        ]

    def carrying(self, number: int) -> np.ndarray:
        """The reads that show a haplotype."""
        return self._carrying[number]

    def verdicts(self, number: int, usable: np.ndarray | None = None) -> np.ndarray:
        """For each read: ALT; REF if it covers the place and shows anything else; or NEITHER."""
        haplotype, (start, end) = self.haplotypes[number], self.locus.span.T
        verdict = np.where((start <= haplotype.left_proof) & (end >= haplotype.right_proof), REF, NEITHER)
        verdict[self.undecided(number)] = NEITHER
        for other in self.rivals(number):
            verdict[self.carrying(other)] = REF
        if not haplotype.allele.is_resolved:
            # It may be a duplication, whose other copy a mate reads as the reference.
            mates = self.locus.fragments.mate[self.carrying(number)]
            verdict[mates[mates >= 0]] = NEITHER
        verdict[self.carrying(number)] = ALT
        return np.where(self.usable(number) if usable is None else usable, verdict, NEITHER).astype(np.int8)

    def rivals(self, number: int) -> list[int]:
        haplotype = self.haplotypes[number]
        return [other for other in self.seen if other != number and haplotype.excludes(self.haplotypes[other])]

    def undecided(self, number: int) -> np.ndarray:
        """For each read, whether it leans to a haplotype, but shows neither it nor a rival."""
        leans = np.zeros(len(self.locus.span), bool)
        leans[self.reads[number]] = True
        for other in (number, *self.rivals(number)):
            leans[self.carrying(other)] = False
        return leans

    def usable(self, number: int) -> np.ndarray:
        """The reads that are more than a primer, with the allele under no primer, masked or clipped, and in no skip."""
        haplotype, fragments = self.haplotypes[number], self.locus.fragments
        start, end = self.locus.span.T.copy()
        for other in (number, *self.rivals(number)):
            carrying = self.carrying(other)
            start[carrying], end[carrying] = fragments.start[carrying], fragments.end[carrying]
        hidden = fragments.first > np.maximum(start, haplotype.departs)
        hidden |= fragments.stop < np.minimum(end, haplotype.rejoins)
        hidden |= fragments.first == fragments.stop
        near = self.locus.differences_in(haplotype.start + 1, haplotype.end - 1)
        hidden[near[near[:, KIND] == SKIP, READ]] = True
        return ~hidden

    def _leads(self, numbers: list[int]) -> dict[int, tuple[list[int], np.ndarray]]:
        """For each haplotype: the others near it, and by how much each of its reads fits it better than each of them.

        The lead is endless if the read can have both.
        """
        reads = distinct(np.concatenate([np.zeros(0, np.int64), *(self.reads[number] for number in numbers)]))
        columns = {number: reads.searchsorted(self.reads[number]) for number in numbers}
        gains, leads = np.zeros((len(self.haplotypes), len(reads)), np.int32), {}
        for number in numbers:
            gains[number, columns[number]] = self.gain[number]
        for number in numbers:
            haplotype, gain = self.haplotypes[number], self.gain[number]
            others = [other for other in numbers if other != number and haplotype.is_near(self.haplotypes[other])]
            theirs = gains[:, columns[number]][others]
            # Two alleles on one read each make up for a different part of what it lacks on the reference.
            compete = gain + theirs > self.locus.shortfall[self.reads[number]]
            compete |= np.array([haplotype.excludes(self.haplotypes[other]) for other in others], bool)[:, None]
            leads[number] = others, np.where(compete & (theirs > 0), gain - theirs, np.inf)
        return leads

    def _wins(self, number: int, leads: np.ndarray) -> list[int]:
        """Against each other haplotype, the fragments that show this one, and that the other explains less well."""
        reads, shown = self.reads[number], (self.gain[number] >= self.haplotypes[number].needed) & (leads >= ONE_BASE)
        mates = self.locus.fragments.mate[reads]
        row = reads.searchsorted(mates)
        second = np.flatnonzero((mates < reads) & (reads.take(row, mode="clip") == mates))
        return (shown.sum(axis=1) - (shown[:, second] & shown[:, row[second]]).sum(axis=1)).tolist()

    def _takes_ties(self, number: int, other: int, wins: Counter[tuple[int, int]]) -> bool:
        """Of two haplotypes that no read tells apart, the first takes the reads, if it is spelt in full."""
        ours, theirs = (self.haplotypes[one].allele.is_resolved for one in (number, other))
        return (wins[number, other], ours, other) > (DOMINANCE * wins[other, number], theirs, number)

    def _is_error_of(self, number: int, other: int, wins: int, losses: int) -> bool:
        """Whether a haplotype is one error away from a commoner one, and no more frequent than such errors are.

        The other samples cannot show this error, since they lack the commoner haplotype. Its reads go to that one.
        """
        rare, common = self.haplotypes[number], self.haplotypes[other]
        # Slippage in a repeat is in every sample, where the error model learns it.
        is_slippage = rare.allele.is_plain_indel and common.allele.is_plain_indel and rare.growth != common.growth
        if rare.is_snv or (is_slippage and not rare.is_long) or wins >= losses or not _one_error_apart(rare, common):
            return False
        expected = losses * (SNV_ERROR_SHARE if common.is_snv else INDEL_ERROR_SHARE)
        return not wins or special.pdtrc(wins - 1, expected) > ERROR_P


def _one_error_apart(one: Haplotype, other: Haplotype) -> bool:
    """Whether two haplotypes differ by a few substitutions, as many as a poor read has, or by one tiny indel."""
    if one.growth == other.growth:
        return int(np.count_nonzero(one.bases != other.bases)) <= TINY + len(one.allele.alt) // SHORT
    if abs(one.growth - other.growth) > TINY:
        return False
    shared = shared_start(one.text, other.text) + shared_start(one.text[::-1], other.text[::-1])
    return shared >= min(len(one.text), len(other.text))


def _small_rivals(locus: Locus, haplotypes: list[Haplotype], known: list[Haplotype]) -> list[Haplotype]:
    """The new SNVs and tiny indels that the reads spell within the short haplotypes, and that could pass for them."""
    short = [one for one in haplotypes if not one.is_long and len(locus.aligned_to(one).reads)]
    rivals = set[Allele]()
    for haplotype in short:
        found = locus.differences_in(haplotype.start, haplotype.end)
        found = found[found[:, KIND] < SKIP]
        start, end, used = found[:, START], found[:, END], found[:, TO] - found[:, FROM]
        is_snv = found[:, KIND] == SUBSTITUTION
        rivals.update(locus.tally(found[~is_snv & (end - start + used <= TINY)], least=2))
        if not haplotype.allele.is_plain_indel:
            snvs = found[is_snv & (start >= haplotype.start) & (end <= haplotype.end)]
            snvs = snvs[np.isin(snvs[:, READ], locus.aligned_to(haplotype).reads, kind="table")]
            keys = snvs[:, START] << 8 | locus.fragments.bases[snvs[:, FROM]]
            _, first, counts = np.unique(keys, return_index=True, return_counts=True)
            rivals.update(locus.tally(snvs[first[counts > 1]]))
    return [Haplotype(allele, locus.stretch) for allele in sorted(rivals - {one.allele for one in known})]
