"""The errors at some sites, learnt without one patient's samples, at a small part of the cost of a whole fit.

Where no other library stands out, a fit comes down to one pool of errors and one level for each site. A library's own
share of that level is then taken out by one step of Newton's method, which is exact both for very few errors and for
very many.
"""

from typing import NamedTuple

import numpy as np

from lowvaf.models.base import Expected
from lowvaf.models.hierarchical import priors
from lowvaf.models.hierarchical.classes import Classes
from lowvaf.models.hierarchical.likelihood import TINY, SiteErrors
from lowvaf.models.hierarchical.run import DISPERSIONS, SITE_PRIOR, RunWide, evidence_first
from lowvaf.models.sites import Sites

OUTLIER_Z, OUTLIERS_SHARE = 3.5, 0.1
"""A site needs the whole fit if counts so far out hold this share of its errors."""
LIBRARY_SD, LIBRARY_PRIOR_SAMPLES = 0.3, 2
"""Of the log of a library's error rate, where a run is too small to tell."""


class Pool(NamedTuple):
    errors: SiteErrors
    level: np.ndarray
    is_bad: np.ndarray
    """By site, whether it errs far more than its class."""
    is_plain: np.ndarray
    """By site, whether the pool stands for the whole fit."""
    expected: Expected


def pooled_errors(run: RunWide, sites: Sites, classes: Classes) -> Pool:
    """Arrays within are by evidence, site and sample, and hold only the kinds of evidence that some sample has."""
    depth = evidence_first(sites.depth)
    present = [kind for kind, fragments in enumerate(depth) if fragments.any()] or [0]
    kinds = slice(present[0], present[-1] + 1)
    alt, typical = evidence_first(sites.alt[..., kinds]), depth[kinds]
    typical *= evidence_first(run.library[..., kinds]).take(classes.library_class, axis=1)
    typical *= evidence_first(run.rate[classes.change, classes.setting, kinds])[..., None]
    clumping, dispersion, strand_dispersion = (
        getattr(run, name).astype(np.float32)[classes.dispersion_class] for name in DISPERSIONS
    )
    variance, tail_start, shape = (getattr(run, name).astype(np.float32)[classes.kind] for name in SITE_PRIOR)

    background = sites.background.astype(np.float32)
    counts, due = alt @ background, typical @ background
    is_bad = counts.sum(axis=0) > priors.BAD_SITE_RATIO * (due.sum(axis=0) + 1)
    dispersion[is_bad] = np.maximum(dispersion[is_bad], priors.ALIKE_SD**2)
    shape[is_bad] = priors.BAD_SITE_STRAND_SHAPE
    is_plain = _is_plain(alt.sum(axis=0), typical.sum(axis=0), background, clumping, dispersion + strand_dispersion)
    is_plain &= sites.table["slips"].isna().to_numpy()

    # As in `weight_as_errors`, a spread that moves all kinds of evidence at once counts up to twice in each.
    usual = (counts + shape) / (due + shape) * due
    together = np.minimum(usual.sum(axis=0) / (usual + TINY), 2)[..., None]
    spread = together * dispersion + strand_dispersion
    weight = background / (spread * typical * (counts / (due + TINY))[..., None] + (1 + clumping))
    own_seen, own_expected = weight * alt, weight * typical
    seen, expected = np.zeros((2, *depth.shape[:2]), np.float32)
    seen[kinds], expected[kinds] = own_seen.sum(axis=2), own_expected.sum(axis=2)
    errors = SiteErrors(seen, expected, shape, variance, tail_start)
    level = errors.level()[0]

    seen, expected = shape + seen[kinds], expected[kinds]
    unknown = shape / (shape + expected * np.exp(level))
    curvature = 1 / variance + (seen * unknown * (1 - unknown)).sum(axis=0)
    factor = seen / (shape * np.exp(-level) + expected)
    shares = (factor * due + TINY) / (factor * due + TINY).sum(axis=0)
    doubt = (unknown * shares).sum(axis=0) ** 2 / curvature
    pull = np.einsum("ks,ksn->sn", unknown / curvature, own_seen - factor[..., None] * own_expected)
    prior_errors = shape[:, None] * np.exp(pull - level[:, None])

    # A level that is known to within a log variance v has e^(v/2) times its likeliest rate as its mean.
    mean, clumps = np.zeros((2, *depth.shape), np.float32)
    others = seen[..., None] - own_seen
    np.divide(typical * others, prior_errors + np.maximum(expected[..., None] - own_expected, 0), out=mean[kinds])
    mean[kinds] *= np.exp(doubt / 2)[:, None]
    spread += (1 + strand_dispersion) / others + together * np.expm1(doubt)[:, None]
    np.add(spread * mean[kinds], clumping, out=clumps[kinds])
    of_all = Expected(np.moveaxis(mean, 0, -1), np.moveaxis(clumps, 0, -1), _library_doubt(run))
    return Pool(errors, level, is_bad, is_plain, of_all)


def _is_plain(
    count: np.ndarray, typical: np.ndarray, background: np.ndarray, clumping: np.ndarray, dispersion: np.ndarray
) -> np.ndarray:
    """By site, whether the libraries that stand out from all the others hold little of its count."""
    seen, due = count @ background, typical @ background
    site, sample = np.nonzero(count * background > OUTLIER_Z**2 / 4)
    count, typical = count[site, sample], typical[site, sample]
    mean = typical * (seen[site] - count + 1) / np.maximum(due[site] - typical + 1, 1)
    variance = mean * (1 + clumping[site, sample] + mean * dispersion[site, sample])
    far_out = count * (count > mean + OUTLIER_Z * np.sqrt(variance) + OUTLIER_Z**2 / 4)
    return np.bincount(site, far_out, len(seen)) <= OUTLIERS_SHARE * seen


def _library_doubt(run: RunWide) -> np.ndarray:
    """By sample, the relative standard error of its library's factors: the libraries' spread, less what was learnt."""
    log_rate, seen = np.log(run.usual_rate[run.errors_seen > 0]), run.errors_seen[run.errors_seen > 0]
    # Factors that rest on few errors were drawn together, and so hide part of the spread.
    squares = (log_rate - log_rate.sum() / max(len(log_rate), 1)) ** 2 + 1 / (LIBRARY_SD**-2 + seen)
    squares = squares.sum() + LIBRARY_PRIOR_SAMPLES * LIBRARY_SD**2
    # The libraries' mean is no surer than their number allows.
    variance = squares / (len(log_rate) + LIBRARY_PRIOR_SAMPLES - 1) * (1 + 1 / max(len(log_rate), 1))
    return (1 / variance + run.errors_seen) ** -0.5
