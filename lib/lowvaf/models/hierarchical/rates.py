"""Learn the typical error rate of each class of site, the spread around it, and each library's factors."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtr

from lowvaf.evidence import STRANDS, kinds_along, strands_of, supports_of
from lowvaf.models.hierarchical import priors
from lowvaf.models.hierarchical.classes import (
    CHANGES,
    FIRST_INDEL,
    IS_CPG,
    LIBRARY_CLASSES,
    SETTINGS,
    SHORTEST_INDELS,
    Classes,
    complement,
    unlisted_indels,
)
from lowvaf.models.hierarchical.likelihood import SiteErrors

MIN_SITES = 16
"""Fewer sites than this, each kind of evidence counting as one, say nothing of their class: one may be the variant."""
SITE_CLIP = 20.0
"""No site counts as more than this many times its class."""
OUTLIER_CLIP = 3.0
"""An outlier counts as this many times its expectation: enough to find a damaged library, but not a carrier."""
SITE_PRIOR_GRID = (np.geomspace(0.45, 5, 7), np.array([1.5, 2, 2.5, 3, 4, 5]), np.geomspace(0.5, 16, 6))
"""The variances between sites, starts of their tail, and shapes between strands that are tried."""
MOST_SITES = 3000
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)


class Pools(NamedTuple):
    """Each site's errors and depth, by site and evidence, summed over the libraries."""

    seen: np.ndarray
    exposure: np.ndarray
    change: np.ndarray
    setting: np.ndarray
    sites: np.ndarray
    """How many sites the row stands for."""

    def take(self, rows: np.ndarray) -> "Pools":
        return Pools(*(values[rows] for values in self))

    def with_unlisted_indels(self) -> "Pools":
        is_snv = self.change < FIRST_INDEL
        if not is_snv.any():
            return self
        unlisted = unlisted_indels(Classes(self.change, self.setting), is_snv.sum() / 3)
        change, setting = np.nonzero(unlisted)
        exposure = np.tile(self.exposure[is_snv].mean(axis=0), (len(change), 1))
        more = 0 * exposure, exposure, change, setting, unlisted[change, setting]
        return Pools(*map(np.concatenate, zip(self, more, strict=True)))


def starting_rates(kinds: int) -> np.ndarray:
    """By change, setting and evidence. Those of long repeats are over 1 until they are capped."""
    rate = np.full((len(CHANGES), SETTINGS, kinds), priors.SUBSTITUTION_RATE)
    alone = np.where(SHORTEST_INDELS == 1, priors.SHORT_INDEL_RATE, priors.LONG_INDEL_RATE)
    rate[FIRST_INDEL:] = np.outer(alone, priors.SLIPPAGE_FACTOR ** np.arange(SETTINGS))[..., None]
    return rate


def _shrunk_ratio(seen: np.ndarray, expected: np.ndarray, variance: float) -> np.ndarray:
    """The posterior mode of seen / expected, for Poisson counts and a log-normal prior around 1."""
    level = np.log((seen + 1 / variance) / (expected + 1 / variance))
    for _ in range(6):
        mean = expected * np.exp(level)
        level += np.clip((seen - mean - level / variance) / (mean + 1 / variance), -1, 1)
    return np.exp(level)


def _by_support(change: np.ndarray, evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for how well each kind of evidence is confirmed, and the change as its reads show it."""
    kinds = kinds_along(evidence)
    strand = strands_of(kinds)[evidence]
    support = 2 * supports_of(kinds)[evidence] + (strand == STRANDS.index("both"))
    return support, np.where(strand == STRANDS.index("rev"), complement(change), change)


def _groups(*keys: np.ndarray) -> np.ndarray:
    """A number for each combination of the keys."""
    return np.ravel_multi_index([key.astype(int) for key in keys], [int(key.max()) + 1 for key in keys])


def _class_layers(kinds: int) -> Iterable[np.ndarray]:
    """Group numbers by change, setting and evidence. A reverse read shows the complement of a forward one's error."""
    change, setting, evidence = np.indices((len(CHANGES), SETTINGS, kinds))
    indel, (support, as_read) = change >= FIRST_INDEL, _by_support(change, evidence)
    yield _groups(indel)
    yield _groups(indel, np.where(indel, setting, support))
    yield _groups(np.minimum(change, complement(change)), support)
    yield _groups(as_read, support)
    yield _groups(IS_CPG[change, setting], np.minimum(change, complement(change)), support)
    yield _groups(change, setting)
    yield _groups(change, setting, evidence)


def class_rates(pools: Pools) -> np.ndarray:
    """Mean error rates by change, setting and evidence. Each layer of classes is shrunk toward the one above."""
    rate, index = starting_rates(pools.seen.shape[1]), (pools.change, pools.setting)
    seen, sites = pools.seen.ravel(), (pools.sites[:, None] * (pools.exposure > 0)).ravel()
    for groups, variance in zip(_class_layers(rate.shape[-1]), priors.CLASS_VARIANCES, strict=True):
        group, size = groups[index].ravel(), groups.max() + 1
        enough = np.bincount(group, sites, size) >= MIN_SITES
        typical, factor = (pools.exposure * np.minimum(rate[index], priors.MAX_CLASS_RATE)).ravel(), np.ones(size)
        for _ in range(4):
            expected = typical * factor[group]
            # However deep, a site is one draw from a wide distribution.
            weight = sites / (1 + 2 * expected)
            clipped = np.minimum(seen, SITE_CLIP * expected + 3)
            found, due = (np.bincount(group, weight * values, size) for values in (clipped, typical))
            factor = np.where(enough, _shrunk_ratio(found, due, variance), 1.0)
        rate *= factor[groups]
    return np.minimum(rate, priors.MAX_CLASS_RATE)


def site_prior(pools: Pools, mean_rate: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The likeliest variance between sites, start of their tail and shape between strands, from SITE_PRIOR_GRID.

    Each is moved a step at a time from `start`, while the marginal likelihood of the sites' errors rises.
    """
    mean = pools.exposure * mean_rate[pools.change, pools.setting]
    # The sites that stand out decide the tail, so only the others are thinned.
    kept = (pools.seen.sum(axis=1) > 4 * mean.sum(axis=1) + 1) | (pools.sites > 1)
    stride = (~kept).sum() // MOST_SITES + 1
    weight = pools.sites * np.where(kept, 1, stride * (np.cumsum(~kept) % stride == 0))
    seen, mean, weight = pools.seen[weight > 0].T.copy(), mean[weight > 0].T.copy(), weight[weight > 0]
    usual = np.array([priors.SITE_VARIANCE, priors.TAIL_START, priors.STRAND_SHAPE])

    def log_posterior(values: np.ndarray) -> float:
        variance, tail_start, shape = values
        expected = mean * np.exp(-variance / 2)
        errors = SiteErrors(seen, expected, *np.outer([shape, variance, tail_start], np.ones(len(weight))))
        level, curvature = errors.level()
        ways = (gammaln(shape + seen) - gammaln(shape) - seen * (np.log(shape) + variance / 2)).sum(axis=0)
        # Laplace's method would not do: where errors are sparse, it favours the widest spread whatever the counts.
        heights = np.array([errors.log_density(level + node / np.sqrt(curvature)) + node**2 / 2 for node in NODES])
        peak = heights.max(axis=0)  # On so few values, scipy's logsumexp took a quarter of this search.
        sites = peak + np.log(NODE_WEIGHTS @ np.exp(heights - peak)) + ways - 0.5 * np.log(curvature * variance)
        return weight @ (sites - _log_prior_area(tail_start)) - [2, 6, 1] @ np.log(values / usual) ** 2

    places = [np.abs(np.log(grid / value)).argmin() for grid, value in zip(SITE_PRIOR_GRID, start, strict=True)]
    best = np.array([grid[place] for grid, place in zip(SITE_PRIOR_GRID, places, strict=True)])
    highest = log_posterior(best)
    for axis in (2, 0, 1):
        for direction in (1, -1):
            moved, grid = False, SITE_PRIOR_GRID[axis]
            while 0 <= places[axis] + direction < len(grid):
                trial = np.where(np.arange(3) == axis, grid[places[axis] + direction], best)
                if (height := log_posterior(trial)) <= highest:
                    break
                best, highest, places[axis], moved = trial, height, places[axis] + direction, True
            if moved:
                break
    return best


def _log_prior_area(tail_start: float) -> float:
    """Of a normal curve with exponential tails, over the normal curve's own."""
    return np.log(1 - 2 * ndtr(-tail_start) + 2 * np.exp(-(tail_start**2) / 2) / tail_start / np.sqrt(2 * np.pi))


def _library_layers(samples: int, kinds: int) -> Iterable[np.ndarray]:
    """Group numbers by library class, sample and evidence."""
    change, sample, evidence = np.indices((len(LIBRARY_CLASSES), samples, kinds))
    support, as_read = _by_support(change, evidence)
    for within in (
        [change >= FIRST_INDEL],
        [evidence],
        [np.minimum(change, complement(change))],
        [as_read, support],
        [change],
    ):
        yield _groups(*within, sample)


def library_factors(
    alt: np.ndarray,
    expected: np.ndarray,
    weight: np.ndarray,
    is_outlier: np.ndarray,
    classes: Classes,
    start: np.ndarray,
) -> np.ndarray:
    """Each library's errors over those `expected` of it, which already hold the factors `start`.

    The counts and their weights are by evidence, site and sample; the factors by library class, sample and evidence.
    """
    member = (classes.library_class == np.arange(len(LIBRARY_CLASSES))[:, None]).astype(np.float32)

    def by_class(values: np.ndarray) -> np.ndarray:
        return np.moveaxis(member @ values, 0, -1).astype(float)

    plain, typical = by_class(weight * alt * ~is_outlier), by_class(weight * expected) / start
    sites = by_class((expected > 0).astype(np.float32))
    site, sample = np.nonzero(is_outlier)
    place = (classes.library_class[site], sample)
    counts, means, weights = (values[:, site, sample].T for values in (alt, expected, weight))
    layers, factors = list(_library_layers(*start.shape[1:])), start
    for _ in range(3):
        seen = plain.copy()
        np.add.at(seen, place, weights * np.minimum(counts, OUTLIER_CLIP * means / start[place] * factors[place]))
        factors = np.ones(start.shape)
        for groups in layers:
            found, due, size = (np.bincount(groups.ravel(), x.ravel()) for x in (seen, typical * factors, sites))
            enough = size >= MIN_SITES
            factors *= np.where(enough, _shrunk_ratio(found, due, _spread(found[enough], due[enough])), 1.0)[groups]
    return factors


def _spread(seen: np.ndarray, expected: np.ndarray) -> float:
    """The variance of the log of seen / expected beyond chance, by moments."""
    weight = 1 / (1 + 0.1 * expected) ** 2
    excess = (weight * ((seen - expected) ** 2 - expected)).sum() / ((weight * expected**2).sum() + 1e-9)
    return np.log1p(max(excess, 1e-3))
