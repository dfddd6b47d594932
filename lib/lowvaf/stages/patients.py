"""The steps of calling and writing that need the whole target: who each sample is, and each patient's course."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from lowvaf.calling.artefacts import REASONS
from lowvaf.calling.filters import PASS, failures
from lowvaf.calling.genotypes import facing_alt
from lowvaf.calling.inherited import tells_people_apart
from lowvaf.calling.observations import with_fractions
from lowvaf.config.parameters import PileupOptions
from lowvaf.counts import CALL_KEY, SITE_KEY, SUBSTITUTIONS, alleles_of, is_snv, site_index
from lowvaf.haplotypes.carriers import ALT, NEITHER
from lowvaf.haplotypes.shown import alleles_shown, window_of
from lowvaf.inputs.days import elapsed_days
from lowvaf.inputs.gather import Inputs
from lowvaf.inputs.known import off_target
from lowvaf.models.base import Expected
from lowvaf.models.batches import spread
from lowvaf.models.sites import Sites
from lowvaf.outputs.names import names_of, with_names
from lowvaf.outputs.tables import COLUMNS
from lowvaf.patients.contamination import contamination_table
from lowvaf.patients.courses import course_rows, trends
from lowvaf.patients.identity import Genotypes, identity_table
from lowvaf.patients.people import Patient, patients_of
from lowvaf.patients.phase import Reader, superseded
from lowvaf.patients.residual import Columns, not_from_the_tumor, observations_of, residual_disease
from lowvaf.patients.verdicts import error_level
from lowvaf.patients.wholes import complex_changes, wholes_of, with_wholes
from lowvaf.pileup.fragments import fragments_at
from lowvaf.runner.workspace import Workspace
from lowvaf.stages.fitting import Fitted
from lowvaf.stages.quality import STEADYING_ERRORS, error_spectrum

ARTEFACT_FILTERS = [*REASONS, "strand_bias", "nearby_variant", "contamination"]
MAX_IDENTITY_SITES = 2000
OBSERVATIONS_AT_ONCE = 12_000_000
"""Patients' sites times samples that are gathered in one pass over the counts."""


def compare_samples(run: Workspace, fitted: Fitted) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The concordance of each two samples, and each one's contamination, from the panel's inherited SNVs."""
    tasks = [(number,) for number in range(len(fitted.chunks))]
    sites = Sites.concat(list(run.workers.map("Comparing genotypes", partial(_inherited_sites, fitted), tasks)))
    if len(sites) and (tracked := run.inputs.tracked_sites) is not None:
        sites = sites.take(~site_index(sites.table).isin(site_index(tracked)))
    genotypes = Genotypes.of(sites.take(spread(len(sites), 1, MAX_IDENTITY_SITES)))
    sheet = run.inputs.samples.loc[sites.samples]
    return identity_table(genotypes, sheet), contamination_table(genotypes, sheet, _noise(fitted))


def _noise(fitted: Fitted) -> np.ndarray:
    """Each library's errors over the median library's, in the substitution where that is highest."""
    spectrum = error_spectrum(fitted)
    errors, depth = (spectrum[name].to_numpy().reshape(-1, len(SUBSTITUTIONS)) for name in ("errors", "depth"))
    typical = np.median(errors / np.maximum(depth, 1), axis=0) * depth
    return np.where(depth.any(axis=1), ((errors + STEADYING_ERRORS) / (typical + STEADYING_ERRORS)).max(axis=1), np.nan)


def _inherited_sites(fitted: Fitted, number: int) -> Sites:
    fit = fitted.chunk(number)
    return fit.sites.take(tells_people_apart(fit) & is_snv(fit.sites.table))


def follow_patients(
    run: Workspace, fitted: Fitted, candidates: pd.DataFrame, identity: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """`residual` for the patients who have a list, and `courses` for those and for any with two or more visits."""
    inputs, patients = run.inputs, patients_of(run.inputs.samples)
    wanted = _wanted(inputs, patients, candidates[candidates["filter"] == PASS])
    artefacts = candidates.loc[failures(candidates)[ARTEFACT_FILTERS].any(axis=1), CALL_KEY]
    read = None
    if inputs.alignments:
        light = replace(inputs, counts=None, vcf_alleles=None, tracked={})
        read = partial(_fragments, light, run.parameters.pileup, run.folder.work)
    follow = partial(_follow, replace(fitted, context=replace(fitted.context, tracked=None)), read)
    changes = _complex_changes(fitted) if inputs.tracked else pd.DataFrame()
    size = wanted.groupby("patient", sort=False).size().cumsum() * len(fitted.run_model.roles)
    results: list[tuple[Columns, Columns]] = []
    for _, asked in wanted.groupby(wanted["patient"].map(size // OBSERVATIONS_AT_ONCE)):
        tasks = _tasks(fitted, inputs, patients, asked, changes, artefacts)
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


def _wanted(inputs: Inputs, patients: dict[str, Patient], calls: pd.DataFrame) -> pd.DataFrame:
    """Each patient's sites: those of its list and, if it has two or more visits, those called at any."""
    owners = {
        sample: name
        for name, patient in patients.items()
        for sample in inputs.samples.index.to_numpy()[patient.visits & (patient.specimens > 1)]
    }
    called = calls[SITE_KEY].assign(name="", tumor_vaf=np.nan, patient=calls["sample"].map(owners), tracked=False)
    lists = [] if inputs.tracked_sites is None else [inputs.tracked_sites.assign(tracked=True)]
    wanted = pd.concat([*lists, called.dropna(subset="patient")]).drop_duplicates([*SITE_KEY, "patient"])
    order = pd.Index(list(patients)).get_indexer(wanted["patient"]).argsort(kind="stable")
    return wanted.iloc[order].reset_index(drop=True)


class Variants(NamedTuple):
    """What is known of each of a patient's sites."""

    label: np.ndarray
    """Its row among those that are wanted."""
    is_tracked: np.ndarray
    is_joined: np.ndarray
    tumor_vaf: np.ndarray
    filtered: np.ndarray
    """By sample and site, the counts that a filter has put down to an artefact."""


def _tasks(
    fitted: Fitted,
    inputs: Inputs,
    patients: dict[str, Patient],
    asked: pd.DataFrame,
    changes: pd.DataFrame,
    artefacts: pd.DataFrame,
) -> list[tuple[Patient, Sites, Variants]]:
    """Some patients' counts, from one pass over the store."""
    lists = {name: inputs.tracked[name] for name in asked["patient"].unique() if name in inputs.tracked}
    wholes = {name: wholes_of(listed.counted, changes) for name, listed in lists.items() if len(changes)}
    sites = fitted.sites(pd.concat([asked, *filter(len, wholes.values())]))
    index = site_index(sites.table)
    row, filtered = index.get_indexer(site_index(asked)), np.zeros((len(inputs.samples), len(sites) + 1), bool)
    filtered[inputs.samples.index.get_indexer(artefacts["sample"]), index.get_indexer(site_index(artefacts))] = True
    label, is_tracked, tumor_vaf = (
        asked.index.to_numpy(),
        asked["tracked"].to_numpy(),
        asked["tumor_vaf"].to_numpy(float),
    )
    tasks = []
    for name, own in asked.groupby("patient", sort=False).indices.items():
        is_joined = is_tracked[own] & (np.arange(len(own)) >= (len(lists[name].variants) if name in lists else 0))
        order = row[own].argsort()[(row[own] < 0).sum() :]
        own = own[order]
        if name in lists and not is_tracked[own].any():
            raise off_target(lists[name])
        theirs = sites.take(row[own])
        variants = Variants(label[own], is_tracked[own], is_joined[order], tumor_vaf[own], filtered[:, row[own]])
        tasks.append((patients[name], with_wholes(theirs, sites, wholes[name]) if name in wholes else theirs, variants))
    return tasks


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


def _follow(
    fitted: Fitted, read: Reader | None, patient: Patient, sites: Sites, variants: Variants
) -> tuple[Columns, Columns]:
    """One patient's rows of `residual` and of `courses`, with none of the errors learnt from that patient."""
    context, is_tracked, blood = fitted.context, variants.is_tracked, patient.blood[patient.own]
    fit, expected = fitted.run_model.fit_apart(sites, patient.own)
    fit = facing_alt(fit, context.model)
    if variants.is_joined.any():
        is_tracked = is_tracked & ~superseded(fit, variants.is_joined)
    reasons = not_from_the_tumor(fit, patient, context.min_qval)
    left_out, pooled = reasons[:, None].repeat(len(blood), axis=1), {}
    if is_tracked.any():
        if fitted.saved is None and not patient.beside.any():
            expected = expected._replace(mean=expected.mean * level_alone(fitted, patient, sites))
        rows = slice(None) if is_tracked.all() else is_tracked
        expected = Expected(expected.mean[rows], expected.clumping[rows], expected.doubt)
        given = reasons[rows], variants.tumor_vaf[rows], variants.filtered[:, rows]
        pooled, left_out[rows] = residual_disease(sites.take(rows), expected, context, patient, *given, read)
        pooled |= {"patient": np.full(len(blood), patient.name, object), "is_blood": blood}
    courses = course_rows(fit, is_tracked, left_out, context.min_qval)
    patient_of, is_blood = np.full(len(courses["site"]), patient.name, object), blood[courses["column"]]
    return pooled, courses | {"site": variants.label[courses["site"]], "patient": patient_of, "is_blood": is_blood}


def level_alone(fitted: Fitted, patient: Patient, listed: Sites) -> float:
    """For a patient with nobody else in the run: its errors over those expected, at sites that are not on its list."""
    sites = fitted.profile().sites
    sites = sites.take(~site_index(sites.table).isin(site_index(listed.table)))
    if not len(sites) or not sites.complete:
        return 1.0
    return error_level(
        observations_of(sites, fitted.run_model.fit_apart(sites, patient.own)[1]).of_samples(patient.own)
    )


def _fragments(
    inputs: Inputs, pileup: PileupOptions, scratch: Path, sample: int, groups: list[pd.DataFrame]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each group of variants, by fragment and variant: which cover it, and which carry it."""
    reference, quality = inputs.reference, pileup.min_base_quality
    assert reference is not None
    alleles = [group[SITE_KEY].to_numpy().tolist() for group in groups]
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
