"""CPU seconds and memory to count molecules, against `samtools view -c` on the same file."""

import sys
from itertools import islice, permutations

import pysam

from lowvaf import count_reads
from lowvaf.inputs.files import built
from tests.benchmarks.measure import DATA, REAL, cpu_seconds, decode_seconds, inputs_of, lowvaf, simulated

PIK3CA = REAL / "pik3ca_umi"
AMPLICON = {"layout": "paired", "read_length": 100, "target_length": 100, "umi": {"length": 16}}
DESIGNS = {
    "simulated duplex capture": {
        **{"design": "capture", "layout": "paired", "fragment_length": 170, "targets": 40, "depth": 1500},
        "umi": {"length": 6, "duplex": True},
    },
    "simulated amplicons": {**AMPLICON, "targets": 4, "depth": 10_000},
    "ten times the depth": {**AMPLICON, "targets": 4, "depth": 100_000},
    "ten times the target": {**AMPLICON, "targets": 40, "depth": 10_000},
}


def sevenfold(folder):
    """The real reads seven times over, with new names and each copy's UMIs recoded."""
    codes = [str.maketrans("ACGT", "".join(order)) for order in islice(permutations("ACGT"), 0, None, 3)][:7]
    with (
        pysam.AlignmentFile(PIK3CA / "tagged.bam") as source,
        pysam.AlignmentFile(folder / "reads.bam", "wb", template=source) as out,
    ):
        at_one_place = []
        for read in [*source, None]:
            if at_one_place and (read is None or read.reference_start != at_one_place[0][0].reference_start):
                for number, code in enumerate(codes):
                    for copy, name, umi in at_one_place:
                        copy.query_name = f"{number}{name}"
                        copy.set_tag("RX", (umi[number:] + umi[:number]).translate(code))
                        out.write(copy)
                at_one_place = []
            if read is not None:
                at_one_place.append((read, read.query_name, read.get_tag("RX")))
    pysam.index(str(folder / "reads.bam"))


def cases():
    if REAL.exists():
        bam = built(DATA / "sevenfold", sevenfold) / "reads.bam"
        yield "real amplicons (pik3ca_umi, 7 times)", bam, PIK3CA / "ref.fa", PIK3CA / "targets.bed"
    for label, design in DESIGNS.items():
        folder = simulated(samples=1, depth_spread=0, **design)
        yield label, folder / "reads/sample01.bam", *list(inputs_of(folder).values())[1:]


def main(most=None):
    print("| Reads | Number | `view -c` | Counting molecules | Times `view -c` | Peak MB |")
    for label, bam, reference, targets in islice(cases(), most):
        ours = min(cpu_seconds(count_reads, [bam], reference, targets, workers=1) for _ in range(2))
        floor = decode_seconds([bam])
        whole = lowvaf("pileup", {"samples": [str(bam)], "reference": str(reference), "targets": str(targets)})
        reads = int(pysam.view("-c", str(bam)))
        print(f"| {label} | {reads:,} | {floor:.2f} | {ours:.2f} | {ours / floor:.1f} | {whole.megabytes:.0f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
