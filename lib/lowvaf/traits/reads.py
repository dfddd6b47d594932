"""What the fragments at a site look like, for those that carry an allele and for those that carry the reference."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from lowvaf.config.parameters import PileupOptions
from lowvaf.haplotypes import carriers
from lowvaf.inputs.alignments import Alignment
from lowvaf.inputs.reference import Reference
from lowvaf.pileup.fragments import Fragments, fragments_at
from lowvaf.traits import kernels

REF, ALT, NEITHER = (allele - carriers.REF for allele in (carriers.REF, carriers.ALT, carriers.NEITHER))
"""The first two are the axis of alleles. REF stands for any other allele too."""
REACH = 300
"""Mismatches, and the origin of clipped bases, are looked for this far from the site."""
MOST_FRAGMENTS = 50_000
"""Of a deeper site, about this many are looked at, which bounds memory."""


class Site(NamedTuple):
    chrom: str
    pos: int
    ref: str
    alt: str
    end: int


class Traits(NamedTuple):
    """The first axis of each array is the observation."""

    histograms: np.ndarray
    """Fragments by allele, trait and value."""
    distinct_ends: np.ndarray
    """Distinct pairs of fragment ends, by allele."""
    commonest_ends: np.ndarray
    """By allele, the fragments with the pair of ends that is commonest among the alternate ones."""
    shared_ends: np.ndarray
    """The chance that two reference fragments have the same ends: near 1 in an amplicon, near 0 if sheared."""
    linked: np.ndarray
    """Other rare changes that go with the allele."""
    changes: np.ndarray
    """Errors around the site, by orientation, reference base and base read. The diagonal holds the bases covered."""


@dataclass(frozen=True)
class Reads:
    """A run's reads, and all that it takes to look at them as the pileup did."""

    alignments: dict[str, Alignment]
    """By sample."""
    reference: Reference
    options: PileupOptions
    primers: pd.DataFrame | None = None
    listed: dict[str, np.ndarray] = field(default_factory=dict)
    """By contig, the ascending positions of known and tracked variants, which never count as mismatches."""
    scratch: Path | None = None

    def traits(self, observations: pd.DataFrame) -> Traits:
        """Of a table with sample, depth and the fields of Site. Each sample's file is read once."""
        size = len(observations)
        traits = Traits(
            histograms=np.zeros((size, 2, kernels.TRAITS, kernels.LARGEST + 1), np.int32),
            distinct_ends=np.zeros((size, 2), np.int64),
            commonest_ends=np.zeros((size, 2), np.int64),
            shared_ends=np.zeros(size),
            linked=np.zeros(size),
            changes=np.zeros((size, 3, 4, 4), np.int64),
        )
        sites = list(map(Site, *(observations[name].tolist() for name in Site._fields)))
        spans = [(site.chrom, *carriers.window_of(self.reference, *site[:4])) for site in sites]
        windows = pd.DataFrame(spans, columns=["chrom", "start", "end"])
        windows["share"] = MOST_FRAGMENTS / observations["depth"].to_numpy().clip(min=MOST_FRAGMENTS)
        for sample, rows in observations.groupby("sample", sort=False).indices.items():
            alignment = self.alignments[str(sample)]
            for number, reads in fragments_at(alignment, windows.iloc[rows], self.options, self.primers, self.scratch):
                self._describe(reads, sites[rows[number]], traits, rows[number])
        return traits

    def _describe(self, reads: Fragments, site: Site, traits: Traits, row: int) -> None:
        chrom, pos, ref, alt, end = site
        quality, listed = self.options.min_base_quality, self.listed.get(chrom, np.zeros(0, int))
        by_read, by_fragment = carriers.alleles_shown(reads, self.reference, chrom, pos, ref, alt, quality)
        allele = by_fragment - carriers.REF

        origin = max(pos - 1 - REACH, 0)
        reference = np.frombuffer(self.reference.fetch(chrom, origin, end + REACH), np.uint8)
        covered, seen = np.zeros((4, len(reference) + 1), np.int32), np.zeros((4, 4 * len(reference)), np.int32)
        found, bounds = np.empty(reads.length.sum(), np.int32), np.zeros(len(reads.length) + 1, np.int64)
        kernels.list_mismatches(reads, allele == ALT, reference, origin, quality, covered, seen, found, bounds)
        excused = np.zeros(len(reference), bool)
        excused[pos - 1 - origin : end - origin] = True
        excused[listed[slice(*listed.searchsorted([origin, origin + len(reference)], "right"))] - 1 - origin] = True
        kernels.tally_changes(reference, excused, covered, seen, traits.changes[row])
        traits.linked[row] = kernels.count_linked(covered, seen)

        described = np.zeros((len(allele), kernels.TRAITS), np.int16)
        index = np.where(by_read == carriers.NEITHER, -1, reads.index_at(pos - 1))
        kernels.describe_fragments(reads, index, pos - 1, end, reference, seen, found, bounds, described)
        kernels.tally_traits(described, allele, traits.histograms[row])
        traits.distinct_ends[row], traits.commonest_ends[row], traits.shared_ends[row] = _ends(reads, allele)


def _ends(reads: Fragments, allele: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    ends = np.empty(len(allele), np.int64)
    ends[reads.fragment] = reads.left << 32 | reads.right
    ends = ends[allele != NEITHER]
    distinct = np.unique(ends)
    which = 2 * distinct.searchsorted(ends) + allele[allele != NEITHER]
    counts = np.bincount(which, minlength=2 * len(distinct) + 2).reshape(-1, 2)
    of_ref, size = counts[:, REF], counts[:, REF].sum()
    shared = of_ref @ (of_ref - 1) / (size * (size - 1)) if size > 1 else 1
    return (counts > 0).sum(axis=0), counts[counts[:, ALT].argmax()], shared
