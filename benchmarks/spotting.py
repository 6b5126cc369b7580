"""Signs and events along a recording.

    python benchmarks/spotting.py signs|actions|unknown|freezing SECONDS

Test clips are joined with a pause of 1.5 s between each two, in which the last frame and then the next first one are
held, with noise. A model that was trained on single clips then gets them as one stream.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from harness import DATA, record
from PIL import Image, ImageOps
from sklearn.metrics import roc_auc_score, roc_curve

import shoal
from shoal.data.spans import Labelling
from shoal.data.video.decoding import every_frame
from shoal.targets.events import event_scores

RATE, PAUSE = 30, 45  # frames a second, and frames


def trained(name, folder, seconds, classes=None):
    """On the commonest classes. Gives the model, and all of the set's test rows."""
    rows = pd.read_csv(DATA / name / "labels.csv")
    rows["path"] = [DATA / name / path for path in rows.path]
    rows = rows[rows.get("copy_of_train", rows.path.map(lambda _: 0)) == 0]
    kept = rows.label.value_counts().index[:classes]
    rows[rows.label.isin(kept)][["path", "label", "subject", "split"]].to_csv(Path(folder, "labels.csv"), index=False)
    run = shoal.fit(folder, out=Path(folder, "run"), time=seconds, metric="accuracy", quiet=True)
    return shoal.load(run), rows[rows.split == "test"].sample(frac=1, random_state=0), run


def streamed(model, clips, labels, noisy):
    """The event scores, the frames a second, and how long after a clip's end its answer came."""
    stream, truth, found, delays, count, spent = model.stream(RATE), [], [], [], 0, 0.0
    for clip, label in zip(clips, labels, strict=True):
        start = (count + PAUSE // 2) / RATE
        truth.append(Labelling(start, start + len(clip) / RATE, label))
        for frame in [
            *(noisy(clip[0]) for _ in range(PAUSE // 2)),
            *clip,
            *(noisy(clip[-1]) for _ in range(PAUSE // 2)),
        ]:
            started = time.perf_counter()
            spans = stream.push(frame)
            count, spent = count + 1, spent + (took := time.perf_counter() - started)
            found += spans
            delays += [count / RATE + took - min(span.end, truth[-1].end) for span in spans]
    scores = event_scores({"": (truth, [Labelling(*span[:3]) for span in [*found, *stream.close()]])})
    return {
        **scores,
        "frames_a_second": count / spent,
        "delay_median_and_90%": np.quantile(delays, [0.5, 0.9]).tolist(),
    }


def at_rest(model, poses, noisy, seconds=5):
    stream = model.stream(RATE)
    spans = [span for pose in poses for _ in range(seconds * RATE) for span in stream.push(noisy(pose))]
    return len([*spans, *stream.close()]) / (len(poses) * seconds / 60)


def signs(seconds):
    rng = np.random.default_rng(0)

    def clip(path):
        rate, frames = every_frame(path, "", 480)
        frames = [np.asarray(ImageOps.pad(Image.fromarray(frame), (640, 480))) for frame in frames]
        return [frames[int(place)] for place in np.arange(0, len(frames) - 0.5, rate / RATE)]

    grain = rng.integers(-4, 5, (7, 480, 640, 1), dtype=np.int16)

    def noisy(frame):
        return (frame + grain[rng.integers(7)]).clip(0, 255).astype(np.uint8)

    with tempfile.TemporaryDirectory() as folder:
        model, rows, run = trained("wlasl100", folder, seconds, 20)
    rows = rows[rows.label.isin(model.classes)]
    scores = streamed(model, map(clip, rows.path), rows.label, noisy)
    resting = at_rest(model, [clip(path)[0] for path in rows.path[:12]], noisy)
    record("spotting", work="wlasl, 20 signs", clip_accuracy=run.score, **scores, at_rest_a_minute=resting)


def actions(seconds):
    """The noise at rest is a hundredth of the body's height, which is about a Kinect's."""
    rng = np.random.default_rng(0)

    def noisy(frame):
        return frame + rng.normal(0, 0.01 / np.sqrt(3) * np.ptp(frame[:, 1]), frame.shape)

    with tempfile.TemporaryDirectory() as folder:
        model, rows, run = trained("nw_ucla", folder, seconds)
    clips = [model.watcher().frames(path, None)[1] for path in rows.path]
    scores = streamed(model, clips, rows.label, noisy)
    resting = at_rest(model, [clip[0] for clip in clips[:60]], noisy)
    record("spotting", work="ucla", clip_accuracy=run.score, **scores, at_rest_a_minute=resting)
    frames = np.concatenate([[*clip, *[clip[-1]] * PAUSE] for clip in clips])[: 6 * 60 * RATE]
    for repeats in (1, 10):
        started, stream = time.perf_counter(), model.stream(RATE)
        spans = sum(1 for _ in stream.through(frame for _ in range(repeats) for frame in frames))
        took, held = time.perf_counter() - started, psutil.Process().memory_info().rss / 1e9
        record(
            "spotting",
            work=f"ucla, {6 * repeats} minutes",
            seconds=round(took, 1),
            gigabytes=round(held, 2),
            spans=spans,
        )


def unknown(seconds):
    with tempfile.TemporaryDirectory() as folder:
        model, rows, run = trained("wlasl100", folder, seconds, 50)
    is_known, confidences = rows.label.isin(model.classes), model.predict_proba(list(rows.path)).max(axis=1)
    passes = confidences >= model.classifier.asked(reject=0.1).least
    rates = {"known_rejected": 1 - passes[is_known].mean(), "unknown_passed": passes[~is_known].mean()}
    record(
        "spotting",
        work="wlasl, 50 unknown",
        auc=roc_auc_score(is_known, confidences),
        **rates,
        said=run.metrics["reject"][1],
    )


def freezing(seconds):
    """By the test's samples of time, which are those of the timeline. Time that was not annotated is left out."""
    with tempfile.TemporaryDirectory() as folder:
        run = shoal.fit(DATA / "daphnet", out=folder, kind="series", folds="subject", time=seconds, quiet=True)
        rows = pd.read_csv(run.path / "test_predictions.csv").query("truth != 'nothing'")
    truth, said = rows.truth == "freeze", rows.prediction == "freeze"
    rates = {"sensitivity": said[truth].mean(), "specificity": 1 - said[~truth].mean()}
    false, true, _ = roc_curve(truth, rows["p(freeze)"])
    rates["sensitivity_at_0.8"] = np.interp(0.2, false, true)
    record("spotting", work="daphnet", seconds=run.metrics["seconds"], **rates, **run.metrics["timeline"])


if __name__ == "__main__":
    {part.__name__: part for part in (signs, actions, unknown, freezing)}[sys.argv[1]](*sys.argv[2:])
