"""The stores: Zarr of format 2, whose text and consolidated metadata are settled, laid out as xarray expects."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property, lru_cache
from itertools import chain
from math import ceil
from pathlib import Path
from typing import Any, Protocol
from uuid import UUID, uuid4

import numpy as np
import xarray as xr

from lowvaf.chunks import ChunkedArray, create_array, write_json
from lowvaf.counts import kinds_of
from lowvaf.errors import DataError

FORMAT_VERSION = 2
"""Of both stores and of run.json. Every earlier version can be read."""
SAMPLES_IN_A_CHUNK, ROWS_IN_A_CHUNK = 16, 1 << 11
MOST_OBSERVATIONS, FEWEST_OBSERVATIONS, FEWEST_POSITIONS, MOST_POSITIONS = 1 << 19, 1 << 15, 1 << 8, 1 << 16
"""Of a chunk. An observation is one sample at one position."""
ROWS = ("position", "allele")
"""The dimensions of Counts that grow with the target."""


def chunk_size(positions: int, samples: int) -> int:
    """Positions in a chunk, a power of two: few enough to bound memory, and to give a small run several chunks."""
    observations = np.clip(positions * samples // 4, FEWEST_OBSERVATIONS, MOST_OBSERVATIONS)
    return 1 << int(np.log2(np.clip(observations // samples, FEWEST_POSITIONS, MOST_POSITIONS)))


def sample_chunk_size(samples: int) -> int:
    """The samples are shared out evenly, so that the last chunk is not mostly padding."""
    return ceil(samples / ceil(samples / SAMPLES_IN_A_CHUNK))


def chunks_of(positions: int, samples: int) -> list[tuple[int, int]]:
    step = chunk_size(positions, samples)
    return [(start, min(start + step, positions)) for start in range(0, positions, step)]


def create_store(path: Path, like: xr.Dataset, kind: str, chunks: dict[str, int]) -> None:
    """A store that holds `like`, which `resize` can lengthen."""
    path.mkdir(parents=True)
    labels = " ".join(str(name) for name in like.coords if name not in like.dims)
    own = {"lowvaf_store": kind, "format_version": FORMAT_VERSION}
    write_json(path / ".zgroup", {"zarr_format": 2})
    write_json(path / ".zattrs", like.attrs | own | ({"coordinates": labels} if labels else {}))
    for name, variable in like.variables.items():
        chunk = [chunks.get(str(dimension), max(size, 1)) for dimension, size in variable.sizes.items()]
        create_array(path / str(name), variable, chunk)


def resize(path: Path, **sizes: int) -> None:
    """Lengthen some dimensions, for `write_region` to fill."""
    for layout in path.glob("*/.zarray"):
        ChunkedArray(layout.parent).grow(sizes)


def write_region(path: Path, variables: Mapping[Any, Any], **starts: int) -> None:
    """Write arrays, by name and with the store's order of dimensions, from these rows on."""
    for name, values in variables.items():
        ChunkedArray(path / name).write(np.asarray(values), starts)


def write_rows(path: Path, dimension: str, parts: Iterable[Mapping[str, np.ndarray]], **starts: int) -> None:
    """Write consecutive runs of rows, from the first. Short ones are joined, lest a chunk be packed many times."""
    start, rows, held = 0, 0, list[Mapping[str, np.ndarray]]()
    arrays = cache(lambda name: ChunkedArray(path / name))
    for part in chain(parts, [None]):
        if part:
            held.append(part)
            first, values = next(iter(part.items()))
            rows += values.shape[arrays(first).dimensions.index(dimension)]
        if held and (part is None or rows >= ROWS_IN_A_CHUNK):
            for name in held[0]:
                array = arrays(name)
                array.grow({dimension: max(start + rows, array.sizes[dimension])})
                values = np.concatenate([one[name] for one in held], array.dimensions.index(dimension))
                array.write(values, starts | {dimension: start})
            start, rows, held = start + rows, 0, []


def seal(path: Path) -> None:
    # A Dask worker that is killed in mid-write leaves one of these, and another takes over its task.
    for draft in path.glob("*/*.partial"):
        draft.unlink()
    files = (file for name in (".zgroup", ".zarray", ".zattrs") for file in path.rglob(name))
    metadata = {file.relative_to(path).as_posix(): json.loads(file.read_bytes()) for file in sorted(files)}
    write_json(path / ".zmetadata", {"zarr_consolidated_format": 1, "metadata": metadata})


def _contents(path: Path) -> tuple[dict[str, Any], list[str], set[str]]:
    """A sealed store's attributes, its arrays, and those of them that are labels along another array's dimension."""
    metadata = json.loads((path / ".zmetadata").read_bytes())["metadata"]
    names = [key.split("/")[0] for key in metadata if key.split("/")[1:] == [".zarray"]]
    owners = [".zattrs", *(f"{name}/.zattrs" for name in names)]
    labels = {label for key in owners for label in metadata[key].pop("coordinates", "").split()}
    return metadata[".zattrs"], names, labels


def check_store(path: Path, kind: str) -> dict[str, Any]:
    """The attributes of a store, if it is whole and of a version that this lowvaf reads."""
    try:
        attributes, names, _ = _contents(path)
    except (OSError, ValueError, KeyError):
        raise DataError(f"{path} is not a lowvaf store. Give the {kind}.zarr of a finished run.") from None
    version = attributes.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise DataError(
            f"{path} has format version {version}, and this lowvaf reads up to {FORMAT_VERSION}. Upgrade lowvaf."
        )
    if attributes.get("lowvaf_store") != kind or not isinstance(version, int):
        raise DataError(f"{path} is not a lowvaf {kind} store. Give the {kind}.zarr of a finished run.")
    for name in names:
        with suppress(OSError, ValueError):
            if ChunkedArray(path / name).is_whole():
                continue
        raise DataError(f"{path} has lost part of `{name}`. Copy the whole folder again, or repeat its run.")
    return attributes


def open_counts(path: Path | str) -> xr.Dataset:
    """The Counts of a `counts.zarr`, read from disk as they are used."""
    check_store(Path(path), "counts")
    return xr.open_zarr(Path(path), chunks=None)


def create_counts(path: Path, like: xr.Dataset, positions: int) -> None:
    """A counts store to be filled, for the samples of `like`, whose `chrom` must be wide enough for every contig."""
    samples = like.sizes["sample"]
    chunks = {"sample": sample_chunk_size(samples), "position": min(chunk_size(positions, samples), positions)}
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
        self._arrays: dict[str, ChunkedArray] = {}
        with self._reading():
            counts = self._outline(source) if isinstance(source, Path) else source
        self.attrs: dict[str, Any] = counts.attrs
        self.samples: list[str] = counts["sample"].to_numpy().tolist()
        self.evidence = kinds_of(counts)
        self.size: int = (self._arrays["pos"] if self._arrays else counts).sizes["position"]
        # Format 1 lists the pairs of SNVs that share fragments, where format 2 has their haplotypes.
        self._counts = counts.drop_dims("link", errors="ignore").assign_attrs(panel_size=self.size)

    def _outline(self, path: Path) -> xr.Dataset:
        """The store with no position and no allele. The arrays along those stay on disk."""
        attributes, names, labels = _contents(path)
        arrays, nothing = {name: ChunkedArray(path / name) for name in names}, dict.fromkeys(ROWS, slice(0))
        self._arrays = {name: array for name, array in arrays.items() if set(ROWS) & set(array.dimensions)}
        variables = {name: (array.dimensions, array.read(nothing)) for name, array in arrays.items()}
        return xr.Dataset(variables, attrs=attributes).set_coords(labels)

    @property
    def path(self) -> Path:
        assert isinstance(self._source, Path)
        return self._source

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
        return self._part(name, dict.fromkeys(ROWS, slice(start, stop)))

    def _part(self, name: Any, region: dict[str, slice]) -> np.ndarray:
        with self._reading():
            if name in self._arrays:
                return self._arrays[name].read(region)
            values = self._counts.variables[name].isel(region, missing_dims="ignore").to_numpy()
        return values.astype(object) if values.dtype.kind == "T" else values

    def read(self, start: int, stop: int, *, numbers: bool = True, without: Sequence[str] = ()) -> xr.Dataset:
        """Counts of some positions, in memory. Without `numbers`, only their labels."""
        region = {"allele": slice(*np.searchsorted(self._owners, [start, stop])), "position": slice(start, stop)}
        whole = self._counts if numbers else self._counts.drop_dims("evidence")
        whole = whole.drop_vars(without) if without else whole
        # To build these again would take longer than to read a small chunk.
        indexes = {name: index for name, index in whole.xindexes.items() if name in set(whole.dims) - set(ROWS)}
        parts = {
            name: values if name in indexes else xr.Variable(values.dims, self._part(name, region), fastpath=True)
            for name, values in whole.variables.items()
        }
        parts["allele_position"] = xr.Variable("allele", self._owners[region["allele"]] - start)
        labels = xr.Coordinates({name: parts.pop(name) for name in whole.coords}, indexes)
        return xr.Dataset(parts, labels, whole.attrs)


@lru_cache(maxsize=2)
def _reopen(path: Path, token: UUID) -> CountsStore:
    """A worker opens a store once for all the tasks that were handed the same object."""
    return CountsStore(path)
