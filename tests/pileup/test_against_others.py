"""The pileup against samtools and against the slow counter."""

import random
import re

import numpy as np
import pysam
import pytest

from lowvaf import count_reads
from lowvaf.pileup import counter, mates, panel
from tests.pileup.reads import Genome, awkward_reads, repetitive_sequence
from tests.pileup.slow_counter import assert_counts_match

REAL_SETS = {
    "ceu_tp53": ("chr17_tp53.fa.gz", "TP53_all.bed"),
    "jak2_smmip": ("jak2_smmip/chr9_jak2.fa.gz", "target.bed"),
    "tp53_ultradeep": ("chr17_tp53.fa.gz", "amplicon.bed"),
}


def real_set(shared, name):
    fasta, bed = REAL_SETS[name]
    folder = shared / "data" / name
    return sorted(folder.rglob("*.bam")), shared / "data" / fasta, folder / bed


def mpileup_bases(bam, chrom, positions, scratch):
    """Forward and reverse A, C, G and T. With no reference given, samtools spells every base out."""
    with pysam.AlignmentFile(str(bam)) as file:
        contig = chrom if chrom in file.references else f"chr{chrom}"
    options = (
        f"-B -x -A -d 0 -Q 20 -q 20 --ff 0xF04 --no-output-ends -r {contig}:{positions[0]}-{positions[-1]}".split()
    )
    options += ["--no-output-ins", "--no-output-del"] * 2
    pysam.samtools.mpileup(*options, "-o", str(scratch), str(bam), catch_stdout=False)
    shown = {int(line[1]): line[4] for line in (re.split("\t", line) for line in scratch.read_text().splitlines())}
    return np.array([[shown.get(position, "").count(base) for base in "ACGTacgt"] for position in positions])


@pytest.mark.parametrize("name", REAL_SETS)
def test_separate_mates_equal_samtools_mpileup(shared, tmp_path, name):
    bams, fasta, bed = real_set(shared, name)
    counts = count_reads(bams, fasta, bed, workers=1, mates="separate")
    assert counts["bases"].sum() > 1_000_000
    for bam, bases in zip(bams, counts["bases"].to_numpy(), strict=True):
        expected = mpileup_bases(bam, counts["chrom"].item(0), counts["pos"].to_numpy().tolist(), tmp_path / "pileup")
        np.testing.assert_array_equal(bases[:, :2, :4].reshape(-1, 8), expected)


@pytest.mark.parametrize("name", ["ceu_tp53", "jak2_smmip"])
@pytest.mark.usefixtures("cigars_only")
def test_merged_mates_and_indels_of_real_reads_equal_the_slow_counter(shared, name):
    bams, fasta, bed = real_set(shared, name)
    bams = sorted(bams, key=lambda bam: bam.stat().st_size)[8:10]
    counts = count_reads(bams, fasta, bed, workers=1)
    assert counts["bases"].sel(evidence="both").sum() > 1000
    assert counts["allele_count"].sum() > 0
    assert_counts_match(counts, bams, fasta)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.usefixtures("cigars_only")
def test_awkward_reads_equal_the_slow_counter(tmp_path, monkeypatch, seed):
    generator = random.Random(seed)
    first = repetitive_sequence(generator, 70_000)
    genome = Genome(tmp_path, {"1": first[:330] + "NR" + first[332:].lower(), "2": repetitive_sequence(generator, 900)})
    targets = [("1", 0, 40), ("1", 300, 360), ("1", 361, 362), ("1", 370, 420), ("1", 65_500, 65_800), ("2", 200, 330)]
    places = [("1", 30), ("1", 350), ("1", 20_000), ("1", 65_536), ("1", 65_750), ("2", 250)]
    bams = [
        genome.bam(awkward_reads(genome, (seed, sample).__hash__(), 900, places), f"s{sample}") for sample in (1, 2)
    ]
    if seed % 2:
        monkeypatch.setattr(panel, "REGION_SIZE", 256)
        monkeypatch.setattr(counter, "FIRST_SPANS", 8)
        monkeypatch.setattr(mates, "RESERVED_WORDS", 128)
        monkeypatch.setattr("lowvaf.stores.MOST_POSITIONS", 256)
    merge = seed < 3
    counts = count_reads(bams, genome.fasta, genome.bed(targets), workers=1, mates="merge" if merge else "separate")
    assert counts.sizes["allele"] > 100
    assert counts.sizes["position"] == sum(end - start for _, start, end in targets) - 2
    assert_counts_match(counts, bams, genome.fasta, merge)
