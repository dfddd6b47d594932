"""What is known of each observation before its own counts are looked at."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Null:
    """Views of one array, `terms`, whose last axes run over the observations. The next three are by evidence."""

    terms: np.ndarray
    rate: np.ndarray
    """The median error rate of such sites in this library."""
    seen: np.ndarray
    """The errors that the other specimens show here, discounted for dispersion."""
    expected: np.ndarray
    """Those that they would show at the median rate, discounted alike."""
    level: np.ndarray
    """The likeliest log of the site's rate over the median. The next three give its prior, and the strands'."""
    site_variance: np.ndarray
    tail_start: np.ndarray
    strand_shape: np.ndarray
    clumping: np.ndarray
    """A count's variance is mean * (1 + clumping) + mean^2 * (dispersion + strand_dispersion)."""
    dispersion: np.ndarray
    strand_dispersion: np.ndarray
    imbalance: np.ndarray
    """The squared relative spread of a real allele's fraction between kinds of evidence."""
    variant: np.ndarray
    """The prior odds of a variant against plain error, for each unit of log fraction."""
    germline: np.ndarray
    """What is added to them at a germline fraction."""
    burst: np.ndarray
    """The factor of `evidence.burst_density`."""
    early_errors: np.ndarray
    """This and the next three are the terms of `evidence.jackpot_density`."""
    lesions: np.ndarray
    molecule: np.ndarray
    usual_rate: np.ndarray

    @classmethod
    def of(cls, terms: np.ndarray) -> Self:
        by_evidence = terms[:-SINGLE_TERMS]
        return cls(terms, *np.split(by_evidence, 3), *terms[-SINGLE_TERMS:])

    @classmethod
    def zeros(cls, kinds: int, shape: tuple[int, ...]) -> Self:
        return cls.of(np.zeros((3 * kinds + SINGLE_TERMS, *shape), np.float32))

    @property
    def others_depth(self) -> np.ndarray:
        """The other specimens' fragments, discounted as `expected` is."""
        return (self.expected / self.rate).sum(axis=0)

    def take(self, index: np.ndarray) -> Self:
        """A copy of some observations or, if they are by site and sample, of some sites."""
        return self.of(self.terms.take(index, axis=1))

    def flat(self) -> Self:
        return self.of(self.terms.reshape(len(self.terms), -1))

    def exact(self) -> Self:
        """In double precision, which differences of log gamma functions need."""
        return self.of(self.terms.astype(float))


SINGLE_TERMS = len(fields(Null)) - 4
