"""A notebook as one file that opens offline: nbconvert's HTML, with its style, scripts and equations inside."""

from collections.abc import Mapping
from functools import cache

from latex2mathml.converter import convert as mathml
from markupsafe import Markup
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter

from lowvaf.report.templating import TEMPLATES, render


def notebook_page(notebook: NotebookNode, title: str, pages: Mapping[str, str], *, code: bool) -> str:
    """An executed notebook as a page, with links to `pages` (file name: label).

    Without `code` it is a report: no code, logs or bare values, and no cells tagged `notebook-only`.
    Text tagged `help` is folded away.
    """
    body, _ = _exporter().from_notebook_node(notebook, {"with_code": code})
    colours = Markup(HtmlFormatter().get_style_defs(".highlight") if code else "")
    has_charts = 'class="run-data"' in body
    return render("page", body=Markup(body), title=title, pages=pages, colours=colours, has_charts=has_charts)


class _OfflineRenderer(IPythonRenderer):
    """nbconvert leaves equations to MathJax, which needs the network. Browsers draw MathML themselves."""

    def block_math(self, body: str) -> str:
        return mathml(body, xmlns="", display="block")

    def inline_math(self, body: str) -> str:
        return mathml(body, xmlns="")


class _OfflineExporter(HTMLExporter):
    def markdown2html(self, source: str) -> str:
        return MarkdownWithMath(renderer=_OfflineRenderer(escape=False, exclude_anchor_links=True)).render(source)


@cache
def _exporter() -> HTMLExporter:
    return _OfflineExporter(
        template_name="basic",
        template_file="cells.html.j2",
        extra_loaders=[TEMPLATES.loader],
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        optimistic_validation=True,
    )
