"""How fast the simulator writes reads, and whether its files are as hard to decode as real ones."""

import os
import tempfile
from itertools import islice
from pathlib import Path

import pysam

from lowvaf.config.simulation import Simulation
from lowvaf.simulate.counts import simulate_counts
from lowvaf.simulate.reads import write_run
from tests.benchmarks.measure import cpu_seconds

REAL = Path(__file__).resolve().parents[3] / "shared/data/tp53_ultradeep/merged.bam"
DESIGNS = {
    "one amplicon, merged, 1,000,000x": {"targets": 1, "target_length": 101, "depth": 1_000_000},
    "one amplicon, paired, 500,000x": {"targets": 1, "depth": 500_000, "layout": "paired"},
    "capture, 2 Mb, paired, 100x": {
        "design": "capture",
        "layout": "paired",
        "read_length": 100,
        "targets": 10_000,
        "target_length": 200,
        "contigs": 22,
        "depth": 100,
    },
}


def pysam_seconds(bam, count=100_000):
    """What pysam needs for each read whose fields are ready: the least that a writer built on it could cost."""
    with pysam.AlignmentFile(bam) as file:
        header = file.header
        names = ["query_name", "flag", "reference_id", "reference_start", "mapping_quality", "cigartuples"]
        names += ["next_reference_id", "next_reference_start", "template_length", "query_sequence", "query_qualities"]
        reads = [[(name, getattr(read, name)) for name in names] for read in islice(file, count)]

    def write():
        with pysam.AlignmentFile(os.devnull, "wb", header=header, format_options=[b"level=1"]) as out:
            for fields in reads:
                read = pysam.AlignedSegment(header)
                for name, value in fields:
                    setattr(read, name, value)
                read.set_tag("RG", "simulated")
                out.write(read)

    return cpu_seconds(write) / len(reads)


def describe(label, bam, writing):
    count, decoding = pysam.view("-c", str(bam)), cpu_seconds(pysam.view, "-c", str(bam))
    reads, length = int(count), next(pysam.AlignmentFile(bam)).query_length
    size, nanoseconds = bam.stat().st_size / reads / length, 1e9 * decoding / reads / length
    print(f"{label:36}{reads:>11,}{writing:>10}{reads * pysam_seconds(bam):>10.1f}{size:>12.2f}{nanoseconds:>16.1f}")


def main():
    print(f"{'':36}{'reads':>11}{'write, s':>10}{'pysam, s':>10}{'bytes/base':>12}{'decode, ns/base':>16}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_run(Simulation(samples=1, depth=1), folder)
        for label, design in DESIGNS.items():
            seconds = cpu_seconds(write_run, Simulation(samples=1, depth_spread=0, **design), folder)
            describe(label, folder / "reads/sample01.bam", f"{seconds:.1f}")
    if REAL.exists():
        describe("real: tp53_ultradeep", REAL, "")
    seconds = cpu_seconds(simulate_counts, Simulation(samples=96, targets=100, target_length=200))
    print(f"Counts of 96 libraries by 20 kb: {seconds:.1f} s")


if __name__ == "__main__":
    main()
