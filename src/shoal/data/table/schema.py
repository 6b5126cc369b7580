"""The columns that a model takes, and their coding as one matrix of numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shoal.data.names import MISSING, places_among
from shoal.data.samples import Indices
from shoal.data.table.columns import CATEGORY, DATE, MOST_LEVELS, NUMBER, TIME, Column, names_of, read_column
from shoal.data.table.numbers import Numbers, Spelling
from shoal.data.table.sheet import Sheet
from shoal.errors import ShoalError, listing

CODING = {
    CATEGORY: "Give a category as its place, from 0, in its field's `levels` (empty if missing), or -1.",
    DATE: "Give a date as days d since 1970-01-01 UTC. sin(name, c days) is sin(2 pi d / c), for each of its `cycles`.",
    TIME: "Give a time as the share d of a day. sin(name, 1 days) is sin(2 pi d).",
    NUMBER: "Give numbers as they are. Hold a number or a date whose field `is_time` between its `low` and `high`.",
}
_CYCLES = (1.0, 7.0, 365.2425)  # in days


@dataclass(frozen=True)
class Field:
    """A number takes one column of the matrix, and so does a category: its place in `levels`, or -1.

    A date takes its day, and the sine and cosine of its place in each of `cycles`.
    """

    name: str
    kind: str
    levels: Sequence[str] = ()
    low: float = 0.0  # the range in training
    high: float = 0.0
    has_gaps: bool = False
    is_time: bool = False  # new rows lie past its range, where it is held at the last value that was seen
    cycles: Sequence[float] = ()
    # How the training file wrote its cells, which settles what a new file leaves in doubt.
    day_first: bool | None = None
    decimal_comma: bool | None = None
    reads_bounds: bool = False  # such as <1.5
    unit: str = ""

    @classmethod
    def learned(cls, column: Column, rows: Indices, is_time: bool, spelling: Spelling) -> Field:
        seen = column.at(rows)
        if column.kind == CATEGORY:
            counts = pd.Series(seen.values).value_counts(sort=False).sort_values(ascending=False, kind="stable")
            return cls(column.name, CATEGORY, sorted(counts[counts > 0].index[:MOST_LEVELS]))
        known = seen.values[~seen.missing]
        low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
        cycles = [days for days in _CYCLES if column.kind == DATE and high - low > days and np.ptp(known % days) > 0]
        return cls(
            column.name,
            column.kind,
            low=low,
            high=high,
            has_gaps=bool(seen.missing.any()),
            is_time=is_time or column.kind == DATE,
            cycles=[1.0] if column.kind == TIME and high < 1 else cycles,
            day_first=column.day_first,
            decimal_comma=spelling.decimal_comma if spelling.commas_seen else None,
            reads_bounds=True,
            unit=column.unit,
        )

    def read(self, cells: pd.Series, spelling: Spelling) -> Column:
        """New cells, as the training file's were read. A category takes its level's spelling."""
        if self.kind != CATEGORY:
            if spelling.decimal_comma is None:
                spelling = replace(spelling, decimal_comma=self.decimal_comma)
            return read_column(cells, spelling, self.kind, self.day_first, self.reads_bounds)
        codes, names = names_of(cells, literal=True)
        places = places_among(names, self.levels)
        unknown = ("" if name.lower() in MISSING else name for name in names)
        levels = [self.levels[place] if place >= 0 else name for place, name in zip(places, unknown, strict=True)]
        return Column(self.name, CATEGORY, pd.Categorical(levels).take(codes))

    @property
    def width(self) -> int:
        return 1 + 2 * len(self.cycles)

    @property
    def coded_names(self) -> list[str]:
        return [self.name, *(f"{wave}({self.name}, {days:g} days)" for days in self.cycles for wave in ("sin", "cos"))]

    @property
    def coded_spans(self) -> list[tuple[float, float]]:
        return [(self.low, self.high), *[(-1.0, 1.0)] * (2 * len(self.cycles))]

    def places(self, names: Sequence[str]) -> Numbers:
        places = {level: place for place, level in enumerate(self.levels)}
        return np.array([places.get(name, -1) for name in names], dtype=float)

    def coded(self, column: Column) -> list[Numbers]:
        if self.kind == CATEGORY:
            values = column.values.remove_unused_categories()
            return [self.places(values.categories.tolist())[values.codes]]
        turns = [wave(2 * np.pi * column.values / days) for days in self.cycles for wave in (np.sin, np.cos)]
        return [np.clip(column.values, self.low, self.high) if self.is_time else column.values, *turns]


def coded(fields: Sequence[Field], columns: Sequence[Column], rows: Indices) -> Numbers:
    return np.column_stack(
        [part for field, one in zip(fields, columns, strict=True) for part in field.coded(one.at(rows))]
    )


class NewRows:
    """Reads a model's columns out of a table's parts, in any order and among any others. It says each thing once."""

    def __init__(self, fields: Sequence[Field], say: Callable[[str], None]) -> None:
        self._fields, self._say = fields, say
        self._said: set[tuple[str, str]] = set()
        self._day_first: dict[str, bool] = {}

    def columns(self, sheet: Sheet) -> list[Column]:
        places = {field.name: sheet.place(field.name) for field in self._fields}
        if absent := [repr(name) for name, place in places.items() if place is None]:
            raise ShoalError(f"{sheet.source} lacks the column {listing(absent, 20)}, which the model needs.")
        return [self._column(field, sheet.cells(places[field.name] or 0), sheet.spelling) for field in self._fields]

    def _column(self, field: Field, cells: pd.Series, spelling: Spelling) -> Column:
        column = replace(field, day_first=self._day_first.get(field.name, field.day_first)).read(cells, spelling)
        if len(column.strays) > max(1, len(cells) / 2):
            raise ShoalError(
                f"{spelling.source}: {field.name!r} must hold {field.kind}s, not {cells.iloc[column.strays[0]]!r}."
            )
        if field.unit and column.unit not in ("", field.unit):
            raise ShoalError(
                f"{spelling.source}: {field.name!r} is in {column.unit}, and the model needs {field.unit}."
            )
        if (
            column.day_first is not None
            and self._day_first.setdefault(field.name, column.day_first) != column.day_first
        ):
            raise ShoalError(
                f"{spelling.source}: can't tell day from month in {field.name!r}. Write the dates like 2024-01-31."
            )
        for topic, remark in (("strays", stray_note(column, cells)), ("novelty", _novelty(field, column))):
            if remark and (field.name, topic) not in self._said:
                self._said.add((field.name, topic))
                self._say(remark)
        return column


def stray_note(column: Column, cells: pd.Series) -> str | None:
    examples = ", ".join(f"{cells.iloc[place]!r} in row {cells.index[place]}" for place in column.strays[:3])
    note = f"{len(column.strays)} cell(s) of {column.name!r} are no {column.kind}, and count as missing: {examples}."
    return note if examples else None


def _novelty(field: Field, column: Column) -> str | None:
    if field.kind == CATEGORY:
        names = column.values.categories.tolist()
        new = [name for name, place in zip(names, field.places(names), strict=True) if name and place < 0]
        if not new or len(field.levels) == MOST_LEVELS:
            return None
        return f"{field.name!r} has values that training lacked, which count as unknown: {listing(new)}."
    known = column.values[~column.missing]
    if len(known) == 0:
        return f"{field.name!r} is empty, so its usual value is used."
    past = np.maximum(field.low - known, known - field.high) / (field.high - field.low or 1.0)
    if field.kind == NUMBER and not field.is_time and (past.max() > 1 or np.median(past) > 0.05):
        return (
            f"{field.name!r} runs from {known.min():g} to {known.max():g}, and in training from {field.low:g} to "
            f"{field.high:g}. Check its units: predictions so far out can't be trusted."
        )
    return None
