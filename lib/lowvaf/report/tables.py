"""Tables for people. A notebook shows their first rows; a page's scripts sort, filter and print them whole."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
from IPython.display import HTML

from lowvaf.calling.filters import FAILS, FLAGS, PASS
from lowvaf.counts import SITE_KEY
from lowvaf.outputs.pieces import Change, Pieces
from lowvaf.outputs.tables import added_columns
from lowvaf.report.columns import as_text, as_users_own, describe, for_people
from lowvaf.report.results import Results, calls_first
from lowvaf.report.statuses import explained
from lowvaf.report.templating import counted, output, packed, rounded

MOST_ROWS = 100_000
"""A page holds so many rows of a table, and says if there are more."""
PREVIEW_ROWS = 50
SITE_COLUMNS = ["position", "change", "gene", "protein"]
SHOWN_QUALITY = ["status", "calls", "mean_depth", "callable_share", "error_rate", "lod"]
SHEET_ROLES = ["control", "specimen", "normal", "batch", "input_ng", "patient", "day", "mixture"]
DERIVED_FROM = {"position": SITE_KEY, "vaf_interval": ["vaf_low", "vaf_high"]}
ORDERS: dict[str, Change] = {
    "calls": calls_first,
    "candidates": lambda rows: rows[rows["filter"] != PASS].sort_values("qval", ascending=False, kind="stable"),
    "known": lambda rows: rows.iloc[np.lexsort((rows["status"] == "not_detected", rows["status"] != "detected"))],
    "specimen_calls": lambda rows: rows[rows["libraries"] > 1].sort_values(["replicates", "vaf"]),
    "pairs": lambda rows: rows.iloc[np.lexsort((rows["status"] != "SOMATIC", rows["status"].str.startswith("GERM")))],
}
"""Which rows of each long table a page shows, the most pressing first."""
Source: TypeAlias = Results | pd.DataFrame
"""A run's results, whose table is then read a piece at a time, or some rows of that table."""


def table(
    rows: pd.DataFrame,
    noun: str,
    columns: list[str] | None = None,
    *,
    meanings: Mapping[str, str] | None = None,
    file: str = "",
    role: str = "",
    total: int | None = None,
) -> HTML:
    """Any table, of rows that are each a `noun`. Those of its columns that are not listed show in views only.

    `meanings` explain its statuses, `file` holds all its rows, and `role` tells the scripts that it is one of theirs.
    `total` is the length of a table of which these are only the first rows.
    """
    total = total or len(rows)
    wanted = [name for name in rows if not str(name).startswith((FAILS, FLAGS))]
    plain = for_people(rows.head(MOST_ROWS)[wanted])
    plain = plain.loc[:, (plain.notna() & (plain != "")).any()]
    replaced = [name for derived, names in DERIVED_FROM.items() if derived in plain for name in names]
    shown = [name for name in columns or plain if name in plain and name not in replaced]
    about = {name: describe(name, plain[name]) for name in plain}
    texts = (text for name in plain if about[name]["format"] == "status" for text in plain[name].unique())
    statuses = explained((status for text in texts for status in text.split(";")), meanings)
    left_out = f"This page holds the first {counted(len(plain), noun)} of {total:,}." * (total > len(plain))
    data = {
        "noun": noun,
        "role": role,
        "shown": shown,
        "meanings": statuses,
        "left_out": left_out + f" {file} holds them all." * bool(left_out and file),
        "columns": [
            about[name] | {"values": rounded(values) if values.dtype.kind == "f" else values}
            for name, values in plain.items()
        ],
    }
    return output(
        "table",
        data=packed(data),
        columns=[about[name] for name in shown],
        preview=as_text(plain.head(PREVIEW_ROWS))[shown].to_numpy().tolist(),
        statuses=statuses,
        noun=noun,
        total=total,
    )


def first_rows(source: Source, name: str) -> tuple[pd.DataFrame, int]:
    """As many rows of a long table as a page holds, in its order, and how many there are in all."""
    return _pieces_of(source, name).first(ORDERS[name], MOST_ROWS)


def _pieces_of(source: Source, name: str) -> Pieces:
    return source.pieces[name] if isinstance(source, Results) else Pieces.of(source)


def calls_table(calls: Source) -> HTML:
    rows, total = first_rows(calls, "calls") if isinstance(calls, Results) else (calls, len(calls))
    columns = ["qval", "status", "replicates", "consequence", "error_rate"]
    return _candidates_table(rows, total, "call", columns, "calls.tsv")


def rejected_table(candidates: Source) -> HTML:
    rows, total = first_rows(candidates, "candidates")
    return _candidates_table(rows, total, "candidate", ["qval", "filter", "consequence"], "candidates.tsv")


def _candidates_table(rows: pd.DataFrame, total: int, noun: str, columns: list[str], file: str) -> HTML:
    rows = as_users_own(rows, added_columns(rows))
    shown = ["sample", *SITE_COLUMNS, "vaf", "alt_count", "depth", *columns, *added_columns(rows)]
    return table(rows, noun, [*shown, "flags", "notes"], file=file, role="candidates", total=total)


def sheet_table(sheet: pd.DataFrame) -> HTML:
    return table(_shown_sheet(sheet).reset_index(), "sample")


def coverage_table(coverage: pd.DataFrame) -> HTML:
    rows = coverage[["status", "mean_depth", "median_depth", "callable_share"]].join(reads_by_fate(coverage))
    return table(rows.sort_values("status", kind="stable").reset_index(), "sample")


def molecules_table(coverage: pd.DataFrame) -> HTML:
    columns = [
        "molecules",
        "reads_per_molecule",
        "lone_share",
        "duplex_share",
        "conversion",
        "gain_from_doubling",
        "umi",
    ]
    return table(coverage[columns].reset_index(), "sample")


def samples_table(results: Results) -> HTML:
    """Failed samples first. The sheet's columns follow the measured ones, and a sample's view has the rest."""
    quality, sheet = results.quality, _shown_sheet(results.inputs.samples)
    fates = reads_by_fate(quality)
    of_sheet = results.inputs.samples.columns.difference(SHOWN_QUALITY).intersection(quality.columns)
    measured = quality.drop(columns=[*of_sheet, *quality.filter(regex="^reads$|^dropped_|_sheet$")])
    rows = measured.join(fates).join(sheet).sort_values("status", kind="stable").reset_index()
    return table(rows, "sample", ["sample", *SHOWN_QUALITY, *fates, *sheet], file="sample_qc.tsv", role="samples")


def _shown_sheet(sheet: pd.DataFrame) -> pd.DataFrame:
    sheet = sheet.drop(columns=["path", "path2"])
    sheet = sheet.assign(specimen=sheet["specimen"].where(sheet["specimen"] != sheet.index, ""))
    return as_users_own(sheet, sheet.columns.difference(SHEET_ROLES))


def reads_by_fate(coverage: pd.DataFrame) -> pd.DataFrame:
    """The reads counted, and the share of all that was dropped for each reason that occurs."""
    if "reads" not in coverage:
        return coverage[[]]
    dropped = coverage.filter(regex="^dropped_").select_dtypes("number")
    shares = dropped.div(coverage["reads"] + dropped.sum(axis=1), axis=0)
    return coverage[["reads"]].join(shares.loc[:, dropped.any()])


def known_table(known: Source) -> HTML:
    """On a page, also the grid of variants and samples."""
    rows, total = first_rows(known, "known")
    columns = ["sample", "name", "position", "change", "status", "vaf", "lod", "alt_count", "depth", "vaf_interval"]
    shown, rows = [*columns, "p_value", "filter", "note"], rows.assign(filter=rows["filter"].replace(PASS, ""))
    return table(rows, "test", shown, file="known.tsv", role="known", total=total)


def known_summary(known: Source) -> HTML:
    """For each known variant, how many samples have each status, and the range of the limits where it is absent."""
    pieces = _pieces_of(known, "known")
    statuses = sorted({status for rows in pieces for status in rows["status"].unique()})

    def by_variant(rows: pd.DataFrame) -> pd.DataFrame:
        variants = rows.filter(["name", *SITE_KEY, "gene", "protein"])
        figures = {status: rows["status"] == status for status in statuses}
        grouped = variants.assign(**figures, lod=rows["lod"].where(rows["status"] == "not_detected")).groupby(
            list(variants), sort=False, dropna=False
        )
        return grouped[statuses].sum().join(grouped["lod"].agg(best_lod="min", worst_lod="max")).reset_index()

    return table(pieces.select(by_variant), "variant")


def replicates_table(specimen_calls: Source) -> HTML:
    rows, total = first_rows(specimen_calls, "specimen_calls")
    columns = ["replicates", "libraries", "called", "vaf", "alt_count", "depth", "qval", "filter"]
    return table(rows, "allele", ["specimen", *SITE_COLUMNS, *columns], file="specimen_calls.tsv", total=total)


def pairs_table(pairs: Source) -> HTML:
    rows, total = first_rows(pairs, "pairs")
    columns = ["tumor", "normal", *SITE_COLUMNS, "status", "tumor_vaf", "tumor_depth", "normal_vaf", "normal_depth"]
    shown = [*columns, "normal_lod", "contamination_source", "filter"]
    return table(rows.assign(filter=rows["filter"].replace(PASS, "")), "allele", shown, file="pairs.tsv", total=total)
