"""The third stage: from fitted chunks to one table of candidates."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf.calling.calls import call_sites
from lowvaf.calling.context import CallingContext
from lowvaf.calling.filters import call_load, overloaded_samples
from lowvaf.config.parameters import Parameters
from lowvaf.counts import site_index
from lowvaf.errors import ParameterError
from lowvaf.inputs.files import fingerprint
from lowvaf.inputs.gather import Inputs
from lowvaf.inputs.reference import ListedBases
from lowvaf.inputs.tracks import read_track, regions_of
from lowvaf.models.base import Fit
from lowvaf.outputs.names import names_of, with_names
from lowvaf.outputs.tables import COLUMNS, is_reserved, own_columns, verdict_columns
from lowvaf.runner.cache import key_of, load, save
from lowvaf.runner.workspace import Workspace
from lowvaf.stages.fitting import Fitted
from lowvaf.stages.patients import compare_samples
from lowvaf.traits.reads import Reads

MARGIN = 150
"""Filters look this many bases past a chunk's ends. Any chunk is longer, so its neighbours suffice."""


@dataclass(frozen=True)
class Called:
    """What `call` keeps for `write`."""

    candidates: pd.DataFrame
    starts: np.ndarray
    """The row of the candidates at which each chunk starts, and then their number."""
    overloaded: tuple[str, ...]
    tables: dict[str, pd.DataFrame]
    """Tables that need the whole run, by the name of their file."""


def call(run: Workspace, fitted: Fitted) -> pd.DataFrame:
    """One row for each sample and allele from qval 3 up, with the verdict of each filter. Calls have `filter` PASS."""
    return load(calls_folder(run, fitted) / "called").candidates


def calls_folder(run: Workspace, fitted: Fitted) -> Path:
    """Holds `called`, and each chunk's Calls."""
    return run.cached("called", call_key(run, fitted), partial(_call_run, run, fitted))


def call_key(run: Workspace, fitted: Fitted) -> str:
    given = run.parameters
    paths = [*given.input_files(), *(listed.path for listed in run.inputs.tracked.values())]
    files = [fingerprint(path) for path in paths if path.is_file()]
    return key_of(fitted.path.name, run.inputs.samples, given.model_dump(mode="json", exclude={"cluster"}), files)


def _call_run(run: Workspace, fitted: Fitted, folder: Path) -> None:
    tasks = [(number,) for number in range(len(fitted.chunks))]
    call_loads = run.workers.map("Comparing libraries", partial(_load_of, fitted, run.inputs.listed), tasks)
    context = replace(fitted.context, overloaded=overloaded_samples(np.sum(list(call_loads), 0), run.inputs.samples))
    identity, contamination = compare_samples(run, fitted)
    context = replace(
        context, contamination=contamination[contamination["status"] == "contaminated"], reads=_reads_of(run, folder)
    )
    inputs = replace(run.inputs, counts=None, vcf_alleles=None)
    if (blocklist := context.options.blocklist) is not None:
        context = replace(
            context, blocklist=read_track(blocklist, None, inputs.contigs, inputs.reference, inputs.targets)
        )
    if taken := [name for name in context.options.annotate if is_reserved(name)]:
        raise ParameterError(f"calling.annotate: lowvaf has its own use for the name `{taken[0]}`. Choose another.")
    call_chunk = partial(_call_chunk, folder, fitted, context, run.parameters, inputs, run.genes)
    parts = list(run.workers.map("Calling", call_chunk, tasks))
    candidates = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
    for name, given in context.options.annotate.items():
        track = read_track(given.file, given.field, inputs.contigs, inputs.reference, regions_of(candidates))
        candidates[name] = track.values_at(candidates)
    tables = {"identity": identity, "contamination": contamination.reset_index()[COLUMNS["contamination"]]}
    save(folder / "called", Called(candidates, np.cumsum([0, *map(len, parts)]), context.overloaded, tables))


def _reads_of(run: Workspace, scratch: Path) -> Reads | None:
    inputs = run.inputs
    if not inputs.alignments or inputs.reference is None:
        return None
    by_contig = () if inputs.listed is None else inputs.listed.groupby("chrom")["pos"]
    listed = {str(chrom): np.sort(positions) for chrom, positions in by_contig}
    alignments = dict(zip(inputs.samples.index, inputs.alignments, strict=True))
    return Reads(alignments, inputs.reference, run.parameters.pileup, inputs.primers, listed, scratch)


def _load_of(fitted: Fitted, listed: pd.DataFrame | None, number: int) -> np.ndarray:
    """Calls of variants that were asked about say nothing against a library."""
    fit = fitted.chunk(number)
    unlisted = fit if listed is None else fit.take(~site_index(fit.sites.table).isin(site_index(listed)))
    return call_load(unlisted, fitted.context.min_qval)


def _call_chunk(
    folder: Path,
    fitted: Fitted,
    context: CallingContext,
    parameters: Parameters,
    inputs: Inputs,
    genes: pd.DataFrame | None,
    number: int,
) -> pd.DataFrame:
    """Returns the chunk's rows of the table. The first chunk gives the table its columns, even if it has no rows."""
    own, chunks, store = fitted.chunk(number, whole=True), fitted.chunks, fitted.counted.store
    if number and not len(own.sites):
        return pd.DataFrame()
    before = [_near(fitted.chunk(number - 1), own.sites.table)] if number else []
    after = [_near(fitted.chunk(number + 1), own.sites.table)] if number + 1 < len(chunks) else []
    owned = np.concatenate([np.full(len(part.sites), part is own) for part in (*before, own, *after)])
    start, stop = chunks[number]
    around = store.read(max(start - MARGIN, 0), min(stop + MARGIN, store.size), numbers=False)
    listed = pd.DataFrame({name: around[name].to_numpy() for name in ("chrom", "pos", "ref")})
    context = replace(context, genome=inputs.reference or ListedBases(listed))
    calls = call_sites(Fit.concat([*before, own, *after]), context, owned)
    sites = calls.fit.sites.table[calls.reported]
    names = names_of([sites, calls.candidates, calls.known, calls.pairs], genes, inputs.reference)
    # Nothing is scored after this, and the null is most of a fit's size.
    save(folder / f"chunk{number}", (replace(calls, fit=replace(calls.fit, null=calls.fit.null[..., :0])), names))
    # Users do arithmetic on these columns, which 32 bits could overflow.
    wide = dict.fromkeys(calls.candidates.select_dtypes(np.int32), np.int64)
    table = with_names(calls.candidates.astype(wide), names)
    return table[[*own_columns(table), *verdict_columns(table)]]


def _near(neighbour: Fit, own: pd.DataFrame) -> Fit:
    table, by_contig = neighbour.sites.table, own.groupby("chrom")
    first, last = table["chrom"].map(by_contig["pos"].min()), table["chrom"].map(by_contig["end"].max())
    return neighbour.take(((table["end"] >= first - MARGIN) & (table["pos"] <= last + MARGIN)).to_numpy())
