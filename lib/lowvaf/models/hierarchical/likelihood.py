"""The likelihoods of a site's level and of an observation's counts. Counts are by evidence, then by observation."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from lowvaf.models.base import MIN_VARIANCE, log_negative_binomial
from lowvaf.models.hierarchical.null import Null

TINY = 1e-30
NEWTON_STEPS = 60
NEWTON_TOLERANCE = 0.05
"""Of the last step, which leaves an error of about its square."""


def _maximum(derivatives: Callable, start: np.ndarray, *terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method on many concave functions: the mode of each, and its curvature. Each stops by itself."""
    mode, curvature, rows = start.copy(), np.ones_like(start), np.arange(len(start))
    for number in range(NEWTON_STEPS):
        slope, bend = derivatives(mode[rows], *terms)
        longest = 2 * 0.9**number
        step = np.clip(slope / bend, -longest, longest)
        mode[rows] += step
        curvature[rows] = bend
        moving = np.flatnonzero(np.abs(step) >= NEWTON_TOLERANCE)
        if not len(moving):
            break
        rows, terms = rows[moving], tuple(term.take(moving, axis=-1) for term in terms)
    return mode, curvature


def _gamma_poisson_slope(count: np.ndarray, mean: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first derivative in log mean, and the negated second, of negative binomial counts' log likelihood."""
    share = mean / (shape + mean)
    pull = (shape + count) * share
    return (count - pull).sum(axis=0), (pull * (1 - share)).sum(axis=0)


class SiteErrors(NamedTuple):
    """Pooled errors at each of many sites, with the prior of their level."""

    seen: np.ndarray
    expected: np.ndarray
    strand_shape: np.ndarray
    site_variance: np.ndarray
    tail_start: np.ndarray

    @classmethod
    def of(cls, null: Null) -> Self:
        return cls(*(getattr(null, name) for name in cls._fields))

    def log_density(self, level: np.ndarray) -> np.ndarray:
        """Log prior times likelihood of the level, with each strand's gamma factor integrated out, but for a constant.

        With z = |level| / SD, the log prior is -z^2 / 2 up to `tail_start` and goes on from there as a straight line.
        """
        z = np.abs(level) / np.sqrt(self.site_variance)
        edge = np.minimum(z, self.tail_start)
        spread = np.log1p(self.expected * np.exp(level) / self.strand_shape)
        return edge * (edge / 2 - z) + (self.seen * level - (self.strand_shape + self.seen) * spread).sum(axis=0)

    def level(self, start: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The mode of `log_density`, and the curvature there."""

        def derivatives(level: np.ndarray, *terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            seen, expected, shape, variance, tail_start = terms
            edge = tail_start * np.sqrt(variance)
            precision = edge / np.maximum(np.abs(level), edge) / variance
            slope, bend = _gamma_poisson_slope(seen, expected * np.exp(level), shape)
            return slope - level * precision, bend + precision

        if start is None:
            start = np.log((self.seen.sum(axis=0) + 1) / (self.expected.sum(axis=0) + 1))
        return _maximum(derivatives, start, *self)


def _log_gamma_area(shape: np.ndarray) -> np.ndarray:
    """The log integral of exp(shape * (1 + w - e^w)) over w."""
    return gammaln(shape) + shape - shape * np.log(shape)


class Errors(NamedTuple):
    """What plain error is expected to give each observation."""

    mean: np.ndarray
    """By evidence."""
    own: np.ndarray
    """The variance of a gamma factor on each kind of evidence alone."""
    shared: np.ndarray
    """The variance of one on all of them."""
    imbalance: np.ndarray
    """The variance of one on each kind of a real allele's fragments."""

    @classmethod
    def at(cls, null: Null, depth: np.ndarray, level: np.ndarray) -> Self:
        """Given the site's level, each strand's factor is gamma(shape + seen, shape + expected * e^level)."""
        shape = null.strand_shape + null.seen
        mean = depth * null.rate * shape / (null.strand_shape * np.exp(-level) + null.expected)
        own = null.strand_dispersion + (1 + null.strand_dispersion) / shape
        # A kind of evidence that holds few of the fragments holds unusual ones, such as those with a poor mate.
        imbalance = np.minimum(null.imbalance * depth.sum(axis=0) / (2 * depth + 1), 1)
        return cls(mean, own, null.dispersion + null.clumping / (mean.sum(axis=0) + TINY), imbalance)

    def take(self, index: np.ndarray) -> "Errors":
        return Errors(*(term.take(index, axis=-1).astype(float) for term in self))

    def plus(self, added: np.ndarray) -> "Errors":
        """With an allele's fragments, which scatter less than errors do. The sum keeps the variances of its parts."""
        mean = self.mean + added
        own = (self.own * self.mean**2 + self.imbalance * added**2) / (mean**2 + TINY)
        shared = self.shared * (self.mean.sum(axis=0) / (mean.sum(axis=0) + TINY)) ** 2
        return Errors(mean, own, shared, self.imbalance)

    def log_probability(self, alt: np.ndarray) -> np.ndarray:
        """Of Poisson counts whose means have both gamma factors.

        Each kind's own factor is integrated exactly, and the shared one by Laplace's method, with a gamma curve in
        place of the normal one.
        """

        def derivatives(log_factor: np.ndarray, *terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            alt, mean, shapes, shape = terms
            factor = np.exp(log_factor)
            slope, bend = _gamma_poisson_slope(alt, mean * factor, shapes)
            return slope + shape * (1 - factor), bend + shape * factor

        shapes, shape = 1 / (self.own + MIN_VARIANCE), 1 / (self.shared + MIN_VARIANCE)
        start = np.log((shape + alt.sum(axis=0)) / (shape + self.mean.sum(axis=0)))
        log_factor, curvature = _maximum(derivatives, start, alt, self.mean, shapes, shape)
        counts = log_negative_binomial(alt, self.mean * np.exp(log_factor), self.own).sum(axis=0)
        return (
            counts + shape * (log_factor - np.expm1(log_factor)) - _log_gamma_area(shape) + _log_gamma_area(curvature)
        )

    def excess(self, alt: np.ndarray, depth: np.ndarray, guess: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
        """The allele fraction beyond the errors, and its standard error, by generalised least squares.

        The variances are those of errors alone, or of errors and an allele at the fraction `guess`.
        """
        variance = self.mean * (1 + self.own * self.mean) + TINY
        if guess is not None:
            variance += depth * guess * (1 + self.imbalance * depth * guess)
        beyond, by_depth, by_errors = alt - self.mean, depth / variance, self.mean / variance
        overlap = (by_depth * self.mean).sum(axis=0)
        # Sherman and Morrison's formula, for the factor that all evidence shares.
        explained = overlap * self.shared / (1 + self.shared * (by_errors * self.mean).sum(axis=0))
        whole = (by_depth * depth).sum(axis=0)
        information = np.maximum(whole - explained * overlap, MIN_VARIANCE * whole) + TINY
        signal = (by_depth * beyond).sum(axis=0) - explained * (by_errors * beyond).sum(axis=0)
        return signal / information, information**-0.5

    def fit_allele(self, alt: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Counts as errors plus one fraction of `depth`: their log probability, the fraction, its standard error."""
        fraction = np.maximum((alt - self.mean).sum(axis=0), 1) / depth.sum(axis=0)
        for _ in range(2):
            fraction, spread = self.excess(alt, depth, fraction)
            fraction = np.maximum(fraction, spread / 2)
        return self.plus(depth * fraction).log_probability(alt), fraction, spread


def predict(null: Null, depth: np.ndarray) -> tuple[Errors, np.ndarray]:
    """The errors at the site's likeliest level, and the relative variance in them that comes of not knowing it."""
    errors = Errors.at(null, depth, null.level)
    unknown = null.strand_shape / (null.strand_shape + null.expected * np.exp(null.level))
    curvature = 1 / null.site_variance + ((null.strand_shape + null.seen) * unknown * (1 - unknown)).sum(axis=0)
    doubt = ((unknown * errors.mean).sum(axis=0) / (errors.mean.sum(axis=0) + TINY)) ** 2 / curvature
    return errors._replace(shared=errors.shared + doubt), doubt


def weight_as_errors(null: Null, errors: np.ndarray) -> np.ndarray:
    """What a fragment tells of its site's rate, next to one of a Poisson count: the mean over the variance."""
    together = np.minimum(errors.sum(axis=0), 2 * errors)
    return 1 / (1 + null.clumping + null.dispersion * together + null.strand_dispersion * errors)


def log_plain_error(null: Null, alt: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Log probability of the counts given the other specimens'.

    The site's level is integrated out around its mode with these counts taken in (Tierney and Kadane 1986), so that
    with few other samples a high count meets the prior's tail.
    """
    others, weight = SiteErrors.of(null), weight_as_errors(null, alt)
    before, flat = others.level(null.level)
    joint = others._replace(seen=null.seen + weight * alt, expected=null.expected + weight * depth * null.rate)
    after, sharp = joint.level(before)
    shift = others.log_density(after) - others.log_density(before) + 0.5 * np.log(np.minimum(flat / sharp, 1))
    return Errors.at(null, depth, after).log_probability(alt) + shift
