"""A locus: one sample's reads over a stretch of the reference, and the haplotypes that they may come from."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lowvaf.haplotypes import alignment
from lowvaf.haplotypes.alignment import (
    CLIP,
    END,
    FIRST,
    KIND,
    MATCH,
    MISMATCH,
    READ,
    SCORE,
    START,
    STOP,
    SUBSTITUTION,
    TO,
)
from lowvaf.inputs.alleles import Allele, Stretch
from lowvaf.inputs.reference import Reference
from lowvaf.pileup.fragments import Fragments
from lowvaf.pileup.records import DELETION, INSERTION, SOFT_CLIP

FLANK = 600
"""Reference on each side of a locus. The far end of a deletion or duplication is looked for within it."""
NEAR = 20
"""An aligner may clip a read, or put a gap in it, this far from the allele that it carries."""
FAR = 100
"""Where a long allele joins two copies of a repeat, it may instead force the read through, with mismatches this far."""
SHORT = 10
"""Up to this length, an allele is about as likely to be seen as the reference."""
APART = 6
"""An SNV with this many bases between it and a longer change is an event of its own."""
LONG_PROOF = 4
"""The bases of a longer allele that a read must hold. An adapter would often match two."""
JUNCTION = 8
"""The bases on each side of a junction by which an unmapped read is known to hold it."""
ONE_BASE = MATCH - MISMATCH
"""What one good base adds to a score."""


def stretch_around(reference: Reference, chrom: str, start: int, end: int) -> Stretch:
    """A range with its flanks, which hold N past the ends of the contig."""
    start, end = start - FLANK, end + FLANK
    return Stretch(start, (b"N" * -start + reference.fetch(chrom, start, end)).ljust(end - start, b"N"))


def distinct(values: np.ndarray) -> np.ndarray:
    """As `np.unique`, which is several times as slow on arrays that are nearly in order."""
    values = np.sort(values, kind="stable")
    return values[np.append(True, values[1:] != values[:-1])[: len(values)]]


def window_of(allele: Allele) -> tuple[int, int]:
    """The 0-based range whose reads can show an allele."""
    return allele.pos - 1 - NEAR, allele.end + NEAR


class Haplotype:
    """The reference with one allele in it. Positions are 0-based and, unless said, the reference's."""

    def __init__(self, allele: Allele, stretch: Stretch) -> None:
        self.allele, self.growth, at = allele, allele.growth, allele.pos - 1 - stretch.start
        self.is_snv, self._stretch = allele.is_snv, stretch
        self.is_long = max(len(allele.ref), len(allele.alt)) - allele.is_plain_indel > SHORT
        self.start, self.end = allele.pos - 1 + allele.is_plain_indel, allele.end
        self.text = stretch.bases[:at] + allele.alt.encode() + stretch.bases[at + len(allele.ref) :]
        self.bases, plain = np.frombuffer(self.text, np.uint8), np.frombuffer(stretch.bases, np.uint8)
        size = min(len(plain), len(self.bases))
        from_left = [*np.flatnonzero(self.bases[:size] != plain[:size])[:2].tolist(), size, size]
        from_right = [*np.flatnonzero((self.bases[-size:] != plain[-size:])[::-1])[:2].tolist(), size, size]
        proof, stretch_end = 0 if self.is_snv else 1, stretch.start + len(plain)
        self.departs = stretch.start + from_left[0]
        """Read from the left, the first base that is not the reference's: the end of a duplicated segment."""
        self.rejoins = stretch_end - from_right[0]
        """From here on the reference is unchanged: the start of a duplicated segment."""
        self.right_proof = stretch.start + from_left[proof] + 1
        """A read that is aligned on the left must reach this far to have met two bases that differ."""
        self.left_proof = stretch_end - from_right[proof] - 1
        """The same for a read that is aligned on the right."""
        if self.is_long:
            self.right_proof = max(self.right_proof, self.departs + LONG_PROOF)
            self.left_proof = min(self.left_proof, self.rejoins - LONG_PROOF)
        first, last = from_left[0], len(self.text) - from_right[0]
        self.is_spelt = b"N" not in self.text[first:][:LONG_PROOF], b"N" not in self.text[:last][-LONG_PROOF:]
        """Whether a read can show it from the left, and from the right."""
        bases = LONG_PROOF if self.is_long else 2
        self.needed = ONE_BASE if self.is_snv else bases * MATCH - CLIP
        """By how much a read must fit it better than the reference, so that no SNV at a read's end passes for it."""

    @cached_property
    def as_duplication(self) -> tuple[Allele, Allele] | None:
        """The duplication and the SNV that an insertion is made of, if it is a copy but for one base.

        That base is where the insertion's repeat stops: just after it if in the first copy, at its anchor if in the
        second. Within APART of the junction, it is far more often one of the new bases that a junction may have.
        """
        (pos, _, alt, end, _), stretch = self.allele, self._stretch
        new, repeated = alt[1:].encode(), end - pos
        if self.allele.is_plain_indel and self.growth > max(repeated, SHORT) and self.allele.is_resolved:
            for at, index in ((end, repeated), (pos - 1, len(new) - 1)):
                if (base := stretch.between(at, at + 1)) != b"N":
                    pure = stretch.allele(pos, pos, new[:index] + base + new[index + 1 :])
                    # The copy may be placed anywhere in its repeat, and so may the junction.
                    to_junction = pure.pos + self.growth - 1 - at if at == end else at - (pure.end - self.growth)
                    if pure.end - pure.pos >= self.growth and to_junction >= APART:
                        return pure, stretch.allele(at, at + 1, new[index : index + 1])
        return None

    def matches_in(self, read: bytes) -> int:
        """How many bases of a read that need not be aligned are its own, from a junction on; 0 if it has neither."""
        left, right = (at - self._stretch.start for at in (self.departs, self.rejoins + self.growth))
        for step, onward in ((1, self.text[left - JUNCTION :]), (-1, self.text[: right + JUNCTION][::-1])):
            word = onward[: 2 * JUNCTION]
            if (at := read[::step].find(word)) >= 0 and word[::step] not in self._stretch.bases:
                return sum(map(int.__eq__, read[::step][at:], onward))
        return 0

    def overlaps(self, other: "Haplotype") -> bool:
        return self.start <= other.end and other.start <= self.end

    def is_near(self, other: "Haplotype") -> bool:
        reach = FAR if self.is_long or other.is_long else NEAR
        return self.start <= other.end + reach and other.start <= self.end + reach

    def excludes(self, other: "Haplotype") -> bool:
        """Whether no molecule has both. A duplicated segment can hold any shorter allele."""
        return self.overlaps(other) and (self.growth > SHORT) == (other.growth > SHORT)


class Aligned(NamedTuple):
    """The reads that fit a haplotype better than the reference."""

    reads: np.ndarray
    placed: np.ndarray
    gain: np.ndarray
    """By how much."""


class Locus:
    def __init__(self, fragments: Fragments, stretch: Stretch, min_quality: int) -> None:
        self.fragments, self.stretch, self.min_quality = fragments, stretch, min_quality
        self.reference, self.is_reverse = np.frombuffer(stretch.bases, np.uint8), fragments.is_reverse
        self.begin, trailing = np.empty((2, len(fragments.mate)), np.int64)
        """Each read's first base that is no adapter."""
        alignment.find_adapters(-fragments.start, fragments.left_clip, fragments.mate, self.begin)
        alignment.find_adapters(fragments.end, fragments.right_clip, fragments.mate, trailing)
        self.begin *= self.is_reverse
        self.length = fragments.length - self.begin - trailing * ~self.is_reverse
        bases = fragments.offset, self.begin, self.begin + self.length
        self._reads = np.column_stack([fragments.start, *bases, fragments.cigar_offset, fragments.cigar_length])
        self.span = np.column_stack([fragments.start, fragments.end])
        """What each read covers of the reference, less its unreadable ends, which could be any allele's. Once it is
        realigned, that includes the clipped bases that match."""
        aligned = fragments.offset + fragments.left_clip, fragments.offset + fragments.length - fragments.right_clip
        alignment.trim_unreadable(*aligned, fragments.qualities, min(min_quality, alignment.UNREADABLE), self.span)
        self.shortfall = np.full(len(self.span), -1)
        """What a realigned read's score on the reference lacks of a perfect one."""
        self._aligned: dict[Allele, Aligned] = {}
        self._letters = fragments.cigar, fragments.bases, fragments.qualities, min_quality

    @cached_property
    def differences(self) -> np.ndarray:
        """A row for each way in which a read, as it is aligned, differs from the reference."""
        count = 4 * len(self._reads)
        while True:
            found = np.empty((count, TO + 1), np.int64)
            count = alignment.list_differences(self._reads, *self._letters, self.reference, self.stretch.start, found)
            if count <= len(found):
                return found[:count]

    def differences_in(self, start: int, end: int) -> np.ndarray:
        return self.differences[(self.differences[:, START] <= end) & (self.differences[:, END] >= start)]

    def aligned_to(self, haplotype: Haplotype) -> Aligned:
        if haplotype.allele not in self._aligned:
            reads = self._differing_near(haplotype)
            new = reads[self.shortfall[reads] < 0]
            plain = self._placements(new, self.reference, 0)
            self.span[new], self.shortfall[new] = plain[:, [FIRST, STOP]], self.length[new] - plain[:, SCORE]
            placed = self._placements(reads, haplotype.bases, haplotype.growth)
            gain = placed[:, SCORE] - self.length[reads] + self.shortfall[reads]
            self._aligned[haplotype.allele] = Aligned(reads[gain > 0], placed[gain > 0], gain[gain > 0])
        return self._aligned[haplotype.allele]

    def _differing_near(self, haplotype: Haplotype) -> np.ndarray:
        """The reads that can fit a haplotype better than the reference: those with a gap near it, or a clip or a
        mismatch where it parts from the reference."""
        start, end = min(haplotype.start, haplotype.left_proof), max(haplotype.end, haplotype.right_proof)
        at, reads, others = self._mismatches_and_others
        others = others[(others[:, START] <= end + NEAR) & (others[:, END] >= start - NEAR)]
        differs = np.zeros(len(self.span), bool)
        differs[others[(others[:, KIND] == INSERTION) | (others[:, KIND] == DELETION), READ]] = True
        clips = others[others[:, KIND] == SOFT_CLIP]
        for low, high in ((haplotype.departs, haplotype.right_proof), (haplotype.left_proof, haplotype.rejoins)):
            differs[reads[(low <= at) & (at < high)]] = True
            differs[clips[(low - NEAR <= clips[:, START]) & (clips[:, START] < high + NEAR), READ]] = True
        return np.flatnonzero(differs)

    @cached_property
    def _mismatches_and_others(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The position and the read of each mismatch, and the other differences."""
        is_mismatch = self.differences[:, KIND] == SUBSTITUTION
        at, reads = (self.differences[:, column][is_mismatch] for column in (START, READ))
        return at, reads, self.differences.compress(~is_mismatch, axis=0)

    def _placements(self, reads: np.ndarray, bases: np.ndarray, growth: int) -> np.ndarray:
        placed = np.zeros((len(reads), alignment.LAST_DIAGONAL + 1), np.int64)
        paths = np.empty((4, alignment.MOST_DIAGONALS), np.int64)
        alignment.align(self._reads[reads], *self._letters, bases, self.stretch.start, growth, paths, placed)
        return placed

    def fragments_among(self, reads: np.ndarray) -> int:
        return len(distinct(self.fragments.fragment[reads]))

    def allele(self, start: int, end: int, new: bytes, unread: bytes = b"") -> Allele | None:
        """The allele that puts other bases in place of a range; None if none changes, or if any is unknown, but for
        those that stand for the `unread` middle of an insertion."""
        old = self.stretch.between(start, end)
        is_known = len(old) == end - start and not (new.replace(unread, b"", 1) + old).strip(b"ACGT")
        return self.stretch.allele(start, end, new) if is_known and new != old else None

    def tally(self, changes: np.ndarray, least: int = 1) -> dict[Allele, list[int]]:
        """For each allele among rows like those of `differences`, the reads that spell it: `least` or more alike."""
        letters, reads = self.text, defaultdict[tuple, list[int]](list)
        for read, _, start, end, first, stop in zip(*changes.T.tolist(), strict=True):
            reads[start, end, letters[first:stop]].append(read)
        alleles = defaultdict[Allele, list[int]](list)
        for (start, end, new), own in reads.items():
            if len(own) >= least and (allele := self.allele(start, end, new)):
                alleles[allele] += own
        return alleles

    @cached_property
    def text(self) -> bytes:
        """`Fragments.bases`, with the letters that `differences` has filled in."""
        return self.fragments.bases.tobytes()
