"""Reads joined with their mates, and counted, as they stream by.

A paired read waits until its mate comes or can no longer overlap it. Mates are matched by name and read group
alone, because tools that clip or realign reads often leave the mate's position stale.
"""

from typing import NamedTuple

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.pileup import records as bam
from lowvaf.pileup.bases import count_bases
from lowvaf.pileup.events import count_indels, note_spans
from lowvaf.pileup.hints import note_clips
from lowvaf.pileup.layout import END, PREVIOUS_END, SPANS, START, Layout, Tally
from lowvaf.pileup.primers import masked
from lowvaf.pileup.records import Read, copy, first_above, is_prefix, read_at
from lowvaf.pileup.tags import hash_name
from lowvaf.raw import int32_at, uint16_at

MOST_SPANS = 4 << 16
"""More than a fragment can have: a CIGAR holds under 65,536 operations."""
TYPICAL_WORDS, WORDS_IN_A_CACHE_LINE = 48, 8
CHAIN, HASH, EXPIRY, WORDS, HEADER = range(5)
"""The words that precede a waiting record. An EXPIRY of 0 says that it has been counted."""


class Waiting(NamedTuple):
    """Reads that wait for their mates, end to end, chained from buckets by the hash of their names."""

    words: np.ndarray
    """Word 0 says how many are in use."""
    data: np.ndarray
    """The same memory, as bytes."""
    buckets: np.ndarray


@inline_kernel
def count_records(
    data: np.ndarray, records: np.ndarray, merge_mates: bool, layout: Layout, tally: Tally, waiting: Waiting
) -> int:
    """Count listed records until the spans or the waiting reads need room. Returns how many were dealt with."""
    intervals = layout.intervals
    interval = first_above(intervals, END, records[0, bam.START])
    for index in range(len(records)):
        at, start, fate = records[index, bam.OFFSET], records[index, bam.START], records[index, bam.FATE]
        while intervals[interval, END] <= start:
            interval += 1
        if records[index, bam.END] <= intervals[interval, START]:
            continue
        if fate == bam.COUNTED:
            words = HEADER + (4 + int32_at(data, at) + 7 >> 3)
            if waiting.words[0] + words > len(waiting.words) or tally.used[SPANS] + MOST_SPANS > len(tally.spans):
                return index
            mate = 0
            if merge_mates and bam.can_have_mate(data, at):
                mate = _find_mate_or_wait(data, at, records[index, bam.END], waiting)
            if mate >= 0:
                _count_fragment(data, at, waiting.data, mate, layout, tally)
        # A read that touches two regions is the first one's to report.
        tally.fates[fate] += start >= intervals[interval, PREVIOUS_END]
    return len(records)


@inline_kernel
def fetch_mates(data: np.ndarray, records: np.ndarray, waiting: Waiting, entries: np.ndarray) -> int:
    """Draw the likely mates of some records into the cache. The result only keeps the loads from being dropped.

    A deep amplicon's waiting reads fill main memory. Asked for one by one, each would stall the count; in loops
    this short, many are on their way at once.
    """
    for index in range(len(records)):
        entries[index] = hash_name(data, records[index, bam.OFFSET]) & len(waiting.buckets) - 1
    for index in range(len(records)):
        entries[index] = waiting.buckets[entries[index]]
    touched, last = 0, len(waiting.words) - 1
    for index in range(len(records)):
        for word in range(0, TYPICAL_WORDS, WORDS_IN_A_CACHE_LINE):
            touched += waiting.words[min(entries[index] + word, last)]
    return touched


@inline_kernel
def _find_mate_or_wait(data: np.ndarray, at: int, end: int, waiting: Waiting) -> int:
    """The offset of the waiting mate that overlaps this read; or -1, having put the read in line."""
    words, name = waiting.words, data[at + bam.NAME : at + bam.NAME + data[at + bam.NAME_LENGTH]]
    digest = hash_name(data, at)
    bucket = digest & len(waiting.buckets) - 1
    number, start = uint16_at(data, at + bam.FLAG) & bam.MATE_NUMBER, int32_at(data, at + bam.POSITION)
    entry, before = np.int64(waiting.buckets[bucket]), np.int64(0)
    while entry:
        mate = 8 * (entry + HEADER)
        if (
            words[entry + HASH] == digest
            and words[entry + EXPIRY] > start
            and not number & uint16_at(waiting.data, mate + bam.FLAG)
            and waiting.data[mate + bam.NAME_LENGTH] == len(name)
            and is_prefix(name, waiting.data[mate + bam.NAME :])
        ):
            words[entry + EXPIRY] = 0
            if before:
                words[before + CHAIN] = words[entry + CHAIN]
            else:
                waiting.buckets[bucket] = words[entry + CHAIN]
            return int(mate)
        entry, before = words[entry + CHAIN], entry
    entry, read = words[0], read_at(data, at)
    record = data[at : read.quality + read.length]
    copy(record, waiting.data[8 * (entry + HEADER) :])
    words[entry + HASH], words[entry + EXPIRY], words[entry + WORDS] = digest, end, HEADER + (len(record) + 7 >> 3)
    words[entry + CHAIN], waiting.buckets[bucket] = waiting.buckets[bucket], entry
    words[0] += words[entry + WORDS]
    return -1


@inline_kernel
def release(position: int, layout: Layout, tally: Tally, waiting: Waiting) -> int:
    """Count alone the waiting reads that end by `position`. Returns the words left, or -1 if the spans need room."""
    words, entry, left = waiting.words, 1, 0
    while entry < words[0]:
        if words[entry + EXPIRY] > position:
            left += words[entry + WORDS]
        elif words[entry + EXPIRY]:
            if tally.used[SPANS] + MOST_SPANS > len(tally.spans):
                return -1
            _count_fragment(waiting.data, 8 * (entry + HEADER), waiting.data, np.int64(0), layout, tally)
            words[entry + EXPIRY] = 0
        entry += words[entry + WORDS]
    return left


@inline_kernel
def close_up(waiting: Waiting) -> None:
    """Move the reads that still wait together, and chain them from the buckets, which start empty."""
    words, entry, free = waiting.words, 1, 1
    while entry < words[0]:
        size = words[entry + WORDS]
        if words[entry + EXPIRY]:
            if free < entry:
                copy(words[entry : entry + size], words[free:])
            bucket = words[free + HASH] & len(waiting.buckets) - 1
            words[free + CHAIN], waiting.buckets[bucket] = waiting.buckets[bucket], free
            free += size
        entry += size
    words[0] = free


@inline_kernel
def _count_fragment(
    data: np.ndarray, at: int, mate_data: np.ndarray, mate_at: int, layout: Layout, tally: Tally
) -> None:
    """Count a read, with its mate unless `mate_at` is 0."""
    left, right = layout.left_primers, layout.right_primers
    read = masked(data, at, left, right)
    mate = (
        masked(mate_data, mate_at, left, right) if mate_at else Read(0, 0, 0, 0, 0, 0, read.first, read.first, 0, 0, 0)
    )
    count_bases(data, read, mate_data, mate, layout, tally)
    note_spans(data, read, mate_data, mate, layout.origin, tally)
    if (read.kinds | mate.kinds) & (1 << bam.INSERTION | 1 << bam.DELETION):
        count_indels(data, read, mate_data, mate, layout, tally)
    if (read.kinds | mate.kinds) & 1 << bam.SOFT_CLIP:
        note_clips(data, read, mate_data, mate, uint16_at(data, at + bam.FLAG) & bam.REVERSE != 0, layout, tally)
