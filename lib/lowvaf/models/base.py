"""The interface that every method shares, so that calling, power, plots and outputs are written once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import gammaln, xlogy

from lowvaf.config.model import ModelOptions
from lowvaf.evidence import kinds_along
from lowvaf.models.sites import COUNT_ARRAYS, ROLES, Sites, total

MAX_QVAL = 1000.0
PHRED_PER_NAT = 10 / np.log(10)
MIN_VARIANCE = 1e-6
"""Of a gamma factor: with less, its log gamma functions lose their precision."""
_TRAITS = ("panel_size", "stranded", "complete")


@dataclass(frozen=True)
class Fit:
    """Sites with their scores. Every array is by site and sample."""

    sites: Sites
    qval: np.ndarray
    """Phred-scaled and corrected for discovery; 0 where nothing was tested."""
    log_p: np.ndarray
    """Natural log of the p-value, or of its equivalent, with no discovery penalty; 0 where nothing was tested."""
    error_rate: np.ndarray
    """Expected share of this sample's fragments that show the allele by error; NaN where nothing was fitted."""
    dispersion: np.ndarray
    """Sigma in variance = mean + sigma * mean^2, or the method's nearest equivalent."""
    inverted: np.ndarray
    """Where the two alleles swapped roles: scores, error rate and null are then about the reference allele."""
    null: np.ndarray
    """All that `Model.score` needs to know of each observation, along a last axis; NaN where nothing was fitted."""
    shared_by_all: np.ndarray = field(default_factory=lambda: np.array(False))
    """Where every sample shows the allele alike and nothing decides whether it is error."""
    conspicuous: np.ndarray = field(default_factory=lambda: np.array(False))
    """Where the allele is so far above errors of its kind that it is a candidate, whatever its qval."""

    ARRAYS: ClassVar = ("qval", "log_p", "error_rate", "dispersion", "inverted", "null", "shared_by_all", "conspicuous")

    def __post_init__(self) -> None:
        for name in ("shared_by_all", "conspicuous"):
            object.__setattr__(self, name, np.broadcast_to(getattr(self, name), self.qval.shape))

    def take(self, rows: np.ndarray | slice) -> "Fit":
        return Fit(self.sites.take(rows), *(getattr(self, name)[rows] for name in self.ARRAYS))

    def of_samples(self, columns: np.ndarray) -> "Fit":
        return Fit(self.sites.of_samples(columns), *(getattr(self, name)[:, columns] for name in self.ARRAYS))

    def site_mean(self, values: np.ndarray) -> np.ndarray:
        """Each site's mean over its fitted samples, weighted by depth; NaN if it has none."""
        weights = np.where(np.isnan(values), 0, self.sites.depth_total)
        with np.errstate(invalid="ignore"):
            return np.nansum(values * weights, axis=1) / weights.sum(axis=1)

    @classmethod
    def concat(cls, parts: Sequence["Fit"]) -> "Fit":
        arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in cls.ARRAYS)
        return Fit(Sites.concat([part.sites for part in parts]), *arrays)

    def to_dataset(self) -> xr.Dataset:
        sites, observations = self.sites, ("site", "sample")
        variables: dict[str, tuple] = {
            name: ((*observations, "evidence"), getattr(sites, name)) for name in COUNT_ARRAYS
        }
        for name in self.ARRAYS:
            variables[name] = ((*observations, "term") if name == "null" else observations, getattr(self, name))
        labels: dict[str, tuple] = {f"site_{name}": ("site", column.to_numpy()) for name, column in sites.table.items()}
        labels |= {"sample": ("sample", sites.samples), "evidence": ("evidence", list(kinds_along(sites.alt)))}
        labels |= {name: ("sample", getattr(sites, name)) for name in ROLES}
        return xr.Dataset(variables, labels, {name: getattr(sites, name) for name in _TRAITS})

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> "Fit":
        labels = [name for name in map(str, dataset.coords) if name.startswith("site_")]
        columns = {name.removeprefix("site_"): dataset[name].to_numpy() for name in labels}
        text = {name: str for name, values in columns.items() if values.dtype.kind in "OU"}
        sites = Sites(
            pd.DataFrame(columns).astype(text),
            dataset["sample"].to_numpy().astype(object),
            **{name: dataset[name].to_numpy() for name in (*COUNT_ARRAYS, *ROLES)},  # type: ignore[arg-type]
            **{name: dataset.attrs[name] for name in _TRAITS},
        )
        return cls(sites, *(dataset[name].to_numpy() for name in cls.ARRAYS))


class Expected(NamedTuple):
    """What errors alone should give, for sums over many counts. The first two are by site, sample and evidence."""

    mean: np.ndarray
    clumping: np.ndarray
    """The variance over the mean, less 1. A spread that moves both strands at once counts twice."""
    doubt: np.ndarray
    """By sample, the relative standard error that all its means share."""


class Model(ABC):
    """A method. It keeps no state, so that any worker can fit any chunk."""

    min_qval: ClassVar[float]
    """The default threshold of a call."""
    min_samples: ClassVar[int]
    """The fewest samples that it can learn from."""
    min_alt_count: ClassVar[int]
    """A site where no sample has this many alternate fragments has qval 0, so a run need not fit it."""
    withholds_by_site: ClassVar[bool] = False
    """Whether `fit` heeds `Sites.withheld`."""

    def __init__(self, options: ModelOptions) -> None:
        self.options = options

    def learn(self, survey: Sites) -> xr.Dataset:
        """What holds run-wide, from every site of a bounded sample of the positions."""
        return xr.Dataset()

    @abstractmethod
    def fit(self, sites: Sites, learned: xr.Dataset) -> Fit:
        """Fit and score each site. A site's result depends on neither the other sites nor the order of samples."""

    @abstractmethod
    def score(self, null: np.ndarray, alt: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The qval and log_p that these counts would get in place of the observed ones.

        Each row is one observation: its row of `Fit.null`, and whole-number counts by evidence. A null of NaN scores 0.
        Power, detection limits and the contours of plots all come from here.
        """

    @abstractmethod
    def log_likelihood(
        self, null: np.ndarray, alt: np.ndarray, depth: np.ndarray, vaf: np.ndarray | float
    ) -> np.ndarray:
        """log P(counts | errors and a variant at `vaf`), with rows as in `score`. A null of NaN gives 0."""

    def fit_apart(self, sites: Sites, learned: xr.Dataset, own: np.ndarray) -> tuple[Fit, Expected]:
        """The fit of the `own` samples, by index, and the errors of all. A method may spare itself the others' fit."""
        fit = self.fit(sites, learned)
        return fit.of_samples(own), self.expected_errors(fit)

    def expected_errors(self, fit: Fit) -> Expected:
        """NaN where nothing was fitted."""
        depth, rate = fit.sites.depth, np.where(fit.inverted, np.nan, fit.error_rate)
        shares = self.error_shares(fit.null.reshape(-1, fit.null.shape[-1]), depth.reshape(-1, depth.shape[-1]))
        mean = shares.reshape(depth.shape) * (rate * fit.sites.depth_total)[..., None]
        return Expected(mean, 2 * fit.dispersion[..., None] * mean, np.zeros(depth.shape[1]))

    def undamaged(self, null: np.ndarray, site: np.ndarray, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Some observations' rows of a whole `Fit.null`, were their libraries clean, and which of them that changes.

        A method that takes all libraries for alike has nothing to undo.
        """
        return null[site, column], np.zeros(len(site), bool)

    def error_shares(self, null: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """How each observation's expected errors split by evidence: observation, evidence. Rows sum to 1."""
        return depth / np.maximum(depth.sum(axis=1, keepdims=True), 1)


def log_negative_binomial(count: np.ndarray, mean: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
    """The log probability of a Poisson count whose mean has a gamma factor of this variance."""
    shape = 1 / (variance + MIN_VARIANCE)
    ways = gammaln(shape + count) - gammaln(shape) - gammaln(count + 1)
    return ways + xlogy(count, mean / shape) - (shape + count) * np.log1p(mean / shape)


def log_summed_counts(
    alt: np.ndarray, depth: np.ndarray, rate: np.ndarray, sigma: np.ndarray, vaf: np.ndarray | float
) -> np.ndarray:
    """`Model.log_likelihood` for a method that sums the kinds of evidence.

    The count is negative binomial, with mean (rate + vaf) * depth and variance mean + sigma * (rate * depth)^2.
    """
    fraction = rate + vaf
    log_probability = log_negative_binomial(total(alt), fraction * total(depth), sigma * (rate / fraction) ** 2)
    return np.where(np.isnan(rate), 0, log_probability)
