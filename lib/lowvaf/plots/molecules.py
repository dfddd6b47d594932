"""Libraries with UMIs: their molecules, families, errors and saturation."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from lowvaf.evidence import SUPPORTS
from lowvaf.molecules.sizes import errors_by_support, molecules_at, molecules_by_support
from lowvaf.plots.style import BLUE, GREEN, GREY, INK, SKY, log_scale, new_figure, shorten_ticks, styled
from lowvaf.plots.targets import name_samples

SUPPORT_COLOURS = dict(zip(SUPPORTS, (GREY, SKY, BLUE, GREEN), strict=True))
SHOWN_SHARE = 0.99
"""Of the molecules. The few larger families are left off the axis."""


@styled
def molecules_figure(totals: xr.Dataset) -> Figure:
    """From `Counted.totals`."""
    figure, axis = new_figure("Each sample's molecules on the target, by the reads behind them.", height=3.6)
    found = molecules_by_support(totals)
    found = found.iloc[np.argsort(found.sum(axis=1).to_numpy())]
    below = found.cumsum(axis=1) - found
    for support in found.columns[found.any()]:
        style = {"color": SUPPORT_COLOURS[support], "label": SUPPORTS[support]}
        axis.bar(np.arange(len(found)), found[support], bottom=below[support], **style)
    name_samples(axis, "x", found.index)
    axis.set(ylabel="Molecules", xlim=(-1, max(len(found), 6)))
    shorten_ticks(axis.yaxis)
    figure.legend(loc="outside upper left", ncols=len(SUPPORTS))
    return figure


@styled
def families_figure(totals: xr.Dataset, survey: xr.Dataset) -> Figure:
    """From `Counted.totals` and `Counted.survey`. A line is a sample."""
    alt = (
        "Family sizes; the error rate of each kind of evidence; and the molecules that more or fewer reads would find."
    )
    figure, (by_size, by_support, by_effort) = new_figure(alt, 1, 3, height=3.2)
    sizes = totals["sizes"].sum("is_duplex").to_numpy()
    sizes = sizes[sizes.any(axis=1)]
    line = {"color": BLUE, "alpha": max(len(sizes) ** -0.4, 0.15), "linewidth": 1.2}

    pooled = sizes.sum(axis=0).cumsum()
    shown = np.arange(1, max(pooled.searchsorted(SHOWN_SHARE * pooled[-1]), 5) + 1)
    by_size.plot(shown, (sizes[:, shown] / sizes.sum(axis=1, keepdims=True)).T, **line)
    by_size.set(title="Family sizes", xlabel="Reads of a molecule", ylabel="Share of molecules", ylim=(0, None))
    by_size.locator_params(axis="x", integer=True)
    shorten_ticks(by_size.yaxis, fractions=True)

    _draw_errors(by_support, errors_by_support(survey))

    for efforts, dashes in ((np.linspace(0, 1, 21), "-"), (np.linspace(1, 3, 11), ":")):
        by_effort.plot(efforts, [molecules_at(sizes, effort) for effort in efforts], dashes, **line)
    by_effort.axvline(1, color=GREY, linewidth=0.8)
    by_effort.set(title="Would more reads find more?", xlabel="Times the reads of this run", ylabel="Molecules")
    by_effort.set(xlim=(0, 3), ylim=(0, None))
    shorten_ticks(by_effort.yaxis)
    return figure


def _draw_errors(axis: Axes, errors: pd.DataFrame) -> None:
    """With 95% Poisson intervals. A kind that shows no error has only its upper bound."""
    errors = errors[errors["depth"] > 0]
    count, depth, places = errors["errors"].to_numpy(), errors["depth"].to_numpy(), np.arange(len(errors))
    low, high = np.nan_to_num(special.gammaincinv([count, count + 1], [[0.025], [0.975]])) / depth
    axis.vlines(places, low, high, INK, linewidth=0.8)
    axis.scatter(places, count / depth, color=[SUPPORT_COLOURS[support] for support in errors.index], zorder=3)
    log_scale(axis, "y", np.append(count / depth, high))
    axis.set_xticks(
        places, [SUPPORTS[support].replace(" ", "\n", 1).replace(" or more", "+") for support in errors.index]
    )
    axis.set(title="Errors by kind of evidence", ylabel="Share of bases that are wrong", xlim=(-0.6, len(errors) - 0.4))
