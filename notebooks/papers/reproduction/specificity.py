"""False calls per megabase in cohorts that carry no variant: Delhomme et al., Supplementary Figure S5."""

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from lowvaf.toolkit import ModelOptions
from reproduction.cohorts import Cohort

QVALS = np.arange(10, 101, 5)


def false_calls(cohort: Cohort, options: ModelOptions) -> pd.DataFrame:
    """For each method and threshold: the `calls`, and the `megabases` of all samples together."""
    megabases = cohort.sites.panel_size * cohort.sites.depth.any(axis=(0, 2)).sum() / 1e6
    most = cohort.sites.alt_total.max(axis=1)
    parts = []
    for method, model in cohort.models(options).items():
        qval = cohort.fit(model, most >= model.min_alt_count).qval
        thresholds = np.union1d(QVALS, [model.min_qval])
        calls = (qval[qval >= thresholds[0]] >= thresholds[:, None]).sum(axis=1)
        columns = {"method": method, "qval": thresholds, "default": thresholds == model.min_qval, "calls": calls}
        parts.append(pd.DataFrame(columns).assign(megabases=megabases))
    return pd.concat(parts, ignore_index=True)


def per_megabase(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """The parts of each `cohort` added up, with the rate and the exact 95% interval of a Poisson count."""
    table = pd.concat(parts).groupby(["cohort", "method", "qval", "default"], sort=False, as_index=False).sum()
    calls, megabases = table["calls"], table["megabases"]
    low, high = np.nan_to_num(gammaincinv(calls, 0.025)), gammaincinv(calls + 1, 0.975)
    return table.assign(per_mb=calls / megabases, low=low / megabases, high=high / megabases)
