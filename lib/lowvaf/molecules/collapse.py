"""One sample's reads, in one pass, into a BAM file with one fragment for each molecule."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pysam

from lowvaf.bgzf import bgzf
from lowvaf.config.parameters import PileupOptions
from lowvaf.errors import DataError
from lowvaf.inputs.alignments import Alignment, write_index
from lowvaf.inputs.intervals import united
from lowvaf.molecules.consensus import consensus_of
from lowvaf.molecules.families import END_SLACK, group
from lowvaf.molecules.sizes import SizeTally
from lowvaf.molecules.sources import CONSENSUS, described
from lowvaf.molecules.templates import FORWARD, LONGEST_FRAGMENT, UMI, UmiPlace, list_templates, umi_place
from lowvaf.pileup import records as bam
from lowvaf.pileup.reader import SAMTOOLS, Batch, HeldRecords, Reader, open_reader, unplaced_reads

READS, SUMMARY = "molecules.bam", "summary.npz"
FATES = (*bam.FATES, "no_umi")
NO_UMI, POORLY_MAPPED = FATES.index("no_umi"), FATES.index("low_mapping_quality")
MOST_WITHOUT_UMI = 0.25
REACH = LONGEST_FRAGMENT + 40 * END_SLACK
"""No read starts further than this from another of its family: mates, ends that differ, and clips."""
READS_IN_A_BLOCK = 1 << 17
READS_IN_A_WRITE = 1 << 12
"""Few enough to be compressed while still in the processor's cache."""


def collapse(alignment: Alignment, source: str, targets: pd.DataFrame, options: PileupOptions, folder: Path) -> None:
    """Write READS, for the targets and their surroundings, and SUMMARY. Consensus reads need only the summary."""
    options = options.model_copy(update={"keep_duplicates": True})
    on_contig = {chrom: part[["start", "end"]].to_numpy(np.int64) for chrom, part in targets.groupby("chrom")}
    chroms = sorted(on_contig.keys() & alignment.contigs.keys(), key=alignment.contigs.__getitem__)
    fates, sizes, crowded = np.zeros(len(FATES), np.int64), SizeTally(), 0
    fates[FATES.index("unmapped")] = unplaced_reads(alignment)
    with (
        open_reader(alignment, options, with_tags=True) as reader,
        _new_bam(alignment, folder / READS).open("ab") as file,
    ):
        for chrom in chroms:
            intervals = on_contig[chrom]
            for (data, listed), start, stop in _blocks(reader, chrom, intervals):
                out, written, is_crowded = data, listed[listed[:, bam.FATE] == bam.COUNTED], np.zeros(len(listed), bool)
                if source != CONSENSUS:
                    out, written = _molecules(data, listed, umi_place(source), is_crowded)
                written = written[(start <= written[:, bam.START]) & (written[:, bam.START] < stop)]
                if source != CONSENSUS and len(written):
                    in_order = np.empty(len(out), np.uint8)
                    for part in np.split(written.copy(), range(READS_IN_A_WRITE, len(written), READS_IN_A_WRITE)):
                        file.write(bgzf(in_order[: bam.gather_records(out, part, in_order, 0)].data))
                sizes.add(out, written[_touch(written, intervals)])
                is_own = (start <= listed[:, bam.START]) & (listed[:, bam.START] < stop) & _touch(listed, intervals)
                fates += np.bincount(listed[is_own, bam.FATE], minlength=len(FATES))
                crowded += int(np.count_nonzero(is_crowded & is_own))
        file.write(bgzf(b""))
    if fates[NO_UMI] > MOST_WITHOUT_UMI * (total := fates[NO_UMI] + fates[bam.COUNTED]):
        raise DataError(
            f"{alignment.source} was read for {described(source)}, but {fates[NO_UMI]:,} of its {total:,} reads on "
            "target have none that can be used: it is missing, illegible, or longer than the read. Set `umi` "
            "under `pileup` to where this library keeps its UMIs, or to `none` to count reads."
        )
    with SAMTOOLS:
        write_index(folder / READS, folder, alignment.contig_lengths)
    np.savez(folder / SUMMARY, fates=fates, sizes=sizes.counts, crowded=crowded)


def _new_bam(alignment: Alignment, path: Path) -> Path:
    """A file with the alignment's contigs, to which blocks can be added."""
    contigs = [
        {"SN": name, "LN": size} for name, size in zip(alignment.contig_names, alignment.contig_lengths, strict=True)
    ]
    pysam.AlignmentFile(str(path), "wb", header={"HD": {"VN": "1.6", "SO": "coordinate"}, "SQ": contigs}).close()
    path.write_bytes(path.read_bytes().removesuffix(bgzf(b"")))
    return path


def _touch(listed: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    following = intervals[:, 1].searchsorted(listed[:, bam.START], "right")
    return np.append(intervals[:, 0], 1 << 62)[following] < listed[:, bam.END]


def _blocks(reader: Reader, chrom: str, targets: np.ndarray) -> Iterator[tuple[Batch, int, int]]:
    """Records, with the stretch of starts for which they hold every read of a family. The stretches tile the contig."""
    around = united(np.maximum(targets + np.array([-REACH, REACH]), 0))
    held, done, count = HeldRecords(), 0, 0
    reached: list[int] = []
    for data, listed in reader.batches(chrom, *around.T.copy()):
        whole_up_to, listed = listed[-1, bam.START] - REACH, listed[_touch(listed, around)]
        held.add(data, listed)
        count += len(listed)
        reached.append(whole_up_to)
        # What is carried over is grouped again, so a block waits until most of it can be let go.
        if count >= READS_IN_A_BLOCK and reached[len(reached) // 2] < whole_up_to - 2 * REACH:
            yield held.batch(), done, whole_up_to
            held.keep(is_needed := held.batch()[1][:, bam.START] >= whole_up_to - REACH)
            done, count = whole_up_to, is_needed.sum()
            reached = [place for place in reached if place >= whole_up_to - 2 * REACH]
    if count:
        yield held.batch(), done, 1 << 62


def _molecules(data: np.ndarray, listed: np.ndarray, place: UmiPlace, is_crowded: np.ndarray) -> Batch:
    """The consensus of a block. Marks the reads that have no UMI in `listed`, and those too crowded to group."""
    rows = np.flatnonzero((listed[:, bam.FATE] == bam.COUNTED) | (listed[:, bam.FATE] == POORLY_MAPPED))
    aligned = listed[rows]
    templates = list_templates(data, aligned, place)
    if not (has_umi := templates[:, UMI] != 0).all():
        reads, templates = templates[~has_umi, FORWARD:], templates[has_umi]
        listed[rows[reads[reads >= 0]], bam.FATE] = NO_UMI
    if not len(templates):
        return data, listed[:0]
    family, crowded = group(templates)
    reads = templates[crowded, FORWARD:]
    is_crowded[rows[reads[reads >= 0]]] = True
    return consensus_of(data, aligned, templates, family, place)
