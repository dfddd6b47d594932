"""HTML from templates, in which a user's text stays text, and data for the page's scripts."""

import json
from base64 import b64encode
from importlib.metadata import version
from typing import Any

import deflate
import jinja2
import numpy as np
from IPython.display import HTML
from markupsafe import Markup

_LOADER = jinja2.PackageLoader("lowvaf.report")
TEMPLATES = jinja2.Environment(loader=_LOADER, autoescape=True, trim_blocks=True, lstrip_blocks=True)
TEMPLATES.globals["version"] = version("lowvaf")
TEMPLATES.globals["source"] = lambda name: Markup(_LOADER.get_source(TEMPLATES, name)[0])


def render(template: str, **values: Any) -> Markup:
    return Markup(TEMPLATES.get_template(f"{template}.html").render(values))


def output(template: str, **values: Any) -> HTML:
    """For a notebook's cell. The classes keep JupyterLab from reading a name such as $x$ as mathematics."""
    return HTML(f'<div class="tex2jax_ignore mathjax_ignore">{render(template, **values)}</div>')


def packed(data: Any, role: str = "") -> Markup:
    """Lists, dicts and arrays as an inert element of compressed JSON, which `unpack` of elements.js reads."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False, default=_as_list)
    letters = b64encode(deflate.zlib_compress(text.encode(), 5)).decode()
    return Markup(f'<script type="application/octet-stream" class="{role}">{letters}</script>')


def _as_list(values: Any) -> Any:
    """JSON has no NaN, and masked numbers become null."""
    array = np.asarray(values)
    return (np.ma.masked_invalid(array) if array.dtype.kind == "f" else array).tolist()


def rounded(values: Any, digits: int = 6) -> np.ndarray:
    """To so many significant digits. The result files have six."""
    distinct, place = np.unique(np.asarray(values, float), return_inverse=True)
    return np.array([float(f"{value:.{digits}g}") for value in distinct.tolist()])[place]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


TEMPLATES.filters["counted"] = counted
