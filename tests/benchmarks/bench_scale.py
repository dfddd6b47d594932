"""Whole commands on simulated runs: large designs, tenfold growth, workers, and each kind of input.

Name some of `waits`, `designs`, `exomes`, `growth` and `inputs` to run only those. All need about 12 GB of files.
"""

import os
import resource
import sys
import tempfile
from functools import cache
from pathlib import Path

import pysam
import yaml

from lowvaf.inputs.files import built
from tests.benchmarks.measure import (
    EXOME,
    FILES,
    REAL,
    cost_of,
    decode_seconds,
    inputs_of,
    lowvaf,
    mpileup_seconds,
    simulated,
)

DEMO = Path(__file__).resolve().parents[2] / "params/demo.yaml"
GERMLINE_IN_A_MEGABASE = 1500
PANEL = {"samples": 100, "targets": 10, "target_length": 140, "depth": 300, "layout": "paired"}
DEEP_DESIGNS = {
    "48 samples, 2 kb, 10,000x, pairs": {**PANEL, "samples": 48, "targets": 14, "target_length": 143, "depth": 10_000},
    "20 samples, one amplicon, 620,000x": {"samples": 20, "targets": 1, "target_length": 101, "depth": 620_000},
}


def exome(samples, megabases):
    germline = {"count": round(GERMLINE_IN_A_MEGABASE * megabases), "vaf": 0.5, "carriers": samples // 5}
    targets = round(megabases * 1e6 / EXOME["target_length"])
    return simulated(**EXOME, samples=samples, targets=targets, contigs=4, random_variants=[germline])


@cache
def start_up():
    tiny = inputs_of(simulated(samples=3, targets=1, target_length=20, depth=30))
    return best(lowvaf, "call", tiny)


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def best(measure, *arguments, **options):
    return min((measure(*arguments, **options) for _ in range(3)), key=lambda cost: cost.cpu)


def waits():
    """Each figure is the best of three, but for the first run."""
    row("`lowvaf --help`, s", best(cost_of, sys.executable, "-m", "lowvaf", "--help").wall)
    row("Start-up: `lowvaf call` on 90 reads, CPU s", start_up().cpu)
    if REAL.exists():
        names = "tp53_ultradeep/merged.bam", "chr17_tp53.fa.gz", "tp53_ultradeep/amplicon.bed"
        real = best(lowvaf, "call", {key: str(REAL / name) for key, name in zip(FILES, names, strict=True)}).cpu
        imports = best(cost_of, sys.executable, "-c", "import numba, pandas, pysam").cpu
        row("`tp53_ultradeep`, CPU s; the imports; their ratio", real, imports, real / imports)
    demo = yaml.safe_load(DEMO.read_bytes())
    called, reported = (best(lowvaf, command, demo, 2).wall for command in ("call", "run"))
    row("The demo on two cores, s: `call`; what `run` adds", called, reported - called)
    with tempfile.TemporaryDirectory() as cache:
        first = lowvaf("run", demo, 2, env=os.environ | {"NUMBA_CACHE_DIR": cache}).wall
    row("Its very first `run`, s; of that, compiling", first, first - reported)


def exomes():
    one, two = (lowvaf("call", inputs_of(exome(30, 2)), workers) for workers in (1, 2))
    floor = decode_seconds(sorted(exome(30, 2).glob("reads/*.bam")))
    row("30 samples by 2 Mb", "CPU s", "For each sample and Mb", "`view -c`", "Two workers, times as fast", "Peak MB")
    row("", one.cpu, one.cpu / 60, floor, one.wall / two.wall, round(max(one.megabytes, two.megabytes)))


def designs():
    row("Design", "CPU s", "`view -c`", "`mpileup`, file by file", "Two workers", "Peak MB")
    for label, design in DEEP_DESIGNS.items():
        folder = simulated(**design)
        bams, reference = sorted(folder.glob("reads/*.bam")), folder / "reference.fa.gz"
        one, two = (best(lowvaf, "call", inputs_of(folder), workers) for workers in (1, 2))
        # To save minutes, three files stand for all when each is piled up by itself.
        share = sum(bam.stat().st_size for bam in bams[:3]) / sum(bam.stat().st_size for bam in bams)
        apart = sum(mpileup_seconds([bam], reference) for bam in bams[:3]) / share
        row(label, one.cpu, decode_seconds(bams), apart, one.wall / two.wall, round(one.megabytes))


def growth():
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    row("Ten times the", "CPU s", "Then", "Ratio", "Beyond start-up", "Peak MB", "Then")
    for label, small, large in (
        ("target: 30 samples, 0.2 to 2 Mb", exome(30, 0.2), exome(30, 2)),
        ("depth: 300x to 3,000x", simulated(**PANEL), simulated(**PANEL | {"depth": 3_000})),
        ("samples: 100 to 1,000", simulated(**PANEL), simulated(**PANEL | {"samples": 1_000})),
    ):
        before, after = (lowvaf("call", inputs_of(folder), preexec_fn=few_files) for folder in (small, large))
        net = (after.cpu - start_up().cpu) / (before.cpu - start_up().cpu)
        row(label, before.cpu, after.cpu, after.cpu / before.cpu, net, round(before.megabytes), round(after.megabytes))


def as_cram(run):
    def convert(folder):
        for bam in run.glob("reads/*.bam"):
            options = ["-C", "--write-index", "-T", run / "reference.fa.gz", "-o", folder / f"{bam.stem}.cram", bam]
            pysam.view(*map(str, options), catch_stdout=False)

    return str(built(run / "cram", convert))


def costs_by_input(design, scratch):
    run = simulated(**design)
    reads, first = inputs_of(run), scratch / "first"
    yield "BAM", lowvaf("call", reads, out=first)
    yield "BAM again, nothing changed", lowvaf("call", reads, out=first)
    yield "`export`", cost_of(sys.executable, "-m", "lowvaf", "export", first / "counts.zarr", scratch / "counts.tsv")
    yield "Count table", lowvaf("call", {"counts": str(scratch / "counts.tsv")})
    one = {"samples": [str(run / "reads" / min(path.name for path in run.glob("reads/*.bam")))]}
    yield "One BAM against a saved model", lowvaf("call", reads | one | {"model": {"saved": str(first / "model.zarr")}})
    yield "BAM again, a new threshold", lowvaf("call", reads | {"calling": {"min_qval": 30}}, out=first)
    yield "BAM again, every site into the VCF", lowvaf("call", reads | {"calling": {"all_sites": True}}, out=first)
    yield "That VCF as input", lowvaf("call", {"counts": str(first / "calls.vcf.gz")})
    yield "CRAM", lowvaf("call", reads | {"samples": as_cram(run)})
    yield "Primers", lowvaf("call", reads | {"pileup": {"primers": str(run / "primers.bed")}})
    indels = simulated(**design, errors={"indel_rate": 1e-3, "homopolymer_factor": 3})
    yield "Indel-rich reads", lowvaf("call", inputs_of(indels))
    script = "import sys, lowvaf; counts = lowvaf.count_reads(*sys.argv[1:], workers=1);"
    script += "lowvaf.call_variants(lowvaf.fit_errors(counts), counts)"
    yield "Python functions, in memory", cost_of(sys.executable, "-c", script, *reads.values())
    yield "`lowvaf run`, with the report", lowvaf("run", reads)


def inputs():
    variants = {"random_variants": [{"count": 20, "vaf": [0.01, 0.5]}]}
    sizes = {"samples": 12, "targets": 4, "depth": 1_000}, {"samples": 96, "targets": 140, "depth": 500}
    row("CPU s, start-up included", "12 samples, 0.6 kb, 1,000x", "96 samples, 20 kb, 500x", "Peak MB")
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        costs = [
            costs_by_input(PANEL | size | variants, Path(at)) for size, at in zip(sizes, (small, large), strict=True)
        ]
        for (label, on_small), (_, on_large) in zip(*costs, strict=True):
            row(label, on_small.cpu, on_large.cpu, round(on_large.megabytes))


def main():
    for part in (waits, designs, exomes, growth, inputs):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
            print()


if __name__ == "__main__":
    main()
