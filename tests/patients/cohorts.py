"""Simulated counts for the tests and the benchmark of patients. They share no code with lowvaf's simulator."""

from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf import api, stages
from lowvaf.counts import SITE_KEY, make_counts
from lowvaf.inputs.known import VariantList
from lowvaf.inputs.sheet import default_sheet
from lowvaf.patients.identity import Genotypes
from lowvaf.repeats import sequence_features

BASES = np.array(list("ACGT"))
RATES = np.array([[0, 2, 15, 3], [6, 0, 1.5, 25], [25, 1.5, 0, 6], [3, 15, 2, 0]]) * 1e-5
DISPERSION = 0.05


class Panel:
    """Error rates by sample, position, strand and base. Libraries differ by substitution; sites have a long tail."""

    def __init__(self, seed, samples=24, positions=600, depth=10_000, noise=1.0):
        rng = self.rng = np.random.default_rng(seed)
        self.names = [f"s{number:03}" for number in range(samples)]
        self.ref = rng.integers(4, size=positions)
        site = noise * RATES[self.ref] * rng.lognormal(-0.4, 0.9, (positions, 4))
        site *= np.where(rng.random(site.shape) < 0.02, np.minimum(3 + 3 * rng.pareto(1.2, site.shape), 100), 1)
        library = rng.lognormal(0, 0.2, (samples, 1, 1)) * rng.lognormal(0, 0.2, (samples, 4, 4))
        self.rate = (site * library[:, self.ref])[:, :, None] * rng.lognormal(-0.1, 0.45, (positions, 2, 4))
        mean = depth / 2 * rng.lognormal(0, 0.2, (samples, 1, 1)) * rng.lognormal(0, 0.2, (positions, 1))
        self.depth = rng.poisson(mean * [1, 1])
        self.vaf = np.zeros((samples, positions, 4))

    def pick(self, count):
        """Positions, each with an alternate base. Half are transitions."""
        pos = np.sort(self.rng.choice(np.flatnonzero(~self.vaf.any(axis=(0, 2))), count, replace=False))
        return pos, self.ref[pos] ^ self.rng.choice([1, 2, 2, 3], count)

    def table(self, pos, alt):
        return pd.DataFrame({"chrom": "panel", "pos": pos + 1, "ref": BASES[self.ref[pos]], "alt": BASES[alt]})

    def counts(self):
        positions, bases = np.arange(len(self.ref)), np.zeros((*self.vaf.shape[:2], 3, 5), np.int32)
        for shown, rate, vaf, depth in zip(bases[:, :, :2], self.rate, self.vaf, self.depth, strict=True):
            wobble = self.rng.gamma(1 / DISPERSION, DISPERSION, vaf.shape)[:, None]
            shown[..., :4] = self.rng.binomial(depth[..., None], np.minimum(rate * wobble + vaf[:, None], 1))
            shown[positions, :, self.ref] = np.maximum(depth - shown.sum(axis=2), 0)
        context, homopolymer = sequence_features("".join(BASES[self.ref]).encode())
        columns = {"chrom": np.full(len(positions), "panel"), "pos": positions + 1, "ref": BASES[self.ref]}
        return make_counts(self.names, columns | {"context": context, "homopolymer": homopolymer}, bases)


def listed_only(counts, table):
    """The counts of a table that lists these SNVs, and no other allele."""
    pos, alt = table["pos"].to_numpy() - 1, BASES.searchsorted(table["alt"].to_numpy(str))
    positions = {name: counts[name].to_numpy()[pos] for name in ("chrom", "pos", "ref", "context", "homopolymer")}
    alleles, bases = table.assign(position=np.arange(len(pos)), end=pos + 1, repeat=1), counts["bases"].to_numpy()
    shown = bases[:, pos, :, alt].swapaxes(0, 1)
    return make_counts(counts["sample"].to_numpy().tolist(), positions, None, alleles, shown, bases[:, pos].sum(axis=3))


@contextmanager
def workspace(counts, tracked=None, method="hierarchical", **columns):
    """A run of these counts, with columns of its sheet and each patient's table of variants; and its Counted."""
    sheet = pd.DataFrame(columns, counts["sample"].to_numpy())
    with api._in_memory(api._parameters(counts="given", model={"method": method}), counts, sheet) as run:
        lists = {
            patient: VariantList(Path(patient), table.assign(name="", tumor_vaf=table.get("tumor_vaf")), table[:0])
            for patient, table in (tracked or {}).items()
        }
        run.inputs = replace(run.inputs, tracked=lists)
        yield run, stages.count(run, counts)


def people(rng, count, snps=50):
    """The allele fractions of unrelated people at common SNPs, by site and person."""
    return rng.binomial(2, rng.uniform(0.2, 0.6, (snps, 1)), (snps, count)) / 2


def genotyped(rng, vaf, depth=2000, noise=1.0, **columns):
    """The Genotypes of samples with these allele fractions, and their sheet."""
    sites, samples = vaf.shape
    depths = rng.poisson(depth * rng.lognormal(0, 0.2, samples) * rng.lognormal(0, 0.2, (sites, 1)))
    rate = noise * rng.lognormal(np.log(1.5e-4), 1, (sites, 1)) * rng.lognormal(0, 0.3, samples)
    alt = rng.binomial(depths, vaf * (1 - rate) + (1 - vaf) * rate)
    table = pd.DataFrame([("panel", pos + 1, "A", "G") for pos in range(sites)], columns=SITE_KEY)
    sheet = default_sheet([f"s{number:03}" for number in range(samples)]).assign(**columns)
    return Genotypes(table, sheet.index.to_numpy(), alt, depths), sheet
