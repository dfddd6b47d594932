import numpy as np
import pytest

from lowvaf.calling import genotypes
from tests.calling.cohort import METHODS, Cohort


@pytest.mark.parametrize("method", METHODS)
def test_the_short_way_to_power_agrees_with_scoring_every_observation(method, monkeypatch):
    rng = np.random.default_rng(0)
    cohort = Cohort(depth=[0, 10, 60, *rng.integers(100, 3000, 13)], rate=1e-3)
    cohort.sheet.loc["s5", "input_ng"] = 0.01
    # A damaged library, and sites whose errors run up to those of a heterozygote.
    for pos in range(1, 160, 4):
        cohort.plant("s6", pos, rng.uniform(0, 0.1, 2))
    for pos, rate in zip(range(2, 160, 8), np.linspace(0.01, 0.3, 20), strict=True):
        for sample in cohort.sheet.index:
            cohort.plant(sample, pos, rate * rng.lognormal(0, 0.2, 2))
    fit, context = cohort.fitted(method, all_sites=True)
    wanted = np.ones(fit.qval.shape, bool)
    assert genotypes._has_ample_power(fit, context, wanted).mean() > 0.4
    short = genotypes.power_of(fit, context, wanted)
    monkeypatch.setattr(genotypes, "AMPLE_DEPTH", np.inf)
    np.testing.assert_array_equal(short, genotypes.power_of(fit, context, wanted))
