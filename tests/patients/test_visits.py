"""calls.tsv and known.tsv of a time course with many positive visits and few other samples."""

import numpy as np
import pandas as pd
import pytest

from lowvaf import Run, stages
from lowvaf.calling.power import observation_limits
from lowvaf.config.loading import parameters_from
from lowvaf.outputs.tables import read_table
from lowvaf.stores import write_counts
from tests.patients.cohorts import Panel, workspace


def results(folder, counts, known, patient):
    """The passing calls and the detections."""
    folder.mkdir()
    setup = {"reference": None, "panel": "", "counting": {"bases": True}}
    write_counts(counts.assign_attrs(setup=setup), folder / "counts.zarr")
    pd.DataFrame({"sample": counts["sample"], "patient": patient}).to_csv(folder / "sheet.csv", index=False)
    known.to_csv(folder / "known.csv", index=False)
    given = {"name": "visits", "counts": folder / "counts.zarr", "samples": folder / "sheet.csv"}
    run = Run(parameters_from(given | {"calling": {"known_variants": folder / "known.csv"}}), folder / "out", 1)
    return run.calls(), run.table("known").query("status == 'detected'")


def test_a_visit_keeps_its_calls_and_detections_and_a_negative_one_gains_none(tmp_path):
    panel = Panel(1, 12, 500)
    pos, alt = panel.pick(30)
    panel.vaf[:9, pos, alt] = np.array([[0.003]] * 8 + [[0.001]])
    counts, known = panel.counts(), panel.table(pos, alt)
    calls, detected = results(tmp_path / "among", counts, known, ["p"] * 10 + [""] * 2)
    for visit in (4, 8):
        alone = results(tmp_path / str(visit), counts.isel(sample=[visit, 10, 11]), known, ["p", "", ""])
        for among, by_itself in zip((calls, detected), alone, strict=True):
            found, due = ((table["sample"] == panel.names[visit]).sum() for table in (among, by_itself))
            assert found >= due - 2
    assert set(calls["pos"]) <= set(known["pos"])
    assert set(calls["sample"]) <= set(panel.names[:9])
    assert (detected["sample"] == "s009").sum() <= 1


@pytest.mark.parametrize("others", [0, 2])
def test_what_every_visit_shows_alike_is_a_call_if_it_is_known_or_somebody_else_lacks_it(tmp_path, others):
    panel = Panel(2, 6 + others, 500)
    pos, alt = panel.pick(2)
    panel.vaf[:6, pos, alt] = 0.03
    calls = results(tmp_path / "run", panel.counts(), panel.table(pos, alt)[:1], ["p"] * 6 + [""] * others)[0]
    assert calls["pos"].value_counts().to_dict() == dict.fromkeys(pos[: 1 + bool(others)] + 1, 6)


def test_naming_the_one_patient_of_a_run_raises_no_limit():
    counts, limits = Panel(3, 8, 200).counts(), []
    for patient in ("", "p"):
        with workspace(counts, patient=patient) as (run, counted):
            fitted = stages.fit(run, counted)
            fit = fitted.fit_stretch(0, 200)
            limits.append(observation_limits(fit, fitted.context, np.arange(600), np.zeros(600, int)))
    assert np.mean(limits[1] > 1.01 * limits[0]) < 0.02


def test_a_saved_model_learns_no_error_from_the_tumour_that_its_run_tracked(tmp_path):
    """Six visits and two others are saved. A seventh visit, which has as much tumour, is then called against them."""
    panel = Panel(4, 9, 150)
    pos, alt = panel.pick(150)
    panel.vaf[:7, pos, alt] = 1e-3
    counts = panel.counts().assign_attrs(setup={"reference": None, "panel": "", "counting": {"bases": True}})
    panel.table(pos, alt).to_csv(tmp_path / "list.csv", index=False)

    def called(name, samples, patient, **model):
        write_counts(counts.isel(sample=samples), tmp_path / f"{name}.zarr")
        sheet = pd.DataFrame({"sample": counts["sample"][samples], "patient": patient})
        sheet.assign(tracked_variants=np.where(sheet["patient"] == "p", "list.csv", "")).to_csv(
            tmp_path / "sheet.csv", index=False
        )
        given = {"name": name, "counts": tmp_path / f"{name}.zarr", "samples": tmp_path / "sheet.csv", "model": model}
        run = Run(parameters_from(given), tmp_path / name, 1)
        run.calls()
        return run.learned()[""]["library"].mean(["library_class", "evidence"]).to_numpy(), run.publish()

    levels, first = called("first", [0, 1, 2, 3, 4, 5, 7, 8], ["p"] * 6 + [""] * 2)
    later_levels, later = called("later", [6], "p", saved=first / "model.zarr")
    assert later_levels[1:] == pytest.approx(levels, rel=0.15)
    visit = read_table(later / "residual.tsv").iloc[0]
    assert visit["status"] == "detected"
    assert visit["vaf"] == pytest.approx(1e-3, rel=0.1)
