"""Summaries that show whether what was learnt fits the run."""

import numpy as np
import xarray as xr

from lowvaf.models.hierarchical.classes import CHANGES, SETTINGS, Classes
from lowvaf.models.hierarchical.survey import Survey
from lowvaf.models.sites import Sites

P_VALUES = np.logspace(-1, -7, 13)
MEAN_EDGES = np.logspace(-2, 5, 22)


def check_fit(sites: Sites, classes: Classes, survey: Survey) -> xr.Dataset:
    depth = sites.depth_total
    class_depth = np.zeros((len(CHANGES), SETTINGS, sites.depth.shape[-1]))
    np.add.at(class_depth, (classes.change, classes.setting), sites.depth.sum(axis=1))

    covered = depth > 0
    log_p, errors_only = survey.log_p[covered], survey.log_odds[covered] < 0
    every, errors = (np.searchsorted(np.sort(x), np.log(P_VALUES), "right") for x in (log_p, log_p[errors_only]))

    plain = covered & (classes.kind == 0)[:, None] & ~survey.is_outlier
    count, mean = sites.alt_total[plain], survey.rate[plain] * depth[plain]
    place = np.digitize(mean, MEAN_EDGES[1:-1])
    size, means, squares = (np.bincount(place, x, len(MEAN_EDGES) - 1) for x in (None, count, (count - mean) ** 2))
    variables = {
        "class_depth": (("change", "setting", "evidence"), class_depth),
        "tail_expected": ("p_value", P_VALUES * covered.sum()),
        "tail_observed": ("p_value", every),
        "tail_errors": ("p_value", errors),
        "bin_observations": ("bin", size),
        "bin_mean": ("bin", means / np.maximum(size, 1)),
        "bin_variance": ("bin", squares / np.maximum(size, 1)),
    }
    return xr.Dataset(variables, {"p_value": P_VALUES})
