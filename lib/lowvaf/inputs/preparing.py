"""Each sample's reads, checked at once, and later aligned, sorted or indexed side by side."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from lowvaf.config.umis import read_structures
from lowvaf.errors import DataError, Problems
from lowvaf.inputs import files
from lowvaf.inputs.alignments import Alignment, check_contigs, indexes_beside, prepare_alignment, read_header
from lowvaf.inputs.bwa_index import index_prefix
from lowvaf.inputs.fastq import align_fastq, check_fastq, is_fastq
from lowvaf.inputs.lanes import Lane, merge_lanes
from lowvaf.inputs.reference import Reference

LARGE_GENOME = 200_000_000
"""Each worker would hold its own index, of about 2 bytes a base. Over this, one aligner runs on all threads instead."""


class Workers(Protocol):
    """What is needed here of a run's workers."""

    count: int
    progress: Any

    def map(self, label: str, function: Callable[..., Any], tasks: Sequence[tuple]) -> Iterator[Any]: ...


def check_lane(path: Path, path2: Path | None, reference: Reference | None, wanted: list[str] | None, umi: str) -> Lane:
    """The checks that are quick."""
    if is_fastq(path):
        check_fastq(path, path2, read_structures(umi))
        return Lane(
            tuple(filter(None, (path, path2))),
            umi,
            partial(align_fastq, path, path2, structures=read_structures(umi)),
            False,
            False,
        )
    header = read_header(path)
    if path2 is not None:
        raise DataError(f"{path} is already aligned, so its sample can have no `path2`, which is for FASTQ mates.")
    if reference is not None:
        check_contigs(header, reference, wanted)
    is_indexed = header.format == "BAM" and bool(indexes_beside(path))
    return Lane((path,), umi, partial(prepare_alignment, header), True, is_indexed)


def prepared(samples: list[list[Lane]], reference: Reference, work: Path, workers: Workers | None) -> list[Alignment]:
    """One Alignment for each sample's lanes. All faults are raised together."""
    results: dict[int, Alignment | DataError] = {}
    slow = [number for number, lanes in enumerate(samples) if len(lanes) > 1 or not lanes[0].is_indexed]
    if workers is not None and slow:
        aligns = not all(lane.is_aligned for lanes in samples for lane in lanes)
        if aligns:
            with workers.progress.step("Preparing the aligner's index"):
                index_prefix(reference, work)
        label = f"{'Aligning' if aligns else 'Sorting and indexing'} {len(slow):,} of {len(samples):,} samples"
        if len(slow) < workers.count or (aligns and sum(reference.lengths.values()) > LARGE_GENOME):
            in_turn = (_prepare(samples[number], reference, work, workers.count) for number in slow)
            done = workers.progress.track(label, in_turn, len(slow))
        else:
            done = workers.map(label, _prepare, [(samples[number], reference, work, 1) for number in slow])
        results = dict(zip(slow, done, strict=True))
    alignments, problems = [], Problems()
    for number, lanes in enumerate(samples):
        result = results.get(number) or _prepare(lanes, reference, work, 1)
        if isinstance(result, DataError):
            problems.add(str(result))
        else:
            alignments.append(result)
    problems.raise_any()
    return alignments


def _prepare(lanes: list[Lane], reference: Reference, work: Path, threads: int) -> Alignment | DataError:
    try:
        with files.quiet_htslib():
            return merge_lanes(lanes, reference, work, threads)
    except DataError as error:
        return error
