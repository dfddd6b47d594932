"""One large run through Dask, from BAM files to the report: 100 simulated samples by 10 Mb at 100x.

Four libraries are simulated, 7 GB in all, and each stands for 25 samples. An argument gives other megabases.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import yaml
from distributed import LocalCluster

from tests.benchmarks.bench_scale import GERMLINE_IN_A_MEGABASE
from tests.benchmarks.measure import EXOME, inputs_of, simulated

SAMPLES, LIBRARIES, WORKERS = 100, 4, 2


def linked_reads(run, folder):
    libraries = sorted(run.glob("reads/*.bam"))
    folder.mkdir()
    for number in range(SAMPLES):
        for suffix in ("", ".bai"):
            os.link(f"{libraries[number % LIBRARIES]}{suffix}", folder / f"sample{number:03}.bam{suffix}")
    return str(folder)


def watched(command):
    """Wall and CPU seconds of this process's descendants, and their peak megabytes: together, and of the largest."""
    start, cpu, together, largest = time.perf_counter(), {}, 0, 0
    with subprocess.Popen(command) as running:
        while running.poll() is None:
            found = [one.as_dict(["pid", "cpu_times", "memory_info"]) for one in psutil.Process().children(True)]
            found = [one for one in found if all(one.values())]
            cpu |= {one["pid"]: sum(one["cpu_times"][:2]) for one in found}
            sizes = [one["memory_info"].rss >> 20 for one in found]
            together, largest = max(together, sum(sizes)), max([largest, *sizes])
            time.sleep(0.5)
    assert running.returncode == 0
    return {"wall": time.perf_counter() - start, "cpu": sum(cpu.values()), "together": together, "largest": largest}


def main(megabases=10):
    germline = {"count": round(GERMLINE_IN_A_MEGABASE * megabases), "vaf": 0.5, "carriers": 1}
    targets = round(megabases * 1e6 / EXOME["target_length"])
    run = simulated(**EXOME, samples=LIBRARIES, targets=targets, contigs=4, random_variants=[germline])
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, dashboard_address=None, memory_limit="2GB") as cluster,
    ):
        parameters, out = Path(folder, "cohort.yaml"), Path(folder, "out")
        parameters.write_text(yaml.safe_dump(inputs_of(run) | {"samples": linked_reads(run, Path(folder, "reads"))}))
        command = ["run", parameters, "--out", out, "--scheduler", cluster.scheduler_address]
        print(json.dumps(watched([sys.executable, "-m", "lowvaf", *command])), flush=True)
        subprocess.run(["du", "-sm", *sorted(out.glob("[!.]*")), out / ".lowvaf/pieces", out / ".lowvaf"], check=True)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
