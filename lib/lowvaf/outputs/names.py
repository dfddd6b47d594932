"""The gene, consequence and protein change of the rows of a table."""

from collections.abc import Iterable

import pandas as pd

from lowvaf.calling.calls import Calls
from lowvaf.counts import SITE_KEY
from lowvaf.inputs.reference import Reference
from lowvaf.outputs.consequences import name_changes
from lowvaf.outputs.tables import NAMES


def names_of(
    tables: Iterable[pd.DataFrame | None], genes: pd.DataFrame | None, reference: Reference | None
) -> pd.DataFrame | None:
    """The names of every change in these tables, for `with_names`. None if the run has no annotation."""
    if genes is None or reference is None:
        return None
    changes = [table[SITE_KEY] for table in tables if table is not None]
    return name_changes(pd.concat(changes), genes, reference)


def with_names(table: pd.DataFrame, names: pd.DataFrame | None) -> pd.DataFrame:
    if names is None:
        return table.assign(**dict.fromkeys(NAMES, ""))
    found = table[SITE_KEY].merge(names, on=SITE_KEY, how="left")[NAMES].fillna("")
    return table.assign(**found.set_index(table.index))


def site_names(calls: Calls, names: pd.DataFrame | None) -> pd.DataFrame:
    """Of the reported sites."""
    return with_names(calls.fit.sites.table[SITE_KEY][calls.reported], names)
