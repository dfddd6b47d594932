"""Whatever is done to a BAM file or its index, counting gives the right counts or an error that names the file.

Numba checks no bounds, so after a change to a kernel run this at scale, with the checks on:
    LOWVAF_FUZZ_ROUNDS=20000 NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) pytest tests/pileup/test_damaged.py
"""

import gzip
import itertools
import os
import random
import struct
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pysam
import pytest

from lowvaf import DataError, count_reads
from lowvaf.bgzf import BGZF_HEADER, bgzf
from lowvaf.config.parameters import PileupOptions
from lowvaf.counts import OBSERVATIONS, base_codes
from lowvaf.inputs.alignments import prepare_alignment, read_header
from lowvaf.inputs.files import quiet_htslib
from lowvaf.inputs.reference import open_reference
from lowvaf.pileup.counter import count_region
from lowvaf.pileup.panel import cut_regions, load_region
from lowvaf.pileup.reader import open_reader
from tests.pileup.reads import Genome, awkward_reads, repetitive_sequence
from tests.pileup.slow_counter import assert_counts_match, observations

ROUNDS = int(os.environ.get("LOWVAF_FUZZ_ROUNDS", "200"))
TARGETS = [("1", 0, 60), ("1", 16_350, 16_420), ("1", 50_000, 50_080), ("2", 200, 330), ("2", 860, 900)]
PLACES = [("1", 30), ("1", 16_384), ("1", 33_000), ("1", 50_030), ("2", 250)]
PRIMERS = pd.DataFrame([("1", 16_300, 16_325, "+"), ("2", 290, 315, "")], columns=["chrom", "start", "end", "strand"])
EXTREMES = [0, 1, 2, 0xFF, 0xFFFF, 1 << 16, 1 << 27, 1 << 28, (1 << 31) - 1, 1 << 31, (1 << 32) - 2, (1 << 32) - 1]
PAYLOAD = 700
"""Of a block: so small that many records lie across two."""


def blocks_of(content):
    """Uncompressed blocks, whose places do not depend on what they hold, so that the index still fits."""
    blocks = []
    for start in range(0, len(content), PAYLOAD):
        piece = bytes(content[start : start + PAYLOAD])
        packed, trailer = zlib.compress(piece, 0, -15), struct.pack("<II", zlib.crc32(piece), len(piece))
        blocks.append(BGZF_HEADER + struct.pack("<H", len(packed) + 25) + packed + trailer)
    return [*blocks, bgzf(b"")]


class Sample:
    """One indexed file, counted in a millisecond with no run around it."""

    def __init__(self, folder, *index_options):
        generator = random.Random(1)
        contigs = {"1": repetitive_sequence(generator, 51_000), "2": repetitive_sequence(generator, 900)}
        self.genome = Genome(folder, contigs)
        reads = [*awkward_reads(self.genome, 1, 40, PLACES), self.genome.read(850, "20M2D28M", chrom="2")]
        self.bam = self.genome.bam(reads)
        self.content = gzip.decompress(self.bam.read_bytes())
        self.bam.write_bytes(b"".join(blocks_of(self.content)))
        folder.joinpath("sample.bam.bai").unlink()
        pysam.index(*index_options, str(self.bam))
        self.reference = open_reference(self.genome.fasta, folder)
        self.alignment = self.prepared()
        (intervals,) = cut_regions(pd.DataFrame(TARGETS, columns=["chrom", "start", "end"]), self.reference)
        self.region, self.masked = (load_region(intervals, self.reference, each, 20) for each in (None, PRIMERS))
        self.positions = self.region.positions()
        self.clean = self.bases(self.alignment)
        assert self.clean.sum() > 1000
        np.testing.assert_array_equal(self.clean, self.htslib_bases())

    def prepared(self):
        with quiet_htslib():
            return prepare_alignment(read_header(self.bam), self.reference, self.genome.folder)

    def bases(self, alignment=None):
        """None if the file is refused. With no alignment given, the file first passes the checks of a run's inputs."""
        try:
            alignment = alignment or self.prepared()
            count_region(alignment, self.masked, PileupOptions(), True)
            piece = count_region(alignment, self.region, PileupOptions(mates="separate"), True)
        except DataError as error:
            assert "sample.bam" in str(error)
            return None
        bases = np.zeros((self.region.size, 3, len(OBSERVATIONS)), int)
        bases[np.arange(self.region.size), :, base_codes(self.positions["ref"])] = piece.matches.T
        bases.reshape(-1)[piece.others[0]] = piece.others[1]
        return bases

    def htslib_bases(self):
        """From the file's start to its end, with no index. None if htslib refuses it."""
        rows = {
            place: row for row, place in enumerate(zip(self.positions["chrom"], self.positions["pos"] - 1, strict=True))
        }
        bases = np.zeros_like(self.clean)
        try:
            with quiet_htslib(), self.bam.open("rb") as file, pysam.AlignmentFile(file.fileno()) as reads:
                kept = [read for read in reads if not read.flag & 0xF04 and read.mapping_quality >= 20]
        except OSError:
            return None
        for read in kept:
            if read.reference_id < 0 or not (read.cigartuples and read.query_length):
                continue
            if max(kind for kind, _ in read.cigartuples) > pysam.CDIFF:
                return None
            read.cigartuples = [(kind, min(size, 60_000)) for kind, size in read.cigartuples]
            sequence = self.genome.contigs[read.reference_name]
            for position, base in observations(read, _Padded(sequence)).items():
                if (row := rows.get((read.reference_name, position))) is not None:
                    bases[row, int(read.is_reverse), OBSERVATIONS.index(base)] += 1
        return bases

    def record_starts(self):
        at = self.content.index(b"2\0" + struct.pack("<i", 900)) + 6
        while at < len(self.content):
            yield at
            at += 4 + int.from_bytes(self.content[at : at + 4], "little")


class _Padded(str):
    def __getitem__(self, position):
        return super().__getitem__(position) if position < len(self) else "N"


def damaged(content, at, generator):
    """A flipped bit, a stray byte, an extreme number or a run of zeros, in place."""
    new = generator.choice(
        [
            bytes([content[at] ^ 1 << generator.randrange(8)]),
            generator.randbytes(1),
            struct.pack("<I", generator.choice(EXTREMES)),
            bytes(generator.choice([1, 2, 4, 8, 64])),
        ]
    )
    return (content[:at] + new + content[at + len(new) :])[: len(content)]


def assert_clean_or_refused(sample, alignment=None):
    bases = sample.bases(alignment)
    assert bases is None or np.array_equal(bases, sample.clean)
    return bases is None


def assert_clean_refused_or_as_htslib_reads(sample):
    """Damage to a read that no target needs goes unseen. Damage that leaves a valid read is counted as it stands."""
    bases = sample.bases(sample.alignment)
    assert bases is None or np.array_equal(bases, sample.clean) or np.array_equal(bases, sample.htslib_bases())
    return bases is None


def test_a_damaged_record_in_a_valid_block(tmp_path):
    sample, generator, refused = Sample(tmp_path), random.Random(2), 0
    starts = list(sample.record_starts())
    for _ in range(ROUNDS):
        # Lengths, places, flags, the name and the CIGAR all lie in the first 70 bytes.
        at = generator.choice(starts) + generator.choice([generator.randrange(70), 4 * generator.randrange(6)])
        sample.bam.write_bytes(b"".join(blocks_of(damaged(sample.content, at, generator))))
        refused += assert_clean_refused_or_as_htslib_reads(sample)
    assert ROUNDS / 5 < refused < ROUNDS * 4 / 5


def test_a_stray_position_never_passes_for_the_end_of_the_target(tmp_path):
    sample = Sample(tmp_path)
    for at in sample.record_starts():
        content = sample.content[: at + 8] + struct.pack("<i", 65_535) + sample.content[at + 12 :]
        sample.bam.write_bytes(b"".join(blocks_of(content)))
        assert_clean_refused_or_as_htslib_reads(sample)


def test_a_damaged_block(tmp_path):
    sample, generator, refused = Sample(tmp_path), random.Random(3), 0
    for _ in range(ROUNDS):
        blocks = blocks_of(sample.content)
        number = generator.randrange(len(blocks))
        # Half of the damage falls on the header, the checksum and the size.
        at = generator.choice([generator.randrange(-8, 23), generator.randrange(PAYLOAD)]) % len(blocks[number])
        blocks[number] = damaged(blocks[number], at, generator)
        sample.bam.write_bytes(b"".join(blocks))
        refused += assert_clean_or_refused(sample, sample.alignment)
    assert refused > ROUNDS / 2


@pytest.mark.parametrize("fault", ["says it is empty", "swallows the next"])
def test_no_block_is_passed_over_in_silence(tmp_path, fault):
    """Where each block holds whole records, as htslib writes them, a lost block leaves no broken record behind."""
    genome = Genome(tmp_path, {"1": repetitive_sequence(random.Random(1), 200)})
    bam = genome.bam([genome.read(10, "100M", name=f"{number:05}") for number in range(2000)])
    content, starts = bytearray(bam.read_bytes()), [0]
    while starts[-1] < len(content):
        starts.append(starts[-1] + 1 + int.from_bytes(content[starts[-1] + 16 : starts[-1] + 18], "little"))
    if fault == "says it is empty":
        content[starts[3] - 4 : starts[3]] = bytes(4)
    else:
        content[starts[2] + 16 : starts[2] + 18] = struct.pack("<H", starts[4] - starts[2] - 1)
    bam.write_bytes(content)
    tmp_path.joinpath("sample.bam.bai").touch()
    with pytest.raises(DataError, match=r"sample\.bam is (damaged|truncated or corrupt)"):
        count_reads(bam, genome.fasta, "1:1-200", workers=1)


def test_a_file_cut_at_any_byte(tmp_path):
    sample = Sample(tmp_path)
    whole, edges = sample.bam.read_bytes(), itertools.accumulate(map(len, blocks_of(sample.content)[:-1]))
    for size in [*edges, *range(0, len(whole), len(whole) // ROUNDS + 1)]:
        sample.bam.write_bytes(whole[:size])
        assert sample.bases() is None
        # As if it were cut after the inputs had been checked.
        assert_clean_or_refused(sample, sample.alignment)


@pytest.mark.parametrize("options", [(), ("-c",)], ids=["bai", "csi"])
def test_a_damaged_index(tmp_path, options):
    sample, generator = Sample(tmp_path, *options), random.Random(4)
    index = sample.alignment.index
    whole = index.read_bytes()
    for _ in range(ROUNDS):
        index.write_bytes(damaged(whole, generator.randrange(len(whole)), generator))
        assert_clean_or_refused(sample)


def test_the_index_of_another_file(tmp_path):
    sample = Sample(tmp_path)
    other = sample.genome.bam(awkward_reads(sample.genome, 2, 40, PLACES), "other")
    assert assert_clean_or_refused(sample, replace(sample.alignment, index=other.with_suffix(".bam.bai")))
    other.with_suffix(".bam.bai").replace(sample.alignment.index)
    np.testing.assert_array_equal(sample.bases(), sample.clean)


def long_read(genome, start, steps, generator, **fields):
    cigar = "".join(
        f"{generator.randint(1, 60)}M{generator.randint(1, 3)}{generator.choice('ID')}" for _ in range(steps)
    )
    edits = {start + generator.randrange(30 * steps): generator.choice("ACGT") for _ in range(steps)}
    return genome.read(
        start, f"300S{cigar}40M", edits=edits, inserted="".join(generator.choices("ACGT", k=9000)), **fields
    )


@pytest.mark.usefixtures("cigars_only")
def test_long_reads_across_blocks_and_regions(tmp_path):
    generator = random.Random(5)
    genome = Genome(tmp_path, {"1": repetitive_sequence(generator, 52_000)})
    reads = [long_read(genome, 500, 60, generator, flag=16), long_read(genome, 31_500, 60, generator)]
    reads.append(genome.read(1000, "40000M3D9000M", edits={32_767: "A", 32_768: "C", 49_500: "G"}))
    bam = genome.bam(reads)
    counts = count_reads(bam, genome.fasta, genome.bed([("1", 0, 41_100), ("1", 49_400, 50_200)]), workers=1)
    assert counts.sizes["allele"] > 100
    assert_counts_match(counts, [bam], genome.fasta)


def test_a_cigar_in_the_cg_tag_is_refused_and_the_advice_works(tmp_path):
    genome = Genome(tmp_path, {"1": repetitive_sequence(random.Random(6), 40_000)})
    bam = genome.bam([genome.read(5, "1M1I" * 33_000 + "1M", name="long"), genome.read(10, "50M")])
    with pytest.raises(DataError, match=r"sample\.bam holds .* CG tag") as refusal:
        count_reads(bam, genome.fasta, "1:1-100", workers=1)
    kept = tmp_path / "kept.bam"
    pysam.view("-e", str(refusal.value).split("'")[-2], "-o", str(kept), str(bam), catch_stdout=False)
    assert count_reads(kept, genome.fasta, "1:1-100", workers=1)["bases"].sum() == 50


def test_a_cram_is_not_cut_short_at_a_damaged_container(tmp_path):
    genome = Genome(tmp_path, {"1": repetitive_sequence(random.Random(7), 400)})
    bam, cram = genome.bam([genome.read(start, "90M") for start in range(300)]), tmp_path / "sample.cram"
    options = ["-C", "--write-index", "--output-fmt-option", "seqs_per_slice=100", "-T", str(genome.fasta)]
    pysam.view(*options, "-o", str(cram), str(bam), catch_stdout=False)
    assert count_reads(cram, genome.fasta, "1:1-400", workers=1)["bases"].sum() == 300 * 90
    whole, containers = cram.read_bytes(), pd.read_csv(f"{cram}.crai", sep="\t", header=None, compression="gzip")[3]
    assert len(containers) == 3
    for at in (start + step for start in containers for step in (0, 5, 11)):
        cram.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(DataError, match=r"sample\.cram"):
            count_reads(cram, genome.fasta, "1:1-400", workers=1)


def test_a_damaged_cram_gives_all_its_reads_or_an_error(tmp_path):
    """But for the rare damage that htslib itself lets through, as to a container's table of encodings."""
    genome, generator = Genome(tmp_path, {"1": repetitive_sequence(random.Random(7), 4000)}), random.Random(1)
    bam, cram = genome.bam([genome.read(start, "90M") for start in range(0, 3600, 6)]), tmp_path / "sample.cram"
    options = ["-C", "--output-fmt-option", "seqs_per_slice=100", "-T", str(genome.fasta)]
    pysam.view(*options, "-o", str(cram), str(bam), catch_stdout=False)
    whole, reference = cram.read_bytes(), open_reference(genome.fasta, tmp_path)

    def starts():
        with quiet_htslib():
            alignment = prepare_alignment(read_header(cram), reference, tmp_path)
        with open_reader(alignment, PileupOptions()) as reader:
            batches = reader.batches("1", np.array([100, 1300, 1900, 3300]), np.array([900, 1310, 1910, 3400]))
            return [start for _, listed in batches for start in listed[:, 1].tolist()]

    clean, refused, unnoticed = starts(), 0, 0
    for at in generator.choices(range(len(whole)), k=ROUNDS):
        cram.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << generator.randrange(8)]) + whole[at + 1 :])
        try:
            unnoticed += starts() != clean
        except DataError:
            refused += 1
    assert refused > ROUNDS / 2
    assert unnoticed <= ROUNDS / 100


def test_a_cram_with_a_cigar_too_long_for_bam_is_treated_as_its_bam_is(tmp_path):
    genome = Genome(tmp_path, {"1": repetitive_sequence(random.Random(6), 40_000)})
    bam, cram = genome.bam([genome.read(5, "1M1I" * 33_000 + "1M"), genome.read(35_010, "50M")]), tmp_path / "a.cram"
    pysam.view("-C", "-T", str(genome.fasta), "-o", str(cram), str(bam), catch_stdout=False)
    assert count_reads(cram, genome.fasta, "1:35001-35100", workers=1)["bases"].sum() == 50
    with pytest.raises(DataError, match="65,535 CIGAR operations"):
        count_reads(cram, genome.fasta, "1:1-100", workers=1)


@pytest.mark.parametrize(("flag", "targets"), [(0x100, "1:1-100"), (0, "1:35001-35100")])
def test_a_cigar_in_the_cg_tag_of_a_read_that_is_not_counted_stops_nothing(tmp_path, flag, targets):
    genome = Genome(tmp_path, {"1": repetitive_sequence(random.Random(6), 40_000)})
    reads = [genome.read(5, "1M1I" * 33_000 + "1M", flag=flag), genome.read(10, "50M"), genome.read(35_010, "50M")]
    assert genome.count(reads, targets=targets)["bases"].sum() == 50
