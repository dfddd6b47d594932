"""The building blocks that the lessons and the experiments import. docs/api.md describes each.

A notebook that takes them from here keeps working when their modules move.
"""

from lowvaf.config.model import ModelOptions
from lowvaf.config.simulation import Simulation
from lowvaf.counts import take_positions
from lowvaf.inputs.genotypes import read_genotypes
from lowvaf.models import make_model
from lowvaf.models.base import Fit, Model
from lowvaf.models.discovery import benjamini_hochberg
from lowvaf.models.error_depths import ErrorDepths
from lowvaf.models.needlestack import deep_enough, robust_regression
from lowvaf.models.pools import log_pool_tail
from lowvaf.models.sites import Sites, sites_from_counts
from lowvaf.plots.display import show
from lowvaf.plots.regression import draw_regression
from lowvaf.plots.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    METHOD_COLOURS,
    ORANGE,
    PALETTE,
    PURPLE,
    SKY,
    VERMILION,
    literal,
    new_figure,
    styled,
)
from lowvaf.simulate.counts import simulate_counts, simulate_sites
