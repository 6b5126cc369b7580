"""Formats that list several people, and following one of them: a file for each frame, and NTU RGB+D's."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from shoal.data.folders import natural_order
from shoal.data.skeleton.arrays import stacked
from shoal.data.skeleton.recording import Numbers, Recording
from shoal.data.spreadsheets import read_text
from shoal.files import parse_json
from shoal.limits import FRAMES, RECORDING_BYTES

OPENPOSE_PARTS = ("pose_keypoints_2d", "hand_left_keypoints_2d", "hand_right_keypoints_2d")
LARGEST_FRAME = 200_000  # bytes; a larger file is not opened to see whether it is one frame
_NUMBERED = re.compile(r"(.*?)(\d{1,15})(_keypoints)?\.(json|npy)", re.IGNORECASE)
Pose = Numbers  # (joints, 3): x, y and a confidence, which is 0 where the joint was not found
Track = dict[int, Pose]  # by frame

SEVERAL_PEOPLE = "show several people, of whom one is followed"
MOST_PEOPLE = 8  # the largest in a frame
MOST_TRACKS = 32  # those seen last
REACH, REACH_A_FRAME = 0.75, 0.05  # body sizes from where a person was last seen, and more for each frame since
PROMINENT = 0.5  # of the largest and surest person's presence over the whole recording
_TOO_FAR = 1e6


def frame_files(folder: Path) -> list[Path]:
    """In order; none unless the folder is one recording."""
    files = sorted(folder.glob("[!.]*.*"), key=lambda path: natural_order(path.name))
    if openpose := [path for path in files if path.name.endswith("_keypoints.json")]:
        return openpose
    numbered = {path: match for path in files if (match := _NUMBERED.fullmatch(path.name))}
    series = {(match[1], match[4]) for match in numbered.values()}
    return list(numbered) if len(series) == 1 and _is_one_frame(next(iter(numbered))) else []


def read_frame_files(folder: Path) -> Recording:
    files = frame_files(folder)
    FRAMES.check(len(files))
    RECORDING_BYTES.check(sum(path.stat().st_size for path in files))
    frames = [_content(path) for path in files]
    recording = _of_openpose(frames) if isinstance(frames[0], dict) else Recording.of_array(stacked(frames))
    return replace(recording, frame_numbers=_numbers_in_names(files))


def _content(path: Path) -> Any:
    if not path.is_file():
        raise ValueError(f"{path.name} is no file")
    try:
        if path.suffix.lower() == ".json":
            return parse_json(path.read_bytes())
        with path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None


def _is_one_frame(path: Path) -> bool:
    """A class's folder holds numbered files too, but each has many frames."""
    try:
        if path.stat().st_size > LARGEST_FRAME:
            return False
        content = _content(path)
        if isinstance(content, dict):
            return "people" in content
        shape = np.shape(content)
    except Exception:  # the file's own reader names the cause
        return False
    return (len(shape) == 1 and shape[0] > 0) or (len(shape) == 2 and shape[1] in (2, 3, 4))


def _numbers_in_names(files: list[Path]) -> Numbers:
    matches = [_NUMBERED.fullmatch(path.name) for path in files]
    return np.array([float(match[2]) if match else np.nan for match in matches])


def _of_openpose(frames: list[dict[str, Any]]) -> Recording:
    people = [frame["people"] for frame in frames]
    poses = [[pose for pose in map(_pose_of, present) if len(pose)] for present in people]
    filled = {part for present in people for person in present for part in person if person[part]}
    unused = sorted(part for part in filled - set(OPENPOSE_PARTS) if "keypoints" in part)
    several = max(map(len, poses)) > 1
    remarks = [SEVERAL_PEOPLE] if several else []
    values = stacked(one_person(poses))
    return Recording(values, has_confidence=True, units="pixels", unused=unused, remarks=remarks, is_read_anew=several)


def _pose_of(person: dict[str, Any]) -> Pose:
    parts = [np.asarray(person.get(part, []), dtype=np.float64) for part in OPENPOSE_PARTS]
    return np.concatenate(parts).reshape(-1, 3)


def read_ntu(path: Path) -> Recording:
    """Of two bodies, the one that moves most is followed."""
    frames = _frames(read_text(path))
    bodies = defaultdict(list)
    for frame in frames:
        for body, joints in frame.items():
            bodies[body].append(joints)
    followed = max(bodies, key=lambda body: np.std(bodies[body], axis=0).sum() * len(bodies[body]), default="")
    remarks = [SEVERAL_PEOPLE] if len(bodies) > 1 else []
    values = stacked([frame.get(followed) for frame in frames])
    return Recording(values, has_confidence=False, units="m", remarks=remarks)


def _frames(text: str) -> list[dict[str, Numbers]]:
    lines = filter(None, map(str.split, text.splitlines()))
    frames: list[dict[str, Numbers]] = []
    try:
        FRAMES.check(count := int(next(lines)[0]))
        for _ in range(count):
            frames.append({})
            for _ in range(int(next(lines)[0])):
                body = next(lines)[0]
                frames[-1][body] = np.array([next(lines)[:3] for _ in range(int(next(lines)[0]))], dtype=np.float64)
    except StopIteration:
        raise ValueError("it ends too soon") from None
    return frames


def one_person(frames: Sequence[Sequence[Pose]]) -> list[Pose | None]:
    """Of those who are large and sure for much of the recording, the one who moves most."""
    if max(map(len, frames)) <= 1:
        return [people[0] if people else None for people in frames]
    tracks = _tracks(frames)
    presences = [sum(map(_presence, track.values())) for track in tracks]
    least = PROMINENT * max(presences, default=0)
    prominent = [track for track, presence in zip(tracks, presences, strict=True) if presence >= least]
    followed = max(prominent, key=_movement, default={})
    return [followed.get(frame) for frame in range(len(frames))]


def _tracks(frames: Sequence[Sequence[Pose]]) -> list[Track]:
    tracks: list[Track] = []
    recent: list[Track] = []
    for frame, everyone in enumerate(frames):
        people = sorted(filter(_presence, everyone), key=_presence, reverse=True)[:MOST_PEOPLE]
        costs = np.array([[_cost(track, frame, pose) for track in recent] for pose in people])
        costs = costs.reshape(len(people), len(recent))
        pairs = {int(person): int(track) for person, track in zip(*linear_sum_assignment(costs), strict=True)}
        for person, pose in enumerate(people):
            if person in pairs and costs[person, pairs[person]] < _TOO_FAR:
                recent[pairs[person]][frame] = pose
            else:
                tracks.append({frame: pose})
                recent.append(tracks[-1])
        recent = sorted(recent, key=_last_frame)[-MOST_TRACKS:]
    return tracks


def _last_frame(track: Track) -> int:
    return next(reversed(track))


def _cost(track: Track, frame: int, pose: Pose) -> float:
    """How far the joints would have moved. Each that only one of the two shows counts as a long way."""
    last = _last_frame(track)
    before = track[last]
    both, either = (before[:, 2] > 0) & (pose[:, 2] > 0), (before[:, 2] > 0) | (pose[:, 2] > 0)
    if not both.any():
        return _TOO_FAR
    size = max(_size(before), _size(pose))
    distance = float(np.linalg.norm(before[both, :2] - pose[both, :2], axis=1).mean())
    if not distance < size * (REACH + REACH_A_FRAME * (frame - last)):
        return _TOO_FAR
    return distance + size * REACH * float(1 - both.sum() / either.sum())


def _size(pose: Pose) -> float:
    return float(np.linalg.norm(np.ptp(pose[pose[:, 2] > 0, :2], axis=0)))


def _presence(pose: Pose) -> float:
    seen = pose[pose[:, 2] > 0]
    return float(np.nan_to_num(seen[:, 2].sum() * seen[:, :2].std(axis=0).sum())) if len(seen) else 0.0


def _movement(track: Track) -> float:
    poses = np.array(list(track.values()))
    seen = np.ma.masked_array(poses[..., :2], np.broadcast_to(poses[..., 2:] <= 0, poses[..., :2].shape))
    return float(seen.std(axis=0).mean())
