"""Where UMIs are found, what a family is, and bad input, on reads whose answer can be read off."""

import random

import numpy as np
import pysam
import pytest

from lowvaf import DataError, ParameterError, Run, count_reads
from lowvaf.config.loading import parameters_from
from lowvaf.evidence import READ_KINDS
from lowvaf.molecules.sizes import molecules_at
from lowvaf.report.warnings import of_coverage
from tests.pileup.reads import Genome

SITE, TARGET = 130, "1:131-131"


@pytest.fixture
def genome(tmp_path):
    sequence = "".join(random.Random(5).choices("ACGT", k=1000))
    return Genome(tmp_path, {"1": sequence[:SITE] + "G" + sequence[SITE + 1 :]})


def umis(count, length=12, seed=0):
    generator = random.Random(seed)
    return ["".join(generator.choices("ACGT", k=length)) for _ in range(count)]


def family(genome, name, size, base="G", is_bottom=False, label="{}", **tags):
    """Overlapping pairs that show a base at SITE. `label` makes each one's name."""
    reads = []
    for number in range(size):
        mates = (genome.read(start, "60M", edits={SITE: base}, flag=0x400 * (number > 0)) for start in (100, 120))
        for read in genome.pair(*mates, label.format(f"{name}.{number}{'b' * is_bottom}")):
            read.flag ^= 0xC0 * is_bottom
            read.set_tags(list(tags.items()))
            reads.append(read)
    return reads


def tagged(genome, all_umis, size=3):
    return [read for number, umi in enumerate(all_umis) for read in family(genome, number, size, RX=umi)]


def shown(counts):
    table = counts["bases"][0, 0].to_pandas().stack()
    return table[table > 0].to_dict()


def run_of(genome, reads, **pileup):
    given = {"name": "a", "samples": [genome.bam(reads)], "reference": genome.fasta, "targets": TARGET}
    return Run(parameters_from(given | {"pileup": pileup}), genome.folder / "out", 1)


@pytest.mark.parametrize(
    ("place", "setting", "said"),
    [
        (lambda umi, _: {"RX": umi}, "auto", "the RX tag"),
        (lambda _, number: {"MI": f"{number}/A", "RX": "ACGT"}, "auto", "the MI tag"),
        (lambda _, number: {"XU": number}, "XU", "the XU tag"),
        (lambda umi, _: {"label": f"A01:7:HJ:1:11:{{}}:9:{umi[:6]}+r{umi[6:]}"}, "auto", "the read names"),
        (lambda umi, _: {"label": f"SRR1.{{}}_{umi}"}, "name", "the read names"),
    ],
)
def test_umis_are_found_and_duplicates_belong_to_their_families(genome, place, setting, said):
    reads = [read for n, umi in enumerate(umis(30)) for read in family(genome, n, 1 + n % 3, **place(umi, n))]
    run = run_of(genome, reads, umi=setting)
    assert shown(run.counts()) == {("both", "G"): 10, ("family2_fwd", "G"): 10, ("family3_fwd", "G"): 10}
    row = run.coverage().iloc[0]
    assert (row["umi"], row["molecules"], row["reads"], row["reads_per_molecule"]) == (f"UMIs in {said}", 30, 120, 2)


def test_none_counts_reads_and_a_barcode_is_no_umi(genome):
    counts = genome.count(tagged(genome, umis(30)), targets=TARGET, umi="none", keep_duplicates=True)
    assert shown(counts) == {("both", "G"): 90}
    barcoded = genome.count(family(genome, 0, 90, label="{}:ACGTAC"), targets=TARGET, keep_duplicates=True)
    assert tuple(barcoded["evidence"].to_numpy()) == READ_KINDS


def test_a_duplex_shows_only_what_both_strands_do(genome):
    reads = []
    for number, (umi, bases) in enumerate(zip(umis(4), ["GG", "TT", "TG", "T"], strict=True)):
        for is_bottom, base in enumerate(bases):
            halves = [umi[:6], umi[6:]][:: 1 - 2 * is_bottom]
            reads += family(genome, number, 5 - 4 * is_bottom, base, is_bottom, RX="-".join(halves))
    assert shown(genome.count(reads, targets=TARGET)) == {
        ("duplex", "G"): 1,
        ("duplex", "T"): 1,
        ("family3_fwd", "T"): 1,
    }


def test_consensus_reads_are_not_grouped_again(genome):
    sizes = [{"cD": 1}, {"cD": 2}, {"cD": 300}, {"cD": 5, "aD": 4, "bD": 1}, {"cD": 2, "aD": 0, "bD": 2}]
    reads = [read for n, tags in enumerate(sizes) for read in family(genome, n, 1, RX="ACGT", MI="1", **tags)]
    reads += family(genome, 9, 1, "T", label="Marianas:ACT+GTG:1:100:8:4:1:120:8:4")
    expected = {("both", "G"): 1, ("family2_fwd", "G"): 2, ("family3_fwd", "G"): 1, ("duplex", "G"): 1}
    assert shown(genome.count(reads, targets=TARGET)) == expected | {("duplex", "T"): 1}
    by_dragen = family(genome, 0, 1, RX="ACGT", XV=2, XW=0) + family(genome, 1, 1, RX="ACGT", XV=2, XW=5)
    assert shown(genome.count(by_dragen, targets=TARGET)) == {("family2_fwd", "G"): 1, ("duplex", "G"): 1}


@pytest.mark.parametrize("length", [3, 5, 6, 8])
def test_short_umis_do_not_vote_a_variant_away(genome, length):
    reads = [
        read
        for number, umi in enumerate(umis(2000, length))
        for read in family(genome, number, 3, "T" if number < 200 else "G", RX=umi)
    ]
    run = run_of(genome, reads)
    bases = run.counts()["bases"][0, 0].sum("evidence")
    assert bases.sel(base="T") / bases.sum() == pytest.approx(0.1, abs=0.03 if length == 3 else 0.012)
    assert 300 < bases.sum() < 2000 if length == 3 else bases.sum() == pytest.approx(2000, rel=0.08)
    assert (run.coverage()["crowded_reads"].item() > 0) == (length < 8)


def test_a_kit_with_a_short_list_of_umis_does_not_vote_a_variant_away(genome):
    generator, listed = random.Random(1), umis(24, 8)
    pairs = ["-".join(generator.choices(listed, k=2)) for _ in range(1000)]
    run = run_of(genome, [r for n, umi in enumerate(pairs) for r in family(genome, n, 2, "GT"[n < 100], RX=umi)])
    bases = run.counts()["bases"][0, 0].sum("evidence")
    assert bases.sum() == pytest.approx(1000, rel=0.2)
    assert bases.sel(base="T") / bases.sum() == pytest.approx(0.1, abs=0.02)


def test_an_unmapped_mate_gives_its_half_of_the_umi_and_is_kept_once(genome):
    reads = []
    for number, umi in enumerate(umis(10, 8) * 3):
        mates = genome.read(96, "4S50M", inserted=umi[:4]), genome.read(96, "60S", inserted=umi[4:] + "ACGT" * 14)
        for read, flag in zip(mates, (0x49, 0x85), strict=True):
            read.query_name, read.flag = f"r{number}", flag
            reads.append(read)
        mates[1].cigarstring = None
    run = run_of(genome, reads, umi="4M+T 4M+T")
    assert shown(run.counts()) == {("family3_fwd", "G"): 10}
    assert pysam.view("-c", "-f", "4", str(run.inputs.alignments[0].path)).strip() == "10"


@pytest.mark.parametrize(("setting", "depth"), [("9M31T", 10), ("9M30T+S", 0), ("9M500T", 10)])
def test_a_template_of_a_stated_length_ends_there(genome, setting, depth):
    reads = [genome.read(100, "9S50M", name=f"r{number}", inserted=umi) for number, umi in enumerate(umis(10, 9))]
    counts = genome.count(reads, targets="1:130-131", umi=setting)
    assert counts["bases"][0].sum(["evidence", "base"]).to_numpy().tolist() == [10, depth]


@pytest.mark.parametrize("place", [lambda umi: {"RX": umi}, lambda umi: {"label": f"{{}}:{umi}"}])
def test_umis_are_found_behind_first_reads_that_have_none(genome, place):
    later = [read for number, umi in enumerate(umis(900, 18)) for read in family(genome, number, 2, **place(umi))]
    first = [genome.read(90, "60M", name=f"bare{number}") for number in range(450)]
    assert shown(genome.count(first + later, targets=TARGET)) == {("family2_fwd", "G"): 900}


def test_tags_that_end_like_a_name_hold_no_umis(genome):
    generator, reads = random.Random(1), [genome.read(100, "60M", name=f"r{number}") for number in range(900)]
    for read in reads:
        read.set_tag("NM", 0, "i")
        read.set_tag("OQ", "".join(generator.choices("GFC:", [7, 1, 1, 1], k=55)) + "CCCCC")
    assert shown(genome.count(reads, targets=TARGET)) == {("fwd", "G"): 900}


def test_gsnaps_counts_of_mismatches_are_no_family_sizes(genome):
    reads = family(genome, 0, 2, XV=0, XW=0, XO="CU") + family(genome, 1, 2, "T", XV=0, XW=1, XO="CU")
    assert shown(genome.count(reads, targets=TARGET)) == {("both", "G"): 1, ("both", "T"): 1}


def test_the_several_barcodes_of_one_library_are_no_umis(genome):
    reads = [read for n, code in enumerate(umis(4, 8)) for read in family(genome, n, 30, label=f"{{}}:{code}")]
    assert shown(genome.count(reads, targets=TARGET, keep_duplicates=True)) == {("both", "G"): 120}


def test_umis_of_mixed_lengths_or_with_n(genome):
    reads = tagged(genome, umis(20) + [umi[:9] for umi in umis(20)] + ["A" * 11, "A" * 12])
    reads += family(genome, "n", 1, RX="N" + umis(1)[0][1:]) + family(genome, "nn", 1, RX="NN" + umis(1)[0][2:])
    run = run_of(genome, reads + family(genome, "none", 2))
    assert shown(run.counts()) == {("family3_fwd", "G"): 42}
    assert run.coverage()["dropped_no_umi"].item() == 6


def test_bases_that_are_no_umi_are_warned_of(genome):
    run = run_of(genome, family(genome, 0, 200), umi="8M+T")
    warned = {caution.title: caution.samples for caution in of_coverage(run.coverage())}
    assert warned["Few molecules for the reads"] == {"sample": "200 reads a molecule"}


def test_an_illegible_umi_makes_no_molecule(genome):
    reads = [
        genome.read(92, "8S50M", name=f"r{poor}", inserted=umi, quality=[11] * poor + [37] * (58 - poor))
        for poor, umi in enumerate(umis(6, 8))
    ]
    assert shown(genome.count(reads, targets=TARGET, umi="8M+T")) == {("fwd", "G"): 5}


@pytest.mark.parametrize(("setting", "having"), [("RX", 0), ("auto", 10), ("name", 20), ("70M+T", 0)])
def test_reads_that_mostly_lack_their_umi_are_refused(genome, setting, having):
    reads = tagged(genome, umis(having)) + family(genome, "bare", 60)
    with pytest.raises(DataError, match=r"sample0\.bam was read for UMIs in .* have none that can be used"):
        genome.count(reads, targets=TARGET, umi=setting)


def test_libraries_with_and_without_umis_are_not_mixed_but_an_empty_one_may_join(genome):
    having = tagged(genome, umis(30))
    with pytest.raises(DataError, match=r"with UMIs \(sample0\) and without \(sample1\)"):
        genome.count(having, family(genome, "bare", 60), targets=TARGET)
    blank = family(genome, 0, 90, label="{}:ACGTACGTAA")
    named = [read for n, umi in enumerate(umis(30)) for read in family(genome, n, 2, label=f"{{}}:{umi}")]
    counts = genome.count(named, [], blank, targets=TARGET)
    assert counts["bases"].sum(["position", "evidence", "base"]).to_numpy().tolist() == [30, 0, 1]


@pytest.mark.parametrize("setting", ["8M", "+T", "100T8M", "8M 8M", "8M+T +T +T", "RXX", "8B+T"])
def test_a_setting_that_means_nothing_is_refused(setting):
    with pytest.raises(ParameterError, match=r"pileup\.umi"):
        parameters_from({"name": "a", "counts": "a", "pileup": {"umi": setting}})


def test_primers_are_masked_behind_a_umi_that_has_aligned(genome):
    reads = []
    for number, umi in enumerate(umis(10) * 3):
        start = genome.read(88, "72M", edits=dict(enumerate(umi, 88)))
        reads += genome.pair(start, genome.read(120, "60M"), f"r{number}")
    (primers := genome.folder / "primers.bed").write_text("1\t100\t120\tleft\t0\t+\n1\t160\t180\tright\t0\t-\n")
    counts = genome.count(reads, targets="1:89-180", umi="12M+T", primers=primers)
    depth = counts["bases"][0].sum(["evidence", "base"]).to_numpy()
    assert depth.tolist() == [0] * 32 + [10] * 40 + [0] * 20


def test_molecules_are_found_once_for_each_setting(genome, capsys):
    given = {"name": "a", "samples": [genome.bam(tagged(genome, umis(30)))], "reference": genome.fasta}
    found = []
    for pileup in ({}, {"min_base_quality": 30}, {"min_mapping_quality": 30}):
        parameters = parameters_from(given | {"targets": TARGET, "pileup": pileup})
        assert shown(Run(parameters, genome.folder / "out", 1, progress=True).counts()) == {("family3_fwd", "G"): 30}
        found.append("Finding molecules" in capsys.readouterr().err)
    assert found == [True, False, True]


def test_a_cram_keeps_its_umis(genome):
    bam, cram = genome.bam(tagged(genome, umis(30))), genome.folder / "reads.cram"
    pysam.view("-C", "-T", str(genome.fasta), "-o", str(cram), str(bam), catch_stdout=False)
    assert shown(count_reads([cram], genome.fasta, TARGET, 1)) == {("family3_fwd", "G"): 30}


def test_read_structures_of_fastq_files(genome):
    pytest.importorskip("pybwa")
    insert = genome.contigs["1"][100:180]
    reverse = insert[::-1].translate(str.maketrans("ACGT", "TGCA"))
    for mate, strands in ((1, (insert, reverse)), (2, (reverse, insert))):
        with (genome.folder / f"R{mate}.fastq").open("w") as file:
            for number, umi in enumerate(umis(20, 8)):
                for strand in range(1 + number % 2):
                    read = [umi[:4], umi[4:]][(mate - 1) ^ strand] + "TT" + strands[strand]
                    file.write(f"@r{number}.{strand}\n{read}\n+\n{'I' * len(read)}\n")
    (sheet := genome.folder / "samples.csv").write_text("sample,path,path2\na,R1.fastq,R2.fastq\n")
    assert shown(count_reads(sheet, genome.fasta, TARGET, 1, umi="4M2S+T 4M2S+T")) == {
        ("both", "G"): 10,
        ("duplex", "G"): 10,
    }
    given = {"samples": sheet, "reference": genome.fasta, "targets": TARGET, "pileup": {"umi": "4M2S+T 4M2S+T"}}
    run = Run(parameters_from({"name": "a", **given}), genome.folder / "out", 1)
    assert run.coverage()["umi"].item() == "UMIs in the bases (4M2S+T 4M2S+T)"
    run.publish()
    assert run.inputs.raw_alignments[0].path.exists()  # Or the next run would align them again.
    with pytest.raises(DataError, match="longer than the read"):
        count_reads(sheet, genome.fasta, TARGET, 1, umi="90M+T")


@pytest.mark.parametrize(("setting", "comment"), [("+T 8M", ""), ("+T +M", ""), ("auto", " RX:Z:{}")])
def test_umis_in_a_fastq_file_of_their_own_or_after_the_name(genome, setting, comment):
    pytest.importorskip("pybwa")
    with (genome.folder / "R1.fastq").open("w") as reads, (genome.folder / "I1.fastq").open("w") as index:
        for number, umi in enumerate(umis(20, 8) * 2):
            reads.write(f"@r{number}{comment.format(umi)}\n{genome.contigs['1'][100:180]}\n+\n{'I' * 80}\n")
            index.write(f"@r{number}\n{umi}\n+\n{'I' * 8}\n")
    (sheet := genome.folder / "samples.csv").write_text(
        f"sample,path,path2\na,R1.fastq,{'' if comment else 'I1.fastq'}"
    )
    assert shown(count_reads(sheet, genome.fasta, TARGET, 1, umi=setting)) == {("family2_fwd", "G"): 20}
    sheet.write_text("sample,path\na,R1.fastq")
    with pytest.raises(DataError, match="holds single reads"):
        count_reads(sheet, genome.fasta, TARGET, 1, umi="4M+T 4M+T")


@pytest.mark.parametrize("effort", [0.5, 2])
def test_the_molecules_that_other_depths_would_find(effort):
    sizes = np.bincount(np.random.default_rng(0).poisson(0.8, 100_000))
    sizes[0] = 0
    assert molecules_at(sizes, effort) == pytest.approx(100_000 * -np.expm1(-0.8 * effort), rel=0.01)
