"""The second stage: the error model, learnt from a survey and then fitted chunk by chunk."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf import stores
from lowvaf.calling.calls import worth_calling
from lowvaf.calling.context import CallingContext
from lowvaf.calling.damage import hidden_by_damage
from lowvaf.calling.genotypes import facing_alt
from lowvaf.config.calling import CANDIDATE_QVAL
from lowvaf.config.loading import parameters_from
from lowvaf.config.model import ModelOptions
from lowvaf.counts import SITE_KEY, alleles_of, take_positions
from lowvaf.errors import ParameterError
from lowvaf.limits import MAX_DEPTH, MAX_READ_INDEL_LENGTH
from lowvaf.models import make_model
from lowvaf.models.base import Fit
from lowvaf.models.batches import RunModel, batch_columns, check_enough, spread
from lowvaf.models.sites import Sites, sites_from_counts
from lowvaf.outputs.source_vcf import Scores
from lowvaf.patients.visits import fit_visits_apart, is_tracked, repeat_visits, tracked_in
from lowvaf.runner.cache import key_of, load, save
from lowvaf.runner.folder import link_store
from lowvaf.runner.saved import BACKGROUND, SavedModel, tracked_as_json
from lowvaf.runner.workspace import Workspace
from lowvaf.stages.counting import STORE, Counted, counts_key
from lowvaf.stages.survey import counts_at, positions_to_learn_from, survey_store

PROFILE_OBSERVATIONS = 20_000
"""Samples times positions whose every site is kept, to show error rates and detection limits along the target."""
SITES_IN_A_CHUNK = 1 << 13
HIGHEST_ERROR_RATE, FEWEST_CARRYING = 0.1, 3
"""An allele above this fraction, in so many fragments, is a variant whether or not the method calls it."""


@dataclass(frozen=True)
class Fitted:
    """A model with its counts: all that a worker needs to fit, or to call, any stretch of a run."""

    path: Path
    """The folder of the fitted chunks."""
    learnt: Path = field(repr=False)
    counted: Counted = field(repr=False)
    context: CallingContext = field(compare=False, repr=False)
    run_model: RunModel = field(compare=False, repr=False)
    saved: SavedModel | None = field(compare=False, repr=False)

    @property
    def chunks(self) -> list[tuple[int, int]]:
        return stores.chunks_of(self.counted.store.size, len(self.run_model.roles))

    def chunk(self, number: int) -> Fit:
        """The sites of a chunk that are worth calling."""
        return load(self.path / f"fit{number}")

    def scores(self) -> Scores:
        """Of every site, if the input is a VCF."""
        return Scores([self.path / f"scores{number}.npy" for number in range(len(self.chunks))])

    def learned(self) -> dict[str, xr.Dataset]:
        """What the method learnt run-wide, for each batch."""
        return {name: batch.learned for name, batch in self.run_model.batches.items()}

    def profile(self) -> Fit:
        """Every site of some positions from all along the target, whether or not any read shows it."""
        if not (path := self.learnt / "profile").exists():
            save(path, self.run_model.fit(sites_from_counts(load(self.learnt / "profile_counts"))))
        return load(path)

    def variants(self) -> pd.DataFrame:
        """Each sample and site whose alternate fragments are no errors, with their `alt_count`."""
        return pd.concat([load(self.path / f"sites{number}")[1] for number in range(len(self.chunks))])

    def fit_stretch(self, start: int, stop: int, min_alt_count: int = 0, wanted: pd.DataFrame | None = None) -> Fit:
        """Of some positions, the sites where a sample has so many alternate fragments, and those `wanted`."""
        return fit_visits_apart(self.run_model, self._sites_in(start, stop, min_alt_count, wanted), self.context)

    def _sites_in(self, start: int, stop: int, min_alt_count: int, wanted: pd.DataFrame | None) -> Sites:
        counts = self.counted.store.read(start, stop)
        if self.saved is None:
            return sites_from_counts(counts, min_alt_count, wanted)
        sites = sites_from_counts(self.saved.join(counts, self.saved.store.read(start, stop)), min_alt_count, wanted)
        # A patient's earlier visits must not make its tumour the error of its sites.
        if lists := self.saved.tracked(len(self.context.samples), set(self.context.samples["patient"])):
            earlier = is_tracked(sites, lists)
            sites.alt[earlier] = sites.depth[earlier] = sites.ref[earlier] = 0
        return sites

    def fit_sites(self, wanted: pd.DataFrame) -> Fit:
        """The sites of a table with chrom, pos, ref and alt, in all samples and in the order of the genome."""
        return fit_visits_apart(self.run_model, self.sites(wanted), self.context)

    def sites(self, wanted: pd.DataFrame) -> Sites:
        """The counts of those sites, with the samples of a saved model after the run's own."""
        return Sites.concat(list(self.sites_by_chunk(wanted)) or [self._sites_in(0, 1, MAX_DEPTH, None)])

    def sites_by_chunk(self, wanted: pd.DataFrame) -> Iterator[Sites]:
        wanted = wanted[SITE_KEY].drop_duplicates()
        for start, stop in self.chunks:
            chrom, pos = (self.counted.store.column(name, start, stop) for name in ("chrom", "pos"))
            # An indel is filed under a position between its anchor and the end of its repeat.
            here = wanted[wanted["pos"].between(pos.min() - MAX_READ_INDEL_LENGTH, pos.max() + MAX_READ_INDEL_LENGTH)]
            near = np.zeros(len(pos), bool)
            for contig, first in here[here["chrom"].isin(set(chrom))].groupby("chrom")["pos"]:
                rows = np.flatnonzero(chrom == contig)
                row = np.searchsorted(pos[rows], first)
                is_near = row < len(rows)
                is_near[is_near] = pos[rows[row[is_near]]] - first[is_near] <= MAX_READ_INDEL_LENGTH
                near[rows[row[is_near]]] = True
            if near.any():
                first_row, last_row = start + np.flatnonzero(near)[[0, -1]]
                yield self._sites_in(first_row, last_row + 1, MAX_DEPTH, here)


def fit(run: Workspace, counted: Counted, **model: Any) -> Fitted:
    """Learn the run's errors, and score each site in each sample. `model` takes keys of that section."""
    fitted = learn(run, counted, **model)
    # The chunks go straight into their folder, so that a killed run keeps those that it finished.
    tasks = [(number,) for number in range(len(fitted.chunks)) if not (fitted.path / f"sites{number}").exists()]
    if tasks:
        with run.working():
            fitted.path.mkdir(exist_ok=True)
            list(run.workers.map("Fitting errors", partial(_fit_chunk, fitted), tasks))
    if not run.in_memory:
        model_store(run, fitted)
    hand_on_fit(run, fitted)
    return fitted


def hand_on_fit(run: Workspace, fitted: Fitted) -> None:
    """Make these the run's counts and model, whatever else has been tried since they were made."""
    options = fitted.context.model.options.model_dump(exclude={"saved"})
    run.hand_on("count", fitted.counted, counts_key(run), fitted.counted.path.name)
    run.hand_on("fit", fitted, fit_key(fitted.counted, calling_context(run), run.saved), options)


def learn(run: Workspace, counted: Counted, **model: Any) -> Fitted:
    """The first half of `fit`: what holds run-wide. That is enough for `Fitted.fit_sites`."""
    context, saved, store = calling_context(run, **model), run.saved, counted.store
    roles = roles_of(context.samples, saved)
    if saved is not None:
        saved.check_store(store)

    def from_survey(folder: Path) -> None:
        even = spread(store.size, len(roles))
        if saved is None:
            survey, depth = counted.survey(run.workers), counted.depth()
        else:
            background = survey_store(saved.store, len(roles), run.workers)
            assert background.counts is not None
            survey, depth = saved.join(counts_at(store, even, run.workers), background.counts), background.depth
        save(folder / "profile_counts", take_positions(survey, spread(len(even), len(roles), PROFILE_OBSERVATIONS)))
        if not np.array_equal(index := positions_to_learn_from(depth, len(roles)), even):
            survey = counts_at(store, index, run.workers)
            survey = survey if saved is None else saved.join(survey, counts_at(saved.store, index, run.workers))
        with run.progress.step("Learning errors"):
            sites = sites_from_counts(survey)
            del survey  # Learning is the peak of a run's memory.
            if lists := tracked_in(context) + ([] if saved is None else saved.tracked(len(context.samples))):
                sites = replace(sites, withheld=is_tracked(sites, lists))
            save(folder / "model", RunModel.learn(context.model, sites, roles))

    learnt = run.cached("learnt", _learning_key(counted, context, saved), from_survey)
    path = run.folder.work / f"fitted-{fit_key(counted, context, saved)}"
    return Fitted(path, learnt, counted, replace(context, failed=counted.failed()), load(learnt / "model"), saved)


def calling_context(run: Workspace, **model: Any) -> CallingContext:
    """The method with its options, and what else calling needs. A saved model's options are the defaults."""
    if "saved" in model:
        raise ParameterError("model.saved also decides what is counted, so give it among the run's parameters.")
    changes = parameters_from({"name": "changes", "counts": "given", "model": model}).model
    options = {} if run.saved is None else run.saved.attrs["options"]
    options = options | run.parameters.model.model_dump(exclude_unset=True) | changes.model_dump(exclude_unset=True)
    method, inputs = make_model(ModelOptions.model_validate(options)), run.inputs
    return CallingContext(
        method,
        inputs.samples,
        run.parameters.calling,
        inputs.known,
        inputs.tracked_sites,
        scores_only=inputs.count_format == "vcf",
    )


def check_samples_suffice(run: Workspace) -> None:
    """Raise now what `fit` would raise only after hours of counting."""
    roles, method = roles_of(run.inputs.samples, run.saved), calling_context(run).model
    for name, columns in batch_columns(roles).items():
        check_enough(method, int(roles["background"].iloc[columns].sum()), name)


def fit_key(counted: Counted, context: CallingContext, saved: SavedModel | None) -> str:
    visits = [(np.flatnonzero(own).tolist(), context.min_qval) for own in repeat_visits(context.samples)]
    returning = saved and [listed.patient for listed in saved.tracked(0, set(context.samples["patient"]))]
    return key_of(_learning_key(counted, context, saved), context.known, context.scores_only, visits, returning)


def _learning_key(counted: Counted, context: CallingContext, saved: SavedModel | None) -> str:
    options = context.model.options.model_dump(exclude={"saved"})
    key = key_of(counted.path.name, roles_of(context.samples, saved), options, saved and saved.attrs["key"])
    if context.tracked is None:
        return key
    return key_of(key, pd.util.hash_pandas_object(context.tracked).sum(), context.samples[["patient", "normal"]])


def roles_of(samples: pd.DataFrame, saved: SavedModel | None) -> pd.DataFrame:
    roles = samples[["control", "batch", "specimen"]].assign(background=saved is None)
    return roles if saved is None else pd.concat([roles, saved.roles])


def _fit_chunk(fitted: Fitted, number: int) -> None:
    """Leaves the sites that calling needs, and last a summary of all that were fitted."""
    context = fitted.context
    min_alt_count = 0 if context.scores_only else context.model.min_alt_count
    scored = fitted.fit_stretch(*fitted.chunks[number], min_alt_count, context.known)
    worth = worth_calling(scored, context)
    if fitted.counted.store.attrs.get("from_reads"):
        worth |= hidden_by_damage(scored, context.model, CANDIDATE_QVAL).any(axis=1)
    save(fitted.path / f"fit{number}", scored.take(worth))
    if context.scores_only:
        alleles = alleles_of(fitted.counted.store.read(*fitted.chunks[number], numbers=False))
        Scores.save(fitted.path / f"scores{number}.npy", facing_alt(scored, context.model), alleles)
    sites = scored.sites.table[SITE_KEY]
    means = {name: scored.site_mean(getattr(scored, name)).astype(np.float32) for name in ("error_rate", "dispersion")}
    save(fitted.path / f"sites{number}", (sites.assign(**means), variants_of(scored, context)))


def variants_of(scored: Fit, context: CallingContext) -> pd.DataFrame:
    alt = scored.sites.alt_total
    is_high = (alt >= FEWEST_CARRYING) & (alt > HIGHEST_ERROR_RATE * scored.sites.depth_total)
    site, column = np.nonzero((scored.qval >= context.model.min_qval) | is_high)
    return scored.sites.table[SITE_KEY].iloc[site].assign(column=column, alt_count=alt[site, column])


def model_store(run: Workspace, fitted: Fitted) -> Path:
    """model.zarr: each fitted site's error, what was learnt of each batch, and the counts that it was learnt from."""

    def write_store(folder: Path) -> None:
        path, run_model = folder / "model.zarr", fitted.run_model
        attributes = {
            "key": fitted.learnt.name.removeprefix("learnt-"),
            "options": run_model.model.options.model_dump(mode="json", exclude={"saved"}),
            "background": run_model.roles.loc[run_model.roles["background"], ["control", "batch"]].to_dict("list"),
            "batches": list(run_model.batches),
            "tracked": tracked_as_json(fitted.saved.tracked(0) if fitted.saved else tracked_in(fitted.context)),
        }
        tables = (load(fitted.path / f"sites{number}")[0] for number in range(len(fitted.chunks)))
        parts = ({name: column.to_numpy() for name, column in table.items()} for table in tables)
        first = next(parts)
        like = xr.Dataset({name: ("site", values[:0]) for name, values in first.items()}, attrs=attributes)
        stores.create_store(path, like.set_coords(SITE_KEY), "model", {"site": SITES_IN_A_CHUNK})
        stores.write_rows(path, "site", chain([first], parts))
        for number, batch in enumerate(run_model.batches.values()):
            stores.create_store(path / f"batch{number}", batch.learned, "batch", {})
        link_store(fitted.saved.path / BACKGROUND if fitted.saved else fitted.counted.path / STORE, path / BACKGROUND)
        stores.seal(path)

    return run.cached("model", fitted.path.name.removeprefix("fitted-"), write_store) / "model.zarr"
