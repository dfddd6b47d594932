"""The kernel that a run's notebooks share. It starts, and imports lowvaf, while the command is still importing."""

import gc
import logging
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from jupyter_client import AsyncKernelClient, AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_core.utils import ensure_event_loop, run_sync

LONGEST_SOCKET_FOLDER = 70
"""A socket's whole path must fit into about 100 bytes."""
IMPORTED_AHEAD = ("lowvaf.runner.run", "lowvaf.report.tables")


@contextmanager
def started_kernel() -> Iterator["Kernel"]:
    short = None if len(os.fsencode(tempfile.gettempdir())) <= LONGEST_SOCKET_FOLDER else "/tmp"
    with (
        tempfile.TemporaryDirectory(dir=short) as scratch,
        os.fdopen(os.dup(2), "w") as terminal,
        ThreadPoolExecutor(1) as thread,
    ):
        kernel = Kernel(f"{scratch}/kernel", thread, terminal.fileno())
        try:
            thread.submit(kernel.launch).result()
            yield kernel
        finally:
            thread.submit(kernel.close).result()


class _Client(AsyncKernelClient):
    """Connects once for all the notebooks, since that takes a fifth of a second."""

    preamble = ""
    _is_ready = False

    def start_channels(self, *channels: bool, **named: bool) -> None:
        if not self._is_ready:
            super().start_channels(*channels, **named)

    async def wait_for_ready(self, timeout: float | None = None) -> None:
        if not self._is_ready:
            await super().wait_for_ready(timeout)
            self.execute(self.preamble, silent=True)
        self._is_ready = True


class Kernel(AsyncKernelManager):
    """Ignores the kernels that the user has installed. It talks through files, since ports would be raced for."""

    def __init__(self, sockets: str, thread: ThreadPoolExecutor, terminal: int) -> None:
        quiet = logging.Logger("kernel", logging.CRITICAL)
        super().__init__(transport="ipc", ip=sockets, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), log=quiet)
        self.client_factory = _Client
        self.thread = thread
        """The one thread that may talk to it."""
        self.terminal = terminal
        """The command's standard error, as a file descriptor that the kernel has too."""
        self.preamble = ""
        """Code that runs unseen before the first notebook."""
        self._client: Any = None

    def launch(self) -> None:
        lines = [f"__import__('gc').set_threshold({gc.get_threshold()[0]})"]
        lines += [f"__import__({module!r})" for module in IMPORTED_AHEAD]
        arguments = ["--HistoryManager.hist_file=:memory:", *(f"--IPKernelApp.exec_lines={line}" for line in lines)]
        # An inherited MPLBACKEND=Agg would drop every figure that pyplot draws.
        variables = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
        run_sync(self.start_kernel)(extra_arguments=arguments, env=variables, pass_fds=[self.terminal])

    def client(self, **options: Any) -> AsyncKernelClient:  # type: ignore[override]
        self._client = self._client or super().client(**options)
        self._client.preamble = self.preamble
        return self._client

    def close(self) -> None:
        """papermill cleans up only after a kernel of its own making."""
        if self._client:
            self._client.stop_channels()
        if self.has_kernel:
            run_sync(self.shutdown_kernel)(now=True)
        ensure_event_loop().close()

    def kill(self) -> None:
        """From any thread."""
        if process := getattr(self.provisioner, "process", None):
            process.kill()
