"""Errors in exponentially expanded populations: Figure 1 of Rabadan et al., and what a real PCR adds to it."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lowvaf.toolkit import ErrorDepths
from reproduction.histograms import FINE_WIDTH, Histogram, class_edges, histogram, in_both_forms

CYCLES = (12, 14, 18)
RATES = np.array([1e-3, 1e-4, 1e-5, 1e-6])
"""Substitutions per site and cycle."""
BASES_PER_RATE = 100
POPULATIONS = 50

Process = Callable[[np.random.Generator, int, np.ndarray], np.ndarray]


def independent_errors(rng: np.random.Generator, cycles: int, rate: np.ndarray) -> np.ndarray:
    """The paper's assumption: each of the 2^cycles copies errs on its own."""
    return rng.binomial(2**cycles, rate)


def branching_errors(rng: np.random.Generator, cycles: int, rate: np.ndarray, templates: ArrayLike = 1) -> np.ndarray:
    """Each cycle copies every molecule, errors and all, and flips the new copy's binary base at `rate`."""
    wrong = np.zeros(rate.shape, np.int64)
    for cycle in range(cycles):
        right = np.multiply(templates, 2**cycle) - wrong
        wrong = 2 * wrong + rng.binomial(right, rate) - rng.binomial(wrong, rate)
    return wrong


def expansions(rng: np.random.Generator, process: Process, cycles: int, repeats: int) -> Histogram:
    """One panel of Figure 1: the mean of `repeats` experiments, against the true rates and the binned means."""
    copies, others = 2**cycles, POPULATIONS - 1
    rate = np.broadcast_to(np.repeat(RATES, BASES_PER_RATE)[:, None], (len(RATES) * BASES_PER_RATE, POPULATIONS))
    experiments = [process(rng, cycles, rate) for _ in range(repeats)]
    edges = class_edges(max(errors.max() for errors in experiments))
    known_rates = ErrorDepths(np.full(len(RATES), BASES_PER_RATE), others * copies * RATES, others * copies)
    parts = []
    for errors in experiments:
        binned = ErrorDepths.binned(errors.mean(axis=1), copies, POPULATIONS, width=FINE_WIDTH)
        models = in_both_forms("equation 3", known_rates) | in_both_forms("equation 4", binned)
        parts.append(histogram(errors, np.full(POPULATIONS, copies), edges, models))
    return Histogram(
        edges,
        np.mean([part.observed for part in parts], axis=0),
        {name: np.mean([part.expected[name] for part in parts], axis=0) for name in models},
        {name: np.concatenate([part.p_values[name] for part in parts]) for name in models},
    )


def overdispersion(rng: np.random.Generator, cycles: int, rate: float, depth: int, draws: int) -> pd.DataFrame:
    """Error reads when a branching PCR of many templates is sequenced to `depth`, by the number of templates."""
    templates = 10 ** np.arange(1, 8)
    wrong = branching_errors(rng, cycles, np.full((draws, len(templates)), rate), templates)
    reads = rng.binomial(depth, wrong / (templates * 2**cycles))
    mean = reads.mean(axis=0)
    return pd.DataFrame(
        {"reads per template": depth / templates, "mean": mean, "variance / mean": reads.var(axis=0) / mean},
        pd.Index(templates, name="templates"),
    )
