"""One test of one allele fraction f over many variants, in many samples at once.

A count y, of one variant and one kind of evidence, is errors plus the tumour's fragments:

    errors ~ NegativeBinomial(mean m, shape k)        tumour ~ Poisson(f * s)

where s is the depth times the variant's fraction in the tumour over the mean of those fractions. The log likelihood
ratio of f against 0 is, but for a constant, a weighted sum of the counts:

    T = sum of w * y,    w = log(1 + k / m) - log(1 + k / (m + f * s))

A fragment thus counts for much where errors are rare. The test takes f near the detection limit, where its power
matters. T's first three cumulants are sums too, and its tails are those of the gamma distribution that has them.
Where errors are few, the tail that decides is worked out exactly.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaincc, gammainccinv

LEAST_VAF = 1e-10
BISECTIONS = 16
HETEROGENEITY, HETEROGENEITY_PRECISION = 0.25, 4.0
"""The squared relative spread of the variants' fractions around what the list predicts: its prior mean and weight."""
FEW_ERRORS, GRID, LARGEST_CLUMP, LEAST_EXACT_P = 20, 2048, 12, 1e-9
"""An exact tail is worked out under so many errors, with the weights rounded to a grid, down to this p-value."""
NEGLECTED_SHARE = 1e-3
"""Of the errors, which may come in larger clumps than an exact tail takes in."""
TINY = 1e-30


@dataclass(frozen=True)
class Observations:
    """Arrays are by sample, variant and kind of evidence. A variant with no `exposure` is left out."""

    count: np.ndarray
    errors: np.ndarray
    """m."""
    clumping: np.ndarray
    """m / k, which is the errors' variance over their mean, less 1."""
    exposure: np.ndarray
    """s."""

    def of_samples(self, rows: np.ndarray) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))

    def without(self, left_out: np.ndarray) -> Self:
        """Leave out variants, by a mask of variants, or of samples and variants."""
        return replace(self, exposure=self.exposure * ~left_out[..., None])

    def weights(self, vaf: np.ndarray) -> np.ndarray:
        """w, at a fraction for each sample."""
        added = vaf[:, None, None].astype(self.errors.dtype) * self.exposure
        return np.log1p(added / (self.errors + self.clumping * (self.errors + added) + TINY))

    def near_limit(self) -> np.ndarray:
        """Roughly each sample's detection limit: four fragments, plus four standard errors."""
        vaf = 4 / (_sum(self.exposure) + TINY)
        variance = self.errors * (1 + self.clumping) + vaf[:, None, None].astype(self.errors.dtype) * self.exposure
        return np.minimum(vaf + 4 / np.sqrt(_sum(self.exposure / (variance + TINY), self.exposure) + TINY), 1)


@dataclass(frozen=True)
class Shared:
    """What a list's sites have in common, which no sum over them averages away."""

    inflation: float = 1.0
    """Multiplies the variance of the errors."""
    uncertainty: np.ndarray | float = 0.0
    """The relative standard error of each sample's expected errors."""


@dataclass(frozen=True)
class WeightedSum:
    """T in each sample, with the cumulants of its two parts, by order and sample."""

    observed: np.ndarray
    errors: np.ndarray
    tumor: np.ndarray
    """For each unit of f."""
    step: np.ndarray
    """What one more error adds to T. A tail starts half a step early, since T is discrete."""

    @classmethod
    def of(cls, data: Observations, weights: np.ndarray) -> Self:
        """A negative binomial's cumulants are m, m(1 + m/k) and m(1 + m/k)(1 + 2m/k). A Poisson's are all its mean."""
        powers = weights, weights**2, weights**2 * weights
        variance = data.errors * (1 + data.clumping)
        cumulants = data.errors, variance, variance * (1 + 2 * data.clumping)
        return cls(
            _sum(weights, data.count),
            np.array([_sum(power, cumulant) for power, cumulant in zip(powers, cumulants, strict=True)]),
            np.array([_sum(power, data.exposure) for power in powers]),
            _sum(powers[2], data.errors) / (_sum(powers[1], data.errors) + TINY),
        )

    def with_more_errors(self, factor: float) -> Self:
        return replace(self, errors=self.errors * factor)

    def widened(self, shared: Shared) -> Self:
        mean, variance, third = self.errors
        variance, third, squared = shared.inflation * variance, shared.inflation**2 * third, shared.uncertainty**2
        # The cumulants of errors that one gamma factor multiplies.
        third = third + squared * mean * (3 * variance + 2 * squared * mean**2)
        return replace(self, errors=np.array([mean, variance + squared * mean**2, third]))

    def copied(self, copies: np.ndarray | float) -> Self:
        """`copies` is the mean number of fragments that each molecule of the input gives, as a Poisson count."""
        clumps = np.broadcast_arrays(np.ones_like(self.step), 1 + copies, 1 + 3 * copies + copies**2)
        return replace(self, tumor=self.tumor * clumps)

    def tail(self, value: np.ndarray, vaf: np.ndarray | float = 0.0, spread: np.ndarray | float = 0.0) -> np.ndarray:
        """P(T > value) at a fraction. `spread` is a further squared relative error of the tumour's part."""
        mean, variance, third = (own + vaf * more + TINY for own, more in zip(self.errors, self.tumor, strict=True))
        variance = variance + spread * (vaf * self.tumor[0]) ** 2
        scale = third / variance / 2
        shape = variance / scale**2
        return gammaincc(shape, np.maximum(shape + (value - mean) / scale, 0))

    def p_value(self) -> np.ndarray:
        return np.where(self.observed > 0, self.tail(self.observed - self.step / 2), 1.0)

    def threshold(self, alpha: np.ndarray | float) -> np.ndarray:
        """What T must exceed for a p-value under alpha."""
        mean, variance, third = self.errors + TINY
        scale = third / variance / 2
        return mean + scale * gammainccinv(variance / scale**2, alpha) - variance / scale + self.step / 2


class PooledTest(NamedTuple):
    """Of each sample."""

    total: WeightedSum
    p_value: np.ndarray
    threshold: np.ndarray

    @classmethod
    def of(cls, data: Observations, weights: np.ndarray, shared: Shared, alpha: np.ndarray | float) -> Self:
        plain = WeightedSum.of(data, weights)
        total = plain.widened(shared)
        p_value, threshold, (mean, variance, _) = total.p_value(), total.threshold(alpha), total.errors
        for row in np.flatnonzero(mean**2 < FEW_ERRORS * variance):
            unit = (mean[row] + 10 * np.sqrt(variance[row]) + 8 * weights[row].max()) / GRID
            steps = np.rint(weights[row] / unit).astype(int).ravel()
            clumping = (1 + data.clumping[row].ravel()) * variance[row] / plain.errors[1, row] - 1
            in_larger_clumps = (clumping / (1 + clumping)) ** LARGEST_CLUMP * data.errors[row].ravel()
            if in_larger_clumps @ steps * unit > NEGLECTED_SHARE * mean[row]:
                continue
            tail = _exact_tail(steps, data.errors[row].ravel(), np.maximum(clumping, 1e-6))
            exact = tail[min(int(steps @ data.count[row].ravel()), GRID - 1)]
            p_value[row] = exact if exact > LEAST_EXACT_P else min(p_value[row], LEAST_EXACT_P)
            threshold[row] = unit * (np.argmax(tail < np.broadcast_to(alpha, len(mean))[row]) - 0.5)
        return cls(total, p_value, threshold)

    def power(self, copies: np.ndarray | float = 0.0) -> Callable[[np.ndarray], np.ndarray]:
        """The chance of passing the threshold, as a function of the fraction."""
        return partial(self.total.copied(copies).tail, self.threshold)


def _exact_tail(steps: np.ndarray, errors: np.ndarray, clumping: np.ndarray) -> np.ndarray:
    """P(sum of steps * y >= n), for each n under GRID.

    A negative binomial y is a Poisson number of clumps, of which k q^j / j have size j, where q = m / (m + k). The sum
    is thus compound Poisson: its Fourier transform is exp(F - F(0)), F being that of the clumps' rates by their steps.
    """
    size = np.arange(1, LARGEST_CLUMP + 1)[:, None]
    rates = (
        errors / clumping * np.cumprod(np.broadcast_to(clumping / (1 + clumping), (len(size), len(steps))), 0) / size
    )
    # Half the transform is left empty, for sums that would wrap around.
    transform = np.fft.rfft(np.bincount(np.minimum(size * steps, GRID).ravel(), rates.ravel()), 2 * GRID)
    chances = np.fft.irfft(np.exp(transform - transform[0]))
    return np.clip(1 - np.r_[0, chances[: GRID - 1].cumsum()], 0, 1)


def best_vaf(data: Observations) -> tuple[np.ndarray, np.ndarray]:
    """Where T meets its mean, and T's weights: each count's exposure over its variance."""
    of_variant = data.exposure.sum(axis=2, keepdims=True)
    error_variance = data.errors * (1 + data.clumping) + TINY
    vaf, least = data.near_limit(), 1 / (_sum(data.exposure) + 1)
    for _ in range(3):
        at = np.maximum(vaf, least)[:, None, None]
        weights = data.exposure / (error_variance + at * data.exposure * (1 + HETEROGENEITY * at * of_variant))
        vaf = np.clip(_sum(weights, data.count - data.errors) / (_sum(weights, data.exposure) + TINY), 0, 1)
    return vaf, weights


def estimate_vaf(data: Observations, relative: np.ndarray, shared: Shared, copies: np.ndarray) -> np.ndarray:
    """The mean fraction of the variants and its 95% interval, as three rows.

    The interval holds every f whose two tails are both over 2.5%. Variants differ from their `relative` fractions by a
    squared relative spread phi. Weights that are unequal therefore miss the plain mean, by a variance of
    phi * f^2 * sum(excess^2), where a variant's excess is its share of the weight less its share of that mean.
    """
    vaf, weights = best_vaf(data)
    total = WeightedSum.of(data, weights).widened(shared).copied(copies)
    tumor = vaf[:, None, None] * data.exposure
    residual, mean = ((weights * values).sum(axis=2) for values in (data.count - data.errors - tumor, tumor))
    variance = (weights**2 * (data.errors * (1 + data.clumping) + tumor)).sum(axis=2) + TINY
    # A variant's squared z-score has mean 1 + phi * leverage, and a variance of about twice that squared.
    leverage = mean**2 / variance
    precision = leverage / (2 * (1 + HETEROGENEITY * leverage) ** 2)
    phi = (precision * (residual**2 / variance - 1)).sum(axis=1) + HETEROGENEITY_PRECISION * HETEROGENEITY
    phi = np.maximum(phi / ((precision * leverage).sum(axis=1) + HETEROGENEITY_PRECISION), 0)
    excess = _shares((weights * data.exposure).sum(axis=2)) - _shares(relative * data.exposure.any(axis=2))
    spread = phi * (excess**2).sum(axis=1)

    # Fewer fragments than errors alone should give are no proof of a fraction of 0, so the third sets a floor.
    values, spreads = np.array([total.observed, total.observed, total.errors[0]]), spread * np.array([[1], [1], [0]])
    low, high, floor = least_vaf(lambda at: total.tail(values, at, spreads), np.array([[0.025], [0.975], [0.75]]))
    high = np.fmax(np.nan_to_num(high, nan=1), floor)
    return np.array([vaf, np.minimum(np.nan_to_num(low, nan=1), vaf), np.maximum(high, vaf)])


def least_vaf(chance: Callable[[np.ndarray], np.ndarray], level: np.ndarray | float) -> np.ndarray:
    """For each sample, the least fraction at which a rising chance reaches a level; NaN if not even 1 does."""
    low, high = np.array([LEAST_VAF]), np.array([1.0])
    is_reached = chance(high) >= level
    for _ in range(BISECTIONS):
        middle = np.sqrt(low * high)
        enough = chance(middle) >= level
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return np.where(is_reached, np.where(low > LEAST_VAF, high, 0), np.nan)


def _sum(values: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
    """Each sample's sum, or sum of products."""
    return (values.sum(axis=(1, 2)) if factors is None else np.einsum("sve,sve->s", values, factors)).astype(float)


def _shares(values: np.ndarray) -> np.ndarray:
    return values / (values.sum(axis=1, keepdims=True) + TINY)
