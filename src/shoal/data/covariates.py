"""A manifest's columns, such as age and sex, as inputs beside the recordings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shoal.data.names import class_names, missing_marks, places_among
from shoal.data.samples import Indices
from shoal.data.spreadsheets import TEXT
from shoal.data.table.numbers import Spelling, is_blank
from shoal.errors import ShoalError, listing

MOST_LEVELS = 30
FARTHEST = 5.0  # standard deviations

Cells = Sequence[Sequence[str]]  # (samples, columns)


@dataclass(frozen=True)
class Covariate:
    """An amount, or with `levels` a category. An empty cell counts as average."""

    name: str
    mean: Sequence[float]
    deviation: Sequence[float]
    levels: Sequence[str] = ()

    @classmethod
    def learned(cls, name: str, cells: Sequence[str], train: Indices) -> Covariate:
        numbers, is_stray = numbers_in(cells, name)
        levels: list[str] = []
        if is_stray.sum() > np.isfinite(numbers).sum():
            levels = sorted(set(class_names(cells)) - missing_marks(cells))
        if len(levels) > MOST_LEVELS:
            raise ShoalError(f"--input {name} has {len(levels)} different values, like names do. Leave it out.")
        values = np.ma.masked_invalid(cls(name, (), (), levels)._values(cells)[train])
        deviation = values.std(axis=0).filled(0)
        return cls(name, values.mean(axis=0).filled(0).tolist(), np.where(deviation > 0, deviation, 1).tolist(), levels)

    def coded(self, cells: Sequence[str]) -> NDArray[np.float64]:
        return np.asarray(np.nan_to_num((self._values(cells) - self.mean) / self.deviation).clip(-FARTHEST, FARTHEST))

    def _values(self, cells: Sequence[str]) -> NDArray[np.float64]:
        if self.levels:
            places = np.array(places_among(cells, self.levels))[:, None]
            values = np.where(places < 0, np.nan, places == np.arange(len(self.levels)))
            is_stray = (places[:, 0] < 0) & ~is_blank(pd.Series(cells, dtype=TEXT))
        else:
            numbers, is_stray = numbers_in(cells, self.name)
            values = numbers[:, None]
        if strays := sorted({cell for cell, stray in zip(cells, is_stray, strict=True) if stray}):
            wanted = f"one of {listing(self.levels)}" if self.levels else "a number"
            raise ShoalError(f"The input {self.name!r} holds {listing(strays)}, and must be {wanted}, or empty.")
        return values


def numbers_in(cells: Sequence[str], name: str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """NaN where a cell is none; and which of those cells are not blank."""
    column = pd.Series(cells, dtype=TEXT, name=name)
    numbers = Spelling.of(column.to_frame(), "The manifest").numbers(column)
    return numbers, np.isnan(numbers) & ~is_blank(column)


def learned_from(names: Sequence[str], cells: Cells, train: Indices) -> list[Covariate]:
    return [Covariate.learned(name, [row[place] for row in cells], train) for place, name in enumerate(names)]


def coded(covariates: Sequence[Covariate], cells: Cells) -> NDArray[np.float32]:
    """(samples, coded inputs), standardised."""
    columns = (one.coded([row[place] for row in cells]) for place, one in enumerate(covariates))
    return np.hstack([np.zeros((len(cells), 0)), *columns], dtype=np.float32)
