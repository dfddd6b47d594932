"""Genotypes. A sample is never said to lack an allele that it had no power to show."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lowvaf.calling.context import CallingContext, is_shown
from lowvaf.calling.filters import failures
from lowvaf.calling.observations import indices_of
from lowvaf.calling.origins import ABSENT, pair_columns
from lowvaf.calling.power import has_power, molecule_limits
from lowvaf.models.base import Fit, Model

GENOTYPES = np.array(["./.", "0/0", "0/1", "1/1"], dtype=object)
MISSING, HOM_REF, HET, HOM_ALT = range(4)
HOMOZYGOUS_VAF = 0.75
AMPLE_DEPTH, AMPLE_VAF = 100, 0.15
"""A heterozygote's unluckiest count is about twice that of this fraction."""
TUMOR_VAF = 0.01
"""The fraction that a paired tumour must have had the power to show, unless the options say otherwise."""


def facing_alt(fit: Fit, model: Model) -> Fit:
    """The fit with every score about the alternate allele.

    Where the alleles swapped roles, the error rate toward the reference stands in for the unknown one away from it.
    """
    if not fit.inverted.any():
        return fit
    qval, log_p, swapped = fit.qval.copy(), fit.log_p.copy(), fit.inverted
    qval[swapped], log_p[swapped] = model.score(fit.null[swapped], fit.sites.alt[swapped], fit.sites.depth[swapped])
    return replace(fit, qval=qval, log_p=log_p)


def power_of(fit: Fit, context: CallingContext, wanted: np.ndarray) -> np.ndarray:
    """By site and sample, whether a real variant would have been called. Worked out for the `wanted` ones."""
    called = fit.qval >= context.min_qval
    vaf = np.full(called.shape, context.options.power_min_vaf or np.nan)
    tumors, normals = pair_columns(context.sheet_of(fit))
    paired = (tumors != ABSENT) & (normals != ABSENT)
    if context.options.power_min_vaf is None:
        vaf[:, tumors[paired]] = np.where(called[:, normals[paired]], np.nan, TUMOR_VAF)
    vaf[:, normals[normals != ABSENT]] = np.nan
    power = _has_ample_power(fit, context, wanted & np.isnan(vaf) & ~(called | fit.inverted).any(axis=1, keepdims=True))
    site, column = np.nonzero(wanted & (~called | fit.inverted) & ~power)
    power[site, column] = has_power(fit, context, site, column, vaf[site, column])
    return power


def _has_ample_power(fit: Fit, context: CallingContext, wanted: np.ndarray) -> np.ndarray:
    """Deep observations that need no scoring of their own, which spares nearly all of those of `all_sites`.

    They have the power for a germline variant if their site's least deep, noisiest and most dispersed each have it
    for a far fainter one.
    """
    depth = fit.sites.depth_total
    is_deep = wanted & (depth >= AMPLE_DEPTH) & ~np.isnan(fit.error_rate) & (molecule_limits(fit, context) <= AMPLE_VAF)
    site = np.flatnonzero(is_deep.sum(axis=1) > 3)
    is_ample = np.zeros(len(depth), bool)
    is_ample[site] = True
    for difficulty in (-depth, fit.error_rate, np.nan_to_num(fit.dispersion)) if len(site) else ():
        hardest = np.where(is_deep[site], difficulty[site], -np.inf).argmax(axis=1)
        is_ample[site] &= has_power(fit, context, site, hardest, np.full(len(site), AMPLE_VAF))
    return is_deep & is_ample[:, None]


def genotypes_of(fit: Fit, called: np.ndarray, ref_called: np.ndarray, power: np.ndarray) -> np.ndarray:
    """Indices into GENOTYPES. `ref_called` marks where, at inverted sites, the reference allele is called."""
    genotype = np.where(power & ~fit.inverted, HOM_REF, MISSING).astype(np.int8)
    for chosen, counts, homozygous in (
        (called & ~fit.inverted, fit.sites.alt, HOM_ALT),
        (ref_called, fit.sites.ref, HOM_REF),
    ):
        most = counts[chosen].sum(axis=1) >= HOMOZYGOUS_VAF * fit.sites.depth[chosen].sum(axis=1)
        genotype[chosen] = np.where(most, homozygous, HET)
    genotype[fit.inverted & called & ~ref_called & power] = HOM_ALT
    return genotype


def in_doubt(
    fit: Fit, context: CallingContext, genotype: np.ndarray, candidates: pd.DataFrame, listed: np.ndarray
) -> np.ndarray:
    """By site and sample, what is neither a carrier nor free of the allele. `listed` marks the known variants.

    That is a filtered call, an allele on one strand or shared by all, and one that is not called though it is
    conspicuous, or is detected as a known variant or in a normal.
    """
    doubted, called = fit.shared_by_all.copy(), fit.qval >= context.min_qval
    doubted |= fit.conspicuous & ~called
    site, column = indices_of(candidates)
    is_filtered = failures(candidates).drop(columns="inverted_site").to_numpy().any(axis=1)
    is_seen = (called[site, column] | listed[site]) & is_shown(fit, context, site, column)
    doubted[site, column] |= (is_filtered & is_seen) | candidates["fails_strand_bias"].to_numpy()
    is_normal = np.isin(np.arange(called.shape[1]), pair_columns(context.sheet_of(fit))[1])
    site, column = np.nonzero((genotype == HOM_REF) & ~called & is_normal)
    doubted[site, column] |= is_shown(fit, context, site, column)
    return doubted
