"""`aggregate`: each count against the errors of all sites of its kind (Rabadan et al. 2018, equations 3 and 4)."""

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf.models.base import Fit, Model, log_summed_counts
from lowvaf.models.discovery import phred
from lowvaf.models.error_depths import ErrorDepths
from lowvaf.models.pools import CARRIER_VAF, MIN_POOLED, log_pool_tail, or_worst_case, quantiles, rate_and_dispersion
from lowvaf.models.sites import Sites, total

KINDS = ("transition", "transversion", "other")
ALPHA = 0.01
GROUPS = 12
"""Of each kind's sites. The noisiest, which decide the thresholds, get the smallest groups."""
CARRIER_RATIO = 3
"""A sample with this many times the reads that the site's cleaner samples predict is not learnt from."""
MIN_POOL_SHARE = 0.25
"""Of the typical pool. A site with less is too shallow to have its errors rescaled to the typical depth."""
OBSERVATIONS_AT_ONCE = 10_000
"""Each observation is scored against every group, which takes memory."""


class Aggregate(Model):
    """A null is the site's own pool, the panel's size, and the pool size, errors and sites of each group."""

    min_qval = 20.0
    min_samples = 2
    min_alt_count = 1

    def learn(self, survey: Sites) -> xr.Dataset:
        """Each kind's groups of sites, and its thresholds in reads for a sample of the run's typical depth."""
        errors, pooled, depth = _site_pools(survey)
        typical_pool, typical_depth = (typical_depth_of(values[pooled >= MIN_POOLED]) for values in (pooled, depth))
        usable = pooled >= max(MIN_POOLED, MIN_POOL_SHARE * typical_pool)
        rescaled, kind = errors[usable] / pooled[usable] * typical_pool, kinds_of(survey.table)[usable]
        sites, group_errors = np.zeros((2, len(KINDS), GROUPS))
        thresholds = np.full((len(KINDS), 2), np.nan)
        for code, name in enumerate(KINDS):
            together = name != "other" and not self.options.transitions_apart
            members = rescaled[kind != KINDS.index("other") if together else kind == code]
            if len(members):
                sites[code], group_errors[code] = _grouped(members)
                depths = ErrorDepths(sites[code], group_errors[code], typical_pool, self.options.distribution)
                thresholds[code] = [depths.threshold(typical_depth, ALPHA / tests) for tests in (1, survey.panel_size)]
        return xr.Dataset(
            {
                "sites": (("kind", "group"), sites),
                "errors": (("kind", "group"), group_errors),
                "pooled": typical_pool,
                "depth": typical_depth,
                "known_threshold": ("kind", thresholds[:, 0]),
                "discovery_threshold": ("kind", thresholds[:, 1]),
            },
            {"kind": np.array(KINDS, dtype=object)},
        )

    def fit(self, sites: Sites, learned: xr.Dataset) -> Fit:
        errors, pooled = or_worst_case(*_site_pools(sites)[:2])
        kind = kinds_of(sites.table)
        run_wide = np.tile([sites.panel_size, learned["pooled"].item()], (len(sites), 1))
        groups = (learned[name].to_numpy()[kind] for name in ("errors", "sites"))
        null = np.column_stack([errors, pooled, run_wide, *groups])
        shape, shown = sites.alt.shape[:2], np.flatnonzero(sites.alt_total)
        qval, log_p = np.zeros((2, *shape))
        for start in range(0, len(shown), OBSERVATIONS_AT_ONCE):
            observations = np.unravel_index(shown[start : start + OBSERVATIONS_AT_ONCE], shape)
            qval[observations], log_p[observations] = self.score(
                null[observations[0]], sites.alt[observations], sites.depth[observations]
            )
        error_rate, dispersion = (np.broadcast_to(x[:, None], shape) for x in rate_and_dispersion(errors, pooled))
        return Fit(
            sites,
            qval,
            log_p,
            error_rate,
            dispersion,
            inverted=np.zeros(shape, bool),
            null=np.broadcast_to(null[:, None], (*shape, null.shape[1])),
        )

    def score(self, null: np.ndarray, alt: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count, depth = total(alt), total(depth)
        errors, pooled, positions, group_pool = null[:, :4].T
        group_errors, group_sites = np.hsplit(null[:, 4:], 2)
        log_p = log_pool_tail(count, depth, errors, pooled, self.options.distribution)
        rows = (group_sites.sum(axis=1) > 0) & (count > 0)
        groups = ErrorDepths(group_sites[rows], group_errors[rows], group_pool[rows], self.options.distribution)
        # The site is a term of the sum even if the survey missed it; else one noisier than any surveyed would be
        # called in every sample.
        own_term = log_p[rows] - np.log(positions[rows])
        log_p[rows] = np.maximum(groups.log_tail(count[rows], depth[rows]), own_term)
        return np.nan_to_num(phred(log_p + np.log(positions))), log_p

    def log_likelihood(
        self, null: np.ndarray, alt: np.ndarray, depth: np.ndarray, vaf: np.ndarray | float
    ) -> np.ndarray:
        return log_summed_counts(alt, depth, *rate_and_dispersion(null[:, 0], null[:, 1]), vaf)


def kinds_of(table: pd.DataFrame) -> np.ndarray:
    """For each site, its index in KINDS."""
    change = table["ref"].astype(str) + ">" + table["alt"].astype(str)
    return np.select([change.isin(["A>G", "G>A", "C>T", "T>C"]), change.str.len() == len("A>C")], [0, 1], 2)


def _site_pools(sites: Sites) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each site's error reads and fragments in S - 1 of its S samples, and their mean depth.

    The paper takes its known variant out by hand. Here a carrier is a sample far above the site's lower quartile,
    or above its controls, so that no sample need be wild type and three in four may carry the allele plainly.
    """
    alt, depth = sites.alt_total, sites.depth_total
    members = sites.background & (alt < CARRIER_VAF * depth)
    # One more read keeps the baseline off zero where errors are rare.
    baseline = quantiles((alt + 1) / np.maximum(depth, 1), members, 0.25)[0]
    control_alt, control_depth = (values.sum(axis=1, where=members & sites.control) for values in (alt, depth))
    baseline = np.minimum(baseline, (control_alt + 1) / np.maximum(control_depth, 1))
    members &= sites.control | (alt <= CARRIER_RATIO * (baseline[:, None] * depth + 1))
    size = np.maximum(members.sum(axis=1), 1)
    mean_errors, mean_depth = (values.sum(axis=1, where=members) / size for values in (alt, depth))
    # Where all samples but one are carriers, that one is the pool.
    others = np.maximum(size - 1, (sites.background & (depth > 0)).sum(axis=1) > 1)
    return np.round(others * mean_errors), np.round(others * mean_depth), np.round(mean_depth)


def typical_depth_of(depths: np.ndarray) -> int:
    """The median over reads rather than sites, which a fringe of shallow positions does not move."""
    return int(np.quantile(depths, 0.5, weights=depths, method="inverted_cdf")) if depths.any() else 0


def _grouped(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The size and mean of each group of sites, from the noisiest site alone through ever larger groups."""
    ends = np.maximum(np.geomspace(1, len(errors), GROUPS).round(), np.arange(1, GROUPS + 1))
    group = np.searchsorted(ends, np.arange(1, len(errors) + 1))
    sites = np.bincount(group, minlength=GROUPS)
    return sites, np.bincount(group, np.sort(errors)[::-1], GROUPS) / np.maximum(sites, 1)
