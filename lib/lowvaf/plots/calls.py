"""A run's calls at a glance."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lowvaf.calling.filters import PASS
from lowvaf.plots.style import (
    BLUE,
    GREY,
    INK,
    PALETTE,
    VERMILION,
    legend_outside,
    log_scale,
    new_figure,
    percent,
    styled,
)
from lowvaf.plots.targets import name_samples

MOST_POINTS = 20_000


@styled
def candidates_figure(candidates: pd.DataFrame, min_qval: float) -> Figure:
    """From `Run.candidates`."""
    figure, axis = new_figure("The qval of each candidate against its allele fraction, with the threshold of a call.")
    shown = candidates.iloc[:: 1 + len(candidates) // MOST_POINTS]
    is_called, is_filtered = shown["filter"] == PASS, shown["qval"] >= min_qval
    fate = np.select([is_called, is_filtered], ["called", "filtered"], "under the threshold")
    colours = {"called": BLUE, "filtered": VERMILION, "under the threshold": GREY}
    _scatter(axis, shown["vaf"], shown["qval"].clip(lower=1), fate, colours)
    axis.axhline(min_qval, color=INK, lw=0.8, ls="--", label=f"qval {min_qval:g}")
    log_scale(axis, "x", [*shown["vaf"], 0.01, 1])
    log_scale(axis, "y", [1, 1000], fractions=False)
    axis.set(xlabel="Allele fraction (VAF)", ylabel="qval")
    legend_outside(axis, loc="outside upper left", ncols=4)
    return figure


@styled
def pairs_figure(pairs: pd.DataFrame) -> Figure:
    """From the table `pairs`."""
    figure, axis = new_figure("Each allele's fraction in the tumour against that in its normal, by status.", height=3.4)
    shown = pairs.iloc[:: 1 + len(pairs) // MOST_POINTS].dropna(subset=["normal_vaf", "tumor_vaf"])
    fractions = shown[["normal_vaf", "tumor_vaf"]]
    # Zero has no place on a logarithmic axis, so it stands a power of ten under the faintest value.
    floor = 10 ** np.floor(np.log10(np.nanmin([*fractions[fractions > 0].min(), 0.01])) - 1)
    fractions = fractions.clip(lower=floor)
    colours = dict(zip(sorted(set(shown["status"])), cycle(PALETTE), strict=False))
    _scatter(axis, fractions["normal_vaf"], fractions["tumor_vaf"], shown["status"].to_numpy(), colours)
    axis.plot([floor, 1], [floor, 1], color=GREY, lw=0.6, label="equal")
    ticks = np.geomspace(floor, 1, round(-np.log10(floor)) + 1)
    for which, side in (("x", axis.xaxis), ("y", axis.yaxis)):
        log_scale(axis, which, ticks)
        side.set_ticks(ticks, ["0", *map(percent, ticks[1:])])
    axis.set(xlabel="VAF in the normal", ylabel="VAF in the tumour")
    legend_outside(axis, loc="outside right center", fontsize=8)
    return figure


def _scatter(axis: Axes, x: pd.Series, y: pd.Series, group: np.ndarray, colours: dict[str, str]) -> None:
    """Groups differ in shape as well as colour."""
    import seaborn as sns

    if len(group):
        order = [name for name in colours if name in group]
        groups = {"hue": group, "style": group, "hue_order": order, "style_order": order}
        sns.scatterplot(x=x.to_numpy(), y=y.to_numpy(), palette=colours, s=22, linewidth=0, ax=axis, **groups)


@styled
def concordance_figure(identity: pd.DataFrame, samples: pd.Index) -> Figure:
    """From the table `identity`."""
    import seaborn as sns

    alt = "The share of equal genotypes in each two samples, as a heat map."
    figure, axis = new_figure(alt, height=min(2.5 + 0.12 * len(samples), 8.5))
    one_way = identity.pivot(index="sample", columns="other", values="concordance").reindex(samples, columns=samples)
    bar = {"label": "Concordance", "format": PercentFormatter(1), "shrink": 0.7}
    options = {"cmap": "viridis_r", "square": True, "xticklabels": False, "yticklabels": False, "rasterized": True}
    sns.heatmap(one_way.fillna(one_way.T).to_numpy(), vmin=0, vmax=1, cbar_kws=bar, ax=axis, **options)
    for which in "xy":
        name_samples(axis, which, samples, shift=0.5)
    return figure
