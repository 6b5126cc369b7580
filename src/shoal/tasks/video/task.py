"""Labelled clips as a task for the pipeline. Torch is imported only when there is training to do."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal.data.cache import ARRAYS
from shoal.data.samples import Indices
from shoal.data.sequences import Clip, Clips
from shoal.data.split import Split
from shoal.data.video.dataset import VideoSet
from shoal.data.video.decoding import read_footage
from shoal.data.video.landmarks import Landmarks, Tracker
from shoal.data.video.motion import CANDIDATES, Motion
from shoal.data.video.signer import drawn, person_of
from shoal.data.video.store import Extract
from shoal.errors import ShoalError
from shoal.options import Options
from shoal.progress import Progress
from shoal.targets.classes import Classes
from shoal.targets.figures import Figure, Pictures, jpeg, most_confused
from shoal.targets.metrics import Statistics
from shoal.tasks.contract import Explanation, Prepared, Setup
from shoal.tasks.sequence.task import SequenceTask
from shoal.tasks.video.config import FEATURES, LANDMARKS, Config
from shoal.tasks.video.extraction import extract_all, landmark_notes, landmark_reader, shows_legs
from shoal.tasks.video.recipes import feature_recipes, landmark_recipes

if TYPE_CHECKING:
    from shoal.tasks.video.model import Reader, VideoModel

WATCHING = 0.4  # seconds on two cores for a second of video
PICTURED = 6  # mistakes


class VideoTask(SequenceTask["VideoModel"]):
    def __init__(self, videos: VideoSet, config: Config, options: Options, spec: Mapping[str, Any] | None) -> None:
        super().__init__(videos, [file.path for file in videos.files], np.array(videos.lengths), options, spec)
        self.videos, self.config = videos, config

    def summary(self) -> list[str]:
        lengths = self.videos.lengths
        return [f"{len(lengths)} clips of {min(lengths)} to {max(lengths)} frames", *self.target_lines()]

    def prepare(self, setup: Setup, progress: Progress) -> Prepared:
        from shoal.tasks.video.model import backbone_tensors, described
        from shoal.tasks.video.trainer import FrameTrainer, SignTrainer
        from shoal.tasks.video.watcher import clip_from

        reader = self._choose_reader(setup, progress)
        notes, reading = [], described(reader)
        if self.spanned:
            progress.show("extracting")
            whole = Clips.joined([Clip(np.zeros((1, len(person_of(reading).joints), 3), dtype=np.float32), 1.0)])
            recipes = landmark_recipes(self.config.pins, reading["whole"])
            return Prepared(self.trainer(SignTrainer, whole, {"reading": reading}, setup), lambda _: recipes, reading)
        progress.say(f"Reading up to {reader.frames} frames a clip with {reader}.")
        extracts: Iterable[Extract] = extract_all(reader, self.videos.sources, progress)
        if by_landmarks := isinstance(reader, Landmarks):
            extracts = list(extracts)
            notes = [] if reading["whole"] else landmark_notes(self.videos, extracts)
            recipes = landmark_recipes(self.config.pins, reading["whole"])
        else:
            recipes = feature_recipes(reader.frames, self.config.pins, self.options.published)
        nobody = Clip(np.zeros((1, len(person_of(reading).joints), 3), dtype=np.float32), 1.0)
        clips = Clips.stored((clip_from(one, reading) or nobody for one in extracts), setup.cache / ARRAYS)
        trainer = self.trainer(SignTrainer if by_landmarks else FrameTrainer, clips, {"reading": reading}, setup)
        tensors = None if by_landmarks else lambda _: backbone_tensors(reader)
        return Prepared(trainer, lambda _: recipes, reading, notes, tensors, reading.get("finetuned", False))

    def closing_seconds(self, split: Split, validation_seconds: float, explains: bool) -> float:
        """A timeline is tested as it is predicted, so its landmarks are found again."""
        watching = len(split.test) * self.spanned.windows.hop * WATCHING if self.spanned else 0.0
        return super().closing_seconds(split, validation_seconds, explains) + watching

    def explain(self, model: VideoModel, split: Split, statistics: Statistics) -> Explanation:
        return Explanation([f"The model reads up to {model.reader.frames} frames a clip with {model.reader}."])

    def figures(self, statistics: Statistics, tested: Indices) -> list[Figure]:
        """Frames show people's faces, so they are included only on request."""
        figures = super().figures(statistics, tested)
        if self.spanned or not (self.options.show_frames and isinstance(self.target, Classes)):
            return figures
        by_landmarks = self._shows_legs(np.arange(len(self.samples)), Progress()) is not None
        for truth, guess, _ in most_confused(self.target.confusion(statistics))[:PICTURED]:
            is_one = (statistics["truth"] == truth) & (statistics["prediction"] == guess)
            source = self.videos.sources[tested[is_one.argmax()]]
            frames = Motion(read_footage(source.path, source.name, CANDIDATES, 320)).busiest(7).frames
            if by_landmarks:
                frames = list(map(drawn, frames, map(Tracker().joints_in, frames), strict=True))
            title = f"\u201c{self.target.classes[truth]}\u201d, taken for \u201c{self.target.classes[guess]}\u201d"
            figures.append(Pictures(title, source.name, [("", jpeg(frame)) for frame in frames[1:-1] or frames]))
        return figures

    def _choose_reader(self, setup: Setup, progress: Progress) -> Reader:
        """Wrong pins are refused first, since extraction takes minutes."""
        from shoal.tasks.video.feature_route import FeatureRoute

        if setup.earlier and setup.earlier["model"] == LANDMARKS:
            return Landmarks(setup.earlier["frames"], setup.earlier["whole"])
        if not setup.earlier and (whole := self._shows_legs(setup.splits[-1].final, progress)) is not None:
            landmark_recipes(self.config.pins, whole)
            if self.spanned:
                return Landmarks(CANDIDATES, whole)
            return landmark_reader(self.videos, self.config.extracted, whole, progress)
        if self.spanned:
            raise ShoalError("Spans of video are learned from landmarks. For other video, cut a clip for each span.")
        feature_recipes(1, self.config.pins, self.options.published)
        classes = self.target if isinstance(self.target, Classes) else Classes(list(map(str, self.samples.strata)))
        return FeatureRoute(self.videos, classes, self.config, self.options, setup, progress).reader()

    def _shows_legs(self, train: Indices, progress: Progress) -> bool | None:
        """None if landmarks are not to be used."""
        if self.config.model == FEATURES:
            return None
        try:
            progress.show("looking for people")
            return shows_legs(self.videos, np.unique(np.take(self.spanned.owners, train)) if self.spanned else train)
        except ShoalError as reason:
            if self.config.model == LANDMARKS:
                raise
            progress.say(f"Going on with {FEATURES}, which is far weaker on signs than landmarks. {reason}")
            return None
