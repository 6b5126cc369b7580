"""The part of a task that every set of labelled files has."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal.data.copies import Signatures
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
    column_names: Sequence[str] = ()

    def __init__(
        self,
        files: Sequence[Labelled],
        digests: Sequence[str],
        signatures: Signatures,
        notes: Sequence[str],
        options: Options,
        known: Sequence[str] | None,
    ) -> None:
        self.files, self.options = files, options
        names, labels, subjects, splits = zip(*((f.name, f.label, f.subject, f.split) for f in files), strict=True)
        self.labels = Labels(labels, known, options.metric)
        self.classes = self.labels.classes
        numbers = self.labels.numbers
        self.samples = Samples(
            names, subjects, splits, digests, labels, numbers.tolist(), signatures=signatures, categories=[numbers]
        )
        self.notes: Sequence[str] = [*notes, *self.labels.notes]

    def test(self, model: "SequenceModel", samples: Indices, progress: Progress) -> Tallies:
        progress.show("testing")
        paths = [self.files[index].path for index in samples]
        probabilities = model.predict_proba(paths) if paths else np.zeros((0, len(self.classes)))
        return self.labels.tallies(samples, probabilities, model.classifier)

    def exhibits(self, tallies: Tallies, tested: Indices) -> list[Exhibit]:
        return self.labels.exhibits(tallies)

    def trivial(self, trained_on: Indices, tallies: Tallies, tested: Indices) -> tuple[str, Tallies]:
        return self.labels.trivial(trained_on, tested)

    def by_class(self, tallies: Tallies) -> dict[str, dict[str, float | None]]:
        return self.labels.by_class(tallies)

    def never_predicted(self, tallies: Tallies) -> list[str]:
        return self.labels.never_predicted(tallies)

    def columns(self, tallies: Tallies) -> dict[str, list[Any]]:
        return self.labels.columns(tallies)
