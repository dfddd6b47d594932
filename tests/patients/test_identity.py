"""Swaps and mixtures, and above all what must not be taken for one."""

import numpy as np
import pandas as pd
import pytest

from lowvaf import Run, stages
from lowvaf.config.loading import parameters_from
from lowvaf.inputs.sheet import default_sheet, people_of
from lowvaf.patients.contamination import contamination_table
from lowvaf.patients.identity import Genotypes, identity_table
from lowvaf.patients.summary import patients_in_words
from tests.patients.cohorts import Panel, genotyped, people, workspace

SEEDS = range(5)


def conflicts(*genotypes_and_sheet):
    table = identity_table(*genotypes_and_sheet).query("conflict")
    return [f"{one[-1]}{other[-1]} {status}" for one, other, status in table[["sample", "other", "status"]].to_numpy()]


def contaminated(*genotypes_and_sheet):
    return contamination_table(*genotypes_and_sheet).query("status == 'contaminated'")


def test_patients_specimens_and_normals_all_join_samples():
    columns = {"patient": ["p", "p", "", "", "", ""], "specimen": list("abbcde"), "normal": ["", "", "4", "", "", ""]}
    assert people_of(default_sheet(list("012345")).assign(**columns)).tolist() == [0, 0, 0, 1, 0, 2]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_swap_shows_from_both_sides(seed):
    rng = np.random.default_rng(seed)
    genotypes, sheet = genotyped(rng, people(rng, 4).repeat(2, axis=1), patient=list("aabbccdd"))
    assert conflicts(genotypes, sheet) == []
    swapped = sheet.assign(patient=list("ababccdd"))
    assert conflicts(genotypes, swapped) == ["01 same", "02 different", "13 different", "23 same"]
    said = patients_in_words(identity_table(genotypes, swapped), pd.DataFrame(columns=["sample", "status"]), None)
    assert [line.split(":")[0] for line in said] == ["Possible swap"]
    assert conflicts(*genotyped(rng, people(rng, 2), normal=["s001", ""])) == ["01 different"]


def test_concordance_is_over_the_sites_that_either_carries():
    vaf = np.array([[0.5, 0.5], [1, 0.5], [0, 0], [0.5, 0], [1, 1], [0.2, 0.5]])
    row = identity_table(*genotyped(np.random.default_rng(1), vaf)).iloc[0]
    assert row[["sites", "concordance", "status"]].tolist() == [3, pytest.approx(1 / 3), "undetermined"]


def test_people_who_share_one_genes_haplotypes_are_not_one_person():
    rng = np.random.default_rng(1)
    haplotypes = rng.integers(2, size=(60, 4))
    vaf = haplotypes[:, rng.integers(4, size=(40, 2))].mean(axis=2)
    assert conflicts(*genotyped(rng, vaf, patient=np.arange(40).astype(str))) == []


@pytest.mark.parametrize("share", [0.01, 0.04, 0.1, 0.3])
def test_a_mixture_is_measured_and_its_source_named(share):
    rng = np.random.default_rng(1)
    vaf = people(rng, 12)
    vaf[:, 0] += share * (vaf[:, 5] - vaf[:, 0])
    found = contaminated(*genotyped(rng, vaf))
    assert found[["contamination", "source"]].to_numpy().tolist() == [[pytest.approx(share, rel=0.2), "s005"]]
    assert found["contamination_low"].item() < share < found["contamination_high"].item()


@pytest.mark.parametrize("seed", SEEDS)
def test_nobody_in_the_run_is_blamed_for_an_outsider(seed):
    rng = np.random.default_rng(seed)
    vaf = people(rng, 25)
    vaf[:, 0] += 0.03 * (vaf[:, -1] - vaf[:, 0])
    found = contaminated(*genotyped(rng, vaf[:, :-1]))
    assert found[["contamination", "source"]].to_numpy().tolist() == [[pytest.approx(0.03, rel=0.2), ""]]


def test_an_outsiders_share_does_not_depend_on_the_order_of_the_samples():
    """Three people each have a tumour, which has lost half of their heterozygous sites, and then a normal."""
    rng = np.random.default_rng(1)
    vaf = people(rng, 5)
    normals = vaf[:, 1:4]
    tumors = np.where((normals == 0.5) & (rng.random(normals.shape) < 0.5), 0, normals)
    mixed = vaf[:, 0] + 0.03 * (vaf[:, 4] - vaf[:, 0])
    genotypes, sheet = genotyped(rng, np.c_[mixed, tumors, normals], patient=list("abcdbcd"))
    backwards = Genotypes(genotypes.table, genotypes.samples[::-1], genotypes.alt[:, ::-1], genotypes.depth[:, ::-1])
    found = contamination_table(genotypes, sheet)
    pd.testing.assert_frame_equal(found, contamination_table(backwards, sheet[::-1])[::-1])
    assert found["contamination"].iloc[0] == pytest.approx(0.03, rel=0.2)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("snps", [0, 12, 50])
@pytest.mark.parametrize("others", [0, 10])
def test_an_unmarked_time_course_is_no_mixture_even_beside_its_pure_tumour(seed, snps, others):
    """The first sample is a cell line: its mutations look inherited, and it has lost a third of its heterozygotes."""
    rng = np.random.default_rng(seed)
    inherited, share = people(rng, 1 + others, snps), np.array([1, 0.2, 0.04, 0.01, 0])
    lost = (inherited[:, 0] == 0.5) & (rng.random(snps) < 1 / 3)
    tumor = np.r_[np.where(lost, rng.integers(2, size=snps), inherited[:, 0]), rng.choice([0.5, 0.5, 1], 20)]
    blood = np.pad(inherited, ((0, 20), (0, 0)))
    vaf = np.c_[np.outer(tumor, share) + np.outer(blood[:, 0], 1 - share), blood[:, 1:]]
    assert contaminated(*genotyped(rng, vaf)).empty
    assert conflicts(*genotyped(rng, vaf[:, [0, 4]], patient="p")) == [] or lost.sum() >= 3


def test_a_noisy_library_and_shared_hotspots_are_no_mixture():
    rng = np.random.default_rng(1)
    vaf = np.pad(people(rng, 12), ((0, 6), (0, 0)))
    vaf[-6:, :2] = [0.5, 0.02]
    assert contaminated(*genotyped(rng, vaf, depth=200_000, noise=np.array([1, 1, 6, *[1] * 9]))).empty


@pytest.fixture(scope="module")
def mixed():
    """Sample 0 has 4% of sample 1, a variant of its own at 2%, and another at 25% where sample 1 has an SNP."""
    panel = Panel(1, 8, 300, 2000)
    pos, alt = panel.pick(53)
    vaf = np.r_[people(panel.rng, 8), np.zeros((3, 8))]
    vaf[-3:, 1] = [0.3, 0, 0.5]
    own = vaf[:, 0] + np.r_[np.zeros(51), 0.02, 0.25]
    vaf[:, 0] = own + 0.04 * (vaf[:, 1] - own)
    panel.vaf[:, pos, alt] = vaf.T
    return panel.counts(), set(pos[own > 0] + 1), set(pos[(own == 0) & (vaf[:, 1] > 0)] + 1), pos[-2] + 1


def candidates_of(counts, **columns):
    with workspace(counts, **columns) as (run, counted):
        return stages.call(run, stages.fit(run, counted)).query("sample == 's000' and qval >= 20")


def test_only_the_calls_that_contamination_explains_fail(mixed):
    counts, own, foreign, somatic = mixed
    rows = candidates_of(counts)
    assert set(rows.query("filter == 'PASS'")["pos"]) == own
    failed = rows.query("filter == 'contamination'")
    assert (set(failed["pos"]), set(failed["contamination_source"]), set(failed["genotype"])) == (
        foreign,
        {"s001"},
        {"./."},
    )
    assert rows.query("flags_likely_germline")["vaf"].min() > 0.4
    assert rows.query("vaf > 0.45")["flags_likely_germline"].all()
    assert not rows.loc[rows["pos"] == somatic, "flags_likely_germline"].item()


def test_a_mixture_on_purpose_keeps_its_calls(mixed):
    counts, own, foreign, _ = mixed
    rows = candidates_of(counts, mixture=[True] + [False] * 7)
    assert set(rows.query("filter == 'PASS'")["pos"]) == own | foreign


def test_one_gene_raises_no_alarm_and_says_how_little_it_tells(shared, tmp_path):
    folder = shared / "data/ceu_tp53"
    bams = sorted((folder / "bams").glob("*.bam"))[::2]
    pd.DataFrame({"sample": range(len(bams)), "path": bams, "patient": range(len(bams))}).to_csv(
        tmp_path / "sheet.csv", index=False
    )
    given = {"name": "ceu", "samples": tmp_path / "sheet.csv", "reference": folder.parent / "chr17_tp53.fa.gz"}
    run = Run(
        parameters_from(given | {"targets": folder / "TP53_all.bed", "model": {"method": "backtrack"}}),
        tmp_path / "out",
        1,
    )
    identity = run.table("identity")
    assert not identity["conflict"].any()
    assert (identity["concordance"] == 1).sum() > 10
    assert set(run.table("contamination")["status"]) == {"too_few_sites"}
