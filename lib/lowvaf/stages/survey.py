"""One pass over a counts store: each sample's totals, and the evenly spread positions that stand for the rest."""

from functools import partial

import numpy as np
import xarray as xr

from lowvaf.counts import BASES, depth_of, join_positions, take_positions
from lowvaf.models.sites import total
from lowvaf.runner.workers import Workers
from lowvaf.stores import CountsStore, chunks_of

CALLABLE_DEPTH = 20
"""Fragments at which a germline variant shows."""


def survey_store(store: CountsStore, index: np.ndarray, workers: Workers) -> tuple[xr.Dataset, xr.Dataset]:
    """The Counts at the positions of `index`, and the totals."""
    chunks = chunks_of(store.size, len(store.samples))
    tasks = [(start, stop, index[slice(*np.searchsorted(index, [start, stop]))] - start) for start, stop in chunks]
    parts, totals = [], None
    for part, more in workers.map("Surveying", partial(_survey_chunk, store), tasks):
        parts.append(part)
        totals = more if totals is None else totals + more
    assert totals is not None
    return join_positions(parts), totals


def _survey_chunk(store: CountsStore, start: int, stop: int, index: np.ndarray) -> tuple[xr.Dataset, xr.Dataset]:
    counts = store.read(start, stop)
    depth, shown = total(depth_of(counts)), np.zeros((len(store.samples), len(BASES), len(BASES)), np.int64)
    if "bases" in counts:
        for code, base in enumerate(BASES):
            at_base = counts["bases"].to_numpy().compress(counts["ref"].to_numpy() == base, axis=1)
            shown[:, code] = np.einsum("speb->seb", at_base, dtype=np.int64).sum(axis=1)[:, : len(BASES)]
    totals = {
        "depth": ("sample", depth.sum(axis=1)),
        "callable": ("sample", (depth >= CALLABLE_DEPTH).sum(axis=1)),
        "shown": (("sample", "ref", "base"), shown),
    }
    return take_positions(counts, index), xr.Dataset(totals)
