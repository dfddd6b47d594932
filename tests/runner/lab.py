"""A small simulated run on disk, and ways to put it through lowvaf."""

import gzip
import json
import multiprocessing
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from lowvaf import Run, cli, open_counts, stores
from lowvaf.config.simulation import Simulation
from lowvaf.outputs.tables import read_table
from lowvaf.pileup import panel
from lowvaf.simulate.reads import write_run

METHODS = ["hierarchical", "needlestack", "backtrack", "aggregate"]
COMMAND = [sys.executable, "-m", "lowvaf"]
KEY = ["sample", "chrom", "pos", "ref", "alt"]
SMALL = {
    "samples": 3,
    "depth": 400,
    "layout": "paired",
    "targets": 4,
    "target_length": 140,
    "contigs": 2,
    "random_variants": [{"count": 6, "vaf": [0.1, 0.3]}, {"count": 2, "vaf": 0.2, "kind": "deletion", "length": 3}],
}


class Lab:
    def __init__(self, folder, **simulation):
        self.folder, self.data = folder, folder / "data"
        self.data.mkdir(parents=True)
        self.made = write_run(Simulation(**SMALL | simulation), self.data)
        self.bams = sorted(self.data.glob("reads/*.bam"))
        self.truth = read_table(self.data / "truth.tsv")
        self.keys = {"samples": self.made.samples, "reference": self.made.reference, "targets": self.made.targets}

    def write(self, name, text):
        (self.folder / name).write_text(text, "utf-8")
        return self.folder / name

    def file(self, **keys):
        """A parameter file: the simulated run's, with these keys changed."""
        return self.write("run.yaml", yaml.dump(json.loads(json.dumps(self.keys | keys, default=str))))

    def run(self, out="out", workers=1, scheduler=None, **keys):
        return Run.from_file(self.file(**keys), self.folder / out, workers, scheduler, progress=True)

    def call(self, out="out", workers=1, scheduler=None, **keys):
        cli.call(self.file(**keys), self.folder / out, workers, scheduler)
        return self.folder / out

    def pileup(self, out="out", **keys):
        cli.pileup(self.file(**keys), self.folder / out, 1)
        return self.folder / out

    def arguments(self, out="out", workers=1, **keys):
        return ["call", str(self.file(**keys)), "--out", str(self.folder / out), "--workers", str(workers)]


def small_chunks(monkeypatch):
    monkeypatch.setattr(panel, "REGION_SIZE", 256)
    monkeypatch.setattr(stores, "MOST_POSITIONS", 256)
    monkeypatch.setattr(stores, "SAMPLES_IN_A_CHUNK", 2)
    monkeypatch.setattr(stores, "ROWS_IN_A_CHUNK", 4)


def records(out):
    """All that a finished run says, but for when and where it ran."""
    assert all((out / name).exists() for name in json.loads((out / "run.json").read_bytes())["files"])
    found = {path.name: path.read_text("utf-8") for path in out.glob("*.tsv")}
    lines = gzip.decompress((out / "calls.vcf.gz").read_bytes()).decode().splitlines()
    found["vcf"] = [line for line in lines if not line.startswith("##")]
    counts = open_counts(out / "counts.zarr")
    return found | {name: counts[name].to_numpy().tolist() for name in ("bases", "allele_count", "allele_depth")}


def contents(folder):
    """Every file under a folder with its bytes, but for lowvaf's work in progress."""
    files = (path for path in folder.rglob("*") if path.is_file() and ".lowvaf" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def cells(table):
    return set(table[KEY].itertuples(index=False, name=None))


class Forked:
    """The command in a process group of its own. Forked, as a new interpreter would spend 1.5 s on imports."""

    def __init__(self, arguments, log, prepare=lambda: None):
        def main():
            os.setsid()
            signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
            sys.stdout = sys.stderr = Path(log).open("w", buffering=1)  # noqa: SIM115
            sys.argv = ["lowvaf", *map(str, arguments)]
            prepare()
            cli.main()

        self.log, self.process = Path(log), multiprocessing.get_context("fork").Process(target=main)
        self.process.start()

    def wait(self):
        """The exit status and the output, having checked that it left no process behind."""
        self.process.join(300)
        self.process.kill()
        wait_until(lambda: not members(self.process.pid))
        said = self.log.read_text()
        assert "Traceback" not in said, said
        return self.process.exitcode, said


def members(group):
    """The living processes of a process group."""
    found = []
    for process in psutil.process_iter(["status"]):
        with suppress(ProcessLookupError):
            found += [process] * (os.getpgid(process.pid) == group and process.info["status"] != psutil.STATUS_ZOMBIE)
    return found


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result
