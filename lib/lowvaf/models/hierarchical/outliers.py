"""Learn how common variants and bursts are, from the observations that stand out."""

import numpy as np
from scipy.special import logsumexp

from lowvaf.models.hierarchical import priors
from lowvaf.models.hierarchical.classes import CHANGES, FIRST_INDEL, IS_CPG, SETTINGS, Classes
from lowvaf.models.hierarchical.evidence import jackpot_density, jackpot_rate
from lowvaf.models.hierarchical.likelihood import TINY
from lowvaf.models.hierarchical.run import JACKPOTS, RunWide
from lowvaf.models.hierarchical.survey import Survey, faintest_outlier
from lowvaf.models.sites import Sites

NEAR_THRESHOLD = 20
"""Variants are counted up to this many times the faintest visible fraction, where their prior decides calls."""
CLEAR_Z = 5.0
MOST_OVER_MEDIAN = 3.0
"""One library, damaged or hypermutated, counts for at most this many times the variants of the median one."""


def explain_outliers(run: RunWide, survey: Survey) -> tuple[np.ndarray, np.ndarray]:
    """Each observation's posterior chance of a variant, and of a burst, under the jackpots that were just learnt."""
    at = np.nonzero(survey.fraction > 0)
    terms = (getattr(run, name)[at[1]] for name in JACKPOTS)
    jackpot = jackpot_density(survey.fraction[at], jackpot_rate(survey.rate[at], run.usual_rate[at[1]]), *terms)
    log_burst = np.log(run.burst[at[1]]) + survey.log_burst[at] - survey.log_allele[at]
    log_variant = np.log(survey.variant_odds[at])
    log_total = logsumexp([-survey.log_allele[at], log_burst, log_variant, np.log(jackpot + TINY)], axis=0)
    variants, bursts = np.zeros((2, *survey.rate.shape))
    variants[at], bursts[at] = np.exp(log_variant - log_total), np.exp(log_burst - log_total)
    return variants, bursts


def starting_variant_density(sites: Sites) -> np.ndarray:
    """By change and setting: a tumour's spectrum, at the least density that the run is granted."""
    favour = np.where(IS_CPG, priors.CPG_FACTOR, 1.0)
    favour[FIRST_INDEL:] = priors.INDEL_FACTOR * priors.REPEAT_FACTOR ** np.minimum(np.arange(SETTINGS), 8)
    if not sites.complete:
        return np.full(favour.shape, priors.LISTED_VARIANT_DENSITY)
    least = priors.VARIANTS_PER_SAMPLE / (3 * max(sites.panel_size, 1) * priors.LOG_SPAN)
    return min(least, priors.MAX_VARIANT_DENSITY) * favour


def variant_density(run: RunWide, sites: Sites, classes: Classes, survey: Survey, variants: np.ndarray) -> np.ndarray:
    """By change and setting: variants over the log fractions that could have shown them.

    `variants` are the observations' posterior chances. CpG transitions, other substitutions and indels each have a
    factor of their own on the starting density, shrunk toward that of all.
    """
    start = run.assumed_variant
    faintest = faintest_outlier(survey, sites.depth_total)
    tested = ~sites.control
    largest = np.minimum(NEAR_THRESHOLD * faintest, priors.GERMLINE_FRACTION)
    variants = variants * tested * (survey.fraction > faintest) * (survey.fraction < largest)
    by_sample = variants.sum(axis=0)
    most = MOST_OVER_MEDIAN * (1 + np.median(by_sample[tested] if tested.any() else by_sample))
    found = np.minimum((variants / np.maximum(by_sample / most, 1)).sum(axis=1), 1)
    due = (np.log(np.maximum(largest / faintest, 1)) * tested).sum(axis=1)
    group = IS_CPG + 2 * (np.arange(len(CHANGES)) >= FIRST_INDEL)[:, None]
    index = classes.change, classes.setting
    found, due = (np.bincount(group[index], values, 3) for values in (found, due * start[index]))
    # Only the indels that some read shows are sites, but nearly every position could have had one.
    due[2] += priors.INDEL_FACTOR * due[0]
    overall = max(found.sum() / (due.sum() + start.min() / priors.INDEL_FACTOR / priors.MAX_VARIANT_DENSITY), 1)
    density = start * ((found + 1) / (due + 1 / overall))[group]
    # The starting density is a floor, but a run may show that its variants do not favour CpGs.
    return np.minimum(np.maximum(density, start / np.where(IS_CPG, priors.CPG_FACTOR, 1)), priors.MOST_VARIANTS)


def burst_factors(sites: Sites, survey: Survey, bursts: np.ndarray) -> np.ndarray:
    """By sample: its clear bursts over the integral of `burst_density` on two strands, shrunk toward the run's."""
    faintest = faintest_outlier(survey, sites.depth_total, CLEAR_Z)
    bursts = bursts * (survey.fraction > faintest)
    # Bursts that recur at a site are foreseen by `priors.BURST_RECURRENCE`, so a site counts once.
    found = (bursts / np.maximum(bursts.sum(axis=1, keepdims=True), 1)).sum(axis=0)
    due = 2 * np.log1p(survey.rate / faintest).sum(axis=0)
    typical = np.minimum(found, MOST_OVER_MEDIAN * (1 + np.median(found))).sum()
    usual = (typical + 0.25) / (due.sum() + 0.25 / priors.BURST_SHARE)
    return (found + 1) / (due + 1 / usual)
