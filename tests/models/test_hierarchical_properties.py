"""What must hold in every kind of run, on the simulated ordinary runs of ../shared/accuracy."""

from dataclasses import replace

import numpy as np
import pytest

from lowvaf.calling.context import CallingContext
from lowvaf.calling.power import observation_limits
from lowvaf.config.calling import CallingOptions
from lowvaf.inputs.sheet import default_sheet
from tests.benchmarks.ordinary_runs import MODEL, as_sites, drawn, fitted, measure, measure_noise, places, run_of

pytestmark = [pytest.mark.filterwarnings("error::RuntimeWarning"), pytest.mark.usefixtures("shared")]
KINDS = {
    **dict.fromkeys(["plasma", "plasma_cpg", "blood", "duplex_hotspot", "duplex_alone", "all_carry"], (0.97, 0.4)),
    **dict.fromkeys(["time_course", "hypermutated", "one_damaged"], (0.97, 0.4)),
    **{"alone": (0.9, 0.4), "neighbours": (0.9, 0.4), "odd_batch": (0.97, 2), "jackpots": (0.97, 1)},
}
"""The least share of clear variants, and the most false calls a run."""


def with_variant(sites, site, sample, count):
    """`count` more alternate fragments, split as the depth is."""
    alt, depth = sites.alt.copy(), sites.depth[site, sample]
    alt[site, sample] += np.round(np.asarray(count)[..., None] * depth / depth.sum(axis=-1, keepdims=True)).astype(int)
    return replace(sites, alt=alt)


@pytest.mark.parametrize("name", KINDS)
def test_ordinary_runs_meet_their_targets(name):
    found = measure(name, range(1, 6))
    assert found["clear"] >= KINDS[name][0]
    assert found["false"] <= KINDS[name][1]


@pytest.mark.parametrize("name", ["all_carry_narrow", "one_blank", "pair", "control_with_clones", "damaged_control"])
def test_further_kinds_of_run_lose_no_clear_variant(name):
    found = measure(name, [1, 2])
    assert found["clear"] >= 0.97
    assert found["false"] <= 0.5


@pytest.mark.parametrize(("name", "lod50"), [("ion", 7e-3), ("phix", 5.5e-4), ("amplicon", 3e-3)])
def test_real_noise_meets_its_targets(name, lod50):
    found = measure_noise(name, range(12))
    assert found["lod50"] <= lod50
    assert found["false"] <= 2


@pytest.mark.parametrize("name", ["plasma", "alone", "time_course", "jackpots", "one_damaged", "duplex_hotspot"])
def test_more_fragments_never_lower_a_qval(name):
    sites, _, planted, _ = drawn(name, 1)
    learned, rng = MODEL.learn(sites), np.random.default_rng(0)
    rows = np.unique(np.append(planted[0], rng.choice(len(sites), 100)))
    sites, sample = sites.take(rows), rng.integers(len(sites.samples), size=len(rows))
    at = np.arange(len(rows)), sample
    room = sites.depth_total[at] - sites.alt_total[at]
    steps = [0, *np.geomspace(2e-4, 0.9, 24)]
    qval = np.array([MODEL.fit(with_variant(sites, *at, 2 * np.round(room * f / 2)), learned).qval[at] for f in steps])
    # Where every sample is a carrier, one count also moves the site's error rate. A call then stays a call.
    kept = np.minimum(qval, MODEL.min_qval) if name == "time_course" else qval
    assert (np.maximum.accumulate(kept, axis=0) - kept < 0.5).all()
    assert (qval[-1] > 100).all()


@pytest.mark.parametrize("seed", range(4))
def test_nothing_added_to_a_run_loses_a_clear_call(seed):
    rng = np.random.default_rng(seed)
    run = run_of(rng, 16, 1200, 10_000)
    for sample in range(7):
        run.vaf[sample, *run.site(cpg_share=0.7)] = run.between(0.01, 0.05)
    counts, truth = run.draw()
    sites, (site, sample) = as_sites(counts, run.ref), places(truth, run.ref)
    first = sites.of_samples(np.arange(7))
    elsewhere = rng.choice(np.setdiff1d(np.arange(len(sites)), site), 80, replace=False)
    grown = [
        first,
        *(sites.of_samples(np.arange(size)) for size in (8, 16)),
        with_variant(first, elsewhere, rng.integers(7, size=80), run.between(20, 200, 80)),
        with_variant(first, site.repeat(3), (sample[:, None] + [1, 2, 3]).ravel() % 7, run.between(20, 3000, 21)),
    ]
    for larger in grown:
        assert (fitted(larger).qval[site, sample] >= MODEL.min_qval).all()
    near = np.flatnonzero(np.abs(np.arange(len(sites))[:, None] - site).min(axis=1) < 30)
    fewer_targets = replace(first.take(near), panel_size=len(near) // 3)
    assert (fitted(fewer_targets).qval[np.searchsorted(near, site), sample] >= MODEL.min_qval).all()


@pytest.mark.parametrize("name", KINDS)
def test_a_variant_at_its_limit_is_found(name):
    sites, _, planted, _ = drawn(name, 2)
    learned, rng = MODEL.learn(sites), np.random.default_rng(0)
    site = rng.choice(np.setdiff1d(np.arange(len(sites)), planted[0]), 1000, replace=False)
    sites, at = sites.take(np.sort(site)), (np.arange(1000), rng.choice(np.flatnonzero(~sites.control), 1000))
    context = CallingContext(MODEL, default_sheet(sites.samples.tolist()), CallingOptions())
    limit = observation_limits(MODEL.fit(sites, learned), context, *at)
    alt = sites.alt.copy()
    alt[at] += rng.binomial(sites.ref[at], limit[:, None])
    assert (MODEL.fit(replace(sites, alt=alt), learned).qval[at] >= MODEL.min_qval).mean() >= 0.9


@pytest.mark.parametrize("samples", [2, 6, 24, 96])
@pytest.mark.parametrize("vaf", [0.005, 0.01, 0.03])
def test_an_allele_alike_in_every_sample_is_undecided_unless_a_control_decides(samples, vaf):
    run = run_of(np.random.default_rng(samples), samples, 400, 10_000)
    pos = np.flatnonzero(~run.is_c)[5]
    run.vaf[:, pos, run.ref[pos] ^ 2] = vaf
    counts, truth = run.draw()
    sites, at = as_sites(counts, run.ref), places(truth, run.ref)
    fit = fitted(sites)
    assert fit.shared_by_all[at].all()
    assert (fit.qval[at] < MODEL.min_qval).all()
    fit = fitted(replace(sites, control=np.arange(samples) < samples // 2))
    assert not fit.shared_by_all[at].any()
    assert (fit.qval[at] < MODEL.min_qval).all()
    assert fit.conspicuous[at].all() or vaf < 0.03
