"""What holds run-wide, and the fit of any sites under it."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from lowvaf.evidence import kinds_along
from lowvaf.models.hierarchical import priors
from lowvaf.models.hierarchical.carriers import Libraries
from lowvaf.models.hierarchical.classes import CHANGES, DISPERSION_CLASSES, KINDS, LIBRARY_CLASSES, Classes
from lowvaf.models.hierarchical.evidence import Evidence
from lowvaf.models.hierarchical.likelihood import TINY
from lowvaf.models.hierarchical.null import Null
from lowvaf.models.hierarchical.shared import judge_shared
from lowvaf.models.hierarchical.site_fit import SiteFit
from lowvaf.models.sites import Sites

OBSERVATIONS_AT_ONCE = 40_000
"""Few enough for their arrays to stay in the processor's cache."""
SITE_PRIOR = ("site_variance", "tail_start", "strand_shape")
DISPERSIONS = ("clumping", "dispersion", "strand_dispersion")
JACKPOTS = ("early_errors", "lesions", "molecule")
DIMENSIONS = {
    "rate": ("change", "setting", "evidence"),
    "library": ("library_class", "sample", "evidence"),
    **dict.fromkeys(("variant", "assumed_variant"), ("change", "setting")),
    **dict.fromkeys(SITE_PRIOR, ("kind",)),
    **dict.fromkeys(DISPERSIONS, ("dispersion_class", "sample")),
    **dict.fromkeys((*JACKPOTS, "burst", "usual_rate", "errors_seen"), ("sample",)),
}
LABELS = {"kind": KINDS, "change": CHANGES, "library_class": LIBRARY_CLASSES, "dispersion_class": DISPERSION_CLASSES}


@dataclass
class RunWide:
    """Arrays along DIMENSIONS. `Null` says what each of the terms from `site_variance` on means."""

    rate: np.ndarray
    """The median error rate of such sites."""
    library: np.ndarray
    """Each library's errors relative to the run's."""
    variant: np.ndarray
    """The prior density of a variant that no other specimen has."""
    assumed_variant: np.ndarray
    """The same before any was counted. Recurrent variants follow this one, which noise cannot raise."""
    site_variance: np.ndarray
    tail_start: np.ndarray
    strand_shape: np.ndarray
    clumping: np.ndarray
    dispersion: np.ndarray
    strand_dispersion: np.ndarray
    burst: np.ndarray
    early_errors: np.ndarray
    lesions: np.ndarray
    molecule: np.ndarray
    usual_rate: np.ndarray
    errors_seen: np.ndarray
    """Those that each library's factors were learnt from, discounted for dispersion."""

    def to_dataset(self, samples: np.ndarray) -> xr.Dataset:
        variables = {name: (DIMENSIONS[name], values) for name, values in vars(self).items()}
        labels = {name: list(labels) for name, labels in (LABELS | {"evidence": kinds_along(self.rate)}).items()}
        return xr.Dataset(variables, labels | {"sample": samples})

    @classmethod
    def from_dataset(cls, learned: xr.Dataset, samples: np.ndarray) -> Self:
        if not np.array_equal(learned["sample"], samples):
            learned = learned.sel(sample=samples)
        return cls(**{field.name: learned[field.name].to_numpy() for field in fields(cls)})

    def of_samples(self, columns: np.ndarray) -> Self:
        by_sample = (name for name, dimensions in DIMENSIONS.items() if "sample" in dimensions)
        taken = {name: getattr(self, name).take(columns, DIMENSIONS[name].index("sample")) for name in by_sample}
        return replace(self, **taken)

    def null_of(self, classes: Classes) -> Null:
        """By site and sample, as if no other sample had been seen."""
        null = Null.zeros(self.rate.shape[-1], (len(classes.change), len(self.burst)))
        library = np.moveaxis(self.library, -1, 0).take(classes.library_class, axis=1)
        null.rate[:] = self.rate[classes.change, classes.setting].T[..., None] * library
        null.imbalance[:] = priors.ALLELE_IMBALANCE
        null.imbalance[classes.is_indel_of(1)] = priors.SHORT_INDEL_IMBALANCE
        null.imbalance[classes.is_indel_of(2)] = priors.LONG_INDEL_IMBALANCE
        for name in SITE_PRIOR:
            getattr(null, name)[:] = getattr(self, name)[classes.kind, None]
        for name in DISPERSIONS:
            getattr(null, name)[:] = getattr(self, name)[classes.dispersion_class]
        for name in (*JACKPOTS, "usual_rate"):
            getattr(null, name)[:] = getattr(self, name)
        return null


class Block(NamedTuple):
    """Some consecutive sites, fitted."""

    rows: slice
    fit: SiteFit
    found: Evidence
    shared_by_all: np.ndarray
    unsettled: int
    """Sites whose fit did not converge."""


def fit_blocks(run: RunWide, sites: Sites, classes: Classes) -> Iterator[Block]:
    libraries, step = Libraries.of(sites), max(OBSERVATIONS_AT_ONCE // len(sites.samples), 1)
    for start in range(0, max(len(sites), 1), step):
        rows = slice(start, start + step)
        fit = started(run, sites, classes, libraries, rows)
        fit.pool()
        unsettled = fit.settle(fit.may_have_outliers())
        shared_by_all, more = judge_shared(fit)
        yield Block(rows, fit, fit.weigh(), shared_by_all, unsettled + more)


def started(run: RunWide, sites: Sites, classes: Classes, libraries: Libraries, rows: slice = slice(None)) -> SiteFit:
    part, alt, depth = classes.take(rows), evidence_first(sites.alt[rows]), evidence_first(sites.depth[rows])
    # No sequencer makes a long indel on one strand, but an aligner may see it from one side only.
    burst = np.where(part.is_indel_of(5)[:, None], TINY, run.burst).astype(np.float32)
    private = np.stack([run.variant, run.assumed_variant], axis=-1)[part.change, part.setting]
    background = libraries.background if sites.withheld is None else libraries.background & ~sites.withheld[rows]
    slips = sites.table["slips"].to_numpy()[rows]
    return SiteFit.start(run.null_of(part), alt, depth, libraries, private, burst, background, slips)


def evidence_first(values: np.ndarray) -> np.ndarray:
    """Sums over a short last axis are slow, and those over the first are quick."""
    return np.ascontiguousarray(np.moveaxis(values, -1, 0), np.float32)
