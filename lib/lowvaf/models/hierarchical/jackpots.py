"""Learn each library's jackpots, from what no variant can explain.

A jackpot looks like a variant in its own observation, so the outliers of test samples do not establish one. Two things
do. Outliers where no variant should be: in marked controls, and in libraries whose replicates show nothing. And errors
that clump, from the ordinary ones up, as those of a PCR do.

The outliers of a library are a Poisson process over observations and log fractions. A hypothesis with density d has

    log likelihood = sum over outliers of log(1 + d * Bayes factor) - integral of d over what could have stood out.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from lowvaf.evidence import are_molecules, kinds_along
from lowvaf.models.hierarchical import priors
from lowvaf.models.hierarchical.carriers import Libraries
from lowvaf.models.hierarchical.classes import LIBRARY_CLASSES, Classes
from lowvaf.models.hierarchical.evidence import below, jackpot_density, jackpot_rate
from lowvaf.models.hierarchical.run import RunWide
from lowvaf.models.hierarchical.survey import Survey, faintest_outlier
from lowvaf.models.sites import Sites

HYPOTHESES = np.array(
    [
        (0, 0, priors.MOLECULE_FRACTIONS[0]),
        *(
            (share, share * lesions / molecule, molecule)
            for share, lesions, molecule in product(priors.EARLY_ERROR_SHARES, (0, 4), priors.MOLECULE_FRACTIONS)
        ),
        *product([0], priors.LESIONS_PER_ERROR, priors.MOLECULE_FRACTIONS),
    ]
)
"""Rows of early errors, lesions and molecule. The first is that there are no jackpots."""
MAY_BE_INFERRED = HYPOTHESES[:, :1] >= priors.LEAST_INFERRED_SHARE
"""The hypotheses that the clumping of errors can establish."""
VARIANT_SCALES = np.array([0.03, 0.3, 1])
"""Beside jackpots there may be this share of the variants that were counted without them."""
FAINT_VARIANTS = np.array(list(product(np.geomspace(1, 1000, 7), np.geomspace(5e-4, 0.128, 9), (1e-9, 0.25))))
"""The rivals of jackpots: so many times the run's variants, up to such a fraction, and down to this share of it."""
EVIDENCE_NEEDED = 6.0
"""The log likelihood that jackpots must add. A library leaves the run's hypothesis on as much evidence of its own."""
MOST_PER_SITE = 3
"""The outliers of one site may have one cause, so they count as no more than this."""
MOST_OUTLIERS = 4000
FRACTIONS = np.geomspace(1e-6, priors.GERMLINE_FRACTION, 62)


class Gains(NamedTuple):
    """Log likelihoods by library, over that of the run's variants alone."""

    jackpots: np.ndarray
    """For each of HYPOTHESES."""
    faint_variants: np.ndarray
    """For each of FAINT_VARIANTS."""


def learn_jackpots(run: RunWide, sites: Sites, classes: Classes, survey: Survey) -> np.ndarray:
    """Early errors, lesions and molecule, each by sample."""
    variant = run.variant[classes.change, classes.setting]
    of_all = _gains(run, sites, classes, survey, variant, sites.depth_total > 0)
    of_wild_type = _gains(
        run, sites, classes, survey, variant * priors.CONTROL_FACTOR, _wild_type(sites, survey)
    ).jackpots

    # Elsewhere, outliers must follow the 1 / f of early errors better than any variants do. One library may have any
    # number of variants, but not every library of a run. At one fraction, as in a standard, they may lie closer.
    # With UMIs an early error is one molecule, so clumps of several establish nothing.
    may_be_inferred = MAY_BE_INFERRED & (not are_molecules(kinds_along(sites.alt)))
    of_clumps, rivals = np.where(may_be_inferred, of_all.jackpots, -np.inf), of_all.faint_variants
    most = priors.MOST_VARIANTS * np.where(FAINT_VARIANTS[:, 2] > 0.1, 2, 1)
    is_possible = (1 + FAINT_VARIANTS[:, 0]) * np.median(variant) < most
    # What one library shows is its own. The run's hypothesis must fit most, and gain without the best of them.
    but_the_best = np.sort(of_all.jackpots, axis=1)[:, : max(len(sites.samples) - 1, 1)].sum(axis=1)
    fits_most = (np.median(of_all.jackpots, axis=1) > -1) & (but_the_best > EVIDENCE_NEEDED / 2)
    run_wide, run_wide_terms = _established(
        np.where(fits_most, of_wild_type.sum(axis=1), 0),
        np.where(fits_most, of_clumps.sum(axis=1) - rivals[is_possible].sum(axis=1).max(initial=0), 0),
    )
    terms = np.tile(run_wide_terms, (len(sites.samples), 1))
    is_likelier = of_all.jackpots > of_all.jackpots[run_wide] + EVIDENCE_NEEDED
    for library in np.flatnonzero(is_likelier.any(axis=0)):
        gains = of_wild_type[:, library], of_clumps[:, library] - rivals[:, library].max(initial=0)
        own, own_terms = _established(*(np.where(is_likelier[:, library], gain, 0) for gain in gains))
        if is_likelier[own, library]:
            terms[library] = own_terms
    return terms.T


def _established(of_wild_type: np.ndarray, of_clumps: np.ndarray) -> tuple[int, np.ndarray]:
    """The hypothesis that these gains establish, if any, and the terms that it is granted."""
    if of_wild_type.max() > EVIDENCE_NEEDED:
        best = int(of_wild_type.argmax())
        return best, HYPOTHESES[best]
    best = int(of_clumps.argmax()) if of_clumps.max() > EVIDENCE_NEEDED else 0
    return best, np.minimum(HYPOTHESES[best], [np.inf, np.inf, priors.LARGEST_INFERRED_MOLECULE])


def largest_jackpot(learned: xr.Dataset) -> float:
    """About the fraction that one jackpot in a hundred exceeds, in the library with the largest; 0 if none has any."""
    has_jackpots = learned["early_errors"] + learned["lesions"] > 0
    return 1.5 * float((learned["molecule"] * has_jackpots).max())


def _wild_type(sites: Sites, survey: Survey) -> np.ndarray:
    """The observations of controls, and those whose replicates are about as deep and show only errors."""
    libraries, depth = Libraries.of(sites), sites.depth_total
    deep, outliers = (libraries.of_own_specimen(own) - own for own in (depth, (survey.log_p < np.log(0.01)) * 1))
    return (depth > 0) & (sites.control | ((2 * deep > depth) & (outliers == 0)))


def _gains(
    run: RunWide, sites: Sites, classes: Classes, survey: Survey, variant: np.ndarray, chosen: np.ndarray
) -> Gains:
    """Of the chosen observations. `variant` is each site's density of variants."""
    chosen = chosen if sites.withheld is None else chosen & ~sites.withheld
    samples, faintest = len(sites.samples), faintest_outlier(survey, sites.depth_total)
    stands_out = chosen & (survey.fraction > faintest) & (survey.fraction < priors.GERMLINE_FRACTION)
    site_weight = MOST_PER_SITE / np.maximum((stands_out & survey.is_outlier).sum(axis=1), MOST_PER_SITE)
    stride = stands_out.sum() // MOST_OUTLIERS + 1
    sample, site = (index[::stride] for index in np.nonzero(stands_out.T))
    at, rate = (site, sample), jackpot_rate(survey.rate, run.usual_rate)
    weight = np.zeros((len(site), samples), np.float32)
    weight[np.arange(len(site)), sample] = stride * site_weight[site]
    log_burst = np.log(run.burst[sample]) + survey.log_burst[at]
    other = np.exp(np.clip(np.logaddexp(0, log_burst) - survey.log_allele[at], -60, 60))

    place = np.searchsorted(FRACTIONS, faintest[chosen]) * samples + np.nonzero(chosen)[1]

    def exposure(values: np.ndarray) -> np.ndarray:
        """By fraction and sample, the values' sum over the observations that could show it, times the step."""
        totals = np.bincount(place, np.broadcast_to(values, chosen.shape)[chosen], (len(FRACTIONS) + 1) * samples)
        return totals.reshape(-1, samples)[:-1].cumsum(axis=0) * np.log(FRACTIONS[1] / FRACTIONS[0])

    for_variants, for_jackpots = exposure(variant[:, None]), exposure(rate)

    def log_likelihood(density: np.ndarray, integral: np.ndarray) -> np.ndarray:
        by_scale = [
            np.log1p((density + scale * variant[site]) / other) @ weight - scale * for_variants.sum(axis=0)
            for scale in VARIANT_SCALES
        ]
        return logsumexp(by_scale, axis=0) - integral

    terms, usual = HYPOTHESES.T[..., None], np.median(run.usual_rate)
    jackpots = log_likelihood(
        jackpot_density(survey.fraction[at], rate[at], *terms),
        jackpot_density(FRACTIONS, usual, *terms) / usual @ for_jackpots,
    )
    times, ceiling, floor = FAINT_VARIANTS.T[..., None]

    def within(fraction: np.ndarray) -> np.ndarray:
        return below(fraction, ceiling) - below(fraction, ceiling * floor)

    favoured, without_own = _spectrum(classes, stands_out & survey.is_outlier) * variant[:, None]
    faint_variants = log_likelihood(
        times * without_own[at] * within(survey.fraction[at]),
        times * within(FRACTIONS) @ exposure(favoured),
    )
    return Gains(jackpots - jackpots[0], faint_variants - jackpots[0])


def _spectrum(classes: Classes, is_outlier: np.ndarray) -> np.ndarray:
    """By site and sample, how far the library's outliers favour that substitution, as a tumour's variants may; and
    the same without the observation itself, which would otherwise vouch for its own class."""
    member = classes.library_class == np.arange(len(LIBRARY_CLASSES))[:, None]
    found, due = member.astype(np.float32) @ is_outlier, np.outer(member.mean(axis=1), is_outlier.sum(axis=0))
    found, due = found[classes.library_class], due[classes.library_class]
    return np.stack([found + 2, found + 2 - is_outlier]) / (due + 2)
