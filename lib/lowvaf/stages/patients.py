"""Each patient's residual disease and course: the step of writing that needs a list's sites all at once."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from lowvaf.calling.artefacts import REASONS
from lowvaf.calling.filters import PASS, failures
from lowvaf.calling.genotypes import facing_alt
from lowvaf.calling.observations import with_fractions
from lowvaf.config.parameters import PileupOptions
from lowvaf.counts import CALL_KEY, SITE_KEY, alleles_of, site_index
from lowvaf.haplotypes.carriers import ALT, NEITHER
from lowvaf.haplotypes.shown import alleles_shown, window_of
from lowvaf.inputs.days import elapsed_days
from lowvaf.inputs.gather import Inputs
from lowvaf.inputs.known import off_target
from lowvaf.models.base import Expected
from lowvaf.models.sites import COUNT_ARRAYS, Sites
from lowvaf.outputs.names import names_of, with_names
from lowvaf.outputs.pieces import Pieces
from lowvaf.outputs.tables import COLUMNS
from lowvaf.patients.courses import course_rows, trends
from lowvaf.patients.people import Patient, patients_of
from lowvaf.patients.phase import Reader, superseded
from lowvaf.patients.residual import Columns, not_from_the_tumor, observations_of, residual_disease
from lowvaf.patients.verdicts import DOUBT_OF_CLEANEST, DOUBT_OF_UNLISTED, error_level, level_of_cleanest
from lowvaf.patients.wholes import complex_changes, wholes_of, with_wholes
from lowvaf.pileup.fragments import fragments_at
from lowvaf.runner.workspace import Workspace
from lowvaf.stages.fitting import Fitted

ARTEFACT_FILTERS = [*REASONS, "strand_bias", "nearby_variant", "contamination"]
OBSERVATIONS_AT_ONCE = 12_000_000
"""Patients' sites times samples that are gathered in one pass over the counts."""


class Gathered(NamedTuple):
    """One patient's sites. The arrays are by site."""

    patient: Patient
    sites: Sites
    """Without their counts."""
    counts: list[np.ndarray]
    """Pieces by COUNT_ARRAYS, site, sample and evidence, each in the narrowest type that holds it."""
    label: np.ndarray
    """The site's row among all that are wanted."""
    is_tracked: np.ndarray
    is_joined: np.ndarray
    tumor_vaf: np.ndarray
    filtered: np.ndarray
    """By sample and site, the counts that a filter has put down to an artefact."""
    wholes: pd.DataFrame | None


def follow_patients(
    run: Workspace, fitted: Fitted, candidates: pd.DataFrame | Pieces, identity: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """`residual` for the patients who have a list, and `courses` for those and for any with two or more visits."""
    inputs, patients = run.inputs, patients_of(run.inputs.samples)
    changes = _complex_changes(fitted) if inputs.tracked else pd.DataFrame()
    wholes = {name: wholes_of(listed.counted, changes) for name, listed in inputs.tracked.items() if len(changes)}
    wholes = {name: table for name, table in wholes.items() if len(table)}
    pieces = Pieces.of(candidates)
    wanted = _wanted(inputs, patients, pieces.select(lambda rows: rows.loc[rows["filter"] == PASS, CALL_KEY]), wholes)
    artefacts = pieces.select(lambda rows: rows.loc[failures(rows)[ARTEFACT_FILTERS].any(axis=1), CALL_KEY])
    light = replace(inputs, counts=None, vcf_alleles=None, tracked={})
    read = partial(_fragments, light, run.parameters.pileup) if inputs.alignments else None
    follow = partial(_follow, replace(fitted, context=replace(fitted.context, tracked=None)), read)
    size = wanted.groupby("patient", sort=False).size().cumsum() * len(fitted.run_model.roles)
    results: list[tuple[Columns, Columns]] = []
    for _, asked in wanted.groupby(wanted["patient"].map(size // OBSERVATIONS_AT_ONCE)):
        tasks = [(own,) for own in _gather(fitted, inputs, patients, asked, artefacts, wholes)]
        results += run.workers.map("Following patients", follow, tasks)
    tables = {}
    if parts := [pooled for pooled, _ in results if pooled]:
        rows, swaps = _joined(parts, inputs.samples), identity[identity["conflict"]]
        doubted = rows["sample"].isin([*swaps["sample"], *swaps["other"]])
        rows.loc[doubted, "note"] = (rows["note"] + "; possible swap: see identity.tsv").str.removeprefix("; ")
        listed = {name: len(listed.variants) + len(listed.untested) for name, listed in inputs.tracked.items()}
        trend = trends(rows, rows["patient"].to_numpy(), np.ones(len(rows), bool))
        tables["residual"] = rows.assign(trend=trend, variants_listed=rows["patient"].map(listed))
    if results:
        rows = with_fractions(_joined([courses for _, courses in results], inputs.samples))
        rows[[*SITE_KEY, "name"]] = wanted.loc[rows["site"], [*SITE_KEY, "name"]].set_axis(rows.index)
        rows["trend"] = trends(rows, rows["site"].to_numpy(), rows["qval"].to_numpy() >= fitted.context.min_qval)
        tables["courses"] = with_names(rows, names_of([rows], run.genes, inputs.reference))
    return {name: table[COLUMNS[name]] for name, table in tables.items()}


def _wanted(
    inputs: Inputs, patients: dict[str, Patient], calls: pd.DataFrame, wholes: dict[str, pd.DataFrame]
) -> pd.DataFrame:
    """Each patient's sites: its list's, their longer changes and, with two or more visits, those called at any."""
    owners = {
        sample: name
        for name, patient in patients.items()
        for sample in inputs.samples.index.to_numpy()[patient.visits & (patient.specimens > 1)]
    }
    tables = [calls[SITE_KEY].assign(patient=calls["sample"].map(owners)).dropna(subset="patient")]
    tables += [table[SITE_KEY].assign(patient=name) for name, table in wholes.items()]
    wanted = pd.concat(tables).assign(name="", tumor_vaf=np.nan, tracked=False)
    if inputs.tracked_sites is not None:
        wanted = pd.concat([inputs.tracked_sites.assign(tracked=True), wanted])
    wanted = wanted.drop_duplicates([*SITE_KEY, "patient"])
    order = pd.Index(list(patients)).get_indexer(wanted["patient"]).argsort(kind="stable")
    return wanted.iloc[order].reset_index(drop=True)


def _gather(
    fitted: Fitted,
    inputs: Inputs,
    patients: dict[str, Patient],
    asked: pd.DataFrame,
    artefacts: pd.DataFrame,
    wholes: dict[str, pd.DataFrame],
) -> Iterator[Gathered]:
    """Some patients' counts, from one pass over the store."""
    (owner, names), index = pd.factorize(asked["patient"]), site_index(asked)
    unique = index.unique()
    site, row = unique.get_indexer(index), np.full(len(unique), -1)
    tables: list[pd.DataFrame] = []
    counts: list[list[np.ndarray]] = [[] for _ in names]
    for part in fitted.sites_by_chunk(asked):
        first = sum(map(len, tables))
        row[unique.get_indexer(site_index(part.table))] = first + np.arange(len(part))
        tables.append(part.table)
        here = np.flatnonzero(row[site] >= first)
        here = here[np.lexsort((row[site[here]], owner[here]))]
        narrow = np.empty((3, len(here), *part.depth.shape[1:]), np.min_scalar_type(part.depth.max(initial=0)))
        for values, name in zip(narrow, COUNT_ARRAYS, strict=True):
            values[:] = getattr(part, name)[row[site[here]] - first]
        for pieces, piece in zip(
            counts, np.split(narrow, owner[here].searchsorted(range(1, len(names))), 1), strict=True
        ):
            pieces += [piece] * bool(piece.size)
    empty = fitted.sites(asked[:0])
    table, filtered = pd.concat([empty.table, *tables]), np.zeros((len(inputs.samples), len(unique) + 1), bool)
    filtered[inputs.samples.index.get_indexer(artefacts["sample"]), unique.get_indexer(site_index(artefacts))] = True
    is_tracked, tumor_vaf = asked["tracked"].to_numpy(), asked["tumor_vaf"].to_numpy(float)
    for number, name in enumerate(names):
        own, listed = np.flatnonzero((owner == number) & (row[site] >= 0)), inputs.tracked.get(name)
        if listed and not is_tracked[own].any():
            raise off_target(listed)
        own = own[row[site[own]].argsort()]
        # A patient's rows open with its list, which the changes that its neighbours spell then follow.
        is_joined = is_tracked[own] & (own >= owner.searchsorted(number) + (len(listed.variants) if listed else 0))
        sites = replace(empty, table=table.iloc[row[site[own]]].reset_index(drop=True))
        about = asked.index.to_numpy()[own], is_tracked[own], is_joined, tumor_vaf[own], filtered[:, site[own]]
        yield Gathered(patients[name], sites, counts[number], *about, wholes.get(name))


def _joined(parts: list[Columns], sheet: pd.DataFrame) -> pd.DataFrame:
    """With each sample's `day`, and its `elapsed_days` unless it is the patient's blood."""
    rows = pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(object, exclude=str), str))
    days = elapsed_days(sheet).reindex(rows["sample"]).to_numpy()
    return rows.assign(
        day=sheet["day"].reindex(rows["sample"]).array, elapsed_days=np.where(rows["is_blood"], np.nan, days)
    )


def _complex_changes(fitted: Fitted) -> pd.DataFrame:
    store = fitted.counted.store
    return pd.concat([complex_changes(alleles_of(store.read(*chunk, numbers=False))) for chunk in fitted.chunks])


def _follow(fitted: Fitted, read: Reader | None, own: Gathered) -> tuple[Columns, Columns]:
    """One patient's rows of `residual` and of `courses`, with none of the errors learnt from that patient."""
    context, patient, is_tracked = fitted.context, own.patient, own.is_tracked
    alt, depth, ref = np.concatenate(own.counts, axis=1, dtype=np.int32)
    sites, blood = replace(own.sites, alt=alt, depth=depth, ref=ref), patient.blood[patient.own]
    sites = sites if own.wholes is None else with_wholes(sites, own.wholes)
    fit, expected = fitted.run_model.fit_apart(sites, patient.own)
    fit = facing_alt(fit, context.model)
    if own.is_joined.any():
        is_tracked = is_tracked & ~superseded(fit, own.is_joined)
    reasons = not_from_the_tumor(fit, patient, context.min_qval)
    left_out = reasons[:, None].repeat(len(blood), axis=1)
    pooled: Columns = {}
    if is_tracked.any():
        if fitted.saved is None and not patient.beside.any():
            expected = levelled_alone(fitted, patient, sites, expected)
        rows = slice(None) if is_tracked.all() else is_tracked
        expected = Expected(expected.mean[rows], expected.clumping[rows], expected.doubt)
        given = reasons[rows], own.tumor_vaf[rows], own.filtered[:, rows]
        pooled, left_out[rows] = residual_disease(sites.take(rows), expected, context, patient, *given, read)
        pooled |= {"patient": np.full(len(blood), patient.name, object), "is_blood": blood}
    courses = course_rows(fit, is_tracked, left_out, context.min_qval)
    patient_of, is_blood = np.full(len(courses["site"]), patient.name, object), blood[courses["column"]]
    return pooled, courses | {"site": own.label[courses["site"]], "patient": patient_of, "is_blood": is_blood}


def levelled_alone(fitted: Fitted, patient: Patient, listed: Sites, expected: Expected) -> Expected:
    """For a patient with nobody else in the run: its errors, at the level that the sites off its list show."""
    sites = fitted.profile().sites
    sites = sites.take(~site_index(sites.table).isin(site_index(listed.table)))
    if len(sites) and sites.complete:
        unlisted = observations_of(sites, fitted.run_model.fit_apart(sites, patient.own)[1])
        level, doubt = error_level(unlisted.of_samples(patient.own)), DOUBT_OF_UNLISTED
    else:
        level, doubt = level_of_cleanest(observations_of(listed, expected).of_samples(patient.own)), DOUBT_OF_CLEANEST
    factor = np.where(patient.own, level, 1).astype(np.float32)[:, None]
    return Expected(expected.mean * factor, expected.clumping * factor, np.maximum(expected.doubt, doubt * patient.own))


def _fragments(
    inputs: Inputs, pileup: PileupOptions, sample: int, groups: list[np.ndarray]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each group of variants, by fragment and variant: which cover it, and which carry it."""
    reference, quality = inputs.reference, pileup.min_base_quality
    assert reference is not None
    alleles = [group.tolist() for group in groups]
    spans = [np.array([window_of(reference, *allele) for allele in own]) for own in alleles]
    windows = pd.DataFrame(
        [(own[0][0], span.min(), span.max()) for own, span in zip(alleles, spans, strict=True)],
        columns=["chrom", "start", "end"],
    )
    found = {}
    for number, fragments in fragments_at(inputs.alignments[sample], windows, pileup, inputs.primers):
        shown = np.column_stack(
            [
                alleles_shown(fragments, reference, chrom, pos, ref, alt, quality)[1]
                for chrom, pos, ref, alt in alleles[number]
            ]
        )
        found[number] = shown != NEITHER, shown == ALT
    return [found[number] for number in range(len(groups))]
