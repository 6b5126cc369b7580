"""A table as a task for the pipeline. Torch is imported only when there is training to do."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal.data.cache import ARRAYS, CacheWriter, MappedFile
from shoal.data.samples import Indices
from shoal.data.split import Split
from shoal.data.table.columns import CATEGORY, DATE, NUMBER, TIME
from shoal.data.table.dataset import TableSet
from shoal.data.table.schema import Field, coded
from shoal.data.table.target import CLASSIFICATION, ORDINAL, REGRESSION
from shoal.errors import listing
from shoal.options import Options
from shoal.progress import Progress
from shoal.targets.classes import Classes
from shoal.targets.metrics import Statistics
from shoal.targets.problems import class_target
from shoal.targets.regression import Regression
from shoal.tasks.contract import Explanation, Prepared, Setup, Task
from shoal.tasks.table.explanation import explain_inputs, shuffled_rows
from shoal.tasks.table.recipes import RBF, table_recipes

if TYPE_CHECKING:
    from shoal.tasks.table.model import TableModel

WRITING_SECONDS = 8e-6  # to score a test row and write it down
TESTED_AT_ONCE = 10_000  # rows, each of which may have a thousand probabilities


class TableTask(Task[Classes | Regression, "TableModel"]):
    def __init__(self, table: TableSet, options: Options, spec: Mapping[str, Any] | None) -> None:
        self.table, found = table, table.target
        target = (
            class_target(found.values[:, 0].tolist(), found.problem, options, spec)
            if found.classifies
            else Regression(found.names, found.values)
        )
        names = [*(column.name for column in table.columns), *found.names]
        super().__init__(table.samples, target, table.fingerprint, options, [*table.notes, *target.notes], names)

    def summary(self) -> list[str]:
        target = self.table.target
        kinds = {
            kind: [one for one in self.table.columns if one.kind == kind] for kind in (NUMBER, CATEGORY, DATE, TIME)
        }
        other = REGRESSION if target.classifies else CLASSIFICATION
        problem = "ordinal regression" if target.problem == ORDINAL else target.problem
        return [
            f"{len(self.samples):,} rows, with {len(self.table.columns)} input(s)",
            *(f"  {kind}: {listing(names, 30)}" for kind, names in kinds.items() if names),
            f"{problem.capitalize()} of {listing(target.names)}: {target.reason} (or use --problem {other})",
            self.target.summary(),
        ]

    def prepare(self, setup: Setup, progress: Progress) -> Prepared:
        from shoal.tasks.table.model import CODED_AT_ONCE
        from shoal.tasks.table.trainer import TableTrainer

        columns, count, seen = self.table.columns, len(self.samples), setup.split.seen
        fields = [
            Field.learned(column, seen, column.name == self.table.time_column, self.table.spelling)
            for column in columns
        ]
        writer = CacheWriter(setup.cache / ARRAYS)
        slot = writer.reserve((count, sum(field.width for field in fields)), "float64")
        for first in range(0, count, CODED_AT_ONCE):
            writer.write(slot, first, coded(fields, columns, np.arange(first, min(first + CODED_AT_ONCE, count))))
        spec = {
            "problem": self.table.target.problem,
            "targets": list(self.table.target.names),
            "classes": list(self.target.classes),
            "fields": [asdict(field) for field in fields],
        }
        options, rows = self.options, len(setup.splits[-1].seen)
        trainer = TableTrainer(
            MappedFile(setup.cache / ARRAYS), slot, spec, self.target, setup.split.folds[0].train, options
        )
        recipes = table_recipes(rows, len(self.target.classes), options.model, options.set, options.published)
        notes = []
        others = [recipe for recipe in recipes if recipe.name != RBF]
        is_asked_for = options.published or "family" in options.set or not others
        if self.samples.has_subjects and len(others) < len(recipes) and not is_asked_for:
            recipes = others
            notes.append(
                "RBF networks are left out, since they hold training rows, and these are people's "
                "(--model rbf asks for them)."
            )
        return Prepared(trainer, lambda _: recipes, notes=notes, fits_every_split=False)

    def closing_seconds(self, split: Split, validation_seconds: float, explains: bool) -> float:
        from shoal.tasks.table.trainer import validated_rows

        each = validation_seconds / len(validated_rows(split.folds[0], len(self.target.classes)))
        shuffled = len(self.table.columns) * min(shuffled_rows(len(self.table.columns)), len(split.final))
        return each * (shuffled * explains + len(split.test)) + WRITING_SECONDS * (
            len(split.test) + len(self.samples) / 3
        )

    def test(self, model: TableModel, samples: Indices, progress: Progress) -> Statistics:
        progress.show("testing")
        parts = np.split(samples, range(TESTED_AT_ONCE, len(samples), TESTED_AT_ONCE))
        predictions = (self.target.predictions(part, model.outputs(self.table.columns, part)) for part in parts)
        return np.concatenate([self.target.statistics_of(part, model.spec) for part in predictions])

    def explain(self, model: TableModel, split: Split, statistics: Statistics) -> Explanation:
        return explain_inputs(model, self.table.columns, split.final)
