"""The gene, consequence and HGVS names of the rows of a table."""

from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from lowvaf.calling.calls import Calls
from lowvaf.counts import SITE_KEY
from lowvaf.genes.changes import Names, names_in
from lowvaf.genes.transcripts import Transcript
from lowvaf.inputs.reference import Reference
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


def name_changes(changes: pd.DataFrame, genes: pd.DataFrame, reference: Reference) -> pd.DataFrame:
    """The distinct changes that touch a gene, each with its NAMES."""
    changes = changes[SITE_KEY].drop_duplicates().sort_values(SITE_KEY, ignore_index=True)
    alleles = changes[SITE_KEY[1:]].to_numpy().tolist()
    found: dict[int, list[Names]] = defaultdict(list)
    for chrom, here in changes.groupby("chrom"):
        first = here["pos"].to_numpy()
        last = first + here["ref"].str.len().to_numpy() - 1
        near = (genes["chrom"] == chrom) & (genes["start"] < last.max()) & (genes["end"] >= first[0])
        for gene in genes[near].itertuples():
            if rows := here.index[(last > gene.start) & (first <= gene.end)].tolist():
                transcript = Transcript(gene, reference.fetch)
                for row in rows:
                    found[row].append(names_in(transcript, transcript.change(*alleles[row])))
    names = pd.DataFrame(map(_joined, found.values()), list(found), Names._fields, dtype=str)
    return changes.join(names[NAMES], how="inner")


def _joined(names: list[Names]) -> Names:
    """Where genes overlap, those whose protein or splicing changes outrank the others."""
    if len(names) == 1:
        return names[0]
    names = sorted([one for one in names if one.protein or "splice" in one.consequence] or names)
    return Names(*(",".join(dict.fromkeys(filter(None, texts))) for texts in zip(*names, strict=True)))
