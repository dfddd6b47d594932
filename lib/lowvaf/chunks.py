"""The chunks of a Zarr array of format 2, read and written straight from their files.

A run moves thousands of small chunks. Through xarray and zarr, that took four times as long as counting the reads,
and merely making the stores took a fifth of a small run.
"""

import json
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import xarray as xr
from numcodecs import Blosc, VLenUTF8, blosc, get_codec

blosc.use_threads = False  # As zarr sets it. Work is spread over processes.
LARGEST_KEPT_CHUNK = 1 << 18


def write_json(path: Path, content: Mapping[Any, Any]) -> None:
    path.write_text(json.dumps(content, default=np.generic.item), "utf-8")


def create_array(folder: Path, variable: xr.Variable, chunk: list[int]) -> None:
    """Chunks of zeros are written too, so that a missing file is always a fault.

    With zstd the counts would take half the room, 2% of their BAM files in place of 4%, but twice as long to pack.
    """
    values = variable.to_numpy()
    values = values.astype(object) if values.dtype.kind == "T" else values
    layout = {
        "zarr_format": 2,
        "shape": values.shape,
        "chunks": chunk,
        "dtype": values.dtype.str,
        "fill_value": None,
        "order": "C",
        "filters": [VLenUTF8().get_config()] if values.dtype.hasobject else None,
        "compressor": Blosc("lz4", 5).get_config(),
    }
    folder.mkdir()
    write_json(folder / ".zarray", layout)
    write_json(folder / ".zattrs", variable.attrs | {"_ARRAY_DIMENSIONS": variable.dims})
    ChunkedArray(folder).write(values, {})


class ChunkedArray:
    def __init__(self, folder: Path) -> None:
        self._folder, self._layout = folder, json.loads((folder / ".zarray").read_bytes())
        self.dimensions: list[str] = json.loads((folder / ".zattrs").read_bytes())["_ARRAY_DIMENSIONS"]
        self._dtype, self._chunk = np.dtype(self._layout["dtype"]), tuple(self._layout["chunks"])
        self._codecs = [get_codec(one) for one in (*(self._layout["filters"] or ()), self._layout["compressor"]) if one]
        self._last_read: tuple[Path | None, np.ndarray] = None, np.zeros(0)

    def grow(self, sizes: Mapping[str, int]) -> None:
        shape = [sizes.get(name, size) for name, size in self.sizes.items()]
        if shape != self._layout["shape"]:
            self._layout["shape"] = shape
            write_json(self._folder / ".zarray", self._layout)

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dimensions, self._layout["shape"], strict=True))

    def is_whole(self) -> bool:
        chunks = np.ceil(np.divide(self._layout["shape"], self._chunk)).prod()
        return not chunks or len(list(self._folder.glob("[0-9]*"))) == chunks

    def read(self, region: Mapping[str, slice]) -> np.ndarray:
        """All of any dimension that the region does not name."""
        ranges = [range(size)[region.get(name, slice(None))] for name, size in self.sizes.items()]
        values = np.empty([len(rows) for rows in ranges], self._dtype)
        for file, in_chunk, in_values in self._overlaps(ranges):
            last, chunk = self._last_read
            if file != last and (chunk := self._load(file)).nbytes <= LARGEST_KEPT_CHUNK:
                self._last_read = file, chunk  # Alleles are read a few at a time.
            values[in_values] = chunk[in_chunk]
        return values

    def write(self, values: np.ndarray, starts: Mapping[str, int]) -> None:
        """Two processes may write at once, but not to one chunk."""
        self._last_read = None, np.zeros(0)
        firsts = [starts.get(name, 0) for name in self.dimensions]
        ranges = [range(first, first + size) for first, size in zip(firsts, values.shape, strict=True)]
        for file, in_chunk, in_values in self._overlaps(ranges):
            chunk = values[in_values]
            if chunk.shape != self._chunk:
                blank = (
                    np.full(self._chunk, "", object) if self._dtype.hasobject else np.zeros(self._chunk, self._dtype)
                )
                chunk = self._load(file).copy() if file.exists() else blank
                chunk[in_chunk] = values[in_values]
            encoded = np.ascontiguousarray(chunk, self._dtype)
            if self._dtype.kind == "U":  # Blosc shuffles the bytes of one letter much faster than those of a word.
                encoded = encoded.view(np.uint32)
            for codec in self._codecs:
                encoded = codec.encode(encoded)
            draft = file.with_name(f".{uuid4().hex}.partial")
            draft.write_bytes(encoded)  # type: ignore[arg-type]
            draft.replace(file)

    def _load(self, file: Path) -> np.ndarray:
        data = file.read_bytes()
        for codec in reversed(self._codecs):
            data = codec.decode(data)
        values = np.asarray(data) if self._dtype.hasobject else np.frombuffer(data, self._dtype)
        return values.reshape(self._chunk, order=self._layout["order"])

    def _overlaps(self, ranges: list[range]) -> Iterator[tuple[Path, tuple[slice, ...], tuple[slice, ...]]]:
        """Each chunk that holds a part of the ranges: its file, and where that part lies in it and in the ranges."""
        for parts in product(*map(_parts_along, ranges, self._chunk)):
            numbers, in_chunk, in_ranges = zip(*parts, strict=True) if parts else ((0,), (), ())
            yield self._folder / ".".join(map(str, numbers)), in_chunk, in_ranges


def _parts_along(rows: range, size: int) -> Iterator[tuple[int, slice, slice]]:
    for edge in range(rows.start - rows.start % size, rows.stop, size) if rows else ():
        start, stop = max(edge, rows.start), min(edge + size, rows.stop)
        yield edge // size, slice(start - edge, stop - edge), slice(start - rows.start, stop - rows.start)
