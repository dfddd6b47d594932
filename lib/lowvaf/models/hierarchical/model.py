"""`hierarchical` behind the interface that all methods share."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from lowvaf.models.base import MAX_QVAL, PHRED_PER_NAT, Expected, Fit, Model
from lowvaf.models.hierarchical import priors
from lowvaf.models.hierarchical.apart import pooled_errors
from lowvaf.models.hierarchical.carriers import Libraries
from lowvaf.models.hierarchical.classes import classify
from lowvaf.models.hierarchical.evidence import MIN_ALT_COUNT, Evidence, log_likelihood, weigh
from lowvaf.models.hierarchical.learning import learn_run
from lowvaf.models.hierarchical.likelihood import TINY, Errors, predict
from lowvaf.models.hierarchical.null import Null
from lowvaf.models.hierarchical.run import OBSERVATIONS_AT_ONCE, Block, RunWide, evidence_first, fit_blocks, started
from lowvaf.models.hierarchical.undamaged import undamaged
from lowvaf.models.sites import Sites

CONSPICUOUS_COUNT, CONSPICUOUS_FRACTION, CONSPICUOUS_RATIO = 10, 0.01, 10
"""So many fragments, at such a fraction and so many times its class's rate, are shown whatever the verdict."""
CLEAR_BURST = np.log(1e7)
"""So is a burst of this Bayes factor: a real allele can drop out of one strand's amplicon."""


class Hierarchical(Model):
    """qval is the Phred-scaled posterior probability that a sample does not carry the allele."""

    min_qval = 20.0
    min_samples = 1
    min_alt_count = MIN_ALT_COUNT
    withholds_by_site = True

    def learn(self, survey: Sites) -> xr.Dataset:
        return learn_run(_in_order(survey)[0])

    def fit(self, sites: Sites, learned: xr.Dataset) -> Fit:
        ordered, back = _in_order(sites)
        run, classes = RunWide.from_dataset(learned, ordered.samples), classify(sites.table)
        class_rate = run.rate[classes.change, classes.setting].T[..., None]
        parts = [_results(block, class_rate[:, block.rows]) for block in fit_blocks(run, ordered, classes)]
        arrays = {name: np.concatenate([part[name] for part in parts])[:, back] for name in parts[0]}
        return Fit(sites, **arrays)

    def fit_apart(self, sites: Sites, learned: xr.Dataset, own: np.ndarray) -> tuple[Fit, Expected]:
        run, classes = RunWide.from_dataset(learned, sites.samples), classify(sites.table)
        pool, theirs = pooled_errors(run, sites, classes), sites.of_samples(own)
        started_fit = started(run.of_samples(own), theirs, classes, Libraries.of(theirs))
        null = started_fit.null
        null.seen[:], null.expected[:] = pool.errors.seen[..., None], pool.errors.expected[..., None]
        null.level[:], null.strand_shape[:] = pool.level[:, None], pool.errors.strand_shape[:, None]
        null.dispersion[pool.is_bad] = np.maximum(null.dispersion[pool.is_bad], priors.ALIKE_SD**2)
        block = Block(slice(None), started_fit, started_fit.weigh(), np.zeros(null.level.shape, bool), 0)
        arrays = _results(block, run.rate[classes.change, classes.setting].T[..., None])
        if len(rows := np.flatnonzero(~pool.is_plain)):
            whole, expected = super().fit_apart(sites.take(rows), learned, own)
            pool.expected.mean[rows], pool.expected.clumping[rows] = expected[:2]
            for name, values in arrays.items():
                values[rows] = getattr(whole, name)
        return Fit(theirs, **arrays), pool.expected

    def score(self, null: np.ndarray, alt: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        qval, log_p = np.zeros((2, len(null)))
        for rows, terms in _fitted(null):
            found = weigh(terms, evidence_first(alt[rows]), evidence_first(depth[rows]))
            qval[rows], log_p[rows] = _qval(found), found.log_p
        return qval, log_p

    def log_likelihood(
        self, null: np.ndarray, alt: np.ndarray, depth: np.ndarray, vaf: np.ndarray | float
    ) -> np.ndarray:
        result, vaf = np.zeros(len(null)), np.broadcast_to(vaf, len(null))
        for rows, terms in _fitted(null, depth.any(axis=1)):
            result[rows] = log_likelihood(
                terms.exact(), alt[rows].T.astype(float), depth[rows].T.astype(float), vaf[rows]
            )
        return result

    def expected_errors(self, fit: Fit) -> Expected:
        """A level that is known to within a log variance v has e^(v/2) times its likeliest rate as its mean."""
        errors, doubt = predict(
            Null.of(np.moveaxis(fit.null, -1, 0)), np.moveaxis(fit.sites.depth, -1, 0).astype(np.float32)
        )
        shared = errors.shared + np.expm1(doubt) - doubt
        together = np.minimum(errors.mean.sum(axis=0) / (errors.mean + TINY), 2)
        mean = errors.mean * np.exp(doubt / 2)
        clumping = mean * (errors.own + together * shared)
        return Expected(np.moveaxis(mean, 0, -1), np.moveaxis(clumping, 0, -1), np.zeros(mean.shape[-1]))

    def undamaged(self, null: np.ndarray, site: np.ndarray, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return undamaged(null, site, column)

    def error_shares(self, null: np.ndarray, depth: np.ndarray) -> np.ndarray:
        terms = Null.of(null.T)
        errors = np.nan_to_num(Errors.at(terms, depth.T, terms.level).mean)
        return (errors / (errors.sum(axis=0) + TINY)).T


def _in_order(sites: Sites) -> tuple[Sites, np.ndarray | slice]:
    """The samples by specimen and name, so that not even rounding depends on the user's order, and the way back."""
    by_name = np.argsort(sites.samples, kind="stable")
    specimen = np.where(sites.specimen < 0, -1 - np.arange(len(by_name)), sites.specimen)[by_name]
    order = by_name[np.argsort(pd.factorize(specimen)[0], kind="stable")]
    return (sites, slice(None)) if (np.diff(order) > 0).all() else (sites.of_samples(order), np.argsort(order))


def _fitted(null: np.ndarray, wanted: ArrayLike = True) -> Iterator[tuple[np.ndarray, Null]]:
    rows = np.flatnonzero(np.logical_and(~np.isnan(null[:, 0]), wanted))
    for start in range(0, len(rows), OBSERVATIONS_AT_ONCE):
        some = rows[start : start + OBSERVATIONS_AT_ONCE]
        yield some, Null.of(evidence_first(null[some]))


def _qval(found: Evidence) -> np.ndarray:
    return found.spread_out(np.minimum(PHRED_PER_NAT * np.logaddexp(0, found.log_odds), MAX_QVAL), 0)


def _results(block: Block, class_rate: np.ndarray) -> dict[str, np.ndarray]:
    """The arrays of a Fit."""
    fit, found, null, shape = block.fit, block.found, block.fit.null, block.fit.weight.shape
    count, fragments = fit.alt.sum(axis=0), fit.depth.sum(axis=0)
    least = np.maximum(CONSPICUOUS_FRACTION * fragments, CONSPICUOUS_RATIO * (class_rate * fit.depth).sum(axis=0))
    is_burst = found.spread_out(found.log_burst, 0).reshape(shape) > CLEAR_BURST
    return {
        "qval": _qval(found).reshape(shape),
        "log_p": found.log_p.reshape(shape),
        "error_rate": np.where(fragments > 0, found.rate.reshape(shape).astype(float), np.nan),
        "dispersion": null.dispersion + null.strand_dispersion / 2,
        "inverted": np.zeros(shape, bool),
        "null": np.moveaxis(null.terms, 0, -1),
        "shared_by_all": block.shared_by_all,
        "conspicuous": (count >= np.maximum(least, CONSPICUOUS_COUNT)) | is_burst,
    }
