"""Simulated libraries with UMIs, from their reads to their calls."""

import numpy as np
import pysam
import pytest

from lowvaf import DataError, Run
from lowvaf.config.loading import parameters_from
from lowvaf.counts import CALL_KEY
from lowvaf.evidence import SUPPORTS
from lowvaf.molecules.sizes import errors_by_support
from lowvaf.outputs.export import export_counts
from lowvaf.toolkit import ModelOptions, Simulation, make_model, simulate_counts, simulate_sites

DESIGN = {"samples": 3, "depth": 1500, "depth_spread": 0, "targets": 2, "target_length": 100, "layout": "paired"}
DUPLEX = DESIGN | {"umi": {"duplex": True, "reads_per_strand": 2}}


def run_of(folder, simulate, **others):
    return Run(parameters_from({"name": "a", "simulate": simulate, **others}), folder, 1)


def test_families_of_simulated_reads_have_the_sizes_and_errors_that_theory_gives(tmp_path):
    errors = {"transition_rate": 4e-4, "transversion_rate": 2e-4, "molecule_share": 0.6, "site_spread": 0}
    run = run_of(tmp_path, DUPLEX | {"targets": 8, "depth": 800, "errors": errors})
    found, expected = errors_by_support(run.survey()), errors_by_support(simulate_counts(run.parameters.simulate)[0])
    assert found["depth"].to_numpy() == pytest.approx(expected["depth"], rel=0.12)
    assert found["errors"].to_numpy() == pytest.approx(expected["errors"], rel=0.35, abs=8)
    rates = found["errors"] / found["depth"]
    assert rates["lone"] > rates["family3"] > 10 * rates["duplex"]


def test_faint_variants_among_duplexes_are_not_taken_for_jackpots():
    design = {"design": "capture", "layout": "paired", "depth_spread": 0, "targets": 50, "target_length": 200}
    umi, variants = {"duplex": True, "reads_per_strand": 50}, [{"count": 40, "vaf": 0.002}]
    sites, vaf = simulate_sites(Simulation(seed=8, depth=3001, umi=umi, random_variants=variants, **design))
    model = make_model(ModelOptions())
    is_called = model.fit(sites, model.learn(sites)).qval >= model.min_qval
    assert is_called[(vaf > 0) & (sites.alt_total > 3)].all()
    assert not is_called[vaf == 0].any()


@pytest.fixture(scope="module")
def called(tmp_path_factory):
    variants = [{"count": 3, "vaf": 0.02}, {"count": 1, "vaf": 0.03, "kind": "deletion", "length": 6}]
    run = run_of(tmp_path_factory.mktemp("run"), DUPLEX | {"random_variants": variants})
    run.calls()
    run.publish()
    return run


def test_calls_count_molecules_and_give_their_support(called):
    calls = called.calls()
    assert sorted(calls[CALL_KEY].to_numpy().tolist()) == sorted(called.truth()[CALL_KEY].to_numpy().tolist())
    assert calls["depth"].between(1200, 1550).all()
    by_support = calls[[f"alt_{support}" for support in SUPPORTS]].to_numpy()
    np.testing.assert_array_equal(by_support.sum(axis=1), calls["alt_count"])
    with pysam.VariantFile(called.out / "calls.vcf.gz") as file:
        records = {(record.pos, *record.alleles): record for record in file}
        for call, expected in zip(calls.itertuples(), by_support.tolist(), strict=True):
            fields = records[call.pos, call.ref, call.alt].samples[call.sample]
            assert (list(fields["AO_UMI"]), sum(fields["DP_UMI"])) == (expected, call.depth)
    assert "Found UMIs in the read names" in called.summary()


def test_an_exported_table_keeps_each_kind_of_evidence(called, tmp_path):
    export_counts(called.out / "counts.zarr", tmp_path / "counts.tsv")
    again = Run(parameters_from({"name": "b", "counts": tmp_path / "counts.tsv"}), tmp_path / "out", 1)
    np.testing.assert_array_equal(again.counts()["bases"], called.counts()["bases"])
    assert again.calls()["alt_duplex"].sum() > 0


def test_a_saved_model_of_molecules_serves_molecules_only(called, tmp_path):
    folder = called.simulation()
    files = {"samples": [folder / "reads/sample01.bam"], "reference": folder / "reference.fa.gz"}
    given = {"name": "b", **files, "model": {"saved": called.out / "model.zarr"}}
    assert Run(parameters_from(given), tmp_path / "a", 1).quality()["molecules"].item() > 2000
    with pytest.raises(DataError, match="molecules there and reads here"):
        Run(parameters_from(given | {"pileup": {"umi": "none"}}), tmp_path / "b", 1).calls()
