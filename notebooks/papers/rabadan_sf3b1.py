# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # SF3B1 K700E in a leukaemia patient
#
# Table 1 and Figure 5 of Rabadan et al. (2018), *On statistical modeling of sequencing noise in high depth data to
# assess tumor evolution*. A patient's DNA, heterozygous for SF3B1 K700E (2:198266834 T>C), and a 1:1000 dilution of
# it were sequenced to about 620,000x beside 18 healthy donors.

# %% tags=["parameters"]
name = "rabadan_sf3b1"
experiment = {"notebook": "rabadan_sf3b1"}
samples = None
reference = None
targets = None
counts = None
pileup = None

# %%
import pandas as pd

import lowvaf
from lowvaf.toolkit import show
from reproduction import dilution, stand_ins
from reproduction.cohorts import all_sites
from reproduction.findings import Findings, as_table
from reproduction.histograms import error_histograms, rejected
from reproduction.plots_rabadan import error_depth_figure

run = lowvaf.Run.from_notebook(globals())
settings = run.parameters.experiment
stand_in = stand_ins.is_needed(run)
simulated = stand_in or run.simulated
findings = Findings(run.staging, simulated=False)  # Table 1 is real.
findings.show_here()

# %% [markdown]
# ## Table 1, from its real counts
#
# These counts are the paper's own. Each sample's *n* variant reads in *N* are tested against the *m* in *M* of the
# other controls. Equation 1 gives P(*n* or more) under BetaBinomial(*N*, 1 + *m*, 1 + *M* - *m*), and equation 2 is
# its negative binomial limit. FDR is Benjamini and Hochberg's correction over the rows.

# %%
printed = dilution.printed_table_1()
logs = dilution.against_controls(printed)
ours = logs.map(dilution.from_log10)
table = printed[["alt_count", "depth"]].copy()
for column, heading in {"p": "equation 1", "fdr": "FDR", "nb": "equation 2"}.items():
    table[heading], table[f"{heading}, printed"] = ours[column], printed[f"published_{column}"]
findings.save(table.reset_index(), "table1.tsv")
as_table(table)

# %% [markdown]
# The printed values cannot be had from the printed rows. For controls 04, 07, 06 and 14, the printed P over the
# printed FDR is 10/32, 12/32, 14/32 and 16/32. So the paper corrected for 32 tests: samples are missing from its
# table, and perhaps from our pool. Its negative binomial column also differs from its own equation 1, of which it
# should be the limit. Note that a healthy donor, control04, is significant in both, and that the 1:1000 dilution
# holds far more of the allele than its name says.

# %%
p, fdr = 10 ** logs["p"], 10 ** logs["fdr"]
equal = ((p / printed["published_p"] - 1).abs() < 0.005)[printed["control"]].sum()
findings.add("controls whose P is the printed one, to 0.5%", "18", equal, "{:.0f}", equal == 18)
findings.add("P of control04", "0.00295", p["control04"], "{:.3g}", abs(p["control04"] / 0.00295 - 1) < 0.005)
order = p.rank().corr(printed["published_p"].rank())
findings.add("order of the samples", "as printed", order, "Spearman {:.3f}", order > 0.99)
same = ((fdr < 0.01) == (printed["published_fdr"] < 0.01)).sum()
findings.add("verdicts at FDR 1%", "both patient samples and control04", same, "{:.0f} of 20 the same", same == 20)
faint = logs.loc["CLL_1:1000", "p"]
findings.add("P of the 1:1000 dilution", "0", faint, "10 to the power {:.0f}", faint < -300)
vaf = printed["alt_count"] / printed["depth"]
excess = vaf["CLL_1:1000"] / (vaf["CLL"] / 1000)
findings.add("the dilution's allele fraction", "1:1000", excess, "{:.1f} times that", excess < 2)
findings.latest()

# %% [markdown]
# ## Figure 5: error depths
#
# With K700E taken out, every other change is an error. Equation 4 bins these sites by their mean error reads, in bins
# 5 reads wide, and adds up one distribution for each bin. "Fine bins" is the same with bins of 0.1 reads. The table
# gives the share of samples in which a χ² test rejects it at 1%; we count it as fitting if that is under 15%.

# %%
findings.simulated = simulated
if stand_in:
    print(stand_ins.describe(stand_ins.SF3B1_ERRORS))
sites = all_sites(*(stand_ins.sf3b1_cohort(settings.seed) if stand_in else (run.counts(), run.samples)))
panels = error_histograms(dilution.K700E.errors_beside(sites))
show(error_depth_figure(panels), simulated=simulated)
as_table(rejected(panels), "{:.0%}")

# %%
for changes, share in rejected(panels).filter(like="equation 4").max(axis=1).items():
    findings.add_fit(f"equation 4 fits {changes}", share)
findings.add_fit("it fits all changes with fine bins", rejected(panels).loc["all changes", "fine bins"])
findings.latest()

# %% [markdown]
# ## Table 1, from this run's reads
#
# The same test on the counts behind the figure above. On the stand-in, this site's error rate is drawn like any
# other's.

# %%
counted = dilution.counted_table_1(sites)
counted = pd.concat([counted, dilution.against_controls(counted).map(dilution.from_log10)], axis=1)
findings.save(counted.reset_index(), "table1_counted.tsv")
as_table(counted).set_caption("Simulated data" if simulated else "")

# %%
findings.finish()
run.publish()
