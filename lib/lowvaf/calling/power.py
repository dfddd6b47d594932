"""What a sample could have shown: power and detection limits, for any method, through `Model.score`.

Each function takes observations as two index arrays, `site` and `column`.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from lowvaf.calling.context import CallingContext, is_detected
from lowvaf.models.base import Fit, Model
from lowvaf.models.sites import total

POWER_PERCENTILE = 0.01
"""There is power if a count this unlucky would still pass."""
GERMLINE_SIGMA = 0.1
"""Dispersion of a heterozygote's count around half the depth."""
DETECTION_RATE = 0.95
GENOMES_PER_NG = 300
MIN_MOLECULES = 3
"""A fraction that puts this many molecules in the tube, on average, puts in at least one 95% of the time."""
OBSERVATIONS_AT_ONCE = 100_000


def scores_at(fit: Fit, model: Model, site: np.ndarray, column: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The qval and log_p, as two rows, that `count` alternate fragments would get in each observation.

    The fragments that error explains fall on the evidence that errors fall on; the rest follow the depth.
    """
    scores = np.empty((2, len(site)))
    for start in range(0, len(site), OBSERVATIONS_AT_ONCE):
        block = slice(start, start + OBSERVATIONS_AT_ONCE)
        observations = site[block], column[block]
        null, depth = fit.null[observations], fit.sites.depth[observations]
        whole_depth = total(depth)
        errors = np.minimum(np.nan_to_num(fit.error_rate[observations]) * whole_depth, count[block])
        spread = depth * ((count[block] - errors) / np.maximum(whole_depth, 1))[:, None]
        spread += errors[:, None] * np.nan_to_num(model.error_shares(null, depth))
        alt = np.diff(np.rint(spread.cumsum(axis=1)), axis=1, prepend=0)
        scores[:, block] = model.score(null, np.minimum(alt, depth).astype(depth.dtype), depth)
    return scores


def would_pass(
    fit: Fit, context: CallingContext, site: np.ndarray, column: np.ndarray, count: np.ndarray, known: bool
) -> np.ndarray:
    """Whether these counts would be called or, if the allele is `known` beforehand, shown."""
    qval, log_p = scores_at(fit, context.model, site, column, count)
    return is_detected(qval, log_p, count, context.min_qval) if known else (count > 0) & (qval >= context.min_qval)


def has_power(
    fit: Fit, context: CallingContext, site: np.ndarray, column: np.ndarray, vaf: np.ndarray, known: bool = False
) -> np.ndarray:
    """Whether a variant at `vaf` would pass in each observation 99 times in 100. A vaf of NaN stands for germline."""
    count = unlucky_count(total(fit.sites.depth[site, column]), vaf)
    enough_molecules = np.nan_to_num(vaf, nan=0.5) >= molecule_limits(fit, context)[column]
    return enough_molecules & would_pass(fit, context, site, column, count, known)


def unlucky_count(depth: np.ndarray, vaf: np.ndarray) -> np.ndarray:
    """The first percentile of a variant's count: binomial at `vaf`, or negative binomial where that is NaN."""
    count = np.empty(len(depth), np.int64)
    germline = np.isnan(vaf)
    depths, place = np.unique(depth[germline], return_inverse=True)
    success = 1 / (1 + GERMLINE_SIGMA * depths / 2)
    count[germline] = _least(
        lambda rows, k: special.betainc(1 / GERMLINE_SIGMA, k + 1, success[rows]) >= POWER_PERCENTILE,
        start=depths // 6,
        most=depths,
    )[place]
    # A complex number holds the pair, so that each distinct one is worked out once.
    pairs, place = np.unique(depth[~germline] + 1j * vaf[~germline], return_inverse=True)
    n, p = pairs.real.astype(np.int64), pairs.imag
    count[~germline] = _least(
        lambda rows, k: special.bdtr(k, n[rows], p[rows]) >= POWER_PERCENTILE, start=(n * p).astype(np.int64), most=n
    )[place]
    return count


def molecule_limits(fit: Fit, context: CallingContext) -> np.ndarray:
    """For each sample, the least fraction that its input DNA could hold: 0 if not given, and none if it failed."""
    sheet = context.sheet_of(fit)
    limits = np.nan_to_num(MIN_MOLECULES / (GENOMES_PER_NG * sheet["input_ng"].to_numpy(float)))
    return np.where(sheet.index.isin(context.failed), np.inf, limits)


def least_counts(fit: Fit, context: CallingContext, site: np.ndarray, column: np.ndarray, known: bool) -> np.ndarray:
    """The fewest alternate fragments that would pass in each observation; its depth + 1 if no count would."""
    depth = total(fit.sites.depth[site, column])
    errors = depth * np.nan_to_num(fit.error_rate[site, column])
    return _least(
        lambda rows, k: would_pass(fit, context, site[rows], column[rows], k, known),
        start=np.ceil(errors + 4 * np.sqrt(errors) + 2).astype(np.int64),
        most=depth,
    )


def detection_limits(fit: Fit, context: CallingContext) -> np.ndarray:
    """The smallest fraction called 95% of the time, by site and sample; NaN where none would be."""
    site, column = np.indices(fit.qval.shape).reshape(2, -1)
    return observation_limits(fit, context, site, column).reshape(fit.qval.shape)


def observation_limits(
    fit: Fit,
    context: CallingContext,
    site: np.ndarray,
    column: np.ndarray,
    known: bool = False,
) -> np.ndarray:
    """The detection limit of some observations: the fraction that, with the errors, reaches the least passing count."""
    limits = np.full(len(site), np.nan)
    depth, rate = total(fit.sites.depth[site, column]), fit.error_rate[site, column]
    fitted = (depth > 0) & ~np.isnan(rate)
    site, column, depth, rate = site[fitted], column[fitted], depth[fitted], rate[fitted]
    errors = depth * rate
    needed = least_counts(fit, context, site, column, known)
    # Errors count toward the threshold, but they vary more than a binomial does. Thinning both counts by the
    # ratio of the variances allows for that; and they can never take away from what the variant gives alone.
    thinning = 1 + np.nan_to_num(fit.dispersion[site, column]) * errors**2 / needed
    with_errors = special.betaincinv(needed / thinning, (depth - needed + 1) / thinning, DETECTION_RATE)
    limit = (with_errors - rate) / np.maximum(1 - rate, np.finfo(float).tiny)
    wide = thinning > 1.05
    limit[wide] = np.minimum(limit[wide], special.betaincinv(needed[wide], (depth - needed + 1)[wide], DETECTION_RATE))
    limit = np.maximum(limit, molecule_limits(fit, context)[column])
    limits[fitted] = np.where((needed <= depth) & (limit <= 1), limit, np.nan)
    return limits


def _least(holds: Callable[[np.ndarray, np.ndarray], np.ndarray], start: np.ndarray, most: np.ndarray) -> np.ndarray:
    """For each row, the least k from 0 to `most` of which `holds(rows, k)` is true, else `most` + 1.

    It doubles from `start` until it has a bracket, then halves that.
    """
    low, high = np.zeros(len(most), np.int64), most.astype(np.int64) + 1
    rows, trial = np.arange(len(most)), np.minimum(start, most)
    while len(rows):
        held = holds(rows, trial)
        high[rows[held]] = trial[held]
        low[rows[~held]] = trial[~held] + 1
        rows = rows[low[rows] < high[rows]]
        trial = np.minimum((low[rows] + high[rows]) // 2, 2 * low[rows] + start[rows] * (low[rows] == 0))
    return low
