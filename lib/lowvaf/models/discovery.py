"""From p-values to qvals: Benjamini and Hochberg's correction across the samples of a site."""

import numpy as np

from lowvaf.models.base import MAX_QVAL, PHRED_PER_NAT


def phred(log_q: np.ndarray) -> np.ndarray:
    return np.clip(0.0 - PHRED_PER_NAT * log_q, 0, MAX_QVAL)


def benjamini_hochberg(log_p: np.ndarray, tests: np.ndarray | int) -> np.ndarray:
    """The logs of the adjusted p-values of each row. Observations beyond a row's number of `tests` must hold 0.

    >>> np.exp(benjamini_hochberg(np.log([[0.04, 0.01, 0.03]]), 3)).round(3)
    array([[0.04, 0.03, 0.04]])
    """
    order = np.argsort(log_p, axis=1)
    ranked = np.take_along_axis(log_p, order, axis=1)
    rank = np.arange(1, log_p.shape[1] + 1)
    ranked += np.maximum(np.log(np.maximum(tests, 1)) - np.log(rank), 0)
    adjusted = np.empty_like(ranked)
    np.put_along_axis(adjusted, order, np.minimum.accumulate(ranked[:, ::-1], axis=1)[:, ::-1], axis=1)
    return np.minimum(adjusted, 0)


def corrected(log_p: np.ndarray, tested: np.ndarray, min_qval: float) -> tuple[np.ndarray, list[np.ndarray]]:
    """The qvals by site and sample, and the three arrays that `rescored` needs to know of each observation."""
    tests = np.maximum(tested.sum(axis=1, keepdims=True), 1)
    qval = phred(benjamini_hochberg(log_p, tests))
    called = qval >= min_qval
    rank_if_called = called.sum(axis=1, keepdims=True) + ~called
    return qval, [np.maximum(np.log(tests / rank_if_called), 0), log_p, qval]


def rescored(log_p: np.ndarray, correction: np.ndarray) -> np.ndarray:
    """The qval of a new p-value in one observation, the site's other samples staying as they are.

    It is ranked just behind the other calls, which is where the threshold is decided. The correction is monotonic,
    so the observed qval bounds the new one, and equals it for the observed counts.
    """
    log_penalty, observed_log_p, observed_qval = correction.T
    least = np.where(log_p <= observed_log_p, observed_qval, 0)
    most = np.where(log_p >= observed_log_p, observed_qval, MAX_QVAL)
    return np.nan_to_num(np.clip(phred(log_p + log_penalty), least, most))
