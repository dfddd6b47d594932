"""The shipped notebooks use only names that the manual gives, so that users' copies outlive a release."""

import ast
import re
from pathlib import Path

import pytest

from lowvaf.runner.notebooks import read_notebook

TOP = Path(__file__).parents[1]
OBJECTS = {"run", "counted", "fitted", "results"}
"""What the four notebooks call lowvaf's objects."""
NOTEBOOKS = sorted(TOP.glob("notebooks/*.py")) + sorted(TOP.glob("notebooks/*/*.py"))


@pytest.fixture(scope="module")
def documented():
    """Every name, dotted or not, that the manual sets as code."""
    text = "\n".join(page.read_text("utf-8") for page in TOP.glob("docs/*.md"))
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    return {*re.findall(r"\w+", code), *re.findall(r"[\w.]*\w", code)}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_uses_only_documented_names(path, documented):
    code = "\n".join(cell.source for cell in read_notebook(path).cells if cell.cell_type == "code")
    nodes, names = list(ast.walk(ast.parse(code))), set()
    for node in nodes:
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names if alias.name.startswith("lowvaf")}
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("lowvaf"):
            names |= {node.module, *(alias.name for alias in node.names)}
    owners = names | {"plots.learned"} | (OBJECTS if path.parent.name == "notebooks" else {"run"})
    names |= {node.attr for node in nodes if isinstance(node, ast.Attribute) and ast.unparse(node.value) in owners}
    assert names and not (undocumented := sorted(names - documented)), " ".join(undocumented)
