"""Contig names, which files spell with and without `chr`, or as RefSeq's accessions."""

import re
from collections.abc import Iterable

HUMAN_ACCESSIONS = {f"NC_{number:06}": str(name) for number, name in enumerate([*range(1, 23), "X", "Y"], 1)}
OTHER_NAMES = {**HUMAN_ACCESSIONS, "NC_012920": "MT", "M": "MT"}


def plain_name(contig: str) -> str:
    """What `chr17` shares with `17` and `NC_000017.10`, and `chrM` with `MT`."""
    name = re.sub(r"^([0-9]+)\.0$", r"\1", contig.upper().removeprefix("CHR"))  # 17.0 went through a float column.
    return OTHER_NAMES.get(name.partition(".")[0], name)


def natural_order(contig: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]+)", plain_name(contig))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], contig


class ContigNames:
    """Finds one file's contig by the name that another file gives it."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = dict.fromkeys(names)
        self._plain: dict[str, str | None] = {}
        for name in self._exact:
            self._plain[plain_name(name)] = None if plain_name(name) in self._plain else name

    def find(self, name: str) -> str | None:
        return name if name in self._exact else self._plain.get(plain_name(name))

    def __str__(self) -> str:
        return some(self._exact)


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few of a list, for a message."""
    names = [str(name) for name in names]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
