# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The TP53 dilution series
#
# Figures 2, 3, 4 and 6 of Rabadan et al. (2018), *On statistical modeling of sequencing noise in high depth data to
# assess tumor evolution*. A cell line that is heterozygous for TP53 Y234C (17:7577580 T>C) was diluted seven times in
# healthy DNA, and sequenced to 10,000x, 100,000x and 1,000,000x. The allele fraction is half the dilution.

# %% tags=["parameters"]
name = "rabadan_tp53"
experiment = {"notebook": "rabadan_tp53"}
samples = None
reference = None
targets = None
counts = None
pileup = None
model = None

# %%
import pandas as pd

import lowvaf
from lowvaf.toolkit import show
from reproduction import dilution, stand_ins
from reproduction.findings import Findings, as_table
from reproduction.histograms import error_histograms, rejected
from reproduction.plots_rabadan import detection_figure, error_depth_figure, threshold_figure

run = lowvaf.Run.from_notebook(globals())
settings = run.parameters.experiment
stand_in = stand_ins.is_needed(run)
simulated = stand_in or run.simulated
findings = Findings(run.staging, simulated=simulated)
findings.show_here()
if stand_in:
    seeds = range(settings.seed, settings.seed + settings.scaled(30))
    runs = [dilution.dilution_series(*stand_ins.tp53_dilutions(seed)) for seed in seeds]
    print(stand_ins.describe(stand_ins.TP53_ERRORS))
else:
    runs = [dilution.dilution_series(run.counts(), run.samples)]
first = runs[0]
print(f"{len(runs)} run(s) of the series: {', '.join(first)}")

# %% [markdown]
# ## Figures 2 to 4: error depths
#
# With Y234C taken out, every other change is an error. Equation 4 bins these sites by their mean error reads, in bins
# 5 reads wide, and adds up one distribution for each bin. "Fine bins" is the same with bins of 0.1 reads. The table
# gives the share of samples in which a χ² test rejects it at 1%; we count it as fitting if that is under 15%.

# %%
misfit = {}
for label, series in first.items():
    panels = error_histograms(series.errors)
    show(error_depth_figure(panels, label), simulated=simulated)
    misfit[label] = rejected(panels)
    shares = misfit[label].loc["all changes"]
    findings.add_fit(f"equation 4 fits all changes at {label}", shares.filter(like="equation 4").max())
    findings.add_fit(f"the same at {label} with fine bins", shares["fine bins"])
as_table(pd.concat(misfit), "{:.0%}")

# %%
findings.latest()

# %% [markdown]
# The equation has two biases, both strongest where a site has about one error read or less. Its uniform prior adds 1
# / (*S* - 1) reads to every site's mean, for *S* samples. And nearly all sites then share the first bin, which fine
# bins mend. Our test counts sites with 0, 1, 2, ... reads apart, so it may well be stricter than the paper's.
#
# ## Figure 6: the dilutions against the thresholds
#
# A threshold is the fewest reads that errors reach at under 1% of the transition sites. That is the test for a known
# variant. For discovery, the 1% is divided by the number of positions (Bonferroni). Both thresholds are set by the
# noisiest sites of the amplicon, however clean the site of Y234C may be.
#
# One run is a poor guide: 5:10,000 at 10,000x is 2.5 reads on average. So the stand-in is drawn afresh for each seed,
# error rates and all. The dots and lines are the medians of those runs, and the bars and bands hold four in five of
# them. A dot is filled if at least half of the runs pass their own threshold for a known variant.

# %%
found = dilution.detections(runs, run.parameters.model)
findings.save(found, "detections.tsv")
thresholds = dilution.thresholds(runs)
show(threshold_figure(runs, thresholds, found), simulated=simulated)
as_table(thresholds.groupby(["series", "changes"], sort=False).median(), "{:,.0f}")

# %% [markdown]
# ## What each method makes of it
#
# The curves show how often the variant is found, over the same runs. Real reads give one run, and so 0 or 100%.
# `needlestack` refuses fewer than 10 samples. `backtrack` pools the other dilutions, which all carry the variant, so
# it can see only the strongest. `aggregate` is the paper's procedure, except that it is not told which site to take
# out.

# %%
show(detection_figure(found), simulated=simulated)

# %% [markdown]
# The faintest dilution that is found at least half the time, and the calls at other sites in one run of a series:

# %%
rates = found.groupby(["series", "method", "dilution"], sort=False)[["known variant", "discovery"]].mean()
reach = rates.groupby(["series", "method"], sort=False).agg(lambda rate: dilution.faintest(rate.droplevel([0, 1])))
reach["false calls"] = found.groupby(["series", "method"])["other calls"].sum() / len(runs)
as_table(reach)

# %% [markdown]
# The paper does not say which threshold its limits refer to, so they stand beside the more lenient one, that for a
# known variant. On the stand-in, a difference means that the claim does not follow from these error rates; it does
# not show that the paper's own reads were the same.

# %%
for label, series in first.items():
    claimed = 1e-4 if series.depth > 300_000 else 5e-4
    for method in (dilution.PAPER, "hierarchical"):
        ours = reach.loc[(label, method), "known variant"]
        verdict = ours <= claimed if method == dilution.PAPER else None
        findings.add(f"faintest dilution at {label}, {method}", f"{claimed:g}", ours, "{:g}", verdict)
false_calls = reach.xs(dilution.PAPER, level="method")["false calls"].sum()
findings.add("false calls at the discovery threshold", "none", false_calls, "{:.2g} a run", false_calls < 0.5)
findings.latest()

# %%
findings.finish()
run.publish()
