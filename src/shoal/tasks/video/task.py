"""Labelled clips as a task for the pipeline. Torch is imported only when there is training to do."""

from collections.abc import Sequence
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
from shoal.errors import ShoalError
from shoal.options import Options
from shoal.progress import Progress
from shoal.search.contract import Member
from shoal.search.evidence import Tallies
from shoal.search.space import SearchSpace
from shoal.tasks.class_exhibits import most_confused
from shoal.tasks.class_scores import PREDICTED_CLASS, TRUE_CLASS
from shoal.tasks.contract import Explanation, Model, Prepared, Setup
from shoal.tasks.exhibits import Exhibit, Pictures, jpeg
from shoal.tasks.sequences.task import SequenceTask
from shoal.tasks.video.extraction import extract_all
from shoal.tasks.video.landmark_route import check_landmarks, landmark_notes, landmark_reader
from shoal.tasks.video.space import feature_space, landmark_space
from shoal.tasks.video.wishes import FEATURES, LANDMARKS, Wishes

if TYPE_CHECKING:
    from shoal.tasks.video.model import Reader, VideoModel
    from shoal.tasks.video.trainer import FrameTrainer, SignTrainer

NOBODY = Clip(np.zeros((1, len(SIGNER.joints), 3), dtype=np.float32), 1.0)
PICTURED = 6  # mistakes
BACKBONE_SECONDS = 2.0  # to save and load one


class VideoTask(SequenceTask):
    default_swarm = "pso"
    _reader: "Reader"  # these two are there after `prepare`
    _trainer: "FrameTrainer | SignTrainer"

    def __init__(self, videos: VideoSet, wishes: Wishes, options: Options, known: Sequence[str] | None) -> None:
        super().__init__(videos.files, videos.digests, videos.signatures, videos.notes, options, known)
        self.videos, self.wishes, self.fingerprint = videos, wishes, videos.fingerprint

    def summary(self) -> list[str]:
        lengths = self.videos.lengths
        return [f"{len(lengths)} clips of {min(lengths)} to {max(lengths)} frames", self.labels.summary()]

    def prepare(self, setup: Setup, progress: Progress) -> Prepared:
        from shoal.tasks.video.model import clip_from, described
        from shoal.tasks.video.trainer import FrameTrainer, SignTrainer

        reader = self._reader = self._choose_reader(setup, progress)
        progress.say(f"Reading up to {reader.frames} frames a clip with {reader}.")
        extracts, notes = extract_all(reader, self.videos.sources, progress), []
        if isinstance(reader, Landmarks):
            found = list(extracts)
            clips = Clips.stored((clip_from(one) or NOBODY for one in found), setup.cache / ARRAYS)
            self._trainer = SignTrainer(clips, self.labels, SIGNER, self.options)
            notes = landmark_notes(self.videos, found)
        else:
            clips = Clips.stored((clip_from(one) or NOBODY for one in extracts), setup.cache / ARRAYS)
            self._trainer = FrameTrainer(clips, self.labels, self.options)
        choices = described(reader)
        return Prepared(self._trainer, choices, notes, has_learned=choices.get("finetuned", False))

    def space(self, prepared: Prepared, train: Indices) -> SearchSpace:
        if prepared.choices["model"] == LANDMARKS:
            return landmark_space(self.wishes.pins)
        return feature_space(prepared.choices["frames"], self.wishes.pins, self.options.published)

    def closing_seconds(self, split: Split, validation_seconds: float) -> float:
        """The test clips have been extracted with the others."""
        testing = 1.2 * len(split.test) * (validation_seconds / len(split.folds[0].validation) + 0.002)
        return testing + (0.0 if isinstance(self._reader, Landmarks) else BACKBONE_SECONDS)

    def assemble(self, members: Sequence[Member], trained_on: Indices) -> Model:
        from shoal.tasks.video.model import VideoModel

        trainer = self._trainer
        architectures = [trainer.architecture(member.settings) for member in members]
        network = trainer.hardware.place(trainer.ensemble(members))
        return VideoModel(network, self.labels.classifier(trained_on), trainer.hardware, architectures, self._reader)

    def explain(self, model: "VideoModel", split: Split, tallies: Tallies) -> Explanation:
        return Explanation([f"The model reads up to {model.reader.frames} frames a clip with {model.reader}."])

    def exhibits(self, tallies: Tallies, tested: Indices) -> list[Exhibit]:
        """Frames show people's faces, so they are included only on request."""
        exhibits = super().exhibits(tallies, tested)
        for truth, guess, _ in most_confused(self.labels.confusion(tallies))[: PICTURED * self.options.show_frames]:
            is_one = (tallies[:, TRUE_CLASS] == truth) & (tallies[:, PREDICTED_CLASS] == guess)
            source = self.videos.sources[tested[is_one.argmax()]]
            frames = Motion(read_footage(source.path, source.name, CANDIDATES, 160)).busiest(7).frames
            title = f"\u201c{self.classes[truth]}\u201d, taken for \u201c{self.classes[guess]}\u201d"
            exhibits.append(Pictures(title, source.name, [("", jpeg(frame)) for frame in frames[1:-1] or frames]))
        return exhibits

    def _choose_reader(self, setup: Setup, progress: Progress) -> "Reader":
        """Wrong pins are refused first, since extraction takes minutes."""
        from shoal.tasks.video.feature_route import FeatureRoute

        model = setup.earlier["model"] if setup.earlier else self._route(setup.splits[-1].final, progress)
        if model == LANDMARKS:
            landmark_space(self.wishes.pins)
            if setup.earlier:
                return Landmarks(setup.earlier["frames"])
            return landmark_reader(self.videos, self.wishes.extracted, progress)
        feature_space(1, self.wishes.pins, self.options.published)
        return FeatureRoute(self.videos, self.labels, self.wishes, self.options, setup, progress).reader()

    def _route(self, train: Indices, progress: Progress) -> str:
        if self.wishes.model == FEATURES:
            return FEATURES
        try:
            progress.show("looking for people")
            check_landmarks(self.videos, train)
        except ShoalError as reason:
            if self.wishes.model == LANDMARKS:
                raise
            progress.say(f"Going on with {FEATURES}, which is far weaker on signs than landmarks. {reason}")
            return FEATURES
        return LANDMARKS
