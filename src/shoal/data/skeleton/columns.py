"""Recordings in delimited text with a row of column names, or with none: wide, long, DeepLabCut and Kinect."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shoal.data.folders import natural_order
from shoal.data.skeleton.cells import (
    BLANKS,
    NUMBER,
    RATE_NAMES,
    Cells,
    numbers_if_any,
    numbers_of,
    rate_of,
    seconds_of,
)
from shoal.data.skeleton.rates import SECONDS_IN, in_seconds
from shoal.data.skeleton.recording import Numbers, Recording, check_size
from shoal.data.skeleton.sensors import NO_SKELETON, not_joints
from shoal.data.spreadsheets import column_key, read_cells

CONFIDENCES = ("visibility", "likelihood", "confidence", "score", "conf", "vis", "p", "c", "v")
FRAME_COLUMNS = ("frame", "frame#", "frame_id", "frame_index", "frame_idx", "frame_number", "frame_num", "frame_no")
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
_COORDINATE = re.compile(rf"(.*?)[_.:]?(x|y|z|{'|'.join(CONFIDENCES)})_?(\d*)")
_UNITS = "|".join(SECONDS_IN)
_TIME = re.compile(rf"(?:(?:frame_|elapsed_)?time(?:_?stamp)?s?|t|elapsed)(?:_?({_UNITS}))?|({_UNITS})")
_WITH_UNIT = re.compile(r"(.+?)_?[(\[]([^()\[\]]*)[)\]]")


@dataclass(frozen=True)
class _Table:
    header: Sequence[str]  # column keys
    units: Sequence[str]
    rows: Cells

    def first(self, names: Sequence[str]) -> list[int]:
        """The place of the first of these columns that there is, or none."""
        return [self.header.index(name) for name in names if name in self.header][:1]

    def times(self) -> tuple[list[int], Numbers | None]:
        """The place of the column of times, or none, and each row's seconds."""
        for place, name in enumerate(self.header):
            if match := _TIME.fullmatch(name):
                seconds = seconds_of(self.rows[:, place], match[1] or match[2] or self.units[place])
                if seconds is not None:
                    return [place], seconds
        return [], None

    def described(self, recording: Recording, used: Sequence[int]) -> Recording:
        """With the rate of a column such as fps, and the names of the columns that are left."""
        places = self.first(RATE_NAMES)
        rates = {rate_of(cell) for cell in self.rows[:, places].ravel()} - {None}
        rate = rates.pop() if len(rates) == 1 else None  # one that varies is the speed of the tracker
        taken = {*used, *places} if rate else set(used)
        unused = [name for place, name in enumerate(self.header) if name and place not in taken]
        return replace(recording, rate=rate, unused=unused)


def read_columns(path: Path) -> Recording:
    cells = read_cells(path, expected=("bodyparts",))
    cells = cells[(cells != "").any(axis=1)]
    count = next((number for number, row in enumerate(cells) if _is_data(row)), None)
    if count is None:
        raise ValueError("it has no rows of numbers")
    heads, rows = [[column_key(cell) for cell in row] for row in cells[:count]], cells[count:]
    heads = [head for head in heads if not BLANKS.issuperset(head)]
    rows = rows[[not _is_remark(row) for row in rows]]
    if not heads:
        return _without_header(numbers_of(rows[:, (rows != "").any(axis=0)]))
    table = _table(heads, rows)
    if all(name.isdecimal() for name in table.header if name):  # an array that pandas saved
        return _without_header(numbers_of(rows[:, [bool(name) for name in table.header]]))
    if {"x", "y"} <= set(table.header) and table.first(JOINT_COLUMNS):
        return _long(table)
    return _wide(table)


def _table(heads: list[list[str]], rows: Cells) -> _Table:
    """A unit stands in brackets after its column's name, or in a row below."""
    if heads[0][0] == "bodyparts" and len(heads) > 1:  # DeepLabCut
        names = [f"{part}_{axis}" for part, axis in zip(*heads[:2], strict=True)]
        return _Table(["frame", *names[1:]], [""] * len(names), rows)
    header = max(reversed(heads), key=_count_coordinates)
    below = [""] * len(header) if header is heads[-1] else heads[-1]
    pairs = [_name_and_unit(name, unit) for name, unit in zip(header, below, strict=True)]
    return _Table([name for name, _ in pairs], [unit for _, unit in pairs], rows)


def _name_and_unit(name: str, below: str = "") -> tuple[str, str]:
    match = _WITH_UNIT.fullmatch(name)
    return (match[1], match[2]) if match else (name, below.strip("()[]"))


def _count_coordinates(head: Sequence[str]) -> int:
    return sum(bool(_COORDINATE.fullmatch(_name_and_unit(name)[0])) for name in head)


def _wide(table: _Table) -> Recording:
    """A row a frame, with columns such as nose_x or x12."""
    points = _points(table.header)
    names, units = list(points), [table.units[found["x"]] for found in points.values()]
    others = not_joints(names, units)
    joints = [found for name, found in points.items() if name not in others] or list(points.values())
    axes = [axis for axis in ("x", "y", "z", "confidence") if all(axis in found for found in joints)]
    points = {name: found for name, found in points.items() if found.keys() >= set(axes)}
    chosen = np.array([[found[axis] for axis in axes] for found in points.values()])
    counters, (clocks, seconds) = table.first(FRAME_COLUMNS), table.times()
    recording = Recording(
        numbers_of(table.rows[:, chosen]),
        list(points),
        "confidence" in axes,
        units=table.units[joints[0]["x"]],
        frame_numbers=numbers_if_any(table.rows[:, counters[0]]) if counters else None,
        seconds=seconds,
        not_joints=[name for name in others if name in points],
    )
    return table.described(recording, [*chosen.ravel(), *counters, *clocks])


def _points(header: Sequence[str]) -> dict[str, dict[str, int]]:
    """The place of each point's columns, by axis."""
    columns: dict[str, dict[str, int]] = {}
    for place, name in enumerate(header):
        if match := _COORDINATE.fullmatch(name):
            axis = "confidence" if match[2] in CONFIDENCES else match[2]
            point = columns.setdefault(match[1] + match[3], {})
            if point.setdefault(axis, place) != place and axis != "confidence":
                raise ValueError(f"two columns are named {name!r}; keep one person or animal a file")
    points = {name or "x, y": axes for name, axes in columns.items() if "x" in axes and "y" in axes}
    if not points:
        raise ValueError(f"no columns are named like nose_x and nose_y. {NO_SKELETON}")
    return points


def _long(table: _Table) -> Recording:
    """A row for each joint in each frame."""
    clocks, seconds = table.times()
    counters = table.first([*FRAME_COLUMNS, "time", "timestamp"]) or clocks
    if not counters:
        raise ValueError("it has a row for each joint, but no column named frame")
    is_clock = seconds is not None and ":" in table.rows[0, counters[0]]
    frames = _frames(seconds if is_clock and seconds is not None else numbers_of(table.rows[:, counters[0]]))
    labels = table.first(["type"]) + table.first(JOINT_COLUMNS)
    joints, names = _joints(table.rows[:, labels])
    if len(np.unique(frames * len(names) + joints)) < len(frames):
        raise ValueError("a joint occurs twice in one frame; keep one person a file")
    channels = table.first("x") + table.first("y") + table.first("z") + table.first(CONFIDENCES)
    check_size(int(frames.max()) + 1, len(names))
    values, times = np.full((frames.max() + 1, len(names), len(channels)), np.nan), np.full(frames.max() + 1, np.nan)
    values[frames, joints] = numbers_of(table.rows[:, channels])
    times[frames] = np.nan if seconds is None else seconds
    units = table.units[channels[0]]
    recording = Recording(
        values,
        names,
        bool(table.first(CONFIDENCES)),
        units=units,
        seconds=times,
        not_joints=not_joints(names, [units] * len(names)),
        lists_only_seen=True,
    )
    return table.described(recording, [*counters, *clocks, *labels, *channels])


def _joints(labels: Cells) -> tuple[NDArray[np.intp], list[str]]:
    """Each row's joint, and the joints' names: by number, or else as they first occur."""
    codes, spellings = pd.factorize(pd.Series(["_".join(row) for row in labels]))
    keys = [column_key(spelling) for spelling in spellings]
    names = list(dict.fromkeys(keys))
    if all(name.isdecimal() for name in names):
        names.sort(key=natural_order)
    places = {name: place for place, name in enumerate(names)}
    return np.array([places[key] for key in keys])[codes], names


def _frames(times: Numbers) -> NDArray[np.intp]:
    """Each row's frame, from 0. Where frames are counted, those with nobody in them leave gaps."""
    distinct, frames = np.unique(times, return_inverse=True)
    counted = (times % 1 == 0).all() and np.ptp(times) < 10 * len(distinct)
    return (times - times.min()).astype(np.intp) if counted else frames


def _without_header(numbers: Numbers) -> Recording:
    """Kinect rows of a time and then (index, x, y, z) for each joint; or bare coordinates."""
    indices = np.median(numbers[:, 1::4], axis=0)
    if len(indices) < 2 or not np.array_equal(indices, range(len(indices))):
        return Recording.of_array(numbers)
    if numbers.shape[1] % 4 != 1:
        raise ValueError("it has Kinect's joint numbers, but not an x, y and z after each")
    values = numbers[:, 1:].reshape(len(numbers), -1, 4)[..., 1:]
    return Recording(values, has_confidence=False, seconds=in_seconds(numbers[:, 0], ""))


def _is_data(row: Cells) -> bool:
    filled = [cell for cell in row if cell.lower() not in BLANKS]
    numeric = [cell for cell in filled if NUMBER.fullmatch(cell)]
    return len(numeric) >= max(1, len(filled) / 2) and filled != [str(number) for number in range(max(len(filled), 4))]


def _is_remark(row: Cells) -> bool:
    return not any(map(NUMBER.fullmatch, row)) and not all(cell.lower() in BLANKS for cell in row)
