"""What a report is made from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf.calling.context import CallingContext
from lowvaf.calling.filters import GERMLINE_VAF
from lowvaf.config.parameters import Parameters
from lowvaf.counts import SITE_KEY
from lowvaf.inputs.gather import Inputs
from lowvaf.outputs.pieces import Pieces, Tables


@dataclass(frozen=True)
class Results:
    parameters: Parameters
    """With the method and its threshold filled in."""
    inputs: Inputs
    context: CallingContext
    fitted: Any
    """The second stage's `Fitted`."""
    on_workers: Callable[[str, Callable[..., Any], list[tuple]], list[Any]]
    """`function(*task)` for each task, under a label of its progress."""
    genes: pd.DataFrame | None
    positions: int
    """How many the target has."""
    learned: dict[str, xr.Dataset]
    spectrum: pd.DataFrame
    """Each sample's errors by substitution, with `fold` and `damage`."""
    errors_by_site: pd.DataFrame
    """The survey's sites with their `errors` and `depth`, summed over the samples that do not carry the allele."""
    notes: list[str]
    """Whether the model converged, and that no control was marked."""
    pieces: dict[str, Pieces]
    """Every result table, by the name of its file. The report reads the long ones a piece at a time."""
    truth: pd.DataFrame | None
    """None unless the run is simulated."""
    files: dict[str, str]
    """Each result's name, and the link to it."""

    @property
    def simulated(self) -> bool:
        return self.truth is not None

    @property
    def tables(self) -> Tables:
        return Tables(self.pieces)

    @cached_property
    def calls(self) -> pd.DataFrame:
        return calls_first(self.tables["calls"])

    def rows_of(self, name: str, chosen: Callable[[pd.DataFrame], pd.Series]) -> pd.DataFrame:
        """Some rows of a table, without reading it whole. Calls are in the order of `calls`."""
        rows = self.pieces[name].select(lambda piece: piece[chosen(piece)])
        return calls_first(rows) if name == "calls" else rows

    @cached_property
    def quality(self) -> pd.DataFrame:
        return self.tables["sample_qc"].set_index("sample")

    @cached_property
    def survey(self) -> xr.Dataset:
        return self.fitted.counted.survey()

    @cached_property
    def candidates(self) -> pd.DataFrame:
        return self.tables["candidates"]

    @cached_property
    def known(self) -> pd.DataFrame | None:
        return self.tables.get("known")

    @property
    def specimens(self) -> pd.DataFrame | None:
        return self.tables.get("specimens")

    @cached_property
    def specimen_calls(self) -> pd.DataFrame | None:
        return self.tables.get("specimen_calls")

    @cached_property
    def pairs(self) -> pd.DataFrame | None:
        return self.tables.get("pairs")


def calls_first(calls: pd.DataFrame) -> pd.DataFrame:
    """The faintest first and germline ones last, with known variants ahead of the others."""
    return calls.iloc[np.lexsort((calls["vaf"], _rank(calls)))]


def looks_inherited(calls: pd.DataFrame) -> pd.Series:
    return (calls["vaf"] >= GERMLINE_VAF) & (calls["status"] != "SOMATIC")


def most_interesting(calls: pd.DataFrame, count: int) -> pd.DataFrame:
    """The first of `calls_first`, but one call of every site before a second of any."""
    rank = _rank(calls)
    turn = calls.groupby([rank, *SITE_KEY]).cumcount()
    return calls.iloc[np.sort(np.lexsort((turn, rank))[:count])]


def _rank(calls: pd.DataFrame) -> pd.Series:
    return 2 * looks_inherited(calls) + (calls["known"] == "")
