"""A method applied to a run: what is run-wide is learnt from a survey, and each batch is fitted apart."""

from dataclasses import dataclass, replace
from typing import Self, get_args

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf.config.model import MethodName, ModelOptions
from lowvaf.errors import DataError
from lowvaf.models import make_model
from lowvaf.models.base import Fit, Model
from lowvaf.models.sites import Sites

SURVEY_OBSERVATIONS = 1_000_000
"""Samples times positions, at most, from which run-wide quantities are learnt."""


def spread(positions: int, samples: int, observations: int = SURVEY_OBSERVATIONS) -> np.ndarray:
    """Indices of evenly spread positions: all of them, if they fit into so many observations."""
    count = min(positions, max(observations // samples, 1))
    return (2 * np.arange(count) + 1) * positions // (2 * count)


@dataclass(frozen=True)
class Batch:
    columns: np.ndarray
    """The samples that are fitted together, by index."""
    learned: xr.Dataset


@dataclass(frozen=True)
class RunModel:
    model: Model
    roles: pd.DataFrame
    """For each column of the sites: `control`, `batch`, any `specimen`, and `background`, which is false for a
    sample that faces a saved model. The saved model's own samples then follow the others, and are left out of
    every Fit."""
    batches: dict[str, Batch]
    withheld: np.ndarray | None = None
    """Samples that are tested as ever, but from which no site's error is learnt."""

    @classmethod
    def learn(cls, model: Model, survey: Sites, roles: pd.DataFrame) -> Self:
        survey = _with_roles(survey, roles)
        has_reads = survey.depth.any(axis=(0, 2))
        batches = {}
        for name, columns in batch_columns(roles).items():
            check_enough(model, int((has_reads & survey.background)[columns].sum()), name, " with reads")
            batches[name] = Batch(columns, model.learn(_columns_of(survey, columns)))
        return cls(model, roles, batches)

    def withholding(self, samples: np.ndarray) -> Self:
        """The same model, learning no site's error from these of the run's samples, where the method can spare them."""
        withheld = np.pad(samples, (0, len(self.roles) - len(samples)))
        for batch in self.batches.values():
            left = (self._learnt_from & ~withheld)[batch.columns].sum()
            withheld[batch.columns] &= self.model.min_samples == 1 or left >= self.model.min_samples
        return replace(self, withheld=withheld)

    @property
    def _learnt_from(self) -> np.ndarray:
        background = np.array(self.roles["background"], bool)
        return background if self.withheld is None else background & ~self.withheld

    def fit(self, sites: Sites) -> Fit:
        sites, tested = _with_roles(sites, self.roles), np.flatnonzero(_tested(self.roles))
        sites = replace(sites, background=self._learnt_from)
        fits = [self.model.fit(_columns_of(sites, batch.columns), batch.learned) for batch in self.batches.values()]
        if len(fits) == 1 and len(tested) == len(self.roles):
            return fits[0]
        columns = np.concatenate([batch.columns for batch in self.batches.values()])
        order = np.unique(columns, return_index=True)[1][: len(tested)]
        arrays = (np.concatenate([getattr(fit, name) for fit in fits], axis=1)[:, order] for name in Fit.ARRAYS)
        return Fit(sites.of_samples(tested), *arrays)


def _tested(roles: pd.DataFrame) -> np.ndarray:
    background = roles["background"].to_numpy()
    return background if background.all() else ~background


def batch_columns(roles: pd.DataFrame) -> dict[str, np.ndarray]:
    """The samples of each batch. A new batch faces the saved samples of its own name or, failing those, all."""
    tested, batch = _tested(roles), roles["batch"].to_numpy()
    columns = {}
    for name in sorted(set(batch[tested])):
        saved = ~tested & (batch == name)
        columns[name] = np.flatnonzero((tested & (batch == name)) | (saved if saved.any() else ~tested))
    return columns


def check_enough(model: Model, samples: int, batch: str, which: str = "") -> None:
    """A batch with no reads at all is passed over, since its samples are reported as failed."""
    if 0 < samples < model.min_samples:
        methods = [
            name for name in get_args(MethodName) if make_model(ModelOptions(method=name)).min_samples <= samples
        ]
        raise DataError(
            f"The method {model.options.method} needs at least {model.min_samples} samples, and "
            f"{f'batch {batch!r}' if batch else 'this run'} has {samples}{which}. Set model.method to "
            f"{' or '.join(methods)}, or call against a saved model."
        )


def _with_roles(sites: Sites, roles: pd.DataFrame) -> Sites:
    control, background = (np.array(roles[name], bool) for name in ("control", "background"))
    specimen = pd.factorize(roles["specimen"])[0] if "specimen" in roles else sites.specimen
    return replace(sites, control=control, background=background, specimen=specimen)


def _columns_of(sites: Sites, columns: np.ndarray) -> Sites:
    return sites if len(columns) == len(sites.samples) else sites.of_samples(columns)
