"""Primers, masked in the fragments that they start or end."""

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.pileup import records as bam
from lowvaf.pileup.records import Read, first_above, read_at, soft_clips
from lowvaf.raw import int32_at, uint16_at

PRIMER_SLACK = 5


@inline_kernel
def masked(data: np.ndarray, at: int, left_primers: np.ndarray, right_primers: np.ndarray) -> Read:
    """The read without the primers at the two ends of its fragment."""
    read = read_at(data, at)
    if not len(left_primers) + len(right_primers):
        return read
    left, right = fragment_ends(data, at, read)
    left_clip, right_clip = soft_clips(data, read)
    cigar, sequence, quality, length, start, end, _, _, evidence, is_second, kinds = read
    first = max(start, _primer_end(left_primers, left, left_clip if left == start else 0))
    stop = min(end, -_primer_end(right_primers, -right, right_clip if right == end else 0))
    return Read(cigar, sequence, quality, length, start, end, first, max(first, stop), evidence, is_second, kinds)


@inline_kernel
def fragment_ends(data: np.ndarray, at: int, read: Read) -> tuple[int, int]:
    """The read's own two ends, but for the one that a facing mate gives."""
    flag, template = uint16_at(data, at + bam.FLAG), int32_at(data, at + bam.TEMPLATE_LENGTH)
    facing = bam.PAIRED | (0 if flag & bam.REVERSE else bam.MATE_REVERSE)
    same_contig = int32_at(data, at + bam.MATE_CONTIG) == int32_at(data, at + bam.CONTIG)
    if same_contig and flag & (bam.PAIRED | bam.MATE_UNMAPPED | bam.MATE_REVERSE) == facing:
        mate_start = int32_at(data, at + bam.MATE_POSITION)
        if flag & bam.REVERSE and 0 <= mate_start < read.end:
            return mate_start, read.end
        if not flag & bam.REVERSE and template > 0:
            return read.start, read.start + template
    return read.start, read.end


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
