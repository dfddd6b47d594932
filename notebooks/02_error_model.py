# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 2. The error model
#
# Every position shows every wrong base, if it is sequenced deeply enough. How often depends on the substitution, the
# neighbouring bases, the strand and the library, and varies a hundredfold. So no fixed cut-off is right. lowvaf
# learns instead how often each error happens, from the other samples of the run.

# %% tags=["parameters"]
parameter_file = None  # Read unless an input is given below. None is the simulated demo.
# The keys of a parameter file. Set one to change it, such as model = {"method": "needlestack"}.
name = None
samples = None
reference = None
targets = None
counts = None
simulate = None
annotation = None
pileup = None
model = None
calling = None

# %%
from collections.abc import Callable

import lowvaf
from lowvaf import plots, report, stages

run = lowvaf.Run.from_notebook(globals())
print(f"Run: {run.parameters.name}{' (simulated data)' * run.simulated}")

# %% [markdown]
# ## What is fitted
#
# A *site* is one position and one alternate allele. Without a variant, a sample of depth $n$ shows $y$ alternate
# fragments there, around a mean set by the error rate $e$ and with more spread than chance alone would give:
#
# $$\mu = e \, n, \qquad \text{variance} = \mu + \sigma \mu^2 .$$
#
# The four methods differ in where $e$ and the dispersion $\sigma$ come from.
#
# | `model.method` | Learns a sample's errors from |
# |---|---|
# | `hierarchical` | its site, strand and library, each borrowing from the whole run |
# | `needlestack` | a robust regression over the site's samples |
# | `backtrack` | the pooled reads of the site's other samples |
# | `aggregate` | all the sites of its kind |
#
# With `model.saved`, they learn from an earlier run's samples instead, so that even one new sample can be tested.
#
# This is the second stage. `run.counted()` is what the first notebook handed on; if that has not been run, the reads
# are counted now. The next notebook gets whatever `stages.fit` made last.

# %%
fitted = stages.fit(run, run.counted())
method = fitted.context.model.options.method
print("Method:", method)

# %% [markdown]
# ## Error rates by substitution
#
# `fitted.profile()` has every site of some positions. Transitions (C>T, G>A, T>C, A>G) are usually several
# times as noisy as transversions. The spread within a strip is why each site needs a rate of its own.

# %%
profile = fitted.profile()
plots.show(plots.site_rates_figure(profile), simulated=run.simulated)

# %% [markdown]
# ## Errors by library
#
# Libraries differ, too. Oxidation while DNA is sheared turns G into T, and deamination, as in fixed tissue, turns C
# into T. Both change the molecule itself, so both mates agree on the error. The rates here are counted, not fitted.
# They leave out the reads of variants. They need a count of every base, which a VCF or a per-allele table lacks.

# %%
spectrum = run.error_spectrum()
if profile.sites.complete:
    plots.show(plots.spectrum_figure(spectrum), simulated=run.simulated)
report.error_warnings(spectrum, fitted.learned())

# %% [markdown]
# ## Errors by context
#
# C>T before a G is the decay of methylated cytosine. Polymerases and some sequencers slip in homopolymers, more often
# in longer ones.

# %%
if profile.sites.complete:
    plots.show(plots.context_figure(run.errors_by_site()), simulated=run.simulated)

# %% [markdown]
# ## What the hierarchical method learnt
#
# One site has too few errors to tell its own rate. So the default method first learns what holds across the run, for
# each batch, and then draws each site toward that. The other methods have no such step, and show nothing from here on.
#
# First, the rate of each change by its evidence. An error that both mates show is rare, so a few such fragments
# outweigh many single reads. Then, how the bases around it move that rate.

# %%
batches = fitted.learned() if method == "hierarchical" else {}


def show_learnt(*figures: Callable) -> None:
    for batch, learnt in batches.items():
        if batch:
            print(f"Batch {batch}")
        for figure in figures:
            plots.show(figure(learnt), simulated=run.simulated)


show_learnt(plots.learned.rates_by_change, plots.learned.rates_by_context)

# %% [markdown]
# Each library has a factor for each substitution. A damaged library is then expected to show more of its own error,
# and makes no false calls for it.

# %%
show_learnt(plots.learned.library_factors)

# %% [markdown]
# ## Does it fit?
#
# If errors were independent, their variance would equal their mean, and these dots would lie at 1. PCR duplicates
# lift them all, and real differences between samples lift the right end. The line should follow the dots.

# %%
show_learnt(plots.learned.dispersion)

# %% [markdown]
# Calls are made in the far tail, so that is where the model must hold. Of a million counts of pure error, about a
# hundred should reach $p = 10^{-4}$. The blue line should stay on or under the grey. What the red has beyond it are the
# variants.

# %%
show_learnt(plots.learned.tails)

# %% [markdown]
# The model is published with the calls, as `model.zarr`. Name that as `model.saved` to test later samples against this
# run.
