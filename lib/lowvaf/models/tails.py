"""Inclusive upper tails, P(Y >= y), as natural logs: exact from 1 to far below the smallest float.

The functions on arrays broadcast their arguments. Those on single numbers are for other kernels.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from lowvaf.compiled import kernel

RELATIVE_TOLERANCE = 1e-14
STIRLING_FROM = 15.0
"""From here on the series in `log_rising` is exact to 1e-13."""


def log_nb_tail(count: ArrayLike, size: ArrayLike, mean: ArrayLike) -> np.ndarray:
    """The tail of a negative binomial of variance mean + mean^2 / size. NaN parameters give 0.

    >>> float(np.exp(log_nb_tail(3, 1, 1)).round(6))
    0.125
    """
    shape, columns = _flattened(count, size, mean)
    return _nb_tails(*columns).reshape(shape)


def log_beta_binomial_tail(count: ArrayLike, depth: ArrayLike, errors: ArrayLike, pooled: ArrayLike) -> np.ndarray:
    """The tail of BetaBinomial(depth, 1 + errors, 1 + pooled - errors), for whole numbers. NaN parameters give 0.

    >>> float(np.exp(log_beta_binomial_tail(3, 9, 0, 0)).round(6))
    0.7
    """
    shape, columns = _flattened(count, depth, errors, pooled)
    return _beta_binomial_tails(*columns).reshape(shape)


def _flattened(*arguments: ArrayLike) -> tuple[tuple[int, ...], list[np.ndarray]]:
    """Fresh vectors of floats, so that each kernel is compiled for one type only."""
    arrays = np.broadcast_arrays(*arguments)
    return arrays[0].shape, [np.array(array, dtype=np.float64, order="C").ravel() for array in arrays]


@kernel
def _nb_tails(count: np.ndarray, size: np.ndarray, mean: np.ndarray) -> np.ndarray:
    for observation in range(len(count)):
        count[observation] = nb_tail(count[observation], size[observation], mean[observation])
    return count


@kernel
def _beta_binomial_tails(count: np.ndarray, depth: np.ndarray, errors: np.ndarray, pooled: np.ndarray) -> np.ndarray:
    for observation in range(len(count)):
        count[observation] = beta_binomial_tail(
            count[observation], depth[observation], errors[observation], pooled[observation]
        )
    return count


@kernel
def log_rising(start: float, steps: float) -> float:
    """log Gamma(start + steps) - log Gamma(start), without the digits that subtracting them loses."""
    end = start + steps
    if start < STIRLING_FROM or end < STIRLING_FROM:
        return math.lgamma(end) - math.lgamma(start)
    leading = (start - 0.5) * math.log1p(steps / start) + steps * (math.log(end) - 1)
    return leading + _stirling_remainder(end) - _stirling_remainder(start)


@kernel
def _stirling_remainder(x: float) -> float:
    inverse = 1 / x
    square = inverse * inverse
    return inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680)))


@kernel
def nb_log_pmf(count: float, size: float, mean: float) -> float:
    log_ways = log_rising(size, count) - math.lgamma(count + 1)
    return log_ways - size * math.log1p(mean / size) - count * math.log1p(size / mean)


@kernel
def nb_tail(count: float, size: float, mean: float) -> float:
    """The log of the incomplete beta function I_x(count, size) at x = mean / (mean + size)."""
    if count <= 0 or math.isnan(size + mean):
        return 0.0
    if mean <= 0:
        return -math.inf
    x = mean / (mean + size)
    log_term = nb_log_pmf(count, size, mean)
    if x * (count + size + 2) < count + 1:
        return log_term + math.log(_beta_fraction(count, size, x))
    return math.log1p(-math.exp(log_term) * count / size * _beta_fraction(size, count, size / (mean + size)))


@kernel
def _beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of I_x(a, b) (DLMF 8.17.22), by Lentz's method. It needs x < (a + 1) / (a + b + 2)."""
    upper = 1.0
    lower = value = 1 / (1 - (a + b) * x / (a + 1))
    m, change = 0.0, 0.0
    while abs(change - 1) > RELATIVE_TOLERANCE:
        m += 1
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        lower, upper = 1 / (1 + even * lower), 1 + even / upper
        value *= lower * upper
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        lower, upper = 1 / (1 + odd * lower), 1 + odd / upper
        change = lower * upper
        value *= change
    return value


@kernel
def beta_binomial_tail(count: float, depth: float, errors: float, pooled: float) -> float:
    """The log tail of equation 1 of Rabadan et al. (2018), through the hypergeometric tail that equals it.

    Y >= count says that the count-th smallest of `depth` uniform draws lies below the (errors + 1)-th smallest of
    pooled + 1 others: that is, the first count + errors of them all hold at least `count` of the former.
    This sum has at most errors + 1 terms, where the beta-binomial's own can have millions.
    """
    if count <= 0 or math.isnan(errors + pooled):
        return 0.0
    if count > depth:
        return -math.inf
    # The 2 x 2 table has rows (a, b) and (c, d); its tail grows along the diagonal a, d.
    a, b, c, d = count, depth - count, errors, pooled + 1 - errors
    log_term = _log_choose(a + b, a) + _log_choose(c + d, c) - _log_choose(a + b + c + d, a + c)
    if a * d >= b * c:
        return log_term + math.log1p(_further_tables(a, b, c, d))
    return math.log1p(-math.exp(log_term) * _further_tables(b, a, d, c))


@kernel
def _log_choose(n: float, k: float) -> float:
    k = min(k, n - k)
    return log_rising(n - k + 1, k) - math.lgamma(k + 1)


@kernel
def _further_tables(a: float, b: float, c: float, d: float) -> float:
    """The probability of the tables with the same margins and a larger `a`, over that of this one."""
    term, total = 1.0, 0.0
    while term > RELATIVE_TOLERANCE * total:
        a, d = a + 1, d + 1
        term *= b * c / (a * d)
        b, c = b - 1, c - 1
        total += term
    return total
