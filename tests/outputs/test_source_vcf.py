"""A VCF as input is written back with its scores."""

import gzip

import pysam
import pytest
from pysam import bcftools as tools

from tests.calling.cohort import run
from tests.outputs.reading import bcftools, records, table

SAMPLES = [f"s{index}" for index in range(12)]
GATK_HEADER = """##fileformat=VCFv4.2
##FILTER=<ID=LowQual,Description="Low quality">
##ALT=<ID=NON_REF,Description="Any other allele">
##INFO=<ID=QD,Number=1,Type=Float,Description="Quality by depth">
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
##FORMAT=<ID=AD,Number=R,Type=Integer,Description="Allelic depths">
##FORMAT=<ID=GQ,Number=1,Type=Integer,Description="Genotype quality">
"""


def gatk(folder, contig_lines="##contig=<ID=chr1,length=1000,assembly=made_up>\n"):
    """Out of order, with dropped trailing fields, several ALTs, placeholders and a record with no ALT."""
    rows = [
        ("50\trs1\tA\tG\t99\tPASS\tQD=2.5", ["0/1:300,200:99", "./.", *["0/0:500,0:60"] * 10]),
        ("20\t.\tCT\tC,*,TT\t40\tLowQual\t.", ["0/0:500,0,0,0", "0/3:400,1,0,100:99", *["0/0:500,1,0,0:50"] * 10]),
        ("70\t.\tG\t.\t.\t.\t.", ["0/0:500:99"] * 12),
        ("80\t.\tG\tT,<NON_REF>\t9\t.\tQD=1", ["0/0:500,0,0:99"] * 12),
    ]
    columns = "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *SAMPLES])
    lines = ["\t".join([f"chr1\t{site}\tGT:AD:GQ", *cells]) for site, cells in rows]
    (folder / "in.vcf").write_text(GATK_HEADER + contig_lines + "\n".join([columns, *lines, ""]))
    return folder / "in.vcf"


def without_scores(out):
    return bcftools("annotate", "-x", "FORMAT/QVAL,FORMAT/ERR,INFO/ERR,INFO/SIG", out / "calls.vcf.gz")


@pytest.mark.parametrize("method", ["hierarchical", "needlestack"])
def test_gatk_keeps_its_fields_and_each_alt_gets_its_score(tmp_path, method):
    source = gatk(tmp_path)
    out = run(tmp_path / "out", counts=source, model={"method": method})
    assert without_scores(out) == (bcftools("sort", source)[0], "")
    several, single, no_alt, placeholder = records(out)
    assert single.samples["s0"]["QVAL"][0] > 100
    assert single.samples["s1"]["QVAL"] == (None,)
    assert single.samples["s2"]["QVAL"][0] < 3
    deletion, star, snv = several.samples["s1"]["QVAL"]
    assert (deletion < 3, star, snv > 50) == (True, None, True)
    assert several.info["ERR"][0] > several.info["ERR"][2] > 0
    assert no_alt.samples["s0"]["QVAL"] == (None,)
    assert placeholder.samples["s0"]["ERR"][1] is None
    assert table(out, "calls")[["sample", "pos", "ref", "alt"]].to_numpy().tolist() == [
        ["s1", 20, "C", "T"],
        ["s0", 50, "A", "G"],
    ]


def test_scoring_its_own_output_again_replaces_the_scores(tmp_path):
    first = run(tmp_path / "first", counts=gatk(tmp_path, contig_lines=""))
    again = run(tmp_path / "again", counts=first / "calls.vcf.gz")
    assert bcftools("view", again / "calls.vcf.gz") == bcftools("view", first / "calls.vcf.gz")
    assert bcftools("view", first / "calls.vcf.gz")[1] == ""
    assert gzip.decompress((again / "calls.vcf.gz").read_bytes()).count(b"##FORMAT=<ID=QVAL,") == 1


def test_samples_keep_the_sources_order_whatever_the_sheets(tmp_path):
    (tmp_path / "sheet.csv").write_text("\n".join(["sample", *reversed(SAMPLES)]))
    out = run(tmp_path / "out", counts=gatk(tmp_path), samples=tmp_path / "sheet.csv")
    single = records(out)[1]
    assert list(single.samples) == SAMPLES
    assert single.samples["s0"]["QVAL"][0] > 100
    assert single.samples["s11"]["QVAL"][0] < 3


def test_bcftools_on_real_reads(shared, tmp_path):
    data, source = shared / "data", tmp_path / "in.bcf"
    bams = sorted(map(str, (data / "ceu_tp53/bams").glob("*.bam")))[:16]
    options = ["-a", "AD,ADF,ADR", "-f", str(data / "chr17_tp53.fa.gz"), "-t", "17:7579440-7579680", "-Ob"]
    tools.mpileup(*options, "-o", str(source), *bams, catch_stdout=False)
    out = run(tmp_path / "out", counts=source, reference=data / "chr17_tp53.fa.gz", annotation=data / "tp53.gff3")
    kept, warnings = without_scores(out)
    assert (kept, warnings) == bcftools("view", source)
    p72r = table(out, "calls").query("protein == 'p.P72R'")
    assert len(p72r) >= 12
    with pysam.VariantFile(str(out / "calls.vcf.gz")) as file:
        record = next(file.fetch("17", 7579471, 7579472))
    written = [record.samples[name]["QVAL"][record.alts.index("C")] for name in p72r["sample"]]
    assert written == pytest.approx(p72r["qval"].tolist(), abs=0.01)


def test_records_with_no_fields_and_old_scores_in_their_midst(tmp_path):
    source = gatk(tmp_path)
    old = (
        '##FORMAT=<ID=QVAL,Number=1,Type=Float,Description="x">\n##INFO=<ID=ERR,Number=1,Type=Float,Description="x">\n'
    )
    rows = [
        "chr1 90 . A C . . . ." + " ." * 12,
        "chr1 95 . A C . . ERR=7;QD=2 GT:QVAL:AD 0/1:7:250,250" + " 0/0:7:500,0" * 11,
    ]
    text = source.read_text().replace("#CHROM", f"{old}#CHROM") + "\n".join(rows).replace(" ", "\t")
    source.write_bytes(text.replace("\n", "\r\n").encode())
    out = run(tmp_path / "out", counts=source, model={"method": "backtrack"}, calling={"sample_vcfs": True})
    *_, empty, scored = records(out)
    assert (list(empty.format), list(scored.format)) == (["QVAL", "ERR"], ["GT", "AD", "QVAL", "ERR"])
    assert (scored.samples["s0"]["AD"], scored.samples["s0"]["QVAL"][0] > 100) == ((250, 250), True)
    assert (list(scored.info), scored.info["ERR"][0] < 0.1) == (["QD", "ERR", "SIG"], True)
    assert len(bcftools("view", out / "calls.s0.vcf.gz")[0]) == 2
