"""Runs that lowvaf 0.1.0 wrote, of simulated data. make_format1.sh made them; they must never be made again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

from lowvaf import Run, call_variants, cli, fit_errors, open_counts
from lowvaf.config.loading import parameters_from
from lowvaf.outputs.tables import read_table
from tests.runner.lab import METHODS, cells, contents


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    shutil.unpack_archive(
        Path(__file__).with_name("format1.tar.xz"), top := tmp_path_factory.mktemp("old"), filter="data"
    )
    before = contents(top)
    yield top / "format1"
    assert contents(top) == before


def reads(old):
    files = {"samples": "sample01.bam", "reference": "reference.fa.gz"}
    return {key: old / name for key, name in files.items()} | {"pileup": {"primers": old / "primers.bed"}}


def run(out, **keys):
    return Run(parameters_from({"name": "new", **keys}), out, workers=1)


def planted(old):
    return read_table(old / "truth.tsv").query("sample == 'sample01'")


@pytest.mark.parametrize("name", ["normals", "patient"])
def test_counts_open_whole(old, name, tmp_path):
    store = old / name / "counts.zarr"
    xr.testing.assert_identical(open_counts(store).load(), xr.open_zarr(store, chunks=None).load())
    for table, alleles in ((f"{name}.tsv", False), (f"{name}_indels.tsv", True)):
        cli.export(store, tmp_path / table, alleles)
        then = pd.read_csv(old / table, sep="\t")
        assert len(then)
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / table, sep="\t")[then.columns], then)


def test_counts_can_be_called(old):
    counts = open_counts(old / "normals/counts.zarr")
    calls = call_variants(fit_errors(counts), counts).query("filter == 'PASS'")
    assert cells(calls) == cells(read_table(old / "normals/calls.tsv")) != set()


@pytest.mark.parametrize("method", METHODS)
def test_a_model_serves_new_reads(old, method, tmp_path_factory):
    out = tmp_path_factory.getbasetemp() / "against format 1"
    calls = run(out, **reads(old), model={"saved": old / "normals/model.zarr", "method": method}).calls()
    assert cells(calls) == cells(planted(old))


def test_a_model_of_a_table_serves_a_new_table(old, tmp_path):
    calls = run(tmp_path, counts=old / "patient.tsv", model={"saved": old / "table/model.zarr"}).calls()
    assert cells(calls) == cells(planted(old).query("ref.str.len() == 1"))


def test_a_rerun_knows_the_old_files_for_its_own_and_keeps_an_edited_one(old, tmp_path):
    out = shutil.copytree(old / "patient", tmp_path / "out")
    (out / "calls.tsv").write_text("edited")
    (again := run(out, **reads(old), targets=old / "targets.bed")).written()
    again.publish()
    assert [path.read_text() for path in out.glob("earlier-*/*")] == ["edited"]
    assert json.loads((out / "run.json").read_bytes())["name"] == "new"
