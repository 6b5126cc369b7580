"""Decides what a column holds, and whether it can be an input."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shoal.data.names import case_matters, missing_marks, spellings_of
from shoal.data.spreadsheets import column_key, text_of
from shoal.data.table.dates import DATE_PATTERN, TIME_PATTERN, read_days, read_times
from shoal.data.table.numbers import Spelling, has_padded_codes, is_blank

NUMBER, DATE, TIME, CATEGORY = "number", "date", "time", "category"
EMPTY, ROW_NUMBER, COUNT = "empty", "a row number or an ID", "it counts the rows"
MOST_LEVELS = 64  # of a category; rarer ones count as unknown
MOSTLY = 0.8  # of the filled cells, which make a column one of numbers or of dates
LOOKED_AT = 2000  # cells
_AMOUNT_NAME = re.compile(r"(^|_)(t|x|time|step|cycle|age|minute|hour|day|week|month|year)s?($|_)")  # that may count up
_ID_NAME = re.compile(
    r"|unnamed.*|#|(.*_)?(id|idx|index|uuid|no\.?|nr\.?)|(row|record|sample|serial|case)(_?num(ber)?)?"
)
_COUNTER_NAME = re.compile(r"n|i|num(ber)?|obs.*|(run|trial|test|exp|experiment|line|item)(_?num(ber)?)?|.*order|seq.*")


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    values: Any  # numbers or days, with NaN where missing; or a pandas Categorical, with "" for missing
    strays: tuple[int, ...] = ()  # the places of cells that are filled, and not of the column's kind
    day_first: bool | None = None
    bounds: int = 0  # cells like <1.5
    unit: str = ""  # that its cells spell out, as in 32 mm

    @cached_property
    def missing_count(self) -> int:
        return int(self.missing.sum())

    @property
    def missing(self) -> NDArray[np.bool_]:
        return np.asarray(self.values == "" if self.kind == CATEGORY else np.isnan(self.values))

    def at(self, rows: NDArray[Any]) -> Column:
        return replace(self, values=self.values[rows])

    def __str__(self) -> str:
        """Its name, and what was understood of it."""
        if self.kind == CATEGORY:
            return f"{self.name} ({len(set(self.values.categories) - {''})} values)"
        if self.missing_count == len(self.values):
            return self.name
        ends = [np.nanmin(self.values), np.nanmax(self.values)]
        if self.kind == DATE:
            return "{} ({} to {})".format(self.name, *(np.datetime64(int(np.floor(end)), "D") for end in ends))
        if self.kind == TIME:
            return "{} ({}:{:02} to {}:{:02})".format(
                self.name, *(n for end in ends for n in divmod(round(1440 * end), 60))
            )
        return f"{self.name} ({ends[0]:g} to {ends[1]:g}{self.unit and ' '}{self.unit})"


def read_column(
    cells: pd.Series, spelling: Spelling, kind: str | None = None, day_first: bool | None = None, bounds: bool = True
) -> Column:
    """As `kind`, or else as what it mostly holds. Without `bounds`, a cell like <1.5 is no number."""
    name, candidate = str(cells.name), kind or _likely_kind(cells)
    if candidate == CATEGORY:
        return Column(name, CATEGORY, categories_of(cells))
    unit = _unit_of(cells) if candidate == NUMBER else ""
    if unit:
        cells = text_of(cells).str.replace(rf"(\d) ?{re.escape(unit)}$", r"\1", regex=True)
    if candidate == DATE:
        values, day_first = read_days(cells, spelling.source, day_first)
    else:
        values = spelling.numbers(cells) if candidate == NUMBER else read_times(cells, spelling.source)
    gaps = np.flatnonzero(np.isnan(values))
    strays, limits = gaps[~is_blank(cells.iloc[gaps])], 0
    if candidate == NUMBER and bounds and len(strays):
        values = values.copy()
        values[strays] = spelling.bounded(cells.iloc[strays])
        limits, strays = int(np.isfinite(values[strays]).sum()), strays[np.isnan(values[strays])]
    filled = np.isfinite(values).sum() + len(strays)
    if kind or len(strays) <= (1 - MOSTLY) * filled:
        return Column(name, candidate, values, tuple(strays.tolist()), day_first, limits, unit)
    return Column(name, CATEGORY, categories_of(cells))


def names_of(cells: pd.Series, literal: bool = False) -> tuple[NDArray[np.intp], list[str]]:
    """Each cell's place among the distinct cells, and those as names: 1 for 1.0, and empty for a mark of no value."""
    codes, distinct = pd.factorize(text_of(cells))
    names = pd.Series(distinct).str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True).str.replace(r"\s+", " ", regex=True)
    names = names.str.normalize("NFC")
    marks = set() if literal else missing_marks(names)
    return codes, ["" if name in marks else name for name in names]


def counts_of(codes: NDArray[np.intp], names: list[str]) -> dict[str, int]:
    counts = dict.fromkeys(names, 0)
    for name, count in zip(names, np.bincount(codes).tolist(), strict=True):
        counts[name] += count
    return counts


def categories_of(cells: pd.Series) -> pd.Categorical[Any]:
    """In lower case, unless that tells them apart."""
    codes, names = names_of(cells)
    if not case_matters(counts_of(codes, names)):
        names = [name.lower() for name in names]
    spellings = spellings_of(counts_of(codes, names))
    return pd.Categorical([spellings[name] for name in names]).take(codes)


def why_useless(column: Column) -> str | None:
    known = column.values[~column.missing] if column.missing_count else column.values
    if column.kind != CATEGORY and column.name and len(np.unique(known[:LOOKED_AT] % 1)) > 1:
        return None  # measures, which is the usual case and needs no look at the rest
    distinct = len(pd.unique(known))
    if distinct == 0:
        return EMPTY
    if distinct == 1 and len(known) == len(column.values):
        return "constant"
    key = column_key(re.sub("(?<=[a-z])(?=[A-Z])", " ", column.name))
    too_many = len(known) * (0.5 if _ID_NAME.fullmatch(key) or len(known) > 100 else 0.9)
    if column.kind == CATEGORY and len(known) > 10 and distinct > too_many:
        return "an ID or free text"
    if column.kind == NUMBER and distinct > 0.9 * len(known) > 5 and not (known % 1).any():
        counts = known.min() in (0, 1) and known.max() < 1.1 * len(known) + 1 and not _AMOUNT_NAME.search(key)
        if _ID_NAME.fullmatch(key) or (counts and _COUNTER_NAME.fullmatch(key)):
            return ROW_NUMBER
        if counts:
            return COUNT
    return None if column.name else "it has no name"


def _unit_of(cells: pd.Series) -> str:
    """The one that nearly all cells end in. Cells in another unit are then no numbers, and are named."""
    if pd.api.types.is_numeric_dtype(cells):
        return ""
    few = _filled_few(cells)
    units = few.str.extract(r"^[<>]?[-+]?[\d.,]*\d ?((?:[^\W\d_]|°)[\w/°²³]{0,6})$")[0].value_counts()
    return str(units.index[0]) if len(units) and units.iloc[0] >= MOSTLY * len(few) else ""


def _filled_few(cells: pd.Series) -> pd.Series:
    few = text_of(cells.iloc[:: 1 + len(cells) // LOOKED_AT])
    return few[~is_blank(few)]


def _likely_kind(cells: pd.Series) -> str:
    """From a few of its cells. What is not mostly numbers after all becomes a category."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return CATEGORY
    if pd.api.types.is_any_real_numeric_dtype(cells) or pd.api.types.is_timedelta64_dtype(cells):
        return NUMBER
    few = _filled_few(cells)
    if few.empty:
        return NUMBER
    for kind, pattern in ((DATE, DATE_PATTERN), (TIME, TIME_PATTERN)):
        if few.str.fullmatch(pattern, case=False).mean() >= MOSTLY:
            return kind
    are_codes = few.str.isdecimal().all() and has_padded_codes(few) and few.nunique() <= min(MOST_LEVELS, len(few) / 2)
    return CATEGORY if are_codes or few.str.contains(r"\d").mean() < MOSTLY / 2 else NUMBER
