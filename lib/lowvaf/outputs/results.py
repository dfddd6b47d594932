"""The result tables of a run, and the files that they are written to."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd

from lowvaf.bgzf import bgzf
from lowvaf.calling.calls import Calls
from lowvaf.calling.filters import PASS
from lowvaf.calling.known import uncovered_table, untested_table
from lowvaf.outputs import multiqc, vcf
from lowvaf.outputs.context import SIMULATED_NOTE, OutputContext
from lowvaf.outputs.maf import maf_table
from lowvaf.outputs.names import names_of, with_names
from lowvaf.outputs.pieces import Pieces
from lowvaf.outputs.tables import COLUMNS, TEXT_COLUMNS, as_shown, own_columns, verdict_columns, write_table
from lowvaf.outputs.vcf_header import header

SHEETS = {"known": "known variants", "sample_qc": "samples"}
"""Titles that are not simply the table's name."""
UNPUBLISHED = ("maf", "own_records")
"""Tables that have no TSV file and no sheet."""
ROWS_IN_A_PIECE = 50_000


def tables_of(calls: Calls, names: pd.DataFrame | None, context: OutputContext) -> dict[str, pd.DataFrame]:
    """One part's piece of each table that grows with the target."""
    optional = {"known": calls.known, "specimen_calls": calls.specimens, "pairs": calls.pairs}
    columns = COLUMNS | {"known": COLUMNS["known"] + context.optional_columns}
    tables = {name: with_names(rows, names)[columns[name]] for name, rows in optional.items() if rows is not None}
    rows = calls.candidates
    tables["candidates"] = rows[[*own_columns(rows), *context.added_columns, *verdict_columns(rows)]]
    tables = {name: _with_plain_text(rows) for name, rows in tables.items()}
    passing = tables["candidates"][rows["filter"] == PASS]
    tables["maf"] = maf_table(passing, tables.get("pairs"), context.contigs, annotated=context.genes is not None)
    if context.parameters.calling.sample_vcfs:
        tables["own_records"] = passing[["sample"]].assign(line=vcf.own_records(calls, context))
    return {"calls": passing} | tables


def unreported_known(reported: np.ndarray, context: OutputContext) -> Iterator[pd.DataFrame]:
    """The last pieces of known.tsv: variants that are not among the `reported` rows of the list, or have no bases."""
    step = max(ROWS_IN_A_PIECE // len(context.samples), 1)

    def in_pieces(variants: pd.DataFrame) -> Iterator[pd.DataFrame]:
        return (variants[start : start + step] for start in range(0, len(variants), step))

    def completed(rows: pd.DataFrame) -> pd.DataFrame:
        return _with_plain_text(
            rows.reindex(columns=COLUMNS["known"]).assign(**dict.fromkeys(context.optional_columns, 0))
        )

    if context.known is not None:
        for variants in in_pieces(context.known[~np.isin(np.arange(len(context.known)), reported)]):
            variants = with_names(variants, names_of([variants], context.genes, context.reference))
            yield completed(uncovered_table(variants, context.samples, not context.parameters.counts))
    if context.untested is not None:
        for variants in in_pieces(context.untested):
            yield completed(untested_table(variants, context.samples))


def summary_tables(tables: dict[str, Pieces], context: OutputContext) -> dict[str, pd.DataFrame]:
    """A row for each sample and, with replicates, for each specimen."""
    summaries = {"sample_qc": _sample_table(tables, context)}
    if "specimen_calls" in tables:
        summaries["specimens"] = _specimen_table(tables["specimen_calls"], context)
    return summaries


def write_results(folder: Path, tables: dict[str, Pieces], context: OutputContext) -> None:
    """Every file but the VCF of all samples."""
    shown = {name: table.changed(lambda rows: as_shown(rows, context.simulated)) for name, table in tables.items()}
    published = {name: table for name, table in shown.items() if name not in UNPUBLISHED}
    for name, table in published.items():
        write_table(table, folder / f"{name}.tsv")
    write_table(shown["maf"], folder / "calls.maf")
    if "own_records" in tables:
        _write_sample_vcfs(folder, tables["own_records"], context)
    multiqc.write_summary(folder / multiqc.FILE, tables["sample_qc"].whole(), context.simulated)
    _write_workbook(folder / "calls.xlsx", published, context)


def _write_sample_vcfs(folder: Path, records: Pieces, context: OutputContext) -> None:
    """A library that failed gets none, since an empty file would say that it has no variant."""
    blocks: dict[str, list[bytes]] = {sample: [] for sample in context.qc.index[context.qc["status"] != "failed"]}
    for piece in records:
        for sample, lines in piece.groupby("sample")["line"]:
            blocks.setdefault(str(sample), []).append(bgzf(b"".join(lines)))
    for sample, own in blocks.items():
        name = re.sub(r'[\\/:*?"<>|%]', lambda match: quote(match[0], safe=""), sample)
        vcf.write_vcf(folder / f"calls.{name}.vcf.gz", header(context, [sample]), own)


def _with_plain_text(table: pd.DataFrame) -> pd.DataFrame:
    """Missing text is "", as `read_table` gives it."""
    texts = {name: table[name] for name in table.columns if name in TEXT_COLUMNS}
    return table.assign(
        **{name: text.astype(str).fillna("") for name, text in texts.items() if text.dtype != "str" or text.hasnans}
    )


def _counted(table: Pieces | None, owners: pd.Index, chosen: Callable[[pd.DataFrame], pd.Series]) -> list[int]:
    """How many of the chosen rows each sample, or each specimen, has."""
    counts: Counter[str] = Counter()
    for rows in table or ():
        counts.update(rows[owners.name][chosen(rows)].tolist())
    return [counts[name] for name in owners]


def _sample_table(tables: dict[str, Pieces], context: OutputContext) -> pd.DataFrame:
    names, candidates = context.qc.index.rename("sample"), tables["candidates"]
    figures = context.qc.assign(
        calls=_counted(candidates, names, lambda rows: rows["filter"] == PASS),
        filtered=_counted(candidates, names, lambda rows: (rows["filter"] != PASS) & ~rows["fails_low_qval"]),
        known_detected=_counted(tables.get("known"), names, lambda rows: rows["status"] == "detected"),
    )
    sheet = context.samples.drop(columns=["path", "path2"])
    sheet = sheet.rename(columns={name: f"{name}_sheet" for name in figures})
    return figures.join(sheet).rename_axis("sample").reset_index()


def _specimen_table(calls: Pieces, context: OutputContext) -> pd.DataFrame:
    failed = context.qc["status"].reindex(context.samples.index) == "failed"
    table = failed.groupby(context.samples["specimen"], sort=False).agg(libraries="size", failed_libraries="sum")
    chosen = {
        "calls": lambda rows: rows["filter"] == PASS,
        "underpowered": lambda rows: (rows["filter"] == PASS) & (rows["replicates"] == "underpowered"),
        "filtered": lambda rows: rows["filter"] != PASS,
    }
    return table.assign(**{what: _counted(calls, table.index, test) for what, test in chosen.items()}).reset_index()


def _write_workbook(path: Path, tables: dict[str, Pieces], context: OutputContext) -> None:
    # Workers import this module too, and have no use for XlsxWriter.
    from lowvaf.outputs.workbook import MOST_ROWS, too_many_rows, write_workbook

    sheets = {
        SHEETS.get(name, name.replace("_", " ")): (
            too_many_rows(len(table), f"{name}.tsv") if len(table) > MOST_ROWS else table
        )
        for name, table in tables.items()
    }
    if context.simulated:
        sheets["simulated"] = pd.DataFrame({"note": [SIMULATED_NOTE]})
    write_workbook(path, sheets)
