"""Reads joined with their mates, and counted, as they stream by.

A paired read waits until its mate comes or can no longer overlap it. Mates are matched by name and read group
alone, because tools that clip or realign reads often leave the mate's position stale.
"""

from typing import NamedTuple

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.pileup import records as bam
from lowvaf.pileup.bases import count_bases
from lowvaf.pileup.events import count_indels
from lowvaf.pileup.hints import note_clips, note_unmapped_mate
from lowvaf.pileup.lanes import LANES
from lowvaf.pileup.layout import END, PREVIOUS_END, SPANS, START, Layout, Tally
from lowvaf.pileup.primers import masked
from lowvaf.pileup.records import Read, first_above
from lowvaf.pileup.reserves import reserve
from lowvaf.pileup.spans import MOST_SPANS, note_spans
from lowvaf.pileup.tags import hash_name
from lowvaf.raw import int32_at, int64_at, move_bytes, prefetch, uint16_at

FIRST, FREE, LIMIT, BUCKET_MASK, NO_ENTRIES = range(5)
"""The words that head the queue: where its entries start and end, and how much of its memory it may use for now."""
FEWEST_WORDS, RESERVED_WORDS, WORDS_TO_A_BUCKET, MOST_BUCKETS = 1 << 15, 1 << 22, 16, 1 << 22
CHAIN, HASH, EXPIRY, WORDS, HEADER = range(5)
"""The words that precede a waiting record. An EXPIRY of 0 says that it has been counted."""
AHEAD, CACHE_LINE, TYPICAL_ENTRY = 8, 64, 320
"""A deep amplicon's waiting reads overflow the cache, so each is asked for some records before it is needed."""
RUN = 128
"""Records between two looks for reads that wait in vain. The processor predicts long runs of one task better."""


class Waiting(NamedTuple):
    """A queue of reads that wait for their mates, chained from buckets by the hash of their names, newest first."""

    words: np.ndarray
    data: np.ndarray
    """The same memory as bytes, which go on a little further."""
    buckets: np.ndarray


def empty_queue() -> Waiting:
    """It keeps to the start of its memory for as long as it can, to stay in the cache."""
    words = reserve("queue", RESERVED_WORDS, np.int64)
    words[:NO_ENTRIES] = NO_ENTRIES, NO_ENTRIES, 0, 0
    return Waiting(words[:-LANES], words.view(np.uint8), reserve("buckets", MOST_BUCKETS, np.int32))


def with_room(waiting: Waiting) -> Waiting:
    if waiting.words[LIMIT] <= len(waiting.words):
        return waiting
    words = np.empty(4 * waiting.words[LIMIT], np.int64)
    words[: waiting.words[FREE]] = waiting.words[: waiting.words[FREE]]
    return Waiting(words[:-LANES], words.view(np.uint8), waiting.buckets)


@inline_kernel
def count_records(
    data: np.ndarray,
    records: np.ndarray,
    hashes: np.ndarray,
    merge_mates: bool,
    layout: Layout,
    tally: Tally,
    waiting: Waiting,
) -> int:
    """Count listed records or, given none, all that still wait. `data` must go on for LANES bytes past the last.

    Returns -1 when done or, if the spans or the queue need room first, how many records were dealt with.
    `hashes` is scratch for each record and 2 * AHEAD more.
    """
    intervals, words, buckets = layout.intervals, waiting.words, waiting.buckets
    for index in range(len(records)):
        hashes[index] = hash_name(data, records[index, bam.OFFSET]) if merge_mates else 0
    index, reached = 0, records[0, bam.START] if len(records) else 1 << 31
    interval = min(first_above(intervals, END, reached), len(intervals) - 1)
    while tally.used[SPANS] + MOST_SPANS <= len(tally.spans):
        oldest, mate_at = words[FIRST], 0
        if oldest < words[FREE] and words[oldest + EXPIRY] <= reached:
            words[FIRST] += words[oldest + WORDS]
            if not words[oldest + EXPIRY]:
                continue
            source, at = waiting.data, 8 * (oldest + HEADER)
        elif index == len(records):
            return -1
        else:
            source, at = data, records[index, bam.OFFSET]
            start, end, fate = records[index, bam.START], records[index, bam.END], records[index, bam.FATE]
            room = HEADER + (4 + int32_at(data, at) + 7 >> 3)
            if words[FREE] + room > words[LIMIT]:
                _close_up(words, buckets, room)
                if words[LIMIT] > len(words):
                    break
            prefetch(np.int64(buckets.ctypes.data) + 4 * (hashes[index + 2 * AHEAD] & words[BUCKET_MASK]))
            likely = np.int64(words.ctypes.data) + 8 * buckets[hashes[index + AHEAD] & words[BUCKET_MASK]]
            for line in range(0, TYPICAL_ENTRY + CACHE_LINE, CACHE_LINE):
                prefetch(likely + line)
            digest, reached, index = hashes[index], reached if index % RUN else start, index + 1
            while intervals[interval, END] <= start:
                interval += 1
            if end <= intervals[interval, START]:
                continue
            # A read that touches two regions is the first one's to report.
            tally.fates[fate] += start >= intervals[interval, PREVIOUS_END]
            if fate != bam.COUNTED:
                continue
            if merge_mates and bam.can_have_mate(data, at):
                mate_at = _find_mate_or_wait(data, at, digest, end, waiting)
                if mate_at < 0:
                    continue

        read = masked(source, at, layout.left_primers, layout.right_primers)
        mate = Read(0, 0, 0, 0, 0, 0, read.first, read.first, 0, 0, 0)
        if mate_at:
            mate = masked(waiting.data, mate_at, layout.left_primers, layout.right_primers)
        count_bases(source, read, waiting.data, mate, interval, layout, tally)
        note_spans(source, read, waiting.data, mate, layout.origin, tally)
        if (read.kinds | mate.kinds) & (1 << bam.INSERTION | 1 << bam.DELETION):
            count_indels(source, read, waiting.data, mate, layout, tally)
        flag = uint16_at(source, at + bam.FLAG)
        if (read.kinds | mate.kinds) & 1 << bam.SOFT_CLIP:
            note_clips(source, read, waiting.data, mate, flag & bam.REVERSE != 0, layout, tally)
        if flag & bam.MATE_UNMAPPED:
            note_unmapped_mate(read, flag & bam.REVERSE != 0, layout, tally)
    return index


@inline_kernel
def _find_mate_or_wait(data: np.ndarray, at: int, digest: int, end: int, waiting: Waiting) -> int:
    """The offset of the waiting mate that overlaps this read; or -1, having put the read in line."""
    words, bucket = waiting.words, np.uint64(digest & waiting.words[BUCKET_MASK])
    number, start = uint16_at(data, at + bam.FLAG) & bam.MATE_NUMBER, int32_at(data, at + bam.POSITION)
    entry, before = np.int64(waiting.buckets[bucket]), np.int64(0)
    while entry >= words[FIRST]:
        mate = 8 * (entry + HEADER)
        if (
            words[entry + HASH] == digest
            and words[entry + EXPIRY] > start
            and not number & uint16_at(waiting.data, mate + bam.FLAG)
            and _same_name(data, at, waiting.data, mate)
        ):
            words[entry + EXPIRY] = 0
            if before:
                words[before + CHAIN] = words[entry + CHAIN]
            else:
                waiting.buckets[bucket] = words[entry + CHAIN]
            return int(mate)
        entry, before = words[entry + CHAIN], entry
    entry, size = words[FREE], bam.tags_at(data, at) - at
    move_bytes(np.int64(words.ctypes.data) + 8 * (entry + HEADER), np.int64(data.ctypes.data) + at, size)
    words[entry + HASH], words[entry + EXPIRY], words[entry + WORDS] = digest, end, HEADER + (size + 7 >> 3)
    words[entry + CHAIN], waiting.buckets[bucket] = waiting.buckets[bucket], entry
    words[FREE] += HEADER + (size + 7 >> 3)
    return -1


@inline_kernel
def _same_name(data: np.ndarray, at: int, other_data: np.ndarray, other: int) -> bool:
    step, left = bam.NAME, uint16_at(data, at + bam.NAME_LENGTH) & 255
    same = left == other_data[other + bam.NAME_LENGTH]
    while same and left > 0:
        same = (int64_at(data, at + step) ^ int64_at(other_data, other + step)) << 8 * max(8 - left, 0) == 0
        step, left = step + 8, left - 8
    return bool(same)


@inline_kernel
def _close_up(words: np.ndarray, buckets: np.ndarray, room: int) -> None:
    """Move the reads that still wait to the front, leave room for three times as many, and chain them anew."""
    entry, free, address = words[FIRST], NO_ENTRIES, np.int64(words.ctypes.data)
    while entry < words[FREE]:
        size = words[entry + WORDS]
        if words[entry + EXPIRY]:
            move_bytes(address + 8 * free, address + 8 * entry, 8 * size * (free < entry))
            free += size
        entry += size
    words[FIRST], words[FREE], words[LIMIT] = NO_ENTRIES, free, max(4 * free + room, words[LIMIT], FEWEST_WORDS)
    while words[BUCKET_MASK] + 1 < min(words[LIMIT] // WORDS_TO_A_BUCKET, len(buckets)):
        words[BUCKET_MASK] = 2 * words[BUCKET_MASK] + 1
    for bucket in range(words[BUCKET_MASK] + 1):
        buckets[bucket] = 0
    entry = NO_ENTRIES
    while entry < free:
        bucket = words[entry + HASH] & words[BUCKET_MASK]
        words[entry + CHAIN], buckets[bucket] = buckets[bucket], entry
        entry += words[entry + WORDS]
