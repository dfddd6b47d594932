"""The values of `pileup.umi`."""

import re
from typing import NamedTuple

TAG = re.compile(r"[A-Za-z][A-Za-z0-9]")
POOR_QUALITY, MOST_POOR_BASES = 15, 4
"""A mate's UMI with more such bases is not read. In real reads, half of the lone molecules that it made were errors."""
LONGEST_UMI, WHOLE_READ = 30, 1 << 30
_STRUCTURE = re.compile(
    r"(?P<start>(\d{1,4}[MS])*)(?:(?P<to_the_end>\+T)|(?P<length>\d{1,4})T(?:(?:\+|\d{1,4})S)?|\+(?P<rest>[MS]))?"
)


class ReadStructure(NamedTuple):
    umi: tuple[int, ...] = ()
    """The cycles that hold the UMI, from 0."""
    template: int = 0
    """From this cycle up to `stop` lies the sample's own sequence."""
    stop: int = WHOLE_READ

    @property
    def has_template(self) -> bool:
        return self.stop > self.template


def read_structures(setting: str) -> tuple[ReadStructure, ReadStructure] | None:
    """The structure of each mate, or None if the setting is not of that kind. A mate that has none is all template."""
    parsed = [_structure(word) for word in setting.split()]
    if not 1 <= len(parsed) <= 2 or not any(one and one.has_template for one in parsed):
        return None
    first, second, *_ = *parsed, ReadStructure()
    return (first, second) if first and second else None


def _structure(word: str) -> ReadStructure | None:
    if not (parts := _STRUCTURE.fullmatch(word)):
        return None
    cycles = "".join(kind * int(size) for size, kind in re.findall(r"(\d+)([MS])", parts["start"]))
    cycles += (parts["rest"] or "") * LONGEST_UMI
    stop = WHOLE_READ if parts["to_the_end"] else len(cycles) + int(parts["length"] or 0)
    return ReadStructure(tuple(at for at, kind in enumerate(cycles) if kind == "M"), len(cycles), stop)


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
            "for each mate, of UMI (M) and skipped (S) bases and then the template (T), such as 12M16S+T or 4M+T 4M+T"
        )
    return setting
