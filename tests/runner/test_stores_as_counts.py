"""Samples that were counted in jobs of their own, called together."""

import pandas as pd
import pytest

from lowvaf import DataError
from tests.runner.lab import Lab, cells, small_chunks

NO_READS = {"samples": None}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("stores"), samples=4, depth=800)
    groups = [lab.bams[:1], lab.bams[1:3], lab.bams[3:]]
    lab.stores = [lab.pileup(f"job{number}", samples=bams) / "counts.zarr" for number, bams in enumerate(groups)]
    lab.whole = lab.run("whole", samples=lab.bams)
    return lab


def test_a_list_of_stores_gives_one_runs_calls(lab, monkeypatch):
    expected = lab.whole.calls()
    small_chunks(monkeypatch)
    joined = lab.run("joined", counts=lab.stores, **NO_READS)
    assert joined.counts()["bases"].equals(lab.whole.counts()["bases"])
    calls = joined.calls()
    assert cells(calls) == cells(expected) == cells(lab.truth)
    exact = ["depth", "alt_count", "vaf", "genotype"]
    pd.testing.assert_frame_equal(calls[exact], expected[exact])
    pd.testing.assert_series_equal(calls["qval"], expected["qval"], rtol=0.02)


def test_one_store_with_a_sheet_in_another_order(lab):
    store = lab.pileup("all", samples=lab.bams) / "counts.zarr"
    sheet = lab.write("order.csv", "sample\n" + "\n".join(lab.whole.samples.index[::-1]))
    run = lab.run("reordered", counts=store, samples=sheet, reference=None, targets=None)
    assert run.counts()["allele_count"][::-1].equals(lab.whole.counts()["allele_count"])
    assert cells(run.calls()) == cells(lab.truth)


def test_stores_that_cannot_be_joined_are_refused(lab):
    stricter = lab.pileup("stricter", samples=lab.bams[0], pileup={"min_base_quality": 30}) / "counts.zarr"
    for keys, message in [
        ({"counts": [lab.stores[1], stricter]}, r"min_base_quality differs \(30 there, 20 here\)"),
        ({"counts": [lab.stores[0]] * 2}, "'sample01' is in both"),
        ({"counts": [lab.stores[0], lab.made.samples]}, "is not a lowvaf store"),
        ({"counts": lab.stores[:2], "samples": lab.made.samples}, "Only one of .* has 'sample04'"),
        ({"counts": lab.stores, "targets": "sim1:2001-2010"}, "positions outside `targets`"),
    ]:
        with pytest.raises(DataError, match=message):
            lab.run("refused", **NO_READS | keys).calls()
