"""What the fragments at a site look like, for those that carry an allele and for those that carry the reference."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from lowvaf.config.parameters import PileupOptions
from lowvaf.haplotypes import carriers
from lowvaf.haplotypes.locus import NEAR
from lowvaf.haplotypes.shown import alleles_shown, indel_as_aligned, window_of
from lowvaf.inputs.alignments import Alignment
from lowvaf.inputs.reference import Reference
from lowvaf.pileup.fragments import Fragments, fragments_at
from lowvaf.traits import kernels
from lowvaf.traits.kernels import Surroundings, Traits

REACH = 300
"""Mismatches, and the origin of clipped bases, are looked for this far from the site."""
ENOUGH_FRAGMENTS, ENOUGH_CARRIERS, MOST_FRAGMENTS = 2000, 200, 50_000
"""Of a deep site, only as many fragments are looked at as should hold the first two. The last bounds memory."""
OBSERVATIONS_AT_ONCE = 2000
"""For callers: each takes 16 kB of histograms."""
NEARLY_ALL = 0.8
LONG_RUN = 6
HOMOPOLYMER = re.compile(rb"([ACGT])\1{%d}" % (LONG_RUN - 1))


class Site(NamedTuple):
    chrom: str
    pos: int
    ref: str
    alt: str
    end: int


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

    def traits(self, observations: pd.DataFrame) -> Traits:
        """Of a table with sample, depth, alt_count and the fields of Site. Each sample's file is read once."""
        size = len(observations)
        traits = Traits(
            histograms=np.zeros((size, 2, kernels.TRAITS, kernels.LARGEST + 1), np.int32),
            distinct_ends=np.zeros((size, 2), np.int64),
            commonest_ends=np.zeros((size, 2), np.int64),
            shared_ends=np.zeros((size, 3)),
            linked=np.zeros((size, 2), np.int64),
            divergence=np.zeros(size),
            at_homopolymer=np.zeros(size, bool),
            changes=np.zeros((size, 3, 4, 4), np.int64),
        )
        sites = list(map(Site, *(observations[name].tolist() for name in Site._fields)))
        surroundings = {site: self._surroundings(site) for site in sorted(set(sites))}
        traits.at_homopolymer[:] = [_is_at_homopolymer(surroundings[site]) for site in sites]
        window = {site: window_of(self.reference, *site[:4]) for site in surroundings}
        depth, count = (observations[name].to_numpy().clip(min=1) for name in ("depth", "alt_count"))
        share = np.maximum(ENOUGH_FRAGMENTS / depth, ENOUGH_CARRIERS / count).clip(max=MOST_FRAGMENTS / depth)
        chroms, spans = observations["chrom"].to_numpy(), np.array([window[site] for site in sites])
        expected, by_sample = count * share.clip(max=1), defaultdict(list)
        for row, sample in enumerate(observations["sample"].tolist()):
            by_sample[sample].append(row)
        for sample, rows in by_sample.items():
            windows = {"chrom": chroms[rows], "start": spans[rows, 0], "end": spans[rows, 1], "share": share[rows]}
            not_snvs = [sites[row] for row in rows if len(sites[row].ref + sites[row].alt) > 2]
            for number, reads in fragments_at(self.alignments[sample], windows, self.options, self.primers):
                site, quality = sites[rows[number]], self.options.min_base_quality
                by_read, by_fragment = self._alleles(reads, site, expected[rows[number]], not_snvs)
                shown = by_read - carriers.REF, by_fragment - carriers.REF
                kernels.describe_site(reads, *shown, surroundings[site], quality, traits, rows[number])
        return traits

    def _alleles(
        self, reads: Fragments, site: Site, counted: float, others: list[Site]
    ) -> tuple[np.ndarray, np.ndarray]:
        """By read and by fragment, read in the simplest way that gives about as many carriers as were `counted`."""
        if 0 < len(site.ref + site.alt) - 2 <= carriers.TINY and site.ref[0] == site.alt[0]:
            shown = indel_as_aligned(reads, *site[1:])
            if _carriers(shown) >= NEARLY_ALL * counted:
                return shown
        read_as = partial(alleles_shown, reads, self.reference, *site[:4], self.options.min_base_quality)
        shown = read_as()
        if (
            len(site.ref + site.alt) == 2
            and _carriers(shown) > counted
            and (longer := [other[1:4] for other in others if _is_near(other, site)])
        ):
            # Realignment also knew the alleles that are no candidates, and may have left some pieces in the count.
            apart = read_as(longer)
            return apart if _carriers(apart) >= counted / 2 else shown
        return shown

    def _surroundings(self, site: Site) -> Surroundings:
        origin, listed = max(site.pos - 1 - REACH, 0), self.listed.get(site.chrom)
        bases, at = self.reference.fetch(site.chrom, origin, site.end + REACH), site.pos - 1 - origin
        excused = np.zeros(len(bases), bool)
        excused[at : site.end - origin] = True
        if listed is not None:
            excused[listed[slice(*listed.searchsorted([origin, origin + len(bases)], "right"))] - 1 - origin] = True
        letters = np.frombuffer(bases, np.uint8)
        return Surroundings(site.pos - 1, site.end, origin, letters, excused, kernels.words_of(letters))


def _carriers(shown: tuple[np.ndarray, np.ndarray]) -> int:
    return int(np.count_nonzero(shown[1] == carriers.ALT))


def _is_at_homopolymer(around: Surroundings) -> bool:
    at = around.first - around.origin
    return HOMOPOLYMER.search(around.reference.data, max(at - LONG_RUN, 0), at + LONG_RUN + 1) is not None


def _is_near(allele: Site, site: Site) -> bool:
    return allele.chrom == site.chrom and allele.pos - NEAR <= site.pos <= allele.end + NEAR
