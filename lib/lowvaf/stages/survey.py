"""A pass over a counts store: each sample's totals, and the positions that stand for the rest."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from lowvaf.compiled import inline_kernel
from lowvaf.counts import BASES, base_codes, bases_of, depth_of, join_positions, take_positions, without_pieces
from lowvaf.models.batches import spread
from lowvaf.models.sites import total
from lowvaf.runner.workers import Workers
from lowvaf.stores import CountsStore, chunks_of

CALLABLE_DEPTH = 20
"""Fragments at which a germline variant shows."""
UNUSED_LABELS = ("chrom", "pos", "context", "homopolymer")
WORTH_ANOTHER_PASS = 2
"""Positions chosen by depth are read only if they hold this many times the fragments of evenly spread ones."""


@dataclass(frozen=True)
class Survey:
    counts: xr.Dataset | None
    """At evenly spread positions."""
    totals: xr.Dataset
    depth: np.ndarray
    """Of each position of the store, in all samples together."""


def survey_store(store: CountsStore, samples: int, workers: Workers, *, with_counts: bool = True) -> Survey:
    """`samples` is how many will be learnt from, which sets the number of positions."""
    parts, depths, surveyed, totals = [], [], [], dict[str, np.ndarray]()
    tasks = _tasks(store, spread(store.size, samples))
    for part, more, depth, of_part in workers.map("Surveying", partial(_survey_chunk, store, with_counts), tasks):
        parts += [part] if with_counts else []
        depths.append(depth)
        surveyed.append(of_part)
        totals = {name: totals.get(name, 0) + values for name, values in more.items()}
    totals["median_depth"] = np.median(np.hstack(surveyed), axis=1, overwrite_input=True)
    by_sample = xr.Dataset({name: (("sample", "ref", "base")[: one.ndim], one) for name, one in totals.items()})
    return Survey(join_positions(parts) if with_counts else None, by_sample, np.concatenate(depths))


def positions_to_learn_from(depth: np.ndarray, samples: int) -> np.ndarray:
    """Evenly spread positions or, if most of the fragments lie elsewhere, as many chosen by their depth.

    Position i is then taken with the chance min(1, c * depth[i]), where c makes the chances add up to that number.
    """
    even = spread(len(depth), samples)
    if np.count_nonzero(depth) <= len(even):
        deep = np.flatnonzero(depth)
    else:
        falling = np.sort(depth)[::-1].astype(np.float64)
        # With the k deepest taken for certain, the rest share the other places. The right k gives the largest c.
        rest = np.cumsum(falling[::-1])[::-1][: len(even)]
        c = np.max((len(even) - np.arange(len(even))) / rest)
        deep = np.flatnonzero(
            np.diff(np.floor(np.cumsum(np.minimum(1, c * depth.astype(np.float64))) + 0.5), prepend=0)
        )
    return deep if depth[deep].sum() > WORTH_ANOTHER_PASS * depth[even].sum() else even


def counts_at(store: CountsStore, index: np.ndarray, workers: Workers) -> xr.Dataset:
    tasks = [task for task in _tasks(store, index) if len(task[-1])]
    return join_positions(list(workers.map("Sampling positions", partial(_take, store), tasks)))


def _tasks(store: CountsStore, index: np.ndarray) -> list[tuple[int, int, np.ndarray]]:
    chunks = chunks_of(store.size, len(store.samples))
    return [(start, stop, index[slice(*np.searchsorted(index, [start, stop]))] - start) for start, stop in chunks]


def _take(store: CountsStore, start: int, stop: int, index: np.ndarray) -> xr.Dataset:
    return take_positions(store.read(start, stop), index)


def _survey_chunk(
    store: CountsStore, with_counts: bool, start: int, stop: int, index: np.ndarray
) -> tuple[Any, dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """The Counts at `index`, each sample's totals, each position's depth, and each sample's depth at `index`."""
    counts, samples = store.read(start, stop, without=() if with_counts else UNUSED_LABELS), len(store.samples)
    shown = np.zeros((samples, len(BASES), len(BASES)), np.int64)
    if "bases" in counts:
        depth = np.empty((samples, stop - start), np.int64)
        # The pieces of a longer change are no errors.
        _add_up(bases_of(without_pieces(counts)), base_codes(counts["ref"].to_numpy()), depth, shown)
    else:
        depth = total(depth_of(counts))
    totals = {"depth": depth.sum(axis=1), "callable": (depth >= CALLABLE_DEPTH).sum(axis=1), "shown": shown}
    part = take_positions(counts, index) if with_counts else None
    return part, totals, depth.sum(axis=0).astype(np.float32), depth[:, index].astype(np.int32)


@inline_kernel
def _add_up(bases: np.ndarray, ref_code: np.ndarray, depth: np.ndarray, shown: np.ndarray) -> None:
    """`depth` is by sample and position, and `shown` by sample, reference base and base."""
    for sample in range(bases.shape[0]):
        for position in range(bases.shape[1]):
            a = c = g = t = deleted = 0
            for kind in range(bases.shape[2]):
                seen = bases[sample, position, kind]
                a, c, g, t, deleted = a + seen[0], c + seen[1], g + seen[2], t + seen[3], deleted + seen[4]
            depth[sample, position] = a + c + g + t + deleted
            row = shown[sample, ref_code[position]]
            row[0], row[1], row[2], row[3] = row[0] + a, row[1] + c, row[2] + g, row[3] + t
