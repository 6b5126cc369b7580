"""Finds columns that alone give the target away, such as a copy of it or something recorded after it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shoal.data.samples import Indices
from shoal.data.tabular.columns import CATEGORY, Column
from shoal.data.tabular.numbers import Numbers
from shoal.data.tabular.target import Target

LOOKED_AT = 10_000  # rows
FEWEST_ROWS = 20
GIVEN_AWAY = 0.03  # the share of the error of guessing that is left


def giveaways(columns: Sequence[Column], target: Target) -> list[str]:
    """Rows are sorted by a column, and each one's target is guessed from a neighbour's."""
    truth = target.numbers
    rows = np.random.default_rng(0).permutation(len(truth))[:LOOKED_AT]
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
