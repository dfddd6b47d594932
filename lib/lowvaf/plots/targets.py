"""Depth and detection limits, by sample and along the target."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator

from lowvaf.counts import depth_of
from lowvaf.models.sites import total
from lowvaf.plots.style import (
    BLUE,
    GREY,
    PALE,
    VERMILION,
    decades,
    literal,
    name_label,
    new_figure,
    shorten_ticks,
    styled,
)

MOST_NAMES = 100
MOST_COLUMNS = 1000
MOST_LANDMARKS = 6


@styled
def depth_figure(coverage: pd.DataFrame) -> Figure:
    """From `Run.coverage`."""
    figure, axis = new_figure("Each sample's mean depth on the target, from the shallowest to the deepest.", height=3.6)
    depth = coverage["mean_depth"].sort_values()
    failed = np.flatnonzero(coverage["status"][depth.index] == "failed")
    axis.bar(np.arange(len(depth)), depth, 0.8 if len(depth) <= MOST_NAMES else 1, color=BLUE)
    axis.axhline(depth.median(), color=GREY, lw=0.8, ls="--", label="median")
    if len(failed):
        axis.plot(failed, depth.iloc[failed], "x", color=VERMILION, clip_on=False, zorder=3, label="failed")
    name_samples(axis, "x", depth.index)
    axis.set(ylabel="Mean depth (fragments)", xlim=(-1, len(depth)))
    shorten_ticks(axis.yaxis)
    figure.legend(loc="outside upper left", ncols=2)
    return figure


@styled
def depth_map(survey: xr.Dataset) -> Figure:
    """From `Run.survey`."""
    positions = pd.MultiIndex.from_arrays([survey["chrom"].to_numpy(), survey["pos"].to_numpy()])
    depth = pd.DataFrame(total(depth_of(survey)), survey["sample"].to_numpy(), positions)
    return _along_target(depth.where(depth > 0), survey.attrs["panel_size"], "Depth (fragments)", "no reads", False)


@styled
def limit_map(limits: pd.DataFrame, panel_size: int) -> Figure:
    """From `report.summaries.limits_by_position`, or some of its rows."""
    return _along_target(limits, panel_size, "Detection limit (VAF)", "nothing could be called", True)


def name_samples(axis: Axes, which: str, names: pd.Index, shift: float = 0) -> None:
    """Put names along the `x` or `y` axis, if there is room."""
    side = getattr(axis, f"{which}axis")
    if len(names) > MOST_NAMES:
        side.set(ticks=[], label_text=f"{len(names):,} samples")
        return
    side.set_ticks(np.arange(len(names)) + shift, [name_label(name) for name in names])
    side.set_tick_params(length=0, labelsize=8 if len(names) <= 40 else 6, labelrotation=90 * (which == "x"))


def _along_target(values: pd.DataFrame, panel_size: int, label: str, absent: str, is_limit: bool) -> Figure:
    """Samples by positions, where dark is poor. A column that stands for several positions shows their worst."""
    count = values.shape[1]
    starts = np.unique(np.linspace(0, count, MOST_COLUMNS, endpoint=False).astype(int))
    if len(values) > MOST_NAMES:
        order = values.fillna(1 if is_limit else 0).median(axis=1).sort_values(ascending=not is_limit)
        values = values.loc[order.index]
    cells = (np.maximum if is_limit else np.minimum).reduceat(values.to_numpy(float), starts, axis=1)
    height = 1.5 + (min(0.15 * len(values), 8) if len(values) <= MOST_NAMES else 4)
    figure, axis = new_figure(f"{label} of each sample along the target, as a heat map.", height=height)
    colours = colormaps["viridis_r" if is_limit else "viridis"].with_extremes(bad=PALE)
    edges = np.r_[starts, count], np.arange(len(values) + 1) - 0.5
    low, high = decades(cells)
    if not is_limit:
        high = np.nanmax(cells, initial=1)
        low = min(low, high / 100)
    mesh = axis.pcolormesh(*edges, cells, cmap=colours, norm=LogNorm(low, high))
    ticks = LogLocator(subs=(1, 2, 5) if high < 2000 * low else (1,))
    bar = figure.colorbar(mesh, label=label, ticks=ticks, pad=0.015, fraction=0.02, aspect=22, anchor=(0, 1))
    shorten_ticks(bar.long_axis, fractions=is_limit)
    name_samples(axis, "y", values.index)
    if len(values) > MOST_NAMES:
        axis.set_ylabel(f"{len(values):,} samples, the poorest first")
    axis.invert_yaxis()
    _mark_positions(axis, values.columns, panel_size)
    if np.isnan(cells).any():
        axis.legend(handles=[Patch(color=PALE, label=absent)], loc="lower left", bbox_to_anchor=(0, 1), borderpad=0)
    return figure


def _mark_positions(axis: Axes, positions: pd.Index, panel_size: int) -> None:
    """Rule off the stretches of the target, and name some of their starts."""
    chrom, pos = (positions.get_level_values(level).to_numpy() for level in (0, 1))
    step = np.diff(pos) > 10 + panel_size / len(pos)
    breaks = 1 + np.flatnonzero((chrom[1:] != chrom[:-1]) | step)
    if len(breaks) <= min(40, len(pos) / 4):
        axis.vlines(breaks, *axis.get_ylim(), color="white", lw=1.5)
    spacing, ticks = len(pos) / MOST_LANDMARKS, [0]
    for at in breaks if len(breaks) else range(len(pos)):
        if ticks[-1] + spacing <= at <= len(pos) - spacing / 2:
            ticks.append(int(at))
    axis.set_xticks(ticks, [literal(f"{chrom[at]}:{pos[at]:,}") for at in ticks], ha="left", size=8)
    sampled = f" ({len(pos):,} evenly spread positions of {panel_size:,})" if len(pos) < panel_size else ""
    axis.set_xlabel(f"Position along the target{sampled}")
