"""Finds columns that alone give the target away, such as a copy of it or something recorded after it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shoal.data.samples import Indices
from shoal.data.tabular.cells import Numbers
from shoal.data.tabular.columns import CATEGORY, Column

LOOKED_AT = 10_000  # rows
GIVEN_AWAY = 0.03  # the share of the error of guessing that is left


def giveaways(columns: Sequence[Column], truth: NDArray[Any], are_classes: bool) -> list[str]:
    """Rows are sorted by a column, and each one's target is guessed from a neighbour's."""
    rows = np.random.default_rng(0).permutation(len(truth))[:LOOKED_AT]

    def gaps(order: Indices) -> Numbers:
        steps = np.diff(truth[order], axis=0)
        return np.asarray(steps != 0 if are_classes else steps**2, dtype=float)

    chance, names = gaps(rows).mean(axis=0), []
    for column in columns if len(columns) > 1 and len(rows) >= 20 else ():
        values = (
            column.values.codes[rows] if column.kind == CATEGORY else pd.factorize(column.values[rows], sort=True)[0]
        )
        order = values.argsort(kind="stable")
        errors, tied = gaps(rows[order]), np.diff(values[order]) == 0
        if tied.mean() > 0.5:  # across two categories or codes, a neighbour says nothing
            left = errors[tied].mean(axis=0)
        else:  # nor across the border of two classes
            left = (errors.sum(axis=0) - are_classes * (len(np.unique(truth[rows])) - 1)) / len(errors)
        if (left < GIVEN_AWAY * chance).any():
            names.append(column.name)
    return names
