"""Chooses how finely clips are read, so that it fits the budget, and reads them all; by landmarks, if they suit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shoal import clock
from shoal.data.samples import Indices
from shoal.data.video.dataset import VideoSet
from shoal.data.video.decoding import read_footage
from shoal.data.video.landmarks import Landmarks
from shoal.data.video.mediapipe_files import model_files
from shoal.data.video.motion import CANDIDATES
from shoal.data.video.signer import hands_seen, legs_seen
from shoal.data.video.store import Extract, Extractor, Source, extracted, is_stored
from shoal.errors import ShoalError, listing
from shoal.progress import Progress
from shoal.threads import cores, on_all_cores

SHARE = 0.5  # of the time that is left, which extraction may take
LAST_RESORT = 0.8  # and at its coarsest
BEGUN = 0.1  # the share of clips from which an extraction is taken up again, sooner than a slightly finer one
FRAMES = (24, 20, 16, 12, 8, 6, 4)
LOOKED_AT = 12  # clips, to see whether there are people


@dataclass
class Extraction[Chosen: Extractor]:
    choices: Sequence[Chosen]  # the finest first
    sources: Sequence[Source]
    progress: Progress

    def affordable(self, share: float = SHARE) -> Chosen:
        """The finest choice that fits. A run without a clock gets the first."""
        missing = [len(_missing(self.sources, choice)) for choice in self.choices]
        if self.progress.seconds_left is None or missing[0] == 0:
            return self.choices[0]
        costs = [count * seconds for count, seconds in zip(missing, self.seconds_a_clip, strict=True)]
        left = max(0.0, self.progress.seconds_left())
        fitting = [index for index, cost in enumerate(costs) if cost <= share * left]
        if not fitting and min(costs) > LAST_RESORT * left:
            raise self.progress.too_little_time("Even the coarsest reading of these clips", min(costs))
        begun = [index for index in fitting[:2] if missing[index] < (1 - BEGUN) * len(self.sources)]
        return self.choices[(begun or fitting or [costs.index(min(costs))])[0]]

    @cached_property
    def seconds_a_clip(self) -> list[float]:
        """For each choice, from timing the middle one on a few clips of all parts of the set."""
        from shoal.training.hardware import a_core_each

        self.progress.show("measuring how fast clips are read")
        probe = self.choices[len(self.choices) // 2]
        few = self.sources[:: max(1, len(self.sources) // (4 * cores()))][: 4 * cores()]
        footage = read_footage(few[0].path, few[0].name, 2, probe.side)
        probe(footage)  # loads the networks
        started = clock.now()
        list(on_all_cores(lambda one: read_footage(one.path, one.name, CANDIDATES, probe.side).length, few))
        decoding = (clock.now() - started) / len(few)
        started = clock.now()
        list(a_core_each(lambda one: probe(read_footage(one.path, one.name, CANDIDATES, probe.side)), few))
        reading = max(0.0, (clock.now() - started) / len(few) - decoding)
        return [decoding + reading * choice.work / probe.work for choice in self.choices]


def extract_all(extractor: Extractor, sources: Sequence[Source], progress: Progress) -> Iterator[Extract]:
    """Each result is kept as it comes, so a kill loses only the clips in hand."""
    from shoal.training.hardware import a_core_each

    def store(source: Source) -> None:
        extracted(source, extractor)

    missing = _missing(sources, extractor)
    for done, _ in enumerate(a_core_each(store, missing), start=len(sources) - len(missing) + 1):
        progress.show("extracting", f"{done} of {len(sources)} clips")
    return (extracted(source, extractor) for source in sources)


def _missing(sources: Sequence[Source], extractor: Extractor) -> list[Source]:
    return [source for source in sources if not is_stored(source, extractor)]


def shows_legs(videos: VideoSet, train: Indices) -> bool:
    """Whether most clips do. Raises the reason if landmarks can't be used."""
    model_files()
    few = [videos.sources[index] for index in train[:: 1 + len(train) // LOOKED_AT]]
    extracts = list(on_all_cores(lambda source: extracted(source, Landmarks(FRAMES[-1])), few))
    if sum(legs_seen(extract).mean() >= 0.5 for extract in extracts) > len(few) / 2:
        return True
    if (found := sum(hands_seen(extract).any() for extract in extracts)) < len(few) / 2:
        raise ShoalError(
            f"Landmarks need a person with a hand or the legs in view, and {found} of {len(few)} clips show one."
        )
    return False


def landmark_reader(videos: VideoSet, frames: int | None, whole: bool, progress: Progress) -> Landmarks:
    """A walk has several strides, and so gets more frames than a sign."""
    counts = [frames] if frames else [CANDIDATES, 32, *FRAMES] if whole else FRAMES
    choices = [Landmarks(count, whole) for count in counts]
    return Extraction(choices, videos.sources, progress).affordable()


def landmark_notes(videos: VideoSet, extracts: Sequence[Extract]) -> list[str]:
    """How often hands were found: a score means little for a signer whose hands were not."""
    shares = np.array([hands_seen(extract).any(axis=1).mean() for extract in extracts])
    subjects = np.array([file.subject for file in videos.files])
    by_signer = sorted((shares[subjects == name].mean(), name) for name in set(subjects.tolist()) - {""})
    each = ", ".join(f"{name} {share:.0%}" for share, name in by_signer)
    notes = [f"A hand was found in {shares.mean():.0%} of the frames." + (f" By signer: {each}." if each else "")]
    if handless := [file.name for file, share in zip(videos.files, shares, strict=True) if share == 0]:
        notes.append(f"No hand was found in {len(handless)} clip(s), which are kept: {listing(handless, 20)}.")
    return notes
