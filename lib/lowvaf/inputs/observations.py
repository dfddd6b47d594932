"""Rows of counts that come in any order, kept on disk so that memory does not grow with the samples."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

POS_BITS = 32


class Observations:
    """First `add` blocks of rows, then `sort` them by site, then `read` any stretch of sites.

    Until it is sorted, a row's `site` is a key: the number of its contig and alleles, and below that its position.
    """

    def __init__(self, columns: int, folder: Path | None) -> None:
        self._dtype = np.dtype([("site", np.int64), ("sample", np.int32), ("numbers", np.int32, (columns,))])
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (it lasts as long as this object)
        self._ends = [0]
        self._spellings: dict[tuple, int] = {}
        self._keys, self._new_keys = np.zeros(0, np.int64), list[np.ndarray]()
        self._step, self._edges = 1, list[np.ndarray]()

    def __del__(self) -> None:
        self._file.close()

    def keys_of(self, sites: pd.DataFrame) -> np.ndarray:
        """Take note of some sites, given by chrom, pos, ref and alt."""
        spelt = sites[["chrom", "ref", "alt"]]
        group = spelt.groupby(list(spelt), sort=False, observed=True).ngroup().to_numpy()
        distinct = spelt.iloc[np.unique(group, return_index=True)[1]].itertuples(index=False, name=None)
        numbers = np.array([self._spellings.setdefault(row, len(self._spellings)) for row in distinct], np.int64)
        keys = numbers[group] << POS_BITS | sites["pos"].to_numpy(np.int64)
        self._new_keys.append(pd.unique(keys))
        if sum(map(len, self._new_keys)) > len(self._keys):
            self._merge_keys()
        return keys

    def _merge_keys(self) -> None:
        self._keys, self._new_keys = np.sort(pd.unique(np.concatenate([self._keys, *self._new_keys]))), []

    def site_count(self) -> int:
        """Of the distinct sites so far, at least half."""
        return len(self._keys)

    def sites(self) -> pd.DataFrame:
        """Each distinct site as the file spells it, indexed by its key."""
        self._merge_keys()
        spellings = pd.DataFrame(list(self._spellings), columns=["chrom", "ref", "alt"])
        sites = spellings.iloc[self._keys >> POS_BITS].set_axis(self._keys)
        return sites.assign(pos=self._keys & ((1 << POS_BITS) - 1))

    def add(self, keys: np.ndarray, samples: np.ndarray, numbers: np.ndarray) -> None:
        rows = np.empty(len(keys), self._dtype)
        rows["site"], rows["sample"], rows["numbers"] = keys, samples, numbers
        self._file.write(rows[numbers.any(axis=1)].data)
        self._ends.append(self._file.tell() // self._dtype.itemsize)

    def sort(self, site_of_key: pd.Series, samples: np.ndarray, step: int) -> None:
        """Give each row its final site and sample. Rows whose key has no site are dropped."""
        self._step, bounds = step, np.arange(0, site_of_key.max() + step + 1, step)
        site_of = site_of_key.reindex(self._keys, fill_value=-1).to_numpy()
        for start, stop in zip(self._ends, self._ends[1:], strict=False):
            rows = self._rows(start, stop).copy()
            rows["site"], rows["sample"] = site_of[self._keys.searchsorted(rows["site"])], samples[rows["sample"]]
            rows = rows.take(rows["site"].argsort(stable=True))
            self._file.seek(start * self._dtype.itemsize)
            self._file.write(rows.data)
            self._edges.append(start + rows["site"].searchsorted(bounds))

    def _rows(self, start: int, stop: int) -> np.ndarray:
        self._file.seek(start * self._dtype.itemsize)
        return np.frombuffer(self._file.read((stop - start) * self._dtype.itemsize), self._dtype)

    def read(self, start: int, stop: int) -> np.ndarray:
        """The rows of some sites, with the fields `site`, `sample` and `numbers`."""
        first, last = start // self._step, -(-stop // self._step)
        rows = np.concatenate([self._rows(edges[first], edges[last]) for edges in self._edges])
        return rows[(start <= rows["site"]) & (rows["site"] < stop)]

    def repeats(self) -> Iterator[tuple[int, int]]:
        """Each site and sample that has more than one row."""
        for start in range(0, (len(self._edges[0]) - 1) * self._step, self._step):
            rows = self.read(start, start + self._step)
            pairs = np.sort(rows["site"] << POS_BITS | rows["sample"])
            yield from (divmod(int(pair), 1 << POS_BITS) for pair in pairs[1:][pairs[1:] == pairs[:-1]])
