import re
import subprocess
import sys

import numpy as np
import pytest
import typer
from scipy import stats
from typer.testing import CliRunner

from lowvaf.config.model import ModelOptions
from lowvaf.config.simulation import Simulation
from lowvaf.errors import ParameterError
from lowvaf.models import make_model
from lowvaf.plan_command import plan
from lowvaf.planning import Plan
from lowvaf.simulate.counts import simulate_sites


def share_found(design, depth, vaf, runs=4):
    """Plant variants in whole runs and fit those afresh, where the plan only scores against a wild-type fit."""
    rates = {"transition_rate": design.error_rate, "transversion_rate": design.error_rate}
    options = {"samples": design.samples, "depth": depth, "depth_spread": 0, "targets": 2}
    options |= {"errors": rates | {"indel_rate": 0, "site_spread": 0.3}, "random_variants": [{"count": 30, "vaf": vaf}]}
    model, found = make_model(ModelOptions(method=design.method)), []
    for seed in range(100, 100 + runs):
        sites, truth = simulate_sites(Simulation(seed=seed, **options))
        rows = truth.any(axis=1)
        fit = model.fit(sites.take(rows), model.learn(sites))
        passed = (fit.qval >= model.min_qval) | (design.known & (fit.log_p < np.log(0.01)))
        found.extend(passed[truth[rows] > 0])
    return np.mean(found)


@pytest.mark.parametrize(
    ("options", "depth"),
    [
        ({}, 10_000),
        ({"samples": 3}, 10_000),
        ({"known": True, "error_rate": 1e-3}, 3_000),
        ({"samples": 12, "error_rate": 1e-5}, 500_000),
        ({"method": "needlestack"}, 10_000),
    ],
)
def test_variants_are_found_at_the_limit_and_often_missed_at_half_of_it(options, depth):
    design = Plan(**options)
    limit = design.detection_limit(depth)
    assert share_found(design, depth, limit) >= 0.89  # Three standard errors under 95%.
    assert share_found(design, depth, limit / 2, runs=2) < 0.85


def test_the_two_directions_agree():
    design = Plan()
    assert design.depth_needed(design.detection_limit(20_000)) == pytest.approx(20_000, rel=0.15)


def test_without_errors_one_read_shows_a_known_variant():
    # Against so large a clean pool, p is under 0.01 from the first read on: 1 - (1 - vaf)^depth must reach 95%.
    design = Plan(error_rate=1e-9, known=True, samples=200, method="backtrack")
    assert design.depth_needed(0.001) == pytest.approx(np.log(0.05) / np.log(0.999), rel=0.05)


def test_easier_experiments_have_lower_limits():
    limit = Plan().detection_limit(20_000)
    assert Plan().detection_limit(80_000) < limit
    assert Plan(known=True).detection_limit(20_000) < limit
    assert Plan(error_rate=1e-5).detection_limit(20_000) < limit
    assert Plan(samples=2).detection_limit(20_000) > limit


def test_input_dna_bounds_the_limit():
    design = Plan(error_rate=1e-6, input_ng=1)
    assert design.detection_curve(1_000_000)(0.005) == pytest.approx(stats.binom.sf(0, 300, 0.005), abs=0.015)
    assert 3 / 300 <= design.detection_limit(1_000_000) < 3.2 / 300
    assert design.depth_needed(0.009) is None
    assert Plan(input_ng=0.001).detection_limit(1000) is None


def run_plan(line):
    app = typer.Typer()
    app.command()(plan)
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_the_command_rounds_its_answer_up():
    printed = run_plan("--vaf 0.5% --samples 12 --known").output
    depth = int(re.search(r"of the time: ([\d,]+)x", printed)[1].replace(",", ""))
    assert 1 <= depth / Plan(samples=12, known=True).depth_needed(0.005) < 1.1
    percent = float(re.search(r"at 10,000x: ([\d.]+)%", run_plan("--depth 1e4").output)[1])
    assert 1 <= percent / 100 / Plan().detection_limit(10_000) < 1.1


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("--vaf 0.01 --depth 10,000x", "over 99%"),
        ("--vaf 1e-4 --input-ng 10", "under 0.1%: use more"),
        ("--vaf 1e-5 --error-rate 1e-3", "Lower the error rate"),
        ("--depth 1", "No allele fraction"),
    ],
)
def test_the_command_says_what_stands_in_the_way(line, answer):
    assert answer in run_plan(line).output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "--vaf"),
        ("--vaf 5", "5% or 0.05"),
        ("--vaf nan --depth 100", "above 0"),
        ("--depth 0", "between 1 and"),
        ("--depth 100 --error-rate 0.5", "--error-rate"),
        ("--depth 100 --method mutect", "--method"),
        ("--depth 100 --samples 3 --method needlestack", "10 samples"),
    ],
)
def test_mistakes_are_named(line, message):
    with pytest.raises(ParameterError, match=message):
        run_plan(line)


def test_the_command_imports_nothing_heavy_until_it_runs():
    check = "import sys, lowvaf.plan_command; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


@pytest.mark.parametrize("line", ["--vaf 0,1", "--depth 20.000", "--depth 1,5"])
def test_an_ambiguous_number_is_refused(line):
    result = run_plan(line)
    assert result.exit_code == 2
    assert "expected a" in result.output


def test_with_umis_the_molecules_set_the_limit():
    duplex = Plan(umi="duplex", input_ng=25, error_rate=1e-3)
    assert duplex.molecules(5_000_000).round().tolist() == [0, 0, 0, 3000]
    assert duplex.molecules(30).sum() == pytest.approx(30, rel=0.01)
    deep = duplex.detection_limit(100_000)
    assert 3 / 3000 <= deep < Plan(umi="single", input_ng=25, error_rate=1e-3).detection_limit(100_000)
    assert duplex.detection_limit(3000) > 1.5 * deep
    assert "3,000 molecules, 2,9" in run_plan("--vaf 1% --depth 200000 --umi duplex --input-ng 25").output
    with pytest.raises(ParameterError, match="--input-ng"):
        run_plan("--vaf 1% --umi duplex")
