"""The functions on objects in memory, and exported tables, against the command."""

import pandas as pd
import pytest

import lowvaf
from lowvaf import cli
from lowvaf.calling import artefacts
from lowvaf.counts import alleles_of
from lowvaf.outputs.tables import NAMES as NAMED
from lowvaf.outputs.tables import read_table
from tests.calling.cohort import Cohort
from tests.pileup.reads import Genome
from tests.runner.lab import KEY, METHODS, Lab, cells, small_chunks

NAMES = ["007", "NA", "1e5", "Zoë 2", "<b>x", "=1+1", "$x$", 'a "b"', "c,d", "#e"]
PLANTED = [{"count": 8, "vaf": [0.005, 0.2]}, {"count": 2, "vaf": 0.1, "kind": "insertion", "length": 2}]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("api"), samples=10, depth=1500, random_variants=PLANTED)
    lab.sheet = pd.DataFrame({"path": lab.bams}, pd.Index(NAMES, name="sample"))
    lab.keys["samples"] = lab.write("sheet.csv", lab.sheet.to_csv())
    lab.counts = lowvaf.count_reads(**lab.keys, workers=1)
    return lab


def assert_same_rows(in_memory, path):
    written = read_table(path)
    assert (written["filter"] == "PASS").sum() >= 5
    assert set(written) - set(in_memory) == set(NAMED)
    assert in_memory[artefacts.COLUMNS].isna().all(axis=None)  # Counts have no reads.
    in_memory = in_memory.drop(columns=artefacts.COLUMNS)
    # Files hold six digits.
    pd.testing.assert_frame_equal(in_memory, written[in_memory.columns], check_dtype=False, rtol=1e-5, atol=0)


@pytest.mark.parametrize("method", METHODS)
def test_the_stages_in_memory_give_the_commands_rows(lab, method):
    out = lab.call(model={"method": method})
    counts = lowvaf.open_counts(out / "counts.zarr") if method == "backtrack" else lab.counts
    assert_same_rows(lowvaf.call_variants(lowvaf.fit_errors(counts, method=method), counts), out / "candidates.tsv")


def test_a_sheet_and_options_in_memory(lab):
    sheet = lab.sheet.assign(control=[True] + [False] * 9, batch=[*"aaaaabbbbb"], specimen=[*"pqrstuvwxx"])
    out = lab.call(samples=lab.write("roles.csv", sheet.to_csv()), calling={"min_qval": 40})
    candidates = lowvaf.call_variants(lowvaf.fit_errors(lab.counts, sheet[::-1]), lab.counts, sheet[::-1], min_qval=40)
    assert_same_rows(candidates, out / "candidates.tsv")


@pytest.mark.parametrize("suffix", ["tsv", "tsv.gz"])
def test_exported_bases_are_read_back_whole(lab, tmp_path, monkeypatch, suffix):
    store = lab.pileup() / "counts.zarr"
    small_chunks(monkeypatch)
    cli.export(store, table := tmp_path / "new" / f"counts.{suffix}")
    assert len(pd.read_csv(table, sep="\t")) == lab.counts["bases"][:, :, 0, 0].size
    assert lowvaf.read_counts(table, lab.made.reference)["bases"].sel(sample=NAMES).equals(lab.counts["bases"])


def test_an_exported_table_gives_the_reads_calls(lab, tmp_path):
    keys = {"model": {"method": "backtrack"}}
    out = lab.call(**keys)
    cli.export(out / "counts.zarr", table := tmp_path / "counts.tsv")
    from_table = lab.run(tmp_path / "out", counts=table, samples=None, targets=None, **keys).calls()
    snvs = read_table(out / "calls.tsv").query("ref.str.len() == alt.str.len()").reset_index()
    columns = [*KEY, "depth", "alt_count", "alt_both", "error_rate", "qval"]
    assert len(snvs) >= 5
    pd.testing.assert_frame_equal(from_table[columns], snvs[columns])


def test_exported_indels_are_read_back(lab, tmp_path):
    cli.export(lab.pileup() / "counts.zarr", table := tmp_path / "indels.tsv", alleles=True)
    counts = lowvaf.read_counts(table, lab.made.reference).sel(sample=NAMES)
    listed = [alleles_of(each)[KEY[1:]].assign(sample="") for each in (counts, lab.counts)]
    assert cells(listed[0]) == cells(listed[1]) != set()
    for name in ("allele_count", "allele_depth"):
        assert counts[name].sum(["allele", "evidence"]).equals(lab.counts[name].sum(["allele", "evidence"]))


@pytest.mark.parametrize("name", ["counts.tsv", "counts.tsv.gz"])
def test_export_can_be_repeated(lab, tmp_path, name):
    (table := tmp_path / name).touch()
    cli.export(lab.pileup() / "counts.zarr", table)
    pd.read_csv(table, sep="\t", dtype=str).head().to_csv(table, sep="\t", index=False)
    cli.export(lab.pileup() / "counts.zarr", table)
    assert lowvaf.read_counts(table).sizes["position"] == lab.counts.sizes["position"]


def test_export_replaces_nothing(lab, tmp_path):
    (tmp_path / "mine.tsv").write_text("mine")
    (tmp_path / "link.tsv").symlink_to("nowhere")
    cli.export(lab.pileup() / "counts.zarr", annotated := tmp_path / "annotated.tsv")
    pd.read_csv(annotated, sep="\t", dtype=str).assign(note="mine").to_csv(annotated, sep="\t", index=False)
    for name in ("mine.tsv", "link.tsv", "annotated.tsv"):
        with pytest.raises(lowvaf.DataError, match="already exists"):
            cli.export(lab.pileup() / "counts.zarr", tmp_path / name)
    assert (tmp_path / "mine.tsv").read_text() == "mine"


def test_indels_do_not_replace_a_per_base_export(lab, tmp_path):
    cli.export(store := lab.pileup() / "counts.zarr", table := tmp_path / "counts.tsv")
    before = table.read_bytes()
    with pytest.raises(lowvaf.DataError, match="already exists"):
        cli.export(store, table, alleles=True)
    assert table.read_bytes() == before


def test_a_fit_whose_samples_are_in_another_order_than_the_counts():
    cohort = Cohort(8)
    for pos in range(5, 155, 6):
        cohort.plant("s0", pos, 0.02)
    counts = cohort.plant("s7", 8, 0.02).counts()
    fit = lowvaf.fit_errors(counts, method="backtrack").isel(sample=slice(None, None, -1))
    rows = lowvaf.call_variants(fit, counts, filters={"overloaded_library": True})
    assert set(rows.loc[rows["filter"] == "overloaded_library", "sample"]) == {"s0"}
    assert rows.loc[rows["filter"] == "PASS", "sample"].tolist() == ["s7"]


def test_mistakes_are_named(lab):
    with pytest.raises(lowvaf.ParameterError, match="Did you mean `method`"):
        lowvaf.fit_errors(lab.counts, metod="backtrack")
    with pytest.raises(lowvaf.ParameterError, match=r"through lowvaf\.Run"):
        lowvaf.fit_errors(lab.counts, saved="model.zarr")
    with pytest.raises(lowvaf.DataError, match="'007' is in only one"):
        lowvaf.fit_errors(lab.counts, lab.sheet[1:])
    with pytest.raises(lowvaf.DataError, match="True and False"):
        lowvaf.fit_errors(lab.counts, lab.sheet.assign(control="no"))


def test_counts_cut_down_with_xarray(tmp_path):
    genome = Genome(tmp_path, {"1": "ACGT" * 50})
    plain, changed = ([genome.read(0, "100M", edits=edits)] * 200 for edits in ({}, {40: "T", 41: "T"}))
    counts = genome.count(plain, plain, plain, plain + changed)
    some = counts.sel(sample=["sample3", "sample0"])
    calls = lowvaf.call_variants(lowvaf.fit_errors(some, method="backtrack"), some)
    assert calls[["sample", "linked"]].to_numpy().tolist() == [["sample3", "41:AC>TT"]]
    with pytest.raises(lowvaf.DataError, match="cut by position"):
        lowvaf.fit_errors(counts.isel(position=slice(30, None)))
