"""A saved model: an earlier run's samples, as the background that new samples are tested against.

Its store holds those samples' counts, not only their error rates, so every method can use it, and an allele that no
earlier sample showed still has a depth to be measured by.
"""

from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf.config.parameters import PileupOptions
from lowvaf.counts import SITE_KEY
from lowvaf.errors import DataError
from lowvaf.evidence import are_molecules
from lowvaf.inputs.reference import Reference
from lowvaf.inputs.stores import difference, join_samples, unlike
from lowvaf.patients.visits import Tracked
from lowvaf.runner.cache import key_of
from lowvaf.stores import CountsStore, check_store

BACKGROUND = "background"
"""The counts store inside a model store."""
POSITIONS_AT_ONCE = 1 << 20


def counting_setup(options: PileupOptions, primers: pd.DataFrame | None) -> dict[str, Any]:
    """All that decides how reads become counts, free of file names."""
    key = None if primers is None else key_of(primers.drop_duplicates().sort_values(list(primers), ignore_index=True))
    return options.model_dump(exclude={"umi"}) | {"keep_duplicates": options.counts_duplicates, "primers": key}


def tracked_as_json(lists: list[Tracked]) -> list[dict[str, Any]]:
    return [{"patient": name, "columns": own.tolist(), "sites": sites.to_dict("list")} for name, own, sites in lists]


class SavedModel:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.attrs: dict[str, Any] = check_store(path, "model")
        check_store(path / BACKGROUND, "counts")
        self.store = CountsStore(path / BACKGROUND)
        # Quoted, so that a new sample may bear an earlier one's name.
        names = [f"saved\t{name}" for name in self.store.samples]
        self.roles = pd.DataFrame(self.attrs["background"], names).assign(background=True)

    def tracked(self, first_column: int, patients: Container[str] | None = None) -> list[Tracked]:
        """Its own patients' lists, or those of some, for when its samples start at that column. Format 1 has none."""
        return [
            Tracked(listed["patient"], first_column + np.array(listed["columns"]), pd.DataFrame(listed["sites"]))
            for listed in self.attrs.get("tracked", [])
            if patients is None or listed["patient"] in patients
        ]

    def targets(self) -> pd.DataFrame:
        return pd.concat([intervals for intervals, _ in self._stretches()], ignore_index=True)

    def _stretches(self) -> Iterator[tuple[pd.DataFrame, bytes]]:
        """Its intervals and their reference bases, a bounded number of positions at a time."""
        for start in range(0, self.store.size, POSITIONS_AT_ONCE):
            chrom, pos, ref = (self.store.column(name, start, start + POSITIONS_AT_ONCE) for name in SITE_KEY[:3])
            opens = np.append(True, (chrom[1:] != chrom[:-1]) | (np.diff(pos) != 1))
            intervals = pd.DataFrame({"chrom": chrom[opens], "start": pos[opens] - 1, "end": pos[np.roll(opens, -1)]})
            yield intervals, ref.astype("S1").tobytes()

    def check_reads(self, reference: Reference, counting: dict[str, Any], kinds: tuple[str, ...]) -> None:
        """What can be checked before the targets are known. Two references may share all names and lengths."""
        self.check(self.store.attrs["setup"] | {"reference": key_of(reference.lengths), "counting": counting})
        if self.store.evidence != kinds:
            there, here = ("reads", "molecules") if are_molecules(kinds) else ("molecules", "reads")
            raise self._refusal(f"another counting set-up: pileup.umi gives {there} there and {here} here")
        for intervals, bases in self._stretches():
            if b"".join(reference.fetch(*row) for row in intervals.itertuples(index=False)) != bases:
                raise self._refusal("another reference")

    def check(self, setup: dict[str, Any]) -> None:
        if why := difference(self.store.attrs["setup"], setup):
            raise self._refusal(why)

    def check_store(self, store: CountsStore) -> None:
        if why := unlike(self.store, store):
            raise self._refusal(why)

    def _refusal(self, what: str) -> DataError:
        return DataError(
            f"The saved model {self.path} was made from {what}, so its errors are not this run's. "
            "Use the same reference, targets and pileup settings, or make the model again with these."
        )

    def join(self, new: xr.Dataset, saved: xr.Dataset) -> xr.Dataset:
        """The new samples and then the saved ones, at the same positions."""
        if not np.array_equal(new["ref"], saved["ref"]):
            raise self._refusal("another reference")
        return join_samples([new, saved.assign_coords(sample=self.roles.index.to_numpy())])
