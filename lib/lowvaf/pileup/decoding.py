"""Kernels that turn listed BAM records into the arrays of `Fragments`."""

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.pileup import records as bam
from lowvaf.pileup.layout import LETTERS
from lowvaf.pileup.primers import fragment_ends, masked
from lowvaf.pileup.records import USES_READ, USES_REFERENCE, copy, read_at, soft_clips
from lowvaf.pileup.tags import family_of, hash_fragment, hash_name
from lowvaf.raw import int32_at, int64_at, prefetch, uint16_at

ABSENT, IN_DELETION = -1, -2
AHEAD = 16
"""Records between asking for memory and using it."""
LETTER_PAIRS = np.array([[first, second] for first in LETTERS for second in LETTERS], np.uint8).view("<u2")[:, 0].copy()


def find_mates(data: np.ndarray, listed: np.ndarray, reach: int) -> np.ndarray:
    """Each record's mate among those that start within `reach` of it: its row, or -1."""
    mates, hashes = np.full(len(listed), -1), np.empty(len(listed), np.int64)
    _find_mates(data, listed, reach, hashes, np.full(2 << len(listed).bit_length(), -1, np.int32), mates)
    return mates


@inline_kernel
def _find_mates(
    data: np.ndarray, listed: np.ndarray, reach: int, hashes: np.ndarray, slots: np.ndarray, mates: np.ndarray
) -> None:
    # The mate's number takes the last two bits of the hash, so that a search need not go back to the records.
    for row in range(len(listed)):
        prefetch(data[listed[min(row + AHEAD, len(listed) - 1), bam.OFFSET] + bam.NAME :].ctypes.data)
        at = listed[row, bam.OFFSET]
        number = (uint16_at(data, at + bam.FLAG) & bam.MATE_NUMBER) >> 6
        hashes[row] = hash_name(data, at) << 2 | number if bam.can_have_mate(data, at) else 0
    for row in range(len(listed)):
        prefetch(slots[hashes[min(row + AHEAD, len(listed) - 1)] >> 2 & len(slots) - 1 :].ctypes.data)
        digest = hashes[row]
        if not digest:
            continue
        slot = digest >> 2 & len(slots) - 1
        while slots[slot] >= 0 and hashes[slots[slot]] >> 2 != digest >> 2:
            slot = slot + 1 & len(slots) - 1
        other = slots[slot]
        is_free = other >= 0 and mates[other] < 0 and not hashes[other] & digest & 3
        if is_free and listed[row, bam.START] - listed[other, bam.START] <= reach:
            mates[row], mates[other] = other, row
        else:
            slots[slot] = row


@inline_kernel
def join_mates(
    shown: np.ndarray, mates: np.ndarray, flags: np.ndarray, evidence: np.ndarray, joined: np.ndarray, kinds: np.ndarray
) -> int:
    """Fill in what each fragment shows, and its kind of evidence. Returns the number of fragments."""
    count = 0
    for row, mate in enumerate(mates):
        if 0 <= mate < row:
            continue
        if mate < 0 or not shown[mate]:
            joined[count], kinds[count] = shown[row], evidence[row]
        elif not shown[row]:
            joined[count], kinds[count] = shown[mate], evidence[mate]
        else:
            first, second = (mate, row) if flags[row] & bam.SECOND_MATE else (row, mate)
            joined[count] = shown[row] if shown[row] == shown[mate] else 0
            kinds[count] = bam.JOINT_KIND[evidence[first], evidence[second]]
        count += 1
    return count


@inline_kernel
def number_fragments(mates: np.ndarray, numbers: np.ndarray) -> None:
    count = 0
    for row, mate in enumerate(mates):
        numbers[row] = numbers[mate] if 0 <= mate < row else count
        count += not 0 <= mate < row


def draws(data: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """For each record, a number from 0 to 1 that its mate shares."""
    drawn = np.empty(len(listed))
    _draw_all(data, listed, drawn)
    return drawn


@inline_kernel
def _draw_all(data: np.ndarray, listed: np.ndarray, drawn: np.ndarray) -> None:
    for row in range(len(listed)):
        drawn[row] = draw(data, listed[row, bam.OFFSET], row)


@inline_kernel
def draw(data: np.ndarray, at: int, number: int) -> float:
    """By a record's name or, if it has none, by its number."""
    return (hash_fragment(data, at, number) & 0xFFFFFFFF) / (1 << 32)


@inline_kernel
def keep_wanted(data: np.ndarray, listed: np.ndarray, starts: np.ndarray, reach: np.ndarray, shares: np.ndarray) -> int:
    """Move to the front the counted records that touch a stretch and are drawn within its share. Returns how many."""
    count = first = 0
    for row in range(len(listed)):
        while first < len(reach) and reach[first] <= listed[row, bam.START]:
            first += 1
        share, stretch = 0.0, first
        while stretch < len(starts) and starts[stretch] < listed[row, bam.END]:
            share, stretch = max(share, shares[stretch]), stretch + 1
        is_drawn = share >= 1 or (share > 0 and draw(data, listed[row, bam.OFFSET], row) < share)
        if is_drawn and listed[row, bam.FATE] == bam.COUNTED:
            for column in range(listed.shape[1]):
                listed[count, column] = listed[row, column]
            count += 1
    return count


def decode(
    data: np.ndarray, listed: np.ndarray, left: np.ndarray, right: np.ndarray, is_consensus: bool
) -> tuple[np.ndarray, ...]:
    """The fields of Fragments from `start` to `cigar_length` as rows of one table, then each of the others."""
    table, family = np.empty((16, len(listed)), np.int64), np.zeros((len(listed), 2), np.int64)
    letters, operations = _describe(data, listed, left, right, table)
    # Two spare bases let an index of -1 or -2 be looked up where there are no reads.
    bases, qualities = np.zeros((2, letters + 2), np.uint8)
    cigar = np.empty(operations, np.int64)
    _spell_out(data, listed, table, is_consensus, family, bases.view("<u2"), qualities, cigar)
    return table, family, bases, qualities, cigar


@inline_kernel
def _describe(
    data: np.ndarray, listed: np.ndarray, left_primers: np.ndarray, right_primers: np.ndarray, table: np.ndarray
) -> tuple[int, int]:
    letters = operations = 0
    for row in range(len(listed)):
        at = listed[row, bam.OFFSET]
        read = masked(data, at, left_primers, right_primers)
        left, right = fragment_ends(data, at, read)
        left_clip, right_clip = soft_clips(data, read)
        places = (read.start, read.end, read.first, read.stop, left, right, left_clip, right_clip)
        group = uint16_at(data, at + bam.NOTE) >> bam.SUPPORT_BITS
        labels = (uint16_at(data, at + bam.FLAG), np.int64(data[at + bam.MAPPING_QUALITY]), group, read.evidence)
        parts = (letters, read.length, operations, read.sequence - read.cigar >> 2)
        for column in range(8):
            table[column, row] = places[column]
        for column in range(4):
            table[8 + column, row], table[12 + column, row] = labels[column], parts[column]
        letters, operations = letters + (read.length + 1 & ~1), operations + parts[3]
    return letters, operations


@inline_kernel
def _spell_out(
    data: np.ndarray,
    listed: np.ndarray,
    table: np.ndarray,
    is_consensus: bool,
    family: np.ndarray,
    pairs: np.ndarray,
    qualities: np.ndarray,
    cigar: np.ndarray,
) -> None:
    for row in range(len(listed)):
        at, offset = listed[row, bam.OFFSET], table[12, row]
        read = read_at(data, at)
        packed, letters = data[read.sequence : read.quality], pairs[offset >> 1 :]
        for index in range(len(packed)):
            letters[index] = LETTER_PAIRS[packed[index]]
        copy(data[read.quality : read.quality + read.length], qualities[offset:])
        for index in range(table[15, row]):
            cigar[table[14, row] + index] = int32_at(data, read.cigar + 4 * index) & 0xFFFFFFFF
        family[row, 0], family[row, 1] = family_of(data, at) if is_consensus else (1, 0)


@inline_kernel
def locate(
    starts: np.ndarray,
    offsets: np.ndarray,
    cigar: np.ndarray,
    cigar_offsets: np.ndarray,
    cigar_lengths: np.ndarray,
    position: int,
    found: np.ndarray,
) -> None:
    for row in range(len(starts)):
        ahead, index, found[row] = position - starts[row], offsets[row], ABSENT
        for operation in cigar[cigar_offsets[row] : cigar_offsets[row] + cigar_lengths[row]]:
            kind, size = operation & 15, operation >> 4
            if USES_REFERENCE >> kind & 1:
                if 0 <= ahead < size and kind != bam.SKIP:
                    found[row] = IN_DELETION if kind == bam.DELETION else index + ahead
                ahead -= size
            index += size * (USES_READ >> kind & 1)


@inline_kernel
def next_difference(these: np.ndarray, those: np.ndarray, at: int) -> int:
    """The first index from `at` where `those` letters are not `these`, or else the number of `these`."""
    while at + 8 <= len(these) and int64_at(these, at) == int64_at(those, at):
        at += 8
    while at < len(these) and these[np.uint64(at)] == those[np.uint64(at)]:
        at += 1
    return at
