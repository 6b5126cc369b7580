"""Reads a table of samples: its target, its inputs, its subjects and its split."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shoal.data.manifest import SUBJECT_COLUMNS, Manifest
from shoal.data.samples import Samples, refuse_or_note
from shoal.data.tables import column_key
from shoal.data.tabular.columns import CATEGORY, Column, read_column, why_useless
from shoal.data.tabular.giveaways import giveaways
from shoal.data.tabular.schema import Field, columns_for, stray_note
from shoal.data.tabular.sheet import Sheet
from shoal.data.tabular.target import CLASSIFICATION, Target, read_target
from shoal.errors import ShoalError, listing
from shoal.options import Options

STRATA = 10  # of a numeric target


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
        raise ShoalError(f"Name the column to predict with --target. {sheet.source} has: {listing(sheet.names, 40)}.")
    targets, dropped = sheet.places(options.target, "--target"), sheet.places(options.drop, "--drop")
    target, notes = read_target(sheet, targets, options.problem), sheet.notes
    notes += refuse_or_note(target.problems, options.skip_bad and bool(target.known.any()), "row")
    if not target.known.any():
        raise ShoalError(f"No row of {sheet.source} has a value for {listing(target.names)}.")
    if unknown := (~target.known).sum() - len(target.problems):
        notes.append(f"Left out {unknown} row(s) without a target: {listing(list(sheet.table.index[~target.known]))}.")
        sheet.table = sheet.table[target.known]
    elif target.problems:
        sheet.table = sheet.table[target.known]
    is_classes = target.problem == CLASSIFICATION
    target = replace(
        target, **({"labels": target.labels[target.known]} if is_classes else {"numbers": target.numbers[target.known]})
    )
    subjects, splits, reserved = _subjects_and_splits(sheet, targets, dropped, options, notes)
    if known is None:
        columns = _inputs(sheet, sorted(set(range(len(sheet.names))) - {*targets, *dropped, *reserved}), notes)
    else:
        columns = columns_for(known, sheet, notes.append)
    truth = pd.factorize(target.labels, sort=True)[0][:, None] if is_classes else target.numbers
    for name in giveaways(columns, truth, is_classes) if known is None else ():
        notes.append(
            f"{name!r} alone gives the target away. If it is not known when predicting, leave it out with --drop."
        )
    inputs, answers = (
        _hashes([column.values for column in columns]),
        _hashes([target.labels] if is_classes else list(truth.T)),
    )
    time = _time(sheet, options, any(splits))
    strata = (
        truth[:, 0]
        if is_classes
        else np.searchsorted(np.quantile(truth[:, 0], np.arange(1, STRATA) / STRATA), truth[:, 0])
    )
    names = sheet.table.index.astype(str).tolist()
    order = None if time is None else time.values
    samples = Samples(names, subjects, splits, _as_text(inputs), _as_text(answers), strata.tolist(), order, "row")
    described = _hashes(
        [inputs, answers, np.array(subjects, object), np.array(splits, object), *[order] * (time is not None)]
    )
    fingerprint = hashlib.sha256(described.tobytes()).hexdigest()
    return TableSet(columns, target, samples, time and time.name, fingerprint, notes)  # type: ignore[arg-type]


def _subjects_and_splits(
    sheet: Sheet, targets: Sequence[int], dropped: Sequence[int], options: Options, notes: list[str]
) -> tuple[list[str], list[str], set[int]]:
    """And the places of their columns, which are no inputs. A subject column that is dropped is still the subject."""
    group, keys = options.group and column_key(options.group), [column_key(name) for name in sheet.names]
    if group in [keys[place] for place in targets]:
        raise ShoalError(f"--group {options.group} is the target, which can't be the subject.")
    usable = [p for p in range(len(keys)) if p not in targets and not (p in dropped and keys[p] == "split")]
    manifest = Manifest(Path(sheet.source), sheet.table.iloc[:, usable])
    subjects, said = manifest.subjects(options.group)
    notes += said
    reserved = {"split", *(() if group == "none" else (group, *SUBJECT_COLUMNS))}
    return subjects, manifest.splits(), {place for place in usable if keys[place] in reserved}


def _inputs(sheet: Sheet, places: Sequence[int], notes: list[str]) -> list[Column]:
    read = {place: read_column(sheet.cells(place), sheet.spelling) for place in places}
    reasons = {
        place: why_useless(column) or (None if column.name else "it has no name") for place, column in read.items()
    }
    if all(reasons.values()):  # a lone count is the x of a curve
        reasons = {p: None if why and "row number" in why and read[p].name else why for p, why in reasons.items()}
    if useless := [
        f"{read[p].name or f'column {p + 1}'} ({why})"
        for p, why in reasons.items()
        if why and (read[p].name or why != "empty")
    ]:
        notes.append(f"Left out: {listing(useless, 30)}.")
    kept = {place: column for place, column in read.items() if not reasons[place]}
    if not kept:
        raise ShoalError(f"{sheet.source} has no column to predict from. {' '.join(notes)}")
    for place, column in kept.items():
        sheet.place(column.name)  # refuses two of one name
        notes += filter(None, [stray_note(column, sheet.cells(place))])
    if gaps := [f"{column.name} ({count})" for column in kept.values() if (count := column.missing.sum())]:
        notes.append(f"Missing cells get the training rows' median, or a category of their own: {listing(gaps, 30)}.")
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
