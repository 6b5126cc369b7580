"""Recordings that are a folder with a file for each frame: OpenPose's and Pose2Sim's JSON, or arrays."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shoal.data.folders import natural_order
from shoal.data.skeletons.arrays import stacked
from shoal.data.skeletons.people import SEVERAL_PEOPLE, Pose, one_person
from shoal.data.skeletons.recording import Numbers, Recording
from shoal.files import parse_json
from shoal.limits import FRAMES, RECORDING_BYTES

OPENPOSE_PARTS = ("pose_keypoints_2d", "hand_left_keypoints_2d", "hand_right_keypoints_2d")
LARGEST_FRAME = 200_000  # bytes; a larger file is not opened to see whether it is one frame
_NUMBERED = re.compile(r"(.*?)(\d{1,15})(_keypoints)?\.(json|npy)", re.IGNORECASE)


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
