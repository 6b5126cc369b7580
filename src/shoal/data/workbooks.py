"""Reads a worksheet's cells with their own types. It is measured first: the parser aborts if it runs out of memory."""

import datetime
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import numpy as np
from numpy.typing import NDArray

from shoal.errors import ShoalError
from shoal.limits import COLUMNS, WORKSHEET_CELLS

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})(\d{1,9})"[^<>/]*>')
_ROWS_SPANNED = re.compile(rb'number-rows-spanned="(?!1")')
_PART_BYTES = 2**22
_TAG_BYTES = 200


@dataclass(frozen=True)
class Worksheet:
    name: str
    is_only: bool
    cells: NDArray[np.object_]  # numbers, and stripped text. A merged cell's value is in each of its rows
    merged_rows: list[tuple[int, int]]  # the first and the last of each merged cell


def read_worksheet(path: Path, choose: Callable[[dict[str, Callable[[int], NDArray[np.object_]]]], str]) -> Worksheet:
    """`choose` names the sheet, given a function for each that reads so many rows of it."""
    from python_calamine import CalamineWorkbook

    _check_workbook(path)
    with CalamineWorkbook.from_path(path) as book:

        def top_of(name: str) -> Callable[[int], NDArray[np.object_]]:
            return lambda rows: _cells(book.get_sheet_by_name(name).to_python(skip_empty_area=False, nrows=rows))

        name = choose({name: top_of(name) for name in book.sheet_names})
        sheet = book.get_sheet_by_name(name)
        cells, merged = _cells(sheet.to_python(skip_empty_area=False)), sheet.merged_cell_ranges or []
        is_only = len(book.sheet_names) == 1
    for (first, column), (last, _) in merged:
        if first < len(cells) and column < cells.shape[1]:
            cells[first : last + 1, column] = cells[first, column]
    return Worksheet(name, is_only, cells, [(first, last) for (first, _), (last, _) in merged])


def _cells(rows: list[list[Any]]) -> NDArray[np.object_]:
    cells = np.array(rows, dtype=object).reshape(len(rows), len(rows[0]) if rows else 0)
    return np.asarray(np.frompyfunc(_cell, 1, 1)(cells))


def _cell(value: Any) -> int | float | str:
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return value if type(value) is int else str(value).strip()


def _check_workbook(path: Path) -> None:
    if not is_zipfile(path):  # the old binary format is small by design
        return
    with ZipFile(path) as book:
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml|content\.xml").fullmatch, book.namelist()):
            rows, columns, tail = 0, 0, b""
            with book.open(name) as sheet:
                while part := sheet.read(_PART_BYTES):
                    if _ROWS_SPANNED.search(tail + part):  # which the parser does not report for OpenDocument
                        raise ShoalError(f"{path} has cells that are merged down. Save it as xlsx, or unmerge them.")
                    cells, tail = _FILLED_CELL.findall(tail + part), part[-_TAG_BYTES:]
                    rows = max([rows, *map(int, {row for _, row in cells})])
                    columns = max([columns, *map(_column_number, {letters for letters, _ in cells})])
                    WORKSHEET_CELLS.check(rows * columns, f"A worksheet of {path}")
            COLUMNS.check(columns, f"A worksheet of {path}")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * int(26**place) for place, letter in enumerate(reversed(letters)))
