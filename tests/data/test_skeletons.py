import json

import numpy as np
import pytest

from shoal import ShoalError
from shoal.data.skeleton.body import infer_body
from shoal.data.skeleton.formats import read_recording
from shoal.data.skeleton.joints import LAYOUTS
from shoal.data.skeleton.recording import Recording, filled
from shoal.tasks.skeleton.demo import walk
from shoal.tasks.skeleton.model import normalised

WALKS = [walk("normal", np.random.default_rng(seed)).round(4) for seed in range(8)]
CLIP = WALKS[0][:5]


def body_of(walks, bones=None):
    return infer_body([Recording.of_array(values) for values in walks], bones)


def text(rows, separator=","):
    return "\n".join(separator.join(map(str, row)) for row in rows) + "\n"


def wide(separator=","):
    header = ["Frame", *(f"J{joint}_{axis}" for joint in range(20) for axis in "XYZ")]
    return text([header, *([t, *frame.ravel()] for t, frame in enumerate(CLIP))], separator)


def ntu():
    def body(name, joints):
        return [[name, *[0] * 9], [20], *([*joint, *[0] * 9] for joint in joints)]

    frames = [[[2], *body(71, CLIP[0] + 2), *body(72, frame)] for frame in CLIP]
    return text([[len(CLIP)], *(line for frame in frames for line in frame)], " ")


FILES = {
    "array.json": json.dumps(CLIP.tolist()),
    "object.json": json.dumps({"name": "a", "skeletons": CLIP.tolist(), "box": [1, 2]}),
    "wide.csv": wide(),
    "european.csv": "Walk 1\n\n" + wide(";").replace(".", ","),
    "units.csv": wide().replace("\n", "\nno.," + "mm," * 59 + "mm\n", 1).replace("-0", "\u22120") + "End of walk\n",
    "bare_european.tsv": text(CLIP.reshape(5, -1), "\t").replace(".", ","),
    "dashes.csv": wide().replace("\n", "\n-,-,-\n", 1),
    "bare.csv": text(CLIP.reshape(5, -1)),
    "long.csv": text(
        [["frame", "joint", "x", "y", "z"], *([t, j, *CLIP[t, j]] for t in range(5) for j in reversed(range(20)))]
    ),
    "kinect.csv": text(([t / 30, *np.column_stack([range(20), frame]).ravel()] for t, frame in enumerate(CLIP)), "\t"),
    "two.skeleton": ntu(),
}


@pytest.mark.parametrize("name", FILES)
def test_every_text_format_gives_the_same_joints(tmp_path, name):
    (tmp_path / name).write_text(FILES[name], encoding="utf-8")
    np.testing.assert_allclose(read_recording(tmp_path / name, name).values, CLIP)


def test_reads_npz_and_refuses_pickles(tmp_path):
    np.savez(tmp_path / "a.npz", keypoints=CLIP, camera=np.eye(3), rate=30)
    np.testing.assert_array_equal(read_recording(tmp_path / "a.npz", "a").values, CLIP)
    np.save(tmp_path / "b.npy", np.array([{"x": 1}]))
    with pytest.raises(ShoalError, match=r"b\.npy: can't be read"):
        read_recording(tmp_path / "b.npy", "b.npy")


@pytest.mark.parametrize(
    ("pattern", "shape", "layout"),
    [
        ("openpose/kick_*", (61, 25, 3), "BODY_25"),
        ("mediapipe/pose_wide.csv", (176, 33, 4), "MediaPipe pose"),
        ("mediapipe/pose_long.csv", (300, 33, 2), "MediaPipe pose"),  # one frame has no rows
        ("mediapipe/holistic_sign.csv", (108, 75, 4), "MediaPipe holistic"),
        ("deeplabcut/*", (430, 15, 3), "keep their distance"),
        ("kinect/*", (None, 25, 3), "Kinect v2"),
        ("trc/markers.trc", (93, 51, 3), "keep their distance"),  # its header claims 652
        ("trc/test*", (1091, 9, 3), "keep their distance"),
        ("c3d/*", (89, 36, 3), "keep their distance"),
    ],
)
def test_reads_real_files_and_knows_their_layout(real_data, pattern, shape, layout):
    recordings = [read_recording(path, path.name) for path in sorted((real_data / "format_samples").glob(pattern))]
    assert recordings[0].values.shape == (shape[0] or len(recordings[0].values), *shape[1:])
    body = infer_body(recordings, None)
    assert layout in body.layout
    assert np.abs(normalised(filled(body.positions(recordings[0], ""), body.bones), body)).max() < 50


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.name)
def test_a_known_layout_has_a_bone_at_every_joint(layout):
    assert {joint for bone in layout.bones for joint in bone} == set(range(len(set(layout.joints))))


@pytest.mark.parametrize(("axes", "vertical"), [([0, 1, 2], 1), ([0, 2, 1], 2)])
def test_the_layout_and_the_vertical_come_from_the_data(axes, vertical):
    body = body_of([values[..., axes] for values in WALKS])
    assert (body.layout, body.vertical) == ("the Kinect v1 layout", vertical)


def test_a_joint_count_does_not_prove_a_layout():
    order = np.random.default_rng(0).permutation(20)
    body = body_of([values[:, order] for values in WALKS])
    assert "Kinect v1 did not fit" in body.layout
    assert {(12, 13), (13, 14), (16, 17), (17, 18), (5, 6), (9, 10)} <= {
        tuple(sorted(order[bone])) for bone in body.bones
    }


def test_a_third_channel_of_confidences_is_not_depth():
    assert body_of([np.dstack([300 * w[..., 1:], np.full(w.shape[:2], 0.6)]) for w in WALKS]).dimensions == 2


@pytest.mark.parametrize("written", ["0,1\n1,2\n", "from;to\n0;1\n\n1;2  # shin\n", "[[0, 1], [1, 2]]", "0 1\n1-2"])
def test_reads_the_users_bones(tmp_path, written):
    (tmp_path / "bones").write_text(written)
    assert body_of([values[:, :7] for values in WALKS], tmp_path / "bones").bones == [(0, 1), (1, 2)]


def test_a_bone_out_of_range_is_refused(tmp_path):
    (tmp_path / "bones").write_text("0,1\n1,7\n")
    with pytest.raises(ShoalError, match=r"'1,7' is no bone.*from 0 to 6"):
        body_of([values[:, :7] for values in WALKS], tmp_path / "bones")


@pytest.mark.parametrize("junk", [np.nan, 0.0, np.inf, 1e267, 6.9e-310])
def test_missing_and_corrupt_joints_are_bridged(junk):
    body, spoiled = body_of(WALKS), WALKS[0].copy()
    spoiled[np.random.default_rng(0).random(spoiled.shape[:2]) < 0.2] = junk
    spoiled[[0, -1]] = junk
    spoiled[9, 3] = 400.0
    mended, clean = (
        normalised(filled(body.positions(Recording.of_array(v), ""), body.bones), body)
        for v in (spoiled, WALKS[0][1:-1])
    )
    assert np.abs(mended - clean).mean() < 0.004
    assert np.abs(mended - clean).max() < 0.15
