"""Labelled recordings as a task for the pipeline. Torch is imported only when there is training to do."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal.data.labelled import natural_order
from shoal.data.samples import Indices, Samples
from shoal.data.skeletons.dataset import SkeletonSet
from shoal.data.split import Split
from shoal.errors import ShoalError, listing
from shoal.options import Options
from shoal.progress import Progress
from shoal.search.contract import Member
from shoal.search.evidence import Metric, Tallies
from shoal.search.space import SearchSpace
from shoal.tasks.class_scores import BALANCED_ACCURACY, LABEL_ACCURACY, tallies_of
from shoal.tasks.contract import Model, Prepared
from shoal.tasks.skeleton.space import architecture_of, search_space

if TYPE_CHECKING:
    from shoal.tasks.skeleton.model import SkeletonModel
    from shoal.tasks.skeleton.trainer import SkeletonTrainer

RARE = 5  # samples of a class, under which its score means little
EVEN = 0.05  # a range of attention that is too small to mean anything
EXPLAINED = 48  # recordings whose attention is summed up


class SkeletonTask:
    default_swarm = "eoa"
    metrics: Sequence[Metric] = (BALANCED_ACCURACY, LABEL_ACCURACY)

    def __init__(self, skeletons: SkeletonSet, options: Options, known: Sequence[str] | None) -> None:
        self.skeletons, self.options, self.fingerprint = skeletons, options, skeletons.fingerprint
        files = skeletons.files
        self.counts = Counter(file.label for file in files)
        self.classes: Sequence[str] = known or sorted(self.counts, key=natural_order)
        numbers = {label.lower(): number for number, label in enumerate(self.classes)}
        if strangers := [label for label in self.counts if label.lower() not in numbers]:
            raise ShoalError(
                f"The model does not know {listing(strangers)}. Its classes are {listing(self.classes, 20)}."
            )
        if len(self.classes) < 2:
            raise ShoalError(f"Every recording is labelled {self.classes[0]!r}, and a classifier needs two classes.")
        self.labels = np.array([numbers[file.label.lower()] for file in files])
        names, labels, subjects, splits = zip(*((f.name, f.label, f.subject, f.split) for f in files), strict=True)
        self.samples = Samples(names, subjects, splits, skeletons.digests, labels, self.labels.tolist())
        rare = [f"{label} ({count})" for label, count in self.counts.items() if count < RARE]
        self.notes: Sequence[str] = [
            *skeletons.notes,
            *[f"Classes too rare to assess: {listing(rare, 20)}."] * bool(rare),
        ]

    def summary(self) -> list[str]:
        body, lengths = self.skeletons.body, self.skeletons.clips.lengths
        return [
            f"{len(lengths)} recordings of {lengths.min()} to {lengths.max()} frames, "
            f"{len(body.joints)} joints in {body.dimensions}-D",
            f"{len(body.bones)} bones, from {body.layout}; the vertical axis is {'xyz'[body.vertical]}",
            f"{len(self.classes)} classes: {listing([f'{name} ({self.counts[name]})' for name in self.classes], 30)}",
        ]

    def prepare(self, earlier: Mapping[str, Any] | None, progress: Progress) -> Prepared:
        return Prepared(self._trainer(), {})

    def space(self, prepared: Prepared, train: Indices) -> SearchSpace:
        return search_space(self.skeletons.body, self.options.set, self.options.published)

    def closing_seconds(self, split: Split, validation_seconds: float) -> float:
        each = validation_seconds / len(split.folds[0].validation) + self.skeletons.read_seconds / len(self.samples)
        return 1.2 * each * (len(split.test) + 3 * EXPLAINED)

    def assemble(self, members: Sequence[Member], trained_on: Indices) -> Model:
        from shoal.tasks.skeleton.model import SkeletonModel

        trainer, body = self._trainer(), self.skeletons.body
        architectures = [architecture_of(member.settings, body) for member in members]
        network = trainer.hardware.place(trainer.ensemble(members))
        return SkeletonModel(network, architectures, body, self.classes, self.skeletons.usual_rate, trainer.hardware)

    def test(self, model: "SkeletonModel", samples: Indices, progress: Progress) -> Tallies:
        progress.show("testing")
        paths = [self.skeletons.files[index].path for index in samples]
        predicted = model.predict_proba(paths).argmax(axis=1) if paths else samples
        return tallies_of(self.labels[samples], predicted, len(self.classes))

    def findings(self, model: "SkeletonModel", samples: Indices) -> list[str]:
        chosen = samples[:: 1 + len(samples) // EXPLAINED]
        attention = np.mean(
            [model.attention(self.skeletons.files[index].path).mean(axis=0) for index in chosen], axis=0
        )
        if np.ptp(attention) < EVEN:
            return [f"Attention is about {attention.mean():.2f} on every joint, so it singles none out."]
        joints = [f"{model.body.joints[joint]} {attention[joint]:.2f}" for joint in np.argsort(-attention)[:6]]
        return [f"Attention averages {attention.mean():.2f}, and is highest on: {', '.join(joints)}"]

    def by_class(self, tallies: Tallies) -> dict[str, dict[str, float | None]]:
        return {
            name: {
                "recall": hits / truth if truth else None,
                "precision": hits / max(predicted, 1),
                "samples": int(truth),
            }
            for name, (hits, truth, predicted) in zip(self.classes, tallies.sum(axis=0).T.tolist(), strict=True)
        }

    def row(self, tally: Tallies) -> dict[str, Any]:
        return {"truth": self.classes[tally[1].argmax()], "prediction": self.classes[tally[2].argmax()]}

    def _trainer(self) -> "SkeletonTrainer":
        from shoal.tasks.skeleton.trainer import SkeletonTrainer

        balanced = self.options.metric != LABEL_ACCURACY.name
        skeletons = self.skeletons
        return SkeletonTrainer(
            skeletons.clips, self.labels, len(self.classes), skeletons.body, balanced, self.options.device
        )
