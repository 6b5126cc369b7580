"""Reads a table as people save it, into text cells under a header."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from shoal.errors import ShoalError

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", *WORKBOOKS)
_SEPARATORS = ",;\t|"
_TOP_ROWS = 100


def column_key(name: object) -> str:
    """A column's name without what people vary: letter case, spaces and hyphens."""
    return "_".join(str(name).lower().replace("-", " ").replace("_", " ").split())


def read_table(path: Path, expected: Collection[str] = ()) -> pd.DataFrame:
    """Stripped text cells, indexed by their row number in the file, without empty rows.

    A row that holds one of the `expected` column keys is the header, whatever stands above it.
    """
    try:
        if path.suffix.lower() == ".parquet":
            table = pd.read_parquet(path).astype("string")
            table.index = pd.RangeIndex(1, len(table) + 1)
        elif path.suffix.lower() in WORKBOOKS:
            table = _read_workbook(path, expected)
        else:
            table = _read_delimited(path, expected)
    except ShoalError:
        raise
    except Exception as error:  # each parser has error classes of its own
        raise ShoalError(f"{path} can't be read as a table: {str(error).strip()}") from None
    table = table.fillna("").apply(lambda column: column.astype(str).str.strip())
    table = table[(table != "").any(axis=1)]
    if table.empty:
        raise ShoalError(f"{path} has no rows under its header.")
    return pd.DataFrame(table)


def _read_workbook(path: Path, expected: Collection[str]) -> pd.DataFrame:
    cells = pd.read_excel(path, header=None, dtype=str, keep_default_na=False, engine="calamine")
    header = _header_row(cells.head(_TOP_ROWS).to_numpy().tolist(), expected)
    return _under_header(cells.iloc[header:], header)


def _read_delimited(path: Path, expected: Collection[str]) -> pd.DataFrame:
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if not text.strip():
        raise ShoalError(f"{path} is empty.")

    def top(separator: str) -> list[list[str]]:
        lines = io.StringIO(text[:1_000_000], newline=None)
        return list(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), _TOP_ROWS))

    separator = max(_SEPARATORS, key=lambda candidate: _regularity(top(candidate), expected))
    header = _header_row(top(separator), expected)
    cells = pd.read_csv(
        io.StringIO(text, newline=None),
        sep=separator,
        skiprows=header,
        header=None,
        names=range(max(map(len, top(separator)))),
        dtype=str,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    return _under_header(cells, header)


def _regularity(rows: Sequence[Sequence[str]], expected: Collection[str]) -> tuple[bool, int, int]:
    """How well a separator fits: it reveals an expected name, and gives many rows of one width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width, count = widths.most_common(1)[0] if widths else (1, 0)
    return any(column_key(cell) in expected for row in rows for cell in row), count, width


def _header_row(rows: Sequence[Sequence[str]], expected: Collection[str]) -> int:
    """The row with most expected names or else, to pass over titles, the first nearly full one."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    named = [number for number, row in enumerate(rows) if any(column_key(cell) in expected for cell in row)]
    if named:
        return max(named, key=lambda number: sum(column_key(cell) in expected for cell in rows[number]))
    return next((number for number, count in enumerate(filled) if count > 0.75 * max(filled)), 0)


def _under_header(cells: pd.DataFrame, header: int) -> pd.DataFrame:
    table = cells.iloc[1:].set_axis([name.strip() for name in cells.iloc[0].fillna("")], axis=1)
    table.index = pd.RangeIndex(header + 2, header + 2 + len(table))
    return table
