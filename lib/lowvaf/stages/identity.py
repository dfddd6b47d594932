"""Whose each sample is, and what of anybody else's DNA it holds. That needs the whole target at once."""

from functools import partial

import numpy as np
import pandas as pd

from lowvaf.calling.inherited import tells_people_apart
from lowvaf.counts import SUBSTITUTIONS, is_snv, site_index
from lowvaf.models.batches import spread
from lowvaf.models.sites import Sites
from lowvaf.patients.contamination import contamination_table
from lowvaf.patients.identity import Genotypes, identity_table
from lowvaf.runner.workspace import Workspace
from lowvaf.stages.fitting import Fitted
from lowvaf.stages.quality import STEADYING_ERRORS, error_spectrum

MAX_IDENTITY_SITES = 2000


def compare_samples(run: Workspace, fitted: Fitted) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The concordance of each two samples, and each one's contamination, from the panel's inherited SNVs."""
    tasks = [(number,) for number in range(len(fitted.chunks))]
    sites = Sites.concat(list(run.workers.map("Comparing genotypes", partial(_inherited_sites, fitted), tasks)))
    if len(sites) and (tracked := run.inputs.tracked_sites) is not None:
        sites = sites.take(~site_index(sites.table).isin(site_index(tracked)))
    genotypes = Genotypes.of(sites.take(spread(len(sites), 1, MAX_IDENTITY_SITES)))
    sheet = run.inputs.samples.loc[sites.samples]
    return identity_table(genotypes, sheet), contamination_table(genotypes, sheet, _noise(fitted))


def _noise(fitted: Fitted) -> np.ndarray:
    """Each library's errors over the median library's, in the substitution where that is highest."""
    spectrum = error_spectrum(fitted)
    errors, depth = (spectrum[name].to_numpy().reshape(-1, len(SUBSTITUTIONS)) for name in ("errors", "depth"))
    typical = np.median(errors / np.maximum(depth, 1), axis=0) * depth
    return np.where(depth.any(axis=1), ((errors + STEADYING_ERRORS) / (typical + STEADYING_ERRORS)).max(axis=1), np.nan)


def _inherited_sites(fitted: Fitted, number: int) -> Sites:
    fit = fitted.chunk(number)
    return fit.sites.take(tells_people_apart(fit) & is_snv(fit.sites.table))
