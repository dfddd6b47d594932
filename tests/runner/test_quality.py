"""What a run says of its samples and of itself."""

import json

import numpy as np
import pytest

import lowvaf
from lowvaf import cli
from lowvaf.counts import SUBSTITUTIONS
from lowvaf.models import batches
from lowvaf.runner import cache
from lowvaf.stages.survey import positions_to_learn_from
from tests.calling.cohort import Cohort, run
from tests.outputs.reading import table
from tests.runner.lab import Forked


def test_uncallable_sites_count_as_the_worst_and_limits_go_by_substitution(tmp_path):
    cohort = Cohort(8)
    for pos in range(2, 161, 4):
        for sample in cohort.sheet.index:
            cohort.plant(sample, pos, 0.003, "T")
    keys = cohort.files(tmp_path)
    rows = table(tmp_path, "counts")
    rows[(rows["sample"] != "s0") | (rows["pos"] <= 40)].to_csv(keys["counts"], sep="\t", index=False)
    quality = table(run(tmp_path / "out", **keys), "sample_qc").set_index("sample")
    assert quality.loc["s0", "status"] == "pass" and np.isnan(quality.loc["s0", "lod"])
    assert quality["lod"][1:].between(1e-3, 1e-2).all()
    by_change = quality[[f"lod_{change}" for change in SUBSTITUTIONS]][1:]
    assert set(by_change.idxmax(axis=1)) == {"lod_C>T"}


def test_a_run_in_which_every_sample_fails_is_an_error(tmp_path):
    keys = Cohort(depth=4).files(tmp_path)
    (file := tmp_path / "run.yaml").write_text(json.dumps(keys, default=str))
    status, said = Forked(["call", file, "--out", tmp_path / "out", "--workers", 1], tmp_path / "log").wait()
    assert status == 1 and "Every sample failed" in said
    assert set(table(tmp_path / "out", "sample_qc")["status"]) == {"failed"}


def test_the_record_keeps_a_sheets_text_and_knows_of_controls(tmp_path):
    cohort = Cohort(4)
    cohort.sheet["tube"], cohort.sheet["control"] = "007", [True, False, False, False]
    record = json.loads((run(tmp_path / "out", **cohort.files(tmp_path)) / "run.json").read_bytes())
    assert record["samples"]["s0"]["tube"] == "007"
    assert not [note for note in record["notes"] if "control" in note]


def test_a_fit_that_did_not_converge_says_so(tmp_path, monkeypatch, capsys):
    stuck = lambda *_: batches.xr.Dataset(attrs={"converged": False})  # noqa: E731
    monkeypatch.setattr("lowvaf.models.backtrack.Backtrack.learn", stuck)
    keys = Cohort(4).files(tmp_path) | {"model": {"method": "backtrack"}}
    (file := tmp_path / "run.yaml").write_text(json.dumps(keys, default=str))
    cli.call(file, tmp_path / "out", 1)
    assert "did not converge" in capsys.readouterr().out
    assert json.loads((tmp_path / "out/run.json").read_bytes())["converged"] is False


def test_the_model_learns_from_where_the_depth_is():
    depth = np.random.default_rng(1).poisson(2, 100_000).astype(np.float32)
    samples = batches.SURVEY_OBSERVATIONS // 1000
    assert np.array_equal(positions_to_learn_from(depth + 100, samples), batches.spread(len(depth), samples))
    depth[5000:5300] = 2000
    index = positions_to_learn_from(depth, samples)
    assert len(index) == 1000 and set(range(5000, 5300)) <= set(index)


def test_stray_reads_do_not_dilute_what_is_learnt(monkeypatch):
    deep = Cohort(8, sequence="ACGT" * 50).plant("s0", 100, 0.02).counts()
    wide = Cohort(8, depth=2, sequence="ACGT" * 5000).counts()
    wide["bases"][:, :200] = deep["bases"].to_numpy()
    monkeypatch.setattr(batches.spread, "__defaults__", (8 * 300,))
    site = Cohort().listed(100)
    alone, among = (lowvaf.fit_errors(counts, sites=site).sel(sample="s0") for counts in (deep, wide))
    assert among["error_rate"].item() == pytest.approx(alone["error_rate"].item(), rel=0.1)
    assert among["qval"].item() > 0.7 * alone["qval"].item() > 30


@pytest.mark.parametrize("change", ["library", "config"])
def test_the_cache_key_follows_the_libraries_and_every_module(change, monkeypatch):
    before, sources = cache.code_key(), lowvaf.sources.sources()
    if change == "library":
        monkeypatch.setattr(cache, "versions", lambda: {"numpy": "1.0"})
    else:
        monkeypatch.setitem(sources, "lowvaf.config.experiment", "")
        monkeypatch.setattr(cache, "source_key", cache.source_key.__wrapped__)
    assert cache.code_key.__wrapped__() != before


def test_an_experiments_genotypes_are_among_the_inputs(tmp_path):
    (file := tmp_path / "run.yaml").write_text("experiment: {notebook: delhomme_germline, genotypes: theirs.tsv}")
    (tmp_path / "theirs.tsv").write_text("sample")
    record = json.loads((lowvaf.Run.from_file(file, tmp_path / "out").publish() / "run.json").read_bytes())
    assert list(record["inputs"]) == [str(tmp_path / "theirs.tsv")]
