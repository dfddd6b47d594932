"""Reads joined into fragments, their primers masked.

A paired read waits until its mate comes or can no longer overlap it. Mates are matched by name alone, because
tools that clip or realign reads often leave the mate's position stale.
"""

from typing import NamedTuple

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.pileup import records as bam
from lowvaf.pileup.bases import count_bases
from lowvaf.pileup.events import count_indels, note_spans
from lowvaf.pileup.layout import END, PREVIOUS_END, SPANS, START, Layout, Tally
from lowvaf.pileup.records import Read, first_above, operation_at, read_at
from lowvaf.raw import int32_at, uint16_at

PRIMER_SLACK = 5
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
            if merge_mates and uint16_at(data, at + bam.FLAG) & bam.PAIRED:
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
        entries[index] = _hash_name(data, records[index, bam.OFFSET]) & len(waiting.buckets) - 1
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
    digest = _hash_name(data, at)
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
            and _is_prefix(name, waiting.data[mate + bam.NAME :])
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
    _copy(record, waiting.data[8 * (entry + HEADER) :])
    words[entry + HASH], words[entry + EXPIRY], words[entry + WORDS] = digest, end, HEADER + (len(record) + 7 >> 3)
    words[entry + CHAIN], waiting.buckets[bucket] = waiting.buckets[bucket], entry
    words[0] += words[entry + WORDS]
    return -1


@inline_kernel
def _hash_name(data: np.ndarray, record: int) -> int:
    name = data[record + bam.NAME : record + bam.NAME + data[record + bam.NAME_LENGTH]]
    digest = len(name)
    for at in range(0, len(name) - 3, 4):
        digest = (digest ^ int32_at(name, at)) * 0x2545F4914F6CDD1D
    for at in range(len(name) & ~3, len(name)):
        digest = digest * 257 + name[at]
    digest = (digest ^ digest >> 32) * 0x2545F4914F6CDD1D
    return digest ^ digest >> 32


@inline_kernel
def _is_prefix(name: np.ndarray, other: np.ndarray) -> bool:
    differences = np.uint8(0)
    for index in range(len(name)):
        differences = np.uint8(differences | name[index] ^ other[index])
    return not differences


@inline_kernel
def _copy(source: np.ndarray, destination: np.ndarray) -> None:
    for index in range(len(source)):
        destination[index] = source[index]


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
                _copy(words[entry : entry + size], words[free:])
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
    read = _masked(data, at, layout)
    mate = _masked(mate_data, mate_at, layout) if mate_at else Read(0, 0, 0, 0, 0, 0, read.first, read.first, 0, 0)
    count_bases(data, read, mate_data, mate, layout, tally)
    note_spans(data, read, mate_data, mate, layout.origin, tally)
    if (read.kinds | mate.kinds) & (1 << bam.INSERTION | 1 << bam.DELETION):
        count_indels(data, read, mate_data, mate, layout, tally)


@inline_kernel
def _masked(data: np.ndarray, at: int, layout: Layout) -> Read:
    """The read without the primers at the two ends of its fragment."""
    read = read_at(data, at)
    if not len(layout.left_primers) + len(layout.right_primers):
        return read
    left, left_clip = read.start, _soft_clip(data, read.cigar, read.sequence, 4)
    right, right_clip = read.end, _soft_clip(data, read.sequence - 4, read.cigar - 4, -4)
    flag, template = uint16_at(data, at + bam.FLAG), int32_at(data, at + bam.TEMPLATE_LENGTH)
    facing = bam.PAIRED | (0 if read.strand else bam.MATE_REVERSE)
    same_contig = int32_at(data, at + bam.MATE_CONTIG) == int32_at(data, at + bam.CONTIG)
    if same_contig and flag & (bam.PAIRED | bam.MATE_UNMAPPED | bam.MATE_REVERSE) == facing:
        mate_start = int32_at(data, at + bam.MATE_POSITION)
        if read.strand and 0 <= mate_start < read.end and mate_start != left:
            left, left_clip = mate_start, 0
        elif not read.strand and template > 0 and left + template != right:
            right, right_clip = left + template, 0
    cigar, sequence, quality, length, start, end, _, _, strand, kinds = read
    first = max(start, _primer_end(layout.left_primers, left, left_clip))
    stop = min(end, -_primer_end(layout.right_primers, -right, right_clip))
    return Read(cigar, sequence, quality, length, start, end, first, max(first, stop), strand, kinds)


@inline_kernel
def _soft_clip(data: np.ndarray, entry: int, stop: int, step: int) -> int:
    for at in range(entry, stop, step):
        kind, size = operation_at(data, at)
        if (bam.USES_READ | bam.USES_REFERENCE) >> kind & 1:
            return size if kind == bam.SOFT_CLIP else 0
    return 0


@inline_kernel
def _primer_end(primers: np.ndarray, edge: int, clipped: int) -> int:
    """The inner end of the primer that starts nearest to a fragment's edge, or within its soft clip."""
    inner, nearest = -(1 << 62), 1 << 62
    for primer in range(first_above(primers, 0, edge - clipped - PRIMER_SLACK - 1), len(primers)):
        if primers[primer, 0] > edge + PRIMER_SLACK:
            break
        if abs(primers[primer, 0] - edge) <= nearest:
            inner, nearest = primers[primer, 1], abs(primers[primer, 0] - edge)
    return inner
