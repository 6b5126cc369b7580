"""Reads and splits the data, and says what was found. It is all of `inspect` and the start of `fit`."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from shoal.data.samples import Indices
from shoal.data.split import Split, make_split, outer_splits, weaknesses
from shoal.options import Options
from shoal.progress import Progress
from shoal.tasks import kind_named, kind_of, unused_options
from shoal.tasks.contract import Data, Task


@dataclass(frozen=True)
class Inspection:
    kind: str
    task: Task[Any, Any]
    splits: list[Split]  # one; with --folds, one a fold and then one for the model that is kept
    data_notes: list[str]

    @cached_property
    def notes(self) -> list[str]:
        return self.data_notes + weaknesses(self.task.samples, self.splits[0])

    def __str__(self) -> str:
        first, *rest = self.task.summary()
        return "\n".join(
            [
                f"{self.kind.capitalize()}: {first}",
                *rest,
                self._split_line(),
                *(f"Note: {note}" for note in self.notes),
            ]
        )

    def _split_line(self) -> str:
        samples, split = self.task.samples, self.splits[0]

        def size(part: Indices) -> str:
            subjects = {samples.subjects[index] for index in part} - {""}
            return f"{len(part)} ({len(subjects)} {samples.group}(s))" if subjects else str(len(part))

        sizes = (
            f"train {size(split.folds[0].train)}, validation {size(split.folds[0].validation)}, test {size(split.test)}"
        )
        if len(self.splits) > 1:
            return f"Split into {len(self.splits) - 1} folds; in the first: {sizes}"
        return f"Split{' (the test set is yours)' if 'test' in samples.splits else ''}: {sizes}"


def inspect_data(data: Data, options: Options, cache: Path | None, progress: Progress) -> Inspection:
    kind = kind_of(data, options)
    task = kind_named(kind).read(data, options, cache, progress, None)
    notes = [*unused_options(kind, options), *task.notes]
    if options.folds is None:
        splits = [make_split(task.samples, options.split_seed)]
    else:
        splits = outer_splits(task.samples, options.folds, options.split_seed)
        if any(task.samples.splits):
            notes.append("--folds tests on every sample, so your own split is not used.")
    return Inspection(kind, task, splits, notes)
