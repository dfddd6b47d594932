"""The files of whole runs on made-up counts."""

import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

from lowvaf.inputs.tables import read_count_file
from lowvaf.outputs import workbook
from lowvaf.outputs.pieces import Pieces
from lowvaf.outputs.tables import CALL_COLUMNS
from tests.calling.cohort import Cohort, row_of, run
from tests.outputs.reading import bcftools, carriers, records, table

NAMES = ["007", "NA", "1e5", "Zoë 2", "<b>x", "=1+1", "$x$", "#N/A", 'a"b', "TRUE"]


def sheets(out):
    return {sheet.title: list(sheet.iter_rows()) for sheet in openpyxl.load_workbook(out / "calls.xlsx")}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder, cohort = tmp_path_factory.mktemp("inputs"), Cohort(NAMES, depth=[4000] * 9 + [0])
    cohort.sheet["specimen"] = ["01", "01", *NAMES[2:]]
    for index, name in enumerate(NAMES[1:-1], 1):
        cohort.plant(name, 10 * index, 0.1)
    cohort.plant("007", 10, 0.1).plant("007", 120, 0.1).plant("1e5", 130, (0.1, 0))
    cohort.listed(10, 140).to_csv(folder / "known.csv", index=False)
    (folder / "pairs.txt").write_text("TUMOR\tNORMAL\n1e5\tZoë 2\n")
    calling = {"known_variants": folder / "known.csv", "pairs": folder / "pairs.txt"}
    return {**cohort.files(folder), "calling": calling, "model": {"method": "backtrack"}}


@pytest.fixture(scope="module")
def out(keys, tmp_path_factory):
    return run(tmp_path_factory.mktemp("out"), **keys)


def test_names_stay_text_in_every_file(out):
    calls = table(out, "calls")
    assert list(calls)[:11] == [
        "sample",
        "chrom",
        "pos",
        "ref",
        "alt",
        "depth",
        "alt_count",
        "vaf",
        "error_rate",
        "qval",
        "filter",
    ]
    assert calls["sample"].tolist() == NAMES[:-1]
    assert calls["specimen"][0] == "01"
    assert list(records(out)[0].samples) == table(out, "sample_qc")["sample"].tolist() == NAMES
    book = sheets(out)
    assert {"calls", "known variants", "samples"} <= set(book)
    for title, names in (("calls", NAMES[:-1]), ("samples", NAMES), ("known variants", NAMES * 2)):
        assert [(row[0].value, row[0].data_type) for row in book[title][1:]] == [(name, "s") for name in names]
    assert [cell.value for cell in book["calls"][1][2:8]] == [10, "C", "T", 4000, 400, 0.1]


def test_filtered_calls_are_recorded_and_have_no_genotype(out):
    assert row_of(table(out, "candidates"), "007", 120)["filter"] == "discordant_replicates"
    by_pos = {record.pos: record for record in records(out)}
    assert [list(by_pos[pos].filter) for pos in (10, 120, 130, 140)] == [
        ["PASS"],
        ["discordant_replicates"],
        ["strand_bias"],
        ["low_qval"],
    ]
    biased = by_pos[130].samples["1e5"]
    assert (biased["GT"], biased["FT"], biased["SB"][2:], biased["RVSB"]) == ((None, None), "strand_bias", (200, 0), 1)
    assert by_pos[20].samples["1e5"]["STATUS"] == ("SOMATIC",)
    assert {record.samples["TRUE"]["GT"] for record in by_pos.values()} == {(None, None)}
    assert bcftools("view", out / "calls.vcf.gz")[1] == ""
    summary = table(out, "sample_qc").set_index("sample")
    assert summary.loc["007", ["calls", "filtered", "known_detected"]].tolist() == [1, 1, 1]
    assert row_of(table(out, "pairs"), "1e5", 30, "tumor")["status"] == "GERMLINE_UNCONFIRMED"


def test_all_sites_changes_only_the_vcf(keys, out, tmp_path):
    run(tmp_path, **keys | {"calling": keys["calling"] | {"all_sites": True}})
    assert len(records(tmp_path)) == 3 * 160
    assert carriers(tmp_path).keys() == carriers(out).keys()
    for name in ("calls", "candidates", "known", "pairs", "specimens", "specimen_calls"):
        assert (tmp_path / f"{name}.tsv").read_bytes() == (out / f"{name}.tsv").read_bytes()


def test_a_rerun_gives_the_same_bytes_and_a_sheet_never_holds_part_of_a_table(keys, out, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MOST_ROWS", 10)
    run(tmp_path, **keys)
    assert (tmp_path / "calls.vcf.gz").read_bytes() == (out / "calls.vcf.gz").read_bytes()
    book = sheets(tmp_path)
    assert len(book["calls"]) == 1 + 9
    assert [row[0].value for row in book["known variants"][1:]] == [
        "20 rows are more than the 10 of a sheet. They are in known.tsv."
    ]


def test_files_do_not_depend_on_the_pieces_that_tables_are_kept_in(tmp_path, monkeypatch):
    cohort = Cohort(40, sequence="ACGT" * 600)
    for index, pos in enumerate([*range(20, 1000, 70), 2048, 2049, 2300]):
        cohort.plant(f"s{index}", pos, 0.1)
    off_target = pd.DataFrame({"chrom": "1", "pos": [5000, 6000], "ref": "A", "alt": "C"})
    pd.concat([cohort.listed(20, 2310), off_target]).to_csv(tmp_path / "known.csv", index=False)
    calling = {"known_variants": tmp_path / "known.csv"}
    keys = {**cohort.files(tmp_path), "calling": calling, "model": {"method": "backtrack"}}
    few = run(tmp_path / "few", **keys)
    monkeypatch.setattr("lowvaf.stages.calling.MOST_OBSERVATIONS", 0)
    monkeypatch.setattr("lowvaf.outputs.results.ROWS_IN_A_PIECE", 1)
    many = run(tmp_path / "many", **keys)
    assert len(list(many.rglob(".known.*"))) >= len(list(few.rglob(".known.*"))) + 3
    assert (len(table(many, "calls")), len(table(many, "known"))) == (17, 4 * 40)
    for file in [*few.glob("*.tsv"), few / "calls.maf"]:
        assert file.read_bytes() == (many / file.name).read_bytes()
    assert bcftools("view", few / "calls.vcf.gz") == bcftools("view", many / "calls.vcf.gz")
    assert pd.read_excel(many / "calls.xlsx", "calls")["pos"].tolist() == table(few, "calls")["pos"].tolist()


def test_the_first_rows_of_pieces_are_those_of_the_whole():
    rows = pd.DataFrame({"value": np.random.default_rng(1).integers(0, 9, 200), "row": range(200)})
    pieces = Pieces([lambda start=start: rows[start : start + 10] for start in range(0, 200, 10)], 200)

    def order(table):
        return table[table["value"] > 1].sort_values("value", kind="stable")

    first, length = pieces.first(order, 30)
    assert (first["row"].tolist(), length) == (order(rows)["row"].tolist()[:30], len(order(rows)))
    assert pieces.equals(rows) and not pieces.equals(rows.assign(row=[*range(199), 0]))


def test_a_count_table_is_parsed_once_until_it_changes(tmp_path, monkeypatch):
    parsed = []
    monkeypatch.setattr(
        "lowvaf.runner.tables.read_count_file", lambda *given: parsed.append(1) or read_count_file(*given)
    )
    for vaf, min_qval, times, calls in ((0, 50, 1, 0), (0, 40, 1, 0), (0.1, 40, 2, 1)):
        keys = Cohort().plant("s0", 10, vaf).files(tmp_path)
        out = run(tmp_path / "out", **keys, model={"method": "backtrack"}, calling={"min_qval": min_qval})
        assert (len(parsed), len(table(out, "calls")), len(list(out.glob(".lowvaf/table-*")))) == (times, calls, 1)


def test_a_run_with_no_candidate_writes_empty_files(tmp_path):
    out = run(tmp_path / "out", **Cohort(rate=0).files(tmp_path))
    assert list(table(out, "candidates")) == CALL_COLUMNS
    assert table(out, "calls").query("vaf > 0 and control").empty
    assert bcftools("view", "-r", "1", out / "calls.vcf.gz") == ([], "")
    assert not {"known.tsv", "pairs.tsv", "specimens.tsv"} & {path.name for path in out.iterdir()}


def test_positions_past_512_megabases_are_indexed(tmp_path):
    start = 600_000_001
    out = run(tmp_path / "out", **Cohort(start=start).plant("s0", start + 9, 0.1).files(tmp_path))
    assert len(bcftools("view", "-r", f"1:{start + 9}", out / "calls.vcf.gz")[0]) == 1


def test_simulated_data_says_so(tmp_path):
    out = run(
        tmp_path, simulate={"samples": 4, "depth": 200, "targets": 1, "random_variants": [{"count": 2, "vaf": 0.3}]}
    )
    assert table(out, "calls")["simulated"].tolist() == [True, True]
    assert b"##simulated=" in gzip.decompress((out / "calls.vcf.gz").read_bytes())
    assert {"simulated", "truth"} <= set(sheets(out))
    assert len(table(out, "truth").merge(table(out, "calls"), on=["sample", "chrom", "pos", "ref", "alt"])) == 2


def test_one_sample_against_a_saved_model_gets_its_known_variants_and_limits(tmp_path):
    for name in ("normals", "new"):
        (tmp_path / name).mkdir()
    saved = run(tmp_path / "first", **Cohort().files(tmp_path / "normals")) / "model.zarr"
    cohort = Cohort(["patient"]).plant("patient", 10, 0.02)
    cohort.listed(10, 30).to_csv(tmp_path / "known.csv", index=False)
    calling = {"known_variants": tmp_path / "known.csv"}
    known = table(
        run(tmp_path / "out", **cohort.files(tmp_path / "new"), model={"saved": saved}, calling=calling), "known"
    )
    assert known[["sample", "status"]].to_numpy().tolist() == [["patient", "detected"], ["patient", "not_detected"]]
    assert known["lod"].between(5e-4, 5e-3).all()
