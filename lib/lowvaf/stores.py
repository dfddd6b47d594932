"""The Zarr stores, which xarray makes and opens, written and read a chunk at a time."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Protocol
from uuid import UUID, uuid4

import numpy as np
import xarray as xr
import zarr
from numcodecs import Blosc

from lowvaf.chunks import ChunkedArray
from lowvaf.counts import kinds_of
from lowvaf.errors import DataError

FORMAT_VERSION = 2
"""Of both stores and of run.json. Every earlier version can be read."""
SAMPLES_IN_A_CHUNK, ROWS_IN_A_CHUNK = 32, 1 << 13
MOST_OBSERVATIONS, FEWEST_OBSERVATIONS, FEWEST_POSITIONS, MOST_POSITIONS = 1 << 19, 1 << 15, 1 << 8, 1 << 15
"""Of a chunk. An observation is one sample at one position."""
# Zarr's own format 2 is settled in its text and its consolidated metadata. Chunks of zeros are written too, so that a
# missing file is always a fault.
_WRITING: dict[str, Any] = {"zarr_format": 2, "consolidated": False, "write_empty_chunks": True}
_TEXT = np.dtype(object, metadata={"element_type": str})


def chunk_size(positions: int, samples: int) -> int:
    """Positions in a chunk, a power of two: few enough to bound memory, and to give a small run several chunks."""
    observations = np.clip(positions * samples // 4, FEWEST_OBSERVATIONS, MOST_OBSERVATIONS)
    return 1 << int(np.log2(np.clip(observations // samples, FEWEST_POSITIONS, MOST_POSITIONS)))


def chunks_of(positions: int, samples: int) -> list[tuple[int, int]]:
    step = chunk_size(positions, samples)
    return [(start, min(start + step, positions)) for start in range(0, positions, step)]


def create_store(path: Path, like: xr.Dataset, kind: str, chunks: dict[str, int]) -> None:
    """A store that holds `like`, which `resize` can lengthen."""
    like = like.drop_encoding().assign_attrs(lowvaf_store=kind, format_version=FORMAT_VERSION)
    encoding = {
        name: {
            "chunks": [chunks.get(str(dimension), max(size, 1)) for dimension, size in variable.sizes.items()],
            "compressors": Blosc("zstd", 1),
        }
        for name, variable in like.variables.items()
    }
    # Left to itself, xarray takes an empty array of objects for numbers, and gives NumPy's strings a fixed width.
    texts = {
        name: (variable.dims, variable.to_numpy().astype(object).view(_TEXT), variable.attrs)
        for name, variable in like.variables.items()
        if variable.dtype.kind in "OT" and name not in like.indexes
    }
    like.assign(texts).set_coords(list(like.coords)).to_zarr(path, mode="w-", encoding=encoding, **_WRITING)


def resize(path: Path, **sizes: int) -> None:
    """Lengthen some dimensions, for `write_region` to fill."""
    for layout in path.glob("*/.zarray"):
        ChunkedArray(layout.parent).grow(sizes)


def write_region(path: Path, variables: Mapping[Any, Any], **starts: int) -> None:
    """Write arrays, by name and with the store's order of dimensions, from these rows on."""
    for name, values in variables.items():
        ChunkedArray(path / name).write(np.asarray(values), starts)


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
    if group.attrs.get("lowvaf_store") != kind or not isinstance(version, int):
        raise DataError(f"{path} is not a lowvaf {kind} store. Give the {kind}.zarr of a finished run.")
    for name, array in group.arrays():
        if array.size and len(list((path / name).glob("[0-9]*"))) != array.nchunks:
            raise DataError(f"{path} has lost part of `{name}`. Copy the whole folder again, or repeat its run.")
    return group


def open_counts(path: Path | str) -> xr.Dataset:
    """The Counts of a `counts.zarr`, read from disk as they are used."""
    open_store(Path(path), "counts")
    return xr.open_zarr(Path(path), chunks=None)


def create_counts(path: Path, like: xr.Dataset, positions: int) -> None:
    """A counts store to be filled, for the samples of `like`, whose `chrom` must be wide enough for every contig."""
    samples = like.sizes["sample"]
    chunks = {"sample": min(samples, SAMPLES_IN_A_CHUNK), "position": min(chunk_size(positions, samples), positions)}
    # Alleles point by index. This shows what was there before any selection that a user makes.
    empty = like.assign_attrs(panel_size=positions).isel(position=slice(0), allele=slice(0))
    create_store(path, empty, "counts", chunks | {"allele": ROWS_IN_A_CHUNK})
    resize(path, position=positions)


def write_counts(parts: xr.Dataset | Iterable[xr.Dataset], path: Path, positions: int | None = None) -> None:
    """Store Counts: all at once, or as consecutive parts that have so many `positions` in all."""
    starts = {"position": 0, "allele": 0}
    for part in [parts] if isinstance(parts, xr.Dataset) else parts:
        if not starts["position"]:
            create_counts(path, part, positions or part.sizes["position"])
            width = part["chrom"].dtype.itemsize
        assert part["chrom"].dtype.itemsize <= width, "The first part must have room for every contig's name."
        variables = {name: values for name, values in part.variables.items() if starts.keys() & set(values.dims)}
        variables["allele_position"] = variables["allele_position"] + starts["position"]
        stops = {name: start + part.sizes.get(name, 0) for name, start in starts.items()}
        resize(path, allele=stops["allele"])
        write_region(path, variables, **starts)
        starts = stops
    seal(path)


class CountsReader(Protocol):
    """Counts that are read a stretch of positions at a time."""

    samples: list[str]
    size: int
    attrs: dict[str, Any]

    def read(self, start: int, stop: int) -> xr.Dataset: ...


class CountsStore:
    """Reads stretches of positions with their alleles, from a store or from Counts in memory."""

    def __init__(self, source: Path | xr.Dataset) -> None:
        self._source, self._token = source, uuid4()
        with self._reading():
            counts = xr.open_zarr(source, chunks=None) if isinstance(source, Path) else source
        self.attrs: dict[str, Any] = counts.attrs
        self.samples: list[str] = counts["sample"].to_numpy().tolist()
        self.evidence = kinds_of(counts)
        self.size: int = counts.sizes["position"]
        # Format 1 lists the pairs of SNVs that share fragments, where format 2 has their haplotypes.
        self._counts = counts.drop_dims("link", errors="ignore").assign_attrs(panel_size=self.size)
        self._arrays = {
            name: ChunkedArray(source / str(name))
            for name, values in self._counts.variables.items()
            if isinstance(source, Path) and {"position", "allele"} & set(values.dims)
        }

    def __reduce__(self) -> tuple:
        return (
            (_reopen, (self._source, self._token)) if isinstance(self._source, Path) else (type(self), (self._source,))
        )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError) as error:
            raise DataError(f"{self._source} is damaged ({error}). Copy it again, or repeat its run.") from None

    @cached_property
    def _owners(self) -> np.ndarray:
        return self.column("allele_position", 0, None)

    def column(self, name: str, start: int, stop: int | None) -> np.ndarray:
        return self._part(name, dict.fromkeys(["position", "allele"], slice(start, stop)))

    def _part(self, name: Any, region: dict[str, slice]) -> np.ndarray:
        with self._reading():
            if name in self._arrays:
                return self._arrays[name].read(region)
            values = self._counts.variables[name].isel(region, missing_dims="ignore").to_numpy()
        return values.astype(object) if values.dtype.kind == "T" else values

    def read(self, start: int, stop: int, *, numbers: bool = True) -> xr.Dataset:
        """Counts of some positions, in memory. Without `numbers`, only their labels."""
        region = {"allele": slice(*np.searchsorted(self._owners, [start, stop])), "position": slice(start, stop)}
        whole = self._counts if numbers else self._counts.drop_dims("evidence")
        parts = {name: (values.dims, self._part(name, region)) for name, values in whole.variables.items()}
        parts["allele_position"] = ("allele",), self._owners[region["allele"]] - start
        labels = {name: parts.pop(name) for name in whole.coords}
        return xr.Dataset(parts, labels, whole.attrs)


@lru_cache(maxsize=2)
def _reopen(path: Path, token: UUID) -> CountsStore:
    """A worker opens a store once for all the tasks that were handed the same object."""
    return CountsStore(path)
