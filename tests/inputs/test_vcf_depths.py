"""Depths from VCFs as callers and bcftools leave them."""

import numpy as np
import pysam
import pytest
from pysam import bcftools

from lowvaf.errors import DataError
from lowvaf.inputs import vcf_text
from lowvaf.inputs.tables import read_count_file
from tests.inputs.building import whole

NUMBERS = {"AD": "R", "ADF": "R", "ADR": "R", "DP": 1, "SB": 4, "LAA": ".", "LAD": "."}


def saved(folder, *records, samples="a b"):
    lines = ["##fileformat=VCFv4.2", "##contig=<ID=1>"]
    lines += [f'##FORMAT=<ID={key},Number={number},Type=Integer,Description="x">' for key, number in NUMBERS.items()]
    lines += [f"#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT {samples}", *(f"1 {record}" for record in records)]
    (folder / "in.vcf").write_text("\n".join(lines).replace(" ", "\t") + "\n")
    return folder / "in.vcf"


def read_depths(path):
    return whole(read_count_file(path, None).counts)


def totals(path):
    return tuple(
        read_depths(path)[name].sum("evidence").to_numpy().tolist() for name in ("allele_count", "allele_depth")
    )


@pytest.mark.parametrize(
    "fields",
    ["AD 1,2994,5 2990,7,3", "AD:DP 1,2994,5:3000 2990,7,3:3010", "ADF:ADR 1,994,2:0,2000,3 990,7,1:2000,0,2"],
)
def test_a_split_record_has_the_depth_of_the_whole(tmp_path, fields):
    joined, split = saved(tmp_path, f"5 . A C,G . . . {fields}"), tmp_path / "split.vcf"
    bcftools.norm("-m-", "-o", str(split), str(joined), catch_stdout=False)
    assert totals(split) == ([[2994, 5], [7, 3]], [[3000, 3000], [3000, 3000]])
    np.testing.assert_array_equal(read_depths(split).allele_depth, read_depths(joined).allele_depth)


def test_dp_stands_in_for_an_allele_that_was_dropped(tmp_path):
    assert totals(saved(tmp_path, "5 . A G . . . AD:DP 1,5:3000 90,10:104")) == ([[5], [10]], [[3000], [100]])


def test_an_snv_and_an_indel_that_were_counted_apart_are_not_joined(tmp_path):
    path = saved(tmp_path, "5 . A G . . . AD 50,50 99,1", "5 . AT A . . . AD 50,50 100,0")
    assert totals(path)[1] == [[100, 100], [100, 100]]


def test_local_alleles_give_what_ad_would(tmp_path):
    local = saved(tmp_path, "5 . A C,G,T . . . LAA:LAD 3,1:80,15,5 .:70", "6 . A C . . . AD:LAA:LAD .:1:8,2 5,5")
    assert totals(local) == ([[5, 0, 15, 2], [0, 0, 0, 5]], [[100, 100, 100, 10], [70, 70, 70, 10]])
    for fields, cause in [("2:80,15", "LAA at 1:5 names no ALT"), ("1:80", "LAD at 1:5 does not have")]:
        with pytest.raises(DataError, match=cause):
            read_depths(saved(tmp_path, f"5 . A C . . . LAA:LAD {fields} .:70"))


def test_mutect2_strands_are_used_and_lend_no_bias_to_a_minor_alt(tmp_path):
    records = ["5 . A C . . . AD:SB 900,100:500,400,98,2 .", "6 . A C,G . . . AD:SB 800,180,20:320,480,180,20 ."]
    depths = read_depths(saved(tmp_path, *records))
    assert depths.stranded
    assert depths.allele_count[0, :, :2].to_numpy().tolist() == [[98, 2], [162, 18], [10, 10]]
    assert depths.allele_depth[0, 0, :2].to_numpy().tolist() == [598, 402]
    assert not read_depths(saved(tmp_path, *records, "7 . A C . . . AD 9,1 9,1")).stranded


def test_blocks_of_any_size_give_what_htslib_reads(tmp_path, monkeypatch):
    rng, records = np.random.default_rng(0), []
    for pos in range(1, 60):
        alts = rng.integers(1, 4)
        columns = [f"7:{','.join(map(str, rng.integers(0, 10 ** rng.integers(1, 7), alts + 1)))}" for _ in "ab"]
        columns[1] = rng.choice([columns[1], ".", "7", "7:."])
        records.append(f"{pos} . A {','.join('CGT'[:alts])} . . . LAA:AD {' '.join(columns)}")
    path = saved(tmp_path, *records)
    with pysam.VariantFile(str(path)) as file:
        read = [(len(record.alts), [record.samples[name]["AD"] for name in "ab"]) for record in file]
    expected = [
        [(0, 0) if None in ad or not ad else (ad[index + 1], sum(ad)) for ad in samples]
        for alts, samples in read
        for index in range(alts)
    ]
    monkeypatch.setattr(vcf_text, "BLOCK_BYTES", 300)
    assert np.transpose(totals(path)).tolist() == np.array(expected).tolist()
    assert read_count_file(path, None).vcf_alleles["record"].unique().tolist() == list(range(59))
