"""Each of a patient's variants at each visit, tested as a known variant, and what changed since the visit before."""

import numpy as np
import pandas as pd

from lowvaf.calling.context import CallingContext, is_shown
from lowvaf.calling.inherited import MIN_DEPTH
from lowvaf.calling.observations import observation_table, with_fractions
from lowvaf.models.base import Fit
from lowvaf.patients.residual import INHERITED, Patient

LISTED_WHOLE = 100
"""Of a longer list, a variant has rows only if some visit shows it."""


def course_table(
    fit: Fit, context: CallingContext, patient: Patient, is_tracked: np.ndarray, left_out: np.ndarray, days: pd.Series
) -> pd.DataFrame:
    """`fit` holds the tracked sites and those called at any visit. `left_out` is by site and the patient's samples."""
    fit = fit.of_samples(patient.own)
    site, column = np.indices(fit.qval.shape).reshape(2, -1)
    shown = is_shown(fit, context, site, column).reshape(fit.qval.shape)
    is_worth_rows = shown.any(axis=1) | (left_out != "").any(axis=1) | (is_tracked.sum() <= LISTED_WHOLE)
    kept = np.where(is_tracked, is_worth_rows, shown.any(axis=1) & (left_out[:, 0] != INHERITED))[site]
    site, column = site[kept], column[kept]
    table = with_fractions(observation_table(fit, site, column))
    statuses = {
        "detected": shown[site, column],
        "undetermined": table["shared_by_all"],
        "not_detected": (table["depth"] >= MIN_DEPTH) & table["error_rate"].notna(),
    }
    table = table.assign(
        patient=patient.name,
        day=context.sheet_of(fit)["day"].array[column],
        status=np.select(list(statuses.values()), list(statuses), "no_coverage"),
        tracked=is_tracked[site],
        left_out=left_out[site, column],
    )
    day = days[patient.own].where(~patient.blood[patient.own]).to_numpy()[column]
    return table.assign(trend=trends(table, site, day, table["qval"].to_numpy() >= context.min_qval))


def trends(table: pd.DataFrame, series: np.ndarray, day: np.ndarray, is_clear: np.ndarray) -> np.ndarray:
    """For each row of some series, against the earlier days on which that series could be measured.

    `new`: clear now, never detected before, and above the interval of the day before.
    `rising`: detected, with an interval that lies wholly above that of the day before.
    """
    detected = (table["status"] == "detected").to_numpy()
    measured = (table["status"] != "no_coverage").to_numpy()
    series, high_of = pd.factorize(series)[0], table["vaf_high"].to_numpy()
    latest, was_detected = np.full(len(table), np.nan), np.zeros(len(table), bool)
    high, is_first = np.full(len(table), np.nan), np.zeros(len(table), bool)
    for today in np.unique(day[~np.isnan(day)]):
        rows = np.flatnonzero((day == today) & measured)
        high[rows], is_first[rows] = latest[series[rows]], ~was_detected[series[rows]]
        latest[series[rows]] = 0
        np.fmax.at(latest, series[rows], high_of[rows])
        np.logical_or.at(was_detected, series[rows], detected[rows])
    new = detected & is_clear & is_first & (table["vaf"].to_numpy() > high)
    return np.select([new, detected & (table["vaf_low"].to_numpy() > high)], ["new", "rising"], "")
