"""Reads what is to be predicted, and decides between regression and classification."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shoal.data.names import one_spelling
from shoal.data.tables import column_key
from shoal.data.tabular.cells import names_of
from shoal.data.tabular.columns import NUMBER, Column, read_column
from shoal.data.tabular.sheet import Sheet
from shoal.errors import ShoalError, unknown
from shoal.limits import TABLE_CLASSES

REGRESSION, CLASSIFICATION = "regression", "classification"
FEW_CODES = 20
STRATA = 10  # of amounts, for splitting


@dataclass(frozen=True)
class Target:
    names: Sequence[str]
    problem: str
    reason: str  # for the problem
    values: NDArray[Any]  # (rows, targets): amounts with NaN, or labels with "", where there is none
    problems: Sequence[str] = ()  # the cells that are no numbers, where they must be

    @property
    def classifies(self) -> bool:
        return self.problem == CLASSIFICATION

    @property
    def known(self) -> NDArray[np.bool_]:
        return np.asarray((self.values != "" if self.classifies else ~np.isnan(self.values)).all(axis=1))

    def numbers(self) -> NDArray[Any]:
        """The amounts, or a number for each label."""
        return pd.factorize(self.values[:, 0], sort=True)[0][:, None] if self.classifies else self.values

    def strata(self) -> list[int]:
        first = self.numbers()[:, 0]
        strata = first if self.classifies else np.searchsorted(np.quantile(first, np.arange(1, STRATA) / STRATA), first)
        return list(map(int, strata.tolist()))


def read_target(sheet: Sheet, places: Sequence[int], problem: str | None) -> Target:
    if problem not in (None, REGRESSION, CLASSIFICATION):
        raise unknown("--problem", problem, [REGRESSION, CLASSIFICATION])
    cells = [sheet.cells(place) for place in places]
    names, reason = [sheet.names[place] for place in places], "as asked"
    if problem is None:
        problem, reason = _problem_of([read_column(one, sheet.spelling) for one in cells])
    if problem == REGRESSION:
        columns = [read_column(one, sheet.spelling, NUMBER) for one in cells]
        problems = [
            f"{sheet.source}, row {one.index[place]}: {one.name!r} is {one.iloc[place]!r}, which is no number"
            for one, column in zip(cells, columns, strict=True)
            for place in column.strays
        ]
        return Target(names, problem, reason, np.column_stack([column.values for column in columns]), problems)
    if len(cells) > 1:
        raise ShoalError("Several targets must all be numbers, for regression. Fit each class column on its own.")
    codes, labels = pd.factorize(names_of(cells[0]))
    if len(labels) > min(TABLE_CLASSES.most, max(FEW_CODES, len(codes) / 2)):
        raise ShoalError(
            f"{names[0]!r} has {len(labels)} different values in {len(codes)} rows, such as {labels[-1]!r}: too many "
            f"for classes (at most {TABLE_CLASSES.most:,}); {TABLE_CLASSES.advice}."
        )
    return Target(names, problem, reason, np.array(one_spelling(labels.tolist()), dtype=object)[codes, None])


def _problem_of(columns: Sequence[Column]) -> tuple[str, str]:
    if any(column.kind != NUMBER for column in columns):
        return CLASSIFICATION, "it holds text"
    values = np.unique(columns[0].values[~columns[0].missing])
    if len(columns) > 1 or len(values) > FEW_CODES or (values % 1).any() or len(values) == 0:
        return REGRESSION, "it holds amounts"
    if len(values) <= 2 or re.search("class|label|type|category", column_key(columns[0].name)):
        return CLASSIFICATION, f"it holds {len(values)} codes"
    span = f"whole numbers from {values[0]:g} to {values[-1]:g}"
    if values[0] in (0, 1) and np.ptp(values) == len(values) - 1:
        return CLASSIFICATION, f"it holds {span}, which look like codes"
    return REGRESSION, f"it holds {span}, which look like amounts"
