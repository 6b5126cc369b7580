"""A table as a task for the pipeline. Torch is imported only when there is training to do."""

from collections.abc import Sequence
from dataclasses import asdict
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from shoal.data.cache import ARRAYS, CacheWriter, MappedFile
from shoal.data.samples import Indices
from shoal.data.split import Split
from shoal.data.table.columns import CATEGORY, DATE, NUMBER, TIME
from shoal.data.table.dataset import TableSet
from shoal.data.table.schema import Field, coded
from shoal.data.table.target import CLASSIFICATION, REGRESSION
from shoal.errors import listing
from shoal.options import Options
from shoal.progress import Progress
from shoal.targets.classes import Classes
from shoal.targets.metrics import Statistics
from shoal.targets.regression import Regression
from shoal.tasks.contract import Explanation, Prepared, Setup, Task
from shoal.tasks.table.explanation import SHUFFLED, explain_inputs
from shoal.tasks.table.space import BASES, RBF, RBF_SETTINGS, WAVELET, search_space, usual_centres

if TYPE_CHECKING:
    from shoal.tasks.table.model import Shape, TableModel

WRITING_SECONDS = 8e-6  # to score a test row and write it down, for each network
TESTED_AT_ONCE = 10_000  # rows, each of which may have a thousand probabilities
SOLVES = 4  # of an RBF network, that the time must hold: the first, a rival or two, and the final one


class TableTask(Task[Classes | Regression, "TableModel"]):
    def __init__(self, table: TableSet, options: Options, known: Sequence[str] | None) -> None:
        self.table, found = table, table.target
        target = (
            Classes(found.values[:, 0].tolist(), known, options.metric)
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
        return [
            f"{len(self.samples):,} rows, with {len(self.table.columns)} input(s)",
            *(f"  {kind}: {listing(names, 30)}" for kind, names in kinds.items() if names),
            f"{target.problem.capitalize()} of {listing(target.names)}: {target.reason} (or use --problem {other})",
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
        options, notes = self.options, []
        trainer = TableTrainer(MappedFile(setup.cache / ARRAYS), slot, spec, self.target, options)
        choices = setup.earlier or {
            "rows": len(setup.splits[-1].seen),
            "bases": BASES,
            "without_rbf": self._why_no_rbf(trainer.shape, setup, progress),
        }
        if why := choices["without_rbf"]:
            notes.append(f"RBF networks are left out, since {why} (--model rbf asks for them).")
        model = WAVELET if why else options.model
        space = search_space(choices["rows"], choices["bases"], model, options.set, options.published)
        return Prepared(trainer, lambda _: space, dict(choices), notes, fits_every_split=False)

    def _why_no_rbf(self, shape: "Shape", setup: Setup, progress: Progress) -> str:
        from shoal.solvers.rbf import solving_seconds

        options, rows = self.options, len(setup.splits[-1].final)
        if options.model not in (None, RBF):
            return ""
        needed = solving_seconds(rows, shape.features, shape.outputs, usual_centres(rows)) * len(setup.splits)
        left = progress.seconds_left() if progress.seconds_left else inf
        if options.model or options.published or not RBF_SETTINGS.isdisjoint(options.set):
            if needed > max(left, 1.0) and {"centres", "units", "family"}.isdisjoint(options.set):
                raise progress.too_little_time("Solving one RBF network on this table", needed)
            return ""
        if self.samples.has_subjects:
            return "they hold training rows, and these are people's"
        return "one would take too much of the time" if needed > max(left / SOLVES, 1.0) else ""

    def closing_seconds(self, split: Split, validation_seconds: float) -> float:
        from shoal.tasks.table.trainer import VALIDATED

        each = validation_seconds / min(VALIDATED, len(split.folds[0].validation))
        return (
            each * SHUFFLED / 4
            + len(split.test) * (1.5 * each + WRITING_SECONDS)
            + WRITING_SECONDS * len(self.samples) / 3
        )

    def test(self, model: "TableModel", samples: Indices, progress: Progress) -> Statistics:
        progress.show("testing")
        parts = np.split(samples, range(TESTED_AT_ONCE, len(samples), TESTED_AT_ONCE))
        outputs = (model.outputs(self.table.columns, part) for part in parts)
        return np.concatenate([self.target.statistics(*pair, model.spec) for pair in zip(parts, outputs, strict=True)])

    def explain(self, model: "TableModel", split: Split, statistics: Statistics) -> Explanation:
        return explain_inputs(model, self.table.columns, split.final)
