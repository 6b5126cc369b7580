"""Reads the cells of one column as numbers, dates or categories, however they were typed."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from shoal.data.tables import text_of
from shoal.errors import ShoalError

Numbers = NDArray[np.float64]

MISSING = (
    *("", "na", "n/a", "nan", "nat", "<na>", "null", "?", "-", "--", "\u2013", "\u2014", "."),
    *("#div/0!", "#n/a", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
NO_NUMBER = (*MISSING, "none", "missing", "unknown", "inf", "-inf")  # which may be the name of a category
_NUMBER = r"[-+]?((\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)({point}\d*)?|{point}\d+)([eE][-+]?\d+)?"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = rf"(\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d{{4}}-\d\d|(\d\w*[-. ]+)?{_MONTH}[-., ]+\d[\w, ]*)([ t].*)?"


@dataclass(frozen=True)
class Spelling:
    """How a file writes numbers. It decides only cells like 1,234, which can be read in two ways."""

    source: str
    decimal_comma: bool | None  # None if nothing in the file tells

    @classmethod
    def of(cls, table: pd.DataFrame, source: str) -> "Spelling":
        text = table.iloc[:: 1 + table.size // 20_000].select_dtypes(exclude=["number", "bool"])
        lead = _comma_lead(*_both_ways(text_of(pd.Series(text.to_numpy().ravel()))))
        return cls(source, lead > 0 if lead else False if table.attrs.get("separator") == "," else None)

    def numbers(self, column: "pd.Series") -> Numbers:
        """NaN for what is no finite number."""
        numbers = self._numbers(column)
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def _numbers(self, column: "pd.Series") -> Numbers:
        if pd.api.types.is_any_real_numeric_dtype(column):
            return column.to_numpy(dtype=np.float64, na_value=np.nan)
        text = text_of(column)
        if not self.decimal_comma:
            with suppress(pa.ArrowInvalid):  # the usual case, at a tenth of the cost
                return _cast(text.mask(text == ""))
        codes, cells = pd.factorize(text)
        with_point, with_comma = _both_ways(pd.Series(cells))
        lead = _comma_lead(with_point, with_comma)
        doubts = [cell for cell in cells[np.abs(with_point - with_comma) > 0][:100] if "," in cell]
        if doubts and not lead and self.decimal_comma is None:
            raise ShoalError(
                f"{self.source}, column {column.name!r}: the comma in {doubts[0]} may mark decimals or thousands. "
                "Save the numbers with a decimal point and without thousands separators."
            )
        first, second = (
            (with_comma, with_point) if (lead > 0 if lead else self.decimal_comma) else (with_point, with_comma)
        )
        return np.where(np.isnan(first), second, first)[codes]

    def days(self, column: "pd.Series", day_first: bool | None = None) -> tuple[Numbers, bool | None]:
        """Days since 1970, with NaN for what is no date; and whether the day comes before the month."""
        if pd.api.types.is_datetime64_any_dtype(column):
            return _as_days(pd.to_datetime(column, utc=True)), None
        codes, unique = pd.factorize(text_of(column))
        cells = pd.Series(unique).where(looks_like_dates(pd.Series(unique)))
        days = _as_days(pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True))
        if (rest := cells[np.isnan(days)].dropna()).empty:
            return days[codes], None
        day_first = self._day_first(rest, str(column.name), day_first)
        with warnings.catch_warnings(action="ignore"):  # that a format had to be inferred
            for layout in (guess_datetime_format(rest.iloc[0], bool(day_first)) or "mixed", "mixed"):
                parsed = pd.to_datetime(rest, format=layout, dayfirst=bool(day_first), errors="coerce", utc=True)
                days[rest.index] = _as_days(parsed)
                rest = rest[parsed.isna()]
        return days[codes], day_first

    def _day_first(self, cells: "pd.Series", name: str, known: bool | None) -> bool | None:
        parts = cells.str.extract(r"^(\d\d?)([-/.])(\d\d?)[-/.]").dropna()
        first, second = (parts[place].astype(int) for place in (0, 2))
        if (first > 12).any() != (second > 12).any():
            return bool((first > 12).any())
        if (first == second).all() or (known is not None and not (first > 12).any()):
            return known
        if (parts[1] == ".").all() and not (second > 12).any():
            return True
        example = cells.loc[first.index[first != second]].iloc[0]
        raise ShoalError(
            f"{self.source}, column {name!r}: can't tell day from month in {example}. "
            "Write the dates like 2024-01-31, or leave the column out with --drop."
        )


def looks_like_dates(cells: "pd.Series") -> "pd.Series":
    return cells.str.fullmatch(_DATE, case=False)


def is_blank(column: "pd.Series", words: tuple[str, ...] = MISSING) -> NDArray[np.bool_]:
    return text_of(column).str.lower().isin(words).to_numpy(dtype=bool)


def names_of(column: "pd.Series") -> "pd.Series":
    """As categories: empty where missing, and 1 for 1.0, which is how a column with gaps keeps whole numbers."""
    text = text_of(column).str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True).str.replace(r"\s+", " ", regex=True)
    return text.mask(is_blank(text), "")


def _both_ways(cells: "pd.Series") -> tuple[Numbers, Numbers]:
    """With a decimal point, and with a decimal comma."""
    bare = cells.str.replace("\u2212", "-").str.replace("[ \xa0]*[$€£¥%][ \xa0]*", "", regex=True)
    bare = bare.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    for _ in range(2):  # matches don't overlap
        bare = bare.str.replace("(\\d)[ \xa0\u202f'\u2019](\\d{3})", r"\1\2", regex=True)
    unit = np.where(cells.str.endswith("%").to_numpy(dtype=bool), 100.0, 1.0)

    def read(point: str, group: str) -> Numbers:
        valid = bare.where(bare.str.fullmatch(_NUMBER.format(point=f"[{point}]", group=f"[{group}]")))
        return _cast(valid.str.replace(group, "").str.replace(point, ".")) / unit

    return read(".", ","), read(",", ".")


def _comma_lead(with_point: Numbers, with_comma: Numbers) -> int:
    return int(np.isnan(with_point).sum() - np.isnan(with_comma).sum())


def _cast(cells: "pd.Series") -> Numbers:
    return np.asarray(pa.array(cells).cast(pa.float64()).to_numpy(zero_copy_only=False))


def _as_days(times: Any) -> Numbers:
    moments = times.dt.tz_localize(None).to_numpy(dtype="datetime64[ms]")
    return np.asarray((moments - np.datetime64(0, "ms")) / np.timedelta64(1, "D"))
