"""The distribution of error reads over many sites: equations 3 and 4 of Rabadan et al. (2018)."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from lowvaf.models.pools import log_pool_tail

BIN_WIDTH = 5
"""Reads; the paper's."""


@dataclass(frozen=True)
class ErrorDepths:
    """Groups of sites, each of which errs like one pool of reads. The groups lie along the arrays' last axis."""

    sites: np.ndarray
    """X: how many sites each group has."""
    errors: np.ndarray
    """The error reads in each group's pool: (S - 1) times its mean error depth, for S samples."""
    pooled: ArrayLike
    """The size of a pool: (S - 1) times the mean depth."""
    distribution: str = "beta_binomial"

    @classmethod
    def binned(cls, mean_errors: np.ndarray, depth: float, samples: int, width: float = BIN_WIDTH) -> Self:
        """Equation 4, from each site's mean error reads in `samples` samples of that depth."""
        _, group, sites = np.unique(mean_errors // width, return_inverse=True, return_counts=True)
        means = np.bincount(group, mean_errors) / sites
        return cls(sites, (samples - 1) * means, round((samples - 1) * depth))

    def log_tail(self, count: ArrayLike, depth: ArrayLike) -> np.ndarray:
        """The log of the share of sites at which a sample of this depth shows `count` error reads or more."""
        # A beta-binomial's pool holds whole reads.
        errors = np.round(self.errors) if self.distribution == "beta_binomial" else self.errors
        count, depth, pooled = (np.expand_dims(values, -1) for values in (count, depth, self.pooled))
        log_tails = log_pool_tail(count, depth, errors, pooled, self.distribution)
        shares = self.sites / self.sites.sum(axis=-1, keepdims=True)
        return np.minimum(logsumexp(log_tails, axis=-1, b=shares), 0)

    def expected(self, edges: np.ndarray, depth: int) -> np.ndarray:
        """D(v): the sites of one sample with error reads from each edge up to the next; the last class is open."""
        return -np.diff(np.exp(self.log_tail(edges, depth)), append=0) * self.sites.sum()

    def threshold(self, depth: int, alpha: float) -> int:
        """The fewest reads whose tail is under alpha; depth + 1 if none is."""
        return bisect_left(range(depth + 1), True, 1, key=lambda count: self.log_tail(count, depth) < np.log(alpha))
