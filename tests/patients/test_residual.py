"""From counts or reads to residual.tsv and courses.tsv."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml

from lowvaf import DataError, Run, report, stages
from lowvaf.config.loading import parameters_from
from lowvaf.counts import CALL_KEY
from lowvaf.models.base import Model
from lowvaf.outputs.tables import read_table
from lowvaf.patients.residual import variant_names
from lowvaf.runner.variables import shipped
from lowvaf.stages.fitting import learn
from lowvaf.stages.patients import follow_patients
from tests.patients.cohorts import Panel, listed_only, workspace

COURSE = np.array([0.02, 3e-4, 0, 1.5e-4, 3e-3])
NO_SWAP = pd.DataFrame({"sample": "", "other": "", "conflict": [False]})
SHEET = {
    "patient": ["p"] * 6 + [""] * 10,
    "day": ["0", "30", "90", "180", "270", *[""] * 11],
    "normal": ["s005", *[""] * 15],
}


@pytest.fixture(scope="module")
def patient():
    """Five visits and a normal. Of 45 listed variants two are inherited, one is in the blood, one in all the plasma."""
    panel = Panel(1, 16, 500)
    pos, alt = panel.pick(46)
    in_tumor = panel.rng.uniform(0.05, 0.5, 41)
    panel.vaf[:5, pos[:41], alt[:41]] = np.outer(COURSE, in_tumor / in_tumor.mean())
    panel.vaf[:6, pos[41:44], alt[41:44]] = [0.5, 1, 0.004]
    panel.vaf[:5, pos[44], alt[44]] = 0.01
    panel.vaf[3:5, pos[45], alt[45]] = [0.001, 0.02]
    return panel.counts(), panel.table(pos, alt).assign(tumor_vaf=np.r_[in_tumor, [np.nan] * 5])


def followed(counts, listed, samples=slice(None), method="hierarchical"):
    sheet = {name: np.array(values)[samples] for name, values in SHEET.items()}
    with workspace(counts.isel(sample=samples), {"p": listed}, method, **sheet) as (run, counted):
        fitted = stages.fit(run, counted)
        swap = pd.DataFrame({"sample": ["s002"], "other": "s009", "conflict": True})
        tables = follow_patients(run, fitted, stages.call(run, fitted), swap)
    return tables["residual"].set_index("sample"), tables["courses"]


@pytest.fixture(scope="module")
def tables(patient):
    return followed(patient[0], patient[1][:45])


def test_each_visit_has_its_verdict_fraction_and_trend(tables):
    visits = tables[0][:5]
    assert visits["status"].tolist() == ["detected", "detected", "not_detected", "detected", "detected"]
    assert ((visits["vaf_low"] <= 1.02 * COURSE) & (visits["vaf_high"] >= 0.98 * COURSE)).all()
    assert visits["trend"].tolist() == ["", "", "", "rising", "rising"]
    assert visits["note"].tolist() == ["", "", "possible swap: see identity.tsv", "", ""]
    assert visits["lod"].between(2e-5, 1.2e-4).all()
    assert visits[["others_tested", "others_detected", "specificity"]].drop_duplicates().to_numpy().tolist() == [
        [10, 0, 1]
    ]


def test_what_is_not_the_tumours_is_left_out_and_named(tables, patient):
    names, negative = variant_names(patient[1], range(46)), tables[0].loc["s002"]
    assert negative[["inherited", "in_blood", "far_above_the_rest"]].tolist() == [
        ", ".join(names[41:43]),
        *names[43:45],
    ]
    assert negative[["variants_listed", "variants"]].tolist() == [45, 41]
    assert tables[0].loc["s000", "far_above_the_rest"] == names[44]


def test_a_variant_called_at_one_visit_is_tested_as_known_at_the_others(tables, patient):
    rows = tables[1].query("not tracked")
    assert set(rows["pos"]) == {patient[1]["pos"].iloc[45]}
    assert (rows["status"] == "detected").tolist() == [False, False, False, True, True, False]
    assert rows["trend"].iloc[4] == "rising"


def test_a_visit_is_no_worse_for_the_other_visits(tables, patient):
    alone = followed(patient[0], patient[1][:41], [3, *range(6, 16)])[0].loc["s003"]
    among = tables[0].loc["s003"]
    assert among[["vaf", "lod"]].tolist() == pytest.approx(alone[["vaf", "lod"]].tolist(), rel=0.05)


@pytest.mark.parametrize(("vaf", "design"), [(1e-3, {}), (1e-4, {"depth": 2000, "noise": 1e-3})])
def test_a_faint_tumour_at_every_position_passes_neither_for_errors_nor_for_jackpots(vaf, design):
    """A panel made for one patient holds nothing but the list."""
    panel = Panel(2, 4, 300, **design)
    pos, alt = panel.pick(300)
    results = []
    for fraction in (0, vaf):
        panel.vaf[0, pos, alt] = fraction
        sheet = {"patient": ["p", "", "", ""]}
        with workspace(panel.counts(), {"p": panel.table(pos, alt)}, **sheet) as (run, counted):
            fitted = stages.fit(run, counted)
            results.append(follow_patients(run, fitted, stages.call(run, fitted), NO_SWAP)["residual"].iloc[0])
        assert not fitted.learned()[""]["early_errors"].any()
    negative, positive = results
    assert (negative["status"], positive["status"]) == ("not_detected", "detected")
    assert positive["vaf_low"] < vaf < positive["vaf_high"]
    assert positive["lod"] == pytest.approx(negative["lod"], rel=0.3)


def test_a_sites_one_pool_gives_what_its_whole_fit_does(patient):
    with workspace(patient[0]) as (run, counted):
        fitted = learn(run, counted)
        sites, own = fitted.sites(patient[1]), np.arange(16) < 5
    model, learned = fitted.run_model.model, fitted.learned()[""]
    sites = replace(sites, background=~own)
    quick, expected = model.fit_apart(sites, learned, np.flatnonzero(own))
    whole, slow = Model.fit_apart(model, sites, learned, np.flatnonzero(own))
    assert quick.error_rate == pytest.approx(whole.error_rate, rel=0.15)
    assert expected.mean == pytest.approx(slow.mean, rel=0.25, abs=1e-6)
    assert expected.mean.sum() == pytest.approx(slow.mean.sum(), rel=0.02)
    assert (expected.mean * expected.clumping).sum() == pytest.approx((slow.mean * slow.clumping).sum(), rel=0.2)


@pytest.mark.parametrize("method", ["hierarchical", "backtrack"])
def test_a_patient_may_have_visits_in_two_batches_of_three(patient, method):
    sheet = SHEET | {"batch": list("aaabbbaaaabbbccc")}
    with workspace(patient[0], {"p": patient[1][:45]}, method, **sheet) as (run, counted):
        fitted = stages.fit(run, counted)
        rows = follow_patients(run, fitted, stages.call(run, fitted), NO_SWAP)["residual"]
    assert rows["sample"].tolist() == [f"s00{number}" for number in range(6)]
    assert rows["status"].iloc[[0, 1, 2, 4]].tolist() == ["detected", "detected", "not_detected", "detected"]
    assert rows["others_tested"].max() == 10


@pytest.mark.parametrize(("visits", "others"), [([0.01], 0), ([0.01, 0.001, *[0] * 8], 0), ([0.001, *[0] * 8], 2)])
def test_a_table_of_nothing_but_the_list(visits, others):
    panel = Panel(3, len(visits) + others, 100)
    pos, alt = panel.pick(100)
    panel.vaf[: len(visits), pos, alt] = np.array(visits)[:, None]
    listed, sheet = panel.table(pos, alt), {"patient": ["p"] * len(visits) + [""] * others}
    with workspace(listed_only(panel.counts(), listed), {"p": listed}, **sheet) as (run, counted):
        fitted = stages.fit(run, counted)
        rows = follow_patients(run, fitted, stages.call(run, fitted), NO_SWAP)["residual"]
    assert (rows["status"] == "detected").tolist() == [vaf > 0 for vaf in visits]


def test_a_table_of_one_list_that_every_sample_tracks_still_teaches_the_errors():
    """Whole positions also show each library's level, which gains under twofold. A faint tumour is still no error."""
    panel = Panel(0, 12, 100)
    pos, alt = panel.pick(100)
    panel.vaf[0, pos[:3], alt[:3]], panel.vaf[1:3, pos, alt] = [0.002, 0.003, 0.005], [[1e-3], [3e-4]]
    whole, listed, limits = panel.counts(), panel.table(pos, alt), []
    for counts in (whole, listed_only(whole, listed)):
        with workspace(counts, {"p": listed}, patient="p") as (run, counted):
            fitted = stages.fit(run, counted)
            calls = stages.call(run, fitted)
            rows = follow_patients(run, fitted, calls, NO_SWAP)["residual"]
        limits.append(rows["lod"].median())
    assert (rows["status"][1:] == "detected").tolist() == [True] * 2 + [False] * 9
    assert ((calls["sample"] == "s000") & (calls["filter"] == "PASS")).sum() >= 2
    assert limits[1] < 2 * limits[0]


def test_one_patients_visits_alone(tables, patient):
    alone = followed(patient[0], patient[1][:45], slice(6))[0]
    assert alone["status"].iloc[[0, 1, 2, 4]].tolist() == ["detected", "detected", "not_detected", "detected"]
    assert (alone["lod"] > tables[0]["lod"]).all()
    assert alone["specificity"].isna().all()


@pytest.mark.parametrize("method", ["needlestack", "backtrack", "aggregate"])
def test_every_method_gives_verdicts(patient, method):
    status = followed(patient[0], patient[1][:45], method=method)[0]["status"]
    assert status.iloc[[0, 1, 2, 4]].tolist() == ["detected", "detected", "not_detected", "detected"]


def test_nothing_is_negative_that_could_not_have_been_positive(patient):
    counts, listed = patient
    failed = counts.assign(bases=counts["bases"] * (counts["sample"] != "s001"))
    rows = followed(failed, listed[:1])[0]
    assert rows["status"].iloc[:3].tolist() == ["undetermined", "no_coverage", "undetermined"]
    assert rows["lod"].isna().all()
    with pytest.raises(DataError, match="None of the 3 tracked variants of p"):
        followed(counts, listed[:3].assign(pos=9000))


def lymphoma(shared, tmp_path, **changes):
    folder = shared / "data/lymphoma_mrd"
    given = {"samples": folder / "samples.csv", "reference": folder / "ref.fa.gz", "targets": folder / "targets.bed"}
    return Run(parameters_from({"name": "mrd", **given, **changes}), tmp_path / "out", 1)


def test_a_real_lymphoma_during_and_after_treatment(shared, tmp_path):
    run = lymphoma(shared, tmp_path)
    run.calls()
    rows = read_table(run.publish() / "residual.tsv").set_index("sample")
    assert "too few inherited sites" in run.summary()
    assert "1 detected, 1 not_detected" in run.summary()
    assert rows["status"].to_dict() == {"T1": "detected", "T2": "not_detected"}
    assert rows.loc["T1", "vaf_low"] < 14 / 4101 < rows.loc["T1", "vaf_high"]
    assert rows.loc["T1", ["alt_count", "others_tested", "others_detected"]].tolist() == [14, 3, 0]
    assert rows.loc["T1", "phased_count"] >= 2
    assert 3 / rows.loc["T2", "depth"] < rows.loc["T2", "lod"] < rows.loc["T1", "vaf"]


def test_a_list_that_is_off_target_is_refused_before_counting(shared, tmp_path):
    with pytest.raises(DataError, match=r"None of the 10 tracked variants of .*mutations.tsv can be counted"):
        lymphoma(shared, tmp_path, targets="chr14:106327330-106327400").inputs  # noqa: B018


def test_a_saved_model_serves_one_patients_visits(shared, tmp_path):
    folder = shared / "data/lymphoma_mrd"
    normals = lymphoma(shared, tmp_path / "normals", samples=sorted(folder.glob("N*.bam")))
    normals.calls()
    sheet = pd.read_csv(folder / "samples.csv")[:2]
    sheet.assign(path=[folder / name for name in sheet["path"]], tracked_variants=folder / "mutations.tsv").to_csv(
        tmp_path / "sheet.csv", index=False
    )
    run = lymphoma(shared, tmp_path, samples=tmp_path / "sheet.csv", model={"saved": normals.publish() / "model.zarr"})
    assert run.table("residual")["status"].tolist() == ["detected", "not_detected"]


def test_the_demo_has_the_courses_that_its_file_describes(tmp_path):
    given = yaml.safe_load((shipped("params") / "monitoring.yaml").read_text("utf-8"))
    given["simulate"] |= {"depth": 1500, "controls": 3}
    run = Run(parameters_from(given), tmp_path, 1)
    visits = run.table("residual").set_index("sample")
    assert (visits["status"].filter(regex="day0|day270") == "detected").tolist() == [True] * 4
    assert set(visits["status"].filter(regex="day90|cured_day180")) == {"not_detected"}
    assert (
        visits.loc["cured_day180", "far_above_the_rest"].split()[0] in report.residual_table(visits.reset_index()).data
    )
    mixed = run.table("contamination").query("status == 'contaminated'")
    assert mixed[["sample", "source"]].to_numpy().tolist() == [["stable_day60", "control01"]]
    assert not run.table("identity")["conflict"].any()
    assert "Contaminated: stable_day60." in run.summary()
    assert run.calls().merge(run.truth(), how="left", on=CALL_KEY)["vaf_y"].notna().all()
