"""The four stages: what each hands on is what the next gets, and what is written follows the table of candidates."""

import json

import numpy as np
import openpyxl
import pytest

from lowvaf import DataError, Run, stages
from lowvaf.config.loading import parameters_from
from tests.calling.cohort import Cohort, row_of
from tests.outputs.reading import bcftools, carriers, records, table
from tests.runner.lab import contents, small_chunks


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """s0 and s1 are replicates, and s3 is the normal of s2."""
    folder, cohort = tmp_path_factory.mktemp("inputs"), Cohort(10, sequence="ACGT" * 80)
    cohort.sheet.loc[["s0", "s1"], "specimen"] = "twice"
    cohort.sheet.loc["s2", "normal"] = "s3"
    for sample, pos in (("s0", 10), ("s1", 10), ("s2", 30), ("s2", 50), ("s4", 290), ("s5", 290)):
        cohort.plant(sample, pos, 0.1)
    cohort.plant("s6", 300, (0.1, 0)).listed(30).to_csv(folder / "known.csv", index=False)
    calling = {"known_variants": str(folder / "known.csv")}
    files = {key: str(path) for key, path in cohort.files(folder).items()}
    return {"name": "stages", **files, "calling": calling, "model": {"method": "backtrack"}}


@pytest.fixture
def edited(keys, tmp_path, monkeypatch):
    """The published folder of a run in two chunks, whose candidates went through `edit`."""
    small_chunks(monkeypatch)

    def edited(edit):
        run = Run(parameters_from(keys), tmp_path, workers=1)
        fitted = stages.fit(run, stages.count(run))
        stages.write(run, fitted, edit(stages.call(run, fitted)))
        return run.publish()

    return edited


def called(out):
    """As the table has them, once the VCF, the workbook and the counts of calls are seen to agree."""
    calls = table(out, "calls")
    found = list(zip(calls["sample"], calls["pos"], strict=True))
    assert {key[:2] for key in carriers(out)} == set(found)
    sheet = openpyxl.load_workbook(out / "calls.xlsx")["calls"]
    assert [(row[0], row[2]) for row in sheet.iter_rows(min_row=2, values_only=True)] == found
    counts = table(out, "sample_qc").set_index("sample")["calls"]
    assert counts[counts > 0].to_dict() == calls["sample"].value_counts().to_dict()
    return found


def test_dropped_rows_leave_every_file(edited):
    out = edited(lambda rows: rows[~rows["sample"].isin(["s0", "s1", "s2", "s4"])][::-1])
    assert called(out) == [("s5", 290)]
    by_pos = {record.pos: record for record in records(out)}
    assert list(by_pos) == [30, 290, 300]
    assert by_pos[30].samples["s2"]["GT"] == by_pos[290].samples["s4"]["GT"] == (None, None)
    assert row_of(table(out, "known"), "s2", 30)[["status", "filter"]].tolist() == ["detected", "dropped"]
    assert table(out, "pairs")["tumor"].tolist() == ["s5", "s6"]
    assert table(out, "specimen_calls")["specimen"].tolist() == ["s5", "s6"]
    assert called(edited(lambda rows: rows[:0])) == []
    assert len(called(edited(lambda rows: rows))) == 6


def test_a_changed_filter_shows_in_every_file(edited):
    def edit(rows):
        rows.loc[rows["pos"].isin([10, 30]) & (rows["filter"] == "PASS"), "filter"] = "blocked"
        rows.loc[rows["filter"] == "strand_bias", "filter"] = "PASS"
        return rows

    out = edited(edit)
    assert called(out) == [("s2", 50), ("s4", 290), ("s5", 290), ("s6", 300)]
    assert [list(record.filter) for record in records(out)] == [["blocked"]] * 2 + [["PASS"]] * 3
    assert row_of(table(out, "candidates"), "s2", 30)[["filter", "genotype"]].tolist() == ["blocked", "./."]
    for name, owner, pos, by in (("known", "s2", 30, "sample"), ("pairs", "s2", 30, "tumor")):
        assert row_of(table(out, name), owner, pos, by)["filter"] == "blocked"
    assert row_of(table(out, "specimens").assign(pos=0), "twice", 0, "specimen")["filtered"] == 1
    assert bcftools("view", out / "calls.vcf.gz")[1] == ""


def test_added_columns_reach_the_tables_and_the_vcf(edited):
    out = edited(lambda rows: rows.assign(shift=-rows["vaf"], dp=rows["pos"], **{"my note": "a: b", "gap": np.nan}))
    assert table(out, "calls").iloc[0, -4:-1].tolist() == [-0.1, 10, "a: b"]
    fields = carriers(out)["s0", 10, "C", "T"]
    assert [fields[key] for key in ("SHIFT", "X_DP", "MY_NOTE", "GAP")] == [pytest.approx(-0.1), 10, "a%3A%20b", None]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rows: rows.assign(vaf=rows["vaf"] * 100), "`vaf` was changed"),
        (lambda rows: rows.iloc[[0, 0]], "has it twice"),
        (lambda rows: rows.assign(pos=rows["pos"] + 1), "did not give it"),
        (lambda rows: rows.assign(filter="too few"), "cannot name a filter 'too few'"),
        (lambda rows: rows.assign(filter=rows["filter"].map({"PASS": "PASS"})), "`filter` is empty"),
        (lambda rows: rows.assign(genotype="1/1"), "`genotype` follows from `filter`"),
        (lambda rows: rows["vaf"] > 0.1, "Give the table of `call`"),
    ],
)
def test_an_edit_that_the_files_cannot_follow_is_refused(edited, edit, message, tmp_path):
    with pytest.raises(DataError, match=message):
        edited(edit)
    assert not contents(tmp_path)


def test_each_notebook_gets_what_the_one_before_made(keys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    counts = stages.count(run := Run.from_notebook(keys)).counts().load()
    counts["bases"].loc[{"sample": "s2"}] = 0
    stages.count(run, counts)
    stages.fit(run := Run.from_notebook(keys), run.counted(), method="aggregate")
    run = Run.from_notebook(keys)
    stages.write(run, run.fitted(), stages.call(run, run.fitted()).query("sample != 's4'"))
    (run := Run.from_notebook(keys)).results()
    out = run.publish()
    assert called(out) == [("s0", 10), ("s1", 10), ("s5", 290)]
    record = json.loads((out / "run.json").read_bytes())
    assert record["parameters"]["model"]["method"] == "aggregate"
    assert [note.split()[1] for note in record["notes"] if "were edited" in note] == ["counts", "candidates"]
    assert len(Run(parameters_from(keys), workers=1).calls()) == 6
    with pytest.raises(DataError, match="must keep the run's samples"):
        stages.count(run, counts.isel(sample=[0]))


def test_a_trial_leaves_a_finished_run_as_it_is(keys, tmp_path, monkeypatch, capsys):
    def run_all(**variables):
        (run := Run.from_notebook({"parameter_file": "params.yaml", **variables})).results()
        return run.publish()

    monkeypatch.chdir(tmp_path)
    (tmp_path / "params.yaml").write_text(json.dumps(keys))
    finished = run_all()
    assert run_all() == finished == tmp_path / "reports/stages"
    before = contents(finished)
    trial = run_all(model={"method": "aggregate"})
    assert trial.parent == finished and f"these go into {trial.name}" in capsys.readouterr().out
    assert json.loads((trial / "run.json").read_bytes())["parameters"]["model"]["method"] == "aggregate"
    assert before.items() < contents(finished).items()


def test_a_trial_of_an_experiment_leaves_the_finished_one(tmp_path, monkeypatch):
    def run_all(seed):
        run = Run.from_notebook({"name": "pcr", "experiment": {"notebook": "rabadan_pcr", "seed": seed}})
        (run.staging / "findings.tsv").write_text(str(seed))
        return run.publish()

    monkeypatch.chdir(tmp_path)
    assert run_all(1) == run_all(1) == run_all(2).parent
    assert (tmp_path / "reports/pcr/findings.tsv").read_text() == "1"
