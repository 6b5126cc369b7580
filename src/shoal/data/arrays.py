"""Data that is given as `X` and `y`, as scikit-learn and aeon take it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shoal.data.spreadsheets import text_of
from shoal.errors import ShoalError


@dataclass(frozen=True)
class Cases:
    """Series, each of shape (channels, time)."""

    cases: Sequence[Any]
    labels: Sequence[str]


def with_answers(x: Any, y: Any) -> tuple[Cases | pd.DataFrame, list[str]]:
    """Series; or a table, with the names of its target columns."""
    if not hasattr(x, "shape") and not isinstance(x, list | tuple):
        raise ShoalError(f"With y, X must be an array, a list of arrays or a DataFrame; not {x!r}.")
    answers = pd.DataFrame(y).reset_index(drop=True)
    if len(answers) != len(x) or len(x) == 0:
        raise ShoalError(f"X has {len(x)} samples, and y has {len(answers)}.")
    if not isinstance(x, pd.DataFrame) and np.ndim(x[0]) == 2:
        if answers.shape[1] > 1 or answers.isna().any(axis=None):
            raise ShoalError("Series take one answer each, and y has several columns, or gaps.")
        return Cases(x, text_of(answers.iloc[:, 0]).tolist()), []
    if not isinstance(x, pd.DataFrame):
        if np.ndim(x[0]) != 1:
            raise ShoalError(f"X must be (rows, inputs) or (cases, channels, time), and a sample is {np.shape(x[0])}.")
        x = pd.DataFrame(x).add_prefix("x")
    unnamed = ["y"] if answers.shape[1] == 1 else [f"y{place}" for place in range(answers.shape[1])]
    names = [own if isinstance(own, str) else other for own, other in zip(answers.columns, unnamed, strict=True)]
    if taken := [name for name in names if name in x.columns]:
        raise ShoalError(f"X holds the target {taken[0]!r}. Drop it there, or leave y out and give target=.")
    return x.assign(**{name: column.array for name, (_, column) in zip(names, answers.items(), strict=True)}), names
