"""Mistakes that a user can mend. The command prints these without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class LowvafError(Exception):
    """Says what was given, what was expected and what to change."""

    exit_status = 1

    def _render_traceback_(self) -> list[str]:
        """What IPython shows."""
        return [f"{type(self).__name__}: {self}"]


class DataError(LowvafError):
    """An input file is missing, damaged or inconsistent with the others."""


class ParameterError(LowvafError):
    """The parameter file or the command line is wrong."""

    exit_status = 2


class Problems:
    """Gathers the faults of many inputs, so that one message reports them all."""

    MOST_SHOWN = 40

    def __init__(self) -> None:
        self.messages: list[str] = []

    def add(self, message: str) -> None:
        if message not in self.messages:
            self.messages.append(message)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Note a DataError of the block and carry on after it."""
        try:
            yield
        except DataError as error:
            self.add(str(error))

    def raise_any(self) -> None:
        shown = self.messages[: self.MOST_SHOWN]
        if len(self.messages) > len(shown):
            shown.append(f"... and {len(self.messages) - len(shown)} more problems.")
        if shown:
            raise DataError("\n".join(shown))
