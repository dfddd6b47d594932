"""Haplotypes in simulated reads that BWA-MEM has placed, from the FASTQ files to the results."""

import numpy as np
import pandas as pd
import pytest

from lowvaf import Run
from lowvaf.config.loading import parameters_from
from lowvaf.inputs.alleles import Stretch
from tests.haplotypes.molecules import Event, event_of, random_bases, sheared, write_pairs
from tests.outputs.reading import records, table

pytest.importorskip("pybwa")

RNG = np.random.default_rng(13)
REFERENCE = random_bases(RNG, 1500)
ADAPTER = b"AGATCGGAAGAGCACACGTCTGAACTCCAGTCAC"


def event(kind, size, at=600):
    return event_of(kind, size, at, REFERENCE, RNG)


def snv(at):
    return event("substitution", 1, at)


def applied(*events):
    sequence = REFERENCE
    for one in sorted(events, reverse=True):
        sequence = one.applied(sequence)
    return sequence


def spelling(one):
    return Stretch(0, REFERENCE).allele(*one)[:3]


ALONE = {
    "deletion_52": event("deletion", 52),
    "deletion_300": event("deletion", 300, 520),
    "insertion_40": event("insertion", 40, 610),
    "insertion_200": event("insertion", 200, 620),
    "duplication_24": event("duplication", 24),
    "duplication_250": event("duplication", 250, 530),
    "duplication_with_insertion": event("duplication with insertion", (72, 9), 570),
    "deletion_insertion": event("deletion-insertion", (19, 4), 640),
    "tiny_deletion_insertion": event("deletion-insertion", (2, 1), 670),
    "substitution_3": event("substitution", 3, 680),
}
CODON, DUPLICATION, DELETION = event("substitution", 2, 700), event("duplication", 60, 560), event("deletion", 15, 720)
CLONE, SMALL = event("duplication", 33, 575), event("deletion", 3, 590)
MIXTURES = {name: [([one], 0.25)] for name, one in ALONE.items()} | {
    "codon_and_its_half": [([CODON], 0.15), ([snv(701)], 0.3)],
    "halves_apart": [([snv(700)], 0.2), ([snv(701)], 0.2)],
    "beside_an_inherited_snv": [([DELETION, snv(717)], 0.12), ([snv(717)], 0.4)],
    "with_a_distant_snv": [([DELETION, snv(744)], 0.25)],
    "two_clones": [([DUPLICATION], 0.25), ([CLONE], 0.1)],
    "indel_in_the_segment": [([DUPLICATION], 0.2), ([SMALL], 0.5)],
    "every_molecule": [([event("duplication", 90, 640)], 1.0)],
}
"""For each sample, the events of each kind of molecule, and its share."""
SEGMENT = event("duplication", 66, 730)
COPIES = {
    "first_copy": (SEGMENT, 789, 0),
    "second_copy": (SEGMENT, 738, 1),
    "mid_copy": (SEGMENT, 760, 0),
    "within_an_insertion": (ALONE["duplication_24"], 612, 1),
    "at_the_junction": (SEGMENT, 792, 0),
}
"""A duplication, where an SNV lies in its segment, and in which copy."""


def duplicated(duplication, at, copy):
    place = at + len(duplication.new) * copy
    return Event(place, place + 1, snv(at).new).applied(applied(duplication))


def library(rng, haplotypes, mean=220):
    plain = 1 - sum(share for _, share in haplotypes)
    return [
        molecule
        for sequence, share in [*haplotypes, (REFERENCE, plain)]
        for molecule in sheared(rng, sequence, 300, 980 + len(sequence) - len(REFERENCE), 2.5 * share, mean)
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("haplotypes"), np.random.default_rng(1)
    (folder / "reference.fa").write_bytes(b">1\n" + REFERENCE + b"\n")
    samples = {
        name: library(rng, [(applied(*events), share) for events, share in mix]) for name, mix in MIXTURES.items()
    }
    samples |= {name: library(rng, [(duplicated(*place), 0.25)]) for name, place in COPIES.items()}
    samples["adapters"] = [ADAPTER[::-1] + molecule + ADAPTER for molecule in library(rng, [], 100)]
    sheet = [(name, *write_pairs(rng, molecules, 150, folder / name)) for name, molecules in samples.items()]
    pd.DataFrame(sheet, columns=["sample", "path", "path2"]).to_csv(folder / "samples.csv", index=False)
    known = ALONE["duplication_250"], CODON, snv(700), snv(792), event("deletion", 80, 610)
    listed = [("1", *spelling(one)) for one in known]
    pd.DataFrame(listed, columns=["chrom", "pos", "ref", "alt"]).to_csv(folder / "known.csv", index=False)
    return folder


def run_of(folder, out, sheet="samples.csv", **keys):
    given = {
        "name": "haplotypes",
        "samples": folder / sheet,
        "reference": folder / "reference.fa",
        "targets": "1:401-850",
    }
    return Run(parameters_from(given | {"calling": {"known_variants": folder / "known.csv"}} | keys), folder / out, 1)


@pytest.fixture(scope="module")
def out(folder):
    (run := run_of(folder, "out")).written()
    run.publish()
    return folder / "out"


def rows_of(out, name, sample):
    rows = table(out, name)
    return rows[rows["sample"] == sample].set_index(["pos", "ref", "alt"])


@pytest.mark.parametrize("sample", MIXTURES)
def test_each_event_is_one_call_at_its_fraction_and_leaves_no_piece(out, sample):
    expected = {}
    for events, share in MIXTURES[sample]:
        for one in events:
            expected[spelling(one)] = expected.get(spelling(one), 0) + share
    calls = rows_of(out, "calls", sample)
    assert calls["vaf"].to_dict() == pytest.approx(expected, rel=0.2, abs=0.04)
    assert rows_of(out, "candidates", sample).drop(calls.index)["alt_count"].le(4).all()


@pytest.mark.parametrize("sample", list(COPIES)[:-1])
def test_an_snv_in_one_copy_of_a_duplication_is_a_call_of_its_own(out, sample):
    calls, (duplication, at, _) = rows_of(out, "calls", sample), COPIES[sample]
    assert set(calls.index) == {spelling(duplication), spelling(snv(at))}
    assert calls.loc[spelling(duplication), "vaf"] == pytest.approx(0.25, abs=0.05)
    assert 0.12 < calls.loc[spelling(snv(at)), "vaf"] < 0.35


def test_an_snv_at_a_duplications_junction_is_a_part_of_it_and_if_known_is_not_ruled_out(out):
    ((pos, ref, alt),) = rows_of(out, "calls", "at_the_junction").index
    assert applied(Event(pos - 1, pos - 1 + len(ref), alt.encode())) == duplicated(*COPIES["at_the_junction"])
    known = rows_of(out, "known", "at_the_junction").loc[spelling(snv(792))]
    assert known[["status", "linked"]].tolist() == ["undetermined", f"{pos}:{ref}>{alt}"]
    assert np.isnan(known["lod"])


def test_adapters_are_no_allele(out):
    assert rows_of(out, "calls", "adapters").empty


def test_each_event_is_one_record(out):
    written = [(record.pos, record.ref, *record.alts) for record in records(out)]
    assert all(written.count(spelling(one)) == 1 for one in ALONE.values())


def test_known_variants_are_tested_whole(out):
    known = table(out, "known").set_index(["pos", "ref", "alt"]).sort_index()
    for one, carriers in ((ALONE["duplication_250"], ["duplication_250"]), (CODON, ["codon_and_its_half"])):
        rows = known.loc[spelling(one)]
        assert rows.query("status == 'detected'")["sample"].tolist() == carriers
        assert rows.query("sample == 'halves_apart'")["lod"].between(0.002, 0.03).all()
    half = known.loc[spelling(snv(700))].set_index("sample")
    assert half.index[half["status"] == "detected"].tolist() == ["halves_apart"]
    assert half.loc["codon_and_its_half", "linked"] == "{}:{}>{}".format(*spelling(CODON))


def test_counts_do_not_depend_on_regions_or_on_the_order_of_samples(folder, monkeypatch):
    sheet = pd.read_csv(folder / "samples.csv").set_index("sample")
    some = sheet.loc[["deletion_300", "deletion_insertion", "two_clones", "codon_and_its_half"]]
    some.to_csv(folder / "some.csv")
    whole = run_of(folder, "some", "some.csv").counts().compute()
    some[::-1].to_csv(folder / "some.csv")
    monkeypatch.setattr("lowvaf.pileup.panel.REGION_SIZE", 256)
    assert run_of(folder, "some", "some.csv").counts().sel(sample=whole["sample"]).equals(whole)
