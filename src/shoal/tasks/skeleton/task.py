"""Labelled recordings as a task for the pipeline. Torch is imported only when there is training to do."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from shoal.data.skeleton.dataset import SkeletonSet
from shoal.data.split import Split
from shoal.options import Options
from shoal.progress import Progress
from shoal.targets.metrics import Statistics
from shoal.tasks.contract import Explanation, Prepared, Setup
from shoal.tasks.sequence.task import TimedTask
from shoal.tasks.skeleton.explanation import explain_joints
from shoal.tasks.skeleton.recipes import skeleton_recipes

if TYPE_CHECKING:
    from shoal.tasks.skeleton.model import SkeletonModel


class SkeletonTask(TimedTask["SkeletonModel"]):
    def __init__(self, skeletons: SkeletonSet, options: Options, spec: Mapping[str, Any] | None) -> None:
        paths, clips = [file.path for file in skeletons.files], skeletons.clips
        super().__init__(skeletons, paths, clips.lengths / clips.rates, options, spec)
        self.skeletons, self.read_seconds = skeletons, skeletons.read_seconds

    def summary(self) -> list[str]:
        body, lengths = self.skeletons.body, self.skeletons.clips.lengths
        return [
            f"{len(lengths)} recordings of {lengths.min()} to {lengths.max()} frames, "
            f"{len(body.joints)} joints in {body.dimensions}-D",
            f"{len(body.bones)} bones, from {body.layout}; the vertical axis is {'xyz'[body.vertical]}",
            *self.skeletons.understood,
            *self.target_lines(),
        ]

    def prepare(self, setup: Setup, progress: Progress) -> Prepared:
        from shoal.tasks.skeleton.trainer import SkeletonTrainer

        skeletons, options = self.skeletons, self.options
        spec = {"body": asdict(skeletons.body), **skeletons.rates.spec()}
        trainer = self.trainer(SkeletonTrainer, skeletons.clips, spec, setup)
        recipes = skeleton_recipes(skeletons.body, options.model, options.set, options.published)
        return Prepared(trainer, lambda _: recipes)

    def explain(self, model: SkeletonModel, split: Split, statistics: Statistics) -> Explanation:
        return explain_joints(model, *self.explained(model, split))
