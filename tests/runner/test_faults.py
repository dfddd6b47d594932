"""Runs that are killed, interrupted or out of disk. LOWVAF_FAULT_ROUNDS sets at how many moments each is tried."""

import errno
import itertools
import json
import os
import random
import resource
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from lowvaf import DataError, LowvafError
from lowvaf.runner import machine
from lowvaf.runner.progress import Progress
from lowvaf.runner.workers import Workers
from tests.runner.lab import Forked, Lab, contents, members, records, wait_until

ROUNDS = int(os.environ.get("LOWVAF_FAULT_ROUNDS", "3"))
STRICTER = {"pileup": {"min_base_quality": 35}}
CHANGES = ("os.rename", "os.mkdir", "os.link", "os.remove", "os.rmdir")


def no_space():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


FAULTS = {
    "kill": (lambda: os.kill(os.getpid(), signal.SIGKILL), -signal.SIGKILL),
    "ctrl-c": (lambda: os.killpg(0, signal.SIGINT), 130),
    "terminate": (lambda: os.kill(os.getpid(), signal.SIGTERM), 143),
    "full disk": (no_space, 1),
}


def before_each_change(folder, action):
    """Have this process call `action(event, path)` whenever it is about to change something under the folder."""
    owner = os.getpid()

    def hook(event, arguments):
        is_change = event in CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if is_change and os.getpid() == owner and str(arguments[0]).startswith(str(folder)):
            action(event, Path(arguments[0]))

    sys.addaudithook(hook)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """With a finished run in `earlier`, and what a run with STRICTER parameters says."""
    lab = Lab(tmp_path_factory.mktemp("faults"))
    lab.earlier, lab.inputs = contents(lab.call("earlier")), contents(lab.data)
    lab.expected = records(lab.call("stricter", **STRICTER))
    assert lab.expected != records(lab.folder / "earlier")
    yield lab
    assert contents(lab.data) == lab.inputs


def over_earlier(lab, prepare, workers=2):
    """Start the stricter run in a copy of the earlier one's folder."""
    shutil.rmtree(out := lab.folder / "out", ignore_errors=True)
    shutil.copytree(lab.folder / "earlier", out)
    return Forked(lab.arguments("out", workers, **STRICTER), lab.folder / "log", prepare)


def strike(lab, fault, is_the_moment, workers=2):
    action = FAULTS[fault][0]
    hook = lambda *change: is_the_moment(*change) and action()  # noqa: E731
    return over_earlier(lab, lambda: before_each_change(lab.folder / "out", hook), workers).wait()


def assert_recovers(lab):
    out = lab.call(**STRICTER)
    assert records(out) == lab.expected
    assert not [path for path in out.rglob("*") if "partial" in path.name or path.name.startswith("old-")]


def assert_one_whole_run(lab):
    assert contents(lab.folder / "out") == lab.earlier or records(lab.folder / "out") == lab.expected


@pytest.fixture(scope="module")
def moments(lab):
    """How many changes a run makes on disk."""
    count, tally = itertools.count(1), lab.folder / "tally"
    note = lambda *_: tally.write_text(str(next(count)))  # noqa: E731
    assert over_earlier(lab, lambda: before_each_change(lab.folder / "out", note)).wait()[0] == 0
    return int(tally.read_text())


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_any_moment(lab, moments, fault):
    statuses = set()
    for moment in random.Random(fault).sample(range(moments), min(ROUNDS, moments)):
        changes = itertools.count()
        status, said = strike(lab, fault, lambda *_, changes=changes, moment=moment: next(changes) == moment)
        statuses.add(status)
        # Some steps may fail harmlessly, such as making a folder that is there already.
        assert status == FAULTS[fault][1] or (fault, status) == ("full disk", 0), (moment, said)
        assert status != 1 or "No space left on device" in said, (moment, said)
        if fault != "kill" or (lab.folder / "out" / "run.json").exists():
            assert_one_whole_run(lab)
        assert_recovers(lab)
    assert FAULTS[fault][1] in statuses


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_while_results_are_swapped(lab, fault):
    status, _ = strike(lab, fault, lambda event, path: event == "os.rename" and path.match("staging/counts.zarr"), 1)
    out = lab.folder / "out"
    assert status == FAULTS[fault][1]
    if fault == "kill":
        assert not (out / "run.json").exists()
        (old,) = out.glob(".lowvaf/old-*")
        assert contents(old.rename(lab.folder / "rescued")) == lab.earlier
    else:
        assert_one_whole_run(lab)
    assert_recovers(lab)


@pytest.mark.parametrize("limit", [200, 4000])
def test_files_that_cannot_grow(lab, limit):
    def limited():
        sys.stderr = sys.stdout = os.fdopen(writer, "w", buffering=1)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    reader, writer = os.pipe()
    assert over_earlier(lab, limited).wait()[0] == 1
    os.close(writer)
    with os.fdopen(reader) as said:
        assert said.read().splitlines()[-1].startswith("Error: File too large")
    assert contents(lab.folder / "out") == lab.earlier
    assert_recovers(lab)


def test_a_second_run_on_one_folder_is_turned_away(lab):
    paused, go_on = lab.folder / "paused", lab.folder / "go on"

    def pause(event, path):
        if "pieces" in path.parts and not paused.exists():
            paused.touch()
            wait_until(go_on.exists)

    first = over_earlier(lab, lambda: before_each_change(lab.folder / "out", pause), 1)
    wait_until(paused.exists)
    try:
        with pytest.raises(DataError, match="Another lowvaf run is writing in"):
            lab.call()
    finally:
        go_on.touch()
    assert first.wait()[0] == 0
    assert records(lab.folder / "out") == lab.expected


def test_eight_runs_at_once(lab):
    file = lab.file(**STRICTER)
    outs = [lab.folder / "reports" / f"run{number}" for number in range(8)]
    runs = [Forked(["call", file, "--out", out, "--workers", 2], lab.folder / f"{out.name}.log") for out in outs]
    assert [run.wait()[0] for run in runs] == [0] * 8
    assert all(records(out) == lab.expected for out in outs)


def test_work_damaged_by_a_power_cut_is_done_again(lab):
    out = lab.call("cut", **STRICTER)
    for pattern, size in (("counts-*/totals", 0), ("fitted-*/fit0", 100)):
        (path,) = out.glob(f".lowvaf/{pattern}")
        os.truncate(path, size)
        keys = STRICTER | {"calling": {"min_qval": 30 + size}}
        with pytest.raises(DataError, match=r"damaged.*Run again"):
            lab.call("cut", **keys)
        lab.call("cut", **keys)
    assert records(lab.call("cut", **STRICTER)) == lab.expected
    assert json.loads((out / "run.json").read_bytes())["samples"].keys() == {"sample01", "sample02", "sample03"}


def test_a_killed_worker_is_reported():
    workers = Workers(2, Progress(shown=False))
    with pytest.raises(LowvafError, match="A worker was killed"):
        list(workers.map("Dying", signal.raise_signal, [(signal.SIGKILL,)] * 2))
    assert list(workers.map("Living", abs, [(-1,), (-2,)])) == [1, 2]
    workers.close()


def test_workers_stop_at_once_even_while_they_send_a_result():
    for _ in range(5):
        workers = Workers(2, Progress(shown=False))
        assert len(next(workers.map("Sending", bytes, [(1 << 23,)] * 50))) == 1 << 23
        workers.close()


def test_busy_workers_do_not_outlive_a_killed_run(tmp_path):
    run = Forked(
        [], tmp_path / "log", lambda: list(Workers(3, Progress(shown=False)).map("", time.sleep, [(900,)] * 3))
    )
    wait_until(lambda: len(members(run.process.pid)) == 4)
    run.process.kill()
    assert run.wait()[0] == -signal.SIGKILL


def test_ctrl_c_in_the_middle_of_a_fork(lab):
    run = over_earlier(lab, lambda: os.register_at_fork(before=lambda: signal.raise_signal(signal.SIGINT)))
    assert run.wait() == (130, "")


def test_the_default_number_of_workers_fits_the_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 1 << 23, "SC_PAGE_SIZE": 1 << 12}.get)
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "environ", {})
    assert machine.default_workers() == 32
    (tmp_path / "own").write_text("0::/job/step\n")
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / "job/memory.max").write_text(f"{6 << 30}\n")
    assert Workers(None, Progress(shown=False)).count == 6
    os.environ |= {"SLURM_MEM_PER_CPU": "512", "SLURM_CPUS_ON_NODE": "8"}
    assert machine.default_workers() == 4
    os.environ["SLURM_MEM_PER_NODE"] = "500"
    assert machine.default_workers() == 1
