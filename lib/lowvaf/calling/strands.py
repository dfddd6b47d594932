"""Strand bias: SOR as GATK defines it, RVSB, and Fisher's exact test."""

import math

import numpy as np

from lowvaf.calling.context import CallingContext
from lowvaf.compiled import inline_kernel, kernel
from lowvaf.counts import length_change
from lowvaf.evidence import kinds_along, sum_by_strand
from lowvaf.models.base import MAX_QVAL, PHRED_PER_NAT, Fit
from lowvaf.models.tails import beta_binomial_tail

TIE = 1e-7
"""Tables whose log probabilities differ by less are equally likely."""
OTHER_STRAND_LOG_P = math.log(0.001)
"""The other strand is asked about one allele, so it pays no penalty for discovery."""
STRAY_SHARE = 0.02
"""A strand with less of the depth than this is not covered: its few reads may all be copies of a primer dimer."""
LONGEST_MISREAD_INDEL = 2
"""A sequencer does not misread a longer indel. One falls unevenly because reads that end near it cannot show it."""


def by_strand(by_evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Forward and reverse counts. A fragment whose mates agree stands on each strand, as does a duplex."""
    fwd, rev, both = np.moveaxis(sum_by_strand(by_evidence.astype(np.float64), kinds_along(by_evidence)), -1, 0)
    return fwd + both, rev + both


def strand_bias(alt: np.ndarray, ref: np.ndarray, depth: np.ndarray) -> dict[str, np.ndarray]:
    """`sor`, `rvsb` and `fs` of counts by evidence; NaN with no alternate fragment or with one strand only."""
    defined = np.logical_and(*(count > 0 for count in by_strand(depth))) & (np.add(*by_strand(alt)) > 0)
    (alt_f, alt_r), (ref_f, ref_r), (depth_f, depth_r) = (by_strand(counts[defined]) for counts in (alt, ref, depth))
    alt_ratio, ref_ratio = np.log((alt_f + 1) / (alt_r + 1)), np.log((ref_f + 1) / (ref_r + 1))
    values = {
        "sor": np.log(2 * np.cosh(ref_ratio - alt_ratio)) - np.abs(ref_ratio) + np.abs(alt_ratio),
        "rvsb": np.maximum(alt_f * depth_r, alt_r * depth_f) / (alt_f * depth_r + alt_r * depth_f),
        "fs": np.minimum(fisher_phred(alt_f, alt_r, ref_f, ref_r), MAX_QVAL),
    }
    statistics = {name: np.full(defined.shape, np.nan) for name in values}
    for name, value in values.items():
        statistics[name][defined] = value
    return statistics


def rests_on_one_strand(fit: Fit, context: CallingContext, site: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Whether misreading on one strand could explain each observation.

    It could not if the other strand, where the allele is rarer, shows it on its own, or is not covered.
    """
    alt, depth = fit.sites.alt[site, column], fit.sites.depth[site, column]
    (alt_f, alt_r), (depth_f, depth_r) = by_strand(alt), by_strand(depth)
    forward_is_rarer = alt_f * depth_r < alt_r * depth_f
    kept = np.where(forward_is_rarer[:, None], *by_strand(np.eye(alt.shape[1]))) > 0
    qval, log_p = context.model.score(fit.null[site, column], alt * kept, depth * kept)
    covered = np.where(forward_is_rarer, depth_f, depth_r) >= STRAY_SHARE * (depth_f + depth_r)
    misreadable = np.abs(length_change(fit.sites.table))[site] <= LONGEST_MISREAD_INDEL
    return covered & misreadable & (qval < context.min_qval) & (log_p >= OTHER_STRAND_LOG_P)


def fisher_phred(alt_f: np.ndarray, alt_r: np.ndarray, ref_f: np.ndarray, ref_r: np.ndarray) -> np.ndarray:
    """Two-sided Fisher's exact test of each table, Phred-scaled: all tables no likelier than the observed one."""
    _fisher_phred(alt_f, alt_r, ref_f, ref_r, phred := np.empty(len(alt_f)))
    return phred


@inline_kernel
def _fisher_phred(
    alt_f: np.ndarray, alt_r: np.ndarray, ref_f: np.ndarray, ref_r: np.ndarray, phred: np.ndarray
) -> None:
    for i in range(len(alt_f)):
        alt, fwd, rev = alt_f[i] + alt_r[i], alt_f[i] + ref_f[i], alt_r[i] + ref_r[i]
        k = alt_f[i]
        if k * (fwd + rev) < alt * fwd:
            k, fwd, rev = alt_r[i], rev, fwd
        # The observed count k is now at or above its mean. Bisection finds where the lower tail begins.
        observed = _log_weight(k, alt, fwd, rev)
        least = max(0.0, alt - rev)
        low, high = least, min(k, (alt + 1) * (fwd + 1) // (fwd + rev + 2) + 1)
        while low < high:
            middle = (low + high) // 2
            if _log_weight(middle, alt, fwd, rev) <= observed + TIE:
                low = middle + 1
            else:
                high = middle
        log_p = beta_binomial_tail(k, alt, fwd - k, fwd + rev - alt - 1)
        if low > least:
            mirrored = alt - low + 1
            log_p += math.log1p(
                math.exp(beta_binomial_tail(mirrored, alt, rev - mirrored, fwd + rev - alt - 1) - log_p)
            )
        phred[i] = max(0.0, -PHRED_PER_NAT * log_p)


@kernel
def _log_weight(k: float, alt: float, fwd: float, rev: float) -> float:
    """The log probability, but for a constant, that k of `alt` fragments drawn from `fwd` and `rev` are forward."""
    return -math.lgamma(k + 1) - math.lgamma(fwd - k + 1) - math.lgamma(alt - k + 1) - math.lgamma(rev - alt + k + 1)
