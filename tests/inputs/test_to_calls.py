"""From inputs as users bring them all the way to calls, on one simulated run."""

import csv
import shutil

import pandas as pd
import pysam
import pytest

from lowvaf.config.loading import parameters_from
from lowvaf.config.simulation import Simulation
from lowvaf.errors import DataError
from lowvaf.runner.run import Run
from lowvaf.simulate.reads import write_run
from tests.inputs.building import snapshot, write

SITE = ["sample", "chrom", "pos", "ref", "alt"]
NAMES = ["007", "NA", "1e5", "Zoë 2", "<b>x", "=1+1"]


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    variants = [{"count": 2, "vaf": 0.05, "kind": kind} for kind in ("snv", "insertion", "deletion")]
    options = {"samples": len(NAMES), "depth": 600, "targets": 2, "contigs": ["17"], "layout": "paired", "fastq": True}
    return write_run(Simulation(**options, random_variants=variants), tmp_path_factory.mktemp("run {é} 1"))


def read(path):
    return pd.read_csv(path, sep="\t", dtype=str, na_filter=False)


def call(simulated, out, **keys):
    given = {"name": "a", "samples": simulated.samples.parent / "reads", "reference": simulated.reference}
    with Run(parameters_from({**given, "targets": simulated.targets, **keys}), out, workers=1).holding() as run:
        run.written()
        run.publish()
    return read(out / "calls.tsv")


@pytest.fixture(scope="module")
def clean(simulated, tmp_path_factory):
    return call(simulated, tmp_path_factory.mktemp("out"))


def bams_of(simulated):
    return sorted((simulated.samples.parent / "reads").glob("*.bam"))


def test_fastq_gives_the_planted_variants_as_the_alignments_do(simulated, clean, tmp_path):
    pytest.importorskip("pybwa")
    calls = call(simulated, tmp_path, samples=simulated.samples)
    assert sorted(calls[SITE].to_numpy().tolist()) == sorted(read(simulated.truth)[SITE].to_numpy().tolist())
    pd.testing.assert_frame_equal(calls[SITE], clean[SITE])
    assert calls["vaf"].astype(float).tolist() == pytest.approx(clean["vaf"].astype(float).tolist(), rel=0.1)
    assert calls["alt_both"].astype(int).sum() > 0


def test_untidy_files_give_the_clean_calls_and_are_left_as_they_were(simulated, clean, tmp_path):
    folder = tmp_path / "mes données [1]"
    folder.mkdir()
    bams, paths = (
        bams_of(simulated),
        [folder / name for name in ("a.cram", "b.bam", "c.bam", "d.bam", "e.sam", "f.bam")],
    )
    pysam.view("-C", "-T", str(simulated.reference), "-o", str(paths[0]), str(bams[0]), catch_stdout=False)
    pysam.sort("-n", "-o", str(paths[1]), str(bams[1]))
    shutil.copy(bams[2], paths[2])
    shutil.copy(f"{bams[3]}.bai", f"{paths[2]}.bai")
    shutil.copy(bams[3], paths[3])
    pysam.index("-c", str(paths[3]))
    write(paths[4], pysam.view("-h", str(bams[4])).replace("SN:17", "SN:chr17").replace("\t17\t", "\tchr17\t"))
    shutil.copy(bams[5], paths[5])
    with (folder / "sheet.csv").open("w", encoding="utf-8-sig", newline="") as sheet:
        listed = zip(NAMES, (path.name for path in paths), strict=True)
        csv.writer(sheet, delimiter=";").writerows([["Run 1"], [], ["Sample", "Path"], *listed])
    intervals = [f"chr{line}".replace("\t", " ") for line in simulated.targets.read_text().splitlines()]
    bed = write(folder / "panel.bed", "\r".join(["track name=a", *intervals[::-1], *intervals]))
    sequence = pysam.FastaFile(str(simulated.reference)).fetch("17")
    fasta = write(folder / "genome.fa", f">17\r\n{sequence.lower()}\r\n")
    before = snapshot(folder)
    calls = call(simulated, tmp_path / "out", samples=folder / "sheet.csv", targets=bed, reference=fasta)
    renamed = clean["sample"].map(dict(zip((bam.stem for bam in bams), NAMES, strict=True)))
    columns = [*SITE, "depth", "alt_count", "qval"]
    assert sorted(calls[columns].to_numpy().tolist()) == sorted(
        clean.assign(sample=renamed)[columns].to_numpy().tolist()
    )
    assert list(pysam.VariantFile(str(tmp_path / "out/calls.vcf.gz")).header.samples) == NAMES
    assert snapshot(folder) == before


@pytest.fixture
def empty(simulated, tmp_path):
    header = pysam.AlignmentFile(str(bams_of(simulated)[0])).header
    with pysam.AlignmentFile(
        str(tmp_path / "failed.bam"), "wb", reference_names=header.references, reference_lengths=header.lengths
    ):
        return tmp_path / "failed.bam"


def test_a_library_without_reads_has_no_genotypes_and_the_run_goes_on(simulated, clean, empty, tmp_path):
    calls = call(simulated, tmp_path / "out", samples=[empty, *bams_of(simulated)])
    pd.testing.assert_frame_equal(calls[SITE], clean[SITE])
    records = list(pysam.VariantFile(str(tmp_path / "out/calls.vcf.gz")))
    assert {record.samples["failed"]["GT"] for record in records} == {(None, None)}
    assert read(tmp_path / "out/sample_qc.tsv").set_index("sample").loc["failed", "status"] == "failed"


def test_a_run_without_reads_is_an_error(simulated, empty, tmp_path):
    with pytest.raises(DataError, match=r"(?i)no sample"):
        call(simulated, tmp_path / "out", samples=empty)
    assert not (tmp_path / "out/run.json").exists()


def test_too_few_samples_for_the_method_names_the_minimum_and_another_method(simulated, tmp_path):
    with pytest.raises(DataError, match=r"needlestack.*10(?s:.*)hierarchical"):
        call(simulated, tmp_path, model={"method": "needlestack"})


@pytest.mark.parametrize("testable", [0, 1])
def test_a_callers_odd_records_stop_nothing(simulated, clean, tmp_path, testable):
    _, chrom, pos, ref, alt = clean[SITE].iloc[0]
    lines = ["#CHROM POS ID REF ALT QUAL FILTER", f"{chrom} {pos} sv N <DEL> . PASS", f"{chrom} 1 weak A C . low"]
    lines += [f"{chrom} {pos} real {ref} {alt} . PASS"] * testable
    calls = call(simulated, tmp_path / "out", calling={"known_variants": write(tmp_path / "a.vcf", "\n".join(lines))})
    pd.testing.assert_frame_equal(calls[SITE], clean[SITE])
    statuses = read(tmp_path / "out/known.tsv").groupby("name")["status"].agg(set).to_dict()
    assert statuses == {"sv": {"untested"}} | ({"real": {"detected", "not_detected"}} if testable else {})
    assert "a.vcf: 1 left out for a failed FILTER, 1 untested" in (tmp_path / "out/run.json").read_text()
