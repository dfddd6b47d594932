"""The one visual style: colour-blind safe colours, and figures that need no pyplot."""

from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any, ParamSpec, TypeVar

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import EngFormatter, NullLocator
from numpy.typing import ArrayLike

# The palette of Okabe and Ito.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, YELLOW = PALETTE = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
    "#F0E442",
)
INK, GREY, PALE = "#1F2933", "#7B8794", "#E4E7EB"
METHOD_COLOURS = {"hierarchical": BLUE, "needlestack": VERMILION, "backtrack": GREEN, "aggregate": ORANGE}
WIDTH = 9.0
"""Inches: fills the report's column."""

Arguments = ParamSpec("Arguments")
Drawn = TypeVar("Drawn")
STYLE: dict[Any, Any] = {
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "figure.dpi": 110,
    "font.size": 9,
    "grid.color": PALE,
    "legend.frameon": False,
    "text.color": INK,
    "xtick.color": INK,
    "ytick.color": INK,
}


def styled(draw: Callable[Arguments, Drawn]) -> Callable[Arguments, Drawn]:
    """A decorator: the function draws in lowvaf's style, and leaves the user's rcParams as they were."""
    return mpl.rc_context(STYLE)(draw)


@styled
def new_figure(alt: str, rows: int = 1, columns: int = 1, *, height: float = 3.0, **grid: Any) -> tuple[Figure, Any]:
    """A figure and its axes. `alt` describes it to readers who cannot see it, and is kept as the figure's label."""
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    figure.set_label(alt)
    axes = figure.subplots(rows, columns, **grid)
    for axis in figure.axes:
        # Ticks are made when the figure is drawn, by which time the user's rcParams are back.
        axis.tick_params(which="both", colors=INK, labelsize=STYLE["font.size"], grid_color=PALE)
    return figure, axes


def legend_outside(axis: Axes, **options: Any) -> None:
    """Give the figure the legend of these axes, in place of any that seaborn drew within them."""
    axis.legend_ = None
    axis.figure.legend(*axis.get_legend_handles_labels(), **options)


def literal(text: str) -> str:
    """A user's text, kept from being read as mathematics."""
    return text.replace("$", r"\$")


def mark_simulated(figure: Figure) -> Figure:
    figure.suptitle("Simulated data", x=0.995, ha="right", color=VERMILION, fontsize=8, fontweight="bold")
    return figure


def name_label(name: str) -> str:
    """A sample's name for an axis. A long one loses its middle, since names differ at their ends."""
    name = name.replace("\t", " ")
    return literal(name if len(name) <= 24 else f"{name[:11]}…{name[-12:]}")


def percent(fraction: float) -> str:
    """To two significant digits, or three where that would round up to all: 0.030%, 4.5%, 50%, 99.7%."""
    digits = significant(min(fraction, 0.999), 3) if 0.99 < fraction < 1 else significant(fraction, 2)
    return f"{digits.scaleb(2):f}%" if fraction else "0%"


def significant(value: float, digits: int) -> Decimal:
    """What a reader of the result files, which have six digits, would get by rounding: 0.125 gives 0.13."""
    return Context(digits, ROUND_HALF_UP).create_decimal(f"{value:.5e}")


def shorten_ticks(*axes: Axis, fractions: bool = False) -> None:
    """Label ticks as 20k or as 0.1%. Unlike powers of ten, these need no slow typesetting."""
    for axis in axes:
        axis.set_major_formatter(_percent_tick if fractions else EngFormatter(sep=""))
        axis.set_minor_locator(NullLocator())


def _percent_tick(fraction: float, _: float) -> str:
    return f"{np.format_float_positional(100 * fraction, 3, fractional=False, trim='-')}%"


def log_scale(axes: Axes, which: str, values: ArrayLike, *, fractions: bool = True) -> None:
    """Make the `x` or `y` axis logarithmic, over the whole powers of ten that hold these values."""
    low, high = decades(values)
    axes.set(**{f"{which}scale": "log", f"{which}lim": (low / 1.2, high * 1.2)})
    shorten_ticks(getattr(axes, f"{which}axis"), fractions=fractions)


def decades(values: ArrayLike) -> tuple[float, float]:
    """The powers of ten on either side of the positive values."""
    numbers = np.asarray(values, float)
    logs = np.log10(numbers[numbers > 0]) if (numbers > 0).any() else np.zeros(1)
    high = np.ceil(logs.max())
    return 10 ** min(np.floor(logs.min()), high - 1), 10**high
