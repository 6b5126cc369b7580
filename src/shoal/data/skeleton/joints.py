"""The names of joints: the common orders with their bones, and when two names are one joint."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from shoal.data.skeleton.recording import Recording
from shoal.data.spreadsheets import column_key
from shoal.errors import ShoalError, listing

ABSENT = -1
_NUMBERED = re.compile(r"(?:j|l|lm|kp|joint|landmark|keypoint)?_?(\d{1,4})")
_SUBJECT_CODE = re.compile(r"[A-Za-z]+\d+_")


@dataclass(frozen=True)
class KnownLayout:
    name: str
    joints: list[str]
    chains: str  # joints that follow one another are joined; a comma starts a new chain

    @property
    def bones(self) -> list[tuple[int, int]]:
        return [bone for chain in self.chains.split(",") for bone in pairwise(map(int, chain.split()))]

    def reordered(self, joints: list[str]) -> KnownLayout:
        """The same body, with its joints in another order."""
        places = [joints.index(joint) for joint in self.joints]
        return KnownLayout(self.name, joints, ", ".join(f"{places[start]} {places[end]}" for start, end in self.bones))


def _each_side(*parts: str, sides: tuple[str, str] = ("left", "right")) -> list[str]:
    return [f"{side}_{part}" for side in sides for part in parts]


def _alternating(*parts: str) -> list[str]:
    return [name for part in parts for name in _each_side(part)]


def _hand_chains(first: int) -> str:
    return ", ".join(" ".join(str(first + n) for n in [0, *range(base, base + 4)]) for base in (1, 5, 9, 13, 17))


_RIGHT_FIRST = ("right", "left")
_HAND = ["wrist"] + [f"{finger}_{n}" for finger in ("thumb", "index", "middle", "ring", "pinky") for n in range(1, 5)]
_HANDS = _each_side(*(f"hand_{joint}" for joint in _HAND))
_KINECT_LIMBS = _each_side("shoulder", "elbow", "wrist", "hand") + _each_side("hip", "knee", "ankle", "foot")
_KINECT_LEGS = "0 12 13 14 15, 0 16 17 18 19"
_OPENPOSE_ARMS = ["nose", "neck", *_each_side("shoulder", "elbow", "wrist", sides=_RIGHT_FIRST)]
_OPENPOSE_REST = [
    *_each_side("hip", "knee", "ankle", sides=_RIGHT_FIRST),
    "right_eye",
    "left_eye",
    "right_ear",
    "left_ear",
]
_BODY_25 = [*_OPENPOSE_ARMS, "pelvis", *_OPENPOSE_REST, *_each_side("big_toe", "small_toe", "heel")]
_BODY_25_CHAINS = "8 1 0 15 17, 0 16 18, 1 2 3 4, 1 5 6 7, 8 9 10 11 22 23, 11 24, 8 12 13 14 19 20, 14 21"
_POSE = [
    "nose",
    *_each_side("eye_inner", "eye", "eye_outer"),
    *_alternating("ear", "mouth", "shoulder", "elbow", "wrist", "pinky", "index", "thumb"),
    *_alternating("hip", "knee", "ankle", "heel", "foot"),
]
_POSE_CHAINS = (
    "0 1 2 3 7, 0 4 5 6 8, 0 9 10, 0 11 12, 11 13 15 17, 15 19, 15 21, 12 14 16 18, 16 20, 16 22, "
    "11 23 24 12, 23 25 27 29, 27 31, 24 26 28 30, 28 32"
)

LAYOUTS = [
    KnownLayout(
        "Kinect v1",
        ["pelvis", "spine", "neck", "head", *_KINECT_LIMBS],
        f"0 1 2 3, 2 4 5 6 7, 2 8 9 10 11, {_KINECT_LEGS}",
    ),
    KnownLayout(
        "Kinect v2",
        ["pelvis", "spine", "neck", "head", *_KINECT_LIMBS, "chest", *_each_side("hand_tip", "thumb")],
        f"0 1 20 2 3, 20 4 5 6 7 21, 7 22, 20 8 9 10 11 23, 11 24, {_KINECT_LEGS}",
    ),
    KnownLayout(
        "COCO",
        ["nose", *_alternating("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")],
        "3 1 0 2 4, 5 0 6, 9 7 5 6 8 10, 5 11 12 6, 11 13 15, 12 14 16",
    ),
    KnownLayout(
        "OpenPose COCO", _OPENPOSE_ARMS + _OPENPOSE_REST, "16 14 0 15 17, 0 1 2 3 4, 1 5 6 7, 1 8 9 10, 1 11 12 13"
    ),
    KnownLayout("BODY_25", _BODY_25, _BODY_25_CHAINS),
    KnownLayout(
        "BODY_25 with hands",
        _BODY_25 + _HANDS,
        f"{_BODY_25_CHAINS}, 7 25, 4 46, {_hand_chains(25)}, {_hand_chains(46)}",
    ),
    KnownLayout("MediaPipe pose", _POSE, _POSE_CHAINS),
    KnownLayout("MediaPipe hand", _HAND, _hand_chains(0)),
    KnownLayout("MediaPipe hands", _HANDS, f"0 21, {_hand_chains(0)}, {_hand_chains(21)}"),
    KnownLayout(
        "MediaPipe holistic", _POSE + _HANDS, f"{_POSE_CHAINS}, 15 33, 16 54, {_hand_chains(33)}, {_hand_chains(54)}"
    ),
    KnownLayout(
        "Human3.6M",
        [
            "pelvis",
            *_each_side("hip", "knee", "ankle", sides=_RIGHT_FIRST),
            *["spine", "thorax", "neck", "head"],
            *_each_side("shoulder", "elbow", "wrist"),
        ],
        "0 1 2 3, 0 4 5 6, 0 7 8 9 10, 8 11 12 13, 8 14 15 16",
    ),
]


def without_subject(names: Sequence[str]) -> list[str]:
    """P01:HEAD and P01_HEAD are HEAD. A prefix stays where it tells two points of one file apart."""
    short = [name.rpartition(":")[2].strip() for name in names]
    if len(set(short)) < len(set(names)):
        return list(names)
    code = _SUBJECT_CODE.match(short[0]) if short else None
    if code and all(name.startswith(code[0]) for name in short):
        return [name.removeprefix(code[0]) for name in short]
    return short


def joint_keys(names: Sequence[str]) -> list[str]:
    """Without subject, letter case and spacing. `landmark_3` is `3`, and a name that recurs is counted."""
    keys, seen = [], Counter[str]()
    for name in without_subject(names):
        key = column_key(name)
        if numbered := _NUMBERED.fullmatch(key):
            key = str(int(numbered[1]))
        seen[key] += 1
        keys.append(key if seen[key] == 1 else f"{key}#{seen[key]}")
    return keys


def are_numbered(names: Sequence[str]) -> bool:
    """Such names say no more than an array does."""
    return all(key.isdecimal() for key in joint_keys(names))


def misplaced(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """The names that stand at another place among the `known` ones."""
    places = {key: place for place, key in enumerate(joint_keys(known)) if not key.isdecimal()}
    return [names[place] for place, key in enumerate(joint_keys(names)) if places.get(key, place) != place]


def places_by_name(recording: Recording, wanted: Sequence[str], required: Sequence[int]) -> list[int]:
    """Where the recording has each wanted joint, or ABSENT. A few that are not `required` may be absent."""
    found = {key: place for place, key in enumerate(joint_keys(recording.names))}
    places = [found.get(key, ABSENT) for key in joint_keys(wanted)]
    lacking = [joint for joint, place in enumerate(places) if place == ABSENT]
    others = [recording.names[place] for place in sorted(set(recording.joints) - set(places))]
    lacks = f"lacks the joint(s) {listing([wanted[joint] for joint in lacking])}"
    if lacking and others:
        raise ShoalError(f"{lacks}, and has {listing(others)}. Joints are matched by name, so name them alike")
    if not recording.lists_only_seen and (set(lacking) & set(required) or 2 * len(lacking) > len(wanted)):
        raise ShoalError(f"{lacks}. Export it with them, empty if they were not seen")
    return places
