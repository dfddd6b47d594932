"""The fourth stage: from the table of candidates to the result files, which all follow it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf.calling.calls import among_all_sites
from lowvaf.calling.context import CallingContext
from lowvaf.calling.filters import REASONS, failures
from lowvaf.calling.revision import accepted, described, revised
from lowvaf.config.parameters import Parameters
from lowvaf.outputs import vcf
from lowvaf.outputs.context import OutputContext
from lowvaf.outputs.names import names_of, site_names
from lowvaf.outputs.pieces import Pieces, Tables
from lowvaf.outputs.results import UNPUBLISHED, summary_tables, tables_of, unreported_known, write_results
from lowvaf.outputs.source_vcf import write_back
from lowvaf.outputs.tables import OPTIONAL_COLUMNS, added_columns, read_table
from lowvaf.outputs.vcf_header import header
from lowvaf.runner.cache import key_of, load, save
from lowvaf.runner.workspace import Workspace
from lowvaf.stages.calling import Called, call_key, calls_folder, stored_pieces
from lowvaf.stages.fitting import Fitted, hand_on_fit
from lowvaf.stages.patients import follow_patients
from lowvaf.stages.quality import run_notes, sample_quality

SIZES, NOTES = ".sizes", ".notes"


@dataclass(frozen=True)
class Written:
    path: Path

    def files(self) -> list[Path]:
        return sorted(self.path.glob("[!.]*"))

    def pieces(self) -> dict[str, Pieces]:
        """Every result table with its full precision, by the name of its file."""
        return {name: table for name, table in _pieces(self.path).items() if name not in UNPUBLISHED}

    def tables(self) -> Tables:
        return Tables(self.pieces())

    def notes(self) -> list[str]:
        """What the terminal, the record and the report say of how these results were made."""
        return load(self.path / NOTES)


def write(run: Workspace, fitted: Fitted, candidates: pd.DataFrame | None = None) -> Written:
    """Make the VCF, the tables and the workbook, for `run.publish()` to put in place.

    `candidates` is the table of `call`, in which you may have dropped rows, changed `filter` or added columns.
    Without it, the candidates are written as they were called, and are never all in memory.
    """
    source = calls_folder(run, fitted)
    edited, notes = _edits(source, candidates)
    key = key_of(source.name)
    if edited is not None:
        key = key_of(key, pd.util.hash_pandas_object(edited).to_numpy().tobytes(), edited.dtypes.astype(str).to_dict())
    written = Written(run.cached("calls", key, partial(_write, run, fitted, source, edited, notes)))
    hand_on_fit(run, fitted)
    run.hand_on("write", written, call_key(run, fitted), written.path.name)
    return written


def resolved(parameters: Parameters, context: CallingContext) -> Parameters:
    """The parameters, with the method's options and threshold as they were used."""
    calling = parameters.calling.model_copy(update={"min_qval": context.min_qval})
    return parameters.model_copy(update={"model": context.model.options, "calling": calling})


def _edits(source: Path, candidates: pd.DataFrame | None) -> tuple[pd.DataFrame | None, list[str]]:
    """The user's table if it differs from that of `call`, and what to say of the difference."""
    pieces: Pieces = load(source / "called").candidates(source)
    if candidates is None or pieces.equals(candidates):
        return None, []
    table = accepted(original := pieces.whole(), candidates)
    return (None, []) if table.equals(original) else (table, described(original, table))


def _write(
    run: Workspace, fitted: Fitted, source: Path, edited: pd.DataFrame | None, notes: list[str], folder: Path
) -> None:
    called: Called = load(source / "called")
    candidates = called.candidates(source) if edited is None else Pieces.of(edited)
    fitted = replace(fitted, context=replace(fitted.context, overloaded=called.overloaded))
    outputs = _output_context(run, fitted, next(iter(candidates)))
    tasks = [(number, _rows_between(edited, *ends)) for number, ends in enumerate(pairwise(called.starts))]
    light = replace(outputs, vcf_alleles=None)
    parts = list(run.workers.map("Writing", partial(_write_part, fitted, light, source, folder), tasks))
    sizes, reported = [part[0] for part in parts], np.concatenate([part[1] for part in parts])

    def add(parts: Iterable[dict[str, pd.DataFrame]]) -> dict[str, Pieces]:
        sizes.extend(_save_pieces(folder, number, tables) for number, tables in enumerate(parts, len(sizes)))
        save(folder / SIZES, sizes)
        return _pieces(folder)

    tables = summary_tables(add({"known": rows} for rows in unreported_known(reported, outputs)), outputs)
    tables |= called.tables
    if (run.inputs.samples["patient"] != "").any():
        tables |= follow_patients(run, fitted, candidates, called.tables["identity"])
    if run.simulated:
        tables["truth"] = read_table(run.simulation() / "truth.tsv")
    write_results(folder, add([tables]), outputs)
    if outputs.source_vcf is not None:
        write_back(folder / "calls.vcf.gz", outputs.source_vcf, fitted.scores(), outputs)
    else:
        blocks = (_records_file(folder, number).read_bytes() for number, _ in tasks)
        vcf.write_vcf(folder / "calls.vcf.gz", header(outputs, outputs.samples.index), blocks)
    save(folder / NOTES, [*run_notes(fitted, run.inputs), *notes])


def _rows_between(edited: pd.DataFrame | None, start: int, stop: int) -> pd.DataFrame | None:
    return None if edited is None else (rows := edited.loc[start : stop - 1]).set_axis(rows.index - start)


def _output_context(run: Workspace, fitted: Fitted, candidates: pd.DataFrame) -> OutputContext:
    """Only the columns of the `candidates` matter."""
    inputs, quality = run.inputs, sample_quality(fitted)
    return OutputContext(
        resolved(run.parameters, fitted.context),
        inputs.samples,
        quality.assign(overloaded=np.isin(quality.index, fitted.context.overloaded)),
        inputs.contigs,
        inputs.reference,
        inputs.known,
        source_vcf=run.parameters.count_files()[0] if inputs.count_format == "vcf" else None,
        simulated=run.simulated,
        genes=run.genes,
        untested=inputs.known_list.untested if inputs.known_list else None,
        vcf_alleles=inputs.vcf_alleles,
        optional_columns=[name for name in OPTIONAL_COLUMNS if name in candidates],
        added_filters=[name for name in failures(candidates).columns if name not in REASONS],
        added_columns=candidates[added_columns(candidates)].dtypes.to_dict(),
    )


def _write_part(
    fitted: Fitted, outputs: OutputContext, source: Path, folder: Path, number: int, rows: pd.DataFrame | None
) -> tuple[dict[str, int], np.ndarray]:
    """Leaves a part's tables and VCF records. Returns the tables' sizes, and which known variants they report."""
    (calls, names, stretch), context = load(source / f"calls{number}"), fitted.context
    calls = revised(calls, context, load(source / f"rows{number}") if rows is None else rows)
    sizes = _save_pieces(folder, number, tables_of(calls, names, outputs))
    known = np.array([] if calls.known is None else calls.known["variant"].unique(), np.int64)
    if outputs.source_vcf is None:
        if context.options.all_sites:
            # To fit every site now is quicker than to have kept them all on disk.
            calls = among_all_sites(calls, fitted.fit_stretch(*stretch), context)
            names = names_of([calls.fit.sites.table], outputs.genes, outputs.reference)
        with _records_file(folder, number).open("wb") as file:
            file.writelines(vcf.records(calls, site_names(calls, names), outputs))
    return sizes, known


def _records_file(folder: Path, number: int) -> Path:
    """Beside the draft of the folder, so that it goes when that is finished."""
    return folder.parent / f"records{number}"


def _save_pieces(folder: Path, number: int, tables: dict[str, pd.DataFrame]) -> dict[str, int]:
    for name, rows in tables.items():
        save(folder / f".{name}.{number}", rows)
    return {name: len(rows) for name, rows in tables.items()}


def _pieces(folder: Path) -> dict[str, Pieces]:
    by_name: dict[str, dict[Path, int]] = {}
    for number, sizes in enumerate(load(folder / SIZES)):
        for name, size in sizes.items():
            by_name.setdefault(name, {})[folder / f".{name}.{number}"] = size
    return {name: stored_pieces(files) for name, files in by_name.items()}
