"""What the hierarchical method learnt of a run, and whether it fits. Each figure takes the Dataset of `learn`."""

import numpy as np
import seaborn as sns
import xarray as xr
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from lowvaf.counts import FLANKS, SUBSTITUTIONS
from lowvaf.evidence import KINDS
from lowvaf.models.hierarchical.classes import FIRST_INDEL
from lowvaf.models.hierarchical.run import DISPERSIONS
from lowvaf.plots.style import BLUE, GREY, PALE, VERMILION, legend_outside, log_scale, name_label, new_figure, styled

MOST_NAMED = 60
FEWEST_OBSERVATIONS = 30
LARGEST_DOUBLING = 3


def _typical_rate(learned: xr.Dataset, over: str | list[str]) -> xr.DataArray:
    """The mean over a dimension by depth; NaN where the run has no such site."""
    return learned["rate"].weighted(learned["class_depth"]).mean(over)


def _plain_ticks(*axes: Axis) -> None:
    """As 1,000 or 1e-06: powers of ten are slow to typeset, and these go too low for percentages."""
    for axis in axes:
        axis.set_major_formatter(lambda value, _: f"{value:,.0f}" if value >= 1 else f"{value:g}")
        axis.set_minor_locator(NullLocator())


@styled
def rates_by_change(learned: xr.Dataset) -> Figure:
    figure, axis = new_figure("The typical error rate of each substitution and kind of indel, by evidence")
    rates = _typical_rate(learned, "setting").to_dataframe("rate").dropna().reset_index()
    rates["evidence"] = [KINDS[name].label for name in rates["evidence"]]
    if len(rates):
        sns.stripplot(rates, x="change", y="rate", hue="evidence", dodge=True, jitter=False, ax=axis)
        legend_outside(axis, loc="outside upper left", ncols=4)
    axis.tick_params(axis="x", labelsize=8)
    log_scale(axis, "y", rates["rate"])
    _plain_ticks(axis.yaxis)
    axis.set(xlabel="Change on the forward strand", ylabel="Errors per fragment, median site")
    axis.grid(axis="y")
    return figure


@styled
def rates_by_context(learned: xr.Dataset) -> Figure:
    alt = "Error rates by the bases on each side of a substitution, and by the length of an indel's repeat"
    figure, (flanks, repeats) = new_figure(alt, 1, 2, height=3.6, width_ratios=(3, 2))
    rates = _typical_rate(learned, "evidence")
    doublings = np.log2(
        rates[:FIRST_INDEL, : len(FLANKS)] / _typical_rate(learned, ["setting", "evidence"])[:FIRST_INDEL]
    )
    flanks.set_facecolor(PALE)
    image = flanks.imshow(doublings, cmap="RdBu_r", vmin=-2, vmax=2, aspect="auto")
    flanks.set_xticks(range(len(FLANKS)), FLANKS, rotation=90, family="monospace")
    flanks.set_yticks(range(FIRST_INDEL), SUBSTITUTIONS)
    flanks.set(title="Substitutions (grey: no such site)", xlabel="Bases before and after")
    figure.colorbar(image, label="log2 ratio to its row", extend="both")
    indels = rates[FIRST_INDEL:].dropna("change", how="all")
    for change in indels:
        seen = np.flatnonzero(change.notnull())
        repeats.plot(seen, change[seen], "o-", markersize=3, label=change["change"].item())
    log_scale(repeats, "y", indels)
    _plain_ticks(repeats.yaxis)
    repeats.set(xlabel="Copies of the repeat unit", ylabel="Errors per fragment, median site")
    repeats.set_title("Indels" if indels.size else "Indels: none seen")
    repeats.xaxis.get_major_locator().set_params(integer=True)
    if indels.size:
        repeats.legend(fontsize=8)
    return figure


@styled
def library_factors(learned: xr.Dataset) -> Figure:
    figure, axis = new_figure("Each library's error rate for each substitution, relative to the run's", height=3.8)
    depth = learned["class_depth"].sum(["change", "setting"])
    factors = learned["library"].weighted(depth).mean("evidence").transpose("library_class", "sample")
    doublings = np.log2((factors / factors.median("sample")).to_numpy())
    image = axis.imshow(
        doublings, cmap="RdBu_r", vmin=-LARGEST_DOUBLING, vmax=LARGEST_DOUBLING, aspect="auto", interpolation="nearest"
    )
    axis.set_yticks(range(factors.sizes["library_class"]), factors["library_class"].to_numpy())
    names = factors["sample"].to_numpy()
    # Where not all names fit, those of the libraries that stray most come first.
    shown: list[int] = []
    for place in np.argsort(-np.nan_to_num(np.abs(doublings)).max(axis=0)):
        if all(abs(place - other) >= len(names) / MOST_NAMED for other in shown):
            shown.append(place)
    axis.set_xticks(shown, [name_label(str(name)) for name in names[shown]], rotation=90, fontsize=7)
    axis.set_xlabel("Library")
    figure.colorbar(image, label="log2 ratio to the median", extend="both")
    return figure


@styled
def dispersion(learned: xr.Dataset) -> Figure:
    figure, axis = new_figure("The variance of error counts between samples against their mean, beside the model's")
    telling = (learned["bin_observations"] >= FEWEST_OBSERVATIONS) & (
        learned["bin_observations"] * learned["bin_mean"] >= FEWEST_OBSERVATIONS
    )
    bins = learned[["bin_mean", "bin_variance"]].isel(bin=telling.to_numpy())
    mean, snv = bins["bin_mean"].to_numpy(), learned[list(DISPERSIONS)].isel(dispersion_class=slice(-1)).median()
    line = np.geomspace(mean.min(initial=0.1), mean.max(initial=10))
    relative = float(snv["dispersion"] + snv["strand_dispersion"] / 2)
    model = f"model: {1 + float(snv['clumping']):.2f} + {relative:.2g} × mean"
    axis.plot(mean, bins["bin_variance"] / mean, "o", color=BLUE, label="observed, outliers left out")
    axis.plot(line, 1 + float(snv["clumping"]) + relative * line, color=VERMILION, label=model)
    axis.axhline(1, color=GREY, linestyle=":", label="Poisson")
    axis.set(xscale="log", yscale="log", xlabel="Mean errors in a sample at a site", ylabel="Variance over mean")
    axis.set_ylim(min(axis.get_ylim()[0], 0.7), max(axis.get_ylim()[1], 3))
    axis.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    _plain_ticks(axis.xaxis, axis.yaxis)
    axis.legend()
    return figure


@styled
def tails(learned: xr.Dataset) -> Figure:
    figure, axis = new_figure("How many counts reach each p-value, beside how many the model expects of errors")
    for name, style, colour, label in (
        ("tail_expected", "-", GREY, "expected of errors, at most"),
        ("tail_observed", "o:", VERMILION, "observed"),
        ("tail_errors", "o-", BLUE, "observed, likely variants left out"),
    ):
        counts = learned[name].where(learned[name] > 0)
        axis.plot(learned["p_value"], counts, style, color=colour, markersize=4, label=label)
    axis.set(xscale="log", xlabel="p-value", ylabel="Samples × sites that reach it")
    axis.set_ylim(0.3, 2 * max(float(learned["tail_expected"].max()), float(learned["tail_observed"].max()), 5))
    axis.set_yscale("log")
    axis.invert_xaxis()
    _plain_ticks(axis.xaxis, axis.yaxis)
    axis.legend()
    return figure
