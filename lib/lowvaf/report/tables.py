"""Tables for people: rounded, labelled, and on a page sortable and searchable."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from IPython.display import HTML
from markupsafe import Markup, escape

from lowvaf.calling.filters import PASS
from lowvaf.plots.style import percent
from lowvaf.report.results import Results
from lowvaf.report.templating import output

MOST_CALLS, MOST_ROWS = 20_000, 2_000
LONGEST_ALLELE, LONGEST_TEXT = 8, 120
HEADINGS = {
    "alt_count": "Alt. count",
    "vaf": "VAF",
    "planted_vaf": "Planted VAF",
    "interval": "95% interval",
    "tumor": "Tumour",
    "tumor_vaf": "Tumour VAF",
    "tumor_depth": "Tumour depth",
    "normal_vaf": "Normal VAF",
    "qval": "qval",
    "p_value": "p-value",
    "lod": "Detection limit",
    "normal_lod": "Normal's limit",
    "lod_basis": "Limit set by",
    "callable_share": "Callable",
    "input_ng": "Input (ng)",
    "dropped_qc_failed": "Dropped: QC-failed",
    "dropped_low_mapping_quality": "Dropped: low MAPQ",
}
NOTES = {
    "known": "known: {}",
    "status": "origin: {}",
    "replicates": "replicates {}",
    "linked": "linked: {}",
    "flags": "flag: {}",
    "contamination_source": "contamination from {}?",
    "leak_source": "100 times as strong in {}",
}
TONES = {
    **dict.fromkeys(("pass", "PASS", "confirmed"), "good"),
    **dict.fromkeys(("detected", "SOMATIC"), "found"),
    **dict.fromkeys(("failed", "missed", "no_coverage", "discordant", "POSSIBLE_CONTAMINATION"), "bad"),
}
SITE_COLUMNS = ["position", "change", "gene", "protein"]


def table(
    rows: pd.DataFrame,
    noun: str,
    columns: list[str] | None = None,
    *,
    most: int = MOST_ROWS,
    linked: Collection[int] = (),
) -> HTML:
    """Any result table, without its empty columns. A row whose index is among `linked` leads to its evidence."""
    shown = rows.head(most)
    text = as_text(shown)
    names = [name for name in columns or text if name in text and (text[name] != "").any()]
    is_number = [name in shown and shown[name].dtype.kind in "iuf" for name in names]
    cells = [_cells(name, text[name], shown.get(name), linked) for name in names]
    headings = [HEADINGS.get(name, _heading(name)) for name in names]
    return output(
        "table",
        headings=zip(headings, is_number, strict=True),
        rows=[Markup("".join(row)) for row in zip(*cells, strict=True)],
        noun=noun,
        total=len(rows),
    )


def calls_table(calls: pd.DataFrame, linked: Collection[int] = ()) -> HTML:
    columns = ["sample", *SITE_COLUMNS, "vaf", "alt_count", "depth", "error_rate", "qval", "notes"]
    return table(calls, "call", columns, most=MOST_CALLS, linked=linked)


def rejected_table(candidates: pd.DataFrame) -> HTML:
    """The candidates that are no calls, the strongest first."""
    rejected = candidates[candidates["filter"] != PASS].sort_values("qval", ascending=False, kind="stable")
    return table(
        rejected, "candidate", ["sample", *SITE_COLUMNS, "vaf", "alt_count", "depth", "qval", "filter", "notes"]
    )


def sheet_table(sheet: pd.DataFrame) -> HTML:
    return table(_shown_sheet(sheet).reset_index(), "sample")


def coverage_table(coverage: pd.DataFrame) -> HTML:
    rows = coverage[["status", "mean_depth", "median_depth", "callable_share"]].join(reads_by_fate(coverage))
    return table(rows.sort_values("status", kind="stable").reset_index(), "sample")


def samples_table(results: Results) -> HTML:
    """Failed samples first. The sheet's columns follow the measured ones."""
    measured = results.quality[["status", "calls", "mean_depth", "callable_share", "error_rate", "lod"]]
    rows = measured.join(reads_by_fate(results.quality)).join(_shown_sheet(results.inputs.samples))
    return table(rows.sort_values("status", kind="stable").reset_index(), "sample")


def _shown_sheet(sheet: pd.DataFrame) -> pd.DataFrame:
    """A space after the name of a user's column keeps it from being taken for one of ours, such as `pos`."""
    sheet = sheet.drop(columns=["path", "path2"])
    own = sheet.columns.difference(["control", "specimen", "normal", "batch", "input_ng"])
    specimen = sheet["specimen"].where(sheet["specimen"] != sheet.index, "")
    return sheet.assign(specimen=specimen).rename(columns={name: f"{name} " for name in own})


def reads_by_fate(coverage: pd.DataFrame) -> pd.DataFrame:
    """The reads counted, and the share of all that was dropped for each reason that occurs."""
    if "reads" not in coverage:
        return coverage[[]]
    dropped = coverage.filter(regex="^dropped_").select_dtypes("number")
    shares = dropped.div(coverage["reads"] + dropped.sum(axis=1), axis=0)
    return coverage[["reads"]].join(shares.loc[:, dropped.any()])


def known_table(known: pd.DataFrame) -> HTML:
    """Detected variants first, then those that could not be tested."""
    order = known["status"].map({"detected": 0, "no_coverage": 1, "not_detected": 2})
    columns = ["sample", "name", "position", "change", "status", "vaf", "interval", "alt_count", "depth", "p_value"]
    rows = known.assign(filter=known["filter"].replace(PASS, "")).iloc[np.argsort(order, kind="stable")]
    return table(rows, "test", [*columns, "lod", "lod_basis", "filter"])


def replicates_table(specimen_calls: pd.DataFrame) -> HTML:
    columns = [
        "specimen",
        *SITE_COLUMNS,
        "replicates",
        "libraries",
        "called",
        "vaf",
        "alt_count",
        "depth",
        "qval",
        "filter",
    ]
    return table(specimen_calls.query("libraries > 1").sort_values(["replicates", "vaf"]), "allele", columns)


def pairs_table(pairs: pd.DataFrame) -> HTML:
    """Somatic alleles first, and germline ones last."""
    rows = pairs.iloc[np.lexsort((pairs["status"] != "SOMATIC", pairs["status"].str.startswith("GERMLINE")))]
    columns = ["tumor", "normal", *SITE_COLUMNS, "status", "tumor_vaf", "tumor_depth", "normal_vaf", "normal_depth"]
    rows = rows.assign(filter=rows["filter"].replace(PASS, ""))
    return table(rows, "allele", [*columns, "normal_lod", "contamination_source", "filter"])


def as_text(rows: pd.DataFrame) -> pd.DataFrame:
    """Every value as it is shown. A site becomes `position` and `change`, and a call's remarks become `notes`."""
    text = pd.DataFrame({name: _formatted(str(name), values) for name, values in rows.items()}, rows.index, dtype=str)
    if "pos" in rows:
        text["pos"] = text["chrom"] + ":" + rows["pos"].astype(str)
        text["alt"] = [_change(*alleles) for alleles in zip(rows["ref"], rows["alt"], strict=True)]
        text = text.drop(columns=["chrom", "ref"]).rename(columns={"pos": "position", "alt": "change"})
    if "vaf_low" in rows:
        text["interval"] = (text["vaf_low"] + "–" + text["vaf_high"]).where(rows["vaf_low"].notna(), "")
    if "leak_source" in rows:
        notes = [["control" if control else "" for control in rows["control"]]]
        notes += [[value and phrase.format(value) for value in text[name]] for name, phrase in NOTES.items()]
        text["notes"] = ["; ".join(filter(None, row)) for row in zip(*notes, strict=True)]
        text["protein"] = text["protein"].where(text["protein"] != "", text["consequence"].str.replace("_", " "))
    return text


def _formatted(name: str, values: pd.Series) -> list[str]:
    if values.dtype == bool:
        return ["yes" if value else "" for value in values]
    if values.dtype.kind not in "iuf":
        return [text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}…" for text in values.fillna("").map(str)]
    if "vaf" in name or name.endswith(("lod", "share", "rate")) or name.startswith("dropped_"):
        shown = percent
    else:
        shown = {"p_value": "{:.2g}", "input_ng": "{:g}"}.get(name, "{:,.0f}").format
    # Rounding must not lift a near miss to the threshold.
    return ["" if np.isnan(value) else shown(value) for value in (np.floor(values) if "qval" in name else values)]


def _change(ref: str, alt: str) -> str:
    if max(len(ref), len(alt)) <= LONGEST_ALLELE:
        return f"{ref}>{alt}"
    if len(ref) == len(alt):
        return f"{len(ref)} bases changed"
    return f"{abs(len(ref) - len(alt))}-base {'deletion' if len(ref) > len(alt) else 'insertion'}"


def _heading(name: str) -> str:
    return name if name.endswith(" ") else name.replace("dropped_", "dropped: ").replace("_", " ").capitalize()


def _cells(name: str, text: pd.Series, values: pd.Series | None, linked: Collection[int]) -> list[str]:
    cells = [str(escape(value)) for value in text]
    if name in ("status", "filter", "replicates"):
        cells = [f'<b class="{TONES[cell]}">{cell}</b>' if cell in TONES else cell for cell in cells]
    if name == "position":
        pairs = zip(text.index, cells, strict=True)
        cells = [f'<a href="#call-{row}">{cell}</a>' if row in linked else cell for row, cell in pairs]
    if values is None or values.dtype.kind not in "iuf":
        return [f"<td class=notes>{cell}" if name == "notes" else f"<td>{cell}" for cell in cells]
    if name not in ("vaf", "mean_depth", "callable_share"):
        return [f"<td class=number>{cell}" for cell in cells]
    # An allele fraction's bar is logarithmic, from 0.01%.
    sizes = 1 + np.log10(values.clip(lower=1e-4)) / 4 if name == "vaf" else values / values.max()
    widths = (100 * sizes).fillna(0)
    return [f'<td class=number style="--bar:{width:.0f}%">{cell}' for width, cell in zip(widths, cells, strict=True)]
