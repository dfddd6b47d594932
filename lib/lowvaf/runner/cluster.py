"""Dask workers: those of a running scheduler, or jobs that dask-jobqueue submits."""

import platform
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from lowvaf.config.parameters import ClusterOptions
from lowvaf.errors import LowvafError, ParameterError
from lowvaf.runner.cache import code_key
from lowvaf.runner.progress import Progress
from lowvaf.runner.variables import PACKAGE

NO_DASK = "A cluster needs Dask. Install lowvaf with its `cluster` extra: see docs/clusters.md."
if sys.modules.get("dask") is None:
    sys.modules.pop("dask", None)
try:
    import distributed
    from distributed.client import ClosedClientError
except ImportError:
    raise ParameterError(NO_DASK) from None

GIGABYTES_A_CORE = 2
FEWEST_WORKERS_TO_FEED = 16
"""Workers may join after the work has been cut up."""


def job_cluster(options: ClusterOptions) -> Any:
    """A cluster that has submitted nothing yet."""
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        import dask_jobqueue
    except ImportError:
        raise ParameterError(NO_DASK) from None
    # That import makes Ctrl-C exit with status 0, as if the run had finished.
    signal.signal(signal.SIGINT, on_interrupt)
    is_lsf, scheduler_options = options.queue_system == "lsf", options.options.get("scheduler_options", {})
    arguments = {
        "cores": options.cores,
        "processes": options.cores,
        "memory": options.memory or f"{GIGABYTES_A_CORE * options.cores}GB",
        # LSF takes hours and minutes only.
        "walltime": ":".join(options.walltime.split(":")[:2]) if is_lsf else options.walltime,
        "queue": options.queue,
    } | options.options
    try:
        arguments["scheduler_options"] = {"dashboard": False, "dashboard_address": None} | scheduler_options
        return getattr(dask_jobqueue, f"{options.queue_system.upper()}Cluster")(**arguments)
    except (TypeError, ValueError) as error:
        raise ParameterError(f"cluster: dask-jobqueue refuses these settings: {error}") from None


@contextmanager
def submitted_jobs(options: ClusterOptions) -> Iterator[str]:
    """The address of a scheduler whose workers are jobs of a batch system. They are cancelled at the end."""
    with ExitStack() as stack:
        try:
            cluster = stack.enter_context(job_cluster(options))
            cluster.sync(_submit_jobs, cluster, options.jobs)
        except (OSError, ValueError, RuntimeError) as error:
            raise LowvafError(f"Cannot submit the cluster's jobs: {error}") from None
        yield cluster.scheduler_address


@contextmanager
def dask_workers(
    scheduler: str | None, options: ClusterOptions | None, progress: Progress
) -> Iterator[tuple[Callable[[Callable], Future], int]]:
    """A way to submit work, and how much can run at once. A scheduler's address wins over a `cluster` section."""
    with ExitStack() as stack:
        expected = FEWEST_WORKERS_TO_FEED if options is None else options.jobs * options.cores
        if scheduler is None and options is not None:
            scheduler = stack.enter_context(submitted_jobs(options))
        try:
            client = stack.enter_context(distributed.Client(scheduler, set_as_default=False))
        except (OSError, ValueError, RuntimeError) as error:
            raise LowvafError(f"Cannot reach the Dask scheduler at {scheduler}: {error}") from None
        if not (threads := sum(client.nthreads().values())):
            progress.say(f"Waiting for workers to join the Dask scheduler at {client.scheduler.address}")
        try:
            yield partial(client.get_executor(pure=False).submit, _run, code_key()), max(threads, expected)
        except distributed.KilledWorker:
            raise LowvafError(
                "Several Dask workers died on the same chunk, most likely for lack of memory. Give each more."
            ) from None
        except (CancelledError, ClosedClientError):
            raise LowvafError("The Dask scheduler went away. Run again: finished chunks are kept.") from None


async def _submit_jobs(cluster: Any, jobs: int) -> None:
    """Raises what a refused submission says, which `scale` would only log."""
    for _ in range(jobs):
        cluster.worker_spec.update(cluster.new_worker_spec())
    try:
        await cluster
    finally:
        # The cluster cannot close while it holds a job that never started.
        for job in cluster.workers.values():
            job.status = job.status if job.job_id else distributed.Status.failed


def _run(code: str, job: Callable[[], Any]) -> Any:
    """Work is cached under the key of the code that asked for it, so no other code may do it."""
    if code != code_key():
        raise LowvafError(
            f"The Dask worker on {platform.node()} has another version of lowvaf or its libraries, in {PACKAGE}. "
            "Start the workers from the installation that runs this command."
        )
    return job()
