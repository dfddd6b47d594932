"""Simulated libraries with UMIs: what duplexes find, and keeping every molecule against the usual practice.

Counts are drawn by kind of evidence, with the errors that tests/molecules/test_simulated.py finds in simulated reads.
"""

import sys

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf import call_variants, fit_errors
from lowvaf.config.simulation import Simulation, UmiOptions
from lowvaf.counts import CALL_KEY
from lowvaf.evidence import READ_KINDS
from lowvaf.simulate.counts import simulate_counts
from lowvaf.simulate.molecules import support_shares

CAPTURE = {"design": "capture", "layout": "paired", "samples": 24, "depth_spread": 0, "target_length": 200}
FRACTIONS = np.geomspace(0.0005, 0.064, 15)


def outcome(counts, truth):
    """The truth with whether each variant was `found`, and the number of false calls."""
    candidates = call_variants(fit_errors(counts), counts)
    calls = candidates.loc[candidates["filter"] == "PASS", CALL_KEY].assign(found=True)
    truth = truth.merge(calls, how="left")
    return truth.assign(found=truth["found"].notna()), len(calls) - truth["found"].count()


def duplexes(seeds, reads):
    umi = UmiOptions(duplex=True, reads_per_strand=reads)
    design = {**CAPTURE, "targets": 50, "umi": umi, "depth": round(3000 / support_shares(umi)[-1])}
    variants = [{"count": 40, "vaf": 0.002}]
    runs = [outcome(*simulate_counts(Simulation(seed=seed, random_variants=variants, **design))) for seed in seeds]
    found, false = pd.concat(truth["found"] for truth, _ in runs), sum(false for _, false in runs)
    print(
        f"3,000 duplexes, {reads} reads a strand: {found.mean():.1%} found at 0.2%; {false} false in {len(runs)} runs"
    )


def usual_practice(counts):
    """Families of three or more, as the plain reads that their consensus would be."""
    kept = counts.sel(evidence=["family3_fwd", "family3_rev", "duplex"])
    return kept.assign_coords(evidence=xr.Variable("evidence", list(READ_KINDS)))


def lod50(truth):
    """By Spearman and Kärber's sum, over fractions that are evenly spaced on a log scale."""
    step = np.log(FRACTIONS[1] / FRACTIONS[0])
    return FRACTIONS[-1] * np.exp(step * (0.5 - truth.groupby("vaf")["found"].mean().sum()))


def family_sizes(seeds):
    print("| Reads a molecule | Families of 1 or 2 | lod50, every molecule | False | lod50, 3 or more | False |")
    variants = [{"count": 5, "vaf": vaf} for vaf in FRACTIONS]
    for reads in (0.7, 1.5, 4, 20):
        umi = UmiOptions(reads_per_strand=reads)
        design = {**CAPTURE, "targets": 10, "depth": 5000, "umi": umi, "random_variants": variants}
        runs = [simulate_counts(Simulation(seed=seed, **design)) for seed in seeds]
        cells = []
        for change in (lambda counts: counts, usual_practice):
            results = [outcome(change(counts), truth) for counts, truth in runs]
            cells += [f"{lod50(pd.concat(truth for truth, _ in results)):.3%}", str(sum(false for _, false in results))]
        shares = support_shares(umi)
        print(f"| {reads} | {shares[:2].sum() / shares.sum():.0%} | {' | '.join(cells)} |")


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 10
    for reads in (4, 50):
        duplexes(range(1, count + 1), reads)
    family_sizes(range(1, count // 3 + 2))
