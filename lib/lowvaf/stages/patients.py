"""The steps of calling and writing that need the whole target: who each sample is, and each patient's course."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf.calling.artefacts import REASONS
from lowvaf.calling.filters import PASS, failures
from lowvaf.calling.genotypes import facing_alt
from lowvaf.calling.inherited import tells_people_apart
from lowvaf.config.parameters import PileupOptions
from lowvaf.counts import CALL_KEY, SITE_KEY, SUBSTITUTIONS, alleles_of, is_snv, site_index
from lowvaf.haplotypes.carriers import ALT, NEITHER
from lowvaf.haplotypes.shown import alleles_shown, window_of
from lowvaf.inputs.days import elapsed_days
from lowvaf.inputs.gather import Inputs
from lowvaf.inputs.known import VariantList, off_target
from lowvaf.models.base import Fit
from lowvaf.models.batches import spread
from lowvaf.models.sites import Sites
from lowvaf.outputs.names import names_of, with_names
from lowvaf.outputs.tables import COLUMNS
from lowvaf.patients.contamination import contamination_table
from lowvaf.patients.courses import course_table, trends
from lowvaf.patients.identity import Genotypes, identity_table
from lowvaf.patients.phase import superseded
from lowvaf.patients.residual import Patient, not_from_the_tumor, residual_disease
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
    tracked = [listed.variants for listed in run.inputs.tracked.values()]
    tasks = [(number,) for number in range(len(fitted.chunks))]
    sites = Sites.concat(list(run.workers.map("Comparing genotypes", partial(_inherited_sites, fitted), tasks)))
    if tracked:
        sites = sites.take(~site_index(sites.table).isin(site_index(pd.concat(tracked))))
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
    inputs, sheet = run.inputs, run.inputs.samples
    calls = candidates[candidates["filter"] == PASS]
    wanted = {}
    for name in sheet["patient"][sheet["patient"] != ""].unique():
        visits = sheet[Patient.of(name, sheet).visits]
        lists = [inputs.tracked[name].counted] if name in inputs.tracked else []
        if visits["specimen"].nunique() > 1 and (is_own := calls["sample"].isin(visits.index)).any():
            lists.append(calls[is_own])
        if lists:
            wanted[name] = site_index(pd.concat([listed[SITE_KEY] for listed in lists])).unique()
    artefacts = candidates.loc[failures(candidates)[ARTEFACT_FILTERS].any(axis=1), CALL_KEY]
    light = replace(inputs, counts=None, vcf_alleles=None, tracked={})
    follow = partial(_follow, fitted, light, run.parameters.pileup, run.folder.work, artefacts)
    changes = _complex_changes(fitted) if inputs.tracked else None
    results: list[dict[str, pd.DataFrame]] = []
    for names in _in_passes(wanted, len(fitted.run_model.roles)):
        wholes = {name: wholes_of(inputs.tracked[name].counted, changes) for name in names if name in inputs.tracked}
        asked = [wanted[name].to_frame(index=False) for name in names]
        sites = fitted.sites(pd.concat(asked + [table for table in wholes.values() if len(table)]))
        index, tasks = site_index(sites.table), []
        for name in names:
            rows = index.get_indexer(wanted[name])
            own = sites.take(np.sort(rows[rows >= 0]))
            own = with_wholes(own, sites, wholes[name]) if name in wholes else own
            tasks.append((name, inputs.tracked.get(name), own))
        results += run.workers.map("Following patients", follow, tasks)
    tables = {}
    for name in ("residual", "courses"):
        if parts := [result[name] for result in results if name in result]:
            tables[name] = pd.concat(parts, ignore_index=True)
    if "residual" in tables:
        rows, swaps = tables["residual"], identity[identity["conflict"]]
        doubted = rows["sample"].isin([*swaps["sample"], *swaps["other"]])
        rows.loc[doubted, "note"] = (rows["note"] + "; possible swap: see identity.tsv").str.removeprefix("; ")
    if "courses" in tables:
        genes = names_of([tables["courses"]], run.genes, inputs.reference)
        tables["courses"] = with_names(tables["courses"], genes)
    return {name: table[COLUMNS[name]] for name, table in tables.items()}


def _complex_changes(fitted: Fitted) -> pd.DataFrame:
    store = fitted.counted.store
    return pd.concat([complex_changes(alleles_of(store.read(*chunk, numbers=False))) for chunk in fitted.chunks])


def _in_passes(wanted: dict[str, pd.MultiIndex], samples: int) -> Iterator[list[str]]:
    passes = np.cumsum([len(sites) * samples for sites in wanted.values()]) // OBSERVATIONS_AT_ONCE
    for number in np.unique(passes):
        yield [name for name, own in zip(wanted, passes, strict=True) if own == number]


def _follow(
    fitted: Fitted,
    inputs: Inputs,
    pileup: PileupOptions,
    scratch: Path,
    artefacts: pd.DataFrame,
    name: str,
    listed: VariantList | None,
    sites: Sites,
) -> dict[str, pd.DataFrame]:
    """One patient's sites are fitted again, with none of the errors learnt from that patient."""
    context, sheet = fitted.context, inputs.samples
    patient, days = Patient.of(name, sheet), elapsed_days(sheet)
    variants = pd.DataFrame(columns=[*SITE_KEY, "name", "tumor_vaf"]) if listed is None else listed.counted
    row = site_index(variants).get_indexer(site_index(sites.table))
    is_tracked = row >= 0
    if listed is not None and not is_tracked.any():
        raise off_target(listed)
    fit = facing_alt(fitted.run_model.withholding(patient.own).fit(sites), context.model)
    if listed is not None and listed.joined is not None:
        is_tracked &= ~superseded(fit, patient.own, row >= len(listed.variants))
    left_out = not_from_the_tumor(fit, patient, context.min_qval)[:, None].repeat(patient.own.sum(), axis=1)
    tables = {}
    if listed is not None:
        read = partial(_fragments, inputs, pileup, scratch) if inputs.alignments else None
        tumor_vaf = variants["tumor_vaf"].to_numpy(float)[row[is_tracked]]
        own_sites = fit if is_tracked.all() else fit.take(is_tracked)
        filtered, site = np.zeros(own_sites.qval.T.shape, bool), site_index(own_sites.sites.table)
        site = site.get_indexer(site_index(artefacts))
        filtered[sheet.index.get_indexer(artefacts["sample"][site >= 0]), site[site >= 0]] = True
        rows, left_out[is_tracked] = residual_disease(
            own_sites, context, patient, tumor_vaf, filtered, read, unlisted_fit(fitted, patient, variants)
        )
        day = days[patient.own].where(~patient.blood[patient.own]).to_numpy()
        tables["residual"] = rows.assign(
            trend=trends(rows, np.zeros(len(rows)), day, np.ones(len(rows), bool)),
            variants_listed=len(listed.variants) + len(listed.untested),
        )
    courses = course_table(fit, context, patient, is_tracked, left_out, days)
    labels = np.append(variants["name"].to_numpy(object), "")
    return tables | {"courses": courses.assign(name=labels[row[courses["site"]]])}


def unlisted_fit(fitted: Fitted, patient: Patient, variants: pd.DataFrame) -> Fit | None:
    """For a patient who is alone in the run: some sites that are not on its list, fitted as the listed ones are."""
    batch = fitted.context.samples["batch"]
    if fitted.saved is not None or (batch.isin(batch[patient.own]) & ~patient.own).any():
        return None
    sites = fitted.profile().sites
    unlisted = sites.take(~site_index(sites.table).isin(site_index(variants)))
    return fitted.run_model.withholding(patient.own).fit(unlisted) if len(unlisted) and sites.complete else None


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
