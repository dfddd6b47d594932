"""The fragments at a site, whole, under the pileup's rules: for realignment, read-level evidence and pictures."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from lowvaf.config.parameters import PileupOptions
from lowvaf.inputs.alignments import Alignment
from lowvaf.pileup import decoding, records
from lowvaf.pileup.panel import primers_of
from lowvaf.pileup.reader import Batch, HeldRecords, Reader, open_reader
from lowvaf.pileup.streams import Choice, parts_in

DELETED = ord("-")
COMPLEMENT = bytes.maketrans(b"ACGT", b"TGCA")
SHARED_STRETCH, SHARED_GAP = 1024, 150
"""Windows this close together mostly hold the same reads, which are then decoded once."""


class Fragments(NamedTuple):
    """A row for each counted read, by position. With UMIs, a read is a consensus and a fragment is a molecule.

    Positions are 0-based and half-open. Every field is an array, so compiled code can take the whole.
    """

    fragment: np.ndarray
    """Numbered from 0. Two mates that are both here share a number."""
    mate: np.ndarray
    """Its row, or -1."""
    start: np.ndarray
    end: np.ndarray
    first: np.ndarray
    """From here up to `stop` the read's bases count; primers lie outside."""
    stop: np.ndarray
    left: np.ndarray
    """The fragment's two ends: the read's own, unless a mate faces it."""
    right: np.ndarray
    left_clip: np.ndarray
    """Soft-clipped bases."""
    right_clip: np.ndarray
    flag: np.ndarray
    mapping_quality: np.ndarray
    read_group: np.ndarray
    """An index into `Alignment.read_groups`."""
    evidence: np.ndarray
    """The read's own kind, as an index into `evidence.MOLECULE_KINDS`."""
    offset: np.ndarray
    """Where the read starts in `bases` and `qualities`."""
    length: np.ndarray
    cigar_offset: np.ndarray
    cigar_length: np.ndarray
    family: np.ndarray
    """Two columns: the reads behind a consensus, from each strand of the molecule. 1 and 0 without UMIs."""
    bases: np.ndarray
    """Letters of all reads end to end, soft clips included. `=` is the reference base."""
    qualities: np.ndarray
    """255 where the file has none."""
    cigar: np.ndarray
    """Operations of all reads end to end, each as `length << 4 | kind`."""

    @property
    def size(self) -> int:
        """The number of fragments."""
        return int(self.fragment.max(initial=-1)) + 1

    @property
    def is_reverse(self) -> np.ndarray:
        return self.flag & records.REVERSE != 0

    def take(self, rows: np.ndarray) -> "Fragments":
        """Some reads, by ascending index or by mask, with their fragments numbered anew."""
        rows = np.arange(len(self.mate))[rows]
        new_row = np.full(len(self.mate) + 1, -1)
        new_row[rows] = np.arange(len(rows))
        mate = new_row[self.mate[rows]]
        return Fragments(_numbered(mate), mate, *(field[rows] for field in self[2:-3]), *self[-3:])  # type: ignore[call-arg]

    def index_at(self, position: int) -> np.ndarray:
        """For each read, the index in `bases` of its base there; -2 in a deletion; -1 if it is absent or masked."""
        index = np.empty(len(self.mate), np.int64)
        decoding.locate(self.start, self.offset, self.cigar, self.cigar_offset, self.cigar_length, position, index)
        return np.where((self.first <= position) & (position < self.stop), index, -1)

    def observed(self, position: int, min_quality: int, ref: str = "=") -> tuple[np.ndarray, np.ndarray]:
        """Each fragment's letter there (A, C, G, T, DELETED, or 0 for none) and its kind of evidence, as counted."""
        index = self.index_at(position)
        base = np.where(self.bases[index] == ord("="), ord(ref), self.bases[index])
        is_good = (index >= 0) & (self.qualities[index] >= min_quality) & np.isin(base, list(b"ACGT="))
        return self.agreed(np.where(index == decoding.IN_DELETION, DELETED, base * is_good))

    def agreed(self, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From what each read shows, with 0 for nothing, to what each fragment shows and on what kind of evidence.

        Mates that agree are one observation; mates that disagree are none.
        """
        together, kind = np.empty((2, len(shown)), np.int64)
        size = decoding.join_mates(shown.astype(np.int64), self.mate, self.flag, self.evidence, together, kind)
        return together[:size], kind[:size]


def fragments_at(
    alignment: Alignment,
    windows: pd.DataFrame | dict[str, np.ndarray],
    options: PileupOptions,
    primers: pd.DataFrame | None = None,
) -> Iterator[tuple[int, Fragments]]:
    """For each window (chrom, start, end), its row's number and the reads whose aligned part touches it.

    The file is read once, so windows come by contig and start. They may overlap.
    A column `share` bounds the memory at great depth: a window then gets that share of its fragments, chosen by name.
    """
    chroms, ends = np.asarray(windows["chrom"]), np.asarray(windows["end"], np.int64)
    starts = np.maximum(np.asarray(windows["start"], np.int64), 0)
    shares = np.minimum(np.asarray(windows.get("share", 1)), np.ones(len(starts)))
    with open_reader(alignment, options) as reader:
        for chrom in dict.fromkeys(chroms):
            rows, masks = np.flatnonzero(chroms == chrom), primers_of(primers, chrom)
            groups = _nearby(rows[np.argsort(starts[rows], kind="stable")], starts, ends)
            stretches = np.array([(starts[group[0]], ends[group].max()) for group in groups])
            batches = _reads_in(reader, chrom, stretches, np.array([shares[group].max() for group in groups]))
            for group, batch in zip(groups, batches, strict=True):
                reads = _decoded(batch, masks, options.mates == "merge", alignment.is_consensus)
                if len(group) == 1:
                    yield group[0], reads
                    continue
                draws = decoding.draws(*batch) if shares[group].min() < 1 else 0
                for row in group:
                    inside = (reads.start < ends[row]) & (reads.end > starts[row]) & (draws < shares[row])
                    yield row, reads if inside.all() else reads.take(inside)


def parts_at(
    alignment: Alignment,
    windows: list[tuple],
    options: PileupOptions,
    primers: pd.DataFrame | None,
    choices: Mapping[tuple, Choice] | None = None,
) -> Iterator[tuple[tuple, Fragments]]:
    """Each window (chrom, start, end) with its fragments, in bounded memory: a deep one comes several times.

    The windows are in order and lie apart. With a choice of reads for each, they come once.
    """
    merge_mates = options.mates == "merge"
    with open_reader(alignment, options) as reader:
        for chrom, of_contig in groupby(windows, itemgetter(0)):
            own, masks = list(of_contig), primers_of(primers, chrom)
            spans, chosen = np.array([window[1:] for window in own]), choices and [choices[window] for window in own]
            for number, part in parts_in(reader, chrom, spans, merge_mates, chosen or None):
                yield own[number], _decoded(part, masks, merge_mates, alignment.is_consensus)


def unmapped_mates(alignment: Alignment, chrom: str, start: int, end: int, reach: int) -> Iterator[bytes]:
    """The bases of the unmapped reads whose mates lie within reach of a range, turned to face those mates."""
    start, end = max(start - reach, 0), end + reach
    with open_reader(alignment, PileupOptions()) as reader:
        if not reader.may_have_unmapped(chrom):
            return
        for data, listed in reader.batches(chrom, np.array([start]), np.array([end])):
            _, first, _, fate = listed.T
            if (is_wanted := (fate == records.FATES.index("unmapped")) & (start <= first) & (first < end)).any():
                reads = _decoded((data, listed[is_wanted]), primers_of(None, chrom), False, False)
                faces = reads.is_reverse != (reads.flag & records.MATE_REVERSE != 0)
                for at, size, is_facing in zip(reads.offset, reads.length, faces, strict=True):
                    letters = reads.bases[at : at + size].tobytes()
                    yield letters if is_facing else letters[::-1].translate(COMPLEMENT)


def _nearby(rows: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> list[list[int]]:
    groups: list[list[int]] = []
    for row in rows.tolist():
        if not groups or starts[row] > min(starts[groups[-1][0]] + SHARED_STRETCH, ends[groups[-1][-1]] + SHARED_GAP):
            groups.append([])
        groups[-1].append(row)
    return groups


def _reads_in(reader: Reader, chrom: str, stretches: np.ndarray, shares: np.ndarray) -> Iterator[Batch]:
    """The counted records that touch each stretch. Stretches ascend by their start."""
    starts, reach = stretches[:, 0].copy(), np.maximum.accumulate(stretches[:, 1])
    batches, held, reached = reader.batches(chrom, starts, reach), HeldRecords(), -1
    most = shares.max()
    for (start, end), share in zip(stretches.tolist(), shares.tolist(), strict=True):
        held.keep(held.batch()[1][:, records.END] > start)
        while reached < end and (batch := next(batches, None)):
            data, listed = batch
            reached = listed[-1, records.START]
            held.add(data, listed[: decoding.keep_wanted(data, listed, starts, reach, shares)])
        data, listed = held.batch()
        # A neighbour may have asked for a greater share.
        own, share = listed.copy(), share if share < most else 1.0
        yield data, own[: decoding.keep_wanted(data, own, np.array([start]), np.array([end]), np.array([share]))]


def _decoded(batch: Batch, primers: tuple[np.ndarray, np.ndarray], merge_mates: bool, is_consensus: bool) -> Fragments:
    data, listed = batch
    mate = decoding.find_mates(data, listed, 1 << 31) if merge_mates else np.full(len(listed), -1)
    table, family, *flat = decoding.decode(data, listed, *primers, is_consensus)
    return Fragments(_numbered(mate), mate, *table, family, *flat)  # type: ignore[call-arg]


def _numbered(mate: np.ndarray) -> np.ndarray:
    number = np.empty(len(mate), np.int64)
    decoding.number_fragments(mate, number)
    return number
