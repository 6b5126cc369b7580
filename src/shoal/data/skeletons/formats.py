"""Reads a recording in any of the supported formats."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from shoal.data.labelled import natural_order
from shoal.data.skeletons.columns import read_columns
from shoal.data.skeletons.recording import Recording
from shoal.errors import BadFile

OPENPOSE_PARTS = ("pose_keypoints_2d", "hand_left_keypoints_2d", "hand_right_keypoints_2d")
LIKELY_KEYS = ("skeletons", "skeleton", "keypoints", "joints", "positions", "landmarks", "poses", "pose", "data", "x")


def is_recording(path: Path) -> bool:
    if path.is_dir():
        return any(path.glob("*_keypoints.json"))
    return path.suffix.lower() in _READERS and path.name.lower() != "labels.csv"


def read_recording(path: Path, name: str) -> Recording:
    if not path.exists():
        raise BadFile(f"{name}: no such file")
    if not is_recording(path):
        raise BadFile(f"{name}: not an OpenPose folder, nor one of {', '.join(_READERS)}")
    try:
        return _read_openpose(path) if path.is_dir() else _READERS[path.suffix.lower()](path)
    except Exception as error:  # each parser has error classes of its own
        raise BadFile(f"{name}: can't be read as joints over time ({error})") from None


def _read_numpy(path: Path) -> Recording:
    with path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        return Recording.of_array(loaded if isinstance(loaded, np.ndarray) else _the_array(dict(loaded)))


def _read_json(path: Path) -> Recording:
    content = json.loads(path.read_bytes())
    array = _the_array(content) if isinstance(content, dict) else content
    shape = next((np.shape(frame) for frame in array if frame), ())
    return Recording.of_array([frame or np.full(shape, np.nan) for frame in array])  # null or []: nobody was seen


def _the_array(named: dict[str, Any]) -> Any:
    def is_nested(value: Any) -> bool:
        return (
            np.ndim(value) > 1
            if isinstance(value, np.ndarray)
            else isinstance(value, list) and list in map(type, value)
        )

    arrays = {key: value for key, value in named.items() if is_nested(value)}
    likely = list(arrays) if len(arrays) == 1 else [key for key in arrays if key.lower() in LIKELY_KEYS]
    if len(likely) != 1:
        raise ValueError(f"can't tell which of {list(named)} holds the joints; name it 'keypoints'")
    return arrays[likely[0]]


def _read_openpose(folder: Path) -> Recording:
    """A JSON file a frame. Of several people, the one who is largest and surest is followed."""
    files = sorted(
        (path for path in folder.glob("*_keypoints.json") if path.name[0] != "."), key=lambda p: natural_order(p.name)
    )
    frames = []
    for path in files:
        people = json.loads(path.read_bytes())["people"]
        frames.append(
            [np.concatenate([person.get(part, []) for part in OPENPOSE_PARTS]).reshape(-1, 3) for person in people]
        )

    def presence(joints: Any) -> float:
        seen = joints[joints[:, 2] > 0]
        return float(seen[:, 2].sum() * seen[:, :2].std(axis=0).sum()) if len(seen) else 0.0

    return Recording(_stacked([max(people, key=presence, default=None) for people in frames]), has_confidence=True)


def _read_ntu(path: Path) -> Recording:
    """Of two bodies, the one that moves most is followed."""
    lines = filter(None, map(str.split, path.read_text().splitlines()))
    frames: list[dict[str, Any]] = []
    try:
        for _ in range(int(next(lines)[0])):
            frames.append({})
            for _ in range(int(next(lines)[0])):
                body = next(lines)[0]
                frames[-1][body] = np.array([next(lines)[:3] for _ in range(int(next(lines)[0]))], dtype=np.float64)
    except StopIteration:
        raise ValueError("it ends too soon") from None

    def movement(body: str) -> float:
        seen = [frame[body] for frame in frames if body in frame]
        return float(np.std(seen, axis=0).sum() * len(seen))

    followed = max(dict.fromkeys(body for frame in frames for body in frame), key=movement, default="")
    return Recording(_stacked([frame.get(followed) for frame in frames]), has_confidence=False)


def _read_c3d(path: Path) -> Recording:
    import c3d

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about analog channels, which go unused
        reader = c3d.Reader(file)
        points = np.array([frame[1] for frame in reader.read_frames()], dtype=np.float64)
        names = [str(label).strip() for label in reader.point_labels][: points.shape[1]]
    positions = np.where(points[..., 3:4] < 0, np.nan, points[..., :3])  # a negative residual marks a gap
    return Recording(positions, names if len(set(names)) == points.shape[1] else (), False, float(reader.point_rate))


def _stacked(frames: list[Any]) -> Any:
    shape = next((frame.shape for frame in frames if frame is not None), None)
    if shape is None:
        raise ValueError("nobody is in any frame")
    return np.array([np.full(shape, np.nan) if frame is None else frame for frame in frames])


_READERS = {
    ".npy": _read_numpy,
    ".npz": _read_numpy,
    ".json": _read_json,
    ".csv": read_columns,
    ".tsv": read_columns,
    ".trc": read_columns,
    ".skeleton": _read_ntu,
    ".c3d": _read_c3d,
}
