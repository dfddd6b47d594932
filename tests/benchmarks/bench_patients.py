"""Residual disease, identity and contamination, simulated: python -m tests.benchmarks.bench_patients [PART ...]

The parts are `residual`, `real_noise`, `identity`, `cost` and `cost_from_reads`.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr

from lowvaf import Run
from lowvaf.config.loading import parameters_from
from lowvaf.counts import is_snv
from lowvaf.models.sites import sites_from_counts
from lowvaf.patients.people import Patient, patients_of
from lowvaf.patients.pooled import Observations, WeightedSum, least_vaf
from lowvaf.patients.residual import residual_disease
from lowvaf.stages.counting import count
from lowvaf.stages.fitting import fit, learn
from lowvaf.stages.identity import compare_samples
from lowvaf.stages.patients import levelled_alone
from tests.benchmarks.measure import REAL, inputs_of, lowvaf, simulated
from tests.patients.cohorts import BASES, DISPERSION, Panel, people, workspace

DUPLEX = {"depth": 2000, "noise": 1e-3}
SETTINGS = {
    "16 variants": {"variants": 16, "runs": 24},
    "100 variants": {"variants": 100, "runs": 24},
    "2,000 variants": {"variants": 2000, "runs": 12},
    "2,000 variants, duplex": {"variants": 2000, "runs": 12, **DUPLEX},
    "16 variants, duplex": {"variants": 16, "runs": 12, **DUPLEX},
    "100 variants, one patient alone": {"variants": 100, "runs": 12, "others": 0},
}
VISITS = ["stated limit"] * 4 + ["oracle x 1.25"] * 4 + ["2 ppm"] * 2 + ["strong"] * 2
NEGATIVES, DRAWS = 2016, 5000
SHARES = np.array([0.005, 0.005, 0.005, 0.005, 0.01, 0.02, 0.04, 0.1])


def oracle_limits(rng, depth, rate):
    """The 95% limit of the likelihood ratio at the true rates and 1% false positives: free, and needing two sites.

    The arrays are by variant and strand. Where errors are many, the sum is near a gamma and the two limits are one.
    """
    errors = depth * rate
    data = Observations(*(values[None] for values in (errors, errors, 2 * DISPERSION * errors, depth)))
    weights = data.weights(data.near_limit())
    total = WeightedSum.of(data, weights)
    guess = least_vaf(partial(total.tail, total.threshold(0.01)), 0.95)[0]
    if errors.sum() > 10:
        return guess, guess

    def drawn(mean):
        """Sums of weights, and whether two sites are behind each."""
        draw = np.arange(DRAWS).repeat(rng.poisson(mean.sum(), DRAWS))
        place = rng.choice(mean.size, len(draw), p=mean.ravel() / mean.sum())
        sites = np.bincount(np.unique(draw * mean.size + place // 2) // mean.size, minlength=DRAWS)
        return np.bincount(draw, weights.ravel()[place], DRAWS), sites > 1

    fractions = guess * np.geomspace(0.6, 1.8, 10)
    sums, two_sites = np.array([drawn(errors + vaf * depth) for vaf in (0, *fractions)]).swapaxes(0, 1)
    powers = ((tests[1:] > np.quantile(tests[0], 0.99)).mean(axis=1) for tests in (sums, sums * two_sites))
    return tuple(np.interp(0.95, power, fractions) for power in powers)


def learnt_run(seed, variants, others=24, **design):
    """A run whose patient has a blood clone of 0.2% to 2% on the list, and a faint tumour at every visit."""
    panel, own = Panel(seed, len(VISITS) + others, max(3 * variants, 1500), **design), slice(len(VISITS))
    pos, alt = panel.pick(variants)
    clone = (np.arange(variants) == panel.rng.integers(variants)) * np.exp(panel.rng.uniform(*np.log([2e-3, 2e-2])))
    depth, rate = panel.depth[own][:, pos], panel.rate[own][:, pos, :, alt].swapaxes(0, 1)
    visits = zip(1.0 * depth[:, clone == 0], rate[:, clone == 0], strict=True)
    limits = np.array([oracle_limits(panel.rng, *visit) for visit in visits]).T
    panel.vaf[own, pos, alt] = clone + 2 * limits[1][:, None]
    patient = ["p"] * len(VISITS) + [""] * others
    with workspace(panel.counts(), {"p": panel.table(pos, alt)}, patient=patient) as (run, counted):
        fitted = learn(run, counted)
        sites, patient = fitted.sites(panel.table(pos, alt)), patients_of(run.inputs.samples)["p"]
        _, expected = fitted.run_model.fit_apart(sites, patient.own)
        expected = expected if others else levelled_alone(fitted, patient, sites, expected)
    return panel.rng, fitted.context, patient, sites, expected, depth, rate, clone, limits


def verdicts_of(sites, expected, context, patient):
    given = np.full(len(sites), "", object), np.full(len(sites), np.nan), np.zeros(sites.alt.shape[1::-1], bool)
    return pd.DataFrame(residual_disease(sites, expected, context, patient, *given)[0])


def trials(draws, rng, context, patient, sites, expected, depth, rate, clone, limits):
    """The patient's listed counts are drawn again and again. No error was learnt from them, so nothing else changes."""

    def tested(vaf, is_uneven=False):
        relative = np.where(np.c_[is_uneven], rng.gamma(4, size=rate.shape[:2]), 1)
        fraction = vaf[:, None] * relative / relative[:, clone == 0].mean(axis=1, keepdims=True) + clone
        wobble = rng.gamma(1 / DISPERSION, DISPERSION, (*rate.shape[:2], 1))
        counts = rng.binomial(depth, np.minimum(rate * wobble + fraction[..., None], 1))
        sites.alt[:, patient.own, :2] = counts.swapaxes(0, 1)
        return verdicts_of(sites, expected, context, patient).assign(truth=vaf, free=limits[0], oracle=limits[1])

    for _ in range(draws):
        yield (negatives := tested(np.zeros(len(VISITS)))).assign(visit="negative")
        kind, lod = rng.permutation(VISITS), negatives["lod"]
        fractions = {
            "stated limit": lod,
            "oracle x 1.25": 1.25 * limits[1],
            "strong": lod * 100 ** rng.random(len(kind)),
        }
        vaf = np.select([kind == name for name in fractions], list(fractions.values()), 2e-6)
        yield tested(vaf, kind == "strong").assign(visit=kind)


def summary(name, rows):
    detected = (rows["status"] == "detected").groupby(rows["visit"]).mean()
    negatives, positives = rows[rows["visit"] == "negative"], rows[rows["truth"] >= rows["lod"] / 2]
    covered = (positives["vaf_low"] <= positives["truth"]) & (positives["truth"] <= positives["vaf_high"])
    print(
        f"{name}: {detected['negative']:.2%} of {len(negatives):,} negatives detected; p < 0.01, 0.05, 0.2 in",
        ", ".join(f"{(negatives['p_value'] < level).mean():.1%}" for level in (0.01, 0.05, 0.2)),
        f"\n  median limit {negatives['lod'].median():.2g},",
        "{:.2f} times the oracle's, {:.2f} times if that needs one site only;".format(
            *((negatives["lod"] / negatives[limit]).median() for limit in ("oracle", "free"))
        ),
        f"\n  found at the limit {detected['stated limit']:.1%}, at 1.25 times the oracle's",
        f"{detected['oracle x 1.25']:.1%}, at 2 ppm {detected['2 ppm']:.1%};",
        f"intervals cover {covered.mean():.1%} of {len(covered):,},",
        f"and {covered[positives['visit'] == 'strong'].mean():.1%} of strong and uneven ones",
        flush=True,
    )


def residual(first_seed=3000):
    for number, (name, setting) in enumerate(SETTINGS.items()):
        design = dict(setting)
        seeds = first_seed + 100 * number + np.arange(design.pop("runs"))
        draws = NEGATIVES // len(VISITS) // len(seeds)
        summary(name, pd.concat(part for seed in seeds for part in trials(draws, *learnt_run(seed, **design))))


def real_noise(lists=100):
    """Random lists of SNVs that nobody has, each given to four random libraries of a real run."""
    jak2, ceu = REAL / "jak2_smmip", REAL / "ceu_tp53"
    runs = {
        "jak2_smmip": (jak2 / "samples.csv", jak2 / "chr9_jak2.fa.gz", jak2 / "target.bed", jak2 / "primers.bed"),
        "ceu_tp53": (ceu / "bams", REAL / "chr17_tp53.fa.gz", ceu / "TP53_exon2_11.bed", None),
    }
    for name, (samples, reference, targets, primers) in runs.items():
        given = {"samples": samples, "reference": reference, "targets": targets, "pileup": {"primers": primers}}
        with tempfile.TemporaryDirectory() as folder:
            run = Run(parameters_from({"name": name, **given}), folder, 1)
            fitted = learn(run, count(run))
            sites = sites_from_counts(fitted.counted.store.read(0, fitted.counted.store.size))
        is_carried = (sites.alt_total > np.maximum(sites.depth_total, 30) / 4).any(axis=1)
        is_deep, is_v617f = np.median(sites.depth_total, axis=1) > 20, sites.table["pos"].to_numpy() == 5073770
        rows, rng = np.flatnonzero(is_snv(sites.table) & is_deep & ~is_carried & ~is_v617f), np.random.default_rng(7)
        for variants in (16, 100):
            results = []
            for _ in range(lists):
                own = rng.permutation(len(sites.samples)) < 4
                listed = sites.take(np.sort(rng.choice(rows, variants, replace=False)))
                expected = fitted.run_model.fit_apart(listed, own)[1]
                results.append(verdicts_of(listed, expected, fitted.context, Patient("p", own, own & ~own, ~own, 4)))
            table = pd.concat(results)
            print(
                f"{name}, {variants} variants: {(table['status'] == 'detected').sum()} of {len(table)} detected, and",
                f"{table['others_detected'].sum() / table['others_tested'].sum():.2%} of the other samples",
            )


def compared(seed, snps, **columns):
    """The tables of identity and contamination of a run with these allele fractions, and the counts at its SNPs."""
    panel = Panel(seed, snps.shape[1], 400, 2000)
    pos, alt = panel.pick(len(snps))
    panel.vaf[:, pos, alt] = snps.T
    with workspace(panel.counts(), **columns) as (run, counted):
        return *compare_samples(run, fit(run, counted)), panel.depth[:, pos].sum(axis=2).T


def identity(seeds=range(2000, 2040)):
    """`bound` is how often an unbiased estimate at the Cramer-Rao bound, with no errors at all, is within a fifth."""
    swaps, clean, mixtures, mixed = [], [], [], slice(len(SHARES))
    for seed in seeds:
        rng = np.random.default_rng(seed)
        for where, persons in (("in the run", 24), ("outside", 24 + len(SHARES))):
            sources = people(rng, persons)
            vaf, gap = sources[:, :24].copy(), sources[:, -len(SHARES) :] - sources[:, mixed]
            vaf[:, mixed] += SHARES * gap
            _, table, depth = compared(seed, vaf)
            found, variance = table["status"] == "contaminated", np.maximum(vaf * (1 - vaf), 1e-9)[:, mixed]
            named = table["source"][mixed] == (table.index[-len(SHARES) :] if where == "in the run" else "")
            columns = {
                "found": found[mixed],
                "right source": named & found[mixed],
                "within a fifth": np.abs(table["contamination"][mixed] / SHARES - 1) <= 0.2,
                "bound": 2 * ndtr(SHARES / 5 * np.sqrt((depth[:, mixed] * gap**2 / variance).sum(axis=0))) - 1,
                "covered": (table["contamination_low"][mixed] <= SHARES)
                & (table["contamination_high"][mixed] >= SHARES),
            }
            mixtures.append(pd.DataFrame(columns).assign(source=where, share=SHARES))
            clean.extend(found[len(SHARES) :])
        if seed % 2:
            patient = (np.arange(24) // 2)[[0, 2, 1, *range(3, 24)]].astype(str)
            pairs, table, _ = compared(seed, people(rng, 12).repeat(2, axis=1), patient=patient)
            alarmed = table.index.isin(pairs.query("conflict")[["sample", "other"]].stack())
            swaps.append(alarmed[:4].all())
            clean.extend((alarmed | (table["status"] == "contaminated"))[4:])
    print(f"False alarms in {sum(clean)} of {len(clean):,} clean samples. {sum(swaps)} of {len(swaps)} swaps found.")
    print(pd.concat(mixtures).groupby(["source", "share"]).mean().round(3))


def cost(patients=50, variants=1000, visits=4):
    """`lowvaf call` on a count table of nothing but tracked positions, without and with the patients in the sheet."""
    panel = Panel(1, patients * visits, patients * variants, 2000)
    with tempfile.TemporaryDirectory() as name:
        folder, sheet = Path(name), pd.DataFrame({"sample": panel.names, "patient": np.arange(patients).repeat(visits)})
        for patient in range(patients):
            pos = np.arange(patient, len(panel.ref), patients)
            panel.vaf[patient * visits : patient * visits + 2, pos, panel.ref[pos] ^ 2] = [[1e-3], [3e-4]]
            panel.table(pos, panel.ref[pos] ^ 2).to_csv(folder / f"{patient}.csv", index=False)
        sheet.assign(tracked_variants=sheet["patient"].astype(str) + ".csv").to_csv(folder / "sheet.csv", index=False)
        sheet[["sample"]].to_csv(folder / "plain.csv", index=False)
        columns = [f"{base}_{strand}" for strand in ("fwd", "rev") for base in BASES]
        places = [f"panel\t{pos}\t{ref}" for pos, ref in enumerate(BASES[panel.ref], 1)]
        with (folder / "counts.tsv").open("w") as file:
            print("sample", "chrom", "pos", "ref", *columns, sep="\t", file=file)
            for sample, bases in zip(panel.names, panel.counts()["bases"].to_numpy(), strict=True):
                line = sample + "\t{}" * 9 + "\n"
                file.writelines(map(line.format, places, *bases[:, :2, :4].reshape(-1, 8).T.tolist()))
        del panel
        added_cost("a count table", {"counts": str(folder / "counts.tsv")}, folder / "plain.csv", folder / "sheet.csv")


def cost_from_reads(patients=5, variants=1000):
    """The same from BAM files, with a tenth of the patients and samples."""
    course = {0: 1e-3, 30: 0, 60: 0, 90: 0}
    tracked = [{"name": f"p{number}", "variants": variants, "course": course} for number in range(patients)]
    folder = simulated(samples=0, patients=tracked, targets=500, depth=500)
    given = inputs_of(folder)
    added_cost("BAM files", given, folder / "reads", given["samples"])


def added_cost(source, given, *samples):
    plain, tracked = (lowvaf("call", given | {"samples": str(path)}).cpu for path in samples)
    print(f"From {source}: {plain:.1f} CPU s. Patients add {tracked - plain:.1f} s, or {tracked / plain - 1:.0%}.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (residual, real_noise, identity, cost, cost_from_reads)}
    for name in sys.argv[1:] or parts:
        parts[name]()
