"""Reads channels over time from a table, OpenSim's .mot, NumPy's files and aeon's .ts."""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shoal.data.names import name_key
from shoal.data.skeleton.cells import BLANKS, RATE_NAMES, numbers_of, rate_in_title, rate_of, seconds_of
from shoal.data.skeleton.rates import SECONDS_IN, evenly_spaced, in_seconds
from shoal.data.skeleton.recording import Recording, check_size
from shoal.data.spreadsheets import column_key, read_table, read_text, text_of
from shoal.data.table.numbers import Spelling, is_blank
from shoal.errors import BadFile, ShoalError
from shoal.limits import RECORDING_BYTES

# A series is a Recording whose points are its channels, each with one coordinate.
OPENSIM, ARCHIVE = (".mot", ".sto"), ".ts"
_TIME = re.compile(rf"(?:elapsed_)?(?:t|time|time_?stamps?|(?P<bare>seconds))(?:_(?P<unit>{'|'.join(SECONDS_IN)}))?")
_COUNTER = re.compile(r"(frames?|samples?|index|packet_?counter)(_(no|nr|number|index))?")
# These say what a recording is, and would hand a network the answer.
_ABOUT = re.compile(
    r"|unnamed_\d+|(labels?|class|annotations?|activity|target|subject|patient|user|trial|session|id)(_?id)?"
)


def is_series(path: Path) -> bool:
    suffixes = (".csv", ".tsv", ".txt", ".npy", *OPENSIM)
    is_clutter = path.name.lower() in ("labels.csv", "readme.txt", "license.txt", "notes.txt")
    return path.suffix.lower() in suffixes and not is_clutter and not path.is_dir()


def read_series(path: Path, name: str, channels: int | None = None) -> Recording:
    """`channels` is the count that a model needs, which tells an array's axes apart."""
    if not path.is_file():
        raise BadFile(f"{name}: no such file")
    try:
        RECORDING_BYTES.check(path.stat().st_size)
        if path.suffix.lower() == ".npy":
            array = np.load(path, allow_pickle=False)
            if array.ndim == 2 and (
                array.shape[1] == channels if channels in array.shape else len(array) >= array.shape[1]
            ):
                array = array.T
            return series_of_array(array, "it")
        return _of_opensim(path) if path.suffix.lower() in OPENSIM else _of_table(path)
    except ShoalError as error:
        raise BadFile(f"{name}: {str(error).replace(str(path), 'it')}") from None
    except Exception as error:  # each parser has error classes of its own
        raise BadFile(f"{name}: can't be read as channels over time ({error})") from None


def series_of_array(given: Any, name: str) -> Recording:
    """(channels, time), as in aeon."""
    try:
        values = np.atleast_2d(np.asarray(given, dtype=np.float64))
    except ValueError, TypeError:
        raise BadFile(f"{name}: holds something other than numbers of shape (channels, time)") from None
    if values.ndim != 2 or values.size == 0:
        raise BadFile(f"{name}: has the shape {values.shape}, where (channels, time) is needed")
    check_size(*values.shape[::-1])
    return Recording(values.T[..., None])


def read_archive(path: Path) -> tuple[Iterator[tuple[Recording, str]], bool]:
    """Each case of a .ts file with its label, which may be empty; and whether the labels are amounts."""
    RECORDING_BYTES.check(path.stat().st_size, path)
    header, *body = re.split(r"(?im)^\s*@data\s*$", read_text(path), maxsplit=1)
    tags = {key.lower() for key in re.findall(r"(?im)^\s*@(\w+)\s+true", header)}
    if not body or "timestamps" in tags:
        raise BadFile(f"{path}: {'has time stamps; save it without them' if body else 'has no @data line'}")

    def cases() -> Iterator[tuple[Recording, str]]:
        for number, line in enumerate(filter(str.strip, body[0].splitlines()), start=1):
            channels = line.split(":")
            label = channels.pop().strip() if tags & {"classlabel", "targetlabel"} else ""
            try:
                rows = [np.array(channel.replace("?", "nan").split(","), dtype=np.float64) for channel in channels]
                longest = max(map(len, rows))
            except ValueError as error:
                raise BadFile(f"{path}, case {number}: {error}") from None
            padded = [np.pad(row, (0, longest - len(row)), constant_values=np.nan) for row in rows]
            yield series_of_array(padded, f"{path}, case {number}"), label

    return cases(), "targetlabel" in tags


def _of_opensim(path: Path) -> Recording:
    """Angles that it declares to be in radians become degrees. Its translations end in _tx, _ty and _tz."""
    header, body = re.split(r"(?im)^\s*endheader.*$", read_text(path), maxsplit=1)
    names, *rows = (line.split() for line in body.splitlines() if line.strip())
    values = numbers_of(np.array(rows))
    if re.search(r"(?im)^\s*inDegrees\s*=\s*no", header) and any(
        "angle" in name or "flexion" in name for name in names
    ):
        is_angle = [not re.search(r"^time$|_t[xyz]$|moment|force|torque", name) for name in names]
        values[:, is_angle] = np.degrees(values[:, is_angle])
    return series_of_table(pd.DataFrame(values, columns=names))


def _bare_numbers(path: Path) -> pd.DataFrame | None:
    """A line of names over nothing but numbers, as a device writes it. It is read thirty times as fast as any other."""
    with suppress(ValueError), path.open(encoding="utf-8-sig") as file, warnings.catch_warnings(action="ignore"):
        separator = max(",;\t", key=(header := file.readline()).count)
        names = [name.strip() for name in header.split(separator)]
        if len(names) > 1 and all(name[:1].isalpha() and name.lower() not in BLANKS for name in names):
            values = np.loadtxt(file, delimiter=separator, comments=None, ndmin=2)
            return pd.DataFrame(values, columns=names)
    return None


def _of_table(path: Path) -> Recording:
    if (table := _bare_numbers(path)) is not None:
        return series_of_table(table)
    table = read_table(path, ("time", "timestamp"))
    names = pd.Series(table.columns, dtype=str)
    spelling = Spelling.of(table, "it")
    if np.isfinite(first := spelling.numbers(names)).all() and not (first == np.arange(len(first))).all():
        header = pd.DataFrame([table.columns], columns=table.columns)  # which is the first row of numbers
        columns = [spelling.numbers(column) for _, column in pd.concat([header, table]).items()]
        return series_of_array(columns, "it")
    with path.open(errors="replace") as file:
        return series_of_table(table, rate_in_title(file.read(5000)))


def series_of_table(table: pd.DataFrame, rate: float | None = None) -> Recording:
    are_numbers, seconds, counter = (table.dtypes == np.float64).all(), None, None
    spelling = Spelling("it", False) if are_numbers else Spelling.of(table, "it")
    channels, unused = dict[str, Any](), []
    for name, column in table.items():
        key = "_".join(re.findall(r"[^\W_]+", name_key(str(name))))
        if (time := _TIME.fullmatch(key)) and seconds is None:
            unit = "s" if time["bare"] else time["unit"] or ""
            seconds = (
                in_seconds(column.to_numpy(), unit) if are_numbers else seconds_of(text_of(column).to_numpy(str), unit)
            )
            continue
        numbers = spelling.numbers(column)
        strays = np.flatnonzero(np.isnan(numbers) & ~is_blank(column)).tolist() if np.isnan(numbers).any() else []
        if key in RATE_NAMES and np.ptp(numbers) == 0:
            rate = rate_of(str(numbers[0]))
        elif _COUNTER.fullmatch(key):
            counter = numbers
        elif _ABOUT.fullmatch(key) or len(strays) > np.isfinite(numbers).sum():
            unused.append(str(name))
        elif len(strays):
            raise ShoalError(
                f"row {column.index[strays[0]]}: {name!r} is {column.iloc[strays[0]]!r}, which is no number"
            )
        elif any(column_key(name) == column_key(other) for other in channels):
            raise ShoalError(f"has two columns named {name!r}. Remove or rename one")
        else:
            channels[str(name)] = numbers
    if not channels:
        raise ShoalError("has no column of numbers")
    values = series_of_array(list(channels.values()), "it").values
    recording = Recording(values, list(channels), rate=rate, seconds=seconds, unused=list(filter(None, unused)))
    return evenly_spaced(replace(recording, frame_numbers=counter if seconds is None else None))
