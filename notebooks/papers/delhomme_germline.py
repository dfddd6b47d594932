# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Germline calls against a second caller
#
# Figure 5 of Delhomme et al. (2020), *Needlestack: an ultra-sensitive variant caller for multi-sample next generation
# sequencing data*. The paper compared rare germline calls in 62 exomes with GATK's and with a bead array. This
# notebook takes any cohort, and any second caller's genotypes as `experiment.genotypes`. On the stand-in, the
# simulated truth plays the second caller; no read there is misaligned, so it flatters every method.

# %% tags=["parameters"]
name = "delhomme_germline"
experiment = {"notebook": "delhomme_germline"}
samples = None
reference = None
targets = None
counts = None
pileup = None
model = None
calling = None

# %%
import pandas as pd

import lowvaf
from lowvaf.toolkit import read_genotypes, show
from reproduction import germline, stand_ins
from reproduction.findings import Findings, as_table
from reproduction.plots_delhomme import concordance_figure

run = lowvaf.Run.from_notebook(globals())
settings = run.parameters.experiment
stand_in = stand_ins.is_needed(run) and settings.genotypes is None
findings = Findings(run.staging, simulated=stand_in or run.simulated)
findings.show_here()
if stand_in:
    data, sheet, truth = stand_ins.exome_cohort(settings.seed, kilobases=settings.scaled(20))
    theirs = truth.drop(columns="vaf")
    print(stand_ins.describe({}))
else:
    theirs = read_genotypes(settings.genotypes, run.inputs.reference)
    data, sheet = run.counts(), run.samples
print(f"{len(sheet)} samples; the second caller has {len(theirs):,} non-reference genotypes")

# %% [markdown]
# ## Figure 5: rare variants
#
# Ours are the calls at an allele fraction of 10% or more that pass lowvaf's filters on counts, with the paper's rule on
# nearby variants. We compare them in the samples that both callers have, where our depth is at least 20. A variant is
# rare if at most a tenth of the samples carry it.

# %%
rules = run.parameters.calling.model_dump(exclude_unset=True)
cohort = germline.germline_cohort(data, sheet, theirs)
genotypes = {
    method: germline.compared(cohort, model, theirs, **rules)
    for method, model in cohort.models(run.parameters.model).items()
}
findings.save(pd.concat(genotypes, names=["method"]).reset_index("method"), "genotypes.tsv")
rare = {method: table[table["rare"]] for method, table in genotypes.items()}
show(concordance_figure(rare), simulated=findings.simulated)
agreement = pd.concat({method: germline.concordance(table) for method, table in rare.items()})
as_table(agreement, "{:.1%}")

# %% [markdown]
# Concordance is the share of all these genotypes that both callers report. Sensitivity is the share of the second
# caller's that we report. Below, those of `needlestack` stand beside the paper's; within 5 points counts as agreeing.

# %%
claims = [("SNVs", "sensitivity", 0.9564), ("SNVs", "concordance", 0.973), ("indels", "concordance", 0.703)]
for kind, measure, published in claims:
    ours = agreement[measure].get(("needlestack", kind), float("nan"))
    findings.add(f"{measure}, rare {kind}", f"{published:.1%}", ours, "{:.1%}", abs(ours - published) < 0.05)
findings.latest()

# %% [markdown]
# ## Common variants
#
# The paper leaves these out. An allele that many samples carry is no outlier, so `needlestack` can take it for the
# site's error rate.

# %%
as_table(
    pd.concat({method: germline.concordance(table[~table["rare"]]) for method, table in genotypes.items()}), "{:.1%}"
)

# %%
findings.finish()
run.publish()
