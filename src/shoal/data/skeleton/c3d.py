"""C3D files, read by ezc3d."""

import shutil
import struct
import tempfile
from pathlib import Path

import numpy as np

from shoal.data.skeleton.c3d_process import Parameters, points_and_parameters
from shoal.data.skeleton.cells import rate_of
from shoal.data.skeleton.recording import Frames, Recording, check_size
from shoal.data.skeleton.sensors import NO_SKELETON, not_joints
from shoal.errors import ShoalError

BLOCK = 512  # bytes
MARK = 80  # the second byte of every C3D file
MANY = 0xFFFF  # the header's last frame, where there are more than it can count
MODEL_OUTPUTS = ("ANGLES", "FORCES", "MOMENTS", "POWERS", "SCALARS", "REACTIONS")


def read_c3d(path: Path) -> Recording:
    declared = _declared_frames(path)
    values, parameters = _contents(path)
    declared = declared or _frames_of_trial(parameters)
    if len(values) < (declared or 1):
        raise ShoalError(f"it is cut off after {len(values)} frames of {declared}. Export or copy it again")
    if not declared:  # the zeros that fill the last block are no frames
        values = values[: 1 + np.flatnonzero(values.any(axis=(1, 2))).max(initial=0)]
    point = parameters["POINT"]
    names = _labels(parameters, values.shape[1])
    others = {*not_joints(names), *(str(name).strip() for kind in MODEL_OUTPUTS for name in point.get(kind, ()))}
    rate = rate_of(str(np.float32(np.ravel(point["RATE"])[0])))
    return Recording(
        values[:declared],
        names,
        has_confidence=False,
        rate=rate,
        units=str(next(iter(point.get("UNITS", ())), "")).strip(),
        not_joints=[name for name in names if name in others],
        unused=["analog channels"] if np.any(parameters["ANALOG"]["USED"]) else [],
        former_rate=rate,
    )


def _declared_frames(path: Path) -> int | None:
    """ezc3d reads as far as the file goes, and then corrects the header, so a cut file would pass for whole."""
    with path.open("rb") as file:
        header = file.read(BLOCK)
    if len(header) < BLOCK or header[1] != MARK:
        raise ValueError("it does not start as a C3D file does")
    points, analogs, first, last = struct.unpack_from("<4H", header, 2)
    if points == 0:
        raise ShoalError(f"it holds no markers. {NO_SKELETON}")
    frames = last - first + 1 if first <= last < MANY else None
    fewest = path.stat().st_size // (4 * (4 * points + analogs))  # if every number takes four bytes
    check_size(frames or fewest, points)
    return frames


def _contents(path: Path) -> tuple[Frames, Parameters]:
    """ezc3d takes a path as narrow characters, which not every system reads as UTF-8."""
    if str(path.absolute()).isascii():
        return points_and_parameters(path)
    with tempfile.TemporaryDirectory() as folder:
        return points_and_parameters(shutil.copyfile(path, Path(folder) / "recording.c3d"))


def _frames_of_trial(parameters: Parameters) -> int | None:
    """Vicon gives the true first and last frame, each in two words of 16 bits."""
    trial = parameters.get("TRIAL", {})
    ends = [np.ravel(trial.get(f"ACTUAL_{end}_FIELD", ())) for end in ("START", "END")]
    if any(len(words) != 2 for words in ends):
        return None
    first, last = ((int(low) & MANY) + (int(high) << 16) for low, high in ends)
    return last - first + 1 if last >= max(first, MANY) else None


def _labels(parameters: Parameters, count: int) -> list[str]:
    """LABELS holds 255 names, and LABELS2 the next. A file with none is read as an array is."""
    lists = (parameters["POINT"].get(f"LABELS{number}", ()) for number in ("", 2, 3))
    labels = [str(label).strip() for labels in lists for label in labels][:count]
    labels += [""] * (count - len(labels))
    return [label or f"*{place}" for place, label in enumerate(labels)] if any(labels) else []
