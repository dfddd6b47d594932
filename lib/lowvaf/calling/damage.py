"""Damage to one original strand of the DNA, and what the other strand says.

Oxidation turns G into T, and deamination C into T, on one strand of a molecule. Once adapters are ligated, all copies
of that strand have one pair orientation: it is *struck*, and the other is *spared*. A variant is on both.

The model knows only a library's errors over both orientations. So the spared fragments are scored against a share

    s = max(spared rate / overall rate of this change at the sites around, clean libraries' rate / this library's)

of them. The second term keeps a site that is noisy in every library from passing for a variant. Expected errors are
the rate times the depth, so any method gives that score when it is handed s times the spared depth.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lowvaf.calling.observations import indices_of
from lowvaf.calling.strands import fisher_phred
from lowvaf.evidence import KINDS, kinds_along
from lowvaf.models.base import Fit, Model
from lowvaf.traits.kernels import F1R2, F2R1, ORIENTATION
from lowvaf.traits.reads import ALT, Traits

LESIONS = {"GT": (2, 3), "CA": (1, 0), "CT": (1, 3), "GA": (2, 0)}
"""The changes that damage shows as, with the codes of their two bases."""
DAMAGE_RATIO, SEEN_FS = 3, 30
"""Damage is seen where the sites around show the change this many times as often in one orientation, at p < 0.001."""
DAMAGE_FS = 13
"""Where damage is seen, p < 0.05 is enough for a candidate of the same orientation."""
CLEAN_QUANTILE = 0.25
CLEAN_RATE = 1e-4
"""Stands for the clean libraries in a run of one."""
MIN_EXCESS = 1.5
"""A variant adds to the damage, so the reads are asked only where a count is this many times the expected one."""


class Damage(NamedTuple):
    """By observation."""

    is_possible: np.ndarray
    """Whether damage shows as this change."""
    is_seen: np.ndarray
    """Whether the sites around are damaged."""
    struck: np.ndarray
    """Fragments by allele. If no damage is seen, they are those of the orientation in which the allele is commoner."""
    spared: np.ndarray
    spared_errors: np.ndarray
    """The first term of s, at the top of its confidence interval; 1 if no damage is seen."""


def damage_of(observations: pd.DataFrame, traits: Traits) -> Damage:
    changes = observations["ref"] + observations["alt"]
    is_possible, row = changes.isin(LESIONS).to_numpy(), np.arange(len(observations))
    base, read = np.array([LESIONS.get(change, (0, 1)) for change in changes]).T

    def pooled(shown: np.ndarray) -> np.ndarray:
        """By orientation. G>T on the top strand and C>A on the bottom one are the same lesion."""
        return traits.changes[row, :2, base, shown] + traits.changes[row, 1::-1, 3 - base, 3 - shown]

    errors, bases = pooled(read).astype(float), pooled(base).astype(float)
    rates = errors / bases.clip(min=1)
    is_seen = is_possible & (rates.max(axis=1) >= DAMAGE_RATIO * rates.min(axis=1))
    is_seen &= fisher_phred(*errors.T.copy(), *(bases - errors).clip(min=0).T.copy()) > SEEN_FS
    fragments = traits.histograms[:, :, ORIENTATION, [F1R2, F2R1]]
    fractions = fragments[:, ALT] / fragments.sum(axis=1).clip(min=1)
    struck = np.where(is_seen, rates.argmax(axis=1), fractions.argmax(axis=1))
    fewest = errors[row, 1 - struck]
    highest_rate = (fewest + 2 * np.sqrt(fewest) + 3) / bases[row, 1 - struck].clip(min=1)
    overall_rate = errors.sum(axis=1).clip(min=1) / bases.sum(axis=1).clip(min=1)
    spared_errors = np.where(is_seen, highest_rate / overall_rate, 1)
    return Damage(is_possible, is_seen, fragments[row, :, struck], fragments[row, :, 1 - struck], spared_errors)


def spared_scores(fit: Fit, model: Model, observations: pd.DataFrame, damage: Damage) -> tuple[np.ndarray, np.ndarray]:
    """The qval and log_p of the spared fragments alone."""
    site, column = indices_of(observations)
    everything = (damage.struck + damage.spared).astype(float)
    depth_share = damage.spared.sum(axis=1) / everything.sum(axis=1).clip(min=1)
    # A variant is no commoner in the spared orientation than overall, though copies of one PCR error may be.
    alt_share = np.minimum(damage.spared[:, ALT] / everything[:, ALT].clip(min=1), depth_share)
    error_share = np.fmax(damage.spared_errors, _clean_shares(fit.take(site))[np.arange(len(site)), column])
    return _scores(fit, model, site, column, alt_share, depth_share * np.minimum(error_share, 1))


def hidden_by_damage(fit: Fit, model: Model, min_qval: float) -> np.ndarray:
    """By site and sample: not called, in a library with much of this change, but perhaps on its spared strand."""
    table, sites = fit.sites.table, fit.sites
    hidden = (table["ref"] + table["alt"]).isin(LESIONS).to_numpy()[:, None] & ~fit.inverted
    hidden &= (fit.qval < min_qval) & (sites.alt_total >= MIN_EXCESS * fit.error_rate * sites.depth_total)
    error_share = _clean_shares(fit)
    site, column = np.nonzero(hidden := hidden & (error_share <= 1 / DAMAGE_RATIO))
    best_qval, _ = _scores(fit, model, site, column, np.full(len(site), 0.5), error_share[site, column] / 2)
    hidden[site, column] = best_qval >= min_qval
    return hidden


def _clean_shares(fit: Fit) -> np.ndarray:
    """By site and sample, the error rate of the run's cleaner libraries over the sample's own."""
    ordered, fitted = np.sort(fit.error_rate, axis=1), (~np.isnan(fit.error_rate)).sum(axis=1)
    clean = ordered[np.arange(len(ordered)), (CLEAN_QUANTILE * (fitted - 1)).astype(int)]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(fitted > 1, clean, CLEAN_RATE)[:, None] / fit.error_rate


def _scores(
    fit: Fit, model: Model, site: np.ndarray, column: np.ndarray, alt_share: np.ndarray, depth_share: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of these shares of each observation's counts. A duplex has both strands, and counts in full."""
    alt, depth = fit.sites.alt[site, column], fit.sites.depth[site, column]
    is_duplex = np.array([KINDS[name].support == "duplex" for name in kinds_along(alt)])
    kept_alt = np.diff(np.rint((alt * np.where(is_duplex, 1, alt_share[:, None])).cumsum(axis=1)), axis=1, prepend=0)
    kept_depth = np.ceil(depth * np.where(is_duplex, 1, depth_share[:, None]))
    kept_depth = np.minimum(np.maximum(kept_depth, 2 * kept_alt), depth)
    kept_alt = np.minimum(kept_alt, kept_depth)
    return model.score(fit.null[site, column], kept_alt.astype(alt.dtype), kept_depth.astype(depth.dtype))
