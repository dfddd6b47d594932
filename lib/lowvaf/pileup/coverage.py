"""Where the depth is, for a run that names no targets."""

from collections.abc import Iterable, Iterator

import numpy as np

from lowvaf.compiled import inline_kernel
from lowvaf.config.parameters import PileupOptions
from lowvaf.inputs.alignments import Alignment
from lowvaf.pileup import records as bam
from lowvaf.pileup.reader import Batch, open_reader

CONTIG_SHIFT = 32
"""Intervals of all contigs share one axis: the contig's number lies above these bits, the position below."""
ALWAYS_TARGET_DEPTH, TARGET_SHARE_OF_PEAK = 10, 0.02


def least_target_depth(peak: int) -> int:
    """The reads that some sample must have at a position, in a run whose deepest position has `peak`.

    Stray reads lie one or two deep over far more of the genome than a panel has, and can show no variant.
    """
    return int(np.clip(np.ceil(peak * TARGET_SHARE_OF_PEAK), 1, ALWAYS_TARGET_DEPTH))


def depth_steps(alignment: Alignment, lengths: dict[str, int], options: PileupOptions) -> tuple[np.ndarray, int]:
    """Rows of start, end and depth in reads, up to ALWAYS_TARGET_DEPTH; and the greatest depth."""
    found, peak = [np.zeros((0, 3), np.int64)], 0
    with open_reader(alignment, options) as reader:
        for contig, (chrom, length) in enumerate(lengths.items()):
            for places, depth in _depths(reader.batches(chrom, np.array([0]), np.array([length]))):
                peak, depth = max(peak, depth.max()), np.minimum(depth, ALWAYS_TARGET_DEPTH)
                is_step = np.r_[True, depth[1:] != depth[:-1], True]
                edges = np.minimum(places[is_step], length) + (contig << CONTIG_SHIFT)
                steps = np.column_stack([edges[:-1], edges[1:], depth[is_step[:-1]]])
                found.append(steps[(steps[:, 2] > 0) & (steps[:, 1] > steps[:, 0])])
    return np.concatenate(found), int(peak)


def _depths(batches: Iterable[Batch]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Ascending places and the depth between each two. Later reads may add to the end of one answer in the next."""
    places, changes = np.zeros((2, 0), np.int64)
    for data, listed in batches:
        blocks = np.empty((len(data) // 4, 2), np.int64)
        blocks = blocks[: _list_blocks(data, listed, blocks)]
        places, which = np.unique(np.append(places, blocks), return_inverse=True)
        changes = np.bincount(which, np.append(changes, np.tile([1, -1], len(blocks)))).astype(np.int64)
        if len(places) > 1:
            depth, done = changes.cumsum(), max(places.searchsorted(listed[-1, bam.START], "right") - 1, 0)
            yield places, depth[:-1]
            places, changes = places[done:], np.append(depth[done], changes[done + 1 :])


@inline_kernel
def _list_blocks(data: np.ndarray, listed: np.ndarray, blocks: np.ndarray) -> int:
    """The start and end of each part of the counted reads between skips (N)."""
    count = 0
    for row in range(len(listed)):
        if listed[row, bam.FATE] == bam.COUNTED:
            read = bam.read_at(data, listed[row, bam.OFFSET])
            blocks[count, 0] = blocks[count, 1] = read.start
            for entry in range(read.cigar, read.sequence, 4):
                kind, size = bam.operation_at(data, entry)
                if kind == bam.SKIP:
                    blocks[count + 1, 0] = blocks[count + 1, 1] = blocks[count, 1] + size
                    count += 1
                else:
                    blocks[count, 1] += size * (bam.USES_REFERENCE >> kind & 1)
            count += 1
    return count
