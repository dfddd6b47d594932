"""The result tables of a run, joined from its chunks, and the files that they are written to."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd

from lowvaf.bgzf import bgzf
from lowvaf.calling.calls import Calls
from lowvaf.calling.filters import PASS, reaching_threshold
from lowvaf.calling.known import uncovered_table, untested_table
from lowvaf.outputs import multiqc, vcf
from lowvaf.outputs.context import SIMULATED_NOTE, OutputContext
from lowvaf.outputs.maf import maf_table
from lowvaf.outputs.names import names_of, site_names, with_names
from lowvaf.outputs.source_vcf import Scores, write_back
from lowvaf.outputs.tables import COLUMNS, TEXT_COLUMNS, as_shown, own_columns, verdict_columns, write_table
from lowvaf.outputs.vcf_header import header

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
    own_records: list[bytes]
    """With `calling.sample_vcfs`: for each passing call, its record in its sample's own VCF."""


def part_of(calls: Calls, names: pd.DataFrame | None, path: Path, context: OutputContext) -> Part:
    """The VCF's records go to a file at `path`, since all sites of all samples would not fit in memory."""
    optional = {"known": calls.known, "specimen_calls": calls.specimens, "pairs": calls.pairs}
    tables = {name: with_names(rows, names)[COLUMNS[name]] for name, rows in optional.items() if rows is not None}
    rows = calls.candidates
    tables["candidates"] = rows[[*own_columns(rows), *context.added_columns, *verdict_columns(rows)]]
    known = np.array([] if calls.known is None else calls.known["variant"].unique(), np.int64)
    own = vcf.own_records(calls, context) if context.parameters.calling.sample_vcfs else []
    if context.source_vcf is not None:
        return Part(tables, known, Scores.of(calls), own)
    with path.open("wb") as file:
        file.writelines(vcf.records(calls, site_names(calls, names), context))
    return Part(tables, known, path, own)


def result_tables(parts: list[Part], context: OutputContext) -> dict[str, pd.DataFrame]:
    """Every table of the run, by the name of its file. The parts are in the order of the genome."""
    pieces = {name: [part.tables[name] for part in parts] for name in parts[0].tables}
    if context.known is not None:
        is_outside = ~np.isin(np.arange(len(context.known)), np.concatenate([part.known for part in parts]))
        outside = uncovered_table(context.known[is_outside], context.samples, not context.parameters.counts)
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
        vcf.write_vcf(folder / "calls.vcf.gz", header(context, context.samples.index), blocks)
    if context.parameters.calling.sample_vcfs:
        _write_sample_vcfs(
            folder, tables["calls"]["sample"], [line for part in parts for line in part.own_records], context
        )
    maf = maf_table(tables["calls"], tables.get("pairs"), context.contigs, annotated=context.genes is not None)
    write_table(as_shown(maf, context.simulated), folder / "calls.maf")
    multiqc.write_summary(folder / multiqc.FILE, tables["sample_qc"], context.simulated)
    _write_workbook(folder / "calls.xlsx", tables, context)


def _write_sample_vcfs(folder: Path, owners: pd.Series, lines: list[bytes], context: OutputContext) -> None:
    """A library that failed gets none, since an empty file would say that it has no variant."""
    rows_of = owners.groupby(owners).indices
    for sample in context.samples.index[context.qc["status"].ne("failed") | context.samples.index.isin(owners)]:
        name = re.sub(r'[\\/:*?"<>|%]', lambda match: quote(match[0], safe=""), sample)
        block = b"".join(lines[row] for row in rows_of.get(sample, ()))
        vcf.write_vcf(folder / f"calls.{name}.vcf.gz", header(context, [sample]), [bgzf(block)] * bool(block))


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
    }
    if context.simulated:
        sheets["simulated"] = pd.DataFrame({"note": [SIMULATED_NOTE]})
    write_workbook(path, sheets)
