import csv
import json
import shutil

import numpy as np
import pytest
import torch
from conftest import missing
from scenes import run_shoal

import shoal
from shoal import ShoalError
from shoal.data.video import mediapipe_files
from shoal.data.video.decoding import read_footage
from shoal.data.video.landmarks import Landmarks
from shoal.data.video.signer import hands_seen
from shoal.progress import Progress
from shoal.tasks.video import extraction
from shoal.tasks.video.config import INCEPTION
from shoal.tasks.video.demo import gesture, write_clip, write_demo
from shoal.tasks.video.feature_route import FeatureRoute
from shoal.tasks.video.features import Features, Weights
from shoal.training.hardware import Hardware

QUICK = {"trials": 1, "epochs": 1, "quiet": True}
TINY = {"backbone": "scratch", "width": 16}
SMALL = {"backbone": "mobilenetv3_large_100.ra_in1k", "pixels": 64, "extracted": 4, "width": 16}
SIGNS = ("thin", "go", "bed", "help")
WAVE = np.array(gesture("wave", np.random.default_rng(99), person=42))


@pytest.fixture(scope="module")
def gestures(tmp_path_factory):
    home = tmp_path_factory.mktemp("gestures")
    write_demo(home / "data")
    options = {**QUICK, "epochs": 12, "set": {**TINY, "width": 32, "pixels": 32}}
    return shoal.fit(home / "data", out=home / "run", **options), home / "data"


@pytest.fixture
def clips(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOAL_CACHE", str(tmp_path / "cache"))
    rng = np.random.default_rng(0)
    for name in ("raise", "wave"):
        (tmp_path / "data" / name).mkdir(parents=True)
        for take in range(5):
            write_clip(tmp_path / f"data/{name}/{take}.mp4", gesture(name, rng, take)[: 3 + 9 * take])
    (tmp_path / "data/wave/about.json").write_text("{}")
    return tmp_path / "data"


@pytest.fixture
def calls(monkeypatch):
    """The number of frames of each clip that a backbone reads."""
    seen, features = [], Weights.features
    monkeypatch.setattr(Weights, "features", lambda self, frames: (seen.append(len(frames)), features(self, frames))[1])
    return seen


@pytest.fixture(scope="module")
def landmark_models():
    try:
        mediapipe_files.model_files()
    except ShoalError as error:
        missing(str(error))


def test_recognises_gestures_of_unseen_signers_from_files_and_arrays(gestures):
    run, data = gestures
    assert (run.metrics["kind"], len(run.metrics["subjects"])) == ("video", 2)
    assert run.score > 0.8
    assert "trained from scratch" in run.metrics["findings"][0]
    assert shoal.load(run).predict(WAVE) == "wave"
    assert shoal.load(run).predict([data / "person0_circle_0.mp4", WAVE]) == ["circle", "wave"]


def test_predict_reproduces_the_test_from_raw_clips_and_lists_the_likeliest(gestures, tmp_path, monkeypatch):
    run, data = gestures
    monkeypatch.setenv("SHOAL_CACHE", str(tmp_path / "cold"))
    assert run_shoal("predict", run.path, data, "--out", "out.csv", "--top", 3, cwd=tmp_path).returncode == 0
    rows = {row["path"]: row for row in csv.DictReader((tmp_path / "out.csv").open())}
    for tested in csv.DictReader((run.path / "test_predictions.csv").open()):
        row = rows[tested["path"]]
        assert row["prediction"] == row["top1"] == tested["prediction"]
        shares = sorted((float(share) for column, share in row.items() if column.startswith("p(")), reverse=True)
        assert [float(row[f"top{place}_p"]) for place in (1, 2, 3)] == shares[:3]
    assert not list((tmp_path / "cold").rglob("*.npz"))


def test_features_are_computed_once_across_runs_renames_and_interruptions(
    clips, tmp_path, calls, pretrained, monkeypatch
):
    def interrupt(self, phase, detail=""):
        if detail.startswith("4 of") and phase == "extracting":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Progress, "show", interrupt)
        shoal.fit(clips, out=tmp_path / "run", set=SMALL, **QUICK)
    shoal.fit(clips, out=tmp_path / "run", set=SMALL, **QUICK)
    (clips / "wave/4.mp4").rename(clips / "wave/renamed.mp4")
    shoal.fit(clips, out=tmp_path / "other", set=SMALL, seed=1, **QUICK)
    assert sum(frames > 1 for frames in calls) == 10


def test_finetuning_changes_the_backbone_by_training_clips_alone(clips, tmp_path, pretrained):
    def fitted(out, trials=1):
        run = shoal.fit(clips, out=tmp_path / out, set={**SMALL, "finetune": True}, **{**QUICK, "trials": trials})
        return shoal.load(run).reader.weights

    tuned, start = fitted("run"), Weights.pretrained(SMALL["backbone"], True, Hardware.choose("cpu"))
    moved = (tuned.backbone.network.conv_stem.weight - start.backbone.network.conv_stem.weight).abs().max()
    assert 0 < moved < 0.01
    assert fitted("run", trials=2).digest == tuned.digest
    split = json.loads((tmp_path / "run/plan.json").read_text())["split"]
    for name in split["test"] + split["validation"]:
        write_clip(clips / name, gesture("circle", np.random.default_rng(list(name.encode()))))
    assert fitted("spoiled").digest == tuned.digest


@pytest.mark.slow
@pytest.mark.parametrize("gain", [2, -2])
def test_an_ample_budget_tries_finetuning_and_validation_decides(clips, tmp_path, pretrained, monkeypatch, gain):
    probe = FeatureRoute._probe
    monkeypatch.setattr(FeatureRoute, "_probe", lambda self, one: probe(self, one) + gain * one.weights.finetuned)
    run = shoal.fit(clips, out=tmp_path / "run", set=SMALL, time="10h", **QUICK)
    assert shoal.load(run).reader.weights.finetuned == (gain > 0)


@pytest.mark.parametrize(("left", "frames"), [(1000, 24), (260, 12), (60, 4), (45, None)])
def test_a_short_budget_takes_fewer_frames_or_says_how_long_it_needs(clips, monkeypatch, left, frames):
    monkeypatch.setattr(extraction.Extraction, "seconds_a_clip", [24, 12, 4])
    progress = Progress()
    progress.seconds_left = lambda: left
    plan = extraction.Extraction(
        [Landmarks(n) for n in (24, 12, 4)], shoal.inspect(clips).task.videos.sources, progress
    )
    if frames:
        assert plan.affordable().frames == frames
    else:
        with pytest.raises(ShoalError, match=r"takes about 0:40 here.* --time 4m"):
            plan.affordable()


def test_a_clip_that_does_not_decode_is_named_before_any_extraction(clips, tmp_path, calls):
    (clips / "wave/cut.mp4").write_bytes((clips / "wave/4.mp4").read_bytes()[:900])
    with pytest.raises(ShoalError, match=r"wave/cut\.mp4: is cut short"):
        shoal.fit(clips, out=tmp_path / "run", set=TINY, **QUICK)
    assert not calls
    assert "Video: 10 clips of 3 to" in str(shoal.inspect(clips, skip_bad=True))


def test_without_the_extra_fit_says_how_to_get_it_and_missing_weights_are_an_error(
    clips, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(mediapipe_files, "is_installed", lambda: False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "none"))
    mediapipe_files.model_files.cache_clear()
    with pytest.raises(ShoalError, match=r"weights of inception_v3\.tv_in1k can't be downloaded"):
        shoal.fit(clips, out=tmp_path / "run", trials=1)
    assert 'pip install ".[landmarks]"' in capsys.readouterr().out
    with pytest.raises(ShoalError, match=r"\[landmarks\]"):
        shoal.fit(clips, out=tmp_path / "run", model="landmarks", **QUICK)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "i3d"}, "Choose from: inception-bilstm, landmarks"),
        ({"set": {"backbone": "resnet"}}, "timm has no pretrained model"),
        ({"set": {**TINY, "widht": 3}}, "Did you mean width"),
        ({"set": {**TINY, "finetune": False}}, "needs finetune=true"),
        ({"set": {"pixels": (64, 96)}}, "takes one value"),
        ({"set": TINY, "folds": 2}, "would see the test clips"),
    ],
)
def test_a_bad_option_is_refused_before_any_extraction(clips, tmp_path, calls, options, message):
    with pytest.raises(ShoalError, match=message):
        shoal.fit(clips, out=tmp_path / "run", **QUICK, **options)
    assert not calls


@pytest.mark.slow
def test_the_fast_inception_agrees_with_timms_own(real_data):
    import timm

    from shoal.tasks.pretrained import fetch_weights

    reader = Features(Weights.pretrained(INCEPTION, False, Hardware.choose("cpu")), 4, 299)
    footage = read_footage(real_data / "wlasl100/videos/00623.mp4", "", 4, 299)
    saved = {"file": str(fetch_weights(INCEPTION).path)}
    plain = timm.create_model(INCEPTION, pretrained=True, pretrained_cfg_overlay=saved, num_classes=0).eval()
    config = plain.pretrained_cfg
    x = (torch.from_numpy(reader.pictures(footage)[0]) / 255 - torch.tensor(config["mean"])) / torch.tensor(
        config["std"]
    )
    with torch.no_grad():
        expected = plain(x.permute(0, 3, 1, 2))
    assert torch.cosine_similarity(torch.from_numpy(reader(footage)["features"]), expected).min() > 0.999


@pytest.mark.slow
def test_the_published_method_runs_whole(clips, tmp_path):
    run = shoal.fit(clips, out=tmp_path / "run", published=True, set={"pixels": 96, "extracted": 4}, **QUICK)
    model = shoal.load(run)
    lstm = model.network.members[0].network.lstm
    assert (lstm.input_size, lstm.hidden_size, lstm.num_layers, lstm.bidirectional) == (2048, 256, 2, True)
    assert (model.reader.weights.name, model.reader.weights.finetuned) == (INCEPTION, True)


@pytest.mark.slow
def test_landmarks_are_refused_where_there_are_no_people(landmark_models, clips, tmp_path):
    with pytest.raises(ShoalError, match="need a person with a hand or the legs in view"):
        shoal.fit(clips, out=tmp_path / "run", model="landmarks", **QUICK)


@pytest.mark.slow
def test_landmarks_are_the_default_on_real_signs_and_read_left_handed_ones(landmark_models, real_data, tmp_path):
    rows = [row for row in csv.DictReader((real_data / "wlasl100/labels.csv").open()) if row["label"] in SIGNS]
    lines = [f"{real_data / 'wlasl100' / row['path']},{row['label']},{row['subject']}" for row in rows]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,signer", *lines]))
    run = shoal.fit(
        tmp_path / "labels.csv", out=tmp_path / "run", trials=1, epochs=60, set={"extracted": 8}, quiet=True
    )
    assert run.score > 0.6
    assert any("By signer: signer" in note for note in run.metrics["notes"])
    model = shoal.load(shutil.copytree(run.path / "model", tmp_path / "moved"))
    footages = [read_footage(real_data / "wlasl100" / row["path"], "", 48, 720) for row in rows[::5]]
    assert hands_seen(model.reader(footages[0])).any(axis=1).mean() > 0.5
    mirrored = model.predict([np.array(footage.frames)[:, :, ::-1] for footage in footages])
    assert np.mean([label == row["label"] for label, row in zip(mirrored, rows[::5], strict=True)]) > 0.7
    assert model.predict(np.zeros((3, 64, 64, 3), np.uint8)) is None
    graph = shoal.fit(
        tmp_path / "labels.csv", out=tmp_path / "graph", set={"extracted": 8, "family": "sbgc-lstm"}, **QUICK
    )
    assert isinstance(shoal.load(graph).network.members[0].network, shoal.nets.SBGCLSTM)
