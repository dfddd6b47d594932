"""Sites where even the uncalled libraries are far above their class: a bad site, or a variant that they all carry?"""

import numpy as np
from scipy.special import expit, logsumexp

from lowvaf.models.base import log_negative_binomial
from lowvaf.models.hierarchical import priors
from lowvaf.models.hierarchical.carriers import shares_and_chances
from lowvaf.models.hierarchical.evidence import log_rarity, weigh
from lowvaf.models.hierarchical.likelihood import TINY
from lowvaf.models.hierarchical.null import Null
from lowvaf.models.hierarchical.site_fit import SiteFit

MIN_RATIO = 5
"""Under this many times its class's rate, a site is an ordinary one."""
MIN_COUNT = 3
"""A library with fewer fragments of the allele has no fraction to compare."""
DOUBT = 0.01
"""A question is decided if the other answer has less chance than this."""
VARIANT_LIKE = np.log(1e3)
"""The log Bayes factor at which pooled counts are more like an allele than like any error rate of their class."""


def judge_shared(fit: SiteFit) -> tuple[np.ndarray, int]:
    """Refit the sites whose seeming errors are carriers, with their class's rate to start from.

    Returns the observations of which nothing decides it, and how many of the refits did not converge. A control that
    shows the allele decides for error, and so does a burst, since it shows that the site is hard to read.
    """
    pooled = fit.weight > DOUBT
    count, typical = ((values * pooled).sum(axis=(0, 2)) for values in (fit.alt, fit.depth * fit.null.rate))
    showing = pooled & (fit.alt.sum(axis=0) >= MIN_COUNT)
    in_several = (fit.libraries.of_other_specimens(showing.astype(int)) > 0).all(axis=1)
    in_control = (showing & fit.libraries.control).any(axis=1)
    rows = np.flatnonzero((count > MIN_RATIO * typical) & in_several & ~in_control)
    undecided = np.zeros(pooled.shape, bool)
    if not len(rows):
        return undecided, 0
    part = fit.take(rows)
    log_factor, log_bad_site = _weigh_pool(part, pooled[rows])
    log_odds = _log_odds_of_carriers(part, pooled[rows], showing[rows]) - log_bad_site
    doubt = np.where(part.has_burst, 1, expit(-log_odds))
    carried = doubt < DOUBT
    undecided[rows] = pooled[rows] & (~carried & ((log_factor > VARIANT_LIKE) | (doubt < 0.5)))[:, None]
    rows = rows[carried]
    fit.null.strand_shape[rows] = fit.usual_strand_shape[rows, None]
    fit.weight[rows] *= ~showing[rows] & pooled[rows]
    return undecided, fit.settle(rows)


def _weigh_pool(fit: SiteFit, pooled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pooled counts as one sample alone: their log Bayes factor for an allele, and the log density of a bad site.

    A bad site is one in the tail of its class, or an artefact that looks like a variant.
    """
    alt, depth, typical = ((values * pooled).sum(axis=2) for values in (fit.alt, fit.depth, fit.depth * fit.null.rate))
    libraries = pooled.sum(axis=1)
    null = Null.of((fit.null.terms * pooled).sum(axis=2) / libraries)
    null.rate[:] = np.where(depth > 0, typical / np.maximum(depth, 1), null.rate)
    for term in (null.seen, null.expected, null.level, null.burst):
        term[:] = 0
    null.strand_shape[:] = fit.usual_strand_shape
    for term in (null.dispersion, null.strand_dispersion):
        term /= libraries
    found = weigh(null, alt, depth)
    log_factor = found.spread_out(found.log_factor, -np.inf)
    log_artefact = np.log(priors.SHARED_ARTEFACTS * fit.private[:, 1]) - log_rarity(
        alt.sum(axis=0) / depth.sum(axis=0), depth
    )
    return log_factor, np.logaddexp(-log_factor, log_artefact)


def _log_odds_of_carriers(fit: SiteFit, pooled: np.ndarray, showing: np.ndarray) -> np.ndarray:
    """That the pooled libraries are carriers or clean, against their all showing a bad site of prior density 1.

    At a bad site the fractions scatter as each library's errors do, and by at least ALIKE_SD; or, for the share
    UNEVEN_ARTEFACTS, as far as they are seen to. Carriers' log fractions are normal, and scatter at least
    CARRIER_SD_RATIO times as far as errors. Counting error adds to each. The libraries of a specimen count as one.
    """
    count, fragments = fit.alt.sum(axis=0).astype(float), fit.depth.sum(axis=0) + 1.0
    log_fraction, noise, share = np.log((count + 0.5) / fragments), 1 / (count + 0.5), fit.libraries.share_of_specimen
    called = fit.usable & ~pooled & ~fit.libraries.control
    typical = (fit.depth * fit.null.rate).sum(axis=0) + TINY
    error_variance = np.maximum(fit.null.dispersion + fit.null.strand_dispersion / 2, priors.ALIKE_SD**2)
    usual_variance = np.median(error_variance, axis=1, keepdims=True)

    def normal_curve(members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weight = members * share / (usual_variance + noise)
        weight /= weight.sum(axis=1, keepdims=True)
        mean = (weight * log_fraction).sum(axis=1, keepdims=True)
        return mean, (weight * ((log_fraction - mean) ** 2 - noise)).sum(axis=1, keepdims=True)

    def log_width(members: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Of the likelihood of their mean."""
        return 0.5 * np.log(2 * np.pi / (members * share / (variance + noise)).sum(axis=1))

    def of_pooled(log_probability: np.ndarray) -> np.ndarray:
        return (pooled * share * log_probability).sum(axis=-1)

    def at_bad_site(exposure: np.ndarray, variance: np.ndarray) -> np.ndarray:
        rate = (count * pooled).sum(axis=1, keepdims=True) / (exposure * pooled).sum(axis=1, keepdims=True)
        return of_pooled(log_negative_binomial(count, rate * exposure, variance)) + log_width(pooled, variance)

    # Errors follow the libraries' factors, and a homolog's reads follow the depth alone.
    alike = np.maximum(at_bad_site(typical, error_variance), at_bad_site(fragments, error_variance))
    mean, variance = normal_curve(pooled)
    variance = np.maximum(variance, usual_variance)
    uneven = of_pooled(np.log(noise) + _log_normal(log_fraction, mean, variance + noise)) + log_width(pooled, variance)
    mean, variance = normal_curve(showing | called)
    variance = np.maximum(variance, priors.CARRIER_SD_RATIO**2 * usual_variance)
    carrier = np.log(noise) + _log_normal(log_fraction, mean, variance + noise)
    clean = log_negative_binomial(count, typical * np.exp(fit.null.site_variance / 2), 1.0)

    # "Nearly all" is tried as "all" too: its cost would otherwise grow with the size of the run.
    shares, chances = shares_and_chances(fit.private)
    shares, chances = np.vstack([shares, np.full(len(count), 1 - 1e-9)]), np.vstack([chances, chances[-1]])
    log_prior = np.log(chances) + (called * share).sum(axis=1) * np.log(shares)
    chance = np.where(fit.libraries.control, TINY, shares[..., None])
    as_carriers = logsumexp(
        log_prior + of_pooled(np.logaddexp(np.log(chance) + carrier, np.log1p(-chance) + clean)), axis=0
    )
    # Where no called library gives their mean, it has the log-uniform prior of any variant's fraction.
    as_carriers += np.where(called.any(axis=1), 0, log_width(showing, variance) - np.log(priors.LOG_SPAN))
    as_errors = logsumexp(log_prior + of_pooled(np.log1p(-chance)), axis=0)
    return as_carriers - as_errors - np.logaddexp(alike, uneven + np.log(priors.UNEVEN_ARTEFACTS))


def _log_normal(value: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return -((value - mean) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
