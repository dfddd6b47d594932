# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Lesson 3. Robust fits and borrowed strength
#
# Lesson 2 had 18 healthy donors to learn the error rate from. Most runs have none: every sample is a patient, and any
# of them may carry the mutation. Some runs have only three samples. How can we learn the error rate then?
#
# Two ideas answer that. A **robust** fit ignores the samples that do not belong. **Borrowing strength** lets the
# thousands of other sites help where one site has too little data. **All data here are simulated.**

# %% tags=["parameters"]
seed = 1
error_rate = 2e-4  # Of the one site in the first half.
carrier_vafs = [0.03, 0.004, 0.0008]  # Its carriers, among 40 samples.
few_samples = 3  # The small run of the second half.
run_sizes = [2, 3, 6, 12, 24, 48]  # Samples in the runs of the last section.

# %%
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from lowvaf.toolkit import (
    BLUE,
    GREY,
    INK,
    METHOD_COLOURS,
    VERMILION,
    ModelOptions,
    Simulation,
    Sites,
    make_model,
    new_figure,
    robust_regression,
    show,
    simulate_sites,
)

# %% [markdown]
# ## A strong carrier hides the weak ones
#
# One site, 40 samples. Errors grow in step with depth, so the samples without the mutation lie along a line whose
# slope is the error rate. The obvious estimate of that slope is to pool all the reads.

# %%
rng = np.random.default_rng(seed)
depth = rng.integers(15_000, 45_000, size=40)


def one_site(vafs: list) -> tuple[np.ndarray, np.ndarray]:
    vaf = np.zeros(len(depth))
    vaf[: len(vafs)] = vafs
    return rng.binomial(depth, error_rate + vaf), vaf > 0


alt, carrier = one_site(carrier_vafs)
pooled_rate = alt.sum() / depth.sum()
print(f"True error rate: {error_rate:.2e}. Pooled estimate: {pooled_rate:.2e}.")

# %% [markdown]
# The carriers' reads went into the pool, so the estimate is too high, and a faint carrier can look ordinary beside it.
#
# ## A robust fit, by hand
#
# Delhomme et al. (2020) let each sample's say depend on how well it fits. Measure its distance from the line in
# standard deviations, $r = (y - \mu) / \sqrt{\mu}$, where $\mu$ is its expected count. Then give it Tukey's weight,
#
# $$w = \left(1 - (r/5)^2\right)^2 \text{ if } |r| < 5, \text{ and otherwise } 0 .$$
#
# Start from the median, pool the reads with these weights, and repeat until the line stays put.


# %%
def tukey_weight(distance: np.ndarray) -> np.ndarray:
    return np.maximum(1 - (distance / 5) ** 2, 0) ** 2


def robust_rate(alt: np.ndarray) -> tuple[float, np.ndarray]:
    rate = max(np.median(alt / depth), 0.5 / depth.sum())
    for _ in range(20):
        expected = rate * depth
        weight = tukey_weight((alt - expected) / np.sqrt(expected))
        rate = max((weight * alt).sum() / (weight * depth).sum(), 0.5 / depth.sum())
    return rate, weight


rate, weight = robust_rate(alt)
library_rate = robust_regression(alt[None], depth[None])[0].item()
print(f"Robust estimate by hand: {rate:.2e}; by lowvaf: {library_rate:.2e}.")

# %%
figure, (left, right) = new_figure(
    "The pooled line is pulled up by carriers; the robust line is not.", 1, 2, height=3.4
)
ends = np.array([depth.min(), depth.max()])
left.plot(ends, pooled_rate * ends, color=INK, linestyle="--", label="pooled")
left.plot(ends, rate * ends, color=BLUE, label="robust")
left.scatter(depth[~carrier], alt[~carrier], color=GREY, s=14)
left.scatter(depth[carrier], alt[carrier], color=VERMILION, label="carriers")
left.set(xlabel="Depth (reads)", ylabel="Reads with the change", yscale="symlog", ylim=(0, 3 * alt.max()))
left.yaxis.set_major_formatter("{x:,.0f}")
left.xaxis.set_major_formatter("{x:,.0f}")
left.locator_params(axis="x", nbins=5)
figure.legend(loc="outside right center")
distance = np.minimum((alt - rate * depth) / np.sqrt(rate * depth), 8)
right.plot(np.linspace(-6, 8, 200), tukey_weight(np.linspace(-6, 8, 200)), color=BLUE)
right.scatter(distance, weight, color=np.where(carrier, VERMILION, GREY), s=np.where(carrier, 36, 14), zorder=3)
right.set(xlabel="Distance from the line (SD; 8 or more drawn at 8)", ylabel="Weight")
show(figure, simulated=True)

# %% [markdown]
# The carriers have weight 0, so the line runs through the errors. This is lowvaf's method `needlestack`. The full
# version also fits the dispersion $\sigma$ and corrects a small bias of the weights, hence any slight difference.
#
# A robust fit sides with the majority. What if the site is a hotspot, and the majority carry the mutation?

# %%
shares = np.arange(0, 33) / 40
estimates = {"pooled": [], "robust, by hand": []}
for share in shares:
    hotspot, _ = one_site([0.003] * round(40 * share))
    estimates["pooled"].append(hotspot.sum() / depth.sum())
    estimates["robust, by hand"].append(robust_rate(hotspot)[0])

figure, axes = new_figure("The robust estimate holds until about half of the samples are carriers.")
axes.plot(100 * shares, np.array(estimates["pooled"]) / error_rate, "--", color=INK, label="pooled")
axes.plot(100 * shares, np.array(estimates["robust, by hand"]) / error_rate, color=BLUE, label="robust, by hand")
axes.set(xlabel="Samples that carry the mutation at 0.3% (%)", ylabel="Estimated / true error rate", ylim=(0, None))
axes.legend()
show(figure, simulated=True)

# %% [markdown]
# At about half, the fit changes sides and takes the mutation for the error. One site alone cannot tell the two apart.
# The other sites can help: they show what errors are usually like.
#
# ## Borrowing strength
#
# Now a small run without mutations, 5,000 reads deep. Most sites have only a few error reads in all, and many have
# none. Is the error rate of those zero? To see the true rates, we cheat: we simulate the same panel again, very deep.


# %%
def wild_type(samples: int, depth: int) -> Sites:
    errors = {"indel_rate": 0, "library_spread": 0}
    return simulate_sites(Simulation(seed=seed, samples=samples, depth=depth, errors=errors))[0]


small, deep = wild_type(few_samples, 5_000), wild_type(20, 5_000_000)
true_rate = deep.alt_total.sum(axis=1) / deep.depth_total.sum(axis=1)
panel = pd.DataFrame({"errors": small.alt_total.sum(axis=1), "reads": small.depth_total.sum(axis=1)})
panel["change"] = small.table["ref"] + ">" + small.table["alt"]
panel["alone"] = panel["errors"] / panel["reads"]
print(f"{np.mean(panel['errors'] == 0):.0%} of the sites show no error at all.")

# %% [markdown]
# Before looking at a site, we already know what sites with the same change are like: their mean rate $\bar e$, and how
# much they differ. That knowledge is worth some number $k$ of error reads. Add it to the site's own $m$ errors in $M$
# reads, as if it were one more sample:
#
# $$\text{rate} = \frac{m + k}{M + k / \bar e}, \qquad k = \frac{\bar e^2}{\text{variance of the true rates}} .$$
#
# The rates that we see vary more than the true ones, by the luck of counting, $\bar e / M$; we take that off. A site
# with many reads keeps its own rate. One with few is pulled toward its kind. This is called **shrinkage**.

# %%
of_its_kind = panel.groupby("change")["alone"]
mean = of_its_kind.transform("mean")
variance = (of_its_kind.transform("var") - mean / panel["reads"]).clip(lower=0.05 * mean**2)
k = mean**2 / variance
panel["shrunk"] = (panel["errors"] + k) / (panel["reads"] + k / mean)

model = make_model(ModelOptions(method="hierarchical"))
panel["lowvaf"] = model.fit(small, model.learn(small)).error_rate.mean(axis=1)

titles = {"alone": "Each site alone", "shrunk": "Shrunk, by hand", "lowvaf": "lowvaf's default method"}
figure, row = new_figure("Estimated against true error rates: shrinkage removes the zeros.", 1, 3, sharey=True)
for axes, (column, title) in zip(row, titles.items(), strict=True):
    axes.scatter(true_rate, panel[column], s=4, color=BLUE, alpha=0.3)
    axes.plot([2e-6, 3e-3], [2e-6, 3e-3], color=INK, linewidth=0.7)
    axes.set(title=title, xlabel="True error rate", xscale="log")
    axes.set_yscale("symlog", linthresh=1e-5, linscale=0.5)
    within = np.mean((panel[column] > true_rate / 2) & (panel[column] < 2 * true_rate))
    print(f"{title}: {within:.0%} of the sites are within twofold of the truth.")
row[0].set(ylabel="Estimated error rate", ylim=(-2e-6, None))
show(figure, simulated=True)

# %% [markdown]
# The row of zeros is gone. That matters, because against an error rate of zero a single read is a mutation.
#
# lowvaf's default method, `hierarchical`, joins both ideas. Likely carriers lose their weight, each strand is shrunk
# toward its site and each site toward its kind, and each library gets factors of its own, learnt from all its sites.
#
# ## What it buys
#
# Runs of different sizes, 10,000 reads deep, each with 40 mutations at 0.15% and one oxidised library. Every method
# uses its own default threshold. `needlestack` needs 10 samples.


# %%
def contest(samples: int, carriers: int = 1, count: int = 40) -> Iterator[dict]:
    mutations = {"count": count, "vaf": 0.0015, "carriers": carriers}
    errors = {"indel_rate": 0, "oxidised": ["sample01"]}
    simulation = Simulation(seed=seed, samples=samples, targets=6, errors=errors, random_variants=[mutations])
    sites, true_vaf = simulate_sites(simulation)
    for method in ("hierarchical", "needlestack", "backtrack"):
        model = make_model(ModelOptions(method=method))
        if samples >= model.min_samples:
            called = model.fit(sites, model.learn(sites)).qval >= model.min_qval
            found, false = round(100 * called[true_vaf > 0].mean()), called[true_vaf == 0].sum()
            yield {"samples": samples, "method": method, "found (%)": found, "false calls": false}


results = pd.DataFrame([result for samples in run_sizes for result in contest(samples)])

figure, (left, right) = new_figure("Mutations found and false calls of three methods, by the size of the run.", 1, 2)
for method, rows in results.groupby("method"):
    left.plot(rows["samples"], rows["found (%)"], "o-", color=METHOD_COLOURS[method], label=method)
    right.plot(rows["samples"], rows["false calls"], "o-", color=METHOD_COLOURS[method])
for axes in (left, right):
    axes.set(xlabel="Samples in the run", xscale="log")
    axes.set_xticks(run_sizes, run_sizes)
    axes.minorticks_off()
left.set(ylabel="Mutations found (%)", ylim=(0, 105))
right.locator_params(axis="y", integer=True)
right.set(ylabel="False calls", ylim=(-0.3, max(5, 1.1 * results["false calls"].max())))
figure.legend(loc="outside right center")
show(figure, simulated=True)

# %% [markdown]
# More samples help up to a dozen or so; with 40 mutations, differences of ten points are within luck. The methods
# that fit each site alone take some of the oxidised library's damage for mutations.
#
# Take this as a picture of the ideas. The simulator and the default method were built on the same beliefs about
# errors, which flatters the method; the manual has results on real reads.
#
# ## Exercises
#
# 1. With lesson 2's binomial, what p-value does the faintest carrier of the first site get against the pooled rate,
#    and against the robust one?
# 2. A site shows no errors in 15,000 reads. Its kind has a mean rate of 2 in 10,000, and $k = 1.5$. What is its shrunk
#    rate? And after no errors in 1,500,000 reads?
# 3. Make each mutation a hotspot that 10 of 24 samples carry, with `contest(24, carriers=10, count=8)`. Which methods
#    cope?
#
# ## Answers
#
# **1.** Against the pooled rate it could never be called. Against the robust rate it is beyond doubt.

# %%
faintest = np.argmin(carrier_vafs)
for name, estimate in (("pooled", pooled_rate), ("robust", rate)):
    print(f"Against the {name} rate: p = {stats.binom.sf(alt[faintest] - 1, depth[faintest], estimate):.1e}")

# %% [markdown]
# **2.** A third of its kind's rate, and then a two-hundredth. The more data a site has, the less it borrows.

# %%
for reads in (15_000, 1_500_000):
    print(f"No errors in {reads:,} reads: {(0 + 1.5) / (reads + 1.5 / 2e-4):.1e}")

# %% [markdown]
# **3.** `backtrack` pools the carriers with the rest. `needlestack` takes so many faint carriers for dispersion.
# `hierarchical` knows from the other sites that errors do not scatter so widely.

# %%
pd.DataFrame(contest(24, carriers=10, count=8))
