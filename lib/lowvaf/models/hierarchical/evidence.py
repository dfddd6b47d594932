"""Weigh each observation's counts: plain error, a burst on one strand, a jackpot, or a variant."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from lowvaf.evidence import KINDS, kinds_along
from lowvaf.models.hierarchical import priors
from lowvaf.models.hierarchical.likelihood import TINY, Errors, log_plain_error, predict
from lowvaf.models.hierarchical.null import Null

Term = np.ndarray | float

MIN_ALT_COUNT = 2
NOTABLE_Z, BURST_Z = 2.0, 3.0
"""A count nearer than this to its expectation, in all and on each strand, is plain error whatever the prior."""
MIN_OTHER_STRAND = 0.1
"""The share of the depth that must lie outside a strand, for a burst on it to be told from a variant."""
SQRT_2PI = np.sqrt(2 * np.pi)


@dataclass(frozen=True)
class Evidence:
    """What the counts say. The first three are of every observation, and the rest of the `notable` ones."""

    rate: np.ndarray
    """The expected error rate."""
    spread: np.ndarray
    """The standard deviation of the allele fraction under plain error."""
    log_p: np.ndarray
    """Log probability that errors or artefacts give as strong a sign of an allele."""
    notable: np.ndarray
    """The indices of the observations that stand out."""
    fraction: np.ndarray
    """The allele fraction beyond the errors."""
    log_allele: np.ndarray
    """Log Bayes factor of an allele against plain error, at a prior density of 1."""
    log_burst: np.ndarray
    """The same of a burst, at `Null.burst` = 1."""
    log_factor: np.ndarray
    """Log Bayes factor of a variant against plain error and artefacts together, at a prior density of 1."""
    log_odds: np.ndarray
    """Log posterior odds of a variant."""

    def spread_out(self, values: np.ndarray, elsewhere: float) -> np.ndarray:
        """The values of the notable observations, in their places among all."""
        result = np.full(len(self.rate), elsewhere, float)
        result[self.notable] = values
        return result

    @property
    def plain(self) -> np.ndarray:
        """Each observation's posterior probability of being plain error alone."""
        return self.spread_out(np.exp(self.log_factor - self.log_allele - np.logaddexp(0, self.log_odds)), 1.0)


def burst_density(fraction: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """r / (r + f): bursts of each order of magnitude hold an equal share of the errors, up to LARGEST_BURST."""
    return rate / (rate + fraction) * below(fraction, priors.LARGEST_BURST)


def jackpot_density(fraction: np.ndarray, rate: Term, early_errors: Term, lesions: Term, molecule: Term) -> np.ndarray:
    """The prior density of errors that PCR has copied into a fraction f, where errors arise at a rate r.

        r * (early_errors / (r + f) + lesions) * exp(-(f / molecule)^3)

    An error in cycle c takes 2^-c of a molecule's reads and is 2^c times as common, which gives Luria and Delbrueck's
    1 / f. Lesions in the template are as common at any size, so that more fragments never look more like a jackpot.
    Neither is much larger than `molecule`, the share of the reads that one molecule has.
    """
    return rate * (early_errors / (rate + fraction) + lesions) * below(fraction, molecule)


def below(fraction: np.ndarray, ceiling: Term) -> np.ndarray:
    return np.exp(-((fraction / ceiling) ** 3))


def jackpot_rate(rate: np.ndarray, usual_rate: np.ndarray) -> np.ndarray:
    """Jackpots favour the sites with many errors, but no site is safe from them."""
    return (rate + usual_rate) / 2


def log_rarity(fraction: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """How much rarer an error rate of this size is than the tail of the sites' levels says: fraction / scale."""
    unconfirmed = strands_of_lone_reads(depth).any(axis=0)
    scale = np.where(unconfirmed, priors.READ_ERROR_SCALE, priors.CONFIRMED_ERROR_SCALE)
    return np.maximum(fraction, 0) / _blend(scale, depth)


def _blend(scale: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """The harmonic mean, by depth, of a fraction that is given for each kind of evidence."""
    return depth.sum(axis=0) / (depth / scale[:, None]).sum(axis=0)


def weigh(null: Null, alt: np.ndarray, depth: np.ndarray) -> Evidence:
    """Only the observations that stand out are worth the full likelihoods."""
    errors, doubt = predict(null, depth)
    count, fragments, mean = alt.sum(axis=0), np.maximum(depth.sum(axis=0), 1), errors.mean.sum(axis=0)
    excess, spread = errors.excess(alt, depth)
    strand, strand_z = _highest_strand(errors, alt, depth)
    some_error = -np.expm1(-mean * np.exp(doubt / 2))
    p = np.where(count < MIN_ALT_COUNT, np.where(count > 0, some_error, 1), ndtr((0.5 / fragments - excess) / spread))
    rate, log_p = mean / fragments, np.log(np.maximum(p, TINY, dtype=float))
    at = np.flatnonzero((count >= MIN_ALT_COUNT) & ((excess >= NOTABLE_Z * spread) | (strand_z >= BURST_Z)))

    null, errors, doubt, fragments = null.take(at).exact(), errors.take(at), doubt[at], fragments[at]
    alt, depth = alt[:, at].astype(float), depth[:, at].astype(float)
    log_counts, fraction, error = errors.fit_allele(alt, depth)
    plausible = 3 * rate[at] * (1 + 2 * np.sqrt(doubt))
    log_plain = log_plain_error(null, alt, depth) - log_rarity(fraction - 2 * error - plausible, depth)
    log_allele = log_counts + _log_width(fraction, error)
    log_plain = np.logaddexp(log_plain, log_allele + _log_bad_site(null, depth, fraction, rate[at]))
    log_allele -= log_plain
    log_burst = _log_burst(errors, alt, depth, strand[at], strand_z[at] > 0) - log_plain

    jackpot = jackpot_density(
        fraction, jackpot_rate(rate[at], null.usual_rate), null.early_errors, null.lesions, null.molecule
    )
    with np.errstate(divide="ignore"):
        log_artefact = np.logaddexp(np.log(jackpot), np.log(null.burst) + log_burst - log_allele)
    log_factor = -np.logaddexp(-log_allele, log_artefact)
    log_odds = log_factor + np.log(null.variant + null.germline * (fraction > priors.GERMLINE_FRACTION))

    # The tail is the count's own probability, summed as a geometric series, which doubt makes fall more slowly.
    log_ratio = log_counts - log_plain
    decay = -np.expm1(-1.5 * np.maximum(log_ratio, 1e-9) / (fraction * fragments)) / (1 + doubt)
    log_tail = -log_ratio - np.log(SQRT_2PI * error * fragments * decay)
    log_p[at] = np.minimum(np.logaddexp(log_tail, log_artefact), 0)
    return Evidence(rate, spread, log_p, at, fraction, log_allele, log_burst, log_factor, log_odds)


def log_likelihood(null: Null, alt: np.ndarray, depth: np.ndarray, vaf: np.ndarray) -> np.ndarray:
    """log P(counts | errors and a variant at `vaf`).

    Counts that stand out further may also be an artefact, or a site in the tail of its class. That chance is the same
    at every lower fraction, so that one outlier is weak evidence for a faint variant.
    """
    errors, doubt = predict(null, depth)
    errors = errors._replace(mean=errors.mean * np.exp(doubt / 2))
    result = errors.plus(depth * vaf).log_probability(alt)
    found = weigh(null, alt, depth)
    at = found.notable
    errors, alt, depth = errors.take(at), alt[:, at], depth[:, at]
    log_counts, fraction, error = errors.fit_allele(alt, depth)
    without_variant = log_counts + _log_width(fraction, error) - found.log_factor
    with np.errstate(divide="ignore"):
        beyond = without_variant + np.log(-np.expm1(np.minimum(errors.log_probability(alt) - without_variant, 0)))
    result[at] = np.logaddexp(result[at], beyond - np.maximum((vaf[at] - fraction) / error, 0) ** 2 / 2)
    return result


def _log_bad_site(null: Null, depth: np.ndarray, fraction: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """The log density of a site that errs at this fraction, and that the other samples were too shallow to show."""
    rate = jackpot_rate(rate, null.usual_rate)
    is_lone = np.array([KINDS[name].support == "lone" for name in kinds_along(depth.T)])
    largest = _blend(np.where(is_lone, priors.BAD_SITE_SCALE, priors.BAD_SITE_FAMILY_SCALE), depth)
    density = jackpot_density(fraction, rate, priors.BAD_SITE_SHARE, 0, largest)
    return np.log(density + 1e-300) - fraction * null.others_depth


def _log_width(fraction: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Laplace's method: a likelihood's integral over log fraction is its peak times this."""
    return np.log(SQRT_2PI * np.minimum(error / fraction, 1))


def strands_of_lone_reads(counts: np.ndarray) -> np.ndarray:
    """By strand and evidence: what a burst can strike. It is the sequencer's, so mates and families outvote it."""
    kinds = [KINDS[name] for name in kinds_along(counts.T)]
    return np.array([[(kind.strand, kind.support) == (strand, "lone") for kind in kinds] for strand in ("fwd", "rev")])


def _highest_strand(errors: Errors, alt: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The strand that stands out more, and its z-score; 0 if too few other fragments are there to contradict it."""
    variance, scores = errors.mean * (1 + errors.mean * (errors.own + errors.shared)), []
    for mine in strands_of_lone_reads(alt):
        z = (alt[mine] - errors.mean[mine]).sum(axis=0) / np.sqrt(variance[mine].sum(axis=0) + TINY)
        scores.append(z * (depth[mine].sum(axis=0) < (1 - MIN_OTHER_STRAND) * depth.sum(axis=0)))
    return (scores[1] > scores[0]).astype(int), np.maximum(*scores)


def _log_burst(
    errors: Errors, alt: np.ndarray, depth: np.ndarray, strand: np.ndarray, possible: np.ndarray
) -> np.ndarray:
    """Log probability of the counts with a burst on that strand, summed over its sizes."""
    result, at = np.full(len(strand), -np.inf), np.flatnonzero(possible)
    errors, struck = errors.take(at), strands_of_lone_reads(alt)[strand[at]].T
    reach = depth[:, at] * struck
    log_counts, size, error = errors.fit_allele(alt[:, at], reach)
    rate = (errors.mean * struck).sum(axis=0) / reach.sum(axis=0)
    result[at] = log_counts + _log_width(size, error) + np.log(burst_density(size, rate) + TINY)
    return result
