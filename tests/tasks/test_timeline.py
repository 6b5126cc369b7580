"""Spans along a recording, live and from a file; and no answer where there is nothing to say."""

import runpy
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch

import shoal
from shoal import ShoalError
from shoal.data.skeleton.recording import filled
from shoal.data.spans import Labelling
from shoal.data.video.decoding import every_frame
from shoal.nets.preprocessing import with_lost_joints
from shoal.progress import Progress
from shoal.targets.events import event_scores
from shoal.tasks import kind_named
from shoal.tasks.model import Request
from shoal.tasks.skeleton.demo import walk

RIDGE = {"model": "ridge", "trials": 1, "quiet": True, "set": {"kernels": 200}}
POSE = walk("normal", np.random.default_rng(0))[0]
ARMS = {"left": [5, 6, 7], "right": [9, 10, 11]}
SIGNS = [f"{arm} {axis}" for arm in ARMS for axis in "xyz"]


def sign(name, rng):
    """An arm goes out along an axis and comes back, in about a second and a half."""
    (arm, axis), reach = name.split(), np.sin(np.linspace(0, np.pi, rng.integers(40, 55))) ** 2
    frames = np.repeat(POSE[None], len(reach), axis=0)
    frames[:, ARMS.get(arm, [14, 15, 18, 19]), "xyz".index(axis)] += rng.uniform(0.35, 0.5) * reach[:, None]
    return frames + rng.normal(0, 0.003, frames.shape)


def rest(frames, rng):
    return POSE + rng.normal(0, 0.003, (frames, *POSE.shape))


def joined(names, seed):
    rng, parts, spans = np.random.default_rng(seed), [], []
    for name in names:
        parts += [rest(rng.integers(30, 50), rng), sign(name, rng)]
        end = sum(map(len, parts)) / 30
        spans.append(Labelling(end - len(parts[-1]) / 30, end, name))
    return np.concatenate([*parts, rest(40, rng)]), spans


def write_recordings(folder, count):
    rows = []
    for number in range(count):
        frames, spans = joined(np.random.default_rng(number).permutation(SIGNS), number)
        np.save(folder / f"{number}.npy", frames)
        rows += [(f"{number}.npy", *span) for span in spans]
    pd.DataFrame(rows, columns=["path", "start", "end", "label"]).to_csv(folder / "labels.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def on_clips(tmp_path_factory):
    home, rng = tmp_path_factory.mktemp("clips"), np.random.default_rng(0)
    for name in SIGNS:
        (home / "data" / name).mkdir(parents=True)
        for take in range(12):
            np.save(home / f"data/{name}/{take}.npy", sign(name, rng))
    return shoal.fit(home / "data", out=home / "run", **RIDGE)


@pytest.fixture(scope="module")
def on_spans(tmp_path_factory):
    data = write_recordings(tmp_path_factory.mktemp("spans"), 10)
    return shoal.fit(data, out=tmp_path_factory.mktemp("run") / "run", **RIDGE)


@pytest.fixture(params=["on_clips", "on_spans"])
def run(request):
    return request.getfixturevalue(request.param)


def test_a_timeline_finds_each_sign_and_a_stream_agrees_with_it(run, tmp_path):
    model, (frames, truth) = shoal.load(run), joined(SIGNS * 2, 99)
    frames[:9] = np.nan  # nobody is there yet, which must not shift the times
    np.save(tmp_path / "a.npy", frames)
    model.predict_files([tmp_path / "a.npy"], tmp_path / "out.csv", Progress(), Request(timeline=True))
    rows = pd.read_csv(tmp_path / "out.csv")
    assert list(rows) == ["path", "start", "end", "prediction", "probability"]
    assert list(rows.prediction) == SIGNS * 2
    np.testing.assert_allclose(rows[["start", "end"]], [span[:2] for span in truth], atol=0.5)
    stream = model.stream(30)
    live = [(span, number / 30) for number, frame in enumerate(frames) for span in stream.push(frame)]
    assert [span[:3] for span in [*(span for span, _ in live), *stream.close()]] == list(
        rows.iloc[:, 1:4].itertuples(index=False)
    )
    if model.windows is None:
        assert max(said - true.end for (_, said), true in zip(live, truth, strict=True)) <= 0.5


def test_at_rest_there_is_nothing(run, tmp_path):
    model, still = shoal.load(run), rest(900, np.random.default_rng(1))
    np.save(tmp_path / "still.npy", still)
    assert model.predict(still[:60]) is None
    model.predict_files([tmp_path / "still.npy"], tmp_path / "out.csv", Progress(), Request(timeline=True))
    assert (tmp_path / "out.csv").read_text().split() == ["path,start,end,prediction,probability"]


def test_a_cut_to_another_place_is_no_movement(on_clips):
    still = rest(200, np.random.default_rng(1))
    still[100:] += 1.5
    assert shoal.load(on_clips).timeline(still) == []


def test_a_stream_holds_no_more_after_a_long_time(run):
    stream, frames = shoal.load(run).stream(30), joined(SIGNS, 5)[0]
    tracemalloc.start()
    held = []
    for _ in range(4):
        for frame in frames:
            stream.push(frame)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[1] < frames.nbytes / 2


def test_evaluate_scores_by_time_and_by_events(run, tmp_path):
    metrics = shoal.evaluate(run, write_recordings(tmp_path, 2), out=tmp_path / "check", quiet=True)
    assert (metrics["timeline"]["event_f1"], metrics["timeline"]["events"]) == (1, 12)
    assert metrics["test"]["accuracy"] > 0.7 and "nothing" in metrics["classes"]
    assert all(part in (tmp_path / "check/report.html").read_text() for part in ("By events", "Along the time"))


def test_no_recording_crosses_the_split(on_spans):
    tested = pd.read_csv(on_spans.path / "test_predictions.csv")
    assert tested.subject.nunique() == 2 and on_spans.metrics["timeline"]["events"] == 12


def test_a_manifest_of_spans_gets_an_answer_for_each(run, tmp_path):
    shoal.load(run).predict_files([write_recordings(tmp_path, 2)], tmp_path / "out.csv", Progress())
    assert list(pd.read_csv(tmp_path / "out.csv").prediction) == list(pd.read_csv(tmp_path / "labels.csv").label)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0.npy,2,1,a", "row 62: '2' to '1' is no span"),
        ("0.npy,0,0:09,a", "overlap"),
        ("0.npy,900,901,a", "a span after"),
    ],
)
def test_a_bad_span_is_named_before_training(tmp_path, row, message):
    with (write_recordings(tmp_path, 10) / "labels.csv").open("a") as file:
        print(row, file=file)
    with pytest.raises(ShoalError, match=message):
        shoal.fit(tmp_path, out=tmp_path / "run", **RIDGE)


def test_a_tremor_is_found_along_a_series(tmp_path):
    def recording(seed):
        rng, seconds = np.random.default_rng(seed), np.arange(1500) / 50
        start = rng.uniform(8, 16)
        is_frozen = (seconds > start) & (seconds < start + 6)
        return np.sin(2 * np.pi * np.where(is_frozen, 6, 1) * seconds)[:, None] + rng.normal(0, 0.2, (1500, 2)), start

    rows = ["path,start,end,label"]
    for number in range(6):
        values, start = recording(number)
        np.save(tmp_path / f"{number}.npy", values)
        rows += [
            f"{number}.npy,{a},{b},{c}"
            for a, b, c in ((0, start, "no freeze"), (start, start + 6, "freeze"), (start + 6, 30, "no freeze"))
        ]
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    run, (values, start) = shoal.fit(tmp_path, out=tmp_path / "run", kind="series", rate=50, **RIDGE), recording(9)
    (span,) = (span for span in shoal.load(run).timeline(values.T) if span.prediction == "freeze")
    assert span[:2] == pytest.approx((start, start + 6), abs=1.5)
    assert run.metrics["positive"] == "freeze"


def test_what_is_unlike_every_class_can_be_refused(on_clips):
    model, rng = shoal.load(on_clips), np.random.default_rng(3)
    known, strange = [sign(name, rng) for name in SIGNS * 5], [sign("legs z", rng) for _ in range(10)]
    assert None not in model.predict(strange)
    assert model.predict(strange, reject=0.1) == [None] * 10
    assert model.predict(known, reject=0.1).count(None) <= 6
    assert [rates["share"] for rates in on_clips.metrics["reject"]] == [0.05, 0.1, 0.2]


def test_an_event_counts_once_and_only_with_its_label_and_half_its_time():
    truth = [Labelling(0, 10, "a"), Labelling(20, 30, "b"), Labelling(50, 60, "a")]
    found = [Labelling(1, 12, "a"), Labelling(20, 30, "a"), Labelling(50, 54, "a"), Labelling(54, 60, "a")]
    scores = event_scores({"one": (truth, found)})
    assert (scores["event_f1"], scores["false_alarms_a_minute"]) == (4 / 7, 2)


def test_the_graph_fills_lost_joints_as_reading_does(on_clips):
    frames, bones = sign("left x", np.random.default_rng(0)), shoal.load(on_clips).body.bones
    frames[:3, 2] = frames[10:20, 6] = frames[-2:, 0] = frames[:, 9:12] = np.nan
    mended = with_lost_joints(torch.tensor(frames[None], dtype=torch.float32), bones)[0]
    np.testing.assert_allclose(mended, filled(frames, bones), atol=1e-5)


@pytest.mark.slow
def test_export_gives_a_sample_and_copes_with_lost_joints(on_clips, tmp_path):
    folder = shutil.copytree(on_clips.path / "model", tmp_path / "model")
    session, sample = onnxruntime.InferenceSession(shoal.export(folder)), np.load(folder / "sample.npz")
    np.testing.assert_allclose(session.run(None, {"joints": sample["joints"]})[0], sample["probabilities"], atol=1e-4)
    frames = sign("left x", np.random.default_rng(0)).astype(np.float32)
    frames[10:20, 6] = frames[:, 10:12] = np.nan
    np.testing.assert_allclose(
        session.run(None, {"joints": frames[None]})[0][0], shoal.load(folder).predict_proba(frames), atol=1e-3
    )


@pytest.mark.slow
def test_video_is_watched_as_a_camera_would_give_it(tmp_path, capsys):
    kind_named("video").write_demo(data := tmp_path / "data")
    run = shoal.fit(
        data, out=tmp_path / "run", trials=2, epochs=30, set={"backbone": "scratch", "pixels": 32}, quiet=True
    )
    model, rows = shoal.load(run), pd.read_csv(data / "labels.csv")[::17]
    rate, clips = (
        every_frame(data / rows.path[0], "", 720)[0],
        [list(every_frame(data / one, "", 720)[1]) for one in rows.path],
    )
    frames = np.array([frame for clip in clips for frame in [clip[0]] * 20 + clip + [clip[-1]] * 20])
    found = [span.prediction for span in model.timeline(frames, rate=rate)]
    assert len(found) == len(rows) and np.mean(rows.label == found) > 0.6
    assert model.predict(frames[:20]) is None
    runpy.run_path(str(Path(__file__).parents[2] / "examples/live.py"))["watch"](run, data / rows.path[0])
    assert "said at" in capsys.readouterr().out
