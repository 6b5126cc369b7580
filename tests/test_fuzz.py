"""Whatever is done to a file, reading it gives a result or Shoal's own error.

`make fuzz` gives each test minutes of new cases. Otherwise a few seeded ones run.
"""

import io
import json
import os
import random
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import recordings as write
from scenes import saved_in_format_1, scene

import shoal
from shoal import ShoalError
from shoal.data.skeleton.body import infer_body, read_bones
from shoal.data.skeleton.formats import read_recording
from shoal.data.skeleton.recording import filled
from shoal.options import Options
from shoal.tasks.skeleton.demo import walk
from shoal.tasks.skeleton.model import normalised
from shoal.tasks.video.demo import gesture

SECONDS = float(os.environ.get("SHOAL_FUZZ_SECONDS", 0))
WORDS = [
    b"",
    b"0",
    b"-1",
    b"1e999",
    b"9" * 30,
    b"99999999",
    b"nan",
    b"null",
    b"true",
    b"[]",
    b"{}",
    b'""',
    b"0.5",
    b"x",
]
WORDS += [b"\0", b"\xff\xfe", b"\xef\xbb\xbf", b"\r", b"\n", b",", b";", b"\t", b'"', b"[", b"..", b"/", "²٣".encode()]
WORDS += [
    b"path",
    b"label",
    b"mask",
    b"split",
    b"test",
    b"frame",
    b"2024-01-31",
    b"1,5",
    b"1e-300",
    b"1e300",
    b"a" * 300,
]
VALUES = [None, True, -1, 0, 1, 0.5, 10**9, 1e300, float("nan"), "", "x", [], {}, [[]], [0], {"a": 1}]
CLIP = walk("normal", np.random.default_rng(0))[:4].round(3)


def cases(quick):
    """A generator of random numbers for each case. A failure's output names its seed."""
    deadline, first = time.monotonic() + SECONDS, int(time.time()) * 10**6 if SECONDS else 0
    count = 0
    while count < quick or time.monotonic() < deadline:
        print(f"\rseed {first + count}, case {count}", end="")
        yield random.Random(first + count)
        count += 1


def mutated(content, chance):
    content = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 3, 8])):
        start = chance.randrange(min(len(content), chance.choice([20, 200, 10**6])) + 1)
        part = slice(start, start + chance.choice([0, 1, 1, 2, 5, 40, 10**6]))
        content[part] = chance.choice(
            [chance.choice(WORDS), chance.choice(WORDS), chance.randbytes(1), content[part] * 3]
        )
    return bytes(content)


def mutated_tree(tree, chance):
    if not isinstance(tree, dict | list) or not tree or chance.random() < 0.1:
        return chance.choice(VALUES)
    tree, key = tree.copy(), chance.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    if chance.random() < 0.15:
        del tree[key]
    else:
        tree[key] = mutated_tree(tree[key], chance)
    return tree


def rows(lines, separator=","):
    return "".join(separator.join(map(str, line)) + "\n" for line in lines).encode()


def saved(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def recordings(folder):
    flat, names = CLIP.reshape(4, -1), [f"j{joint}" for joint in range(20)]
    people = [{"pose_keypoints_2d": abs(frame).tolist()} for frame in flat[:2]]
    return {
        "a.npy": saved(lambda file: np.save(file, CLIP)),
        "a.npz": saved(lambda file: np.savez(file, keypoints=CLIP)),
        "a.c3d": write.c3d(folder / "a", CLIP, names, 30, analogs=2).read_bytes(),
        "vicon.csv": write.vicon(folder / "a", CLIP, names, 30).read_bytes(),
        "qualisys.tsv": write.qualisys(folder / "a", CLIP, names, 30).read_bytes(),
        "timed.csv": write.wide(folder / "a", CLIP, names, 30).read_bytes(),
        "named.json": write.json_object(folder / "a", CLIP, names, 30).read_bytes(),
        "flat.csv": rows(flat),
        "a.json": json.dumps({"skeletons": CLIP.tolist()}).encode(),
        "wide.csv": rows([[f"{name}_{axis}" for name in names for axis in "xyz"], *flat]),
        "long.csv": rows([["frame", "joint", *"xyz"], *([t, j, *CLIP[t, j]] for t, j in np.ndindex(4, 20))]),
        "kinect.csv": rows([t, *np.column_stack([range(20), frame]).ravel()] for t, frame in enumerate(CLIP)),
        "deeplabcut.csv": rows([["bodyparts", *np.repeat(names, 3)], ["coords", *"xyz" * 20], *np.c_[range(4), flat]]),
        "a.trc": rows([["Frame#", "Time", *(c for n in names for c in (n, "", ""))], *np.c_[:4, :4, flat]], "\t"),
        "a.skeleton": rows([[4], *(line for frame in CLIP for line in ([1], [7, 0], [20], *frame))], " "),
        "pose/0_keypoints.json": json.dumps({"people": people}).encode(),
    }


def test_recordings(tmp_path):
    (tmp_path / "pose").mkdir()

    def read(name, content):
        (tmp_path / name).write_bytes(content)
        recording = read_recording(tmp_path / name.split("/")[0], name)
        body = infer_body([recording], None)
        assert np.isfinite(normalised(filled(body.positions(recording, name), body.bones), body)).all()

    files = recordings(tmp_path)
    for name, content in files.items():
        read(name, content)
    for chance in cases(300):
        name = chance.choice(list(files))
        with suppress(ShoalError):
            if name.endswith(".json") and chance.random() < 0.5:
                read(name, json.dumps(mutated_tree(json.loads(files[name]), chance)).encode())
            else:
                read(name, mutated(files[name], chance))


def test_the_parameters_of_a_c3d_file(tmp_path):
    """Bytes are changed in place, so that the rest still makes sense and ezc3d's C++ goes on with them."""
    path = write.c3d(tmp_path / "a", CLIP, [f"j{joint}" for joint in range(20)], 30, analogs=2)
    whole = path.read_bytes()
    for chance in cases(60):
        content = bytearray(whole)
        for _ in range(chance.choice([1, 2, 8])):
            content[chance.choice([chance.randrange(24), chance.randrange(512, 1400)])] = chance.randrange(256)
        path.write_bytes(content)
        with suppress(ShoalError):
            assert read_recording(path, "a").values.ndim == 3


def test_manifests_and_tables(data):
    for number in range(6):
        np.save(data / f"{number}.npy", CLIP + np.eye(20, 3) * number / 9)
    files = [
        (rows([["path", "mask", "group"], *([f"images/0{n}.png", f"masks/0{n}.png", n] for n in range(6))]), None),
        (rows([["path", "label", "split"], *([f"{n}.npy", n % 2, ["train", "test"][n > 4]] for n in range(6))]), None),
        (rows([["y", "x", "day", "site"], *([n / 7, n * n, f"{n + 13}/01/2024", "ab"[n % 2]] for n in range(9))]), "y"),
    ]

    def read(content, target):
        (data / "labels.csv").write_bytes(content)
        return shoal.inspect(data, target=target, quiet=True)

    assert [read(*file).kind for file in files] == ["segmentation", "skeleton", "table"]
    for chance in cases(100):
        content, target = chance.choice(files)
        with suppress(ShoalError):
            assert str(read(mutated(content, chance), target))


def test_options_and_bones(tmp_path):
    typed = {"time": b"1h 30.5m", "max_params": b"1.5M", "folds": b"12", "set": b"width=1..3"}
    body = infer_body([read_recording(np.save(tmp_path / "a.npy", CLIP) or tmp_path / "a.npy", "a")], None)
    for chance in cases(1000):
        name = chance.choice(list(typed))
        with suppress(ShoalError):
            assert 0 < Options.parse(**{name: mutated(typed[name], chance).decode(errors="replace")}).time < np.inf
        (tmp_path / "bones").write_bytes(mutated(chance.choice([b"0,1\nhead neck\n", b"[[0, 1], [1, 2]]"]), chance))
        with suppress(ShoalError):
            assert np.max(read_bones(tmp_path / "bones", body)) < 20


def test_model_json(tmp_path):
    """A model loads only if it is unchanged in meaning."""
    inputs = {
        "segmentation": scene(0)[0],
        "skeleton": CLIP,
        "video": np.array(gesture("wave", np.random.default_rng(0))),
        "table": pd.DataFrame({"age": [30], "noise": 0, "day": "2021-05-17", "site": "east"}),
    }
    models = {}
    for kind, source in inputs.items():
        folder = saved_in_format_1(kind, tmp_path) / "run/model"
        models[kind] = folder, (folder / "model.json").read_bytes(), shoal.load(folder).predict(source)
    for chance in cases(80):
        kind = chance.choice(list(inputs))
        folder, content, expected = models[kind]
        changed = json.dumps(mutated_tree(json.loads(content), chance)).encode()
        (folder / "model.json").write_bytes(changed if chance.random() < 0.7 else mutated(content, chance))
        with suppress(ShoalError):
            np.testing.assert_array_equal(shoal.load(folder).predict(inputs[kind]), expected)
