"""Residual disease: one patient's list of variants, tested in that patient's samples and in everybody else's."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lowvaf.calling.context import CallingContext, is_detected
from lowvaf.calling.inherited import HETEROZYGOUS, MIN_DEPTH, looks_inherited
from lowvaf.calling.observations import fraction, names_where
from lowvaf.calling.power import GENOMES_PER_NG
from lowvaf.evidence import are_molecules, kinds_along
from lowvaf.models.base import Fit
from lowvaf.patients import phase
from lowvaf.patients.pooled import Observations
from lowvaf.patients.verdicts import (
    ALPHA,
    calibrated,
    error_level,
    far_above_the_rest,
    measurements,
    verdicts,
    with_clumping_seen,
)

LEAST_ERROR_RATE = 1e-9
SOMATIC_VAF = 0.15
"""A sample in which a quarter of the list lies under this is too dilute to show a somatic variant at 30%."""
INHERITED, IN_BLOOD, ARTEFACTS, ABOVE_THE_REST = LEFT_OUT = "inherited", "in_blood", "artefacts", "far_above_the_rest"
SINGLE_SEEN = "the only usable variant is seen, but one site makes no positive; see courses.tsv"


@dataclass(frozen=True)
class Patient:
    """A patient among the run's samples."""

    name: str
    own: np.ndarray
    blood: np.ndarray
    """Those of its samples that are a `normal` or a `control`."""

    @classmethod
    def of(cls, name: str, sheet: pd.DataFrame) -> "Patient":
        own = (sheet["patient"] == name).to_numpy()
        is_normal = sheet.index.isin(sheet["normal"][own]) & sheet["patient"].isin([name, ""]).to_numpy()
        return cls(name, own | is_normal, is_normal | (own & sheet["control"].to_numpy()))

    @property
    def visits(self) -> np.ndarray:
        return self.own & ~self.blood


def not_from_the_tumor(fit: Fit, patient: Patient, min_qval: float) -> np.ndarray:
    """For each site, why it says nothing of this patient's tumour: INHERITED, IN_BLOOD, or nothing."""
    own, blood = fit.of_samples(patient.own), fit.of_samples(patient.blood)
    alt, depth = own.sites.alt_total, own.sites.depth_total
    deep = depth >= MIN_DEPTH
    lowest = pd.DataFrame(fraction(alt, depth * deep)).min(axis=1)
    stays_high = (lowest >= HETEROZYGOUS[0]).to_numpy()
    always_half = (looks_inherited(alt, depth) | ~deep).all(axis=1) & (deep.sum(axis=1) > 1)
    shown = is_detected(blood.qval, blood.log_p, blood.sites.alt_total, min_qval) & (blood.sites.alt_total > 1)
    inherited = always_half | (stays_high & (lowest.quantile(0.25) < SOMATIC_VAF))
    return np.select([inherited, shown.any(axis=1)], [INHERITED, IN_BLOOD], "").astype(object)


def observations_of(fit: Fit, context: CallingContext, relative: np.ndarray) -> Observations:
    """Of the kinds of evidence that the run has. `relative` is each variant's fraction over the mean."""
    kinds = np.flatnonzero(fit.sites.depth.any(axis=0).any(axis=0))
    depth = fit.sites.depth * (np.isfinite(fit.error_rate) & ~fit.inverted)[..., None]
    # In memory the variants come last, since sums over a short last axis are slow.
    count, errors, dispersion, depth = (
        np.ascontiguousarray(values.transpose(1, 2, 0)[:, kinds], np.float32).swapaxes(1, 2)
        for values in (fit.sites.alt, *context.model.expected_errors(fit), depth)
    )
    errors, dispersion = np.fmax(errors, LEAST_ERROR_RATE * depth), np.where(depth > 0, dispersion, 0)
    return Observations(count, errors, dispersion, depth * relative[:, None].astype(np.float32))


def residual_disease(
    fit: Fit,
    context: CallingContext,
    patient: Patient,
    tumor_vaf: np.ndarray,
    filtered: np.ndarray,
    read: phase.Reader | None = None,
    unlisted: Fit | None = None,
) -> tuple[pd.DataFrame, np.ndarray]:
    """A row for each of the patient's samples, and why each variant is left out, by site and those samples.

    `fit` holds the list's sites, with no error learnt from the patient. `filtered` marks the counts that a
    filter has put down to an artefact, by sample and site. `read` gives the fragments, if there are any.
    Where nobody else shows the list's errors, `unlisted` holds other sites, fitted alike, that show their level.
    """
    sheet, table, own = context.sheet_of(fit), fit.sites.table, patient.own
    reasons = not_from_the_tumor(fit, patient, context.min_qval)
    relative = _relative_fractions(tumor_vaf, (reasons == "") & fit.sites.depth[:, own].any(axis=(1, 2)))
    data, depth = observations_of(fit, context, relative).without(filtered), fit.sites.depth_total.T
    if unlisted is not None:
        level = error_level(observations_of(unlisted.of_samples(own), context, np.ones(len(unlisted.sites))))
        data = replace(data, errors=data.errors * level)
    beside = ~own & sheet["batch"].isin(sheet["batch"][own]).to_numpy()
    data = with_clumping_seen(data, beside)
    above = far_above_the_rest(data)
    # A blood clone stays from visit to visit, and hides among the tumour's variants where those are strong.
    above[own] |= above[patient.visits].sum(axis=0) > 1
    data = data.without(above)
    used = data.exposure[own].any(axis=2)
    left_out = np.select(
        [reasons[:, None] != "", filtered[own].T, above[own].T], [reasons[:, None], ARTEFACTS, ABOVE_THE_REST], ""
    )
    names = variant_names(table)
    sums = {
        "variants": used.sum(axis=1),
        "variants_seen": (used & data.count[own].any(axis=2)).sum(axis=1),
        "depth": depth[own].sum(axis=1, where=used),
        "alt_count": fit.sites.alt_total.T[own].sum(axis=1, where=used),
        "expected_errors": data.errors[own].sum(axis=2).sum(axis=1, where=used, dtype=float),
        **{reason: names_where(np.isin(left_out.T, reason), names) for reason in LEFT_OUT},
    }

    groups = phase.find_groups(table, data, depth, own, read) if read else []
    if groups:
        data = phase.with_groups(data, depth, own, groups)
    spans = [np.ptp(table["pos"].to_numpy()[group.variants]) for group in groups]
    in_phase = np.r_[np.zeros(len(table), bool), np.array(spans) > phase.SAME_EVENT]
    names = np.r_[names, [" + ".join(names[group.variants]) for group in groups], [""]]

    others = ~own & (data.exposure.any(axis=2).sum(axis=1) > 1)
    data, shared = calibrated(data, others & beside)
    tests = verdicts(data, shared, in_phase)
    genomes = GENOMES_PER_NG * sheet["input_ng"].to_numpy()[own]
    copies = np.nan_to_num(sums["depth"] / np.maximum(sums["variants"], 1) / genomes)
    # Where UMIs have been counted, a fragment is a molecule already.
    copies *= not are_molecules(kinds_along(fit.sites.depth))
    rows = tests[own].reset_index(drop=True)
    measured = measurements(
        Observations(*(values[own].astype(float) for values in vars(data).values())),
        shared,
        in_phase,
        np.r_[relative, np.zeros(len(groups))],
        copies,
        rows["strongest"].to_numpy(),
    )
    rows = pd.concat([sheet.loc[own, ["day"]].reset_index(), rows, measured, pd.DataFrame(sums)], axis=1)
    false_positives = int(tests["detected"][others].sum())
    rows = rows.assign(
        patient=patient.name,
        strongest=names[rows["strongest"]],
        phased_count=sum((group.doubles[own].astype(int) for group in groups), 0),
        others_tested=others.sum(),
        others_detected=false_positives,
        specificity=1 - false_positives / others.sum() if others.any() else np.nan,
    )
    rows["lod"] = rows["lod"].mask(rows["sample"].isin(context.failed))
    return _with_status(rows, depth[own].any(axis=1), patient.blood[own]), left_out


def variant_names(table: pd.DataFrame) -> np.ndarray:
    return (table["chrom"] + ":" + table["pos"].astype(str) + " " + table["ref"] + ">" + table["alt"]).to_numpy()


def _relative_fractions(tumor_vaf: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Each variant's fraction in the tumour over their mean; 1 where the list gives none, and 0 if it is unusable."""
    given = usable & (tumor_vaf > 0)
    return np.where(given, tumor_vaf / (tumor_vaf[given].mean() if given.any() else 1), usable)


def _with_status(rows: pd.DataFrame, has_reads: np.ndarray, is_blood: np.ndarray) -> pd.DataFrame:
    """A sample that could not have been positive, or whose signal is at one site alone, is not called negative."""
    is_single = rows["variants"] == 1
    outcomes = [
        (rows["detected"], "detected", ""),
        (~has_reads, "no_coverage", "no fragment covers a tracked variant"),
        (is_single & (rows["p_value"] < ALPHA), "undetermined", SINGLE_SEEN),
        (rows["variants"] < 2, "undetermined", "fewer than two variants could be used; see each in courses.tsv"),
        (rows["p_value"] < ALPHA, "undetermined", "the signal rests on one site, or on one molecule"),
        (rows["lod"].isna(), "no_coverage", "too few reads or molecules to test"),
        (is_blood, "not_detected", "the patient's normal: the variants that it shows are left out"),
    ]
    holds, status, note = zip(*outcomes, strict=True)
    rows = rows.assign(status=np.select(holds, status, "not_detected"), note=np.select(holds, note, ""))
    rows.loc[rows["variants"] == 0, ["vaf", "vaf_low", "vaf_high", "p_value", "p_without_strongest"]] = np.nan
    rows.loc[rows["variants"] < 2, ["vaf_without_strongest", "lod"]] = np.nan
    return rows.drop(columns="detected")
