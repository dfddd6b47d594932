"""One sample's reads, in one pass, into a BAM file with one fragment for each molecule."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf.compiled import inline_kernel
from lowvaf.config.parameters import PileupOptions
from lowvaf.errors import DataError
from lowvaf.inputs.alignments import Alignment
from lowvaf.inputs.intervals import united
from lowvaf.molecules.consensus import consensus_of
from lowvaf.molecules.families import END_SLACK, group
from lowvaf.molecules.sizes import SizeTally
from lowvaf.molecules.sources import CONSENSUS, described
from lowvaf.molecules.templates import (
    FORWARD,
    LONGEST_FRAGMENT,
    REVERSE,
    UMI,
    UmiPlace,
    drop_other_tags,
    list_templates,
    umi_place,
)
from lowvaf.molecules.writing import writing_bam
from lowvaf.pileup import records as bam
from lowvaf.pileup.reader import FIRST_HELD_BYTES, Batch, HeldRecords, open_reader, unplaced_reads
from lowvaf.raw import int32_at

READS, INDEX, SUMMARY = "molecules.bam", "molecules.bam.bai", "summary.npz"
FATES = (*bam.FATES, "no_umi")
NO_UMI = FATES.index("no_umi")
IS_NEEDED = np.isin(FATES, ["counted", "low_mapping_quality", "unmapped"])
"""By fate. A mate that is not counted may still hold the fragment's other end, or a half of its UMI."""
MOST_WITHOUT_UMI = 0.25
REACH = LONGEST_FRAGMENT + 40 * END_SLACK
"""No read starts further than this from another of its family: mates, ends that differ, and clips."""
READS_IN_A_BLOCK = 1 << 15


def collapse(alignment: Alignment, source: str, targets: pd.DataFrame, options: PileupOptions, folder: Path) -> None:
    """Write READS and INDEX, for the targets and around them, and SUMMARY. Consensus reads get only SUMMARY."""
    options = options.model_copy(update={"keep_duplicates": True})
    place = None if source == CONSENSUS else umi_place(source)
    on_contig = {chrom: part[["start", "end"]].to_numpy(np.int64) for chrom, part in targets.groupby("chrom")}
    fates, sizes, crowded, held = np.zeros(len(FATES), np.int64), SizeTally(), 0, HeldRecords()
    scratch = np.empty(FIRST_HELD_BYTES, np.uint8)
    fates[FATES.index("unmapped")] = unplaced_reads(alignment)

    def needed_reads(chrom: str) -> Iterator[Batch]:
        around = united(np.maximum(on_contig[chrom] + np.array([-REACH, REACH]), 0))
        for data, listed in reader.batches(chrom, *around.T.copy()):
            fates[:] += np.bincount(listed[_touch(listed, on_contig[chrom]), bam.FATE], minlength=len(FATES))
            if not (is_needed := _touch(listed, around) & IS_NEEDED[listed[:, bam.FATE]]).all():
                listed = listed[is_needed]
            if place is not None:
                drop_other_tags(data, listed, place)
            if len(listed):
                yield data, listed

    with (
        open_reader(alignment, options, with_tags=True) as reader,
        writing_bam(alignment, folder / READS, folder / INDEX) as writer,
    ):
        for chrom in sorted(on_contig.keys() & alignment.contigs.keys(), key=alignment.contigs.__getitem__):
            for (data, listed), start, stop in _blocks(needed_reads(chrom), held):
                if place is not None:
                    consensus, *set_apart = _molecules(data, listed, place, scratch)
                    no_umi, crowd = (_touch(_own(rows, start, stop), on_contig[chrom]).sum() for rows in set_apart)
                    fates[[bam.COUNTED, NO_UMI]] += -no_umi, no_umi
                    crowded += crowd
                    data, listed = consensus
                listed = _own(listed, start, stop)
                if place is not None:
                    writer.add(alignment.contigs[chrom], data, listed)
                sizes.add(data, listed[_touch(listed, on_contig[chrom]) & (listed[:, bam.FATE] == bam.COUNTED)])
    if fates[NO_UMI] > MOST_WITHOUT_UMI * (total := fates[NO_UMI] + fates[bam.COUNTED]):
        raise DataError(
            f"{alignment.source} was read for {described(source)}, but {fates[NO_UMI]:,} of its {total:,} reads on "
            "target have none that can be used: it is missing, illegible, or longer than the read. Set `umi` "
            "under `pileup` to where this library keeps its UMIs, or to `none` to count reads."
        )
    np.savez(folder / SUMMARY, fates=fates, sizes=sizes.counts, crowded=crowded)


def _touch(listed: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    following = intervals[:, 1].searchsorted(listed[:, bam.START], "right")
    return (following < len(intervals)) & (intervals[:, 0].take(following, mode="clip") < listed[:, bam.END])


def _own(listed: np.ndarray, start: int, stop: int) -> np.ndarray:
    return listed[(start <= listed[:, bam.START]) & (listed[:, bam.START] < stop)]


def _blocks(batches: Iterator[Batch], held: HeldRecords) -> Iterator[tuple[Batch, int, int]]:
    """Records, with the stretch of starts for which they hold every read of a family. The stretches tile the contig.

    A block ends at a gap that no fragment spans. Where there is none, the reads near its end serve the next one too.
    """
    done = count = gap = reach = 0
    reached: list[int] = []
    for data, listed in batches:
        gap, reach = _last_gap(data, listed, gap, reach)
        held.add(data, listed)
        count += len(listed)
        reached.append(listed[-1, bam.START])
        # A block waits until most of it can be let go.
        if count < READS_IN_A_BLOCK or reached[(len(reached) - 1) // 2] >= max(gap, reached[-1] - 2 * REACH):
            continue
        data, listed = held.batch()
        if gap >= reached[-1] - 2 * REACH:
            stop = first_carried = gap
            row = listed[:, bam.START].searchsorted(gap)
            yield (data[: listed[row, bam.OFFSET]], listed[:row]), done, stop
        else:
            stop, first_carried = reached[-1] - REACH, reached[-1] - 2 * REACH
            yield (data, listed), done, stop
        held.keep(is_carried := listed[:, bam.START] >= first_carried)
        done, count, reached = stop, is_carried.sum(), [place for place in reached if place >= first_carried]
    if count:
        yield held.batch(), done, 1 << 62
        held.keep(np.zeros(count, bool))


@inline_kernel
def _last_gap(data: np.ndarray, listed: np.ndarray, gap: int, reach: int) -> tuple[int, int]:
    """The last start that lies beyond all earlier reads and their mates, and how far those reach, after this batch."""
    for row in range(len(listed)):
        start, mate = listed[row, bam.START], int32_at(data, listed[row, bam.OFFSET] + bam.MATE_POSITION)
        gap = start if start > reach else gap
        reach = max(reach, listed[row, bam.END], mate if mate <= start + LONGEST_FRAGMENT else 0)
    return gap, reach


def _molecules(
    data: np.ndarray, listed: np.ndarray, place: UmiPlace, scratch: np.ndarray
) -> tuple[Batch, np.ndarray, np.ndarray]:
    """The consensus of a block; and its reads that have no UMI, and those too crowded to group."""

    def reads_of(chosen: np.ndarray) -> np.ndarray:
        rows = chosen[:, FORWARD : REVERSE + 1]
        return listed[rows[rows >= 0]]

    templates, without = list_templates(data, listed, place), listed[:0]
    if not (has_umi := templates[:, UMI] != 0).all():
        templates, without = templates[has_umi], reads_of(templates[~has_umi])
    if not len(templates):
        return (data, listed[:0]), without, listed[:0]
    family, is_crowded = group(templates)
    return consensus_of(data, listed, templates, family, place, scratch), without, reads_of(templates[is_crowded])
