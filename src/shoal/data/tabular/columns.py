"""Decides what a column holds, and whether it can be an input."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shoal.data.names import one_spelling
from shoal.data.tables import column_key, text_of
from shoal.data.tabular.cells import NO_NUMBER, Spelling, is_blank, looks_like_dates, names_of

NUMBER, DATE, CATEGORY = "number", "date", "category"
EMPTY, COUNT = "empty", "a row number or an ID"
MOSTLY = 0.8  # of the filled cells, which make a column one of numbers or of dates
_AMOUNT_NAME = re.compile(r"(^|_)(t|x|time|step|cycle|age|minute|hour|day|week|month|year)s?($|_)")  # that may count up
_ID_NAME = re.compile(
    r"|unnamed.*|#|(.*_)?(id|idx|index|uuid|no\.?|nr\.?)|(row|record|sample|serial|case)(_?num(ber)?)?"
)


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    values: Any  # numbers or days, with NaN where missing; or a pandas Categorical in lower case, with "" for missing
    strays: tuple[int, ...] = ()  # the places of cells that are filled, and not of the column's kind
    day_first: bool | None = None

    @property
    def missing(self) -> NDArray[np.bool_]:
        return np.asarray(self.values == "" if self.kind == CATEGORY else np.isnan(self.values))

    def at(self, rows: NDArray[Any]) -> "Column":
        return replace(self, values=self.values[rows])


def read_column(
    cells: "pd.Series", spelling: Spelling, kind: str | None = None, day_first: bool | None = None
) -> Column:
    """As `kind`, or else as what it mostly holds."""
    name = str(cells.name)
    for candidate in (NUMBER, DATE) if kind is None else (kind,) * (kind != CATEGORY):
        if candidate == NUMBER:
            values = spelling.numbers(cells)
        elif kind or _mostly_dates(cells):
            values, day_first = spelling.days(cells, day_first)
        else:
            break
        gaps = np.flatnonzero(np.isnan(values))
        strays = gaps[~is_blank(cells.iloc[gaps], NO_NUMBER)]
        if kind or len(strays) <= (1 - MOSTLY) * (len(cells) - len(gaps) + len(strays)):
            return Column(name, candidate, values, tuple(strays.tolist()), day_first)
    codes, levels = pd.factorize(names_of(cells).str.lower())
    return Column(name, CATEGORY, pd.Categorical(one_spelling(levels.tolist())).take(codes))


def why_useless(column: Column) -> str | None:
    known = column.values[~column.missing]
    distinct = len(pd.unique(known))
    if distinct == 0:
        return EMPTY
    if distinct == 1 and len(known) == len(column.values):
        return "constant"
    named_id = _ID_NAME.fullmatch(column_key(re.sub("(?<=[a-z])(?=[A-Z])", " ", column.name)))
    too_many = len(known) * (0.5 if named_id or len(known) > 100 else 0.9)
    if column.kind == CATEGORY and len(known) > 10 and distinct > too_many:
        return "an ID or free text"
    if column.kind == NUMBER and distinct > 0.9 * len(known) > 5 and not (known % 1).any():
        counts = known.min() in (0, 1) and known.max() < 1.1 * len(known) + 1
        if named_id or (counts and not _AMOUNT_NAME.search(column_key(column.name))):
            return COUNT
    return None if column.name else "it has no name"


def _mostly_dates(cells: "pd.Series") -> bool:
    few = text_of(cells.iloc[:: 1 + len(cells) // 2000])
    filled = few[~is_blank(few, NO_NUMBER)]
    return len(filled) > 0 and looks_like_dates(filled).mean() >= MOSTLY
