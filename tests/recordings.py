"""Writes one recording, of shape (frames, joints, 3), as each program would save it."""

import json

import ezc3d
import numpy as np


def write_rows(path, rows, separator=","):
    path.parent.mkdir(parents=True, exist_ok=True)
    cells = (["" if cell != cell else str(cell) for cell in row] for row in rows)
    path.write_text("".join(separator.join(row) + "\n" for row in cells), encoding="utf-8")
    return path


def over_x(names):
    return [cell for name in names for cell in (name, "", "")]


def timed(values, rate):
    """Rows that start with a frame number, and a time that is rounded to milliseconds."""
    return [[number + 1, f"{number / rate:.3f}", *frame.ravel()] for number, frame in enumerate(values)]


def c3d(path, values, names, rate, analogs=0, **lists):
    content = ezc3d.c3d()
    point, analog = content["parameters"]["POINT"], content["parameters"]["ANALOG"]
    point["RATE"]["value"], point["LABELS"]["value"], point["UNITS"]["value"] = [rate], list(names), ["mm"]
    content["data"]["points"] = np.dstack([values, np.ones(values.shape[:2])]).T
    if analogs:
        analog["RATE"]["value"], analog["LABELS"]["value"] = [rate * analogs], ["Fz"]
        content["data"]["analogs"] = np.ones((1, 1, len(values) * analogs))
    for name, members in lists.items():
        content.add_parameter("POINT", name, members)
    path = path.with_suffix(".c3d")
    path.parent.mkdir(parents=True, exist_ok=True)
    content.write(str(path))
    return path


def trc(path, values, names, rate):
    head = [
        ["PathFileType", 4, "(X/Y/Z)", "walk.trc"],
        ["DataRate", "CameraRate", "NumFrames", "NumMarkers", "Units"],
        [rate, rate, len(values), len(names), "mm"],
        ["Frame#", "Time", *over_x(names)],
        ["", "", *(f"{axis}{number + 1}" for number in range(len(names)) for axis in "XYZ")],
        [],
    ]
    return write_rows(path.with_suffix(".trc"), head + timed(values, rate), "\t")


def vicon(path, values, names, rate):
    def section(title, rate, names, unit, rows):
        head = [[title], [rate], ["", "", *over_x(names)], ["Frame", "Sub Frame", *"XYZ" * len(names)]]
        return [*head, ["", "", *[unit] * 3 * len(names)], *rows, []]

    rows = [[number + 1, 0, *frame.ravel()] for number, frame in enumerate(values)]
    forces = section("Devices", 1000, ["Force"], "N", [[1, part, 0, 0, 700] for part in range(5)])
    angles = section("Joints", rate, ["Knee"], "deg", [[1, 0, 5, 5, 5]])
    markers = section("Trajectories", rate, [f"Ann:{name}" for name in names], "mm", rows)
    return write_rows(path.with_suffix(".csv"), forces + markers + angles)


def qualisys(path, values, names, rate, times=True, header=False):
    head = [["NO_OF_FRAMES", len(values)], ["NO_OF_MARKERS", len(names)], ["FREQUENCY", rate], ["DATA_INCLUDED", "3D"]]
    head.append(["MARKER_NAMES", *names])
    if header:
        head.append(["Frame", "Time", *(f"{name} {axis}" for name in names for axis in "XYZ")])
    rows = timed(values, rate) if times else values.reshape(len(values), -1)
    return write_rows(path.with_suffix(".tsv"), [*head, *rows], "\t")


def wide(path, values, names, rate, time="time", spell=lambda seconds: f"{seconds:.4f}"):
    header = [time, *(f"{name}_{axis}" for name in names for axis in "xyz")]
    rows = ([spell(number / rate), *frame.ravel()] for number, frame in enumerate(values))
    return write_rows(path.with_suffix(".csv"), [header, *rows])


def long(path, values, names, rate):
    rows = ([t, f"{t / rate:.4f}", names[j], *values[t, j]] for t, j in np.ndindex(values.shape[:2]))
    return write_rows(path.with_suffix(".csv"), [["frame", "time", "joint", *"xyz"], *rows])


def npz(path, values, names, rate):
    np.savez(path.with_suffix(".npz"), keypoints=values, joint_names=names, fps=rate)
    return path.with_suffix(".npz")


def json_object(path, values, names, rate):
    path = path.with_suffix(".json")
    path.write_text(json.dumps({"fps": rate, "names": list(names), "keypoints": values.tolist()}))
    return path


def openpose(folder, frames, pattern="clip_{:012}_keypoints.json"):
    """Each frame is a list of people, and each of them (joints, 3)."""
    folder.mkdir(parents=True)
    for number, people in enumerate(frames):
        listed = [{"person_id": [-1], "pose_keypoints_2d": person.ravel().tolist()} for person in people]
        (folder / pattern.format(number)).write_text(json.dumps({"version": 1.3, "people": listed}))
    return folder
