"""Damage to one original strand of the DNA, and what the other strand says.

Oxidation turns G into T, and deamination C into T, on one strand of a molecule. Once adapters are ligated, all copies
of that strand have one pair orientation: it is *struck*, and the other is *spared*. A variant is on both.

The model knows only a library's errors over both orientations, and finds a damaged library's both high and erratic. So
the spared fragments are scored alone, as if the library were clean: see `Model.undamaged`.

Some damage reaches the spared orientation too, as when end repair copies a lesion, and a badly damaged base then has
many spared fragments. So the allele must also be more even than the damage at the sites around, by Fisher's exact test.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from lowvaf.calling.context import CallingContext
from lowvaf.calling.observations import fraction, indices_of, sites_to_read
from lowvaf.calling.strands import fisher_phred
from lowvaf.evidence import KINDS, kinds_along
from lowvaf.inputs.sheet import people_of
from lowvaf.models.base import PHRED_PER_NAT, Fit, Model
from lowvaf.models.sites import total
from lowvaf.traits.kernels import ALT, F1R2, F2R1, ORIENTATION, Traits
from lowvaf.traits.reads import OBSERVATIONS_AT_ONCE

LESIONS = {"GT": (2, 3), "CA": (1, 0), "CT": (1, 3), "GA": (2, 0)}
"""The changes that damage shows as, with the codes of their two bases."""
DAMAGE_RATIO, SEEN_FS = 3, 30
"""Damage is seen where the sites around show the change this many times as often in one orientation, at p < 0.001."""
DAMAGE_FS = 13
"""Where damage is seen, p < 0.05 is enough for a candidate of the same orientation."""
MIN_EVENNESS = 50
"""For a qval. A damaged library has hundreds of bases that stand out, so p < 0.00001."""
MOST_ERRORS = 200
"""The errors around count as no more than this, since sites differ somewhat in how one-sided their damage is."""
OTHERS_RATIO = 5
"""A rescued allele is this many times as common on its spared strand as on that of a typical other person."""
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
    evenness: np.ndarray
    """The Phred-scaled p-value of the allele's being as one-sided as the damage around; infinite if none is seen."""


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
    spared = 1 - struck
    # The errors around, as they would fall at this site's depths.
    around = rates * fragments.sum(axis=1)
    around = np.rint(around * (errors.sum(axis=1).clip(max=MOST_ERRORS) / around.sum(axis=1).clip(min=1e-9))[:, None])
    table = [counts[row, side].astype(float) for counts in (fragments[:, ALT], around) for side in (spared, struck)]
    evenness = np.where(is_seen, fisher_phred(*table) * (table[0] * table[3] > table[1] * table[2]), np.inf)
    return Damage(is_possible, is_seen, fragments[row, :, struck], fragments[row, :, spared], evenness)


def spared_scores(fit: Fit, model: Model, observations: pd.DataFrame, damage: Damage) -> tuple[np.ndarray, np.ndarray]:
    """The qval and log_p of the spared fragments alone."""
    both = damage.struck + damage.spared
    depth_share = damage.spared.sum(axis=1) / both.sum(axis=1).clip(min=1)
    # A variant is no commoner in the spared orientation than overall, though copies of one PCR error may be.
    alt_share = np.minimum(damage.spared[:, ALT] / both[:, ALT].clip(min=1), depth_share)
    at = indices_of(observations)
    null = np.where(damage.is_seen[:, None], model.undamaged(fit.null, *at)[0], fit.null[at])
    alt, depth = _part_of(fit.sites.alt[at], alt_share), _part_of(fit.sites.depth[at], depth_share)
    qval, log_p = model.score(null, alt, np.maximum(depth, alt))
    return qval * (damage.evenness > MIN_EVENNESS), np.maximum(log_p, -damage.evenness / PHRED_PER_NAT)


def with_rescued(fit: Fit, context: CallingContext) -> Fit:
    """The fit, with the scores of the spared original strand wherever a library's damage hides a variant."""
    if context.reads is None:
        return fit
    site, column = np.nonzero(hidden_by_damage(fit, context.model, context.min_qval))
    if not len(site):
        return fit
    observations, qval, log_p = sites_to_read(fit, site, column), fit.qval.copy(), fit.log_p.copy()
    for start in range(0, len(site), OBSERVATIONS_AT_ONCE):
        rows = observations[start : start + OBSERVATIONS_AT_ONCE]
        traits, at = context.reads.traits(rows), indices_of(rows)
        damage = damage_of(rows, traits)
        spared_qval, spared_log_p = spared_scores(fit, context.model, rows, damage)
        better = damage.is_seen & traits.is_sheared & (spared_qval > qval[at])
        better[better] = _stands_above_others(fit, context, rows[better], damage.spared[better])
        qval[at], log_p[at] = np.where(better, spared_qval, qval[at]), np.where(better, spared_log_p, log_p[at])
    # What stands out from the other samples on its spared strand is not shared with them.
    is_rescued = (qval >= context.min_qval) & (fit.qval < context.min_qval)
    return replace(fit, qval=qval, log_p=log_p, shared_by_all=fit.shared_by_all & ~is_rescued)


def _stands_above_others(fit: Fit, context: CallingContext, rows: pd.DataFrame, spared: np.ndarray) -> np.ndarray:
    """If all libraries are damaged, their counts cannot show that a site is noisy on both strands. Their reads can."""
    (site, column), person = indices_of(rows), people_of(context.sheet_of(fit))
    vaf = fraction(total(fit.sites.alt[site]), total(fit.sites.depth[site]))
    vaf[person == person[column, None]] = np.nan
    others = np.isfinite(vaf).sum(axis=1)
    stands = others == 0
    if not stands.all():
        assert context.reads is not None
        typical = vaf.argsort(axis=1, kind="stable")[np.arange(len(site)), (others - 1) // 2]
        asked = sites_to_read(fit, site[~stands], typical[~stands])
        own, theirs = spared[~stands], damage_of(asked, context.reads.traits(asked)).spared
        stands[~stands] = own[:, ALT] * theirs.sum(axis=1) >= OTHERS_RATIO * theirs[:, ALT] * own.sum(axis=1)
    return stands


def hidden_by_damage(fit: Fit, model: Model, min_qval: float) -> np.ndarray:
    """By site and sample: not called, in a library with much of this change, but perhaps on its spared strand."""
    table, sites = fit.sites.table, fit.sites
    hidden = (table["ref"] + table["alt"]).isin(LESIONS).to_numpy()[:, None] & (fit.qval < min_qval)
    hidden &= sites.alt_total >= np.maximum(MIN_EXCESS * fit.error_rate * sites.depth_total, 2 * model.min_alt_count)
    site, column = np.nonzero(hidden)
    null, is_damaged = model.undamaged(fit.null, site, column)
    halves = (_part_of(counts[site, column][is_damaged], np.array([0.5])) for counts in (sites.alt, sites.depth))
    is_damaged[is_damaged] = model.score(null[is_damaged], *halves)[0] >= min_qval
    hidden[site, column] = is_damaged
    return hidden


def _part_of(counts: np.ndarray, share: np.ndarray) -> np.ndarray:
    """A share of each observation's counts by evidence, in whole numbers. A duplex has both strands, and stays."""
    is_duplex = np.array([KINDS[name].support == "duplex" for name in kinds_along(counts)])
    running = np.rint((counts * np.where(is_duplex, 1, share[:, None])).cumsum(axis=1))
    return np.diff(running, axis=1, prepend=0).astype(counts.dtype)
