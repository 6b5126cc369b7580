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

from shoal.data.manifest import PATH_COLUMNS, SUBJECT_COLUMNS, Manifest
from shoal.data.samples import Samples, refuse_or_note
from shoal.data.tables import column_key
from shoal.data.tabular.columns import CATEGORY, COUNT, EMPTY, Column, read_column, why_useless
from shoal.data.tabular.giveaways import giveaways
from shoal.data.tabular.schema import Field, columns_for, stray_notes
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
    subjects, splits, reserved = _subjects_and_splits(sheet, targets, dropped, options)
    if known is None:
        columns = _inputs(sheet, sorted(set(range(len(sheet.names))) - {*targets, *dropped, *reserved}))
        for name in giveaways(columns, target):
            notes.append(f"{name!r} alone gives the target away. If it is not known when predicting, --drop it.")
    else:
        columns = columns_for(known, sheet, notes.append)
    time = _time(sheet, options, any(splits))
    order = time.values if time else None
    inputs, answers = _hashes([column.values for column in columns]), _hashes(list(target.values.T))
    names = sheet.table.index.astype(str).tolist()
    samples = Samples(names, subjects, splits, _as_text(inputs), _as_text(answers), target.strata(), order, "row")
    described = [inputs, answers, np.array(subjects, object), np.array(splits, object), *([order] if time else [])]
    fingerprint = hashlib.sha256(_hashes(described).tobytes()).hexdigest()
    return TableSet(columns, target, samples, time.name if time else None, fingerprint, notes)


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
    sheet: Sheet, targets: Sequence[int], dropped: Sequence[int], options: Options
) -> tuple[list[str], list[str], set[int]]:
    """And the places of their columns, which are no inputs. A subject column that is dropped is still the subject."""
    group, keys = options.group and column_key(options.group), [column_key(name) for name in sheet.names]
    if group in [keys[place] for place in targets]:
        raise ShoalError(f"--group {options.group} is the target, which can't be the subject.")
    usable = [p for p in range(len(keys)) if p not in targets and not (p in dropped and keys[p] == "split")]
    manifest = Manifest(Path(sheet.source), sheet.table.iloc[:, usable])
    with suppress(ShoalError):  # most tables list none
        if manifest.find(PATH_COLUMNS) and manifest.locate(manifest.cells(PATH_COLUMNS)[0]).is_file():
            sheet.notes.append("Its files are not read. For that, name the target 'label', and leave --target out.")
    subjects, said = manifest.subjects(options.group)
    sheet.notes += said
    reserved = {"split", *(() if group == "none" else (group, *SUBJECT_COLUMNS))}
    return subjects, manifest.splits(), {place for place in usable if keys[place] in reserved}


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


def _time(sheet: Sheet, options: Options, has_split: bool) -> Column | None:
    if options.order_by is None:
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


def _hashes(columns: Sequence[Any]) -> NDArray[np.uint64]:
    frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
    return np.asarray(pd.util.hash_pandas_object(frame, index=False), dtype=np.uint64)


def _as_text(hashes: NDArray[np.uint64]) -> list[str]:
    return hashes.astype(">u8").tobytes().hex(" ", 8).split()
