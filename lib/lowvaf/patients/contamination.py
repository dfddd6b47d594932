"""How much of a sample is another person's DNA, and whose.

Where a sample is homozygous, a share c of DNA from a person with d copies of the other allele gives that allele in

    depth * (error rate + c * d / 2)

fragments. Faint somatic variants look the same one by one. So a source must be provably another person, and nearly
every allele that it would bring must be there, all at one c.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import gammaln, pdtr, pdtrc

from lowvaf.calling.inherited import FOREIGN_RATIO, LEAST_P
from lowvaf.inputs.sheet import people_of
from lowvaf.patients.identity import MAX_FOREIGN_VAF, Genotypes

SHARES = np.r_[0, np.geomspace(1e-4, 0.5, 24)]
HALF_CHI_SQUARED_95 = 1.92
MAX_MINOR_VAF = 0.25
"""A site with less of its rarer allele may be a contaminated homozygote."""
ERROR_SHAPE, FOREIGN_SHAPE = 2.0, 50.0
"""Of the gamma factors of a site's errors, which are known only roughly, and of its foreign fragments."""
STRAY_CHANCE = 1e-3
"""That a site holds something else, such as a somatic variant, at a fraction that is even on a log scale."""
SITE_EVIDENCE, MISSING_PENALTY, MIN_EVIDENCE = 5.0, 10.0, 16.0
"""Log likelihood ratios: the most that a site counts, the cost of an absent allele, and what a verdict needs."""
TOLERANCE = 2.0
MIN_SITES = 4
MIN_OUTSIDE_SITES = 8
"""Any pattern of alleles fits someone outside the run, so that verdict needs more of them."""
SOURCES_TRIED = 3
MIN_SURELY_INHERITED, UNRELATED_LACKING_SHARE, TRACE = 2, 0.75, 0.005
MOST_NOISE, NOISE_MARGIN = 8, 1.3
"""A library may have so many times the errors of the others. If its errors are known, it has at most this margin."""


@dataclass(frozen=True)
class Homozygous:
    """One sample's sites that may be homozygous. `count` is of the allele that it should lack."""

    rows: np.ndarray
    is_alt: np.ndarray
    count: np.ndarray
    depth: np.ndarray
    errors: np.ndarray

    def take(self, chosen: np.ndarray) -> Self:
        return type(self)(*(values[chosen] for values in vars(self).values()))

    def log_likelihood(self, dose: np.ndarray | float, shares: np.ndarray | float) -> np.ndarray:
        """By share and site: a negative binomial, or a stray. `dose` is the allele's fraction in the source."""
        foreign = np.outer(shares, dose * self.depth)
        mean, count = self.errors + foreign, self.count
        shape = mean**2 / (self.errors**2 / ERROR_SHAPE + foreign**2 / FOREIGN_SHAPE)
        plain = gammaln(count + shape) - gammaln(shape) - gammaln(count + 1)
        plain += count * np.log(mean / (mean + shape)) - shape * np.log1p(mean / shape)
        return np.logaddexp(plain, np.log(STRAY_CHANCE / (count + 1) / np.log(self.depth)))

    @property
    def stands_out(self) -> np.ndarray:
        return (self.count > 0) & (pdtrc(self.count - 1, 2 * self.errors) < 0.05)


class Estimate(NamedTuple):
    contamination: float
    contamination_low: float
    contamination_high: float
    sites: int
    by_site: pd.Series
    """The log likelihood at the estimate, by row of the genotypes."""
    evidence: float = 0.0
    source: str = ""
    alleles: dict[tuple, float] | None = None
    """Of a source outside the run: the alternate alleles that it seems to have, each with its fraction there."""


def contamination_table(genotypes: Genotypes, sheet: pd.DataFrame, noise: np.ndarray | float = np.nan) -> pd.DataFrame:
    """By sample: `status`, the share with its 95% interval, the `source`, and the `sites` that the share rests on.

    `noise` is each library's errors over the run's, in its worst substitution over the whole target; NaN if unknown.
    """
    person, is_mixture = people_of(sheet), sheet["mixture"].to_numpy()
    most_noise = np.fmin(NOISE_MARGIN * np.maximum(noise, np.ones(len(sheet))), MOST_NOISE)

    def estimated(columns: np.ndarray, clean: np.ndarray) -> dict[int, Estimate]:
        rates = _error_rates(genotypes, clean & ~is_mixture)
        return {
            column: _best_estimate(genotypes, column, rates[..., column], person, most_noise[column])
            for column in np.flatnonzero(columns).tolist()
        }

    estimates = estimated(*np.ones((2, len(sheet)), bool))
    # Faint mixtures pass for errors in each other, so the suspects are estimated again from the rest alone.
    suspected = np.array([estimate.evidence >= MIN_EVIDENCE / 4 for estimate in estimates.values()])
    table = pd.DataFrame(list((estimates | estimated(suspected, ~suspected)).values()), sheet.index)
    statuses = {
        "mixture": is_mixture,
        "contaminated": table["evidence"] >= MIN_EVIDENCE,
        "not_detected": table["contamination"].notna(),
    }
    status = np.select(list(statuses.values()), list(statuses), "too_few_sites")
    return table.drop(columns=["evidence", "by_site"]).assign(status=status)


def _best_estimate(
    genotypes: Genotypes, column: int, rates: np.ndarray, person: np.ndarray, most_noise: float
) -> Estimate:
    own = _homozygous(genotypes, column, rates)
    strangers = np.flatnonzero(genotypes.has_own_alleles[column] & (person != person[column]))
    named = [_from(genotypes, own, column, source) for source in _likeliest(genotypes, own, strangers)]
    outside = _from_outside(genotypes, own, strangers, person, column, most_noise)
    # Any two people share many alleles, so a source must also fit about as well as an unknown person does.
    fitting = [
        estimate
        for estimate in named
        if estimate.evidence >= MIN_EVIDENCE and (estimate.by_site - outside.by_site).sum() > -TOLERANCE
    ]
    return max(fitting, key=lambda estimate: estimate.evidence, default=outside)


def _error_rates(genotypes: Genotypes, clean: np.ndarray) -> np.ndarray:
    """By the allele that homozygotes lack (alternate, reference), site and sample: its rate in the other `clean` ones.

    Samples far above the site's median stay out, and the site borrows one error's worth from the typical site.
    """
    depth, rates = genotypes.depth, []
    for copies, count in ((0, genotypes.alt), (2, depth - genotypes.alt)):
        members = (genotypes.copies == copies) & clean
        median = np.ma.median(np.ma.array(count / np.maximum(depth, 1), mask=~members), axis=1).filled(0)
        members &= (count <= 3 * median[:, None] * depth + 3) & (members.sum(axis=1, keepdims=True) >= 3)
        rates.append((count * members, depth * members))
    errors, pooled = np.array(rates).swapaxes(0, 1)
    typical = (errors.sum() + 1) / (pooled.sum() + 5000)
    errors, pooled = (values.sum(axis=2, keepdims=True) - values for values in (errors, pooled))
    return (errors + 1) / (pooled + 1 / typical)


def _homozygous(genotypes: Genotypes, column: int, rates: np.ndarray) -> Homozygous:
    rows = np.flatnonzero(np.abs(genotypes.vaf[:, column] - 0.5) > 0.5 - MAX_MINOR_VAF)
    alt, depth, is_alt = genotypes.alt[rows, column], genotypes.depth[rows, column], genotypes.vaf[rows, column] > 0.5
    return Homozygous(rows, is_alt, np.where(is_alt, depth - alt, alt), depth, depth * rates[is_alt.astype(int), rows])


def _doses(genotypes: Genotypes, own: Homozygous, columns: np.ndarray) -> np.ndarray:
    """By site and other sample: its fraction of the allele that this one should lack; NaN if it has no genotype."""
    copies = genotypes.copies[np.ix_(own.rows, columns)]
    return np.where(copies < 0, np.nan, np.where(own.is_alt[:, None], 2 - copies, copies) / 2)


def _likeliest(genotypes: Genotypes, own: Homozygous, strangers: np.ndarray) -> np.ndarray:
    """The few sources whose alleles best match those that stand out. Names break ties, so order does not matter."""
    if own.stands_out.sum() < MIN_SITES:
        return strangers[:0]
    matches = np.where(own.stands_out, 1, -1) @ (_doses(genotypes, own, strangers) > 0)
    return strangers[np.lexsort((genotypes.samples[strangers].astype(str), -matches))[:SOURCES_TRIED]]


def _from(genotypes: Genotypes, own: Homozygous, column: int, source: int) -> Estimate:
    dose = _doses(genotypes, own, np.array([source]))[:, 0]
    # A library with many errors shows them at the sites where the source has nothing to give, too.
    blank = own.take((dose == 0) & (own.count < 10 * own.errors + 3))
    noise = max((blank.count.sum() + 5) / (blank.errors.sum() + 5), 1)
    own, dose = replace(own, errors=noise * own.errors).take(dose >= 0), dose[dose >= 0]
    estimate = _peak(own, partial(own.log_likelihood, dose))
    expected = own.errors + estimate.contamination * dose * own.depth
    missing = (dose > 0) & (pdtr(own.count, expected / FOREIGN_RATIO) < LEAST_P)
    support = np.clip(estimate.by_site.to_numpy() - own.log_likelihood(dose, 0)[0], -SITE_EVIDENCE, SITE_EVIDENCE)
    evidence = support[~missing].sum() - MISSING_PENALTY * missing.sum()
    evidence *= _is_stranger(genotypes, own.take(support > 0), column, source)
    return estimate._replace(evidence=evidence, source=genotypes.samples[source], sites=(dose > 0).sum())


def _is_stranger(genotypes: Genotypes, brought: Homozygous, column: int, source: int) -> bool:
    """A pure tumour has lost some of its patient's alleles, and its mutations lie at 50% and 100%. Beside that
    patient's plasma it can thus pass for another person. But it brings no reference allele, and none that a third
    person has; and it has seldom lost nearly all alleles, without a trace."""
    third = genotypes.differ[source] & genotypes.differ[column]
    inherited = brought.is_alt | (genotypes.copies[brought.rows][:, third] > 0).any(axis=1)
    lost = (genotypes.copies[:, column] > 0) & (genotypes.copies[:, source] == 0)
    shares_few = genotypes.lacking_share[column, source] >= UNRELATED_LACKING_SHARE
    return inherited.sum() >= MIN_SURELY_INHERITED or (shares_few and np.median(genotypes.vaf[lost, source]) < TRACE)


def _from_outside(
    genotypes: Genotypes, own: Homozygous, strangers: np.ndarray, person: np.ndarray, column: int, most_noise: float
) -> Estimate:
    """The source's genotypes are summed out, at the run's allele frequencies, over the alleles that two people have.

    Where another sample of this person is heterozygous, the allele is its own, and a tumour has nearly lost it.
    """
    # A person's most heterozygous sample stands for them, since a tumour loses alleles. Names break ties.
    heterozygous = genotypes.joint[1, 1].diagonal()[strangers]
    strangers = strangers[np.lexsort((genotypes.samples[strangers].astype(str), -heterozygous))]
    people = strangers[np.unique(person[strangers], return_index=True)[1]]
    doses = _doses(genotypes, own, people)
    inherited = (genotypes.copies[own.rows][:, person == person[column]] == 1).any(axis=1)
    usable = ((doses > 0).sum(axis=1) >= 2) & ~inherited & (own.count <= MAX_FOREIGN_VAF * own.depth)
    own, doses = own.take(usable), doses[usable]
    if len(own.rows) < MIN_OUTSIDE_SITES:
        return Estimate(np.nan, np.nan, np.nan, len(own.rows), pd.Series())
    frequency = (2 * np.nansum(doses, axis=1) + 1) / (2 * np.isfinite(doses).sum(axis=1) + 2)
    log_priors = np.log([(1 - frequency) ** 2, 2 * frequency * (1 - frequency), frequency**2])
    without = own.log_likelihood(0, 0)

    def by_genotype(shares: np.ndarray | float) -> np.ndarray:
        terms = np.broadcast_arrays(without, own.log_likelihood(0.5, shares), own.log_likelihood(1, shares))
        return np.array(terms) + log_priors[:, None]

    estimate = _peak(own, lambda shares: np.logaddexp.reduce(by_genotype(shares)))
    dose = by_genotype(estimate.contamination)[:, 0].argmax(axis=0) / 2
    shown = (dose > 0) & own.stands_out
    noisy = (replace(own, errors=more * own.errors).log_likelihood(0, 0)[0] for more in np.geomspace(1, most_noise, 4))
    support = np.minimum(estimate.by_site.to_numpy() - max(noisy, key=np.sum), SITE_EVIDENCE)
    evidence = support.sum() * (shown.sum() >= MIN_OUTSIDE_SITES)
    brought = shown & ~own.is_alt
    keys = genotypes.table.iloc[own.rows[brought]].itertuples(index=False, name=None)
    return estimate._replace(evidence=evidence, alleles=dict(zip(keys, dose[brought], strict=True)))


def _peak(own: Homozygous, log_likelihood: Callable[[np.ndarray], np.ndarray]) -> Estimate:
    """The likeliest share, with the 95% interval of the likelihood ratio: among SHARES, and then within that."""
    shares = SHARES
    for _ in range(2):
        tried, by_site = shares, log_likelihood(shares)
        total = by_site.sum(axis=1)
        inside = np.flatnonzero(total >= total.max() - HALF_CHI_SQUARED_95)
        low, high = tried[np.clip(inside[[0, -1]] + [-1, 1], 0, len(tried) - 1)]
        shares = np.linspace(low, high, 40)
    best = total.argmax()
    return Estimate(tried[best], low, high, len(own.rows), pd.Series(by_site[best], own.rows))
