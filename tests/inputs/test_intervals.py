import gzip

import numpy as np
import pytest

from lowvaf.errors import DataError
from lowvaf.inputs.intervals import overlaps, read_primers, read_targets
from tests.inputs.building import rows, write

CLEAN = "17\t100\t200\n17\t1200\t2000\n2\t0\t50\n"
AS_SAVED = {
    "clean": CLEAN,
    "track, browser and comments": 'browser position 17:1-9\ntrack name="a b"\n# 17 5 9\n#17\t5\t9\n' + CLEAN + "\n\n",
    "header": "chrom\tstart\tend\n" + CLEAN,
    "title and another header": "My panel\nSequence\tFrom\tTo\n" + CLEAN,
    "columns in another order": "gene,end,start,chr\nA,200,100,17\nB,2000,1200,17\nC,50,0,2\n",
    "CRLF and byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "spaces": "17 100  200 exon 1\n 17\t1200 2000\tb\tc\n2 \t0 \t50 ",
    "semicolons and quotes": '"17";100;200\n"17";"1,200";"2,000"\n"2";0;50\n;;\n',
    "chr": "chr17\t100\t200\nChr17\t1200\t2000\nchr2\t0\t50\n",
    "overlaps, repeats, any order": "2\t0\t50\n17\t150\t200\n17\t100\t150\n17\t110\t120\n" + CLEAN,
    "R's exponents": CLEAN.replace("2000", "2e+03"),
    "interval list from @PG": "@PG\tID:a\n@SQ\tSN:17\tLN:2000\n17\t101\t200\n17\t1201\t2000\n2\t1\t50\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "interval list": "@HD\tVN:1.6\n@SQ\tSN:17\tLN:2000\n17\t101\t200\t+\ta\n17\t1201\t2000\t+\tb\n2\t1\t50\t+\tc\n",
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_bed_as_people_save_it(tmp_path, reference, form):
    targets = read_targets(str(write(tmp_path / "panel.bed", AS_SAVED[form])), reference)
    assert rows(targets) == [("17", 100, 200), ("17", 1200, 2000), ("2", 0, 50)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("17\t1O0\t200\n" + CLEAN, "line 1: expected a contig"),
        ("17:100-200\n" + CLEAN, "line 1: expected a contig"),
        (CLEAN + "#N/A\t#N/A\t#N/A\n", "line 4: expected a contig"),
        ("#REF!\t100\t200\n" + CLEAN, "line 1: .* no contig"),
        ("17\t1.20E+03\t1.30E+03\n", "in digits"),
        ("17\t-1\t20\n", "in digits"),
        ("17\t100\t100\n", "BED counts from 0"),
        ("17\t100\t2001\n", "past the end of 17.*genome builds"),
        ("X\t1\t5\nY\t1\t5\n", "no contig 'X'(?s:.*)no contig 'Y'"),
        ("track name=empty\n", "lists no interval"),
    ],
)
def test_a_wrong_line_is_never_skipped(tmp_path, reference, content, cause):
    with pytest.raises(DataError, match=f"panel.bed.*{cause}"):
        read_targets(str(write(tmp_path / "panel.bed", content)), reference)


@pytest.mark.parametrize(
    ("region", "interval"),
    [
        ("17:101-200", ("17", 100, 200)),
        ("chr17:1,001-2,000", ("17", 1000, 2000)),
        ("2:7", ("2", 6, 7)),
        ("2", ("2", 0, 1500)),
    ],
)
def test_regions_count_from_one(reference, region, interval):
    assert rows(read_targets(region, reference)) == [interval]


@pytest.mark.parametrize("region", ["17:0-5", "17:9-5", "17:1-2001", "X:1-5", "panel", "17:a-b"])
def test_wrong_regions(reference, region):
    with pytest.raises(DataError, match="targets: "):
        read_targets(region, reference)


def test_merged_targets_cover_exactly_the_listed_bases(tmp_path, reference):
    random = np.random.default_rng(1)
    for _ in range(10):
        starts = random.integers(0, 300, 25)
        listed = list(zip(random.choice(["17", "2"], 25), starts, starts + random.integers(1, 25, 25), strict=True))
        targets = read_targets(
            str(write(tmp_path / "a.bed", "".join(f"{c} {s} {e}\n" for c, s, e in listed))), reference
        )
        covered = {(chrom, pos) for chrom, start, end in listed for pos in range(start + 1, end + 1)}
        assert (targets["end"] - targets["start"]).sum() == len(covered)
        chrom, pos = np.repeat(["17", "2"], 350), np.tile(np.arange(1, 351), 2)
        assert overlaps(targets, chrom, pos, pos).tolist() == [site in covered for site in zip(chrom, pos, strict=True)]


def test_primers_keep_their_strands_and_are_not_merged(tmp_path, reference):
    bed = "chr2\t5\t25\n17\t110\t130\tb\t0\t-\n17\t100\t120\ta\t0\t+\n17\t100\t120\ta\t0\t+\n"
    expected = [("17", 100, 120, "+"), ("17", 110, 130, "-"), ("2", 5, 25, "")]
    assert rows(read_primers(write(tmp_path / "a.bed", bed), reference)) == expected


def test_bedpe_gives_both_primers(tmp_path, reference):
    primers = read_primers(write(tmp_path / "a.bedpe", "17\t100\t120\t17\t300\t322\n"), reference)
    assert rows(primers) == [("17", 100, 120, "+"), ("17", 300, 322, "-")]


def test_amplicons_given_as_primers_are_refused(tmp_path, reference):
    with pytest.raises(DataError, match="not the amplicons"):
        read_primers(write(tmp_path / "a.bed", "17\t100\t250\n"), reference)


def test_an_amplicon_with_its_insert_gives_both_primers(tmp_path, reference):
    bed = "17\t100\t300\tA\t1\t.\t122\t279\n17\t400\t420\tprimer\t0\t+\t400\t420\n"
    expected = [("17", 100, 122, "+"), ("17", 279, 300, "-"), ("17", 400, 420, "+")]
    assert rows(read_primers(write(tmp_path / "a.bed", bed), reference)) == expected
