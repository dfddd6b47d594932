# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Lesson 6. Following a patient
#
# A patient's tumour was sequenced, so you know its mutations. After treatment, no single one can be called in the
# plasma. Is the cancer gone?
#
# You need not know *which* mutation is there, only whether *any* are. This lesson adds them up by hand, sees what can
# go wrong, and checks the result against lowvaf. **All data here are simulated.**

# %% tags=["parameters"]
seed = 1
variants = 60  # On the patient's list. Try 10, or 200.
course = {0: 0.01, 30: 0.0005, 90: 0, 180: 0.0001, 270: 0.003}  # Their mean allele fraction on each day.
blood_clone = 0.01  # One more variant on the list comes from the patient's blood cells. Try 0.

# %%
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml
from scipy import stats

import lowvaf
from lowvaf.toolkit import BLUE, GREY, INK, VERMILION, new_figure, show, sites_from_counts

# %% [markdown]
# ## A run with one patient in it
#
# We simulate the patient's visits and ten healthy donors, about 10,000 reads deep. The sample sheet gives each visit a
# `patient`, a `day` and the file of `tracked_variants`.

# %%
patient = {"name": "patient", "variants": variants, "course": course, "blood_clone": blood_clone}
simulate = {"seed": seed, "samples": 0, "controls": 10, "targets": 1 + variants // 20, "patients": [patient]}
folder = TemporaryDirectory()
(parameter_file := Path(folder.name, "lesson.yaml")).write_text(yaml.safe_dump({"simulate": simulate}))
run = lowvaf.Run.from_file(parameter_file, out=Path(folder.name, "results"), workers=1)

sites = sites_from_counts(run.counts().load())
listed = pd.read_csv(run.inputs.tracked["patient"].path, sep="\t")
rows = sites.table.reset_index().merge(listed)["index"]
alt, depth = (pd.DataFrame(counts[rows], columns=sites.samples) for counts in (sites.alt_total, sites.depth_total))
visits = [f"patient_day{day}" for day in course]
print(f"{len(rows)} variants in {len(visits)} visits make {len(rows) * len(visits)} rows, and no answer.")

# %% [markdown]
# ## Add them up
#
# The donors show each site's error rate. We add half an error to each, since a site with none is not perfect. Here is
# the visit with the least disease above zero: each dot is one variant.

# %%
donors = run.samples.index[run.samples["control"]]
error_rate = (alt[donors].sum(axis=1) + 0.5) / depth[donors].sum(axis=1)
expected = depth.mul(error_rate, axis=0)
faint = f"patient_day{min((day for day in course if course[day] > 0), key=course.get)}"

figure, axes = new_figure("Reads with the variant against expected errors, at the faintest visit.", height=3.4)
axes.plot(*2 * [np.linspace(0, expected[faint].max(), 100)], color=INK, linewidth=0.7, label="errors alone")
axes.scatter(expected[faint], alt[faint], s=14, color=BLUE, label="a listed variant")
axes.set(xlabel="Expected errors", ylabel="Reads with the variant", xscale="symlog", yscale="symlog", title=faint)
axes.xaxis.set_major_formatter("{x:g}")
axes.yaxis.set_major_formatter("{x:g}")
axes.legend()
show(figure, simulated=True)

# %% [markdown]
# A read or two too many at one site means nothing. The same at most of the sites means a lot. A sum of Poisson counts
# is a Poisson count, so the simplest test compares the two sums.

# %%
sums = pd.DataFrame({"true fraction": course.values(), "reads": alt[visits].sum(), "errors": expected[visits].sum()})
sums["p, all variants"] = stats.poisson.sf(sums["reads"] - 1, sums["errors"])
sums.round({"errors": 1})

# %% [markdown]
# ## One site must not make a positive
#
# Look at any day on which the true fraction is 0. A variant of the blood adds its reads there too, and one is often
# enough for a false positive. Blood cells gather mutations with age, and some reach the tumour's biopsy, and so
# the list. They stay whatever the tumour does. A tumour moves all its variants together, so take
# the strongest site away and test again.

# %%
strongest = (alt - expected)[visits].idxmax()
rest = pd.DataFrame({visit: alt.index != strongest[visit] for visit in visits})
sums["p, without the strongest"] = stats.poisson.sf((alt[visits] * rest).sum() - 1, (expected[visits] * rest).sum())

figure, axes = new_figure("Each listed variant's allele fraction by day; a blood clone's stays level.")
axes.plot(list(course), (alt / depth)[visits].T, color=GREY, linewidth=0.5)
axes.plot(list(course), (alt / depth).loc[strongest[sums["true fraction"].idxmin()], visits], color=VERMILION)
axes.set_yscale("symlog", linthresh=1e-4)
axes.set(
    xlabel="Day", ylabel="Allele fraction", title="In red: the strongest variant at the lowest visit", ylim=(0, None)
)
show(figure, simulated=True)
sums.round({"errors": 1})

# %% [markdown]
# ## A read at a clean site counts for more
#
# The plain sum lets the noisy sites drown the clean ones. If a site expects $m$ errors, and disease at a fraction $f$
# would add $f n$ reads to them, then each read there multiplies the odds of disease by $1 + f n / m$. Weighing each
# read by the log of that gives the **likelihood ratio**, which no other test beats. lowvaf does this, for each strand
# apart. It learns the errors from everybody but the patient, and leaves out any site that stands far above the rest.

# %%
residual = run.table("residual").set_index("sample")
found = residual["status"] == "detected"
days = np.array(list(course))

figure, axes = new_figure("The pooled fraction by day, with negatives drawn at their detection limits.")
axes.vlines(days[found], residual["vaf_low"][found], residual["vaf_high"][found], color=BLUE)
axes.plot(days[found], residual["vaf"][found], "o", color=BLUE, label="detected, with its 95% interval")
axes.plot(days[~found], residual["lod"][~found], "v", color=GREY, label="not detected, drawn at its limit")
axes.plot(days, [vaf or np.nan for vaf in course.values()], "x", color=VERMILION, label="the truth")
axes.set(xlabel="Day", ylabel="Mean allele fraction", yscale="log")
figure.legend(loc="outside right center")
show(figure, simulated=True)

print(f"Detected on days: {', '.join(map(str, days[found]))}.")
print(f"Limit of the list: {residual['lod'].median():.1e}; of a new variant: {run.quality()['lod'].median():.1e}.")
residual[["status", "vaf", "p_value", "lod", "far_above_the_rest", "others_tested", "others_detected"]]

# %% [markdown]
# *Not detected* is no cure: it says that the fraction is probably under the limit. And the last two columns check the
# test itself. The same list was tried on every other sample of the run, and it should find nothing there.
#
# ## Exercises
#
# 1. A tube holds 10 ng, or 3,000 genomes. With no errors at all, how faint a fraction could one variant show? And
#    2,000 variants?
# 2. Where errors are the limit, how much does the limit fall for four times as many variants?
# 3. Two variants lie 30 bases apart on the same chromosome, each with an error rate of 1 in 10,000. What does one read
#    with both tell you?
#
# ## Answers
#
# **1.** It takes 3 mutant molecules on average to have one 95% of the time. Each variant is another draw from the same
# tube, so a long list finds less than one tumour genome.

# %%
print(f"One variant: {3 / 3000:.1e}. 2,000 variants: {3 / 3000 / 2000:.1e}.")

# %% [markdown]
# **2.** By about half. The signal grows fourfold, and the errors' standard deviation twofold. Where errors are so rare
# that hardly any is expected, it falls nearly fourfold.
#
# **3.** Independent errors would give such a read once in a hundred million, so it is worth about two reads at clean
# sites, even where each site alone is noisy. Errors gather on poor reads, so lowvaf allows for ten times as many. It
# counts such reads apart, under `phased_count`.
