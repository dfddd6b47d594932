from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lowvaf.calling.calls import call_sites, worth_calling
from lowvaf.calling.filters import FILTERS, call_load, overloaded_samples
from lowvaf.calling.neighbours import beside_stronger_variant, misaligned_indel
from lowvaf.config.calling import CallingOptions, Filters
from lowvaf.inputs.reference import ListedBases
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


@pytest.mark.parametrize(("method", "rarer"), [*((method, 0.04) for method in METHODS), ("backtrack", 0.002)])
def test_uneven_strands_are_only_a_flag_if_the_rarer_one_shows_the_allele(method, rarer):
    row = row_of(Cohort().plant("s1", 30, (0.4, rarer)).calls(method).candidates, "s1", 30)
    assert row[["filter", "flags", "genotype"]].tolist() == ["PASS", "strand_bias", "0/1"]


@pytest.mark.parametrize("reverse_depth", [0, 30])
def test_a_strand_with_no_reads_or_only_stray_ones_fails_nothing(reverse_depth):
    fit, context = Cohort().plant("s1", 30, (0.4, 0)).fitted()
    fit.sites.depth[..., 1] = fit.sites.ref[..., 1] = reverse_depth
    fit.sites.alt[..., 1] = 0
    assert row_of(call_sites(fit, context).candidates, "s1", 30)["filter"] == "PASS"


@pytest.mark.parametrize(("deleted", "expected"), [(1, "strand_bias"), (15, "PASS")])
def test_an_indel_too_long_to_misread_may_lie_on_one_strand(deleted, expected):
    fit, context = Cohort().plant("s1", 30, (0.1, 0)).fitted()
    fit = fit.take((fit.qval[:, 1] > 100).nonzero()[0])
    fit.sites.table[["ref", "alt", "end"]] = ["C" + "A" * deleted, "C", 30 + deleted]
    row = row_of(call_sites(fit, context).candidates, "s1", 30)
    assert (row["rvsb"], row["filter"]) == (1, expected)


def test_the_default_method_does_not_say_that_an_allele_on_one_strand_is_absent():
    cohort = Cohort().plant("s1", 30, (0.4, 0))
    row = row_of(cohort.calls("hierarchical").candidates, "s1", 30)
    assert row[["fails_strand_bias", "genotype"]].tolist() == [True, "./."]


@pytest.mark.parametrize("method", METHODS)
def test_a_tenfold_stronger_snv_within_five_bases_flags_but_for_the_papers_rule(method):
    cohort = Cohort()
    for sample, pos, vaf in [("s0", 20, 0.5), ("s0", 15, 0.04), ("s0", 26, 0.04), ("s0", 22, 0.1), ("s1", 21, 0.04)]:
        cohort.plant(sample, pos, vaf)
    ours, papers = (
        cohort.calls(method, nearby_rule=rule).candidates.query("vaf > 0.03") for rule in ("indel", "paper")
    )
    assert ours["pos"].tolist() == [15, 20, 21, 22, 26]
    assert (set(ours["filter"]), ours["flags"].tolist()) == (
        {"PASS"},
        ["nearby_variant", "likely_germline", "", "", ""],
    )
    assert papers["filter"].tolist() == ["nearby_variant", *["PASS"] * 4]


def test_faint_alleles_of_one_codon_pass_beside_a_strong_one():
    cohort = Cohort().plant("s0", 13, 0.25)
    for pos, alt in [(9, "C"), (9, "G"), (9, "T"), (10, "A"), (10, "T")]:
        cohort.plant("s0", pos, 0.013, alt)
    assert len(cohort.calls().passing) == 6


def neighbours(*rows):
    table = pd.DataFrame(rows, columns=["pos", "ref", "alt", "end", "vaf"])
    return table.assign(chrom="1", column=0, qval=100)


def test_an_indel_reaches_over_its_repeat_and_no_further_than_its_contig():
    snvs = [(30, 0.15), (31, 0.45), (44, 0.15), (45, 0.04), (50, 0.04), (30, 0.01)]
    table = neighbours((10, "ACG", "A", 40, 0.9), *((pos, "A", "T", pos, vaf) for pos, vaf in snvs))
    table.loc[6, "chrom"] = "2"
    assert table.index[beside_stronger_variant(table, 50)].tolist() == [1, 4]


SEQUENCE = "GATTACAGGCTCGATGCCAAAAAAGTCTGACCGTTAGC"
DELETION = (10, "CTCGA", "C", 14, 0.5)


@pytest.mark.parametrize(
    ("indel", "faint", "explained"),
    [
        # From the left the reads spell TGCC over the deleted TCGA; from the right they spell AGGC.
        (DELETION, (12, "C", "G", 12), True),
        (DELETION, (13, "G", "C", 13), True),
        (DELETION, (11, "T", "A", 11), True),
        (DELETION, (12, "C", "A", 12), False),
        (DELETION, (13, "G", "T", 13), False),
        (DELETION, (12, "CGATG", "C", 17), False),
        ((18, "CA", "C", 24, 0.5), (18, "CAA", "C", 24), True),
        ((18, "CA", "C", 24, 0.5), (18, "C", "CT", 18), False),
        ((18, "CA", "C", 24, 0.5), (24, "A", "G", 24), True),
    ],
)
def test_an_indel_explains_only_what_its_misaligned_reads_would_spell(indel, faint, explained):
    genome = ListedBases(pd.DataFrame({"chrom": "1", "pos": range(1, len(SEQUENCE) + 1), "ref": list(SEQUENCE)}))
    table = neighbours(indel, (*faint, 0.02))
    assert misaligned_indel(table, 50, genome).tolist() == [False, explained]


def test_without_the_sequence_an_indel_explains_any_snv_but_no_other_deletion():
    table = neighbours(DELETION, (12, "C", "A", 12, 0.02), (12, "CGATG", "C", 17, 0.02))
    assert misaligned_indel(table, 50, None).tolist() == [False, True, False]


def test_an_allele_that_all_share_is_neither_called_nor_ruled_out():
    cohort = Cohort()
    for sample in cohort.sheet.index:
        cohort.plant(sample, 10, 0.05)
    fit, context = cohort.fitted("needlestack")
    at = ((fit.sites.table["pos"] == 10) & (fit.sites.table["alt"] == cohort.other(10))).to_numpy()
    fit = replace(fit, shared_by_all=at[:, None])
    calls = call_sites(fit.take(worth_calling(fit, context)), context)
    assert calls.candidates.query("vaf > 0.01")["filter"].tolist() == ["shared_by_all"] * 16
    assert calls.fit.sites.table["pos"][calls.reported].tolist() == [10]
    assert set(genotypes_at(calls, 10, cohort.other(10)).values()) == {"./."}
    known = call_sites(fit, replace(context, known=cohort.listed(10))).known
    assert known[["status", "filter"]].to_numpy().tolist() == [["undetermined", "shared_by_all"]] * 16


def test_a_conspicuous_allele_that_is_not_called_is_not_ruled_out():
    cohort = Cohort().plant("s0", 10, 0.02)
    fit, context = cohort.fitted(min_qval=1000)
    fit = replace(fit, qval=np.minimum(fit.qval, 1), conspicuous=fit.sites.alt_total > 50)
    assert call_sites(fit, context).candidates[["filter", "genotype"]].to_numpy().tolist() == [["low_qval", "./."]]


def test_every_switch_belongs_to_a_filter():
    assert set(Filters.model_fields) <= {check.name for check in FILTERS}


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
