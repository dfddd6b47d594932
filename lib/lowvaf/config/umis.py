"""The values of `pileup.umi`."""

import re
from typing import NamedTuple

TAG = re.compile(r"[A-Za-z][A-Za-z0-9]")
POOR_QUALITY, MOST_POOR_BASES = 15, 4
"""A mate's UMI with more such bases is not read. In real reads, half of the lone molecules that it made were errors."""
_STRUCTURE = re.compile(r"(\d{1,4}[MS])*\+T")


class ReadStructure(NamedTuple):
    umi: tuple[int, ...] = ()
    """The cycles that hold the UMI, from 0."""
    template: int = 0
    """The first cycle of the sample's own sequence."""


def read_structures(setting: str) -> tuple[ReadStructure, ReadStructure] | None:
    """The structure of each mate, or None if the setting is not of that kind. A mate that has none is all template."""
    words = setting.split()
    if not 1 <= len(words) <= 2 or not all(map(_STRUCTURE.fullmatch, words)):
        return None
    cycles = ["".join(kind * int(size) for size, kind in re.findall(r"(\d+)([MS])", word)) for word in (*words, "")]
    first, second = (
        ReadStructure(tuple(at for at, kind in enumerate(of) if kind == "M"), len(of)) for of in cycles[:2]
    )
    return first, second


def checked_umi(setting: str) -> str:
    setting = " ".join(setting.split())
    if setting.lower() in ("auto", "none", "name"):
        return setting.lower()
    if structures := read_structures(setting.upper()):
        if not any(structure.umi for structure in structures):
            raise ValueError(f"the read structure {setting!r} has no UMI bases (M)")
        return setting.upper()
    if not TAG.fullmatch(setting):
        raise ValueError(
            f"{setting!r} is not auto, none, name, a tag such as RX, or read structures. Give one structure, or one "
            "for each mate, of UMI (M) and skipped (S) bases and ending in +T, such as 12M16S+T or 4M+T 4M+T"
        )
    return setting
