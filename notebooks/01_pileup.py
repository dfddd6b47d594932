# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 1. From reads to counts
#
# A variant in one molecule of a thousand is a handful of reads among tens of thousands. Before anything can be said
# of it, every read has to be counted, once. This notebook does that, and asks of each library whether it is deep
# enough to be worth testing.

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
from IPython.display import display

import lowvaf
from lowvaf import plots, report, stages

run = lowvaf.Run.from_notebook(globals())
print(f"Run: {run.parameters.name}{' (simulated data)' * run.simulated}")

# %% [markdown]
# ## The samples
#
# All the inputs are read and checked together, before any counting. The sample sheet gives each library its role: a
# `control` is known to be wild type, libraries that share a `specimen` are technical replicates, `normal` names a
# tumour's matched normal, and each `batch` is fitted apart.

# %%
run.check_ahead()
report.sheet_table(run.samples)

# %% [markdown]
# ## Counting fragments
#
# The unit is the fragment of DNA, not the read. Where two mates overlap they are one observation, and a better one:
# the sequencer seldom makes the same mistake twice. So each count is kept by its *evidence*: one forward read
# (`fwd`), one reverse read (`rev`), or `both` mates in agreement. Bases of low quality and, with `pileup.primers`,
# primer bases are left out. Indels are left-aligned and listed beside the bases. Where reads are clipped, gapped or
# changed in neighbouring bases, every sample is realigned to the whole allele that they spell, such as a tandem
# duplication. A count table or a VCF skips this step, and brings its own counts.
#
# This is the first of four stages. The next notebook gets whatever `stages.count` made last.

# %%
counted = stages.count(run)

# %% [markdown]
# `counted.counts()` is all of it, as an xarray Dataset on disk. `counted.survey()` is in memory: the whole of a small
# run, or a sample of the positions of a large one. Here is its deepest position, summed over the samples.

# %%
survey = counted.survey()
if "bases" in survey:
    pooled = survey["bases"].sum("sample")
    here = pooled.isel(position=pooled.sum(["evidence", "base"]).argmax("position"))
    print(f"{here['chrom'].item()}:{here['pos'].item()}, where the reference has {here['ref'].item()}")
else:
    print("This input lists alleles, not bases. These are the fragments that carry its first few.")
    here = survey["allele_count"].sum("sample").head(allele=5)
here.to_pandas()

# %% [markdown]
# Most fragments show the reference base. The few that do not are errors or a variant, and counts alone cannot say
# which. That is the work of the next notebook.
#
# ## Depth by sample
#
# Depth sets a floor under what can be seen. To hold a variant of allele fraction $f$ in even three fragments takes a
# depth of $3 / f$: 3,000 for 0.1%. A position is *callable* at depth 20, where a germline variant shows. A library
# with no callable position has failed. It stays in the run, with its genotypes missing.

# %%
coverage = run.coverage()
plots.show(plots.depth_figure(coverage), simulated=run.simulated)
report.coverage_warnings(coverage)

# %% [markdown]
# ## Reads that were dropped
#
# No read is dropped in silence. After `Reads`, which were counted, the table gives the share dropped for each reason.
# A library that stands out here usually has a fault upstream. Duplicates are dropped unless the run has primers:
# amplicon reads all start at the same place, so they only look like duplicates.

# %%
report.coverage_table(coverage)

# %% [markdown]
# ## Molecules
#
# With UMIs, the reads of one molecule are a *family*, and count once, as their consensus. Every depth above is then in
# molecules, and there are more kinds of evidence. A lone read has all the sequencer's errors, a family only those that
# arose before or early in the PCR, and a *duplex*, read on both strands, hardly any. Where few molecules were read only
# once, more sequencing will find no more of them: only more DNA will.

# %%
if "molecules" in coverage:
    display(report.molecules_table(coverage))
    plots.show(plots.molecules_figure(counted.totals()), simulated=run.simulated)
    plots.show(plots.families_figure(counted.totals(), survey), simulated=run.simulated)
else:
    print("No UMIs were found, so each fragment counts alone. If the reads' bases hold one, set `pileup.umi`.")

# %% [markdown]
# ## Depth along the target
#
# A dark column is a stretch that works badly in every sample, such as a weak amplicon. A dark row is a weak library.

# %%
plots.show(plots.depth_map(survey), simulated=run.simulated)

# %% [markdown]
# ## Save
#
# `publish` puts `counts.zarr` into the run's folder. The next notebooks find the counts there, and do not count again.

# %%
print("Results:", run.publish())
