"""Reads what is to be predicted, and decides between regression and classification."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shoal.data.names import case_matters, spellings_of
from shoal.data.spreadsheets import column_key, text_of
from shoal.data.table.columns import NUMBER, Column, counts_of, names_of, read_column
from shoal.data.table.sheet import Sheet
from shoal.errors import ShoalError, listing, unknown
from shoal.limits import TABLE_CLASSES

REGRESSION, CLASSIFICATION, ORDINAL = "regression", "classification", "ordinal"
FEW_CODES = 20
STRATA = 10  # of amounts, for splitting
_CODES_NAME = re.compile(r"(^|_)(class|category|type|code|id|species|cluster)$")
_LABEL_NAME = re.compile(r"(^|_)(class|label|letter|digit|sign|gesture|activity)($|_)")  # which may name an amount too


@dataclass(frozen=True)
class Target:
    names: Sequence[str]
    problem: str
    reason: str  # for the problem
    values: NDArray[Any]  # (rows, targets): amounts with NaN, or labels with "", where there is none
    problems: Sequence[str] = ()  # the cells that are no numbers, where they must be

    @property
    def classifies(self) -> bool:
        return self.problem != REGRESSION

    @property
    def known(self) -> NDArray[np.bool_]:
        return np.asarray((self.values != "" if self.classifies else ~np.isnan(self.values)).all(axis=1))

    @cached_property
    def numbers(self) -> NDArray[Any]:
        """The amounts, or a number for each label."""
        return pd.factorize(self.values[:, 0], sort=True)[0][:, None] if self.classifies else self.values

    def strata(self, splits: Sequence[str]) -> NDArray[np.intp]:
        return np.asarray(self.numbers[:, 0]) if self.classifies else strata_of(self.numbers[:, 0], splits)


def strata_of(amounts: NDArray[Any], splits: Sequence[str]) -> NDArray[np.intp]:
    """The user's test rows don't move the bounds between amounts, and so not the folds."""
    known = amounts[np.array(splits) != "test"] if "test" in splits else amounts
    return np.searchsorted(np.quantile(known if len(known) else amounts, np.arange(1, STRATA) / STRATA), amounts)


def check_problem(problem: str | None) -> None:
    if problem not in (None, REGRESSION, CLASSIFICATION, ORDINAL):
        raise unknown("--problem", problem, [REGRESSION, CLASSIFICATION, ORDINAL])


def read_target(sheet: Sheet, places: Sequence[int], problem: str | None, literal: bool) -> Target:
    """With `literal`, a label such as NA is a class like any other."""
    check_problem(problem)
    cells = [sheet.cells(place) for place in places]
    names, reason = [sheet.names[place] for place in places], "as asked"
    if problem is None:
        problem, reason = _problem_of([read_column(one, sheet.spelling) for one in cells])
    if problem == REGRESSION:
        columns = [read_column(one, sheet.spelling, NUMBER, bounds=False) for one in cells]
        problems = [
            f"{sheet.source}, row {one.index[place]}: {one.name!r} is {one.iloc[place]!r}, which is no number"
            for one, column in zip(cells, columns, strict=True)
            for place in column.strays
        ]
        return Target(names, problem, reason, np.column_stack([column.values for column in columns]), problems)
    if len(cells) > 1:
        raise ShoalError("Several targets must all be numbers, for regression. Fit each class column on its own.")
    return Target(names, problem, reason, _labels(cells[0], sheet, literal, is_asked=reason == "as asked")[:, None])


def _labels(cells: pd.Series, sheet: Sheet, literal: bool, is_asked: bool) -> NDArray[np.object_]:
    codes, labels = names_of(cells, literal)
    counts = counts_of(codes, labels)
    classes = [label for label in counts if label]
    TABLE_CLASSES.check(len(classes), repr(cells.name))
    if len(classes) > max(FEW_CODES, len(codes) / 2) and not is_asked:
        raise ShoalError(
            f"{cells.name!r} has {len(classes)} different values in {len(codes)} rows, such as {classes[-1]!r}, so "
            f"most would be a class of one row; {TABLE_CLASSES.advice}. "
            "If they are classes, add --problem classification."
        )
    are_codes = all(re.fullmatch("[A-Z]{2,5}", label) for label in classes) and not {"NO", "TRUE", "POS"} & set(classes)
    if "NA" not in classes and (len(classes) == 1 or are_codes) and classes and (text_of(cells) == "NA").sum() > 1:
        raise ShoalError(
            f"{sheet.source}: can't tell whether NA in {cells.name!r} is a class, or no value. If it is a class, add "
            f"--keep {cells.name!r}. If not, empty those cells."
        )
    if case_matters(counts):
        sheet.notes.append(
            f"The labels are codes that differ by letter case, so {listing(sorted(classes))} stay apart."
        )
    spellings = spellings_of(counts)
    return np.asarray(np.array([spellings[label] for label in labels], dtype=object)[codes])


def _problem_of(columns: Sequence[Column]) -> tuple[str, str]:
    if any(map(_holds_names, columns)):
        return CLASSIFICATION, "it holds names"
    values = np.unique(columns[0].values[~columns[0].missing])
    if len(columns) > 1 or (values % 1).any() or len(values) == 0:
        return REGRESSION, "it holds amounts"
    key, counts_up = column_key(columns[0].name), values[0] in (0, 1) and np.ptp(values) == len(values) - 1
    if len(values) > FEW_CODES:
        is_named = _CODES_NAME.search(key) or (counts_up and _LABEL_NAME.search(key))
        if is_named and len(values) <= min(TABLE_CLASSES.most, len(columns[0].values) / 2):
            return CLASSIFICATION, f"it holds {len(values)} codes"
        return REGRESSION, "it holds amounts"
    if len(values) <= 2 or re.search("class|label|type|category", key) or _CODES_NAME.search(key):
        return CLASSIFICATION, f"it holds {len(values)} codes"
    span = f"whole numbers from {values[0]:g} to {values[-1]:g}"
    if counts_up:
        return CLASSIFICATION, f"it holds {span}, which look like codes"
    return REGRESSION, f"it holds {span}, which look like amounts"


def _holds_names(column: Column) -> bool:
    """Such as "<50" and ">50", or a few doses like "10 mg", which an input would take for amounts."""
    if column.kind != NUMBER:
        return True
    are_doses = bool(column.unit) and len(pd.unique(column.values)) <= FEW_CODES
    return are_doses or 0 < column.bounds == len(column.values) - column.missing_count
