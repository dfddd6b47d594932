"""Variants that share a fragment, from reads."""

import numpy as np
import pandas as pd
import pytest

from lowvaf import Run
from lowvaf.config.loading import parameters_from
from lowvaf.counts import SITE_KEY
from lowvaf.patients.residual import SINGLE_SEEN
from lowvaf.patients.wholes import complex_changes, wholes_of
from tests.pileup.reads import Genome

DEPTH, ERRORS = 1500, 2
PLACES = [20, 50, 420, 450, 820, 850]
MIDDLE = ["ACGT"[base] for base in np.random.default_rng(1).integers(4, size=1000)]


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """Three pairs of variants, at each of which every sample has two errors. Two samples have four more changes."""
    genome = Genome(tmp_path_factory.mktemp("phase"), {"1": "".join(MIDDLE)})
    alt = {place: "ACGT"["ACGT".index(MIDDLE[place]) ^ 2] for place in PLACES}
    added = {"together": [(20, 50), (420, 450)], "apart": [(20,), (50,), (420,), (450,)]}
    names, paths = [*added, *"abcdefgh"], []
    for name in names:
        reads = []
        for start in (0, 400, 800):
            changed = [(start + 20,), (start + 50,)] * ERRORS + [
                row for row in added.get(name, ()) if 0 < row[0] - start < 80
            ]
            changed += [()] * (DEPTH - len(changed))
            for number, places in enumerate(changed):
                fields = {"name": f"{start}_{number}", "flag": 16 * (number // 2 % 2)}
                reads.append(genome.read(start, "80M", edits={place: alt[place] for place in places}, **fields))
        paths.append(genome.bam(reads, name))
    return run_of(genome, dict(zip(names, paths, strict=True)), alt).table("residual").set_index("sample")


def run_of(genome, paths, alt):
    """The first three samples are the patient's."""
    rows = "".join(f"1,{place + 1},{MIDDLE[place]},{base}\n" for place, base in alt.items())
    (genome.folder / "list.csv").write_text(f"chrom,pos,ref,alt\n{rows}")
    sheet = pd.DataFrame(paths.items(), columns=["sample", "path"])
    sheet.loc[:2, ["patient", "tracked_variants"]] = ["p", "list.csv"]
    sheet.to_csv(genome.folder / "sheet.csv", index=False)
    given = {"name": "phase", "samples": genome.folder / "sheet.csv", "reference": genome.fasta}
    return Run(parameters_from(given), genome.folder / "out", 1)


def test_two_fragments_with_two_changes_each_say_what_four_single_changes_cannot(rows):
    assert rows["alt_count"].tolist() == [16, 16, 12]
    assert rows["phased_count"].tolist() == [2, 0, 0]
    assert rows["status"].tolist() == ["detected", "not_detected", "not_detected"]
    assert rows.loc["together", "vaf_low"] < 2 / (3 * DEPTH) < rows.loc["together", "vaf_high"]
    assert rows["others_detected"].max() == 0


def two_loci(folder, places):
    """500 reads at each of two loci, of which ten have other bases at these places."""
    genome = Genome(folder, {"1": "".join(MIDDLE)})
    alt = {place: "ACGT"["ACGT".index(MIDDLE[place]) ^ 1] for place in places}
    reads = [
        genome.read(start, "80M", name=f"{start}_{number}", flag=16 * (number % 2), edits=alt if number < 10 else {})
        for start in (0, 400)
        for number in range(500)
    ]
    return genome, {"a": genome.bam(reads)}, alt


def test_adjacent_snvs_of_one_event_are_tracked_as_that_event(tmp_path):
    genome, bams, alt = two_loci(tmp_path, (30, 31, 430, 432))
    (row,) = run_of(genome, bams, alt).table("residual").to_dict("records")
    assert [row[name] for name in ("status", "variants_listed", "variants", "alt_count")] == ["detected", 4, 2, 20]
    assert row["vaf"] == pytest.approx(0.02, rel=0.05)


@pytest.mark.parametrize("places", [(30, 431), (30,)])
def test_a_listed_snv_has_the_fragments_of_the_longer_change_that_holds_it(tmp_path, places):
    genome, bams, alt = two_loci(tmp_path, (30, 31, 430, 431))
    run = run_of(genome, bams, {place: alt[place] for place in places})
    (row,) = run.table("residual").to_dict("records")
    assert [row["alt_count"], row["depth"]] == [10 * len(places), 500 * len(places)]
    shown = run.table("courses").query("status == 'detected'")
    assert [len(ref) for ref in shown.sort_values("tracked")["ref"]] == [2] * len(places) + [1] * len(places)
    expected = ("detected", "") if len(places) > 1 else ("undetermined", SINGLE_SEEN)
    assert (row["status"], row["note"]) == expected


def test_a_longer_change_goes_to_one_listed_piece_and_only_if_it_holds_it():
    def table(*rows):
        return pd.DataFrame([("1", *row) for row in rows], columns=SITE_KEY)

    listed = table((10, "C", "T"), (12, "G", "A"), (20, "C", "T"), (32, "T", "A"), (39, "ACG", "A"), (50, "CC", "TT"))
    alleles = table(
        (10, "CCG", "TTA"), (20, "CC", "AT"), (29, "ACGT", "A"), (40, "CGT", "A"), (50, "CC", "TT"), (10, "C", "T")
    )
    wholes = wholes_of(listed, complex_changes(alleles))
    assert wholes[["pos", "piece_pos"]].to_numpy().tolist() == [[10, 10], [40, 39]]
