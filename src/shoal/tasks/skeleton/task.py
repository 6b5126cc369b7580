"""Labelled recordings as a task for the pipeline. Torch is imported only when there is training to do."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from shoal.data.samples import Indices
from shoal.data.skeleton.dataset import SkeletonSet
from shoal.data.split import Split
from shoal.options import Options
from shoal.progress import Progress
from shoal.targets.metrics import Statistics
from shoal.tasks.contract import Explanation, Prepared, Setup
from shoal.tasks.sequence.task import SequenceTask
from shoal.tasks.skeleton.explanation import explain_joints
from shoal.tasks.skeleton.recipes import skeleton_recipes

if TYPE_CHECKING:
    from shoal.tasks.skeleton.model import SkeletonModel

EXPLAINED = 1000  # recordings times joints, whose influence is measured


class SkeletonTask(SequenceTask["SkeletonModel"]):
    def __init__(self, skeletons: SkeletonSet, options: Options, known: Sequence[str] | None) -> None:
        super().__init__(skeletons, options, known)
        self.skeletons = skeletons

    def summary(self) -> list[str]:
        body, lengths = self.skeletons.body, self.skeletons.clips.lengths
        return [
            f"{len(lengths)} recordings of {lengths.min()} to {lengths.max()} frames, "
            f"{len(body.joints)} joints in {body.dimensions}-D",
            f"{len(body.bones)} bones, from {body.layout}; the vertical axis is {'xyz'[body.vertical]}",
            *self.skeletons.understood,
            self.target.summary(),
        ]

    def prepare(self, setup: Setup, progress: Progress) -> Prepared:
        from shoal.tasks.skeleton.trainer import SkeletonTrainer

        skeletons, options = self.skeletons, self.options
        spec = {"body": asdict(skeletons.body), **skeletons.rates.spec()}
        trainer = SkeletonTrainer(skeletons.clips, self.target, self.samples.units, spec, options.device)
        recipes = skeleton_recipes(skeletons.body, options.model, options.set, options.published)
        return Prepared(trainer, lambda _: recipes)

    def test(self, model: SkeletonModel, samples: Indices, progress: Progress) -> Statistics:
        return super().test(model.at_rate(self.options.rate), samples, progress)

    def closing_seconds(self, split: Split, validation_seconds: float) -> float:
        each = validation_seconds / len(split.folds[0].validation)
        reading = self.skeletons.read_seconds / len(self.samples)
        return 1.2 * ((each + reading) * len(split.test) + each * EXPLAINED / 2)

    def explain(self, model: SkeletonModel, split: Split, statistics: Statistics) -> Explanation:
        by_class = split.final[self.target.numbers[split.final].argsort(kind="stable")]
        chosen = by_class[:: 1 + len(by_class) * len(model.body.joints) // EXPLAINED]
        return explain_joints(model, [self.files[index].path for index in chosen])
