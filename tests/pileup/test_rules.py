"""Each counting rule on a few reads whose answer can be read off."""

import json
import random

import numpy as np
import pysam
import pytest
import xarray as xr

from lowvaf import DataError, Run, count_reads
from lowvaf.config.loading import parameters_from
from lowvaf.counts import alleles_of
from lowvaf.limits import MAX_READ_INDEL_LENGTH
from tests.pileup.reads import Genome, awkward_reads

#           100       110       120       130
FEATURES = "GATCGTTTTTTCGACACACACTGGATCCATGCTAGCTGAC"
FWD, REV, BOTH = range(3)


@pytest.fixture
def genome(tmp_path):
    generator = random.Random(5)
    one, two = ("".join(generator.choices("ACGT", k=3000)) for _ in range(2))
    return Genome(tmp_path, {"1": one[:100] + FEATURES + one[140:], "2": two})


def at(counts, position, chrom="1"):
    """The first sample's observations at a 0-based position: {(evidence, base): fragments}."""
    (row,) = np.flatnonzero((counts["pos"].to_numpy() == position + 1) & (counts["chrom"].to_numpy() == chrom))
    cells = counts["bases"].to_numpy()[0, row]
    return {(int(kind), counts["base"].item(base)): int(cells[kind, base]) for kind, base in np.argwhere(cells)}


def indels(counts, sample=0):
    """{(pos, ref, alt): (count by evidence, depth by evidence)}."""
    cells = zip(*(counts[name].to_numpy()[sample].tolist() for name in ("allele_count", "allele_depth")), strict=True)
    return dict(zip(map(tuple, alleles_of(counts)[["pos", "ref", "alt"]].to_numpy()), cells, strict=True))


def test_depth_has_no_cap_and_no_window(genome):
    reads = [genome.read(95, "30M")] * 300_000 + [genome.read(95, "30M", edits={101: "C"})] * 3
    bam = genome.bam(reads)
    for targets in ("1:102-102", "1:1-3000", None):
        assert at(count_reads([bam], genome.fasta, targets, 1), 101) == {(FWD, "A"): 300_000, (FWD, "C"): 3}


def test_deep_pairs_all_find_their_mates(genome):
    forward, reverse = genome.pair(genome.read(90, "30M"), genome.read(100, "30M"))
    with pysam.AlignmentFile(genome.folder / "deep.bam", "wb", header=genome.header) as file:
        for read, numbers in ((forward, range(200_000)), (reverse, range(199_999, 49_999, -1))):
            for number in numbers:
                read.query_name = f"pair{number}"
                file.write(read)
    counts = count_reads([genome.folder / "deep.bam"], genome.fasta, "1:91-130", 1)
    assert at(counts, 101) == {(BOTH, "A"): 150_000, (FWD, "A"): 50_000}


@pytest.mark.parametrize("suffix", ["bam", "cram"])
def test_dropped_reads_are_counted_by_reason(genome, tmp_path, suffix):
    flags = {"unmapped": 0x4, "secondary": 0x100, "supplementary": 0x800, "qc_failed": 0x200, "duplicate": 0x400}
    reads = [genome.read(100, "30M", flag=flag) for times, flag in enumerate(flags.values(), 2) for _ in range(times)]
    reads += [genome.read(100, "30M"), genome.read(100, "30M", mapping_quality=19)]
    reads += [genome.read(100, "30M", query_sequence=None), genome.read(2000, "30M", flag=0x400)]
    reads += [genome.read(100, "30M", flag=0x4, reference_id=-1, reference_start=-1, cigarstring=None)] * 10
    targets = genome.bed([("1", 90, 110), ("1", 115, 140)])
    path = tmp_path / f"sample.{suffix}"
    pysam.view("-T", str(genome.fasta), "-o", str(path), str(genome.bam(reads, "first")), catch_stdout=False)
    given = {"name": "x", "samples": [path], "reference": genome.fasta, "targets": str(targets)}
    run = Run(parameters_from(given), tmp_path / "out", 1)
    assert at(run.counts(), 101) == {(FWD, "A"): 1}
    record = json.loads((run.publish() / "run.json").read_text())["samples"]["sample"]
    expected = dict(zip(flags, (12, 3, 4, 5, 6), strict=True)) | {"low_mapping_quality": 1, "no_sequence": 1}
    assert {reason: record[f"dropped_{reason}"] for reason in expected} == expected
    assert record["reads"] == 1


@pytest.mark.parametrize(
    ("primers", "keep", "depth"), [(False, None, 1), (False, True, 2), (True, None, 2), (True, False, 1)]
)
def test_duplicates_count_with_primers_or_on_request(genome, primers, keep, depth):
    reads = [genome.read(100, "30M"), genome.read(100, "30M", flag=0x400)]
    bed = genome.bed([("1", 500, 520)], "primers") if primers else None
    assert at(genome.count(reads, primers=bed, keep_duplicates=keep), 101) == {(FWD, "A"): depth}


def test_a_read_counts_whatever_became_of_its_mate(genome):
    improper = genome.pair(genome.read(100, "30M"), genome.read(2000, "30M"), "far")
    filtered = genome.pair(genome.read(100, "30M"), genome.read(100, "30M", mapping_quality=0), "poor")
    reads = [*improper, *filtered, genome.read(100, "30M", flag=0x1 | 0x8 | 0x40)]
    assert at(genome.count(reads), 101) == {(FWD, "A"): 3}


@pytest.mark.parametrize(
    ("forward", "reverse", "threshold", "expected"),
    [
        (("C", 30), ("C", 30), 20, {(BOTH, "C"): 1}),
        (("C", 0), ("C", 0), 0, {(BOTH, "C"): 1}),
        (("C", 40), ("A", 20), 20, {}),
        (("C", 19), ("G", 20), 20, {(REV, "G"): 1}),
        (("C", 15), ("C", 15), 20, {}),
        (("C", 30), ("N", 30), 20, {(FWD, "C"): 1}),
    ],
)
def test_overlapping_mates_are_one_observation(genome, forward, reverse, threshold, expected):
    mates = [genome.read(100, "30M", edits={101: base}, quality=quality) for base, quality in (forward, reverse)]
    counts = genome.count(
        [*genome.pair(*mates), genome.read(110, "30M")], targets="1:101-140", min_base_quality=threshold
    )
    assert at(counts, 101) == expected


def test_mates_are_joined_though_their_mate_fields_are_stale(genome):
    mates = genome.pair(genome.read(90, "30M"), genome.read(100, "30M"))
    mates[0].next_reference_start = 900
    assert at(genome.count(mates), 101) == {(BOTH, "A"): 1}


def test_absent_qualities_count_and_n_does_not(genome):
    reads = [genome.read(100, "30M", quality=None), *(genome.read(100, "30M", edits={101: base}) for base in "N=")]
    assert at(genome.count(reads, min_base_quality=30), 101) == {(FWD, "A"): 2}


def test_one_indel_placed_anywhere_in_a_repeat_is_one_allele(genome):
    reads = [genome.read(95, f"{left}M1D{29 - left}M") for left in range(10, 16)]
    reads += [
        genome.read(95, f"{left}M2I15M", inserted=unit, flag=16) for left, unit in ((18, "AC"), (21, "CA"), (26, "AC"))
    ]
    reads += [genome.read(95, "40M"), genome.read(95, "16M"), genome.read(105, "30M")]
    assert indels(genome.count(reads)) == {
        (105, "GT", "G"): ([6, 0, 0], [7, 3, 0]),
        (113, "G", "GAC"): ([0, 3, 0], [8, 3, 0]),
    }


def test_mates_show_an_indel_once_and_only_if_they_agree(genome):
    def pair(name, forward, reverse):
        return genome.pair(genome.read(95, forward), genome.read(*reverse), name)

    reads = pair("agree", "10M1D20M", (95, "15M1D15M")) + pair("differ", "10M1D20M", (95, "31M"))
    reads += pair("inside", "10M1D20M", (107, "30M")) + pair("plain", "31M", (95, "31M"))
    assert indels(genome.count(reads)) == {(105, "GT", "G"): ([1, 0, 1], [1, 0, 2])}


def test_a_sample_without_an_indel_has_its_depth(genome):
    counts = genome.count([genome.read(95, "10M1D20M")], [genome.read(95, "31M", flag=16)] * 4)
    assert indels(counts, 1) == {(105, "GT", "G"): ([0, 0, 0], [0, 4, 0])}


def test_known_indels_have_a_depth_whether_or_not_a_read_shows_them(genome, tmp_path):
    (known := tmp_path / "known.tsv").write_text(
        "chrom\tpos\tref\talt\n1\t110\tTT\tT\n1\t115\tC\tCAC\n1\t125\tA\tAGG\n"
    )
    bam = genome.bam([genome.read(95, "10M1D30M"), genome.read(95, "40M"), genome.read(95, "22M")])
    given = {"name": "x", "samples": [bam], "reference": genome.fasta, "calling": {"known_variants": known}}
    assert indels(Run(parameters_from(given), tmp_path / "out", 1).counts()) == {
        (105, "GT", "G"): ([1, 0, 0], [3, 0, 0]),
        (113, "G", "GAC"): ([0, 0, 0], [2, 0, 0]),
        (125, "A", "AGG"): ([0, 0, 0], [2, 0, 0]),
    }


def test_a_deletion_is_in_the_depth_of_an_snv_inside_it(genome):
    reads = [genome.read(110, "14M4D10M"), genome.read(110, "30M", edits={125: "G"})]
    assert at(genome.count(reads), 125) == {(FWD, "G"): 1, (FWD, "del"): 1}


def test_an_indel_whose_anchor_lies_before_the_target_is_kept(genome):
    assert list(indels(genome.count([genome.read(95, "14M1D20M")], targets="1:109-120"))) == [(105, "GT", "G")]


def test_an_overlong_indel_is_reported(genome, tmp_path):
    bam = genome.bam([genome.read(100, f"30M{MAX_READ_INDEL_LENGTH + 1}D30M")])
    run = Run(parameters_from({"name": "x", "samples": [bam], "reference": genome.fasta}), tmp_path / "out", 1)
    assert run.coverage()["overlong_indels"].tolist() == [1]


@pytest.mark.parametrize("chrom", ["1", "2"])
@pytest.mark.parametrize("slip", [-5, 0, 5])
def test_primers_are_masked_per_fragment(genome, chrom, slip):
    """Amplicons at 200-320 and 280-400: each has a primer inside the other's insert."""
    primers = [(name, start, start + 20) for name in "12" for start in (200, 300, 280, 380)]
    first = genome.pair(genome.read(200 + slip, "110M", chrom=chrom), genome.read(220 + slip, "100M", chrom=chrom))
    second = [genome.read(280 + slip, "120M", chrom=chrom, flag=16)] * 2
    counts = genome.count(first + second, targets=f"{chrom}:191-410", primers=genome.bed(primers, "primers"))
    depth = {position: sum(at(counts, position, chrom).values()) for position in (219, 220, 290, 299, 300, 379, 380)}
    assert depth == {219: 0, 220: 1, 290: 1, 299: 1, 300: 2, 379: 2, 380: 0}


def test_a_fragment_that_starts_far_from_a_primer_is_not_masked(genome):
    counts = genome.count([genome.read(206, "50M")], primers=genome.bed([("1", 200, 220)], "primers"))
    assert sum(at(counts, 210).values()) == 1


def test_an_indel_under_a_primer_is_masked_with_it(genome):
    reads = [genome.read(95, "10M1D40M"), genome.read(70, "35M1D40M"), genome.read(70, "70M")]
    counts = genome.count(reads, primers=genome.bed([("1", 95, 115)], "primers"))
    assert indels(counts) == {(105, "GT", "G"): ([1, 0, 0], [2, 0, 0])}


@pytest.mark.parametrize("kind", ["csi", "large csi", "cram"])
@pytest.mark.parametrize("has_targets", [True, False])
def test_every_container_gives_the_same_counts(genome, kind, has_targets, monkeypatch):
    if kind == "large csi":
        monkeypatch.setattr("lowvaf.inputs.alignments.LARGEST_PACKED_INDEX", 0)
    reads = awkward_reads(genome, 3, 500, [("1", 120), ("1", 2000), ("2", 700)])
    # CRAM keeps neither `=` as a base nor padding.
    bam = genome.bam([read for read in reads if "=" not in read.query_sequence and "P" not in read.cigarstring])
    (folder := genome.folder / "other").mkdir()
    other = folder / ("sample.cram" if kind == "cram" else "sample.bam")
    pysam.view("--write-index", "-T", str(genome.fasta), "-o", str(other), str(bam), catch_stdout=False)
    targets = genome.bed([("1", 100, 140), ("1", 1990, 2030), ("2", 690, 750)]) if has_targets else None
    xr.testing.assert_identical(*(count_reads([path], genome.fasta, targets, 1) for path in (bam, other)))


def test_a_cram_may_lack_the_contig_of_a_whole_region(genome, monkeypatch):
    monkeypatch.setattr("lowvaf.pileup.panel.REGION_SIZE", 256)
    (folder := genome.folder / "short").mkdir()
    short = Genome(folder, {"1": genome.contigs["1"]})
    bam, cram = short.bam([short.read(100, "30M")]), folder / "sample.cram"
    pysam.view("-T", str(short.fasta), "-o", str(cram), str(bam), catch_stdout=False)
    counts = count_reads([cram, genome.bam([genome.read(0, "900M", chrom="2")], "full")], genome.fasta, None, 1)
    assert counts["bases"].sum(["position", "evidence", "base"]).to_numpy().tolist() == [30, 900]


def test_no_reads_on_target_is_an_error_that_says_where_they_went(genome):
    with pytest.raises(DataError, match="1 low_mapping_quality"):
        genome.count([genome.read(100, "30M", mapping_quality=3)], targets="1:101-130")


@pytest.mark.parametrize("targets", ["2:1-300", None])
def test_a_cram_may_have_reads_on_contigs_that_the_reference_lacks(genome, tmp_path, targets):
    bam = genome.bam([genome.read(100, "50M", chrom=chrom) for chrom in "12"])
    cram = tmp_path / "reads.cram"
    pysam.view(
        "-O", "cram,multi_seq_per_slice=0", "-T", str(genome.fasta), "-o", str(cram), str(bam), catch_stdout=False
    )
    (tmp_path / "part").mkdir()
    part = Genome(tmp_path / "part", {"2": genome.contigs["2"]})
    genome.fasta.unlink()
    assert count_reads([cram], part.fasta, targets, 1)["bases"].sum() == 50


def test_stray_reads_and_skips_are_no_targets(genome):
    deep = [genome.read(100, "30M500N20M")] * 20_000 + [genome.read(900 + shift, "40M") for shift in range(12)]
    strays = [genome.read(start, "50M", chrom=chrom) for chrom in "12" for start in range(0, 2900, 20)]
    counts = genome.count([*deep, genome.read(2000, "50M")], strays)
    assert set(counts["chrom"].to_numpy()) == {"1"}
    assert (counts["pos"].to_numpy() - 1).tolist() == [*range(100, 130), *range(630, 650), *range(909, 942)]
