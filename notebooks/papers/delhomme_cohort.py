# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Faint variants in plasma from healthy donors
#
# Figures 1 to 4 of Delhomme et al. (2020), *Needlestack: an ultra-sensitive variant caller for multi-sample next
# generation sequencing data*. The paper sequenced 1,704 positions of TP53 to about 10,000x in 125 donors, each in two
# libraries. Here a call is a score at the method's default threshold, before lowvaf's filters.

# %% tags=["parameters"]
name = "delhomme_cohort"
experiment = {"notebook": "delhomme_cohort"}
samples = None
reference = None
targets = None
counts = None
pileup = None
model = None

# %%
import numpy as np
import pandas as pd

import lowvaf
from lowvaf.toolkit import show
from reproduction import donors, stand_ins
from reproduction import plots_delhomme as plots
from reproduction.cohorts import Cohort
from reproduction.findings import Findings, as_table

run = lowvaf.Run.from_notebook(globals())
settings = run.parameters.experiment
stand_in = stand_ins.is_needed(run)
simulated = stand_in or run.simulated
findings = Findings(run.staging, simulated=simulated)
findings.show_here()
if stand_in:
    data, sheet = stand_ins.plasma_cohort(settings.seed, specimens=min(max(settings.scaled(125), 12), 125))
    print(stand_ins.describe(stand_ins.PLASMA_ERRORS))
else:
    data, sheet = run.counts(), run.samples
cohort = donors.substitutions(Cohort.from_counts(data, sheet))
models = cohort.models(run.parameters.model)
print(f"{len(cohort.sites):,} substitutions in {len(sheet)} libraries of {sheet['specimen'].nunique()} specimens")

# %% [markdown]
# ## Figure 1: error rates by substitution
#
# At each site, `needlestack` regresses the libraries' alternate reads on their depth, giving no weight to outliers.
# The slope is the error rate. On the stand-in the rates are our own input, with the paper's fivefold excess of
# transitions, so agreement shows only that the fit recovers them. We count a ratio within a factor of 1.5 as
# agreeing.

# %%
fit = cohort.fit(models["needlestack"])
rates = donors.error_rates(fit)
show(plots.error_rate_figure(rates), simulated=simulated)
top = np.log10(rates["error_rate"].quantile(0.95))
findings.add("95% of error rates lie under", "10 to the power -2.5", top, "10 to the power {:.1f}", top <= -2.5)
ratio = rates["error_rate"][rates["transition"]].mean() / rates["error_rate"][~rates["transition"]].mean()
findings.add("transitions over transversions", "5 times", ratio, "{:.1f} times", 5 / 1.5 < ratio < 5 * 1.5)
findings.latest()

# %% [markdown]
# ## Figure 2: regression plots
#
# Each dot is a library, and the contours show the reads that each qval needs. The same allele fraction can be noise
# at one site and a call at another. For the second panel we add a variant at 0.1% or more to one specimen.

# %%
rng = np.random.default_rng(settings.seed)
examples = donors.example_sites(rng, cohort, fit, models["needlestack"])
show(plots.regression_figure(examples, models["needlestack"]), simulated=simulated)

# %% [markdown]
# ## Figure 3: false calls, with and without replicates
#
# In healthy donors, we take a call under 20% to be false. An error early in one library's PCR looks like a variant to
# any model, but it does not recur in a second library. How often this happens is an assumption of the stand-in. We
# count the paper's "majority" as over half. A specimen with one library counts as its own replicate. Of the four
# methods, only `hierarchical` sees a library's replicates while it scores.

# %%
false = {method: donors.faint_calls(cohort.fit(model), model, cohort.specimens) for method, model in models.items()}
show(plots.false_call_figure(false, rates, len(sheet)), simulated=simulated)
totals = {method: [len(calls), calls["replicated"].sum()] for method, calls in false.items()}
as_table(pd.DataFrame(totals, ["false calls per library", "of them, in all replicates"]).T / len(sheet))

# %%
faint, lone = (false["needlestack"]["vaf"] < 0.005).mean(), 1 - false["needlestack"]["replicated"].mean()
findings.add("false calls under 0.5%", "the majority", faint, "{:.0%}", faint > 0.5)
lone = lone if sheet["specimen"].duplicated().any() else np.nan
findings.add("false calls that a replicate removes", "the majority", lone, "{:.0%}", lone > 0.5)
findings.latest()

# %% [markdown]
# ## Figure 4: sensitivity by allele fraction and error rate
#
# As in the paper, each batch adds up to 1,000 variants at random sites of random specimens, at allele fractions from
# 0.01% to 100%, evenly on a log scale. We change counts where the paper changed reads. A variant is found if every
# library of its specimen has the call, and is counted only if it should show at least 5 reads. A point rests on 20
# variants or more, and its bar is an exact 95% interval.

# %%
batches = [donors.spike_in(rng, cohort, models, rates) for _ in range(settings.scaled(10))]
added, methods = pd.concat(batches, ignore_index=True), list(models)
findings.save(added, "added_variants.tsv")
counted = added[added["reads"] >= donors.MIN_READS]
show(plots.sensitivity_figure(counted, methods), simulated=simulated)
sensitivity = counted.groupby("vaf_range", observed=False)[methods].mean()
as_table(sensitivity.rename_axis("allele fraction"), "{:.1%}")

# %% [markdown]
# Below, the rates of `needlestack` stand beside the paper's; within 10 points counts as agreeing. Below 1% they
# depend on the cohort's error rates and depths more than on the method, and the paper's Ion Torrent reads are not
# public.

# %%
for (label, ours), published in zip(sensitivity["needlestack"].items(), (0.05, 0.514, 0.99, 1), strict=True):
    findings.add(f"found, {label}", f"{published:.1%}", ours, "{:.1%}", abs(ours - published) < 0.1)
near = counted[counted["vaf"].between(10**-3.125, 10**-2.875)].groupby("error_range", observed=False)["needlestack"]
for (label, ours), number, published in zip(near.mean().items(), near.size(), (0.478, 0.065, 0), strict=True):
    claim, ours = f"found near 0.1%, error rate {label}", ours if number >= plots.MIN_VARIANTS else np.nan
    findings.add(claim, f"{published:.1%}", ours, f"{{:.1%}} of {number}", abs(ours - published) < 0.1)
findings.latest()

# %% [markdown]
# ## The rule of thumb
#
# The paper advises that a variant needs at least 5 reads, and 3 times the error rate. We count each half of the rule
# as holding if it is right nine times in ten. "Near its edge" means under twice one of the two limits.

# %%
show(plots.rule_of_thumb_figure(added, methods), simulated=simulated)
by_rule = added.groupby("rule", observed=False)[methods].mean()
as_table(by_rule, "{:.1%}")

# %%
fails, edge, _ = by_rule["needlestack"]
meets = added.loc[added["rule"] != "fails it", "needlestack"].mean()
findings.add("variants that fail the rule", "missed", fails, "{:.1%} found", fails < 0.1)
findings.add("variants that meet the rule", "found", meets, "{:.1%} found", meets > 0.9)
findings.add("variants that meet the rule near its edge", "found", edge, "{:.1%} found", edge > 0.9)
findings.latest()

# %%
findings.finish()
run.publish()
