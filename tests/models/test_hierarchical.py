"""The method's behaviour on simulated runs with known truth."""

from dataclasses import replace

import numpy as np
import pytest

from lowvaf.config.model import ModelOptions
from lowvaf.config.simulation import Simulation
from lowvaf.models import make_model
from lowvaf.models.sites import COUNT_ARRAYS
from lowvaf.simulate.counts import simulate_sites

MODEL = make_model(ModelOptions())
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def simulate(seed=1, **options):
    return simulate_sites(Simulation(seed=seed, **{"targets": 2} | options))


def fitted(sites):
    return MODEL.fit(sites, MODEL.learn(sites))


def called(sites):
    return fitted(sites).qval >= MODEL.min_qval


def planted(vaf, **options):
    """A run with one T>C variant, at these fractions in its first samples, and that site's row."""
    shares = {f"sample{i + 1:02d}": share for i, share in enumerate(vaf)}
    variant = {"chrom": "1", "pos": 2050, "ref": "T", "alt": "C", "vaf": shares}
    sites, truth = simulate(contigs=["1"], variants=[variant], **options)
    return sites, truth, truth.any(axis=1).argmax()


@pytest.fixture(scope="module")
def run():
    sites, truth = simulate(layout="paired", random_variants=[{"count": 60, "vaf": (3e-4, 0.05)}])
    learned = MODEL.learn(sites)
    return sites, truth, learned, MODEL.fit(sites, learned)


def test_finds_variants_and_nothing_else(run):
    _, truth, _, fit = run
    assert (fit.qval[truth > 2e-3] >= 20).all()
    assert (fit.qval[truth == 0] < 20).all()


def test_order_of_samples_and_chunks_change_nothing(run):
    sites, _, learned, fit = run
    order = np.random.default_rng(0).permutation(len(sites.samples))
    shuffled = fitted(sites.of_samples(order))
    np.testing.assert_array_equal(shuffled.qval, fit.qval[:, order])
    np.testing.assert_array_equal(shuffled.null, fit.null[:, order])
    np.testing.assert_array_equal(MODEL.fit(sites.take(slice(5, None, 7)), learned).qval, fit.qval[5::7])


def test_score_repeats_the_fit_and_rises_with_the_count(run):
    sites, _, _, fit = run
    null, alt, depth = (x.reshape(-1, x.shape[-1]) for x in (fit.null, sites.alt, sites.depth))
    qval, log_p = MODEL.score(null, alt, depth)
    np.testing.assert_array_equal(qval, fit.qval.ravel())
    np.testing.assert_array_equal(log_p, fit.log_p.ravel())
    rising = np.array([MODEL.score(null, np.round(depth * f), depth)[0] for f in np.geomspace(1e-4, 1, 12)])
    assert (np.diff(np.minimum(rising, 40), axis=0) >= -0.5).all()
    assert (rising[-1] > 100).all()
    assert not np.any(MODEL.score(null * np.nan, alt, depth))


def test_error_shares_give_the_error_rate_of_each_evidence(run):
    sites, truth, _, fit = run
    wild = truth == 0
    shares = MODEL.error_shares(fit.null[wild], sites.depth[wild])
    np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-5)
    errors = (fit.error_rate * sites.depth_total)[wild] @ shares
    np.testing.assert_allclose(errors, sites.alt[wild].sum(axis=0), rtol=0.1)


@pytest.mark.parametrize("samples", [1, 2, 3, 12, 48])
@pytest.mark.parametrize("depth", [100, 10_000, 600_000])
def test_no_variants_give_no_calls_and_honest_p_values(samples, depth):
    fit = fitted(simulate(samples=samples, depth=depth)[0])
    assert fit.qval.max() < 20
    assert (fit.log_p < np.log(0.01)).mean() < 0.015


@pytest.mark.parametrize(("samples", "vaf"), [(1, 0.05), (2, 0.01), (3, 0.005), (6, 0.004)])
def test_few_samples_still_find_variants(samples, vaf):
    sites, truth = simulate(samples=samples, random_variants=[{"count": 10, "vaf": vaf}])
    calls = called(sites)
    assert calls[truth > 0].mean() >= 0.8
    assert not calls[truth == 0].any()


def test_a_damaged_library_is_learnt_and_not_called():
    sites, _ = simulate(depth=100_000, errors={"oxidised": ["sample03"], "damage_factor": 30})
    learned = MODEL.learn(sites)
    factors = learned["library"].sel(library_class="G>T", evidence="fwd")
    assert 15 < factors.sel(sample="sample03") / factors.median() < 60
    assert MODEL.fit(sites, learned).qval.max() < 20


def test_a_dilution_series_is_called_down_to_the_noise():
    series = [0.05, 5e-3, 5e-4, 1e-4, 5e-5, 1e-5, 5e-6]
    errors = {"transition_rate": 1e-5, "transversion_rate": 3e-6}
    sites, truth, row = planted(series, samples=8, depth=1_000_000, errors=errors)
    calls = called(sites)
    assert calls[row, :5].all()
    assert not calls[truth == 0].any()


@pytest.mark.parametrize("samples", [1, 3, 24])
def test_an_allele_that_every_sample_carries_is_called(samples):
    sites, _, row = planted([0.5, 1.0, 0.5] * 8 if samples > 3 else [0.5] * samples, samples=samples, depth=100)
    assert called(sites)[row].all()


def test_controls_reveal_a_variant_that_all_cases_share():
    sites, truth, _ = planted([0.01] * 20, samples=20, controls=4)
    np.testing.assert_array_equal(called(sites), truth > 0)


def test_a_control_with_a_clear_variant_is_called():
    sites, truth, _ = planted([0.02], samples=12)
    np.testing.assert_array_equal(called(replace(sites, control=np.arange(12) < 6)), truth > 0)


def test_new_samples_face_the_background_alone():
    sites, truth, _ = planted([0.005] * 12, samples=24, errors={"oxidised": ["sample01"]})
    np.testing.assert_array_equal(called(replace(sites, background=np.arange(24) >= 12)), truth > 0)


def test_a_burst_on_one_strand_is_no_variant():
    sites, _, row = planted([0.01], samples=12)
    alt = sites.alt.copy()
    alt[row, 0] = alt[row, 0].sum(), 0, 0
    assert called(sites)[row, 0]
    assert not called(replace(sites, alt=alt))[row, 0]


@pytest.mark.parametrize("seed", range(3))
def test_jackpots_that_follow_from_clumped_errors_are_learnt(seed):
    variant = {"count": 5, "vaf": 0.02}
    errors = {"jackpot_chance": 0.1, "jackpot_vaf": 2e-4}
    sites, truth = simulate(seed, targets=4, errors=errors, random_variants=[variant])
    np.testing.assert_array_equal(called(sites), truth > 0)


def test_discordant_replicates_show_jackpots_and_concordant_ones_a_faint_variant():
    variants = [{"count": 10, "vaf": 0.003}]
    sites, truth = simulate(
        samples=12, replicates=2, targets=4, errors={"jackpot_chance": 0.004}, random_variants=variants
    )
    calls = called(replace(sites, specimen=np.arange(24) // 2))
    assert calls[truth > 0].mean() >= 0.8
    assert calls[truth == 0].sum() <= 2
    # Unmarked, nothing shows that the jackpots are no variants.
    assert called(sites)[truth > 0].mean() >= 0.8


def test_one_tumours_many_faint_transitions_are_not_taken_for_lesions():
    sites, _ = simulate(targets=4)
    rows = np.flatnonzero((sites.table["ref"] == "C") & (sites.table["alt"] == "T"))[:40]
    alt = sites.alt.copy()
    alt[rows, 0] += np.random.default_rng(0).binomial(sites.depth[rows, 0], 0.005)
    assert called(replace(sites, alt=alt))[rows, 0].mean() > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_a_few_variants_are_not_taken_for_jackpots(seed):
    sites, truth = simulate(seed, samples=6, depth=600, random_variants=[{"count": 4, "vaf": 0.05}])
    np.testing.assert_array_equal(called(sites), truth > 0)


def test_indels_are_found_among_homopolymer_errors():
    indels = [
        {"count": 20, "vaf": 0.1, "kind": "deletion", "homopolymer": 4},
        {"count": 20, "vaf": 0.005, "kind": "insertion", "length": 5},
    ]
    errors = {"indel_rate": 3e-4, "homopolymer_factor": 3}
    sites, truth = simulate(target_length=500, errors=errors, random_variants=indels)
    np.testing.assert_array_equal(called(sites), truth > 0)


@pytest.mark.parametrize("depth", [10_000, 2_000_000])
def test_consensus_reads_with_almost_no_errors(depth):
    errors = {"transition_rate": 1e-7, "transversion_rate": 1e-7, "indel_rate": 0}
    sites, truth = simulate(depth=depth, errors=errors, random_variants=[{"count": 10, "vaf": 25 / depth}])
    np.testing.assert_array_equal(called(sites), truth > 0)


def test_a_failed_sample_and_an_uncovered_site_score_nothing():
    sites, truth, _ = planted([0.01], samples=8)
    alt, depth = sites.alt.copy(), sites.depth.copy()
    for counts in (alt, depth):
        counts[:, 5] = counts[0] = 0
    fit = fitted(replace(sites, alt=alt, depth=depth))
    np.testing.assert_array_equal(fit.qval >= 20, truth > 0)
    assert np.isnan(fit.error_rate[:, 5]).all()
    assert not fit.log_p[:, 5].any()


def test_input_without_strands_or_with_one_listed_site():
    sites, truth, row = planted([0.01, 0.02], samples=12)
    alt, depth = (counts.sum(axis=2, keepdims=True) * [1, 0, 0] for counts in (sites.alt, sites.depth))
    unstranded = replace(sites, alt=alt, depth=depth, stranded=False)
    np.testing.assert_array_equal(called(unstranded), truth > 0)
    listed = replace(unstranded.take([row]), complete=False, panel_size=1)
    np.testing.assert_array_equal(called(listed), truth[[row]] > 0)


def test_no_sites_or_no_reads(run):
    sites = run[0]
    assert fitted(sites.take(slice(0))).qval.shape == (0, len(sites.samples))
    assert not fitted(replace(sites, alt=0 * sites.alt, depth=0 * sites.depth)).qval.any()
    assert not fitted(replace(sites, alt=0 * sites.alt)).qval.any()


def test_replicates_alone_do_not_hide_each_others_variant():
    sites, truth, _ = planted([0.05, 0.05], samples=2)
    np.testing.assert_array_equal(called(replace(sites, specimen=np.zeros(2, int))), truth > 0)


def test_one_control_is_enough_to_show_that_all_the_others_carry_a_variant():
    sites, truth, _ = planted([0.01] * 11, samples=12)
    np.testing.assert_array_equal(called(replace(sites, control=np.arange(12) == 11)), truth > 0)


def test_an_allele_above_any_error_rate_is_called_though_every_sample_has_it():
    sites, truth, _ = planted([0.15] * 3, samples=3)
    np.testing.assert_array_equal(called(sites), truth > 0)


@pytest.mark.parametrize("vaf", [0.02, 0.2, 0.8])
def test_a_clear_allele_on_one_strand_is_a_near_miss_and_not_lost(vaf):
    sites, _, row = planted([vaf])
    sites.ref[row, 0, 1] += sites.alt[row, 0, 1]
    sites.alt[row, 0, 1] = 0
    fit = fitted(sites)
    assert fit.qval[row, 0] < MODEL.min_qval
    assert fit.conspicuous[row, 0]


def test_strong_evidence_counts_where_only_one_strand_is_covered():
    sites, truth, row = planted([0.01])
    for counts in (sites.alt, sites.depth, sites.ref):
        counts[row, :, 1] = 0
    np.testing.assert_array_equal(called(sites), truth > 0)


def test_the_fit_says_that_it_converged(run):
    assert run[2].attrs["converged"] is True


@pytest.mark.parametrize("method", ["hierarchical", "needlestack", "backtrack", "aggregate"])
@pytest.mark.parametrize("vaf", [0, 1e-4, 3e-3])
def test_the_likelihood_is_a_distribution_that_moves_with_the_fraction(run, method, vaf):
    sites, model, counts = run[0], make_model(ModelOptions(method=method)), np.arange(400)
    fit = model.fit(sites.take(np.flatnonzero(sites.table["alt"].str.len() == 1)[:30:6]), model.learn(sites))
    for null in fit.null[:, 0]:
        alt, depth = np.outer(counts, [1, 0, 0]), np.tile([10_000, 0, 0], (len(counts), 1))
        none, some = (np.exp(model.log_likelihood(np.tile(null, (len(counts), 1)), alt, depth, f)) for f in (0, vaf))
        assert some.sum() == pytest.approx(1, abs=0.03)
        assert (some - none) @ counts == pytest.approx(10_000 * vaf, rel=0.1)


@pytest.mark.parametrize("length", [1, 3, 12])
def test_an_indel_that_only_one_mate_shows_is_called(length):
    variants = [{"count": 1, "vaf": 0.2, "kind": "deletion", "length": length}]
    sites, truth = simulate(samples=6, depth=300, layout="paired", random_variants=variants)
    row, sample = np.argwhere(truth)[0]
    sites.alt[row], sites.depth[row] = 0, (0, 0, 300)
    sites.alt[row, sample], sites.depth[row, sample] = (57, 0, 0), (57, 0, 221)
    assert called(sites)[row, sample]


def test_three_duplex_molecules_make_a_call_where_errors_are_all_but_absent():
    sites, _ = simulate(depth=3000, errors={"transition_rate": 1e-7, "transversion_rate": 1e-7, "indel_rate": 0})
    as_duplexes = {
        name: getattr(sites, name).sum(axis=2, keepdims=True) * np.eye(8, dtype=int)[7] for name in COUNT_ARRAYS
    }
    sites = replace(sites, **as_duplexes)
    sites.alt[5, 0, 7] = 3
    assert np.argwhere(called(sites)).tolist() == [[5, 0]]


def test_one_library_that_is_low_at_an_ordinary_site_makes_no_carriers_of_the_rest():
    sites, _ = simulate(samples=48, depth=600_000)
    rows = np.argsort(sites.alt_total.sum(axis=1))[len(sites) // 2 :: 40]
    sites.alt[rows, 0] //= 20
    assert not called(sites).any()
