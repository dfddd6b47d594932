"""The Zarr stores, which xarray opens, written and read a chunk at a time."""

from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

import numpy as np
import pandas as pd
import xarray as xr
import zarr
from numcodecs import Blosc

from lowvaf.counts import ALLELE_COLUMNS, LINK_COLUMNS, POSITION_COLUMNS, make_counts
from lowvaf.errors import DataError

FORMAT_VERSION = 1
"""Of both stores. Zarr's own format 2 is used because its text and consolidated metadata are settled."""
SAMPLES_IN_A_CHUNK, ROWS_IN_A_CHUNK = 32, 1 << 13
CELLS_IN_A_CHUNK, FEWEST_CELLS_IN_A_CHUNK, FEWEST_POSITIONS, MOST_POSITIONS = 1 << 19, 1 << 15, 1 << 8, 1 << 15
SPARSE_COLUMNS = {"allele": ALLELE_COLUMNS, "link": LINK_COLUMNS}


def chunk_size(positions: int, samples: int) -> int:
    """Positions in a chunk, a power of two: few enough to bound memory, and to give a small run several chunks."""
    cells = np.clip(positions * samples // 4, FEWEST_CELLS_IN_A_CHUNK, CELLS_IN_A_CHUNK)
    return 1 << int(np.log2(np.clip(cells // samples, FEWEST_POSITIONS, MOST_POSITIONS)))


def chunks_of(positions: int, samples: int) -> list[tuple[int, int]]:
    step = chunk_size(positions, samples)
    return [(start, min(start + step, positions)) for start in range(0, positions, step)]


def create_store(path: Path, like: xr.Dataset, kind: str, sizes: dict[str, int], chunks: dict[str, int]) -> zarr.Group:
    """A store with the variables of `like`. Those along a dimension of `sizes` are left for the caller to fill."""
    group = zarr.open_group(path, mode="w-", zarr_format=2, attributes=like.attrs | _label(kind))
    for name, variable in like.variables.items():
        shape = [sizes.get(str(dimension), size) for dimension, size in variable.sizes.items()]
        attributes: dict[str, Any] = variable.attrs | {"_ARRAY_DIMENSIONS": list(variable.dims)}
        if name in like.data_vars and (labels := [str(label) for label in like[name].coords if label not in like.dims]):
            attributes["coordinates"] = " ".join(labels)
        array = group.create_array(
            str(name),
            shape=shape,
            chunks=tuple(chunks.get(str(axis), max(size, 1)) for axis, size in zip(variable.dims, shape, strict=True)),
            dtype=variable.dtype if variable.dtype.kind in "biufU" else str,
            compressors=Blosc("zstd", 1),
            # With a fill value, xarray would read that value as missing.
            fill_value=None,
            attributes=attributes,
        )
        if not sizes.keys() & set(variable.dims):
            _whole(array)[...] = variable.to_numpy()
    return group


def _label(kind: str) -> dict[str, Any]:
    return {"lowvaf_store": kind, "format_version": FORMAT_VERSION}


def _whole(array: Any) -> Any:
    """Chunks of zeros are written too, so that a missing file is always a fault."""
    return array.with_config({"write_empty_chunks": True})


def write_rows(group: zarr.Group, name: str, at: int | None, values: Any, first_sample: int | None = None) -> None:
    """Write along an array's long axis, from row `at` or, if None, at its end."""
    array = _whole(group[name])
    values = np.asarray(values, dtype=array.dtype)
    if not values.size:
        return
    if at is None:
        array.append(values)
    elif first_sample is None:
        array[at : at + len(values)] = values
    else:
        array[first_sample : first_sample + len(values), at : at + values.shape[1]] = values


def read_rows(group: Any, name: str, where: Any) -> np.ndarray:
    try:
        values = group[name][where]
    except (RuntimeError, ValueError) as error:
        raise DataError(f"{group[name].store.root} is damaged ({error}). Copy it again, or repeat its run.") from None
    return values.astype(object) if values.dtype.kind == "T" else values


def seal(path: Path) -> None:
    # A Dask worker that is killed in mid-write leaves one of these, and another takes over its task.
    for draft in path.glob("*/*.partial"):
        draft.unlink()
    zarr.consolidate_metadata(path, zarr_format=2)


def open_store(path: Path, kind: str) -> zarr.Group:
    """A whole store of a version that this lowvaf reads."""
    try:
        group = zarr.open_group(path, mode="r")
    except (OSError, ValueError):
        raise DataError(f"{path} is not a lowvaf store. Give the {kind}.zarr of a finished run.") from None
    version: Any = group.attrs.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise DataError(
            f"{path} has format version {version}, and this lowvaf reads up to {FORMAT_VERSION}. Upgrade lowvaf."
        )
    if group.attrs.get("lowvaf_store") != kind or version != FORMAT_VERSION:
        raise DataError(f"{path} is not a lowvaf {kind} store. Give the {kind}.zarr of a finished run.")
    for name, array in group.arrays():
        if array.size and len(list((path / name).glob("[0-9]*"))) != array.nchunks:
            raise DataError(f"{path} has lost part of `{name}`. Copy the whole folder again, or repeat its run.")
    return group


def create_counts(path: Path, like: xr.Dataset, positions: int) -> zarr.Group:
    """An empty counts store for the samples of `like`, whose `chrom` must be wide enough for every contig."""
    samples = like.sizes["sample"]
    chunks = {"sample": min(samples, SAMPLES_IN_A_CHUNK), "position": min(chunk_size(positions, samples), positions)}
    chunks |= dict.fromkeys(SPARSE_COLUMNS, ROWS_IN_A_CHUNK)
    # Links and alleles point by index. These two show what was there before any selection that a user makes.
    like = like.assign_attrs(link_samples=like["sample"].to_numpy().tolist(), panel_size=positions)
    return create_store(path, like, "counts", {"position": positions, "allele": 0, "link": 0}, chunks)


def write_counts(counts: xr.Dataset, path: Path) -> None:
    """Store Counts that are in memory."""
    group = create_counts(path, counts, counts.sizes["position"])
    for name, variable in counts.variables.items():
        if {"position", *SPARSE_COLUMNS} & set(variable.dims):
            group[str(name)].resize(variable.shape)  # type: ignore[union-attr]
            write_rows(group, str(name), 0, variable.to_numpy())
    seal(path)


def open_counts(path: Path | str) -> xr.Dataset:
    """The Counts of a `counts.zarr`, read from disk as they are used."""
    open_store(Path(path), "counts")
    return xr.open_zarr(Path(path), chunks=None)


class CountsStore:
    """Reads stretches of positions with their alleles and links."""

    def __init__(self, path: Path) -> None:
        self.path, self._token = path, uuid4()
        group = zarr.open_group(path, mode="r", zarr_format=2)
        self._arrays: dict[str, Any] = dict(group.arrays())
        self.attrs: dict[str, Any] = dict(group.attrs)
        self.samples: list[str] = self._arrays["sample"][:].tolist()
        self.evidence: tuple[str, ...] = tuple(self._arrays["evidence"][:].tolist())
        self.size: int = self._arrays["pos"].shape[0]

    def __reduce__(self) -> tuple:
        return _reopen, (self.path, self._token)

    @cached_property
    def _owners(self) -> dict[str, np.ndarray]:
        return {
            dimension: read_rows(self._arrays, f"{dimension}_position", slice(None)) for dimension in SPARSE_COLUMNS
        }

    def column(self, name: str, start: int, stop: int) -> np.ndarray:
        return read_rows(self._arrays, name, slice(start, stop))

    def read(self, start: int, stop: int, *, cells: bool = True) -> xr.Dataset:
        """Counts of some positions, in memory. Without `cells`, only their positions and links."""
        positions = {name: self.column(name, start, stop) for name in POSITION_COLUMNS}
        rows = {dimension: slice(*np.searchsorted(owners, [start, stop])) for dimension, owners in self._owners.items()}
        tables = {}
        for dimension in SPARSE_COLUMNS if cells else ["link"]:
            if rows[dimension].stop > rows[dimension].start:
                table = {
                    name: read_rows(self._arrays, f"{dimension}_{name}", rows[dimension])
                    for name in SPARSE_COLUMNS[dimension]
                }
                tables[dimension] = pd.DataFrame(table | {"position": table["position"] - start})
        count, depth = (
            read_rows(self._arrays, name, np.s_[:, rows["allele"]]) if cells else None
            for name in ("allele_count", "allele_depth")
        )
        bases = read_rows(self._arrays, "bases", np.s_[:, start:stop]) if cells and "bases" in self._arrays else None
        counts = make_counts(
            self.samples,
            positions,
            bases,
            tables.get("allele"),
            count,
            depth,
            tables.get("link"),
            evidence=self.evidence,
        )
        return counts.assign_attrs(stranded=self.attrs["stranded"], panel_size=self.size)


class CountsInMemory:
    """Counts that were never stored, read as a CountsStore is."""

    def __init__(self, counts: xr.Dataset) -> None:
        self.size: int = counts.sizes["position"]
        self._counts = counts.compute().assign_attrs(panel_size=self.size)
        self.attrs: dict[str, Any] = self._counts.attrs
        self.samples: list[str] = counts["sample"].to_numpy().tolist()

    def column(self, name: str, start: int, stop: int) -> np.ndarray:
        return self._counts[name].to_numpy()[start:stop]

    def read(self, start: int, stop: int, *, cells: bool = True) -> xr.Dataset:
        owners = {dimension: self._counts[f"{dimension}_position"].to_numpy() for dimension in SPARSE_COLUMNS}
        rows = {dimension: (start <= owner) & (owner < stop) for dimension, owner in owners.items()}
        counts = self._counts.isel(rows | {"position": slice(start, stop)})
        return counts.assign_coords({f"{name}_position": (name, owners[name][rows[name]] - start) for name in rows})


@lru_cache(maxsize=2)
def _reopen(path: Path, token: UUID) -> CountsStore:
    """A worker opens a store once for all the tasks that were handed the same object."""
    return CountsStore(path)
