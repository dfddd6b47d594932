"""The figures of docs/accuracy.md: python -m tests.benchmarks.bench_accuracy [SECTION ...]

All data is simulated, but for `real_noise`.
The cohorts and their scoring are those of ../shared/accuracy.
"""

import runpy
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import lowvaf
from lowvaf.config.model import ModelOptions
from lowvaf.config.simulation import Simulation
from lowvaf.counts import SITE_KEY
from lowvaf.models import make_model
from lowvaf.models.sites import sites_from_counts
from lowvaf.simulate.counts import simulate_sites
from tests.benchmarks.measure import cpu_seconds
from tests.benchmarks.ordinary_runs import ACCURACY, kinds, measure, measure_noise

TARGETS = {
    "uniform": 4.6e-4,
    "batch": 5.5e-4,
    "small": 5.3e-4,
    "hotspot": 4.0e-4,
    "stranded": 9.0e-4,
    "ultradeep": 3.5e-5,
}
NEEDLESTACK_SECONDS = {"uniform": 157, "ultradeep": 370}
MORE_SEEDS = (2, 3, 4)
BOTH = ("hierarchical", "needlestack")


def score(truth, candidates):
    return runpy.run_path(ACCURACY / "score.py")["score"](truth, candidates)


def called_cohort(stem):
    """The truth and the candidates, with default parameters and filters."""
    counts = lowvaf.read_counts(f"{stem}.counts.tsv.gz")
    truth = pd.read_csv(f"{stem}.truth.tsv", sep="\t")
    return truth, lowvaf.call_variants(lowvaf.fit_errors(counts), counts)


def generated_cohort(name, seed):
    tools = runpy.run_path(ACCURACY / "cohorts.py")
    design, rng = tools["DESIGNS"][name], tools["generator"](name, seed)
    counts, ref, _ = tools["background"](design, rng)
    with tempfile.TemporaryDirectory() as folder:
        tools["write"](Path(folder, name), counts, ref, tools["spike"](counts, ref, design, rng))
        return called_cohort(Path(folder, name))


def fitted(sites, method="hierarchical"):
    model = make_model(ModelOptions(method=method))
    return model.fit(sites, model.learn(sites)), model.min_qval


def pooled_scores(runs, method="hierarchical"):
    """`score` over several runs together, each given as its sites and their true fractions."""
    truths, candidates = [], []
    for number, (sites, vaf) in enumerate(runs):
        fit, min_qval = fitted(sites, method)
        for rows, chosen, name, values in (
            (truths, vaf > 0, "vaf", vaf),
            (candidates, fit.qval >= 3, "qval", fit.qval),
        ):
            site, sample = np.nonzero(chosen)
            rows.append(sites.table.iloc[site][SITE_KEY].assign(sample=sample, chrom=number, **{name: values[chosen]}))
    candidates = pd.concat(candidates)
    return score(pd.concat(truths), candidates.assign(filter=np.where(candidates["qval"] >= min_qval, "PASS", "")))


def simulated_scores(seeds, method="hierarchical", **design):
    def run(seed):
        sites, vaf = simulate_sites(Simulation(seed=seed, **design))
        return replace(sites, specimen=np.arange(len(sites.samples)) // design.get("replicates", 1)), vaf

    return pooled_scores(map(run, seeds), method)


def ordinary():
    """Through the model alone. The peers, at qval 50, are scored by ../shared/accuracy/runs.py --method."""
    for seeds in (range(1, 6), range(6, 11)):
        print(seeds, pd.DataFrame({name: measure(name, seeds) for name in kinds()}).T.round(3), sep="\n")


def real_noise():
    for seeds in (range(12), range(12, 48)):
        print(seeds, {name: measure_noise(name, seeds) for name in ("ion", "phix", "amplicon")})


def cohorts():
    peers, rows, pooled = pd.read_csv(ACCURACY / "peers.tsv", sep="\t").set_index(["cohort", "caller"]), {}, []
    for name, target in TARGETS.items():
        runs = [called_cohort(ACCURACY / "cohorts" / name)]
        runs += [generated_cohort(name, seed) for seed in MORE_SEEDS]
        pooled += [calls.drop(columns="vaf").merge(truth, how="left") for truth, calls in runs]
        scores, needlestack = [score(*run) for run in runs], peers.loc[name, "needlestack"]
        rows[name] = {
            "target": target,
            "ranked lod50": [found["ranked"]["lod50"] for found in scores],
            "best peer": peers.loc[name, "ranked_lod50"].min(),
            "passed lod50": [found["passed"]["lod50"] for found in scores],
            "false": [found["passed"]["false"] for found in scores],
            "needlestack lod50": needlestack["passed_lod50"],
            "needlestack false": needlestack["passed_false"],
        }
    print(pd.DataFrame(rows).T.to_string())
    calls = pd.concat(pooled).assign(expected=lambda x: 10 ** (-x["qval"] / 10), false=lambda x: x["vaf"].isna())
    by_qval = calls.groupby(pd.cut(calls["qval"], [3, 6, 10, 15, 20, 30, np.inf], right=False))
    print(by_qval.agg(candidates=("false", "size"), expected=("expected", "sum"), false=("false", "sum")).round(1))


def null_runs():
    for depth in (100, 10_000, 600_000):
        design = {"samples": 48, "depth": depth, "targets": 5, "target_length": 200, "errors": {"dispersion": 0.1}}
        fits = [fitted(simulate_sites(Simulation(seed=seed, **design))[0])[0] for seed in range(20)]
        quiet = sum(fit.qval.max() < 20 for fit in fits)
        shares = [f"{np.mean([(fit.log_p < np.log(p)).mean() for fit in fits]):.1e}" for p in (1e-2, 1e-3, 1e-4)]
        print(f"{depth}x: no call in {quiet} of 20 runs; share under p = 0.01, 0.001, 0.0001:", *shares)


def few_samples():
    for samples in (1, 2, 3, 6, 12, 48):
        variants = [{"count": min(20 * samples, 200), "vaf": (2e-4, 0.2)}]
        design = {"samples": samples, "targets": 5, "target_length": 200, "errors": {"dispersion": 0.1}}
        print(samples, "samples, 5 runs:", simulated_scores(range(5), random_variants=variants, **design)["passed"])


def dilution():
    series = {f"sample0{i + 1}": vaf for i, vaf in enumerate([0.05, 5e-3, 5e-4, 1e-4, 5e-5, 1e-5, 5e-6])}
    print("fractions", *series.values())
    for rate in (1e-4, 1e-5, 1e-7):
        variant = {"chrom": "1", "pos": 2050, "ref": "T", "alt": "C", "vaf": series}
        errors = {"transition_rate": rate, "transversion_rate": rate / 3}
        design = {"samples": 8, "depth": 1_000_000, "targets": 1, "contigs": ["1"], "errors": errors}
        found, false = 0, 0
        for seed in range(10):
            sites, vaf = simulate_sites(Simulation(seed=seed, variants=[variant], **design))
            calls = fitted(sites)[0].qval >= 20
            found, false = found + calls[vaf > 0], false + calls[vaf == 0].sum()
        print(f"error rate {rate:g}: called in", found, f"of 10 runs, {false} false calls")


def indels():
    ion = {"indel_rate": 3e-4, "homopolymer_factor": 3}
    for noise, errors in (("default", {}), ("Ion Torrent-like", ion)):
        for kind, length, run in (
            ("deletion", 1, None),
            ("insertion", 5, None),
            ("deletion", 1, 5),
            ("insertion", 2, 5),
        ):
            variants = [{"count": 150, "vaf": (5e-5, 0.3), "kind": kind, "length": length, "homopolymer": run}]
            design = {"target_length": 1000, "errors": errors, "random_variants": variants}
            print(f"{noise} noise, {length}-base {kind}, homopolymer: {run}")
            for method in BOTH:
                found = simulated_scores(range(2), method, **design)
                print(f"    {method}: ranked {found['ranked']['lod50']}, passed {found['passed']}")


def speed():
    for name, seconds in NEEDLESTACK_SECONDS.items():
        sites = sites_from_counts(lowvaf.read_counts(ACCURACY / "cohorts" / f"{name}.counts.tsv.gz"))
        ours = min(cpu_seconds(fitted, sites) for _ in range(3))
        print(f"{name}: {ours:.2f} CPU s, 1/{seconds / ours:.0f} of needlestack 1.1's")
    sites = simulate_sites(Simulation(seed=1, samples=1000, targets=6))[0]
    model = make_model(ModelOptions())
    learning, fitting = cpu_seconds(model.learn, sites), cpu_seconds(model.fit, sites, model.learn(sites))
    print(f"1,000 samples: {learning:.1f} s to learn, {fitting / sites.alt[..., 0].size * 1e6:.2f} us a count to fit")


def main():
    for section in (ordinary, real_noise, cohorts, null_runs, few_samples, dilution, indels, speed):
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(f"\n{section.__name__}")
            section()


if __name__ == "__main__":
    main()
