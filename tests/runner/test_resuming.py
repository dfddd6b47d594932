"""A rerun redoes only what a change affects, and never answers from stale work."""

import gzip
import os
import re
import resource
import shutil
import signal

import numpy as np
import pandas as pd
import pysam
import pytest

from lowvaf import open_counts
from lowvaf.inputs import files
from lowvaf.outputs.tables import read_table
from lowvaf.runner import counting
from lowvaf.stages import fitting
from tests.runner.lab import KEY, METHODS, Forked, Lab, cells, records, small_chunks


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def stages(capsys):
    """The labels of the work done since this was last asked."""
    return re.findall(r"^(.*): done in", capsys.readouterr().err, re.MULTILINE)


def overwrite(path, content):
    """As if nothing had happened: same size, same time, same inode."""
    before = path.stat()
    assert len(content) == before.st_size and content != path.read_bytes()
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_only_what_changed_is_redone(lab, capsys):
    first = records(lab.call(samples=lab.bams[:2]))
    assert {"Counting 2 of 2 samples", "Fitting errors", "Calling"} <= set(stages(capsys))
    assert records(lab.call(samples=lab.bams[:2])) == first
    assert stages(capsys) == []

    lab.call(samples=lab.bams[:2], calling={"min_qval": 900})
    assert not [label for label in stages(capsys) if label.startswith(("Counting", "Fitting"))]
    assert records(lab.folder / "out")["calls.tsv"] != first["calls.tsv"]

    lab.call(samples=lab.bams[:2], model={"method": "backtrack"})
    assert [label for label in stages(capsys) if label.startswith(("Counting", "Fitting"))] == ["Fitting errors"]

    lab.call(samples=lab.bams[::-1])
    assert "Counting 1 of 3 samples" in stages(capsys)
    assert records(lab.folder / "out") == records(lab.call("fresh", samples=lab.bams[::-1]))


def test_calling_goes_on_from_a_pileup(lab, capsys):
    lab.pileup()
    assert "Counting 3 of 3 samples" in stages(capsys)
    lab.call()
    assert not [label for label in stages(capsys) if label.startswith("Counting")]


@pytest.mark.parametrize(("module", "name", "tasks"), [(counting, "count_region", 9), (fitting, "_fit_chunk", 3)])
def test_a_killed_run_goes_on_from_its_finished_chunks(lab, monkeypatch, module, name, tasks):
    def watched(*arguments):
        done.append(arguments)
        if len(done) == 3 and os.getpid() != test_process:
            os.kill(os.getpid(), signal.SIGKILL)
        return work(*arguments)

    small_chunks(monkeypatch)
    done, work, test_process = [], getattr(module, name), os.getpid()
    monkeypatch.setattr(module, name, watched)
    assert Forked(lab.arguments(), lab.folder / "log").wait()[0] == -signal.SIGKILL
    assert [path.name for path in (lab.folder / "out").iterdir()] == [".lowvaf"]
    assert cells(lab.run().calls()) == cells(lab.truth)
    assert len(done) == tasks - 2


def with_other_bases(bam):
    """An uncompressed copy, and the same with one read's bases changed in its middle."""
    with pysam.AlignmentFile(str(bam)) as file:
        header, reads = file.header, list(file)
    for _ in range(2):
        with pysam.AlignmentFile(str(bam.with_name("copy")), "wb0", header=header) as file:
            for read in reads:
                file.write(read)
        yield bam.with_name("copy").read_bytes()
        for read in reads[len(reads) // 2 :][:20]:
            read.query_sequence, read.query_qualities = "A" * read.query_length, read.query_qualities


@pytest.mark.parametrize("change", ["bam", "large bam", "reference", "targets", "primers", "table"])
def test_a_file_changed_with_its_size_and_time_kept_is_read_again(lab, monkeypatch, change):
    chrom, start = lab.made.targets.read_text().split()[:2]
    if "bam" in change:
        monkeypatch.setattr(files, "HASHED_WHOLE_BYTES", 1 << 17 if change == "large bam" else 1 << 30)
        path, (old, new), keys = lab.bams[1], with_other_bases(lab.bams[1]), {}
        path.write_bytes(old)
        pysam.index(str(path))
        assert len(old) > 1 << 19
    elif change == "reference":
        path = lab.write("genome.fa", gzip.decompress(lab.made.reference.read_bytes()).decode())
        pysam.faidx(str(path))
        keys, new = {"reference": path}, path.read_bytes().translate(bytes.maketrans(b"AC", b"CA"))
    elif change == "table":
        path = lab.write("counts.tsv", "sample\tchrom\tpos\tref\talt\tdepth\talt_count\na\t1\t5\tA\tC\t900\t1\n")
        keys, new = dict.fromkeys(lab.keys) | {"counts": path}, path.read_bytes().replace(b"900", b"800")
    else:
        old, new = (f"{chrom}\t{int(start) - 22}\t{int(start) + overlap}\n" for overlap in (10, 20))
        path, new = lab.write("some.bed", old), new.encode()
        keys = {"targets": path} if change == "targets" else {"pileup": {"primers": path}}
    before = open_counts(lab.pileup(**keys) / "counts.zarr").load()
    overwrite(path, new)
    after = open_counts(lab.pileup(**keys) / "counts.zarr").load()
    assert not after.equals(before)
    assert after.equals(open_counts(lab.pileup("fresh", **keys) / "counts.zarr"))


def test_each_counting_parameter_recounts(lab):
    changes = {"min_base_quality": 2, "min_mapping_quality": 0, "mates": "separate", "keep_duplicates": True}
    totals = [lab.run(pileup=dict(list(changes.items())[:count])).counts()["bases"].sum().item() for count in range(5)]
    assert totals == sorted(set(totals))


def test_a_changed_sheet_or_list_gives_what_a_fresh_run_gives(lab):
    sheet = pd.read_csv(lab.made.samples, dtype=str)
    absent = lab.truth[lab.truth["ref"].str.len() > 1][:1].assign(alt=lambda rows: rows["ref"] + "GATTACA")
    known = lab.write("hotspots.tsv", absent[KEY[1:]].to_csv(sep="\t", index=False))
    before = records(lab.call())
    for columns, keys in [
        ({"control": ["yes", "yes", "no"]}, {}),
        ({"specimen": ["a", "a", "b"]}, {}),
        ({"batch": ["x", "y", "y"]}, {}),
        ({}, {"calling": {"known_variants": known}}),
        ({}, {"calling": {"all_sites": True}}),
    ]:
        sheet.assign(**columns).to_csv(lab.made.samples, index=False)
        shutil.copytree(lab.folder / "out", lab.folder / "rerun")
        assert before != records(lab.call("rerun", **keys)) == records(lab.call("fresh", **keys))
        for name in ("rerun", "fresh"):
            shutil.rmtree(lab.folder / name)


def test_replaced_work_leaves_the_disk(lab):
    work = lab.call() / ".lowvaf"
    count = len(list(work.rglob("*")))
    lab.call(pileup={"min_base_quality": 21})
    assert len(list(work.rglob("*"))) == count


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """With variants on both sides of the 256th position, where small chunks meet."""
    variants = [
        {"pos": 2001, "ref": "A", "alt": "C", "vaf": {"sample02": 0.3}},
        {"pos": 2255, "ref": "G", "alt": "T", "vaf": {"sample01": 0.5}},
        {"pos": 2257, "ref": "C", "alt": "A", "vaf": {"sample01": 0.02, "sample03": 0.1}},
        {"pos": 2511, "ref": "ACGT", "alt": "A", "vaf": {"sample04": 0.1}},
    ]
    panel = {"targets": 1, "target_length": 600, "contigs": 1, "design": "capture"}
    return Lab(tmp_path_factory.mktemp("cohort"), samples=11, depth=1500, variants=variants, **panel)


@pytest.mark.parametrize("method", METHODS)
def test_results_do_not_depend_on_chunks_workers_or_order(cohort, monkeypatch, method):
    keys = {"model": {"method": method}, "samples": cohort.bams}
    whole = records(cohort.call("whole", **keys))
    assert len(read_table(cohort.folder / "whole" / "calls.tsv")) >= 8
    cohort.call("reversed", **keys | {"samples": cohort.bams[::-1]})
    for name, key in (("candidates", KEY), ("sample_qc", "sample")):
        tables = [read_table(cohort.folder / out / f"{name}.tsv") for out in ("whole", "reversed")]
        pd.testing.assert_frame_equal(
            *(table.sort_values(key, ignore_index=True) for table in tables), check_exact=True
        )
    small_chunks(monkeypatch)
    assert records(cohort.call("chunked", 2, **keys)) == whole
    assert open_counts(cohort.folder / "chunked" / "counts.zarr")["bases"].encoding["chunks"][:2] == (2, 256)


def test_a_thousand_samples_under_a_limit_of_256_open_files(tmp_path):
    lab = Lab(tmp_path, samples=4, depth=60, targets=1, target_length=30, contigs=1, random_variants=[])
    rows = ["sample,path"]
    for number in range(1000):
        # Empty blocks at the end make each copy a file of its own, which no other's counts can stand in for.
        content = lab.bams[number % 4].read_bytes()
        (copy := tmp_path / f"{number}.bam").write_bytes(content + content[-28:] * (number // 4))
        shutil.copy(f"{lab.bams[number % 4]}.bai", f"{copy}.bai")
        rows.append(f"s{number},{copy}")
    arguments = lab.arguments(workers=2, samples=lab.write("many.csv", "\n".join(rows)))
    status, said = Forked(
        arguments, tmp_path / "log", lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    ).wait()
    assert status == 0 and "Counting 1000 of 1000 samples" in said and "1000 of 1000 samples pass" in said
    bases = open_counts(tmp_path / "out" / "counts.zarr")["bases"].to_numpy()
    np.testing.assert_array_equal(bases, np.tile(lab.run("four").counts()["bases"], (250, 1, 1, 1)))
