# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Lesson 2. One site by hand: binomial, beta-binomial, negative binomial
#
# Rabadan et al. (2018) sequenced one base of the gene SF3B1 about 620,000 reads deep, in 18 healthy donors and in a
# patient with leukaemia. Every donor shows the cancer mutation K700E in some reads, by error. One of them shows
# it in 94 reads, where the others would lead you to expect 66. Should that donor worry?
#
# We work out the answer by hand, in three steps, and check each against lowvaf. **These counts are real**: they are
# Table 1 of the paper.

# %% tags=["parameters"]
tested = "control04"  # The sample under test. Try control07, or control01.
small_pool = 40_000  # Reads in a much smaller set of controls, for comparison.

# %%
from io import StringIO
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from lowvaf.toolkit import BLUE, GREEN, GREY, INK, VERMILION, benjamini_hochberg, log_pool_tail, new_figure, show

# %%
TABLE_1 = """
sample     alt_count   depth printed_p
control01         64  711703     0.948
control02         62  642586     0.845
control03         74  717154     0.702
control04         94  630510   0.00295
control05         56  505857     0.468
control06         61  509147     0.249
control07         88  699082     0.112
control08         75  749932     0.791
control09         62  657036     0.884
control10         56  581178     0.834
control11         81  731934     0.475
control12         70  636485     0.493
control13         40  452271     0.915
control14         59  511932     0.351
control15         46  518211     0.927
control16         80  714670     0.435
control17         85  736865     0.333
control18         74  691495     0.587
CLL           281058  630750       0.0
CLL_1:1000      2678  440301       0.0
"""
table = pd.read_csv(StringIO(TABLE_1), sep=r"\s+", index_col="sample")
table["control"] = table.index.str.startswith("control")

# %%
donors = table[table["control"]]
others = donors.drop(tested, errors="ignore")

y, n = table[["alt_count", "depth"]].loc[tested]  # The tested sample: y reads with the change, of n.
m, M = others["alt_count"].sum(), others["depth"].sum()  # The pool of the others: m of M.
print(f"{tested}: {y} of {n:,}. The others: {m:,} of {M:,}, or {1e4 * m / M:.2f} in 10,000. Expected: {n * m / M:.1f}.")

figure, axes = new_figure("Reads with the change against depth in 18 healthy donors.")
axes.axline((0, 0), slope=m / M, color=INK, linewidth=0.7, label="the others' error rate")
axes.scatter(others["depth"], others["alt_count"], color=GREY, label="other donors")
axes.scatter(n, y, color=VERMILION, label=tested)
axes.set(xlabel="Depth (reads)", ylabel="Reads with the change", title="Table 1 of Rabadan et al. (2018)")
axes.set(xlim=(0, None), ylim=(0, None))
axes.xaxis.set_major_formatter("{x:,.0f}")
axes.legend()
show(figure, simulated=False)

# %% [markdown]
# ## Step 1. The binomial: we know the error rate
#
# Suppose that every read is wrong with the same chance $e = m / M$, like a very lopsided coin. The number of wrong
# reads among $n$ then follows the **binomial** distribution.
#
# The **p-value** is the chance that errors alone give as many reads as we saw, *or more*: $P(Y \ge y)$. scipy's
# `sf(k)` is $P(Y > k)$, so we ask it about $y - 1$. Forgetting that is a classic slip.

# %%
binomial = stats.binom(n, m / M)
print(f"Binomial p-value: {binomial.sf(y - 1):.5f}")

counts = np.arange(30, 121)
figure, axes = new_figure("The binomial distribution of error reads, with the tail at and beyond the observed count.")
axes.bar(counts, binomial.pmf(counts), color=np.where(counts >= y, VERMILION, GREY))
axes.axvline(y - 0.5, color=VERMILION, linewidth=0.7, label=f"{y} or more: the p-value")
axes.set(xlabel=f"Error reads among {n:,}", ylabel="Probability")
axes.legend()
show(figure, simulated=False)

# %% [markdown]
# ## Step 2. The beta-binomial: we only estimated it
#
# We do not know $e$. We counted $m$ errors in $M$ reads, and a slightly higher or lower rate could have given the
# same count. The rates that remain plausible form a **beta** distribution, $\mathrm{Beta}(1 + m,\ 1 + M - m)$.
#
# So play the game in two moves: draw a plausible rate, then draw the errors at that rate. The outcome is called the
# **beta-binomial**, and it is equation 1 of the paper. You can check the formula by playing a million times.

# %%
rng = np.random.default_rng(1)
plausible_rates = rng.beta(1 + m, 1 + M - m, size=1_000_000)
errors = rng.binomial(n, plausible_rates)

beta_binomial = stats.betabinom(n, 1 + m, 1 + M - m)
print(f"By playing: {np.mean(errors >= y):.5f}. By the formula: {beta_binomial.sf(y - 1):.5f}.")

# %% [markdown]
# We admitted to some doubt, so the distribution is a little wider than the binomial, and an unusual count is a little
# less surprising: a small p-value grows, and one near 1 shrinks. With 17 deep controls the doubt is small. See what
# happens with a small pool that has about the same error rate.

# %%
pools = {"all the other donors": (m, M, BLUE), "a small pool": (round(small_pool * m / M), small_pool, VERMILION)}
rates, counts = np.linspace(0, 4e-4, 500), np.arange(251)

figure, (left, right) = new_figure("A small pool leaves the error rate, and so the error count, uncertain.", 1, 2)
for name, (wrong, reads, colour) in pools.items():
    plausibility = stats.beta.pdf(rates, 1 + wrong, 1 + reads - wrong)
    left.plot(1e4 * rates, plausibility / plausibility.max(), color=colour, label=f"{wrong:,} of {reads:,}")
    right.plot(counts, stats.betabinom.pmf(counts, n, 1 + wrong, 1 + reads - wrong), color=colour, label=name)
    print(f"Against {name}: p = {stats.betabinom.sf(y - 1, n, 1 + wrong, 1 + reads - wrong):.5f}")
right.axvline(y, color=INK, linewidth=0.7, label=tested)
left.set(xlabel="Error rate (in 10,000)", ylabel="Plausibility", title="What the pool says of the rate")
right.set(xlabel=f"Error reads among {n:,}", ylabel="Probability", title="What errors could then give")
left.legend()
right.legend()
show(figure, simulated=False)

# %% [markdown]
# With few controls, errors could give a wide range of counts, so none surprises much. The test grows less
# sensitive, not less right.
#
# ## Step 3. The negative binomial: the same, more simply
#
# When errors are rare, the beta-binomial is all but equal to the **negative binomial** (equation 2 of the paper).
# That one is easy to think with, since its variance is
#
# $$\text{variance} = \mu + \sigma \mu^2 .$$
#
# Here $\mu$ is the expected count. The first term is the luck of counting. The second is doubt about the rate, and
# the **dispersion** $\sigma$ measures it: $\sqrt{\sigma}$ is the rate's relative uncertainty. For a pool with $m$
# errors, $\sigma = 1 / (1 + m)$.


# %%
def negative_binomial(mean: float, sigma: float) -> Any:
    return stats.nbinom(1 / sigma, 1 / (1 + sigma * mean))


by_hand = [beta_binomial.sf(y - 1), negative_binomial(n * (1 + m) / M, 1 / (1 + m)).sf(y - 1)]
by_lowvaf = [np.exp(log_pool_tail(y, n, m, M, form)).item() for form in ("beta_binomial", "negative_binomial")]
print(f"Beta-binomial by hand: {by_hand[0]:.7f}; by lowvaf: {by_lowvaf[0]:.7f}")
print(f"Negative binomial by hand: {by_hand[1]:.7f}; by lowvaf: {by_lowvaf[1]:.7f}")

# %% [markdown]
# ## The whole table
#
# This is lowvaf's method `backtrack`: each sample against the pool of the other controls. Two things remain.
#
# - We made 20 tests, so a small p-value is 20 times as easy to come by. The Benjamini-Hochberg correction turns
#   p-values into **q-values**, which allow for that.
# - lowvaf reports **qval** $= -10 \log_{10} q$, the scale of base qualities: 20 is one in 100, 50 is one in 100,000.
#   It works in logarithms throughout, since the patient's p-value is too small for a computer's ordinary numbers.

# %%
pool_errors = donors["alt_count"].sum() - table["alt_count"] * table["control"]
pool_depth = donors["depth"].sum() - table["depth"] * table["control"]
log_p = log_pool_tail(table["alt_count"], table["depth"], pool_errors, pool_depth)
log_q = benjamini_hochberg(log_p[None], len(table))[0]
scores = table[["alt_count", "depth"]].assign(
    p=np.exp(log_p).round(5), printed_p=table["printed_p"], qval=np.clip(-10 * log_q / np.log(10), 0, 1000).round(1)
)
scores.sort_values("p").head(8)

# %% [markdown]
# The patient (`CLL`) is beyond doubt, even diluted 1:1000; qval stops at 1000. Our p-values differ somewhat from the
# printed ones, which cannot be had from the printed rows alone, but they rank the samples nearly alike.
#
# And control04? Its p-value is about 0.001, and its q-value is under 1%, as in the paper. But that is a qval of
# 21, far under the 50 that `backtrack` asks for a call. Exercises 1 and 2 show why we ask for so much.
#
# ## Exercises
#
# 1. A panel of 2,000 bases has 6,000 sites. In 24 healthy samples, how many tests reach p < 0.001 by luck?
# 2. We assumed that all libraries share one error rate. Suppose that it varies by 10% from one to the next, so that
#    $\sigma = 0.1^2$. What becomes of the tested sample's p-value?
# 3. How many reads would the tested sample need for p < 0.00001, with and without that variation? And at a hundred
#    times the depth?
#
# ## Answers
#
# **1.** Up to one in a thousand of them. A result like control04's would turn up in every sample, several times over.

# %%
print(f"{6000 * 24:,} tests give up to {6000 * 24 * 0.001:.0f} such results.")

# %% [markdown]
# **2.** The two doubts add up. An ordinary count's p-value changes little, but the further out a count lies, the more
# its p-value grows. That of control04 grows eightfold, and among 18 donors it is then no great surprise. The far tail
# is where a model's assumptions matter most, so lowvaf's default method measures $\sigma$ from the run.

# %%
sigmas = {"one rate for all": 1 / (1 + m), "libraries vary by 10%": 1 / (1 + m) + 0.1**2}
counts = np.arange(50, 141)

figure, axes = new_figure("The p-value of each count falls more slowly when libraries vary.")
for (name, sigma), colour in zip(sigmas.items(), (BLUE, GREEN), strict=True):
    distribution = negative_binomial(n * m / M, sigma)
    axes.plot(counts, distribution.sf(counts - 1), color=colour, label=name)
    print(f"{name}: p = {distribution.sf(y - 1):.4f}")
axes.axvline(y, color=INK, linewidth=0.7, label=tested)
axes.set(xlabel=f"Reads with the change among {n:,}", ylabel="p-value", yscale="log")
axes.legend()
show(figure, simulated=False)

# %% [markdown]
# **3.** `isf` turns a p-value back into a count. With one rate for all, more depth brings the threshold ever closer
# to the error rate. When libraries vary it stalls about half as high again. Lesson 4 builds on this.

# %%
rows = []
for reads in (n, 100 * n):
    for name, sigma in sigmas.items():
        needed = int(negative_binomial(reads * m / M, sigma).isf(1e-5)) + 1
        rows.append((f"{reads:,}", name, needed, round(needed / (reads * m / M), 2)))
pd.DataFrame(rows, columns=["depth", "assumption", "reads needed", "times the error rate"])
