"""Targets and primers: BED files, Picard interval lists and regions."""

import csv
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from lowvaf.errors import DataError, Problems
from lowvaf.inputs.delimited import BLANKS, column_key, read_lines, whole_number
from lowvaf.inputs.reference import Genome, Reference
from lowvaf.limits import MAX_INTERVALS, MAX_POSITION, MAX_PRIMER_LENGTH

HEADINGS = (
    ("chrom", "chr", "chromosome", "contig", "seqnames"),
    ("start", "chromstart", "chrom_start", "begin"),
    ("end", "chromend", "chrom_end", "stop"),
)
STRAND_COLUMN = 5
INSERT_COLUMNS = slice(6, 8)
_SAM_HEADER = re.compile(r"@[A-Z]{2}\s")
_NOT_AN_INTERVAL = re.compile(r"""["']?(track\b|browser\b|sep=|@)|[\s,;|"]*$""")
# A spreadsheet's failed formula, such as #N/A, starts as a comment does, but stands for a lost interval.
_COMMENT = re.compile(r'"?#(?!N/A|[A-Z/0]+[!?])')

Interval = tuple[str, int, int]


def read_targets(targets: str, genome: Genome) -> pd.DataFrame:
    """A BED file (given by its absolute path) or a region, as merged intervals in the genome's order."""
    if Path(targets).is_absolute():
        intervals = [interval for interval, _ in bed_rows(Path(targets), "target file", genome)]
    else:
        intervals = [_region(targets, genome)]
    table = _in_genome_order(pd.DataFrame(intervals, columns=["chrom", "start", "end"]), genome)
    return merged(table)


def merged(intervals: pd.DataFrame) -> pd.DataFrame:
    """A table of chrom, start and end with those that touch joined. Contigs stay in the order that they first come."""
    parts = intervals.groupby("chrom", sort=False)[["start", "end"]]
    rows = [(chrom, *row) for chrom, part in parts for row in united(part.to_numpy(np.int64)).tolist()]
    return pd.DataFrame(rows, columns=["chrom", "start", "end"])


def united(intervals: np.ndarray) -> np.ndarray:
    """Rows of start and end, in order, with those that touch joined."""
    start, end = intervals[np.argsort(intervals[:, 0], kind="stable")].T
    reach = np.maximum.accumulate(end)
    opens = start > np.append(-1, reach[:-1])
    return np.column_stack([start[opens], reach[np.roll(opens, -1)]])


def read_primers(path: Path, genome: Genome) -> pd.DataFrame:
    """Primers with their strands. A line holds one primer, both of an amplicon, or an amplicon and its insert."""
    primers = []
    for (chrom, start, end), cells in bed_rows(path, "primer file", genome):
        insert = [whole_number(cell) for cell in cells[INSERT_COLUMNS]]
        if len(cells) >= 6 and cells[3] == cells[0] and 0 <= whole_number(cells[4]) < whole_number(cells[5]):
            left, right = sorted([(chrom, start, end), _interval(cells[3:6], genome, str(path))])
            primers += [(*left, "+"), (*right, "-")]
        elif len(insert) == 2 and start < insert[0] < insert[1] < end:
            primers += [(chrom, start, insert[0], "+"), (chrom, insert[1], end, "-")]
        else:
            strand = next((cell for cell in cells[STRAND_COLUMN:2:-1] if cell in ("+", "-")), "")
            primers.append((chrom, start, end, strand))
    for chrom, start, end, _ in primers:
        if end - start > MAX_PRIMER_LENGTH:
            raise DataError(
                f"{path}: {chrom} {start} {end} is {end - start:,} bases long, and a primer has at most "
                f"{MAX_PRIMER_LENGTH}. List the primers themselves, not the amplicons, or give the insert of each "
                "amplicon in columns 7 and 8."
            )
    table = pd.DataFrame(sorted(set(primers)), columns=["chrom", "start", "end", "strand"])
    return _in_genome_order(table, genome)


def overlaps(targets: pd.DataFrame, chrom: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Which of some 1-based, inclusive ranges touch a target."""
    touching = np.zeros(len(chrom), bool)
    rows_of = pd.Series(chrom).groupby(chrom).indices
    for name, intervals in targets.groupby("chrom"):
        if (rows := rows_of.get(name)) is not None:
            following = np.searchsorted(intervals["end"].to_numpy(), first[rows])
            touching[rows] = np.append(intervals["start"], MAX_POSITION)[following] < last[rows]
    return touching


def genome_order(chrom: pd.Series, contigs: Collection[str]) -> pd.Series:
    """A sort key for contig names. Those not among `contigs` come last, by name."""
    names = [*contigs, *sorted(set(chrom.unique()) - set(contigs))]
    return chrom.map({name: rank for rank, name in enumerate(names)}).astype(np.int64)


def _in_genome_order(table: pd.DataFrame, genome: Genome) -> pd.DataFrame:
    order = np.lexsort((table["start"], genome_order(table["chrom"], genome.lengths)))
    return table.iloc[order].reset_index(drop=True)


def _region(text: str, genome: Genome) -> Interval:
    if chrom := genome.names.find(text):
        return chrom, 0, genome.lengths[chrom] or MAX_POSITION
    region = re.fullmatch(r"(\S+?)\s*:\s*([0-9,]+)(?:\s*[-\u2013]\s*([0-9,]+))?", text)
    if region is None:
        raise DataError(f"targets: {text!r} is neither a file, a contig, nor a region such as 17:7572815-7579962.")
    first, last = whole_number(region[2]), whole_number(region[3] or region[2])
    if not 1 <= first <= last:
        raise DataError(f"targets: the region {text!r} must start at 1 or later, and not end before it starts.")
    return _interval([region[1], str(first - 1), str(last)], genome, "targets")


def _interval(cells: list[str], genome: Genome, place: str) -> Interval:
    if len(cells) < 3 or min(start := whole_number(cells[1]), end := whole_number(cells[2])) < 0:
        raise DataError(f"{place}: expected a contig, a start and an end in digits, found {' '.join(cells)[:80]!r}.")
    if start >= end:
        raise DataError(
            f"{place}: the end, {end}, is not after the start, {start}. "
            "BED counts from 0 and leaves the end out, so the single base 100 is `99 100`."
        )
    chrom = genome.names.find(cells[0])
    if not isinstance(genome, Reference):
        return chrom or cells[0], start, end
    if chrom is None:
        raise DataError(f"{place}: the reference {genome.source} has no contig {cells[0]!r}. It has {genome.names}.")
    if end > genome.lengths[chrom]:
        raise DataError(
            f"{place}: {end:,} is past the end of {chrom}, which has {genome.lengths[chrom]:,} bases in "
            f"{genome.source}. The two are likely of different genome builds."
        )
    return chrom, start, end


def bed_cells(line: str) -> list[str]:
    """Tabs are the standard, but hand-made files mix in spaces and spreadsheets export commas or semicolons."""
    for separator in "\t;,|":
        cells = line.split(separator) if '"' not in line else next(csv.reader([line[:10_000]], delimiter=separator))
        cells = [cell.strip(BLANKS) for cell in cells]
        while cells and not cells[0]:
            del cells[0]
        if len(cells) >= 3 and " " not in cells[0] and (cells[1].isdigit() or " " not in cells[1]):
            return cells
    return line.split()


def bed_rows(path: Path, what: str, genome: Genome) -> Iterator[tuple[Interval, list[str]]]:
    """Each interval with the cells of its line."""
    problems, order, found, counts_from_one = Problems(), [0, 1, 2], False, False
    for number, line in read_lines(path, what, MAX_INTERVALS):
        if _SAM_HEADER.match(line):  # Picard's interval list.
            counts_from_one = True
        if _NOT_AN_INTERVAL.match(line):
            continue
        is_comment = _COMMENT.match(line)
        cells = bed_cells(line.lstrip("# "))
        if len(cells) < 3 or not (cells[1].isdigit() and cells[2].isdigit()):
            keys = [column_key(cell) for cell in cells]
            named = [keys.index(key) for spellings in HEADINGS for key in spellings if key in keys]
            if len(named) == 3:
                order = order if is_comment and found else named
                continue
            could_be_data = any(genome.names.find(cell.partition(":")[0]) for cell in cells[:1])
            could_be_data |= any(whole_number(cell) >= 0 for cell in cells[1:3])
            if not found and not could_be_data and order == [0, 1, 2]:
                continue  # A title, or a header in other words.
        if is_comment:
            continue
        if order != [0, 1, 2] and len(cells) > max(order):
            cells = [cells[column] for column in order] + [cell for at, cell in enumerate(cells) if at not in order]
        if counts_from_one and len(cells) > 1:
            cells[1] = str(whole_number(cells[1]) - 1)
        found = True
        try:
            yield _interval(cells, genome, f"{path}, line {number}"), cells
        except DataError as error:
            problems.add(str(error))
            if len(problems.messages) == 5:
                break
    problems.raise_any()
    if not found:
        raise DataError(f"The {what} {path} lists no interval. Expected lines of a contig, a start and an end.")
