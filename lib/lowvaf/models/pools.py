"""Pools of other samples' reads, and the two distributions that Rabadan et al. (2018) derive from one."""

import numpy as np
from numpy.typing import ArrayLike

from lowvaf.models.tails import log_beta_binomial_tail, log_nb_tail

CARRIER_VAF = 0.2
"""A sample at this allele fraction is a carrier beyond doubt."""
MIN_POOLED = 30
"""A pool of fewer fragments says next to nothing about the error rate."""
WORST_ERRORS, WORST_POOLED = 10, 100
"""The pool that stands in for such a one: no error rate is much above 10%."""


def or_worst_case(errors: np.ndarray, pooled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Replace pools that are all but empty, so that an allele which every sample carries is still called."""
    thin = pooled < MIN_POOLED
    return np.where(thin, WORST_ERRORS, errors), np.where(thin, WORST_POOLED, pooled)


def rate_and_dispersion(errors: np.ndarray, pooled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of a pool's error rate under a uniform prior, and about its relative variance."""
    return (errors + 1) / (pooled + 2), 1 / (errors + 1)


def log_pool_tail(
    count: ArrayLike, depth: ArrayLike, errors: ArrayLike, pooled: ArrayLike, distribution: str = "beta_binomial"
) -> np.ndarray:
    """log P(count or more errors in `depth` fragments), given `errors` in a pool of `pooled`: equation 1 or 2."""
    if distribution == "beta_binomial":
        return log_beta_binomial_tail(count, depth, errors, pooled)
    size = np.add(errors, 1.0)
    return log_nb_tail(count, size, np.divide(size * depth, pooled))


def quantiles(values: np.ndarray, members: np.ndarray, *levels: float) -> np.ndarray:
    """Quantiles of each row's members, by level and row: `np.nanquantile` without its Python loop over rows."""
    ordered = np.sort(np.where(members, values, np.inf), axis=1)
    ordered[np.isinf(ordered)] = 0
    place = np.multiply.outer(levels, np.maximum(members.sum(axis=1) - 1, 0))
    rows = np.arange(len(values))
    below, above = ordered[rows, np.floor(place).astype(int)], ordered[rows, np.ceil(place).astype(int)]
    return below + (above - below) * (place % 1)
