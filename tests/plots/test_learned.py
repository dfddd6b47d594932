import io

import numpy as np
import pytest

from lowvaf.config.model import ModelOptions
from lowvaf.config.simulation import Simulation
from lowvaf.models import make_model
from lowvaf.plots import learned as plots
from lowvaf.simulate.counts import simulate_sites

FIGURES = (plots.rates_by_change, plots.rates_by_context, plots.library_factors, plots.dispersion, plots.tails)


def learn(rows=slice(None), **options):
    return make_model(ModelOptions()).learn(simulate_sites(Simulation(seed=1, targets=2, **options))[0].take(rows))


@pytest.fixture(scope="module")
def learned():
    return learn(samples=100, depth=5000, errors={"oxidised": ["sample077"]})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [slice(None), slice(1), slice(0)])
def test_every_figure_draws_without_a_warning(rows):
    learned = learn(rows, samples=1).assign_coords(sample=["$x^$"])
    for draw in FIGURES:
        figure = draw(learned)
        figure.savefig(io.BytesIO())
        assert figure.get_label()


def test_transitions_stand_above_transversions(learned):
    axis = plots.rates_by_change(learned).axes[0]
    names = [label.get_text() for label in axis.get_xticklabels()]
    rates = {names[round(x)]: y for dots in axis.collections for x, y in dots.get_offsets()}
    assert rates["C>T"] > 2 * rates["C>G"]


def test_the_damaged_library_is_named_among_many(learned):
    names = [label.get_text() for label in plots.library_factors(learned).axes[0].get_xticklabels()]
    assert "sample077" in names
    assert len(names) <= plots.MOST_NAMED


def test_errors_lie_on_the_models_lines(learned):
    observed, model, _ = plots.dispersion(learned).axes[0].lines
    expected = np.interp(observed.get_xdata(), *model.get_data())
    assert np.median(np.abs(np.log(observed.get_ydata() / expected))) < 0.1
    expected, observed, _ = (line.get_ydata() for line in plots.tails(learned).axes[0].lines)
    assert (observed[:4] / expected[:4] > 0.1).all() and (observed[:4] < expected[:4]).all()
