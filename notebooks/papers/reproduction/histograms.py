"""Observed error depths against equations 3 and 4: Figures 1 to 5 of Rabadan et al."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from lowvaf import DataError
from lowvaf.toolkit import ErrorDepths, Sites

DISTRIBUTIONS = ("beta_binomial", "negative_binomial")
TRANSITIONS = ("A>G", "G>A", "C>T", "T>C")
TRANSVERSIONS = ("A>C", "A>T", "C>A", "C>G", "G>C", "G>T", "T>A", "T>G")
CHANGES = {"all changes": TRANSITIONS + TRANSVERSIONS, "transitions": TRANSITIONS, "transversions": TRANSVERSIONS}
ALPHA = 0.01
CARRIER_VAF = 0.2
"""A sample at this allele fraction carries the variant, and shows nothing of the errors."""
MIN_EXPECTED = 5
"""The least that a class of the chi-squared test must expect."""
BIN_WIDTH = 5
"""Reads; the paper's."""
FINE_WIDTH = 0.1
"""Reads: bins too narrow to matter."""
MIN_DEPTH_SHARE = 0.5
"""Of a sample's usual depth. The equations take one depth a sample, so shallower positions stay out."""


@dataclass(frozen=True)
class Histogram:
    edges: np.ndarray
    """The fewest error reads of each class. The last class is open."""
    observed: np.ndarray
    """Sites in each class, for an average sample."""
    expected: dict[str, np.ndarray]
    """The same by each model."""
    p_values: dict[str, np.ndarray]
    """Each model's chi-squared test of each sample."""


def class_edges(largest: float) -> np.ndarray:
    """Single reads at first, then ever wider classes."""
    return np.unique(np.r_[0, np.geomspace(1, 1.5 * largest + 5, 32).round()]).astype(int)


def chi_squared_p(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Pearson's test of histograms, along the last axis, with neighbouring classes joined until each expects enough.

    A small p-value says that the model does not fit. It is NaN if the sites fill only one class.
    """
    starts, filled = [0], 0.0
    for index, amount in enumerate(expected):
        filled += amount
        if filled >= MIN_EXPECTED:
            starts.append(index + 1)
            filled = 0.0
    if len(starts) < 3:
        return np.full(observed.shape[:-1], np.nan)
    # What is left over joins the last full class.
    observed, expected = (np.add.reduceat(values, starts[:-1], axis=-1) for values in (observed, expected))
    return chdtrc(len(expected) - 1, ((observed - expected) ** 2 / expected).sum(axis=-1))


def histogram(alt: np.ndarray, depth: np.ndarray, edges: np.ndarray, models: dict[str, ErrorDepths]) -> Histogram:
    """Error reads by site and sample against each model, taken at each sample's own depth."""
    classes = np.searchsorted(edges, alt.T, side="right") - 1
    observed = np.array([np.bincount(row, minlength=len(edges)) for row in classes])
    depths, group, samples = np.unique(depth, return_inverse=True, return_counts=True)
    expected, p_values = {}, {}
    for name, model in models.items():
        by_depth = [model.expected(edges, one) for one in depths]
        expected[name] = np.average(by_depth, axis=0, weights=samples)
        p_values[name] = np.concatenate([chi_squared_p(observed[group == at], row) for at, row in enumerate(by_depth)])
    return Histogram(edges, observed.mean(axis=0), expected, p_values)


def in_both_forms(equation: str, model: ErrorDepths) -> dict[str, ErrorDepths]:
    return {f"{equation}, {form.replace('_', ' ')}": replace(model, distribution=form) for form in DISTRIBUTIONS}


def error_sites(sites: Sites) -> Sites:
    """The well-covered substitutions that no sample carries at 20% or more, in the samples that have reads."""
    sites = sites.of_samples(np.flatnonzero(sites.depth.any(axis=(0, 2))))
    if len(sites.samples) < 2:
        raise DataError("Equation 4 needs at least 2 samples with reads on the target in each series. Add samples.")
    if not sites.complete:
        raise DataError("Equation 4 needs every site, with or without errors: give reads or a per-base count table.")
    alt, depth = sites.alt_total, sites.depth_total
    summed = depth.sum(axis=1)
    deep = summed >= MIN_DEPTH_SHARE * np.quantile(summed, 0.5, weights=summed, method="inverted_cdf")
    return of_changes(sites.take(deep & (alt <= CARRIER_VAF * depth).all(axis=1)), "all changes")


def has_change(sites: Sites, changes: str) -> np.ndarray:
    return (sites.table["ref"] + ">" + sites.table["alt"]).isin(CHANGES[changes]).to_numpy()


def of_changes(sites: Sites, changes: str) -> Sites:
    return sites.take(has_change(sites, changes))


def equation_4(sites: Sites, width: float = BIN_WIDTH) -> ErrorDepths:
    """With every site's errors rescaled to the mean depth."""
    alt, depth = sites.alt_total, sites.depth_total
    mean_errors = alt.sum(axis=1) / depth.sum(axis=1) * depth.mean()
    return ErrorDepths.binned(mean_errors, depth.mean(), len(sites.samples), width=width)


def error_histograms(errors: Sites) -> dict[str, Histogram]:
    """The three panels of Figures 2 to 5."""
    panels = {}
    for changes in CHANGES:
        sites = of_changes(errors, changes)
        alt, depth = sites.alt_total, sites.depth_total.mean(axis=0).round().astype(int)
        models = in_both_forms("equation 4", equation_4(sites)) | {"fine bins": equation_4(sites, FINE_WIDTH)}
        panels[changes] = histogram(alt, depth, class_edges(alt.max()), models)
    return panels


def rejected(panels: dict[str, Histogram]) -> pd.DataFrame:
    """The share of samples in which the chi-squared test rejects each model at 1%, by panel and model."""
    shares = {
        name: {model: (pd.Series(p).dropna() < ALPHA).mean() for model, p in panel.p_values.items()}
        for name, panel in panels.items()
    }
    return pd.DataFrame(shares).T
