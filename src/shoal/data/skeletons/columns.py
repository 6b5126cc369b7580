"""Recordings in delimited text: wide, long, DeepLabCut, Kinect and TRC."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shoal.data.folders import natural_order
from shoal.data.skeletons.recording import Recording, check_size
from shoal.data.tables import column_key, read_cells
from shoal.data.tabular.cells import NO_NUMBER

CONFIDENCES = ("visibility", "likelihood", "confidence", "score", "conf", "vis", "p", "c", "v")
FRAME_COLUMNS = ("frame", "frame#", "frame_id", "frame_index", "frame_number", "time", "timestamp")
JOINT_COLUMNS = (
    "landmarkid",
    "landmark_id",
    "landmark_index",
    "landmark",
    "joint",
    "joint_id",
    "keypoint",
    "bodypart",
    "id",
)
_COLUMN = re.compile(rf"(.*?)[_.:]?(x|y|z|{'|'.join(CONFIDENCES)})_?(\d*)")
_BLANKS = frozenset(NO_NUMBER)
_NUMBER = re.compile(r"[-+\u2212]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)

Cells = NDArray[Any]


def read_columns(path: Path) -> Recording:
    cells = read_cells(path, expected=("frame#", "bodyparts"))
    cells = cells[(cells != "").any(axis=1)]
    count = next((n for n, row in enumerate(cells) if _is_data(row)), None)
    if count is None:
        raise ValueError("it has no rows of numbers")
    heads, rows = [[column_key(cell) for cell in row] for row in cells[:count]], cells[count:]
    heads = [head for head in heads if not _BLANKS.issuperset(head)]
    rows = rows[[not _is_remark(row) for row in rows]]
    if not heads:
        return _without_header(_numbers(rows[:, (rows != "").any(axis=0)]))
    if heads[0][0] == "frame#":  # TRC: a marker's name stands over its x, y and z
        names = [
            f"{heads[0][2 + k // 3 * 3]}_{'xyz'[k % 3]}" if heads[0][2 + k // 3 * 3] else ""
            for k in range(len(heads[0]) - 2)
        ]
        step = np.median(np.diff(_numbers(rows[:, 1]))) if len(rows) > 1 else 0
        return _wide(names, rows[:, 2:], 1 / step if step > 0 else None)
    if heads[0][0] == "bodyparts" and len(heads) > 1:  # DeepLabCut
        return _wide([f"{part}_{axis}" for part, axis in zip(*heads[:2], strict=True)], rows)
    header = max(reversed(heads), key=lambda head: sum(bool(_COLUMN.fullmatch(name)) for name in head))  # not the units
    if {"x", "y"} <= set(header) and set(JOINT_COLUMNS) & set(header):
        return _long(header, rows)
    return _wide(header, rows)


def _wide(header: Sequence[str], rows: Cells, rate: float | None = None) -> Recording:
    """A row a frame, with columns such as nose_x or x12."""
    columns: dict[str, dict[str, int]] = {}
    for index, name in enumerate(header):
        if match := _COLUMN.fullmatch(name):
            axis = "confidence" if match[2] in CONFIDENCES else match[2]
            joint = columns.setdefault(match[1] + match[3], {})
            if joint.setdefault(axis, index) != index and axis != "confidence":
                raise ValueError(f"two columns are named {name!r}; keep one person or animal a file")
    joints = {name: axes for name, axes in columns.items() if "x" in axes and "y" in axes}
    if not joints:
        if all(name.isdecimal() for name in header if name):  # an array that pandas saved
            return _without_header(_numbers(rows[:, [bool(name) for name in header]]))
        raise ValueError("no columns are named like nose_x and nose_y")
    axes = [axis for axis in ("x", "y", "z", "confidence") if all(axis in found for found in joints.values())]
    chosen = np.array([[found[axis] for axis in axes] for found in joints.values()])
    return Recording(_numbers(rows[:, chosen]), list(joints), "confidence" in axes, rate)


def _long(header: Sequence[str], rows: Cells) -> Recording:
    """A row for each joint in each frame."""

    def first(names: Sequence[str]) -> list[int]:
        return [header.index(name) for name in names if name in header][:1]

    if not first(FRAME_COLUMNS):
        raise ValueError("it has a row for each joint, but no column named frame")
    times = _numbers(rows[:, first(FRAME_COLUMNS)[0]])
    counted = (times % 1 == 0).all() and np.ptp(times) < 10 * len(np.unique(times))  # frames with nobody leave gaps
    frames = (times - times.min()).astype(int) if counted else np.unique(times, return_inverse=True)[1]
    joints, names = pd.factorize(pd.Series(["_".join(row) for row in rows[:, first(["type"]) + first(JOINT_COLUMNS)]]))
    if len(np.unique(frames * len(names) + joints)) < len(rows):
        raise ValueError("a joint occurs twice in one frame; keep one person a file")
    channels = first("x") + first("y") + first("z") + first(CONFIDENCES)
    check_size(frames.max() + 1, len(names))
    values = np.full((frames.max() + 1, len(names), len(channels)), np.nan)
    values[frames, joints] = _numbers(rows[:, channels])
    numbered = all(name.isdecimal() for name in names)
    order = sorted(range(len(names)), key=lambda joint: natural_order(names[joint]) if numbered else [])
    return Recording(values[:, order], [column_key(names[joint]) for joint in order], bool(first(CONFIDENCES)))


def _without_header(numbers: NDArray[np.float64]) -> Recording:
    """Kinect rows of a time and then (index, x, y, z) for each joint; or bare coordinates."""
    indices = np.median(numbers[:, 1::4], axis=0)
    if len(indices) > 1 and np.array_equal(indices, range(len(indices))):
        if numbers.shape[1] % 4 != 1:
            raise ValueError("it has Kinect's joint numbers, but not an x, y and z after each")
        return Recording(numbers[:, 1:].reshape(len(numbers), -1, 4)[..., 1:], has_confidence=False)
    is_counter = len(numbers) > 2 and (np.diff(numbers[:, 0]) == 1).all()
    return Recording.of_array(numbers[:, int(is_counter) :])


def _is_data(row: Cells) -> bool:
    filled = [cell for cell in row if cell.lower() not in _BLANKS]
    numeric = [cell for cell in filled if _NUMBER.fullmatch(cell)]
    return len(numeric) >= max(1, len(filled) / 2) and filled != [str(number) for number in range(max(len(filled), 4))]


def _is_remark(row: Cells) -> bool:
    return not any(map(_NUMBER.fullmatch, row)) and not all(cell.lower() in _BLANKS for cell in row)


def _numbers(cells: Cells) -> NDArray[np.float64]:
    flat = [
        np.nan if cell.lower() in _BLANKS else float(cell.replace(",", ".").replace("\u2212", "-"))
        for cell in cells.ravel()
    ]
    return np.array(flat, dtype=np.float64).reshape(cells.shape)
