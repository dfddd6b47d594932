"""The gene, consequence and protein change of the rows of a table."""

from collections.abc import Iterable

import pandas as pd

from lowvaf.calling.calls import Calls
from lowvaf.calling.filters import reaching_threshold
from lowvaf.counts import SITE_KEY
from lowvaf.inputs.reference import Reference
from lowvaf.outputs.consequences import name_changes, whole_changes
from lowvaf.outputs.tables import NAMES


def names_of(
    tables: Iterable[pd.DataFrame | None], genes: pd.DataFrame | None, reference: Reference | None
) -> pd.DataFrame | None:
    """The names of every change in these tables, for `with_names`. None if the run has no annotation."""
    if genes is None or reference is None:
        return None
    changes = [whole_changes(table) for table in tables if table is not None]
    return name_changes(pd.concat(changes), genes, reference)


def with_names(table: pd.DataFrame, names: pd.DataFrame | None) -> pd.DataFrame:
    if names is None:
        return table.assign(**dict.fromkeys(NAMES, ""))
    found = whole_changes(table).merge(names, on=SITE_KEY, how="left")[NAMES].fillna("")
    return table.assign(**found.set_index(table.index))


def site_names(calls: Calls, names: pd.DataFrame | None) -> pd.DataFrame:
    """Of the reported sites. Where some call is linked, the names are those of its calls, not of the SNV alone."""
    sites = with_names(calls.fit.sites.table[SITE_KEY].assign(linked="")[calls.reported], names)
    called = reaching_threshold(calls.candidates[calls.candidates["site"].isin(sites.index)])
    called = called[called["site"].isin(called.loc[(called["linked"] != "") & (called["gene"] != ""), "site"])]
    if len(called):
        joined = called.groupby("site")[NAMES].agg(lambda texts: ",".join(sorted(set(texts) - {""})))
        sites.loc[joined.index, NAMES] = joined
    return sites
