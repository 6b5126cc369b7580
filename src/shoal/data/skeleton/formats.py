"""Reads a recording in any of the supported formats."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shoal.data.skeleton.arrays import read_json, read_numpy
from shoal.data.skeleton.c3d import read_c3d
from shoal.data.skeleton.cells import rate_in_title
from shoal.data.skeleton.columns import read_columns
from shoal.data.skeleton.interpretation import Interpret, interpreted
from shoal.data.skeleton.marker_text import read_marker_text
from shoal.data.skeleton.people import frame_files, read_frame_files, read_ntu
from shoal.data.skeleton.recording import Recording
from shoal.data.spreadsheets import read_text
from shoal.errors import BadFile, ShoalError
from shoal.limits import RECORDING_BYTES


def is_recording(path: Path) -> bool:
    if path.is_dir():
        return bool(frame_files(path))
    return path.suffix.lower() in _READERS and path.name.lower() != "labels.csv"


def read_recording(path: Path, name: str, interpret: Interpret = interpreted) -> Recording:
    if not (path.is_file() or path.is_dir()):
        raise BadFile(f"{name}: no such file")
    if not is_recording(path):
        raise BadFile(f"{name}: not a folder with a file for each frame, nor one of {', '.join(_READERS)}")
    try:
        with np.errstate(all="ignore"):  # corrupt numbers are found later, joint by joint
            return interpret(_read(path))
    except ShoalError as error:
        raise BadFile(f"{name}: {str(error).replace(str(path), 'it')}") from None
    except Exception as error:  # each parser has error classes of its own
        raise BadFile(f"{name}: can't be read as joints over time ({error})") from None


def recording_of_array(array: Any, name: str, interpret: Interpret = interpreted) -> Recording:
    try:
        return interpret(Recording.of_array(array))
    except ValueError as error:
        raise BadFile(f"{name}: {error}") from None


def _read(path: Path) -> Recording:
    if path.is_dir():
        return read_frame_files(path)
    RECORDING_BYTES.check(path.stat().st_size)
    return _READERS[path.suffix.lower()](path)


def _read_delimited(path: Path) -> Recording:
    text = read_text(path)
    recording = read_marker_text(text) or read_columns(path)
    return replace(recording, rate=recording.rate or rate_in_title(text))


_READERS = {
    ".npy": read_numpy,
    ".npz": read_numpy,
    ".json": read_json,
    ".csv": _read_delimited,
    ".tsv": _read_delimited,
    ".trc": _read_delimited,
    ".skeleton": read_ntu,
    ".c3d": read_c3d,
}
