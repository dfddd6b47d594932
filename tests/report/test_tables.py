"""Tables on a page: searching, filtering, printing and the formats of numbers. No run is needed."""

import nbformat
import numpy as np
import pandas as pd
import pytest

from lowvaf import report
from lowvaf.report.columns import FORMATS
from lowvaf.report.pages import notebook_page
from tests.report.runs import column

KNOWN = pd.DataFrame(
    [
        ("case1", "17", 7577120, "TP53", "missense", "detected", 0.004),
        ("case10", "17", 7577121, "TP53", "stop_gained", "not_detected", 0.0),
        ("case1_rep2", "chr7", 7577120, "EGFR", "missense&splice_region", "detected", 0.07),
        ("blood", "117", 7577120, "", "", "no_coverage", np.nan),
    ],
    columns=["sample", "chrom", "pos", "gene", "consequence", "status", "vaf"],
).assign(ref="C", alt="T")


@pytest.fixture
def shown(visit, tmp_path):
    def shown(table):
        cell = nbformat.v4.new_code_cell(outputs=[nbformat.v4.new_output("display_data", {"text/html": table.data})])
        page = notebook_page(nbformat.v4.new_notebook(cells=[cell]), "title", {}, code=False)
        (tmp_path / "page.html").write_text(page, "utf-8")
        return visit(tmp_path / "page.html")

    return shown


def test_a_search_finds_whole_words_and_places_as_people_type_them(shown):
    page = shown(report.table(KNOWN, "test", ["sample", "position", "gene", "status", "vaf"]))
    for words, samples in {
        "detected": ["case1", "case1_rep2"],
        "not detected": ["case10"],
        "CASE1": ["case1", "case1_rep2"],
        "case": ["case1", "case10", "case1_rep2"],
        "missense tp53": ["case1"],
        "splice": ["case1_rep2"],
        "chr17:7577120": ["case1"],
        "7:7,577,120": ["case1_rep2"],
        "7,577,120": ["case1", "case1_rep2", "blood"],
        "17:7577100-7577200": ["case1", "case10"],
        "([*": [],
    }.items():
        page.get_by_role("searchbox").fill(words)
        assert column(page, "test", "Sample") == samples, words


def test_columns_filter_together(shown):
    page = shown(report.table(KNOWN, "test"))
    page.get_by_label("Status").select_option("detected")
    assert column(page, "test", "Sample") == ["case1", "case1_rep2"]
    page.get_by_label("VAF from").fill("7")
    assert column(page, "test", "Sample") == ["case1_rep2"]
    assert page.get_by_role("status").inner_text() == "1 test of 4, where Status is detected, VAF from 7%"
    page.get_by_label("Gene").select_option("TP53")
    assert column(page, "test", "Sample") == []


@pytest.mark.parametrize("extra_columns", [0, 20])
def test_what_is_filtered_prints_whole_and_within_the_paper(extra_columns, shown):
    rows = KNOWN.loc[np.arange(1200) % 4].assign(sample=[f"{'W' * 150}{number}" for number in range(1200)])
    page = shown(report.table(rows.assign(**{f"figure{number}": 1234567 for number in range(extra_columns)}), "test"))
    page.get_by_label("Status").select_option("detected")
    assert len(column(page, "test", "Sample")) == 12
    page.set_viewport_size({"width": 700, "height": 1000})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert len(column(page, "test", "Sample")) == 600
    assert page.evaluate("document.documentElement.scrollWidth") <= 700


def test_the_scripts_and_python_write_numbers_alike(shown):
    random = np.random.default_rng(0)
    fractions = np.r_[0, 1, 0.125, 0.0145, 0.995, 0.99951, 0.00999, 1e-4, 0.99, 10 ** random.uniform(-8, 0, 39)]
    large = np.r_[19.99, 159.9999999, 999.6, 2.5, 10 ** random.uniform(-6, 5, 44)]
    rows = pd.DataFrame({"vaf": fractions, "p_value": fractions, "qval": large, "fs": large, "mean_depth": large})
    page = shown(report.table(rows, "row"))
    for heading, values, name in (
        *(("VAF", fractions, "percent"), ("p-value", fractions, "probability")),
        *(("qval", large, "qval"), ("FS", large, "number"), ("Mean depth", large, "count")),
    ):
        assert column(page, "row", heading) == [FORMATS[name](value) for value in values]
    assert column(page, "row", "VAF")[:7] == ["0%", "100%", "13%", "1.5%", "99.5%", "99.9%", "1.0%"]
    assert column(page, "row", "qval")[:2] == ["19", "160"]


def test_a_users_columns_are_shown_as_they_are(shown):
    calls = KNOWN.assign(position="B07", depth_ratio=0.25, tubes=pd.array([1, None, 3, 4], "Int64"))
    page = shown(report.calls_table(calls))
    assert column(page, "call", "Position")[0] == "17:7577120" and column(page, "call", "position")[0] == "B07"
    assert column(page, "call", "depth_ratio")[0] == "0.25" and column(page, "call", "tubes") == ["1", "", "3", "4"]


def test_the_grid_tells_apart_the_alleles_of_one_name(shown):
    known = KNOWN.head(3).assign(sample="a", name=["G12", "G12", "other"], protein=["p.G12D", "p.G12V", ""], filter="")
    page = shown(report.known_table(known))
    assert sorted(page.locator(".grid tbody th").all_inner_texts()) == ["G12 (p.G12D)", "G12 (p.G12V)", "other"]
