"""A patient's visits share their variants, which a fit of the whole run can take for the errors of a bad site."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from lowvaf.calling.context import CallingContext, is_detected
from lowvaf.counts import SITE_KEY, site_index
from lowvaf.models.base import Fit
from lowvaf.models.batches import RunModel
from lowvaf.models.sites import Sites
from lowvaf.patients.people import patients_of

LEAST_LIFT = 1.2
"""A site is fitted again only if a patient's uncalled fragments raise its pooled fraction by this factor."""


class Tracked(NamedTuple):
    """A patient's list, and the columns of that patient's samples."""

    patient: str
    columns: np.ndarray
    sites: pd.DataFrame


def tracked_in(context: CallingContext) -> list[Tracked]:
    if context.tracked is None:
        return []
    patients, lists = patients_of(context.samples), context.tracked.groupby("patient")
    return [Tracked(str(name), np.flatnonzero(patients[str(name)].own), rows[SITE_KEY]) for name, rows in lists]


def is_tracked(sites: Sites, lists: list[Tracked]) -> np.ndarray:
    """By site and sample, the counts that may be a patient's tumour, and so say nothing of errors."""
    tracked, index = np.zeros(sites.alt.shape[:2], bool), site_index(sites.table)
    for _, columns, listed in lists:
        rows = index.get_indexer(site_index(listed))
        tracked[np.ix_(rows[rows >= 0], columns)] = True
    return tracked


def repeat_visits(sheet: pd.DataFrame) -> list[np.ndarray]:
    """For each patient with two or more specimens beside the normal, which samples those are."""
    return [patient.visits for patient in patients_of(sheet).values() if patient.specimens > 1]


def fit_visits_apart(run_model: RunModel, sites: Sites, context: CallingContext) -> Fit:
    """The fit of the whole run. Where a visit does better with its patient's visits withheld, it has that result."""
    fit = run_model.fit(sites)
    # With a saved model, the run's own samples teach nothing.
    if not run_model.roles["background"].all() or not (patients := repeat_visits(context.samples)):
        return fit
    as_errors = (fit.qval < context.min_qval) | fit.shared_by_all
    # By sample first, so that each patient's counts lie together.
    alt, depth = (np.asfortranarray(counts * as_errors) for counts in (sites.alt_total, sites.depth_total))
    raised = []
    for batch in run_model.batches.values():
        all_alt, all_depth = (counts[:, batch.columns].sum(axis=1) for counts in (alt, depth))
        for visits in patients:
            if len(own := batch.columns[visits[batch.columns]]) > 1:
                rows, share = _raised_sites(alt[:, own], depth[:, own], all_alt, all_depth)
                raised.append((rows, share, np.tile(np.isin(np.arange(len(visits)), own), (len(rows), 1))))
    if not sum(len(rows) for rows, _, _ in raised):
        return fit
    # A site that two patients raise has a row for each.
    rows, share, own = map(np.concatenate, zip(*raised, strict=True))
    apart, together = run_model.fit(replace(sites.take(rows), withheld=own)), fit.take(rows)
    # With nobody else to ask, what every visit shows and none stands out in may well be a bad site.
    is_shown = (_standing(apart, context.min_qval) > 0) | (depth[rows] == 0)
    unlisted_alone = share == 1
    for listed in (context.known, context.tracked):
        if listed is not None and unlisted_alone.any():
            unlisted_alone &= ~site_index(apart.sites.table).isin(site_index(listed))
    in_doubt = ((is_shown & as_errors[rows]) | ~own).all(axis=1) & unlisted_alone
    is_better = _is_better(apart, together, context.min_qval, unlisted_alone)
    site, column = np.nonzero(is_better & own & ~in_doubt[:, None])
    arrays = {name: np.require(getattr(fit, name), requirements="W") for name in Fit.ARRAYS}
    for name, values in arrays.items():
        values[rows[site], column] = getattr(apart, name)[site, column]
    return Fit(fit.sites, **arrays)


def _raised_sites(
    alt: np.ndarray, depth: np.ndarray, all_alt: np.ndarray, all_depth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where visits have so many of the uncalled fragments as to raise the error rate, and their share of the depth.

    The visit with the most is left out, as the one to be harmed. The binomial chance of the rest having as many must be
    at most share^3, so that a run of many patients refits next to nothing by chance.
    """
    most = alt.max(axis=1)
    own, everybodys, share = alt.sum(axis=1) - most, all_alt - most, depth.sum(axis=1) / np.maximum(all_depth, 1)
    rows = np.flatnonzero((own > 0) & (everybodys * (1 - share) >= LEAST_LIFT * (everybodys - own)))
    rows = rows[bdtrc(own[rows] - 1, everybodys[rows], share[rows]) <= share[rows] ** 3]
    return rows, share[rows]


def _is_better(apart: Fit, together: Fit, min_qval: float, unlisted_alone: np.ndarray) -> np.ndarray:
    """A call beats a detection, and that beats neither. Between equals, the lower error rate gives the better limit.

    That is not so of the limit of a call where nobody else covers the site: its rate is then a guess from its class.
    """
    gain = _standing(apart, min_qval) - _standing(together, min_qval)
    is_cleaner = (apart.error_rate < together.error_rate) & (apart.shared_by_all <= together.shared_by_all)
    is_cleaner &= ~unlisted_alone[:, None]
    return ((gain > 0) | ((gain == 0) & is_cleaner)) & ~apart.inverted & ~together.inverted


def _standing(fit: Fit, min_qval: float) -> np.ndarray:
    detected = is_detected(fit.qval, fit.log_p, fit.sites.alt_total, min_qval)
    return (detected.astype(int) + (fit.qval >= min_qval)) * ~fit.shared_by_all
