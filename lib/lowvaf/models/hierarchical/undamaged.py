"""What an observation's null would be, had its library no more of this change than a clean one."""

import numpy as np

from lowvaf.models.hierarchical import priors
from lowvaf.models.hierarchical.evidence import strands_of_lone_reads
from lowvaf.models.hierarchical.null import Null

CLEAN_QUANTILE = 0.25
DAMAGED_RATIO = 3
OF_THE_LIBRARY = (
    "rate",
    "clumping",
    "dispersion",
    "strand_dispersion",
    "early_errors",
    "lesions",
    "molecule",
    "usual_rate",
)


def undamaged(null: np.ndarray, site: np.ndarray, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """See `Model.undamaged`. What the other samples say of the site stays, so a site that is noisy in all still is."""
    rates = Null.of(np.moveaxis(null, -1, 0)).rate.sum(axis=0)
    fitted = (~np.isnan(rates)).sum(axis=1)
    cleaner = np.argsort(rates, axis=1)[np.arange(len(rates)), (CLEAN_QUANTILE * (fitted - 1)).astype(int)]
    own, clean = Null.of(null[site, column].T), Null.of(null[site, cleaner[site]].T)
    is_one_read = strands_of_lone_reads(own.rate).any(axis=0)
    usual = np.where(is_one_read, priors.CLEAN_READ_RATE, priors.CLEAN_CONFIRMED_RATE)[:, None]
    # All of a run's libraries may be damaged, as in a batch of fixed tissue.
    np.minimum(clean.rate, usual, out=clean.rate)
    np.minimum(clean.usual_rate, priors.CLEAN_READ_RATE, out=clean.usual_rate)
    is_damaged = own.rate.sum(axis=0) >= DAMAGED_RATIO * clean.rate.sum(axis=0)
    for name in OF_THE_LIBRARY:
        np.copyto(getattr(own, name), getattr(clean, name), where=is_damaged)
    return own.terms.T, is_damaged
