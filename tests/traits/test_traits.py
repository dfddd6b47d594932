"""The kernels against a slow twin on pysam, for reads with every CIGAR operation and kind of base."""

import random
from collections import Counter

import numpy as np
import pandas as pd
import pysam
import pytest

from lowvaf.config.loading import parameters_from
from lowvaf.inputs.gather import gather_inputs
from lowvaf.traits import kernels, reads
from tests.pileup.reads import Genome, awkward_reads


def mismatches_of(read, bases):
    return [
        (at, read.query_sequence[index])
        for index, at in read.get_aligned_pairs(matches_only=True)
        if read.query_sequence[index] in set("ACGT") - {bases[at]} and is_good(read, index)
    ]


def is_good(read, index):
    return read.query_qualities is None or read.query_qualities[index] >= 20


def slow_traits(counted, bases, site, alt):
    """For each read that shows a base at the site: its allele, then its first five traits."""
    covering = [read for read in counted if read.reference_start <= site < read.reference_end]
    depth = Counter(at for read in covering for _, at in read.get_aligned_pairs(matches_only=True))
    seen = Counter(change for read in covering for change in mismatches_of(read, bases))
    for read in covering:
        index = {at: index for index, at in read.get_aligned_pairs(matches_only=True)}.get(site)
        if index is None or not is_good(read, index) or read.query_sequence[index] == "N":
            continue
        distances = site - read.reference_start, read.reference_end - 1 - site
        operations = [kind for kind, _ in read.cigartuples if kind != pysam.CHARD_CLIP]
        clips = [far for far, end in zip(distances, (0, -1), strict=True) if operations[end] == pysam.CSOFT_CLIP]
        rare = [at for at, base in mismatches_of(read, bases) if at != site and seen[at, base] < 0.2 * depth[at]]
        quality = 255 if read.query_qualities is None else read.query_qualities[index]
        runs = (np.diff(rare, prepend=-3) >= 3).sum()
        yield read.query_sequence[index] == alt, min(distances), min(clips, default=255), quality, read.mapq, runs


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    genome = Genome(tmp_path_factory.mktemp("traits"), {"one": "".join(random.Random(1).choices("ACGT", k=900))})
    made = awkward_reads(genome, 1, 600, [("one", 30), ("one", 400)])
    made = [read for read in made if "P" not in read.cigarstring]  # pysam takes padding for bases of the read.
    given = parameters_from(
        {"name": "test", "samples": [genome.bam(made)], "reference": genome.fasta, "pileup": {"mates": "separate"}}
    )
    inputs = gather_inputs(given, genome.folder / "work")
    counted = [read for read in made if not read.flag & 0xF04 and read.mapq >= 20]
    return genome.contigs["one"], counted, reads.Reads({"a": inputs.alignments[0]}, inputs.reference, given.pileup)


def observation(bases, site, depth=100):
    alt = "C" if bases[site] == "A" else "A"
    return pd.DataFrame(
        [
            {
                "sample": "a",
                "chrom": "one",
                "pos": site + 1,
                "end": site + 1,
                "ref": bases[site],
                "alt": alt,
                "depth": depth,
                "alt_count": 1,
            }
        ]
    )


@pytest.mark.parametrize("site", [0, 25, 380, 410, 899])
def test_traits_are_those_of_a_slow_twin(library, site):
    bases, counted, source = library
    row = observation(bases, site)
    expected = np.zeros((2, 5, 256), int)
    for is_alt, *values in slow_traits(counted, bases, site, row.at[0, "alt"]):
        expected[int(is_alt), range(5), values] += 1
    found = source.traits(row).histograms[0, :, :5]
    # A fragment with the site deleted is among the others. It has no base, so no quality.
    deleted = (found - expected)[kernels.REF, kernels.BASE_QUALITY, kernels.LARGEST]
    assert (found >= expected).all()
    assert (found - expected).sum() == 5 * deleted < max(expected.sum() / 4, 1)


def test_a_very_deep_site_is_sampled(library, monkeypatch):
    bases, _, source = library
    whole = source.traits(observation(bases, 400)).histograms[0, :, 0].sum()
    monkeypatch.setattr(reads, "MOST_FRAGMENTS", 50)
    assert source.traits(observation(bases, 400)).histograms[0, :, 0].sum() == pytest.approx(whole / 2, rel=0.25)


@pytest.mark.parametrize(("counted", "described"), [(5, 5), (18, 25)])
def test_pieces_are_left_out_only_if_the_count_leaves_them_out(tmp_path, counted, described):
    bases = "".join(random.Random(1).choices("ACGT", k=400))
    genome = Genome(tmp_path, {"one": bases[:200] + "GG" + bases[202:]})
    edits = [{}] * 50 + [{200: "T"}] * 5 + [{200: "T", 201: "T"}] * 20
    bam = genome.bam([genome.read(150, "100M", chrom="one", edits=own) for own in edits])
    given = parameters_from({"name": "test", "samples": [bam], "reference": genome.fasta})
    inputs = gather_inputs(given, tmp_path / "work")
    alleles = {"ref": ["G", "GG"], "alt": ["T", "TT"], "end": [201, 202], "alt_count": [counted, 20]}
    rows = pd.DataFrame({"sample": "a", "chrom": "one", "pos": 201, "depth": 75, **alleles})
    traits = reads.Reads({"a": inputs.alignments[0]}, inputs.reference, given.pileup).traits(rows)
    assert traits.histograms[0, kernels.ALT, 0].sum() == described


def test_an_indel_is_read_wherever_it_lies_in_its_repeat(tmp_path):
    bases = "".join(random.Random(1).choices("ACGT", k=400))
    genome = Genome(tmp_path, {"one": bases[:199] + "GAAAAC" + bases[205:]})
    shapes = [("100M", "")] * 9 + [("50M1I50M", "A"), ("54M1I46M", "A"), ("50M1I50M", "T"), ("52M", "")]
    shapes += [("50M1D49M", ""), ("53M1D46M", ""), ("51M1D48M", "")]
    bam = genome.bam([genome.read(150, cigar, chrom="one", inserted=new) for cigar, new in shapes])
    given = parameters_from({"name": "test", "samples": [bam], "reference": genome.fasta})
    inputs = gather_inputs(given, tmp_path / "work")
    alleles = {"ref": ["G", "GA"], "alt": ["GA", "G"], "alt_count": [2, 3]}
    rows = pd.DataFrame({"sample": "a", "chrom": "one", "pos": 200, "end": 204, "depth": 15, **alleles})
    traits = reads.Reads({"a": inputs.alignments[0]}, inputs.reference, given.pileup).traits(rows)
    assert traits.histograms[:, :, 0].sum(axis=2).tolist() == [[13, 2], [12, 3]]
