"""A run: one parameter file, one folder, and each stage's result on request."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import xarray as xr

from lowvaf import stages
from lowvaf.calling.context import CallingContext
from lowvaf.config.loading import load_parameters
from lowvaf.counts import CALL_KEY
from lowvaf.errors import DataError, ParameterError
from lowvaf.models.base import Fit
from lowvaf.outputs.tables import as_shown, read_table
from lowvaf.patients.summary import patients_in_words
from lowvaf.report.results import Results
from lowvaf.runner import publishing
from lowvaf.runner.cache import load, save
from lowvaf.runner.folder import RECORD, RunFolder
from lowvaf.runner.progress import Progress
from lowvaf.runner.variables import COMMAND, UPGRADE, is_trial, notebook_parameters, notebook_variables
from lowvaf.runner.workspace import Workspace
from lowvaf.stages import Counted, Fitted, Written, quality
from lowvaf.stages.calling import call_key
from lowvaf.stages.counting import counts_key
from lowvaf.stages.fitting import calling_context, check_samples_suffice, fit_key, model_store
from lowvaf.stages.writing import resolved

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESULTS = (
    *(RECORD, "counts.zarr", "model.zarr"),
    *("calls.tsv", "candidates.tsv", "sample_qc.tsv", "calls.xlsx", "calls.vcf.gz", "calls.maf"),
)
"""Files that every run writes, and so checks for before it starts."""


class Run(Workspace):
    """Each method answers from the stages that have been done, and does any that it needs and that have not.

    Nothing shows in the run's folder, `out`, until `publish`. It is `reports/<name>` unless given.
    """

    needs_every_stage = False
    """Under `lowvaf run` only the notebooks do the stages, so one that they skip is a mistake."""
    _is_trial = False
    _has_staging = False

    @classmethod
    def from_file(cls, path: Path | str, *arguments: Any, **options: Any) -> Self:
        return cls(load_parameters(Path(path)), *arguments, **options)

    @classmethod
    def from_notebook(cls, variables: Mapping[str, Any]) -> Self:
        """The run that a notebook's parameters describe. Give it `globals()`, just after the parameters' cell."""
        given = notebook_variables(variables, any(isinstance(value, Run) for value in variables.values()))
        command = json.loads(os.environ.get(COMMAND, "{}"))
        run = cls(notebook_parameters(given), command.get("out"), command.get("workers"), command.get("scheduler"))
        run.in_notebooks, run._is_trial = True, is_trial(variables, given)
        if command:
            run.folder.borrow()
            run.needs_every_stage, run._has_staging = run.parameters.experiment is None, True
        if command.get("terminal"):
            run.workers.progress = Progress(shown=True, file=os.fdopen(command["terminal"], "w", closefd=False))
        elif not command:
            run.workers.progress = Progress(shown=True, file=sys.stdout, in_notebook=True)
        return run

    @contextmanager
    def holding(self, names: tuple[str, ...] = RESULTS) -> Iterator[Self]:
        """Hold the folder and the workers through several steps, having checked that `names` can be written."""
        self.folder.check_free(names, self.parameters.input_files())
        with self.working():
            yield self

    def counted(self) -> Counted:
        """What `stages.count` made, here or in an earlier notebook."""
        if "count" not in self.done():
            if folder := self._handed_folder(key := counts_key(self)):
                self.hand_on("count", Counted.open(folder), key, folder.name)
            else:
                self._may_do("count")
                stages.count(self)
        return self._done["count"]

    def fitted(self) -> Fitted:
        """What `stages.fit` made, here or in an earlier notebook."""
        if "fit" not in self.done():
            if "count" not in self._done:
                self.check_ahead()
            counted = self.counted()
            if (options := self.handed_on(fit_key(counted, calling_context(self), self.saved))) is None:
                self._may_do("fit")
            stages.fit(self, counted, **options or {})
        return self._done["fit"]

    def written(self) -> Written:
        """What `stages.write` made, here or in an earlier notebook."""
        if "write" not in self.done():
            with self.working():
                if folder := self._handed_folder(key := call_key(self, fitted := self.fitted())):
                    self.used.add(f"called-{key}")
                    self.hand_on("write", Written(folder), key, folder.name)
                else:
                    self._may_do("write")
                    stages.write(self, fitted)
        return self._done["write"]

    def take_over_from_notebooks(self) -> None:
        """Find what the notebooks of `lowvaf run` have made. An experiment makes counts at most."""
        self._done, self.in_notebooks, self.needs_every_stage = {}, True, True
        if self.parameters.experiment is None:
            self.written()
        elif (self.parameters.samples or self.parameters.counts) and self.handed_on(counts_key(self)):
            self.counted()

    def check_ahead(self) -> None:
        """Raise now what the later stages would raise only after hours of counting."""
        check_samples_suffice(self)
        if not (self.folder.work / f"counts-{counts_key(self)}").is_dir():
            _ = self.genes

    def _handed_folder(self, key: str) -> Path | None:
        name = self.handed_on(key)
        return self.folder.work / name if name and (self.folder.work / name).is_dir() else None

    def _may_do(self, stage: str) -> None:
        if self.needs_every_stage:
            notebook = {"count": "01_pileup", "fit": "02_error_model", "write": "03_calling"}[stage]
            raise ParameterError(
                f"The notebooks skip a stage, so there are no results: {notebook} must call stages.{stage}, before "
                f"anything that needs its result. {UPGRADE}"
            )

    @property
    def samples(self) -> pd.DataFrame:
        return self.inputs.samples

    @property
    def context(self) -> CallingContext:
        """The method, its threshold and the sheet, as the functions of `lowvaf.calling` take them."""
        return self._done["fit"].context if "fit" in self._done else calling_context(self)

    def truth(self) -> pd.DataFrame:
        """The variants planted in a simulated run."""
        if not self.simulated:
            raise DataError("Only a simulated run has a known truth.")
        return read_table(self.simulation() / "truth.tsv")

    def counts(self) -> xr.Dataset:
        """The Counts, read from disk as they are used."""
        return self.counted().counts()

    def survey(self) -> xr.Dataset:
        """The Counts in memory: all of a small run, and evenly spread positions of a large one."""
        return self.counted().survey()

    def coverage(self) -> pd.DataFrame:
        """Each sample's status, depth, and reads dropped by reason."""
        return quality.coverage(self.counted(), self.samples)

    def learned(self) -> dict[str, xr.Dataset]:
        """What the method learnt run-wide, for each batch."""
        return self.fitted().learned()

    def profile(self) -> Fit:
        """Every site of some positions from all along the target, fitted, whether or not any read shows it."""
        return self.fitted().profile()

    def error_spectrum(self) -> pd.DataFrame:
        """Each sample's errors by substitution, with their `fold` over the run's, and any `damage` that they show."""
        return self._errors()[0]

    def errors_by_site(self) -> pd.DataFrame:
        """The survey's sites with their `errors` and `depth`, summed over the samples that do not carry the allele."""
        return self._errors()[1]

    def _errors(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Kept, since three notebooks ask for them."""
        if not (path := (fitted := self.fitted()).path / "errors").exists():
            errors = quality.surveyed_errors(fitted)
            save(path, (quality.with_damage(quality.error_spectrum(fitted), errors), quality.errors_by_site(errors)))
        return load(path)

    def model(self) -> xr.Dataset:
        """The error rate and dispersion of each fitted site, read from disk as they are used."""
        return xr.open_zarr(model_store(self, self.fitted()), chunks=None)

    def fit(self, sites: pd.DataFrame) -> Fit:
        """The sites of a table with chrom, pos, ref and alt, such as some calls, in all samples and in genome order."""
        return self.fitted().fit_sites(sites)

    def table(self, name: str) -> pd.DataFrame | None:
        """A result table by the name of its file, without `.tsv`. None if the run has no such table."""
        table = self.written().tables().get(name)
        return None if table is None else as_shown(table, self.simulated)

    def calls(self) -> pd.DataFrame:
        return as_shown(self.written().tables()["calls"], self.simulated)

    def candidates(self) -> pd.DataFrame:
        return as_shown(self.written().tables()["candidates"], self.simulated)

    def quality(self) -> pd.DataFrame:
        """Coverage with each sample's error rate, detection limit, number of calls and row of the sheet."""
        return as_shown(self.written().tables()["sample_qc"], self.simulated).set_index("sample")

    def results(self) -> Results:
        """The finished tables together, as the functions of `lowvaf.report` take them."""
        written, fitted = self.written(), self.fitted()
        spectrum, errors_by_site = self._errors()
        names = [RECORD, *(path.name for path in written.files())]
        # Under `lowvaf run` the notebooks will lie beside the results.
        folder = Path() if self.folder.is_borrowed else Path(os.path.relpath(self._destination().out))
        return Results(
            parameters=resolved(self.parameters, fitted.context),
            inputs=self.inputs,
            context=fitted.context,
            fitted=fitted,
            on_workers=self._on_workers,
            genes=self.genes,
            positions=fitted.counted.store.size,
            learned=fitted.learned(),
            spectrum=spectrum,
            errors_by_site=errors_by_site,
            notes=written.notes(),
            pieces=written.pieces(),
            truth=self.truth() if self.simulated else None,
            files={name: str(folder / name) for name in names},
        )

    def _on_workers(self, label: str, function: Callable[..., Any], tasks: list[tuple]) -> list[Any]:
        with self.working():
            return list(self.workers.map(label, function, tasks))

    def evidence(self, sample: str, chrom: str, pos: int, ref: str, alt: str) -> "Figure":
        """The figure that the report shows of a call, for any sample and site."""
        from lowvaf.report.evidence import figure_of

        fit = self.fit(pd.DataFrame([(sample, chrom, pos, ref, alt)], columns=CALL_KEY))
        if not fit.sites.depth[:, fit.sites.samples == sample].any():
            raise DataError(
                f"The run has no reads of sample {sample!r} at {chrom}:{pos} {ref}>{alt}. "
                "Give both as candidates.tsv spells them."
            )
        return figure_of(sample, fit, self.inputs, self.context, self.parameters)

    def summary(self) -> str:
        """The verdict in a sentence, what qualifies it and, for a simulated run, how it compares with the truth."""
        tables = self.written().pieces()
        samples, calls = tables["sample_qc"].whole(), tables["calls"]
        lines = [f"{len(calls):,} calls; {(samples['status'] == 'pass').sum()} of {len(samples)} samples pass."]
        if unresolved := tables["candidates"].total(lambda rows: (rows["filter"] == "unresolved").sum()):
            lines += [f"Insertions that no read crosses: {unresolved:,}. See `unresolved` in candidates.tsv."]
        residual = tables["residual"].whole() if "residual" in tables else None
        lines += patients_in_words(tables["identity"].whole(), tables["contamination"].whole(), residual)
        lines += self.written().notes() + self.inputs.notes()
        if self.simulated:
            truth = self.truth()[CALL_KEY]
            found = calls.total(lambda rows: len(truth.merge(rows[CALL_KEY])))
            lines += [
                f"Simulated data: found {found} of {len(truth)} planted variants, "
                f"with {len(calls) - found} false calls."
            ]
        return "\n".join(lines)

    @property
    def staging(self) -> Path:
        """A folder whose files `publish` puts among the results."""
        if not self._has_staging:
            with self.folder.locked():
                self.folder.clear_staging()
            self._has_staging = True
        return self.folder.staging

    def publish(self) -> Path:
        """Put the counts or, once they are written, all the results into `out`. Returns the folder that has them.

        From a notebook, results that differ from those of a finished run go into a folder of their own beside them.
        """
        if self.folder.is_borrowed:
            return self.out
        with self.folder.locked():
            publishing.publish(self, self.staging, destination := self._destination())
            self._has_staging = False
        return destination.out

    def _destination(self) -> RunFolder:
        is_by_hand = self.in_notebooks and not self.needs_every_stage
        return publishing.destination(self, self._is_trial) if is_by_hand else self.folder
