"""A patient's visits share their variants, which a fit of the whole run can take for the errors of a bad site."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from lowvaf.calling.context import CallingContext, is_detected
from lowvaf.counts import site_index
from lowvaf.models.base import Fit
from lowvaf.models.batches import RunModel
from lowvaf.models.sites import Sites
from lowvaf.patients.residual import Patient

LEAST_LIFT = 1.2
"""A site is fitted again only if a patient's uncalled fragments raise its pooled fraction by this factor."""


def repeat_visits(sheet: pd.DataFrame) -> list[np.ndarray]:
    """For each patient with two or more specimens beside the normal, which samples those are."""
    names = sheet["patient"][sheet["patient"].duplicated() & (sheet["patient"] != "")].unique()
    visits = (Patient.of(name, sheet).visits for name in names)
    return [own for own in visits if sheet["specimen"].array[own].unique().size > 1]


def fit_visits_apart(run_model: RunModel, sites: Sites, context: CallingContext) -> Fit:
    """The fit of the whole run. Where a visit does better with its patient's visits withheld, it has that result."""
    fit = run_model.fit(sites)
    # With a saved model, the run's own samples teach nothing.
    if not run_model.roles["background"].all() or not (patients := repeat_visits(context.samples)):
        return fit
    as_errors = (fit.qval < context.min_qval) | fit.shared_by_all
    alt, depth = (counts * as_errors for counts in (sites.alt_total, sites.depth_total))
    is_known = np.zeros(len(sites), bool)
    if context.known is not None:
        is_known = site_index(sites.table).isin(site_index(context.known))
    arrays = {name: np.require(getattr(fit, name), requirements="W") for name in Fit.ARRAYS}
    for batch in run_model.batches.values():
        all_alt, all_depth = (counts[:, batch.columns].sum(axis=1) for counts in (alt, depth))
        for visits in patients:
            own = batch.columns[visits[batch.columns]]
            share = depth[:, own].sum(axis=1) / np.maximum(all_depth, 1)
            if len(own) < 2 or not len(rows := _raised_sites(alt[:, own], all_alt, share)):
                continue
            apart = run_model.withholding(visits).fit(sites.take(rows)).of_samples(own)
            is_better = _is_better(apart, fit.take(rows).of_samples(own), context.min_qval)
            # With nobody else to ask, what every visit shows and none stands out in may well be a bad site.
            in_all = ((_standing(apart, context.min_qval) > 0) | (depth[rows][:, own] == 0)).all(axis=1)
            in_doubt = in_all & as_errors[rows][:, own].all(axis=1) & (share[rows] == 1) & ~is_known[rows]
            site, column = np.nonzero(is_better & ~in_doubt[:, None])
            for name, values in arrays.items():
                values[rows[site], own[column]] = getattr(apart, name)[site, column]
    return Fit(fit.sites, **arrays)


def _raised_sites(visits: np.ndarray, everybodys: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Where visits with this share of the depth have so many of the uncalled fragments as to raise the error rate.

    The visit with the most is left out, as the one to be harmed. The binomial chance of the rest having as many must be
    at most share^3, so that a run of many patients refits next to nothing by chance.
    """
    most = visits.max(axis=1)
    own, everybodys = visits.sum(axis=1) - most, everybodys - most
    rows = np.flatnonzero((own > 0) & (everybodys * (1 - share) >= LEAST_LIFT * (everybodys - own)))
    return rows[bdtrc(own[rows] - 1, everybodys[rows], share[rows]) <= share[rows] ** 3]


def _is_better(apart: Fit, together: Fit, min_qval: float) -> np.ndarray:
    """A call beats a detection, and that beats neither. Between equals, the lower error rate gives the better limit."""
    gain = _standing(apart, min_qval) - _standing(together, min_qval)
    is_cleaner = (apart.error_rate < together.error_rate) & (apart.shared_by_all <= together.shared_by_all)
    return ((gain > 0) | ((gain == 0) & is_cleaner)) & ~apart.inverted & ~together.inverted


def _standing(fit: Fit, min_qval: float) -> np.ndarray:
    detected = is_detected(fit.qval, fit.log_p, fit.sites.alt_total, min_qval)
    return (detected.astype(int) + (fit.qval >= min_qval)) * ~fit.shared_by_all
