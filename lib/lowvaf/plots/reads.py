"""A picture of the reads around a call."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from lowvaf.plots.style import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, VERMILION, YELLOW

GAP, DELETED = " ", "-"
ROWS = 18
BASE_COLOURS = {"A": GREEN, "C": BLUE, "G": ORANGE, "T": VERMILION, "N": GREY}
STRAND_COLOURS = {"forward": "#D9DEE4", "reverse": "#BFDDF0", "both": "#CDE8DC"}


@dataclass(frozen=True)
class Read:
    bases: str
    """A letter for each base of the window, in lower case if of low quality, or DELETED, or GAP."""
    insertions: list[tuple[int, str]]
    """The index of the base that each precedes, and its letters."""
    strand: str
    """Of STRAND_COLOURS: `both` is two mates."""
    family: tuple[int, ...]
    """The reads behind a molecule, from each of its strands."""


@dataclass(frozen=True)
class ReadStack:
    start: int
    """The 1-based position of the window's first base."""
    reference: str
    first: int
    last: int
    """The positions that the allele spans."""
    carriers: list[Read]
    others: list[Read]


def draw_reads(axis: Axes, stack: ReadStack) -> None:
    """Fragments with the allele above others, showing what differs from the reference."""
    first, last = stack.first, stack.last
    width, rows = len(stack.reference), [*stack.carriers, *[None] * bool(stack.carriers), *stack.others]
    cells = np.zeros((ROWS + 1, width, 4))
    letters = [(at, -1.2, base, BASE_COLOURS[base]) for at, base in enumerate(stack.reference)]
    deleted, inserted = [], []
    for row, read in enumerate(rows):
        if read is None:
            continue
        for at, (base, expected) in enumerate(zip(read.bases, stack.reference, strict=True)):
            if base == DELETED:
                deleted.append((at, row))
            elif base.upper() == expected:
                cells[row, at] = to_rgba(STRAND_COLOURS[read.strand])
            elif base != GAP:
                cells[row, at] = to_rgba(BASE_COLOURS.get(base.upper(), GREY), 1 if base.isupper() else 0.35)
                letters.append((at, row, base.upper(), "white"))
        inserted += [(at - 0.5, row) for at, _ in read.insertions]
    axis.pcolormesh(np.arange(width + 1) - 0.5, np.arange(len(cells) + 1) - 0.5, cells)
    axis.hlines(np.arange(len(rows)) + 0.5, -0.5, width - 0.5, color="white", lw=1)
    axis.plot(*np.reshape(deleted, (-1, 2)).T, "_", color=INK, ms=7, mew=1.2)
    axis.plot(*np.reshape(inserted, (-1, 2)).T, "v", color=PURPLE, mec=INK, mew=0.4, ms=6)
    across, down, text, colours = zip(*letters, strict=True)
    # One collection of outlines is drawn many times as fast as so many texts.
    glyphs = PathCollection(
        [_glyph(letter) for letter in text], [1], offsets=np.c_[across, down], offset_transform=axis.transData
    )
    glyphs.set(transform=Affine2D(), facecolor=colours, linewidth=0, zorder=3)
    axis.add_collection(glyphs, autolim=False)
    axis.axvspan(first - stack.start - 0.5, last - stack.start + 0.5, color=YELLOW, alpha=0.45, lw=0, zorder=0)
    ticks = np.array([4, first - stack.start, width - 5])
    ticks = ticks[(abs(ticks - ticks[1]) > 10) | (ticks == ticks[1])]
    axis.set_xticks(ticks, [f"{stack.start + tick:,}" for tick in ticks])
    axis.set(xlim=(-0.5, width - 0.5), ylim=(ROWS + 0.5, -2), yticks=[])
    axis.set_xlabel("Grey: forward, blue: reverse, green: both\n–: deleted, ▼: inserted", size=8)
    axis.spines[:].set_visible(False)


@cache
def _glyph(letter: str) -> Path:
    outline = TextPath((0, 0), letter, size=6.6, prop=FontProperties(family="DejaVu Sans Mono", weight="bold"))
    return outline.transformed(Affine2D().translate(-2, -2.4))
