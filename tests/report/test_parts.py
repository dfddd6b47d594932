"""What the pictures and warnings are drawn from, against independent answers."""

from dataclasses import replace

import matplotlib
import nbformat
import numpy as np
import pandas as pd
import pysam
import pytest
from matplotlib.figure import Figure
from scipy import stats

from lowvaf import Run, plots
from lowvaf.config.loading import parameters_from
from lowvaf.config.model import ModelOptions
from lowvaf.config.simulation import Simulation
from lowvaf.inputs.sheet import default_sheet
from lowvaf.outputs.pieces import Pieces
from lowvaf.outputs.tables import read_table
from lowvaf.plots.display import png_of
from lowvaf.plots.regression import draw_regression
from lowvaf.plots.style import VERMILION, percent
from lowvaf.report import tables, warnings
from lowvaf.report.pages import notebook_page
from lowvaf.report.reads import pictures_of
from lowvaf.simulate.counts import simulate_counts
from lowvaf.simulate.reads import write_run
from tests.calling.cohort import fit_counts


@pytest.mark.parametrize("method", ["hierarchical", "needlestack", "backtrack", "aggregate"])
def test_the_threshold_contour_parts_called_counts_from_uncalled_ones(method):
    counts, _ = simulate_counts(Simulation(samples=12, targets=1, target_length=40))
    fit, learnt = fit_counts(counts, default_sheet(counts["sample"].to_numpy().tolist()), ModelOptions(method=method))
    model, site = learnt.model, fit.take(np.array([fit.sites.alt_total.sum(axis=1).argmax()]))
    draw_regression(axis := Figure().subplots(), site, model, model.min_qval, 3)
    (contour,) = (line for line in axis.lines if line.get_color() == VERMILION and line.get_linestyle() == "--")
    depth = site.sites.depth[0, 3]
    needed = np.interp(depth.sum(), *contour.get_data())
    alt = np.rint(np.outer([0.75 * needed, 1.3 * needed], depth / depth.sum())).astype(np.int32)
    below, above = model.score(np.tile(site.null[0, 3], (2, 1)), alt, np.tile(depth, (2, 1)))[0]
    assert below < model.min_qval < above


def test_the_band_holds_99_errors_in_100():
    counts, _ = simulate_counts(Simulation(samples=12, targets=1, target_length=40, depth=100_000))
    sheet = default_sheet(counts["sample"].to_numpy().tolist())
    fit, learnt = fit_counts(counts, sheet, ModelOptions(method="needlestack"))
    site = fit.take(np.array([fit.sites.alt_total.sum(axis=1).argmax()]))
    draw_regression(axis := Figure().subplots(), site, learnt.model, 50, 0)
    depth, top = axis.collections[0].get_paths()[0].vertices.max(axis=0)
    mean, sigma = site.error_rate[0, 0] * depth, site.dispersion[0, 0]
    assert top == pytest.approx(stats.nbinom.isf(0.01, 1 / sigma, 1 / (1 + sigma * mean)), rel=0.06)


def add_insertions_of_the_same_length(bam):
    """Each read with an insertion gets a twin whose inserted bases are AA."""
    with pysam.AlignmentFile(bam) as file:
        header, reads = file.header, list(file)
    with pysam.AlignmentFile(bam, "wb", header=header) as file:
        for read in reads:
            file.write(read)
            if [kind for kind, _ in read.cigartuples] == [pysam.CMATCH, pysam.CINS, pysam.CMATCH]:
                at, bases, qualities = read.cigartuples[0][1], read.query_sequence, read.query_qualities
                read.query_name, read.query_sequence = f"{read.query_name}b", f"{bases[:at]}AA{bases[at + 2 :]}"
                read.query_qualities = qualities
                file.write(read)
    pysam.index(str(bam))


@pytest.mark.parametrize("suffix", ["bam", "cram"])
@pytest.mark.parametrize(("ref", "alt"), [("C", "T"), ("GAAAA", "G"), ("G", "GTC")])
def test_the_picture_parts_reads_with_the_allele_from_those_without(ref, alt, suffix, tmp_path):
    variant = {"pos": 2050, "ref": ref, "alt": alt, "vaf": {"a": 0.03}}
    files = write_run(Simulation(samples=["a"], targets=1, depth=2000, variants=[variant]), tmp_path)
    if alt == "GTC":
        add_insertions_of_the_same_length(tmp_path / "reads/a.bam")
    reads = tmp_path / f"reads/a.{suffix}"
    if suffix == "cram":
        pysam.view(
            "-C", "-T", str(files.reference), "-o", str(reads), str(tmp_path / "reads/a.bam"), catch_stdout=False
        )
    run = Run(parameters_from({"name": "a", "samples": reads, "reference": files.reference}), tmp_path / "out", 1)
    fit, row = run.fit(read_table(files.truth)), pd.DataFrame({"site": [0], "column": [0]})
    (stack,) = pictures_of(row, fit, run.inputs, run.parameters.pileup).values()

    def shows_allele(read):
        if len(ref) == len(alt):
            return read.bases[2050 - stack.start] == alt
        return read.bases.count("-") == 4 if len(ref) > len(alt) else [bases for _, bases in read.insertions] == ["TC"]

    assert stack.reference[2050 - stack.start :].startswith(ref)
    assert [shows_allele(read) for read in stack.carriers + stack.others] == [True] * 10 + [False] * 8


def test_pcr_jackpots_are_not_taken_for_damage(shared, tmp_path):
    folder = shared / "data/jak2_smmip"
    given = {
        "samples": folder / "samples.csv",
        "reference": folder / "chr9_jak2.fa.gz",
        "targets": folder / "target.bed",
    }
    results = Run(
        parameters_from({"name": "x", **given, "pileup": {"primers": folder / "primers.bed"}}), tmp_path, 1
    ).results()
    warned = {caution.title: list(caution.samples) for caution in warnings.of_run(results) if caution.samples}
    assert warned == {"Shallow library": ["case3_rep1", "case3_rep2"], "PCR jackpots": ["the whole run"]}
    assert results.spectrum["fold"].max() > 5

    leaky = results.candidates.assign(leak_source="a, b, c, d")
    quality = results.quality.assign(overloaded=results.quality.index == "control1")
    tables = {"candidates": leaky, "calls": leaky, "sample_qc": quality.reset_index()}
    pieces = {name: Pieces.of(table) for name, table in tables.items()}
    warned = {one.title: one.samples for one in warnings.of_calls(replace(results, pieces=pieces))}
    assert warned["Possible leak between samples"]["case1_rep1"] == "9:5073770 G>T at 2.9% from a, b, …"
    assert list(warned["Implausibly many faint calls"]) == ["control1"]


def test_warnings_of_coverage():
    coverage = pd.DataFrame(
        {"status": "pass", "mean_depth": 900.0, "callable_share": [1, 0.5, 1], "reads": [90, 90, 10]}, list("abc")
    ).assign(dropped_duplicate=[10, 10, 90], dropped_unmapped=0, overlong_indels=[1, 0, 0])
    assert {caution.title: caution.samples for caution in warnings.of_coverage(coverage) if caution.samples} == {
        "Part of the target not covered": {"b": "50% callable"},
        "Most reads dropped": {"c": "90% duplicate"},
        "Indels too long to count": {"a": "1 read"},
    }


def test_rounding_never_crosses_a_line():
    fractions = [0, 1e-7, 3e-4, 0.00999, 0.045, 0.5, 0.9999, 1]
    assert [percent(value) for value in fractions] == [
        "0%",
        "0.000010%",
        "0.030%",
        "1.0%",
        "4.5%",
        "50%",
        "99.9%",
        "100%",
    ]


def test_a_sheets_own_columns_are_not_taken_for_ours():
    page = tables.sheet_table(default_sheet(["a"]).assign(pos="B07", vaf_low="high")).data
    assert "<td>B07</td><td>high" in page


def test_a_report_hides_what_only_a_notebook_should_show():
    outputs = [
        nbformat.v4.new_output("stream", name="stderr", text="a log"),
        nbformat.v4.new_output("stream", name="stdout", text="<said>"),
        nbformat.v4.new_output("execute_result", {"text/plain": "a repr"}),
    ]
    cells = [
        nbformat.v4.new_code_cell("some_code", outputs=outputs),
        nbformat.v4.new_markdown_cell("an aside", metadata={"tags": ["notebook-only"]}),
        nbformat.v4.new_markdown_cell(r"$$\frac{a}{b}$$"),
    ]
    for code in (True, False):
        page = notebook_page(nbformat.v4.new_notebook(cells=cells), "title", {}, code=code)
        assert [text in page for text in ("a log", "a repr", "some_code", "an aside")] == [code] * 4
        assert "&lt;said&gt;" in page and "<mfrac>" in page


def test_figures_leave_the_users_settings_alone():
    coverage = pd.DataFrame({"mean_depth": [10.0, 20], "status": "pass"}, ["a", "b"])
    candidates = pd.DataFrame({"vaf": [0.01, 0.1], "qval": [5.0, 50], "filter": ["low_qval", "PASS"]})
    with matplotlib.rc_context({"font.size": 31}):
        before = matplotlib.rcParams.copy()
        for figure in (plots.depth_figure(coverage), plots.candidates_figure(candidates, 20)):
            png_of(figure)
            assert {label.get_size() for label in figure.axes[0].get_yticklabels()} == {9}
        assert matplotlib.rcParams.copy() == before
