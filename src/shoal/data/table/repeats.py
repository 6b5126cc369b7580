"""Tells copied rows from rows that are alike by design or by chance, such as replicates and answers on a scale."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shoal.data.copies import Signatures, near_copies
from shoal.data.table.columns import CATEGORY, Column
from shoal.data.table.target import Target

UNLIKELY = 0.05  # equal rows that chance would give, under which an equal row is a copy
FEW_SETTINGS, REPEATED = 30, 3  # so few distinct rows, each so often, are a design
MANY_VALUES = 20  # from which a column is a measure, and no setting
FEWEST_MEASURES = 4  # from which rows can't be nearly equal by chance
LIMIT = 0.08  # standard deviations between noised copies, as a root mean square
GAP = 6.0  # more than for other data, since rows have few dimensions in which to differ
PROBED = 10_000  # rows


class Rarity(NamedTuple):
    """For each row, whether another could hardly equal it by chance."""

    of_inputs: NDArray[np.bool_]
    with_target: NDArray[np.bool_]


def rarity(columns: Sequence[Column], target: Target, inputs: NDArray[np.uint64]) -> Rarity:
    """`inputs` are the hashes of the rows' inputs."""
    values, answers = [column.values for column in columns], list(target.numbers.T)
    groups = pd.factorize(inputs)[0]
    wholes = groups if groups[-1] == len(groups) - 1 else pd.factorize(hashes([inputs, *answers]))[0]
    of_inputs = _is_improbable(values, groups)
    if wholes.max() > groups.max():
        of_inputs &= ~_are_replicates(columns, groups, wholes)
    return Rarity(of_inputs, of_inputs if of_inputs.all() else _is_improbable([*values, *answers], wholes))


def row_signatures(columns: Sequence[Column], target: Target) -> Signatures | None:
    """For noised or rounded copies. A large table is searched only if a sample of its rows shows some."""
    count = len(target.values)
    few = np.sort(np.random.default_rng(0).permutation(count)[:PROBED])
    numeric = [column.values[few] for column in columns if column.kind != CATEGORY]
    if sum(len(pd.unique(values)) > max(MANY_VALUES, len(few) / 10) for values in numeric) < FEWEST_MEASURES:
        return None
    if count > PROBED:
        probe = _signatures(columns, target, few)
        distinct = np.unique(hashes(list(probe.values.T)), return_index=True)[1]
        if len(near_copies(probe, distinct, np.zeros(len(few)))) == 0:
            return None
    return _signatures(columns, target, np.arange(count))


def hashes(columns: Sequence[Any]) -> NDArray[np.uint64]:
    frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
    return np.asarray(pd.util.hash_pandas_object(frame, index=False), dtype=np.uint64)


def _are_replicates(columns: Sequence[Column], groups: NDArray[np.intp], wholes: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Equal inputs with other targets were measured again, unless they are one pair among measures of many values."""
    outcomes = np.bincount(groups[np.unique(wholes, return_index=True)[1]])[groups]
    has_measures = any(column.kind != CATEGORY and len(pd.unique(column.values)) > MANY_VALUES for column in columns)
    return np.asarray((outcomes > 1) & (np.bincount(groups)[groups] > (2 if has_measures else 1)))


def _is_improbable(columns: Sequence[Any], groups: NDArray[np.intp]) -> NDArray[np.bool_]:
    """By two estimates of how many other rows would equal a row by chance.

    One takes the columns as independent. The other, for columns that are not, looks at rows that differ in one cell.
    """
    count, sizes = len(groups), np.bincount(groups)[groups]
    if groups.max() < FEW_SETTINGS and count >= REPEATED * (groups.max() + 1):
        return np.zeros(count, dtype=bool)
    expected = np.full(count, float(count))
    for values in columns:
        expected *= _shares(values, sizes)
        if expected.max() < UNLIKELY:
            break
    if len(repeated := np.flatnonzero(sizes > 1)):
        expected[repeated] = np.maximum(expected[repeated], _from_near_misses(columns, repeated, sizes))
    return np.asarray(expected < UNLIKELY)


def _shares(values: Any, sizes: NDArray[np.intp]) -> NDArray[np.float64]:
    """How common each row's value is, outside the rows that equal it."""
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    return np.asarray((np.bincount(codes)[codes] - sizes + 1) / (len(sizes) - sizes + 1))


def _from_near_misses(columns: Sequence[Any], rows: NDArray[np.intp], sizes: NDArray[np.intp]) -> NDArray[np.float64]:
    """Each row that differs in one cell alone could as well have had this row's value there."""

    def part(place: int) -> NDArray[np.uint64]:
        return hashes([columns[place]]) * np.uint64(2 * place + 1)

    whole, expected = np.asarray(sum(map(part, range(len(columns))))), np.zeros(len(rows))
    for place, values in enumerate(columns):
        rest = pd.Series(whole - part(place))
        misses = rest[rows].map(rest[rest.isin(rest[rows])].value_counts()).to_numpy() - sizes[rows]
        if misses.any():
            share = _shares(values, sizes)[rows]
            expected += misses * share / np.maximum(1 - share, 1e-9)
    return expected


def _signatures(columns: Sequence[Column], target: Target, rows: NDArray[np.intp]) -> Signatures:
    """Standardised numbers, with the target. Another category or class is far off."""
    parts = [(column.values.codes if column.kind == CATEGORY else column.values, column.kind) for column in columns]
    parts += [(answers, CATEGORY if target.classifies else "") for answers in target.numbers.T]
    values = np.zeros((len(rows), len(parts)), dtype=np.float32)
    for place, (numbers, kind) in enumerate(parts):
        own = pd.Series(numbers[rows], dtype=float)
        values[:, place] = own if kind == CATEGORY else ((own - own.mean()) / (own.std() or 1.0)).fillna(0.0)
    measures = sum(kind != CATEGORY for _, kind in parts)
    return Signatures(values, min(0.9, LIMIT * measures**0.5), gap=GAP, reveals_data=True)
