"""Reads a recording in any of the supported formats."""

import warnings
from collections import defaultdict
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from shoal.data.folders import natural_order
from shoal.data.skeletons.columns import read_columns
from shoal.data.skeletons.recording import Recording, check_size
from shoal.errors import BadFile, ShoalError
from shoal.files import parse_json
from shoal.limits import FRAMES, POSITIONS, RECORDING_BYTES

OPENPOSE_PARTS = ("pose_keypoints_2d", "hand_left_keypoints_2d", "hand_right_keypoints_2d")
LIKELY_KEYS = ("skeletons", "skeleton", "keypoints", "joints", "positions", "landmarks", "poses", "pose", "data", "x")


def is_recording(path: Path) -> bool:
    if path.is_dir():
        return any(path.glob("*_keypoints.json"))
    return path.suffix.lower() in _READERS and path.name.lower() != "labels.csv"


def read_recording(path: Path, name: str) -> Recording:
    if not (path.is_file() or path.is_dir()):
        raise BadFile(f"{name}: no such file")
    if not is_recording(path):
        raise BadFile(f"{name}: not an OpenPose folder, nor one of {', '.join(_READERS)}")
    try:
        if path.is_dir():
            return _read_openpose(path)
        RECORDING_BYTES.check(path.stat().st_size)
        return _READERS[path.suffix.lower()](path)
    except ShoalError as error:
        raise BadFile(f"{name}: {str(error).replace(str(path), 'it')}") from None
    except Exception as error:  # each parser has error classes of its own
        raise BadFile(f"{name}: can't be read as joints over time ({error})") from None


def _read_numpy(path: Path) -> Recording:
    with path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return Recording.of_array(loaded)
        RECORDING_BYTES.check(sum(member.file_size for member in loaded.zip.infolist()), "unpacked, it")
        return Recording.of_array(_the_array(dict(loaded)))


def _read_json(path: Path) -> Recording:
    content = parse_json(path.read_bytes())
    array = _the_array(content) if isinstance(content, dict) else content
    shape = next((np.shape(frame) for frame in array if frame), ())
    FRAMES.check(len(array))
    POSITIONS.check(len(array) * prod(shape) // 4)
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
    FRAMES.check(len(files))
    RECORDING_BYTES.check(sum(path.stat().st_size for path in files))
    frames = []
    for path in files:
        people = parse_json(path.read_bytes())["people"]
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
        FRAMES.check(count := int(next(lines)[0]))
        for _ in range(count):
            frames.append({})
            for _ in range(int(next(lines)[0])):
                body = next(lines)[0]
                frames[-1][body] = np.array([next(lines)[:3] for _ in range(int(next(lines)[0]))], dtype=np.float64)
    except StopIteration:
        raise ValueError("it ends too soon") from None

    bodies = defaultdict(list)
    for frame in frames:
        for body, joints in frame.items():
            bodies[body].append(joints)
    followed = max(bodies, key=lambda body: np.std(bodies[body], axis=0).sum() * len(bodies[body]), default="")
    return Recording(_stacked([frame.get(followed) for frame in frames]), has_confidence=False)


def _read_c3d(path: Path) -> Recording:
    import c3d

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about analog channels, which go unused
        reader = c3d.Reader(file)
        check_size(reader.frame_count, reader.point_used)
        points = np.array([frame[1] for frame in islice(reader.read_frames(), FRAMES.most)], dtype=np.float64)
        names = [str(label).strip() for label in reader.point_labels][: points.shape[1]]
    positions = np.where(points[..., 3:4] < 0, np.nan, points[..., :3])  # a negative residual marks a gap
    return Recording(positions, names if len(set(names)) == points.shape[1] else (), False, float(reader.point_rate))


def _stacked(frames: list[Any]) -> Any:
    shape = next((frame.shape for frame in frames if frame is not None), None)
    if shape is None:
        raise ValueError("nobody is in any frame")
    check_size(len(frames), shape[0])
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
