"""Alleles that look inherited, and those that another person's DNA brings into a sample."""

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from lowvaf.calling.context import CallingContext
from lowvaf.calling.observations import fraction, indices_of
from lowvaf.models.base import Fit
from lowvaf.models.sites import total

MIN_DEPTH = 20
HETEROZYGOUS = (0.3, 0.7)
ALLELE_BIAS = 0.06
"""How far from one half capture, amplification and alignment move a heterozygote, beside chance."""
HOMOZYGOUS_VAF = 0.9
FOREIGN_RATIO = 1.5
"""An allele may be this many times as strong, or as faint, as the contamination predicts."""
LEAST_P = 0.001
LEAST_FOREIGN_SHARE = 0.25
"""Of a call's fragments. Contamination that should give fewer does not explain it, whatever chance allows."""


def looks_inherited(alt: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Whether each allele is in half of the fragments, within three standard errors, or in nearly all."""
    vaf = fraction(alt, depth)
    near_half = np.abs(vaf - 0.5) <= ALLELE_BIAS + 1.5 / np.sqrt(np.maximum(depth, 1))
    return (near_half & (vaf >= HETEROZYGOUS[0])) | (vaf >= HOMOZYGOUS_VAF)


def is_unpaired_germline(candidates: pd.DataFrame, sheet: pd.DataFrame) -> np.ndarray:
    unpaired = sheet.index[(sheet["normal"] == "") & ~sheet.index.isin(sheet["normal"])]
    counts = candidates["alt_count"].to_numpy(), candidates["depth"].to_numpy()
    return looks_inherited(*counts) & candidates["sample"].isin(unpaired).to_numpy()


def tells_people_apart(fit: Fit) -> np.ndarray:
    """The sites at which some sample looks to have inherited the allele, with the depth to be sure."""
    depth = fit.sites.depth_total
    return (looks_inherited(fit.sites.alt_total, depth) & (depth >= MIN_DEPTH)).any(axis=1)


def foreign_fractions(fit: Fit, context: CallingContext, candidates: pd.DataFrame) -> np.ndarray:
    """The allele fraction that contamination should give each candidate: its share times the source's fraction.

    A source outside the run is taken to carry the common alleles that were seen in the sample, and no others.
    """
    foreign = np.zeros(len(candidates))
    if context.contamination is None or context.contamination.empty:
        return foreign
    estimates = context.contamination.reindex(candidates["sample"])
    site, share = indices_of(candidates)[0], estimates["contamination"].to_numpy()
    source = pd.Index(fit.sites.samples).get_indexer(estimates["source"])
    named = np.flatnonzero(source >= 0)
    there = site[named], source[named]
    foreign[named] = share[named] * fraction(total(fit.sites.alt[there]), total(fit.sites.depth[there]))
    for row in np.flatnonzero((source < 0) & (share > 0)):
        foreign[row] = share[row] * estimates["alleles"].iloc[row].get(tuple(fit.sites.table.iloc[site[row], :4]), 0)
    return np.nan_to_num(foreign)


def is_foreign(candidates: pd.DataFrame) -> np.ndarray:
    """Whether contamination and error account for each candidate's fragments."""
    foreign, count = candidates["foreign_vaf"].to_numpy(), candidates["alt_count"].to_numpy()
    most = candidates["depth"].to_numpy() * (FOREIGN_RATIO * foreign + candidates["error_rate"].fillna(0).to_numpy())
    return (
        (foreign > 0)
        & (foreign >= LEAST_FOREIGN_SHARE * candidates["vaf"].to_numpy())
        & (pdtrc(count - 1, most) > LEAST_P)
    )
