"""One library that was sequenced on several lanes."""

from dataclasses import replace
from pathlib import Path

import pysam

from lowvaf.errors import DataError
from lowvaf.inputs import files
from lowvaf.inputs.alignments import Alignment, prepare_alignment, read_header
from lowvaf.inputs.contigs import some
from lowvaf.inputs.reference import Reference


def merge_lanes(lanes: list[Alignment], reference: Reference, work: Path, workers: int = 1) -> Alignment:
    """The reads of all lanes in one file. Read groups are kept apart, since two lanes may use the same read names."""
    if len(lanes) == 1:
        return lanes[0]
    sources = some(lane.source for lane in lanes)
    if len({read_header(lane.path).names for lane in lanes}) > 1:
        raise DataError(f"{sources} are lanes of one sample, but list different contigs. Align them to one reference.")

    def merge(folder: Path) -> None:
        # With -r, samtools names each file's read group after the file.
        links = [folder / f"lane{number}{lane.path.suffix}" for number, lane in enumerate(lanes, 1)]
        for link, lane in zip(links, lanes, strict=True):
            link.symlink_to(lane.path.absolute())
        decoding = next((["--reference", lane.cram_reference] for lane in lanes if lane.cram_reference), [])
        options = ["-r", "-s", 1, "-l", 1, "--no-PG", "-@", workers - 1, *decoding, "-o", folder / "reads.bam"]
        try:
            pysam.merge(*map(str, options + links))
            pysam.index(str(folder / "reads.bam"))
        except pysam.SamtoolsError as error:
            raise DataError(f"Cannot merge the lanes {sources} ({files.complaint(error)}).") from None

    fingerprint = files.joint_fingerprint(*(lane.fingerprint for lane in lanes))
    folder = files.built(work / f"merged-{fingerprint}", merge)
    merged = prepare_alignment(read_header(folder / "reads.bam"), reference, work, workers)
    return replace(merged, source=lanes[0].source, fingerprint=fingerprint)
