# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 3. From scores to calls
#
# The error model says how many alternate fragments to expect. A call is a sample that shows far more, and that passes
# the checks which catch what the model cannot know. This notebook also asks the opposite question: where nothing is
# called, what could have been seen?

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
# `run.fitted()` is the model that the second notebook handed on. If the earlier notebooks have not been run, their
# stages are done now.

# %%
fitted = run.fitted()
print("Method:", fitted.context.model.options.method)

# %% [markdown]
# ## The score
#
# `qval` says how unlikely a count is to be error, allowing for the many tests made. It is Phred-scaled:
#
# $$\text{qval} = -10 \log_{10} q ,$$
#
# so 20 stands for 1 in 100, and 50 for 1 in 100,000. Each method has its own threshold, which `calling.min_qval`
# overrides. Everything from qval 3 up is kept as a *candidate*, so that a near miss can be looked up. A clean run has
# a gap between the near misses and the calls.

# %%
candidates = stages.call(run, fitted)
plots.show(plots.candidates_figure(candidates, fitted.context.min_qval), simulated=run.simulated)

# %% [markdown]
# ## Your own rules
#
# `candidates` is a pandas table with one row for each sample and allele. The calls are the rows whose `filter` is
# `PASS`. What you do to it here shows in `calls.tsv`, the VCF, the workbook and the report: drop rows, write a name of
# your own into `filter`, or add a column. To try one, remove the `#` before these lines.

# %%
# is_faint = (candidates["filter"] == "PASS") & (candidates["alt_count"] < 10)
# candidates.loc[is_faint, "filter"] = "few_fragments"
# candidates["fold_over_error"] = candidates["vaf"] / candidates["error_rate"]

# %% [markdown]
# The last stage writes that table. Genotypes, known variants, replicates and pairs all follow it.

# %%
stages.write(run, fitted, candidates)
results = run.results()
print(run.summary())

# %% [markdown]
# ## One call, by eye
#
# On the left, each dot is a sample. Errors rise with depth along the line, and the dashed red contour is the count
# that a call needs. In the middle, a real variant has the same fraction whichever way it was read. On the right are
# some of the reads, where a misalignment would show. `run.evidence` draws this for any sample and site.

# %%
for call in candidates[candidates["filter"] == "PASS"].nsmallest(1, "vaf").itertuples():
    print(f"{call.sample}: {call.alt_count:,} of {call.depth:,} fragments at {call.chrom}:{call.pos}.")
    print(f"Errors would give {call.error_rate * call.depth:.2g}. The qval is {int(call.qval)}.")
    plots.show(run.evidence(call.sample, call.chrom, call.pos, call.ref, call.alt), simulated=run.simulated)

# %% [markdown]
# ## Filters
#
# A filter never removes a row: it writes its name in the `filter` column of `candidates.tsv`. One that is switched off
# in `calling.filters` still writes its name, under `flags`.

# %%
report.filters_table(results)

# %%
report.rejected_table(results)

# %% [markdown]
# ## The calls
#
# With `annotation`, each has its gene and protein change. Adjacent SNVs on the same fragments are one row, with one
# name. A call is noted if another specimen has its allele 100 times as strong, since a leak
# between samples looks like that.

# %%
report.calls_table(results)

# %%
report.call_warnings(results)

# %% [markdown]
# ## What could have been seen
#
# A sample's *detection limit* is the smallest allele fraction that would have been called 95% of the time. Here is its
# median over sites. Reads can outnumber molecules: a nanogram of DNA holds about 300 genomes, so with `input_ng` in the
# sheet the limit is never under $3 / \text{genomes}$. In the VCF, a sample that lacked the power to show a variant is
# `./.`, never `0/0`.

# %%
report.table(results.quality[["mean_depth", "error_rate", "lod", "calls", "filtered"]].reset_index(), "sample")

# %% [markdown]
# ## Known variants
#
# A variant that was asked about beforehand pays no penalty for the search, so it is seen at a lower fraction. Each one
# in `calling.known_variants` is tested in each sample at $p < 0.01$. Expect up to one false detection in a hundred
# tests. "Not detected" comes with its limit.

# %%
if "known" not in results.tables:
    print("This run lists no known variants.")
else:
    display(report.known_table(results))

# %% [markdown]
# ## Replicates
#
# An error in the first cycles of PCR looks just like a variant, but it strikes only one library. So a call stands only
# if each other library of its `specimen` shows the allele at $p < 0.01$ (*confirmed*), or was too shallow to tell
# (*underpowered*). Otherwise it is *discordant*.

# %%
if "specimen_calls" not in results.tables:
    print("No two libraries of this run share a specimen.")
else:
    display(report.replicates_table(results), report.table(results.specimens, "specimen"))

# %% [markdown]
# ## Tumours and normals
#
# A variant is `SOMATIC` only if the normal had the power to show it and did not. Without that power it is `UNKNOWN`.
# If it is germline in another specimen, it is `POSSIBLE_CONTAMINATION`, and that specimen is named.

# %%
if "pairs" not in results.tables:
    print("No sample of this run names a normal.")
else:
    plots.show(plots.pairs_figure(results.pairs), simulated=run.simulated)
    display(report.pairs_table(results))

# %% [markdown]
# ## Is each sample who it should be?
#
# The inherited variants that the panel holds tell people apart. Two samples' *concordance* is the share of equal
# genotypes, over the sites at which either has the allele: near 100% for one person, and about a third for two. A
# `conflict` is a pair that contradicts the sheet's `patient`, `specimen` or `normal`.

# %%
report.identity_table(results)

# %% [markdown]
# Where a sample is homozygous, a share $c$ of DNA from someone with $d$ copies of the other allele shows that allele at
# a fraction of $c \, d / 2$. If one $c$ fits all of a person's alleles, that person is named, and the calls that this
# explains fail the filter `contamination`. A dilution series keeps its calls if the sheet marks it as a `mixture`.

# %%
report.contamination_table(results)

# %% [markdown]
# ## Residual disease
#
# A patient's `tracked_variants` are tested together. If a site expects $m$ errors, learnt from everybody else, and a
# tumour at fraction $f$ would add $f n$ fragments, the log likelihood ratio of the counts $y$ is about
#
# $$\sum_{\text{variants}} y \log\left(1 + f n / m\right) - f n .$$
#
# Variants that are inherited, in the patient's blood or far above the rest are left out, and a positive must survive
# the loss of its strongest site. `specificity` is how the same list fares in the other samples.

# %%
if "residual" in results.tables:
    display(report.residual_table(results.tables["residual"]))
else:
    print("No sample of this run has tracked variants.")

# %% [markdown]
# Each variant is then followed alone. One that is called at any of a patient's visits is tested at the others as a
# known variant, and is marked where it is new or rising.

# %%
if "courses" in results.tables:
    display(report.courses_table(results.tables["courses"]))

# %% [markdown]
# ## Against the truth
#
# A simulated run knows what was planted. The misses should be the faintest variants, near or under the detection limit.

# %%
if results.truth is None:
    print("Only a simulated run has a known truth.")
else:
    display(report.truth_table(results))

# %% [markdown]
# ## Save
#
# `publish` puts the VCF, the tables and the workbook into the run's folder. A VCF given as `counts` is written back
# with its own fields and the scores. `calling.all_sites` writes every site, called or not.

# %%
print("Results:", run.publish())
