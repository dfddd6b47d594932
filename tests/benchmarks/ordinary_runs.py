"""The ordinary runs and the real noise of ../shared/accuracy, with further kinds of run, scored in memory.

These score the model alone. `lowvaf call`, which adds the filters, is scored by the scripts beside the data.
"""

import sys
from dataclasses import replace
from functools import cache
from importlib import import_module
from unittest.mock import patch

import numpy as np

from lowvaf.config.model import ModelOptions
from lowvaf.counts import BASES, make_counts
from lowvaf.models import make_model
from lowvaf.models.sites import sites_from_counts
from lowvaf.repeats import sequence_features
from tests.benchmarks.measure import REAL

ACCURACY = REAL.parent / "accuracy"
MODEL = make_model(ModelOptions())


@cache
def script(name):
    with patch.object(sys, "path", [str(ACCURACY), *sys.path]), patch.object(sys, "dont_write_bytecode", True):
        return import_module(name)


def as_sites(counts, ref, control=None):
    """From counts by sample, position, strand and base."""
    sequence = "".join(BASES[code] for code in ref)
    context, homopolymer = sequence_features(sequence.encode())
    bases = np.zeros((*counts.shape[:2], 3, 5), np.int32)
    bases[:, :, :2, :4] = counts
    positions = {"chrom": ["panel"] * len(ref), "pos": np.arange(len(ref)) + 1, "ref": list(sequence)}
    names = [f"S{number:03d}" for number in range(len(counts))]
    sites = sites_from_counts(make_counts(names, positions | {"context": context, "homopolymer": homopolymer}, bases))
    return sites if control is None else replace(sites, control=control)


def places(truth, ref):
    """The sites and samples of planted variants. Each position has three sites."""
    pos, alt = truth["pos"].to_numpy(), truth["alt"].to_numpy()
    return 3 * pos + alt - (alt > ref[pos]), truth["sample"].to_numpy()


def fitted(sites):
    return MODEL.fit(sites, MODEL.learn(sites))


def run_of(rng, *design, **options):
    return script("runs").Run(rng, *design, **options)


def all_carry_narrow(rng):
    """96 tumours with one hotspot, within one order of magnitude."""
    run = run_of(rng, 96, 300, 5000)
    run.vaf[:, *run.site()] = run.between(0.01, 0.1, 96)
    return run


def one_blank(rng):
    """A reference standard 23 times over, and one unmarked blank."""
    run = run_of(rng, 24, 1000, 10_000)
    for _ in range(5):
        run.vaf[1:, *run.site(cpg_share=0.3)] = 0.02
    return run


def remission(rng):
    """One patient's ten variants at five visits, of which one is negative."""
    run = run_of(rng, 5, 1500, 10_000)
    for _ in range(10):
        run.vaf[:, *run.site(cpg_share=0.3)] = rng.uniform(0.4, 1) * np.array([0.2, 0.04, 0, 0.02, 0.1])
    return run


def pair(rng):
    """Two samples."""
    return run_of(rng, 2, 1500, 10_000).scatter(20, 5e-3, 0.1, cpg_share=0.3)


def hotspot_panel(rng):
    """100 positions, with a variant in most samples."""
    return run_of(rng, 24, 100, 20_000).scatter(20, 2e-3, 0.2)


def shallow(rng):
    """Libraries from 30x to 3,000x."""
    run = run_of(rng, 24, 1500, 300)
    run.depth *= run.between(0.1, 10, 24)[:, None]
    return run.scatter(40, 0.02, 0.4, cpg_share=0.3)


def subclonal(rng):
    """Twelve tumours with 25 variants each, of which there are twice as many at half the fraction."""
    run = run_of(rng, 12, 2500, 10_000)
    for sample in np.arange(12).repeat(25):
        run.vaf[sample, *run.site(cpg_share=0.3)] = 1 / rng.uniform(1 / 0.2, 1 / 2e-3)
    return run


def faintly_hypermutated(rng):
    """One of 12 samples has 150 C>T variants at 0.1% to 1%."""
    run = run_of(rng, 12, 2500, 30_000)
    pos = rng.choice(np.flatnonzero(run.is_c), 150, replace=False)
    run.vaf[0, pos, run.ref[pos] ^ 2] = run.between(1e-3, 1e-2, 150)
    return run


def faint_in_consensus(rng):
    """Consensus reads with almost no errors, and 100 variants at one faint fraction."""
    return run_of(rng, 24, 1500, 3000, noise=0.002).scatter(100, 2e-3, 2.001e-3)


def control_with_clones(rng):
    """Two of the eight controls have a blood clone, at the fractions of the others' variants."""
    run = run_of(rng, 24, 1500, 10_000)
    run.control[-8:] = True
    for sample in (-1, -2):
        run.vaf[sample % 24, *run.site(cpg_share=0.5)] = 0.01
    return run.scatter(24, 3e-3, 0.02, cpg_share=0.3)


def damaged_and_scored(rng):
    """`one_damaged`, with ten variants in the damaged library, which is scored too."""
    run = script("runs").one_damaged(rng)
    run.scored[0] = True
    for _ in range(10):
        run.vaf[0, *run.site(cpg_share=0.3)] = run.between(0.05, 0.3)
    return run


def damaged_control(rng):
    """The same, but the damaged library is one of four controls."""
    run = script("runs").one_damaged(rng)
    run.control[0] = run.control[-3:] = True
    run.vaf[-3:] = 0
    return run


def no_variants(rng):
    """Errors alone."""
    return run_of(rng, 24, 1500, 10_000)


def kinds():
    further = [all_carry_narrow, one_blank, remission, pair, hotspot_panel, shallow, subclonal, faintly_hypermutated]
    further += [faint_in_consensus, control_with_clones, damaged_and_scored, damaged_control, no_variants]
    return script("runs").RUNS | {design.__name__: design for design in further}


def drawn(name, seed):
    """A run's sites, its planted variants with their places, and which samples are scored."""
    run = kinds()[name](script("cohorts").generator(name, seed))
    counts, truth = run.draw()
    return as_sites(counts, run.ref, run.control), truth, places(truth, run.ref), run.scored


def measure(name, seeds):
    """The shares of the clear variants, and of all, that are called; and the false calls a run."""
    found, clear, false = [], [], 0
    for seed in seeds:
        sites, truth, planted, scored = drawn(name, seed)
        called = fitted(sites).qval >= MODEL.min_qval
        found, clear = [*found, *called[planted]], [*clear, *truth["clear"]]
        called[planted] = False
        false += called[:, scored].sum()
    found = np.array(found or [np.nan])
    return {"clear": found[clear or ...].mean(), "all": found.mean(), "false": false / len(seeds)}


def measure_noise(name, seeds, samples=slice(None)):
    """The fraction called half the time when 15 variants are added to real noise, and the false calls a run."""
    noise, cohorts, vaf, found, false = np.load(ACCURACY / f"noise/{name}.npz"), script("cohorts"), [], [], 0
    for seed in seeds:
        counts, design = noise["counts"][samples], cohorts.Design(vaf=script("noise").FRACTIONS[name], variants=15)
        truth = cohorts.spike(counts, noise["ref"], design, np.random.default_rng(seed))
        called, planted = fitted(as_sites(counts, noise["ref"])).qval >= MODEL.min_qval, places(truth, noise["ref"])
        vaf, found = [*vaf, *truth["vaf"]], [*found, *called[planted]]
        false += called.sum() - called[planted].sum()
    return {"lod50": script("score").detection_limit(np.array(vaf), np.array(found)), "false": false / len(seeds)}
