"""What a run may and may not do to the files around it."""

import hashlib
import json
import os
import shutil

import pytest

from lowvaf import DataError, Run, open_counts
from tests.runner.lab import Forked, Lab, contents, records

STRICTER = {"pileup": {"min_base_quality": 35}}
NOBODY = 65534


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("folder"))
    lab.call("finished")
    return lab


@pytest.fixture
def out(lab, tmp_path):
    """A folder with a finished run."""
    return shutil.copytree(lab.folder / "finished", tmp_path / "out")


def test_a_run_among_its_inputs_changes_none_of_them(tmp_path, monkeypatch):
    lab = Lab(tmp_path)
    reads = lab.bams[0].parent
    lab.bams[0].with_suffix(".bam.bai").unlink()
    before = contents(lab.data)
    monkeypatch.chdir(reads)
    for _ in range(2):
        with Run.from_file(lab.file(samples=reads), ".", 1).holding() as run:
            run.written()
            assert len(run.samples) == 3
            run.publish()
    after = contents(lab.data)
    assert before.items() <= after.items()
    written = {name.split("/")[1] for name in after.keys() - before.keys()}
    assert written == set(json.loads((reads / "run.json").read_bytes())["files"])


@pytest.mark.parametrize("name", ["calls.tsv", "run.json", "sample_qc.tsv", "counts.zarr/notes.txt"])
def test_a_file_of_the_users_is_not_replaced(lab, out, name):
    for path in out.glob("[!.]*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    (out / name).parent.mkdir(exist_ok=True)
    (out / name).write_text("[1]")
    with pytest.raises(DataError, match=f"already holds {name.split('/')[0]}, which lowvaf did not write"):
        lab.call(out)
    assert contents(out) == {name: b"[1]"}


def test_a_link_in_a_results_place_is_not_followed(lab, out, tmp_path):
    (precious := tmp_path / "precious").write_text("mine")
    (out / "calls.tsv").unlink()
    (out / "calls.tsv").symlink_to(precious)
    assert records(lab.call(out)) == records(lab.folder / "finished")
    assert precious.read_text() == "mine"


def test_a_rerun_keeps_what_the_user_added_or_edited(lab, out, capsys):
    mine = dict.fromkeys(["notes.txt", "counts.zarr/bases/notes.txt", "a" * 32, ".partial-mine"], b"mine")
    for name in [*mine, "calls.xlsx"]:
        (out / name).write_text("mine")
    lab.call(out, **STRICTER)
    (aside,) = out.glob("earlier-*")
    assert str(aside) in capsys.readouterr().err
    assert contents(aside) == {"calls.xlsx": b"mine"}
    assert mine.items() <= contents(lab.call(out)).items()
    assert list(out.glob("earlier-*")) == [aside]
    checksums = json.loads((out / "run.json").read_bytes())["sha256"]
    assert checksums["calls.xlsx"] == hashlib.sha256((out / "calls.xlsx").read_bytes()).hexdigest()


def test_a_record_cannot_name_files_outside_its_folder(lab, out, tmp_path):
    (precious := tmp_path / "precious").write_text("mine")
    record = json.loads((out / "run.json").read_bytes())
    (out / "run.json").write_text(
        json.dumps(record | {"files": [*record["files"], "../precious", str(precious), ".."]})
    )
    lab.call(out, calling={"min_qval": 99})
    assert precious.read_text() == "mine"


def test_results_that_a_rerun_lacks_do_not_linger(lab, out):
    known = lab.write("hotspots.tsv", lab.truth[["chrom", "pos", "ref", "alt"]][:1].to_csv(sep="\t", index=False))
    assert (lab.call(out, calling={"known_variants": known}) / "known.tsv").exists()
    assert not (lab.call(out) / "known.tsv").exists()


def test_counting_alone_never_destroys_calls(lab, out):
    before = records(out)
    assert records(lab.pileup(out)) == before
    lab.pileup(out, **STRICTER)
    (aside,) = out.glob("earlier-*")
    assert records(aside) == before
    assert {path.name for path in out.glob("[!.]*")} == {aside.name, "counts.zarr", "run.json"}


def test_a_result_is_not_replaced_by_the_run_that_reads_it(lab, out):
    before = contents(out)
    for keys in ({"model": {"saved": out / "model.zarr"}}, {"calling": {"known_variants": out / "calls.vcf.gz"}}):
        with pytest.raises(DataError, match=r"is a result in .* which this run would replace"):
            lab.call(out, **keys)
    assert contents(out) == before


def test_a_link_to_a_folder_serves_as_one(lab, out, tmp_path):
    (link := tmp_path / "link").symlink_to(out)
    assert records(lab.call(link)) == records(lab.folder / "finished")
    assert link.is_symlink()


@pytest.mark.parametrize("name", ["file", "file/below", "dangling"])
def test_an_out_that_is_no_folder(lab, tmp_path, name):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "dangling").symlink_to(tmp_path / "nowhere")
    with pytest.raises(DataError, match=f"Cannot write in .*{name}: Not a directory. .* --out"):
        lab.call(tmp_path / name)
    assert contents(tmp_path) == {"file": b"mine"}


def test_a_read_only_out(lab, tmp_path):
    def enter_without_privilege():
        run = lab.run(out)
        if os.geteuid() == 0:
            os.seteuid(NOBODY)
        with pytest.raises(DataError, match=r"Cannot write in .* Permission denied"), run.folder.locked():
            pass
        raise SystemExit(0)

    (out := tmp_path / "out").mkdir(0o555)
    assert Forked([], tmp_path / "log", enter_without_privilege).wait() == (0, "")


@pytest.mark.parametrize("store", ["counts.zarr", "model.zarr"])
def test_a_store_from_a_newer_version_is_refused_by_name(lab, out, store):
    for path in (out / store / ".zattrs", out / store / ".zmetadata"):
        path.write_text(path.read_text().replace('"format_version": 2', '"format_version": 3'))
    with pytest.raises(DataError, match=f"{store} has format version 3, .* Upgrade lowvaf"):
        open_counts(out / store) if store == "counts.zarr" else lab.call("new", model={"saved": out / store})


def test_a_store_that_has_lost_a_chunk_is_refused(out):
    next(out.glob("counts.zarr/bases/0*")).unlink()
    with pytest.raises(DataError, match="has lost part of `bases`"):
        open_counts(out / "counts.zarr")


def test_an_open_run_outlives_the_clearing_of_its_work(lab, out):
    """As when one notebook is still open while another publishes other parameters."""
    run = lab.run(out)
    run.counts()
    lab.call(out, **STRICTER)
    assert len(run.calls()) > 0
    assert records(run.publish()) == records(lab.folder / "finished")
