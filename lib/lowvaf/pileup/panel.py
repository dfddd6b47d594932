"""The targets, cut into regions: the pieces in which a sample is counted, cached and resumed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lowvaf.counts import sequence_features
from lowvaf.inputs.intervals import united
from lowvaf.inputs.reference import Reference
from lowvaf.limits import MAX_READ_INDEL_LENGTH
from lowvaf.pileup.lanes import LANES
from lowvaf.pileup.layout import COLUMN, END, LETTERS, SHIFT, START, Layout

REGION_SIZE = 1 << 15
MARGIN = MAX_READ_INDEL_LENGTH + 2
"""Reference fetched on each side of a target: enough to left-align any indel that touches it."""
CODES = bytes(LETTERS.find(letter) % len(LETTERS) for letter in range(256))


def cut_regions(targets: pd.DataFrame, reference: Reference) -> list[pd.DataFrame]:
    """Tables of intervals, each of REGION_SIZE positions but the last. Ambiguous reference bases are left out."""
    rows, size, previous = [], 0, ("", 0)
    for chrom, start, end in _unambiguous(targets, reference):
        while start < end:
            stop = min(end, start + REGION_SIZE - size % REGION_SIZE)
            rows.append((size // REGION_SIZE, chrom, start, stop, previous[1] if previous[0] == chrom else -1))
            size, start, previous = size + stop - start, stop, (chrom, stop)
    table = pd.DataFrame(rows, columns=["region", "chrom", "start", "end", "previous_end"])
    return [intervals.drop(columns="region").reset_index(drop=True) for _, intervals in table.groupby("region")]


def _unambiguous(targets: pd.DataFrame, reference: Reference) -> Iterator[tuple[str, int, int]]:
    step = 32 * REGION_SIZE
    for chrom, start, end in targets[["chrom", "start", "end"]].itertuples(index=False):
        for offset in range(start, end, step):
            for run in re.finditer(b"[ACGT]+", reference.fetch(chrom, offset, min(offset + step, end))):
                yield chrom, offset + run.start(), offset + run.end()


def size_of(intervals: pd.DataFrame) -> int:
    return int((intervals["end"] - intervals["start"]).sum())


@dataclass(frozen=True)
class Region:
    """A table of intervals with the reference around them."""

    intervals: pd.DataFrame
    layouts: dict[str, Layout]
    sequence: bytes
    size: int

    def positions(self) -> dict[str, np.ndarray]:
        """The columns that Counts has for each position; its `place` in `sequence`; and its contig's `origin`."""
        intervals = np.concatenate([layout.intervals for layout in self.layouts.values()])
        row = np.repeat(np.arange(len(intervals)), intervals[:, END] - intervals[:, START])
        position = np.arange(self.size) + (intervals[:, START] - intervals[:, COLUMN])[row]
        place = position + intervals[row, SHIFT]
        context, homopolymer = sequence_features(self.sequence, place)
        chrom = self.intervals["chrom"].tolist()
        return {
            "chrom": np.array(chrom)[row],
            "pos": position + 1,
            "ref": np.frombuffer(self.sequence, np.uint8)[place].astype(np.uint32).view("U1"),
            "context": context,
            "homopolymer": homopolymer,
            "place": place,
            "origin": np.array([self.layouts[name].origin for name in chrom])[row],
        }


def load_region(
    intervals: pd.DataFrame, reference: Reference, primers: pd.DataFrame | None = None, min_base_quality: int = 0
) -> Region:
    sequence, column, origin, tables = bytearray(), 0, 0, {}
    for chrom, part in intervals.groupby("chrom", sort=False):
        start, end, previous_end = part[["start", "end", "previous_end"]].to_numpy(np.int64).T
        low, high = united(np.column_stack([start - MARGIN, end + MARGIN]).clip(0, reference.lengths[chrom])).T
        window, shifts = high.searchsorted(start, "right"), []
        for window_start, window_end in zip(low.tolist(), high.tolist(), strict=True):
            shifts.append(len(sequence) - window_start)
            sequence += reference.fetch(chrom, window_start, window_end) + b"NN"
        columns = column + np.cumsum(end - start) - (end - start)
        table = np.column_stack(
            [start, end, previous_end, columns, np.array(shifts)[window], low[window], high[window]]
        )
        tables[chrom] = np.ascontiguousarray(table), origin
        column, origin = column + int((end - start).sum()), origin + 2 * reference.lengths[chrom] + MARGIN
    codes = np.frombuffer((sequence + b"N" * LANES).translate(CODES), np.uint8)
    layouts = {
        chrom: Layout(table, codes, *primers_of(primers, chrom), origin, min_base_quality)
        for chrom, (table, origin) in tables.items()
    }
    return Region(intervals, layouts, bytes(sequence), column)


def primers_of(primers: pd.DataFrame | None, chrom: str) -> tuple[np.ndarray, np.ndarray]:
    if primers is None:
        return np.zeros((0, 2), np.int64), np.zeros((0, 2), np.int64)
    primers = primers[primers["chrom"] == chrom]
    left = primers.loc[primers["strand"] != "-", ["start", "end"]].to_numpy(np.int64)
    right = -primers.loc[primers["strand"] != "+", ["end", "start"]].to_numpy(np.int64)
    return np.ascontiguousarray(np.unique(left, axis=0)), np.ascontiguousarray(np.unique(right, axis=0))
