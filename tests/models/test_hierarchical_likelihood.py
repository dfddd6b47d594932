"""The model's approximations against exact sums and integrals."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

from lowvaf.models.hierarchical import priors
from lowvaf.models.hierarchical.dispersion import ODD_LIBRARY_MARGIN, dispersions
from lowvaf.models.hierarchical.likelihood import Errors, SiteErrors, log_plain_error
from lowvaf.models.hierarchical.null import Null


def column(values):
    return np.array(values, float)[..., None]


def negative_binomial(count, mean, variance):
    return stats.nbinom.logpmf(count, 1 / variance, 1 / (1 + mean * variance))


def integral(log_density):
    grid = np.linspace(-40, 15, 20_001)
    return np.log(integrate.trapezoid(np.exp(log_density(grid)), grid))


@pytest.mark.parametrize("seed", range(12))
def test_counts_agree_with_quadrature(seed):
    rng = np.random.default_rng(seed)
    mean, own, shared = 10 ** rng.uniform(-1.5, 2.5, 3), 10 ** rng.uniform(-3, 0, 3), 10 ** rng.uniform(-2, 0)
    alt = rng.poisson(mean * rng.uniform(0.5, 4) + 1).astype(float)

    def log_density(w):
        prior = stats.gamma.logpdf(np.exp(w), 1 / shared, scale=shared) + w
        return prior + sum(negative_binomial(alt[e], mean[e] * np.exp(w), own[e]) for e in range(3))

    found = Errors(column(mean), column(own), column(shared), column(0)).log_probability(column(alt))
    assert found == pytest.approx(integral(log_density), abs=0.1)


@pytest.mark.parametrize("seen", [(0.0, 0.0, 0.0), (3.0, 0.0, 1.0), (40_000.0, 2.0, 0.0), (9e5, 8e5, 1e5)])
@pytest.mark.parametrize("expected", [(0.01, 0.02, 0.0), (30.0, 20.0, 5.0), (3e4, 3e4, 1e3)])
def test_a_sites_level_is_the_mode(seen, expected):
    site = SiteErrors(column(seen) * (column(expected) > 0), column(expected), *column([2, 2, 2.5]))
    best = optimize.minimize_scalar(lambda level: -site.log_density(level)[0], bounds=(-25, 25)).x
    assert site.level()[0] == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize(("seen", "expected"), [(0, 0), (0, 1), (2, 1), (50, 20)])
@pytest.mark.parametrize("count", [2, 8, 40])
def test_prediction_from_other_samples_agrees_with_quadrature(seen, expected, count):
    null = Null.zeros(3, (1,)).exact()
    null.rate[:], null.site_variance[:], null.tail_start[:], null.strand_shape[:] = 1e-4, 2, 2.5, 3
    null.seen[0], null.expected[0] = seen, expected

    def others(levels):
        z = np.abs(levels) / np.sqrt(2)
        prior = np.where(z < 2.5, -(z**2) / 2, 2.5**2 / 2 - 2.5 * z)
        return prior + (negative_binomial(seen, expected * np.exp(levels), 1 / 3) if expected else 0)

    def with_this_sample(levels):
        mean = (3 + seen) / (3 * np.exp(-levels) + expected)
        return others(levels) + negative_binomial(count, mean, 1 / (3 + seen))

    found = log_plain_error(null, column([count, 0, 0]), column([1e4, 0, 0]))
    assert found == pytest.approx(integral(with_this_sample) - integral(others), abs=0.4)


def test_fraction_is_generalised_least_squares():
    alt, errors, own, depth = np.array([[30, 9, 4], [12, 1, 0.5], [0.1, 0.3, 0.2], [4000, 5000, 900]])
    precision = np.linalg.inv(np.diag(errors + own * errors**2) + 0.2 * np.outer(errors, errors))
    information = depth @ precision @ depth
    found = np.ravel(Errors(column(errors), column(own), column(0.2), column(0)).excess(column(alt), column(depth)))
    assert found == pytest.approx((depth @ precision @ (alt - errors) / information, information**-0.5))


def learnt_dispersions(alt, exposure):
    """Clumping, dispersion and strand dispersion by sample, from counts by site, sample and evidence."""
    sites, samples, _ = alt.shape
    start = priors.DISPERSIONS[:, None, None] * np.ones((4, samples))
    counts = (np.moveaxis(values, -1, 0).astype(np.float32) for values in (alt, exposure))
    return dispersions(*counts, np.ones((sites, samples), np.float32), np.zeros(sites, int), start)[:, 0]


@pytest.mark.parametrize("samples", [3, 30])
@pytest.mark.parametrize(("shared", "own"), [(1e-6, 1e-6), (0.2, 1e-6), (1e-6, 0.2)])
def test_dispersions_are_recovered(samples, shared, own):
    rng = np.random.default_rng(samples)
    shape = (30_000 // samples, samples, 3)
    exposure = rng.uniform(0.5, 1.5, shape) * [1, 1, 0]
    rate = rng.lognormal(1, 1.2, (shape[0], 1, 1))
    wobble = rng.gamma(1 / shared, shared, (*shape[:2], 1)) * rng.gamma(1 / own, own, shape)
    found = learnt_dispersions(rng.poisson(exposure * rate * wobble), exposure)
    assert np.median(found, axis=1) == pytest.approx([0, shared, own], abs=0.06)


def test_dispersions_of_one_strand_are_not_inflated():
    exposure = np.ones((500, 20, 3)) * [1, 0, 0]
    assert learnt_dispersions(np.random.default_rng(0).poisson(exposure * 20), exposure)[1:].sum(axis=0).max() < 0.01


def test_one_scattered_library_keeps_its_dispersion_to_itself():
    rng, exposure = np.random.default_rng(0), np.ones((1000, 20, 3)) * [1, 1, 0]
    rate = 10 * exposure
    rate[:, 7] *= rng.gamma(2, 0.5, (1000, 1))
    dispersion = learnt_dispersions(rng.poisson(rate), exposure)[1]
    assert dispersion[7] == pytest.approx(0.5 * ODD_LIBRARY_MARGIN, rel=0.2)
    assert np.delete(dispersion, 7).max() < 0.01
