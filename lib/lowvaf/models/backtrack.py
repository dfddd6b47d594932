"""`backtrack`: each sample against the pooled reads of the others (Rabadan et al. 2018, equations 1 and 2)."""

import numpy as np
import xarray as xr

from lowvaf.models.base import Fit, Model, log_summed_counts
from lowvaf.models.discovery import corrected, rescored
from lowvaf.models.pools import CARRIER_VAF, MIN_POOLED, log_pool_tail, or_worst_case, rate_and_dispersion
from lowvaf.models.sites import Sites, total


class Backtrack(Model):
    """An observation's null is its pool's errors and fragments, then its correction for discovery."""

    min_qval = 50.0
    min_samples = 2
    min_alt_count = 1

    def fit(self, sites: Sites, learned: xr.Dataset) -> Fit:
        alt, depth = sites.alt_total, sites.depth_total
        eligible = sites.background & (alt < CARRIER_VAF * depth)
        errors, pooled = _of_others(alt, eligible), _of_others(depth, eligible)
        if sites.control.any():
            # Where the controls have no reads, or the only one is the sample tested, the others serve.
            controls = eligible & sites.control
            control_depth = _of_others(depth, controls)
            enough = control_depth >= MIN_POOLED
            errors = np.where(enough, _of_others(alt, controls), errors)
            pooled = np.where(enough, control_depth, pooled)
        errors, pooled = or_worst_case(errors, pooled)
        log_p = log_pool_tail(alt, depth, errors, pooled, self.options.distribution)
        qval, correction = corrected(log_p, depth > 0, self.min_qval)
        return Fit(
            sites,
            qval,
            log_p,
            *rate_and_dispersion(errors, pooled),
            inverted=np.zeros(alt.shape, bool),
            null=np.stack([errors, pooled, *correction], axis=-1),
        )

    def score(self, null: np.ndarray, alt: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_p = log_pool_tail(total(alt), total(depth), null[:, 0], null[:, 1], self.options.distribution)
        return rescored(log_p, null[:, 2:]), log_p

    def log_likelihood(
        self, null: np.ndarray, alt: np.ndarray, depth: np.ndarray, vaf: np.ndarray | float
    ) -> np.ndarray:
        return log_summed_counts(alt, depth, *rate_and_dispersion(null[:, 0], null[:, 1]), vaf)


def _of_others(fragments: np.ndarray, members: np.ndarray) -> np.ndarray:
    """For each observation, the sum over the site's members but itself."""
    shares = fragments * members
    return shares.sum(axis=1, keepdims=True) - shares
