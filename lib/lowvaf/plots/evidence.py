"""All that bears on one call: the other samples, the strands and the reads."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lowvaf.calling.context import CallingContext
from lowvaf.calling.observations import with_fractions
from lowvaf.evidence import are_molecules, kinds_along, labels_of
from lowvaf.models.base import Fit
from lowvaf.plots.reads import ReadStack, draw_reads
from lowvaf.plots.regression import draw_regression
from lowvaf.plots.style import GREY, VERMILION, new_figure, shorten_ticks, styled

BOTTOM, HEIGHT = 0.22, 0.64


@styled
def evidence_figure(fit: Fit, sample: str, context: CallingContext, reads: ReadStack | None) -> Figure:
    """One sample at the one site of `fit`."""
    site, column = fit.sites.table.iloc[0], fit.sites.samples.tolist().index(sample)
    alt = (
        f"Evidence for {site['chrom']}:{site['pos']} {site['ref'][:20]}>{site['alt'][:20]} in {sample}: "
        "alternate fragments against depth in all samples, with expected errors and qval contours"
        f"{'; allele fraction by strand' * fit.sites.stranded}{'; reads around the site' * bool(reads)}."
    )
    figure, regression = new_figure(alt, height=3.0)
    # A report holds dozens of these, and working out a layout takes longer than drawing them.
    figure.set_layout_engine(None)
    regression.set_position((0.062, BOTTOM, 0.25 if reads else 0.5, HEIGHT))
    draw_regression(regression, fit, context.model, context.min_qval, column)
    regression.set_title("Among all samples", y=1)
    figure.legend(loc="lower left", ncols=5, fontsize=7, columnspacing=1.2, handletextpad=0.4, borderaxespad=0.3)
    if fit.sites.stranded:
        _draw_strands(figure.add_axes((0.395 if reads else 0.68, BOTTOM, 0.14 if reads else 0.28, HEIGHT)), fit, column)
    if reads:
        axis = figure.add_axes((0.565, BOTTOM, 0.425, HEIGHT))
        draw_reads(axis, reads)
        axis.set_title(f"Some reads: {len(reads.carriers)} with the allele, {len(reads.others)} without", y=1)
    return figure


def _draw_strands(axis: Axes, fit: Fit, column: int) -> None:
    counts = {"alt_count": fit.sites.alt[0, column], "depth": fit.sites.depth[0, column]}
    labels = labels_of(kinds_along(fit.sites.depth))
    table = with_fractions(pd.DataFrame(counts, labels)).query("depth > 0")
    rows, overall = np.arange(len(table)), table["alt_count"].sum() / table["depth"].sum()
    right = min(max(2.5 * overall, 1.15 * table["vaf"].max()) or table["vaf_high"].min(), 1.04)
    is_cut = (table["vaf_high"] > right).to_numpy()
    axis.axvline(overall, color=GREY, lw=0.6, ls=":")
    axis.hlines(rows, table["vaf_low"], table["vaf_high"], color=VERMILION, lw=1.2)
    axis.plot(table["vaf"], rows, "D", ms=4, color=VERMILION, clip_on=False)
    axis.plot(np.full(is_cut.sum(), right), rows[is_cut], ">", ms=5, color=VERMILION, clip_on=False)
    for row, (label, count, depth) in enumerate(table[["alt_count", "depth"]].itertuples()):
        text = ("\n" if len(table) <= 4 else " ").join([label, f"{count:,} of {depth:,}"])
        axis.text(0.02 * right, row - 0.16, text, size=7, bbox={"facecolor": "white", "linewidth": 0, "pad": 0.5})
    axis.set(xlim=(0, right), ylim=(max(len(table), 3) - 0.7, -0.75), yticks=[], xlabel="VAF, 95% interval")
    axis.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    shorten_ticks(axis.xaxis, fractions=True)
    axis.set_title("By kind of evidence" if are_molecules(kinds_along(fit.sites.depth)) else "By strand", y=1)
