"""Decides whether landmarks suit a set of clips, gets them within the budget, and says how well that went."""

from collections.abc import Sequence

import numpy as np

from shoal.data.samples import Indices
from shoal.data.video.dataset import VideoSet
from shoal.data.video.landmarks import Landmarks
from shoal.data.video.mediapipe_files import model_files
from shoal.data.video.signer import hands_seen
from shoal.data.video.store import Extract, extracted
from shoal.errors import ShoalError, listing
from shoal.progress import Progress
from shoal.tasks.video.extraction import Extraction
from shoal.threads import on_all_cores

FRAMES = (24, 20, 16, 12, 8, 6, 4)
LOOKED_AT = 12  # clips, to see whether there are people


def check_landmarks(videos: VideoSet, train: Indices) -> None:
    """Raises the reason why they can't be used."""
    model_files()
    few = [videos.sources[index] for index in train[:: 1 + len(train) // LOOKED_AT]]
    found = sum(on_all_cores(lambda source: bool(hands_seen(extracted(source, Landmarks(FRAMES[-1]))).any()), few))
    if found < len(few) / 2:
        raise ShoalError(f"Landmarks need a person with a hand in view, and {found} of {len(few)} clips show one.")


def landmark_reader(videos: VideoSet, frames: int | None, progress: Progress) -> Landmarks:
    choices = [Landmarks(count) for count in ([frames] if frames else FRAMES)]
    return Extraction(choices, videos.sources, progress).affordable()


def landmark_notes(videos: VideoSet, extracts: Sequence[Extract]) -> list[str]:
    """How often hands were found: a score means little for a signer whose hands were not."""
    shares = np.array([hands_seen(extract).any(axis=1).mean() for extract in extracts])
    subjects = np.array([file.subject for file in videos.files])
    by_signer = sorted((shares[subjects == name].mean(), name) for name in set(subjects.tolist()) - {""})
    each = ", ".join(f"{name} {share:.0%}" for share, name in by_signer)
    notes = [f"A hand was found in {shares.mean():.0%} of the frames." + f" By signer: {each}." * bool(each)]
    if handless := [file.name for file, share in zip(videos.files, shares, strict=True) if share == 0]:
        notes.append(f"No hand was found in {len(handless)} clip(s), which are kept: {listing(handless, 20)}.")
    return notes
