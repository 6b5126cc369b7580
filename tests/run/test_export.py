"""onnxruntime alone, on every network, against Shoal's own full-precision answers."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from scenes import QUICK, run_shoal, saved_in_format_1, scene, write_set

import shoal
from shoal import ShoalError
from shoal.data.video.landmarks import Landmarks
from shoal.data.video.signer import SIGNER
from shoal.nets import Ensemble
from shoal.run.saved_model import stage_model
from shoal.tasks.segmentation.model import FROZEN
from shoal.tasks.skeleton.demo import walk
from shoal.tasks.skeleton.demo import write_demo as write_walks
from shoal.tasks.video.config import INCEPTION
from shoal.tasks.video.demo import gesture
from shoal.tasks.video.features import Features, Weights
from shoal.tasks.video.model import VideoModel, backbone_tensors, clip_from, described
from shoal.tasks.video.recipes import feature_recipes, frame_architecture, landmark_recipes, sign_architecture
from shoal.training.hardware import Hardware

pytestmark = pytest.mark.slow

CPU = Hardware(torch.device("cpu"), bf16=False)
RNG = np.random.default_rng(0)


def fixture(kind, tmp_path):
    return saved_in_format_1(kind, tmp_path) / "run/model"


def staged(spec, networks, folder, **tensors):
    return stage_model(spec, {**Ensemble(networks).state_dict(), **tensors}, folder)


def joined(models, folder, **tensors):
    spec = {**models[0].spec, "members": [model.spec["members"][0] for model in models]}
    spec["sharpness"] = [1.0] * len(models)
    spec["weights"] = [2 * place / len(models) / (len(models) + 1) for place in range(1, len(models) + 1)]
    return staged(spec, [model.network.members[0] for model in models], folder, **tensors)


def untrained(members, reader, folder):
    classes = {"classes": list("abc"), "class_weights": [1, 1, 1], "positive": None, "problem": "classification"}
    spec = {"kind": "video", "members": members, "reading": described(reader), "inputs": [], **classes}
    return staged(spec, [VideoModel.build(spec, one) for one in members], folder, **backbone_tensors(reader))


def holds(run, inputs, expected):
    """At a batch of one, and of all."""
    path = shoal.export(run)
    session = onnxruntime.InferenceSession(path)
    graph = json.loads(path.with_suffix(".json").read_text())["onnx"]
    assert [(port["name"], port["shape"]) for port in graph["inputs"]] == [
        (i.name, i.shape) for i in session.get_inputs()
    ]
    assert graph["before"] and str(Path(shoal.__file__).parent).encode() not in path.read_bytes()
    for count in (1, len(expected)):
        answers = session.run(None, {name: values[:count] for name, values in inputs.items()})[0]
        np.testing.assert_allclose(answers, expected[:count], atol=1e-4, rtol=0)
    return session


def inputs_of(model, sources):
    each = [model.graph_inputs(source) for source in sources]
    return {name: np.concatenate([one[name] for one in each]) for name in each[0]}


def test_a_unet_reproduces_its_test_score_from_raw_pixels_of_any_size(trained, tmp_path):
    run, _ = trained
    folder = shutil.copytree(run.path / "model", tmp_path / "model")
    model, tested = shoal.load(folder), pd.read_csv(run.path / "test_predictions.csv").path
    images, truth = map(np.array, zip(*(scene(int(Path(path).stem)) for path in tested), strict=True))
    raw = images.transpose(0, 3, 1, 2).astype(np.float32)
    session = holds(folder, {"pixels": raw}, model.network(torch.from_numpy(raw)).detach().numpy())
    water = session.run(None, {"pixels": raw})[0].argmax(axis=1) == 1
    overlaps = [(a & b).sum() / (a | b).sum() for a, b in ((water, truth), (~water, ~truth))]
    assert np.mean(overlaps) == pytest.approx(run.score, abs=0.005)
    assert session.run(None, {"pixels": raw[:, :, :19, :31]})[0].shape == (len(raw), 2, 19, 31)


def test_an_ensemble_of_pretrained_encoders(pretrained, tmp_path):
    data, options = write_set(tmp_path / "data"), {**QUICK, "epochs": 1}
    models = [
        shoal.load(shoal.fit(data, out=tmp_path / name, **{**options, "set": {"encoder": name, "downscale": 1 + n}}))
        for n, name in enumerate(pretrained)
    ]
    encoder = {FROZEN + name: value for name, value in models[0].whole.encoder.transformer.state_dict().items()}
    both = shoal.load(run := joined(models, tmp_path, **encoder))
    inputs = inputs_of(both, [scene(number)[0] for number in range(3)])
    holds(run, inputs, both.whole(torch.from_numpy(inputs["pixels"])).detach().numpy())


@pytest.mark.parametrize(
    "options", [None, {"published": True, "set": {"width": 16, "frames": 8}}, {"model": "ridge"}], ids=str
)
def test_a_skeleton_model_takes_raw_joints_in_any_units(tmp_path, options, monkeypatch):
    monkeypatch.setattr("shoal.tasks.sequence.trainer.RULES_AT_STEP", 2)
    run = fixture("skeleton", tmp_path)
    if options:
        write_walks(tmp_path / "data")
        run = shoal.fit(tmp_path / "data", out=tmp_path / "run", trials=1, epochs=3, quiet=True, **options)
    raw = np.array([1000 * walk(gait, RNG)[:50] + 77 for gait in ("normal", "slow", "limp_left")], dtype=np.float32)
    model = shoal.load(run)
    session = holds(run, {"joints": raw}, model.predict_proba(raw))
    model.rest = None  # nothing moves in one frame, and the graph answers all the same
    for short in (raw[0, :1], raw[0, :7]):
        np.testing.assert_allclose(
            session.run(None, model.graph_inputs(short))[0][0], model.predict_proba(short), atol=1e-4
        )


def test_the_tiny_backbone_through_the_command_line(tmp_path):
    run = fixture("video", tmp_path)
    result = run_shoal("export", run, cwd=tmp_path)
    assert (result.returncode, result.stderr, (run / "model.onnx").exists()) == (0, "", True)
    model = shoal.load(run)
    model.reader.weights.hardware = CPU
    clips = [np.array(gesture(name, np.random.default_rng(1))) for name in ("raise", "lower")]
    holds(run, inputs_of(model, clips), model.predict_proba(clips))


@pytest.mark.parametrize("published", [False, True])
def test_inception_and_its_bilstm(pretrained, tmp_path, published):
    reader = Features(Weights.pretrained(INCEPTION, not published, CPU), 4, 112)
    clips = [np.array(gesture(name, RNG)) for name in ("raise", "wave")]
    recipes = feature_recipes(4, {}, published)[:2]
    members = [frame_architecture(recipe.defaults(), 2048 if published else 2320) for recipe in recipes]
    model = shoal.load(run := untrained(members, reader, tmp_path))
    model.reader.weights.hardware = CPU
    holds(run, inputs_of(model, clips), model.predict_proba(clips))


def test_every_family_on_landmarks(tmp_path, monkeypatch):
    recipes = (recipe for recipe in landmark_recipes({"frames": "8"}) if " " not in recipe.name)
    members = [sign_architecture(recipe.defaults() | {"graph_width": 16}, SIGNER) for recipe in recipes]
    model = shoal.load(run := untrained(members, Landmarks(8), tmp_path))
    monkeypatch.setattr(VideoModel, "clip_of", lambda _, name: clip_from(found[name], {}))
    found = {name: {"joints": RNG.uniform(0, 200, (9, 75, 3)), "rate": 10} for name in "xyz"}
    inputs = inputs_of(model, list(found))
    inputs["joints"] = inputs["joints"] * 80 + np.array([160, 90, 0], dtype=np.float32)  # in pixels again
    holds(run, inputs, model.predict_proba(list(found)))


def test_an_ensemble_of_every_table_recipe(tmp_path):
    data = saved_in_format_1("table", tmp_path) / "data"
    options = {"target": "strength", "trials": 1, "epochs": 2, "quiet": True}
    names = ("wavelet", "sbgc-lstm", "trees", "linear", "quadratic")
    runs = [shoal.fit(data, out=tmp_path / name, model=name, **options) for name in names]
    run = joined([shoal.load(one) for one in (*runs, data.parent / "run")], tmp_path)
    rows = pd.DataFrame(
        {"age": [3, 40, None], "noise": [None, 1, 0], "day": "2021-05-17", "site": ["East", "south", ""]}
    )
    model = shoal.load(run)
    holds(run, model.graph_inputs(rows), model.predict(rows)[:, None])


@pytest.mark.parametrize("classifies", [False, True])
def test_an_exact_rbf_network_keeps_its_digits_on_raw_rows(tmp_path, classifies):
    x = RNG.uniform(-1.5, 1.5, (500, 2))
    y = (x**2 - 10 * np.cos(2 * np.pi * x)).sum(axis=1)
    pins = (
        {}
        if classifies
        else {"basis": "gaussian", "smoothing": 0, "spread": 0.35, "relevance": 0, "transform": "standard"}
    )
    frame = pd.DataFrame(x).assign(y=y > 0 if classifies else y)
    model = shoal.load(shoal.fit(frame, target="y", model="rbf", out=tmp_path / "run", trials=1, set=pins, quiet=True))
    assert classifies or model.network.members[0].network.weights.abs().max() > 1e4
    holds(
        tmp_path / "run", {"rows": x[:9]}, model.predict_proba(x[:9]) if classifies else model.predict(x[:9])[:, None]
    )


def test_a_graph_that_answers_otherwise_is_not_written(tmp_path, monkeypatch):
    run, real = fixture("table", tmp_path), onnxruntime.InferenceSession.run
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", lambda *given: [real(*given)[0] + 1])
    with pytest.raises(ShoalError, match="Nothing was written"):
        shoal.export(run)
    assert not (run / "model.onnx").exists()


def test_a_network_that_cannot_be_converted_gets_a_message(tmp_path, monkeypatch):
    monkeypatch.setattr("shoal.nets.tabular._bend", lambda z: torch.special.zeta(z, z))
    with pytest.raises(ShoalError, match=r"can't convert .*zeta"):
        shoal.export(fixture("table", tmp_path))
