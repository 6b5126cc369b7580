"""The part of a task that every set of labelled files has."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal.data.labelled import Labelled
from shoal.data.samples import Indices, Samples
from shoal.options import Options
from shoal.progress import Progress
from shoal.search.evidence import Metric, Tallies
from shoal.tasks.exhibits import Exhibit
from shoal.tasks.labels import Labels

if TYPE_CHECKING:
    from shoal.tasks.sequences.model import SequenceModel


class SequenceTask:
    metrics: Sequence[Metric] = Labels.metrics

    def __init__(
        self,
        files: Sequence[Labelled],
        digests: Sequence[str],
        notes: Sequence[str],
        options: Options,
        known: Sequence[str] | None,
    ) -> None:
        self.files, self.options = files, options
        names, labels, subjects, splits = zip(*((f.name, f.label, f.subject, f.split) for f in files), strict=True)
        self.labels = Labels(labels, known)
        self.classes = self.labels.classes
        self.samples = Samples(names, subjects, splits, digests, labels, self.labels.numbers.tolist())
        self.notes: Sequence[str] = [*notes, *self.labels.notes]

    def test(self, model: "SequenceModel", samples: Indices, progress: Progress) -> Tallies:
        progress.show("testing")
        paths = [self.files[index].path for index in samples]
        return self.labels.tested(samples, model.predict_proba(paths) if paths else np.zeros((0, len(self.classes))))

    def exhibits(self, tallies: Tallies, tested: Indices) -> list[Exhibit]:
        return self.labels.exhibits(tallies)

    def trivial(self, trained_on: Indices, tallies: Tallies, tested: Indices) -> tuple[str, Tallies]:
        return self.labels.trivial(trained_on, tested)

    def by_class(self, tallies: Tallies) -> dict[str, dict[str, float | None]]:
        return self.labels.by_class(tallies)

    def columns(self, tallies: Tallies) -> dict[str, list[Any]]:
        return self.labels.columns(tallies)
