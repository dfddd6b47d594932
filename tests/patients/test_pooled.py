"""The pooled test against exact distributions and plain simulation, with the error rates known."""

import numpy as np
import pytest
from scipy import stats

from lowvaf.patients.pooled import Observations, PooledTest, Shared, WeightedSum, estimate_vaf
from lowvaf.patients.verdicts import calibrated, detection_limits, far_above_the_rest, verdicts

DISPERSION = 0.1


def drawn(seed, samples, variants, rate, vaf=0.0, depth=5000.0):
    """Counts on two strands, at the same sites whatever the seed."""
    errors = depth * rate * np.random.default_rng(0).lognormal(-0.5, 1, (variants, 2)) * np.ones((samples, 1, 1))
    rng, exposure = np.random.default_rng(seed), np.full(errors.shape, depth)
    count = rng.poisson(
        errors * rng.gamma(1 / DISPERSION, DISPERSION, errors.shape) + np.asarray(vaf)[..., None] * depth
    )
    return Observations(count.astype(float), errors, DISPERSION * errors, exposure)


def judged(data):
    return verdicts(data, Shared(), np.zeros(data.count.shape[1], bool))


@pytest.mark.parametrize(("expected", "count"), [(0.03, 1), (0.8, 4), (23, 37), (23, 45), (2000, 2110)])
def test_equal_sites_give_the_poisson_tail(expected, count):
    ones = np.ones((1, 10, 1))
    data = Observations(ones * count / 10, ones * expected / 10, 0 * ones, ones)
    p_value = WeightedSum.of(data, ones).p_value().item()
    assert p_value == pytest.approx(stats.poisson.sf(count - 1, expected), rel=0.3)


@pytest.mark.parametrize("counts", [(1, 0), (0, 1), (2, 1), (0, 4)])
def test_few_errors_give_the_exact_tail(counts):
    errors, clumping, weights = np.array([0.4, 0.05]), np.array([0.2, 0.01]), np.array([1, 2.37])
    data = Observations(*(np.reshape(values, (1, 2, 1)) for values in (counts, errors, clumping, np.ones(2))))
    chances = stats.nbinom.pmf(np.arange(40)[:, None], errors / clumping, 1 / (1 + clumping)).T
    as_high = np.add.outer(*np.outer(weights, np.arange(40))) >= weights @ counts - 1e-9
    p_value = PooledTest.of(data, weights.reshape(1, 2, 1), Shared(), 0.01).p_value.item()
    assert p_value == pytest.approx(np.outer(*chances)[as_high].sum(), rel=1e-3)


@pytest.mark.parametrize(("clumping", "uncertainty"), [(0, 0.5), (0, 0.25), (10, 0)])
def test_errors_of_a_doubtful_level_or_in_large_clumps_have_their_tail(clumping, uncertainty):
    ones, shape = np.ones((1, 10, 1)), 1 / (uncertainty**2 + clumping / 100)
    total = stats.nbinom(shape, shape / (shape + 100))
    count = total.isf(0.01) + 1
    data = Observations(ones * count / 10, 10 * ones, clumping * ones, ones)
    p_value = PooledTest.of(data, ones, Shared(1, uncertainty), 0.01).p_value.item()
    assert p_value == pytest.approx(total.sf(count - 1), rel=0.1)


@pytest.mark.parametrize(("variants", "rate"), [(16, 1e-4), (100, 1e-4), (100, 2e-6)])
def test_p_values_are_calibrated(variants, rate):
    result = judged(drawn(1, 4000, variants, rate))
    assert 0.002 < (result["p_value"] < 0.01).mean() < 0.014
    assert 0.025 < (result["p_value"] < 0.05).mean() < 0.06
    assert result["detected"].mean() < 0.01


@pytest.mark.parametrize(("variants", "rate"), [(2, 1e-4), (4, 1e-4), (16, 1e-4), (16, 1e-7), (100, 1e-4), (100, 2e-6)])
def test_a_sample_at_its_limit_is_detected_95_times_in_100(variants, rate):
    (limit,) = detection_limits(drawn(1, 1, variants, rate), Shared(), np.zeros(variants, bool), np.zeros(1))
    data = drawn(2, 2000, variants, rate, limit)
    assert 0.925 < judged(data.without(far_above_the_rest(data)))["detected"].mean() < 0.985


@pytest.mark.parametrize("vaf", [3e-5, 3e-4, 0.03])
@pytest.mark.parametrize("spread", [0, 0.5])
def test_intervals_cover_the_mean_of_unequal_variants(vaf, spread):
    factors = np.random.default_rng(3).lognormal(0, spread, (1500, 30))
    data = drawn(1, 1500, 30, 1e-4, vaf * factors / factors.mean(axis=1, keepdims=True))
    estimate, low, high = estimate_vaf(data, np.ones(30), Shared(), np.zeros(1500))
    assert estimate.mean() == pytest.approx(vaf, rel=0.05)
    assert 0.93 <= ((low <= vaf) & (vaf <= high)).mean() <= 0.97


@pytest.mark.parametrize("variants", [1, 2, 4, 16, 100])
@pytest.mark.parametrize("clone", [0.003, 0.5])
def test_one_site_makes_no_positive(variants, clone):
    data = drawn(1, 1000, variants, 1e-6, clone * (np.arange(variants) == 0))
    assert judged(data.without(far_above_the_rest(data)))["detected"].mean() <= 0.01


def test_three_clones_do_not_hide_each_other_and_a_subclone_is_no_clone():
    assert far_above_the_rest(drawn(1, 20, 30, 1e-4, 0.01 * (np.arange(30) < 3)))[:, :3].all()
    subclone = drawn(1, 20, 300, 1e-4, 0.01 * (np.arange(300) < 15))
    assert not far_above_the_rest(subclone).any()
    assert judged(subclone)["detected"].all()


def test_errors_that_the_model_underrates_are_learnt_from_the_others():
    data = drawn(1, 200, 500, 1e-4)
    low = Observations(data.count, data.errors * 0.85, data.clumping, data.exposure)
    assert judged(low)["detected"].mean() > 0.3
    bias, _ = calibrated(WeightedSum.of(low, low.weights(low.near_limit())), np.zeros(200), np.arange(200) < 24)
    assert bias * 0.85 == pytest.approx(1, rel=0.03)
