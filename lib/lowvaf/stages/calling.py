"""The third stage: from fitted chunks to one table of candidates."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf.calling.calls import call_sites
from lowvaf.calling.context import CallingContext
from lowvaf.calling.filters import call_load, overloaded_samples
from lowvaf.counts import site_index
from lowvaf.errors import ParameterError
from lowvaf.inputs.files import fingerprint
from lowvaf.inputs.gather import Inputs
from lowvaf.inputs.reference import Genome, ListedBases
from lowvaf.inputs.tracks import read_track, regions_of
from lowvaf.models.base import Fit
from lowvaf.outputs.names import names_of, with_names
from lowvaf.outputs.pieces import Pieces
from lowvaf.outputs.tables import COLUMNS, is_reserved, own_columns, verdict_columns
from lowvaf.runner.cache import key_of, load, save
from lowvaf.runner.workspace import Workspace
from lowvaf.stages.fitting import Fitted
from lowvaf.stages.identity import compare_samples
from lowvaf.traits.reads import Reads

MARGIN = 150
"""Filters look this many bases past a chunk's ends. Any chunk is longer, so its neighbours suffice."""
MOST_CHUNKS, MOST_OBSERVATIONS = 16, 1 << 18
"""Of a part: some chunks that are called together, since few of a chunk's sites are worth calling."""


@dataclass(frozen=True)
class Called:
    """What `call` keeps for `write`, beside each part's Calls and its rows of the candidates."""

    starts: np.ndarray
    """The row of the candidates at which each part starts, and then their number."""
    overloaded: tuple[str, ...]
    tables: dict[str, pd.DataFrame]
    """Tables that need the whole run, by the name of their file."""

    def candidates(self, folder: Path) -> Pieces:
        return stored_pieces({folder / f"rows{number}": size for number, size in enumerate(np.diff(self.starts))})


def stored_pieces(sizes: dict[Path, int]) -> Pieces:
    """A table from the files of its pieces, with the rows in each."""
    files = [file for file, size in sizes.items() if size] or list(sizes)[:1]
    return Pieces([partial(load, file) for file in files], int(sum(sizes.values())))


def call(run: Workspace, fitted: Fitted) -> pd.DataFrame:
    """One row for each sample and allele from qval 3 up, with the verdict of each filter. Calls have `filter` PASS."""
    folder = calls_folder(run, fitted)
    return load(folder / "called").candidates(folder).whole()


def calls_folder(run: Workspace, fitted: Fitted) -> Path:
    """Holds `called`, and the files of each part."""
    return run.cached("called", call_key(run, fitted), partial(_call_run, run, fitted))


def call_key(run: Workspace, fitted: Fitted) -> str:
    given = run.parameters
    paths = [*given.input_files(), *(listed.path for listed in run.inputs.tracked.values())]
    files = [fingerprint(path) for path in paths if path.is_file()]
    return key_of(fitted.path.name, run.inputs.samples, given.model_dump(mode="json", exclude={"cluster"}), files)


def _call_run(run: Workspace, fitted: Fitted, folder: Path) -> None:
    tasks = [(number,) for number in range(len(fitted.chunks))]
    loads, sizes = zip(
        *run.workers.map("Comparing libraries", partial(_load_of, fitted, run.inputs.listed), tasks), strict=True
    )
    context = replace(fitted.context, overloaded=overloaded_samples(np.sum(loads, 0), run.inputs.samples))
    identity, contamination = compare_samples(run, fitted)
    context = replace(
        context, contamination=contamination[contamination["status"] == "contaminated"], reads=_reads_of(run)
    )
    inputs = replace(run.inputs, counts=None, vcf_alleles=None)
    if (blocklist := context.options.blocklist) is not None:
        context = replace(
            context, blocklist=read_track(blocklist, None, inputs.contigs, inputs.reference, inputs.targets)
        )
    if taken := [name for name in context.options.annotate if is_reserved(name)]:
        raise ParameterError(f"calling.annotate: lowvaf has its own use for the name `{taken[0]}`. Choose another.")
    call_part = partial(_call_part, folder, fitted, context, inputs, run.genes)
    parts = _parts(sizes, 1 if context.options.all_sites else min(math.isqrt(len(sizes)), MOST_CHUNKS))
    starts = np.cumsum([0, *run.workers.map("Calling", call_part, list(enumerate(parts)))])
    tables = {"identity": identity, "contamination": contamination.reset_index()[COLUMNS["contamination"]]}
    save(folder / "called", called := Called(starts, context.overloaded, tables))
    if annotate := context.options.annotate:
        regions = called.candidates(folder).select(regions_of)
        tracks = {
            name: read_track(given.file, given.field, inputs.contigs, inputs.reference, regions)
            for name, given in annotate.items()
        }
        for file in list(folder.glob("rows*")):
            rows = load(file)
            for name, track in tracks.items():
                rows[name] = track.values_at(rows)
            save(file, rows)


def _parts(sizes: tuple[int, ...], most_chunks: int) -> Iterator[range]:
    """The chunks of each part, from the observations that each chunk keeps."""
    first = 0
    for number in range(1, len(sizes)):
        if number - first == most_chunks or sum(sizes[first : number + 1]) > MOST_OBSERVATIONS:
            yield range(first, first := number)
    yield range(first, len(sizes))


def _reads_of(run: Workspace) -> Reads | None:
    inputs = run.inputs
    if not inputs.alignments or inputs.reference is None:
        return None
    by_contig = () if inputs.listed is None else inputs.listed.groupby("chrom")["pos"]
    listed = {str(chrom): np.sort(positions) for chrom, positions in by_contig}
    alignments = dict(zip(inputs.samples.index, inputs.alignments, strict=True))
    return Reads(alignments, inputs.reference, run.parameters.pileup, inputs.primers, listed)


def _load_of(fitted: Fitted, listed: pd.DataFrame | None, number: int) -> tuple[np.ndarray, int]:
    """Each library's faint calls in a chunk, and its observations. Variants that were asked about are no load."""
    fit = fitted.chunk(number)
    near = None if listed is None else listed[listed["pos"].isin(fit.sites.table["pos"])]
    unlisted = fit if near is None else fit.take(~site_index(fit.sites.table).isin(site_index(near)))
    return call_load(unlisted, fitted.context.min_qval), fit.qval.size


def _call_part(
    folder: Path,
    fitted: Fitted,
    context: CallingContext,
    inputs: Inputs,
    genes: pd.DataFrame | None,
    number: int,
    part: range,
) -> int:
    """Leaves the part's Calls and its rows of the table, and returns how many those are."""
    own, chunks, store = Fit.concat([fitted.chunk(chunk) for chunk in part]), fitted.chunks, fitted.counted.store
    before = [_near(fitted.chunk(part.start - 1), own.sites.table)] if part.start else []
    after = [_near(fitted.chunk(part.stop), own.sites.table)] if part.stop < len(chunks) else []
    owned = np.concatenate([np.full(len(fit.sites), fit is own) for fit in (*before, own, *after)])
    start, stop = chunks[part.start][0], chunks[part.stop - 1][1]
    genome: Genome | None = inputs.reference
    if genome is None:
        around = max(start - MARGIN, 0), min(stop + MARGIN, store.size)
        genome = ListedBases(pd.DataFrame({name: store.column(name, *around) for name in ("chrom", "pos", "ref")}))
    calls = call_sites(Fit.concat([*before, own, *after]), replace(context, genome=genome), owned)
    sites = calls.fit.sites.table[calls.reported]
    names = names_of([sites, calls.candidates, calls.known, calls.pairs], genes, inputs.reference)
    # Nothing is scored after this, and the null is most of a fit's size.
    calls = replace(calls, fit=replace(calls.fit, null=calls.fit.null[..., :0]))
    save(folder / f"calls{number}", (calls, names, (start, stop)))
    table = with_names(calls.candidates, names)
    # Users do arithmetic on these columns, which 32 bits could overflow.
    table = table.assign(**table.select_dtypes(np.int32).astype(np.int64))
    save(folder / f"rows{number}", table[[*own_columns(table), *verdict_columns(table)]].copy())
    return len(table)


def _near(neighbour: Fit, own: pd.DataFrame) -> Fit:
    table, by_contig = neighbour.sites.table, own.groupby("chrom")
    first, last = table["chrom"].map(by_contig["pos"].min()), table["chrom"].map(by_contig["end"].max())
    return neighbour.take(((table["end"] >= first - MARGIN) & (table["pos"] <= last + MARGIN)).to_numpy())
