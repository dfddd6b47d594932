"""Chunks that are coded directly, against zarr's own reading and writing."""

import numpy as np
import pytest
import xarray as xr

from lowvaf import stores
from lowvaf.chunks import ChunkedArray


@pytest.mark.parametrize("dtype", [np.int32, "U5", object])
def test_any_regions_agree_with_zarr(tmp_path, dtype):
    rng, path = np.random.default_rng(0), tmp_path / "a.zarr"
    numbers = rng.integers(0, 999, (5, 23, 2))
    expected = np.char.add(numbers.astype(str), "é").astype(dtype) if dtype != np.int32 else numbers.astype(dtype)
    stores.create_store(path, xr.Dataset({"v": (list("xyz"), expected[:, :3])}), "model", {"x": 2, "y": 4})
    for start, stop in ((3, 4), (4, 13), (13, 23)):
        stores.resize(path, y=stop)
        for rows in (slice(0, 3), slice(3, 5)):
            stores.write_region(path, {"v": expected[rows, start:stop]}, x=rows.start, y=start)
    stores.seal(path)
    np.testing.assert_array_equal(xr.open_zarr(path, chunks=None)["v"].to_numpy().astype(dtype), expected)
    for start, stop in rng.integers(0, 30, (20, 2)):
        found = ChunkedArray(path / "v").read({"y": slice(start, stop), "x": slice(1, 4)})
        np.testing.assert_array_equal(found, expected[1:4, start:stop])


@pytest.mark.parametrize("consolidated", [True, False])
def test_xarray_opens_a_store_as_the_dataset_that_it_was_made_from(tmp_path, consolidated):
    like = xr.Dataset(
        {"rate": (("site", "sample"), [[0.0, np.nan], [1e-9, 2]]), "known": ("site", [True, False]), "whole": 3.5},
        {"sample": np.array(["é 1", ""], object), "ref": ("site", ["A", "CGT"]), "far": ("none", np.zeros(0, object))},
        {"rounds": np.int64(3), "setup": {"primers": None}},
    )
    stores.create_store(tmp_path / "s.zarr", like, "model", {"site": 1})
    stores.seal(tmp_path / "s.zarr")
    opened = xr.open_zarr(tmp_path / "s.zarr", chunks=None, consolidated=consolidated)
    xr.testing.assert_identical(opened, like.assign_attrs(lowvaf_store="model", format_version=stores.FORMAT_VERSION))
    assert stores.check_store(tmp_path / "s.zarr", "model") == opened.attrs
