"""What would flatter a table's score: a column that gives the target away, and a drift that a random split hides."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shoal.data.samples import Indices
from shoal.data.spreadsheets import column_key
from shoal.data.table.columns import CATEGORY, DATE, NUMBER, Column
from shoal.data.table.numbers import Numbers
from shoal.data.table.target import Target

SORTED_ROWS = 10_000  # rows
FEWEST_ROWS = 20
GIVEN_AWAY = 0.03  # the share of the error of guessing that is left
DRIFT_ROWS = 20_000  # rows
DRIFT = 0.25  # the correlation between rows that are neighbours in time
SURE = 3.5  # standard errors
MOST_SERIES_COLUMNS, MOST_CLASSES = 8, 20
_TIME_NAME = re.compile(r"(^|_)(date|datetime|timestamp)($|_)")
_BIRTH_NAME = re.compile("birth|born|dob")  # which is an age, and no time of the row


def leaking_columns(columns: Sequence[Column], target: Target) -> list[str]:
    """Rows are sorted by a column, and each one's target is guessed from a neighbour's."""
    truth = target.numbers
    rows = np.random.default_rng(0).permutation(len(truth))[:SORTED_ROWS]
    if len(columns) < 2 or len(rows) < FEWEST_ROWS:
        return []
    borders = len(np.unique(truth[rows])) - 1 if target.classifies else 0  # where even a perfect order errs

    def errors(order: Indices) -> Numbers:
        steps = np.diff(truth[order], axis=0)
        return np.asarray(steps != 0 if target.classifies else steps**2, dtype=float)

    def error_left(column: Column) -> Numbers:
        values = column.values[rows]
        ranks = values.codes if column.kind == CATEGORY else pd.factorize(values, sort=True)[0]
        order = ranks.argsort(kind="stable")
        wrong, tied = errors(rows[order]), np.diff(ranks[order]) == 0
        if tied.mean() > 0.5:  # categories or codes, across which a neighbour says nothing
            return np.asarray(wrong[tied].mean(axis=0))
        return np.asarray((wrong.sum(axis=0) - borders) / len(wrong))

    chance = errors(rows).mean(axis=0)
    return [column.name for column in columns if (error_left(column) < GIVEN_AWAY * chance).any()]


def drifting_column(columns: Sequence[Column], target: Target, subjects: Sequence[str]) -> Column | None:
    dates = [column for column in columns if _is_time(column)]
    if not dates:
        return None
    rows = np.random.default_rng(0).permutation(len(subjects))[:DRIFT_ROWS]  # so the file's order decides no tie
    answers = target.numbers[rows].astype(float)
    if target.classifies:
        answers = (answers == np.bincount(answers[:, 0].astype(int)).argsort()[-MOST_CLASSES:]).astype(float)
    people = pd.factorize(pd.Series([subjects[row] or None for row in rows.tolist()]))[0]
    people = np.where(people < 0, -1 - np.arange(len(rows)), people)
    # Several series, such as shops, may share the dates. And a drift may hide behind a strong input.
    series = [column.values.codes[rows] for column in columns if column.kind == CATEGORY][:MOST_SERIES_COLUMNS]
    inputs = [column.values[rows] for column in columns if column.kind == NUMBER and not _is_time(column)]
    values = np.column_stack([answers, _residuals(answers, inputs)])

    def drift(date: Column) -> float:
        return max(_correlation(date.values[rows], codes, values, people) for codes in [np.zeros(len(rows)), *series])

    drifts = list(map(drift, dates))
    return dates[int(np.argmax(drifts))] if max(drifts) > DRIFT else None


def _is_time(column: Column) -> bool:
    key = column_key(column.name)
    is_named = column.kind == NUMBER and bool(_TIME_NAME.search(key))
    return (column.kind == DATE or is_named) and not _BIRTH_NAME.search(key) and len(pd.unique(column.values)) >= 5


def _residuals(answers: NDArray[Any], inputs: Sequence[NDArray[Any]]) -> NDArray[Any]:
    if not 0 < len(inputs) < min(200, len(answers) / 5):
        return answers
    known = pd.DataFrame(np.column_stack(inputs))
    x, y = ((known - known.mean()) / known.std()).fillna(0.0).to_numpy(), answers - answers.mean(axis=0)
    residuals = y - x @ np.linalg.lstsq(x, y)[0]
    return np.asarray(np.where(residuals.std(axis=0) > 1e-6 * y.std(axis=0), residuals, 0.0))


def _correlation(times: NDArray[Any], series: NDArray[Any], values: NDArray[Any], people: NDArray[Any]) -> float:
    """Between each row and the next of its series, in the column where it is greatest; 0 if that may be chance.

    One subject's rows are alike anyway, and the split keeps them together, so such neighbours don't count.
    """
    order = np.lexsort((times, series))
    order = order[~np.isnan(times[order])]
    centred = values - pd.DataFrame(values).groupby(series).transform("mean").to_numpy()
    counts = (np.diff(series[order]) == 0) & (np.diff(people[order]) != 0)
    earlier, later = centred[order[:-1][counts]], centred[order[1:][counts]]
    spread = (earlier**2 + later**2).sum(axis=0) / 2
    correlation = float(((earlier * later).sum(axis=0) / np.where(spread > 0, spread, 1)).max())
    independent = min(int(counts.sum()), len(np.unique(people)))
    return correlation if correlation * independent**0.5 > SURE else 0.0
