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
from shoal.data.samples import Samples, refuse_or_note
from shoal.data.tables import column_key
from shoal.data.tabular.columns import CATEGORY, COUNT, DATE, EMPTY, Column, read_column, why_useless
from shoal.data.tabular.drift import drifting_column
from shoal.data.tabular.giveaways import giveaways
from shoal.data.tabular.repeats import Rarity, hashes, rarity, row_signatures
from shoal.data.tabular.schema import MOST_LEVELS, Field, columns_for, stray_notes
from shoal.data.tabular.sheet import Sheet
from shoal.data.tabular.target import Target, read_target
from shoal.errors import ShoalError, listing
from shoal.options import Options


@dataclass(frozen=True)
class TableSet:
    columns: Sequence[Column]
    target: Target
    samples: Samples
    time_column: str | None
    fingerprint: str
    notes: Sequence[str]


def read_rows(data: Path | pd.DataFrame, options: Options, known: Sequence[Field] | None) -> TableSet:
    """With a model's `known` fields, those are the inputs."""
    sheet = Sheet(data, options.target, options.sheet)
    if not options.target:
        raise ShoalError(
            f"Name the column to predict with --target. {sheet.source} has: {listing(sheet.names, 40)}. "
            "If it lists files to learn from, name its columns path and label (or mask) instead."
        )
    targets, dropped = sheet.places(options.target, "--target"), sheet.places(options.drop, "--drop")
    notes = sheet.notes
    target = _keep_answered_rows(sheet, read_target(sheet, targets, options.problem), options.skip_bad)
    subjects, splits, reserved = _subjects_and_splits(sheet, targets, dropped, target, options, known)
    if known is None:
        columns = _inputs(sheet, sorted(set(range(len(sheet.names))) - {*targets, *dropped, *reserved}))
        for name in giveaways(columns, target):
            notes.append(f"{name!r} alone gives the target away. If it is not known when predicting, --drop it.")
    else:
        columns = columns_for(known, sheet, notes.append)
    time = _named_time(sheet, options, any(splits))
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
        time = _drifting_time(sheet, [*columns, *_dropped_dates(sheet, dropped)], target, subjects, options)
    input_keys, answer_keys = _as_text(inputs), _as_text(answers)
    samples = Samples(
        sheet.table.index.astype(str).tolist(),
        subjects,
        splits,
        input_keys,
        answer_keys,
        target.strata(),
        order=np.nan_to_num(time.values, nan=-np.inf) if time else None,  # a row without a date is trained on
        called="row",
        copy_keys=_copy_keys(rarity(columns, target, inputs), input_keys, answer_keys),
        signatures=row_signatures(columns, target),
        categories=[*target.numbers().T[: int(target.classifies)], *_levels([] if any(subjects) else columns)],
    )
    return TableSet(columns, target, samples, time.name if time else None, fingerprint, notes)


def _copy_keys(rare: Rarity, inputs: list[str], answers: list[str]) -> list[str]:
    keys = list(inputs)
    for row in np.flatnonzero(~rare.of_inputs).tolist():
        keys[row] = inputs[row] + answers[row] if rare.with_target[row] else ""
    return keys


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
    return replace(target, values=target.values[known])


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
    inputs = {column_key(field.name) for field in known or ()} - {group}  # which training has settled
    usable = [p for p, key in enumerate(keys) if p not in targets and key not in inputs]
    usable = [p for p in usable if not (p in dropped and keys[p] == "split")]
    manifest = Manifest(Path(sheet.source), sheet.table.iloc[:, usable])
    with suppress(ShoalError):  # most tables list none
        if manifest.find(PATH_COLUMNS) and manifest.locate(manifest.cells(PATH_COLUMNS)[0]).is_file():
            sheet.notes.append("Its files are not read. For that, name the target 'label', and leave --target out.")
    labels = target.values[:, 0].tolist() if target.classifies else None
    places = manifest.subject_places(options.group, labels, is_table=True)
    subjects, said = manifest.subjects(places[0]) if places else ([""] * len(sheet.table), [])
    sheet.notes += said
    if others := [sheet.names[usable[place]] for place in places[1:]]:
        sheet.notes.append(f"Left out, since they only name people: {listing(others)}.")
    reserved = {usable[place] for place in places} | {place for place in usable if keys[place] == "split"}
    return subjects, manifest.splits(), reserved


def _inputs(sheet: Sheet, places: Sequence[int]) -> list[Column]:
    read = {place: read_column(sheet.cells(place), sheet.spelling) for place in places}
    useless = {place: why for place, column in read.items() if (why := why_useless(column))}
    if len(useless) == len(read):  # a lone count is the x of a curve
        useless = {place: why for place, why in useless.items() if why != COUNT or not read[place].name}
    said = [
        f"{read[p].name or f'column {p + 1}'} ({why})" for p, why in useless.items() if read[p].name or why != EMPTY
    ]
    if said:
        sheet.notes.append(f"Left out: {listing(said, 30)}.")
    kept = {place: column for place, column in read.items() if place not in useless}
    if not kept:
        raise ShoalError(f"{sheet.source} has no column to predict from. {' '.join(sheet.notes)}")
    for place, column in kept.items():
        sheet.place(column.name)  # refuses two of one name
        sheet.notes += stray_notes(column, sheet.cells(place))
    if gaps := [f"{column.name} ({count})" for column in kept.values() if (count := column.missing.sum())]:
        sheet.notes.append(f"Missing cells get the training median, or a category of their own: {listing(gaps, 30)}.")
    return list(kept.values())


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


def _as_text(hashes: NDArray[np.uint64]) -> list[str]:
    return hashes.astype(">u8").tobytes().hex(" ", 8).split()
