"""Real Dask processes on loopback, and a stand-in for a queue."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest

from lowvaf import DataError, LowvafError, ParameterError
from lowvaf.config.parameters import ClusterOptions
from lowvaf.outputs.tables import read_table
from lowvaf.runner.cache import code_key
from lowvaf.runner.cluster import job_cluster
from lowvaf.runner.progress import Progress
from lowvaf.runner.workers import Workers
from tests.report.runs import light_notebooks, reported
from tests.runner.lab import COMMAND, Lab, cells, members, records, wait_until

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
JOB_OPTIONS = {"scheduler_options": {"host": "127.0.0.1"}, "worker_extra_args": LOOPBACK}
# It dies between writing a chunk of the counts store and giving it its name.
DOOMED = """
import os, sys
sys.addaudithook(lambda event, given: event == "os.rename" and ".zarr" in str(given[0]) and os.kill(os.getpid(), 9))
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("cluster"), samples=6)
    lab.local = records(lab.call("local"))
    code_key.cache_clear()
    return lab


@pytest.fixture(scope="module")
def dask(lab):
    """Starts a Dask process, which ends with the module."""

    def start(*arguments):
        log = stack.enter_context((lab.folder / "dask.log").open("a"))
        process = subprocess.Popen([sys.executable, "-m", "dask", *arguments, *LOOPBACK], cwd=lab.data, stderr=log)
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        yield start


def test_a_scheduler_gives_a_local_runs_results_through_the_loss_of_a_worker(lab, dask, capsys, monkeypatch):
    file = lab.folder / "scheduler.json"
    scheduler = dask("scheduler", "--port", "0", "--scheduler-file", file)
    wait_until(lambda: file.exists() and file.read_text().endswith("\n}"))
    address = json.loads(file.read_text())["address"]
    doomed = dask("worker", address, "--no-nanny", "--nthreads", "1", "--preload", DOOMED)
    with ThreadPoolExecutor(1) as thread:
        # The doomed worker is alone until it dies, so it surely dies in mid-run.
        rescue = thread.submit(lambda: (doomed.wait(300), dask("worker", address, "--no-nanny", "--nthreads", "2")))
        assert records(lab.call("rescued", scheduler=address)) == lab.local
        assert rescue.result()[0] == -signal.SIGKILL
    assert f"Waiting for workers to join the Dask scheduler at {address}" in capsys.readouterr().err
    assert records(lab.call("undisturbed", scheduler=address)) == lab.local

    long_deletions = [{"count": 3, "vaf": 0.3, "kind": "deletion", "length": 15}]
    tagged = Lab(lab.folder / "umis", depth=150, umi={"length": 6, "duplex": True}, random_variants=long_deletions)
    local, remote = tagged.call("local"), tagged.call("remote", scheduler=address)
    assert records(remote) == records(local) and cells(tagged.truth) <= cells(read_table(remote / "calls.tsv"))
    said = capsys.readouterr().err
    assert [said.count(step) >= 2 for step in ("Finding molecules", "Realigning reads")] == [True, True]

    content = lab.bams[0].read_bytes()
    (damaged := lab.folder / "damaged.bam").write_bytes(content[:9000] + bytes(9) + content[9009:])
    (lab.folder / "damaged.bam.bai").write_bytes(lab.bams[0].with_suffix(".bam.bai").read_bytes())
    with pytest.raises(DataError, match=r"damaged\.bam"):
        lab.call("damaged", scheduler=address, samples=[damaged, lab.bams[1]])

    with monkeypatch.context() as patched, pytest.raises(LowvafError, match="has another version of lowvaf"):
        patched.setattr("lowvaf.runner.cluster.code_key", lambda *names: "older")
        lab.call("older", scheduler=address)

    with pytest.raises(LowvafError, match="The Dask scheduler went away"):
        for _ in Workers(1, Progress(shown=False), address).map("", time.sleep, [(0,), (900,)]):
            scheduler.kill()


def test_an_address_that_is_none(lab):
    with pytest.raises(LowvafError, match="Cannot reach the Dask scheduler at tpc://"):
        lab.call("nowhere", scheduler="tpc://127.0.0.1:1")


@pytest.mark.parametrize(
    ("system", "lines"),
    [
        ("slurm", ["#SBATCH -p short", "#SBATCH --cpus-per-task=3", "#SBATCH --mem=6G", "#SBATCH -t 04:00:00"]),
        ("sge", ["#$ -q short", "#$ -l h_rt=04:00:00"]),
        ("lsf", ["#BSUB -q short", "#BSUB -n 3", "#BSUB -W 04:00"]),
        ("pbs", ["#PBS -q short", "#PBS -l select=1:ncpus=3:mem=5723MB", "#PBS -l walltime=04:00:00"]),
    ],
)
def test_the_job_script(system, lines):
    options = JOB_OPTIONS | {"job_script_prologue": ["module load python"]}
    options |= {"use_stdin": True} if system == "lsf" else {}
    with job_cluster(ClusterOptions(queue_system=system, cores=3, queue="short", options=options)) as cluster:
        script, address = cluster.job_script(), cluster.scheduler_address
    *header, command = script.strip().splitlines()
    assert {*lines, "module load python"} <= set(header), script
    assert command.startswith(f"{sys.executable} -m distributed.cli.dask_worker {address}")
    assert "--nthreads 1 " in command and "--nworkers 3 " in command


def test_a_misspelt_option_is_refused():
    with pytest.raises(ParameterError, match=r"(?s)cluster: .*acount"):
        job_cluster(ClusterOptions(queue_system="slurm", options=JOB_OPTIONS | {"acount": "lab"}))


@pytest.fixture
def queue(tmp_path, monkeypatch):
    """Puts commands of these Python lines first on the PATH."""

    def install(**commands):
        for name, code in commands.items():
            (tmp_path / name).write_text(f"#!{sys.executable}\nimport os, subprocess, sys\n{code}\n")
            (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    return install


@pytest.mark.parametrize("command", ["call", "run"])
def test_a_cluster_section_submits_jobs_once_and_cancels_them(lab, queue, tmp_path, command):
    queue(
        sbatch="log, script = open('job.log', 'a'), open(sys.argv[1]).read()\n"
        "job = subprocess.Popen(['bash', '-c', script], stdout=log, stderr=log, start_new_session=True)\n"
        "print('Submitted batch job', job.pid); print(job.pid, file=open('submitted', 'a'))",
        scancel="print(sys.argv[1], file=open('cancelled', 'a'), flush=True); os.killpg(int(sys.argv[1]), 9)",
    )
    cluster = {"queue_system": "slurm", "jobs": 1, "cores": 1, "options": JOB_OPTIONS}
    if command == "call":
        lab.call(command, cluster=cluster)
    else:
        reported(lab.run(command, cluster=cluster), light_notebooks(tmp_path / "mine"))
    assert records(lab.folder / command) == lab.local
    (job,) = (tmp_path / "submitted").read_text().split()
    assert job in (tmp_path / "cancelled").read_text().split()
    wait_until(lambda: not members(int(job)))


@pytest.mark.parametrize("cause", ["invalid partition specified", "No such file or directory: 'sbatch'"])
def test_a_refused_job_is_reported_in_the_queues_words(lab, queue, monkeypatch, caplog, tmp_path, cause):
    queue(**{"sbatch": f"sys.exit('sbatch: error: {cause}')"} if "partition" in cause else {})
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(LowvafError, match=f"(?s)Cannot submit the cluster's jobs: .*{cause}"):
        lab.call("refused", cluster={"queue_system": "slurm", "jobs": 2, "options": JOB_OPTIONS})
    assert not [record for record in caplog.records if record.exc_info]


def test_ctrl_c_cancels_jobs_that_still_wait(lab, queue, tmp_path):
    queue(sbatch="print('Submitted batch job 7')", scancel="print(sys.argv[1], file=open('cancelled', 'a'))")
    arguments = lab.arguments("waiting", cluster={"queue_system": "slurm", "jobs": 1, "options": JOB_OPTIONS})
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        [*COMMAND, *arguments], stderr=subprocess.PIPE, text=True, preexec_fn=as_in_a_terminal
    ) as run:
        first_line = run.stderr.readline()
        time.sleep(0.5)
        run.send_signal(signal.SIGINT)
        assert (run.stderr.read(), run.wait()) == ("", 130)
    assert first_line.startswith("Waiting for workers")
    assert (tmp_path / "cancelled").read_text() == "7\n"
