"""Reads a table of samples: its target, its inputs, its subjects and its split."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shoal.data.manifest import PATH_COLUMNS, Manifest
from shoal.data.samples import Digits, Samples, refuse_or_note
from shoal.data.spreadsheets import column_key
from shoal.data.table.columns import CATEGORY, DATE, MOST_LEVELS, Column, read_column
from shoal.data.table.inputs import read_inputs
from shoal.data.table.leakage import drifting_column, leaking_columns
from shoal.data.table.numbers import Spelling
from shoal.data.table.repeats import Rarity, hashes, rarity, row_signatures
from shoal.data.table.schema import Field, NewRows
from shoal.data.table.sheet import Sheet, read_sheet
from shoal.data.table.target import CLASSIFICATION, Target, read_target
from shoal.errors import ShoalError, listing
from shoal.options import Options


@dataclass(frozen=True)
class TableSet:
    columns: Sequence[Column]
    target: Target
    samples: Samples
    spelling: Spelling
    time_column: str | None
    fingerprint: str
    notes: Sequence[str]


def read_rows(data: Path | pd.DataFrame, options: Options, known: Sequence[Field] | None) -> TableSet:
    """With a model's `known` fields, those are the inputs."""
    categories = [field.name for field in known or () if field.kind == CATEGORY]
    sheet = read_sheet(data, options.target, options.sheet, [*options.target, *options.categorical, *categories])
    if not options.target:
        raise ShoalError(
            f"Name the column to predict with --target. {sheet.source} has: {listing(sheet.names, 40)}. "
            "If it lists files to learn from, name its columns path and label (or mask) instead."
        )
    targets, dropped = sheet.places(options.target, "--target"), sheet.places(options.drop, "--drop")
    kept, categorical = sheet.places(options.keep, "--keep"), sheet.places(options.categorical, "--categorical")
    if both := set(dropped) & {*kept, *categorical}:
        raise ShoalError(f"{sheet.names[both.pop()]!r} is to be both dropped and used. Leave one option out.")
    notes = sheet.notes
    problem = CLASSIFICATION if set(targets) & set(categorical) else options.problem
    target = read_target(sheet, targets, problem, literal=bool(set(targets) & set(kept)))
    target = _keep_answered_rows(sheet, target, options.skip_bad)
    subjects, splits, reserved = _subjects_and_splits(sheet, targets, dropped, target, options, known)
    if known is None:
        places = sorted(set(range(len(sheet.names))) - {*targets, *dropped, *reserved})
        columns = read_inputs(sheet, places, target, {*kept, *categorical}, categorical)
        if dropped:
            notes.append(f"Dropped, as asked: {listing([sheet.names[place] for place in dropped], 30)}.")
        for name in leaking_columns(columns, target):
            notes.append(f"{name!r} alone gives the target away. If it is not known when predicting, --drop it.")
    else:
        columns = NewRows(known, notes.append).columns(sheet)
    time, dropped_dates = _named_time(sheet, options, any(splits)), _dropped_dates(sheet, dropped)
    sheet.forget_cells()
    inputs, answers = hashes([column.values for column in columns]), hashes(list(target.values.T))
    described = [
        inputs,
        answers,
        np.array(subjects, object),
        np.array(splits, object),
        *([time.values] if time else []),
    ]
    fingerprint = hashlib.sha256(hashes(described).tobytes()).hexdigest()
    if options.order_by is None and known is None and not any(splits):
        time = _drifting_time(sheet, [*columns, *dropped_dates], target, subjects, options)
    samples = Samples(
        Digits(sheet.table.index.to_numpy(), "d"),
        subjects,
        splits,
        Digits(inputs),
        Digits(answers),
        target.strata(splits),
        order=np.nan_to_num(time.values, nan=-np.inf) if time else None,  # a row without a date is trained on
        called="row",
        copy_keys=_copy_keys(rarity(columns, target, inputs), inputs, answers),
        signatures=row_signatures(columns, target),
        categories=[*target.numbers.T[: int(target.classifies)], *_levels([] if any(subjects) else columns)],
    )
    return TableSet(columns, target, samples, sheet.spelling, time.name if time else None, fingerprint, notes)


def _copy_keys(rare: Rarity, inputs: NDArray[np.uint64], answers: NDArray[np.uint64]) -> Digits:
    return Digits(np.where(rare.of_inputs, inputs, (inputs ^ answers) * rare.with_target))


def _levels(columns: Sequence[Column]) -> list[NDArray[Any]]:
    """Of the categories of which a model keeps every level."""
    categories = [column.values for column in columns if column.kind == CATEGORY]
    return [values.codes.astype(np.intp) for values in categories if len(values.categories) <= MOST_LEVELS]


def _keep_answered_rows(sheet: Sheet, target: Target, skip_bad: bool) -> Target:
    known = target.known
    sheet.notes += refuse_or_note(target.problems, skip_bad and bool(known.any()), "row")
    if not known.any():
        raise ShoalError(f"No row of {sheet.source} has a value for {listing(target.names)}.")
    if not known.all():
        rows = sheet.table.index[~known].tolist()
        sheet.notes.append(f"Left out {len(rows)} row(s) without a target: {listing(rows)}.")
        sheet.table = sheet.table[known]
    return target if known.all() else replace(target, values=target.values[known])


def _subjects_and_splits(
    sheet: Sheet,
    targets: Sequence[int],
    dropped: Sequence[int],
    target: Target,
    options: Options,
    known: Sequence[Field] | None,
) -> tuple[list[str], list[str], set[int]]:
    """And the places of their columns, which are no inputs. A subject column that is dropped is still the subject."""
    group, keys = options.group and column_key(options.group), [column_key(name) for name in sheet.names]
    if group in [keys[place] for place in targets]:
        raise ShoalError(f"--group {options.group} is the target, which can't be the subject.")
    settled = [*(field.name for field in known or ()), *options.keep, *options.categorical]  # as inputs
    inputs = {column_key(part) for name in settled for part in (name, *name.split(","))} - {group}
    usable = [p for p, key in enumerate(keys) if p not in targets and key not in inputs]
    usable = [p for p in usable if not (p in dropped and keys[p] == "split")]
    manifest = Manifest(Path(sheet.source), sheet.table.iloc[:, usable])
    with suppress(ShoalError):  # most tables list none
        if manifest.find(PATH_COLUMNS) and manifest.locate(manifest.cells(PATH_COLUMNS)[0]).is_file():
            sheet.notes.append("Its files are not read: it is taken as a table of inputs.")
    labels = target.values[:, 0].tolist() if target.classifies else None
    places = manifest.subject_places(options.group, labels, is_table=True)
    subjects, said = manifest.subjects(places[0]) if places else ([""] * len(sheet.table), [])
    sheet.notes += said
    if others := [sheet.names[usable[place]] for place in places[1:]]:
        sheet.notes.append(f"Left out, since they only name people: {listing(others)}.")
    reserved = {usable[place] for place in places} | {place for place in usable if keys[place] == "split"}
    return subjects, manifest.splits(), reserved


def _dropped_dates(sheet: Sheet, dropped: Sequence[int]) -> list[Column]:
    """Rows drift along their date whether or not it is an input."""
    columns = []
    for place in dropped:
        with suppress(ShoalError):  # it may have been dropped because it can't be read
            columns.append(read_column(sheet.cells(place), sheet.spelling))
    return [column for column in columns if column.kind == DATE]


def _drifting_time(
    sheet: Sheet, columns: Sequence[Column], target: Target, subjects: Sequence[str], options: Options
) -> Column | None:
    time = drifting_column(columns, target, subjects)
    if time is None:
        return None
    has_repeats = len(set(subjects) - {""}) < len(subjects) - subjects.count("")
    if options.folds or has_repeats:
        instead, other = (" in place of --folds", "by folds") if options.folds else ("", "on new subjects")
        raise ShoalError(
            f"{sheet.source}: the target drifts along {time.name!r}. Add --order-by {time.name!r}{instead} to test "
            f"on the latest rows, or --order-by none to test {other} within the same period."
        )
    sheet.notes.append(
        f"The target drifts along {time.name!r}, so the test is on the latest rows (--order-by none splits at random)."
    )
    return time


def _named_time(sheet: Sheet, options: Options, has_split: bool) -> Column | None:
    if options.order_by is None or options.order_by.lower() == "none":
        return None
    if has_split or options.folds:
        raise ShoalError(
            "--order-by makes the split, so it goes neither with --folds nor with a split column (--drop split)."
        )
    cells = sheet.cells(sheet.places([options.order_by], "--order-by")[0])
    column = read_column(cells, sheet.spelling)
    if column.kind == CATEGORY or column.missing.any():
        row = 0 if column.kind == CATEGORY else int(column.missing.argmax())
        raise ShoalError(
            f"--order-by needs a date or a number in every row, and row {cells.index[row]} has {cells.iloc[row]!r}."
        )
    return column
