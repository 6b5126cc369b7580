"""Reads delimited text a piece at a time, into columns of stripped text."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from shoal.errors import ShoalError
from shoal.limits import COLUMNS

SEPARATORS = [",", ";", "\t", "|"]
TOP_ROWS = 100  # among which the header is
SNIFFED_LINES, SNIFFED_CHARACTERS = 40, 20_000
PIECE = 2**22  # characters, for each 256 columns
LONGEST_CELL = 1000  # lines
USUAL_GAPS = ["", "NA", "NaN", "N/A", "?", "null", "NULL", "#N/A"]


def encoding_of(path: Path) -> str:
    """UTF-8, UTF-16 or Windows-1252. The first piece that is not ASCII tells which."""
    with path.open("rb") as file:
        while (piece := file.read(2**18)).isascii() and piece:
            pass
        piece += file.readline()
    if not piece:
        return "utf-8"
    from ftfy import guess_bytes

    return guess_bytes(piece + bytes(len(piece) % 2))[1]  # a line of UTF-16 has one byte more


def read_text(path: Path) -> str:
    return path.read_text(encoding_of(path)).removeprefix("\ufeff")


@dataclass
class BareNumbers:
    """The columns that a reader has found to hold nothing else so far. Later pieces parse them straight to floats."""

    places: set[int] = field(default_factory=set)
    decimal_point: str = "."


@dataclass(frozen=True)
class Delimited:
    path: Path
    encoding: str
    separator: str
    start: str  # the first lines

    @classmethod
    def sniffed(cls, path: Path) -> Delimited:
        from clevercsv import Detector

        encoding = encoding_of(path)
        with path.open(encoding=encoding) as file:
            start = (file.read(PIECE // 4) + file.readline()).removeprefix("\ufeff")
        lines = [line for line in start.split("\n", TOP_ROWS)[:TOP_ROWS] if line.strip()]
        if not lines:
            raise ShoalError(f"{path} is empty.")
        COLUMNS.check(1 + max(map(lines[0].count, SEPARATORS)), path)
        count = np.clip(np.searchsorted(np.cumsum(list(map(len, lines))), SNIFFED_CHARACTERS), 3, SNIFFED_LINES)
        # A stray quote must not hide the rows, and a comma before a space is usually a sentence's.
        sample = re.sub('"[^"\n]*"|"|, |\0', "text", "\n".join(lines[:count]))
        candidates = [*SEPARATORS, " "] if path.suffix.lower() == ".txt" else SEPARATORS
        dialect = Detector().detect(sample, delimiters=candidates)
        return cls(path, encoding, dialect.delimiter if dialect and dialect.delimiter else ",", start)

    @cached_property
    def top(self) -> list[list[str]]:
        """The first rows, each as long as it is in the file."""
        lines = io.StringIO(self._mended(self.start))
        return [[cell.strip() for cell in row] for row in islice(csv.reader(lines, delimiter=self.separator), TOP_ROWS)]

    @cached_property
    def width(self) -> int:
        COLUMNS.check(width := max(map(len, self.top)), self.path)
        return width

    def parts(self, bare: BareNumbers | None = None) -> Iterator[tuple[NDArray[np.intp], pa.Table]]:
        """The rows with their numbers, from 1. A short row is filled up. A line with nothing on it is no row."""
        done = 0
        with self.path.open(encoding=self.encoding) as file:
            while piece := self._piece(file):
                if bare and bare.places and (cells := self._typed(piece, bare)) is not None:
                    count, numbers = len(cells), done + 1 + np.arange(len(cells))
                else:
                    count, numbers, cells = self._parsed(self._mended(piece.removeprefix("\ufeff")), done)
                done += count
                yield numbers, _stripped(cells)

    def _typed(self, piece: str, bare: BareNumbers) -> pa.Table | None:
        """None unless each line is a whole row, with numbers where they are expected."""
        has_quotes = '"' in piece
        if self.separator == " " or (has_quotes and ' "' in piece and f"{self.separator} " in piece):
            return None
        try:
            cells = self._cells(piece, None, bare)
        except pa.ArrowInvalid:
            return None
        return None if has_quotes and len(cells) != piece.count("\n") + (piece[-1] != "\n") else cells

    def _piece(self, file: TextIO) -> str:
        """It ends with a line, and not within a quoted cell."""
        lines = [file.read(PIECE * (1 + self.width // 256)) + file.readline()]
        quotes = lines[0].count('"') if '"' in lines[0] else 0
        while quotes % 2 and len(lines) < LONGEST_CELL and (line := file.readline()):
            lines.append(line)
            quotes += line.count('"')
        return "".join(lines)

    def _parsed(self, piece: str, done: int) -> tuple[int, NDArray[np.intp], pa.Table]:
        ragged: dict[int, str] = {}

        def set_aside(row: Any) -> str:
            ragged[row.number - 1] = row.text
            return "skip"

        if self.width > 1 and (
            "\n\n" in piece or piece.startswith("\n")
        ):  # or Arrow would make it a row of empty cells
            piece = re.sub(r"(?m)^\n", "\xa0\n", piece)
        cells = self._cells(piece, set_aside)
        count = len(cells) + len(ragged)
        places = np.delete(np.arange(count), list(ragged))
        if filled := {place: text for place, text in ragged.items() if text.strip()}:
            more = self._cells("".join(self._filled(text, done + place + 1) for place, text in filled.items()), None)
            places = np.append(places, list(filled))
            cells, places = pa.concat_tables([cells, more]).take(places.argsort()), np.sort(places)
        return count, done + places + 1, cells

    def _cells(self, text: str, on_ragged: Any, bare: BareNumbers | None = None) -> pa.Table:
        """Arrow numbers ragged rows only on one thread."""
        content, bare = text.encode(), bare or BareNumbers()
        types = {str(place): pa.float64() if place in bare.places else pa.large_string() for place in range(self.width)}
        block = len(content) // (2 if bare.places else 1) + 1
        return pyarrow.csv.read_csv(
            pa.py_buffer(content),
            pyarrow.csv.ReadOptions(column_names=list(types), use_threads=bool(bare.places), block_size=block),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=not bare.places,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types, check_utf8=False, null_values=USUAL_GAPS, decimal_point=bare.decimal_point
            ),
        )

    def _filled(self, text: str, number: int) -> str:
        text = text.rstrip(f"{self.separator} ")
        missing = self.width - len(next(csv.reader([text], delimiter=self.separator)) or [""])
        if missing < 0:
            raise too_long(self.path, number, self.width, self.separator)
        return f"{text}{self.separator * missing}\n"

    def _mended(self, text: str) -> str:
        """Spaces that only align go, and so does a quote that would swallow the rows after it."""
        separator = re.escape(self.separator)
        if self.separator == " ":
            text = re.sub(r"(?m)^ +| +$| +(?= )", "", text)
        if '"' not in text:
            return text
        lines = re.sub(f'{separator} +"', f'{self.separator}"', text).split("\n")
        usual = mode(line.count(self.separator) for line in lines[:TOP_ROWS] if line)
        cell = rf'(?:"(?:[^"]|"")*+"[^{separator}]*|[^"{separator}][^{separator}]*|)'
        opening = re.compile(rf'(?:{cell}{separator})*+(?="(?:[^"]|"")*+$)')
        closed = -1
        for place in [place for place, line in enumerate(lines) if line.count('"') % 2]:
            if place > closed and (before := opening.match(lines[place])):
                end = self._end_of_cell(lines, place, before.end(), usual)
                if end is None:
                    lines[place] = before[0] + lines[place][before.end() + 1 :]
                closed = end or place
        return "\n".join(lines)

    def _end_of_cell(self, lines: list[str], first: int, quote: int, usual: int) -> int | None:
        """The line on which this quoted cell ends. None if it never does, or if each of its lines is a whole row."""
        text = "\n".join(lines[first : first + LONGEST_CELL])
        found = re.compile(rf'"(?:[^"]|"")*+" *(?={re.escape(self.separator)}|\n|$)').match(text, quote)
        if found is None:
            return None
        last = first + found[0].count("\n")
        are_rows = all(line.count(self.separator) >= usual for line in lines[first : last + 1])
        return None if are_rows and usual + last - first > 2 else last


def _stripped(cells: pa.Table) -> pa.Table:
    columns = [pc.utf8_trim_whitespace(column) if column.type == pa.large_string() else column for column in cells]
    return pa.table(columns, cells.column_names)


def too_long(source: object, row: int, width: int, separator: str) -> ShoalError:
    """A stray separator moves a row's cells under the wrong names."""
    return ShoalError(
        f"{source}, row {row}: it has more cells than the {width} of the header. "
        f"Put quotes round cells that hold a {separator!r}, or name every column."
    )
