"""One cohort in memory, scored by each of the methods."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf import DataError, ParameterError
from lowvaf.models.batches import RunModel, spread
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
    sites: Sites
    sheet: pd.DataFrame
    survey: Sites | None = None
    """What the methods learn from, where `sites` are a chosen few."""

    @classmethod
    def from_counts(cls, counts: xr.Dataset, sheet: pd.DataFrame) -> Self:
        return cls(all_sites(counts, sheet), sheet)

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

    def fit(self, model: Model, rows: np.ndarray | slice = slice(None)) -> Fit:
        """Learn as a run would, and fit some of the sites."""
        survey = self.survey
        if survey is None:
            position = self.sites.table.groupby(["chrom", "pos"], sort=False).ngroup()
            survey = self.sites.take(position.isin(spread(position.nunique(), len(self.sheet))).to_numpy())
        roles = self.sheet[["batch", "specimen"]].assign(control=self.sites.control, background=True)
        return RunModel.learn(model, survey, roles).fit(self.sites.take(rows))
