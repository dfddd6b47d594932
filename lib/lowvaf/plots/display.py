"""Figures in notebooks, whatever backend matplotlib was given."""

import warnings
from io import BytesIO

import numpy as np
import PIL.Image
from IPython.display import Image, display
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from lowvaf.plots.style import mark_simulated, styled

DPI, SHOWN_DPI = 160, 110
"""More dots than are shown, for print and fine screens."""


@styled
def png_of(figure: Figure) -> bytes:
    """In 256 colours, which takes a third of the bytes and less time."""
    picture, canvas = BytesIO(), FigureCanvasAgg(figure)
    figure.set_dpi(DPI)
    with warnings.catch_warnings():
        # The tables beside a figure spell out any name that its font cannot.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        canvas.draw()
    pixels = PIL.Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    pixels = pixels.quantize(method=PIL.Image.Quantize.FASTOCTREE)
    # Averaging leaves white a shade darker than the page.
    pixels.putpalette([255 if value > 250 else value for value in pixels.getpalette() or ()])
    pixels.save(picture, "png")
    return picture.getvalue()


def show(figure: Figure, *, simulated: bool) -> None:
    """Put a figure in the notebook, with its alt text."""
    width = round(figure.get_figwidth() * SHOWN_DPI)
    picture = png_of(mark_simulated(figure) if simulated else figure)
    display(Image(picture, format="png", alt=str(figure.get_label()), width=width))
