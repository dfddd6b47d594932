"""Samples that were counted apart, brought onto the same rows of Counts. An allele is a tuple of ALLELE_COLUMNS."""

from collections.abc import Iterable

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.counts import OBSERVATIONS, base_codes, repeat_unit
from lowvaf.pileup.counter import SPAN_CODEC, Piece, check_room, empty_tally
from lowvaf.pileup.events import find_events
from lowvaf.pileup.layout import ANCHOR, CHANGE, COUNT, EVENTS, LAST, LETTERS, OWNER, TEXT, TEXT_USED
from lowvaf.pileup.panel import CODES, Region
from lowvaf.pileup.spans import indel_depths

_DECODED = LETTERS.ljust(256, b"N")


class _IndelTable:
    """Gives an indel the same row, from 1 up, whichever sample or table it comes from."""

    def __init__(self, positions: int) -> None:
        self.tally = empty_tally(positions, 1)

    def rows_of(self, events: np.ndarray, text: np.ndarray) -> np.ndarray:
        rows = np.empty(len(events), np.int64)
        find_events(events.astype(np.int64), text, self.tally, rows)
        check_room(self.tally, "The run")
        return rows

    def add_alleles(self, alleles: list[tuple]) -> np.ndarray:
        """Returns them as events."""
        inserted, events = [alt[1:] for _, _, _, alt, *_ in alleles], np.zeros((len(alleles), COUNT), np.int64)
        lengths = np.array(list(map(len, inserted)), np.int64)
        places = [(owner, pos - 1, end - 1, len(alt) - len(ref)) for owner, pos, ref, alt, end, _ in alleles]
        events[:, [OWNER, ANCHOR, LAST, CHANGE]] = np.reshape(places, (-1, 4))
        events[:, TEXT] = np.cumsum(lengths) - lengths
        self.rows_of(events, np.frombuffer(bytearray("".join(inserted), "ascii").translate(CODES), np.uint8))
        return events


def _shown_indels(piece: Piece) -> np.ndarray:
    return piece.events[piece.events[:, CHANGE] != 0]


def sparse_rows(region: Region, positions: dict[str, np.ndarray], pieces: Iterable[Piece]) -> list[tuple]:
    """The indels that the reads of a region spell."""
    table = _IndelTable(region.size)
    for piece in pieces:
        indels = _shown_indels(piece)
        table.rows_of(indels[indels[:, COUNT::2].any(axis=1)], piece.text)
    tally, alleles = table.tally, []
    events = tally.events[1 : tally.used[EVENTS] + 1]
    shifts = positions["place"][events[:, OWNER]] - positions["pos"][events[:, OWNER]] + 1
    text = tally.text[: tally.used[TEXT_USED]].tobytes().translate(_DECODED).decode()
    for owner, anchor, last, change, at, shift in np.column_stack([events[:, OWNER : TEXT + 1], shifts]).tolist():
        ref = region.sequence[anchor + shift : anchor + shift + 1 + max(-change, 0)].decode()
        inserted = text[at : at + max(change, 0)]
        copies = (last - anchor) // len(repeat_unit(inserted or ref[1:]))
        alleles.append((owner, anchor + 1, ref, ref[0] + inserted, last + 1, copies))
    return sorted(alleles)


def dense_rows(
    positions: dict[str, np.ndarray], alleles: list[tuple], pieces: list[Piece]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `bases`, `allele_count` and `allele_depth` of some samples. `positions` needs `ref` and `origin`."""
    kinds, size = pieces[0].matches.shape
    bases = np.zeros((len(pieces), size, kinds, len(OBSERVATIONS)), np.int32)
    count = np.zeros((len(pieces), len(alleles) + 1, 2 * kinds), np.int32)
    depth = np.zeros((len(pieces), len(alleles) + 1, kinds), np.int32)
    table = _IndelTable(size)
    events = table.add_alleles(alleles)
    anchor, last = events[:, [ANCHOR, LAST]].T + positions["origin"][events[:, OWNER]]
    windows = np.column_stack([anchor, last, np.maximum.accumulate(last)])
    ref_code = base_codes(positions["ref"])
    for sample, piece in enumerate(pieces):
        _place_matches(piece.matches, ref_code, bases[sample])
        bases[sample].reshape(-1)[piece.others[0]] = piece.others[1]
        indels = _shown_indels(piece)
        # An indel on which the mates always disagreed has no row, and lands in the spare one at the end.
        count[sample, np.minimum(table.rows_of(indels, piece.text) - 1, len(alleles))] = indels[:, COUNT:]
        indel_depths(np.frombuffer(SPAN_CODEC.decode(piece.spans), np.int64).reshape(-1, 2), windows, depth[sample])
    return bases, count[:, :-1, ::2], depth[:, :-1] - count[:, :-1, 1::2]


@inline_kernel
def _place_matches(matches: np.ndarray, ref_code: np.ndarray, bases: np.ndarray) -> None:
    for position in range(len(bases)):
        for kind in range(len(matches)):
            bases[position, kind, np.uint64(ref_code[position])] = matches[kind, position]
