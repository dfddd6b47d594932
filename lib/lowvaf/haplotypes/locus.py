"""A locus: one sample's reads over a stretch of the reference, and the haplotypes that they may come from."""

from functools import cached_property

import numpy as np

from lowvaf.haplotypes import alignment
from lowvaf.haplotypes.alignment import END, READ, START
from lowvaf.inputs.alleles import Allele, Stretch
from lowvaf.inputs.reference import Reference
from lowvaf.pileup.fragments import Fragments

FLANK = 600
"""Reference on each side of a locus. The far end of a deletion or duplication is looked for within it."""
NEAR = 20
"""An aligner may clip a read, or put a gap in it, this far from the allele that it carries."""
SHORT = 10
"""Up to this length, an allele is about as likely to be seen as the reference."""


def stretch_around(reference: Reference, chrom: str, start: int, end: int) -> Stretch:
    """A range with its flanks, which hold N past the ends of the contig."""
    start, end = start - FLANK, end + FLANK
    return Stretch(start, (b"N" * -start + reference.fetch(chrom, start, end)).ljust(end - start, b"N"))


def window_of(allele: Allele) -> tuple[int, int]:
    """The 0-based range whose reads can show an allele."""
    return allele.pos - 1 - NEAR, allele.end + NEAR


class Haplotype:
    """The reference with one allele in it. Positions are 0-based and, unless said, the reference's."""

    def __init__(self, allele: Allele, stretch: Stretch) -> None:
        self.allele, self.growth, at = allele, allele.growth, allele.pos - 1 - stretch.start
        self.is_snv = len(allele.ref) == len(allele.alt) == 1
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

    def overlaps(self, other: "Haplotype") -> bool:
        return self.start <= other.end and other.start <= self.end

    def is_near(self, other: "Haplotype") -> bool:
        return self.start <= other.end + NEAR and other.start <= self.end + NEAR

    def excludes(self, other: "Haplotype") -> bool:
        """Whether no molecule has both. A duplicated segment can hold any shorter allele."""
        return self.overlaps(other) and (self.growth > SHORT) == (other.growth > SHORT)


class Locus:
    def __init__(self, fragments: Fragments, stretch: Stretch, min_quality: int) -> None:
        self.fragments, self.stretch = fragments, stretch
        self.reference = np.frombuffer(stretch.bases, np.uint8)
        columns = fragments.start, fragments.offset, fragments.length, fragments.cigar_offset, fragments.cigar_length
        self._reads = np.column_stack(columns).astype(np.int64)
        self._letters = fragments.cigar, fragments.bases, fragments.qualities, min_quality

    @cached_property
    def differences(self) -> np.ndarray:
        """A row for each way in which a read, as it is aligned, differs from the reference."""
        count = len(self._reads)
        while True:
            found = np.empty((count, alignment.TO + 1), np.int64)
            count = alignment.list_differences(self._reads, *self._letters, self.reference, self.stretch.start, found)
            if count <= len(found):
                return found[:count]

    def differences_in(self, start: int, end: int) -> np.ndarray:
        return self.differences[(self.differences[:, START] <= end) & (self.differences[:, END] >= start)]

    def differing_near(self, haplotype: Haplotype) -> np.ndarray:
        """The reads that can fit a haplotype better than the reference."""
        reach = NEAR if haplotype.growth else 0
        return np.unique(self.differences_in(haplotype.start - reach, haplotype.end + reach)[:, READ])

    def placements(self, reads: np.ndarray, haplotype: Haplotype | None) -> np.ndarray:
        """The best alignment of some reads to a haplotype or, if None, to the reference."""
        bases, growth = (self.reference, 0) if haplotype is None else (haplotype.bases, haplotype.growth)
        placed = np.zeros((len(reads), alignment.LAST_DIAGONAL + 1), np.int64)
        paths = np.empty((4, alignment.MOST_DIAGONALS), np.int64)
        alignment.align(self._reads[reads], *self._letters, bases, self.stretch.start, growth, paths, placed)
        return placed

    def fragments_among(self, reads: np.ndarray) -> int:
        return len(np.unique(self.fragments.fragment[reads]))

    def allele_of(self, start: int, end: int, first: int, stop: int) -> Allele | None:
        """The allele that puts `Fragments.bases[first:stop]` in place of a range; None if unknown or no change."""
        new, old = self.fragments.bases[first:stop].tobytes(), self.stretch.between(start, end)
        if new == old or (new + old).strip(b"ACGT") or len(old) != end - start:
            return None
        return self.stretch.allele(start, end, new)

    def tally(self, changes: np.ndarray) -> dict[Allele, list[int]]:
        """For each allele among rows like those of `differences`, the reads that spell it."""
        rows: dict[tuple, list[int]] = {}
        for row, (start, end, first, stop) in enumerate(changes[:, START:].tolist()):
            rows.setdefault((start, end, self.fragments.bases[first:stop].tobytes()), []).append(row)
        reads: dict[Allele, list[int]] = {}
        for same in rows.values():
            if allele := self.allele_of(*changes[same[0], START:].tolist()):
                reads.setdefault(allele, []).extend(changes[same, READ].tolist())
        return reads
