"""The fragments at a site, against the counts and against pysam."""

import random
from itertools import chain

import numpy as np
import pandas as pd
import pysam
import pytest

from lowvaf import count_reads
from lowvaf.config.loading import parameters_from
from lowvaf.inputs.gather import gather_inputs
from lowvaf.pileup.fragments import fragments_at
from tests.pileup.reads import Genome, awkward_reads, repetitive_sequence


@pytest.fixture
def genome(tmp_path):
    generator = random.Random(1)
    return Genome(tmp_path, {"1": repetitive_sequence(generator, 3000), "12": repetitive_sequence(generator, 900)})


def fragments_in(genome, bam, windows, **options):
    parameters = parameters_from({"name": "a", "samples": [bam], "reference": genome.fasta, "pileup": options})
    inputs = gather_inputs(parameters, genome.folder / "work")
    windows = pd.DataFrame(windows, columns=["chrom", "start", "end"])
    found = dict(fragments_at(inputs.alignments[0], windows, parameters.pileup, inputs.primers))
    return [found[row] for row in range(len(windows))]


@pytest.mark.parametrize("mates", ["merge", "separate"])
def test_fragments_show_what_the_pileup_counts(genome, mates):
    bam = genome.bam(awkward_reads(genome, 3, 900, [("1", 350), ("1", 2000), ("12", 250)]))
    primers = genome.bed([("1", 300, 325), ("1", 380, 400), ("12", 220, 240)], "primers")
    targets = genome.bed([("1", 300, 400), ("1", 1990, 2010), ("1", 2900, 2902), ("12", 230, 260)])
    counts = count_reads([bam], genome.fasta, targets, 1, mates=mates, primers=primers)
    sites = list(zip(*(counts[name].to_numpy().tolist() for name in ("chrom", "pos", "ref")), strict=True))[::-1]
    found = fragments_in(genome, bam, [(chrom, pos - 1, pos) for chrom, pos, _ in sites], mates=mates, primers=primers)
    for (_, pos, ref), fragments, expected in zip(sites, found, counts["bases"].to_numpy()[0, ::-1], strict=True):
        base, kind = fragments.observed(pos - 1, 20, ref)
        assert [
            [np.sum((base == letter) & (kind == row)) for letter in b"ACGT-"] for row in range(3)
        ] == expected.tolist()


def test_reads_come_whole(genome):
    clipped = genome.read(100, "2H7S20M2I9M3S", inserted="ACGTNCGTTGGA", quality=list(range(41)))
    bam = genome.bam([*genome.pair(clipped, genome.read(120, "40M")), genome.read(125, "9M", flag=0x100)])
    both, second = fragments_in(genome, bam, [("1", 90, 130), ("1", 150, 151)])
    with pysam.AlignmentFile(bam) as file:
        for row, read in zip(range(2), file, strict=False):
            within = slice(both.offset[row], both.offset[row] + both.length[row])
            assert both.bases[within].tobytes().decode() == read.query_sequence
            assert both.qualities[within].tolist() == list(read.query_qualities)
            cigar = both.cigar[both.cigar_offset[row] :][: both.cigar_length[row]]
            assert list(zip(cigar & 15, cigar >> 4, strict=True)) == read.cigartuples
    assert (both.mate.tolist(), both.size) == ([1, 0], 1)
    assert (both.left_clip[0], both.right_clip[0], both.left.tolist(), both.right.tolist()) == (
        7,
        3,
        [100] * 2,
        [160] * 2,
    )
    assert (second.start.tolist(), second.mate.tolist()) == ([120], [-1])


@pytest.mark.parametrize("name", ["same", "*"])
def test_mates_are_matched_within_a_read_group_and_never_without_a_name(genome, name):
    genome.header = pysam.AlignmentHeader.from_dict(genome.header.to_dict() | {"RG": [{"ID": "a"}, {"ID": "b"}]})
    other = "A" if genome.contigs["1"][115] != "A" else "C"
    forward, reverse = genome.pair(genome.read(100, "30M", edits={115: other}), genome.read(110, "30M"), name)
    forward.set_tag("RG", "a")
    reverse.set_tag("RG", "a" if name == "*" else "b")
    assert genome.count([forward, reverse], targets="1:116-116")["bases"].sum() == 2
    (fragments,) = fragments_in(genome, genome.bam([forward, reverse]), [("1", 115, 116)])
    assert (fragments.size, fragments.read_group.tolist()) == (2, [0, int(name != "*")])


def test_a_window_can_take_a_share_of_its_fragments(genome):
    pairs = [genome.pair(genome.read(100, "30M"), genome.read(110, "30M"), f"pair{number}") for number in range(2000)]
    parameters = parameters_from({"name": "a", "samples": [genome.bam(chain(*pairs))], "reference": genome.fasta})
    (alignment,) = gather_inputs(parameters, genome.folder / "work").alignments
    windows = pd.DataFrame({"chrom": "1", "start": [115, 116], "end": 117, "share": [0.1, 0.5]})
    for row, fragments in fragments_at(alignment, windows, parameters.pileup):
        assert fragments.size == pytest.approx(2000 * windows["share"][row], rel=0.15)
        assert (fragments.mate >= 0).all()
