"""Rare germline calls against a second caller's: Figure 5 of Delhomme et al."""

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf import DataError, call_variants
from lowvaf.toolkit import Model, Sites, sites_from_counts, take_positions
from reproduction.cohorts import MAX_SIZE, Cohort

SITE_KEY = ["chrom", "pos", "ref", "alt"]
CALL_KEY = ["sample", *SITE_KEY]
MIN_DEPTH = 20
MIN_VAF = 0.1
"""A fainter call of ours does not claim to be germline."""
MAX_CARRIER_SHARE = 0.1
CALLED_BY = {"both": "both", "left_only": "lowvaf only", "right_only": "second caller only"}


def germline_cohort(counts: xr.Dataset, sheet: pd.DataFrame, theirs: pd.DataFrame) -> Cohort:
    """The sites that either caller could report. They are few, and are found chunk by chunk in a target of any size."""
    size, samples = counts.sizes["position"], counts.sizes["sample"]
    parts = []
    for index in np.array_split(np.arange(size), size * samples // MAX_SIZE + 1):
        sites = sites_from_counts(take_positions(counts, index).compute())
        shown = (sites.alt_total >= np.maximum(MIN_VAF * sites.depth_total, 2)).any(axis=1)
        parts.append(sites.take(shown | sites.table["pos"].isin(theirs["pos"]).to_numpy()))
    return Cohort(counts, sheet, Sites.concat(parts))


def compared(cohort: Cohort, model: Model, theirs: pd.DataFrame, **calling: object) -> pd.DataFrame:
    """The genotypes that either caller reports, in samples that both have and where our depth is at least 20.

    The columns are those of CALL_KEY, then `vaf`, `kind`, `called_by` and whether the allele is `rare`.
    `calling` takes keys of that section. A call beside a much stronger variant fails, as in the paper.
    """
    sites = cohort.sites
    samples = pd.Index(sites.samples).intersection(theirs["sample"].unique())
    if samples.empty:
        raise DataError(f"experiment.genotypes names {theirs['sample'].iloc[0]}, but none of the run's samples.")
    candidates = call_variants(cohort.scores(model), cohort.counts, cohort.sheet, **{"nearby_rule": "paper"} | calling)
    ours = candidates[candidates["filter"] == "PASS"]
    names = {name.removeprefix("chr"): name for name in sites.table["chrom"].unique()}
    theirs = theirs.assign(chrom=theirs["chrom"].map(lambda name: names.get(name.removeprefix("chr"), name)))
    table = ours.loc[ours["vaf"] >= MIN_VAF, CALL_KEY].merge(theirs, how="outer", indicator="called_by")

    # An allele that no read shows has no site, but its position has.
    places = sites.table[SITE_KEY].reset_index(drop=True).reset_index(names="row")
    table = table[table["sample"].isin(samples)].merge(places, how="left")
    table = table.merge(places.drop_duplicates(["chrom", "pos"])[["chrom", "pos", "row"]], on=["chrom", "pos"])
    row = table["row_x"].fillna(table["row_y"]).astype(int)
    column = pd.Index(sites.samples).get_indexer(table["sample"])
    depth = sites.depth_total[row, column]
    table = table[CALL_KEY].assign(
        vaf=sites.alt_total[row, column] * table["row_x"].notna() / np.maximum(depth, 1),
        kind=np.where(table["ref"].str.len() == table["alt"].str.len(), "SNVs", "indels"),
        called_by=table["called_by"].cat.reorder_categories(list(CALLED_BY)).cat.rename_categories(CALLED_BY),
        rare=table.groupby(SITE_KEY)["sample"].transform("size") <= max(MAX_CARRIER_SHARE * len(samples), 1),
    )
    return table[depth >= MIN_DEPTH].reset_index(drop=True)


def concordance(genotypes: pd.DataFrame) -> pd.DataFrame:
    """By kind: the genotypes of each caller, the share that both make, and our share of the second caller's."""
    table = genotypes.groupby(["kind", "called_by"], observed=False).size().unstack()
    table = table.reindex(index=["SNVs", "indels"], columns=list(CALLED_BY.values()), fill_value=0)
    both = table["both"]
    return table.assign(concordance=both / table.sum(axis=1), sensitivity=both / (both + table["second caller only"]))
