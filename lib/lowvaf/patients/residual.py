"""Residual disease: one patient's list of variants, tested in that patient's samples and in everybody else's."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lowvaf.calling.context import CallingContext, is_detected
from lowvaf.calling.inherited import HETEROZYGOUS, MIN_DEPTH, looks_inherited
from lowvaf.calling.observations import fraction, names_where
from lowvaf.calling.power import GENOMES_PER_NG
from lowvaf.counts import SITE_KEY
from lowvaf.evidence import are_molecules, kinds_along
from lowvaf.models.base import Expected, Fit
from lowvaf.models.sites import Sites
from lowvaf.patients import phase
from lowvaf.patients.people import Patient
from lowvaf.patients.pooled import Observations, WeightedSum
from lowvaf.patients.verdicts import (
    ALPHA,
    calibrated,
    far_above_the_rest,
    measurements,
    verdicts,
    with_clumping_seen,
)

LEAST_ERROR_RATE = 1e-9
SOMATIC_VAF = 0.15
"""A sample in which a quarter of the list lies under this is too dilute to show a somatic variant at 30%."""
INHERITED, IN_BLOOD, ARTEFACTS, ABOVE_THE_REST = LEFT_OUT = "inherited", "in_blood", "artefacts", "far_above_the_rest"
SINGLE_SEEN = "the only usable variant is seen, but a verdict needs two"
SINGLE_UNSEEN = "the only usable variant is not seen, but a verdict needs two"
WORTH_A_VERDICT = 8 * ALPHA
"""Another sample is tested in full only if its p-value is under this at a first look."""
Columns = dict[str, np.ndarray]


def not_from_the_tumor(fit: Fit, patient: Patient, min_qval: float) -> np.ndarray:
    """Why each site of the patient's own `fit` says nothing of the tumour: INHERITED, IN_BLOOD, or nothing."""
    alt, depth = fit.sites.alt_total, fit.sites.depth_total
    deep = depth >= MIN_DEPTH
    lowest = np.fmin.reduce(fraction(alt, depth * deep), axis=1)
    stays_high = lowest >= HETEROZYGOUS[0]
    always_half = (looks_inherited(alt, depth) | ~deep).all(axis=1) & (deep.sum(axis=1) > 1)
    shown = is_detected(fit.qval, fit.log_p, alt, min_qval) & (alt > 1) & patient.blood[patient.own]
    inherited = always_half | (stays_high & (4 * (lowest < SOMATIC_VAF).sum() > np.isfinite(lowest).sum()))
    return np.select([inherited, shown.any(axis=1)], [INHERITED, IN_BLOOD], "").astype(object)


def observations_of(sites: Sites, expected: Expected, relative: np.ndarray | float = 1.0) -> Observations:
    """Of the run's samples, and the kinds of evidence that they have. `relative` is each fraction over the mean."""
    by_kind = [np.moveaxis(values[:, : len(expected.doubt)], -1, 0) for values in (sites.alt, sites.depth)]
    by_kind += [np.moveaxis(values, -1, 0) for values in (expected.mean, expected.clumping)]
    kinds = [kind for kind, errors in enumerate(by_kind[2]) if errors.any() or by_kind[1][kind].any()] or [0]
    # In memory the kinds come first, since sums over a short last axis are slow.
    count, depth, errors, clumping = (np.array([values[kind] for kind in kinds], np.float32) for values in by_kind)
    depth *= errors >= 0
    errors, clumping = np.fmax(errors, LEAST_ERROR_RATE * depth), np.fmax(clumping, 0)
    depth *= np.reshape(relative, (-1, 1)).astype(np.float32)
    return Observations(*(values.T for values in (count, errors, clumping, depth)))


def residual_disease(
    sites: Sites,
    expected: Expected,
    context: CallingContext,
    patient: Patient,
    reasons: np.ndarray,
    tumor_vaf: np.ndarray,
    filtered: np.ndarray,
    read: phase.Reader | None = None,
) -> tuple[Columns, np.ndarray]:
    """The results of the patient's samples, and why each variant is left out, by site and those samples.

    `sites` are the list's, and no `expected` error was learnt from the patient. `reasons` are those of
    `not_from_the_tumor`. `filtered` marks the counts that a filter has put down to an artefact, by sample and site.
    `read` gives the fragments, if there are any.
    """
    sheet, table, own, theirs = context.samples, sites.table, patient.own, np.flatnonzero(patient.own)
    alt, depth = (values[:, theirs].sum(axis=2).T for values in (sites.alt, sites.depth))
    relative = _relative_fractions(tumor_vaf, (reasons == "") & depth.any(axis=0))
    data = observations_of(sites, expected, relative)
    data.exposure[np.nonzero(filtered)] = 0
    data = with_clumping_seen(data, patient.beside)
    above = far_above_the_rest(data)
    # A blood clone stays from visit to visit, and hides among the tumour's variants where those are strong.
    above[own] |= above[patient.visits].sum(axis=0) > 1
    data.exposure[np.nonzero(above)] = 0
    used = data.exposure[own].any(axis=2)
    left_out = np.where((reasons != "")[:, None], reasons[:, None], np.array("", object)).repeat(len(theirs), axis=1)
    for reason, holds in ((ARTEFACTS, filtered), (ABOVE_THE_REST, above)):
        left_out[holds[own].T & (left_out == "")] = reason
    sums = {
        "variants": used.sum(axis=1),
        "variants_seen": (used & (alt > 0)).sum(axis=1),
        "depth": depth.sum(axis=1, where=used),
        "alt_count": alt.sum(axis=1, where=used),
        "expected_errors": data.errors[own].sum(axis=2).sum(axis=1, where=used, dtype=float),
    }
    named = np.flatnonzero((left_out != "").any(axis=1))
    names = variant_names(table, named)
    sums |= {reason: names_where(np.isin(left_out[named].T, reason), names) for reason in LEFT_OUT}

    groups = []
    if read:
        all_depth = sites.depth_total.T[: len(own)]
        if groups := phase.find_groups(table, data, all_depth, own, read):
            data = phase.with_groups(data, all_depth, own, groups)
    spans = [np.ptp(table["pos"].to_numpy()[group.variants]) for group in groups]
    in_phase = np.r_[np.zeros(len(table), bool), np.array(spans) > phase.SAME_EVENT]

    others = ~own & (data.exposure.any(axis=2).sum(axis=1) > 1)
    total = WeightedSum.of(data, data.weights(data.near_limit()))
    bias, shared = calibrated(total, expected.doubt, others & patient.beside)
    suspects = others & (total.with_more_errors(bias).widened(shared).p_value() < WORTH_A_VERDICT)
    tested = np.r_[theirs, np.flatnonzero(suspects)]
    data = Observations(*(values[tested].astype(float) for values in vars(data).values()))
    data, uncertainty = replace(data, errors=data.errors * bias), np.asarray(shared.uncertainty)
    tests = verdicts(data, replace(shared, uncertainty=uncertainty[tested]), in_phase)
    false_positives = tests["detected"][len(theirs) :].sum()
    rows = {name: values[: len(theirs)] for name, values in tests.items()} | sums

    genomes = GENOMES_PER_NG * sheet["input_ng"].to_numpy()[own]
    copies = np.nan_to_num(sums["depth"] / np.maximum(sums["variants"], 1) / genomes)
    # Where UMIs have been counted, a fragment is a molecule already.
    copies *= not are_molecules(kinds_along(sites.depth))
    relative, shared = np.r_[relative, np.zeros(len(groups))], replace(shared, uncertainty=uncertainty[own])
    rows |= measurements(data.of_samples(np.arange(len(theirs))), shared, in_phase, relative, copies, rows["strongest"])
    members = [*np.arange(len(table))[:, None], *(group.variants for group in groups), np.arange(0)]
    rows["strongest"] = np.array([" + ".join(variant_names(table, members[row])) for row in rows["strongest"]], object)
    rows["sample"] = sites.samples[theirs]
    rows["lod"][[sample in context.failed for sample in rows["sample"]]] = np.nan
    rows["phased_count"] = sum((group.doubles[own].astype(int) for group in groups), np.zeros(len(theirs), int))
    specificity = 1 - false_positives / others.sum() if others.any() else np.nan
    of_list = {"others_tested": others.sum(), "others_detected": false_positives, "specificity": specificity}
    rows |= {name: np.full(len(theirs), value) for name, value in of_list.items()}
    return _with_status(rows, depth.any(axis=1), patient.blood[own]), left_out


def variant_names(table: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
    columns = [table[name].array for name in SITE_KEY] if len(rows) else []
    return np.array(["{}:{} {}>{}".format(*(column[row] for column in columns)) for row in rows], object)


def _relative_fractions(tumor_vaf: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Each variant's fraction in the tumour over their mean; 1 where the list gives none, and 0 if it is unusable."""
    given = usable & (tumor_vaf > 0)
    return np.where(given, tumor_vaf / (tumor_vaf[given].mean() if given.any() else 1), usable)


def _with_status(rows: Columns, has_reads: np.ndarray, is_blood: np.ndarray) -> Columns:
    """A sample that could not have been positive, or whose signal is at one site alone, is not called negative."""
    is_single = rows["variants"] == 1
    outcomes = [
        (rows.pop("detected"), "detected", ""),
        (~has_reads, "no_coverage", "no fragment covers a tracked variant"),
        (is_single & (rows["p_value"] < ALPHA), "undetermined", SINGLE_SEEN),
        (is_single, "undetermined", SINGLE_UNSEEN),
        (rows["variants"] == 0, "undetermined", "every variant that is covered is left out; see each in courses.tsv"),
        (rows["p_value"] < ALPHA, "undetermined", "the signal rests on one site, or on one molecule"),
        (np.isnan(rows["lod"]), "no_coverage", "too few reads or molecules to test"),
        (is_blood, "not_detected", "the patient's normal: the variants that it shows are left out"),
    ]
    holds, status, note = zip(*outcomes, strict=True)
    for name in ("vaf", "vaf_low", "vaf_high", "p_value"):
        rows[name][rows["variants"] == 0] = np.nan
    for name in ("vaf_without_strongest", "p_without_strongest", "lod"):
        rows[name][rows["variants"] < 2] = np.nan
    return rows | {"status": np.select(holds, status, "not_detected"), "note": np.select(holds, note, "")}
