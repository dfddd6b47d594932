"""Sequencing errors: by library, substitution, context and homopolymer."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lowvaf.counts import BASES, FLANKS, is_snv, length_change
from lowvaf.models.base import Fit
from lowvaf.plots.style import (
    BLUE,
    INK,
    PALE,
    PALETTE,
    VERMILION,
    decades,
    legend_outside,
    log_scale,
    name_label,
    new_figure,
    shorten_ticks,
    styled,
)
from lowvaf.plots.targets import name_samples

COMPLEMENT = str.maketrans("ACGT", "TGCA")
CHANGES = ("C>A", "C>G", "C>T", "T>A", "T>C", "T>G")
SUBSTITUTIONS = [change for pyrimidine in CHANGES for change in (pyrimidine, pyrimidine.translate(COMPLEMENT))]
LONGEST_RUN = 10


@styled
def spectrum_figure(spectrum: pd.DataFrame) -> Figure:
    """From `Results.spectrum`."""
    alt = "Each library's error rate for the 12 substitutions, with damaged libraries marked, and against the run's."
    figure, (above, below) = new_figure(alt, 2, height=5.6, height_ratios=(4, 3))
    spectrum = spectrum.assign(place=spectrum["substitution"].map(SUBSTITUTIONS.index))
    _draw_strips(above, spectrum[spectrum["damage"] == ""], "a library")
    damaged = spectrum[spectrum["damage"] != ""]
    if len(damaged):
        above.plot(damaged["place"], damaged["error_rate"], "D", ms=5, color=VERMILION, label="damaged")
    worst = damaged.sort_values("error_rate").drop_duplicates("substitution", keep="last")
    for row in worst.drop_duplicates(["sample", "damage"]).itertuples():
        text, place = f"{name_label(row.sample)}: {row.damage}", (row.place, row.error_rate)
        above.annotate(text, place, (-5, 6), textcoords="offset points", color=VERMILION, size=8)
    log_scale(above, "y", spectrum["error_rate"])
    figure.legend(*above.get_legend_handles_labels(), loc="outside upper left", ncols=3)

    folds = spectrum.pivot(index="place", columns="sample", values="fold")[spectrum["sample"].unique()]
    colours = colormaps["RdBu_r"].with_extremes(bad=PALE)
    mesh = below.imshow(folds, colours, LogNorm(1 / 8, 8), aspect="auto", interpolation="nearest")
    bar = figure.colorbar(mesh, label="Against the run's median", pad=0.015, fraction=0.03)
    bar.set_ticks([1 / 8, 1 / 2, 1, 2, 8], labels=["⅛", "½", "1", "2×", "8×"])
    bar.minorticks_off()
    below.set_yticks(range(len(SUBSTITUTIONS)), SUBSTITUTIONS, size=7)
    name_samples(below, "x", folds.columns)
    return figure


@styled
def site_rates_figure(profile: Fit) -> Figure:
    """From `Run.profile`."""
    figure, axis = new_figure("The fitted error rate of each site, by kind of change.")
    sites = profile.sites.table
    lengthening = length_change(sites)
    change = (sites["ref"] + ">" + sites["alt"]).mask(lengthening > 0, "ins").mask(lengthening < 0, "del")
    kinds = [*SUBSTITUTIONS, *(kind for kind in ("ins", "del") if (change == kind).any())]
    rates = pd.DataFrame(profile.error_rate).median(axis=1)
    table = pd.DataFrame({"place": pd.Index(kinds).get_indexer(change), "error_rate": rates}).query("place >= 0")
    _draw_strips(axis, table, "a site, in its median sample", kinds)
    log_scale(axis, "y", table["error_rate"])
    figure.legend(loc="outside upper left", ncols=2)
    return figure


@styled
def context_figure(errors: pd.DataFrame) -> Figure:
    """From `Results.errors_by_site`."""
    alt = "Error rate by substitution and neighbouring bases, and by the length of the homopolymer."
    figure, (left, right) = new_figure(alt, 1, 2, height=3.2, width_ratios=(3, 2))
    snvs = errors[is_snv(errors)]
    pooled = snvs.groupby(["context", "alt"], as_index=False)[["errors", "depth"]].sum()
    sums = np.zeros((2, len(CHANGES), len(FLANKS)))
    for context, base, *counts in pooled[~pooled["context"].str.contains("N")].itertuples(index=False):
        if context[1] in "AG":
            context, base = context.translate(COMPLEMENT)[::-1], base.translate(COMPLEMENT)
        sums[:, CHANGES.index(f"{context[1]}>{base}"), FLANKS.index(f"{context[0]}_{context[2]}")] += counts
    rates = sums[0] / np.where(sums[1] > 0, sums[1], np.nan)
    low, high = decades(rates)
    colours = colormaps["viridis_r"].with_extremes(bad=PALE)
    mesh = left.imshow(np.maximum(rates, low), colours, LogNorm(low, high), aspect="auto")
    shorten_ticks(figure.colorbar(mesh, pad=0.02).long_axis, fractions=True)
    left.set_xticks(range(len(FLANKS)), FLANKS, size=7, rotation=90, family="monospace")
    left.set_yticks(range(len(CHANGES)), CHANGES)
    left.set(xlabel="Neighbouring bases (grey: not on the target)", title="Error rate by context, strands pooled")
    _draw_homopolymers(right, errors, snvs)
    if right.lines:
        legend_outside(right, loc="outside lower right", ncols=3, fontsize=8)
    return figure


def _draw_homopolymers(axis: Axes, errors: pd.DataFrame, snvs: pd.DataFrame) -> None:
    import seaborn as sns

    def by_length(table: pd.DataFrame, values: pd.Series) -> pd.Series:
        return values.groupby(table["repeat"].clip(1, LONGEST_RUN)).sum()

    bases = snvs["depth"] / (len(BASES) - 1)
    lines = {"substitutions, per base": by_length(snvs, snvs["errors"]) / by_length(snvs, bases)}
    # A run with no indel lists no allele, so the depth of all the runs comes from their bases.
    runs = by_length(snvs, bases / snvs["repeat"].clip(lower=1))
    for kind, change in (("deletions", -1), ("insertions", 1)):
        indels = errors[length_change(errors) == change]
        lines[f"1-base {kind}, per homopolymer"] = by_length(indels, indels["errors"]) / runs
    rates = pd.DataFrame(lines).where(lambda rates: rates > 0).dropna(axis="columns", how="all")
    if rates.size:
        sns.lineplot(rates, markers=True, dashes=False, palette=PALETTE[: rates.shape[1]], linewidth=1, ax=axis)
    log_scale(axis, "y", rates)
    axis.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axis.set(xlabel=f"Homopolymer length (bases; {LONGEST_RUN}: or more)", ylabel="Error rate", title="By homopolymer")


def _draw_strips(axis: Axes, table: pd.DataFrame, label: str, kinds: list[str] = SUBSTITUTIONS) -> None:
    """A strip of `error_rate` for each `place`, with its median."""
    import seaborn as sns

    # stripplot would draw its jitter from numpy's global generator, which is the user's.
    across = table["place"] + np.random.default_rng(0).uniform(-0.25, 0.25, len(table))
    rates, size = table["error_rate"].where(table["error_rate"] > 0), 9 if len(table) < 1000 else 4
    sns.scatterplot(x=across, y=rates, s=size, linewidth=0, alpha=0.5, color=BLUE, label=label, legend=False, ax=axis)
    medians = table.groupby("place")["error_rate"].median()
    axis.plot(medians[medians > 0], "_", ms=28, mew=1.5, color=INK)
    axis.plot([], color=INK, label="median")
    axis.set_xticks(range(len(kinds)), kinds)
    axis.set(xlabel="", ylabel="Error rate", xlim=(-0.6, len(kinds) - 0.4))
    axis.grid(axis="y")
