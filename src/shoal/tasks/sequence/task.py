"""The part of a task that every set of labelled files has."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from shoal.data.samples import Indices, Samples
from shoal.data.skeleton.dataset import SkeletonSet
from shoal.data.video.dataset import VideoSet
from shoal.options import Options
from shoal.progress import Progress
from shoal.targets.classes import Classes
from shoal.targets.metrics import Statistics
from shoal.tasks.contract import Task

if TYPE_CHECKING:
    from shoal.tasks.sequence.model import SequenceModel


class SequenceTask[M: SequenceModel](Task[Classes, M]):
    def __init__(self, found: SkeletonSet | VideoSet, options: Options, known: Sequence[str] | None) -> None:
        self.files = found.files
        columns = ((file.name, file.label, file.subject, file.split) for file in self.files)
        names, labels, subjects, splits = zip(*columns, strict=True)
        target = Classes(labels, known, options.metric)
        samples = Samples(
            names,
            subjects,
            splits,
            found.digests,
            labels,
            target.numbers.tolist(),
            signatures=found.signatures,
            categories=[target.numbers],
        )
        super().__init__(samples, target, found.fingerprint, options, [*found.notes, *target.notes])

    def test(self, model: M, samples: Indices, progress: Progress) -> Statistics:
        progress.show("testing")
        paths = [self.files[index].path for index in samples]
        probabilities = model.predict_proba(paths) if paths else np.zeros((0, len(model.classes)))
        return self.target.statistics_of(self.target.predictions(samples, probabilities), model.spec)
