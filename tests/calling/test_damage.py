"""Oxidised and deaminated libraries, simulated, keep their variants and lose their damage."""

import pytest

from tests.runner.lab import KEY, Lab, cells

VARIANTS = [
    {"pos": 2001 + 20 * number, "ref": ref, "alt": alt, "vaf": {"sample01": 0.03}}
    for number, (ref, alt) in enumerate(["GT", "CA", "CT", "GA"] * 2, 1)
]


@pytest.fixture(scope="module", params=[("oxidised", 200), ("deaminated", 40)], ids=lambda kind: kind[0])
def lab(request, tmp_path_factory):
    kind, factor = request.param
    errors = {kind: ["sample01"], "damage_factor": factor, "damage_spread": 1}
    design = {"design": "capture", "targets": 2, "target_length": 200, "contigs": 1, "depth": 1500, "depth_spread": 0}
    return Lab(tmp_path_factory.mktemp(kind), samples=4, errors=errors, variants=VARIANTS, random_variants=[], **design)


def test_variants_under_the_librarys_damage_are_rescued(lab):
    calls = lab.run().calls()
    assert cells(calls) == cells(lab.truth)
    assert (calls["qval"] == calls["undamaged_qval"]).any()


def test_damage_that_a_method_calls_fails_by_its_orientation(lab):
    candidates = lab.run("backtrack", model={"method": "backtrack"}).candidates()
    called = candidates[~candidates["filter"].str.contains("low_qval")]
    is_true = called.set_index(KEY).index.isin(cells(lab.truth))
    assert (~is_true).sum() >= 10
    assert called.loc[~is_true, "filter"].str.contains("orientation_bias").mean() >= 0.95
    assert set(called.loc[is_true, "filter"]) == {"PASS"}


def test_a_batch_that_is_all_damaged_keeps_its_variants_but_not_what_all_its_libraries_show(tmp_path):
    names = [f"sample0{number}" for number in range(1, 5)]
    everywhere = {"pos": 2011, "ref": "C", "alt": "T", "vaf": dict.fromkeys(names, 0.012) | {"sample02": 0.025}}
    variants = [
        variant | {"vaf": {"sample01": 0.013}} for variant in VARIANTS if variant["ref"] + variant["alt"] in "CT GA"
    ]
    errors = {"deaminated": names, "damage_factor": 20, "damage_spread": 1}
    design = {"design": "capture", "targets": 2, "target_length": 200, "contigs": 1, "depth": 2000, "depth_spread": 0}
    calls = (
        Lab(tmp_path, samples=4, errors=errors, variants=[*variants, everywhere], random_variants=[], **design)
        .run()
        .calls()
    )
    assert set(calls["pos"]) <= {variant["pos"] for variant in variants}
    assert (calls["qval"] == calls["undamaged_qval"]).any()
