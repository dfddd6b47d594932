"""Which samples are of one person, by the inherited variants that the panel happens to hold."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from lowvaf.calling.inherited import HETEROZYGOUS, MIN_DEPTH
from lowvaf.calling.observations import fraction
from lowvaf.counts import SITE_KEY
from lowvaf.inputs.sheet import people_of
from lowvaf.models.sites import Sites

MAX_FOREIGN_VAF = 0.12
"""A homozygote keeps its genotype under this much contamination."""
MIN_LACKING, MIN_LACKING_SHARE = 3, 0.25
"""Of a sample's telling alleles, another person lacks half or more on average. Its own tumour lacks few."""
MAX_DIFFERENT, MIN_SAME = 0.75, 0.9
UNRELATED = 0.4
"""About the highest concordance that unrelated people have on average, over the sites that either carries."""
MIN_SAME_Z = 4.5
MIN_PAIRS = 10


@dataclass(frozen=True)
class Genotypes:
    """Arrays are by site and sample."""

    table: pd.DataFrame
    samples: np.ndarray
    alt: np.ndarray
    depth: np.ndarray

    @classmethod
    def of(cls, sites: Sites) -> Self:
        return cls(sites.table[SITE_KEY], sites.samples, sites.alt_total, sites.depth_total)

    @cached_property
    def vaf(self) -> np.ndarray:
        """NaN where the depth is too low for a genotype."""
        return fraction(self.alt, np.where(self.depth >= MIN_DEPTH, self.depth, 0))

    @cached_property
    def copies(self) -> np.ndarray:
        """Of the alternate allele: 0, 1 or 2, or -1 where the fraction is none of these."""
        vaf, (low, high) = self.vaf, HETEROZYGOUS
        classes = [vaf <= MAX_FOREIGN_VAF, (low <= vaf) & (vaf <= high), vaf >= 1 - MAX_FOREIGN_VAF]
        return np.select(classes, [0, 1, 2], -1)

    @cached_property
    def joint(self) -> np.ndarray:
        """The number of sites by the copies in one sample, the copies in another, the one and the other."""
        # An allele that every sample has twice is the reference's own rarity, and tells nobody apart.
        copies = self.copies[np.isin(self.copies, (0, 1)).any(axis=1)]
        has = [(copies == number).astype(np.float32) for number in range(3)]
        return np.array([[first.T @ second for second in has] for first in has]).astype(np.int32)

    @cached_property
    def lacking_share(self) -> np.ndarray:
        """For each two samples: of the first's telling alleles, the share that the second lacks.

        Those are its heterozygous sites, and its alternate alleles where the two are opposite homozygotes. The reverse
        tells nothing, since a tumour's mutation can be homozygous too.
        """
        lacking = self.joint[1, 0] + self.joint[1, 2] + self.joint[2, 0]
        return lacking / np.maximum(lacking + self.joint[1, 1], 1)

    @cached_property
    def has_own_alleles(self) -> np.ndarray:
        """For each two samples, whether the first has too many alleles that the second lacks to be its blood."""
        return (self.joint[1, 0] + self.joint[2, 0] >= MIN_LACKING) & (self.lacking_share >= MIN_LACKING_SHARE)

    @cached_property
    def differ(self) -> np.ndarray:
        return self.has_own_alleles & self.has_own_alleles.T


def identity_table(genotypes: Genotypes, sheet: pd.DataFrame) -> pd.DataFrame:
    """One row for each two samples that have a site to compare, or that the sheet makes one person's.

    `concordance` is the share of equal genotypes, over the `sites` at which either carries the allele.
    Two samples are `different` only if each has alleles that the other lacks: a tumour gains some, and so differs from
    its normal in one direction. They are the `same` if they agree far better than two people do by chance. Within one
    gene alleles are inherited together and people often agree, which the spread over the run's pairs shows.
    """
    joint, (first, second) = genotypes.joint, np.triu_indices(len(sheet), 1)
    sites = (joint.sum(axis=(0, 1)) - joint[0, 0])[first, second]
    concordance = fraction((joint[1, 1] + joint[2, 2])[first, second], sites)
    person, patient = people_of(sheet), sheet["patient"].to_numpy()
    one_person = person[first] == person[second]

    chance, spread = UNRELATED, np.sqrt(UNRELATED * (1 - UNRELATED) / np.maximum(sites, 1))
    strangers = concordance[~one_person & (sites > 0)]
    if len(strangers) >= MIN_PAIRS and np.median(strangers) < MIN_SAME:
        # The lower half holds no unmarked pairs of one person.
        low, median = np.quantile(strangers, [0.16, 0.5])
        chance, spread = max(chance, median), np.maximum(spread, median - low)
    same = (concordance >= MIN_SAME) & (concordance - chance >= MIN_SAME_Z * spread)
    different = genotypes.differ[first, second] & (concordance <= MAX_DIFFERENT)

    two_patients = ~one_person & (patient[first] != "") & (patient[second] != "")
    mixture = sheet["mixture"].to_numpy()
    table = pd.DataFrame(
        {
            "sample": pd.array(sheet.index[first], str),
            "other": pd.array(sheet.index[second], str),
            "sites": sites,
            "concordance": concordance,
            "status": pd.array(np.select([same, different], ["same", "different"], "undetermined"), str),
            "expected": pd.array(np.select([one_person, two_patients], ["same", "different"], ""), str),
            "conflict": ((one_person & different) | (two_patients & same)) & ~mixture[first] & ~mixture[second],
        }
    )
    return table[(sites > 0) | one_person].reset_index(drop=True)
