"""The files that are made for other programs, and the files to annotate with."""

import gzip
from urllib.parse import unquote

import numpy as np
import openpyxl
import pandas as pd
import pysam
import pytest

from lowvaf.errors import DataError, ParameterError
from lowvaf.inputs.reference import open_reference
from lowvaf.inputs.tracks import Track, read_track, regions_of
from lowvaf.outputs.maf import maf_table
from lowvaf.outputs.workbook import write_workbook
from tests.calling.cohort import Cohort, row_of, run
from tests.outputs.reading import bcftools, records, table

SAMPLES = ["007", "a/b", "normal", "failed", *(f"s{index}" for index in range(8))]
HEADER = """##fileformat=VCFv4.2
##contig=<ID=chr1>
##INFO=<ID=AF,Number=A,Type=Float,Description="x">
##INFO=<ID=SIGNIFICANCE,Number=.,Type=String,Description="x">
#CHROM POS ID REF ALT QUAL FILTER INFO
"""
POPULATION = HEADER + "chr1 10 rs1 C A,T . . AF=0.2,1e-05;SIGNIFICANCE=benign\nchr1 20 rs2 T G . . AF=0.4\n"


def saved(path, text):
    path.write_text(text.replace(" ", "\t"))
    return path


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder, cohort = tmp_path_factory.mktemp("inputs"), Cohort(SAMPLES, depth=[4000] * 3 + [0] + [4000] * 8)
    cohort.sheet.loc["007", "normal"] = "normal"
    for sample, pos in [("007", 10), ("a/b", 10), ("007", 20), ("a/b", 30), ("s0", 40)]:
        cohort.plant(sample, pos, 0.1)
    (folder / "ref.fa").write_text(f">1\n{cohort.sequence}\n")
    (folder / "known.csv").write_text('chrom,pos,ref,alt,name\n1,10,C,T,"a,b; c=1%"\n1,12,T,<DEL>,large\n')
    population = saved(folder / "population.vcf", POPULATION)
    calling = {
        "known_variants": folder / "known.csv",
        "sample_vcfs": True,
        "blocklist": saved(folder / "block.bed", "chr1 39 40\nchrUn 0 5\n"),
        "annotate": {
            "gnomad": population,
            "clinvar": {"file": population, "field": "SIGNIFICANCE"},
            "hotspot": saved(folder / "hot.bed", "1 9 20 first\n1 19 20 second\n1 30 35\n"),
        },
    }
    return {
        **cohort.files(folder),
        "reference": folder / "ref.fa",
        "calling": calling,
        "model": {"method": "backtrack"},
    }


@pytest.fixture(scope="module")
def out(keys, tmp_path_factory):
    return run(tmp_path_factory.mktemp("out"), **keys)


def test_the_vcf_gives_reserved_keys_their_meaning_and_escapes_names(keys, out):
    head = gzip.decompress((out / "calls.vcf.gz").read_bytes()).decode()
    assert head.startswith("##fileformat=VCFv4.3\n")
    assert f"\n##reference={keys['reference'].as_uri()}\n" in head
    info = records(out)[0].info
    assert info["AF"][0] == pytest.approx(info["AO"][0] / info["DP"], rel=1e-5) == pytest.approx(0.2 / 11, rel=0.01)
    assert (info["CARRIERS"], info["NS"]) == ((2,), 11)
    assert list(map(unquote, info["KNOWN"])) == ["a,b; c=1%"]
    assert bcftools("view", out / "calls.vcf.gz")[1] == ""


def test_a_listed_variant_that_cannot_be_counted_is_untested_in_each_sample(out):
    rows = table(out, "known").query("name == 'large'")
    assert (rows["sample"].tolist(), set(rows["status"])) == (SAMPLES, {"untested"})


def test_annotations_reach_the_tables_and_the_vcf_and_a_blocklist_fails_calls(out):
    calls = table(out, "calls").fillna({"clinvar": "", "hotspot": "", "gnomad": -1})
    assert calls[["pos", "gnomad", "clinvar", "hotspot"]].drop_duplicates().to_numpy().tolist() == [
        [10, 1e-5, "benign", "first"],
        [20, -1, "", "first,second"],
        [30, -1, "", ""],
    ]
    by_pos = {record.pos: record for record in records(out)}
    assert (by_pos[10].info["GNOMAD"], by_pos[10].info["HOTSPOT"]) == (pytest.approx((1e-5,)), ("first",))
    assert "GNOMAD" not in by_pos[20].info
    assert row_of(table(out, "candidates"), "s0", 40)[["filter", "genotype"]].tolist() == ["blocklist", "./."]


def test_each_sample_gets_a_vcf_of_its_own_calls(out):
    found = {}
    for path in out.glob("calls.*.vcf.gz"):
        with pysam.VariantFile(str(path)) as file:
            (sample,) = file.header.samples
            found[sample] = [(row.pos, row.info["AF"][0], row.samples[0]["GT"]) for row in file.fetch()]
    tenth = pytest.approx(0.1)
    assert found == {
        "007": [(10, tenth, (0, 1)), (20, tenth, (0, 1))],
        "a/b": [(10, tenth, (0, 1)), (30, tenth, (0, 1))],
        **{sample: [] for sample in ["normal", *SAMPLES[4:]]},
    }
    assert bcftools("view", out / "calls.a%2Fb.vcf.gz")[1] == ""


def test_the_maf_has_each_call_with_its_normal(out):
    maf = pd.read_csv(out / "calls.maf", sep="\t", dtype=str, keep_default_na=False)
    assert maf["Tumor_Sample_Barcode"].tolist() == table(out, "calls")["sample"].tolist()
    columns = ["Hugo_Symbol", "Matched_Norm_Sample_Barcode", "Mutation_Status", "t_ref_count", "t_alt_count", "n_depth"]
    assert maf[columns][:2].to_numpy().tolist() == [
        ["Unknown", "normal", "Somatic", "3600", "400", "4000"],
        ["Unknown", "", "Unknown", "3600", "400", ""],
    ]


@pytest.mark.parametrize(
    ("allele", "expected"),
    [
        (("C", "T", "missense&splice_region"), [100, 100, "C", "T", "SNP", "Missense_Mutation"]),
        (("CG", "TA", "stop_gained"), [100, 101, "CG", "TA", "DNP", "Nonsense_Mutation"]),
        (("CGGA", "C", "inframe_deletion"), [101, 103, "GGA", "-", "DEL", "In_Frame_Del"]),
        (("C", "CA", "frameshift"), [100, 101, "-", "A", "INS", "Frame_Shift_Ins"]),
        (("CGGA", "T", "inframe_altering"), [100, 103, "CGGA", "T", "DEL", "In_Frame_Del"]),
        (("C", "TGG", "splice_donor&intron"), [100, 100, "C", "TGG", "INS", "Splice_Site"]),
        (("C", "T", ""), [100, 100, "C", "T", "SNP", "IGR"]),
    ],
)
def test_alleles_are_spelt_as_a_maf_spells_them(out, allele, expected):
    ref, alt, consequence = allele
    call = table(out, "calls")[:1].assign(
        pos=100, ref=ref, alt=alt, consequence=consequence, gene="X" * bool(consequence)
    )
    row = maf_table(call, None, {"chr17": 83257441}, annotated=True).iloc[0]
    columns = ["Start_Position", "End_Position", "Reference_Allele", "Tumor_Seq_Allele2", "Variant_Type"]
    assert row[[*columns, "Variant_Classification", "NCBI_Build"]].tolist() == [*expected, "GRCh38"]


def test_the_workbook_holds_every_table_whole(out):
    book = openpyxl.load_workbook(out / "calls.xlsx", read_only=True)
    titles = {"known": "known variants", "sample_qc": "samples"}
    for path in out.glob("*.tsv"):
        header, *rows = book[titles.get(path.stem, path.stem.replace("_", " "))].values
        written = table(out, path.stem)
        assert (list(header), len(rows)) == (list(written), len(written))


def test_cells_keep_their_types_and_texts(tmp_path):
    texts = ["=1+1", " <r>&amp; ", "@x", "é\n1", None]
    rows = pd.DataFrame({"text": texts, "number": [1.5e-9, np.nan, -2, 0, 3], "whole": 2**40, "true": True})
    write_workbook(tmp_path / "a.xlsx", {"empty": rows[:0], "rows": rows})
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx")["rows"]
    assert list(sheet.values)[1:] == [(*row, 2**40, True) for row in zip(texts, [1.5e-9, None, -2, 0, 3], strict=True)]
    assert (sheet["A2"].data_type, sheet["A2"].quotePrefix, sheet["A1"].font.bold) == ("s", True, True)


@pytest.mark.parametrize("indexed", [False, True])
def test_a_vcf_matches_an_indel_however_its_record_spells_it(tmp_path, indexed):
    (tmp_path / "ref.fa").write_text(">1\nGGCAAAATCGTT\n")
    path = saved(tmp_path / "a.vcf", HEADER + "chr1 3 . CAA CA,C,* . . AF=0.1,0.2,0.3\nchr1 9 . C G . . AF=0.4\n")
    if indexed:
        path = type(path)(pysam.tabix_index(str(path), preset="vcf"))
    sites = pd.DataFrame({"chrom": "1", "pos": [3, 3, 3], "ref": ["CA", "CAA", "C"], "alt": ["C", "C", "CA"]})
    track = read_track(path, None, ["1"], open_reference(tmp_path / "ref.fa", tmp_path), regions_of(sites))
    np.testing.assert_array_equal(track.values_at(sites), [0.1, 0.2, np.nan])
    assert len(track.entries) == 2


@pytest.mark.parametrize(
    "saved_as",
    [
        lambda text: text.replace("chr1", "NC_000001.10"),
        lambda text: text.replace("##contig=<ID=chr1>\n", "").replace("chr1", "NC_000001.10"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace("\n", "\r\n") + "\r\n",
    ],
    ids=["dbSNP's contigs", "those undeclared", "empty lines", "CRLF"],
)
def test_a_vcf_to_annotate_with_as_people_have_it(tmp_path, saved_as):
    sites = pd.DataFrame({"chrom": "1", "pos": [10, 20], "ref": ["C", "T"], "alt": ["A", "G"]})
    track = read_track(saved(tmp_path / "a.vcf", saved_as(POPULATION)), None, ["1"], None, regions_of(sites))
    assert track.values_at(sites).tolist() == pytest.approx([0.2, 0.4])


def test_intervals_match_the_bases_that_an_allele_changes():
    rng = np.random.default_rng(0)
    start, pos, deleted = rng.integers(0, 300, 20), rng.integers(1, 300, 200), rng.integers(0, 9, 200)
    end = start + rng.integers(1, 12, 20)
    track = Track(pd.DataFrame({"chrom": "1", "start": start, "end": end, "value": "x"}))
    sites = pd.DataFrame({"chrom": "1", "pos": pos, "ref": ["A" + "C" * size for size in deleted]})
    sites["alt"] = np.where(deleted, "A", "T")
    listed = {base for first, last in zip(start + 1, end + 1, strict=True) for base in range(first, last)}
    expected = [bool(listed & {*range(at + (size > 0), at + size + 1)}) for at, size in zip(pos, deleted, strict=True)]
    assert track.holds(sites).tolist() == expected


@pytest.mark.parametrize(
    ("name", "text", "field", "cause"),
    [
        ("x", POPULATION, "AF_popmax", "declares no INFO field AF_popmax"),
        ("x", POPULATION.replace("chr1", "other"), None, "the reference has none of them"),
        ("x", POPULATION.replace("rs1 C", "rs1 G"), None, "Check the genome build"),
        ("x", "1 5 2\n", None, "is not after the start"),
        ("depth", POPULATION, None, "its own use for the name `depth`"),
    ],
    ids=range(5),
)
def test_a_wrong_file_to_annotate_with_names_the_cause(keys, tmp_path, name, text, field, cause):
    annotate = {name: {"file": saved(tmp_path / "track", text), "field": field}}
    with pytest.raises((DataError, ParameterError), match=cause):
        run(tmp_path / "out", **keys | {"calling": {"annotate": annotate}})


def test_a_run_with_no_candidate_writes_every_file(keys, tmp_path):
    calling = {name: value for name, value in keys["calling"].items() if name != "known_variants"}
    out = run(tmp_path / "out", **keys | Cohort(rate=0).files(tmp_path) | {"calling": calling})
    assert list(table(out, "calls"))[-3:] == ["gnomad", "clinvar", "hotspot"]
    assert pd.read_csv(out / "calls.maf", sep="\t").shape == (0, 25)
    assert bcftools("view", out / "calls.s0.vcf.gz") == ([], "")
