"""Families and consensus against the slow twin and against fgbio."""

import random
from collections import Counter

import numpy as np
import pandas as pd
import pysam
import pytest

from lowvaf import Run, count_reads
from lowvaf.config.loading import parameters_from
from lowvaf.molecules import collapse
from tests.molecules.slow_molecules import consensus_reads, described, umi_in_text
from tests.pileup.reads import Genome, repetitive_sequence


def run_of(folder, bam, reference, targets=None, **pileup):
    given = {"name": "a", "samples": [bam], "reference": reference, "targets": targets, "pileup": pileup}
    return Run(parameters_from(given), folder / "out", 1)


def written(run):
    with pysam.AlignmentFile(str(run.inputs.alignments[0].path)) as file:
        return Counter(described(read) for read in file if read.is_mapped)


def in_tag(first, second):
    return umi_in_text((first or second).get_tag("RX"))


def test_real_reads_with_a_tag(shared, tmp_path):
    data, part = shared / "data/pik3ca_umi", tmp_path / "part.bam"
    pysam.view("-b", "-e", '[RX] =~ "^.?GG"', "-o", str(part), str(data / "tagged.bam"), catch_stdout=False)
    pysam.index(str(part))
    expected = consensus_reads(part, in_tag)
    assert expected.total() > 2000
    assert written(run_of(tmp_path, part, data / "ref.fa", umi="RX")) == expected


def test_real_reads_that_still_hold_their_umi(shared, tmp_path):
    data = shared / "data/jak2_smmip"
    bam = data / "bams/control16.bam"
    expected = consensus_reads(bam, lambda *mates: all(mates) and [m.get_forward_sequence()[:4] for m in mates], (4, 4))
    assert expected.total() > 100
    assert written(run_of(tmp_path, bam, data / "chr9_jak2.fa.gz", umi="4M+T 4M+T")) == expected


def awkward_families(genome, generator):
    """Both strands of molecules, with errors in bases, ends and UMIs, clips, indels, lost mates and duplicate flags."""

    def sometimes(chance, value, otherwise):
        return value if generator.random() < chance else otherwise

    def copy(start, flag, shape):
        edits = {start + generator.randrange(50): generator.choice("ACGTN") for _ in range(generator.randrange(3))}
        cigar = sometimes(0.15, generator.choice(["20M1D30M", "25M2I25M", "44M6S", "3S47M", "40M"]), shape)
        read = genome.read(start + 3 * cigar.startswith("3S"), cigar, edits=edits, flag=flag | sometimes(0.3, 0x400, 0))
        read.query_qualities = generator.choices([2, 12, 25, 37], [1, 2, 3, 9], k=read.query_length)
        read.mapping_quality = sometimes(0.05, 3, 60)
        return read

    for molecule in range(500):
        left, length = (
            generator.choice([100, 103, 900, generator.randrange(9000)]),
            generator.choice([45, 70, 120, 1300]),
        )
        halves = ["".join(generator.choices("ACGT", k=generator.choice([5, 5, 4]))) for _ in range(2)]
        shape = generator.choice(["50M", "50M", "30M3D20M"])
        for number in range(generator.choice([1, 1, 2, 3, 5, 9, 70 if molecule < 30 else 4])):
            is_bottom = molecule % 2 and generator.random() < 0.5
            umi = list("-".join(halves[::-1] if is_bottom else halves))
            for _ in range(sometimes(0.15, generator.choice([1, 1, 2]), 0)):
                umi[generator.choice([0, 1, 2, -1, -2])] = generator.choice("ACGTN")
            end = left + length + sometimes(0.1, generator.choice([-2, 1, 9]), 0)
            pair = genome.pair(copy(left, 0, shape), copy(max(end - 50, 0), 0, "50M"), f"m{molecule}.{number}")
            for read in sometimes(0.1, [generator.choice(pair)], pair):
                read.flag ^= 0xC0 * is_bottom
                read.set_tag("RX", "".join(umi))
                yield read


@pytest.mark.parametrize(("seed", "block"), [(0, 1 << 17), (1, 1)])
def test_generated_reads(tmp_path, monkeypatch, seed, block):
    monkeypatch.setattr(collapse, "READS_IN_A_BLOCK", block)
    monkeypatch.setattr("lowvaf.pileup.reader.BLOCKS_IN_A_BATCH", 1)
    generator = random.Random(seed)
    genome = Genome(tmp_path, {"1": repetitive_sequence(generator, 11_000)})
    bam = genome.bam(list(awkward_families(genome, generator)))
    expected = consensus_reads(bam, in_tag)
    assert sum(top > 0 and bottom > 0 for *_, top, bottom in expected) > 100
    assert written(run_of(tmp_path, bam, genome.fasta, umi="RX")) == expected


def test_generated_merged_reads(tmp_path):
    generator = random.Random(3)
    genome, reads = Genome(tmp_path, {"1": repetitive_sequence(generator, 3000)}), []
    for molecule in range(300):
        start, length = generator.choice([100, generator.randrange(2500)]), generator.choice([70, 90])
        halves = ["".join(generator.choices("ACGT", k=7)) for _ in range(2)]
        for number in range(generator.randrange(1, 7)):
            is_bottom, trimmed = generator.random() < 0.5, 12 * (generator.random() < 0.15)
            edits = {start + generator.randrange(12, 50): generator.choice("ACGT")}
            shape = start + trimmed * is_bottom, f"{length - trimmed}M"
            reads.append(genome.read(*shape, name=f"m{molecule}.{number}", edits=edits, flag=0x10 * is_bottom))
            reads[-1].set_tag("RX", "-".join(halves[:: 1 - 2 * is_bottom]))
    expected = consensus_reads(bam := genome.bam(reads), in_tag)
    assert sum(top > 0 and bottom > 0 for *_, top, bottom in expected) > 100
    assert written(run_of(tmp_path, bam, genome.fasta, umi="RX")) == expected


def test_the_index_of_the_consensus_serves_htslib(tmp_path):
    generator = random.Random(4)
    genome = Genome(tmp_path, {"1": repetitive_sequence(generator, 100_000)})
    starts = [start for start in generator.choices(range(17_000, 99_000), k=9000) if not 32_000 < start < 70_000]
    reads = [genome.read(start, "50M", name="r:" + "".join(generator.choices("ACGT", k=12))) for start in starts]
    run = run_of(tmp_path, genome.bam(reads), genome.fasta, umi="name")
    with pysam.AlignmentFile(str(run.inputs.alignments[0].path)) as file:
        assert file.mapped == len(reads)
        for place in (0, 17_500, 31_990, 50_000, 81_920, 98_304):
            assert file.count("1", place, place + 99) == sum(place - 50 < start < place + 99 for start in starts)


def test_families_and_fractions_agree_with_fgbio(shared, tmp_path):
    data = shared / "data/pik3ca_umi"
    run = run_of(tmp_path, data / "tagged.bam", data / "ref.fa", str(data / "targets.bed"), umi="auto")
    assert run.inputs.molecules["sizes"].sum() == pytest.approx(22_819, rel=0.03)
    counts = run.counts()
    large = counts["bases"][0].sel(evidence=["family3_fwd", "family3_rev"]).sum("evidence")
    for row in pd.read_csv(data / "variants.tsv", sep="\t").itertuples():
        here = large[np.flatnonzero(counts["pos"] == row.pos)[0]]
        assert here.sum() == pytest.approx(row.their_depth, rel=0.01)
        assert here.sel(base=row.alt) == pytest.approx(row.their_alt_count, rel=0.03, abs=1)


def test_short_umis_rich_in_a_and_t_keep_the_mutant_molecules_apart(shared):
    """By exact UMI, these libraries have 4, 5, 4 and 8 families of three pairs or more with V617F."""
    data = shared / "data/jak2_smmip"
    bams = [data / f"bams/case{case}_rep{replicate}.bam" for case in (1, 2) for replicate in (1, 2)]
    counts = count_reads(bams, data / "chr9_jak2.fa.gz", "9:5073770-5073770", 1, umi="4M+T 4M+T")
    assert counts["bases"].sel(base="T", evidence="family3_rev").to_numpy().ravel().tolist() == [4, 5, 4, 8]
