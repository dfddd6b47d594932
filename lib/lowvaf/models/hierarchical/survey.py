"""The fit of a survey's sites, as learning needs it."""

from dataclasses import dataclass

import numpy as np

from lowvaf.models.hierarchical.classes import Classes
from lowvaf.models.hierarchical.run import RunWide, fit_blocks
from lowvaf.models.sites import Sites

OUTLIER_Z = 3.0


@dataclass(frozen=True)
class Survey:
    """The fit of some sites, by site and sample. Log factors are -inf where nothing stands out."""

    weight: np.ndarray
    """The chance of plain error alone; 0 for an outlier, and in libraries that errors are not learnt from."""
    is_outlier: np.ndarray
    rate: np.ndarray
    spread: np.ndarray
    log_p: np.ndarray
    fraction: np.ndarray
    log_allele: np.ndarray
    log_burst: np.ndarray
    log_odds: np.ndarray
    variant_odds: np.ndarray


def faintest_outlier(survey: Survey, depth: np.ndarray, z: float = OUTLIER_Z) -> np.ndarray:
    """About the fraction that lies z standard deviations above the errors, allowing for skew; 1 if uncovered."""
    return np.minimum(z * survey.spread + (z**2 / 4 + 0.5) / np.maximum(depth, 1), 1)


def survey_of(run: RunWide, sites: Sites, classes: Classes) -> tuple[Survey, int]:
    """The fit of these sites, and how many of them did not converge."""
    whole, unsettled = dict[str, np.ndarray](), 0
    for rows, fit, found, shared_by_all, more in fit_blocks(run, sites, classes):
        plain = found.plain
        arrays = {
            "weight": (plain * (plain >= 0.5) * fit.usable.ravel() * ~shared_by_all.ravel()).astype(np.float32),
            "is_outlier": (plain < 0.5) | (fit.libraries.background & ~fit.usable).ravel() | shared_by_all.ravel(),
            "rate": found.rate,
            "spread": found.spread,
            "log_p": found.log_p,
            "fraction": found.spread_out(found.fraction, 0),
            "log_allele": found.spread_out(found.log_allele, -np.inf),
            "log_burst": found.spread_out(found.log_burst, -np.inf),
            "log_odds": found.spread_out(found.log_odds, -np.inf),
            "variant_odds": fit.null.variant,
        }
        whole = whole or {name: np.empty(sites.alt.shape[:2], values.dtype) for name, values in arrays.items()}
        for name, values in arrays.items():
            whole[name][rows] = values.reshape(fit.weight.shape)
        unsettled += more
    return Survey(**whole), unsettled
