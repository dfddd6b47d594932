from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lowvaf.calling.calls import call_sites
from lowvaf.calling.filters import call_load, overloaded_samples
from lowvaf.calling.neighbours import beside_stronger_variant
from lowvaf.config.calling import CallingOptions
from tests.calling.cohort import METHODS, Cohort, genotypes_at, row_of


def test_strand_bias_needs_both_size_and_significance():
    cohort = Cohort(depth=[400_000, 4000, 4000, 60] + [4000] * 12)
    cohort.plant("s0", 10, (0.06, 0.05)).plant("s1", 30, (0.05, 0)).plant("s3", 50, (0.25, 0))
    calls = cohort.calls()
    slight, strong, few = (row_of(calls.candidates, *cell) for cell in (("s0", 10), ("s1", 30), ("s3", 50)))
    assert (slight["fs"] > 100, few["rvsb"]) == (True, 1)
    assert [row["filter"] for row in (slight, strong, few)] == ["PASS", "strand_bias", "PASS"]
    assert genotypes_at(calls, 30, cohort.other(30))["s1"] == "./."
    switched_off = row_of(cohort.calls(filters={"strand_bias": False}).candidates, "s1", 30)
    assert switched_off[["filter", "flags", "genotype"]].tolist() == ["PASS", "strand_bias", "0/1"]


def test_the_default_method_does_not_say_that_an_allele_on_one_strand_is_absent():
    cohort = Cohort().plant("s1", 30, (0.4, 0))
    calls = cohort.calls("hierarchical", cohort.listed(30))
    assert row_of(calls.candidates, "s1", 30)[["filter", "genotype"]].tolist() == ["low_qval;strand_bias", "./."]
    assert "one strand" in calls.known.set_index("sample").loc["s1", "note"]


@pytest.mark.parametrize("method", METHODS)
def test_a_tenfold_stronger_variant_within_five_bases(method):
    cohort = Cohort()
    for sample, pos, vaf in [("s0", 20, 0.5), ("s0", 15, 0.04), ("s0", 26, 0.04), ("s0", 22, 0.1), ("s1", 21, 0.04)]:
        cohort.plant(sample, pos, vaf)
    called = cohort.calls(method).candidates.query("vaf > 0.03")
    assert dict(zip(called["pos"], called["filter"], strict=True)) == {
        15: "nearby_variant",
        **dict.fromkeys([20, 21, 22, 26], "PASS"),
    }


def test_a_third_allele_passes_unless_it_could_be_error_of_the_second():
    cohort = Cohort(depth=40_000)
    for sample, pos, vaf in (("s0", 9, 0.02), ("s1", 29, 0.003)):
        cohort.plant(sample, pos, 0.5).plant(sample, pos, vaf, alt="T")
    third = cohort.calls().candidates.query("alt == 'T' and vaf > 0.002")
    assert third["filter"].tolist() == ["PASS", "nearby_variant"]


def test_an_indel_reaches_over_its_repeat_and_no_further_than_its_contig():
    rows = [
        ("1", 10, "ACG", 40, 0.9, False),
        ("1", 30, "A", 30, 0.15, True),
        ("1", 31, "A", 31, 0.45, False),
        ("1", 44, "A", 44, 0.15, False),
        ("1", 45, "A", 45, 0.04, True),
        ("1", 50, "A", 50, 0.04, False),
        ("2", 30, "A", 30, 0.01, False),
    ]
    table = pd.DataFrame(rows, columns=["chrom", "pos", "ref", "end", "vaf", "expected"]).assign(alt="T", column=0)
    found = beside_stronger_variant(table, np.ones(len(table), bool))
    assert found.tolist() == table["expected"].tolist()


def test_a_library_with_an_implausible_load_is_flagged_and_on_request_filtered():
    cohort = Cohort()
    for pos in range(1, 150, 6):
        cohort.plant("s0", pos, 0.02).plant("s1", pos + 1, 0.5)
    fit, context = cohort.plant("s2", 158, 0.02).fitted()
    context = replace(context, overloaded=overloaded_samples(call_load(fit, context.min_qval), cohort.sheet))
    assert context.overloaded == ("s0",)
    assert set(call_sites(fit, context).passing.query("sample == 's0'")["flags"]) == {"overloaded_library"}
    strict = replace(context, options=CallingOptions(filters={"overloaded_library": True}))
    assert set(call_sites(fit, strict).passing["sample"]) == {"s1", "s2"}


@pytest.mark.parametrize("method", METHODS)
def test_replicates_confirm_veto_or_are_too_shallow_to_tell(method):
    cohort = Cohort(samples=20, depth=[4000] * 5 + [20] + [4000] * 14)
    cohort.sheet["specimen"] = [*"aabbccdd", *cohort.sheet.index[8:]]
    cohort.sheet.loc["s7", "input_ng"] = 0.05
    for sample, pos in [("s0", 10), ("s1", 10), ("s2", 30), ("s4", 50), ("s6", 70), ("s8", 90)]:
        cohort.plant(sample, pos, 0.03)
    calls = cohort.calls(method)
    called = calls.candidates.query("vaf > 0.02 and depth > 20")
    assert called[["sample", "filter", "replicates"]].to_numpy().tolist() == [
        ["s0", "PASS", "confirmed"],
        ["s1", "PASS", "confirmed"],
        ["s2", "discordant_replicates", "discordant"],
        ["s4", "PASS", "underpowered"],
        ["s6", "PASS", "underpowered"],
        ["s8", "PASS", ""],
    ]
    pooled = calls.specimens.set_index("specimen")
    assert pooled.loc["a", ["libraries", "called", "depth", "alt_count", "filter"]].tolist() == [
        2,
        2,
        8000,
        240,
        "PASS",
    ]
    assert pooled.loc["b", ["called", "filter"]].tolist() == [1, "discordant_replicates"]


def test_a_replicate_need_only_show_the_allele():
    cohort = Cohort()
    cohort.sheet["specimen"] = [*"aa", *cohort.sheet.index[2:]]
    calls = cohort.plant("s0", 10, 0.01).plant("s1", 10, 0.001).calls("needlestack")
    assert calls.passing[["sample", "replicates"]].to_numpy().tolist() == [["s0", "confirmed"]]
