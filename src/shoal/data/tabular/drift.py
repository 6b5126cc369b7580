"""Finds a date column along which a table drifts. Split at random, it would be scored on filling in its own gaps."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shoal.data.tables import column_key
from shoal.data.tabular.columns import CATEGORY, DATE, NUMBER, Column
from shoal.data.tabular.target import Target

LOOKED_AT = 20_000  # rows
DRIFT = 0.25  # the correlation between rows that are neighbours in time
SURE = 3.5  # standard errors
MOST_SERIES_COLUMNS, MOST_CLASSES = 8, 20
_TIME_NAME = re.compile(r"(^|_)(date|datetime|timestamp)($|_)")
_BIRTH_NAME = re.compile("birth|born|dob")  # which is an age, and no time of the row


def drifting_column(columns: Sequence[Column], target: Target, subjects: Sequence[str]) -> Column | None:
    dates = [column for column in columns if _is_time(column)]
    if not dates:
        return None
    rows = np.random.default_rng(0).permutation(len(subjects))[:LOOKED_AT]  # so the file's order decides no tie
    answers = target.numbers[rows].astype(float)
    if target.classifies:
        answers = (answers == np.bincount(answers[:, 0].astype(int)).argsort()[-MOST_CLASSES:]).astype(float)
    people = pd.factorize(pd.Series([subjects[row] or None for row in rows]))[0]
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
    return np.where(residuals.std(axis=0) > 1e-6 * y.std(axis=0), residuals, 0.0)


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
