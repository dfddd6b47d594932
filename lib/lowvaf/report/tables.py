"""Tables for people. A notebook shows their first rows; a page's scripts sort, filter and print them whole."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from IPython.display import HTML

from lowvaf.calling.filters import FAILS, FLAGS, PASS
from lowvaf.counts import SITE_KEY
from lowvaf.outputs.tables import added_columns
from lowvaf.report.columns import as_text, as_users_own, describe, for_people
from lowvaf.report.results import Results
from lowvaf.report.statuses import explained
from lowvaf.report.templating import counted, output, packed, rounded

MOST_ROWS = 100_000
"""A page holds so many rows of a table, and says if there are more."""
PREVIEW_ROWS = 50
SITE_COLUMNS = ["position", "change", "gene", "protein"]
SHOWN_QUALITY = ["status", "calls", "mean_depth", "callable_share", "error_rate", "lod"]
SHEET_ROLES = ["control", "specimen", "normal", "batch", "input_ng", "patient", "day", "mixture"]
DERIVED_FROM = {"position": SITE_KEY, "vaf_interval": ["vaf_low", "vaf_high"]}


def table(
    rows: pd.DataFrame,
    noun: str,
    columns: list[str] | None = None,
    *,
    meanings: Mapping[str, str] | None = None,
    file: str = "",
    role: str = "",
) -> HTML:
    """Any table, of rows that are each a `noun`. Those of its columns that are not listed show in views only.

    `meanings` explain its statuses, `file` holds all its rows, and `role` tells the scripts that it is one of theirs.
    """
    wanted = [name for name in rows if not str(name).startswith((FAILS, FLAGS))]
    plain = for_people(rows.head(MOST_ROWS)[wanted])
    plain = plain.loc[:, (plain.notna() & (plain != "")).any()]
    replaced = [name for derived, names in DERIVED_FROM.items() if derived in plain for name in names]
    shown = [name for name in columns or plain if name in plain and name not in replaced]
    about = {name: describe(name, plain[name]) for name in plain}
    texts = (text for name in plain if about[name]["format"] == "status" for text in plain[name].unique())
    statuses = explained((status for text in texts for status in text.split(";")), meanings)
    left_out = f"This page holds the first {counted(len(plain), noun)} of {len(rows):,}." * (len(rows) > len(plain))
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
        total=len(rows),
    )


def calls_table(calls: pd.DataFrame) -> HTML:
    return _candidates_table(calls, "call", ["qval", "status", "replicates", "consequence", "error_rate"], "calls.tsv")


def rejected_table(candidates: pd.DataFrame) -> HTML:
    return _candidates_table(
        rejected_first(candidates), "candidate", ["qval", "filter", "consequence"], "candidates.tsv"
    )


def _candidates_table(rows: pd.DataFrame, noun: str, columns: list[str], file: str) -> HTML:
    rows = as_users_own(rows, added_columns(rows))
    shown = ["sample", *SITE_COLUMNS, "vaf", "alt_count", "depth", *columns, *added_columns(rows)]
    return table(rows, noun, [*shown, "flags", "notes"], file=file, role="candidates")


def rejected_first(candidates: pd.DataFrame) -> pd.DataFrame:
    """The candidates that are no calls, the strongest first."""
    return candidates[candidates["filter"] != PASS].sort_values("qval", ascending=False, kind="stable")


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


def known_table(known: pd.DataFrame) -> HTML:
    """On a page, also the grid of variants and samples."""
    rows = known_first(known)
    columns = ["sample", "name", "position", "change", "status", "vaf", "lod", "alt_count", "depth", "vaf_interval"]
    shown = [*columns, "p_value", "filter", "note"]
    return table(rows.assign(filter=rows["filter"].replace(PASS, "")), "test", shown, file="known.tsv", role="known")


def known_first(known: pd.DataFrame) -> pd.DataFrame:
    """Detected variants first, then those that were not ruled out."""
    return known.iloc[np.lexsort((known["status"] == "not_detected", known["status"] != "detected"))]


def known_summary(known: pd.DataFrame) -> HTML:
    """For each known variant, how many samples have each status, and the range of the limits where it is absent."""
    statuses = pd.get_dummies(known["status"].astype(str), dtype=int)
    rows = known.filter(["name", *SITE_KEY, "gene", "protein"]).join(statuses)
    grouped = rows.assign(lod=known["lod"].where(known["status"] == "not_detected")).groupby(
        list(rows.columns.difference(statuses.columns, sort=False)), sort=False, dropna=False
    )
    limits = grouped["lod"].agg(best_lod="min", worst_lod="max")
    return table(grouped[list(statuses)].sum().join(limits).reset_index(), "variant")


def replicates_table(specimen_calls: pd.DataFrame) -> HTML:
    rows = specimen_calls.query("libraries > 1").sort_values(["replicates", "vaf"])
    columns = ["replicates", "libraries", "called", "vaf", "alt_count", "depth", "qval", "filter"]
    return table(rows, "allele", ["specimen", *SITE_COLUMNS, *columns], file="specimen_calls.tsv")


def pairs_table(pairs: pd.DataFrame) -> HTML:
    """Somatic alleles first, and germline ones last."""
    rows = pairs.iloc[np.lexsort((pairs["status"] != "SOMATIC", pairs["status"].str.startswith("GERMLINE")))]
    columns = ["tumor", "normal", *SITE_COLUMNS, "status", "tumor_vaf", "tumor_depth", "normal_vaf", "normal_depth"]
    shown = [*columns, "normal_lod", "contamination_source", "filter"]
    return table(rows.assign(filter=rows["filter"].replace(PASS, "")), "allele", shown, file="pairs.tsv")
