"""Variants added to a simulated run at exactly their detection limit."""

from dataclasses import replace

import numpy as np

from lowvaf.calling.context import CallingContext, is_shown
from lowvaf.calling.power import observation_limits
from lowvaf.config.calling import CallingOptions
from lowvaf.config.model import ModelOptions
from lowvaf.config.simulation import Simulation
from lowvaf.inputs.sheet import default_sheet
from lowvaf.simulate.counts import simulate_counts
from tests.calling.cohort import fit_counts


def detection_rates(method, scale=1.0, **design):
    """The shares found, by discovery and as known variants, when one sample of each site gets `scale` x its limit."""
    counts, _ = simulate_counts(Simulation(**{"samples": 24, "targets": 2, "random_variants": [], **design}))
    sheet, rng = default_sheet(counts["sample"].to_numpy().tolist()), np.random.default_rng(0)
    fit, run_model = fit_counts(counts, sheet, ModelOptions(method=method))
    context = CallingContext(run_model.model, sheet, CallingOptions())
    site = np.arange(len(fit.sites))
    column = rng.integers(len(sheet), size=len(site))
    rates = []
    for known in (False, True):
        limit = observation_limits(fit, context, site, column, known)
        added = rng.binomial(fit.sites.ref[site, column], np.nan_to_num(scale * limit)[:, None])
        alt, ref = fit.sites.alt.copy(), fit.sites.ref.copy()
        alt[site, column] += added
        ref[site, column] -= added
        spiked = run_model.fit(replace(fit.sites, alt=alt, ref=ref))
        found = is_shown(spiked, context, site, column) if known else spiked.qval[site, column] >= context.min_qval
        rates.append(found[~np.isnan(limit)].mean())
    return rates
