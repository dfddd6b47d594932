"""The rules of realignment, on reads made by hand."""

import random

import numpy as np
import pandas as pd
import pytest
from pysam import bcftools

from lowvaf import Run
from lowvaf.config.loading import parameters_from
from lowvaf.config.parameters import PileupOptions
from lowvaf.counts import alleles_of, without_pieces
from lowvaf.haplotypes.hints import COMPLEX, SHORT_INDEL, Hint, Thinning, Window, windows_by_sample
from lowvaf.inputs.alignments import prepare_alignment, read_header
from lowvaf.inputs.alleles import Stretch
from lowvaf.inputs.reference import open_reference
from lowvaf.pileup.reader import HeldRecords, open_reader
from tests.pileup.reads import Genome, awkward_reads, repetitive_sequence

SEQUENCE = "".join(random.Random(5).choices("ACGT", k=1200))
OTHER = dict(zip("ACGT", "CATG", strict=True))


@pytest.fixture
def genome(tmp_path):
    return Genome(tmp_path, {"1": SEQUENCE})


def spelling(start, end, new):
    return Stretch(0, SEQUENCE.encode()).allele(start, end, new.encode())[:3]


def counted(counts, sample=0):
    """Each allele but SNVs with its count and depth."""
    counts = without_pieces(counts)
    numbers = zip(
        *(counts[name][sample].sum("evidence").to_numpy() for name in ("allele_count", "allele_depth")), strict=True
    )
    return dict(zip(map(tuple, alleles_of(counts)[["pos", "ref", "alt"]].to_numpy()), numbers, strict=True))


def changed(*positions):
    return {position: OTHER[SEQUENCE[position]] for position in positions}


def amplicon(genome, count, forward="100M", reverse=(680, "100M"), **first):
    """Pairs of one amplicon from 500 to 780, whose mates do not meet."""
    return [
        read
        for number in range(count)
        for read in genome.pair(genome.read(500, forward, **first), genome.read(*reverse), f"{forward}{number}")
    ]


def known_of(genome, samples, *alleles, out="out", **keys):
    (path := genome.folder / "known.csv").write_text(
        "chrom,pos,ref,alt\n" + "".join("1,{},{},{}\n".format(*one) for one in alleles)
    )
    if samples:
        keys |= {"samples": [genome.bam(reads, f"{out}{number}") for number, reads in enumerate(samples)]}
        keys |= {"reference": genome.fasta, "targets": "1:521-760"}
    run = Run(parameters_from({"name": "x", "calling": {"known_variants": path}} | keys), genome.folder / out, 1)
    known = run.table("known")
    run.publish()
    return known


def test_alleles_are_spelt_as_bcftools_spells_them(tmp_path):
    generator = random.Random(1)
    genome = Genome(tmp_path, {"1": (sequence := repetitive_sequence(generator, 900))})
    given = []
    for start in sorted(generator.choices(range(1, 850), k=400)):
        ref = sequence[start : start + generator.randint(1, 12)]
        alt = generator.choice([ref[: generator.randint(1, 6)], ref + ref[1:], "A" + ref[3:], ref[0] + "TT" + ref[1:]])
        given += [(start, ref, alt)] * (ref != alt)
    lines = "".join(f"1\t{start + 1}\t{row}\t{ref}\t{alt}\t.\t.\t.\n" for row, (start, ref, alt) in enumerate(given))
    header = "##fileformat=VCFv4.2\n##contig=<ID=1>\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
    (path := tmp_path / "given.vcf").write_text(header + lines)
    rows = [
        line.split("\t") for line in bcftools.norm("-f", str(genome.fasta), str(path)).splitlines() if line[0] != "#"
    ]
    assert len(rows) > 300
    for _, pos, row, ref, alt, *_ in rows:
        start, old, new = given[int(row)]
        assert Stretch(0, sequence.encode()).allele(start, start + len(old), new.encode())[:3] == (int(pos), ref, alt)


def test_pieces_leave_the_sites_and_stay_in_the_pileup(genome):
    reads = [genome.read(500, "100M", edits=changed(550, 552))] * 30 + [
        genome.read(500, "100M", edits=changed(550))
    ] * 20
    counts = genome.count(
        [*reads, *[genome.read(500, "100M")] * 50, *[genome.read(451, "100M")] * 9], targets="1:501-600"
    )
    assert counted(counts) == {
        (551, SEQUENCE[550:553], OTHER[SEQUENCE[550]] + SEQUENCE[551] + OTHER[SEQUENCE[552]]): (30, 100)
    }
    raw, sites = (one["bases"][0, 50].sum("evidence") for one in (counts, without_pieces(counts)))
    assert (raw.sel(base=OTHER[SEQUENCE[550]]), sites.sel(base=OTHER[SEQUENCE[550]]), sites.sum()) == (50, 20, 109)


def test_the_bases_of_a_longer_change_are_not_a_librarys_errors(genome):
    reads = [genome.read(500, "100M", edits=changed(550, 551))] * 30 + [genome.read(500, "100M")] * 70
    keys = {"name": "x", "samples": [genome.bam(reads, "a")], "reference": genome.fasta, "targets": "1:521-580"}
    run = Run(parameters_from(keys), genome.folder / "out", 1)
    assert run.table("sample_qc")[["calls", "error_rate"]].to_numpy().tolist() == [[1, 0]]


def test_snvs_three_bases_apart_are_two_events(genome):
    assert not counted(genome.count([genome.read(500, "100M", edits=changed(550, 553))] * 30))


@pytest.mark.parametrize("region_size", [256, 1024])
def test_snvs_are_joined_by_the_rarer_one_even_across_regions(genome, monkeypatch, region_size):
    monkeypatch.setattr("lowvaf.pileup.panel.REGION_SIZE", region_size)
    both, first, second = (genome.read(500, "100M", edits=changed(*at)) for at in ((555, 556), (555,), (556,)))
    reads = [*[both] * 8, *[first] * 100, *[genome.read(500, "100M")] * 900]
    assert len(counted(genome.count(reads + [second] * 2, targets="1:301-600"))) == 1
    assert not counted(genome.count(reads + [second] * 8, targets="1:301-600"))


@pytest.mark.parametrize("positions", [(549, 550), (548, 550), (548, 549, 550), (599, 600)])
def test_a_substitution_across_the_edge_of_a_target_is_whole(genome, positions):
    reads = [genome.read(520, "100M", edits=changed(*positions))] * 30 + [genome.read(520, "100M")] * 70
    counts = genome.count(reads, targets="1:551-600")
    start, end = positions[0], positions[-1] + 1
    new = "".join(changed(*positions).get(at, SEQUENCE[at]) for at in range(start, end))
    assert counted(counts) == {spelling(start, end, new): (30, 100)}
    assert without_pieces(counts)["bases"].sel(base=list("ACGT")).sum("evidence").astype(bool).sum() == 50


def test_errors_beside_an_inherited_snv_make_no_haplotype(genome):
    both, inherited = (genome.read(500, "100M", edits=changed(*positions)) for positions in ((550, 551), (550,)))
    counts = genome.count([both] * 50, [both] * 4 + [inherited] * 2000, targets="1:501-600")
    assert [list(counted(counts, sample).values()) for sample in (0, 1)] == [[(50, 50)], [(0, 2004)]]


def test_a_faint_snv_beside_an_inherited_deletion_stays_an_snv(genome):
    inherited, both = (genome.read(500, "50M3D50M", edits=edits) for edits in ({}, changed(557)))
    counts = genome.count([both] * 12 + [inherited] * 88 + [genome.read(500, "103M")] * 100)
    assert counted(counts) == {spelling(550, 553, ""): (100, 200)}
    assert without_pieces(counts)["bases"][0, 57].sel(base=changed(557)[557]).sum() == 12


def test_a_substitution_leaves_no_piece_on_reads_with_a_gap_elsewhere(genome):
    at = next(at for at in range(610, 640) if SEQUENCE[at] == SEQUENCE[at - 30])
    reads = [genome.read(500, "50M30D70M", edits=changed(at, at + 1))] * 30 + [genome.read(500, "150M")] * 70
    counts = genome.count(reads, targets="1:521-640")
    assert sorted(count for count, _ in counted(counts).values()) == [30, 30]
    assert without_pieces(counts)["bases"].sel(base=list("ACGT")).sum("evidence").astype(bool).sum() == 120


def test_reads_forced_through_a_repeat_beside_a_duplication_spell_no_second_allele(tmp_path):
    # The segment from 600 to 750 ends as the bases before it do, but for these.
    edits = changed(555, 556, 592)
    sequence = SEQUENCE[:690] + "".join(edits.get(at, SEQUENCE[at]) for at in range(540, 600))
    genome = Genome(tmp_path, {"1": sequence + SEQUENCE[750:]})
    clipped = genome.read(650, "100M40S", inserted=sequence[600:640])
    forced = genome.read(545, "120M", flag=16, edits=edits)
    plain = [genome.read(start, "140M", flag=flag) for start in (520, 650) for flag in (0, 16)]
    found = counted(genome.count([clipped, forced] * 20 + plain * 40, targets="1:521-800"))
    assert [(len(alt) - len(ref), count) for (_, ref, alt), (count, _) in found.items() if count] == [(150, 40)]


def test_an_error_in_an_inserted_base_makes_no_second_insertion(genome):
    right, wrong = (genome.read(500, "50M3I50M", inserted=bases) for bases in ("GAT", "GCT"))
    counts = genome.count([right] * 300 + [wrong] * 3 + [genome.read(500, "100M")] * 700)
    assert {count for count, _ in counted(counts).values()} == {303, 0}


def test_a_clipped_duplication_is_counted_in_the_reads_that_could_show_it(genome):
    carriers = amplicon(genome, 30, "70M30S", inserted=SEQUENCE[530:560])
    counts = genome.count(carriers + amplicon(genome, 70) + amplicon(genome, 40, "60M"), targets="1:521-760")
    assert counted(counts) == {spelling(570, 570, SEQUENCE[530:570]): (30, 100)}


def mates(genome, count, forward, reverse):
    """Pairs from each mate's start, CIGAR and clipped bases."""
    reads = [[genome.read(*mate[:2], inserted=mate[2]) for mate in (forward, reverse)] for _ in range(count)]
    return [read for number, pair in enumerate(reads) for read in genome.pair(*pair, f"carrier{number}")]


def unclipped(start, cigar, _):
    """A read of the reference from the same right primer."""
    return start - int(cigar.rpartition("S")[0] or 0), "100M"


NEW = "GTCCATAGCTTGACGGATCAATGCCTAGGTACCGTTAGAC"


@pytest.mark.parametrize(
    ("forward", "reverse", "allele"),
    [
        ((500, "91M9S", SEQUENCE[540:]), (680, "100M", ""), (591, 591, SEQUENCE[540:591])),
        ((500, "86M14S", NEW[:3] + SEQUENCE[530:]), (680, "100M", ""), (586, 586, NEW[:3] + SEQUENCE[530:586])),
        ((500, "75M25S", NEW), (575, "25S75M", NEW[15:]), (575, 575, NEW)),
        ((500, "94M6S", SEQUENCE[570:]), (570, "5S95M", SEQUENCE[589:]), (594, 594, SEQUENCE[570:594])),
    ],
    ids=["short_tail", "filler", "mates_meet", "both_sides"],
)
def test_the_few_bases_that_an_amplicon_reads_past_a_junction_spell_it(genome, forward, reverse, allele):
    reads = mates(genome, 30, forward, reverse) + amplicon(genome, 70, reverse=unclipped(*reverse))
    ((found, (count, depth)),) = counted(genome.count(reads, targets="1:521-660")).items()
    assert (found, count, depth) == (spelling(*allele), 30, pytest.approx(100, abs=5))


@pytest.mark.parametrize(
    ("reverse", "seen"),
    [((680, "100M", ""), NEW[:20] + "N" * 10), ((580, "15S85M", NEW[25:]), NEW[:20] + "N" * 10 + NEW[25:])],
)
def test_an_insertion_that_no_read_crosses_is_reported_as_unresolved(genome, reverse, seen):
    plain = amplicon(genome, 270, reverse=unclipped(*reverse))
    samples = [
        genome.bam(reads, f"s{len(reads)}")
        for reads in (plain + mates(genome, 30, (500, "80M20S", NEW), reverse), plain)
    ]
    keys = {"name": "x", "samples": samples, "reference": genome.fasta, "targets": "1:521-660"}
    run = Run(parameters_from(keys), genome.folder / "out", 1)
    ((*allele, vaf, failed),) = run.table("candidates")[["pos", "ref", "alt", "vaf", "filter"]].to_numpy()
    assert "Insertions that no read crosses: 1." in run.summary()
    assert (tuple(allele), vaf, failed) == (spelling(580, 580, seen), pytest.approx(0.1, abs=0.01), "unresolved")


def with_unmapped(genome, count, bases, is_reverse):
    """Pairs of the amplicon from 500 to 780, of which one read has these bases and is stored beside its mate."""
    pairs = amplicon(genome, count, "100=")
    for lost, mate in zip(pairs[is_reverse::2], pairs[1 - is_reverse :: 2], strict=True):
        lost.flag, mate.flag, lost.cigarstring, lost.query_sequence = lost.flag | 4, mate.flag | 8, None, bases
        lost.reference_start = mate.next_reference_start = mate.reference_start
        lost.template_length = mate.template_length = 0
    return pairs


@pytest.mark.parametrize(
    ("bases", "is_reverse", "allele"),
    [
        (SEQUENCE[500:525] + NEW + SEQUENCE[900:935][::-1], False, (525, 525, NEW[:30] + "N" * 10)),
        ("TTGACCAG" + SEQUENCE[500:525] + NEW, False, (525, 525, NEW[:30] + "N" * 10)),
        (NEW + SEQUENCE[755:780], True, (755, 755, "N" * 10 + NEW[10:])),
        (SEQUENCE[735:755] + NEW + SEQUENCE[755:780], True, (755, 755, NEW)),
        (SEQUENCE[500:525] + "G" * 75, False, None),
        (SEQUENCE[500:525] + SEQUENCE[500:525][::-1].translate(str.maketrans("ACGT", "TGCA")), False, None),
        (NEW * 2, False, None),
    ],
    ids=["forward", "after_a_umi", "reverse", "crossed", "no_signal", "fold_back", "foreign"],
)
def test_an_insertion_beside_a_primer_is_found_in_the_unmapped_reads(genome, bases, is_reverse, allele):
    reads = with_unmapped(genome, 30, bases, is_reverse) + amplicon(genome, 270)
    counts = genome.count(reads, amplicon(genome, 50), targets="1:521-760")
    for sample, expected in enumerate([(30, 300), (0, 50)]):
        assert counted(counts, sample) == ({spelling(*allele): expected} if allele else {})


def test_a_few_reads_clipped_by_their_errors_are_no_other_side_of_an_insertion(genome):
    reads = mates(genome, 40, (500, "80M20S", NEW), (680, "100M", "")) + amplicon(genome, 60)
    reads += [genome.read(586, "7S93M", flag=16, inserted="GATTACA")] * 2
    assert list(counted(genome.count(reads, targets="1:521-660"))) == [spelling(580, 580, NEW[:20] + "N" * 10)]


def test_a_known_insertion_beside_a_primer_is_detected_and_never_ruled_out(genome):
    carriers = with_unmapped(genome, 9, SEQUENCE[500:525] + NEW + NEW[::-1], False)
    samples = [carriers + amplicon(genome, 291), amplicon(genome, 300)]
    true, other = (spelling(525, 525, NEW + rest) for rest in (NEW[::-1], NEW))
    known = known_of(genome, samples, true, other).set_index("alt")[["status", "alt_count", "depth"]]
    assert known.loc[true[2]].to_numpy().tolist() == [["detected", 9, 300], ["no_coverage", 0, 0]]
    assert set(known.loc[other[2], "status"]) == {"no_coverage"}


def test_a_clip_that_no_mate_lies_beyond_is_no_insertion(genome):
    assert not counted(genome.count([genome.read(500, "80M20S", inserted=NEW)] * 30 + [genome.read(500, "100M")] * 70))


def test_a_fold_back_is_no_insertion(genome):
    folded = SEQUENCE[540:560][::-1].translate(str.maketrans("ACGT", "TGCA"))
    assert not counted(
        genome.count(mates(genome, 30, (500, "80M20S", folded), (680, "100M", "")) + amplicon(genome, 70))
    )


def test_a_known_deletion_that_takes_a_primers_site_is_not_ruled_out(genome):
    known = known_of(genome, [amplicon(genome, 300)] * 2, spelling(560, 700, ""), spelling(560, 800, ""))
    assert known.drop_duplicates("ref")["status"].tolist() == ["not_detected", "no_coverage"]


@pytest.mark.parametrize("part", [16, 50])
def test_a_deep_locus_gives_the_same_counts_in_parts(genome, monkeypatch, part):
    reads = amplicon(genome, 30, "70M30S", inserted=SEQUENCE[530:560]) + amplicon(genome, 200)
    reads += [genome.read(510, "100M", edits=changed(*at)) for at in [(550, 551), *[(550,)] * 40] * 9]
    whole = counted(genome.count(reads, targets="1:521-760"))
    monkeypatch.setattr("lowvaf.pileup.streams.PART", part)
    assert sorted(count for count, _ in whole.values()) == [9, 30]
    assert counted(genome.count(reads, targets="1:521-760")) == whole


def test_faint_alleles_are_found_in_a_window_that_is_searched_in_part(genome, monkeypatch):
    monkeypatch.setattr("lowvaf.haplotypes.hints.SEARCHED_DEPTH", 10)
    reads = amplicon(genome, 3, "70M30S", inserted=SEQUENCE[530:560]) + amplicon(genome, 4, "50M12D50M")
    reads += amplicon(genome, 5, "100=", edits=changed(520, 521)) + amplicon(genome, 500)
    assert sorted(count for count, _ in counted(genome.count(reads, targets="1:511-760")).values()) == [3, 4, 5]


def test_the_reads_that_are_searched_do_not_depend_on_the_batches(genome, monkeypatch):
    monkeypatch.setattr("lowvaf.haplotypes.hints.MOST_READS", 100)
    monkeypatch.setattr("lowvaf.haplotypes.hints.SEARCHED_DEPTH", 50)
    bam = genome.bam(amplicon(genome, 100, "50M12D50M") + amplicon(genome, 400))
    alignment = prepare_alignment(read_header(bam), open_reference(genome.fasta, genome.folder), genome.folder)
    with open_reader(alignment, PileupOptions()) as reader:
        held = HeldRecords()
        for batch in reader.batches("1", np.array([500]), np.array([600])):
            held.add(*batch)
    (data, listed), weights = held.batch(), []
    for batches in (1, 7):
        thinning = Thinning(Window("1", 510, 600, [Hint("a", "1", 549, 561, COMPLEX, -12, 10, 20)]))
        for part in np.array_split(listed, batches):
            thinning(data, part)
        weights.append(thinning.weights.tolist())
    assert weights[0] == weights[1]
    assert len(weights[0]) < 300
    assert sum(weights[0]) == pytest.approx(500, rel=0.2)


def test_a_faint_indel_that_one_mate_has_clipped_is_counted_on_both_strands(genome):
    carriers = mates(
        genome, 10, (500, "83M1I16M", new := OTHER[SEQUENCE[582]]), (583, "3S97M", SEQUENCE[581:583] + new)
    )
    counts = genome.count(carriers + amplicon(genome, 990, reverse=(580, "100M")), targets="1:521-660")
    assert counts["allele_count"].sel(evidence="both").sum() == 10


def test_indels_are_searched_only_where_they_stand_above_the_errors():
    def hint(sample, start, fragments):
        return Hint(sample, "1", start, start + 2, SHORT_INDEL, -1, fragments, 1000)

    errors = [hint("a", start, 5 + start % 7) for start in range(0, 9000, 100)]
    usual = [hint(sample, start, 300 if start > 9500 else 60) for sample in "abcd" for start in (9500, 9700)]
    windows = windows_by_sample(pd.DataFrame([*errors, *usual, hint("a", 9300, 60)]), 4, 10_000)
    assert [window.hints[0].start for window in windows["a"]] == [9300, 9700]


def test_a_mates_unreadable_end_does_not_dispute_a_deletion(genome):
    carriers = amplicon(genome, 30, "100=", (560, "35M9D56M"), quality=[30] * 95 + [2] * 5)
    reads = carriers + amplicon(genome, 70, "100M", (560, "100M"))
    assert counted(genome.count(reads, targets="1:521-640")) == {spelling(595, 604, ""): (30, 100)}


def test_a_clip_is_an_adapter_only_at_the_end_of_its_read(genome):
    def pairs(forward, reverse):
        mates = [
            (genome.read(500, forward, inserted=SEQUENCE[660:]), genome.read(530, reverse, inserted=SEQUENCE[660:]))
            for _ in range(9)
        ]
        return [read for number, pair in enumerate(mates) for read in genome.pair(*pair, str(number))]

    assert not counted(genome.count(pairs("100M30S", "70M")))
    assert list(counted(genome.count(pairs("100M", "70M30S")))) == [spelling(600, 660, "")]


def test_primer_dimers_and_concatemers_are_no_allele(genome):
    plain = [genome.read(500, "150M")] * 100
    dimers = [genome.read(500, "26M99D25M")] * 20
    concatemers = [genome.read(590, "60M40S", inserted=SEQUENCE[580:620])] * 20
    counts = genome.count(plain + dimers, plain + concatemers, targets="1:521-630")
    assert {count for sample in (0, 1) for count, _ in counted(counts, sample).values()} == {0}


def test_a_duplication_in_most_fragments_whose_first_copy_is_clipped_is_no_concatemer(genome):
    carriers = mates(genome, 90, (525, "65S75M", SEQUENCE[500:565]), (680, "100M", ""))
    found = counted(genome.count(carriers + amplicon(genome, 10, "140M"), targets="1:521-760"))
    assert found == {spelling(565, 565, SEQUENCE[525:565]): (90, 100)}


def test_masked_bases_beside_two_primers_do_not_make_their_dimer_an_allele(tmp_path):
    genome = Genome(tmp_path, {"1": "N" * 500 + SEQUENCE[500:650] + "N" * 550})
    dimers = [genome.read(500, "26M99D25M60S", inserted=SEQUENCE[:60])] * 20
    counts = genome.count([genome.read(500, "150M")] * 100 + dimers, targets="1:521-630")
    assert {count for count, _ in counted(counts).values()} == {0}


def test_a_known_allele_that_no_read_could_show_is_not_ruled_out(genome):
    seen, unseen = spelling(570, 570, SEQUENCE[530:570]), spelling(660, 660, SEQUENCE[560:660])
    known = known_of(genome, [amplicon(genome, 300)] * 2, seen, unseen).drop_duplicates("pos")
    assert known[["status", "depth"]].to_numpy().tolist() == [["not_detected", 300], ["no_coverage", 0]]
    assert known["note"].iloc[1] == "too few fragments could tell this allele from the reference"
    assert known["lod"].isna().tolist() == [False, True]

    without_reads = known_of(genome, [], spelling(540, 560, "T"), out="again", counts=genome.folder / "out/counts.zarr")
    assert set(without_reads["status"]) == {"no_coverage"}
    assert "without reads it cannot be counted" in without_reads["note"].iloc[0]

    carriers = amplicon(genome, 9, "50M50S", inserted="T" + SEQUENCE[590:639])
    saved = {"saved": genome.folder / "out/model.zarr"}
    tested = known_of(genome, [carriers + amplicon(genome, 291)], spelling(550, 590, "T"), out="new", model=saved)
    assert tested[["status", "alt_count", "depth"]].to_numpy().tolist() == [["detected", 9, 300]]


@pytest.mark.parametrize("seed", [1, 2])
def test_awkward_reads_give_counts_within_their_depths(tmp_path, seed):
    genome = Genome(tmp_path, {"1": repetitive_sequence(random.Random(seed), 1500)})
    counts = genome.count(awkward_reads(genome, seed, 120, [("1", 0), ("1", 700)]) * 3, mates="separate")
    assert (alleles_of(counts)[["ref", "alt"]].map(len).min(axis=1) > 1).any()
    assert np.all((counts["allele_count"] >= 0) & (counts["allele_count"] <= counts["allele_depth"]))


def test_the_real_flt3_duplication_is_one_call(shared, tmp_path):
    data = shared / "data/flt3_amplicon"
    given = {"name": "flt3", "samples": [data / "reads.bam"], "reference": data / "ref.fa"}
    ((ref, alt, vaf),) = Run(parameters_from(given), tmp_path / "out", 1).calls()[["ref", "alt", "vaf"]].to_numpy()
    assert (len(alt) - len(ref), vaf) == (21, pytest.approx(0.69, abs=0.03))
