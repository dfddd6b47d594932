"""The report of a run that follows patients."""

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from lowvaf.outputs.tables import read_table
from lowvaf.report.pages import notebook_page
from lowvaf.report.patients import courses_first
from tests.report.figures import is_shown_as
from tests.report.runs import NOTEBOOKS, column, in_this_process, write_parameters

PATIENT = "<b>P 1"
VISITS = {"diagnosis": 0.05, "treated": 0.002, "remission": 0, "relapse": 0.01}


def monitoring_run(folder):
    """Simulated: 60 SNPs, 15 tracked variants and a late one. One visit is a stranger's, and one donor is mixed."""
    random = np.random.default_rng(0)
    samples = [*VISITS, "swapped", *(f"donor{number}" for number in range(8))]
    vaf = np.zeros((len(samples), 200))
    vaf[:, :60] = random.binomial(2, 0.4, (len(samples), 60)) / 2
    vaf[:4, :60], vaf[:4, 60:75], vaf[3, 80] = vaf[0, :60], np.array([*VISITS.values()])[:, None], 0.1
    vaf[5] = 0.96 * vaf[5] + 0.04 * vaf[6]
    rows = pd.MultiIndex.from_product([samples, 1000 + 50 * np.arange(200)], names=["sample", "pos"]).to_frame(False)
    rows = rows.assign(
        chrom="1", ref="A", alt="G", depth=5000, alt_count=random.binomial(5000, vaf.clip(1e-4, 0.9999).ravel())
    )
    rows.to_csv(folder / "counts.csv", index=False)
    rows[60:75][["chrom", "pos", "ref", "alt"]].to_csv(folder / "tumour.csv", index=False)
    visits = pd.DataFrame(
        {"patient": PATIENT, "day": ["0", "30", "90", "200", "230"], "tracked_variants": "tumour.csv"}
    )
    pd.DataFrame({"sample": samples}).join(visits).to_csv(folder / "sheet.csv", index=False)
    return write_parameters(folder / "monitoring.yaml", name="monitoring", counts="counts.csv", samples="sheet.csv")


def test_a_page_shares_its_room_between_patients_and_keeps_whole_courses(monkeypatch):
    monkeypatch.setattr("lowvaf.report.patients.MOST_COURSE_ROWS", 9)
    index = pd.MultiIndex.from_product([["a", "b"], range(5), range(2)], names=["patient", "pos", "day"])
    rows = index.to_frame(index=False).assign(chrom="1", ref="A", alt="C", tracked=True, left_out="", trend="")
    rows["qval"] = rows["pos"] * (rows["patient"] == "a") * 10 + rows["pos"]
    rows.loc[11, "trend"] = "new"
    kept = courses_first(rows)
    assert kept.index[0] == 11
    assert kept.groupby(["patient", "pos"]).size().to_dict() == {("a", 3): 2, ("a", 4): 2, ("b", 0): 2, ("b", 4): 2}


def test_the_verdict_and_the_patients_view(tmp_path, visit, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebook = in_this_process(NOTEBOOKS[-1], monitoring_run(tmp_path))
    (tmp_path / "page.html").write_text(notebook_page(notebook, "report", {}, code=False), "utf-8")
    page, residual = visit(tmp_path / "page.html"), read_table(tmp_path / "reports/monitoring/residual.tsv")
    assert page.locator(".verdict strong").all_inner_texts()[:4] == [
        "Possible swap, among 5 samples.",
        "1 sample contaminated.",
        "Residual disease detected in 3 samples of 1 patient.",
        "Residual disease not detected in 2 samples of 1 patient.",
    ]
    assert page.locator(".news .sample").first.inner_text() == "swapped"
    assert "% from donor1" in page.inner_text(".verdict")

    page.locator(".listing[data-noun=visit]").get_by_role("link", name=PATIENT).first.click()
    view = page.locator("#view")
    expect(view.locator("h1")).to_have_text(f"Patient {PATIENT}")
    for heading, name in {"VAF": "vaf", "Detection limit": "lod", "p-value": "p_value"}.items():
        assert all(map(is_shown_as, residual[name], column(view, "visit", heading)))
    pooled, each = view.locator(".panels svg").all()
    assert pooled.locator("[aria-label=dot] circle").count() == 3
    assert pooled.locator("[aria-label=dot] path").count() == 2
    pooled.locator("[aria-label=dot] path").first.hover(force=True)
    limit = pooled.locator("[aria-label=tip] tspan", has_text="Detection limit").text_content().split()[-1]
    assert is_shown_as(residual["lod"][2], limit)
    assert "1:5000 A>G" in each.locator("[aria-label=text] text").all_text_contents()
