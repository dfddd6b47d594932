"""The stages on objects in memory. Each function runs them in a folder that it then removes."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf import stages
from lowvaf.calling.calls import worth_calling
from lowvaf.config.loading import parameters_from
from lowvaf.config.parameters import Parameters
from lowvaf.counts import BASES, site_index
from lowvaf.errors import DataError, ParameterError
from lowvaf.inputs.gather import Inputs
from lowvaf.inputs.sheet import default_sheet
from lowvaf.models.base import Fit
from lowvaf.models.batches import RunModel
from lowvaf.models.sites import COUNT_ARRAYS
from lowvaf.outputs.tables import NAMES, as_shown
from lowvaf.runner.workspace import Workspace
from lowvaf.stages.fitting import calling_context, learn, variants_of

File = Path | str


def count_reads(
    samples: File | Sequence[File],
    reference: File,
    targets: File | None = None,
    workers: int | None = None,
    **pileup: Any,
) -> xr.Dataset:
    """Counts of alignments. The arguments are the parameter file's, and `pileup` takes the keys of that section."""
    samples = samples if isinstance(samples, File) else list(samples)
    given = _parameters(samples=samples, reference=reference, targets=targets and str(targets), pileup=pileup)
    with _workspace(given, workers) as run:
        run.counts_only = True
        return stages.count(run).counts().load()


def read_counts(table: File, reference: File | None = None) -> xr.Dataset:
    """Counts from a count table, or from a multi-sample VCF with AD."""
    with _workspace(_parameters(counts=table, reference=reference)) as run:
        run.counts_only = True
        return stages.count(run).counts().load()


def fit_errors(
    counts: xr.Dataset, samples: pd.DataFrame | None = None, sites: pd.DataFrame | None = None, **model: Any
) -> xr.Dataset:
    """Every site's `qval`, `error_rate` and more, in every sample. `model` takes the keys of that section.

    `samples` is indexed by sample, and may have any column of a sample sheet. With `sites`, a table of chrom, pos, ref
    and alt, only those are scored, though the errors are learnt from all.
    """
    given = _parameters(counts="given", model=model)
    if given.model.saved is not None:
        raise ParameterError("A saved model is checked against a whole run's set-up, so use it through lowvaf.Run.")
    if counts.attrs.get("panel_size", counts.sizes["position"]) != counts.sizes["position"]:
        raise DataError("These counts were cut by position, which misplaces their indels. Count with fewer `targets`.")
    with _in_memory(given, counts, samples) as run:
        fitted = learn(run, stages.count(run, counts))
        most = (len(BASES) - 1) * counts.sizes["position"] * ("bases" in counts) + counts.sizes["allele"]
        scored = _every_site(fitted, most) if sites is None else fitted.fit_sites(sites)
    return scored.to_dataset().assign_attrs(model=given.model.model_dump(mode="json"))


def _every_site(fitted: stages.Fitted, most: int) -> Fit:
    """Each chunk goes straight into arrays of the `most` sites that there can be, as joining would hold all twice."""
    arrays: dict[str, Any] = {}
    tables, stop = [], 0
    for chunk in fitted.chunks:
        fit = fitted.fit_stretch(*chunk)
        tables.append(fit.sites.table)
        start, stop = stop, stop + len(fit.sites)
        for owner, names in ((fit, Fit.ARRAYS), (fit.sites, COUNT_ARRAYS)):
            for name, values in ((name, getattr(owner, name)) for name in names):
                if name not in arrays:
                    arrays[name] = np.empty((most, *values.shape[1:]), values.dtype)
                arrays[name][start:stop] = values
    counts = {name: arrays[name][:stop] for name in COUNT_ARRAYS}
    sites = replace(fit.sites, table=pd.concat(tables, ignore_index=True), **counts)
    return Fit(sites, *(arrays[name][:stop] for name in Fit.ARRAYS))


def call_variants(
    fit: xr.Dataset, counts: xr.Dataset, samples: pd.DataFrame | None = None, **calling: Any
) -> pd.DataFrame:
    """The rows of candidates.tsv: calls have PASS as their `filter`. `calling` takes the keys of that section."""
    given = _parameters(counts="given", model=fit.attrs["model"], calling=calling)
    if given.calling.known_variants or given.calling.pairs:
        raise ParameterError("known_variants and pairs add tables of their own, so use them through lowvaf.Run.")
    if strangers := fit.indexes["sample"].difference(counts.indexes["sample"]).tolist():
        raise DataError(f"The fit has the sample {strangers[0]!r}, and the counts do not. Give those that were fitted.")
    sheet = _sheet(counts, samples).loc[fit["sample"].to_numpy()]
    counts = counts.sel(sample=fit["sample"].to_numpy())
    with _in_memory(given, counts, sheet) as run:
        context, nowhere = calling_context(run), run.folder.work / "given"
        run_model, scored = RunModel(context.model, sheet, {}), Fit.from_dataset(fit)
        counted = stages.count(run, counts)
        context = replace(context, failed=counted.failed())
        fitted = _GivenFit(nowhere, nowhere, counted, context, run_model, None, scored)
        return as_shown(stages.call(run, fitted), simulated=False).drop(columns=NAMES)


@dataclass(frozen=True)
class _GivenFit(stages.Fitted):
    """A user's fit in the place of the second stage's, as one chunk."""

    scored: Fit = field(compare=False)

    @property
    def chunks(self) -> list[tuple[int, int]]:
        return [(0, self.counted.store.size)]

    def chunk(self, number: int) -> Fit:
        return self.scored.take(worth_calling(self.scored, self.context))

    def variants(self) -> pd.DataFrame:
        return variants_of(self.scored, self.context)

    def fit_sites(self, wanted: pd.DataFrame) -> Fit:
        return self.scored.take(site_index(self.scored.sites.table).isin(site_index(wanted)))


def _parameters(**given: Any) -> Parameters:
    return parameters_from({"name": "in memory", **given})


@contextmanager
def _workspace(parameters: Parameters, workers: int | None = 1) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory() as folder, (run := Workspace(parameters, folder, workers)).working():
        yield run


@contextmanager
def _in_memory(parameters: Parameters, counts: xr.Dataset, samples: pd.DataFrame | None) -> Iterator[Workspace]:
    with _workspace(parameters) as run:
        run.in_memory = True
        run.inputs = Inputs(
            samples=_sheet(counts, samples),
            reference=None,
            targets=None,
            alignments=[],
            primers=None,
            counts=None,
            count_format=None,
            contigs={},
        )
        yield run


def _sheet(counts: xr.Dataset, samples: pd.DataFrame | None) -> pd.DataFrame:
    sheet = default_sheet(counts["sample"].to_numpy().tolist())
    if samples is None:
        return sheet
    if strangers := sheet.index.symmetric_difference(samples.index).tolist():
        raise DataError(
            f"`samples` must be indexed by the counts' samples, but {strangers[0]!r} is in only one of them."
        )
    if "control" in samples and samples["control"].dtype != bool:
        raise DataError("`control` must hold True and False.")
    return sheet.assign(
        **{name: samples[name].fillna(sheet[name]) if name in sheet else samples[name] for name in samples}
    )
