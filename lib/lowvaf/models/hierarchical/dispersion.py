"""Learn how much more than Poisson's each library's errors vary from what the other libraries show."""

from itertools import product

import numpy as np

from lowvaf.evidence import are_molecules, kinds_along
from lowvaf.models.hierarchical import priors
from lowvaf.models.hierarchical.classes import DISPERSION_CLASSES
from lowvaf.models.hierarchical.likelihood import TINY

MOST_OBSERVATIONS = 150_000
LARGEST_Z = 3.0
"""No count pulls harder than one this many standard deviations out, so that a single site cannot widen a library."""
ODD_LIBRARY_Z, ODD_CLASS_Z, BULK_Z = 3.0, 5.0, 2.0
"""A library has dispersions of its own if two of its classes vary by so many standard errors more than the run's. One
class needs more, with no count pulling harder than one at BULK_Z: damage widens the bulk of a class's counts, while a
tumour's variants only add a few high ones."""
ODD_LIBRARY_SD, ODD_LIBRARY_MARGIN = 1.0, 1.5
"""The prior SD of such a library's own estimate, and a factor on its excess: its largest counts were left out."""


def dispersions(
    alt: np.ndarray, exposure: np.ndarray, weight: np.ndarray, dispersion_class: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Clumping, dispersion and strand dispersion by class and sample, by moments, each raised by a standard error.

    Given a site's total, Poisson errors fall on its samples as a multinomial. The excess variance of a sample's count
    is regressed on what the three would add to it, and so is that of the count's split between kinds of evidence.
    Counts are by evidence, site and sample, and `weight` is each observation's chance of being plain error.
    """
    rows = np.flatnonzero(((weight * alt).sum(axis=(0, 2)) > 0) & (np.sort(weight, axis=1)[:, -2:].sum(axis=1) > 1.1))
    stride = len(rows) * weight.shape[1] // MOST_OBSERVATIONS + 1
    rows = rows[::stride]
    least = _least_clumping(exposure) if weight.shape[1] > 1 else 0
    used = np.flatnonzero(exposure.any(axis=(1, 2)))
    alt, exposure, weight = alt[np.ix_(used, rows)], exposure[np.ix_(used, rows)], weight[rows]
    member = (dispersion_class[rows] == np.arange(len(DISPERSION_CLASSES))[:, None]).astype(np.float32)

    seen = (weight * alt).sum(axis=2, keepdims=True)
    share = exposure / ((weight * exposure).sum(axis=2, keepdims=True) + TINY)
    mean = share * seen
    count, expected = alt.sum(axis=0), mean.sum(axis=0) + TINY
    poisson = (mean * np.maximum(1 - share * weight, 0)).sum(axis=0)
    left = poisson / expected
    # The square of an estimated mean is too large by its variance.
    squares = mean * share * np.maximum(seen - 1, 0)
    square, own = np.maximum(expected**2 - (mean * share).sum(axis=0), 0), squares.sum(axis=0)
    excess, design = (count - expected) ** 2 - poisson, np.stack([poisson, left * square, left * own])
    part = mean / expected
    binomial = left * part * (1 - part)
    split_excess = (alt - part * count) ** 2 - binomial * count
    split_design = left * (squares * (1 - 2 * part) + part**2 * own)

    estimate = start
    for _ in range(3):
        current = estimate[:, dispersion_class[rows]].astype(np.float32)
        variance = poisson + (design * current).sum(axis=0)
        weighted = design * _precision(variance, current[0], weight)
        # The splits of a count add up to nothing, so two kinds of evidence hold one of them.
        split = split_design * _precision(binomial * expected + split_design * current[2], current[0], weight / 2)
        information = np.stack([member @ (weighted * column) for column in design]).transpose(2, 3, 0, 1).astype(float)
        information[..., 2, 2] += member @ (split * split_design).sum(axis=0)
        scores = np.stack(
            [member @ (weighted * np.minimum(excess, z**2 * (variance + 1))) for z in (LARGEST_Z, BULK_Z)]
        )
        scores = scores.transpose(2, 3, 0, 1).astype(float)
        scores[..., 2] += (member @ (split * split_excess).sum(axis=0))[..., None]
        estimate = np.concatenate(
            [_by_library(information[kind], scores[kind], least) for kind in np.s_[:-1, -1:]], axis=1
        )
    return estimate


def _least_clumping(exposure: np.ndarray) -> float:
    """That of molecules, unless the run shows more; 0 for reads."""
    kinds = kinds_along(exposure.T)
    if not are_molecules(kinds):
        return 0
    by_kind = np.where(np.array(kinds) == "duplex", priors.DUPLEX_CLUMPING, priors.MOLECULE_CLUMPING)
    return float(np.average(by_kind, weights=exposure.sum(axis=(1, 2)) + TINY))


def _precision(variance: np.ndarray, clumping: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """One over the variance of a squared residual."""
    return weight / (2 * variance**2 + variance * (1 + 6 * clumping) + 1e-12)


def _by_library(information: np.ndarray, scores: np.ndarray, least_clumping: float) -> np.ndarray:
    """From the normal equations of each class and library: the run's estimate, and the odd ones' own."""
    score = scores[:, :, 0]
    is_odd = np.zeros(score.shape[:2], bool)
    for _ in range(3):
        usual = _solve(
            information[~is_odd].sum(axis=0), score[~is_odd].sum(axis=0), priors.DISPERSIONS, priors.DISPERSION_SD
        )
        error = np.sqrt(np.diagonal(information, axis1=2, axis2=3) + TINY)
        of_all, of_bulk = ((np.moveaxis(scores, 2, 0) - information @ usual) / error).max(axis=3)
        is_odd = (of_bulk > ODD_CLASS_Z) | ((of_all > ODD_LIBRARY_Z).sum(axis=0) > 1)
    if least_clumping:
        # UMIs merge the copies that make clumps, so here the doubt goes the other way: three errors off, not one on.
        error = (information[~is_odd].sum(axis=0)[0, 0] + priors.DISPERSION_SD**-2) ** -0.5
        usual[0] = max(usual[0] - 3 * error, least_clumping)
    estimate = np.tile(usual, (*is_odd.shape, 1))
    for place in zip(*np.nonzero(is_odd), strict=True):
        own = _solve(information[place], score[place], usual, ODD_LIBRARY_SD)
        estimate[place] += ODD_LIBRARY_MARGIN * np.maximum(own - usual, 0)
    return np.moveaxis(estimate, -1, 0)


def _solve(information: np.ndarray, score: np.ndarray, prior: np.ndarray, sd: float) -> np.ndarray:
    """Least squares with a normal prior and no negative term, plus a standard error."""
    information, score = information + np.eye(3) / sd**2, score + prior / sd**2
    # Each choice of the terms that are free, with the others held at 0.
    free = np.array(list(product([0, 1], repeat=3)))[..., None]
    trials = np.linalg.solve(np.where(free * free.mT, information, np.eye(3)), free * score[:, None])[..., 0]
    trials = trials[(trials >= 0).all(axis=1)]
    # Each error is that with the others held fixed: on one strand the two dispersions are one thing.
    return trials[(trials @ score).argmax()] + 1 / np.sqrt(np.diag(information))
