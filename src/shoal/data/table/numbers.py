"""Reads cells as numbers, however they were typed."""

from contextlib import suppress
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shoal.data.delimited import USUAL_GAPS
from shoal.data.names import MISSING
from shoal.data.spreadsheets import TEXT, text_of
from shoal.errors import ShoalError

Numbers = NDArray[np.float64]

NO_NUMBER = (*MISSING, "none", "missing", "unknown", "inf", "-inf")  # which may be the name of a category
LOOKED_AT = 20_000  # cells, to see how a file writes its numbers
_USUAL_GAPS = pa.array(USUAL_GAPS, pa.large_string())
_NUMBER = r"[-+]?((\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)({point}\d*)?|{point}\d+)([eE][-+]?\d+)?"
_PADDED_CODE = r"^0\d+$"
_BOUND = "^[<>\u2264\u2265]=? *"


@dataclass(frozen=True)
class Spelling:
    """How a file writes numbers. It decides only cells like 1,234, which can be read in two ways."""

    source: str
    decimal_comma: bool | None  # None if nothing in the file tells
    commas_seen: bool = False  # whether that is known from commas in its numbers, which a model then remembers

    @classmethod
    def of(cls, table: pd.DataFrame, source: str) -> Spelling:
        few = table.iloc[:: 1 + table.size // LOOKED_AT].select_dtypes(exclude=["number", "bool"]).to_numpy().ravel()
        text = text_of(pd.Series([cell for cell in few if isinstance(cell, str)], dtype=TEXT))
        with_point, with_comma = _both_ways(text)
        lead = _comma_lead(with_point, with_comma)
        has_commas = text[~np.isnan(with_comma if lead > 0 else with_point)].str.contains(",", regex=False).any()
        decimal_comma = lead > 0 if lead else False if table.attrs.get("separator") == "," else None
        return cls(source, decimal_comma, bool(has_commas) and decimal_comma is not None)

    def numbers(self, column: pd.Series) -> Numbers:
        """NaN for what is no finite number."""
        numbers = self._numbers(column)
        return np.where(np.isinf(numbers), np.nan, numbers) if np.isinf(numbers).any() else numbers

    def plain_numbers(self, text: pd.Series) -> Numbers | None:
        """At the speed of a parser; or None unless every cell is a bare number or a usual mark of a gap."""
        cells = pa.array(text)
        if self.decimal_comma:
            if pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            cells = pc.replace_substring(cells, ",", ".")
        with suppress(pa.ArrowInvalid):
            _cast(_without_gaps(cells[:100]))  # a cast that fails is slow, since it goes on to the end
            return _cast(_without_gaps(cells))
        return None

    def _numbers(self, column: pd.Series) -> Numbers:
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object)
        if pd.api.types.is_any_real_numeric_dtype(column):
            return column.to_numpy(dtype=np.float64, na_value=np.nan)
        if pd.api.types.is_timedelta64_dtype(column):
            return np.asarray(column.dt.total_seconds())
        if column.dtype != object:
            return self._of_text(text_of(column))
        is_number = np.array([isinstance(cell, Number) and not isinstance(cell, bool) for cell in column], dtype=bool)
        numbers = np.empty(len(column))
        numbers[is_number] = column[is_number].astype(float)
        numbers[~is_number] = self._of_text(text_of(column[~is_number]))
        return numbers

    def _of_text(self, text: pd.Series) -> Numbers:
        if (plain := self.plain_numbers(text)) is not None:
            return plain
        codes, unique = pd.factorize(text)
        cells = pd.Series(unique)
        with_point, with_comma = _both_ways(cells)
        lead = _comma_lead(with_point, with_comma)
        doubts = [cell for cell in cells[np.abs(with_point - with_comma) > 0][:100] if "," in cell]
        if doubts and not lead and self.decimal_comma is None:
            raise ShoalError(
                f"{self.source}, column {text.name!r}: the comma in {doubts[0]} may mark decimals or thousands. "
                "Save the numbers with a decimal point and without thousands separators."
            )
        has_comma = lead > 0 if lead else self.decimal_comma
        first, second = (with_comma, with_point) if has_comma else (with_point, with_comma)
        return np.where(np.isnan(first), second, first)[codes]

    def bounded(self, column: pd.Series) -> Numbers:
        """For cells like <1.5, under a detection limit, which count as half of it; and >200, which counts as 200."""
        text = text_of(column)
        is_bound = text.str.contains(_BOUND).to_numpy(dtype=bool)
        limits = np.full(len(text), np.nan)
        limits[is_bound] = self.numbers(text[is_bound].str.replace(_BOUND, "", regex=True))
        return np.where(text.str.startswith(("<", "\u2264")).to_numpy(dtype=bool) & (limits > 0), limits / 2, limits)


def has_padded_codes(text: pd.Series) -> bool:
    """Such as 007, which is a name and not an amount."""
    return bool(text[text.str.startswith("0")].str.contains(_PADDED_CODE).any())


def is_blank(column: pd.Series) -> NDArray[np.bool_]:
    return text_of(column).str.lower().isin(NO_NUMBER).to_numpy(dtype=bool)


def _both_ways(cells: pd.Series) -> tuple[Numbers, Numbers]:
    """With a decimal point, and with a decimal comma."""
    dressed = cells.str.contains(r"[^\d.,-]").to_numpy(dtype=bool)
    bare = cells.copy()
    bare[dressed] = _undressed(cells[dressed])
    unit = np.where(cells.str.endswith("%").to_numpy(dtype=bool), 100.0, 1.0)

    def read(point: str, group: str) -> Numbers:
        valid = bare.where(bare.str.fullmatch(_NUMBER.format(point=f"[{point}]", group=f"[{group}]")))
        return _cast(pa.array(valid.str.replace(group, "").str.replace(point, "."))) / unit

    return read(".", ","), read(",", ".")


def _undressed(cells: pd.Series) -> pd.Series:
    """Without currencies, percent signs, an accountant's brackets, and spaces between thousands."""
    bare = cells.str.replace("\u2212", "-").str.replace("[ \xa0]*[$€£¥%][ \xa0]*", "", regex=True)
    bare = bare.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    for _ in range(2):  # matches don't overlap
        bare = bare.str.replace("(\\d)[ \xa0\u202f'\u2019](\\d{3})", r"\1\2", regex=True)
    return bare


def _comma_lead(with_point: Numbers, with_comma: Numbers) -> int:
    return int(np.isnan(with_point).sum() - np.isnan(with_comma).sum())


def _without_gaps(cells: Any) -> Any:
    is_gap = pc.is_in(cells, _USUAL_GAPS)
    return pc.if_else(is_gap, None, cells) if pc.any(is_gap).as_py() else cells


def _cast(cells: Any) -> Numbers:
    return np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
