"""Which of the fragments at a site show one given allele: for read-level evidence, phase and pictures."""

from collections.abc import Sequence

import numpy as np

from lowvaf.haplotypes import locus as loci
from lowvaf.haplotypes.alignment import KIND, READ, START, SUBSTITUTION
from lowvaf.haplotypes.carriers import ALT, REF, Assignment
from lowvaf.haplotypes.counting import pieces_of
from lowvaf.haplotypes.locus import Haplotype, Locus, stretch_around
from lowvaf.inputs.alleles import Allele, allele_in
from lowvaf.inputs.reference import Reference
from lowvaf.pileup.fragments import Fragments


def window_of(reference: Reference, chrom: str, pos: int, ref: str, alt: str) -> tuple[int, int]:
    """The 0-based range whose fragments `alleles_shown` needs."""
    return (pos - 1, pos) if len(ref) == len(alt) == 1 else loci.window_of(allele_in(reference, chrom, pos, ref, alt))


def alleles_shown(
    fragments: Fragments,
    reference: Reference,
    chrom: str,
    pos: int,
    ref: str,
    alt: str,
    min_quality: int,
    longer: Sequence[tuple[int, str, str]] = (),
) -> tuple[np.ndarray, np.ndarray]:
    """ALT, REF or NEITHER for each read, and then for each fragment. REF stands for any other allele too.

    An SNV is read as the pileup reads it, but not where it is only a piece of one of the `longer` alleles. Any other
    allele is read by realignment. Mates that disagree show NEITHER.
    """
    if len(ref) == len(alt) == 1:
        index = fragments.index_at(pos - 1)
        is_good = (index >= 0) & (fragments.qualities[index] >= min_quality) & (fragments.bases[index] != ord("N"))
        by_read = np.where(is_good & (fragments.bases[index] == ord(alt)), ALT, REF * (is_good | (index < -1)))
        if longer:
            alleles = [allele_in(reference, chrom, *allele) for allele in longer]
            assignment = _assigned(fragments, reference, chrom, alleles, min_quality)
            is_piece = np.any([pieces_of(assignment, number) for number in range(len(alleles))], axis=0)
            pieces = assignment.locus.differences[is_piece]
            by_read[pieces[(pieces[:, KIND] == SUBSTITUTION) & (pieces[:, START] == pos - 1), READ]] = REF
    else:
        alleles = [allele_in(reference, chrom, pos, ref, alt)]
        by_read = _assigned(fragments, reference, chrom, alleles, min_quality).verdicts(0)
    return by_read.astype(np.int8), fragments.agreed(by_read)[0].astype(np.int8)


def indel_as_aligned(fragments: Fragments, pos: int, ref: str, alt: str, end: int) -> tuple[np.ndarray, np.ndarray]:
    """The same for a plain indel, by the reads' own gaps: their bases between the two that flank its repeat."""
    left, right = fragments.index_at(pos - 1), fragments.index_at(end)
    is_alt = right - left == end - (pos - 1) + len(alt) - len(ref)
    for step, letter in enumerate(alt[1:].encode(), 1):
        is_alt &= fragments.bases.take(left + step, mode="clip") == letter
    by_read = np.where(is_alt, ALT, REF).astype(np.int8) * ((left >= 0) & (right >= 0))
    return by_read, fragments.agreed(by_read)[0].astype(np.int8)


def _assigned(
    fragments: Fragments, reference: Reference, chrom: str, alleles: list[Allele], min_quality: int
) -> Assignment:
    stretch = stretch_around(reference, chrom, min(one.pos for one in alleles), max(one.end for one in alleles))
    return Assignment(Locus(fragments, stretch, min_quality), [Haplotype(allele, stretch) for allele in alleles])
