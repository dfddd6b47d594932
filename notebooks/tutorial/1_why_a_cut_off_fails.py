# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Lesson 1. Why a fixed cut-off fails
#
# You sequenced a patient's plasma 20,000 reads deep. At one position, 0.1% of the reads show a T where the
# reference has a C. Is that the tumour, or the machine?
#
# The usual answer is a rule such as "call everything above 0.5%". This lesson tries every such rule on a run where
# we know the truth, sees why none is good, and finds something better. **The run is simulated**, which is how we
# know the truth.
#
# You need a little Python. Run the cells from the top; then change the numbers in the next cell and run them again.

# %% tags=["parameters"]
seed = 1
depth = 20_000  # Reads that cover each position.
site_spread = 1.0  # How much the error rate differs between sites. At 0, only the kind of change matters.

# %%
import numpy as np
import pandas as pd

from lowvaf.toolkit import (
    BLUE,
    GREY,
    INK,
    VERMILION,
    ModelOptions,
    Simulation,
    Sites,
    make_model,
    new_figure,
    show,
    simulate_sites,
)

# %% [markdown]
# ## A run with known truth
#
# We simulate 24 samples over 600 bases and plant 60 mutations, each in one sample, at between 0.05% and 1%.
#
# Three words come up all the time:
#
# - A **site** is one position and one change, such as C>T at position 2,050. Each position has three.
# - The **depth** is the number of reads that cover it.
# - The **allele fraction** (`vaf`) is the share of those reads that show the change.


# %%
def simulated_run(depth: int, oxidised: tuple | list = ()) -> tuple[Sites, np.ndarray]:
    errors = {"site_spread": site_spread, "indel_rate": 0, "oxidised": list(oxidised)}
    mutations = {"count": 60, "vaf": (0.0005, 0.01)}
    return simulate_sites(Simulation(seed=seed, samples=24, depth=depth, errors=errors, random_variants=[mutations]))


sites, true_vaf = simulated_run(depth)
vaf = sites.alt_total / sites.depth_total  # A row for each site, a column for each sample.
planted = true_vaf > 0
print(f"{len(sites):,} sites x {len(sites.samples)} samples = {vaf.size:,} tests, with {planted.sum()} mutations.")

# %% [markdown]
# Here is the sample with the most mutations. Every dot is a site; the rows at the bottom are 1, 2 and 3 reads.
# Without the colours, could you pick out the mutations?

# %%
patient = planted.sum(axis=0).argmax()
real = planted[:, patient]
along = np.arange(len(sites)) / 3

figure, axes = new_figure("Allele fractions along the panel in one sample, with its mutations marked.")
axes.scatter(along[~real], 100 * vaf[~real, patient], s=6, color=GREY, label="error")
axes.scatter(along[real], 100 * vaf[real, patient], s=30, color=VERMILION, label="planted mutation")
axes.set(xlabel="Position in the panel (bases)", ylabel="Allele fraction (%)", yscale="log")
axes.yaxis.set_major_formatter("{x:g}")
figure.legend(loc="outside right center")
show(figure, simulated=True)

highest_error = vaf[~real, patient].max()
hidden = (vaf[real, patient] <= highest_error).sum()
print(f"Errors reach {highest_error:.2%}, and {hidden} of this sample's {real.sum()} mutations are no higher.")

# %% [markdown]
# The errors are no thin line at the bottom. The more the sites differ, the higher the worst of them reach, and the
# more mutations lie among them.
#
# ## Try every cut-off
#
# A rule can go wrong in two ways: it calls an error, or it misses a mutation. Count both.


# %%
def mistakes(called: np.ndarray, planted: np.ndarray) -> dict:
    return {"false calls": int((called & ~planted).sum()), "missed": int((~called & planted).sum())}


pd.DataFrame({f"{cut_off:.2%}": mistakes(vaf >= cut_off, planted) for cut_off in (0.0005, 0.001, 0.002, 0.005, 0.01)})

# %%
cut_offs = np.geomspace(0.0003, 0.02, 100)
by_cut_off = pd.DataFrame([mistakes(vaf >= cut_off, planted) for cut_off in cut_offs], index=cut_offs)

figure, axes = new_figure("False calls fall and missed mutations rise with the cut-off.")
axes.plot(100 * cut_offs, by_cut_off["false calls"], color=VERMILION, label="false calls")
axes.plot(100 * cut_offs, by_cut_off["missed"], color=BLUE, label="mutations missed, of 60")
axes.set(xlabel="Cut-off (allele fraction, %)", ylabel="Mistakes", xscale="log", yscale="symlog", ylim=(0, None))
axes.set_xticks([0.03, 0.1, 0.2, 0.5, 1, 2])
axes.xaxis.set_major_formatter("{x:g}")
axes.yaxis.set_major_formatter("{x:,.0f}")
axes.legend()
show(figure, simulated=True)

clean = vaf[~planted].max()
print(f"For no false call the cut-off must be over {clean:.2%}, which misses {(vaf[planted] <= clean).sum()} of 60.")

# %% [markdown]
# One line falls only as the other rises. To be rid of the false calls, the cut-off must clear the highest error of the
# whole run, and then it is higher than the quiet sites need.
#
# ## Errors repeat; mutations do not
#
# An error rate depends on the bases around the site, on the polymerase and on the sequencer. All of those are the
# same for every sample of a run. So plot our patient against another sample, site by site.

# %%
other = planted.sum(axis=0).argmin()

figure, axes = new_figure("Two samples agree at error sites; a mutation lies far above the diagonal.", height=3.8)
axes.axline((0, 0), slope=1, color=INK, linewidth=0.7, label="the same in both")
axes.scatter(100 * vaf[~real, other], 100 * vaf[~real, patient], s=6, color=GREY, label="error")
axes.scatter(100 * vaf[real, other], 100 * vaf[real, patient], s=30, color=VERMILION, label="the patient's mutation")
axes.set(xlabel="Allele fraction in another sample (%)", ylabel="Allele fraction in the patient (%)")
figure.legend(loc="outside right center")
show(figure, simulated=True)

# %% [markdown]
# The errors gather along the diagonal: a site errs about as often in each sample. Most mutations leave it.
# **The other samples tell us what to expect at each site**, and we have sequenced them already.
#
# Here are two sites with all 24 samples. The left one has the faintest mutation; the right one has none.

# %%
faintest = np.where(planted, true_vaf, 1).min(axis=1).argmin()
noisiest = np.where(planted.any(axis=1), 0, np.median(vaf, axis=1)).argmax()

figure, both = new_figure("A faint mutation at a quiet site, beside a noisy site with none.", 1, 2, sharey=True)
for axes, row, title in zip(both, (faintest, noisiest), ("The faintest mutation", "The noisiest site"), strict=True):
    axes.bar(np.arange(1, 25), 100 * vaf[row], color=np.where(planted[row], VERMILION, GREY))
    axes.set(title=f"{title} ({sites.table['ref'][row]}>{sites.table['alt'][row]})", xlabel="Sample")
both[0].set_ylabel("Allele fraction (%)")
show(figure, simulated=True)

higher = (vaf[noisiest] > vaf[faintest, planted[faintest]].item()).sum()
print(f"{higher} of the 24 bars on the right, which are errors alone, are higher than the mutation.")

# %% [markdown]
# So a bar's height says little until you see the other bars of its own site.
#
# ## A cut-off for each site
#
# Take the median of the samples as the site's error rate, and call a sample that has at least 5 reads and 3 times
# that rate. Delhomme et al. (2020) give this as a rule of thumb for what can be detected; we try it as a caller.
# Beside it we put the best fixed cut-off, chosen with the truth in hand, and lowvaf's default method.


# %%
def compare(sites: Sites, true_vaf: np.ndarray) -> pd.DataFrame:
    vaf, planted = sites.alt_total / sites.depth_total, true_vaf > 0
    best = min(cut_offs, key=lambda cut_off: sum(mistakes(vaf >= cut_off, planted).values()))
    error_rate = np.median(vaf, axis=1, keepdims=True)
    model = make_model(ModelOptions())
    rules = {
        "best fixed cut-off": vaf >= best,
        "5 reads and 3 x the site's median": (sites.alt_total >= 5) & (vaf >= 3 * error_rate),
        "lowvaf": model.fit(sites, model.learn(sites)).qval >= model.min_qval,
    }
    return pd.DataFrame({name: mistakes(called, planted) for name, called in rules.items()}).T


result = compare(sites, true_vaf)
result

# %%
wrong = result.sum(axis=1)
print(f"Mistakes in all: {wrong['best fixed cut-off']} by the best fixed cut-off, {wrong['lowvaf']} by lowvaf.")

# %% [markdown]
# The rule of thumb finds nearly everything, and makes many false calls. Where a site gives one error read on
# average, five will turn up by luck about once in 270 tries, and we made 43,200 tries. Knowing the site's rate is
# half of the job. The other half is to know **how far luck can stray from it**, and that is lesson 2.
#
# ## Exercises
#
# 1. A colleague suggests sequencing fifty times as deep. Which of the three rules will gain?
# 2. One library was oxidised while its DNA was sheared, which turns G into T. Simulate it with
#    `simulated_run(depth, oxidised=["sample05"])`. Where do the rule of thumb's new false calls fall?
# 3. Set `site_spread = 0` at the top and run everything again. Why does the fixed cut-off do better?
#
# ## Answers
#
# **1.** Depth takes away the luck of counting, but lowers no error rate. The rules that know each site are limited by
# luck, so they gain a lot. The fixed cut-off gains only until it meets the noisiest site: any mutation under that
# site's rate stays hidden at every depth.

# %%
compare(*simulated_run(min(50 * depth, 5_000_000)))

# %% [markdown]
# **2.** In that one sample, at G>T and at C>A, which is G>T on the other strand. The other samples cannot warn of a
# fault that only this library has. Its own other sites can, and lowvaf learns from those too (lesson 3).

# %%
damaged, truth = simulated_run(depth, oxidised=["sample05"])
fractions = damaged.alt_total / damaged.depth_total
false = (damaged.alt_total >= 5) & (fractions >= 3 * np.median(fractions, axis=1, keepdims=True)) & (truth == 0)
change = (damaged.table["ref"] + ">" + damaged.table["alt"]).rename("false calls")
by_change = pd.DataFrame(false, columns=damaged.samples).groupby(change).sum()
by_change[["sample04", "sample05", "sample06"]].T

# %%
compare(damaged, truth)

# %% [markdown]
# **3.** No site is then far noisier than the rest of its kind, so a lower cut-off clears them all. Real panels are not
# like that: within one kind of change, the log of the sites' error rates has a standard deviation of 0.5 to 2.
