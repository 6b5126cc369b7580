"""A table as a task for the pipeline. Torch is imported only when there is training to do."""

from collections.abc import Sequence
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal.data.cache import ARRAYS, CacheWriter, MappedFile
from shoal.data.samples import Indices
from shoal.data.split import Split
from shoal.data.tabular.columns import CATEGORY, DATE, NUMBER, TIME
from shoal.data.tabular.dataset import TableSet
from shoal.data.tabular.schema import Field, coded
from shoal.data.tabular.target import CLASSIFICATION, REGRESSION
from shoal.errors import listing
from shoal.options import Options
from shoal.progress import Progress
from shoal.search.contract import Member
from shoal.search.evidence import Tallies
from shoal.search.space import SearchSpace
from shoal.tasks.contract import Explanation, Model, Prepared, Setup
from shoal.tasks.exhibits import Exhibit
from shoal.tasks.labels import Labels
from shoal.tasks.table.amounts import Amounts
from shoal.tasks.table.importance import SHUFFLED, explain_inputs
from shoal.tasks.table.space import BASES, RBF, RBF_SETTINGS, WAVELET, architecture_of, search_space, usual_centres

if TYPE_CHECKING:
    from shoal.tasks.table.model import Shape, TableModel
    from shoal.tasks.table.trainer import TableTrainer

WRITING_SECONDS = 8e-6  # to score a test row and write it down, for each network
TESTED_AT_ONCE = 10_000  # rows, each of which may have a thousand probabilities
SOLVES = 4  # of an RBF network, that the time must hold: the first, a rival or two, and the final one


class TableTask:
    default_swarm = "afsa"
    _trainer: "TableTrainer"  # it is there after `prepare`

    def __init__(self, table: TableSet, options: Options, known: Sequence[str] | None) -> None:
        self.table, self.options, target = table, options, table.target
        self.truth = (
            Labels(target.values[:, 0].tolist(), known, options.metric)
            if target.classifies
            else Amounts(target.names, target.values)
        )
        self.metrics, self.classes = self.truth.metrics, self.truth.classes
        self.samples, self.fingerprint = table.samples, table.fingerprint
        self.column_names: Sequence[str] = [*(column.name for column in table.columns), *target.names]
        self.notes: Sequence[str] = [*table.notes, *self.truth.notes]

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
            self.truth.summary(),
        ]

    def prepare(self, setup: Setup, progress: Progress) -> Prepared:
        from shoal.tasks.table.model import CODED_AT_ONCE, Shape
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
        shape = Shape(fields, len(self.classes), self.table.target.classifies)
        self._trainer = TableTrainer(MappedFile(setup.cache / ARRAYS), slot, shape, self.truth, self.options)
        rows = len(setup.splits[-1].seen)
        choices = dict(
            setup.earlier or {"rows": rows, "bases": BASES, "without_rbf": self._why_no_rbf(shape, setup, progress)}
        )
        notes = (
            [f"RBF networks are left out, since {why} (--model rbf asks for them)."]
            if (why := choices["without_rbf"])
            else []
        )
        return Prepared(self._trainer, choices, notes, fits_every_split=False)

    def _why_no_rbf(self, shape: "Shape", setup: Setup, progress: Progress) -> str:
        from shoal.tasks.table.rbf_solver import solving_seconds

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

    def space(self, prepared: Prepared, train: Indices) -> SearchSpace:
        choices, options = prepared.choices, self.options
        model = WAVELET if choices["without_rbf"] else options.model
        return search_space(choices["rows"], choices["bases"], model, options.set, options.published)

    def closing_seconds(self, split: Split, validation_seconds: float) -> float:
        from shoal.tasks.table.trainer import VALIDATED

        each = validation_seconds / min(VALIDATED, len(split.folds[0].validation))
        return (
            each * SHUFFLED / 4
            + len(split.test) * (1.5 * each + WRITING_SECONDS)
            + WRITING_SECONDS * len(self.samples) / 3
        )

    def assemble(self, members: Sequence[Member], trained_on: Indices) -> Model:
        from shoal.tasks.table.model import TableModel

        trainer, architectures = self._trainer, [architecture_of(member.settings) for member in members]
        network = trainer.hardware.place(trainer.ensemble(members))
        classifier = self.truth.classifier(trained_on) if isinstance(self.truth, Labels) else None
        return TableModel(network, architectures, trainer.shape, self.table.target.names, classifier, trainer.hardware)

    def test(self, model: "TableModel", samples: Indices, progress: Progress) -> Tallies:
        progress.show("testing")
        parts = np.split(samples, range(TESTED_AT_ONCE, len(samples), TESTED_AT_ONCE))
        outputs = (model.outputs(self.table.columns, part) for part in parts)
        return np.concatenate(
            [self.truth.tallies(*pair, model.classifier) for pair in zip(parts, outputs, strict=True)]
        )

    def explain(self, model: "TableModel", split: Split, tallies: Tallies) -> Explanation:
        return explain_inputs(model, self.table.columns, split.final)

    def exhibits(self, tallies: Tallies, tested: Indices) -> list[Exhibit]:
        return self.truth.exhibits(tallies)

    def trivial(self, trained_on: Indices, tallies: Tallies, tested: Indices) -> tuple[str, Tallies]:
        return self.truth.trivial(trained_on, tested)

    def by_class(self, tallies: Tallies) -> dict[str, dict[str, float | None]]:
        return self.truth.by_class(tallies)

    def never_predicted(self, tallies: Tallies) -> list[str]:
        return self.truth.never_predicted(tallies)

    def columns(self, tallies: Tallies) -> dict[str, list[Any]]:
        return self.truth.columns(tallies)
