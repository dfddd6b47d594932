"""The figures of Delhomme et al. (2020)."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy import stats

from lowvaf.toolkit import (
    BLUE,
    GREY,
    INK,
    METHOD_COLOURS,
    ORANGE,
    PALETTE,
    PURPLE,
    SKY,
    VERMILION,
    Fit,
    Model,
    draw_regression,
    literal,
    new_figure,
    styled,
)
from reproduction.donors import ERROR_RANGES, LOWEST_VAF, MIN_RATIO, MIN_READS

STRAND_PAIRS = (("G>T", "C>A"), ("G>A", "C>T"), ("A>G", "T>C"), ("G>C", "C>G"), ("A>T", "T>A"), ("A>C", "T>G"))
MIN_VARIANTS = 20
"""A sensitivity is drawn only where at least this many variants measure it."""


@styled
def error_rate_figure(rates: pd.DataFrame) -> Figure:
    """Figure 1."""
    alt = "Error rates of transitions and transversions, and each base change's share of each range of error rates."
    figure, (spread, shares) = new_figure(alt, 1, 2, height=3.4)
    log_rate = np.log10(rates["error_rate"])
    kinds = {"transitions": log_rate[rates["transition"]], "transversions": log_rate[~rates["transition"]]}
    spread.violinplot(list(kinds.values()), showextrema=False, quantiles=[[0.05, 0.5, 0.95]] * 2)
    spread.set_xticks([1, 2], list(kinds))
    spread.set(title="A. Sites, with their 5%, 50% and 95% points", ylabel="log10 error rate")

    table = pd.crosstab(np.floor(log_rate).astype(int), rates["change"])
    labels = [f"{decade} to {decade + 1}\n({sites:,})" for decade, sites in table.sum(axis=1).items()]
    bottom = np.zeros(len(table))
    for pair, colour in zip(STRAND_PAIRS, PALETTE, strict=False):
        for change, alpha in zip(pair, (1, 0.6), strict=True):
            share = table.get(change, 0) / table.sum(axis=1)
            shares.bar(labels, share, bottom=bottom, color=colour, alpha=alpha, label=change)
            bottom += share.to_numpy()
    shares.set(title="B. Base changes in each range", xlabel="log10 error rate (sites)")
    shares.yaxis.set_major_formatter(PercentFormatter(1))
    shares.legend(loc="center left", bbox_to_anchor=(1, 0.5), reverse=True, fontsize=8)
    return figure


@styled
def regression_figure(examples: dict[str, Fit], model: Model) -> Figure:
    """Figure 2."""
    alt = "Each library's alternate reads against its depth, with qval contours: " + "; ".join(examples)
    figure, axes = new_figure(alt, 1, len(examples), height=3.6)
    for axis, (title, fit) in zip(axes, examples.items(), strict=True):
        draw_regression(axis, fit, model, model.min_qval)
        site = "{chrom}:{pos} {ref}>{alt}".format(**fit.sites.table.iloc[0])
        axis.set_title(literal(f"{title}\n{site}, error rate {fit.error_rate.mean():.1e}"), fontsize=9)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


@styled
def false_call_figure(calls: dict[str, pd.DataFrame], rates: pd.DataFrame, libraries: int) -> Figure:
    """Figure 3."""
    alt = "Calls of variants that were not added, by allele fraction with and without replicates, and by error rate."
    figure, (by_vaf, by_error) = new_figure(alt, 1, 2, height=3.4)
    vaf = np.geomspace(LOWEST_VAF, 0.2, 100)
    decade = np.floor(2 * np.log10(rates["error_rate"])) / 2 + 0.25
    for method, table in calls.items():
        colour = METHOD_COLOURS[method]
        for rows, dashes in ((table, "-"), (table[table["replicated"]], "--")):
            by_vaf.plot(vaf, np.searchsorted(np.sort(rows["vaf"]), vaf) / libraries, dashes, color=colour)
        per_site = table["row"].value_counts().reindex(rates.index, fill_value=0) / libraries
        by_error.plot(1e3 * per_site.groupby(10**decade).mean(), "o-", ms=3, color=colour, label=method)
    by_vaf.set(title="A. In one library (solid) and in all replicates (dashed)", xscale="log")
    by_vaf.set(xlabel="allele fraction", ylabel="calls per library, up to that fraction")
    by_error.set(title="B. In one library", xscale="log", xlabel="error rate", ylabel="calls per 1,000 sites")
    figure.legend(loc="outside lower center", ncols=4)
    return figure


@styled
def sensitivity_figure(variants: pd.DataFrame, methods: list[str]) -> Figure:
    """Figure 4, and the same for every method."""
    alt = "Share of added variants that are found, by allele fraction: by error rate, and by method."
    figure, (by_error, by_method) = new_figure(alt, 1, 2, height=3.4, sharey=True)

    for name, colour in zip(ERROR_RANGES, (SKY, PURPLE, INK), strict=True):
        rows = variants[variants["error_range"] == name]
        _draw_sensitivity(by_error, rows["vaf"], rows["needlestack"], colour, f"error rate {name}")
    for method in methods:
        _draw_sensitivity(by_method, variants["vaf"], variants[method], METHOD_COLOURS[method], method)
    for axis, title in ((by_error, "needlestack"), (by_method, "All error rates")):
        axis.set(title=title, xscale="log", xlabel="allele fraction")
        axis.legend(loc="lower right")
    by_error.set_ylabel("found in all replicates")
    by_error.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _draw_sensitivity(axis: Axes, vaf: pd.Series, found: pd.Series, colour: str, label: str) -> None:
    """The share found in each quarter of a decade, with Clopper and Pearson's 95% interval."""
    bins = found.groupby(10 ** (np.floor(4 * np.log10(vaf)) / 4 + 0.125)).agg(["sum", "size", "mean"])
    bins = bins[bins["size"] >= MIN_VARIANTS]
    intervals = [stats.binomtest(hits, size).proportion_ci() for hits, size in bins[["sum", "size"]].to_numpy()]
    axis.vlines(bins.index, [low for low, _ in intervals], [high for _, high in intervals], color=colour, lw=1)
    axis.plot(bins["mean"], "o-", ms=3, color=colour, label=label if len(bins) else None)


@styled
def rule_of_thumb_figure(variants: pd.DataFrame, methods: list[str]) -> Figure:
    alt = "Found and missed variants by their expected reads and their ratio to the error rate, with the rule's limits."
    figure, axes = new_figure(alt, 1, len(methods), height=3, sharex=True, sharey=True)
    for axis, method in zip(axes, methods, strict=True):
        colours = np.where(variants[method], BLUE, ORANGE)
        axis.scatter(variants["reads"], variants["vaf"] / variants["error_rate"], 1.5, colours, linewidths=0)
        for colour, label in ((BLUE, "found"), (ORANGE, "missed")):
            axis.loglog([], "o", color=colour, label=label)
        axis.plot([MIN_READS, MIN_READS, 1e9], [1e9, MIN_RATIO, MIN_RATIO], color=INK, lw=1, label="rule of thumb")
        axis.set(title=method, xlabel="expected variant reads", xlim=(0.3, 3000), ylim=(0.1, 3000))
    axes[0].set_ylabel("allele fraction / error rate")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


@styled
def specificity_figure(calls: pd.DataFrame) -> Figure:
    cohorts = calls.groupby("cohort", sort=False)
    alt = "False calls per megabase against the qval threshold, for each depth and method."
    figure, axes = new_figure(alt, 1, len(cohorts), sharey=True, squeeze=False)
    for axis, (name, cohort) in zip(axes[0], cohorts, strict=True):
        for method, rows in cohort.groupby("method", sort=False):
            default = np.flatnonzero(rows["default"]).tolist()
            axis.plot(rows["qval"], rows["per_mb"], "o-", markevery=default, color=METHOD_COLOURS[method], label=method)
        axis.set_yscale("symlog", linthresh=1, linscale=0.5)
        axis.set(title=name, xlabel="qval threshold")
    axes[0, 0].set(ylabel="false calls per megabase", ylim=(-0.2, None))
    title = "Dots mark the default thresholds"
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4, title=title)
    return figure


@styled
def concordance_figure(genotypes: dict[str, pd.DataFrame]) -> Figure:
    """Figure 5, with the counts of its Venn diagrams in the legends."""
    alt = "Allele fractions of the germline calls that both callers make, and that only one makes."
    figure, axes = new_figure(alt, len(genotypes), 2, height=1.9 * len(genotypes) + 0.6, sharex=True, squeeze=False)
    for row, (method, table) in zip(axes, genotypes.items(), strict=True):
        for axis, kind in zip(row, ("SNVs", "indels"), strict=True):
            rows = table[table["kind"] == kind]
            groups = {name: rows.loc[rows["called_by"] == name, "vaf"] for name in table["called_by"].cat.categories}
            labels = [f"{name}: {len(vaf):,}" for name, vaf in groups.items()]
            colours = [GREY, BLUE, VERMILION]
            axis.hist(list(groups.values()), np.linspace(0, 1, 26), stacked=True, color=colours, label=labels)
            axis.set(title=f"{method}: {kind}", ylabel="genotypes")
            axis.legend(fontsize=8, loc="upper left")
    for axis in axes[-1]:
        axis.set_xlabel("allele fraction")
    return figure
