# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Lesson 5. Molecules, not reads
#
# Thirty reads of 12,000 show a change. Is that thirty pieces of evidence, or one mistake, copied thirty times?
#
# Reads are copies. We follow a few molecules through a PCR by hand, see what a **unique molecular identifier** (UMI)
# can and cannot undo, then let lowvaf call one simulated run both ways. **All data here are simulated.**

# %% tags=["parameters"]
seed = 1
molecules = 1500  # About 5 ng of DNA.
reads_per_molecule = 8
vaf = 0.004  # Of the real variants.

# %%
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import lowvaf
from lowvaf import plots, stages
from lowvaf.planning import Plan
from lowvaf.toolkit import BLUE, GREEN, GREY, VERMILION, new_figure, show

rng = np.random.default_rng(seed)

# %% [markdown]
# ## Errors come in clumps
#
# In each cycle of a PCR, every strand is copied once, and the new copy may have an error, which its own copies inherit.
# An error in cycle $c$ ends up in $2^{-c}$ of that molecule's copies. Damage to the original strand ends up in all of
# them. The sequencer's errors, by contrast, strike single reads.
#
# Here are 2,000 sites with no variant. For each molecule we work out the share of its copies that are wrong, then
# draw its reads.

# %%
sites, damage, per_copy, per_read = 2000, 1e-4, 2e-5, 1e-4
shape = (sites, molecules)


def wrong_reads(sizes: np.ndarray) -> np.ndarray:
    """By site and molecule, for one strand of each."""
    share = (rng.random(shape) < damage).astype(float)
    for cycle in range(1, 11):
        errors = rng.poisson(per_copy * 2 ** (cycle - 1) * share.size)
        share.flat[rng.integers(0, share.size, errors)] += 2.0**-cycle
    return rng.binomial(sizes, np.minimum(share + per_read, 1))


sizes = rng.geometric(1 / reads_per_molecule, molecules)
wrong = wrong_reads(sizes)
in_reads = wrong.sum(axis=1)
if_independent = rng.poisson(in_reads.mean(), sites)
print(f"Variance over mean of the errors, in reads: {in_reads.var() / in_reads.mean():.1f}. Independent errors give 1.")

figure, axes = new_figure("Error counts of reads that share molecules have a long tail; independent ones do not.")
bins = np.arange(in_reads.max() + 2) - 0.5
axes.hist(in_reads, bins, color=VERMILION, label="copies of molecules")
axes.hist(if_independent, bins, histtype="step", color=GREY, linewidth=1.5, label="if each read were its own molecule")
axes.set(xlabel=f"Wrong reads at a site, of {sizes.sum():,}", ylabel="Sites", yscale="log")
axes.legend()
show(figure, simulated=True)

# %% [markdown]
# A site in that tail looks just like a faint variant, and more reads of the same molecules only make it look surer.
#
# ## One vote for each molecule
#
# A UMI is a random tag put on each molecule before the PCR. Reads with one tag are a **family**. A family shows the
# change if three quarters of its reads do. A **duplex** UMI also pairs a strand with its partner, and the change counts
# only if both show it.

# %%
shows = wrong >= 0.75 * sizes
partner_shows = wrong_reads(sizes) >= 0.75 * sizes
in_molecules = shows.sum(axis=1)
print(f"Variance over mean of the errors, in molecules: {in_molecules.var() / in_molecules.mean():.1f}.")

kinds = {"lone read": sizes == 1, "family of 2": sizes == 2, "family of 3 or more": sizes >= 3}
errors = {name: shows[:, chosen] for name, chosen in kinds.items()} | {"duplex": shows & partner_shows}
pd.DataFrame({"errors in a million": {name: 1e6 * seen.mean() for name, seen in errors.items() if seen.size}}).round()

# %% [markdown]
# Each error now counts once, so the tail is gone. A family outvotes the sequencer and the late cycles, but not damage
# to its strand. A duplex outvotes that too.
#
# The usual practice throws away families of fewer than three reads. But a lone read is only noisier, not worthless.
# lowvaf keeps every molecule, and learns the error rate of each kind.
#
# ## One run, called both ways
#
# This time the simulator writes BAM files of a duplex library. `umi: none` counts reads.

# %%
library = {"duplex": True, "reads_per_strand": reads_per_molecule / 2}
simulation = {
    **{"seed": seed, "samples": 6, "depth": molecules, "targets": 3, "target_length": 100, "layout": "paired"},
    **{"umi": library, "errors": {"molecule_share": 0.6}, "random_variants": [{"count": 18, "vaf": vaf}]},
}
folder, key = tempfile.TemporaryDirectory(), ["sample", "chrom", "pos", "ref", "alt"]
for unit, umi in (("reads", "none"), ("molecules", "auto")):
    parameters = Path(folder.name, "run.yaml")
    parameters.write_text(json.dumps({"name": unit, "simulate": simulation, "pileup": {"umi": umi}}))
    run = lowvaf.Run.from_file(parameters, out=Path(folder.name, "out"), workers=1)
    calls, truth, depth = run.calls(), run.truth(), run.coverage()["mean_depth"].mean()
    found = len(calls[key].merge(truth[key]))
    print(f"In {unit}: depth {depth:,.0f}; {found} of {len(truth)} variants found; {len(calls) - found} false calls.")

counted = stages.count(run)
show(plots.families_figure(counted.totals(), counted.survey()), simulated=True)
calls[["sample", "pos", "depth", "alt_count", "alt_lone", "alt_family2", "alt_family3", "alt_duplex", "qval"]].head()

# %% [markdown]
# The depth in molecules is the smaller number, and the true one: it is the number of chances that there were to see
# the variant. The right-hand panel says whether more sequencing would find more of them.
#
# ## Exercises
#
# 1. With 5 ng and duplex UMIs, what is the detection limit at 2,000, 20,000 and 200,000 reads? And with 50 ng?
# 2. A UMI of 6 bases has 4,096 forms. In an amplicon every molecule has the same two ends. Of 1,500 molecules, how many
#    share their UMI with another? Why does it matter less after random shearing?
#
# ## Answers
#
# **1.** Once every molecule has been read on both strands, more reads add nothing. Only more DNA does.

# %%
depths = [2_000, 20_000, 200_000]
figure, axes = new_figure("The detection limit levels off with depth, at a height that the amount of DNA sets.")
for nanograms, colour in ((5, BLUE), (50, GREEN)):
    plan = Plan(umi="duplex", input_ng=nanograms)
    limits = np.array([plan.detection_limit(depth) for depth in depths], float)
    axes.plot(depths, 100 * limits, "o-", color=colour, label=f"{nanograms} ng")
    print(f"Limits with {nanograms} ng: {', '.join(f'{limit:.3%}' for limit in limits)}")
axes.set(xlabel="Depth (reads)", ylabel="Detection limit (%)", xscale="log", ylim=(0, None))
axes.xaxis.set_major_formatter("{x:,.0f}")
axes.legend()
show(figure, simulated=True)

# %% [markdown]
# **2.** A mutant molecule that shares its tag with a normal one is outvoted, or cancels out. Sheared fragments have
# hundreds of different pairs of ends, which act as more bases of UMI. Where the tags are too crowded, lowvaf takes no
# consensus, and says so.

# %%
print(f"Share with a twin: {1 - (1 - 1 / 4**6) ** 1499:.0%}")
