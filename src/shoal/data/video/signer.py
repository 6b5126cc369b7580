"""Turns landmarks into the skeleton of a signer, with the face, the arms and both hands; or of a whole person."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from shoal.data.skeleton.body import Body
from shoal.data.skeleton.joints import LAYOUTS
from shoal.data.skeleton.recording import Frames, filled
from shoal.data.video.decoding import Picture
from shoal.data.video.landmarks import HAND_JOINTS, POSE_HANDS, POSE_JOINTS, SHOULDERS
from shoal.data.video.store import Extract

_HOLISTIC = next(layout for layout in LAYOUTS if layout.name == "MediaPipe holistic")
_UPPER_BODY = [0, 2, 5, 11, 12, 13, 14]  # the nose, the eyes, the shoulders and the elbows
_KEPT = [*_UPPER_BODY, *range(POSE_JOINTS, POSE_JOINTS + 2 * HAND_JOINTS)]
_WRISTS = [POSE_JOINTS, POSE_JOINTS + HAND_JOINTS]
_BONES = [(0, 2), (0, 5), (0, 11), (0, 12), (11, 13), (12, 14), (13, _WRISTS[0]), (14, _WRISTS[1])]
_BONES += [bone for bone in _HOLISTIC.bones if min(bone) >= POSE_JOINTS]

SIGNER = Body(
    joints=[_HOLISTIC.joints[joint] for joint in _KEPT],
    columns=(),
    dimensions=3,
    bones=[(_KEPT.index(a), _KEPT.index(b)) for a, b in _BONES],
    layout="MediaPipe's upper body and hands",
)
SIGNER_SHOULDERS = [_KEPT.index(joint) for joint in SHOULDERS]
HANDS = [list(range(_KEPT.index(wrist), _KEPT.index(wrist) + HAND_JOINTS)) for wrist in _WRISTS]

_LEGS = list(range(23, POSE_JOINTS))  # the hips, knees, ankles, heels and toes, the left of each first
_KNEES_AND_ANKLES = _LEGS[2:6]
_WHOLE = [*_KEPT, *_LEGS]
_LEG_BONES = [(11, 23), (12, 24), *(bone for bone in _HOLISTIC.bones if set(bone) <= set(_LEGS))]
PERSON = Body(
    joints=[_HOLISTIC.joints[joint] for joint in _WHOLE],
    columns=(),
    dimensions=3,
    bones=[(_WHOLE.index(a), _WHOLE.index(b)) for a, b in (*_BONES, *_LEG_BONES)],
    layout="MediaPipe's whole body",
)
LEG_BONES = PERSON.bones[len(_BONES) :]  # which, unlike the shoulders, keep their length when seen from the side


def person_of(reading: Mapping[str, Any]) -> Body:
    return PERSON if reading.get("whole") else SIGNER


def kept_joints(reading: Mapping[str, Any]) -> list[int]:
    """The places of that person's joints among the landmarks."""
    return _WHOLE if reading.get("whole") else _KEPT


def legs_seen(extract: Extract) -> NDArray[np.bool_]:
    """For each frame. The pose's model also places joints that lie outside the picture."""
    places = extract["joints"][:, _KNEES_AND_ANKLES, :2]
    return np.asarray(((places >= 0) & (places < extract["size"])).all(axis=(1, 2)))


def drawn(picture: Picture, joints: NDArray[Any]) -> Picture:
    """With the bones of the landmarks that were found in it."""
    canvas = ImageDraw.Draw(image := Image.fromarray(picture))
    for bone in PERSON.bones:
        if np.isfinite(ends := joints[[_WHOLE[joint] for joint in bone], :2]).all():
            canvas.line(ends.ravel().tolist(), fill=(40, 255, 120), width=1 + len(picture) // 300)
    return np.asarray(image)


def hands_seen(extract: Extract) -> NDArray[np.bool_]:
    """(frames, 2): the left and the right."""
    return np.asarray(~np.isnan(extract["joints"][:, _WRISTS, 0]))


def signer_of(extract: Extract, whole: bool = False) -> Frames | None:
    """In pixels, from the first frame with a hand to the last; or all frames, with the legs, if `whole`.

    A hand that is lost keeps its shape, and goes with the pose's wrist. Depth is kept only within each hand,
    since the pose's is mostly noise. None if nobody was found.
    """
    joints = extract["joints"].astype(np.float64)
    shown = np.flatnonzero(hands_seen(extract).any(axis=1))
    joints = joints[shown[0] : shown[-1] + 1] if len(shown) and not whole else joints
    if np.isnan(joints).all():
        return None
    pose = filled(joints[:, :POSE_JOINTS], ()) * [1, 1, 0]
    parts = [pose[:, _UPPER_BODY]]
    for wrist, (pose_wrist, *_) in zip(_WRISTS, POSE_HANDS, strict=True):
        hand = joints[:, wrist : wrist + HAND_JOINTS]
        shape = np.zeros_like(hand) if np.isnan(hand).all() else filled(hand - hand[:, :1], ())
        parts.append(shape + np.where(np.isnan(hand[:, :1]), pose[:, pose_wrist, None], hand[:, :1] * [1, 1, 0]))
    return np.concatenate([*parts, pose[:, _LEGS]] if whole else parts, axis=1)
