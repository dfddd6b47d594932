"""Names against a slow twin that translates the whole coding sequence, and against `bcftools csq`."""

import itertools
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from lowvaf.genes.transcripts import Transcript
from lowvaf.genes.typed import changes_named
from lowvaf.inputs.genes import read_genes
from lowvaf.inputs.reference import open_reference
from lowvaf.outputs.names import name_changes
from tests.inputs.building import write, write_fasta

CODONS = (
    "A GC. C TG[TC] D GA[TC] E GA[AG] F TT[TC] G GG. H CA[TC] I AT[TCA] K AA[AG] L CT.|TT[AG] M ATG N AA[TC] P CC. "
    "Q CA[AG] R CG.|AG[AG] S TC.|AG[TC] T AC. V GT. W TGG Y TA[TC] * TA[AG]|TGA"
)
CODE = {
    codon: residue
    for codon in map("".join, itertools.product("ACGT", repeat=3))
    for residue, pattern in re.findall(r"(.) (\S+) ?", CODONS)
    if re.fullmatch(pattern, codon)
}
EXONS = [(400, 560), (660, 1061), (1161, 1500)]
CDS_START, CDS_END = 450, 1250


def other_strand(bases):
    return bases[::-1].translate(str.maketrans("ACGT", "TGCA"))


def made_up_gene(random):
    """Of few codons, so that repeats of bases and of residues are common."""
    genome = random.choice(list("ACGT"), 1900)
    coding = [at for start, end in EXONS for at in range(start, end) if CDS_START <= at < CDS_END]
    codons = random.choice(["AAA", "AAG", "CTA", "CTG", "GCT", "GAT", "TGG", "TAC"], len(coding) // 3 - 2)
    genome[coding] = list("ATG" + "".join(codons) + "TAA")
    for (_, start), (end, _) in itertools.pairwise(EXONS):
        genome[[start, start + 1, end - 2, end - 1]] = list("GTAG")
    return "".join(genome)


def random_changes(random, genome, count):
    """Rows of start, end and the inserted bases, all over the gene and often at its first and last codons."""
    for _ in range(count):
        start = int(
            random.choice([random.integers(410, 1400), CDS_START, CDS_END - 4], p=[0.8, 0.1, 0.1])
            + random.integers(-4, 4)
        )
        size, new = (int(random.choice([1, 1, 2, 3, 3, 4, 6, 9, 21])) for _ in range(2))
        bases, long = "".join(random.choice(list("ACGT"), new)), int(random.integers(1, 101) * random.choice([1, 3]))
        yield [
            (start, start + size, bases),
            (start, start + new, bases),
            (start, start + size, ""),
            (start, start, bases),
            (start, start, genome[start : start + size]),
            (start, start, genome[start : start + long]),
        ][random.integers(6)]


def protein_of(rna):
    return "".join("".join(CODE[rna[at : at + 3]] for at in range(0, len(rna) - 2, 3)).partition("*")[:2])


def slow_protein_name(genome, start, end, inserted):
    """Of a change within an exon and after the start codon."""
    rna = "".join(genome[max(a, CDS_START) : b] for a, b in EXONS)
    pieces = [
        genome[max(a, CDS_START) : start] + inserted + genome[end:b] if a < start < b else genome[max(a, CDS_START) : b]
        for a, b in EXONS
    ]
    changed, growth = "".join(pieces), len(inserted) - (end - start)
    old, new = protein_of(rna), protein_of(changed)
    if old == new:
        return "="
    at = next(at for at in itertools.count() if old[at : at + 1] != new[at : at + 1])

    def residues(first, last):
        return "_".join(f"{old[index]}{index + 1}" for index in sorted({first, last}))

    in_full = "".join(CODE[changed[at : at + 3]] for at in range(0, 3 * len(old) + growth - 2, 3))
    if growth % 3 or not in_full.endswith("*"):
        tail = len(new) - at if new.endswith("*") else None
        if old[at] == "*":
            return f"p.*{at + 1}{new[at]}ext*{tail - 1 if tail else '?'}"
        if new[at] == "*":
            return f"p.{residues(at, at)}*"
        return (
            f"p.{residues(at, at)}{new[at]}fs*{tail or '?'}"
            if growth % 3
            else f"p.{residues(at, len(old) - 1)}delins{new[at:]}"
        )
    lost, gained = old[at:], in_full[at:]
    while lost and gained and lost[-1] == gained[-1]:
        lost, gained = lost[:-1], gained[:-1]
    gained = "".join(gained.partition("*")[:2])
    if gained == "*" or len(lost) == len(gained) == 1:
        return f"p.{residues(at, at)}{gained}"
    if lost:
        return f"p.{residues(at, at + len(lost) - 1)}del" + f"ins{gained}" * bool(gained)
    return (
        f"p.{residues(at - len(gained), at - 1)}dup"
        if old[:at].endswith(gained)
        else f"p.{residues(at - 1, at)}ins{gained}"
    )


def slow_coding_name(genome, changed):
    """From the two whole genomes."""
    exonic = [at for start, end in EXONS for at in range(start, end)]

    def label(at):
        nearest = min([*exonic, *range(EXONS[-1][1], len(genome))], key=lambda other: abs(other - at))
        number = sum(other < nearest for other in exonic) + max(nearest - EXONS[-1][1], 0) - exonic.index(CDS_START)
        after = number - (exonic.index(CDS_END) - exonic.index(CDS_START))
        return (f"*{after + 1}" if after >= 0 else str(number + (number >= 0))) + f"{at - nearest:+}" * (at != nearest)

    def span(first, last):
        return "c." + "_".join(map(label, sorted({first, last})))

    at = next(at for at in itertools.count() if genome[at : at + 1] != changed[at : at + 1])
    kept = next(
        n for n in itertools.count() if n == min(len(genome), len(changed)) - at or genome[-1 - n] != changed[-1 - n]
    )
    lost, gained = genome[at : len(genome) - kept], changed[at : len(changed) - kept]
    if not lost:
        return (
            f"{span(at - len(gained), at - 1)}dup" if genome[:at].endswith(gained) else f"{span(at - 1, at)}ins{gained}"
        )
    where = span(at, at + len(lost) - 1)
    if len(lost) == len(gained) == 1:
        return f"{where}{lost}>{gained}"
    return f"{where}inv" if gained == other_strand(lost) else f"{where}del" + f"ins{gained}" * bool(gained)


def on_strand(genome, strand, folder):
    """The reference and the genes, with the gene on a strand."""
    lines = []
    for kind, (start, end) in itertools.product(("exon", "CDS"), EXONS):
        start, end = (max(start, CDS_START), min(end, CDS_END)) if kind == "CDS" else (start, end)
        start, end = (start, end) if strand == "+" else (len(genome) - end, len(genome) - start)
        lines.append(f"1\t.\t{kind}\t{start + 1}\t{end}\t.\t{strand}\t0\tParent=t\n")
    fasta = write_fasta(folder / "genome.fa", {"1": genome if strand == "+" else other_strand(genome)})
    reference = open_reference(fasta, folder)
    return reference, read_genes(write(folder / "genes.gff3", "".join(lines)), reference.lengths)


def as_vcf(genome, strand, start, end, inserted):
    if strand == "-":
        genome, start, end, inserted = (
            other_strand(genome),
            len(genome) - end,
            len(genome) - start,
            other_strand(inserted),
        )
    return "1", start, genome[start - 1 : end], genome[start - 1] + inserted


def names_for(genome, strand, changes, folder):
    reference, genes = on_strand(genome, strand, folder)
    alleles = pd.DataFrame(
        [as_vcf(genome, strand, *change) for change in changes], columns=["chrom", "pos", "ref", "alt"]
    )
    return alleles.merge(name_changes(alleles, genes, reference), how="left")


@pytest.mark.parametrize("strand", "+-")
def test_names_equal_the_slow_twins(tmp_path, strand):
    random = np.random.default_rng(ord(strand))
    genome = made_up_gene(random)
    changes = [(a, b, new) for a, b, new in random_changes(random, genome, 1500) if genome[a:b] != new]
    transcript = Transcript(
        next(on_strand(genome, strand, tmp_path)[1].itertuples()), on_strand(genome, strand, tmp_path)[0].fetch
    )
    kinds = set()
    for (start, end, inserted), row in zip(
        changes, names_for(genome, strand, changes, tmp_path).itertuples(), strict=True
    ):
        changed = genome[:start] + inserted + genome[end:]
        assert row.hgvs_c == slow_coding_name(genome, changed)
        ((first, last, typed),) = changes_named(transcript, row.hgvs_c)[1]
        assert genome[:first] + typed + genome[last:] == changed
        if any(start < a and genome[a : b + 1] in inserted for (_, a), (b, _) in itertools.pairwise(EXONS)):
            assert row.protein in ("p.?", "")  # A whole intron is duplicated.
        elif start >= CDS_START + 3 and any(a < start and end < b for a, b in EXONS):
            # What can be placed before the start codon leaves the protein whole.
            expected = "=" if changed.endswith(genome[CDS_START:]) else slow_protein_name(genome, start, end, inserted)
            assert row.protein == expected or (expected == "=" and row.protein[-1:] in ("=", "")), row
            kinds.update(re.findall(r"delins|del|dup|ins|fs|ext|=|\d\*$", re.sub(r"\d+", "1", expected)))
        elif start >= CDS_START and changed[CDS_START:][:3] != "ATG" and not changed.endswith(genome[CDS_START:]):
            assert (row.protein, row.consequence) == ("p.M1?", "start_lost")
            kinds.add("start")
    assert kinds == {"delins", "del", "dup", "ins", "fs", "ext", "=", "1*", "start"}


@pytest.mark.parametrize("strand", "+-")
def test_changes_across_a_splice_site(tmp_path, strand):
    genome, end = made_up_gene(np.random.default_rng(1)), EXONS[1][1]
    changes = [(end + 12, end + 12, genome[end - 48 : end + 12]), (end - 5, end + 5, "")]
    duplication, deletion = names_for(genome, strand, changes, tmp_path).itertuples()
    assert re.fullmatch(r"c\.\d+_511\+\d+dup", duplication.hgvs_c)
    assert duplication.protein == slow_protein_name(genome, end - 48, end - 48, changes[0][2])
    assert (deletion.consequence, deletion.protein) == ("splice_donor", "p.?")


def test_every_snv_of_tp53_agrees_with_bcftools_csq(shared, reference, tmp_path):
    genes = read_genes(shared / "data/tp53.gff3", reference.lengths)
    bases = {
        at + 1: reference.fetch("17", at, at + 1).decode() for a, b in genes["exons"][0] for at in range(a - 12, b + 12)
    }
    rows = [("17", pos, ref, alt) for pos, ref in bases.items() for alt in "ACGT" if alt != ref]
    ours = name_changes(pd.DataFrame(rows, columns=["chrom", "pos", "ref", "alt"]), genes, reference)
    lines = "".join(f"17\t{row.pos}\t.\t{row.ref}\t{row.alt}\t.\t.\t.\n" for row in ours.itertuples())
    vcf = write(
        tmp_path / "a.vcf",
        "##fileformat=VCFv4.2\n##contig=<ID=17>\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n" + lines,
    )
    # In a process of its own, as csq remembers its last position.
    script = "import sys; from pysam import bcftools; print(bcftools.csq(*sys.argv[1:]))"
    options = ["--local-csq", "-f", reference.path, "-g", shared / "data/tp53.gff3", vcf]
    theirs = re.findall(r"\tBCSQ=(\S+)", subprocess.check_output([sys.executable, "-c", script, *options], text=True))
    assert len(theirs) > 4000
    for row, text in zip(ours.itertuples(), theirs, strict=True):
        terms = {term for effect in text.split(",") for term in effect.split("|")[0].split("&")}
        assert set(row.consequence.split("&")) == terms, (row, text)
        if terms & {"missense", "stop_gained"}:
            assert row.protein == re.search(r"(\d+)([A-Z])>\d+(.)", text).expand(r"p.\2\1\3")
