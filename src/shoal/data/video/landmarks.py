"""Follows one person's pose and hands through a clip."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shoal.data.video.decoding import Footage, Picture
from shoal.data.video.finders import Finders, Found, Points, Region, borrowed_finders
from shoal.data.video.motion import Motion
from shoal.data.video.store import Extract

POSE_JOINTS, HAND_JOINTS = 33, 21
SHOULDERS = [11, 12]
POSE_HANDS = ([15, 17, 19], [16, 18, 20])  # left and right: the pose's wrist, little finger and index finger
SURE = 0.5


@dataclass(frozen=True)
class Landmarks:
    """Gives `joints`, (frames, 75, 3) in pixels and in MediaPipe's holistic order, with NaN for what was not found."""

    frames: int
    whole: bool = False  # whether a model takes the legs too. They are found either way
    side = 720

    def __str__(self) -> str:
        return (
            "MediaPipe's landmarks of the whole body"
            if self.whole
            else "MediaPipe's pose and hand landmarks, without the legs"
        )

    @property
    def key(self) -> str:
        return f"landmarks, {self.frames} frames"

    @property
    def work(self) -> float:
        return self.frames + 2.0  # the person is detected once

    def __call__(self, footage: Footage) -> Extract:
        footage = Motion(footage).busiest(self.frames)
        joints = np.array(list(map(Tracker().joints_in, footage.frames)))
        return {"joints": joints, "rate": np.array(footage.rate), "size": np.array(footage.frames[0].shape[1::-1])}


class Tracker:
    """For the frames of one clip, in order."""

    def __init__(self) -> None:
        self._pose: Found | None = None

    def joints_in(self, picture: Picture) -> NDArray[np.float32]:
        image, joints = Image.fromarray(picture), np.full((POSE_JOINTS + 2 * HAND_JOINTS, 3), np.nan, dtype=np.float32)
        with borrowed_finders() as finders:
            self._pose = _pose(finders, image, self._pose)
            parts = [self._pose, *_hands(finders, image, self._pose.points)] if self._pose else []
        for part, place in zip(parts, np.split(joints, [POSE_JOINTS, POSE_JOINTS + HAND_JOINTS]), strict=False):
            if part:
                place[:] = np.column_stack([part.points.real, part.points.imag, part.depths])
        return joints


def _pose(finders: Finders, image: Image.Image, before: Found | None) -> Found | None:
    """Looks where the person was, and only then everywhere."""
    if before and (pose := finders.pose(image, before.region)).confidence > SURE:
        return pose
    region = finders.person(image)
    return pose if region and (pose := finders.pose(image, region)).confidence > SURE else None


def _hands(finders: Finders, image: Image.Image, pose: Points) -> list[Found | None]:
    """The left and the right. Where they cross, both arms can lead to one hand, which the nearer wrist keeps."""
    width = abs(pose[SHOULDERS[0]] - pose[SHOULDERS[1]])
    hands = [_hand(finders, image, pose[joints], width) for joints in POSE_HANDS]
    left, right = hands
    if left and right and np.abs(left.points - right.points).mean() < 0.1 * abs(left.region.up):
        gaps = [abs(left.points[0] - pose[joints[0]]) for joints in POSE_HANDS]
        hands[int(np.argmax(gaps))] = None
    return hands


def _hand(finders: Finders, image: Image.Image, guess: Points, shoulder_width: float) -> Found | None:
    """Starts from the pose's rough hand, and calls the dearer palm detector only if that shows none."""
    wrist, knuckles = guess[0], (guess[1] + 2 * guess[2]) / 3
    if not (0 <= knuckles.real < image.width and 0 <= knuckles.imag < image.height) or knuckles == wrist:
        return None
    up = (knuckles - wrist) / abs(knuckles - wrist) * shoulder_width
    hand = finders.hand(image, Region(knuckles, 1.1 * up))
    region = hand.region if hand.confidence > SURE else finders.palm(image, Region(knuckles, -1.8j * shoulder_width))
    return hand if region and (hand := finders.hand(image, region)).confidence > SURE else None
