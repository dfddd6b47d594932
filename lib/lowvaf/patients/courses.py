"""Each of a patient's variants at each visit, tested as a known variant, and what changed since the visit before."""

import numpy as np
import pandas as pd

from lowvaf.calling.context import is_detected
from lowvaf.calling.inherited import MIN_DEPTH
from lowvaf.models.base import Fit
from lowvaf.patients.residual import INHERITED, Columns

LISTED_WHOLE = 100
"""Of a longer list, a variant has rows only if some visit shows it."""


def course_rows(fit: Fit, is_tracked: np.ndarray, left_out: np.ndarray, min_qval: float) -> Columns:
    """`fit` and `left_out` are of a patient's samples, at the tracked sites and those called at any visit."""
    alt = fit.sites.alt_total
    shown = is_detected(fit.qval, fit.log_p, alt, min_qval)
    is_worth_rows = shown.any(axis=1) | (left_out != "").any(axis=1) | (is_tracked.sum() <= LISTED_WHOLE)
    kept = np.where(is_tracked, is_worth_rows, shown.any(axis=1) & (left_out[:, 0] != INHERITED))
    site, column = np.nonzero(np.broadcast_to(kept[:, None], alt.shape))
    depth = fit.sites.depth_total
    statuses = {
        "detected": shown,
        "undetermined": fit.shared_by_all,
        "not_detected": (depth >= MIN_DEPTH) & ~np.isnan(fit.error_rate),
    }
    arrays = {"depth": depth, "alt_count": alt, "error_rate": fit.error_rate, "qval": fit.qval, "left_out": left_out}
    return {name: values[site, column] for name, values in arrays.items()} | {
        "site": site,
        "column": column,
        "sample": fit.sites.samples[column],
        "p_value": np.exp(fit.log_p[site, column]),
        "status": np.select([holds[site, column] for holds in statuses.values()], list(statuses), "no_coverage"),
        "tracked": is_tracked[site],
    }


def trends(table: pd.DataFrame, series: np.ndarray, is_clear: np.ndarray) -> np.ndarray:
    """For each row of some series, against the earlier `elapsed_days` on which that series could be measured.

    `new`: clear now, never detected before, and above the interval of the day before.
    `rising`: detected, with an interval that lies wholly above that of the day before.
    """
    detected = (table["status"] == "detected").to_numpy()
    measured = (table["status"] != "no_coverage").to_numpy()
    series, high_of = pd.factorize(series)[0], table["vaf_high"].to_numpy()
    latest, was_detected = np.full(len(table), np.nan), np.zeros(len(table), bool)
    high, is_first = np.full(len(table), np.nan), np.zeros(len(table), bool)
    turn = table["elapsed_days"].groupby(series).rank(method="dense").to_numpy()
    for today in np.unique(turn[~np.isnan(turn)]):
        rows = np.flatnonzero((turn == today) & measured)
        high[rows], is_first[rows] = latest[series[rows]], ~was_detected[series[rows]]
        latest[series[rows]] = 0
        np.fmax.at(latest, series[rows], high_of[rows])
        np.logical_or.at(was_detected, series[rows], detected[rows])
    new = detected & is_clear & is_first & (table["vaf"].to_numpy() > high)
    return np.select([new, detected & (table["vaf_low"].to_numpy() > high)], ["new", "rising"], "")
