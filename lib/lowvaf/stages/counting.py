"""The first stage: reads, or a count table, into a store of Counts."""

import hashlib
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf.errors import DataError
from lowvaf.inputs.files import fingerprint
from lowvaf.models.batches import spread
from lowvaf.runner.cache import code_key, key_of, load, save
from lowvaf.runner.counting import ReadCounter
from lowvaf.runner.folder import link_store
from lowvaf.runner.progress import Progress
from lowvaf.runner.realigning import listed_haplotypes
from lowvaf.runner.saved import counting_setup
from lowvaf.runner.workers import Workers
from lowvaf.runner.workspace import Workspace
from lowvaf.stages.survey import counts_at, survey_store
from lowvaf.stores import CountsStore, chunks_of, open_counts, write_counts

STORE = "counts.zarr"


@dataclass(frozen=True)
class Counted:
    path: Path
    store: CountsStore = field(compare=False, repr=False)

    @classmethod
    def open(cls, path: Path) -> "Counted":
        return cls(path, CountsStore(path / STORE))

    def counts(self) -> xr.Dataset:
        """The Counts, read from disk as they are used."""
        return open_counts(self.path / STORE)

    def survey(self, workers: Workers | None = None) -> xr.Dataset:
        """The Counts in memory: all of a small run, and evenly spread positions of a large one."""
        if not (self.path / "survey").exists():
            even = spread(self.store.size, len(self.store.samples))
            save(self.path / "survey", counts_at(self.store, even, workers or Workers(1, Progress(shown=False))))
        return load(self.path / "survey")

    def depth(self) -> np.ndarray:
        """Of each position, in all samples together."""
        return load(self.path / "depth")

    def totals(self) -> xr.Dataset:
        """Each sample's sums over the whole target."""
        return load(self.path / "totals")

    def failed(self) -> tuple[str, ...]:
        """The samples with no callable position."""
        is_failed = self.totals()["callable"].to_numpy() == 0
        return tuple(np.asarray(self.store.samples)[is_failed].tolist())


def count(run: Workspace, counts: xr.Dataset | None = None) -> Counted:
    """Count what each sample shows at each position.

    With `counts`, store those instead: the run's own Counts, with numbers that you have changed.
    """
    run.folder.check_free((), [] if run.simulated else [file.source for file in run.inputs.alignments])
    key = counts_key(run)
    if counts is None:
        counted = Counted.open(run.cached("counts", key, partial(_count, run)))
    elif run.in_memory:
        store = CountsStore(counts.compute())
        counted = Counted(run.cached("counts", key, partial(_survey, run, store, None)), store)
    else:
        original = count(run)
        changed = _with_numbers_of(counts, original.counts())
        content = [hashlib.sha256(changed[name].to_numpy().tobytes()).hexdigest() for name in _numbers_in(changed)]
        store_changed = partial(_store_changed, run, changed, original.totals().get("reads"))
        counted = Counted.open(run.cached("counts", key_of(key, content), store_changed))
    run.hand_on("count", counted, key, counted.path.name)
    return counted


def counts_key(run: Workspace) -> str:
    inputs, files = run.inputs, run.parameters.count_files()
    if run.in_memory:
        return key_of()
    reads = [alignment.fingerprint for alignment in inputs.alignments]
    return key_of(
        code_key(),
        inputs.reference and inputs.reference.fingerprint,
        inputs.targets if inputs.targets is not None else run.saved and run.saved.attrs["key"],
        inputs.samples.index.tolist(),
        [*map(fingerprint, files)] or (reads, counting_setup(run.parameters.pileup, inputs.primers)),
        None if files else listed_haplotypes(inputs),
    )


def _count(run: Workspace, folder: Path) -> None:
    inputs, path, reads = run.inputs, folder / STORE, None
    if inputs.counts is None:
        reads = ReadCounter(inputs, run.parameters.pileup, run.folder.work, run.workers).write_store(path, run.saved)
    elif isinstance(inputs.counts, CountsStore):
        link_store(inputs.counts.path, path)
    else:
        chunks = chunks_of(inputs.counts.size, len(inputs.counts.samples))
        write_counts(run.workers.map("Joining counts", inputs.counts.read, chunks), path, inputs.counts.size)
    _survey(run, CountsStore(path), reads, folder)


def _numbers_in(counts: xr.Dataset) -> list[str]:
    return [str(name) for name, values in counts.data_vars.items() if "evidence" in values.dims]


def _with_numbers_of(changed: xr.Dataset, original: xr.Dataset) -> xr.Dataset:
    numbers = changed[_numbers_in(original)].compute()
    if not numbers.coords.equals(original[list(numbers)].coords) or not all((numbers >= 0).all().values()):
        raise DataError(
            "Counts that you have changed must keep the run's samples, positions and alleles, and hold no negative "
            "or missing number. To leave something out, set its counts to 0."
        )
    ordered = {name: numbers[name].transpose(*original[name].dims).astype(np.int32, order="C") for name in numbers}
    return original.assign(ordered).assign_attrs(edited=True)


def _store_changed(run: Workspace, counts: xr.Dataset, reads: xr.DataArray | None, folder: Path) -> None:
    write_counts(counts, folder / STORE)
    _survey(run, CountsStore(folder / STORE), None if reads is None else pd.DataFrame(reads.to_pandas()), folder)


def _survey(run: Workspace, store: CountsStore, reads: pd.DataFrame | None, folder: Path) -> None:
    """`reads` says what became of each sample's reads."""
    survey = survey_store(store, len(store.samples), run.workers, with_counts=not run.counts_only)
    totals = survey.totals
    if not totals["depth"].any():
        fates = () if reads is None else reads.sum().items()
        dropped = ", ".join(f"{count:,} {fate}" for fate, count in fates if count)
        raise DataError(
            f"No sample has any usable read on the targets{f' (reads there: {dropped})' if dropped else ''}. "
            "Check that the targets, the reference and the reads are of one build, and the pileup thresholds."
        )
    if reads is not None:
        totals = totals.assign(reads=(("sample", "fate"), reads.to_numpy())).assign_coords(fate=list(reads))
        if run.inputs.molecules is not None:
            totals = totals.assign(run.inputs.molecules.drop_vars(["fates", "fate", "sample"]))
    if survey.counts is not None:
        save(folder / "survey", survey.counts)
    save(folder / "depth", survey.depth)
    save(folder / "totals", totals.assign_coords(sample=store.samples))
