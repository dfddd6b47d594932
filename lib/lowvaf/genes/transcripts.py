"""A coding transcript's coordinates and sequence.

Positions count from 0 along the transcript's own strand: on the minus strand the genome's base x is at -x - 1. So one
rule serves both strands. An *offset* counts the spliced bases from the first of the start codon.
"""

import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate, product
from typing import Any, NamedTuple

STANDARD_CODE = dict(
    zip(
        map("".join, product("TCAG", repeat=3)),
        "FFLLSSSSYY**CC*WLLLLPPPPHHQQRRRRIIIMTTTTNNKKSSRRVVVVAAAADDEEGGGG",
        strict=True,
    )
)
MITOCHONDRIAL_CODE = STANDARD_CODE | {"AGA": "*", "AGG": "*", "ATA": "M", "TGA": "W"}
ASSUMED_UTR = 3000
"""Where an annotation ends at the stop codon, this many bases of the genome stand in for the 3' UTR."""
_COMPLEMENT = str.maketrans("ACGT", "TGCA")


def reverse_complement(bases: str) -> str:
    return bases[::-1].translate(_COMPLEMENT)


class Change(NamedTuple):
    """The bases from `start` up to `end` give way to `inserted`."""

    start: int
    end: int
    inserted: str


class Transcript:
    def __init__(self, gene: Any, fetch: Callable[[str, int, int], bytes]) -> None:
        """`gene` is a row of the table of genes, and `fetch` reads the reference."""
        self.chrom, self.gene, self.name, self._fetch = gene.chrom, gene.gene, gene.transcript, fetch
        self.is_reverse = gene.strand == "-"
        self.code = MITOCHONDRIAL_CODE if gene.mitochondrial else STANDARD_CODE
        self.exons = sorted(self._flipped(*exon) for exon in gene.exons)
        self._starts = [start for start, _ in self.exons]
        self._offsets = list(accumulate((end - start for start, end in self.exons[:-1]), initial=0))
        cds_start, cds_end = self._flipped(gene.cds_start, gene.cds_end)
        lacking = -gene.phase % 3  # An incomplete first codon is codon 1.
        origin = self.offset(cds_start) - lacking
        self._offsets = [offset - origin for offset in self._offsets]
        length = self.offset(cds_end)
        spliced = "N" * lacking + "".join(self.bases(*exon) for exon in self.exons)[origin + lacking :]
        if len(spliced) <= length + 3:
            spliced += self.bases(self.exons[-1][1], self.exons[-1][1] + ASSUMED_UTR)
        self.sequence = spliced
        """From the start codon to the end of the 3' UTR."""
        protein = self.translate(spliced[:length])
        if not protein.endswith("*"):  # GTF leaves the stop codon out of the CDS.
            protein += self.translate(spliced[3 * len(protein) :][:3])
        self.has_start = spliced.startswith("ATG")
        self.is_readable = self.has_start or "*" not in protein[:-1]
        """False if these bases are plainly no coding sequence, as with an annotation of another genome build."""
        self.protein = protein[:-1].replace("*", "U") + protein[-1:]
        self.coding_length = 3 * len(protein)

    def _flipped(self, start: int, end: int) -> tuple[int, int]:
        """From the genome's coordinates to the strand's, or back."""
        return (-end, -start) if self.is_reverse else (start, end)

    def _oriented(self, bases: str) -> str:
        return reverse_complement(bases) if self.is_reverse else bases

    def bases(self, start: int, end: int) -> str:
        return self._oriented(self._fetch(self.chrom, *self._flipped(start, end)).decode())

    def translate(self, bases: str) -> str:
        return "".join([self.code.get(bases[at : at + 3], "X") for at in range(0, len(bases) - 2, 3)])

    def change(self, pos: int, ref: str, alt: str) -> Change:
        """An allele as VCF writes it, without the bases that it keeps."""
        start, end = self._flipped(pos - 1, pos - 1 + len(ref))
        ref, alt = self._oriented(ref), self._oriented(alt)
        before, after = shared_ends(ref, alt)
        return Change(start + before, end - after, alt[before : len(alt) - after])

    def allele(self, change: Change) -> tuple[int, str, str]:
        """The pos, ref and alt of a change, as MAF writes them."""
        ref = self._oriented(self.bases(change.start, change.end))
        return self._flipped(*change[:2])[0] + bool(ref), ref or "-", self._oriented(change.inserted) or "-"

    def exon_before(self, position: int) -> int:
        """The last exon that starts at or before a position, or else the first."""
        return max(bisect_right(self._starts, position) - 1, 0)

    def offset(self, position: int) -> int:
        """In an intron, that of the next exon's first base. Past the transcript's ends, the count goes on."""
        exon = self.exon_before(position)
        start, end = self.exons[exon]
        return self._offsets[exon] + (position if exon + 1 == len(self.exons) else min(position, end)) - start

    def position(self, offset: int) -> int:
        exon = max(bisect_right(self._offsets, offset) - 1, 0)
        return self._starts[exon] + offset - self._offsets[exon]

    def label(self, position: int) -> str:
        """As HGVS numbers a base: 743, -28, *5, or from the nearer exon 375+1 and 376-2."""
        exon = self.exon_before(position)
        if exon + 1 < len(self.exons) and position >= self.exons[exon][1]:
            nearest = min(self.exons[exon][1] - 1, self._starts[exon + 1], key=lambda edge: abs(position - edge))
            return f"{self.label(nearest)}{position - nearest:+}"
        offset = self.offset(position)
        return f"*{offset + 1 - self.coding_length}" if offset >= self.coding_length else str(offset + (offset >= 0))

    def labelled(self, label: str) -> int:
        """The position that has a label."""
        mark, number, intronic = re.findall(r"([-*]?)([0-9]+)([-+][0-9]+)?", label)[0]
        offset = -int(number) if mark == "-" else int(number) - 1 + self.coding_length * (mark == "*")
        return self.position(offset) + int(intronic or 0)


def shared_ends(old: str, new: str) -> tuple[int, int]:
    """How many letters two sequences share at their start and, of the rest, at their end."""
    most = min(len(old), len(new))
    before = next((at for at in range(most) if old[at] != new[at]), most)
    return before, next((at for at in range(most - before) if old[-1 - at] != new[-1 - at]), most - before)
