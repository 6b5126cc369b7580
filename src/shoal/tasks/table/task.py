"""A table as a task for the pipeline. Torch is imported only when there is training to do."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal.data.cache import CacheWriter, MappedFile
from shoal.data.samples import Indices
from shoal.data.split import Split
from shoal.data.tabular.columns import CATEGORY, DATE, NUMBER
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
from shoal.tasks.table.space import BASES, architecture_of, search_space

if TYPE_CHECKING:
    from shoal.tasks.table.model import TableModel
    from shoal.tasks.table.trainer import TableTrainer

WRITING_SECONDS = 8e-6  # to score a test row and write it down, for each network


class TableTask:
    default_swarm = "afsa"
    _trainer: "TableTrainer"  # it is there after `prepare`

    def __init__(self, table: TableSet, options: Options, known: Sequence[str] | None) -> None:
        self.table, self.options, target = table, options, table.target
        self.truth = (
            Labels(target.values[:, 0].tolist(), known) if target.classifies else Amounts(target.names, target.values)
        )
        self.metrics, self.classes = self.truth.metrics, self.truth.classes
        self.samples, self.fingerprint = table.samples, table.fingerprint
        self.notes: Sequence[str] = [*table.notes, *self.truth.notes]

    def summary(self) -> list[str]:
        target = self.table.target
        kinds = {
            kind: [one.name for one in self.table.columns if one.kind == kind] for kind in (NUMBER, CATEGORY, DATE)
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

        columns, count, seen = self.table.columns, len(self.samples), setup.splits[-1].seen
        fields = [Field.learned(column, seen, column.name == self.table.time_column) for column in columns]
        writer = CacheWriter(setup.cache / "arrays")
        slot = writer.reserve((count, sum(field.width for field in fields)), "float64")
        for first in range(0, count, CODED_AT_ONCE):
            writer.write(slot, first, coded(fields, columns, np.arange(first, min(first + CODED_AT_ONCE, count))))
        shape = Shape(fields, len(self.classes), self.table.target.classifies)
        self._trainer = TableTrainer(MappedFile(setup.cache / "arrays"), slot, shape, self.truth, self.options)
        bases = setup.earlier.get("bases", BASES[2:]) if setup.earlier else BASES  # a study's choices can't change
        return Prepared(self._trainer, {"rows": len(seen), "bases": bases})

    def space(self, prepared: Prepared, train: Indices) -> SearchSpace:
        choices, options = prepared.choices, self.options
        return search_space(choices["rows"], choices["bases"], options.model, options.set, options.published)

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
        return TableModel(
            network, architectures, trainer.shape, self.table.target.names, self.classes, trainer.hardware
        )

    def test(self, model: "TableModel", samples: Indices, progress: Progress) -> Tallies:
        progress.show("testing")
        return self.truth.tested(samples, model.outputs(self.table.columns, samples))

    def explain(self, model: "TableModel", split: Split, tallies: Tallies) -> Explanation:
        return explain_inputs(model, self.table.columns, split.final)

    def exhibits(self, tallies: Tallies, tested: Indices) -> list[Exhibit]:
        return self.truth.exhibits(tallies)

    def trivial(self, trained_on: Indices, tallies: Tallies, tested: Indices) -> tuple[str, Tallies]:
        return self.truth.trivial(trained_on, tested)

    def by_class(self, tallies: Tallies) -> dict[str, dict[str, float | None]]:
        return self.truth.by_class(tallies)

    def columns(self, tallies: Tallies) -> dict[str, list[Any]]:
        return self.truth.columns(tallies)
