"""Tables as people save them: CSV, TSV or xlsx, with titles, comments, empty rows and stray spaces."""

import csv
import io
import itertools
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from lowvaf.errors import DataError
from lowvaf.inputs import files
from lowvaf.inputs.contigs import some
from lowvaf.limits import MAX_LIST_ROWS

Spellings = Mapping[str, Iterable[str]]
"""For each column that lowvaf reads, its other names."""

SEPARATORS = ("\t", ",", ";", "|", " ")
LINES_BEFORE_HEADER = 100
LONGEST_HEADER = 1 << 20
ROWS_AT_ONCE = 100_000
SPARE_COLUMNS = 4
"""Empty cells that a row may have beyond the header's last."""
BLANKS = " \t\u00a0\u202f\u200b\ufeff"
NO_VALUE = frozenset({"", "na", "n/a", "#n/a", "nan", "none", "null", ".", "-"})
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(([,' \u00a0\u202f\u2019][0-9]{3})+|(\.[0-9]{3}){2,})")
# R writes 100000 as 1e+05 and pandas 12 as 12.0. Excel's 7.58E+06 is rounded, and 1.000 may be one or a thousand.
_AS_DECIMAL = re.compile(r"[0-9]{1,15}[.,]0{1,2}|[0-9](\.[0-9]+)?e\+?[0-9]{1,2}")


def whole_number(text: str) -> int:
    """The whole number that a cell holds beyond doubt, or -1."""
    if text.isascii() and text.isdigit():
        return int(text) if len(text) < 18 else -1
    if _GROUPED.fullmatch(text):
        return whole_number(re.sub("[^0-9]", "", text))
    if _AS_DECIMAL.fullmatch(text) and (number := float(text.replace(",", "."))).is_integer():
        return whole_number(str(int(number)))
    return -1


def canonical(name: str) -> str:
    """One spelling for names that look alike: macOS stores an accent apart, and web pages use no-break spaces."""
    return unicodedata.normalize("NFC", name).replace("\u00a0", " ")


def column_key(heading: str) -> str:
    """What `Input (ng)` shares with `input_ng`."""
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


@dataclass(frozen=True)
class Table:
    """Cells of text. They are categorical, so that work on millions of rows is done once for each distinct value."""

    path: Path
    cells: pd.DataFrame
    """Indexed by line number."""
    separator: str

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def __len__(self) -> int:
        return len(self.cells)

    def convert(self, column: str, function: Callable[[str], Any], dtype: Any = object) -> np.ndarray:
        """A function of each cell of a column. An absent column is empty."""
        if column not in self:
            return np.full(len(self), function(""), dtype)
        values = self.cells[column].cat
        return np.array([function(text) for text in values.categories.tolist()], dtype)[values.codes.to_numpy()]

    def take(self, rows: np.ndarray) -> "Table":
        return Table(self.path, self.cells[rows], self.separator)

    def text(self, column: str) -> np.ndarray:
        return self.convert(column, canonical)

    def recoded(self, column: str, function: Callable[[str], str]) -> pd.Categorical:
        return _recoded(self.cells[column].array, function)

    def whole_numbers(self, column: str, least: int, most: int) -> np.ndarray:
        numbers = self.convert(column, whole_number, np.int64)
        self.refuse(
            (numbers < least) | (numbers > most),
            column,
            f"Expected a whole number from {least} to {most:,}, in digits.",
        )
        return numbers

    def require(self, column: str, holds: Callable[[str], object], advice: str) -> None:
        self.refuse(self.convert(column, lambda text: not holds(text), bool), column, advice)

    def require_names(self) -> None:
        self.require("sample", re.compile(r"[^\x00-\x1f]+").fullmatch, "Give a name, with no tab or line break.")

    def refuse(self, wrong: np.ndarray, column: str, advice: str) -> None:
        """Report the first of some wrong rows, if there are any."""
        if len(rows := np.flatnonzero(wrong)):
            value = self.cells[column].iloc[rows[0]]
            others = f" (and {len(rows) - 1:,} more like it)" if len(rows) > 1 else ""
            raise DataError(
                f"{self.path}, line {self.cells.index[rows[0]]}{others}: "
                f"`{column}` is {repr(value[:80]) if value else 'empty'}. {advice}"
            )


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]


class NoHeaderError(DataError):
    """No line names the required columns."""


def read_lines(path: Path, what: str, most: int = MAX_LIST_ROWS) -> Iterator[tuple[int, str]]:
    """The lines of a file that has no header, with their numbers. Empty ones are left out."""
    with _pages(path, what) as pages:
        for number, line in enumerate(itertools.chain(*pages.values()), 1):
            if number > most:
                raise DataError(f"The {what} {path} is over the limit of {most:,} lines. Split it.")
            if line := line.strip(BLANKS + "\n"):
                yield number, line


def read_table(path: Path, what: str, columns: Spellings, required: Collection[str]) -> Table:
    """The table whose header has the `required` columns. Known columns get lowvaf's names; others keep theirs."""
    with closing(read_chunks(path, what, columns, required, MAX_LIST_ROWS + 1)) as chunks:
        table = next(chunks)
        if next(chunks, None) is not None:
            raise DataError(f"The {what} {path} is over the limit of {MAX_LIST_ROWS:,} rows. Split it.")
    return table


def read_chunks(
    path: Path, what: str, columns: Spellings, required: Collection[str], rows: int | None = None
) -> Generator[Table, None, None]:
    """As `read_table`, some rows at a time."""
    with _pages(path, what) as pages:
        found = {name: header for name, page in pages.items() if (header := _find_header(page, columns, required))}
        if not found:
            seen = "".join(page.read(120) for page in pages.values()).lstrip().partition("\n")[0]
            raise NoHeaderError(
                f"The {what} {path} needs a header row with the columns {some(required)}. It starts {seen!r}."
            )
        if len(found) > 1:
            raise DataError(f"{path}: the worksheets {some(found)} could each be the {what}. Keep one.")
        ((name, header),) = found.items()
        yield from _read_rows(path, pages[name], header, rows or ROWS_AT_ONCE)


@contextmanager
def _pages(path: Path, what: str) -> Iterator[dict[str, IO[str]]]:
    """A text file, or the worksheets of a workbook by name."""
    start = files.first_bytes(path, what)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise DataError(f"The {what} {path} is an old or password-protected Excel file. Save it as .xlsx or CSV.")
    if start.startswith(b"PK\x03\x04"):
        yield _workbook_pages(path)
    else:
        with files.open_text(path, what) as text:
            yield {"": text}


def _workbook_pages(path: Path) -> dict[str, IO[str]]:
    """Each visible worksheet as CSV."""
    import openpyxl  # Slow to import, and most runs have no workbook.

    def shown(cell: Any) -> str:
        if isinstance(cell.value, int | float) and not isinstance(cell.value, bool) and cell.value % 1 == 0:
            padded = re.fullmatch("0+", cell.number_format or "")
            return str(int(cell.value)).zfill(len(padded[0]) if padded else 0)
        return "" if cell.value is None else str(cell.value)

    pages: dict[str, IO[str]] = {}
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs state too small a size, which would drop rows.
                    pages[sheet.title] = page = io.StringIO()
                    csv.writer(page, lineterminator="\n").writerows(map(shown, row) for row in sheet.iter_rows())
                    page.seek(0)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError, RuntimeError, *files.GZIP_ERRORS):
        raise DataError(f"{path} is not a readable .xlsx workbook. Save it again as .xlsx or CSV.") from None
    return pages


def _find_header(page: IO[str], columns: Spellings, required: Collection[str]) -> Header | None:
    """Of the first lines and the separators, the pair that gives most known columns: a title may name a few, too."""
    lines = enumerate(iter(lambda: page.readline(LONGEST_HEADER), ""), 1)
    best, most_known = None, 0
    for number, line in itertools.islice((pair for pair in lines if not pair[1].startswith("##")), LINES_BEFORE_HEADER):
        line = line[: csv.field_size_limit()].rstrip("\n")
        for separator in SEPARATORS:
            if separator == " ":
                headings = line.lstrip("# ").split()
            else:
                headings = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if len(headings) <= most_known:
                continue
            names = _named([heading.strip(BLANKS) for heading in headings], columns)
            known = sum(name in columns for name in names)
            is_prose = separator == " " and 2 * known <= len(names)
            if set(required) <= set(names) and known > most_known and not is_prose:
                best, most_known = Header(number, separator, names), known
    page.seek(0)
    return best


def _named(headings: list[str], columns: Spellings) -> list[str]:
    keys = [column_key(heading) for heading in headings]
    renamed = {}
    for column, spellings in columns.items():
        renamed[next((key for key in (column.lower(), *spellings) if key in keys), None)] = column
    return [renamed.get(key, heading) for key, heading in zip(keys, headings, strict=True)]


def _read_rows(path: Path, page: IO[str], header: Header, rows: int) -> Iterator[Table]:
    names = header.names
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise DataError(f"{path}, line {header.line}: the header has the column {some(repeated)} twice. Keep one.")
    for _ in range(header.line - 1):
        page.readline(LONGEST_HEADER)
    too_wide = "more cells than the header has. Put quotes around a cell that holds the separator."
    try:
        for cells in pd.read_csv(
            page,
            sep=r"\s+" if header.separator == " " else header.separator,
            names=range(len(names) + SPARE_COLUMNS),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=rows,
        ):
            stripped = {column: _recoded(cells[column].to_numpy(), lambda text: text.strip(BLANKS)) for column in cells}
            cells = pd.DataFrame(stripped, cells.index + header.line)
            cells = cells[_holds_data(cells, names) & (cells.index > header.line)]
            if (beyond := (cells.iloc[:, len(names) :] != "").any(axis=1)).any():
                raise DataError(f"{path}, line {beyond.idxmax()}: the row has {too_wide}")
            named = pd.DataFrame({name: cells[column] for column, name in enumerate(names) if name})
            yield Table(path, named, header.separator)
    except pd.errors.ParserError as error:
        fault = "a quotation mark that is never closed." if "inside string" in str(error) else too_wide
        number = re.search(r"line (\d+)", str(error))
        place = f", line {header.line + int(number[1]) - 1}" if number else ""
        raise DataError(f"{path}{place}: a row has {fault}") from None


def _holds_data(cells: pd.DataFrame, names: list[str]) -> np.ndarray:
    """False for empty rows, comments, Markdown fences, and the header again, as files joined with `cat` have it."""
    filled, first = (cells != "").sum(axis=1), cells[0].str
    # `#3` may be a sample's name, so a row counts as a comment only if it cannot be anything else.
    is_comment = first.startswith(("# ", "##")) | (first.startswith(("#", "```")) & (filled == 1))
    is_header = np.zeros(len(cells), bool)
    for row in np.flatnonzero(first.lower() == column_key(names[0])) if names[0] else []:
        is_header[row] = list(map(column_key, cells.iloc[row, : len(names)])) == list(map(column_key, names))
    return ((filled > 0) & ~is_comment).to_numpy() & ~is_header


def _recoded(values: Any, function: Callable[[str], str]) -> pd.Categorical:
    """A function of each text, called once for each distinct one."""
    codes, distinct = pd.factorize(values)
    merged, categories = pd.factorize(np.array([function(text) for text in distinct], object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(categories, dtype=object), validate=False)
