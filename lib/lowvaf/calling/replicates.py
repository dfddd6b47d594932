"""Technical replicates: whether the other libraries of a specimen bear a call out."""

import numpy as np
import pandas as pd

from lowvaf.calling.context import CallingContext, is_shown
from lowvaf.calling.filters import PASS
from lowvaf.calling.observations import fraction, observation_table
from lowvaf.calling.power import has_power
from lowvaf.counts import SITE_KEY
from lowvaf.models.base import Fit

VERDICTS = np.array(["", "confirmed", "underpowered", "discordant"], dtype=object)
"""From best to worst: a candidate takes the worst that any other library gives it."""


def has_replicates(samples: pd.DataFrame) -> bool:
    return not samples["specimen"].is_unique


def replicate_verdicts(fit: Fit, context: CallingContext, candidates: pd.DataFrame) -> np.ndarray:
    """For each candidate, what the specimen's other libraries say; empty if it has none."""
    worst = np.zeros(len(candidates), np.int64)
    if has_replicates(context.samples):
        own = candidates[["site", "column", "specimen", "vaf"]].assign(row=np.arange(len(candidates)))
        others = own.merge(_libraries(fit, context), on="specimen")
        others = others[others["library"] != others["column"]]
        site, library, vaf = (others[name].to_numpy() for name in ("site", "library", "vaf"))
        silent = ~is_shown(fit, context, site, library)
        verdict = 1 + silent
        verdict[silent] += has_power(fit, context, site[silent], library[silent], vaf[silent], known=True)
        np.maximum.at(worst, others["row"].to_numpy(), verdict)
    return VERDICTS[worst]


def specimen_calls(fit: Fit, context: CallingContext, called: pd.DataFrame) -> pd.DataFrame:
    """One row for each specimen and allele that any of its libraries calls, with their counts pooled.

    The verdict is that of the best library: one that passes, if any does.
    """
    key = ["site", "specimen"]
    ranked = called.assign(failed=called["filter"] != PASS).sort_values(
        ["failed", "qval", "sample"], ascending=[True, False, True]
    )
    best = ranked.drop_duplicates(key)[[*key, *SITE_KEY, "qval", "replicates", "filter", "linked"]]
    members = best[key].merge(_libraries(fit, context), on="specimen")
    libraries = observation_table(fit, members["site"].to_numpy(), members["library"].to_numpy())
    libraries = libraries.assign(
        specimen=members["specimen"], libraries=1, called=libraries["qval"] >= context.min_qval
    )
    pooled = libraries.groupby(key)[["libraries", "called", "depth", "alt_count"]].sum()
    table = best.join(pooled, on=key).sort_values(key)
    return table.assign(vaf=fraction(table["alt_count"].to_numpy(), table["depth"].to_numpy()))


def _libraries(fit: Fit, context: CallingContext) -> pd.DataFrame:
    specimens = context.sheet_of(fit)["specimen"]
    return pd.DataFrame({"specimen": specimens.array, "library": np.arange(len(specimens))})
