import gzip
import re

import pandas as pd
import pysam
import pytest

from lowvaf.errors import DataError
from lowvaf.inputs.genes import read_genes
from lowvaf.inputs.known import read_variants
from lowvaf.outputs.names import name_changes
from tests.calling.cohort import run
from tests.outputs.reading import records, table

HOTSPOTS = {
    (7579472, "G", "C"): ("p.P72R", "c.215C>G", "missense"),
    (7577580, "T", "C"): ("p.Y234C", "c.701A>G", "missense"),
    (7578406, "C", "T"): ("p.R175H", "c.524G>A", "missense"),
    (7577538, "C", "T"): ("p.R248Q", "c.743G>A", "missense"),
    (7578212, "G", "A"): ("p.R213*", "c.637C>T", "stop_gained"),
    (7578210, "T", "C"): ("p.R213=", "c.639A>G", "synonymous"),
    (7577538, "CG", "TA"): ("p.R248*", "c.742_743delinsTA", "stop_gained"),
    (7579470, "CG", "C"): ("p.V73Wfs*50", "c.216del", "frameshift"),
    (7579470, "C", "CG"): ("p.V73Rfs*76", "c.216dup", "frameshift"),
    (7577514, "GTGA", "G"): ("p.I255del", "c.764_766del", "inframe_deletion"),
    (7579911, "A", "G"): ("p.M1?", "c.2T>C", "start_lost"),
    (7572929, "A", "G"): ("p.*394Rext*9", "c.1180T>C", "stop_lost"),
    (7579312, "C", "T"): ("p.T125=", "c.375G>A", "synonymous&splice_region"),
    (7579311, "C", "T"): ("", "c.375+1G>A", "splice_donor"),
    (7578556, "T", "C"): ("", "c.376-2A>G", "splice_acceptor"),
    (7579619, "G", "T"): ("", "c.97-29C>A", "intron"),
}


def as_gencode(ensembl):
    """With GENCODE's attributes and contig names, beside a shorter transcript and a gene that does not code."""
    text = re.sub(r"^17\t", "chr17\t", ensembl, flags=re.MULTILINE).replace("\tmRNA\t", "\ttranscript\t")
    text = re.sub("gene:|transcript:", "", text).replace("Name=", "gene_name=").replace("biotype=", "transcript_type=")
    other = [
        "transcript\t7579312\t7579590\t.\t-\t.\tID=ENST1;Parent=ENSG00000141510;gene_name=TP53",
        "CDS\t7579312\t7579590\t.\t-\t0\tID=CDS:ENST1;Parent=ENST1;gene_name=TP53",
        "gene\t7579000\t7579900\t.\t+\t.\tID=ENSG2;gene_name=AS1;gene_type=lncRNA",
        "transcript\t7579000\t7579900\t.\t+\t.\tID=ENST2;Parent=ENSG2",
        "exon\t7579000\t7579900\t.\t+\t.\tParent=ENST2",
    ]
    return text + "###\n" + "".join(f"chr17\tHAVANA\t{line}\n" for line in other) + "##FASTA\n>chr17\nACGT\n"


def as_refseq(ensembl):
    """Under an accession, with UTRs that only its exons imply, beside a longer isoform and a patch's copy."""
    pieces = [line for line in ensembl.splitlines() if re.search("\t(exon|CDS)\t", line)]
    pieces = "\n".join(line[5:].replace("transcript:ENST00000269305", "rna-NM_000546.6") for line in pieces)
    pieces = pieces.replace("exon\t7572927", "exon\t7572100").replace(
        "exon\t7579839\t7579912", "exon\t7579839\t7579940"
    )
    lines = [
        "region\t1\t81195210\t.\t+\t.\tID=NC_000017.10:1..81195210;Name=17;chromosome=17;genome=chromosome",
        "gene\t7572100\t7590868\t.\t-\t.\tID=gene-TP53;Name=TP53;gene=TP53",
        "mRNA\t7572100\t7590868\t.\t-\t.\tID=rna-NM_000546.6;Parent=gene-TP53;Name=NM_000546.6;tag=MANE Select",
        "exon\t7590695\t7590868\t.\t-\t.\tParent=rna-NM_000546.6",
        *pieces.splitlines(),
        "mRNA\t7577000\t7579999\t.\t-\t.\tID=rna-XM_1.1;Parent=gene-TP53;Name=XM_1.1;gene=TP53",
        "CDS\t7577000\t7579999\t.\t-\t0\tID=cds-XP_1.1;Parent=rna-XM_1.1;gene=TP53",
    ]
    patch = "NW_1.1\tRefSeq\tregion\t1\t900\t.\t+\t.\tID=NW_1.1:1..900;Name=17;chromosome=17;genome=genomic\n"
    return "##gff-version 3\n" + "".join(f"NC_000017.10\tRefSeq\t{line}\n" for line in lines) + patch


def as_gtf(ensembl):
    """RefSeq's GTF, which has no line for a chromosome, and leaves the stop codon out of the CDS."""
    lines = []
    for line in as_refseq(ensembl).replace("CDS\t7572927", "CDS\t7572930").splitlines():
        if transcript := re.search(r"rna-([\w.]+)", line):
            tag = ' tag "MANE Select";' * ("MANE" in line)
            start = line.rpartition("\t")[0].replace("mRNA", "transcript")
            lines.append(f'{start}\tgene_id "TP53_1"; transcript_id "{transcript[1]}"; gene "TP53";{tag}\n')
    return "#gtf-version 2.2\n" + "".join(lines)


def named(text, reference, folder, changes=HOTSPOTS):
    (folder / "genes.gz").write_bytes(gzip.compress(text.encode()))
    changes = pd.DataFrame(list(changes), columns=["pos", "ref", "alt"]).assign(chrom="17")
    found = name_changes(changes, read_genes(folder / "genes.gz", reference.lengths), reference)
    return {(row.pos, row.ref, row.alt): row for row in found.itertuples()}


@pytest.fixture
def ensembl(shared):
    return (shared / "data/tp53.gff3").read_text()


def as_windows_saves(text):
    return "\ufeff" + text.replace("\n", "\r\n")


@pytest.mark.parametrize("dialect", [str, as_gencode, as_refseq, as_gtf, as_windows_saves])
def test_known_tp53_changes_in_each_dialect(ensembl, reference, tmp_path, dialect):
    found = named(dialect(ensembl), reference, tmp_path)
    assert {allele: (row.protein, row.hgvs_c, row.consequence) for allele, row in found.items()} == HOTSPOTS
    transcript = "NM_000546.6" if dialect in (as_refseq, as_gtf) else "ENST00000269305"
    assert {(row.gene, row.transcript) for row in found.values()} == {("TP53", transcript)}


@pytest.mark.parametrize("dialect", [as_refseq, as_gtf])
def test_exons_imply_the_utrs(ensembl, reference, tmp_path, dialect):
    changes = [(pos, reference.fetch("17", pos - 1, pos).decode(), "N") for pos in (7572900, 7579920, 7585000, 7590700)]
    found = named(dialect(ensembl), reference, tmp_path, changes).values()
    assert [(row.consequence, row.hgvs_c[:-3]) for row in found] == [
        ("3_prime_utr", "c.*27"),
        ("5_prime_utr", "c.-8"),
        ("intron", "c.-28-5060"),
        ("5_prime_utr", "c.-34"),
    ]


def test_a_tagged_transcript_outranks_a_longer_one(ensembl, reference, tmp_path):
    text = as_gencode(ensembl).replace("ID=ENST1;", "ID=ENST1;tag=basic,MANE_Select;")
    assert named(text, reference, tmp_path)[7579472, "G", "C"].protein == "p.P40R"


def test_refseq_names_the_chromosomes_of_other_species(ensembl, reference, tmp_path):
    found = named(as_refseq(ensembl).replace("NC_000017.10", "NC_000083.7"), reference, tmp_path)
    assert found[7577538, "C", "T"].protein == "p.R248Q"


def test_exons_that_spell_no_protein_name_none(ensembl, reference, tmp_path):
    shifted = re.sub(r"\t(757\d{4})", lambda number: f"\t{int(number[1]) + 7}", ensembl)
    assert named(shifted, reference, tmp_path)[7577538, "C", "T"].protein == "p.?"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace("Parent=", "Other="), "no CDS lines"),
        (lambda text: "17\t1\t20\n", "no CDS lines|not GFF3"),
        (lambda text: text.replace("7572927", "7.57e6"), "not GFF3"),
        (lambda text: text.replace("17\t", "scaffold_1\t"), "scaffold_1"),
        (lambda text: as_refseq(text).replace("81195210", "83257441"), "wrong genome build"),
    ],
)
def test_a_file_that_cannot_name_anything_is_refused(ensembl, reference, tmp_path, change, message):
    with pytest.raises(DataError, match=message):
        named(change(ensembl), reference, tmp_path)


def typed(text, shared, reference, folder):
    (folder / "hotspots.txt").write_text(text)
    return read_variants(folder / "hotspots.txt", reference, shared / "data/tp53.gff3")


@pytest.mark.parametrize(
    ("text", "alleles"),
    [
        ("TP53 R248Q", [(7577538, "C", "T")]),
        ("Hotspots\ntp53:p.(Arg248Gln)  # common\n", [(7577538, "C", "T")]),
        ("Gene,Note,Protein change\nTP53,exon 7,p.R248Q\n", [(7577538, "C", "T")]),
        ("ENST00000269305:c.743G>A (p.R248Q)", [(7577538, "C", "T")]),
        ("TP53\tR248Q, R213X", [(7577538, "C", "T"), (7578212, "G", "A")]),
        ("TP53_R248Q/W\nTP53-R213*", [(7577538, "C", "T"), (7577539, "G", "A"), (7578212, "G", "A")]),
        ("Gene,Variant,Note\nTP53,R248Q,common in colon\n", [(7577538, "C", "T")]),
        ("TP53 R249S", [(7577534, "C", "A"), (7577534, "C", "G")]),
        ("TP53 R248*", [(7577537, "CCG", "TCA"), (7577538, "CG", "TA")]),
        (
            "TP53 R248",
            [(7577538, "C", "A"), (7577538, "C", "G"), (7577538, "C", "T"), (7577539, "G", "A"), (7577539, "G", "C")],
        ),
        ("TP53 I255del", [(7577514, "GTGA", "G")]),
        ("TP53 I254del", [(7577514, "GTGA", "G")]),
        ("TP53 I255_T256insI", [(7577514, "G", "GTGA")]),
        ("TP53 c.216dupC", [(7579470, "C", "CG")]),
        ("TP53 c.375+1G>A", [(7579311, "C", "T")]),
    ],
)
def test_hotspots_as_people_type_them(shared, reference, tmp_path, text, alleles):
    found = typed(text, shared, reference, tmp_path)
    assert list(found.variants[["pos", "ref", "alt"]].itertuples(index=False, name=None)) == alleles
    assert found.untested.empty


def test_a_name_that_many_changes_share_is_untested(shared, reference, tmp_path):
    found = typed("TP53 V73fs\nTP53 R248Q\n", shared, reference, tmp_path)
    assert found.variants["name"].tolist() == ["TP53 R248Q"]
    assert found.untested[["pos", "name"]].to_numpy().tolist() == [[7579470, "TP53 V73fs"]]
    with pytest.raises(DataError, match="give `annotation`"):
        read_variants(tmp_path / "hotspots.txt", reference)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("TP53 G248Q", "has R at residue 248, not G"),
        ("TP53 R999Q", "has nothing at residue 999"),
        ("TP53 c.743C>A", "has G there, not C"),
        ("TP53 c.743+1G>A", "no such position"),
        ("KRAS G12D", "no coding gene KRAS"),
        ("TP53 R248Q or W", "Expected a gene and a change"),
        ("TP53", "Expected a gene and a change"),
    ],
)
def test_a_wrong_hotspot_is_never_dropped(shared, reference, tmp_path, line, cause):
    with pytest.raises(DataError, match=f"line 2.*{cause}"):
        typed(f"TP53 R175H\n{line}\n", shared, reference, tmp_path)


def test_snvs_on_the_same_reads_are_one_codon(shared, reference, tmp_path):
    """CGG is R248. On the gene's strand one change gives TGG (W), the other CAG (Q), and the two TAG: a stop."""
    start, first, second = 7577499, {7577538: "T"}, {7577539: "A"}
    carried = {"cis": [first | second], "trans": [first, second], **{f"wild{index}": [] for index in range(4)}}
    header = pysam.AlignmentHeader.from_dict(
        {"HD": {"SO": "coordinate"}, "SQ": [{"SN": "17", "LN": reference.lengths["17"]}]}
    )
    wild = reference.fetch("17", start - 1, start + 79).decode()
    for sample, haplotypes in carried.items():
        with pysam.AlignmentFile(tmp_path / f"{sample}.bam", "wb", header=header) as file:
            for number in range(300):
                changes = haplotypes[number // 60] if number // 60 < len(haplotypes) else {}
                bases = "".join(changes.get(start + offset, base) for offset, base in enumerate(wild))
                line = f"r{number}\t{number % 2 * 16}\t17\t{start}\t60\t80M\t*\t0\t0\t{bases}\t*"
                file.write(pysam.AlignedSegment.fromstring(line, header))
    (tmp_path / "known.csv").write_text("chrom,pos,ref,alt\n17,7577538,CG,TA\n")
    keys = {"samples": tmp_path, "reference": reference.source, "annotation": shared / "data/tp53.gff3"}
    out = run(tmp_path / "out", **keys, calling={"known_variants": tmp_path / "known.csv"})
    assert table(out, "calls")[["sample", "pos", "linked", "protein"]].to_numpy().tolist() == [
        ["trans", 7577538, "", "p.R248Q"],
        ["cis", 7577538, "7577538:CG>TA", "p.R248*"],
        ["trans", 7577539, "", "p.R248W"],
    ]
    known = table(out, "known").query("status == 'detected'")
    assert known[["sample", "alt_count", "protein"]].to_numpy().tolist() == [["cis", 60, "p.R248*"]]
    named = {(record.ref, *record.alts): record.info["PROTEIN"] for record in records(out)}
    assert named == {("C", "T"): ("p.R248Q",), ("CG", "TA"): ("p.R248*",), ("G", "A"): ("p.R248W",)}
