"""Labelled recordings as a task for the pipeline. Torch is imported only when there is training to do."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from shoal.data.samples import Indices
from shoal.data.skeletons.dataset import SkeletonSet
from shoal.data.split import Split
from shoal.options import Options
from shoal.progress import Progress
from shoal.search.contract import Member
from shoal.search.evidence import Tallies
from shoal.search.space import SearchSpace
from shoal.tasks.contract import Explanation, Model, Prepared, Setup
from shoal.tasks.sequences.task import SequenceTask
from shoal.tasks.skeleton.evidence import explain_joints
from shoal.tasks.skeleton.space import search_space

if TYPE_CHECKING:
    from shoal.tasks.sequences.model import SequenceModel
    from shoal.tasks.skeleton.model import SkeletonModel
    from shoal.tasks.skeleton.trainer import SkeletonTrainer

EXPLAINED = 1000  # recordings times joints, whose influence is measured


class SkeletonTask(SequenceTask):
    default_swarm = "eoa"

    def __init__(self, skeletons: SkeletonSet, options: Options, known: Sequence[str] | None) -> None:
        super().__init__(skeletons.files, skeletons.digests, skeletons.signatures, skeletons.notes, options, known)
        self.skeletons, self.fingerprint = skeletons, skeletons.fingerprint

    def summary(self) -> list[str]:
        body, lengths = self.skeletons.body, self.skeletons.clips.lengths
        return [
            f"{len(lengths)} recordings of {lengths.min()} to {lengths.max()} frames, "
            f"{len(body.joints)} joints in {body.dimensions}-D",
            f"{len(body.bones)} bones, from {body.layout}; the vertical axis is {'xyz'[body.vertical]}",
            *self.skeletons.understood,
            self.labels.summary(),
        ]

    def test(self, model: "SequenceModel", samples: Indices, progress: Progress) -> Tallies:
        return super().test(cast("SkeletonModel", model).at_rate(self.options.rate), samples, progress)

    def prepare(self, setup: Setup, progress: Progress) -> Prepared:
        return Prepared(self._trainer(), {})

    def space(self, prepared: Prepared, train: Indices) -> SearchSpace:
        return search_space(self.skeletons.body, self.options.set, self.options.published)

    def closing_seconds(self, split: Split, validation_seconds: float) -> float:
        each = validation_seconds / len(split.folds[0].validation)
        reading = self.skeletons.read_seconds / len(self.samples)
        return 1.2 * ((each + reading) * len(split.test) + each * EXPLAINED / 2)

    def assemble(self, members: Sequence[Member], trained_on: Indices) -> Model:
        from shoal.tasks.skeleton.model import SkeletonModel

        trainer, skeletons = self._trainer(), self.skeletons
        architectures = [trainer.architecture(member.settings) for member in members]
        network = trainer.hardware.place(trainer.ensemble(members))
        return SkeletonModel(
            network,
            self.labels.classifier(trained_on),
            trainer.hardware,
            architectures,
            skeletons.body,
            skeletons.rates,
        )

    def explain(self, model: "SkeletonModel", split: Split, tallies: Tallies) -> Explanation:
        by_class = split.final[self.labels.numbers[split.final].argsort(kind="stable")]
        chosen = by_class[:: 1 + len(by_class) * len(model.body.joints) // EXPLAINED]
        return explain_joints(model, [self.files[index].path for index in chosen])

    def _trainer(self) -> "SkeletonTrainer":
        from shoal.tasks.skeleton.trainer import SkeletonTrainer

        return SkeletonTrainer(self.skeletons.clips, self.labels, self.skeletons.body, self.options)
