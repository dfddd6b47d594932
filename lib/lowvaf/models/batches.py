"""A method applied to a run: what is run-wide is learnt from a survey, and each batch is fitted apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, get_args

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf.config.model import MethodName, ModelOptions
from lowvaf.errors import DataError
from lowvaf.models import make_model
from lowvaf.models.base import Expected, Fit, Model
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

    @classmethod
    def learn(cls, model: Model, survey: Sites, roles: pd.DataFrame) -> Self:
        survey = _with_roles(survey, roles)
        has_reads = survey.depth.max(axis=0, initial=0).any(axis=1)
        batches = {}
        for name, columns in batch_columns(roles).items():
            check_enough(model, int((has_reads & survey.background)[columns].sum()), name, " with reads")
            batches[name] = Batch(columns, model.learn(_columns_of(survey, columns)))
        return cls(model, roles, batches)

    def fit(self, sites: Sites) -> Fit:
        """Counts that are `withheld` are tested as ever, but teach nothing where the method can spare them."""
        sites = _with_roles(sites, self.roles)
        if sites.withheld is None or self.model.withholds_by_site:
            return self._fit(sites)
        patterns, group = np.unique(sites.withheld, axis=0, return_inverse=True)
        fits = [self._fit(self._without(sites.take(group == number), own)) for number, own in enumerate(patterns)]
        return Fit.concat(fits).take(np.argsort(np.argsort(group, kind="stable")))

    def _fit(self, sites: Sites) -> Fit:
        fits = [self.model.fit(_columns_of(sites, batch.columns), batch.learned) for batch in self.batches.values()]
        return _joined(
            sites, np.flatnonzero(_tested(self.roles)), [batch.columns for batch in self.batches.values()], fits
        )

    def fit_apart(self, sites: Sites, own: np.ndarray) -> tuple[Fit, Expected]:
        """With one patient's samples withheld: the fit of those, and the errors of all the run's samples."""
        own = np.pad(own, (0, len(self.roles) - len(own)))
        sites, batches = self._without(_with_roles(sites, self.roles), own), self.batches.values()
        fits, parts, columns = [], [], []
        for batch in batches:
            # In a batch with none of them, any sample serves.
            theirs = np.flatnonzero(own[batch.columns]) if own[batch.columns].any() else np.zeros(1, int)
            fit, expected = self.model.fit_apart(_columns_of(sites, batch.columns), batch.learned, theirs)
            fits.append(fit)
            parts.append(expected)
            columns.append(batch.columns[theirs])
        fit = _joined(sites, np.flatnonzero(own), columns, fits)
        if len(parts) == 1 and _tested(self.roles).all():
            return fit, parts[0]
        order = _order([batch.columns for batch in batches], np.flatnonzero(_tested(self.roles)))
        mean, clumping = (np.concatenate([part[field] for part in parts], axis=1)[:, order] for field in (0, 1))
        return fit, Expected(mean, clumping, np.concatenate([part.doubt for part in parts])[order])

    def _without(self, sites: Sites, withheld: np.ndarray) -> Sites:
        background = sites.background & ~withheld
        for batch in self.batches.values():
            if background[batch.columns].sum() < self.model.min_samples > 1:
                background[batch.columns] = sites.background[batch.columns]
        return replace(sites, background=background, withheld=None)


def _order(parts: Sequence[np.ndarray], wanted: np.ndarray) -> np.ndarray:
    """Where the `wanted` samples stand among those of some batches, side by side."""
    samples, first = np.unique(np.concatenate(parts), return_index=True)
    return first[np.searchsorted(samples, wanted)]


def _joined(sites: Sites, wanted: np.ndarray, parts: Sequence[np.ndarray], fits: Sequence[Fit]) -> Fit:
    if len(fits) == 1 and len(wanted) == len(parts[0]):
        return fits[0]
    order = _order(parts, wanted)
    arrays = (np.concatenate([getattr(fit, name) for fit in fits], axis=1)[:, order] for name in Fit.ARRAYS)
    return Fit(sites.of_samples(wanted), *arrays)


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
