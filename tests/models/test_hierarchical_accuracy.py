"""Floors on the frozen cohorts, and the known answers of the real sets, with default parameters."""

import pandas as pd
import pytest

import lowvaf
from tests.benchmarks.bench_accuracy import TARGETS, called_cohort, score


def passing(counts, samples=None):
    return lowvaf.call_variants(lowvaf.fit_errors(counts, samples), counts, samples).query("filter == 'PASS'")


@pytest.mark.parametrize("name", TARGETS)
def test_cohorts_meet_their_targets(shared, name):
    found = score(*called_cohort(shared / "accuracy/cohorts" / name))
    peers = pd.read_csv(shared / "accuracy/peers.tsv", sep="\t", index_col=["cohort", "caller"])
    assert found["ranked"]["lod50"] <= TARGETS[name]
    assert found["passed"]["false"] <= 2
    assert found["passed"]["lod50"] <= peers.loc[(name, "needlestack"), "passed_lod50"]


def test_real_jackpots_give_fewer_false_calls_than_needlestack(shared):
    assert score(*called_cohort(shared / "accuracy/cohorts/smmip"))["passed"]["false"] <= 10


def test_v617f_is_called_in_its_six_libraries_alone_and_among_all(shared):
    data = shared / "data/jak2_smmip"
    counts = lowvaf.count_reads(
        data / "bams", data / "chr9_jak2.fa.gz", data / "target.bed", 1, primers=data / "primers.bed"
    )
    carriers = [f"case{case}_rep{library}" for case in (1, 2, 3) for library in (1, 2)]
    sheet = pd.read_csv(data / "samples.csv", index_col="sample", true_values=["yes"], false_values=["no"])
    for given, samples in ((counts.sel(sample=carriers), None), (counts, sheet[["specimen", "control"]])):
        calls = passing(given, samples)
        is_v617f = (calls["pos"] == 5073770) & (calls["alt"] == "T")
        assert sorted(calls.loc[is_v617f, "sample"]) == carriers
        assert (~is_v617f).sum() <= 1


@pytest.mark.parametrize(
    ("name", "reads", "reference", "least_vaf"),
    [("seracare_duplex", "duplex.bam", "ref.fa.gz", 0), ("pik3ca_umi", "tagged.bam", "ref.fa", 0.01)],
)
def test_one_real_sample_gives_its_known_variants_as_raw_reads(shared, name, reads, reference, least_vaf):
    data = shared / "data" / name
    calls = passing(lowvaf.count_reads([data / reads], data / reference, data / "targets.bed", 1, umi="none"))
    listed = pd.read_csv(data / "variants.tsv", sep="\t", dtype={"chrom": str})
    both = listed.merge(calls, "outer", ["chrom", "pos", "ref", "alt"])
    assert both.loc[both["their_alt_count"] > least_vaf * both["their_depth"], "qval"].notna().all()
    assert (both["their_depth"].isna() & (both["vaf"] < 0.3)).sum() <= 1


def test_germline_genotypes_are_found_even_where_all_samples_carry_them(shared):
    data = shared / "data"
    calls = passing(
        lowvaf.count_reads(data / "ceu_tp53/bams", data / "chr17_tp53.fa.gz", data / "ceu_tp53/TP53_all.bed", 1)
    )
    listed = pd.read_csv(data / "ceu_tp53/bcftools_genotypes.tsv", sep="\t")
    found = listed.merge(calls, "left", ["sample", "pos", "ref", "alt"])["qval"].notna()
    assert found[listed["ref"].str.len() == listed["alt"].str.len()].mean() >= 0.97
    assert found[listed["pos"] == 7579643].mean() >= 0.9
    in_poly_t = calls[calls["pos"] == 7578711]
    assert set(in_poly_t["ref"]) == {"CTTT"}
    assert {"NA12287", "NA12546", "NA12777"} <= set(in_poly_t["sample"])
    assert not calls["pos"].isin([7576443, 7577678]).any()
    assert not calls["pos"].isin([7579658, 7579659]).any()
    assert calls["vaf"].min() > 0.2


def test_one_real_sample_gives_no_call(shared):
    data = shared / "data"
    folder = data / "tp53_ultradeep"
    assert passing(
        lowvaf.count_reads([folder / "merged.bam"], data / "chr17_tp53.fa.gz", folder / "amplicon.bed", 1)
    ).empty
