"""From a list's counts in every sample to a verdict that no single site can give."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from lowvaf.calling.power import DETECTION_RATE
from lowvaf.patients.pooled import (
    TINY,
    Observations,
    PooledTest,
    Shared,
    WeightedSum,
    best_vaf,
    estimate_vaf,
    least_vaf,
)

ALPHA = 0.0075
"""Most of the 1% of negatives that may be detected. The rest is left for clones too faint to stand out."""
ALPHA_WITHOUT_STRONGEST = 0.1
LONG_LIST = 10
OUTLIER_RATIO, OUTLIER_P = 5, 0.01
"""A variant stands far above the rest if five times their fraction gives its count this seldom in a whole list."""
OUTLIER_ROUNDS = 4
BIAS_SD = 0.15
"""How far the model's expected errors may be off over a whole list, before any other sample is looked at."""
INFLATION_PRIOR_SAMPLES = 20
RARE, CLUMPING_PRIOR_ERRORS = 0.1, 2
PLAIN_ERROR_RATIO, DOUBT_OF_UNLISTED = 30, 0.2
"""Of a patient alone, the other sites tell the errors of the listed ones to within this share."""
HIGHEST_LEVEL, DOUBT_OF_CLEANEST = 5, 0.5
"""Errors that nothing has measured are at most this many times the usual ones, give or take this share."""
MAX_Z = 3.5
"""Another sample may truly show the list, so none counts for more than this in what the others teach."""


def far_above_the_rest(data: Observations) -> np.ndarray:
    """By sample and variant, the few that look like a blood clone or an early PCR error and not like the tumour.

    The others' fraction is taken with each count cut to its own bound, so that two clones do not hide each other.
    More such variants than blood could explain are a subclone of the tumour, and then none is marked.
    """
    count, errors, exposure = (values.sum(axis=2) for values in (data.count, data.errors, data.exposure))
    overdispersion = np.einsum("sve,sve->sv", data.errors, data.clumping)
    variants = np.maximum(np.count_nonzero(exposure, axis=1), 1)[:, None]
    z = -ndtri(OUTLIER_P / variants).astype(errors.dtype)
    most = _quantile(errors, overdispersion, 0.0, z)
    above = (count > most) & (exposure > 0)
    rows = np.flatnonzero(above.any(axis=1))
    count, errors, exposure, overdispersion, z, most = (
        values[rows] for values in (count, errors, exposure, overdispersion, z, most)
    )
    weights = exposure / (errors + overdispersion + exposure / (exposure.mean(axis=1, keepdims=True) + TINY) + TINY)
    information = weights * exposure
    information = information.sum(axis=1, keepdims=True) - information + TINY
    for _ in range(OUTLIER_ROUNDS):
        excess = weights * (np.minimum(count, most) - errors)
        rest = np.maximum(excess.sum(axis=1, keepdims=True) - excess, 0) / information
        most = _quantile(errors, overdispersion, OUTLIER_RATIO * np.minimum(rest, 1) * exposure, z)
    above[rows] &= count > most
    allowed = np.minimum(3 + variants // 200, np.maximum(variants // 5, variants > 2))
    return above & (above.sum(axis=1, keepdims=True) <= allowed)


def _quantile(errors: np.ndarray, overdispersion: np.ndarray, tumor: np.ndarray | float, z: np.ndarray) -> np.ndarray:
    """Cornish and Fisher's, of a count."""
    mean = errors + tumor
    return mean + z * np.sqrt(mean + overdispersion) + (z**2 - 1) / 6 * (1 + 2 * overdispersion / (errors + TINY))


def with_clumping_seen(data: Observations, others: np.ndarray) -> Observations:
    """A model that has seen few errors allows for their coming in clumps, as PCR duplicates do.

    Where errors are rare, the variance over the mean, less 1, is the sum of y(y - 1) over that of y. If the other
    samples show less than the model allows, that is used.
    """
    is_rare = (data.errors < RARE) & (data.exposure > 0)
    counted = is_rare & others[:, None, None]
    count, errors = data.count * counted, data.errors * counted
    allowed = (errors * data.clumping).sum() / (errors.sum() + TINY) + TINY
    seen = ((count * count).sum() - count.sum() + CLUMPING_PRIOR_ERRORS * allowed) / (
        count.sum() + CLUMPING_PRIOR_ERRORS
    )
    return replace(data, clumping=data.clumping * (1 - is_rare * (1 - seen / allowed))) if seen < allowed else data


def error_level(data: Observations) -> float:
    """Errors seen over errors expected, at sites that are on no list. Counts that may be variants stay out."""
    data = data.without((data.count > PLAIN_ERROR_RATIO * (data.errors + 0.5)).any(axis=2))
    weights = data.exposure.astype(bool) / (1 + data.clumping)
    return float(((weights * data.count).sum() + 1) / ((weights * data.errors).sum() + 1))


def level_of_cleanest(data: Observations) -> float:
    """The same where only the list was counted. Its cleanest sample has errors and perhaps a tumour, but no less."""
    weights = data.exposure.astype(bool) / (1 + data.clumping)
    seen, due = ((weights * values).sum(axis=(1, 2)) for values in (data.count, data.errors))
    return float(np.min((seen + 2 * np.sqrt(seen + 1)) / (due + TINY), initial=HIGHEST_LEVEL))


def calibrated(total: WeightedSum, doubt: np.ndarray, others: np.ndarray) -> tuple[float, Shared]:
    """What the `others` show over the whole list: a factor on the expected errors, and how those scatter.

    `doubt` is the relative standard error of each library's own level, as far as the model knows it.
    """
    observed, (mean, variance, third) = total.observed[others], total.errors[:, others] + TINY
    variance = variance + (doubt[others] * mean) ** 2
    precision = (mean**2 / variance).sum() + BIAS_SD**-2
    bias = 1.0
    for _ in range(3):
        z = np.clip((observed - bias * mean) / np.sqrt(variance), -MAX_Z, MAX_Z)
        bias += ((z * mean / np.sqrt(variance)).sum() + (1 - bias) * BIAS_SD**-2) / precision
    # A skewed sum of few errors has a wild square, and so tells little of the scatter.
    weight = 1 / (1 + third**2 / variance**3)
    inflation = max(float(weight @ z**2 + INFLATION_PRIOR_SAMPLES) / (weight.sum() + INFLATION_PRIOR_SAMPLES), 1)
    return float(bias), Shared(inflation, np.sqrt(1 / precision + inflation * doubt**2))


def verdicts(data: Observations, shared: Shared, in_phase: np.ndarray) -> dict[str, np.ndarray]:
    """By sample: `p_value`, the `strongest` variant, the p-value without it, and whether the list is `detected`.

    A variant that is `in_phase` stands for two or more sites on one fragment, and so is never the one to take away.
    """
    weights = data.weights(data.near_limit())
    support = np.einsum("sve,sve->sv", weights, data.count - data.errors)
    shown = data.count.sum(axis=2, where=data.exposure > 0)
    strongest = np.where((shown > 0) & ~in_phase, support, -np.inf).argmax(axis=1)
    is_strongest = (np.arange(len(in_phase)) == strongest[:, None]) & (shown > 0) & ~in_phase
    p_value = PooledTest.of(data, weights, shared, ALPHA).p_value
    rest = PooledTest.of(data, weights * ~is_strongest[..., None], shared, ALPHA).p_value
    return {
        "p_value": p_value,
        "strongest": np.where(is_strongest.any(axis=1), strongest, -1),
        "p_without_strongest": rest,
        "detected": (p_value < ALPHA) & (rest < _alpha_of_rest(data)) & (shown.sum(axis=1) > 1),
    }


def _alpha_of_rest(data: Observations) -> np.ndarray:
    """Of two variants neither can be told to stand far above the rest, so each must then be clear."""
    return np.where(data.exposure.any(axis=2).sum(axis=1) > 2, ALPHA_WITHOUT_STRONGEST, ALPHA)


def detection_limits(data: Observations, shared: Shared, in_phase: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """The fraction that each sample would have had detected 95% of the time: the highest that any condition needs."""
    weights = data.weights(data.near_limit())
    information = (weights * data.exposure).sum(axis=2) * ~in_phase
    is_best = (np.arange(len(in_phase)) == information.argmax(axis=1)[:, None]) & ~in_phase
    variants = np.count_nonzero(data.exposure.any(axis=2), axis=1)
    # Of two variants each must be clear, and then so is their sum.
    in_whole = is_best | (variants != 2)[:, None]
    whole = PooledTest.of(data, weights * in_whole[..., None], shared, ALPHA).power(copies)
    rest = PooledTest.of(data, weights * ~is_best[..., None], shared, _alpha_of_rest(data)).power(copies)
    # Of the molecules in the tube, those that are read at least once.
    molecules = data.exposure.sum(axis=2, dtype=float) * (-np.expm1(-copies - TINY) / (copies + TINY))[:, None]

    def two_sites(vaf: np.ndarray) -> np.ndarray:
        mean = vaf[:, None] * molecules
        none = np.exp(-mean.sum(axis=1, keepdims=True))
        only = np.where(in_phase, mean * none, np.exp(mean - mean.sum(axis=1, keepdims=True)) - none)
        return 1 - none[:, 0] - only.sum(axis=1)

    # The two sums of a long list fail together about half the time. Those of a short one fail apart.
    apart = np.where(variants < LONG_LIST, 1, 0.5)

    def chance(vaf: np.ndarray) -> np.ndarray:
        lower, higher = np.sort([whole(vaf), rest(vaf)], axis=0)
        return np.minimum(lower * (1 - apart * (1 - higher)), two_sites(vaf))

    return least_vaf(chance, DETECTION_RATE)


def measurements(
    data: Observations,
    shared: Shared,
    in_phase: np.ndarray,
    relative: np.ndarray,
    copies: np.ndarray,
    strongest: np.ndarray,
) -> dict[str, np.ndarray]:
    """By sample: the fraction with its interval, the fraction without the `strongest` variant, and the limit."""
    vaf, low, high = estimate_vaf(data, relative, shared, copies)
    rest = data.without(np.arange(len(in_phase)) == strongest[:, None])
    columns = {"vaf": vaf, "vaf_low": low, "vaf_high": high, "lod": detection_limits(data, shared, in_phase, copies)}
    return columns | {"vaf_without_strongest": best_vaf(rest)[0]}
