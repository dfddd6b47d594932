import gzip
import importlib.util
import os

import pysam
import pytest

from lowvaf.errors import DataError
from tests.inputs.building import GENOME, gather, snapshot, write
from tests.runner.lab import Lab

pytest.importorskip("pybwa")

FRAGMENTS = [(start, start + 140 + start % 37) for start in range(200, 1400, 13)]


def mates(number):
    start, end = FRAGMENTS[number]
    pair = [
        GENOME["17"][start : start + 100],
        GENOME["17"][end - 100 : end].translate(str.maketrans("ACGT", "TGCA"))[::-1],
    ]
    return pair[:: -1 if number % 2 else 1]


def records(mate, name="r{number}/{mate} 1:N:0"):
    return [
        f"@{name.format(number=number, mate=mate)}\n{mates(number)[mate - 1]}\n+\n{'I' * 99}5\n"
        for number in range(len(FRAGMENTS))
    ]


def aligned(folder, first, second=None):
    write(folder / "in" / "é 1.fastq.gz", first if isinstance(first, bytes) else gzip.compress("".join(first).encode()))
    if second:
        write(folder / "in" / "é 2.fq", "".join(second))
    sheet = write(folder / "sheet.csv", f"sample,path,path2\na,in/é 1.fastq.gz,{'in/é 2.fq' if second else ''}\n")
    (alignment,) = gather(folder, samples=sheet).alignments
    with pysam.AlignmentFile(str(alignment.path), index_filename=str(alignment.index)) as reads:
        return list(reads.fetch("17"))


@pytest.mark.parametrize("form", ["two files", "interleaved", "SRA names", "interleaved SRA names"])
def test_mates_align_where_they_came_from_with_the_flags_of_a_pair(tmp_path, form, capfd):
    first, second = (records(mate, "r{number}.{mate}") if "SRA" in form else records(mate) for mate in (1, 2))
    if "interleaved" in form:
        first, second = [read for pair in zip(first, second, strict=True) for read in pair], None
    reads = aligned(tmp_path, first, second)
    assert len(reads) == 2 * len(FRAGMENTS)
    for read in reads:
        number = int(read.query_name[1:])
        start, end = FRAGMENTS[number]
        assert read.flag == [[99, 147], [163, 83]][number % 2][read.is_reverse]
        assert (read.reference_start, read.next_reference_start) == (start, end - 100)[:: -1 if read.is_reverse else 1]
        assert read.template_length == (start - end if read.is_reverse else end - start)
        assert read.query_sequence == GENOME["17"][read.reference_start : read.reference_end]
        assert read.get_forward_qualities()[-2:].tolist() == [40, 20]
    assert capfd.readouterr() == ("", "")


def test_single_reads_are_aligned_once_and_again_when_they_change(tmp_path):
    reads = aligned(tmp_path, records(1))
    assert (len(reads), {read.flag for read in reads}) == (len(FRAGMENTS), {0, 16})
    before = snapshot(tmp_path / "work")
    gather(tmp_path, samples=tmp_path / "sheet.csv")
    assert snapshot(tmp_path / "work") == before
    assert len(aligned(tmp_path, records(1)[:5])) == 5


def test_the_second_part_of_a_chimeric_read_is_flagged_so_that_it_counts_once(tmp_path):
    chimera = f"@r0/1\n{GENOME['17'][200:260]}{GENOME['17'][1550:1595]}\n+\n{'I' * 105}\n"
    reads = aligned(tmp_path, [chimera, *records(1)[1:]], records(2))
    parts = [read for read in reads if read.query_name == "r0" and read.is_read1]
    assert [(read.reference_start // 100, read.is_supplementary) for read in parts] == [(2, False), (15, True)]


def test_reads_that_trimming_emptied_and_an_empty_library_are_no_fault(tmp_path):
    reads = aligned(tmp_path, ["@r0/1\n\n+\n\n", *records(1)[1:]], records(2))
    assert sum(read.is_mapped for read in reads) == 2 * len(FRAGMENTS) - 1
    assert aligned(tmp_path, []) == []


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (records(1), records(2)[:-1], "out of step, at r92 and the end"),
        (records(1), records(2)[::-1], "out of step, at r0 and r92"),
        (records(1), [*records(2)[:-1], records(2)[-1][:-30]], "2.fq is truncated"),
        (records(1), [*records(2)[:-1], records(2)[-1][:50]], "2.fq is truncated"),
        (gzip.compress("".join(records(1)).encode())[:-4], None, "1.fastq.gz is truncated"),
        (gzip.compress("".join(records(1)).encode())[:-400], None, "1.fastq.gz is truncated"),
    ],
    ids=range(6),
)
def test_damaged_fastq_is_refused_and_leaves_no_alignment(tmp_path, first, second, cause):
    with pytest.raises(DataError, match=cause):
        aligned(tmp_path, first, second)
    assert not list(tmp_path.glob("work/aligned-*"))


def test_fastq_outside_a_sheet_is_refused_since_nothing_would_pair_it(tmp_path):
    with pytest.raises(DataError, match="go in a sample sheet"):
        gather(tmp_path, samples=write(tmp_path / "a.fq", records(1)[0]))


def test_a_missing_aligner_names_the_extra(tmp_path, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "pybwa" else find_spec(name))
    with pytest.raises(DataError, match="`fastq` extra"):
        aligned(tmp_path, records(1))


def test_single_reads_that_the_sra_toolkit_numbered_are_not_taken_for_mates(tmp_path):
    reads = aligned(tmp_path, records(1, "RUN.{number}")[1:])
    assert len(reads) == len(FRAGMENTS) - 1
    assert not any(read.is_paired for read in reads)


def test_the_aligners_index_outlasts_its_run(tmp_path):
    lab = Lab(tmp_path, samples=1, depth=50, fastq=True)
    assert len(list(lab.pileup().glob(".lowvaf/inputs/bwa-index-*"))) == 1


@pytest.mark.parametrize("index", ["fitting", "older", "another's", "cut short"])
def test_an_index_beside_the_reference_is_used_if_it_fits(tmp_path, index):
    import pybwa

    lab = Lab(tmp_path, samples=1, depth=20, fastq=True)
    fasta = lab.made.reference
    other = write(tmp_path / "other.fa", ">sim1\n" + GENOME["17"] * 10 + "\n")
    pybwa.BwaIndex.index(other if index == "another's" else fasta, prefix=tmp_path / "built")
    for suffix in ("amb", "ann", "bwt", "pac", "sa"):
        (tmp_path / f"built.{suffix}").rename(f"{fasta}.{suffix}")
    if index == "older":
        os.utime(f"{fasta}.pac", (0, 0))
    elif index == "cut short":
        os.truncate(f"{fasta}.bwt", 100)
    before = snapshot(lab.data)
    (alignment,) = lab.run().inputs.alignments
    assert snapshot(lab.data) == before
    assert any(tmp_path.rglob("bwa-index-*")) == (index != "fitting")
    aligned, simulated = (
        {(read.query_name, read.is_reverse, read.pos) for read in pysam.AlignmentFile(path)}
        for path in (alignment.path, *lab.bams)
    )
    assert len(aligned & simulated) > 0.9 * len(simulated)


def test_samples_side_by_side_align_as_in_turn_and_report_all_their_faults(tmp_path, capfd):
    lab = Lab(tmp_path, depth=20, fastq=True)

    def reads(out, workers):
        with lab.run(out, workers).holding() as run:
            return [[read.to_string() for read in pysam.AlignmentFile(each.path)] for each in run.inputs.alignments]

    assert reads("two", 2) == reads("one", 1)
    assert "Aligning 3 of 3 samples" in capfd.readouterr().err
    for name in ("sample01", "sample03"):
        mates = lab.data / f"reads/{name}_R2.fastq.gz"
        mates.write_bytes(gzip.compress(b"".join(gzip.open(mates).readlines()[:40])))  # noqa: SIM115
    with pytest.raises(DataError, match=r"(?s)sample01_R1.*out of step.*sample03_R1.*out of step"):
        reads("faulty", 2)
