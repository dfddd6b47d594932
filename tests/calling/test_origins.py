import pytest

from tests.calling.cohort import METHODS, Cohort, genotypes_at, row_of

DEPTHS = {"t": 4000, "n": 4000, "t2": 4000, "thin_n": 4, "thin_t": 4, "n3": 4000, "alone": 4000, "lone_n": 4000}
DEPTHS |= {"t4": 4000, "n4": 4000, "t5": 300} | {f"c{index}": 4000 for index in range(12)}
NORMALS = {"t": "n", "t2": "thin_n", "thin_t": "n3", "lone_n": "lone_n", "t4": "n4", "t5": "n4"}
PLANTED = {
    10: ("t", {"t": 0.5, "n": 0.5}, "GERMLINE_CONFIRMED"),
    20: ("t", {"t": 0.3, "n": 0.05}, "SHARED_LOW_VAF"),
    30: ("t", {"t": 0.05}, "SOMATIC"),
    40: ("t", {"t": 0.03, "t4": 0.5, "n4": 0.5, "t5": 0.5}, "POSSIBLE_CONTAMINATION"),
    50: ("t", {"t": 0.05, "t4": 0.4}, "SOMATIC"),
    60: ("t2", {"t2": 0.3}, "UNKNOWN"),
    70: ("alone", {"alone": 0.3}, "UNKNOWN"),
    80: ("t", {"n": 0.5}, "GERMLINE_UNCONFIRMED"),
    90: ("thin_t", {"n3": 0.5}, "GERMLINE_UNCONFIRMABLE"),
    100: ("", {"lone_n": 0.5}, "GERMLINE_UNCONFIRMABLE"),
}


def paired():
    cohort = Cohort(list(DEPTHS), list(DEPTHS.values()))
    cohort.sheet["normal"] = [NORMALS.get(name, "") for name in DEPTHS]
    cohort.sheet["control"] = cohort.sheet.index.str.startswith("c")
    for pos, (_, carriers, _) in PLANTED.items():
        for sample, vaf in carriers.items():
            cohort.plant(sample, pos, vaf)
    return cohort


@pytest.mark.parametrize("method", METHODS)
def test_the_table_of_statuses(method):
    calls = paired().calls(method)
    found = {pos: row_of(calls.pairs, tumor, pos, "tumor") for pos, (tumor, *_) in PLANTED.items()}
    assert {pos: row["status"] for pos, row in found.items()} == {pos: case[2] for pos, case in PLANTED.items()}
    assert found[40]["contamination_source"] == "n4, t4, t5"
    somatic = row_of(calls.passing, "t", 30)
    assert somatic["status"] == "SOMATIC"
    assert 0.0005 < somatic["normal_lod"] < 0.02
    assert row_of(calls.passing, "n", 80)["status"] == "GERMLINE_UNCONFIRMED"


@pytest.mark.parametrize(
    ("tumor_vaf", "normal_depth", "normal_count", "status"),
    [
        (0.005, 800, 4, "SHARED_LOW_VAF"),
        (0.005, 20, 1, "SHARED_LOW_VAF"),
        (0.005, 800, 0, "SOMATIC"),
        (0.4, 4000, 4, "SOMATIC"),
        (0.4, 60, 1, "SOMATIC"),
        (0.5, 4, 1, "GERMLINE_CONFIRMED"),
    ],
)
def test_a_normal_that_is_not_called_is_tested_as_for_a_known_variant(tumor_vaf, normal_depth, normal_count, status):
    cohort = Cohort(depth=[8000, normal_depth] + [8000] * 14)
    cohort.sheet.loc["s0", "normal"] = "s1"
    cohort.sheet["control"] = ~cohort.sheet.index.isin(["s0", "s1"])
    cohort.plant("s0", 10, tumor_vaf).plant("s1", 10, (2 * normal_count / normal_depth, 0))
    calls = cohort.calls(min_qval=100)
    pair = row_of(calls.pairs, "s0", 10, "tumor")
    assert (pair["normal_qval"] < 100, pair["status"]) == (True, status)
    assert genotypes_at(calls, 10, cohort.other(10))["s1"] == ("./." if normal_count else "0/0")


def test_power_min_vaf_does_not_apply_to_normals():
    cohort = paired()
    calls = cohort.calls(power_min_vaf=1e-4)
    assert row_of(calls.pairs, "t", 30, "tumor")["status"] == "SOMATIC"
    genotypes = genotypes_at(calls, 30, cohort.other(30))
    assert (genotypes["n"], genotypes["c0"]) == ("0/0", "./.")


def test_a_tumour_needs_the_power_for_one_percent_unless_its_normal_is_called():
    cohort = paired().plant("n4", 110, 0.5)
    calls = cohort.calls()
    assert genotypes_at(calls, 30, cohort.other(30))["t5"] == "./."
    assert genotypes_at(calls, 110, cohort.other(110))["t5"] == "0/0"


@pytest.mark.parametrize("method", METHODS)
def test_a_leak_of_a_thousandth_names_its_source(method):
    cohort = Cohort(depth=200_000, rate=1e-5)
    cohort.sheet["specimen"] = ["donor", "donor", *cohort.sheet.index[2:]]
    for pos, vaf in ((10, 0.5), (30, 1)):
        cohort.plant("s0", pos, vaf).plant("s1", pos, vaf).plant("s5", pos, 0.001 * vaf)
    passing = cohort.plant("s5", 50, 0.001).plant("s6", 50, 0.05).calls(method).passing
    assert passing.query("leak_source != ''")[["sample", "pos", "leak_source"]].to_numpy().tolist() == [
        ["s5", 10, "donor"],
        ["s5", 30, "donor"],
    ]


def test_a_patients_visits_do_not_leak_into_each_other():
    cohort = Cohort(depth=200_000, rate=1e-5)
    cohort.sheet.loc[["s0", "s1", "s2"], "patient"] = "p"
    cohort.sheet.loc["s0", "normal"] = "s2"
    cohort.plant("s0", 10, 0.4).plant("s1", 10, 0.002).plant("s2", 10, 0.002).plant("s3", 10, 0.002)
    passing = cohort.calls("hierarchical").passing.set_index("sample")
    assert passing["leak_source"].to_dict() == {"s0": "", "s1": "", "s2": "s0", "s3": "s0"}
