"""`needlestack`: carriers are the outliers of a robust regression of errors on depth (Delhomme et al. 2020)."""

import numpy as np
import xarray as xr

from lowvaf.models.base import Fit, Model, log_summed_counts
from lowvaf.models.discovery import corrected, rescored
from lowvaf.models.needlestack_kernels import fit_sites
from lowvaf.models.pools import CARRIER_VAF, quantiles
from lowvaf.models.sites import Sites, total
from lowvaf.models.tails import log_nb_tail

MIN_DEPTH = 30
"""The median depth of a site that is fitted, and the depth that `min_samples` samples must exceed."""
INVERTING_VAF = 0.8
EXTRA_ROBUST_MIN_SHARE = 0.1


class Needlestack(Model):
    """A null is the error rate, sigma and the least count that is scored, then its correction for discovery."""

    min_qval = 50.0
    min_samples = 10
    min_alt_count = 3

    def fit(self, sites: Sites, learned: xr.Dataset) -> Fit:
        alt, depth = sites.alt_total, sites.depth_total
        covered = sites.background & (depth > 0)
        fitted = deep_enough(depth * covered)
        inverted = fitted & (2 * (covered & (alt > INVERTING_VAF * depth)).sum(axis=1) > covered.sum(axis=1))
        alt[inverted] = total(sites.ref[inverted])

        members = self._members(alt, depth, covered, covered & sites.control & (depth > MIN_DEPTH))
        rate, sigma = np.full((2, len(sites), 1), np.nan)
        rate[fitted, 0], sigma[fitted, 0] = robust_regression(alt[fitted], (depth * members)[fitted])
        log_p = log_nb_tail(alt, 1 / sigma, rate * depth)

        # Until some sample has `min_alt_count` fragments, a site has p-values, for known variants, but no calls.
        shown = alt >= self.min_alt_count
        scored = shown.any(axis=1, keepdims=True)
        qval, correction = corrected(np.where(scored, log_p, 0.0), depth > 0, self.min_qval)
        least_count = np.where(shown.sum(axis=1, keepdims=True) > shown, 0, self.min_alt_count)
        null = np.stack(np.broadcast_arrays(rate, sigma, least_count, *correction), axis=-1)
        null[~fitted] = np.nan
        return Fit(sites, qval, log_p, null[..., 0], null[..., 1], inverted[:, None].repeat(alt.shape[1], axis=1), null)

    def score(self, null: np.ndarray, alt: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rate, sigma, least_count = null[:, :3].T
        count = total(alt)
        log_p = log_nb_tail(count, 1 / sigma, rate * total(depth))
        return np.where(count >= least_count, rescored(log_p, null[:, 3:]), 0.0), log_p

    def log_likelihood(
        self, null: np.ndarray, alt: np.ndarray, depth: np.ndarray, vaf: np.ndarray | float
    ) -> np.ndarray:
        return log_summed_counts(alt, depth, null[:, 0], null[:, 1], vaf)

    def _members(self, alt: np.ndarray, depth: np.ndarray, covered: np.ndarray, controls: np.ndarray) -> np.ndarray:
        """What to fit on: the controls where they are enough, else all but what `extra_robust` leaves out."""
        members = np.where(controls.sum(axis=1, keepdims=True) >= self.min_samples, controls, covered)
        if not self.options.extra_robust:
            return members
        carriers = members & (alt > CARRIER_VAF * depth)
        many, size = carriers.sum(axis=1, keepdims=True), members.sum(axis=1, keepdims=True)
        common = (many > EXTRA_ROBUST_MIN_SHARE * size) & (many < self.options.extra_robust_max_share * size)
        return members & ~(carriers & common & (size - many > self.min_samples))


def deep_enough(depth: np.ndarray) -> np.ndarray:
    """Which sites can be fitted, from their depth in each sample."""
    enough_samples = (depth > MIN_DEPTH).sum(axis=1) >= Needlestack.min_samples
    return enough_samples & (quantiles(depth, depth > 0, 0.5)[0] >= MIN_DEPTH)


def robust_regression(alt: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The error rate and sigma of each row of counts. Samples of depth 0 stay out; each row needs another."""
    # One order for any order of samples, so that rounding errors are the same too.
    pairs = np.sort(depth.astype(np.int64) << 32 | alt, axis=1)
    alt, depth = (np.ascontiguousarray(half, dtype=np.float64) for half in (pairs & 0xFFFFFFFF, pairs >> 32))
    covered = depth > 0
    vaf = alt / np.maximum(depth, 1)
    lower, upper = quantiles(vaf, covered, 0.25, 0.75)
    typical = covered & (vaf <= (upper + 1.5 * (upper - lower))[:, None])
    rate = np.maximum(vaf.mean(axis=1, where=typical), 1 / (10 * depth.mean(axis=1, where=covered)))
    sigma = np.empty_like(rate)
    fit_sites(alt, depth, rate, sigma)
    return rate, sigma
