"""The likelihoods of a site's errors and of one cell's counts. A `Triple` holds a value for each kind of evidence."""

import math

from lowvaf.compiled import kernel

Triple = tuple[float, float, float]


TAIL_START = 2.5
"""Standard deviations at which the normal prior of a site's log rate gives way to an exponential tail."""
ALLELE_IMBALANCE = 0.02
"""Squared relative spread of a real allele's fraction between kinds of evidence."""
MAX_SHAPE = 1e6
NEWTON_STEPS = 40
NEWTON_TOLERANCE = 0.02
"""Of the last step, which leaves an error of about its square."""


@kernel
def site_level(
    seen: Triple, expected: Triple, strand_shape: float, site_variance: float, level: float
) -> tuple[float, float]:
    """The mode of `site_log_density`, sought from `level`, and the curvature there."""
    edge = TAIL_START * math.sqrt(site_variance)
    curvature, longest = 1.0, 2.0
    for _ in range(NEWTON_STEPS):
        curvature = edge / max(abs(level), edge) / site_variance
        slope = -level * curvature
        factor = math.exp(level)
        for e in range(3):
            share = expected[e] * factor / (strand_shape + expected[e] * factor)
            slope += seen[e] - (strand_shape + seen[e]) * share
            curvature += (strand_shape + seen[e]) * share * (1 - share)
        step = min(max(slope / curvature, -longest), longest)
        level += step
        longest *= 0.9
        if abs(step) < NEWTON_TOLERANCE:
            break
    return level, curvature


@kernel
def site_log_density(seen: Triple, expected: Triple, strand_shape: float, site_variance: float, level: float) -> float:
    """Log prior times likelihood of a site's level, with each strand's own gamma factor integrated out."""
    z = abs(level) / math.sqrt(site_variance)
    result = -z * z / 2 if z < TAIL_START else TAIL_START * (TAIL_START / 2 - z)
    factor = math.exp(level)
    for e in range(3):
        result += seen[e] * level - (strand_shape + seen[e]) * math.log1p(expected[e] * factor / strand_shape)
    return result


@kernel
def _log_gamma_area(shape: float) -> float:
    """The log integral of exp(shape * (1 + w - e^w)) over w."""
    return math.lgamma(shape) + shape - shape * math.log(shape)


@kernel
def log_counts(alt: Triple, mean: Triple, own: Triple, shared: float) -> float:
    """Log probability of Poisson counts, but for their factorials.

    Each mean is multiplied by a gamma factor of its own, of variance `own`, and all by one of variance `shared`.
    The first are integrated exactly and the last by Laplace's method, with a gamma in place of the normal curve.
    """
    shape = 1 / (shared + 1 / MAX_SHAPE)
    shapes = (1 / (own[0] + 1 / MAX_SHAPE), 1 / (own[1] + 1 / MAX_SHAPE), 1 / (own[2] + 1 / MAX_SHAPE))
    factor = (shape + alt[0] + alt[1] + alt[2]) / (shape + mean[0] + mean[1] + mean[2])
    curvature, longest = shape, 2.0
    for _ in range(NEWTON_STEPS):
        slope, curvature = shape * (1 - factor), shape * factor
        for e in range(3):
            share = mean[e] * factor / (shapes[e] + mean[e] * factor)
            slope += alt[e] - (shapes[e] + alt[e]) * share
            curvature += (shapes[e] + alt[e]) * share * (1 - share)
        step = min(max(slope / curvature, -longest), longest)
        factor *= math.exp(step)
        longest *= 0.9
        if abs(step) < NEWTON_TOLERANCE:
            break
    result = shape * (1 + math.log(factor) - factor) - _log_gamma_area(shape) + _log_gamma_area(curvature)
    for e in range(3):
        ratio = mean[e] * factor / shapes[e]
        if alt[e] > 0:
            result += math.lgamma(shapes[e] + alt[e]) - math.lgamma(shapes[e]) + alt[e] * math.log(ratio)
        if ratio > 0:
            result -= (shapes[e] + alt[e]) * math.log1p(ratio)
    return result


@kernel
def _scatter(errors: float, own: float, added: float) -> float:
    """The variance, beyond Poisson's, that one kind of evidence does not share with the others."""
    return own * errors * errors + ALLELE_IMBALANCE * added * added


@kernel
def estimate_fraction(
    alt: Triple, errors: Triple, own: Triple, shared: float, depth: Triple, guess: float
) -> tuple[float, float]:
    """The allele fraction beyond the errors, and its standard error, by least squares with the variances of `guess`."""
    signal = information = overlap = common = common_signal = 0.0
    for e in range(3):
        if errors[e] > 0:
            precision = 1 / (errors[e] + depth[e] * guess + _scatter(errors[e], own[e], depth[e] * guess))
            signal += depth[e] * (alt[e] - errors[e]) * precision
            information += depth[e] * depth[e] * precision
            overlap += depth[e] * errors[e] * precision
            common += errors[e] * errors[e] * precision
            common_signal += errors[e] * (alt[e] - errors[e]) * precision
    # Sherman and Morrison's formula, for the factor that all evidence shares.
    explained = overlap * shared / (1 + shared * common)
    information -= explained * overlap
    return (signal - explained * common_signal) / information, 1 / math.sqrt(information)


@kernel
def fit_excess(alt: Triple, errors: Triple, own: Triple, shared: float, depth: Triple) -> tuple[float, float, float]:
    """Explain counts as errors plus one fraction of `depth`: the log likelihood, the fraction, its standard error."""
    total = errors[0] + errors[1] + errors[2]
    fragments = depth[0] + depth[1] + depth[2]
    fraction = max(alt[0] + alt[1] + alt[2] - total, 1.0) / fragments
    spread = fraction
    for _ in range(3):
        fraction, spread = estimate_fraction(alt, errors, own, shared, depth, fraction)
        fraction = max(fraction, 0.5 * spread)
    added = (depth[0] * fraction, depth[1] * fraction, depth[2] * fraction)
    mean = (errors[0] + added[0], errors[1] + added[1], errors[2] + added[2])
    diluted = (
        _scatter(errors[0], own[0], added[0]) / (mean[0] ** 2 + 1e-300),
        _scatter(errors[1], own[1], added[1]) / (mean[1] ** 2 + 1e-300),
        _scatter(errors[2], own[2], added[2]) / (mean[2] ** 2 + 1e-300),
    )
    return log_counts(alt, mean, diluted, shared * (total / (total + fragments * fraction)) ** 2), fraction, spread
