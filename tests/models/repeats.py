"""Simulated homopolymers in which reads slip, among ordinary positions."""

import numpy as np
import pandas as pd
from scipy.stats import norm

from lowvaf.counts import make_counts
from tests.patients.cohorts import Panel

CHANGES = np.array([-6, -5, -4, -3, -2, -1, 0, 1, 2])
"""In length, from the reference."""
RUNS = np.array([18, 20, 16, 14, 12, 10, 9, 8])


def pcr(template, length):
    """Each further base is lost a third as often, and gained less often still."""
    step, slip = CHANGES - template[..., None], 0.012 * (length - 6)
    return np.where(step, slip * np.where(step < 0, 3.0 ** (step + 1), 0.3 * 5.0 ** (1 - step)), 1)


def flows(template, length):
    """As Ion Torrent reads them: the longer the run, the shorter it reads, by two bases at 18."""
    step = CHANGES - template[..., None] + (length / 12.5) ** 2
    return np.diff(norm.cdf([step - 0.5, step + 0.5], scale=0.04 * length), axis=0)[0]


def counts_with_repeats(seed, genotypes, depth, errors=pcr):
    """`genotypes` are each sample's two changes in the first run; all have the reference in the others."""
    panel = Panel(seed, len(genotypes), 400, depth)
    counts, rng, tables, seen, depths = panel.counts(), panel.rng, [], [], []
    for number, length in enumerate(RUNS):
        position, changes = 40 * number + 20, CHANGES[CHANGES != 0]
        library = rng.lognormal(0, 0.05, (len(genotypes), 1, 1))
        chances = errors(np.array(genotypes) * (number == 0), length * library)
        chances = (chances / chances.sum(axis=2, keepdims=True)).mean(axis=1)
        fragments = np.pad(panel.depth[:, position], [(0, 0), (0, 1)])
        seen.append(rng.multinomial(fragments, chances[:, None])[..., CHANGES != 0].swapaxes(1, 2))
        depths.append(fragments[:, None].repeat(len(changes), axis=1))
        anchor = counts["ref"].to_numpy()[position]
        ref, alt = ([anchor + "T" * max(sign * change, 0) for change in changes] for sign in (-1, 1))
        place = {"position": position, "pos": position + 1, "end": position + 1 + length, "repeat": length}
        tables.append(pd.DataFrame(place | {"ref": ref, "alt": alt}))
    positions = {name: counts[name].to_numpy() for name in ("chrom", "pos", "ref", "context", "homopolymer")}
    alleles = pd.concat(tables), np.hstack(seen), np.hstack(depths)
    return make_counts(panel.names, positions, counts["bases"].to_numpy(), *alleles)
