"""The dilution experiments of Rabadan et al.: Figure 6 and Table 1."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf import DataError
from lowvaf.toolkit import ModelOptions, Sites, benjamini_hochberg, log_pool_tail
from reproduction.cohorts import Cohort
from reproduction.histograms import ALPHA, CHANGES, DISTRIBUTIONS, equation_4, error_sites, has_change, of_changes

DILUTIONS = {
    "1:10": 1e-1,
    "1:100": 1e-2,
    "1:1000": 1e-3,
    "5:10000": 5e-4,
    "1:10000": 1e-4,
    "5:100000": 5e-5,
    "1:100000": 1e-5,
}
DEPTHS = {"10,000x": 10_000, "100,000x": 100_000, "1,000,000x": 1_000_000}
PAPER = "paper's thresholds"


class Variant(NamedTuple):
    name: str
    chrom: str
    pos: int
    ref: str
    alt: str

    def row_in(self, sites: Sites) -> int:
        table = sites.table
        same = (table["pos"] == self.pos) & (table["ref"] == self.ref) & (table["alt"] == self.alt)
        for row in np.flatnonzero(same):
            if table["chrom"][row].removeprefix("chr") == self.chrom and sites.depth[row].any():
                return int(row)
        raise DataError(
            f"No read covers {self.name}, {self.chrom}:{self.pos} {self.ref}>{self.alt}. "
            "Check `targets`, and that the reads are aligned to GRCh37 (hg19)."
        )

    def errors_beside(self, sites: Sites) -> Sites:
        """The sites of Figures 2 to 5: the paper takes the real variant out."""
        return error_sites(sites.take(np.arange(len(sites)) != self.row_in(sites)))


Y234C = Variant("TP53 Y234C", "17", 7_577_580, "T", "C")
K700E = Variant("SF3B1 K700E", "2", 198_266_834, "T", "C")


@dataclass(frozen=True)
class Series:
    """The dilutions that were sequenced to one depth."""

    cohort: Cohort
    errors: Sites
    row: int
    """That of Y234C among the cohort's sites."""
    dilution: np.ndarray
    """The cell line's share of each sample's DNA."""

    @property
    def depth(self) -> int:
        return round(self.errors.depth_total.mean())

    def variant_reads(self) -> pd.Series:
        """By dilution, rescaled to the mean depth."""
        site = self.cohort.sites.take(np.array([self.row]))
        return pd.Series(site.alt_total[0], self.dilution) / site.depth_total[0] * self.depth

    def thresholds(self, changes: str) -> dict[str, int]:
        """The fewest reads that are significant at the mean depth."""
        model = equation_4(of_changes(self.errors, changes))
        tests = {"known variant": 1, "discovery": self.errors.panel_size}
        return {use: model.threshold(self.depth, ALPHA / number) for use, number in tests.items()}


def dilution_series(counts: xr.Dataset, sheet: pd.DataFrame) -> dict[str, Series]:
    """A series for each `batch` of the sheet, the shallowest first."""
    dilution = pd.to_numeric(sheet.get("dilution", pd.Series("", sheet.index)), errors="coerce")
    if len(wrong := sheet.index[~dilution.between(0, 1)]):
        raise DataError(
            f"The sample sheet gives no `dilution` for {wrong[0]}. Expected the cell line's share of the DNA, "
            "from 0 to 1: 0.0005 for 5:10,000."
        )
    series = {}
    for batch, columns in sheet.groupby("batch").indices.items():
        cohort = Cohort.from_counts(counts.isel(sample=columns), sheet.iloc[columns].assign(mixture=True))
        sites = cohort.sites
        one = Series(cohort, Y234C.errors_beside(sites), Y234C.row_in(sites), dilution.to_numpy()[columns])
        series[str(batch) or f"{one.depth:,}x"] = one
    return dict(sorted(series.items(), key=lambda item: item[1].depth))


def thresholds(runs: Iterable[dict[str, Series]]) -> pd.DataFrame:
    """For each run, series and kind of change: the threshold for a known variant, and for discovery."""
    return pd.DataFrame(
        {"series": name, "changes": changes, **series.thresholds(changes)}
        for run in runs
        for name, series in run.items()
        for changes in CHANGES
    )


def detections(runs: Iterable[dict[str, Series]], options: ModelOptions) -> pd.DataFrame:
    """For each run, series, method and sample: whether Y234C is found, and the calls made at other sites."""
    parts = []
    for number, run in enumerate(runs):
        for name, series in run.items():
            outcomes = {PAPER: _by_thresholds(series)}
            for method, model in series.cohort.models(options).items():
                fit = series.cohort.fit(model)
                outcomes[method] = fit.log_p < np.log(ALPHA), fit.qval >= model.min_qval
            for method, (known, called) in outcomes.items():
                found = {"known variant": known[series.row], "discovery": called[series.row]}
                others = called.sum(axis=0) - called[series.row]
                labels = {"run": number, "series": name, "method": method, "dilution": series.dilution}
                parts.append(pd.DataFrame(labels | found | {"other calls": others}))
    return pd.concat(parts, ignore_index=True)


def _by_thresholds(series: Series) -> tuple[np.ndarray, np.ndarray]:
    """Which observations pass the two thresholds of their kind of change, taken at each one's own depth."""
    sites = series.cohort.sites
    alt, depth = sites.alt_total, sites.depth_total
    log_p = np.zeros(alt.shape)
    for changes in ("transitions", "transversions"):
        rows = has_change(sites, changes)
        log_p[rows] = equation_4(of_changes(series.errors, changes)).log_tail(alt[rows], depth[rows])
    return log_p < np.log(ALPHA), log_p < np.log(ALPHA / sites.panel_size)


def faintest(rates: pd.Series) -> float:
    """The last dilution, going down, before the first that is found less than half the time."""
    rates = rates[rates.index > 0].sort_index(ascending=False)
    return float(rates.index[(rates >= 0.5).cummin()].min())


def printed_table_1() -> pd.DataFrame:
    table = pd.read_csv(Path(__file__).with_name("sf3b1_table1.tsv"), sep="\t", comment="#", index_col="sample")
    return table.assign(control=table.index.str.startswith("control"))


def counted_table_1(sites: Sites) -> pd.DataFrame:
    """The same columns of counts, from a run's own reads."""
    if sites.control.sum() < 2:
        raise DataError("Table 1 pools the healthy donors: mark at least 2 as `control` in the sample sheet.")
    row = K700E.row_in(sites)
    columns = {"alt_count": sites.alt_total[row], "depth": sites.depth_total[row], "control": sites.control}
    return pd.DataFrame(columns, pd.Index(sites.samples, name="sample"))


def against_controls(table: pd.DataFrame) -> pd.DataFrame:
    """Equations 1 and 2 for each row against the other controls, as base-10 logs: some are far under any float."""
    alt, depth = table["alt_count"], table["depth"]
    errors, pooled = (values[table["control"]].sum() - values * table["control"] for values in (alt, depth))
    exact, limit = (log_pool_tail(alt, depth, errors, pooled, form) for form in DISTRIBUTIONS)
    logs = {"p": exact, "fdr": benjamini_hochberg(exact[None], len(table))[0], "nb": limit}
    return pd.DataFrame(logs, table.index) / np.log(10)


def from_log10(value: float) -> str:
    """A probability, from its base-10 log.

    >>> from_log10(-0.5), from_log10(-2797.5)
    ('0.316', '3.2e-2798')
    """
    return f"{10**value:.3g}" if value > -300 else f"{10 ** (value % 1):.2g}e{value // 1:.0f}"
