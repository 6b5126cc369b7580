"""A table's rows of data, whole or in parts, and its columns by name."""

import re
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from shoal.data.delimited import BareNumbers
from shoal.data.manifest import manifest_of
from shoal.data.spreadsheets import SUFFIXES, column_key, empty_rows, read_parts, table_of_frame, text_of
from shoal.data.table.numbers import Numbers, Spelling, has_padded_codes
from shoal.errors import ShoalError, listing, unknown
from shoal.limits import COLUMNS

LAST_ROWS = 5  # among which totals and remarks are looked for
EXACT = 2**53  # past which a float can't hold every ID


@dataclass
class Sheet:
    source: str
    table: pd.DataFrame
    spelling: Spelling
    notes: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return list(self.table.columns)

    def place(self, name: str) -> int | None:
        """A name is matched exactly if it can be, as T and t may be two columns."""
        for key, places in ((name, self._by_name), (column_key(name), self._by_key)):
            if len(places.get(key, [])) > 1:
                raise ShoalError(f"{self.source} has two columns named {name!r}. Remove or rename one.")
            if key in places:
                return places[key][0]
        return None

    def places(self, names: Sequence[str], option: str) -> list[int]:
        """Of the columns that an option names. One name may list several, between commas."""
        parts = [
            part.strip() for name in names for part in ([name] if self.place(name) is not None else name.split(","))
        ]
        places = {part: self.place(part) for part in parts}
        if strangers := [part for part, place in places.items() if place is None]:
            raise unknown(f"{option} column of {self.source}:", strangers[0], filter(None, self.names))
        return list(dict.fromkeys(place for place in places.values() if place is not None))

    def cells(self, place: int) -> pd.Series:
        return self.table.iloc[:, place]

    def forget_cells(self) -> None:
        """Once they have been read, their text is only a burden. The rows' numbers stay."""
        self.table = pd.DataFrame(index=self.table.index)
        pa.default_memory_pool().release_unused()

    def __post_init__(self) -> None:
        COLUMNS.check(self.table.shape[1], self.source)
        self._by_name: dict[str, list[int]] = {}
        self._by_key: dict[str, list[int]] = {}
        for place, name in enumerate(self.names):
            self._by_name.setdefault(name, []).append(place)
            self._by_key.setdefault(column_key(name), []).append(place)


def read_sheet(data: Path | pd.DataFrame, expected: Sequence[str], sheet: str | None, as_text: Sequence[str]) -> Sheet:
    """The rows that hold samples. Columns of bare numbers are kept as numbers, unless `as_text` names them."""
    keys = _keys(as_text)
    while True:
        whole = _Gatherer(keys)
        for part in sheet_parts(data, expected, sheet, whole.bare):
            whole.add(part)
        if not whole.turned_to_text:
            return whole.sheet()
        keys |= whole.turned_to_text  # their first cells' own spelling is gone, so the file is read again


def sheet_parts(
    data: Path | pd.DataFrame, expected: Sequence[str], sheet: str | None, bare: BareNumbers | None = None
) -> Iterator[Sheet]:
    """Totals and remarks at the end are left out. Empty rows and repeated headers keep their place, for `predict`.

    A reader that gathers the samples passes `bare`, and gets neither.
    """
    if isinstance(data, pd.DataFrame):
        source, tables = "the DataFrame", iter([table_of_frame(data)])
    elif path := manifest_of(data):
        source, tables = str(path), read_parts(path, _keys(expected), sheet, bare)
    else:
        raise ShoalError(f"{data} is no table. Shoal reads {', '.join(SUFFIXES)}.")
    spelling, rows = None, 0
    for table, is_last in _marking_the_last(tables):
        notes = []
        if spelling is None and sheet is None and "sheet" in table.attrs:
            notes.append(f"The worksheet {table.attrs['sheet']!r} is read (--sheet picks another).")
        if table.attrs.get("is_typed_by_hand"):
            table = _samples_of(table, is_last, bare is None, notes)
        spelling, rows = spelling or Spelling.of(table, source), rows + len(table)
        if is_last and (rows == 0 or table.shape[1] == 0):
            raise ShoalError(f"{source} is empty: it has no rows under its header.")
        yield Sheet(source, table, spelling, notes)
    if spelling is None:
        raise ShoalError(f"{source} is empty.")


def _keys(names: Sequence[str]) -> set[str]:
    return {column_key(part) for name in names for part in (name, *name.split(","))}


def _marking_the_last(tables: Iterator[pd.DataFrame]) -> Iterator[tuple[pd.DataFrame, bool]]:
    """A last part of a few rows joins the one before, since totals are told by the rows above them."""
    table = next(tables, None)
    for following in tables:
        if len(following) <= LAST_ROWS:
            table = pd.concat([table, following])
        elif table is not None:
            yield table, False
            table = following
    if table is not None:
        yield table, True


def _samples_of(table: pd.DataFrame, is_last: bool, keeps_every_row: bool, notes: list[str]) -> pd.DataFrame:
    empty, headers = empty_rows(table), np.ones(len(table), dtype=bool)
    for place in np.flatnonzero(table.columns != "")[:3].tolist():
        cells = table.iloc[:, place]
        headers &= cells.dtype != float and cells.isin([table.columns[place]]).to_numpy(dtype=bool)
    headers &= not headers.all()
    filled = np.flatnonzero(~empty & ~headers)
    end = len(table)
    for row in filled[:0:-1][:LAST_ROWS].tolist() if is_last else ():
        if not _is_afterword(table, row, int(filled[0])):
            break
        end = row
    after = np.arange(len(table)) >= end
    if (others := headers | (after & ~empty)).any():
        verb = "Not read, as" if keeps_every_row else "Left out as"
        notes.append(f"{verb} totals, remarks or repeated headers: row {listing(table.index[others].tolist())}.")
    if keeps_every_row:
        if (empty & ~after).any():
            notes.append(
                f"Empty, so answered from no input at all: row {listing(table.index[empty & ~after].tolist())}."
            )
        return table.mask(pd.Series(headers, table.index), "", axis=0)[:end] if headers.any() else table[:end]
    return table[~(empty | headers | after)] if (empty | headers | after).any() else table


def _is_afterword(table: pd.DataFrame, row: int, first: int) -> bool:
    cells = ["" if pd.isna(cell) else str(cell) for cell in table.iloc[row]]
    place, label = next((place, cell) for place, cell in enumerate(cells) if cell)
    column = text_of(table.iloc[:, place])
    if (column == label).sum() > 1:  # a category
        return False
    if re.fullmatch(r"(mean|average|avg):?", label.lower()):  # which may be a grade, unless it stands among numbers
        return bool(re.search(r"\d", column.iloc[first]))
    is_remark = cells.count("") == len(cells) - 1 > 1 and (label.count(" ") > 1 or not any(map(str.isalnum, label)))
    return is_remark or bool(re.fullmatch(r"(grand |sub)?(totals?|sum):?", label.lower()))


class _Gatherer:
    """Joins a table's parts. Text takes more room than a number, so a text file's numbers are parsed as they come."""

    def __init__(self, as_text: Collection[str]) -> None:
        self.bare = BareNumbers()
        self.turned_to_text: set[str] = set()
        self._as_text = as_text
        self._first: Sheet | None = None
        self._numbers: dict[int, array[float]] = {}  # which grow in place
        self._others: defaultdict[int, list[pd.Series]] = defaultdict(list)
        self._rows: list[Any] = []

    def add(self, part: Sheet) -> None:
        if self._first is None:
            self._first = Sheet(part.source, part.table[:0].copy(), part.spelling)
            self.bare.decimal_point = "," if part.spelling.decimal_comma else "."
            if "separator" in part.table.attrs:
                self.bare.places = {p for p, name in enumerate(part.names) if column_key(name) not in self._as_text}
        self._first.notes += part.notes
        self._rows.append(part.table.index.to_numpy())
        for place, (name, cells) in enumerate(part.table.items()):
            if place in self.bare.places and (numbers := _bare_numbers(cells, part.spelling)) is not None:
                self._numbers.setdefault(place, array("d")).frombytes(numbers.tobytes())
                continue
            self.bare.places.discard(place)
            self._others[place].append(cells)
            if place in self._numbers or (cells.dtype == float and "separator" in part.table.attrs):
                self.turned_to_text.add(column_key(name))

    def sheet(self) -> Sheet:
        assert self._first
        names = self._first.names
        columns = {
            p: np.frombuffer(self._numbers[p]) if p in self._numbers else _joined(self._others[p])
            for p in range(len(names))
        }
        table = pd.DataFrame(columns, copy=False).set_axis(np.concatenate(self._rows)).set_axis(names, axis=1)
        return Sheet(self._first.source, table, self._first.spelling, self._first.notes)


def _joined(parts: Sequence[pd.Series]) -> pd.Series:
    joined = pd.concat(parts, ignore_index=True)
    return joined.astype("category") if isinstance(parts[0].dtype, pd.CategoricalDtype) else joined


def _bare_numbers(cells: pd.Series, spelling: Spelling) -> Numbers | None:
    """None unless they say all that the text does."""
    is_parsed = cells.dtype == float
    numbers = cells.to_numpy() if is_parsed else spelling.plain_numbers(cells)
    if numbers is None or (numbers[:100] % 1 > 0).any():
        return numbers
    return None if (np.abs(numbers) >= EXACT).any() or (not is_parsed and has_padded_codes(cells)) else numbers
