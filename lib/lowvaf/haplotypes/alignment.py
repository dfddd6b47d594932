"""Kernels that compare reads with the reference and with a haplotype.

A read has been placed already, so it can lie on only a few diagonals of a haplotype: those of its aligned blocks, and
the same shifted by the allele's change in length. The alignment is Smith-Waterman over those diagonals alone, in under
a microsecond whatever the size of the gap. A gap costs the same at any length, so that the reference explains a long
allele as well as it can, and only a haplotype with the right junction does better.
"""

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.pileup.decoding import next_difference
from lowvaf.pileup.hints import adapter_bases
from lowvaf.pileup.records import DELETION, INSERTION, SKIP, SOFT_CLIP, USES_READ, USES_REFERENCE

MATCH, MISMATCH, POOR_MISMATCH, GAP, CLIP = 1, -4, -1, -9, -5
"""BWA-MEM's scores, but for the gap and for bases under `min_base_quality`."""
UNREADABLE = 10
"""A poor base under this quality is a poor mismatch to every haplotype."""
MOST_DIAGONALS = 32
SUBSTITUTION = 0
"""The kind of a mismatch. Other differences have the kind of their CIGAR operation."""
READ, KIND, START, END, FROM, TO = range(6)
"""Columns of the differences: a read's row, and the ranges of the contig and of `Fragments.bases` that differ."""
SCORE, FIRST, STOP, FIRST_DIAGONAL, LAST_DIAGONAL = range(5)
"""Columns of the placements: the range of the haplotype that a read covers, and where its base 0 lies by each end."""
POSITION, OFFSET, BEGIN, LENGTH, CIGAR_OFFSET, CIGAR_LENGTH = range(6)
"""Columns of the table of reads that the kernels take. A read's bases count from BEGIN up to LENGTH."""
UNKNOWN, SAME = b"N="


@inline_kernel
def find_adapters(edges: np.ndarray, clips: np.ndarray, mates: np.ndarray, found: np.ndarray) -> None:
    """Each read's bases of adapter on one side, were that its 3' end."""
    for row, mate in enumerate(mates):
        found[row] = adapter_bases(edges[row], clips[row], edges[mate], clips[mate]) if mate >= 0 else 0


@inline_kernel
def trim_unreadable(first: np.ndarray, stop: np.ndarray, qualities: np.ndarray, least: int, spans: np.ndarray) -> None:
    """Take from each read's span the bases under a quality at either end of its aligned part, `first` to `stop`."""
    for row in range(len(spans)):
        left, right = first[row], stop[row]
        while left < right and qualities[left] < least:
            left += 1
        while left < right and qualities[right - 1] < least:
            right -= 1
        spans[row, 0] += left - first[row]
        spans[row, 1] -= stop[row] - right


@inline_kernel
def list_differences(
    reads: np.ndarray,
    cigar: np.ndarray,
    bases: np.ndarray,
    qualities: np.ndarray,
    min_quality: int,
    reference: np.ndarray,
    origin: int,
    found: np.ndarray,
) -> int:
    """The good mismatches, indels, skips and clips that lie on `reference`. Returns how many, even if `found` is full.

    A read's `=` becomes the letter that it stands for.
    """
    count = 0
    for row in range(len(reads)):
        position, at = reads[row, POSITION] - origin, reads[row, OFFSET]
        for entry in range(reads[row, CIGAR_OFFSET], reads[row, CIGAR_OFFSET] + reads[row, CIGAR_LENGTH]):
            kind, size = np.int64(cigar[entry] & 15), np.int64(cigar[entry] >> 4)
            along, used = size * (USES_REFERENCE >> kind & 1), size * (USES_READ >> kind & 1)
            if along and used:
                low, high = max(position, 0), max(min(position + size, len(reference)), 0)
                expected, letters = reference[low:high], bases[at + low - position :]
                index = next_difference(expected, letters, np.int64(0))
                while index < len(expected):
                    base = at + low - position + index
                    if bases[base] == SAME:
                        bases[base] = expected[index]
                    elif qualities[base] >= min_quality and bases[base] != UNKNOWN and expected[index] != UNKNOWN:
                        count = _note(found, count, row, np.int64(SUBSTITUTION), origin + low + index, 1, base, 1)
                    index = next_difference(expected, letters, index + 1)
            elif size and kind in (INSERTION, DELETION, SKIP, SOFT_CLIP) and -along < position < len(reference):
                first = max(at, reads[row, OFFSET] + reads[row, BEGIN])
                taken = min(at + used, reads[row, OFFSET] + reads[row, LENGTH]) - first
                if along or taken > 0:
                    count = _note(found, count, row, kind, origin + position, along, first, taken)
            position, at = position + along, at + used
    return count


@inline_kernel
def _note(found: np.ndarray, count: int, row: int, kind: int, start: int, along: int, at: int, used: int) -> int:
    if count < len(found):
        found[count, READ], found[count, KIND] = row, kind
        found[count, START], found[count, END], found[count, FROM], found[count, TO] = (
            start,
            start + along,
            at,
            at + used,
        )
    return count + 1


@inline_kernel
def align(
    reads: np.ndarray,
    cigar: np.ndarray,
    bases: np.ndarray,
    qualities: np.ndarray,
    min_quality: int,
    haplotype: np.ndarray,
    origin: int,
    growth: int,
    paths: np.ndarray,
    placements: np.ndarray,
) -> None:
    """Each read's best placement on a haplotype that starts at `origin` and is `growth` longer than the reference.

    `paths` is scratch: for each diagonal, the score of the best path that ends on it, that path's first base and
    first diagonal, and the diagonal itself.
    """
    score, first, began, diagonal = paths[0], paths[1], paths[2], paths[3]
    for row in range(len(reads)):
        count = _diagonals(reads[row], cigar, origin, len(haplotype), growth, diagonal)
        at, begin, length, placed = reads[row, OFFSET], reads[row, BEGIN], reads[row, LENGTH], placements[row]
        for path in range(count):
            score[path], first[path], began[path] = 0, begin, diagonal[path]
        lead, lead_first, lead_began = 0, begin, diagonal[0]
        placed[SCORE] = CLIP + MISMATCH - 1
        index, readable = begin, min(min_quality, UNREADABLE)
        while index < length:
            base, quality = bases[at + index], qualities[at + index]
            wrong = MISMATCH if quality >= min_quality else POOR_MISMATCH
            right = MATCH if quality >= readable else POOR_MISMATCH
            top, second, best = -(1 << 30), -(1 << 30), 0
            for path in range(count):
                value, place = score[path], diagonal[path] + index
                if value < lead + GAP:
                    value, first[path], began[path] = lead + GAP, lead_first, lead_began
                if value < CLIP:
                    value, first[path], began[path] = CLIP, index, diagonal[path]
                if 0 <= place < len(haplotype) and base != UNKNOWN and haplotype[place] != UNKNOWN:
                    value += right if base == haplotype[place] else wrong
                score[path], second = value, max(second, min(value, top))
                if value > top:
                    top, best = value, path
            index += 1
            if second < top + GAP and top + GAP > CLIP and diagonal[best] + index >= 0:
                # The other paths can only branch from the best one now, so nothing changes for as long as it matches.
                own = slice(at + index, at + length)
                run = _matching(bases[own], qualities[own], readable, haplotype[diagonal[best] + index :])
                score[best], top, index = top + run, top + run, index + run
            lead, lead_first, lead_began = top, first[best], began[best]
            ended = top + (CLIP if index < length else 0)
            if ended >= placed[SCORE]:
                placed[SCORE], placed[FIRST] = ended, origin + lead_began + lead_first
                placed[STOP] = origin + diagonal[best] + index
                placed[FIRST_DIAGONAL], placed[LAST_DIAGONAL] = origin + lead_began, origin + diagonal[best]


@inline_kernel
def _matching(bases: np.ndarray, qualities: np.ndarray, least_quality: int, haplotype: np.ndarray) -> int:
    """How many bases in a row are readable and the haplotype's."""
    size = min(len(bases), len(haplotype))
    for index in range(size):
        if bases[index] != haplotype[index] or bases[index] == UNKNOWN or qualities[index] < least_quality:
            return index
    return size


@inline_kernel
def _diagonals(read: np.ndarray, cigar: np.ndarray, origin: int, size: int, growth: int, found: np.ndarray) -> int:
    """Where the read's first base would lie, by each of its blocks that is on the haplotype."""
    position, used, count = read[POSITION] - origin, np.int64(0), 0
    found[0] = position
    for entry in range(read[CIGAR_OFFSET], read[CIGAR_OFFSET] + read[CIGAR_LENGTH]):
        kind, length = np.int64(cigar[entry] & 15), np.int64(cigar[entry] >> 4)
        along, taken = length * (USES_REFERENCE >> kind & 1), length * (USES_READ >> kind & 1)
        if along and taken and -along < position < size - growth:
            for shift in range(2):
                diagonal, known = position - used + shift * growth, 0
                while known < count and found[known] != diagonal:
                    known += 1
                if known == count < len(found):
                    found[count] = diagonal
                    count += 1
        position, used = position + along, used + taken
    return max(count, 1)
