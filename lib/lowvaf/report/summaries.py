"""Small tables that figures and warnings are drawn from. None grows with the target."""

import pandas as pd

from lowvaf.calling.context import CallingContext
from lowvaf.calling.power import detection_limits
from lowvaf.counts import CALL_KEY, is_snv
from lowvaf.models.base import Fit
from lowvaf.outputs.pieces import Pieces


def limits_by_position(profile: Fit, context: CallingContext) -> pd.DataFrame:
    """The detection limit of each position's hardest substitution, by sample. NaN: it could not have been called."""
    if profile.sites.complete:
        profile = profile.take(is_snv(profile.sites.table))
    limits = pd.DataFrame(detection_limits(profile, context), columns=profile.sites.samples)
    return limits.groupby([profile.sites.table[name] for name in ("chrom", "pos")], sort=False).max(skipna=False).T


def against_truth(truth: pd.DataFrame, candidates: Pieces) -> pd.DataFrame:
    """Each planted variant, faintest first, with what became of it."""
    planted = truth[[*CALL_KEY, "vaf"]].rename(columns={"vaf": "planted_vaf"})
    seen = candidates.select(lambda rows: rows[[*CALL_KEY, "vaf", "qval", "filter"]].merge(truth[CALL_KEY]))
    found = planted.merge(seen.drop_duplicates(CALL_KEY), how="left", on=CALL_KEY)
    return found.fillna({"filter": "missed"}).sort_values("planted_vaf")
