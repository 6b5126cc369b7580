"""Reads a table as people save it, into text cells under a header."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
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
    """The cells under the header, without empty rows."""
    cells = read_cells(path, expected)
    table = cells.iloc[1:].set_axis(cells.iloc[0].tolist(), axis=1)
    table = table[(table != "").any(axis=1)]
    if table.empty:
        raise ShoalError(f"{path} has no rows under its header.")
    return pd.DataFrame(table)


def read_cells(path: Path, expected: Collection[str] = ()) -> pd.DataFrame:
    """Stripped text from the header on, indexed by the row's number in the file.

    A row that holds one of the `expected` column keys is the header, whatever stands above it.
    """
    try:
        if path.suffix.lower() == ".parquet":
            table = pd.read_parquet(path).astype("string")
            cells, header = pd.DataFrame([table.columns, *table.to_numpy()]), -1
        else:
            cells, header = (_read_workbook if path.suffix.lower() in WORKBOOKS else _read_delimited)(path, expected)
    except ShoalError:
        raise
    except Exception as error:  # each parser has error classes of its own
        raise ShoalError(f"{path} can't be read as a table: {str(error).strip()}") from None
    if cells.empty:
        raise ShoalError(f"{path} is empty.")
    text = np.frompyfunc(str.strip, 1, 1)(cells.to_numpy(dtype=object, na_value=""))
    return pd.DataFrame(text, index=pd.RangeIndex(header + 1, header + 1 + len(text)), dtype=object)


def _read_workbook(path: Path, expected: Collection[str]) -> tuple[pd.DataFrame, int]:
    cells = pd.read_excel(path, header=None, dtype=str, keep_default_na=False, engine="calamine")
    header = _header_row(cells.head(_TOP_ROWS).to_numpy().tolist(), expected)
    return cells.iloc[header:], header


def _read_delimited(path: Path, expected: Collection[str]) -> tuple[pd.DataFrame, int]:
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
        dtype=object,
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    return cells, header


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
