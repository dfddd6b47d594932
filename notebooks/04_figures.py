# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown] tags=["notebook-only"]
# # 4. The report
#
# `lowvaf run` turns this notebook into `index.html` by hiding its code. Cells tagged `notebook-only` are left out, and
# text tagged `help` is folded away. Add a cell here, and its table or figure joins the report.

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
from IPython.display import Markdown, display

import lowvaf
from lowvaf import plots, report

run = lowvaf.Run.from_notebook(globals())
results, profile = run.results(), run.profile()

# %%
report.heading(results)

# %%
if "residual" in results.tables:
    text = "Each patient's variants are tested together. Specificity is how the same list fares in everybody else."
    display(Markdown(f"## Residual disease\n{text}"), report.residual_table(results.tables["residual"]))

# %% [markdown]
# ## Calls

# %%
report.calls_table(results)

# %% [markdown] tags=["help"]
# Faint calls come before germline ones, and known variants first. **VAF** is the alternate count over the depth; the
# bar beside it is logarithmic, from 0.01%. **Error rate** is the VAF that errors alone would give in this sample at
# this site. **qval** is $-10 \log_{10} q$, where $q$ is the chance of error, allowing for the many tests made: 20 is 1
# in 100, and 50 is 1 in 100,000. **Flags** are checks that a call trips without failing.
#
# In `index.html`, a heading sorts its table, a position opens that row's evidence, and a name opens the view of that
# sample, specimen or patient. A table is printed whole, as you have filtered it.

# %% [markdown] tags=["notebook-only"]
# The next sections appear only if the run has known variants, patients, replicates or pairs.

# %%
if "known" in results.tables:
    text = "Each is tested in each sample, with no penalty for the search. *Not detected* comes with its limit."
    display(Markdown(f"## Known variants\n{text}"), report.known_table(results))
    display(Markdown("### By variant"), report.known_summary(results))

# %%
if "courses" in results.tables:
    text = "Each of a patient's variants is tested at each visit, as a known variant. A patient's view draws them."
    display(Markdown(f"## Variants over time\n{text}"), report.courses_table(results.tables["courses"]))

# %%
if "specimen_calls" in results.tables:
    text = "A call stands if the specimen's other libraries confirm it, or were too shallow to tell."
    display(Markdown(f"## Replicates\n{text}"), report.replicates_table(results))

# %%
if "pairs" in results.tables:
    text = "A variant is somatic only if the normal had the power to show it, and did not."
    display(Markdown(f"## Tumours and normals\n{text}"), report.pairs_table(results))
    plots.show(plots.pairs_figure(results.pairs), simulated=run.simulated)

# %% [markdown]
# ## Evidence

# %%
report.evidence_section(results)

# %% [markdown] tags=["help"]
# **Among all samples:** each dot is a sample. The line and its band are the errors expected of the ringed sample, were
# it sequenced to each depth, and the dashed line is the count that it would need for a call. Other samples have
# thresholds of their own, so a noisy one can lie above the line and not be called. **By strand:** a real variant has
# the same VAF however it was read. An interval that runs past the axis ends in an arrow. **Reads:** only bases that
# differ from the reference are lettered, faintly if of low quality or clipped. Those with the allele are shown in far
# more than their true share.

# %% [markdown]
# ## Samples

# %%
report.samples_table(results)

# %% [markdown] tags=["help"]
# A sample fails if no position is **callable**, that is, 20 deep. **Error rate** is the share of its bases that are
# wrong, variants apart. **Detection limit** is the smallest VAF that would have been called 95% of the time, as a
# median over sites: for any one allele, look it up below. Without UMIs or `input_ng` it is read-limited:
# scarce DNA would raise it. **Reads** were counted. The columns after it give the share dropped for each reason.

# %%
if "molecules" in results.quality:
    text = "The reads of one molecule count once. The more reads stand behind it, the less often it is wrong."
    display(Markdown(f"## Molecules\n{text}"), report.molecules_table(results.quality))
    totals = run.counted().totals()
    plots.show(plots.molecules_figure(totals), simulated=run.simulated)
    plots.show(plots.families_figure(totals, results.survey), simulated=run.simulated)

# %% [markdown]
# ## Identity and contamination

# %%
identity = results.tables["identity"]
display(report.identity_table(results))
if (identity["status"] != "undetermined").any():
    plots.show(plots.concordance_figure(identity, run.samples.index), simulated=run.simulated)
display(report.contamination_table(results))

# %% [markdown]
# ## Could it have been seen?
#
# The detection limit is the smallest VAF that would have been called 95% of the time. It differs from allele to allele.
# An indel has a limit if some read shows it, or if it is listed as a known variant.

# %%
report.limit_lookup(results)

# %% [markdown]
# The map gives the hardest substitution at each position. Dark is less sensitive.

# %%
limits = report.limits_by_position(profile, run.context)
plots.show(plots.limit_map(limits, results.positions), simulated=run.simulated)

# %% [markdown]
# ## Errors
#
# Oxidation raises G>T and C>A in a library. Deamination raises C>T and G>A. The reads of variants are left out.

# %%
if profile.sites.complete:
    plots.show(plots.spectrum_figure(results.spectrum), simulated=run.simulated)
    plots.show(plots.context_figure(results.errors_by_site), simulated=run.simulated)
else:
    display(Markdown("This input lists chosen alleles only, which are no fair sample of errors, so none are drawn."))

# %% [markdown]
# ## Not called
#
# Candidates that a filter failed, and near misses down to qval 3. The strongest come first.

# %%
report.rejected_table(results)

# %% [markdown]
# ## Files

# %%
report.files(results)

# %% [markdown]
# ## Methods
#
# This paragraph follows the run's parameters, and can be pasted into a paper.

# %%
report.methods(results)

# %% tags=["notebook-only"]
print("Results:", run.publish())
