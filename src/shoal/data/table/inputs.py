"""Chooses a table's inputs, and says what became of the other columns."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from shoal.data.table.columns import CATEGORY, COUNT, EMPTY, ROW_NUMBER, Column, read_column, why_useless
from shoal.data.table.schema import stray_note
from shoal.data.table.sheet import Sheet
from shoal.data.table.target import Target
from shoal.errors import ShoalError, listing

RELATED, SURE = 0.1, 3.5  # the share of the target's variance that a column explains, and the standard errors of that
BINS = 5


def read_inputs(
    sheet: Sheet, places: Sequence[int], target: Target, wanted: Collection[int], categorical: Collection[int]
) -> list[Column]:
    """The `wanted` columns are kept whatever they look like."""
    read = {p: read_column(sheet.cells(p), sheet.spelling, CATEGORY if p in categorical else None) for p in places}
    useless = {place: why for place, column in read.items() if place not in wanted and (why := why_useless(column))}
    if len(useless) == len(read):  # a lone count is the x of a curve
        useless = {
            place: why for place, why in useless.items() if why not in (COUNT, ROW_NUMBER) or not read[place].name
        }
    for place, why in useless.items():
        if why == COUNT and _is_related(read[place], target):
            name = read[place].name
            raise ShoalError(
                f"{sheet.source}: {name!r} counts up like a row number, and yet the target follows it. "
                f"If it is a real input, add --keep {name!r}. If not, add --drop {name!r}."
            )
    said = [
        f"{read[p].name or f'column {p + 1}'} ({why})" for p, why in useless.items() if read[p].name or why != EMPTY
    ]
    if said:
        sheet.notes.append(f"Left out: {listing(said, 30)}. --keep COLUMN keeps one.")
    kept = {place: column for place, column in read.items() if place not in useless}
    if not kept:
        raise ShoalError(f"{sheet.source} has no column to predict from. {' '.join(sheet.notes)}")
    for place, column in kept.items():
        sheet.place(column.name)  # refuses two of one name
        sheet.notes += filter(None, [stray_note(column, sheet.cells(place))])
    if bounded := [f"{column.name} ({column.bounds})" for column in kept.values() if column.bounds]:
        sheet.notes.append(
            f"Cells like <2 count as half the limit, and those like >9 as the limit: {listing(bounded, 30)}."
        )
    if gaps := [f"{column.name} ({column.missing_count})" for column in kept.values() if column.missing_count]:
        sheet.notes.append(f"Missing cells get the training median, or a category of their own: {listing(gaps, 30)}.")
    return list(kept.values())


def _is_related(column: Column, target: Target) -> bool:
    """Whether the target differs between the column's fifths by more than chance. For classes, the commonest counts."""
    answers = pd.Series(target.numbers[:, 0], dtype=float)
    answers = (answers == answers.mode()[0]).astype(float) if target.classifies else answers.rank()
    bins = np.nan_to_num(BINS * column.values // (np.nanmax(column.values) + 1))
    explained = answers.groupby(bins).transform("mean").var() / (answers.var() or 1.0)
    return bool(explained > max(RELATED, (BINS - 1 + SURE * (2 * (BINS - 1)) ** 0.5) / len(answers)))
