"""A bar with the time left in a terminal, a line that updates in a notebook, and a few plain lines in a log."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import IO, TypeVar

T = TypeVar("T")
QUIET_SECONDS, MOST_LINES = 30, 10
NOTEBOOK_SECONDS, NOTEBOOK_WIDTH = 0.5, 70


class Progress:
    def __init__(self, *, shown: bool, file: IO[str] | None = None, in_notebook: bool = False) -> None:
        """Writes to standard error, unless given a `file`."""
        self.shown, self._in_notebook, self._given_file = shown, in_notebook, file

    @property
    def _file(self) -> IO[str]:
        return self._given_file or sys.stderr

    def say(self, line: str) -> None:
        if self.shown:
            print(line.ljust(NOTEBOOK_WIDTH * self._in_notebook), file=self._file, flush=True)

    def track(self, label: str, results: Iterable[T], total: int) -> Iterator[T]:
        if not total:
            return
        began = said_at = time.monotonic()
        if self.shown and self._file.isatty() and not self._in_notebook:
            from rich.console import Console
            from rich.progress import track

            console = Console(file=self._file, force_jupyter=False, markup=False, highlight=False, emoji=False)
            yield from track(results, label, total, console=console, transient=True)
        else:
            self._overwrite(f"{label} ...")
            said = 0
            for done, result in enumerate(results, 1):
                now = time.monotonic()
                left = timedelta(seconds=round((now - began) * (total - done) / done))
                line = f"{label}: {done / total:.0%}, about {left} left"
                if self._in_notebook and now - said_at > NOTEBOOK_SECONDS:
                    self._overwrite(line)
                    said_at = now
                elif done < total and now - said_at > QUIET_SECONDS and done - said >= total / MOST_LINES:
                    self.say(line)
                    said, said_at = done, now
                yield result
        self.say(f"{label}: done in {time.monotonic() - began:.1f} s")

    @contextmanager
    def step(self, label: str) -> Iterator[None]:
        """Work that is all of one piece."""
        for _ in self.track(label, [None], 1):
            yield

    def _overwrite(self, line: str) -> None:
        if self._in_notebook:
            print(line.ljust(NOTEBOOK_WIDTH), end="\r", file=self._file, flush=True)
