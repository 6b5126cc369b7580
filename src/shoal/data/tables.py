"""Reads a table as people save it, into text cells under a header."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from shoal.data.names import name_key
from shoal.data.workbooks import check_workbook
from shoal.errors import ShoalError, unknown
from shoal.limits import COLUMNS, PARQUET_CELLS

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", *WORKBOOKS)
TEXT = pd.StringDtype("pyarrow")
_SEPARATORS = ",;\t|"
_TOP_ROWS = 100
_CELLS_AT_ONCE = 1_000_000


def column_key(name: object) -> str:
    """A column's name without what people vary: letter case, spaces and hyphens."""
    return "_".join(name_key(str(name)).replace("-", " ").replace("_", " ").split())


def text_of(column: "pd.Series") -> "pd.Series":
    """Stripped, and empty where missing."""
    return column.astype(TEXT).fillna("").str.strip()


def read_table(path: Path, expected: Collection[str] = (), sheet: str | None = None) -> pd.DataFrame:
    """The rows under the header that are not empty, by their number in the file. Only Parquet keeps its types.

    A row that holds one of the `expected` column keys is the header, whatever stands above it. The result's
    `attrs` hold `is_text`; a text file's `separator` and `header_cells`; and the `sheet`, if there are several.
    """
    with _as_a_table(path):
        if path.suffix.lower() == ".parquet" and sheet is None:
            return table_of_frame(_read_parquet(path))
        parts = [part.apply(text_of) for part in _parts(path, expected, sheet)]
    cells = pd.concat(parts)
    table = cells.iloc[1:].set_axis(cells.iloc[0].tolist(), axis=1)
    filled = (table != "").any(axis=1)
    if not filled.any():
        raise ShoalError(f"{path} has no rows under its header.")
    table = table if filled.all() else table[filled]
    table.attrs = {**parts[0].attrs, "is_text": True}
    return table


def table_of_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Rows are numbered from 0. An index that has a name is a column."""
    table = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    table.attrs = {}
    return table.set_axis([str(name).strip() for name in table.columns], axis=1)


def read_cells(path: Path, expected: Collection[str] = ()) -> np.typing.NDArray[np.object_]:
    """A text file's or a workbook's stripped cells, from the header on."""
    with _as_a_table(path):
        cells = np.concatenate([part.to_numpy(dtype=object, na_value="") for part in _parts(path, expected, None)])
    return np.asarray(np.frompyfunc(str.strip, 1, 1)(cells))


@contextmanager
def _as_a_table(path: Path) -> Iterator[None]:
    try:
        yield
    except ShoalError:
        raise
    except Exception as error:  # each parser has error classes of its own
        raise ShoalError(f"{path} can't be read as a table: {str(error).strip()}") from None


def _parts(path: Path, expected: Collection[str], sheet: str | None) -> Iterator[pd.DataFrame]:
    if path.suffix.lower() in WORKBOOKS:
        return iter([_read_workbook(path, expected, sheet)])
    if sheet is not None:
        raise ShoalError(f"--sheet {sheet} names a worksheet, and {path} is no workbook.")
    return _read_delimited(path, expected)


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow.parquet import read_metadata

    described = read_metadata(path)
    COLUMNS.check(described.num_columns, path)
    PARQUET_CELLS.check(described.num_rows * described.num_columns, path)
    return pd.read_parquet(path)


def _read_workbook(path: Path, expected: Collection[str], sheet: str | None) -> pd.DataFrame:
    """By default, the first sheet that shows an expected name."""
    check_workbook(path)
    with pd.ExcelFile(path, engine="calamine") as book:
        names = [str(name) for name in book.sheet_names]

        def cells_of(name: str, rows: int | None = None) -> pd.DataFrame:
            return pd.read_excel(book, name, header=None, dtype=str, keep_default_na=False, nrows=rows).fillna("")

        def promise(name: str) -> tuple[bool, bool]:
            top = cells_of(name, _TOP_ROWS).to_numpy()
            return any(column_key(cell) in expected for cell in top.ravel()), top.size > 0

        named = [name for name in names if sheet is None or column_key(name) == column_key(sheet)]
        if not named:
            raise unknown(f"--sheet of {path}:", sheet, names)
        chosen = max(named, key=promise) if len(named) > 1 else named[0]
        cells = cells_of(chosen)
    if cells.empty:
        raise ShoalError(f"{path} is empty.")
    cells.index += 1
    cells.attrs = {"sheet": chosen} if len(names) > 1 else {}
    return cells.iloc[_header_row(cells.head(_TOP_ROWS).to_numpy().tolist(), expected) :]


def _read_delimited(path: Path, expected: Collection[str]) -> Iterator[pd.DataFrame]:
    """In parts, since a cell takes several times its length while it is a Python string."""
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if not text or text.isspace():
        raise ShoalError(f"{path} is empty.")
    start, content = text[:1_000_000], io.BytesIO(text.encode())
    del text

    def top(separator: str) -> list[list[str]]:
        lines = io.StringIO(start, newline=None)
        return list(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), _TOP_ROWS))

    def fit(separator: str) -> tuple[int, ...]:
        """Where two fit equally well, the comma is the one that also occurs within cells."""
        try:
            return *_regularity(top(separator), expected), separator != ","
        except csv.Error:  # with the wrong one, a long line is one cell, and too long
            return ()

    separator = max(_SEPARATORS, key=fit)
    rows = top(separator)
    header, width = _header_row(rows, expected), max(map(len, rows))
    COLUMNS.check(width, path)
    for part in pd.read_csv(
        io.TextIOWrapper(content, encoding="utf-8", newline=None),
        sep=separator,
        skiprows=header,
        header=None,
        names=range(width),
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        chunksize=1 + _CELLS_AT_ONCE // width,
    ):
        part.index += header + 1
        part.attrs = {"separator": separator, "header_cells": len(rows[header])}
        yield part


def _regularity(rows: Sequence[Sequence[str]], expected: Collection[str]) -> tuple[bool, int]:
    """How well a separator fits: it reveals an expected name, and gives many rows of one width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width, count = widths.most_common(1)[0] if widths else (1, 0)
    return any(column_key(cell) in expected for row in rows if len(row) > (width > 1) for cell in row), count


def _header_row(rows: Sequence[Sequence[str]], expected: Collection[str]) -> int:
    """The row with most expected names or else, to pass over titles, the first nearly full one."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    named = [sum(column_key(cell) in expected for cell in row) for row in rows]
    full = [count > 0.75 * max(filled) for count in filled]
    return max(range(len(rows)), key=lambda number: (named[number], full[number]))
