"""Measures a worksheet before it is parsed: the parser holds every cell up to the last, and aborts if it can't."""

import re
from pathlib import Path
from zipfile import ZipFile, is_zipfile

from shoal.limits import COLUMNS, WORKSHEET_CELLS

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})(\d{1,9})"[^<>/]*>')
_PART_BYTES = 2**22
_TAG_BYTES = 200


def check_workbook(path: Path) -> None:
    if not is_zipfile(path):  # the old binary format is small by design
        return
    with ZipFile(path) as book:
        for name in (name for name in book.namelist() if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name)):
            rows, columns, tail = 0, 0, b""
            with book.open(name) as sheet:
                while part := sheet.read(_PART_BYTES):
                    cells, tail = _FILLED_CELL.findall(tail + part), part[-_TAG_BYTES:]
                    rows = max([rows, *map(int, {row for _, row in cells})])
                    columns = max([columns, *map(_column_number, {letters for letters, _ in cells})])
                    WORKSHEET_CELLS.check(rows * columns, f"A worksheet of {path}")
            COLUMNS.check(columns, f"A worksheet of {path}")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * int(26**place) for place, letter in enumerate(reversed(letters)))
