"""One run with every feature, through the command, as a browser shows it."""

import json
import os
import re
from urllib.parse import unquote, urlparse

import nbformat
import pandas as pd
import pytest
from playwright.sync_api import expect

from lowvaf import DataError, Run
from lowvaf.calling.power import detection_limits
from lowvaf.counts import CALL_KEY
from lowvaf.outputs.tables import read_table
from lowvaf.runner.lookup import limits_at
from tests.report.figures import EVERY_FIGURE, check_figures, in_firefox, is_shown_as
from tests.report.runs import AWKWARD, GERMLINE, LIBRARIES, NOTEBOOKS, SOMATIC, column, laboratory_run, lowvaf


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The user has a broken kernel named python3, MPLBACKEND set, and a start-up file that assigns a variable."""
    folder = tmp_path_factory.mktemp("laboratory")
    (kernel := folder / "jupyter/kernels/python3").mkdir(parents=True)
    (kernel / "kernel.json").write_text(json.dumps({"argv": ["false"], "display_name": "x", "language": "python"}))
    (startup := folder / "ipython/profile_default/startup").mkdir(parents=True)
    (startup / "mine.py").write_text("favourite = 3")
    settings = {"JUPYTER_PATH": str(folder / "jupyter"), "IPYTHONDIR": str(folder / "ipython"), "MPLBACKEND": "Agg"}
    done = lowvaf("run", laboratory_run(folder), "--out", folder / "out", env=os.environ | settings)
    assert done.returncode == 0, done.stderr
    return done, folder / "out"


@pytest.fixture
def out(finished):
    return finished[1]


def test_the_log_is_a_few_plain_lines(finished):
    done, out = finished
    assert done.stdout.splitlines()[-1] == f"Report: {out / 'index.html'}"
    steps = [line.partition(": done")[0] for line in done.stderr.splitlines()]
    assert len(steps) == len(set(steps)) < 25
    assert not re.search(r"[\x1b\r]|Warning", done.stdout + done.stderr)


def test_every_notebook_ran_to_its_end_with_figures_and_no_complaint(out):
    for name in NOTEBOOKS:
        cells = [cell for cell in nbformat.read(out / f"{name}.ipynb", 4).cells if cell.cell_type == "code"]
        outputs = [output for cell in cells for output in cell.outputs]
        assert all(cell.execution_count for cell in cells)
        assert sum("parameters" in cell.metadata.tags for cell in cells) == 1
        assert any("image/png" in output.get("data", ()) for output in outputs)
        assert not [output.text for output in outputs if output.get("name") == "stderr"]


def test_the_first_screen_has_the_news_and_the_warnings(out, visit):
    page, calls = visit(out / "index.html"), read_table(out / "calls.tsv")
    assert page.title() == page.inner_text("h1") == "Zoë's <run> $1$ #2"
    assert re.search(r"Date 20.*targets.bed, 150 positions.*hierarchical.*lowvaf \d", page.inner_text(".facts"), re.S)
    detected = read_table(out / "known.tsv").query("status == 'detected'")
    assert page.locator(".verdict strong").all_inner_texts()[:3] == [
        "1 call and 1 known variant in 1 control.",
        f"<u>hotspot detected in {len(detected)} samples.",
        "1 somatic call in 1 tumour.",
    ]
    verdict = page.inner_text(".verdict")
    assert f"16 of 17 samples pass, with {len(calls)} calls" in verdict and "converged" in verdict
    inherited = len(calls.query("vaf >= 0.2 and status != 'SOMATIC'"))
    assert f"{inherited} of the {len(calls)} calls could be germline" in verdict
    assert is_shown_as(read_table(out / "sample_qc.tsv")["lod"].median(), re.search(r"limit is ([\d.]+%)", verdict)[1])
    warned = [line.partition(" (")[0] for line in page.locator(".warnings li").all_inner_texts()]
    assert {"Failed library: empty", "Call in a control: control", "Oxidation: damaged"} <= set(warned)


def test_the_report_has_no_code_logs_or_reprs(out, visit):
    page = visit(out / "index.html")
    assert page.locator(".highlight, .output_text").count() == 0
    assert not re.search(r"\b(nan|NaN|None|null|undefined)\b|Path|object|dtype|Simulated", page.inner_text("main"))


def test_every_page_is_whole_offline_and_every_link_resolves(out, visit):
    for name in ["index", *NOTEBOOKS]:
        page = visit(out / f"{name}.html")
        assert page.locator("[src]:not([src^='data:']), link:not([href^='data:'])").count() == 0
        pictures = page.eval_on_selector_all("img", "all => all.map(one => [one.naturalWidth, one.alt])")
        assert pictures and all(width > 0 and len(alt) > 30 for width, alt in pictures)
        assert page.locator("math").count() > 0
        links = [urlparse(link) for link in page.eval_on_selector_all("a", "all => all.map(one => one.href)")]
        for link in links:
            assert link.scheme == "file" and os.path.isfile(unquote(link.path))  # noqa: PTH113
            assert not link.fragment or "=" in link.fragment or page.locator(f"[id='{link.fragment}']").count() == 1
        wanted = {f"{name}.html" for name in NOTEBOOKS} | ({"calls.vcf.gz", "run.json"} if name == "index" else set())
        assert wanted <= {link.path.rpartition("/")[2] for link in links}


def test_every_figure_equals_the_result_files_in_chromium(out, visit):
    check_figures(visit(out / "index.html").evaluate(EVERY_FIGURE), out)


def test_every_figure_equals_the_result_files_in_firefox(out, tmp_path):
    check_figures(in_firefox(out / "index.html", EVERY_FIGURE, tmp_path), out)


def test_names_stay_text_and_the_failed_sample_comes_first(out, visit):
    page = visit(out / "index.html")
    assert column(page, "sample", "Sample") == ["empty", *LIBRARIES[:-1]]
    assert set(column(page, "sample", "tube")) == {"007"}
    assert set(column(page, "sample", "note")) == {"<i>0042</i>"}
    assert page.locator(".grid tbody th").all_inner_texts() == ["<u>hotspot", "far"]
    for name in AWKWARD:
        page.locator(".listing[data-noun=sample]").get_by_role("link", name=name, exact=True).click()
        expect(page.locator("#view h1")).to_have_text(f"Sample {name}")
        page.go_back()
    page.locator(".listing[data-noun=call] tr", has_text=AWKWARD[7]).locator(".of-position a").click()
    page.locator("dialog [aria-label='Among all samples'] circle[r='8']").hover(force=True)
    expect(page.locator("dialog [aria-label=tip]").first).to_contain_text("<script>alert(1)")


def test_tables_sort_by_value(out, visit):
    page, calls = visit(out / "index.html"), read_table(out / "calls.tsv")
    for ascending in (True, False):
        page.locator(".listing[data-noun=call]").get_by_role("columnheader", name="qval").click()
        expected = calls["qval"].astype(int).sort_values(ascending=ascending)
        assert column(page, "call", "qval") == [f"{qval:,}" for qval in expected]
    page.locator(".listing[data-noun=test]").get_by_role("columnheader", name="95% interval").click()
    lows = [float(text.partition("%")[0]) for text in column(page, "test", "95% interval") if text]
    assert lows == sorted(lows) and lows[-1] > 10
    for _ in range(2):
        page.locator(".listing[data-noun=sample]").get_by_role("columnheader", name="Detection limit").click()
        assert column(page, "sample", "Sample")[-1] == "empty"


def test_a_samples_view_has_its_own_rows_and_link_and_prints_on_two_pages(out, visit):
    page = visit(out / "index.html", "#sample=tumour")
    view = page.locator("#view")
    assert page.locator("#whole").is_hidden()
    assert re.search(r"detected: <u>hotspot at \d\d%.*Somatic: .*passes, with 2 calls", view.inner_text(), re.S)
    assert {"Calls", "Known variants", "Tumours and normals", "Detection limits", "Quality"} <= set(
        view.locator("h2").all_inner_texts()
    )
    assert sorted(column(view, "call", "Position")) == [f"sim1:{SOMATIC}", f"sim1:{GERMLINE}"]
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 2
    view = visit(out / "index.html", "#specimen=twice").locator("#view")
    assert sorted(column(view, "call", "Sample")) == ["rep1", "rep2"]
    assert column(view, "allele", "Replicates") == ["confirmed"]


def test_the_lookup_and_the_command_give_the_limits_of_the_model(out, visit):
    run = Run.from_file(out.parent / "laboratory.yaml", out, 1)
    printed = pd.concat(limits_at(out, f"chrsim1:{SOMATIC - 1:,}-{SOMATIC + 1:,}", []), ignore_index=True)
    fit = run.fit(printed)
    assert printed["lod"].to_numpy() == pytest.approx(detection_limits(fit, run.context).ravel(), nan_ok=True)
    known = read_table(out / "known.tsv").merge(printed, on=CALL_KEY)
    assert known["known_lod"].to_numpy() == pytest.approx(known["lod_x"].to_numpy(), rel=1e-5, nan_ok=True)

    page = visit(out / "index.html")
    page.get_by_label("Position or gene").fill(f"sim1:{SOMATIC - 1:,}-{SOMATIC + 1:,}")
    page.keyboard.press("Enter")
    page.locator(".answer").get_by_role("button", name="Show all").click()
    shown = zip(
        *(column(page, "limit", name) for name in ("Sample", "Position", "Change", "Depth", "Detection limit")),
        strict=True,
    )
    shown = {row[:3]: row[3:] for row in shown}
    assert len(shown) == len(printed)
    for row in printed.itertuples():
        depth, limit = shown[row.sample, f"sim1:{row.pos}", f"{row.ref}>{row.alt}"]
        assert is_shown_as(row.depth, depth) and is_shown_as(row.lod, limit)
    page.get_by_label("Position or gene").fill("far")
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_contain_text("nothing there could have been seen")
    for place, samples, message in (
        ("far", [], "not among"),
        ("TP53", [], "no annotation"),
        ("2030", ["x"], "no sample"),
    ):
        with pytest.raises(DataError, match=message):
            list(limits_at(out, place, samples))


def test_known_variants_replicates_and_pairs_have_their_sections(out, visit):
    page = visit(out / "index.html")
    known = read_table(out / "known.tsv")
    squares = page.eval_on_selector_all(".grid tbody td", "all => all.map(one => one.title.split('\\n')[0])")
    assert sorted(squares) == sorted(known["sample"] + ", " + known["name"] + ": " + known["status"])
    assert set(column(page, "test", "Note")) == set(known["note"])
    assert "not ruled out" in page.inner_text(".listing[data-noun=test] .key")
    assert column(page, "allele", "Specimen") == ["twice"]
    first_pair = page.locator(".listing[data-noun=allele]").last.locator("tbody tr").first.inner_text().split("\t")
    assert first_pair[:5] == ["tumour", "normal", f"sim1:{SOMATIC}", "C>G", "SOMATIC"]
    assert re.search("17 samples.*discordant replicates.*Known variants.*Delhomme", page.inner_text(".methods"), re.S)


def test_on_a_phone_nothing_overflows_and_charts_keep_the_size_of_their_text(out, visit):
    page = visit(out / "index.html")
    page.set_viewport_size({"width": 390, "height": 800})
    page.locator(".listing[data-noun=call] .of-position a").first.click()
    expect(page.locator("dialog svg")).to_have_count(3)
    heights = page.eval_on_selector_all("dialog svg text", "all => all.map(one => one.getBoundingClientRect().height)")
    assert min(heights) >= 10
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_evidence_on_demand(out):
    run = Run.from_file(out.parent / "laboratory.yaml", out, 1)
    figure = run.evidence("normal", "sim1", SOMATIC, "C", "G")
    assert [axis.get_title("left") for axis in figure.axes][-1] == "Some reads: 0 with the allele, 18 without"
    for sample, pos in (("empty", SOMATIC), ("nobody", SOMATIC), ("normal", 5)):
        with pytest.raises(DataError, match=f"no reads of sample '{sample}'"):
            run.evidence(sample, "sim1", pos, "C", "G")
