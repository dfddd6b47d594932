"""The notebooks and the report on runs of other shapes: each method, tables and VCF, none and many calls."""

import io
import re
import shlex

import pandas as pd
import pytest

from lowvaf.report.pages import notebook_page
from tests.report.runs import NOTEBOOKS, in_this_process, lowvaf, table_run, vcf_run


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report(parameters, notebooks=NOTEBOOKS):
    *_, last = (in_this_process(name, parameters) for name in notebooks)
    page = parameters.with_suffix(".html")
    page.write_text(notebook_page(last, "report", {}, code=False), "utf-8")
    return page


@pytest.mark.parametrize("method", ["hierarchical", "needlestack", "backtrack", "aggregate"])
def test_each_method_on_a_vcf(method, tmp_path, visit):
    page = visit(report(vcf_run(tmp_path, method)))
    text = page.inner_text("main")
    assert "12 of 12 samples pass, with 13 calls" in text and "No control was marked" in text
    assert page.locator(".listing[data-noun=call] .of-position a").count() == 13
    assert page.locator(".card figcaption").all_inner_texts() == ["Among all samples"]
    assert "the checks on reads were skipped" in text and "no fair sample" in text
    assert ("Rabadan R" in text, "Delhomme TM" in text) == (method != "needlestack", method[0] in "hn")


def test_no_calls(tmp_path, visit):
    page = visit(report(table_run(tmp_path, model={"method": "backtrack"}, depth=500)))
    assert re.match(
        r"12 of 12 samples pass, with no calls; the typical detection limit is", page.inner_text(".verdict")
    )
    assert {"No calls.", "No warnings."} <= set(page.locator(".none").all_inner_texts())
    assert page.locator("img").count() == 3


def test_a_method_that_could_fit_nothing_says_so(tmp_path, visit):
    page = visit(report(table_run(tmp_path, model={"method": "needlestack"}, depth=24, depth_spread=0)))
    assert "no detection limit could be set" in page.inner_text(".verdict")
    assert "Nothing could be called" in page.inner_text(".warnings")


def test_a_run_too_large_to_embed_says_what_is_left_out(tmp_path, visit, monkeypatch):
    for name, value in {"limits.MOST_WHOLE": 0, "limits.MOST_CHOSEN": 400, "evidence.MOST_BYTES": 100}.items():
        monkeypatch.setattr(f"lowvaf.report.{name}", value)
    monkeypatch.setattr("lowvaf.report.tables.MOST_ROWS", 20)
    variants = [{"count": 8, "vaf": 0.05, "carriers": 4}]
    page = visit(report(table_run(tmp_path, samples=60, depth=1000, random_variants=variants), NOTEBOOKS[-1:]))
    text = page.inner_text("main")
    assert "the first 20 calls of 32. calls.tsv holds them all" in text
    assert re.search(r"\d+ of the 60 samples are drawn", text) and "this page holds 2 positions of 60" in text
    page.locator(".lookup select").select_option("sample07")
    page.get_by_label("Position or gene").fill("sim1:1-9999")
    page.keyboard.press("Enter")
    command = shlex.split(page.inner_text(".answer pre"))
    assert page.locator(".answer tbody tr").count() == 6
    done = lowvaf(*command[1:], cwd=tmp_path / "reports/table")
    rows = pd.read_csv(io.StringIO(done.stdout), sep="\t")
    assert set(rows["sample"]) == {"sample07"} and rows["lod"].between(1e-3, 0.1).sum() == 180
