"""Recordings that are saved as arrays: NumPy's files, and JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from shoal.data.skeleton.cells import RATE_NAMES, rate_of
from shoal.data.skeleton.rates import in_seconds
from shoal.data.skeleton.recording import Recording
from shoal.data.skeleton.sensors import not_joints
from shoal.data.spreadsheets import column_key
from shoal.files import parse_json
from shoal.limits import FRAMES, POSITIONS, RECORDING_BYTES

LIKELY_KEYS = ("skeletons", "skeleton", "keypoints", "joints", "positions", "landmarks", "poses", "pose", "data", "x")
NAME_KEYS = ("joint_names", "keypoint_names", "marker_names", "landmark_names", "bodyparts", "names")
TIME_KEYS = ("time", "times", "timestamps")


def read_numpy(path: Path) -> Recording:
    with path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return Recording.of_array(loaded)
        RECORDING_BYTES.check(sum(member.file_size for member in loaded.zip.infolist()), "unpacked, it")
        named = dict(loaded)
    key = _key_of_joints(named)
    return _described(Recording.of_array(named.pop(key)), named)


def read_json(path: Path) -> Recording:
    content = parse_json(path.read_bytes())
    if not isinstance(content, dict):
        return Recording.of_array(stacked(content))
    key = _key_of_joints(content)
    return _described(Recording.of_array(stacked(content.pop(key))), content)


def stacked(frames: Sequence[Any]) -> Any:
    """A frame that is None or empty is one in which nobody was seen."""
    seen = [frame is not None and len(frame) > 0 for frame in frames]
    if not any(seen):
        raise ValueError("nobody is in any frame")
    shape = np.shape(frames[seen.index(True)])
    FRAMES.check(len(frames))
    POSITIONS.check(len(frames) * prod(shape) // 4)
    nobody = np.full(shape, np.nan)
    return np.array([frame if shown else nobody for frame, shown in zip(frames, seen, strict=True)], dtype=np.float64)


def _key_of_joints(named: Mapping[str, Any]) -> str:
    arrays = [key for key, value in named.items() if _is_nested(value)]
    likely = arrays if len(arrays) == 1 else [key for key in arrays if key.lower() in LIKELY_KEYS]
    if len(likely) != 1:
        raise ValueError(f"can't tell which of {list(named)} holds the joints; name it 'keypoints'")
    return likely[0]


def _is_nested(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 1
    return isinstance(value, list) and list in map(type, value)


def _described(recording: Recording, entries: Mapping[str, Any]) -> Recording:
    """With the rate, times, names and units that are saved beside the array."""
    unused = []
    for name, value in entries.items():
        key = column_key(name)
        if key in RATE_NAMES and np.size(value) == 1:
            recording = replace(recording, rate=rate_of(str(np.ravel(value)[0])))
        elif key in TIME_KEYS and _is_list_of(value, "iuf") and len(value) == len(recording.values):
            recording = replace(recording, seconds=in_seconds(np.asarray(value, dtype=np.float64), ""))
        elif key in (*NAME_KEYS, "joints") and _is_list_of(value, "US"):
            names = np.asarray(value).astype(str).tolist()
            recording = replace(recording, names=names, not_joints=not_joints(names))
        elif key in ("unit", "units") and np.ndim(value) == 0:
            recording = replace(recording, units=str(value))
        else:
            unused.append(name)
    return replace(recording, unused=unused)


def _is_list_of(value: Any, kinds: str) -> bool:
    return not _is_nested(value) and np.ndim(value) == 1 and np.asarray(value).dtype.kind in kinds
