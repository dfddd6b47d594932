"""The result tables of a run, joined from its chunks, and the files that they are written to."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf.calling.calls import Calls
from lowvaf.calling.filters import FAILS, FLAGS, PASS, reaching_threshold
from lowvaf.calling.known import uncovered_table, untested_table
from lowvaf.outputs import vcf
from lowvaf.outputs.context import SIMULATED_NOTE, OutputContext
from lowvaf.outputs.names import names_of, site_names, with_names
from lowvaf.outputs.source_vcf import Scores, write_back
from lowvaf.outputs.tables import CALL_COLUMNS, COLUMNS, TEXT_COLUMNS, as_shown, write_table

SHEETS = {"known": "known variants", "sample_qc": "samples"}
"""Titles that are not simply the table's name."""


@dataclass(frozen=True)
class Part:
    """One chunk's share of the results."""

    tables: dict[str, pd.DataFrame]
    known: np.ndarray
    """Which rows of the list of known variants it reports."""
    records: Path | Scores
    """Its blocks of the VCF or, if a source VCF is to be written back, its scores."""


def part_of(calls: Calls, names: pd.DataFrame | None, path: Path, context: OutputContext) -> Part:
    """The VCF's records go to a file at `path`, since all sites of all samples would not fit in memory."""
    optional = {"known": calls.known, "specimen_calls": calls.specimens, "pairs": calls.pairs}
    tables = {name: with_names(rows, names)[COLUMNS[name]] for name, rows in optional.items() if rows is not None}
    verdicts = [name for name in calls.candidates.columns if name.startswith((FAILS, FLAGS))]
    tables["candidates"] = calls.candidates[[*CALL_COLUMNS, *context.added_columns, *verdicts]]
    known = np.array([] if calls.known is None else calls.known["variant"].unique(), np.int64)
    if context.source_vcf is not None:
        return Part(tables, known, Scores.of(calls))
    with path.open("wb") as file:
        file.writelines(vcf.records(calls, site_names(calls, names), context))
    return Part(tables, known, path)


def result_tables(parts: list[Part], context: OutputContext) -> dict[str, pd.DataFrame]:
    """Every table of the run, by the name of its file. The parts are in the order of the genome."""
    pieces = {name: [part.tables[name] for part in parts] for name in parts[0].tables}
    if context.known is not None:
        is_outside = ~np.isin(np.arange(len(context.known)), np.concatenate([part.known for part in parts]))
        outside = uncovered_table(context.known[is_outside], context.samples)
        outside = with_names(outside, names_of([outside], context.genes, context.reference))
        pieces["known"].append(outside.reindex(columns=COLUMNS["known"]))
    if context.untested is not None:
        untested = with_names(untested_table(context.untested, context.samples), None)
        pieces["known"].append(untested.reindex(columns=COLUMNS["known"]))
    tables = {name: _joined(rows) for name, rows in pieces.items()}
    candidates = tables["candidates"]
    tables = {"calls": candidates[candidates["filter"] == PASS].reset_index(drop=True)} | tables
    tables["sample_qc"] = _sample_table(tables, context)
    if "specimen_calls" in tables:
        tables["specimens"] = _specimen_table(tables["specimen_calls"], context)
    return tables


def write_results(folder: Path, tables: dict[str, pd.DataFrame], parts: list[Part], context: OutputContext) -> None:
    for name, table in tables.items():
        write_table(as_shown(table, context.simulated), folder / f"{name}.tsv")
    if context.source_vcf is not None and context.vcf_alleles is not None:
        scores = [part.records for part in parts if isinstance(part.records, Scores)]
        write_back(folder / "calls.vcf.gz", context.source_vcf, context.vcf_alleles, scores, context)
    else:
        blocks = (part.records.read_bytes() for part in parts if isinstance(part.records, Path))
        vcf.write_vcf(folder / "calls.vcf.gz", vcf.header(context), blocks)
    _write_workbook(folder / "calls.xlsx", tables, context)


def _joined(pieces: list[pd.DataFrame]) -> pd.DataFrame:
    """Empty pieces have no say in the columns' types. Missing text is "", as `read_table` gives it."""
    table = pd.concat([piece for piece in pieces if len(piece)] or pieces[:1], ignore_index=True)
    texts = [name for name in table.columns if name in TEXT_COLUMNS]
    return table.astype(dict.fromkeys(texts, str)).fillna(dict.fromkeys(texts, ""))


def _counted(owners: pd.Series, names: pd.Index) -> pd.Series:
    return owners.value_counts().reindex(names, fill_value=0)


def _sample_table(tables: dict[str, pd.DataFrame], context: OutputContext) -> pd.DataFrame:
    called, known = reaching_threshold(tables["candidates"]), tables.get("known", tables["calls"][:0])
    owners = {
        "calls": tables["calls"]["sample"],
        "filtered": called.loc[called["filter"] != PASS, "sample"],
        "known_detected": known.loc[known["status"] == "detected", "sample"],
    }
    figures = context.qc.assign(**{what: _counted(names, context.qc.index) for what, names in owners.items()})
    sheet = context.samples.drop(columns=["path", "path2"])
    sheet = sheet.rename(columns={name: f"{name}_sheet" for name in figures})
    return figures.join(sheet).rename_axis("sample").reset_index()


def _specimen_table(calls: pd.DataFrame, context: OutputContext) -> pd.DataFrame:
    failed = context.qc["status"].reindex(context.samples.index) == "failed"
    table = failed.groupby(context.samples["specimen"], sort=False).agg(libraries="size", failed_libraries="sum")
    passed = calls["filter"] == PASS
    chosen = {"calls": passed, "underpowered": passed & (calls["replicates"] == "underpowered"), "filtered": ~passed}
    counts = {what: _counted(calls.loc[rows, "specimen"], table.index) for what, rows in chosen.items()}
    return table.assign(**counts).reset_index()


def _write_workbook(path: Path, tables: dict[str, pd.DataFrame], context: OutputContext) -> None:
    # Workers import this module too, and have no use for XlsxWriter.
    from lowvaf.outputs.workbook import MOST_ROWS, too_many_rows, write_workbook

    sheets = {
        SHEETS.get(name, name.replace("_", " ")): (
            too_many_rows(len(table), f"{name}.tsv") if len(table) > MOST_ROWS else as_shown(table, context.simulated)
        )
        for name, table in tables.items()
        if name != "candidates"
    }
    if context.simulated:
        sheets["simulated"] = pd.DataFrame({"note": [SIMULATED_NOTE]})
    write_workbook(path, sheets)
