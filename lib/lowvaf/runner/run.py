"""A run: one parameter file, one folder, and each stage's result on request."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import xarray as xr

from lowvaf.calling.context import CallingContext
from lowvaf.config.loading import load_parameters
from lowvaf.config.parameters import Parameters
from lowvaf.counts import CALL_KEY, SITE_KEY
from lowvaf.errors import DataError
from lowvaf.inputs.gather import Inputs
from lowvaf.models.base import Fit
from lowvaf.outputs.record import run_record
from lowvaf.outputs.stores import open_counts
from lowvaf.outputs.tables import read_table
from lowvaf.report.results import Results
from lowvaf.runner import quality
from lowvaf.runner.cache import load_dataset
from lowvaf.runner.folder import LOCK_HOLDER, RECORD, RunFolder
from lowvaf.runner.progress import Progress
from lowvaf.runner.stages import Stages
from lowvaf.runner.variables import notebook_parameters
from lowvaf.runner.workers import Workers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESULTS = (RECORD, "counts.zarr", "model.zarr", "calls.tsv", "candidates.tsv", "calls.xlsx", "calls.vcf.gz")


class Run:
    """Each method does the work that its answer needs, or finds it done in the run's folder.

    Nothing shows in that folder, `out`, until `publish`. It is `reports/<name>` unless given.
    """

    def __init__(
        self,
        parameters: Parameters,
        out: Path | str | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        *,
        progress: bool = False,
    ) -> None:
        self.parameters = parameters
        self.folder = RunFolder(Path("reports", parameters.name) if out is None else Path(out))
        self.progress = Progress(shown=progress)
        self.workers = Workers(workers, self.progress, scheduler, parameters.cluster)
        self._stages = Stages(parameters, self.folder, self.workers)
        self._has_staging = self.folder.is_borrowed
        self._keeps_workers = False

    @classmethod
    def from_file(cls, path: Path | str, *arguments: Any, **options: Any) -> Self:
        return cls(load_parameters(Path(path)), *arguments, **options)

    @classmethod
    def from_notebook(cls, variables: Mapping[str, Any]) -> Self:
        """The run that a notebook's parameters describe. Give it `globals()`, before anything else is assigned."""
        is_rerun = any(isinstance(value, Run) for value in variables.values())
        return cls(notebook_parameters(variables, is_rerun), os.environ.get(LOCK_HOLDER))

    @contextmanager
    def holding(self, names: tuple[str, ...] = RESULTS) -> Iterator[Self]:
        """Hold the folder and the workers through several steps, having checked that `names` can be written."""
        self.folder.check_free(names, self._input_paths())
        with self.folder.locked(), self._working():
            self._keeps_workers = True
            try:
                yield self
            finally:
                self._keeps_workers = False

    @contextmanager
    def _working(self) -> Iterator[Stages]:
        # A notebook can stay open while another run clears away the work that it stood on.
        if not all(path.is_dir() for path in self._stages.finished.values()):
            self._stages = Stages(self.parameters, self.folder, self.workers)
        try:
            yield self._stages
        finally:
            if not self._keeps_workers:
                self.workers.close()

    def _stage(self, name: str) -> Any:
        with self._working() as stages:
            return getattr(stages, name)

    @property
    def out(self) -> Path:
        return self.folder.out

    @property
    def simulated(self) -> bool:
        return self.parameters.simulate is not None

    @property
    def inputs(self) -> Inputs:
        """The sample sheet, targets, reference and the rest, read and checked."""
        return self._stage("inputs")

    @property
    def samples(self) -> pd.DataFrame:
        return self.inputs.samples

    @property
    def context(self) -> CallingContext:
        """The method, its threshold and the sheet, as the functions of `lowvaf.calling` take them."""
        return self._stage("context")

    def truth(self) -> pd.DataFrame:
        """The variants planted in a simulated run."""
        if not self.simulated:
            raise DataError("Only a simulated run has a known truth.")
        return read_table(self._stage("simulated") / "truth.tsv")

    def counts(self) -> xr.Dataset:
        """The Counts, read from disk as they are used."""
        return open_counts(self._stage("counted") / "counts.zarr")

    def survey(self) -> xr.Dataset:
        """The Counts in memory: all of a small run, evenly spread positions of a large one."""
        return load_dataset(self._stage("counted") / "survey")

    def coverage(self) -> pd.DataFrame:
        """Each sample's status, depth, and reads dropped by reason."""
        return quality.coverage(self._stage("counted"))

    def learned(self) -> dict[str, xr.Dataset]:
        """What the method learnt run-wide, for each batch."""
        return {name: batch.learned for name, batch in self._stage("fitter").run_model.batches.items()}

    def profile(self) -> Fit:
        """Every site of some evenly spread positions, fitted, whether or not any read shows it."""
        return self._stage("profile")

    def error_spectrum(self) -> pd.DataFrame:
        """Each sample's errors by substitution."""
        return quality.error_spectrum(self._stage("counted"), self._stage("modelled"))

    def model(self) -> xr.Dataset:
        """The error rate and dispersion of each fitted site, read from disk as they are used."""
        return xr.open_zarr(self._stage("modelled") / "model.zarr", chunks=None)

    def fit(self, sites: pd.DataFrame) -> Fit:
        """The sites of a table with chrom, pos, ref and alt, such as some calls, in all samples and in genome order."""
        return self._stage("fitter").fit_sites(sites[SITE_KEY].drop_duplicates())

    def table(self, name: str) -> pd.DataFrame | None:
        """A result table by the name of its file, without `.tsv`. None if the run has no such table."""
        path = self._called() / f"{name}.tsv"
        return read_table(path) if path.exists() else None

    def calls(self) -> pd.DataFrame:
        return read_table(self._called() / "calls.tsv")

    def candidates(self) -> pd.DataFrame:
        return read_table(self._called() / "candidates.tsv")

    def quality(self) -> pd.DataFrame:
        """Coverage with each sample's error rate, detection limit, number of calls and row of the sheet."""
        return read_table(self._called() / "sample_qc.tsv").set_index("sample")

    def results(self) -> Results:
        """The finished tables together, as the functions of `lowvaf.report` take them."""
        names = [RECORD, *(path.name for path in self._called().iterdir()), *["truth.tsv"] * self.simulated]
        # Under `lowvaf run` the notebooks will lie beside the results.
        folder = Path() if self.folder.is_borrowed else Path(os.path.relpath(self.out))
        return Results(
            parameters=self._resolved(),
            inputs=self.inputs,
            context=self.context,
            positions=self._stage("store").size,
            quality=self.quality(),
            survey=self.survey(),
            learned=self.learned(),
            error_spectrum=self.error_spectrum(),
            candidates=self.candidates(),
            truth=self.truth() if self.simulated else None,
            files={name: str(folder / name) for name in names},
            **{name: self.table(name) for name in ("known", "specimens", "specimen_calls", "pairs")},
        )

    def evidence(self, sample: str, chrom: str, pos: int, ref: str, alt: str) -> "Figure":
        """The figure that the report shows of a call, for any sample and site."""
        from lowvaf.report.evidence import figures_of

        cell = pd.DataFrame([(sample, chrom, pos, ref, alt)], columns=CALL_KEY)
        return next(figures_of(cell, self.fit(cell), self.inputs, self.context, self.parameters))

    def summary(self) -> str:
        """The verdict in a sentence and, for a simulated run, how it compares with the truth."""
        samples = self.quality()
        calls, passing = samples["calls"].sum(), (samples["status"] == "pass").sum()
        text = f"{calls:,} calls; {passing} of {len(samples)} samples pass."
        if self.simulated:
            found = len(self.truth()[CALL_KEY].merge(self.calls()[CALL_KEY]))
            text += f"\nSimulated data: found {found} of {len(self.truth())} planted variants"
            text += f", with {calls - found} false calls."
        return text

    def _called(self) -> Path:
        with self._working() as stages:
            if "calls" not in stages.finished:
                stages.check_ahead()
            return stages.called

    def finish(self, stage: str) -> None:
        """Do the work up to `counts` or `calls` now, and check first that its results can be written."""
        self.folder.check_free((), [] if self.simulated else [file.source for file in self.inputs.alignments])
        if stage == "calls":
            self._called()
        else:
            self._stage("counted")

    @property
    def staging(self) -> Path:
        """A folder whose files `publish` puts among the results."""
        if not self._has_staging:
            with self.folder.locked():
                self.folder.clear_staging()
            self._has_staging = True
        return self.folder.staging

    def publish(self) -> Path:
        """Put the counts or, once they are made, all the results into `out`, which is returned."""
        if self.folder.is_borrowed:
            return self.out
        with self.folder.locked():
            self.folder.check_free((), self._input_paths())
            finished, staging = self._stages.finished, self.staging
            keys: dict[str, str] = {
                name: finished[name].name.removeprefix(f"{name}-") for name in ("counts", "calls") if name in finished
            }
            sources = [finished["counts"] / "counts.zarr"] if keys else []
            if "calls" in keys:
                sources += [finished["model"] / "model.zarr", *finished["calls"].iterdir()]
                sources += [finished["simulated"] / "truth.tsv"] if self.simulated else []
            self.folder.stage(sources)
            if aside := self.folder.publish(self._record(keys)):
                self.progress.say(f"Earlier results that were edited, or came from other counts, are now in {aside}")
            self._stages.prune()
            staging.rmdir()
            self._has_staging = False
        return self.out

    def _record(self, keys: dict[str, str]) -> dict[str, Any]:
        if not keys:
            # An experiment that is given no reads or counts simulates its own.
            simulated = self.parameters.samples is None and self.parameters.counts is None
            return run_record(self.parameters, self._input_paths(), keys, None, simulated=simulated)
        paths = [*self._input_paths(), *self.samples[["path", "path2"]].stack().dropna()]
        facts = {"simulated": self.simulated, "positions": self._stage("store").size}
        facts["ambiguous_positions"] = self._stage("store").attrs.get("ambiguous_positions", 0)
        if "calls" not in keys:
            return run_record(self.parameters, paths, keys, self.coverage(), **facts)
        return run_record(self._resolved(), paths, keys, self.quality(), **facts)

    def _resolved(self) -> Parameters:
        calling = self.parameters.calling.model_copy(update={"min_qval": self.context.min_qval})
        return self.parameters.model_copy(update={"model": self.context.model.options, "calling": calling})

    def _input_paths(self) -> list[Path]:
        given = self.parameters
        samples = given.samples if isinstance(given.samples, list) else [given.samples]
        targets = Path(given.targets) if given.targets and Path(given.targets).is_absolute() else None
        paths = [*samples, targets, given.reference, given.counts, given.annotation, given.pileup.primers]
        paths += [given.model.saved, given.calling.known_variants, given.calling.pairs]
        return [path for path in paths if path is not None]
