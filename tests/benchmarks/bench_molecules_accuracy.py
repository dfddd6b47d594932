"""Simulated libraries with UMIs: what duplexes find, and keeping every molecule against the usual practice.

Counts are drawn by kind of evidence, with the errors that tests/molecules/test_simulated.py finds in simulated reads.
With the argument `reads`, one run of each sort starts from the reads instead, which takes six minutes and 8 GB of disk.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf import call_variants, count_reads, fit_errors
from lowvaf.config.simulation import Simulation, UmiOptions
from lowvaf.counts import CALL_KEY
from lowvaf.evidence import READ_KINDS
from lowvaf.outputs.tables import read_table
from lowvaf.simulate.counts import simulate_counts
from lowvaf.simulate.molecules import support_shares
from lowvaf.simulate.reads import write_run

CAPTURE = {"design": "capture", "layout": "paired", "samples": 24, "depth_spread": 0, "target_length": 200}
LONG_TARGET = {"target_length": 2000, "fragment_length": 170}
"""Few reads are spent on its flanks."""
FIRST_SEED = 101
FRACTIONS = np.geomspace(0.0005, 0.064, 15)


def outcome(counts, truth):
    """The truth with whether each variant was `found`, and the number of false calls."""
    candidates = call_variants(fit_errors(counts), counts)
    calls = candidates.loc[candidates["filter"] == "PASS", CALL_KEY].assign(found=True)
    truth = truth.merge(calls, how="left")
    return truth.assign(found=truth["found"].notna()), len(calls) - truth["found"].count()


def counts_of_reads(simulation):
    with tempfile.TemporaryDirectory() as folder:
        made = write_run(simulation, Path(folder))
        return count_reads(made.samples, made.reference, made.targets, 1), read_table(Path(folder, "truth.tsv"))


def duplexes(seeds, reads, draw=simulate_counts, **shape):
    umi = UmiOptions(duplex=True, reads_per_strand=reads)
    design = {**CAPTURE, "targets": 50, "umi": umi, "depth": round(3000 / support_shares(umi)[-1]), **shape}
    variants = [{"count": 40, "vaf": 0.002}]
    runs = [outcome(*draw(Simulation(seed=seed, random_variants=variants, **design))) for seed in seeds]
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


def family_sizes(seeds, sizes=(0.7, 1.5, 4, 20), draw=simulate_counts, **shape):
    print("| Reads a molecule | Families of 1 or 2 | lod50, every molecule | False | lod50, 3 or more | False |")
    variants = [{"count": 5, "vaf": vaf} for vaf in FRACTIONS]
    for reads in sizes:
        umi = UmiOptions(reads_per_strand=reads)
        design = {**CAPTURE, "targets": 10, "depth": 5000, "umi": umi, "random_variants": variants, **shape}
        runs = [draw(Simulation(seed=seed, **design)) for seed in seeds]
        cells = []
        for change in (lambda counts: counts, usual_practice):
            results = [outcome(change(counts), truth) for counts, truth in runs]
            cells += [f"{lod50(pd.concat(truth for truth, _ in results)):.3%}", str(sum(false for _, false in results))]
        shares = support_shares(umi)
        print(f"| {reads} | {shares[:2].sum() / shares.sum():.0%} | {' | '.join(cells)} |")


if __name__ == "__main__":
    if sys.argv[1:] == ["reads"]:
        family_sizes([FIRST_SEED], [1.5], counts_of_reads, targets=1, **LONG_TARGET)
        duplexes([FIRST_SEED], 4, counts_of_reads, targets=5, **LONG_TARGET)
    else:
        count = int(sys.argv[1]) if sys.argv[1:] else 10
        for reads in (4, 50):
            duplexes(range(FIRST_SEED, FIRST_SEED + count), reads)
        family_sizes(range(FIRST_SEED, FIRST_SEED + count // 3 + 1))
