"""CPU seconds to count one file on one core, against the samtools inside pysam."""

import pysam

from lowvaf.config.loading import parameters_from
from lowvaf.inputs.files import built
from lowvaf.inputs.gather import gather_inputs
from lowvaf.pileup.counter import count_region
from lowvaf.pileup.panel import cut_regions, load_region
from tests.benchmarks.measure import (
    DATA,
    EXOME,
    REAL,
    cpu_seconds,
    decode_seconds,
    inputs_of,
    lowvaf,
    mpileup_seconds,
    simulated,
)

DESIGNS = {
    "simulated amplicon, merged reads": {"targets": 1, "target_length": 101, "depth": 1_000_000},
    "simulated amplicon, overlapping pairs": {"targets": 1, "target_length": 120, "depth": 500_000, "layout": "paired"},
    "simulated capture, 1 Mb at 100x": {**EXOME, "targets": 6_250, "contigs": 4},
}


def twenty_times(folder):
    """The real amplicon's reads over and over, under the reference's name for their contig."""
    with pysam.AlignmentFile(REAL / "tp53_ultradeep/merged.bam") as source:
        names = [name.removeprefix("chr") for name in source.references]
        with pysam.AlignmentFile(
            folder / "once.bam", "wb", reference_names=names, reference_lengths=source.lengths
        ) as once:
            for read in source:
                once.write(read)
    pysam.cat("-o", str(folder / "unsorted.bam"), *[str(folder / "once.bam")] * 20)
    pysam.sort("--write-index", "-o", str(folder / "deep.bam"), str(folder / "unsorted.bam"))


def cases():
    if REAL.exists():
        bam = built(DATA / "deep", twenty_times) / "deep.bam"
        yield (
            "real amplicon (tp53_ultradeep, 20 times)",
            bam,
            REAL / "chr17_tp53.fa.gz",
            REAL / "tp53_ultradeep/amplicon.bed",
        )
    for label, design in DESIGNS.items():
        folder = simulated(samples=1, depth_spread=0, **design)
        yield label, folder / "reads/sample01.bam", *list(inputs_of(folder).values())[1:]


def counting_seconds(bam, reference, targets):
    """From the BAM file to each region's counts: what every further sample costs."""
    parameters = parameters_from({"name": "one", "samples": [bam], "reference": reference, "targets": str(targets)})
    inputs = gather_inputs(parameters, DATA / "inputs")
    regions = [
        load_region(intervals, inputs.reference, None, parameters.pileup.min_base_quality)
        for intervals in cut_regions(inputs.targets, inputs.reference)
    ]
    return sum(cpu_seconds(count_region, inputs.alignments[0], region, parameters.pileup, False) for region in regions)


def pileup_cost(bam, reference, targets):
    files = {"samples": [str(bam)], "reference": str(reference), "targets": str(targets)}
    return min((lowvaf("pileup", files) for _ in range(3)), key=lambda cost: cost.cpu)


def main():
    tiny = simulated(samples=1, targets=1, target_length=20, depth=30)
    start_up = pileup_cost(tiny / "reads/sample01.bam", *list(inputs_of(tiny).values())[1:]).cpu
    print(f"Start-up, which `lowvaf pileup` is net of: {start_up:.2f}")
    print("| Reads | Number | `view -c` | `mpileup` | Counting | `lowvaf pileup` | Times as fast | Peak MB |")
    for label, bam, reference, targets in cases():
        counting = min(counting_seconds(bam, reference, targets) for _ in range(3))
        floor, peer, whole = (
            decode_seconds([bam]),
            mpileup_seconds([bam], reference),
            pileup_cost(bam, reference, targets),
        )
        net = whole.cpu - start_up
        figures = f"{floor:.2f} | {peer:.1f} | {counting:.2f} | {net:.2f} | {peer / net:.1f} | {whole.megabytes:.0f}"
        print(f"| {label} | {int(pysam.view('-c', str(bam))):,} | {figures} |")


if __name__ == "__main__":
    main()
