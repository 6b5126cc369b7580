"""Labelled clips as a task for the pipeline. Torch is imported only when there is training to do."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from shoal.data.cache import ARRAYS
from shoal.data.samples import Indices
from shoal.data.sequences import Clip, Clips
from shoal.data.split import Split
from shoal.data.video.dataset import VideoSet
from shoal.data.video.decoding import read_footage
from shoal.data.video.landmarks import Landmarks
from shoal.data.video.motion import CANDIDATES, Motion
from shoal.data.video.signer import SIGNER
from shoal.data.video.store import Extract
from shoal.errors import ShoalError
from shoal.options import Options
from shoal.progress import Progress
from shoal.targets.figures import Figure, Pictures, jpeg, most_confused
from shoal.targets.metrics import Statistics
from shoal.tasks.contract import Explanation, Prepared, Setup
from shoal.tasks.sequence.task import SequenceTask
from shoal.tasks.video.config import FEATURES, LANDMARKS, Config
from shoal.tasks.video.extraction import check_landmarks, extract_all, landmark_notes, landmark_reader
from shoal.tasks.video.recipes import feature_recipes, landmark_recipes

if TYPE_CHECKING:
    from shoal.tasks.video.model import Reader, VideoModel

NOBODY = Clip(np.zeros((1, len(SIGNER.joints), 3), dtype=np.float32), 1.0)
PICTURED = 6  # mistakes


class VideoTask(SequenceTask["VideoModel"]):
    def __init__(self, videos: VideoSet, config: Config, options: Options, known: Sequence[str] | None) -> None:
        super().__init__(videos, options, known)
        self.videos, self.config = videos, config

    def summary(self) -> list[str]:
        lengths = self.videos.lengths
        return [f"{len(lengths)} clips of {min(lengths)} to {max(lengths)} frames", self.target.summary()]

    def prepare(self, setup: Setup, progress: Progress) -> Prepared:
        from shoal.tasks.video.model import backbone_tensors, clip_from, described
        from shoal.tasks.video.trainer import FrameTrainer, SignTrainer

        reader = self._choose_reader(setup, progress)
        progress.say(f"Reading up to {reader.frames} frames a clip with {reader}.")
        extracts: Iterable[Extract] = extract_all(reader, self.videos.sources, progress)
        notes = []
        if by_landmarks := isinstance(reader, Landmarks):
            extracts = list(extracts)
            notes, recipes = landmark_notes(self.videos, extracts), landmark_recipes(self.config.pins)
        else:
            recipes = feature_recipes(reader.frames, self.config.pins, self.options.published)
        clips = Clips.stored((clip_from(one) or NOBODY for one in extracts), setup.cache / ARRAYS)
        reading = described(reader)
        trainer = (SignTrainer if by_landmarks else FrameTrainer)(
            clips, self.target, self.samples.units, {"reading": reading}, self.options.device
        )
        tensors = None if by_landmarks else lambda _: backbone_tensors(reader)
        return Prepared(trainer, lambda _: recipes, reading, notes, tensors, reading.get("finetuned", False))

    def explain(self, model: VideoModel, split: Split, statistics: Statistics) -> Explanation:
        return Explanation([f"The model reads up to {model.reader.frames} frames a clip with {model.reader}."])

    def figures(self, statistics: Statistics, tested: Indices) -> list[Figure]:
        """Frames show people's faces, so they are included only on request."""
        figures = super().figures(statistics, tested)
        if not self.options.show_frames:
            return figures
        for truth, guess, _ in most_confused(self.target.confusion(statistics))[:PICTURED]:
            is_one = (statistics["truth"] == truth) & (statistics["prediction"] == guess)
            source = self.videos.sources[tested[is_one.argmax()]]
            frames = Motion(read_footage(source.path, source.name, CANDIDATES, 160)).busiest(7).frames
            title = f"\u201c{self.target.classes[truth]}\u201d, taken for \u201c{self.target.classes[guess]}\u201d"
            figures.append(Pictures(title, source.name, [("", jpeg(frame)) for frame in frames[1:-1] or frames]))
        return figures

    def _choose_reader(self, setup: Setup, progress: Progress) -> Reader:
        """Wrong pins are refused first, since extraction takes minutes."""
        from shoal.tasks.video.feature_route import FeatureRoute

        model = setup.earlier["model"] if setup.earlier else self._route(setup.splits[-1].final, progress)
        if model == LANDMARKS:
            landmark_recipes(self.config.pins)
            if setup.earlier:
                return Landmarks(setup.earlier["frames"])
            return landmark_reader(self.videos, self.config.extracted, progress)
        feature_recipes(1, self.config.pins, self.options.published)
        return FeatureRoute(self.videos, self.target, self.config, self.options, setup, progress).reader()

    def _route(self, train: Indices, progress: Progress) -> str:
        if self.config.model == FEATURES:
            return FEATURES
        try:
            progress.show("looking for people")
            check_landmarks(self.videos, train)
        except ShoalError as reason:
            if self.config.model == LANDMARKS:
                raise
            progress.say(f"Going on with {FEATURES}, which is far weaker on signs than landmarks. {reason}")
            return FEATURES
        return LANDMARKS
