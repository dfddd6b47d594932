"""The first run after an install or an upgrade, which compiles the kernels."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from lowvaf.compiled import is_cached
from lowvaf.outputs.text import write_fields
from lowvaf.pileup.mates import count_records
from lowvaf.runner.workers import Workers

NOTICE = "Compiling lowvaf's code for this machine. That takes about half a minute, in the first run only."


@contextmanager
def compiling(workers: Workers, method: str, *, counts_reads: bool) -> Iterator[None]:
    """Around the first stage. If its code is not compiled yet, say so, and compile the next stage's meanwhile."""
    if is_cached(count_records if counts_reads else write_fields):
        yield
        return
    workers.progress.say(NOTICE)
    if workers.count == 1 or workers.is_remote or not counts_reads:
        yield
        return
    command = [sys.executable, "-P", "-m", "lowvaf.warm_up", method]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as helper:
        workers.does_first_task_alone = True
        try:
            yield
        except BaseException:
            helper.kill()
            raise
        finally:
            workers.does_first_task_alone = False
