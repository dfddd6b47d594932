# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Lesson 4. Planning an experiment
#
# You want to see a relapse coming, and so to find a mutation at 0.1% in plasma. How deep must you sequence, and how
# much DNA do you need?
#
# Three things can stop you: too few **reads**, too many **errors**, and too few **molecules**. We take them in turn
# by hand, then ask `lowvaf plan`, and at last run the experiment to see whether the plan holds. **All data here are
# simulated.**

# %% tags=["parameters"]
seed = 1
vaf = 0.001  # The allele fraction to find.
error_rate = 1e-4  # Of the site. A pilot run's report gives yours.
samples = 24
repeats = 5  # Simulated runs at each depth, to check the plan.

# %%
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from lowvaf.planning import Plan
from lowvaf.toolkit import (
    BLUE,
    GREEN,
    GREY,
    INK,
    VERMILION,
    ModelOptions,
    Simulation,
    make_model,
    new_figure,
    show,
    simulate_sites,
)

# %% [markdown]
# ## Reads and errors
#
# A test has a threshold: the count that errors alone reach only once in a million tries, say. A carrier's count is a
# matter of luck too, and its **power** is the chance that it reaches the threshold. We want 95%.
#
# We use lesson 2's negative binomial, with error rates that vary by 10% between libraries.


# %%
def reads_by_error(depth: int, error_rate: float, sigma: float = 0.01) -> Any:
    return stats.nbinom(1 / sigma, 1 / (1 + sigma * depth * error_rate))


def threshold(depth: int, error_rate: float, p: float = 1e-6) -> float:
    return reads_by_error(depth, error_rate).isf(p) + 1


def power(depth: int, vaf: float | np.ndarray, error_rate: float) -> np.ndarray:
    return stats.binom.sf(threshold(depth, error_rate) - 1, depth, vaf + error_rate)


figure, row = new_figure("Error counts and a carrier's counts draw apart as depth grows.", 1, 3)
for axes, depth in zip(row, (round(reads / vaf) for reads in (4, 12, 36)), strict=True):
    counts = np.arange(2 * depth * (vaf + error_rate) + 8).astype(int)
    axes.bar(counts, reads_by_error(depth, error_rate).pmf(counts), 1, color=GREY, label="errors alone")
    axes.bar(counts, stats.binom.pmf(counts, depth, vaf + error_rate), 1, color=VERMILION, alpha=0.7, label="carrier")
    axes.axvline(threshold(depth, error_rate) - 0.5, color=INK, linewidth=0.8, label="threshold")
    axes.set(title=f"{depth:,}x: power {power(depth, vaf, error_rate):.0%}", xlabel="Reads with the change")
row[0].set_ylabel("Probability")
row[-1].legend()
show(figure, simulated=True)

# %% [markdown]
# Turn the question round. At each depth, the **detection limit** is the smallest allele fraction with 95% power.

# %%
depths = np.geomspace(300, 5_000_000, 40).astype(int)
fractions = np.geomspace(1e-6, 0.2, 600)

figure, axes = new_figure("The detection limit falls with depth, then levels off near the error rate.", height=3.6)
for rate, colour in zip((1e-3, 1e-4, 1e-5), (VERMILION, BLUE, GREEN), strict=True):
    limits = [fractions[np.argmax(power(depth, fractions, rate) >= 0.95)] for depth in depths]
    axes.plot(depths, 100 * np.array(limits), color=colour, label=f"error rate {100 * rate:g}%")
axes.plot(depths, 100 * 3 / depths, ":", color=INK, label="3 reads: no errors at all")
axes.set(xlabel="Depth (reads)", ylabel="Detection limit (%)", xscale="log", yscale="log")
axes.xaxis.set_major_formatter("{x:,.0f}")
axes.yaxis.set_major_formatter("{x:g}")
axes.legend()
show(figure, simulated=True)

# %% [markdown]
# On the left, reads are scarce, and twice the depth nearly halves the limit. On the right the curves level off: the
# libraries' own differences hide anything much under the error rate, however deep you go. There, only a lower error
# rate helps: overlapping mates, a better polymerase, or molecular barcodes.
#
# ## Molecules
#
# A nanogram of human DNA is about 300 copies of the genome. PCR makes more reads of them, but no new molecules. If
# the tube holds no mutant molecule, nothing will find one. It takes 3 on average to have at least one 95% of the time.

# %%
nanograms = np.array([1, 3, 10, 30, 100])
molecules = 300 * nanograms * vaf
pd.DataFrame(
    {
        "DNA (ng)": nanograms,
        "mutant molecules expected": molecules,
        "chance of none (%)": (100 * stats.poisson.pmf(0, molecules)).round(1),
        "lowest allele fraction (%)": (100 * 3 / (300 * nanograms)).round(3),
    }
)

# %% [markdown]
# ## Ask lowvaf
#
# Our sums took the error rate as known, and picked a threshold out of the air. `Plan` rehearses the experiment with
# the real method and its real threshold. In a terminal, the same is
#
# ```
# lowvaf plan --vaf 0.1% --error-rate 1e-4 --samples 24
# ```

# %%
plan = Plan(error_rate=error_rate, samples=samples)
needed = plan.depth_needed(vaf)
assert needed, "No depth finds this fraction at this error rate. Raise `vaf`, or lower `error_rate`."
grid = np.geomspace(10, 1e8, 1000).astype(int)
by_hand = grid[np.argmax(power(grid, vaf, error_rate) >= 0.95)]
print(f"Depth needed by hand: {by_hand:,}x; by lowvaf: {needed:,}x.")

# %% [markdown]
# ## Does the plan hold?
#
# Run the experiment: simulate runs with mutations in them, call them, and count. Here the sites' error rates
# scatter around the planned one, as real ones do, so the result will be near the plan without matching it exactly.


# %%
def share_found(depth: int) -> float:
    errors = {"transition_rate": error_rate, "transversion_rate": error_rate, "indel_rate": 0}
    design = {"samples": samples, "depth": depth, "depth_spread": 0, "errors": errors}
    model, found = make_model(ModelOptions()), []
    for repeat in range(repeats):
        simulation = Simulation(seed=1000 * seed + repeat, random_variants=[{"count": 30, "vaf": vaf}], **design)
        sites, true_vaf = simulate_sites(simulation)
        fit = model.fit(sites, model.learn(sites))
        found.extend(fit.qval[true_vaf > 0] >= model.min_qval)
    return np.mean(found)


tried = [max(round(needed * share), 1) for share in (0.4, 0.7, 1)]
found = [share_found(depth) for depth in tried]
print(f"At the planned depth, {found[-1]:.0%} of the mutations were found.")

curve = np.linspace(needed / 5, min(1.4 * needed, 5_000_000), 13).round().astype(int).clip(min=1).tolist()
figure, axes = new_figure("The planned share of mutations found, and that of simulated experiments, by depth.")
axes.plot(curve, [100 * plan.detection_curve(depth)(vaf) for depth in curve], color=BLUE, label="planned")
axes.scatter(tried, 100 * np.array(found), color=VERMILION, zorder=3, label=f"found, of {30 * repeats} mutations")
axes.axhline(95, color=INK, linewidth=0.7, linestyle=":", label="95%")
axes.set(xlabel="Depth (reads)", ylabel=f"Mutations at {100 * vaf:g}% found (%)", ylim=(0, 103), xlim=(0, None))
axes.xaxis.set_major_formatter("{x:,.0f}")
axes.legend(loc="lower right")
show(figure, simulated=True)

# %% [markdown]
# The experiments tend to beat the plan at low depth. The plan assumes a run with hardly any mutations; these runs
# have 30, and lowvaf, having seen some, is readier to believe the next.
#
# A plan is as good as its error rate. Depth here is what is left after duplicates and poor reads are dropped, and
# some amplicons will get half of the mean, so order more than this.
#
# ## Exercises
#
# 1. You know the mutation from the patient's tumour, and need test only that one site. How much depth does that save?
# 2. The tube holds only 5 ng. What is the detection limit at 20,000x, and at 2,000,000x? What if you had 50 ng?
# 3. You have only 3 patients, at 20,000x. What would you gain by sequencing 21 more samples beside them? And by
#    spending the same reads on the 3, at 160,000x?
#
# ## Answers
#
# **1.** A known variant is tested at p < 0.01, with no penalty for searching. The price: one test in a hundred may be
# positive in a sample without the mutation.

# %%
known = Plan(error_rate=error_rate, samples=samples, known=True).depth_needed(vaf)
print(f"Discovery: {needed:,}x. A known variant: {known:,}x.")

# %% [markdown]
# **2.** With 5 ng, molecules are the limit, and a hundred times the reads gain little. More DNA gains more.

# %%
pd.DataFrame(
    {
        f"{depth:,}x": {
            f"{ng} ng": f"{Plan(error_rate=error_rate, samples=samples, input_ng=ng).detection_limit(depth):.3%}"
            for ng in (5, 50)
        }
        for depth in (20_000, 2_000_000)
    }
)

# %% [markdown]
# **3.** More samples help, since the run then knows its error rates better. At this depth reads are still scarce, so
# more depth helps more.

# %%
for size, depth in ((3, 20_000), (24, 20_000), (3, 160_000)):
    print(f"{size} samples at {depth:,}x: {Plan(error_rate=error_rate, samples=size).detection_limit(depth):.3%}")
