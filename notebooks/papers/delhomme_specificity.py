# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # False calls per megabase
#
# The test of specificity of Delhomme et al. (2020), *Needlestack: an ultra-sensitive variant caller for multi-sample
# next generation sequencing data*. The cohorts carry no variant, so every call is false. The paper simulated reads at
# four depths, and we simulate counts. With real reads, give samples that you know to be wild type throughout the
# target.

# %% tags=["parameters"]
name = "delhomme_specificity"
experiment = {"notebook": "delhomme_specificity"}
samples = None
reference = None
targets = None
counts = None
pileup = None
model = None

# %%
import lowvaf
from lowvaf.toolkit import show
from reproduction import stand_ins
from reproduction.cohorts import Cohort
from reproduction.findings import Findings, as_table
from reproduction.plots_delhomme import specificity_figure
from reproduction.specificity import false_calls, per_megabase

run = lowvaf.Run.from_notebook(globals())
settings = run.parameters.experiment
stand_in = stand_ins.is_needed(run)
findings = Findings(run.staging, simulated=stand_in or run.simulated)
findings.show_here()
published = {30: 0.0, 100: 1.67, 1000: 0.24, 10_000: 0.48}
if stand_in:
    kilobases = min(settings.scaled(20), 20)
    seeds = range(settings.seed, settings.seed + settings.scaled(1))
    cohorts = (
        (f"{depth:,}x", *stand_ins.cohort_without_variants(seed, depth, kilobases))
        for depth in published
        for seed in seeds
    )
    print(stand_ins.describe({}), f"Each depth has {len(seeds)} cohort(s) of 50 libraries of {kilobases} kb.", sep="\n")
else:
    cohorts = [("this run", run.counts(), run.samples)]

# %% [markdown]
# ## By threshold and depth
#
# A call is a score at the threshold, before lowvaf's filters. A megabase is a million positions of one sample.
# `needlestack` fits only sites of median depth 30 or more, so at 30x it is silent at about half of them. `aggregate`
# allows 1% per sample and run rather than per site, so its rate per megabase falls as the target grows.

# %%
parts = [
    false_calls(Cohort.from_counts(data, sheet), run.parameters.model).assign(cohort=label)
    for label, data, sheet in cohorts
]
calls = per_megabase(parts)
findings.save(calls, "false_calls.tsv")
show(specificity_figure(calls), simulated=findings.simulated)

# %% [markdown]
# At each method's default threshold, with the 95% interval of the rate:

# %%
as_table(calls[calls["default"]].drop(columns="default").set_index(["cohort", "method"]))

# %% [markdown]
# ## Beside the paper
#
# These are the rates of `needlestack`. We count a published rate inside our interval as agreeing; a few calls make a
# wide interval, so raise `scale` for a sharper test. Our libraries differ a little in their error rates, as real ones
# do.

# %%
needlestack = calls[calls["method"] == "needlestack"]
for label, row in needlestack[needlestack["default"]].set_index("cohort").iterrows():
    rate = {f"{depth:,}x": rate for depth, rate in published.items()}.get(label)
    wording = f"{{:.2f}} ({row['low']:.2f} to {row['high']:.2f})"
    verdict = None if rate is None else row["low"] <= rate <= row["high"]
    claimed = "0 to 1.67, by depth" if rate is None else f"{rate:.2f}"
    findings.add(f"false calls per Mb at qval 50, {label}", claimed, row["per_mb"], wording, verdict)
strict = needlestack.loc[needlestack["qval"] == 65, "per_mb"].mean()
findings.add("false calls per Mb at qval 65", "virtually none (we ask for under 0.5)", strict, "{:.2f}", strict < 0.5)
findings.latest()

# %%
findings.finish()
run.publish()
