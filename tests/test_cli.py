"""The command as a shell sees it: exit statuses, messages and progress."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.metadata import version

import pysam
import pytest

from lowvaf.runner import counting, progress
from lowvaf.runner.workspace import COMPILING
from tests.runner.lab import COMMAND, Forked, Lab, members, wait_until


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("cli"))


def test_help_loads_no_heavy_library():
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True)
    assert done.returncode == 0 and all(name in done.stdout for name in ("run", "call", "pileup", "export", "init"))
    assert not re.search(r"\| +(numpy|pandas|numba|pysam|xarray)$", done.stderr, re.MULTILINE)


def test_the_version():
    assert subprocess.check_output([*COMMAND, "--version"], text=True) == f"lowvaf {version('lowvaf')}\n"


def test_a_run_leaves_the_environment_as_it_was(lab, monkeypatch):
    monkeypatch.setenv("REF_PATH", "/my/references")
    monkeypatch.delenv("REF_CACHE", raising=False)
    cram, before = lab.folder / "a.cram", dict(os.environ)
    pysam.view("-C", "-T", str(lab.made.reference), "-o", str(cram), str(lab.bams[0]), catch_stdout=False)
    assert lab.run("cram", samples=cram).counts()["bases"].any()
    assert dict(os.environ) == before


def test_a_log_gets_a_few_plain_lines(lab):
    done = subprocess.run([*COMMAND, "call", lab.file(name="007")], cwd=lab.folder, capture_output=True, text=True)
    assert done.returncode == 0
    verdict, converged, controls, results = done.stdout.splitlines()
    assert (verdict, results) == ("8 calls; 3 of 3 samples pass.", f"Results: {lab.folder / 'reports' / '007'}")
    assert converged.endswith("converged.") and controls.startswith("No control was marked")
    record = json.loads((lab.folder / "reports/007/run.json").read_bytes())
    assert (record["converged"], record["notes"]) == (True, [converged, controls])
    assert re.fullmatch(r"([\w ]+: done in [\d.]+ s\n){3,20}", done.stderr.removeprefix(f"{COMPILING}\n")), done.stderr


def test_long_work_tells_a_log_the_time_left(monkeypatch, capsys):
    clock = iter(range(0, 10**6, 60))
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    assert list(progress.Progress(shown=True).track("Counting", range(500), 500)) == list(range(500))
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 10 and lines[4] == "Counting: 50%, about 4:10:00 left"


def test_a_terminal_gets_a_bar_and_ctrl_c_gives_its_cursor_back(lab, monkeypatch):
    def in_a_terminal():
        sys.stderr = sys.stdout = open(inner, "w")  # noqa: PTH123, SIM115
        os.environ["TERM"] = "xterm"

    def shown():
        with suppress(BlockingIOError):
            screen.extend(os.read(outer, 1 << 16))
        return screen.decode(errors="ignore")

    def slowly(alignment, *others):
        time.sleep(900 if alignment.source == lab.bams[-1] else 0.3 * (1 + lab.bams.index(alignment.source)))
        return count_region(alignment, *others)

    (outer, inner), screen, count_region = pty.openpty(), bytearray(), counting.count_region
    os.set_blocking(outer, False)
    monkeypatch.setattr(counting, "count_region", slowly)
    run = Forked(lab.arguments("bar", 2), lab.folder / "log", in_a_terminal)
    try:
        wait_until(lambda: re.search(r"Counting 3 of 3 samples.*━.*67%.*0:00:\d\d", shown()))
        assert len(members(run.process.pid)) == 3
    finally:
        os.killpg(run.process.pid, signal.SIGINT)
    assert run.wait()[0] == 130
    assert "Traceback" not in shown() and shown().rindex("\x1b[?25h") > shown().rindex("\x1b[?25l")
    os.close(outer)
    os.close(inner)


@pytest.mark.parametrize(
    ("arguments", "keys", "status", "message"),
    [
        ("", {}, 2, "Usage"),
        ("cal FILE", {}, 2, "No such command"),
        ("call FILE --workers 0", {}, 2, "--workers"),
        ("call absent.yaml", {}, 2, "Cannot read the parameter file"),
        ("call .", {}, 2, "Is a directory"),
        ("call FILE", {"modle": {}}, 2, "Did you mean `model`"),
        ("call FILE", {"name": "../above"}, 2, "cannot name a folder"),
        ("call FILE", {"reference": "absent.fa"}, 1, "absent.fa does not exist"),
        ("pileup FILE", {"targets": "sim9:1-100"}, 1, "sim9"),
        ("call FILE", {"model": {"saved": "absent.zarr"}}, 1, "absent.zarr"),
        ("call FILE --out run.yaml", {}, 1, "Cannot write in"),
        (f"call FILE --out {'x' * 300}", {}, 1, "File name too long"),
        ("call FILE --scheduler tpc://127.0.0.1:1", {}, 1, "Cannot reach the Dask scheduler"),
        ("export absent.zarr counts.tsv", {}, 1, "is not a lowvaf store"),
        ("export run.yaml counts.tsv", {}, 1, "is not a lowvaf store"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_mistake_gets_a_message_and_its_status(lab, monkeypatch, arguments, keys, status, message):
    monkeypatch.chdir(lab.folder)
    found, said = Forked(arguments.replace("FILE", lab.file(**keys).name).split(), "log").wait()
    assert found == status and message in said, said
