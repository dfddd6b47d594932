"""The figures of Rabadan et al. (2018)."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from lowvaf.toolkit import BLUE, GREEN, GREY, INK, METHOD_COLOURS, VERMILION, literal, new_figure, styled
from reproduction.dilution import PAPER, Series
from reproduction.histograms import Histogram

MODEL_LINES = {
    "equation 3, beta binomial": (GREEN, "-"),
    "equation 3, negative binomial": (GREEN, ":"),
    "equation 4, beta binomial": (BLUE, "-"),
    "equation 4, negative binomial": (VERMILION, ":"),
    "fine bins": (GREY, "--"),
}


@styled
def error_depth_figure(panels: dict[str, Histogram], title: str = "") -> Figure:
    """Figures 1 to 5. Wide classes are divided by their width, so that the height is sites per error depth."""
    alt = "Number of sites with each number of error reads, observed and expected. " + title
    figure, axes = new_figure(alt, 1, len(panels), height=3.2, sharey=True, squeeze=False)
    least = np.inf
    for axis, (name, panel) in zip(axes[0], panels.items(), strict=True):
        width = np.diff(panel.edges)
        middle, observed = panel.edges[:-1] + (width - 1) / 2, panel.observed[:-1] / width
        axis.plot(middle, np.where(observed > 0, observed, np.nan), "o", color=INK, ms=3.5, label="observed", zorder=3)
        for model, expected in panel.expected.items():
            colour, dashes = MODEL_LINES[model]
            axis.plot(middle, expected[:-1] / width, dashes, color=colour, lw=2.2 if dashes == ":" else 1, label=model)
        axis.set_xscale("symlog", linthresh=1, linscale=0.6)
        axis.xaxis.set_major_formatter(EngFormatter(sep=""))
        axis.set(title=literal(f"{title}: {name}" if title else name), xlabel="error reads at a site", yscale="log")
        axis.set_xlim(left=-0.3)
        least = min(least, observed[observed > 0].min())
    axes[0, 0].set(ylabel="sites per sample", ylim=(least / 5, 2 * max(p.observed.sum() for p in panels.values())))
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


@styled
def overdispersion_figure(table: pd.DataFrame) -> Figure:
    figure, axis = new_figure("Variance over mean of error reads, against reads per template molecule.")
    axis.axhline(1, color=GREY, ls="--", label="independent errors")
    axis.loglog(table["reads per template"], table["variance / mean"], "o-", label="branching PCR")
    axis.set(xlabel="reads per template molecule", ylabel="variance / mean of error reads")
    axis.legend()
    return figure


@styled
def threshold_figure(runs: list[dict[str, Series]], thresholds: pd.DataFrame, detections: pd.DataFrame) -> Figure:
    """Figure 6, over all runs: medians, and the range from the 10th to the 90th percentile."""
    alt = "Reads of the variant at each dilution, against the thresholds for a known variant and for discovery."
    figure, axes = new_figure(alt, 1, len(runs[0]), height=3.6, squeeze=False)
    share_found = detections[detections["method"] == PAPER].groupby(["series", "dilution"])["known variant"].mean()
    levels = [0.1, 0.5, 0.9]
    for axis, (name, series) in zip(axes[0], runs[0].items(), strict=True):
        reads = pd.concat([run[name].variant_reads() for run in runs]).loc[lambda reads: reads.index > 0]
        low, median, high = (reads.groupby(level=0).quantile(level) for level in levels)
        found = share_found[name][median.index] >= 0.5
        axis.plot(median.index, median.index / 2 * series.depth, color=GREY, lw=1, label="expected without errors")
        axis.vlines(median.index, low, high, color=INK, lw=1)
        axis.plot(median[found], "o", color=INK, label="Y234C reads: found", zorder=3)
        axis.plot(median[~found], "o", color=INK, mfc="white", label="Y234C reads: missed", zorder=3)
        own = thresholds[(thresholds["series"] == name) & (thresholds["changes"] == "transitions")]
        for use, colour in (("known variant", BLUE), ("discovery", VERMILION)):
            lowest, threshold, highest = own[use].quantile(levels)
            axis.axhspan(lowest, highest, color=colour, alpha=0.12, lw=0)
            axis.axhline(threshold, color=colour, ls="--", label=f"threshold: {use}")
        axis.set_yscale("symlog", linthresh=1, linscale=0.4)
        axis.set(title=literal(name), xscale="log", xlabel="dilution", ylim=(-0.3, series.depth / 8), xinverted=True)
    axes[0, 0].set_ylabel("reads, at the mean depth")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


@styled
def detection_figure(detections: pd.DataFrame) -> Figure:
    alt = "How often each method finds the variant at each dilution and depth, as a known variant and by discovery."
    by_series = detections[detections["dilution"] > 0].groupby("series", sort=False)
    figure, axes = new_figure(alt, 2, len(by_series), height=5, sharex=True, sharey=True, squeeze=False)
    for column, (name, series) in zip(axes.T, by_series, strict=True):
        for axis, use in zip(column, ("known variant", "discovery"), strict=True):
            for method, rows in series.groupby("method", sort=False):
                style = {"color": INK, "ls": ":", "zorder": 3} if method == PAPER else {"color": METHOD_COLOURS[method]}
                axis.plot(rows.groupby("dilution")[use].mean(), marker="o", ms=3, label=method, **style)
            axis.set(title=literal(f"{name}: {use}"), xscale="log", xinverted=True)
        column[1].set_xlabel("dilution")
    for axis in axes[:, 0]:
        axis.set_ylabel("found")
        axis.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure
