"""The text that motion capture programs export, with settings above the numbers: TRC, Vicon's and Qualisys's."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from shoal.data.skeleton.cells import NUMBER, numbers_of, rate_of
from shoal.data.skeleton.recording import Numbers, Recording, check_size
from shoal.data.skeleton.sensors import NO_SKELETON, not_joints
from shoal.data.spreadsheets import column_key
from shoal.errors import ShoalError

Row = list[str]


def read_marker_text(text: str) -> Recording | None:
    """None if it is none of these formats. Each has a keyword, and the character after it is the separator.

    Their rows differ in length, so no table reader takes them.
    """
    for keyword, read in _FORMATS.items():
        if found := re.search(keyword, text[:100_000], re.IGNORECASE | re.MULTILINE):
            lines = csv.reader(io.StringIO(text, newline=None), delimiter=found[1], skipinitialspace=True)
            rows = ([cell.strip() for cell in line] for line in lines)
            return read([row for row in rows if any(row)])
    return None


def _trc(rows: list[Row]) -> Recording:
    header, keys = _row_of("frame#", rows), _row_of("datarate", rows)
    if header is None:
        raise ValueError("its row of names does not start with Frame#")
    settings = {} if keys is None else dict(zip(map(column_key, rows[keys]), rows[keys + 1], strict=False))
    names, data = _spread_names(rows[header][2:]), _data(rows[header:])
    recording = _markers(data, names, 2, settings.get("numframes", ""))
    counters = _block(data, 2)
    step = np.median(np.diff(counters[:, 1])) if len(data) > 1 else 0
    return replace(
        recording,
        rate=rate_of(settings.get("datarate", "")),
        units=settings.get("units", ""),
        frame_numbers=counters[:, 0],
        seconds=counters[:, 1],
        former_rate=float(1 / step) if step > 0 else None,
    )


def _vicon(rows: list[Row]) -> Recording:
    """Each section is a title, a rate, the names, X Y Z, the units, and then the numbers."""
    starts = [number for number, row in enumerate(rows) if column_key(row[0]) == "frame"]
    titles = [rows[start - 3][0] if start >= 3 else "Trajectories" for start in starts]
    if "trajectories" not in map(column_key, titles):
        raise ShoalError(f"it holds {', '.join(titles)}, and no Trajectories. {NO_SKELETON}")
    start = starts[list(map(column_key, titles)).index("trajectories")]
    axes, names = rows[start][2:], rows[start - 1][2:]
    if start == 0 or [axis.upper() for axis in axes if axis] != ["X", "Y", "Z"] * sum(map(bool, names)):
        raise ShoalError("its Trajectories are not a name above X, Y and Z for each marker. Export only positions")
    data = _data(list(takewhile(lambda row: column_key(row[0]) != "frame", rows[start + 1 :])))
    data = list(takewhile(lambda row: NUMBER.fullmatch(row[0]) and any(row[1:]), data))  # not the next one's rate
    return replace(
        _markers(data, _spread_names(names), 2, ""),
        rate=rate_of(rows[start - 2][0]) if start >= 2 else None,
        units="" if rows[start + 1][0] else rows[start + 1][2],
        frame_numbers=_block(data, 1)[:, 0],
        unused=[title for title in titles if column_key(title) != "trajectories"],
    )


def _qualisys(rows: list[Row]) -> Recording:
    """Columns of the frame and the time, and a row of column names, are there only if they were asked for."""
    settings = {column_key(row[0]): row[1:] for row in rows if len(row) > 1 and not NUMBER.fullmatch(row[0])}
    if "marker_names" not in settings or settings.get("data_included", ["3D"])[0].upper() != "3D":
        raise ShoalError(f"it is a Qualisys export without 3D markers. {NO_SKELETON}")
    names, data = list(filter(None, settings["marker_names"])), _data(rows)
    width = max(max(place for place, cell in enumerate(row) if cell) for row in data) + 1
    leading = 2 if "frame" in settings else max(0, width - 3 * len(names))
    if leading not in (0, 2) or width > leading + 3 * len(names):
        raise ShoalError(f"it names {len(names)} markers, and its rows have {width} cells. Export only positions")
    counters = _block(data, 2) if leading else np.full((len(data), 2), np.nan)
    return replace(
        _markers(data, names, leading, settings["no_of_frames"][0]),
        rate=rate_of(settings.get("frequency", [""])[0]),
        units="mm",
        frame_numbers=counters[:, 0],
        seconds=counters[:, 1],
    )


def _row_of(key: str, rows: Sequence[Row]) -> int | None:
    return next((number for number, row in enumerate(rows) if column_key(row[0]) == key), None)


def _spread_names(cells: Row) -> list[str]:
    """A name stands over its marker's x. Some programs leave out the empty cells over y and z."""
    places = [place for place, cell in enumerate(cells) if cell]
    if any(place % 3 for place in places):
        return [cells[place] for place in places]
    return [cells[place] or f"*{place // 3}" for place in range(0, max(places, default=-1) + 1, 3)]


def _data(rows: Sequence[Row]) -> list[Row]:
    data = [row for row in rows if NUMBER.fullmatch(row[0]) or (not row[0] and any(map(NUMBER.fullmatch, row)))]
    if not data:
        raise ValueError("it has no rows of numbers")
    return data


def _block(data: Sequence[Row], width: int) -> Numbers:
    """A row may end early where its last markers were not seen, or run on with some that have no name."""
    return numbers_of(np.array([(row + [""] * width)[:width] for row in data], dtype=object))


def _markers(data: Sequence[Row], names: Sequence[str], leading: int, declared_frames: str) -> Recording:
    check_size(len(data), len(names))
    width = leading + 3 * len(names)
    is_short = declared_frames.isdecimal() and int(declared_frames) > len(data)
    if is_short and len(data[-1]) < width:
        raise ShoalError(f"it is cut off in frame {len(data)} of {declared_frames}. Export or copy it again")
    return Recording(
        _block(data, width)[:, leading:].reshape(len(data), len(names), 3),
        names,
        has_confidence=False,
        not_joints=not_joints(names),
        unused=["markers without a name"] if any(any(row[width:]) for row in data) else [],
        remarks=["have fewer frames than their header says"] if is_short else [],
    )


_FORMATS: dict[str, Callable[[list[Row]], Recording]] = {
    r'^[ "]*Frame#[ "]*([\t,;|])[ "]*Time(?![^\n]*[_. ]x\b)': _trc,
    r'^[ "]*Frame[ "]*([\t,;|])[ "]*Sub Frame': _vicon,
    r'^[ "]*NO_OF_FRAMES[ "]*([\t,;|])': _qualisys,
}
