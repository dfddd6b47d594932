"""Each lesson runs to its end, and what its text claims of its printed results holds."""

import re

import pytest

from lowvaf.runner.variables import shipped
from tests.report.runs import execute

FOLDER = shipped("notebooks") / "tutorial"


def run_lesson(number, **parameters):
    """A function that gives the numbers in the printed line that starts with some text."""
    (path,) = FOLDER.glob(f"{number}_*.py")
    notebook = execute(path, parameters)
    assert sum("parameters" in cell.metadata.get("tags", ()) for cell in notebook.cells) == 1
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert sum("image/png" in output.get("data", ()) for output in outputs) >= 3
    lines = "".join(output.get("text", "") for output in outputs).splitlines()

    def numbers_after(start):
        (line,) = (line for line in lines if line.startswith(start))
        return [
            float(text.replace(",", "")) for text in re.findall(r"\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?", line[len(start) :])
        ]

    return numbers_after


def test_every_lesson_is_tested_here():
    assert sorted(path.name[0] for path in FOLDER.glob("*.py")) == list("123456")


def test_knowing_each_site_beats_the_best_cut_off():
    cut_off, lowvaf = run_lesson(1)("Mistakes in all:")
    assert lowvaf < cut_off / 2


def test_one_site_by_hand_gives_the_exact_p_value():
    printed = run_lesson(2)
    assert printed("Beta-binomial by hand:") == [0.0011314, 0.0011314]
    by_hand, by_lowvaf = printed("Negative binomial by hand:")
    assert by_hand == by_lowvaf == pytest.approx(0.0011314, rel=0.001)
    assert printed("By playing:")[0] == pytest.approx(0.0011314, rel=0.1)


def test_robust_fits_and_shrinkage_recover_the_error_rate():
    printed = run_lesson(3, run_sizes=[2, 12])
    true, pooled = printed("True error rate:")
    assert pooled > 3 * true
    assert printed("Robust estimate by hand:") == pytest.approx([true, true], rel=0.15)
    assert printed("Against the robust rate:")[0] < 1e-10 < 1e-3 < printed("Against the pooled rate:")[0]
    (alone,) = printed("Each site alone:")
    assert min(printed("Shrunk, by hand:") + printed("lowvaf's default method:")) > 1.5 * alone


def test_the_planned_depth_finds_the_mutations():
    printed = run_lesson(4, repeats=2)
    by_hand, planned = printed("Depth needed by hand:")
    assert 0.5 < planned / by_hand < 2
    assert printed("At the planned depth,")[0] >= 85
    discovery, known = printed("Discovery:")
    assert known < discovery / 1.5


def test_a_list_sees_far_fainter_than_one_variant_and_a_blood_clone_makes_no_positive():
    printed = run_lesson(6)
    assert printed("Detected on days:") == [0, 30, 180, 270]
    of_list, of_one = printed("Limit of the list:")
    assert of_list < of_one / 10


def test_molecules_lose_the_clumps_of_reads_and_find_the_variants():
    printed = run_lesson(5)
    assert printed("Variance over mean of the errors, in reads:")[0] > 3
    assert printed("Variance over mean of the errors, in molecules:")[0] < 1.2
    (reads, *_), (molecules, found, planted, false) = printed("In reads:"), printed("In molecules:")
    assert molecules < reads / 5
    assert found > 0.7 * planted
    assert false == 0
    assert printed("Limits with 50 ng:")[-1] < printed("Limits with 5 ng:")[-1] / 5
