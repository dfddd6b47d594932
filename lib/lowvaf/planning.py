"""Planning an experiment: the depth that an allele fraction needs, or the reverse.

The answer comes from a rehearsal, so it holds for every method. A wild-type run is simulated and the method is
fitted to it. Variant fragments are then added to each cell in turn, and scored as a real run would score them.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Literal, Self

import numpy as np
import xarray as xr
from pydantic import Field, model_validator

from lowvaf.calling.context import is_detected
from lowvaf.calling.power import DETECTION_RATE, GENOMES_PER_NG, MIN_MOLECULES
from lowvaf.config.model import MethodName, ModelOptions
from lowvaf.config.section import Section
from lowvaf.config.simulation import MAX_SIMULATED_DEPTH, MOST_READS_PER_STRAND, ErrorOptions, Simulation, UmiOptions
from lowvaf.errors import ParameterError
from lowvaf.models import make_model
from lowvaf.models.sites import Sites
from lowvaf.simulate.counts import simulate_sites
from lowvaf.simulate.molecules import support_shares

TRIALS = 10_000
"""Variants tried at each depth and fraction: a detection rate of 95% is then known to about 0.2%."""
TOLERANCE = 0.02
"""Of the depth or fraction that is searched for."""
LEAST_VAF = 1e-8
SURVEY_POSITIONS = 300
MOLECULE_SHARE = 0.18
"""With UMIs, of a lone read's errors. A family then keeps a tenth of them, as in the real PIK3CA amplicons."""


class Plan(Section):
    """An experiment, but for its depth and the allele fraction that it must find."""

    error_rate: float = Field(default=1e-4, ge=1e-9, le=0.02)
    """Share of fragments that show the allele by error."""
    samples: int = Field(default=24, ge=1, le=1000)
    """Samples in the run, of which one carries the variant."""
    known: bool = False
    """The variant is listed beforehand, and so pays no penalty for discovery."""
    input_ng: float | None = Field(default=None, gt=0, le=1e6)
    """DNA put into each library. Left out: so much that only reads limit."""
    dispersion: float = Field(default=0.01, ge=0, le=1)
    """How much an error rate varies between libraries: sigma in variance = mean + sigma * mean^2."""
    panel_size: int = Field(default=2000, ge=1, le=10**10)
    """Positions searched."""
    method: MethodName = "hierarchical"
    umi: Literal["none", "single", "duplex"] = "none"
    """Whether molecules carry UMIs, and whether their two strands can be joined. Depth stays in reads."""
    conversion: float = Field(default=0.4, gt=0, le=1)
    """With UMIs, the share of the input's molecules that reach the library."""

    @model_validator(mode="after")
    def _knows_its_molecules(self) -> Self:
        if self.umi != "none" and self.input_ng is None:
            raise ParameterError("With UMIs the molecules set the limit, so give the DNA put in: --input-ng.")
        return self

    @property
    def genomes(self) -> float:
        """The molecules that could be read at a position."""
        share = 1 if self.umi == "none" else self.conversion
        return GENOMES_PER_NG * self.input_ng * share if self.input_ng else math.inf

    def library(self, depth: int) -> UmiOptions:
        is_duplex = self.umi == "duplex"
        reads = min(depth / self.genomes / (1 + is_duplex), MOST_READS_PER_STRAND)
        return UmiOptions(duplex=is_duplex, reads_per_strand=reads)

    def molecules(self, depth: int) -> np.ndarray:
        """With UMIs, the molecules that so many reads find: lone reads, families of 2, larger ones and duplexes."""
        return self.genomes * support_shares(self.library(depth))

    @property
    def molecule_limit(self) -> float:
        """The least fraction that the input DNA holds 95% of the time."""
        return MIN_MOLECULES / self.genomes

    def detection_curve(self, depth: int) -> Callable[[float], float]:
        """The share of variants found at this depth, as a function of their allele fraction."""
        model = make_model(ModelOptions(method=self.method))
        if self.samples < model.min_samples:
            raise ParameterError(f"{self.method} needs {model.min_samples} samples or more; hierarchical needs one.")
        if not 1 <= depth <= MAX_SIMULATED_DEPTH:
            raise ParameterError(f"Depth must be between 1 and {MAX_SIMULATED_DEPTH:,}, not {depth:,}.")
        even = _wild_type(self, depth, math.ceil(TRIALS / 3 / self.samples), site_spread=0, strand_spread=0)
        # Learning is the slow step and changes little with depth, so depths that are near each other share it.
        alike = self.model_copy(update={"known": False, "input_ng": None if self.umi == "none" else self.input_ng})
        fit = model.fit(even, _learned(alike, _rounded(depth)))
        null, errors, depths = (values.reshape(-1, values.shape[-1]) for values in (fit.null, even.alt, even.depth))

        def detection_rate(vaf: float) -> float:
            rng = np.random.default_rng(0)
            in_tube = np.full((len(null), 1), _checked(vaf))
            if self.input_ng and self.umi == "none":
                genomes = max(round(self.genomes), 1)
                in_tube = rng.binomial(genomes, in_tube) / genomes
            alt = errors + rng.binomial(depths - errors, in_tube).astype(errors.dtype)
            qval, log_p = model.score(null, alt, depths)
            detected = is_detected(qval, log_p, alt.sum(axis=1), model.min_qval)
            return float(np.mean(detected if self.known else detected & (qval >= model.min_qval)))

        return detection_rate

    def detection_limit(self, depth: int) -> float | None:
        """The least allele fraction found 95% of the time at this depth. None if there is none."""
        rate = self.detection_curve(depth)
        return _least(lambda vaf: rate(vaf) >= DETECTION_RATE, max(self.molecule_limit, LEAST_VAF), 1)

    def depth_needed(self, vaf: float) -> int | None:
        """The least depth that finds this allele fraction 95% of the time. None if errors or input DNA forbid it."""
        if _checked(vaf) < self.molecule_limit:
            return None
        # No depth finds a variant that is in none of the reads.
        shallowest = min(max((MIN_MOLECULES - 1) / vaf, 1), MAX_SIMULATED_DEPTH)
        depth = _least(
            lambda at: self.detection_curve(math.ceil(at))(vaf) >= DETECTION_RATE, shallowest, MAX_SIMULATED_DEPTH
        )
        return None if depth is None else math.ceil(depth)


@lru_cache(maxsize=64)
def _learned(plan: Plan, depth: int) -> xr.Dataset:
    """What the method learns from a panel whose sites differ around the planned error rate, as real ones do."""
    return make_model(ModelOptions(method=plan.method)).learn(_wild_type(plan, depth, SURVEY_POSITIONS))


def _rounded(depth: int) -> int:
    return min(2 ** round(math.log2(depth)), MAX_SIMULATED_DEPTH)


def _wild_type(plan: Plan, depth: int, positions: int, **spreads: float) -> Sites:
    rates = dict.fromkeys(("transition_rate", "transversion_rate"), plan.error_rate)
    errors = ErrorOptions.model_validate({**rates, **spreads, "indel_rate": 0, "dispersion": plan.dispersion})
    targets = math.ceil(positions / 20)
    run = Simulation(
        samples=plan.samples, depth=depth, depth_spread=0, targets=targets, target_length=20, errors=errors
    )
    if plan.umi != "none":
        errors = errors.model_copy(update={"molecule_share": MOLECULE_SHARE})
        run = run.model_copy(update={"umi": plan.library(depth), "depth": math.ceil(plan.genomes), "errors": errors})
    return replace(simulate_sites(run)[0], panel_size=plan.panel_size)


def _checked(vaf: float) -> float:
    if not 0 < vaf <= 1:
        raise ParameterError(f"An allele fraction must be above 0 and at most 1, not {vaf:g}. Write 5% or 0.05.")
    return vaf


def _least(holds: Callable[[float], bool], low: float, high: float) -> float | None:
    """The least value from `low` to `high` that holds, by bisection on a log scale. None if not even `high` does."""
    if low > high or not holds(high):
        return None
    while high > low * (1 + TOLERANCE):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
