"""Each scene is a contig of its own in one library, with an allele at SITE. A second library is clean."""

import random
import statistics

import pandas as pd
import pysam
import pytest

from lowvaf import Run
from lowvaf.calling import artefacts
from lowvaf.config.loading import parameters_from
from tests.pileup.reads import Genome

SITE, LENGTH = 400, 800
OTHER = dict(zip("ACGT", "CATG", strict=True))


def reverse_complement(bases):
    return bases[::-1].translate(str.maketrans("ACGT", "TGCA"))


class Scene:
    """The reference has a G at SITE, and the allele is T, which is what oxidation gives."""

    def __init__(self, genome, chrom):
        self.genome, self.chrom, self.bases = genome, chrom, genome.contigs[chrom]
        self.random, self.reads = random.Random(chrom), []

    def changes(self, *offsets):
        return {SITE + offset: OTHER[self.bases[SITE + offset]] for offset in offsets}

    def read(self, start, cigar, edits=None, flag=0, **fields):
        name = f"{self.chrom}{len(self.reads)}"
        fields = {"quality": 37} | fields
        self.reads.append(self.genome.read(start, cigar, name=name, flag=flag, chrom=self.chrom, edits=edits, **fields))

    def pair(self, start, stop, edits=None, top=None, **fields):
        size = min(100, stop - start)
        self.read(start, f"{size}M", edits, **fields)
        self.read(stop - size, f"{size}M", edits, **fields)
        mates = self.genome.pair(*self.reads[-2:], name=self.reads[-1].query_name)
        if not (self.random.random() < 0.5 if top is None else top):
            for mate in mates:
                mate.flag ^= 0xC0

    def span(self):
        length = self.random.randint(120, 190)
        start = SITE - self.random.randrange(length)
        return start, start + length

    def sheared(self, count, edits=None, **how):
        for _ in range(count):
            self.pair(*self.span(), edits, **how)

    def single(self, count, edits=None, length=100):
        for _ in range(count):
            self.read(SITE - self.random.randrange(length), f"{length}M", edits, self.random.choice([0, 16]))

    def clipped(self, count, distance, tail, edits):
        """Reads that stop aligning this far past the site."""
        for _ in range(count):
            before = self.random.randint(30, 90)
            cigar = f"{before + 1 + distance}M{len(tail)}S"
            self.read(SITE - before, cigar, edits, self.random.choice([0, 16]), inserted=tail)


ALT = {SITE: "T"}


def last_base_of_reverse_reads(scene):
    """As on Ion Torrent: a homopolymer that is read one short pulls the amplicon's last base onto the site."""
    for _ in range(14):
        scene.read(SITE - 1, "120M", flag=16)
    for _ in range(8):
        scene.read(SITE, "119M", ALT, flag=16)


def last_base_of_all_reads_beside_seven_cs(scene):
    """The same, where the reference reads end there too."""
    for number in range(22):
        scene.read(SITE, "119M", ALT if number < 8 else None, flag=16)


def ends_of_sheared_fragments(scene):
    scene.sheared(300)
    for _ in range(12):
        scene.pair(SITE - scene.random.randint(120, 180), SITE + scene.random.randint(1, 6), ALT)


def chimeras(scene):
    scene.single(300)
    scene.clipped(12, 6, "".join(scene.random.choices("ACGT", k=30)), ALT)


def fold_backs(scene):
    scene.single(300)
    scene.clipped(12, 25, reverse_complement(scene.bases[SITE - 60 : SITE - 30]), ALT)


def fold_backs_partly_unclipped(scene):
    fold_backs(scene)
    scene.single(8, ALT)


def poor_bases(scene):
    scene.sheared(300)
    scene.sheared(12, ALT, quality=22)


def poorly_mapped(scene):
    scene.sheared(300)
    scene.sheared(12, ALT, mapping_quality=25)


def another_species(scene):
    scene.sheared(300)
    scene.sheared(20, ALT | scene.changes(*range(-147, 150, 14)))


def noisy_reads(scene):
    scene.sheared(300)
    for _ in range(12):
        scene.pair(
            SITE - scene.random.randint(70, 90),
            SITE + scene.random.randint(70, 90),
            ALT | scene.changes(*scene.random.sample([*range(-68, 0, 4), *range(4, 68, 4)], 5)),
        )


def copies_of_one_molecule(scene):
    scene.sheared(300)
    for _ in range(12):
        scene.pair(SITE - 70, SITE + 80, ALT)


def one_oxidised_base(scene):
    scene.sheared(300)
    scene.sheared(16, ALT, top=True)


ARTEFACTS = {
    last_base_of_reverse_reads: {"read_end"},
    last_base_of_all_reads_beside_seven_cs: {"read_end"},
    ends_of_sheared_fragments: {"read_end"},
    chimeras: {"near_clip", "read_end"},
    fold_backs: {"fold_back"},
    fold_backs_partly_unclipped: {"fold_back"},
    poor_bases: {"base_quality"},
    poorly_mapped: {"mapping_quality"},
    another_species: {"many_mismatches"},
    noisy_reads: {"many_mismatches"},
    copies_of_one_molecule: {"one_molecule"},
    one_oxidised_base: {"orientation_bias"},
}


def plain(scene):
    scene.sheared(300)
    scene.sheared(21, ALT)


def few_fragments(scene):
    scene.sheared(30)
    scene.sheared(5, ALT, top=True)


def homozygous(scene):
    scene.sheared(100, ALT)


def single_end(scene):
    scene.single(300)
    scene.single(15, ALT)


def last_base_of_an_amplicon(scene):
    for number in range(300):
        scene.read(SITE - 139, "140M", ALT if number < 15 else None, 16 * (number % 2))


def beside_a_clipped_primer(scene):
    for number in range(300):
        scene.read(SITE - 1, "22S120M", ALT if number < 15 else None, 16 * (number % 2))


def under_the_primer_of_another_amplicon(scene):
    """Only the shallower amplicon, with its own ends and orientation, can show it."""
    for _ in range(400):
        scene.pair(SITE - 12, SITE + 150, top=False)
    for number in range(60):
        scene.pair(SITE - 80, SITE + 60, ALT if number < 30 else None, top=True)


def four_in_phase(scene):
    scene.sheared(300)
    scene.sheared(20, ALT | scene.changes(-20, 9, 30))


def hypermutated(scene):
    scene.sheared(300)
    scene.sheared(20, ALT | scene.changes(-80, -45, -20, 30, 75))


def subclone_of_a_hypermutated_clone(scene):
    clone = scene.changes(-60, -45, -30, -15, 15, 30, 45)
    scene.sheared(400)
    scene.sheared(40, clone)
    scene.sheared(15, ALT | clone)


def densely_hypermutated_and_listed(scene):
    another_species(scene)


def inside_an_amplicon_beside_seven_cs(scene):
    for number in range(22):
        scene.read(SITE - 3, "119M", ALT if number < 8 else None, flag=16)


def beside_an_inherited_indel_that_is_clipped(scene):
    for number in range(300):
        start, cigar = (SITE - 12, "120M") if number % 2 else (SITE - 5, "3S113M")
        scene.read(start, cigar, ALT if number in range(0, 40, 2) else None, 16 * (number % 4 // 2))


def where_an_inherited_deletion_would_spell_it_at_a_reads_end(scene):
    size = next(size for size in range(3, 12) if scene.bases[SITE + size] == "T")
    for number in range(400):
        cigar = f"60M{size}D60M" if number % 2 else "130M"
        scene.read(SITE - 60, cigar, ALT if number in range(0, 24, 2) else None, 16 * (number % 4 // 2))


def under_one_of_two_single_primers(scene):
    """The other end is sheared. Each primer has its own orientation, and its bases are the reference's."""
    for number in range(200):
        scene.pair(SITE - 12, SITE + scene.random.randint(100, 190), top=False)
        scene.pair(SITE - scene.random.randint(20, 120), SITE + 70, ALT if number < 30 else None, top=True)


def on_a_busy_inherited_haplotype(scene):
    inherited = scene.changes(-60, -45, -30, -15, 15, 30, 45, 60)
    scene.sheared(150)
    scene.sheared(130, inherited)
    scene.sheared(20, ALT | inherited)


def of_a_busy_inherited_haplotype(scene):
    scene.sheared(20)
    scene.sheared(15, ALT | scene.changes(-60, -45, -30, -15, 15, 30, 45, 60))


def beside_a_long_deletion_on_the_same_molecules(scene):
    scene.single(300)
    scene.clipped(20, 9, scene.bases[SITE + 214 : SITE + 254], ALT)


def beside_a_double_change_that_holds_it(scene):
    scene.sheared(300)
    scene.sheared(15, ALT)
    scene.sheared(60, ALT | scene.changes(1), quality=22)


def with_duplicates_left_in(scene):
    for molecule in range(100):
        span, top = scene.span(), molecule % 2
        for _ in range(scene.random.randint(2, 8)):
            scene.pair(*span, ALT if molecule < 5 else None, top)


def four_copied_molecules_of_one_orientation(scene):
    scene.sheared(300)
    for start in [SITE - 30, SITE - 50, SITE - 70, SITE - 80] * 5:
        scene.pair(start, start + 140, ALT, top=True)


def inherited_with_its_own_base_quality(scene):
    scene.sheared(50)
    scene.sheared(50, ALT, quality=22)


def deep_and_a_little_uneven(scene):
    scene.sheared(1500)
    scene.sheared(650, ALT, top=True, quality=32, mapping_quality=50)
    scene.sheared(350, ALT, top=False)


def on_a_base_that_is_also_oxidised(scene):
    scene.sheared(600)
    scene.sheared(24, ALT)
    scene.sheared(100, ALT, top=True)


VARIANTS = [
    plain,
    few_fragments,
    homozygous,
    single_end,
    last_base_of_an_amplicon,
    beside_a_clipped_primer,
    under_the_primer_of_another_amplicon,
    four_in_phase,
    hypermutated,
    subclone_of_a_hypermutated_clone,
    densely_hypermutated_and_listed,
    inside_an_amplicon_beside_seven_cs,
    beside_an_inherited_indel_that_is_clipped,
    where_an_inherited_deletion_would_spell_it_at_a_reads_end,
    under_one_of_two_single_primers,
    on_a_busy_inherited_haplotype,
    of_a_busy_inherited_haplotype,
    beside_a_long_deletion_on_the_same_molecules,
    beside_a_double_change_that_holds_it,
    with_duplicates_left_in,
    four_copied_molecules_of_one_orientation,
    inherited_with_its_own_base_quality,
    deep_and_a_little_uneven,
    on_a_base_that_is_also_oxidised,
]


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    folder, builders = tmp_path_factory.mktemp("scenes"), {make.__name__: make for make in [*ARTEFACTS, *VARIANTS]}
    letters = {name: "".join(random.Random(name).choices("ACGT", k=LENGTH)) for name in builders}
    written = {name: "GCCCCCCC" if name.endswith("seven_cs") else "G" for name in builders}
    genome = Genome(
        folder,
        {name: bases[:SITE] + written[name] + bases[SITE + len(written[name]) :] for name, bases in letters.items()},
    )
    scenes, clean = ({name: Scene(genome, name) for name in builders} for _ in range(2))
    for name, make in builders.items():
        make(scenes[name])
        clean[name].sheared(150)
    bams = [
        genome.bam([read for scene in each.values() for read in scene.reads], name)
        for name, each in (("t", scenes), ("n", clean))
    ]
    phased = scenes["densely_hypermutated_and_listed"]
    listed = [
        (phased.chrom, at + 1, phased.bases[at], alt) for at, alt in phased.changes(*range(-147, 150, 14)).items()
    ]
    listed += [(name, SITE + 1, "G", "T") for name in ("plain", "fold_backs", "one_oxidised_base")]
    known = genome.bed([("chrom", "pos", "ref", "alt"), *listed], "known").rename(folder / "known.tsv")
    targets = genome.bed([(name, SITE - 90, SITE + 90) for name in builders])
    keys = {"name": "scenes", "samples": bams, "reference": genome.fasta, "targets": targets}
    # This method takes each site alone, so that the scenes do not add up to a damaged library.
    return (
        folder,
        scenes,
        keys | {"model": {"method": "backtrack"}, "calling": {"known_variants": known, "min_qval": 12}},
    )


def finished(folder, keys):
    with Run(parameters_from(keys), folder, 1).holding() as run:
        run.written()
        run.publish()
    return run


@pytest.fixture(scope="module")
def run(stage):
    return finished(stage[0] / "out", stage[2])


def row_of(table, make):
    [row] = table.query(f"sample == 't' and chrom == '{make.__name__}' and pos == {SITE + 1} and alt == 'T'").index
    return table.loc[row]


@pytest.mark.parametrize("make", ARTEFACTS)
def test_an_artefact_fails_the_filter_of_its_kind(run, make):
    row = row_of(run.candidates(), make)
    assert set(row["filter"].split(";")) - {"strand_bias"} == ARTEFACTS[make]
    assert row["genotype"] == "./."


@pytest.mark.parametrize("make", VARIANTS)
def test_a_variant_passes(run, make):
    assert row_of(run.candidates(), make)["filter"] == "PASS"


def test_the_measures_are_those_of_the_reads(run, stage):
    row = row_of(run.candidates(), single_end)
    for allele, base in (("ref", "G"), ("alt", "T")):
        reads = [read for read in stage[1]["single_end"].reads if read.query_sequence[SITE - read.pos] == base]
        distances = [min(SITE - read.pos, read.reference_end - 1 - SITE) for read in reads]
        assert row[f"{allele}_end_distance"] == statistics.median_low(distances)
        assert row[f"{allele}_fragment_ends"] == len({read.pos for read in reads})
        assert row[f"{allele}_f2r1"] == sum(read.is_reverse for read in reads) == len(reads) - row[f"{allele}_f1r2"]
    for make, name, ref, alt in (
        (poor_bases, "base_quality", 37, 22),
        (poorly_mapped, "mapping_quality", 60, 25),
        (noisy_reads, "mismatches", 0, 5),
        (on_a_busy_inherited_haplotype, "mismatches", 0, 0),
    ):
        assert row_of(run.candidates(), make)[[f"ref_{name}", f"alt_{name}"]].tolist() == [ref, alt]
    row = row_of(run.candidates(), beside_a_double_change_that_holds_it)
    assert row["alt_f1r2"] + row["alt_f2r1"] == row["alt_count"] < 20
    assert row_of(run.candidates(), hypermutated)[["linked_mismatches", "flags"]].tolist() == [5, "many_mismatches"]


def test_the_vcf_holds_the_measures_and_the_filters(run, stage):
    with pysam.VariantFile(stage[0] / "out/calls.vcf.gz") as file:
        [record] = file.fetch("fold_backs", SITE, SITE + 1)
        row, fields = row_of(run.candidates(), fold_backs), record.samples["t"]
        assert list(record.filter) == [fields["FT"]] == ["fold_back"]
        assert (fields["MCLIP"], fields["MBQ"], fields["LNM"]) == ((None, 25), (37, 37), (0,))
        assert fields["F1R2"] == (row["ref_f1r2"], row["alt_f1r2"])
        assert record.samples["n"]["MBQ"] == (None,)


def test_a_known_variant_under_an_artefact_is_undetermined_and_has_no_limit(run):
    assert row_of(run.table("known"), plain)["status"] == "detected"
    for make in (fold_backs, one_oxidised_base):
        row = row_of(run.table("known"), make)
        assert (row["status"], {row["filter"]}) == ("undetermined", ARTEFACTS[make])
        assert "artefact" in row["note"]
        assert row[["lod"]].isna().all()


def test_a_filter_that_is_switched_off_only_flags(stage):
    folder, _, keys = stage
    calling = keys["calling"] | {"filters": dict.fromkeys([*artefacts.REASONS, "strand_bias"], False)}
    run = finished(folder / "off", keys | {"calling": calling})
    for make, names in ARTEFACTS.items():
        assert set(row_of(run.calls(), make)["flags"].split(";")) >= names
    assert row_of(run.table("known"), fold_backs)["status"] == "detected"


def test_counts_have_no_reads_and_the_run_says_so(run, stage):
    folder, _, keys = stage
    counted = finished(folder / "counted", keys | {"counts": folder / "out/counts.zarr", "samples": None})
    assert row_of(counted.calls(), fold_backs)[artefacts.COLUMNS].isna().all()
    assert "filters on the reads were skipped" in counted.summary()
    assert "skipped" not in run.summary()


def test_one_librarys_fold_backs_tell_against_a_few_in_another(tmp_path):
    bases = "".join(random.Random(1).choices("ACGT", k=LENGTH))
    genome = Genome(tmp_path, {"one": bases[:SITE] + "G" + bases[SITE + 1 :]})
    scenes = {name: Scene(genome, "one") for name in ("many", "few", "carrier", "clean")}
    fold_backs(scenes["many"])
    scenes["few"].clipped(1, 25, reverse_complement(bases[SITE - 60 : SITE - 30]), ALT)
    for name, depth, count in (("few", 100, 1), ("carrier", 100, 9), ("clean", 3000, 0)):
        scenes[name].single(depth)
        scenes[name].single(count, ALT)
    bams = [genome.bam(scene.reads, name) for name, scene in scenes.items()]
    keys = {"name": "folds", "samples": bams, "reference": genome.fasta, "model": {"method": "backtrack"}}
    candidates = finished(tmp_path / "out", keys).candidates().query(f"pos == {SITE + 1}").set_index("sample")
    assert candidates["filter"].str.contains("fold_back").to_dict() == {"many": True, "few": True, "carrier": False}


@pytest.mark.parametrize(
    ("others", "sheet", "fails"),
    [
        pytest.param([[30]] * 4, {}, True, id="a homolog is in everybody"),
        pytest.param([[30]] * 2, {}, False, id="a few visits with no sheet"),
        pytest.param([[]] * 4, {}, False, id="a common error is not in phase"),
        pytest.param([[30], [30], None, None], {}, False, id="a clone is in few"),
        pytest.param([[30]] * 4, {"patient": ["p"] * 5}, False, id="one patient's visits"),
        pytest.param([[30]] * 4 + [None], {"control": ["no"] * 5 + ["yes"]}, False, id="dilutions and a blank"),
    ],
)
def test_other_people_tell_a_homolog_from_a_clone(tmp_path, others, sheet, fails):
    bases = "".join(random.Random(1).choices("ACGT", k=LENGTH))
    genome = Genome(tmp_path, {"one": bases[:SITE] + "G" + bases[SITE + 1 :]})
    bams = []
    for number, offsets in enumerate([[30], *others]):
        scene = Scene(genome, "one")
        scene.sheared(250)
        if offsets is not None:
            scene.sheared(5 if number else 50, ALT | scene.changes(*offsets))
        bams.append(genome.bam(scene.reads, f"s{number}"))
    names = [bam.stem for bam in bams]
    pd.DataFrame({"sample": names, "path": bams, **sheet}).to_csv(tmp_path / "samples.csv", index=False)
    keys = {"name": "homologs", "samples": tmp_path / "samples.csv", "reference": genome.fasta}
    run = Run(
        parameters_from(keys | {"targets": f"one:{SITE + 1}-{SITE + 40}", "model": {"method": "backtrack"}}),
        tmp_path / "out",
        1,
    )
    [row] = run.candidates().query(f"pos == {SITE + 1} and sample == 's0'").to_dict("records")
    assert (row["linked_mismatches"], "many_mismatches" in row["filter"]) == (1, fails)


def test_slipped_repeats_are_measured_only_from_a_near_miss_up(tmp_path):
    slip = {"count": 2, "vaf": 0.3, "kind": "deletion", "homopolymer": 5}
    errors = {"indel_rate": 1e-3, "homopolymer_factor": 3}
    design = {"samples": 8, "targets": 20, "depth": 600, "errors": errors, "random_variants": [slip]}
    rows = finished(tmp_path, {"name": "slips", "simulate": design}).candidates()
    rows = rows[rows["ref"].str.len() != rows["alt"].str.len()]
    assert (rows["qval"] < 3).any()
    assert (rows["filter"] == "PASS").sum() >= 2
    assert (rows["ref_end_distance"].notna() == (rows["qval"] >= 3)).all()
