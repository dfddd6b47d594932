"""The vote of a family's reads in one direction: first on their indels, then base by base, weighed by quality.

A base's weight is the sum of the qualities of the reads that show it. It stands if it has three quarters of all the
weight, and its quality is its weight less the others'. In a family, two reads must show it; in a duplex, each strand
votes apart and the two must agree. Elsewhere the consensus has N, so that no base claims more support than it has.
"""

from typing import NamedTuple

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.pileup import records as bam

OFFSET, SPAN, STRAND, INDELS = range(4)
"""Columns of the members: a read's record, its length on the reference, its strand, and a hash of its indels."""
CODES = (1, 2, 4, 8, 0)
"""A, C, G, T and `=`, as BAM has them."""
N = 15
COUNT_BITS, MOST_VOTERS, BEST_WEIGHT = 5, 31, 63
"""A base's count of reads and its weight share 16 bits. So many reads of a strand leave no doubt."""
NO_QUALITY, USUAL_QUALITY, BEST_QUALITY = 255, 30, 93
STRIDE = 64
"""Rows are worked in whole strides, which vector instructions do with no remainder."""


class Ballots(NamedTuple):
    """Scratch, along the read that the consensus is laid on."""

    votes: np.ndarray
    """By strand, code and base."""
    weights: np.ndarray
    codes: np.ndarray
    """Two rows: the result, and a second strand's."""
    qualities: np.ndarray
    unpacked: np.ndarray


def empty_ballots(longest_read: int) -> Ballots:
    size = longest_read + 2 * STRIDE
    codes, qualities = np.zeros((2, 2, size), np.uint8)
    votes, weights = np.zeros((2, len(CODES), size), np.uint16), np.zeros(size, np.uint16)
    return Ballots(votes, weights, codes, qualities, np.zeros(size, np.uint8))


@inline_kernel
def in_strides(length: int) -> int:
    return (length + STRIDE - 1) // STRIDE * STRIDE


@inline_kernel
def vote(data: np.ndarray, members: np.ndarray, ballots: Ballots) -> tuple[int, int, int]:
    """Leave the consensus of some reads in the first row of the ballots' codes and qualities.

    Returns the offset of the read whose alignment it has, and the reads behind it from the top and the bottom strand.
    """
    frame, top, bottom = _vote_on_indels(data, members)
    read = bam.read_at(data, members[frame, OFFSET])
    if top + bottom == 1:
        _unpack(data, read, ballots.codes[0])
        bam.copy(data[read.quality : read.quality + read.length], ballots.qualities[0])
        return members[frame, OFFSET], top, bottom
    size, is_duplex = in_strides(read.length), top > 0 and bottom > 0
    for strand in range(1 + is_duplex):
        votes, voters = ballots.votes[strand], 0
        for code in range(len(CODES)):
            _clear(votes[code, :size])
        for row in range(len(members)):
            agrees = members[row, INDELS] == members[frame, INDELS]
            if agrees and voters < MOST_VOTERS and (members[row, STRAND] == strand or not is_duplex):
                _cast(data, bam.read_at(data, members[row, OFFSET]), read, size, votes, ballots)
                voters += 1
        _count(votes, 2 - is_duplex, ballots.codes[strand, :size], ballots.qualities[strand])
    if is_duplex:
        _join_strands(ballots.codes[0, :size], ballots.codes[1], ballots.qualities[0], ballots.qualities[1])
    return members[frame, OFFSET], top, bottom


@inline_kernel
def _vote_on_indels(data: np.ndarray, members: np.ndarray) -> tuple[int, int, int]:
    """The longest read with the winning indels, and the reads of each strand that have them.

    Unless they are most of each strand's reads, that one read stands alone.
    """
    is_unanimous = True
    for row in range(len(members)):
        members[row, INDELS] = _hash_indels(data, members[row, OFFSET])
        is_unanimous &= members[row, INDELS] == members[0, INDELS]
    # Boyer and Moore's majority vote, with each read's mean quality as its weight.
    winner, lead = members[0, INDELS], 0.0
    for row in range(0 if is_unanimous else len(members)):
        weight = _mean_quality(data, members[row, OFFSET])
        lead += weight if members[row, INDELS] == winner else -weight
        if lead < 0:
            winner, lead = members[row, INDELS], -lead
    frame, longest = 0, -1
    top = bottom = top_against = bottom_against = 0
    for row in range(len(members)):
        agrees, is_bottom = members[row, INDELS] == winner, members[row, STRAND] == 1
        top, bottom = top + (agrees and not is_bottom), bottom + (agrees and is_bottom)
        top_against += not agrees and not is_bottom
        bottom_against += not agrees and is_bottom
        if agrees and members[row, SPAN] > longest:
            frame, longest = row, members[row, SPAN]
    if top_against >= max(top, 1) or bottom_against >= max(bottom, 1):
        return frame, 1 - members[frame, STRAND], members[frame, STRAND]
    return frame, top, bottom


@inline_kernel
def _hash_indels(data: np.ndarray, at: int) -> int:
    read = bam.read_at(data, at)
    digest, position = 0, read.start
    for entry in range(read.cigar, read.sequence, 4):
        kind, size = bam.operation_at(data, entry)
        if bam.INSERTION <= kind <= bam.SKIP:
            digest = (digest + (position << 32 | size << 4 | kind)) * 0x2545F4914F6CDD1D
        position += size * (bam.USES_REFERENCE >> kind & 1)
    return digest


@inline_kernel
def _mean_quality(data: np.ndarray, at: int) -> float:
    read, total = bam.read_at(data, at), 0
    for quality in data[read.quality : read.quality + read.length]:
        total += quality
    return total / read.length


@inline_kernel
def _cast(data: np.ndarray, read: bam.Read, frame: bam.Read, size: int, votes: np.ndarray, ballots: Ballots) -> None:
    """Add a read's votes. Clipped bases have no sure place, so they vote only where the frame is clipped alike."""
    left_clip, right_clip = bam.soft_clips(data, read)
    shift = read.start - left_clip - frame.start + bam.soft_clips(data, frame)[0]
    first = max(0 if read.start == frame.start else left_clip, -shift)
    stop = min(read.length - (0 if read.end == frame.end else right_clip), frame.length - shift)
    if first >= stop:
        return
    _unpack(data, read, ballots.unpacked)
    codes, weights = ballots.codes[1, :size], ballots.weights[:size]
    _clear(weights[: first + shift])
    bam.copy(ballots.unpacked[first:stop], codes[first + shift :])
    _weigh(data[read.quality + first :][: in_strides(stop - first)], ballots.weights[first + shift :])
    _clear(weights[stop + shift :])
    for number, code in enumerate(CODES):
        _add(codes, np.uint8(code), weights, votes[number])


@inline_kernel
def _clear(row: np.ndarray) -> None:
    for index in range(len(row)):
        row[index] = 0


@inline_kernel
def _weigh(qualities: np.ndarray, weights: np.ndarray) -> None:
    for index in range(len(qualities)):
        quality = np.uint8(USUAL_QUALITY) if qualities[index] == NO_QUALITY else qualities[index]
        weights[index] = np.uint16(min(quality, np.uint8(BEST_WEIGHT))) << COUNT_BITS | 1


@inline_kernel
def _add(codes: np.ndarray, code: np.uint8, weights: np.ndarray, votes: np.ndarray) -> None:
    for index in range(len(codes)):
        weight = weights[index]
        votes[index] += weight if codes[index] == code else np.uint16(0)


@inline_kernel
def _count(votes: np.ndarray, least_reads: int, codes: np.ndarray, qualities: np.ndarray) -> None:
    a, c, g, t, same = votes[0], votes[1], votes[2], votes[3], votes[4]
    least = np.uint16(least_reads)
    for index in range(len(codes)):
        of_a, of_c, of_g, of_t, of_same = a[index], c[index], g[index], t[index], same[index]
        best = max(max(of_a, of_c), max(of_g, of_t), of_same)
        weight = np.int16(best >> COUNT_BITS)
        others = np.int16(np.uint16(of_a + of_c + of_g + of_t + of_same - best) >> COUNT_BITS)
        stands = (weight >= np.int16(3 * others)) & (np.uint16(best & MOST_VOTERS) >= least)
        code = np.uint8((of_a == best) | (of_c == best) << 1 | (of_g == best) << 2 | (of_t == best) << 3)
        codes[index] = code if stands else np.uint8(N)
        qualities[index] = np.uint8(min(np.int16(weight - others), np.int16(BEST_QUALITY))) if stands else np.uint8(0)


@inline_kernel
def _join_strands(codes: np.ndarray, other_codes: np.ndarray, qualities: np.ndarray, others: np.ndarray) -> None:
    for index in range(len(codes)):
        code, quality = codes[index], min(np.uint8(qualities[index] + others[index]), np.uint8(BEST_QUALITY))
        agree = code == other_codes[index]
        codes[index], qualities[index] = code if agree else np.uint8(N), quality if agree else np.uint8(0)


@inline_kernel
def _unpack(data: np.ndarray, read: bam.Read, codes: np.ndarray) -> None:
    packed = data[read.sequence : read.sequence + in_strides(read.length) // 2]
    for index in range(len(packed)):
        pair = packed[index]
        codes[np.uint64(2 * index)] = pair >> 4
        codes[np.uint64(2 * index + 1)] = pair & 15
