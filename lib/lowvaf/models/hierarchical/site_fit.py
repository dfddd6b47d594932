"""Fit each site: which libraries show its plain errors, and what those predict of each other library."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lowvaf.models.hierarchical import priors
from lowvaf.models.hierarchical.carriers import Libraries, log_support_of_replicates, variant_odds
from lowvaf.models.hierarchical.evidence import Evidence, weigh
from lowvaf.models.hierarchical.likelihood import TINY, SiteErrors, weight_as_errors
from lowvaf.models.hierarchical.null import Null

GERMLINE_COUNT = 3
SLIPPAGE_MARGIN = 8
"""In a repeat whose class errs much, a count is germline only at this many times that."""
OVER_SLIPS, LEAST_CARRIED = 3, 0.1
"""Where slips are bounded, so many times the bound is enough, at this fraction: a heterozygote's own reads slip too."""
START_Z = 2.0
MAX_ROUNDS = 20
WEIGHT_TOLERANCE = 0.1


@dataclass(frozen=True)
class SiteFit:
    """Arrays are by site and sample, and counts by evidence before that. `null` and `weight` change as it is fitted."""

    null: Null
    alt: np.ndarray
    depth: np.ndarray
    libraries: Libraries
    private: np.ndarray
    """By site, the prior density of a variant that no other specimen has: as learnt, and as assumed."""
    burst: np.ndarray
    """The factor on bursts, where no other library has one at the site."""
    usual_strand_shape: np.ndarray
    """By site, before it was known to be a bad one."""
    usable: np.ndarray
    """Covered, of the background, and not at a germline fraction."""
    weight: np.ndarray
    """The chance that the observation is plain error alone; 0 if it is not usable."""

    @classmethod
    def start(
        cls,
        null: Null,
        alt: np.ndarray,
        depth: np.ndarray,
        libraries: Libraries,
        private: np.ndarray,
        burst: np.ndarray,
        background: np.ndarray,
        slips: np.ndarray,
    ) -> Self:
        """Germline carriers are set aside: they tell nothing of errors, and their leaks must not pass for carriers.

        At a site that has `slips`, few libraries or none are free of the allele, and that bound stands in for them.
        """
        peaks = np.flatnonzero(slips > 0)
        null.rate[:, peaks] = np.minimum(null.rate[:, peaks], slips[peaks, None])
        null.site_variance[peaks], null.tail_start[peaks], null.strand_shape[peaks] = priors.BOUNDED_SITE
        count, fragments, typical = alt.sum(axis=0), depth.sum(axis=0), (depth * null.rate).sum(axis=0)
        covered = background & (fragments > 0)
        high = count > np.maximum(
            priors.GERMLINE_FRACTION * fragments, np.minimum(SLIPPAGE_MARGIN * typical, 0.8 * fragments)
        )
        high[peaks] |= count[peaks] > np.maximum(OVER_SLIPS * slips[peaks, None], LEAST_CARRIED) * fragments[peaks]
        carriers = (covered & high & (count >= GERMLINE_COUNT)).sum(axis=1, keepdims=True)
        # Where the allele is common, even one read in two is likelier a carrier's than an error.
        usable = covered & ~(high & ((count >= GERMLINE_COUNT) | (carriers > 1)))
        null.germline[:] = priors.GERMLINE_DENSITY + np.maximum(carriers - 1, 0) / (covered.sum(axis=1)[:, None] + TINY)
        null.variant[:] = private[:, :1] * np.where(libraries.control, priors.CONTROL_FACTOR, 1)
        null.burst[:] = burst
        weight = _like_the_cleanest(null, count, typical + TINY, usable, libraries.control)
        strand_shape = null.strand_shape[:, 0].copy()
        seen, due = (libraries.of_other_specimens(weight * values) for values in (count, typical))
        is_bad = seen > priors.BAD_SITE_RATIO * (due + 1)
        if len(rows := np.flatnonzero(is_bad.any(axis=1))):
            null.dispersion[is_bad] = np.maximum(null.dispersion[is_bad], priors.ALIKE_SD**2)
            null.strand_shape[is_bad] = priors.BAD_SITE_STRAND_SHAPE
            weight = _like_the_cleanest(null, count, typical + TINY, usable, libraries.control)
            weight[rows] &= _like_the_median(null.take(rows), alt[:, rows], depth[:, rows], usable[rows])
        return cls(null, alt, depth, libraries, private, burst, strand_shape, usable, weight.astype(np.float32))

    def take(self, rows: np.ndarray) -> "SiteFit":
        counts = self.alt.take(rows, axis=1), self.depth.take(rows, axis=1)
        rest = self.private[rows], self.burst[rows], self.usual_strand_shape[rows], self.usable[rows], self.weight[rows]
        return SiteFit(self.null.take(rows), *counts, self.libraries, *rest)

    def put(self, rows: np.ndarray, part: "SiteFit") -> None:
        self.null.terms[:, rows], self.weight[rows] = part.null.terms, part.weight

    def pool(self) -> None:
        """Give each observation the weighted errors of all the other specimens, and the level that they imply."""
        null, typical = self.null, self.depth * self.null.rate
        ratio = (self.weight * self.alt).sum(axis=2) / ((self.weight * typical).sum(axis=2) + TINY)
        weight = self.weight * weight_as_errors(null, typical * ratio[..., None])
        seen, expected = weight * self.alt, weight * typical
        for pooled, own in ((null.seen, seen), (null.expected, expected)):
            # In double precision, lest a deep library leave a remainder when it is taken from the sum.
            pooled[:] = np.maximum(self.libraries.of_other_specimens(own.astype(float)), 0)
        prior = (term[:, 0] for term in SiteErrors.of(null)[2:])
        of_all = SiteErrors(seen.sum(axis=2), expected.sum(axis=2), *prior).level()[0]
        flat = null.flat()
        flat.level[:] = SiteErrors.of(flat).level(of_all.repeat(self.weight.shape[1]))[0]

    def weigh(self) -> Evidence:
        return weigh(self.null.flat(), *(counts.reshape(len(counts), -1) for counts in (self.alt, self.depth)))

    def settle(self, rows: np.ndarray) -> int:
        """Expectation-maximisation at these sites. Returns how many had not converged when it stopped."""
        for _ in range(MAX_ROUNDS):
            if not len(rows):
                break
            part = self.take(rows)
            moving = part._reweigh() >= WEIGHT_TOLERANCE
            self.put(rows, part)
            rows = rows[moving]
        return len(rows)

    def _reweigh(self) -> np.ndarray:
        """One round: predict, weigh, and update the priors and weights. Returns each site's largest change."""
        self.pool()
        found, null, shape = self.weigh(), self.null, self.weight.shape
        log_allele, log_burst, log_factor = (
            found.spread_out(values, -np.inf).reshape(shape)
            for values in (found.log_allele, found.log_burst, found.log_factor)
        )
        log_burst += np.log(null.burst)
        log_artefact = found.spread_out(found.log_allele - found.log_factor, 0).reshape(shape)
        odds = variant_odds(self.private, log_factor, found.spread.reshape(shape), self.usable, self.libraries)
        if self.libraries.has_replicates:
            fraction = found.spread_out(found.fraction, 0).reshape(shape)
            odds *= np.exp(log_support_of_replicates(log_factor, fraction, null.others_depth, self.libraries))
        null.variant[:] = np.minimum(odds, priors.MAX_RECURRENT_DENSITY)
        log_total = np.logaddexp(log_artefact, np.log(null.variant) + log_allele)
        bursts = self.libraries.of_other_specimens(self.usable * np.exp(np.minimum(log_burst - log_total, 0)))
        null.burst[:] = self.burst + priors.BURST_RECURRENCE * bursts.clip(0) ** 2 / (1 + bursts)
        weight = self.usable * np.exp(-log_total)
        change = np.abs(weight - self.weight).max(axis=1)
        self.weight[:] = weight
        return change

    @property
    def has_burst(self) -> np.ndarray:
        """By site, whether some library is likely to have one."""
        return (self.null.burst - self.burst).max(axis=1) > priors.BURST_RECURRENCE / 3

    def may_have_outliers(self) -> np.ndarray:
        """The sites where some library is not like the cleanest. At the others there is nothing to iterate."""
        count, typical = self.alt.sum(axis=0), (self.depth * self.null.rate).sum(axis=0) + TINY
        others = (self.null.seen.sum(axis=0) + 1) / (self.null.expected.sum(axis=0) + 1)
        is_high = count > _upper_bound(self.null, others * typical, START_Z + 1)
        return np.flatnonzero((is_high | (self.weight < self.usable)).any(axis=1))


def _upper_bound(null: Null, mean: np.ndarray, z: float) -> np.ndarray:
    """About the count that lies z standard deviations above a mean, allowing for skew."""
    variance = mean * (1 + null.clumping + mean * (null.dispersion + null.strand_dispersion))
    return mean + z * np.sqrt(variance) + z * z / 4


def _like_the_cleanest(
    null: Null, count: np.ndarray, typical: np.ndarray, usable: np.ndarray, control: np.ndarray
) -> np.ndarray:
    """The libraries that could have the rate of the cleanest tenth, or of the controls: all others may be carriers."""
    ceilings = np.sort(np.where(usable, _upper_bound(null, count + 1, START_Z + 1) / typical, np.inf), axis=1)
    tenth = np.take_along_axis(ceilings, usable.sum(axis=1, keepdims=True) // 10, axis=1)
    # One library can be low by chance. It counts alone only where the rest are too high for an ordinary site.
    ceiling = np.maximum(ceilings[:, :1], np.minimum(tenth, priors.BAD_SITE_RATIO))
    if control.any():
        seen, due = ((values * (usable & control)).sum(axis=1, keepdims=True) for values in (count, typical))
        ceiling = np.minimum(ceiling, (seen + START_Z * np.sqrt(seen) + START_Z) / (due + TINY))
    return usable & (count <= _upper_bound(null, np.minimum(ceiling * typical, count), START_Z))


def _like_the_median(null: Null, alt: np.ndarray, depth: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """The libraries that stand out on no kind of evidence. Errors on one kind can hide carriers in the totals."""
    typical = depth * null.rate + TINY
    median = np.ma.median(np.ma.array(alt / typical, mask=~usable | (depth == 0)), axis=2, keepdims=True).filled(1)
    return np.all(alt <= _upper_bound(null, np.maximum(median, 1) * typical, START_Z + 1), axis=0)
