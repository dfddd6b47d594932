"""Where chunks of work run: in this process, on local workers, or on Dask."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from lowvaf.config.parameters import ClusterOptions
from lowvaf.errors import LowvafError
from lowvaf.runner.machine import default_workers
from lowvaf.runner.progress import Progress

T = TypeVar("T")
Submit = Callable[[Callable[[], Any]], Future]
TASKS_AHEAD = 8
"""For each worker. Results are taken in order, so this bounds how many can pile up."""
CAN_FORK = sys.platform == "linux"
"""A forked process has the libraries already imported. Other systems cannot fork safely."""


class Workers:
    """Starts its workers when they are first needed, and stops them on `close`."""

    def __init__(
        self, count: int | None, progress: Progress, scheduler: str | None = None, cluster: ClusterOptions | None = None
    ) -> None:
        self.count = count or default_workers()
        self.progress = progress
        self._scheduler, self._cluster = scheduler, cluster
        self._submit: Submit | None = None
        self._stack = ExitStack()

    @property
    def is_remote(self) -> bool:
        return self._scheduler is not None or self._cluster is not None

    @contextmanager
    def scheduler(self) -> Iterator[str | None]:
        """The address by which another process can use the same cluster, if there is one."""
        if self._scheduler is None and self._cluster is not None:
            from lowvaf.runner.cluster import submitted_jobs

            with submitted_jobs(self._cluster) as address:
                yield address
        else:
            yield self._scheduler

    def map(self, label: str, function: Callable[..., T], tasks: Sequence[tuple]) -> Iterator[T]:
        """The results of `function(*task)`, in order. A task may run twice, as it does when Dask loses a worker."""
        jobs = [partial(function, *task) for task in tasks]
        is_small = not jobs or (not self.is_remote and min(self.count, len(jobs)) == 1)
        results = (job() for job in jobs) if is_small else self._spread(self._start(), jobs)
        return self.progress.track(label, results, len(jobs))

    def _start(self) -> Submit:
        if self._submit is None and self.is_remote:
            from lowvaf.runner.cluster import dask_workers

            started = dask_workers(self._scheduler, self._cluster, self.progress)
            self._submit, self.count = self._stack.enter_context(started)
        elif self._submit is None:
            self._submit = self._stack.enter_context(_local_workers(self.count))
        return self._submit

    def _spread(self, submit: Submit, jobs: Sequence[Callable[[], T]]) -> Iterator[T]:
        try:
            futures = map(submit, jobs)
            running = deque(islice(futures, TASKS_AHEAD * self.count))
            while running:
                result = running.popleft().result()
                running.extend(islice(futures, 1))
                yield result
        except Exception:
            # The fault passes through the workers' own context, which stops them and may put it into plain words.
            self._submit = None
            with self._stack:
                raise

    def close(self) -> None:
        self._submit = None
        self._stack.close()


@contextmanager
def _local_workers(count: int) -> Iterator[Submit]:
    from pebble import CONSTS, ProcessExpired, ProcessPool

    CONSTS.sleep_unit = 0.01  # A pool takes this long to stop, and each stage of a notebook has its own.

    xr.Variable("x", np.zeros(1))  # This makes xarray import Dask, which each worker would otherwise do.
    context: Any = multiprocessing.get_context("fork" if CAN_FORK else "spawn")
    pool = ProcessPool(count, initializer=_follow_parent, context=context)
    try:
        # This forks them all, before the progress bar starts a thread and takes over the terminal.
        # Ctrl-C in the middle of a fork would be lost, and would leave locks held.
        with uninterrupted():
            pool.schedule(int)
        yield pool.schedule
    except (ProcessExpired, BrokenProcessPool):
        raise LowvafError(
            "A worker was killed, most likely for lack of memory. Run again with fewer --workers: "
            "finished chunks are kept."
        ) from None
    finally:
        # After a fault or Ctrl-C, nobody waits for what they are doing.
        pool.stop()
        pool.join()


def _follow_parent() -> None:
    """Do not outlive a parent that is killed."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def watch() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and its kin. Blocking them would not do, since any of the libraries' threads can take a signal."""
    is_main = threading.current_thread() is threading.main_thread()
    caught: list[int] = []
    before = {
        number: signal.signal(number, lambda number, _: caught.append(number))
        for number in ((signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if is_main else ())
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
