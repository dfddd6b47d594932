"""Rows of counts that come in any order, kept on disk so that memory does not grow with the samples."""

import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

POS_BITS = 32
POS_MASK = (1 << POS_BITS) - 1
SPELLING = ["chrom", "ref", "alt"]
SITE, SAMPLE, NUMBERS = 0, 1, slice(2, None)
"""The columns of a row."""


class SiteKeys:
    """A site as one number: that of its contig and alleles, and below that its position."""

    def __init__(self) -> None:
        self._numbers: dict[tuple, int] = {}

    @cached_property
    def spellings(self) -> pd.DataFrame:
        """The chrom, ref and alt of each number. No key may be made after this is asked for."""
        return pd.DataFrame(list(self._numbers), columns=SPELLING)

    def of(self, sites: pd.DataFrame) -> np.ndarray:
        """The keys of sites that are given by chrom, pos, ref and alt."""
        group = sites.groupby(SPELLING, sort=False, observed=True).ngroup().to_numpy()
        distinct = sites[SPELLING].iloc[np.unique(group, return_index=True)[1]].itertuples(index=False, name=None)
        numbers = np.array([self._numbers.setdefault(row, len(self._numbers)) for row in distinct], np.int64)
        return numbers[group] << POS_BITS | sites["pos"].to_numpy(np.int64)

    def sites(self, keys: np.ndarray) -> pd.DataFrame:
        return self.spellings.iloc[keys >> POS_BITS].reset_index(drop=True).assign(pos=keys & POS_MASK)


class Observations:
    """First `add` blocks of rows, then `sort` them by site, then `read` any stretch of sites.

    Until the rows are sorted, the distinct keys of a block stand before it in the file, and each row's SITE points at
    one of them.
    """

    def __init__(self, columns: int, folder: Path | None) -> None:
        self._width = 2 + columns
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (it lasts as long as this object)
        self._blocks: list[tuple[int, int]] = []
        """How many keys and rows each has."""
        self.spelling = SiteKeys()
        self._keys, self._new_keys = np.zeros(0, np.int64), list[np.ndarray]()
        self._step, self._edges = 1, list[np.ndarray]()

    def __del__(self) -> None:
        self._file.close()

    def keys(self) -> np.ndarray:
        """Of each distinct site as the file spells it, ascending."""
        keys = np.sort(np.concatenate([self._keys, *self._new_keys]))
        self._keys, self._new_keys = keys[np.diff(keys, prepend=-1) > 0], []
        return self._keys

    def site_count(self) -> int:
        """Of the distinct sites so far, at least half."""
        return len(self._keys)

    def add(self, keys: np.ndarray, samples: np.ndarray, numbers: np.ndarray) -> None:
        """Rows with no reads add only their sites."""
        sites, keys = pd.factorize(keys)
        rows = np.column_stack([sites.astype(np.int32), samples.astype(np.int32), numbers.astype(np.int32, copy=False)])
        rows = rows.compress(np.einsum("ij->i", numbers) != 0, axis=0)
        self._file.write(keys.tobytes() + rows.tobytes())
        self._blocks.append((len(keys), len(rows)))
        self._new_keys.append(keys)
        if sum(map(len, self._new_keys)) > len(self._keys):
            self.keys()

    def sort(self, site_of: np.ndarray, samples: np.ndarray, step: int) -> None:
        """Give each row its final site and sample. `site_of` follows `keys()`, and -1 drops a key's rows."""
        self._step, bounds = step, np.arange(0, site_of.max() + step + 1, step)
        self._file.seek(0)
        for key_count, row_count in self._blocks:
            keys = np.frombuffer(self._file.read(8 * key_count), np.int64)
            start = self._file.tell()
            rows = self._rows(start, start + 4 * self._width * row_count).copy()
            rows[:, SITE], rows[:, SAMPLE] = (
                site_of[self._keys.searchsorted(keys)][rows[:, SITE]],
                samples[rows[:, SAMPLE]],
            )
            rows = rows.take(rows[:, SITE].argsort(stable=True), axis=0)
            self._file.seek(start)
            self._file.write(rows.tobytes())
            self._edges.append(start + 4 * self._width * rows[:, SITE].searchsorted(bounds))

    def _rows(self, start: int, stop: int) -> np.ndarray:
        """Between two bytes of the file."""
        self._file.seek(start)
        return np.frombuffer(self._file.read(stop - start), np.int32).reshape(-1, self._width)

    def read(self, start: int, stop: int) -> Iterator[np.ndarray]:
        """The rows of some sites, block by block."""
        for edges in self._edges:
            rows = self._rows(edges[start // self._step], edges[-(-stop // self._step)])
            yield rows[slice(*rows[:, SITE].searchsorted([start, stop]))]

    def repeats(self) -> Iterator[tuple[int, int]]:
        """Each site and sample that has more than one row."""
        for start in range(0, (len(self._edges[0]) - 1) * self._step, self._step):
            pairs = [
                rows[:, SAMPLE] * self._step + rows[:, SITE] - start for rows in self.read(start, start + self._step)
            ]
            for pair in np.flatnonzero(np.bincount(np.concatenate(pairs)) > 1).tolist():
                yield start + pair % self._step, pair // self._step
