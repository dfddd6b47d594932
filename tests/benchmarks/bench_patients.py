"""Residual disease, identity and contamination, simulated: python -m tests.benchmarks.bench_patients [PART ...]

The parts are `residual`, `identity`, `cost` and `cost_from_reads`.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf.counts import site_index
from lowvaf.patients.contamination import contamination_table
from lowvaf.patients.identity import identity_table
from lowvaf.patients.pooled import Observations, WeightedSum, least_vaf
from lowvaf.patients.residual import Patient, residual_disease
from lowvaf.stages.fitting import learn
from lowvaf.stages.patients import unlisted_fit
from tests.benchmarks.measure import inputs_of, lowvaf, simulated
from tests.patients.cohorts import BASES, DISPERSION, Panel, genotyped, people, workspace

DUPLEX = {"depth": 2000, "noise": 1e-3}
SETTINGS = {
    "16 variants": {"variants": 16, "lists": 42},
    "100 variants": {"variants": 100, "lists": 42},
    "2,000 variants": {"variants": 2000, "lists": 12},
    "2,000 variants, duplex": {"variants": 2000, "lists": 12, **DUPLEX},
    "16 variants, duplex": {"variants": 16, "lists": 12, **DUPLEX},
    "100 variants, one patient alone": {"variants": 100, "lists": 12, "others": 0},
}
VISITS = ["negative"] * 6 + ["oracle x 1.25"] * 2 + ["stated limit"] * 2 + ["strong"] * 2
SEEDS = (1, 2, 3, 4)


def oracle_limits(panel, pos, alt, own):
    """The limit of the best test at p < 0.01, which knows every error rate and which variant is the blood clone."""
    depth = panel.depth[own][:, pos].astype(float)
    errors = depth * panel.rate[own][:, pos, :, alt].swapaxes(0, 1)
    data = Observations(errors, errors, np.full(errors.shape, 2 * DISPERSION), depth)
    return least_vaf(WeightedSum.of(data, data.weights(data.near_limit())).power(0.01), 0.95)


def trials(seed, variants, lists, others=24, **design):
    """One run's errors are learnt once. Each list is then drawn afresh, with a blood clone of 0.2% to 2% in it."""
    panel = Panel(seed, len(VISITS) + others, max(3 * variants, 1500), **design)
    rng = panel.rng
    with workspace(panel.counts()) as (run, counted):
        fitted = learn(run, counted)
        unlisted = unlisted_fit(
            fitted, Patient("p", *[np.arange(len(panel.names)) < len(VISITS)] * 2), panel.table(*panel.pick(0))
        )
        everywhere = fitted.sites(pd.concat([panel.table(np.arange(len(panel.ref)), panel.ref ^ n) for n in (1, 2, 3)]))
    index = site_index(everywhere.table)
    for _ in range(lists):
        own = rng.permutation(np.arange(len(panel.names)) < len(VISITS))
        patient, model = Patient("p", own, np.zeros_like(own)), fitted.run_model.withholding(own)
        pos, alt = panel.pick(variants)
        sites = everywhere.take(index.get_indexer(site_index(panel.table(pos, alt))))
        clone = (np.arange(variants) == rng.integers(variants)) * np.exp(rng.uniform(np.log(2e-3), np.log(2e-2)))

        def tested(vaf, relative=1.0, sites=sites, own=own, clone=clone, model=model, patient=patient):
            shown = sites.alt.copy()
            shown[:, own] += rng.binomial(sites.ref[:, own], (np.outer(relative, vaf) + clone[:, None])[..., None])
            fit = model.fit(replace(sites, alt=shown))
            return residual_disease(
                fit,
                fitted.context,
                patient,
                np.full(variants, np.nan),
                np.zeros(fit.qval.T.shape, bool),
                None,
                unlisted,
            )[0]

        negatives = tested(np.zeros(len(VISITS))).assign(visit="negative", truth=0.0)
        oracle = oracle_limits(panel, pos[clone == 0], alt[clone == 0], own)
        yield negatives.assign(oracle=oracle)
        kind = rng.permutation(VISITS)
        strong = negatives["lod"] * 100 ** rng.random(len(kind))
        fractions = {"oracle x 1.25": 1.25 * oracle, "stated limit": negatives["lod"], "strong": strong}
        vaf = np.select([kind == name for name in fractions], list(fractions.values()), 2e-6 * ("noise" in design))
        yield tested(vaf).assign(visit=np.where(kind == "negative", "2 ppm", kind), truth=vaf)


def residual():
    for name, setting in SETTINGS.items():
        rows = pd.concat([part for seed in SEEDS for part in trials(seed, **setting)])
        detected = (rows["status"] == "detected").groupby(rows["visit"]).mean()
        negatives, positives = rows[rows["visit"] == "negative"], rows[rows["truth"] >= rows["lod"] / 2]
        covered = (positives["vaf_low"] <= positives["truth"]) & (positives["truth"] <= positives["vaf_high"])
        print(
            f"{name}: {detected['negative']:.2%} of {len(negatives):,} negatives detected; p < 0.01, 0.05, 0.5 in",
            ", ".join(f"{(negatives['p_value'] < level).mean():.1%}" for level in (0.01, 0.05, 0.5)),
            f"\n  median limit {negatives['lod'].median():.2g},",
            f"{(negatives['lod'] / negatives['oracle']).median():.2f} times the oracle's; found at the stated limit",
            f"{detected['stated limit']:.1%}, at 1.25 times the oracle's {detected['oracle x 1.25']:.1%}",
            f"and at 2 ppm {detected['2 ppm']:.1%}" * (name == "2,000 variants, duplex"),
            f"\n  intervals cover {covered.mean():.1%} of {len(covered):,}",
            flush=True,
        )


def identity():
    rng, swaps, clean, mixtures = np.random.default_rng(1), [], [], []
    for _ in range(20):
        vaf, patient = people(rng, 12).repeat(2, axis=1), np.arange(24) // 2
        genotypes, sheet = genotyped(rng, vaf, patient=patient.astype(str))
        conflicts = identity_table(genotypes, sheet).query("conflict")
        is_alarm = sheet.index.isin(conflicts[["sample", "other"]].stack())
        clean.extend(is_alarm | (contamination_table(genotypes, sheet)["status"] == "contaminated"))
        swapped = sheet.assign(patient=patient[[0, 2, 1, *range(3, 24)]].astype(str))
        swaps.append(identity_table(genotypes, swapped).query("conflict")["status"].value_counts())
        shares = np.array([0.005, 0.01, 0.02, 0.04, 0.1])
        for where, sources in (("in the run", people(rng, 24)), ("outside", people(rng, 29))):
            vaf = sources[:, :24].copy()
            vaf[:, :5] += shares * (sources[:, -5:] - vaf[:, :5])
            table = contamination_table(*genotyped(rng, vaf))
            named = table["source"][:5] == (table.index[-5:] if where == "in the run" else "")
            close = np.abs(table["contamination"][:5] / shares - 1) <= 0.2
            found = table["status"] == "contaminated"
            columns = {"found": found[:5], "right source": named & found[:5], "within a fifth": close}
            mixtures.append(pd.DataFrame(columns).assign(source=where, share=shares))
            clean.extend(found[5:])
    print(f"False alarms in {sum(clean)} of {len(clean):,} clean samples. Of 40 pairs of each kind that a swap makes:")
    print(pd.DataFrame(swaps).sum().to_string(), pd.concat(mixtures).groupby(["source", "share"]).mean(), sep="\n")


def cost(patients=50, variants=1000, visits=4):
    """`lowvaf call` on a count table of nothing but tracked positions, without and with the patients in the sheet."""
    panel = Panel(1, patients * visits, patients * variants, 2000)
    with tempfile.TemporaryDirectory() as name:
        folder, sheet = Path(name), pd.DataFrame({"sample": panel.names, "patient": np.arange(patients).repeat(visits)})
        for patient in range(patients):
            pos = np.arange(patient, len(panel.ref), patients)
            panel.vaf[patient * visits, pos, panel.ref[pos] ^ 2] = 1e-3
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
    for part in sys.argv[1:] or ["residual", "identity", "cost", "cost_from_reads"]:
        {"residual": residual, "identity": identity, "cost": cost, "cost_from_reads": cost_from_reads}[part]()
