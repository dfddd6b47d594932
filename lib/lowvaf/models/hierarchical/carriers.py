"""The prior odds that a library carries a variant, given what the site's other libraries show."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lowvaf.models.hierarchical import priors
from lowvaf.models.hierarchical.likelihood import TINY
from lowvaf.models.sites import Sites

MAX_LOG_FACTOR = 50.0
"""No library is surer than this to be a carrier."""


@dataclass(frozen=True)
class Libraries:
    """The roles of a run's libraries, which are in an order that keeps those of a specimen together."""

    control: np.ndarray
    background: np.ndarray
    specimen: np.ndarray
    """Numbered from 0 up."""

    @classmethod
    def of(cls, sites: Sites) -> Self:
        opens = (sites.specimen < 0) | (np.diff(sites.specimen, prepend=-1) != 0)
        return cls(sites.control, sites.background, np.cumsum(opens) - 1)

    @property
    def has_replicates(self) -> bool:
        return bool((np.diff(self.specimen) == 0).any())

    @property
    def share_of_specimen(self) -> np.ndarray:
        return 1 / np.bincount(self.specimen)[self.specimen]

    def of_own_specimen(self, values: np.ndarray) -> np.ndarray:
        """For each library, along the last axis, the sum over its specimen."""
        if not self.has_replicates:
            return values
        starts = np.flatnonzero(np.diff(self.specimen, prepend=-1))
        return np.add.reduceat(values, starts, axis=-1)[..., self.specimen]

    def of_other_specimens(self, values: np.ndarray) -> np.ndarray:
        return values.sum(axis=-1, keepdims=True) - self.of_own_specimen(values)


def shares_and_chances(private: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By share and site: the shares of carriers, the first being that of private variants, and their prior chances."""
    shares = np.tile(np.append(0, priors.CARRIER_SHARES)[:, None], len(private))
    shares[0] = private[:, 0] * priors.LOG_SPAN
    return shares, np.vstack([np.ones(len(private)), np.outer(priors.RECURRENCE, private[:, 1] * priors.LOG_SPAN)])


def variant_odds(
    private: np.ndarray, log_factor: np.ndarray, spread: np.ndarray, counted: np.ndarray, libraries: Libraries
) -> np.ndarray:
    """By site and sample, for each unit of log fraction. Only the `counted` libraries tell of other specimens.

    With B_j the Bayes factor of library j being a carrier, the share p of carriers has the posterior

        P(p | the other specimens)  ~  P(p) * prod_j (1 - p + p * B_j),

    and the odds are its mean over 1 less its mean. B_j allows for carriers too faint for the library to show.
    """
    log_factor = np.minimum(log_factor, MAX_LOG_FACTOR)
    too_faint = np.clip(1 + np.log(spread) / priors.LOG_SPAN, 0, 1)
    factor = np.exp(log_factor) / priors.LOG_SPAN + too_faint
    shares, chances = shares_and_chances(private)
    shares, weight = shares[..., None], counted * ~libraries.control * libraries.share_of_specimen
    log_posterior = np.log(chances)[..., None] + libraries.of_other_specimens(weight * np.log1p(shares * (factor - 1)))
    posterior = np.exp(log_posterior - log_posterior.max(axis=0))
    odds = (posterior * shares).sum(axis=0) / (posterior * (1 - shares)).sum(axis=0) / priors.LOG_SPAN
    return np.where(libraries.control, priors.CONTROL_FACTOR * private[:, :1], odds)


def log_support_of_replicates(
    log_factor: np.ndarray, fraction: np.ndarray, others_depth: np.ndarray, libraries: Libraries
) -> np.ndarray:
    """The log Bayes factor of the specimen's other libraries having a variant at about this one's fraction.

    A bad site would raise them all, so they count for no more than the other specimens' evidence against one, which is
    the fraction times their depth. Nor do they count against a call: a filter says that, by name.
    """
    support, log_fraction = np.clip(log_factor, 0, MAX_LOG_FACTOR), np.log(fraction + TINY)
    total, moment = (libraries.of_own_specimen(own) - own for own in (support, support * log_fraction))
    gap = log_fraction - moment / (total + TINY)
    return np.clip(total - (gap / priors.REPLICATE_SD) ** 2 / 2, 0, np.minimum(fraction * others_depth, MAX_LOG_FACTOR))
