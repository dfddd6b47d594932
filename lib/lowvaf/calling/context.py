"""What calling needs to know of a run, beside the Fit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lowvaf.config.calling import CallingOptions
from lowvaf.inputs.reference import Genome
from lowvaf.inputs.tracks import Track
from lowvaf.models.base import Fit, Model
from lowvaf.models.sites import total
from lowvaf.traits.reads import Reads

KNOWN_LOG_P = float(np.log(0.01))
"""An allele that was asked about beforehand, as a known variant or in a replicate, is shown if p is under 0.01."""


def is_detected(qval: np.ndarray, log_p: np.ndarray, alt_count: np.ndarray, min_qval: float) -> np.ndarray:
    """Whether these scores show an allele that was asked about beforehand, with no penalty for discovery."""
    return ((log_p < KNOWN_LOG_P) | (qval >= min_qval)) & (alt_count > 0)


@dataclass(frozen=True)
class CallingContext:
    model: Model
    samples: pd.DataFrame
    """The sample sheet."""
    options: CallingOptions
    known: pd.DataFrame | None = None
    """Variants to report in every sample: chrom, pos, ref, alt and name."""
    tracked: pd.DataFrame | None = None
    """The patients' lists: chrom, pos, ref, alt and patient."""
    failed: tuple[str, ...] = ()
    """Libraries that are nowhere deep enough. They rule nothing out."""
    overloaded: tuple[str, ...] = ()
    """Libraries with an implausible load of calls."""
    contamination: pd.DataFrame | None = None
    """The contaminated samples, as `patients.contamination` gives them."""
    genome: Genome | None = None
    """The sequence around the sites, as far as it is known."""
    reads: Reads | None = None
    """None if the input is counts."""
    blocklist: Track | None = None
    scores_only: bool = False
    """Whether a VCF that was the input is to be written back. Every site's scores are then kept."""

    @property
    def min_qval(self) -> float:
        return self.model.min_qval if self.options.min_qval is None else self.options.min_qval

    def sheet_of(self, fit: Fit) -> pd.DataFrame:
        """The rows of the sample sheet that stand for the columns of a fit."""
        return self.samples.loc[fit.sites.samples]


def is_shown(fit: Fit, context: CallingContext, site: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Whether the allele is detected in each of some observations."""
    alt_count = total(fit.sites.alt[site, column])
    return is_detected(fit.qval[site, column], fit.log_p[site, column], alt_count, context.min_qval)
