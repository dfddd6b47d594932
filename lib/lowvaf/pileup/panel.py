"""The targets, cut into regions: the pieces in which a sample is counted, cached and resumed."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from lowvaf.inputs.intervals import united
from lowvaf.inputs.reference import Reference
from lowvaf.limits import MAX_READ_INDEL_LENGTH
from lowvaf.pileup.lanes import LANES
from lowvaf.pileup.layout import COLUMN, END, LETTERS, SHIFT, START, Layout
from lowvaf.repeats import sequence_features

REGION_SIZE = 1 << 16
MARGIN = MAX_READ_INDEL_LENGTH + 2
"""Reference fetched on each side of a target: enough to left-align any indel that touches it."""
GAP = b"NN"
"""Between two windows of a region's sequence."""
CODES = bytes(LETTERS.find(letter) % len(LETTERS) for letter in range(256))


def cut_regions(targets: pd.DataFrame, reference: Reference) -> list[pd.DataFrame]:
    """Tables of intervals, each of REGION_SIZE positions but the last. Ambiguous reference bases are left out."""
    parts = [_unambiguous(part, reference) for part in _cut(targets, 16 * REGION_SIZE)]
    return _cut(pd.concat(parts), REGION_SIZE) if parts else []


def _cut(intervals: pd.DataFrame, size: int) -> list[pd.DataFrame]:
    """Into tables of so many positions. Each row gets the `previous_end` on its contig, or -1."""
    chrom, start, end = columns_of(intervals)
    offsets = np.append(0, np.cumsum(end - start))
    edges = np.union1d(offsets, cuts := np.arange(0, offsets[-1], size))
    row = offsets.searchsorted(edges[:-1], "right") - 1
    chrom, start = chrom[row], start[row] + edges[:-1] - offsets[row]
    end, previous_end = start + np.diff(edges), np.full(len(row), -1)
    previous_end[1:] = np.where(chrom[1:] == chrom[:-1], end[:-1], -1)
    table = pd.DataFrame({"chrom": chrom, "start": start, "end": end, "previous_end": previous_end})
    return [table[first:stop].reset_index(drop=True) for first, stop in pairwise([*edges.searchsorted(cuts), len(row)])]


def _unambiguous(targets: pd.DataFrame, reference: Reference) -> pd.DataFrame:
    chrom, start, end = columns_of(targets)
    letters = np.frombuffer(reference.fetch_all(zip(chrom, start.tolist(), end.tolist(), strict=True), b"N"), np.uint8)
    first, stop = np.flatnonzero(np.diff(letters != ord("N"), prepend=False)).reshape(-1, 2).T
    offsets = np.append(0, np.cumsum(end - start + 1))
    row = offsets.searchsorted(first, "right") - 1
    shift = start[row] - offsets[row]
    return pd.DataFrame({"chrom": chrom[row], "start": first + shift, "end": stop + shift})


def columns_of(intervals: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The chrom, start and end."""
    return np.asarray(intervals["chrom"].array), *(intervals[name].to_numpy(np.int64) for name in ("start", "end"))  # type: ignore[return-value]


def size_of(intervals: pd.DataFrame) -> int:
    return int(intervals["end"].to_numpy().sum() - intervals["start"].to_numpy().sum())


def origins_of(intervals: pd.DataFrame, lengths: dict[str, int]) -> np.ndarray:
    """For each position, where its contig begins if the region's contigs are laid end to end."""
    chrom, start, end = columns_of(intervals)
    number, names = pd.factorize(chrom)
    origins = np.cumsum([0, *(2 * lengths[name] + MARGIN for name in names)])
    return np.repeat(origins[number], end - start)


@dataclass(frozen=True)
class Region:
    """A table of intervals with the reference around them."""

    intervals: pd.DataFrame
    layouts: dict[str, Layout]
    sequence: bytearray
    size: int

    def positions(self) -> dict[str, np.ndarray]:
        """The columns that Counts has for each position, and its `place` in `sequence`."""
        intervals = np.concatenate([layout.intervals for layout in self.layouts.values()])
        lengths = intervals[:, END] - intervals[:, START]
        position = np.arange(self.size) + np.repeat(intervals[:, START] - intervals[:, COLUMN], lengths)
        place = position + np.repeat(intervals[:, SHIFT], lengths)
        context, homopolymer = sequence_features(self.sequence, place)
        return {
            "chrom": np.repeat(self.intervals["chrom"].to_numpy(str), lengths),
            "pos": position + 1,
            "ref": np.frombuffer(self.sequence, np.uint8)[place].astype(np.uint32).view("U1"),
            "context": context,
            "homopolymer": homopolymer,
            "place": place,
        }


def load_region(
    intervals: pd.DataFrame, reference: Reference, primers: pd.DataFrame | None = None, min_base_quality: int = 0
) -> Region:
    (chroms, start, end), windows = columns_of(intervals), list[tuple[str, int, int]]()
    columns, origins = np.cumsum(end - start) - (end - start), origins_of(intervals, reference.lengths)
    known = np.column_stack([start, end, intervals["previous_end"].to_numpy(), columns])
    place, tables = 0, {}
    for chrom in dict.fromkeys(chroms):
        own = known[chroms == chrom]
        low, high = united((own[:, [START, END]] + [-MARGIN, MARGIN]).clip(0, reference.lengths[chrom])).T
        places = place + np.append(0, np.cumsum(high - low + len(GAP)))
        around = np.column_stack([places[:-1] - low, low, high])[high.searchsorted(own[:, START], "right")]
        tables[chrom], place = np.hstack([own, around]), places[-1]
        windows += [(chrom, *window) for window in zip(low.tolist(), high.tolist(), strict=True)]
    sequence = reference.fetch_all(windows, GAP)
    sequence += b"N" * LANES
    codes = np.frombuffer(sequence.translate(CODES), np.uint8)
    layouts = {
        chrom: Layout(table, codes, *primers_of(primers, chrom), int(origins[table[0, COLUMN]]), min_base_quality)
        for chrom, table in tables.items()
    }
    return Region(intervals, layouts, sequence, len(origins))


def primers_of(primers: pd.DataFrame | None, chrom: str) -> tuple[np.ndarray, np.ndarray]:
    if primers is None:
        return np.zeros((0, 2), np.int64), np.zeros((0, 2), np.int64)
    primers = primers[primers["chrom"] == chrom]
    left = primers.loc[primers["strand"] != "-", ["start", "end"]].to_numpy(np.int64)
    right = -primers.loc[primers["strand"] != "+", ["end", "start"]].to_numpy(np.int64)
    return np.ascontiguousarray(np.unique(left, axis=0)), np.ascontiguousarray(np.unique(right, axis=0))
