"""The memory of a panel of 30,000 scattered targets of one base, as tracked variants make. The data is simulated."""

import tempfile
from pathlib import Path

import numpy as np
import pysam

from tests.benchmarks.measure import lowvaf

TARGETS, SPACING, READS, LENGTH = 30_000, 2_300, 20, 50


def write_run(folder):
    genome = np.frombuffer(b"ACGT", np.uint8)[
        np.random.default_rng(1).integers(0, 4, (TARGETS + 1) * SPACING, np.uint8)
    ]
    genome, places = genome.tobytes().decode(), SPACING * np.arange(1, TARGETS + 1)
    (folder / "genome.fa").write_text(f">1\n{genome}\n")
    (folder / "targets.bed").write_text("".join(f"1\t{at}\t{at + 1}\n" for at in places))
    with (folder / "reads.sam").open("w") as sam:
        sam.write(f"@HD\tVN:1.6\tSO:coordinate\n@SQ\tSN:1\tLN:{len(genome)}\n")
        for at in (place - 35 + number for place in places.tolist() for number in range(READS)):
            bases = genome[at : at + LENGTH]
            sam.write(f"r{at}\t{at % 2 * 16}\t1\t{at + 1}\t60\t{LENGTH}M\t*\t0\t0\t{bases}\t{'I' * LENGTH}\n")
    pysam.view("--write-index", "-o", str(folder / "reads.bam"), str(folder / "reads.sam"), catch_stdout=False)
    files = {"samples": "reads.bam", "reference": "genome.fa", "targets": "targets.bed"}
    return {key: str(folder / name) for key, name in files.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        cost = lowvaf("call", write_run(Path(scratch)))
    print(f"{TARGETS:,} targets of one base: {cost.cpu:.1f} CPU seconds, {cost.megabytes:,.0f} MB")
