"""The reference genome, or as much of it as a count table shows."""

import gzip
import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pysam

from lowvaf.bgzf import is_bgzf
from lowvaf.errors import DataError
from lowvaf.inputs import files
from lowvaf.inputs.contigs import ContigNames, natural_order

_UPPER_CASE_OR_N = bytes(ord(chr(code).upper()) if chr(code) in "ACGTacgt" else ord("N") for code in range(256))
FLANK = 100
"""Bases read on each side of a position, to measure the homopolymer that holds it."""
TRAILING_BLANK_BYTES = 2


@dataclass(frozen=True)
class Reference:
    source: Path
    """The file that the user gave."""
    path: Path
    """The same sequence with its index beside it."""
    lengths: dict[str, int] = field(repr=False)
    fingerprint: str

    @cached_property
    def names(self) -> ContigNames:
        return ContigNames(self.lengths)

    def fetch(self, chrom: str, start: int, end: int) -> bytes:
        """Bases of a 0-based, half-open range, cut to the contig: upper case, and N for any ambiguous letter."""
        return bytes(self.fetch_all([(chrom, max(int(start), 0), min(int(end), self.lengths[chrom]))], b""))

    def fetch_all(self, ranges: Iterable[tuple[str, int, int]], suffix: bytes) -> bytearray:
        """The same for ranges that lie within their contigs, end to end, each followed by the suffix."""
        bases = bytearray()
        try:
            fasta = _handle(self.path, self.fingerprint, os.getpid(), threading.get_ident())
            for chrom, start, end in ranges:
                if start < end:
                    bases += fasta.fetch(chrom, start, end).encode().translate(_UPPER_CASE_OR_N)
                bases += suffix
        except (OSError, ValueError, KeyError) as error:
            raise files.damaged(self.source, error) from None
        return bases

    def around(self, chrom: str, pos: np.ndarray) -> tuple[bytes, np.ndarray]:
        """The stretches that hold some ascending 1-based positions, joined by N, and each position's index there."""
        opens = np.diff(pos, prepend=-2 * FLANK - 1) > 2 * FLANK
        starts = np.maximum(pos[opens] - 1 - FLANK, 0)
        ends = pos[np.append(opens[1:], True)] + FLANK
        stretches = [self.fetch(chrom, start, end) for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
        offsets = np.cumsum([0, *(len(stretch) + 1 for stretch in stretches[:-1])])
        return b"N".join(stretches), pos - 1 + (offsets - starts)[np.cumsum(opens) - 1]


@lru_cache(maxsize=16)
def _handle(path: Path, fingerprint: str, process: int, thread: int) -> pysam.FastaFile:
    """An open file has one read position, so neither forked processes nor threads may share it."""
    return pysam.FastaFile(str(path))


class ListedBases:
    """Stands in for the reference with the letters that a table lists. All other bases are N."""

    def __init__(self, letters: pd.DataFrame) -> None:
        """`letters` has chrom, pos and ref: one letter for each position."""
        self._listed = {
            str(chrom): (rows["pos"].to_numpy(), rows["ref"].to_numpy().astype("S1").view(np.uint8))
            for chrom, rows in letters.sort_values("pos").groupby("chrom")
        }
        self.lengths: dict[str, int | None] = dict.fromkeys(sorted(self._listed, key=natural_order))
        self.names = ContigNames(self.lengths)

    def fetch(self, chrom: str, start: int, end: int) -> bytes:
        start = max(start, 0)
        bases = np.full(max(end - start, 0), ord("N"), np.uint8)
        if chrom in self._listed:
            pos, letters = self._listed[chrom]
            within = slice(*np.searchsorted(pos, [start + 1, end + 1]))
            bases[pos[within] - 1 - start] = letters[within]
        return bases.tobytes()

    def letters_at(self, chrom: str, pos: np.ndarray) -> np.ndarray:
        listed, letters = self._listed.get(chrom, (np.zeros(1), np.zeros(1, np.uint8)))
        at = np.minimum(listed.searchsorted(pos), len(listed) - 1)
        return np.where(listed[at] == pos, letters[at].view("S1").astype(str), "N")

    def around(self, chrom: str, pos: np.ndarray) -> tuple[bytes, np.ndarray]:
        listed, letters = self._listed[chrom]
        index = np.cumsum(np.minimum(np.diff(listed, prepend=listed[0]), 2))
        bases = np.full(index[-1] + 1, ord("N"), np.uint8)
        bases[index] = letters
        return bases.tobytes(), index[np.searchsorted(listed, pos)]


Genome = Reference | ListedBases


def open_reference(source: Path, work: Path) -> Reference:
    """A FASTA file, plain, gzip or bgzip. If it lacks an index that fits it, one is built under `work`."""
    if not files.read_bytes(source, "reference", 1024).lstrip().startswith(b">"):
        raise DataError(f"The reference {source} is not a FASTA file: its first line should start with >.")
    start = files.first_bytes(source, "reference")
    is_bgzip = is_bgzf(start)
    is_gzip = start.startswith(files.GZIP_MAGIC) and not is_bgzip
    fingerprint = files.fingerprint(source)

    def build(folder: Path) -> None:
        fasta = folder / "genome.fa"
        if is_gzip:
            files.gunzip(source, fasta)
        else:
            fasta.symlink_to(source.resolve())
        try:
            with files.quiet_htslib():
                pysam.faidx(str(fasta))
        except pysam.SamtoolsError as error:
            files.complaint(error)  # Raises if the disk is full.
            raise DataError(
                f"Cannot index the reference {source}. It is truncated, or the lines of a contig differ in length."
            ) from None

    path = source
    if is_gzip or not _index_fits(source, is_bgzip):
        name = files.joint_fingerprint(fingerprint, str(source.resolve()))
        path = files.built(work / f"reference-{name}", build) / "genome.fa"
    return Reference(source, path, {name: int(length) for name, length, *_ in index_rows(path)}, fingerprint)


def index_rows(fasta: Path) -> list[list[str]]:
    """The .fai file: each contig's name, length, offset, bases a line and bytes a line."""
    return [line.split("\t") for line in Path(f"{fasta}.fai").read_text("utf-8", "replace").split("\n") if line]


def _index_fits(fasta: Path, is_bgzip: bool) -> bool:
    """Whether the index is newer than the file, and ends where the file does."""
    suffixes = [".fai", ".gzi"] if is_bgzip else [".fai"]
    if not all(files.is_newer(Path(f"{fasta}{suffix}"), fasta) for suffix in suffixes):
        return False
    try:
        length, offset, line_bases, line_bytes = map(int, index_rows(fasta)[-1][1:])
        end = offset + length + (length - 1) // line_bases * (line_bytes - line_bases)
        size = fasta.stat().st_size
        if is_bgzip:
            packed_offset, plain_offset = np.append([0, 0], np.fromfile(f"{fasta}.gzi", "<i8")[1:])[-2:]
            with fasta.open("rb") as file:
                file.seek(int(packed_offset))
                size = plain_offset + len(gzip.decompress(file.read(1 << 18)))
    except (OSError, ValueError, IndexError, ZeroDivisionError, *files.GZIP_ERRORS):
        return False
    return bool(0 <= size - end <= TRAILING_BLANK_BYTES)
