import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lowvaf import DataError
from lowvaf.counts import CALL_KEY
from lowvaf.toolkit import read_genotypes
from reproduction import donors, germline, stand_ins
from reproduction.cohorts import Cohort
from reproduction.specificity import per_megabase
from tests.models.published import model_of

VCF = """##fileformat=VCFv4.2
##contig=<ID=1>
##FILTER=<ID=bad,Description="">
##FORMAT=<ID=GT,Number=1,Type=String,Description="">
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT 007 b c
1 10 . AT GT,A,* . PASS . GT 0/1 1|2 ./3
1 20 . C T . bad . GT 0/1 0/1 0/1
1 30 . C T . . . GT ./. 0/0 1/1
"""


def test_spiking_changes_reference_reads_in_every_library_of_one_specimen():
    cohort = Cohort.from_counts(*stand_ins.plasma_cohort(1, specimens=6))
    rows = np.array([5, 50])
    added, carries = donors.spiked(np.random.default_rng(1), cohort, rows, np.array([0.3, 0.3]))
    added = Cohort.from_counts(added.counts, added.sheet)
    gained = added.sites.alt_total - cohort.sites.alt_total
    assert [len(set(cohort.specimens[row])) for row in carries] == [1, 1]
    assert np.count_nonzero(gained) == carries.sum() == 4
    assert (gained / cohort.sites.depth_total)[rows][carries] == pytest.approx(0.3, abs=0.04)
    np.testing.assert_array_equal(added.sites.depth, cohort.sites.depth)


def test_a_call_is_replicated_only_if_all_libraries_have_it():
    called = np.array([[True, True, True, False, True]])
    assert donors.in_all_libraries(called, np.array(list("ababc"))).tolist() == [[True, False, True, False, True]]


def test_too_small_a_cohort_is_refused():
    with pytest.raises(DataError, match="10 libraries"):
        donors.substitutions(Cohort.from_counts(*stand_ins.plasma_cohort(1, specimens=4)))


def test_rates_add_up_over_seeds_with_an_exact_interval():
    part = pd.DataFrame({"cohort": ["a"], "method": "m", "qval": 50, "default": True, "calls": 3, "megabases": 1.0})
    expected = [3, stats.chi2.ppf(0.025, 12) / 4, stats.chi2.ppf(0.975, 14) / 4]
    assert per_megabase([part, part]).loc[0, ["per_mb", "low", "high"]].tolist() == pytest.approx(expected)


def test_a_vcf_and_a_table_give_the_same_genotypes(tmp_path):
    expected = [
        ["007", "1", 10, "A", "G"],
        ["b", "1", 10, "A", "G"],
        ["b", "1", 10, "AT", "A"],
        ["c", "1", 30, "C", "T"],
    ]
    (tmp_path / "calls.vcf").write_text(VCF.replace(" ", "\t"))
    rows = [[*row, "0/1"] for row in expected] + [["b", "1", 30, "C", "T", "0/0"]]
    pd.DataFrame(rows, columns=[*CALL_KEY, "genotype"]).to_csv(tmp_path / "calls.csv", index=False)
    for name in ("calls.vcf", "calls.csv"):
        assert read_genotypes(tmp_path / name, None).to_numpy().tolist() == expected


def test_disagreements_are_counted_on_the_right_side():
    counts, sheet, truth = stand_ins.exome_cohort(1, kilobases=1)
    truth = truth.loc[truth["ref"].str.len() == truth["alt"].str.len(), CALL_KEY]
    unseen = truth.iloc[[0]].assign(alt=truth["ref"].iloc[0] + "GATTACA")
    theirs = pd.concat([truth, unseen, unseen.assign(pos=1)]).assign(chrom="chrsim1")
    table = germline.compared(germline.germline_cohort(counts, sheet, theirs), model_of("backtrack"), theirs)
    assert table.loc[table["called_by"] == "second caller only", ["kind", "vaf"]].to_numpy().tolist() == [["indels", 0]]
    assert set(table.loc[table["called_by"] == "lowvaf only", "kind"]) == {"indels"}
    assert germline.concordance(table)["concordance"].tolist() == [1, 0]
