import gzip

import numpy as np
import pytest
from pysam import bcftools

from lowvaf.errors import DataError
from lowvaf.inputs.known import read_variants
from tests.inputs.building import GENOME, base, gather, other, rows, write

HEADER = "##fileformat=VCFv4.2\n##contig=<ID=17>\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
EXPECTED = [("17", 102, "CA", "C", "one"), ("17", 108, "T", "A", "two"), ("17", 108, "T", "C", "two")]
AS_SAVED = {
    "vcf": HEADER + '17\t108\ttwo\tT\tC,A,<NON_REF>\t.\t.\t.\n17\t106\tone\tAA\tA\t.\t.\tN="a, b\n',
    "vcf.gz": gzip.compress((HEADER + "17\t102\tone\tCA\tC\t.\t.\t.\n17\t108\ttwo\tT\tA,C\t.\t.\t.\n").encode()),
    "table": "Name;Chr;Position;Ref;Alt\ntwo;17;108;t;c\ntwo;chr17;107;ATG;AAG\none;17;104;AAAAT;AAAT\n;17;108;T;C\n",
    "dashes": "chrom pos ref alt name\n17 107 A - one\n17 108 T A two\n17 108 T C two\n",
    "Ion BED": 'track name="a" type=bedDetail\n17\t106\t107\tone\t0\t+\tREF=A;OBS=;ANCHOR=A\tAMPL1\n'
    "chr17\t107\t108\ttwo\tREF=T;OBS=A\tAMPL1\n17 107 108 two REF=T;OBS=C;ANCHOR=A AMPL1\n",
}


def read_known(path, genome):
    return read_variants(path, genome).variants.drop(columns="tumor_vaf")


def as_bcf(path):
    bcftools.view("-Ob", "-o", str(path.with_suffix(".bcf")), str(path), catch_stdout=False)
    return path.with_suffix(".bcf")


@pytest.mark.parametrize("form", AS_SAVED)
def test_each_spelling_gives_the_same_variants(tmp_path, reference, form):
    assert rows(read_known(write(tmp_path / "known", AS_SAVED[form]), reference)) == EXPECTED


def test_variants_come_in_the_genomes_order_with_all_their_names(tmp_path, reference):
    snv = f"2,5,{base(5, '2')},{other(5, 1, '2')}"
    text = f"chrom,pos,ref,alt,name\n{snv},b\n{snv},007\n17,115,-,CA,\n17,101,GC,TT,NA\n"
    known = read_known(write(tmp_path / "known.csv", text), reference)
    assert rows(known[:2]) == [("17", 101, "GC", "TT", ""), ("17", 109, "G", "GCA", "")]
    assert known["name"].iloc[2] == "007; b"


def test_alleles_are_spelt_as_bcftools_norm_spells_them(tmp_path, reference):
    random, lines = np.random.default_rng(1), []
    for pos in np.sort(np.append(random.integers(95, 120, 300), random.integers(1, 1900, 300))):
        ref = GENOME["17"][pos - 1 : pos + random.integers(0, 6)]
        cut, resume = np.sort(random.integers(0, len(ref) + 1, 2))
        alt = ref[:cut] + "".join(random.choice(["A", "CA", "T"], random.integers(0, 3))) + ref[resume:]
        if alt not in ("", ref):
            lines.append(f"17\t{pos}\t.\t{ref}\t{alt}\t.\t.\t.\n")
    path = write(tmp_path / "known.vcf", HEADER + "".join(lines))
    records = [line.split("\t") for line in bcftools.norm("-f", str(reference.path), str(path)).splitlines()]
    expected = {(int(cells[1]), cells[3], cells[4]) for cells in records if cells[0] == "17"}
    assert len(expected) > 300
    assert rows(read_known(path, reference)[["pos", "ref", "alt"]]) == sorted(expected)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("17,103,C,T", "`ref` is C at 17:103, where .* has A"),
        ("17,102,CAT,C", "`ref` is CAT at 17:102, where .* has CAA"),
        ("X,103,A,T", "no contig 'X'"),
        ("17,2001,A,T", "past the end"),
        ("17,0,A,T", "line 2: `pos`"),
        ("17,103,A,del", "line 2: `alt`"),
        ("17,103,A,", "line 2: `alt`"),
        ("17,103,A,A", "the reference allele"),
        ("17,103,A,A" + "T" * 10_001, "over the limit"),
        ("", "lists 0 variants"),
    ],
    ids=lambda text: text[:16],
)
def test_a_variant_that_cannot_be_tested_is_never_dropped(tmp_path, reference, row, cause):
    with pytest.raises(DataError, match=f"known.csv.*{cause}"):
        read_known(write(tmp_path / "known.csv", f"chrom,pos,ref,alt\n{row}\n"), reference)


def test_without_a_reference_the_count_table_checks_them(tmp_path):
    counts = write(tmp_path / "counts.tsv", "sample chrom pos ref alt depth alt_count\na 17 102 CAA CA 9 1\n")

    def known(text):
        path = write(tmp_path / "known.tsv", "chrom pos ref alt\n" + text)
        return gather(tmp_path, counts=counts, reference=None, calling={"known_variants": path})

    inputs = known("chr17 103 AA A\nX 5 G T\n")
    assert rows(inputs.known.drop(columns="tumor_vaf")) == [("17", 102, "CA", "C", ""), ("X", 5, "G", "T", "")]
    assert list(inputs.contigs) == ["17", "X"]
    with pytest.raises(DataError, match="where the count table has A"):
        known("17 103 G T\n")


CALLERS = HEADER.replace("#CHROM", '##FILTER=<ID=weak,Description="">\n#CHROM') + (
    "17 101 gap G * . PASS .\n17 102 dot C . . . .\n17 103 sv A <DEL> . PASS .\n17 104 bnd A A[2:5[ . . .\n"
    "17 105 n A N . . .\n17 106 failed A T . weak .\n17 107 ref_n N T . . .\n17 108 mixed T C,*,<NON_REF> . PASS .\n"
).replace(" ", "\t")


@pytest.mark.parametrize("saved", [lambda path: path, as_bcf])
def test_records_without_bases_are_untested_and_failed_ones_are_counted(tmp_path, reference, saved):
    found = read_variants(saved(write(tmp_path / "known.vcf", CALLERS)), reference)
    assert rows(found.variants[["pos", "alt", "name"]]) == [(108, "C", "mixed")]
    assert found.untested["name"].tolist() == ["gap", "dot", "sv", "bnd", "n", "ref_n", "mixed"]
    assert found.untested["note"].str.startswith("not tested: ").all()
    assert found.filtered == 1


def test_a_cut_bcf_and_a_list_of_failed_records_are_refused(tmp_path, reference):
    bcf = as_bcf(write(tmp_path / "known.vcf", CALLERS))
    with pytest.raises(DataError, match="truncated"):
        read_variants(write(bcf, bcf.read_bytes()[:-28]), reference)
    with pytest.raises(DataError, match="No record has PASS"):
        read_variants(write(tmp_path / "known.vcf", HEADER + "17\t108\t.\tT\tC\t.\tweak\t.\n"), reference)


def test_an_ion_insertion_follows_its_start(tmp_path, reference):
    path = write(tmp_path / "a.bed", "17\t108\t108\tins\tREF=;OBS=C;ANCHOR=T\tAMPL1\n")
    assert rows(read_known(path, reference)) == [("17", 108, "T", "TC", "ins")]


def test_a_maf_gives_names_and_fractions(tmp_path, reference):
    maf = """#version 2.4
Hugo_Symbol Chromosome Start_Position Reference_Allele Tumor_Seq_Allele1 Tumor_Seq_Allele2 HGVSc HGVSp_Short t_depth \
t_alt_count AF
ABC 17 103 A A - c.3del p.K1fs 200 50 0.9
ABC 17 108 T G T c.8+1T>G  100 10 0.9
""".replace(" ", "\t")
    found = read_variants(write(tmp_path / "a.maf", maf), reference, tracked=True).variants
    assert rows(found) == [("17", 102, "CA", "C", "ABC p.K1fs", 0.25), ("17", 108, "T", "G", "ABC c.8+1T>G", 0.1)]


WITH_SAMPLES = HEADER.replace("INFO", "INFO FORMAT blood tumour")


@pytest.mark.parametrize(
    "text",
    [
        "chrom pos ref alt VAF\n17 108 T A 0.3\n17 108 T C 0.005\n",
        "chrom pos ref alt tumour_vaf\n17 108 T A 30\n17 108 T C 0,5\n",
        "chrom pos ref alt AF\n17 108 T A 30%\n17 108 T C 0.5%\n",
        HEADER + "17 108 . T A,C . . DP=9;AF=0.3,0.005\n",
        WITH_SAMPLES + "17 108 . T A,C . . AF=0.5,0.5 GT:AD 0/0:50,0,0 0/1/2:139,60,1\n",
        WITH_SAMPLES + "17 108 . T A . . . AD:AF . 1,1:0.3\n17 108 . T C . . . AD:FREQ 0:0% 5:0.5%\n",
    ],
)
def test_the_tumours_fraction_as_lists_give_it(tmp_path, reference, text):
    found = read_variants(write(tmp_path / "list", text.replace(" ", "\t")), reference, tracked=True).variants
    assert found["tumor_vaf"].tolist() == pytest.approx([0.3, 0.005])
