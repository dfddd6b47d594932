"""The realigned counts of a region, as rows of Counts."""

from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

import numpy as np

from lowvaf.counts import base_codes
from lowvaf.haplotypes.counting import LocusCounts
from lowvaf.inputs.alleles import Allele
from lowvaf.limits import MAX_READ_INDEL_LENGTH
from lowvaf.pileup.assemble import dense_rows
from lowvaf.pileup.counter import Piece
from lowvaf.pileup.events import owner_of


class Realigned(NamedTuple):
    """One sample in one region. A key is a row of ALLELE_COLUMNS, and each array is by kind of evidence."""

    haplotypes: dict[tuple, tuple[np.ndarray, np.ndarray]]
    """The count and depth of each."""
    pieces: dict[tuple, np.ndarray]

    def add(self, counts: LocusCounts, intervals: np.ndarray) -> None:
        """Keep what the region owns of a locus. `intervals` are those of its Layout on that contig."""
        for allele, counted in counts.haplotypes.items():
            if (owner := owner_of(intervals, allele.pos - 1, allele.end - 1)) >= 0:
                self.haplotypes[owner, *allele] = counted
        for allele, count in counts.pieces.items():
            if (owner := owner_of(intervals, allele.pos - 1, allele.end - 1)) >= 0:
                self.pieces[owner, *allele] = self.pieces.get((owner, *allele), 0) + count


def with_haplotypes(indels: list[tuple], realigned: Iterable[Realigned]) -> list[tuple]:
    """The pileup's alleles, the haplotypes, and each SNV of which some sample's count holds pieces."""
    rows = set(indels)
    for sample in realigned:
        rows.update(sample.haplotypes, (row for row in sample.pieces if len(row[2]) == len(row[3])))
    return sorted(rows)


def realigned_rows(
    positions: dict[str, np.ndarray], alleles: list[tuple], pieces: list[Piece], realigned: list[Realigned]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `bases`, `allele_count` and `allele_depth` of some samples."""
    if not realigned:
        return dense_rows(positions, alleles, pieces)
    rows = {row: number for number, row in enumerate(alleles)}
    snvs = np.array([len(ref) == len(alt) == 1 for _, _, ref, alt, *_ in alleles], bool)
    # Haplotypes go through the pileup too if it knows their kind, since each indel of a read needs its row there.
    indels = np.array([_is_read_indel(Allele(*row[1:])) for row in rows], bool)
    bases, *of_indels = dense_rows(positions, list(compress(alleles, indels)), pieces)
    count, depth = np.zeros((2, len(pieces), len(alleles), bases.shape[2]), np.int32)
    count[:, indels], depth[:, indels] = of_indels
    at_snvs = bases[:, np.array([owner for owner, *_ in compress(alleles, snvs)], np.int64)]
    alt = base_codes(np.array([alt for _, _, _, alt, *_ in compress(alleles, snvs)], str))[None, :, None, None]
    count[:, snvs], depth[:, snvs] = np.take_along_axis(at_snvs, alt, axis=3)[..., 0], at_snvs.sum(axis=3)
    for sample, own in enumerate(realigned):
        for row in own.pieces.keys() & rows.keys():
            count[sample, rows[row]] = np.clip(count[sample, rows[row]] - own.pieces[row], 0, depth[sample, rows[row]])
        for row, counted in own.haplotypes.items():
            count[sample, rows[row]], depth[sample, rows[row]] = counted
    return bases, count, depth


def _is_read_indel(allele: Allele) -> bool:
    return allele.is_plain_indel and allele.is_resolved and abs(allele.growth) <= MAX_READ_INDEL_LENGTH
