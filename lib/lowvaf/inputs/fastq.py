"""FASTQ files, aligned with BWA-MEM through the optional pybwa."""

import importlib.util
import itertools
import os
import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pysam

from lowvaf.config.umis import MOST_POOR_BASES, POOR_QUALITY, ReadStructure
from lowvaf.errors import DataError
from lowvaf.inputs import files
from lowvaf.inputs.alignments import Alignment, prepare_alignment, read_header
from lowvaf.inputs.bwa_index import load_index
from lowvaf.inputs.reference import Reference

Read = Any
"""A pysam.FastxRecord that has a name."""
Structures = tuple[ReadStructure, ReadStructure] | None
FASTQ_NAME = re.compile(r"\.f(ast)?q(\.gz)?$", re.IGNORECASE)
TAG_IN_COMMENT = re.compile(r"\bRX:Z:(\S+)")
LONGEST_PROPER_FRAGMENT = 1000
BATCH_FRAGMENTS = 20_000
"""BWA estimates the insert size on each batch, so a fixed size keeps results the same on any number of cores."""


def is_fastq(path: Path) -> bool:
    start = files.read_bytes(path, "read file", 4)
    named_so = FASTQ_NAME.search(path.name) is not None
    return named_so or (start.startswith(b"@") and not re.fullmatch(rb"@[A-Z]{2}\t", start))


def check_fastq(path: Path, path2: Path | None, structures: Structures = None) -> None:
    """What can be told before aligning."""
    if importlib.util.find_spec("pybwa") is None:
        raise DataError("FASTQ files need the aligner pybwa. Install lowvaf with its `fastq` extra, or give BAM files.")
    mates = next(_fragments(path, path2), ())
    if structures and len(mates) == 1 and structures[1].umi:
        raise DataError(
            f"`umi` under `pileup` takes UMI bases from the second mate, but {path} holds single reads. Give the "
            "second file as `path2` in a sample sheet, or one read structure."
        )


def align_fastq(
    path: Path, path2: Path | None, reference: Reference, work: Path, workers: int = 1, structures: Structures = None
) -> Alignment:
    """A sorted BAM file of single reads, of interleaved mates, or of the mates of two files."""
    sources = [files.fingerprint(source) for source in (path, path2) if source]
    fingerprint = files.joint_fingerprint(*sources, reference.fingerprint, structures)
    folder = files.built(
        work / f"aligned-{fingerprint}", partial(_align, path, path2, structures, reference, work, workers)
    )
    aligned = prepare_alignment(read_header(folder / "reads.bam"), reference, work, workers)
    return replace(aligned, source=path, fingerprint=fingerprint)


def _reads(path: Path) -> Iterator[Read]:
    files.first_bytes(path, "FASTQ file")
    try:
        with pysam.FastxFile(str(path)) as records:
            for record in records:
                if record.sequence and record.quality is None:
                    raise ValueError(f"the read {record.name} has no qualities")
                record.name = re.sub("/[12]$", "", record.name or "")
                yield record
    except (OSError, ValueError) as error:
        raise files.damaged(path, error) from None


def _are_sra_mates(first: str, second: str) -> bool:
    """The SRA toolkit numbers mates as RUN.7.1 and RUN.7.2."""
    return first.endswith(".1") and second == first[:-1] + "2"


def _are_interleaved(names: list[str]) -> bool:
    """From a file's first four names. Single reads may start RUN.1, RUN.2 as well, but they go on with RUN.3."""
    if len(names) == 4 and _are_sra_mates(*names[:2]) and _are_sra_mates(*names[2:]):
        return True
    return len(names) > 1 and names[0] == names[1]


def _fragments(path: Path, path2: Path | None) -> Iterator[tuple[Read, ...]]:
    reads = _reads(path)
    if path2 is None:
        opening = list(itertools.islice(reads, 4))
        reads = itertools.chain(opening, reads)
        if not _are_interleaved([read.name for read in opening]):
            yield from zip(reads, strict=True)
            return
    for first, second in itertools.zip_longest(reads, _reads(path2) if path2 else reads):
        if first and second and _are_sra_mates(first.name, second.name):
            first.name = second.name = first.name[:-2]
        if first is None or second is None or first.name != second.name:
            names = " and ".join(read.name if read else "the end of the file" for read in (first, second))
            raise DataError(
                f"The mates of {path}{f' and {path2}' if path2 else ''} are out of step, at {names}. "
                "Give two whole files of one library, with their reads in the same order."
            )
        yield first, second


def _take_umi(mates: tuple[Read, ...], structures: Structures) -> str | None:
    """Cut the mates down to the sample's own sequence. A fragment too short for that stays whole, with no UMI.

    With no structures, the UMI is the one that `samtools fastq -T RX` writes after the name, if any.
    """
    if not structures:
        return found[1] if (found := TAG_IN_COMMENT.search(mates[0].comment or "")) else None
    pairs = list(zip(mates, structures, strict=False))
    if any(len(read.sequence) <= structure.template for read, structure in pairs if structure.has_template):
        return ""
    halves, is_legible, poor = [], True, chr(33 + POOR_QUALITY)
    for read, (cycles, template, stop) in pairs:
        sequence, quality = read.sequence, read.quality
        cycles = cycles[: bisect_left(cycles, len(sequence))]
        is_legible &= sum([quality[cycle] < poor for cycle in cycles]) <= MOST_POOR_BASES
        halves.append("".join([sequence[cycle] for cycle in cycles]))
        read.set_sequence(sequence[template:stop], quality[template:stop])
    return "-".join(halves).strip("-") if is_legible else ""


def _pair_flags(hit: pysam.AlignedSegment, is_second: bool) -> int:
    """The flags that pybwa leaves out."""
    inward_length = -hit.template_length if hit.is_reverse else hit.template_length
    is_proper = hit.is_reverse != hit.mate_is_reverse and 0 < inward_length <= LONGEST_PROPER_FRAGMENT
    return pysam.FPAIRED | (pysam.FREAD2 if is_second else pysam.FREAD1) | (pysam.FPROPER_PAIR if is_proper else 0)


@contextmanager
def _silenced_stderr() -> Iterator[None]:
    """BWA prints its insert sizes for every batch, at any verbosity."""
    with Path(os.devnull).open("wb") as nowhere:
        original = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)


def _align(
    path: Path, path2: Path | None, structures: Structures, reference: Reference, work: Path, workers: int, folder: Path
) -> None:
    import pybwa

    index = load_index(reference, work)
    fragments, unsorted = _fragments(path, path2), folder / "unsorted.bam"
    with pybwa.BwaMem(index=index) as aligner, pysam.AlignmentFile(str(unsorted), "wb0", header=index.header) as out:
        while batch := list(itertools.islice(fragments, BATCH_FRAGMENTS)):
            umis = [_take_umi(mates, structures) for mates in batch]
            if structures:
                batch = [tuple(itertools.compress(mates, (one.has_template for one in structures))) for mates in batch]
            paired = len(batch[0]) == 2
            options = pybwa.BwaMemOptions(interleaved_paired_end=paired, threads=workers)
            with _silenced_stderr():
                aligned = aligner.align([read for mates in batch for read in mates], options)
            for number, hits in enumerate(aligned):
                for hit in hits:
                    if paired:
                        hit.flag |= _pair_flags(hit, is_second=number % 2 == 1)
                    if (umi := umis[number // len(batch[0])]) is not None:
                        hit.set_tag("RX", umi, "Z")
                    out.write(hit)
    try:
        pysam.sort("-@", str(workers - 1), "--no-PG", "-o", str(folder / "reads.bam"), str(unsorted))
        pysam.index(str(folder / "reads.bam"))
    except pysam.SamtoolsError as error:
        raise OSError(f"Cannot sort the reads of {path}: {files.complaint(error)}") from None
    unsorted.unlink()
