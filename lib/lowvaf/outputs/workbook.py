"""The workbook: every result table, for people who live in spreadsheets.

XlsxWriter makes the workbook with its headers and formats. The rows are put in here, a column at a time, since it takes
eight times as long to write them cell by cell, and a table of candidates has millions.
"""

import re
from collections.abc import Iterator, Mapping
from html import escape
from io import BytesIO
from itertools import count
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.utility import xl_range

from lowvaf.outputs.pieces import Pieces

MOST_ROWS = 1_048_575
"""Excel's limit, less the header."""
LONGEST_TEXT = 32_767
NARROWEST, WIDEST = 9, 40
ROWS_AT_ONCE = 5_000
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_workbook(path: Path, sheets: Mapping[str, pd.DataFrame | Pieces]) -> None:
    """Each cell is written by its type, so no text is ever taken for a formula, a number or a link."""
    headers, tables = BytesIO(), {}
    with Workbook(headers, {"in_memory": True}) as book:
        bold, quoted = book.add_format({"bold": True}), book.add_format({"quote_prefix": True})
        for number, (title, table) in enumerate(sheets.items(), 1):
            sheet, first = book.add_worksheet(title), next(iter(Pieces.of(table)))
            tables[f"xl/worksheets/sheet{number}.xml"] = Pieces.of(table), first.shape[1]
            sheet.freeze_panes(1, 1)
            sheet.autofilter(0, 0, len(table), first.shape[1] - 1)
            for column, (name, values) in enumerate(zip(first, first[:100].to_numpy(object).T, strict=True)):
                longest = max(
                    len(f"{value:.6g}" if isinstance(value, float) else str(value)) for value in [name, *values]
                )
                # The first column is text, and its format is the one that keeps any text from becoming a formula.
                sheet.set_column(column, column, np.clip(longest + 3, NARROWEST, WIDEST), None if column else quoted)
                sheet.write_string(0, column, str(name), bold)
    with ZipFile(headers) as empty, ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as full:
        for name in empty.namelist():
            if name not in tables:
                full.writestr(name, empty.read(name))
                continue
            before, end, after = empty.read(name).decode().partition("</sheetData>")
            table, width = tables[name]
            extent = xl_range(0, 0, len(table), width - 1)
            with full.open(name, "w", force_zip64=len(table) * width > 10**7) as file:
                file.write(re.sub('<dimension ref="[^"]*"', f'<dimension ref="{extent}"', before).encode())
                file.writelines(_rows(table, quoted.xf_index))
                file.write((end + after).encode())


def too_many_rows(size: int, file: str) -> pd.DataFrame:
    """A sheet that holds part of a table would pass for all of it, so it holds none."""
    return pd.DataFrame({"note": [f"{size:,} rows are more than the {MOST_ROWS:,} of a sheet. They are in {file}."]})


def _rows(table: Pieces, text_style: int) -> Iterator[bytes]:
    numbers = count(2)
    for rows in (piece[at : at + ROWS_AT_ONCE] for piece in table for at in range(0, len(piece), ROWS_AT_ONCE)):
        columns = []
        for _, values in rows.items():
            codes, distinct = pd.factorize(values)
            cells = [*(_cell(value, text_style) for value in distinct.tolist()), "<c/>"]
            columns.append(np.array(cells, dtype=object)[codes].tolist())
        lines = (f'<row r="{next(numbers)}">{"".join(cells)}</row>' for cells in zip(*columns, strict=True))
        yield "".join(lines).encode(errors="replace")


def _cell(value: object, text_style: int) -> str:
    if isinstance(value, float) and abs(value) < np.inf:
        return f"<c><v>{value:.6g}</v></c>"
    if isinstance(value, bool):
        return f'<c t="b"><v>{value:d}</v></c>'
    if isinstance(value, int):
        return f"<c><v>{value}</v></c>"
    text = _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", escape(str(value)[:LONGEST_TEXT], quote=False))
    return f'<c s="{text_style}" t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>' if text else "<c/>"
