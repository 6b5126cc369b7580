"""A table's rows of data, and its columns by name."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from shoal.data.manifest import manifest_of
from shoal.data.tables import SUFFIXES, column_key, read_table, table_of_frame
from shoal.data.tabular.cells import Spelling
from shoal.errors import ShoalError, listing, unknown
from shoal.limits import COLUMNS

LAST_ROWS = 5  # among which totals and remarks are looked for


class Sheet:
    """Without the rows that hold no sample: a header that is repeated, and totals or remarks at the end."""

    def __init__(self, data: Path | pd.DataFrame, expected: Sequence[str], sheet: str | None) -> None:
        self.notes: list[str] = []
        if isinstance(data, pd.DataFrame):
            self.source, self.table = "the DataFrame", table_of_frame(data)
        elif path := manifest_of(data):
            keys = [column_key(part) for name in expected for part in (name, *name.split(","))]
            self.source, self.table = str(path), read_table(path, keys, sheet)
        else:
            raise ShoalError(f"{data} is no table. Shoal reads {', '.join(SUFFIXES)}.")
        COLUMNS.check(self.table.shape[1], self.source)
        if self.table.empty:
            raise ShoalError(f"{self.source} is empty.")
        if sheet is None and "sheet" in self.table.attrs:
            self.notes.append(f"The worksheet {self.table.attrs['sheet']!r} is read (--sheet picks another).")
        if self.table.attrs.get("is_text"):
            self._leave_out_other_rows()
            self._refuse_long_rows()
        self.names: list[str] = list(self.table.columns)
        self.spelling = Spelling.of(self.table, self.source)

    def place(self, name: str) -> int | None:
        """A name is matched exactly if it can be, as T and t may be two columns."""
        for key in (str, column_key):
            places = [place for place, own in enumerate(self.names) if key(own) == key(name)]
            if len(places) > 1:
                raise ShoalError(f"{self.source} has two columns named {name!r}. Remove or rename one.")
            if places:
                return places[0]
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

    def cells(self, place: int) -> "pd.Series":
        return self.table.iloc[:, place]

    def _leave_out_other_rows(self) -> None:
        other = np.ones(len(self.table), dtype=bool)
        for place in np.flatnonzero(self.table.columns != "")[:3]:
            other &= (self.cells(place) == self.table.columns[place]).to_numpy(dtype=bool)
        for row in range(len(other) - 1, max(0, len(other) - 1 - LAST_ROWS), -1):
            if not self._is_afterword(row):
                break
            other[row] = True
        if other.any() and not other.all():
            rows = listing(self.table.index[other].tolist())
            self.notes.append(f"Left out as totals, remarks or repeated headers: row {rows}.")
            self.table = self.table[~other]

    def _is_afterword(self, row: int) -> bool:
        cells = self.table.iloc[row].tolist()
        place, label = next((place, cell) for place, cell in enumerate(cells) if cell)
        if (self.cells(place) == label).sum() > 1:  # a category
            return False
        if re.fullmatch(r"(mean|average|avg):?", label.lower()):  # which may be a grade, unless it stands among numbers
            return bool(re.search(r"\d", self.cells(place).iloc[0]))
        is_remark = cells.count("") == len(cells) - 1 > 1 and label.count(" ") > 1
        return is_remark or bool(re.fullmatch(r"(grand |sub)?(totals?|sum):?", label.lower()))

    def _refuse_long_rows(self) -> None:
        """A stray separator moves a row's cells under the wrong names."""
        width = self.table.attrs.get("header_cells", self.table.shape[1])
        if (long := (self.table.iloc[:, width:] != "").any(axis=1)).any():
            raise ShoalError(
                f"{self.source}, row {long.idxmax()}: it has more cells than the {width} of the header. "
                f"Put quotes round cells that hold a {self.table.attrs['separator']!r}, or name every column."
            )
