"""The workbook: every result table, for people who live in spreadsheets.

XlsxWriter makes the workbook with its headers and formats. The rows are put in here, a column at a time, since it takes
eight times as long to write them cell by cell, and a table of candidates has millions.
"""

import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.utility import xl_range

MOST_ROWS = 1_048_575
"""Excel's limit, less the header."""
LONGEST_TEXT = 32_767
NARROWEST, WIDEST = 9, 40
ROWS_AT_ONCE = 20_000
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_workbook(path: Path, sheets: dict[str, pd.DataFrame]) -> None:
    """Each cell is written by its type, so no text is ever taken for a formula, a number or a link."""
    headers = BytesIO()
    with Workbook(headers, {"in_memory": True}) as book:
        bold, quoted = book.add_format({"bold": True}), book.add_format({"quote_prefix": True})
        for title, table in sheets.items():
            sheet = book.add_worksheet(title)
            sheet.freeze_panes(1, 1)
            sheet.autofilter(0, 0, len(table), table.shape[1] - 1)
            for column, (name, values) in enumerate(table.iloc[:100].items()):
                longest = max(
                    len(f"{value:.6g}" if isinstance(value, float) else str(value)) for value in [name, *values]
                )
                # The first column is text, and its format is the one that keeps any text from becoming a formula.
                sheet.set_column(column, column, np.clip(longest + 3, NARROWEST, WIDEST), None if column else quoted)
                sheet.write_string(0, column, str(name), bold)
    tables = {f"xl/worksheets/sheet{number}.xml": table for number, table in enumerate(sheets.values(), 1)}
    with ZipFile(headers) as empty, ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as full:
        for name in empty.namelist():
            if (table := tables.get(name)) is None:
                full.writestr(name, empty.read(name))
                continue
            before, end, after = empty.read(name).decode().partition("</sheetData>")
            extent = xl_range(0, 0, len(table), table.shape[1] - 1)
            with full.open(name, "w", force_zip64=table.size > 10**7) as file:
                file.write(re.sub('<dimension ref="[^"]*"', f'<dimension ref="{extent}"', before).encode())
                file.writelines(_rows(table, quoted.xf_index))
                file.write((end + after).encode())


def too_many_rows(count: int, file: str) -> pd.DataFrame:
    """A sheet that holds part of a table would pass for all of it, so it holds none."""
    return pd.DataFrame({"note": [f"{count:,} rows are more than the {MOST_ROWS:,} of a sheet. They are in {file}."]})


def _rows(table: pd.DataFrame, text_style: int) -> Iterator[bytes]:
    for start in range(0, len(table), ROWS_AT_ONCE):
        columns = []
        for _, values in table.iloc[start : start + ROWS_AT_ONCE].items():
            codes, distinct = pd.factorize(values)
            cells = [*(_cell(value, text_style) for value in distinct.tolist()), "<c/>"]
            columns.append(np.array(cells, dtype=object)[codes].tolist())
        rows = enumerate(zip(*columns, strict=True), start + 2)
        yield "".join(f'<row r="{number}">{"".join(cells)}</row>' for number, cells in rows).encode(errors="replace")


def _cell(value: object, text_style: int) -> str:
    if isinstance(value, float) and abs(value) < np.inf:
        return f"<c><v>{value:.6g}</v></c>"
    if isinstance(value, bool):
        return f'<c t="b"><v>{value:d}</v></c>'
    if isinstance(value, int):
        return f"<c><v>{value}</v></c>"
    text = _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", escape(str(value)[:LONGEST_TEXT]))
    return f'<c s="{text_style}" t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>' if text else "<c/>"
