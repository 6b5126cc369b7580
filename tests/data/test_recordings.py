"""Joints are matched by name, rates come from the file, and a layout that is not known for sure is refused."""

import os
import struct
from functools import partial

import numpy as np
import pytest
import recordings as write
from numpy.testing import assert_allclose

import shoal
from shoal import ShoalError
from shoal.data.skeleton import c3d_process
from shoal.data.skeleton.body import infer_body
from shoal.data.skeleton.formats import read_recording, recording_of_array
from shoal.data.skeleton.joints import LAYOUTS
from shoal.data.skeleton.recording import Recording
from shoal.tasks.skeleton.demo import walk

KINECT = LAYOUTS[0].joints
NAMES = ["HEAD", "STRN", "SACR", "LKNE", "LANK", "RKNE", "RANK"]
WALKS = [walk("normal", np.random.default_rng(seed)).round(4) for seed in range(8)]
MARKERS = [1000 * values[:, [3, 2, 0, 13, 14, 17, 18]] for values in WALKS]
WALK = MARKERS[0]

NAMED_FORMS = [
    write.c3d,
    partial(write.c3d, analogs=10),
    write.trc,
    write.vicon,
    write.qualisys,
    partial(write.qualisys, times=False),
    partial(write.qualisys, header=True),
    write.wide,
    partial(write.wide, time="Time (ms)", spell=lambda seconds: f"{1000 * seconds:.1f}"),
    partial(write.wide, time="timestamp", spell=lambda seconds: f"{1.7e12 + 1000 * seconds:.1f}"),
    partial(write.wide, spell=lambda seconds: f"10:{41 + (59.9 + seconds) // 60:.0f}:{(59.9 + seconds) % 60:07.4f}"),
    write.long,
    write.npz,
    write.json_object,
]


def read(path):
    return read_recording(path, path.name)


def saved(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)
    return path


def inspected(folder, form, **options):
    """`form(path, number)` writes each of eight recordings."""
    for number in range(8):
        (folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        form(folder / "ab"[number % 2] / f"take{number}", number)
    return shoal.inspect(folder, quiet=True, **options)


@pytest.mark.parametrize("seed", range(6))
def test_a_recording_is_the_same_in_every_form_that_names_its_joints(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rate = [25, 59.94, 60, 120, 29.97, 480][seed]
    values = (1000 * walk("slow", rng)[:, : rng.integers(5, 21)]).round(2)
    values[1:-1][rng.random(values[1:-1].shape[:2]) < 0.05] = np.nan
    names = np.array(KINECT[: values.shape[1]])
    body = infer_body([Recording(values, names.tolist(), False)], None)
    for number, form in enumerate(NAMED_FORMS):
        order, spell = rng.permutation(len(names)), rng.choice([str.upper, str.title, "P07:{}".format])
        recording = read(form(tmp_path / str(number), values[:, order], list(map(spell, names[order])), rate))
        assert_allclose(body.positions(recording, ""), values, atol=1e-3, err_msg=str(form))
        assert recording.rate == pytest.approx(rate, rel=1e-3), form


@pytest.mark.parametrize("seed", range(6))
def test_a_recording_is_the_same_in_every_form_without_names(tmp_path, seed):
    values = walk("normal", np.random.default_rng(seed)).round(4)[..., : 2 + seed % 2]
    rows, numbers = values.reshape(len(values), -1), np.arange(len(values))
    for number, frame in enumerate(values):
        saved(tmp_path / f"frames/{number}.npy", frame)
        saved(tmp_path / f"rows/frame_{number}.npy", frame.ravel())
    rates = {
        saved(tmp_path / "whole.npy", values): None,
        saved(tmp_path / "flat.npy", rows): None,
        tmp_path / "frames": None,
        tmp_path / "rows": None,
        write.write_rows(tmp_path / "bare.csv", rows): None,
        write.write_rows(tmp_path / "vicon.csv", np.c_[numbers + 1, 0 * numbers, rows]): None,
        write.write_rows(tmp_path / "timed.csv", np.c_[numbers, numbers / 200, rows]): 200,
        write.write_rows(tmp_path / "time.csv", np.c_[numbers / 50, rows]): 50,
    }
    for path, rate in rates.items():
        assert_allclose(read(path).values, values, err_msg=path.name)
        assert read(path).rate == rate


def holistic(face=0):
    """(30, joints, 3) as MediaPipe gives them: the pose, perhaps the face, and two hands."""
    rng = np.random.default_rng(0)
    pose = rng.uniform([0.3, 0.1, -0.2], [0.7, 0.9, 0.2], (33, 3)) + rng.normal(0, 0.002, (30, 33, 3))
    parts = [pose[:, [at]] + rng.uniform(-0.04, 0.04, (count, 3)) for at, count in ((0, face), (15, 21), (16, 21))]
    return np.concatenate([pose, *parts], axis=1)


def flat_holistic(values):
    pose = np.dstack([values[:, :33], np.full((30, 33), 0.9)])
    return np.c_[pose.reshape(30, -1), values[:, 33:].reshape(30, -1)]


@pytest.mark.parametrize("joints", [slice(75), slice(54, 75)], ids=["holistic", "a hand"])
def test_hands_whose_visibility_is_always_0_are_kept(tmp_path, joints):
    visibility = np.tile([0.9] * 33 + [0.0] * 42, (30, 1))
    visibility[5, 27] = 0.01
    values = np.dstack([holistic(), visibility])[:, joints]
    header = [f"{axis}{joint}" for joint in range(values.shape[1]) for axis in "xyzv"]
    recording = read(write.write_rows(tmp_path / "a.csv", [header, *values.reshape(30, -1)]))
    expected = np.where(values[..., 3:] == 0.01, np.nan, values[..., :3])
    assert_allclose(infer_body([recording], None).positions(recording, ""), expected)


def test_a_lone_joint_that_is_never_seen_stays_missing():
    values = np.dstack([WALKS[0], np.ones(WALKS[0].shape[:2])])
    values[:, 7, 3] = 0
    recording = recording_of_array(values, "")
    assert np.isnan(infer_body([recording], None).positions(recording, "")).any(axis=(0, 2)).nonzero()[0] == [7]


@pytest.mark.parametrize(("values", "width"), [(holistic()[:, :33], 132), (holistic(), 258), (holistic(468), 1662)])
def test_mediapipes_flat_rows_have_four_numbers_for_each_point_of_the_pose(values, width):
    rows = flat_holistic(values)
    recording = recording_of_array(rows, "")
    assert (rows.shape[1], recording.dimensions) == (width, 3)
    assert_allclose(recording.values[..., :3], values)


@pytest.mark.parametrize("values", [holistic()[:, 54:, :2], WALKS[0][:, :14]], ids=["a flat hand", "14 joints"])
def test_rows_of_42_numbers_are_cut_as_the_numbers_show(values):
    assert_allclose(recording_of_array(values.reshape(len(values), 42), "").values, values)


@pytest.mark.parametrize(
    "rows",
    [
        np.random.default_rng(0).random((30, 42)),
        WALKS[0].transpose(0, 2, 1).reshape(-1, 60),
        np.roll(flat_holistic(holistic()), 126, axis=1),
        np.roll(flat_holistic(holistic(468)), 1404, axis=1),
    ],
    ids=["noise", "every x first", "hands first", "face first"],
)
def test_flat_rows_of_an_uncertain_layout_are_refused(rows):
    with pytest.raises(ShoalError, match=rf"{rows.shape[1]} unnamed numbers.*\(frames, joints"):
        recording_of_array(rows, "")


def test_markers_are_matched_by_name_across_subjects_and_formats(tmp_path):
    def form(path, number):
        order = np.random.default_rng(number).permutation(7)
        names = [f"P{number}{':_'[number // 4]}{NAMES[place]}" for place in order]
        (write.c3d if number % 3 else write.trc)(path, MARKERS[number][:, order], names, 100)

    task = inspected(tmp_path, form).task
    head = task.skeletons.body.columns.index("HEAD")
    for file in task.files:
        expected = MARKERS[int(file.path.stem[-1])][:, 0]
        assert_allclose(task.skeletons.body.positions(read(file.path), "")[:, head], expected, atol=1e-3)


def test_other_names_are_refused_and_not_matched_by_position(tmp_path):
    body = infer_body([read(write.trc(tmp_path / "a", WALK, NAMES, 100))], None)
    with pytest.raises(ShoalError, match=r"b: lacks the joint\(s\) HEAD, .* and has M0, "):
        body.positions(read(write.trc(tmp_path / "b", WALK, [f"M{number}" for number in range(7)], 100)), "b")


def test_names_in_a_layouts_words_are_its_joints_in_any_order(tmp_path):
    order = np.random.default_rng(0).permutation(20)
    named = [Recording(values[:, order], [KINECT[place] for place in order], False) for values in WALKS]
    body = infer_body(named, None)
    assert {frozenset(order[list(bone)]) for bone in body.bones} == set(map(frozenset, LAYOUTS[0].bones))
    of_arrays = infer_body([Recording.of_array(values) for values in WALKS], None)
    assert_allclose(of_arrays.positions(named[0], ""), WALKS[0])
    with pytest.raises(ShoalError, match="not in the order of the training files"):
        of_arrays.positions(Recording(WALKS[0][:, order], [f"m{place}" for place in order], False), "")


def test_angles_forces_and_stray_points_in_a_c3d_are_no_joints(tmp_path):
    def form(path, number):
        others = ["LKnee", "LGroundReactionForce", *[f"*{9 + stray}" for stray in range(number % 3)]]
        values = np.concatenate([MARKERS[number], np.full((len(MARKERS[number]), len(others), 3), 9000.0)], axis=1)
        write.c3d(path, values, NAMES + others, 100, analogs=2, ANGLES=["LKnee"])

    inspection = inspected(tmp_path, form)
    assert inspection.task.skeletons.body.columns == NAMES
    lowest, highest = np.concatenate(MARKERS)[..., 1].min(), np.concatenate(MARKERS)[..., 1].max()
    for line in ("Joints: HEAD, STRN", "second: 100, as 8 file", "in mm", f"y {lowest:.5g} to {highest:.5g}"):
        assert line in str(inspection)
    assert "Not used: LKnee, LGroundReactionForce, analog channels, *9, *10" in str(inspection)


def test_a_c3d_keeps_more_than_255_names(tmp_path):
    names = [f"M{number}" for number in range(300)]
    assert read(write.c3d(tmp_path / "é", np.tile(WALK[:2, :6], (1, 50, 1)), names, 100)).names == names


def bare_c3d(path, values, *more):
    """As older programs write it: no more than 65,535 frames are counted. `more` holds (group, name, kind, content)."""
    frames, count = min(len(values), 0xFFFF), values.shape[1]
    block = bytes([1, 80, 2, 84])
    for number, group in enumerate([b"POINT", b"ANALOG", b"TRIAL"]):
        block += struct.pack("<bb", len(group), -1 - number) + group + struct.pack("<hB", 3, 0)
    counts = [(1, b"USED", "h", [count]), (1, b"FRAMES", "H", [frames]), (2, b"USED", "h", [0])]
    for group, name, kind, content in [*counts, (1, b"SCALE", "f", [-1]), (1, b"RATE", "f", [100]), *more]:
        sides = [1, len(content)] if len(content) > 1 else [0]
        entry = bytes([struct.calcsize(kind), *sides]) + struct.pack(f"<{len(content)}{kind}", *content) + b"\0"
        block += struct.pack("<bb", len(name), group) + name + struct.pack("<h", len(entry) + 2) + entry
    header = struct.pack("<BBHHHHHfHHf", 2, 80, count, 0, 1, frames, 0, -1, 4, 0, 100)
    points = np.pad(values, ((0, 0), (0, 0), (0, 1))).astype("<f4").tobytes()
    path.write_bytes(header.ljust(512, b"\0") + block.ljust(1024, b"\0") + points + bytes(-len(points) % 512))
    return path


TRIAL = [(3, b"ACTUAL_START_FIELD", "H", [1, 0]), (3, b"ACTUAL_END_FIELD", "H", [70_000 - 0x10000, 1])]


@pytest.mark.parametrize(("frames", "more"), [(70_000, TRIAL), (70_000, []), (50, [(2, b"SCALE", "f", [-1])])])
def test_long_c3d_files_and_those_with_one_analog_scale_are_read_whole(tmp_path, frames, more):
    values = np.resize(WALK[:, :3], (frames, 3, 3))
    assert_allclose(read(bare_c3d(tmp_path / "a.c3d", values, *more)).values, values, atol=1e-3)


@pytest.mark.parametrize(
    "form",
    [
        lambda path: write.c3d(path, WALK, NAMES, 100),
        lambda path: bare_c3d(path.with_suffix(".c3d"), np.resize(WALK[:, :2], (70_000, 2, 3)), *TRIAL),
        lambda path: write.trc(path, WALK, NAMES, 100),
        lambda path: write.qualisys(path, WALK, NAMES, 100),
    ],
)
def test_a_file_that_is_cut_off_is_refused(tmp_path, form):
    path = form(tmp_path / "a")
    path.write_bytes(path.read_bytes()[:-1500])
    with pytest.raises(ShoalError, match="cut off"):
        read(path)


def test_a_crash_of_ezc3d_costs_one_file(tmp_path):
    path = write.c3d(tmp_path / "a", WALK, NAMES, 100)
    c3d_process._process(os.getpid()).kill()
    with pytest.raises(ShoalError, match=r"a\.c3d: .*damaged"):
        read(path)
    assert_allclose(read(path).values, WALK, atol=1e-3)


def test_markers_without_a_name_at_the_end_of_a_trc_row_are_left_out(tmp_path):
    path = write.trc(tmp_path / "a", np.tile(WALK, (3, 1, 1)), NAMES, 100)
    lines = path.read_text().split("\n")
    lines[130] += "\t1.0\t2.0\t3.0"
    path.write_text("\n".join(lines))
    assert_allclose(read(path).values, np.tile(WALK, (3, 1, 1)))
    assert read(path).unused == ["markers without a name"]


@pytest.mark.parametrize("title", ["# Frame rate: 59.94 Hz", "fps,59.94", "Sampling rate (Hz) = 59,94"])
def test_a_rate_may_stand_above_the_columns(tmp_path, title):
    path = write.wide(tmp_path / "a", WALK, NAMES, 1, "row")
    path.write_text(f"{title}\n{path.read_text()}")
    assert_allclose(read(path).values, WALK)
    assert (read(path).rate, read(path).unused) == (59.94, ["row"])


def test_a_time_that_is_no_number_is_refused_and_not_passed_over(tmp_path):
    path = write.wide(tmp_path / "a", WALK, NAMES, 100)
    path.write_text(path.read_text().replace("\n0.0200,", "\nabout 0.02,"))
    with pytest.raises(ShoalError, match=r"'about 0\.02' is no number"):
        read(path)


def test_a_long_files_joint_is_one_however_it_is_spelled(tmp_path):
    path = write.long(tmp_path / "a", WALK, NAMES, 100)
    path.write_text(path.read_text().replace("HEAD", "Head", 3))
    assert_allclose(read(path).values, WALK)


def test_a_rate_that_the_times_contradict_is_refused(tmp_path):
    path = write.trc(tmp_path / "a", WALK, NAMES, 100)
    path.write_text(path.read_text().replace("\n100\t100\t", "\n60\t60\t"))
    with pytest.raises(ShoalError, match="declares 60 frames a second, and its times give 100"):
        read(path)


@pytest.mark.parametrize(("time", "spell"), [("time", "{:.3f}".format), ("frame", lambda seconds: round(50 * seconds))])
def test_frames_that_a_file_skips_keep_their_time(tmp_path, time, spell):
    path = write.wide(tmp_path / "a", WALK, NAMES, 50, time, spell)
    lines = path.read_text().split("\n")
    path.write_text("\n".join(lines[:11] + lines[21:]))
    expected = WALK.copy()
    expected[10:20] = np.nan
    assert_allclose(read(path).values, expected)
    assert read(path).rate == (50 if time == "time" else None)


def test_only_what_release_3_misread_counts_as_other_data(tmp_path):
    as_before = [
        write.trc(tmp_path / "a", WALK, NAMES, 100),
        write.wide(tmp_path / "a", WALK, NAMES, 30),
        saved(tmp_path / "a.npy", WALK.reshape(-1, 21)),
    ]
    anew = [
        write.trc(tmp_path / "b", WALK, NAMES, 400),
        write.wide(tmp_path / "b", WALK, NAMES, 120),
        saved(tmp_path / "b.npy", flat_holistic(holistic())),
        saved(tmp_path / "c.npy", np.dstack([WALK, 0 * WALK[..., 0]])),
    ]
    assert [path for path in as_before + anew if read(path).is_read_anew] == anew


def test_files_with_and_without_a_rate_need_the_option(tmp_path):
    def form(path, number):
        return write.trc(path, MARKERS[number], NAMES, 100) if number else np.save(path, WALK)

    with pytest.raises(ShoalError, match=r"take0\.npy, and the others have 100 .* --rate"):
        inspected(tmp_path / "mixed", form)
    assert inspected(tmp_path / "mixed", form, rate=50).task.skeletons.clips.rates.tolist() == [50, *[100] * 7]
    assert "second: 30, assumed" in str(inspected(tmp_path / "none", lambda path, take: np.save(path, MARKERS[take])))


@pytest.mark.parametrize("pattern", ["clip_{:012}_keypoints.json", "cam1_{:06}.json"], ids=["OpenPose", "Pose2Sim"])
def test_the_walker_is_followed_past_a_bystander(tmp_path, pattern):
    rng = np.random.default_rng(0)
    pixels = np.dstack([np.hypot(WALK[..., 0], WALK[..., 2]) / 5 + 50, 500 - WALK[..., 1] / 5])
    walker = np.dstack([pixels, rng.uniform(0.6, 0.9, WALK.shape[:2])])
    walker[20:24] = np.nan
    bystander = walker[30] * [1.1, 1.1, 0] + [0, 0, 0.9]
    frames = [[bystander] if np.isnan(pose).any() else rng.permutation([pose, bystander]) for pose in walker]
    assert_allclose(read(write.openpose(tmp_path / "walk", frames, pattern)).values, walker)


def test_the_human36m_order_is_told_from_cocos():
    order = [0, 16, 17, 18, 12, 13, 14, 1, 2, 2, 3, 4, 5, 6, 8, 9, 10]
    walks = [values[:, order] + 0.08 * np.outer(np.arange(17) == 9, [0, 1, 0]) for values in WALKS]
    body = infer_body([Recording.of_array(values) for values in walks], None)
    assert (body.layout, body.joints[3], body.joints[13]) == ("the Human3.6M layout", "right_ankle", "left_wrist")


@pytest.mark.parametrize(
    "header",
    [
        ["Fx", "Fy", "Fz", "Mx", "My", "Mz"],
        [f"{sensor}_{axis}" for sensor in ("acc", "gyro") for axis in "xyz"],
        [f"{limb}_{axis} (m/s^2)" for limb in ("wrist", "hip") for axis in "xyz"],
        [f"{limb}_{axis}" for limb in ("ankle", "thigh", "trunk") for axis in "xyz"],
        ["x", "y", "z"],
    ],
)
def test_sensor_channels_are_no_skeleton(tmp_path, header):
    def form(path, number):
        signals = np.random.default_rng(number).normal([0, 9.8, 0] * (len(header) // 3), 2, (100, len(header)))
        write.write_rows(path.with_suffix(".csv"), [header, *signals])

    with pytest.raises(ShoalError, match="accelerometer's, are no skeleton"):
        inspected(tmp_path, form, kind="skeleton")


def test_sensor_channels_beside_joints_are_left_out(tmp_path):
    values = np.concatenate([WALK, np.ones((len(WALK), 1, 3))], axis=1)
    recording = read(write.wide(tmp_path / "a", values, [*NAMES, "accel"], 30))
    assert_allclose(infer_body([recording], None).positions(recording, ""), WALK)
