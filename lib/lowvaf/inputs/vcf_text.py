"""A VCF's records as text, block by block.

htslib parses every field of every sample, and would do so twice: to read a file, and to write it back.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pysam
from isal import igzip
from pysam import bcftools

from lowvaf.compiled import kernel
from lowvaf.errors import DataError
from lowvaf.inputs import files

BLOCK_BYTES, BLOCK_RECORDS = 1 << 22, 10_000
FIXED_COLUMNS = 9
MISSING, NOT_A_NUMBER = -1, -2
LARGEST = 10**12
TAB, NEWLINE, COLON, COMMA, DOT, ZERO = b"\t\n:,.0"


def lines_of(path: Path) -> Iterator[bytes]:
    """The lines of a VCF or BCF, plain or compressed, without their ends."""
    with ExitStack() as stack:
        source = path
        try:
            if files.read_bytes(path, "VCF", 3).startswith(b"BCF"):
                source = Path(stack.enter_context(TemporaryDirectory()), "records.vcf")
                with files.quiet_htslib():
                    bcftools.view("--no-version", "-o", str(source), str(path), catch_stdout=False)
            is_packed = files.first_bytes(source, "VCF").startswith(files.GZIP_MAGIC)
            with io.BufferedReader(igzip.open(source) if is_packed else io.FileIO(source), 1 << 18) as file:
                yield from filter(None, (line.rstrip(b"\r\n") for line in file))
        except pysam.SamtoolsError as error:
            raise files.damaged(path, files.complaint(error)) from None
        except files.GZIP_ERRORS as error:
            raise files.damaged(path, error) from None


def record_blocks(path: Path, sample_count: int) -> Iterator[list[list[bytes]]]:
    """Records as their nine fixed columns and the text of their samples. No position is cut across two blocks."""
    block: list[list[bytes]] = []
    size = 0
    for line in lines_of(path):
        if line.startswith(b"#"):
            continue
        record = line.split(b"\t", FIXED_COLUMNS)
        if len(record) <= FIXED_COLUMNS or not record[1].isdigit():
            raise _not_valid(path, record, sample_count)
        if (size > BLOCK_BYTES or len(block) > BLOCK_RECORDS) and record[:2] != block[-1][:2]:
            yield block
            block, size = [], 0
        block.append(record)
        size += len(line)
    if block:
        yield block


def _not_valid(path: Path, record: list[bytes], sample_count: int) -> DataError:
    start = b" ".join(record)[:40].decode(errors="replace").replace("\t", " ")
    return DataError(
        f"{path} is truncated or not valid VCF: the record that starts {start!r} needs a position, "
        f"and a column for each of {sample_count} samples."
    )


@dataclass(frozen=True)
class Numbers:
    """One FORMAT field of whole numbers, in every record and sample."""

    values: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    """Record, sample: the number of values. It is 0 if the field is left out, or is a single dot."""

    def at(self, index: np.ndarray | int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The value at an index, for some records and all samples; MISSING if there is none."""
        return self.values[np.where(index < self.sizes[rows], self.starts[rows] + index, -1)]


class SampleFields:
    """The samples' columns of some records, and where each of their fields lies."""

    def __init__(self, path: Path, records: list[list[bytes]], sample_count: int) -> None:
        codes: dict[bytes, int] = {}
        self.layout = np.array([codes.setdefault(record[8], len(codes)) for record in records])
        self.layouts = [[] if layout == b"." else layout.decode(errors="replace").split(":") for layout in codes]
        self.shape = (len(records), sample_count)
        self.text = np.frombuffer(b"\n".join([*(record[-1] for record in records), b""]), np.uint8)
        self.starts, self.first_field = _field_starts(self.text)
        # The kernels rely on this.
        expected = np.cumsum([0, *(len(record[-1]) + 1 for record in records)])
        if len(self.first_field) != len(records) * sample_count + 2 or not np.array_equal(
            self.starts[self.first_field[:-1:sample_count]], expected
        ):
            faulty = next(record for record in records if record[-1].count(b"\t") != sample_count - 1)
            raise _not_valid(path, faulty, sample_count)

    def numbers(self, key: str) -> Numbers:
        place = np.array([keys.index(key) if key in keys else -1 for keys in self.layouts])[self.layout]
        sizes = np.zeros(self.shape, np.int64)
        if place.max() < 0:
            return Numbers(np.full(1, MISSING), sizes, sizes)
        values = _numbers(self.text, self.starts, self.first_field, place, sizes)
        return Numbers(values, sizes.cumsum().reshape(self.shape) - sizes, sizes)

    def replaced(self, keys: Sequence[str], added: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Each record's FORMAT and samples, with these fields at the end in place of any old ones.

        `added` has their text, which starts with a colon, and a tab after each sample's.
        """
        kept = np.zeros((len(self.layouts), max(map(len, self.layouts))), bool)
        for row, layout in zip(kept, self.layouts, strict=True):
            row[: len(layout)] = [key not in keys for key in layout]
        formats = [":".join([*(key for key in layout if key not in keys), *keys]).encode() for layout in self.layouts]
        text, ends = _spliced(
            self.text, self.starts, self.first_field, kept[self.layout], np.frombuffer(added, np.uint8)
        )
        for layout, (start, end) in zip(self.layout.tolist(), pairwise(ends.tolist()), strict=True):
            yield formats[layout], text[start : end - 1].tobytes()


@kernel
def _field_starts(text: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each field starts, and the index of each observation's first. Both have one more, for the end."""
    starts, first_field = np.empty(len(text) + 2, np.uint32), np.empty(len(text) + 2, np.uint32)
    starts[0] = first_field[0] = 0
    # No branches and unsigned indices, since this looks at every byte of the file.
    field = observation = np.uint64(1)
    for at in range(len(text)):
        ends = (text[at] == TAB) | (text[at] == NEWLINE)
        starts[field] = at + 1
        first_field[observation] = field
        field += np.uint64(ends | (text[at] == COLON))
        observation += np.uint64(ends)
    return starts, first_field[: np.int64(observation) + 1]


@kernel
def _numbers(
    text: np.ndarray, starts: np.ndarray, first_field: np.ndarray, place: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """The values of each line's field at `place`, with a last one that is MISSING. Fills in `sizes`."""
    values = np.empty(len(text) + 1, np.int64)
    count = 0
    for line in range(sizes.shape[0]):
        for sample in range(sizes.shape[1]):
            observation = line * sizes.shape[1] + sample
            field, first, value = first_field[observation] + place[line], count, MISSING
            if place[line] < 0 or field >= first_field[observation + 1]:
                continue
            for letter in text[starts[field] : starts[field + 1] - 1]:
                if letter == COMMA:
                    values[count], count, value = value, count + 1, MISSING
                elif ZERO <= letter <= ZERO + 9 and value != NOT_A_NUMBER:
                    value = min(10 * max(value, 0) + int(letter) - ZERO, LARGEST)
                elif letter != DOT or value != MISSING:
                    value = NOT_A_NUMBER
            if count > first or value != MISSING:
                values[count], count = value, count + 1
            sizes[line, sample] = count - first
    values[count] = MISSING
    return values[: count + 1]


@kernel
def _spliced(
    text: np.ndarray, starts: np.ndarray, first_field: np.ndarray, kept: np.ndarray, added: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The kept fields of each observation, a dot for any that it leaves out, then its added text; and lines' ends."""
    observations = len(first_field) - 2
    out = np.empty(len(text) + 2 * kept.shape[1] * observations + len(added), np.uint8)
    ends, sample_count = np.zeros(len(kept) + 1, np.int64), observations // len(kept)
    at = taken = np.uint64(0)
    one = np.uint64(1)
    for observation in range(observations):
        line, begun = observation // sample_count, at
        for place in range(kept.shape[1]):
            if kept[line, place]:
                field = first_field[observation] + place
                if field < first_field[observation + 1]:
                    for source in range(np.uint64(starts[field]), np.uint64(starts[field + 1]) - one):
                        out[at], at = text[source], at + one
                else:
                    out[at], at = DOT, at + one
                out[at], at = COLON, at + one
        taken += one
        while at == begun or out[at - one] != TAB:
            out[at], at, taken = added[taken], at + one, taken + one
        ends[line + 1] = at
    return out, ends
