"""Figures in notebooks, whatever backend matplotlib was given."""

import multiprocessing
import warnings
from collections import deque
from functools import partial
from io import BytesIO
from multiprocessing.process import BaseProcess
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import PIL.Image
from IPython.display import DisplayHandle, Image, display
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from lowvaf.errors import LowvafError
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
    figure = mark_simulated(figure) if simulated else figure
    image = partial(Image, format="png", alt=str(figure.get_label()), width=round(figure.get_figwidth() * SHOWN_DPI))
    if ASIDE.cores:
        ASIDE.draw(figure, image)
    else:
        display(image(png_of(figure)))


class _Aside:
    """Under `lowvaf run` nobody is watching, so figures are drawn on spare cores while the next cells run."""

    def __init__(self) -> None:
        self.cores = 0
        self._unfinished: deque[tuple[BaseProcess, IO[bytes], DisplayHandle, partial[Image]]] = deque()

    def draw(self, figure: Figure, image: partial[Image]) -> None:
        """A forked process has the figure as it is now, whatever the notebook goes on to do with it."""
        self.finish(leaving=self.cores)
        file = TemporaryFile()  # noqa: SIM115

        def write() -> None:
            with file:
                file.write(png_of(figure))

        process = multiprocessing.get_context("fork").Process(target=write)
        process.start()
        self._unfinished.append((process, file, display("", display_id=True), image))

    def finish(self, leaving: int = 0) -> None:
        """Put the figures into the places that were kept for them."""
        while len(self._unfinished) > leaving:
            process, file, place, image = self._unfinished.popleft()
            with file:
                process.join()
                if process.exitcode:
                    raise LowvafError(f"A figure failed, and --workers 1 will say why: {image.keywords['alt']}")
                file.seek(0)
                place.update(image(file.read()))


ASIDE = _Aside()
