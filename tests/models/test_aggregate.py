from dataclasses import replace

import numpy as np
import xarray as xr
from scipy import stats

from lowvaf.models.error_depths import ErrorDepths
from tests.models.published import fitted, model_of, sites_of

CHANGES = np.tile(["TC", "TA", "TG"], 100)


def noise(depth, seed=1):
    """Errors at 100 positions, transitions ten times as common as transversions."""
    rng = np.random.default_rng(seed)
    rate = np.where(CHANGES == "TC", 1e-4, 1e-5) * rng.lognormal(0, 0.4, len(CHANGES))
    return rng.binomial(np.asarray(depth), rate[:, None])


def test_equation_4_is_a_sum_of_scipys_distributions():
    means, every = np.array([0.5, 1.5, 7, 8, 9, 31]), np.arange(80)
    bins = [(2, 1), (3, 8), (1, 31)]
    limit = sum(sites * stats.nbinom.pmf(every, 1 + 6 * mean, 6 / 7) for sites, mean in bins)
    exact = sum(sites * stats.betabinom.pmf(every, 1000, 1 + 6 * mean, 6001 - 6 * mean) for sites, mean in bins)
    for distribution, expected in (("negative_binomial", limit), ("beta_binomial", exact)):
        depths = replace(ErrorDepths.binned(means, 1000, 7), distribution=distribution)
        np.testing.assert_allclose(depths.expected(every, 1000), expected, atol=1e-8)
        assert depths.threshold(1000, 0.01) == np.argmax(1 - np.cumsum(expected) / 6 < 0.01) + 1


def test_a_dilution_series_needs_no_wild_type_sample():
    alt = noise([1_000_000] * 7)
    alt[0] += [50_000, 5000, 1000, 500, 50, 25, 5]
    called = fitted("aggregate", sites_of(alt, 1_000_000, changes=CHANGES, panel_size=100)).qval >= 20
    assert np.argwhere(called).tolist() == [[0, 0], [0, 1], [0, 2], [0, 3]]


def test_transversions_apart_are_seen_fainter():
    alt = noise([1_000_000] * 7)
    alt[1, 0] += 120
    sites = sites_of(alt, 1_000_000, changes=CHANGES, panel_size=100)
    assert fitted("aggregate", sites).qval[1, 0] >= 20
    assert fitted("aggregate", sites, transitions_apart=False).qval[1, 0] < 3


def test_samples_of_unequal_depth_keep_the_stated_error_rate():
    depth = np.geomspace(3000, 1_000_000, 40).astype(int)
    fit = fitted("aggregate", sites_of(noise(depth), depth, changes=CHANGES, panel_size=100))
    assert (fit.qval >= 20).sum() <= 3
    assert 0.002 < np.mean(fit.log_p < np.log(0.01)) < 0.012


def test_a_noisy_site_that_the_survey_missed_is_no_call():
    model = model_of("aggregate")
    learned = model.learn(sites_of(noise([100_000] * 8), 100_000, changes=CHANGES, panel_size=10_000))
    fit = model.fit(sites_of([500, 510, 490, 520, 480, 505, 495, 5000], 100_000, panel_size=10_000), learned)
    assert np.flatnonzero(fit.qval[0] >= 20).tolist() == [7]


def test_the_learnt_thresholds_are_where_calls_begin_and_survive_zarr(tmp_path):
    model, alt = model_of("aggregate"), noise([100_000] * 8)
    learned = model.learn(sites_of(alt, 100_000, changes=CHANGES, panel_size=100))
    learned.to_zarr(tmp_path / "model.zarr", consolidated=False)
    stored = xr.load_dataset(tmp_path / "model.zarr", engine="zarr", consolidated=False)
    known, discovery = (int(stored[f"{use}_threshold"].sel(kind="transition")) for use in ("known", "discovery"))
    counts = [0, 0, 0, 0, known - 1, known, discovery - 1, discovery]
    fit = model.fit(sites_of(counts, 100_000, panel_size=100), stored)
    assert np.flatnonzero(fit.log_p[0] < np.log(0.01)).tolist() == [5, 6, 7]
    assert np.flatnonzero(fit.qval[0] >= 20).tolist() == [7]
