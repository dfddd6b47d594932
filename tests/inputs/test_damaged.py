"""Whatever is done to a file, reading it gives a result or one of lowvaf's own errors."""

import contextlib
import os

import numpy as np
import pytest

from lowvaf.config.loading import load_parameters
from lowvaf.errors import LowvafError
from tests.config import test_loading
from tests.inputs import test_intervals, test_known, test_sheet, test_tables
from tests.inputs.building import gather, starts_of, whole, write, write_reads

ROUNDS = int(os.environ.get("LOWVAF_FUZZ_ROUNDS", "30"))
PIECES = [
    b"\t",
    b",",
    b";",
    b" ",
    b"\n",
    b"\r",
    b'"',
    b"#",
    b"-",
    b".",
    b":",
    b"0",
    b"9" * 20,
    b"N",
    b"\xff",
    b"~",
    b"*",
]
ALLELES = test_tables.ALLELES + "007,17,106,AA,A,100,3\nZoë 2,17,104,A,G,70,4\n"
PATIENTS = "sample,lane,patient,status,day\n007,1,p,0,2024-01-31\n007,2,p,0,\nZoë 2,1,p,1,13/2/2024\n"
FILES = {
    "sheet": (test_sheet.CLEAN, lambda path: {"samples": path}),
    "workbook": (test_sheet.AS_SAVED["xlsx"], lambda path: {"samples": path}),
    "reference": (">17 a\nACGTAC\nGT\n>2\nAC\n", lambda path: {"reference": path}),
    "targets": ("chr start end\n" + test_intervals.CLEAN, lambda path: {"targets": path}),
    "pairs": ("TUMOR\tNORMAL\n007\tZoë 2\n", lambda path: {"calling": {"pairs": path}}),
    "known": (test_known.AS_SAVED["dashes"], lambda path: {"calling": {"known_variants": path}}),
    "known VCF": (test_known.AS_SAVED["vcf"], lambda path: {"calling": {"known_variants": path}}),
    "hotspots": (test_known.AS_SAVED["Ion BED"], lambda path: {"calling": {"known_variants": path}}),
    "patients": (PATIENTS, lambda path: {"samples": path}),
    "per allele": (ALLELES, lambda path: {"counts": path}),
    "per base": (test_tables.BASES + "a,17,103,A,9,0,0,0,8,0,0,2\n", lambda path: {"counts": path}),
    "VCF": (test_tables.VCF, lambda path: {"counts": path}),
}


def damaged_copies(content):
    content = content if isinstance(content, bytes) else content.encode()
    random = np.random.default_rng(len(content))
    for _ in range(ROUNDS):
        copy = bytearray(content)
        for _ in range(random.integers(1, 3)):
            at = random.integers(len(copy) + 1)
            copy[at : at + random.choice([0, 1, 1, 4, 10**6])] = PIECES[random.integers(len(PIECES))] * random.integers(
                2
            )
        yield bytes(copy)


@pytest.mark.parametrize("kind", FILES)
def test_a_damaged_input(tmp_path, kind, capfd):
    content, keys = FILES[kind]
    counts = write(tmp_path / "counts.csv", ALLELES)
    for number, copy in enumerate(damaged_copies(content)):
        given = {"counts": counts, **[{}, {"reference": None}][number % 2], **keys(write(tmp_path / "file", copy))}
        with contextlib.suppress(LowvafError):
            assert whole(gather(tmp_path, **given).counts).sizes["position"] > 0
    assert capfd.readouterr() == ("", "")


def test_a_damaged_parameter_file(tmp_path):
    for copy in damaged_copies(test_loading.CLEAN):
        with contextlib.suppress(LowvafError):
            assert load_parameters(write(tmp_path / "run.yaml", copy)).name


def test_an_index_cut_anywhere_hides_no_read(tmp_path):
    bam, index = write_reads(tmp_path / "a.bam"), tmp_path / "a.bam.bai"
    content = index.read_bytes()
    for size in range(len(content)):
        write(index, content[:size])
        assert len(starts_of(gather(tmp_path, samples=bam).alignments[0])) == 50
