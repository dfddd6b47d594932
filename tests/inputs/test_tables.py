import gzip
import itertools
import os

import numpy as np
import pandas as pd
import pysam
import pytest
import xarray as xr
from pysam import bcftools

import lowvaf
from lowvaf.counts import alleles_of
from lowvaf.errors import DataError
from lowvaf.inputs import delimited, files
from lowvaf.inputs.table_rows import BASE_COLUMNS
from lowvaf.inputs.tables import read_count_file
from lowvaf.limits import MAX_TEXT_BYTES
from tests.inputs.building import GENOME, gather, rows, whole, write, write_reads

SAMPLES = ["007", "1e5", "NA"]
ALLELES = "sample,chrom,pos,ref,alt,depth,alt_count\n"
BASES = "sample,chrom,pos,ref,A_fwd,C_fwd,G_fwd,T_fwd,A_rev,C_rev,G_rev,T_rev\n"


@pytest.fixture
def per_base():
    sites = [("17", pos) for pos in [1, *range(100, 118), 1000, 2000]] + [("2", 7)]
    table = pd.DataFrame(
        [(sample, chrom, pos, GENOME[chrom][pos - 1]) for sample in SAMPLES for chrom, pos in sites],
        columns=["sample", "chrom", "pos", "ref"],
    )
    table[BASE_COLUMNS] = np.random.default_rng(1).integers(0, 2_000_000, (len(table), len(BASE_COLUMNS)))
    return table


def read_counts(path, reference=None):
    return whole(read_count_file(path, reference).counts)


def saved(table, folder, **options):
    table.to_csv(folder / "counts.tsv.gz", **{"sep": "\t", "index": False, **options})
    return folder / "counts.tsv.gz"


def test_every_cell_of_a_per_base_table_lands_in_its_place(tmp_path, per_base, reference):
    counts = read_counts(saved(per_base, tmp_path), reference)
    assert counts["sample"].to_numpy().tolist() == SAMPLES
    assert counts.attrs["stranded"]
    for column in BASE_COLUMNS:
        base, evidence = column.split("_")
        assert (
            counts["bases"].sel(base=base, evidence=evidence).to_numpy().ravel().tolist() == per_base[column].tolist()
        )
    for chrom, pos, context, run in zip(
        *(counts[name].to_numpy() for name in ("chrom", "pos", "context", "homopolymer")), strict=True
    ):
        assert context == f"N{GENOME[chrom]}N"[pos - 1 : pos + 2]
        runs = [len(list(letters)) for _, letters in itertools.groupby(GENOME[chrom])]
        assert run == np.repeat(runs, runs)[pos - 1]


def test_without_a_reference_the_neighbouring_rows_give_the_context(tmp_path, per_base):
    counts = read_counts(saved(per_base, tmp_path)).swap_dims(position="pos")
    assert counts["chrom"].to_numpy()[0] == "2"
    assert counts["context"].sel(pos=[103, 117, 1000]).to_numpy().tolist() == ["CAA", "GTN", f"N{GENOME['17'][999]}N"]
    assert counts["homopolymer"].sel(pos=[102, 103, 107]).to_numpy().tolist() == [1, 5, 5]


def test_order_absent_rows_and_the_way_of_saving_change_nothing(tmp_path, per_base):
    per_base.loc[::7, BASE_COLUMNS] = 0
    clean = read_counts(saved(per_base, tmp_path))
    shuffled = per_base.drop(per_base.index[::7]).sample(frac=1, random_state=1).iloc[:, ::-1]
    as_floats = per_base.astype(dict.fromkeys(["pos", *BASE_COLUMNS], float)).assign(ref=per_base["ref"].str.lower())
    grouped = per_base.assign(A_fwd=per_base["A_fwd"].map("{:,}".format)).rename(columns=str.upper)
    for table, options in (
        (shuffled, {}),
        (as_floats, {"sep": ";", "decimal": ","}),
        (grouped, {"sep": ",", "index": True}),
    ):
        xr.testing.assert_identical(read_counts(saved(table, tmp_path, **options)), clean)


def test_a_table_read_in_pieces_is_stored_whole(tmp_path, monkeypatch):
    random = np.random.default_rng(1)
    sites = pd.DataFrame({"chrom": ["1"] * 700 + ["a_long_name"] * 100, "pos": np.arange(1, 801), "ref": "A"})
    table = sites.merge(pd.DataFrame({"alt": ["C", "T"]}), how="cross")
    table = pd.DataFrame({"sample": [f"s{number:02}" for number in range(70)]}).merge(table, how="cross")
    table = table.assign(depth=random.integers(10, 99, len(table)), alt_count=random.integers(0, 9, len(table)))
    monkeypatch.setattr(delimited, "ROWS_AT_ONCE", 9000)
    counts = lowvaf.read_counts(saved(table.sample(frac=1, random_state=1), tmp_path))
    assert counts["chrom"].to_numpy().tolist() == sites["chrom"].tolist()
    assert counts["allele_position"].to_numpy().tolist() == np.arange(800).repeat(2).tolist()
    for name, column in (("allele_count", "alt_count"), ("allele_depth", "depth")):
        assert counts[name].sum("evidence").to_numpy().ravel().tolist() == table[column].tolist()
    with pytest.raises(DataError, match="counts 1 1 A C twice in the sample 's00'"):
        read_counts(saved(pd.concat([table, table[:1]]), tmp_path))


def test_a_file_past_the_limit_is_refused_before_it_is_parsed(tmp_path, monkeypatch):
    path = write(tmp_path / "a.csv", ALLELES + "not a row\n" * 200_000)
    packed = write(tmp_path / "a.csv.gz", gzip.compress(path.read_bytes()))
    os.truncate(path, MAX_TEXT_BYTES + 1)
    with pytest.raises(DataError, match="over the limit of 8,000,000,000 bytes"):
        read_counts(path)
    monkeypatch.setattr(files, "MAX_TEXT_BYTES", 1_500_000)
    with pytest.raises(DataError, match="over the limit"):
        read_counts(packed)


def test_positions_with_an_ambiguous_reference_base_are_skipped(tmp_path):
    counts = read_counts(write(tmp_path / "a.csv", BASES + "a,1,5,N,1,0,0,0,0,0,0,0\na,1,6,A,9,0,0,0,0,0,0,2\n"))
    assert counts["pos"].to_numpy().tolist() == [6]
    assert counts["bases"].sum() == 11


def test_alleles_are_left_aligned_and_measured(tmp_path, reference):
    text = "a,chr17,106,AA,A,100,3\nb,17,102,CA,C,90,1\na,17,115,A,ACA,80,2\na,17,104,A,G,70,4\na,17,108,T,TC,60,5\n"
    counts = read_counts(write(tmp_path / "a.csv", ALLELES + text), reference)
    assert rows(alleles_of(counts)) == [
        (0, 102, "CA", "C", 107, 5, "17"),
        (1, 104, "A", "G", 104, 5, "17"),
        (2, 108, "T", "TC", 108, 0, "17"),
        (3, 109, "G", "GCA", 115, 3, "17"),
    ]
    assert counts["allele_count"].sum("evidence").to_numpy().tolist() == [[3, 4, 5, 2], [1, 0, 0, 0]]
    assert counts["allele_depth"].sum("evidence").to_numpy().tolist() == [[100, 70, 60, 80], [90, 0, 0, 0]]
    assert "bases" not in counts
    assert not counts.attrs["stranded"]


def test_the_real_per_allele_table_agrees_with_the_reference(shared, tmp_path):
    path = shared / "data/ceu_tp53/needlestack_input.tsv.gz"
    counts = whole(gather(tmp_path, counts=path, reference=shared / "data/chr17_tp53.fa.gz").counts)
    expected = pd.read_csv(path, sep="\t").pivot(index="sample", columns=["pos", "alt"], values="alt_count")
    np.testing.assert_array_equal(counts["allele_count"].sum("evidence"), expected.sort_index(axis=1))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ALLELES, "has no rows"),
        (BASES.replace(",G_rev", "") + "a,17,103,A,1,1,1,1,1,1,1\n", "lacks the columns G_rev"),
        (BASES.replace("\n", ",A_both\n") + "a,17,103,A,1,1,1,1,1,1,1,1,1\n", "lacks the columns C_both"),
        (BASES + "a,17,103,AA,1,1,1,1,1,1,1,1\n", "Expected one base"),
        (BASES + "a,17,103,A,1,1,1,1,1,1\n", "line 2: `G_rev` is empty"),
        (BASES + "a,17,103,A" + ",999999999" * 8, "depth is over the limit"),
        (ALLELES + "a,17,103,A,T,9,10\n", "cannot exceed"),
        (ALLELES + "a,17,103,A,T,1.000,1\n", "`depth` is '1.000'"),
        (ALLELES + "a,17,1.03E+02,A,T,9,-1\n", "`pos` is '1.03E.02'(?s:.*)`alt_count` is '-1'"),
        (ALLELES + "a,17,103,A,T,NA,0\n", "`depth` is 'NA'"),
        (ALLELES + "a,17,103,A,-,9,1\n", "as VCF does"),
        (ALLELES + "a,17,103,A,a,9,1\n", "the reference allele"),
        (ALLELES + "a,17,103,A,T,9,1\n" * 2, "line 3.*same sample and site"),
        (ALLELES + "a,17,103,AA,A,9,1\na,17,102,CA,C,9,1\n", "counts 17 102 CA C twice"),
        (ALLELES + "a,17,102,A,T,9,1\n", "positions count from 1"),
        (gzip.compress((ALLELES + "a,17,103,A,T,9,1\n").encode())[:-9], "truncated"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "gzip",
)
def test_a_wrong_table_names_the_cause(tmp_path, reference, content, cause):
    with pytest.raises(DataError, match=f"a.csv.*{cause}"):
        read_counts(write(tmp_path / "a.csv", content), reference)


def test_rows_must_agree_on_the_reference_base(tmp_path):
    with pytest.raises(DataError, match="disagree on the reference base at 17:6"):
        read_counts(write(tmp_path / "a.csv", ALLELES + "a,17,5,AC,A,9,1\nb,17,6,G,T,9,1\n"))


def test_a_sheet_orders_the_samples_and_targets_choose_the_positions(tmp_path, per_base):
    path, sheet = (
        saved(per_base, tmp_path),
        write(tmp_path / "sheet.csv", "sample,control\nNA,1\nfailed,0\n1e5,0\n007,0\n"),
    )
    inputs = gather(tmp_path, counts=path, samples=sheet, reference=None, targets="chr17:103-104")
    assert (
        whole(inputs.counts)["sample"].to_numpy().tolist()
        == inputs.samples.index.tolist()
        == ["NA", "failed", "1e5", "007"]
    )
    every = read_counts(path)
    xr.testing.assert_identical(
        whole(inputs.counts).sel(sample=SAMPLES), every.isel(position=every["pos"].isin([103, 104]))
    )
    assert whole(inputs.counts)["bases"].sel(sample="failed").sum() == 0
    assert (inputs.count_format, inputs.alignments, inputs.contigs) == ("bases", [], {"2": None, "17": None})
    with pytest.raises(DataError, match="No position"):
        gather(tmp_path, counts=path, targets="17:500-600")
    with pytest.raises(DataError, match="sheet lacks '007'"):
        gather(tmp_path, counts=path, samples=write(sheet, "sample\nNA\n1e5\n7\n"))


VCF = """##fileformat=VCFv4.2
##contig=<ID=chr17,length=2000>
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
##FORMAT=<ID=AD,Number=R,Type=Integer,Description="Depths">
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT tumour 007
chr17 101 . G . . . . GT:AD 0/0:9 0/0:8
chr17 102 . CAA C,*,CA,<NON_REF> . . . GT:AD 0/1:50,4,1,2,3 0/0:70,.,0,1,0
chr17 108 . T G . . . GT:AD ./. 0/1:20,10
chr17 109 . G <DEL> . . . GT 0/1 0/0
chr17 110 . c t . . . GT 0/1 0/0
""".replace(" ", "\t")


def saved_vcf(form, folder):
    path = write(folder / "a.vcf", VCF.replace("\n", "\r\n") if form == "crlf" else VCF)
    if form == "gzip":
        return write(folder / "a.vcf.gz", gzip.compress(VCF.encode()))
    if form in ("z", "b"):
        bcftools.view(f"-O{form}", "-o", str(folder / "packed"), str(path), catch_stdout=False)
        return folder / "packed"
    return path


@pytest.mark.parametrize("form", ["plain", "crlf", "gzip", "z", "b"])
def test_vcf_depths_are_split_by_allele_and_traced_to_their_records(tmp_path, form, capfd):
    inputs = gather(tmp_path, counts=saved_vcf(form, tmp_path))
    counts = whole(inputs.counts)
    assert inputs.samples.index.tolist() == ["tumour", "007"]
    assert rows(alleles_of(counts)[["pos", "ref", "alt"]]) == [
        (102, "CA", "C"),
        (102, "CAA", "C"),
        (108, "T", "G"),
        (110, "C", "T"),
    ]
    assert counts["allele_count"].sum("evidence").to_numpy().tolist() == [[2, 4, 0, 0], [1, 0, 10, 0]]
    assert counts["allele_depth"].sum("evidence").to_numpy().tolist() == [[60, 60, 0, 0], [71, 0, 30, 0]]
    placed = inputs.vcf_alleles[:3].join(alleles_of(counts)[["pos", "ref", "alt"]], on="allele").drop(columns="allele")
    assert rows(placed) == [(1, 0, 102, "CAA", "C"), (1, 2, 102, "CA", "C"), (2, 0, 108, "T", "G")]
    assert (inputs.count_format, counts.attrs["stranded"]) == ("vcf", False)
    assert capfd.readouterr() == ("", "")


def test_bcftools_mpileup_output_keeps_its_strands(shared, tmp_path):
    data, path = shared / "data", tmp_path / "pileup.vcf"
    bams = sorted(map(str, (data / "ceu_tp53/bams").glob("*.bam")))[:4]
    options = ["-a", "AD,ADF,ADR", "-r", "17:7579400-7579700", "-f", str(data / "chr17_tp53.fa.gz"), "-o", str(path)]
    bcftools.mpileup(*options, *bams, catch_stdout=False)
    inputs = gather(tmp_path, counts=path, reference=data / "chr17_tp53.fa.gz")
    records, sites = (
        list(pysam.VariantFile(str(path))),
        rows(alleles_of(whole(inputs.counts))[["pos", "ref", "alt"]]),
    )
    assert whole(inputs.counts).attrs["stranded"]
    assert len(sites) == sum(len(record.alts) - ("<*>" in record.alts) for record in records) > 10
    for record, alt_index, allele in rows(inputs.vcf_alleles):
        cells = whole(inputs.counts).isel(allele=allele)
        for evidence, tag in (("fwd", "ADF"), ("rev", "ADR")):
            depths = np.array([sample[tag] for sample in records[record].samples.values()])
            np.testing.assert_array_equal(cells["allele_count"].sel(evidence=evidence), depths[:, alt_index + 1])
            np.testing.assert_array_equal(cells["allele_depth"].sel(evidence=evidence), depths.sum(axis=1))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("ID=AD", "ID=XX", "needs the FORMAT field AD"),
        ("0/1:20,10", "0/1:10", "AD at chr17:108 does not have one value"),
        ("0/1:20,10", "0/1:20,-1", "whole numbers"),
        ("0/1:20,10", "0/1:2000000000,1", "over the limit"),
        ("\t0/1:20,10", "", "not valid VCF"),
        ("\t0/1:20,10", "\t0/1:20,10\t.", "not valid VCF"),
        ("tumour", "007", "repeated sample names"),
        ("length=2000", "length=2001", "wrong genome build"),
        (VCF[VCF.index("chr17\t101") :], "", "has no records"),
    ],
    ids=lambda text: text[:12],
)
def test_a_wrong_vcf_names_the_cause(tmp_path, reference, old, new, cause):
    with pytest.raises(DataError, match=f"a.vcf.*{cause}"):
        read_counts(write(tmp_path / "a.vcf", VCF.replace(old, new)), reference)


@pytest.mark.parametrize("form", ["gzip", "z", "b"])
@pytest.mark.parametrize("cut", [5, 28, 60])
def test_a_truncated_vcf_is_refused(tmp_path, form, cut):
    path = saved_vcf(form, tmp_path)
    with pytest.raises(DataError, match=path.name):
        read_counts(write(path, path.read_bytes()[:-cut]))


def test_reads_given_as_counts_are_refused(tmp_path):
    with pytest.raises(DataError, match=r"a\.bam does not hold text"):
        read_counts(write_reads(tmp_path / "a.bam"))
