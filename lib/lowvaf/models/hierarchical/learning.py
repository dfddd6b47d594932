"""Learn what is run-wide, by turns: fit a survey's sites, then learn from what the fit takes for plain error."""

from dataclasses import replace

import numpy as np
import xarray as xr

from lowvaf.models.hierarchical import priors, rates
from lowvaf.models.hierarchical.carriers import Libraries
from lowvaf.models.hierarchical.checks import check_fit
from lowvaf.models.hierarchical.classes import (
    DISPERSION_CLASSES,
    FIRST_INDEL,
    KINDS,
    LIBRARY_CLASSES,
    Classes,
    classify,
)
from lowvaf.models.hierarchical.dispersion import dispersions
from lowvaf.models.hierarchical.jackpots import learn_jackpots
from lowvaf.models.hierarchical.likelihood import TINY
from lowvaf.models.hierarchical.outliers import (
    burst_factors,
    explain_outliers,
    starting_variant_density,
    variant_density,
)
from lowvaf.models.hierarchical.run import DISPERSIONS, SITE_PRIOR, RunWide, evidence_first
from lowvaf.models.hierarchical.survey import Survey, survey_of
from lowvaf.models.sites import Sites

FEW_OBSERVATIONS, MOST_OBSERVATIONS = 60_000, 1_200_000
"""The rounds work on few until they converge, and a last one on most."""
MIN_POSITIONS = 200
MAX_ROUNDS = 12
TOLERANCE = 0.05
"""Of the mean change, from one round to the next, in the log of the errors' predicted standard deviation."""
STAND_IN_RATIO, HIGHEST_MEAN_RATE = 2, 5e-4
"""Over a list, libraries' errors differ by up to this factor, and have at most this mean. More may be a tumour."""
STRONG_FRACTION = 0.003
"""No site adds more to that mean: one strong variant is no reason to do without the rest of its sample."""


def learn_run(sites: Sites) -> xr.Dataset:
    """RunWide, checks of its fit, and the attributes `converged`, `rounds` and `unsettled_sites`."""
    run, few = _starting_run(sites), thinned(sites, FEW_OBSERVATIONS)
    classes, covered = classify(few.table), few.depth_total > 0
    before, converged, rounds = None, not len(few), 0
    while not converged and rounds < MAX_ROUNDS:
        # The first fit knows no error rate yet, so its outliers mean nothing.
        log_spread = np.log(_learn_once(run, few, classes, outliers=rounds > 0)[0].spread[covered])
        converged = before is not None and bool(np.abs(log_spread - before).mean() < TOLERANCE)
        before, rounds = log_spread, rounds + 1
    most = thinned(sites, MOST_OBSERVATIONS)
    classes = classify(most.table)
    survey, unsettled = _learn_once(run, most, classes, outliers=True)
    if not _can_count_variants(sites):
        run.variant = run.assumed_variant
    learned = run.to_dataset(sites.samples).merge(check_fit(most, classes, survey))
    return learned.assign_attrs(converged=converged, rounds=rounds + 1, unsettled_sites=unsettled)


def _can_count_variants(sites: Sites) -> bool:
    """Listed alleles were chosen for standing out, and one specimen alone cannot tell its bad sites from variants."""
    return sites.complete and len(set(Libraries.of(sites).specimen[sites.background])) > 1


def _learn_once(run: RunWide, sites: Sites, classes: Classes, outliers: bool) -> tuple[Survey, int]:
    """One round. Returns the fit that it learnt from, and how many sites of that did not converge."""
    survey, unsettled = survey_of(run, replace(sites, withheld=None), classes)
    if len(sites):
        _learn_errors(run, sites, classes, survey)
        if outliers:
            run.early_errors, run.lesions, run.molecule = learn_jackpots(run, sites, classes, survey)
            variants, bursts = explain_outliers(run, survey)
            if _can_count_variants(sites):
                run.variant = variant_density(run, sites, classes, survey, variants)
            run.burst = burst_factors(sites, survey, bursts)
    return survey, unsettled


def thinned(sites: Sites, observations: int) -> Sites:
    """The covered sites of evenly spread positions."""
    position = np.cumsum(np.diff(sites.table["pos"].to_numpy(), prepend=0) != 0)
    stride = min(len(sites) * len(sites.samples) // observations + 1, max(position.max(initial=0) // MIN_POSITIONS, 1))
    rows = np.flatnonzero(position % stride == 0)
    return sites.take(rows[sites.depth[rows].any(axis=(1, 2))])


def _starting_run(sites: Sites) -> RunWide:
    """With high odds of a variant: faint ones that passed for errors would widen the dispersion for good."""
    samples, kinds = sites.alt.shape[1:]
    site_prior = np.outer([priors.SITE_VARIANCE, priors.TAIL_START, priors.STRAND_SHAPE], np.ones(len(KINDS)))
    noise = priors.DISPERSIONS[:, None, None] * np.ones((len(DISPERSION_CLASSES), samples))
    return RunWide(
        rate=np.minimum(rates.starting_rates(kinds), priors.MAX_CLASS_RATE / 4),
        library=np.ones((len(LIBRARY_CLASSES), samples, kinds)),
        variant=np.maximum(starting_variant_density(sites), priors.MAX_VARIANT_DENSITY),
        assumed_variant=starting_variant_density(sites),
        **dict(zip((*SITE_PRIOR, *DISPERSIONS), (*site_prior, *noise), strict=True)),
        burst=np.full(samples, priors.BURST_SHARE),
        early_errors=np.zeros(samples),
        lesions=np.zeros(samples),
        molecule=np.full(samples, priors.MOLECULE_FRACTIONS[0]),
        usual_rate=np.full(samples, priors.SUBSTITUTION_RATE),
        errors_seen=np.zeros(samples),
    )


def _stand_ins(sites: Sites, withheld: np.ndarray) -> np.ndarray:
    """By site and sample, the tracked counts that are learnt from all the same, for want of others.

    Where a table lists alleles that every sample tracks, they are those of the samples that show least over them all.
    """
    depth = sites.depth_total * sites.background
    rows = ~((depth > 0) & ~withheld).any(axis=1) & (not sites.complete)
    count = np.minimum(sites.alt_total[rows], np.ceil(STRONG_FRACTION * depth[rows])).sum(axis=0)
    fragments = depth[rows].sum(axis=0)
    cleanest = np.min((count + 2 * np.sqrt(count + 1)) / (fragments + TINY))
    return np.outer(rows, count <= min(STAND_IN_RATIO * cleanest, HIGHEST_MEAN_RATE) * fragments)


def _learn_errors(run: RunWide, sites: Sites, classes: Classes, survey: Survey) -> None:
    alt, depth = evidence_first(sites.alt), evidence_first(sites.depth)
    plain, is_outlier = survey.weight, survey.is_outlier
    fragments = depth.sum(axis=0)
    untracked = True if sites.withheld is None else ~sites.withheld
    if sites.withheld is not None:
        # A tumour too faint to stand out anywhere would pass for its library's errors. Its variants are still counted.
        kept = untracked | _stand_ins(sites, sites.withheld)
        alt, depth, plain, is_outlier = (values * kept for values in (alt, depth, plain, is_outlier))
    if not sites.complete:
        # A sample with most of a listed allele's reads is likely why it was listed.
        count = alt.sum(axis=0)
        is_cause = (2 * count > count.sum(axis=1, keepdims=True)) & (count > 1)
        if sites.withheld is not None:
            is_cause[sites.withheld.any(axis=1)] = False  # A patient's tumour is why these were.
        plain, is_outlier = plain * ~is_cause, is_outlier | is_cause
    noise = np.stack([getattr(run, name) for name in DISPERSIONS])
    clumping, dispersion, strand_dispersion = noise.astype(np.float32)[:, classes.dispersion_class]

    exposure = depth * evidence_first(run.library)[:, classes.library_class]
    expected = exposure * ((plain * alt).sum(axis=2) / ((plain * exposure).sum(axis=2) + TINY))[..., None]
    weight = 1 / (1 + clumping + (2 * dispersion + strand_dispersion) * expected)
    # A stand-in's own level is not learnt from the list, or the test of that list would have nothing left to find.
    expected *= untracked
    run.library = rates.library_factors(alt * untracked, expected, weight, is_outlier, classes, run.library)
    run.errors_seen = np.einsum("esn,esn->n", weight, expected).astype(float)
    exposure = depth * evidence_first(run.library)[:, classes.library_class]

    seen, exposed = ((plain * weight * values).sum(axis=2).T.astype(float) for values in (alt, exposure))
    pools = rates.Pools(seen, exposed, classes.change, classes.setting, np.ones(len(seen)))
    pools = pools.with_unlisted_indels() if sites.complete else pools
    mean = rates.class_rates(pools)
    for kind, changes in enumerate(np.s_[:FIRST_INDEL, FIRST_INDEL:]):
        start = np.array([getattr(run, name)[kind] for name in SITE_PRIOR])
        found = rates.site_prior(pools.take((pools.change >= FIRST_INDEL) == kind), mean, start)
        run.site_variance[kind], run.tail_start[kind], run.strand_shape[kind] = found
        run.rate[changes] = mean[changes] * np.exp(-run.site_variance[kind] / 2)
    if not _can_count_variants(sites):
        # Its bad sites were set aside with its variants, or were never listed, which hides part of their spread.
        least = priors.LEAST_SITE_VARIANCE if sites.complete else priors.SITE_VARIANCE
        run.site_variance = np.maximum(run.site_variance, least)
    run.clumping, run.dispersion, run.strand_dispersion = dispersions(
        alt, exposure, plain, classes.dispersion_class, noise
    )
    run.usual_rate = (np.minimum(survey.rate, 0.01) * fragments).sum(axis=0) / np.maximum(
        fragments.sum(axis=0), 1
    ) + TINY
