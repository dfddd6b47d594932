"""The fourth stage: from the table of candidates to the result files, which all follow it."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf.calling.context import CallingContext
from lowvaf.calling.filters import REASONS, failures
from lowvaf.calling.revision import accepted, described, revised
from lowvaf.config.parameters import Parameters
from lowvaf.outputs.context import OutputContext
from lowvaf.outputs.results import Part, part_of, result_tables, write_results
from lowvaf.outputs.tables import added_columns, read_table
from lowvaf.runner.cache import key_of, load, save
from lowvaf.runner.workspace import Workspace
from lowvaf.stages.calling import Called, call_key, calls_folder
from lowvaf.stages.fitting import Fitted, hand_on_fit
from lowvaf.stages.patients import follow_patients
from lowvaf.stages.quality import run_notes, sample_quality

TABLES, NOTES = ".tables", ".notes"


@dataclass(frozen=True)
class Written:
    path: Path

    def files(self) -> list[Path]:
        return sorted(self.path.glob("[!.]*"))

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every result table with its full precision, by the name of its file."""
        return load(self.path / TABLES)

    def notes(self) -> list[str]:
        """What the terminal, the record and the report say of how these results were made."""
        return load(self.path / NOTES)


def write(run: Workspace, fitted: Fitted, candidates: pd.DataFrame) -> Written:
    """Make the VCF, the tables and the workbook, for `run.publish()` to put in place.

    `candidates` is the table of `call`, in which you may have dropped rows, changed `filter` or added columns.
    """
    source = calls_folder(run, fitted)
    called: Called = load(source / "called")
    table = accepted(called.candidates, candidates)
    content = None if table.equals(called.candidates) else pd.util.hash_pandas_object(table).to_numpy().tobytes()
    key = key_of(source.name, content, table.dtypes.astype(str).to_dict())
    written = Written(run.cached("calls", key, partial(_write, run, fitted, source, called, table)))
    hand_on_fit(run, fitted)
    run.hand_on("write", written, call_key(run, fitted), written.path.name)
    return written


def resolved(parameters: Parameters, context: CallingContext) -> Parameters:
    """The parameters, with the method's options and threshold as they were used."""
    calling = parameters.calling.model_copy(update={"min_qval": context.min_qval})
    return parameters.model_copy(update={"model": context.model.options, "calling": calling})


def _write(run: Workspace, fitted: Fitted, source: Path, called: Called, table: pd.DataFrame, folder: Path) -> None:
    inputs, context, quality = run.inputs, replace(fitted.context, overloaded=called.overloaded), sample_quality(fitted)
    outputs = OutputContext(
        resolved(run.parameters, context),
        inputs.samples,
        quality.assign(overloaded=np.isin(quality.index, called.overloaded)),
        inputs.contigs,
        inputs.reference,
        inputs.known,
        source_vcf=run.parameters.count_files()[0] if inputs.count_format == "vcf" else None,
        simulated=run.simulated,
        genes=run.genes,
        untested=inputs.known_list.untested if inputs.known_list else None,
        vcf_alleles=inputs.vcf_alleles,
        added_filters=[name for name in failures(table).columns if name not in REASONS],
        added_columns=table[added_columns(table)].dtypes.to_dict(),
    )
    tasks = []
    for number, (start, stop) in enumerate(pairwise(called.starts)):
        if (chunk := source / f"chunk{number}").exists():
            rows = table.loc[start : stop - 1]
            tasks.append((chunk, folder.parent / f"records{number}", rows.set_axis(rows.index - start)))
    write_chunk = partial(_write_chunk, context, replace(outputs, vcf_alleles=None, genes=None))
    parts = list(run.workers.map("Writing", write_chunk, tasks))
    tables = (
        result_tables(parts, outputs) | called.tables | follow_patients(run, fitted, table, called.tables["identity"])
    )
    if run.simulated:
        tables["truth"] = read_table(run.simulation() / "truth.tsv")
    write_results(folder, tables, parts, outputs)
    save(folder / TABLES, tables)
    save(folder / NOTES, [*run_notes(fitted, inputs), *described(called.candidates, table)])


def _write_chunk(
    context: CallingContext, outputs: OutputContext, chunk: Path, records: Path, rows: pd.DataFrame
) -> Part:
    calls, names = load(chunk)
    return part_of(revised(calls, context, rows), names, records, outputs)
