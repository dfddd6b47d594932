"""One cohort in memory, scored by each of the methods."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf import DataError, ParameterError, fit_errors
from lowvaf.toolkit import Fit, Model, ModelOptions, Sites, make_model, sites_from_counts

METHODS = ("hierarchical", "needlestack", "backtrack", "aggregate")
MAX_SIZE = 3_000_000
"""Samples times positions: every site's scores are held in memory."""


def all_sites(counts: xr.Dataset, sheet: pd.DataFrame) -> Sites:
    """Every site of a run, with its controls marked."""
    if counts.sizes["sample"] * counts.sizes["position"] > MAX_SIZE:
        raise DataError(
            f"This experiment takes at most {MAX_SIZE:,} samples times positions, and has {counts.sizes['sample']:,} "
            f"times {counts.sizes['position']:,}. Narrow `targets`, or lower `experiment.scale`."
        )
    return replace(sites_from_counts(counts.compute()), control=sheet["control"].to_numpy())


@dataclass(frozen=True)
class Cohort:
    counts: xr.Dataset
    sheet: pd.DataFrame
    sites: Sites
    """Those to score. The methods learn from all the counts."""

    @classmethod
    def from_counts(cls, counts: xr.Dataset, sheet: pd.DataFrame) -> Self:
        sites = all_sites(counts, sheet)
        return cls(counts.compute(), sheet, sites)

    @property
    def specimens(self) -> np.ndarray:
        return self.sheet["specimen"].to_numpy()

    def models(self, options: ModelOptions) -> dict[str, Model]:
        """The methods for which every batch has enough samples."""
        if options.saved:
            raise ParameterError("model.saved: an experiment learns from its own samples. Remove this key.")
        models = {name: make_model(options.model_copy(update={"method": name})) for name in METHODS}
        fewest = self.sheet["batch"][self.sites.depth.any(axis=(0, 2))].value_counts().min()
        return {name: model for name, model in models.items() if fewest >= model.min_samples}

    def scores(self, model: Model, rows: np.ndarray | slice = slice(None)) -> xr.Dataset:
        """Some of the sites, in ascending order, as a run would score them."""
        options = model.options.model_dump(exclude={"saved"})
        return fit_errors(self.counts, self.sheet, sites=self.sites.table.iloc[rows], **options)

    def fit(self, model: Model, rows: np.ndarray | slice = slice(None)) -> Fit:
        return Fit.from_dataset(self.scores(model, rows))
