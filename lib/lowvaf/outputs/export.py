"""A counts store as a table that `counts:` reads back."""

import filecmp
import gzip
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from lowvaf.compiled import kernel
from lowvaf.counts import BASES, OBSERVATIONS, alleles_of, without_pieces
from lowvaf.errors import DataError
from lowvaf.evidence import MOLECULE_KINDS, READ_KINDS
from lowvaf.inputs.files import drafting, read_bytes
from lowvaf.stores import CountsStore, check_store, chunks_of

_COLUMNS = [(evidence, base) for evidence in range(len(READ_KINDS)) for base in range(len(BASES))]
_COLUMNS += [(evidence, len(BASES)) for evidence in range(len(READ_KINDS))]
_COLUMNS += list(np.ndindex(len(MOLECULE_KINDS), len(OBSERVATIONS)))[len(_COLUMNS) :]
_HEADER = [
    "sample",
    "chrom",
    "pos",
    "ref",
    *(f"{OBSERVATIONS[base]}_{MOLECULE_KINDS[kind]}" for kind, base in _COLUMNS),
]
BASE_HEADER = _HEADER[: 4 + len(READ_KINDS) * len(OBSERVATIONS)]
"""A table of molecules goes on with the columns of its families and duplexes."""
ALLELE_HEADER = ["sample", "chrom", "pos", "ref", "alt", "depth", "alt_count"]


def export_counts(store_path: Path, table_path: Path, *, alleles: bool = False) -> None:
    """Write a row for each sample and position, zeros included; or, with `alleles`, each sample and listed allele."""
    check_store(store_path, "counts")
    has_bases = (store_path / "bases").is_dir()
    store, per_base = CountsStore(store_path), has_bases and not alleles
    header = _HEADER[: 4 + len(store.evidence) * len(OBSERVATIONS)] if per_base else ALLELE_HEADER
    table_path.parent.mkdir(parents=True, exist_ok=True)
    with drafting(table_path) as draft:
        # With no name or time in gzip's header, the same counts always give the same bytes.
        with (
            draft.open("wb") as plain,
            gzip.GzipFile("", "wb", 1, plain, mtime=0) if table_path.suffix == ".gz" else plain as file,
        ):
            file.write("\t".join(header).encode() + b"\n")
            for chunk in chunks_of(store.size, len(store.samples)):
                file.writelines(_lines(store.read(*chunk), per_base))
        if os.path.lexists(table_path) and not _loses_nothing(table_path, draft, per_base):
            raise DataError(f"{table_path} already exists, with other contents. Remove it, or name another file.")


def _loses_nothing(old: Path, new: Path, per_base: bool) -> bool:
    """Whether the old file is empty or the same, or both are per-base exports, which alone have the `del` columns."""
    if not old.is_file() or old.is_symlink():
        return False
    if old.stat().st_size == 0 or filecmp.cmp(old, new, shallow=False):
        return True
    headers = tuple("\t".join(header).encode() + b"\n" for header in (BASE_HEADER, _HEADER))
    return per_base and read_bytes(old, "table", 1024).startswith(headers)


def _lines(counts: xr.Dataset, per_base: bool) -> Iterator[bytes]:
    if per_base:
        labels = pd.DataFrame({name: counts[name].to_numpy() for name in BASE_HEADER[1:4]})
        columns = _COLUMNS[: counts.sizes["evidence"] * len(OBSERVATIONS)]
        numbers = counts["bases"].to_numpy()[:, :, *np.transpose(columns)]
    else:
        counts = without_pieces(counts)
        labels = alleles_of(counts)[ALLELE_HEADER[1:5]]
        numbers = np.stack([counts[name].to_numpy().sum(axis=2) for name in ("allele_depth", "allele_count")], axis=2)
    places = _as_text(labels)
    for sample, rows in zip(counts["sample"].to_numpy(), numbers, strict=True):
        name = _as_text(pd.DataFrame([sample]))[:-1]
        text = np.empty(len(places) + len(rows) * (len(name) + 1) + 12 * rows.size, np.uint8)
        yield text[: _write_lines(name, places, np.ascontiguousarray(rows, np.int64), text)].tobytes()


def _as_text(table: pd.DataFrame) -> np.ndarray:
    return np.frombuffer(table.to_csv(sep="\t", header=False, index=False, lineterminator="\n").encode(), np.uint8)


@kernel
def _write_lines(name: np.ndarray, places: np.ndarray, rows: np.ndarray, text: np.ndarray) -> int:
    """Put the name before each line of `places` and a row of numbers after it. pandas takes 50 times as long."""
    tab, newline, zero, at, read = 9, 10, 48, 0, 0
    for row in rows:
        for letter in name:
            text[at] = letter
            at += 1
        text[at] = tab
        at += 1
        while places[read] != newline:
            text[at] = places[read]
            at, read = at + 1, read + 1
        read += 1
        for number in row:
            text[at], digits = tab, 1
            while number >= 10**digits:
                digits += 1
            for place in range(digits, 0, -1):
                text[at + place] = zero + number % 10
                number //= 10
            at += digits + 1
        text[at] = newline
        at += 1
    return at
