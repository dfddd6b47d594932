"""One library that was sequenced on several lanes."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pysam

from lowvaf.errors import DataError
from lowvaf.inputs import files
from lowvaf.inputs.alignments import Alignment, prepare_alignment, read_header
from lowvaf.inputs.contigs import some
from lowvaf.inputs.reference import Reference


class Lane(NamedTuple):
    sources: tuple[Path, ...]
    umi: str
    prepare: Callable[[Reference, Path, int], Alignment]
    is_aligned: bool
    is_indexed: bool


def merge_lanes(lanes: list[Lane], reference: Reference, work: Path, threads: int) -> Alignment:
    """The reads of all lanes in one file. Once that is there, no lane is aligned or sorted again."""
    if len(lanes) == 1:
        return lanes[0].prepare(reference, work, threads)
    sources = [list(map(files.fingerprint, lane.sources)) for lane in lanes]
    fingerprint = files.joint_fingerprint(sources, lanes[0].umi, reference.fingerprint)
    folder = files.built(
        work / f"merged-{fingerprint}",
        lambda draft: _merge([lane.prepare(reference, work, threads) for lane in lanes], draft, threads),
    )
    merged = prepare_alignment(read_header(folder / "reads.bam"), reference, work, threads)
    return replace(merged, source=lanes[0].sources[0], fingerprint=fingerprint)


def _merge(lanes: list[Alignment], folder: Path, threads: int) -> None:
    """Each lane is a read group, since two lanes may use the same read names."""
    sources = some(lane.source for lane in lanes)
    if len({lane.contig_names for lane in lanes}) > 1:
        raise DataError(f"{sources} are lanes of one sample, but list different contigs. Align them to one reference.")
    # With -r, samtools names each file's read group after the file.
    links = [folder / f"lane{number}{lane.path.suffix}" for number, lane in enumerate(lanes, 1)]
    for link, lane in zip(links, lanes, strict=True):
        link.symlink_to(lane.path.absolute())
    decoding = next((["--reference", lane.cram_reference] for lane in lanes if lane.cram_reference), [])
    options = ["-r", "-s", 1, "-l", 1, "-O", "BAM", "--no-PG", "-@", threads - 1, *decoding, "-o", folder / "reads.bam"]
    try:
        pysam.merge(*map(str, options + links))
        pysam.index(str(folder / "reads.bam"))
    except pysam.SamtoolsError as error:
        raise DataError(f"Cannot merge the lanes {sources} ({files.complaint(error)}).") from None
    for link in links:
        link.unlink()
