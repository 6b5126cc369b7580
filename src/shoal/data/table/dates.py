"""Reads cells as dates, or as times of day."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from shoal.data.spreadsheets import text_of
from shoal.data.table.numbers import Numbers
from shoal.errors import ShoalError

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_IN_DIGITS = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d{4}-\d\d|\d\d?/(19|20)\d\d"
_IN_WORDS = rf"(\d\w*[-. ]+)?{_MONTH}[-., ]+\d[\w, ]*|\d\d?-{_MONTH}"
DATE_PATTERN = rf"({_IN_DIGITS}|{_IN_WORDS})([ t].*|[-_]\d\d:.*)?"
TIME_PATTERN = r"(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)?"
_FIRST_YEAR = -354_000  # in days since 1970; the parser puts a date with no year into the year 1
_ISO = "Write the dates like 2024-01-31, or leave the column out with --drop."


def read_days(column: pd.Series, source: str, day_first: bool | None = None) -> tuple[Numbers, bool | None]:
    """Days since 1970, with NaN for what is no date; and whether the day comes before the month."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return _as_days(pd.to_datetime(column, utc=True)), None
    codes, unique = pd.factorize(text_of(column))
    cells, where = pd.Series(unique), f"{source}, column {column.name!r}"
    cells = cells.where(cells.str.fullmatch(DATE_PATTERN, case=False))
    days = _as_days(pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True))
    if (rest := cells[np.isnan(days)].dropna()).empty:
        return days[codes], None
    rest = _with_full_years(rest.str.replace(r"^(\d+[-/.]\d+[-/.]\d+)[-_](\d\d:)", r"\1 \2", regex=True))
    day_first = _day_first(rest, where, day_first)
    with warnings.catch_warnings(action="ignore"):  # that a format had to be inferred
        for layout in ("ISO8601", guess_datetime_format(rest.iloc[0], bool(day_first)) or "mixed", "mixed"):
            parsed = pd.to_datetime(rest, format=layout, dayfirst=bool(day_first), errors="coerce", utc=True)
            days[rest.index] = _as_days(parsed)
            rest = rest[parsed.isna()]
    if (days < _FIRST_YEAR).any():
        raise ShoalError(f"{where}: can't tell the year of {cells[np.nanargmin(days)]}. {_ISO}")
    return days[codes], day_first


def read_times(column: pd.Series, source: str) -> Numbers:
    """In days, so that a time of day runs from 0 to 1; NaN for what is no time."""
    codes, unique = pd.factorize(text_of(column).str.lower())
    parts = pd.Series(unique).str.extract(f"^{TIME_PATTERN}$")
    hours, minutes, seconds = (pd.to_numeric(parts[place].str.replace(",", ".")).astype(float) for place in range(3))
    if (hours[seconds.isna()] > 24).any() and seconds.notna().any():
        raise ShoalError(
            f"{source}, column {column.name!r}: can't tell hours from minutes in "
            f"{unique[int(hours.where(seconds.isna()).argmax())]}. Write every time like 0:59:30."
        )
    hours = hours.where(parts[3].isna(), hours % 12 + 12 * parts[3].isin(["p"]))
    return np.asarray((hours / 24 + minutes / 1440 + seconds.fillna(0.0) / 86_400).to_numpy()[codes])


def _with_full_years(cells: pd.Series) -> pd.Series:
    """A spreadsheet shows January 2024 as Jan-24, unless those numbers run through the days of a month."""
    is_short = cells.str.fullmatch(rf"{_MONTH}-\d\d", case=False)
    numbers = cells[is_short].str[-2:].astype(int)
    if numbers.nunique() > 20 and numbers.between(1, 31).all() and numbers.max() > 27:
        return cells
    centuries = numbers.map(lambda year: "-19" if year >= 69 else "-20").astype(cells.dtype)
    return cells.mask(is_short, "1-" + cells[is_short].str[:-3] + centuries + cells[is_short].str[-2:])


def _day_first(cells: pd.Series, where: str, known: bool | None) -> bool | None:
    parts = cells.str.extract(r"^(\d\d?)([-/.])(\d\d?)[-/.]").dropna()
    first, second = (parts[place].astype(int) for place in (0, 2))
    if (first > 12).any() != (second > 12).any():
        return bool((first > 12).any())
    if (first == second).all() or (known is not None and not (first > 12).any()):
        return known
    if (parts[1] == ".").all() and not (second > 12).any():
        return True
    raise ShoalError(f"{where}: can't tell day from month in {cells.loc[first.index[first != second]].iloc[0]}. {_ISO}")


def _as_days(times: Any) -> Numbers:
    moments = times.dt.tz_localize(None).to_numpy(dtype="datetime64[ms]")
    return np.asarray((moments - np.datetime64(0, "ms")) / np.timedelta64(1, "D"))
