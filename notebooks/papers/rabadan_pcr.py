# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Errors in an exponential expansion
#
# Figure 1 of Rabadan et al. (2018), *On statistical modeling of sequencing noise in high depth data to assess tumor
# evolution*. The paper's figure is itself a simulation, so this one needs no reads.

# %% tags=["parameters"]
name = "rabadan_pcr"
experiment = {"notebook": "rabadan_pcr"}

# %%
import numpy as np

import lowvaf
from lowvaf.toolkit import show
from reproduction import pcr
from reproduction.findings import Findings, as_table
from reproduction.histograms import rejected
from reproduction.plots_rabadan import error_depth_figure, overdispersion_figure

run = lowvaf.Run.from_notebook(globals())
settings = run.parameters.experiment
findings = Findings(run.staging, simulated=True)
findings.show_here()
rng, repeats = np.random.default_rng(settings.seed), settings.scaled(100)
print(f"{repeats} experiments of {pcr.POPULATIONS} populations each")

# %% [markdown]
# ## Figure 1: independent errors, as the paper assumes
#
# A sequence of 100 bases is doubled for *c* cycles at each of four error rates μ, from 0.001 to 0.000001. Each of the
# 2<sup>*c*</sup> copies errs on its own. The number of sites with *v* error reads, D(*v*), is then a sum of
# beta-binomials, or nearly of negative binomials. Equation 3 builds it from the true rates. Equation 4 needs only the
# data: it bins the sites by their mean error reads over the 50 populations. The paper gives no width for these bins;
# ours are 0.1 reads.

# %%
independent = {f"{c} cycles": pcr.expansions(rng, pcr.independent_errors, c, repeats) for c in pcr.CYCLES}
show(error_depth_figure(independent), simulated=True)

# %% [markdown]
# The paper reports "statistically significant χ² p values" as agreement. In a χ² test a small p-value is
# *dis*agreement, so we test each population's 400 sites and give the share of populations in which the model is
# rejected at 1%. We count a model as fitting if that share is under 15%.

# %%
misfit = rejected(independent)
as_table(misfit, "{:.1%}")

# %%
for equation in ("equation 3", "equation 4"):
    for cycles, share in misfit.filter(like=equation).max(axis=1).items():
        findings.add_fit(f"{equation} fits, {cycles}", share)
gap = max(
    np.abs(panel.expected["equation 3, beta binomial"] - panel.expected["equation 3, negative binomial"]).max()
    for panel in independent.values()
)
findings.add("the negative binomial matches the beta-binomial", "matches", gap, "within {:.2g} of 400 sites", gap < 1)
findings.latest()

# %% [markdown]
# ## The same, in a branching PCR
#
# In a real PCR a copy inherits its template's errors. An error in the first cycle ends up in half the copies: a
# jackpot, as in the experiment of Luria and Delbrück. The mean rises from 2<sup>*c*</sup> μ to *c* 2<sup>*c*-1</sup>
# μ, which equation 4 can follow, and the tail grows long, which neither equation can.

# %%
branching = {f"{c} cycles": pcr.expansions(rng, pcr.branching_errors, c, repeats) for c in pcr.CYCLES}
show(error_depth_figure(branching), simulated=True)
as_table(rejected(branching), "{:.1%}")

# %%
for equation in ("equation 3", "equation 4"):
    share = rejected(branching).filter(like=equation).to_numpy().mean()
    findings.add_fit(f"{equation} fits a branching PCR", share)
findings.latest()

# %% [markdown]
# ## Where the negative binomial holds
#
# A library starts from many template molecules, not one, and only some of the copies are read. A jackpot shows only
# if several reads descend from one template. Here 14 cycles at μ = 0.00001 are sequenced to 100,000x. The equations
# assume that the variance equals the mean; we count them as holding while it is less than twice the mean.

# %%
spread = pcr.overdispersion(rng, cycles=14, rate=1e-5, depth=100_000, draws=settings.scaled(200_000))
show(overdispersion_figure(spread), simulated=True)
holds = spread.loc[spread["variance / mean"] < 2, "reads per template"].max()
findings.add("the equations hold for a branching PCR", "no limit given", holds, "up to {:g} reads a template", None)
findings.latest()

# %%
findings.finish()
run.publish()
