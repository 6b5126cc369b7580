"""Patients and wearables, each beside a plain peer on the same folds.

    python benchmarks/clinic.py turning|all_turns|grades|freezing SECONDS
    python benchmarks/clinic.py archive SECONDS | minirocket

Shoal's seconds cover the whole command, with all its folds. `minirocket` needs aeon alone.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, fitted, record
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score, roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

ARCHIVE = ("Epilepsy", "Libras", "RacketSports", "JapaneseVowels")
WINDOW, RATE, BANDS = 256, 64, ((0.5, 3), (3, 8), (8, 20))


def summary_features(path):
    """The log duration, and each joint's mean place, spread and speed, in the body's own size."""
    joints = np.load(path).astype(float)
    joints[(joints == 0).all(axis=-1)] = np.nan
    joints = pd.DataFrame(joints.reshape(len(joints), -1)).interpolate(limit_direction="both").to_numpy()
    joints = joints.reshape(len(joints), -1, 2)
    centred = joints - np.nanmean(joints, axis=1, keepdims=True)
    joints, centred = (np.nan_to_num(one / np.nanstd(centred)) for one in (joints, centred))
    speeds = np.linalg.norm(np.diff(joints, axis=0), axis=-1)
    return np.hstack([np.log(len(joints)), centred[..., 1].mean(0), centred.std(0).ravel(), speeds.mean(0)])


def left_out(model, features, rows, column):
    pipeline, method = make_pipeline(StandardScaler(), model), "predict_proba" if column == "label" else "predict"
    return cross_val_predict(
        pipeline, features, rows[column], groups=rows.subject, cv=LeaveOneGroupOut(), method=method
    )


def two_classes(features, rows):
    chances = left_out(LogisticRegression(class_weight="balanced", max_iter=2000), features, rows, "label")[:, 1]
    truth = rows.label == rows.label.max()
    return {"balanced_accuracy": balanced_accuracy_score(truth, chances > 0.5), "auc": roc_auc_score(truth, chances)}


def shoal(work, data, seconds, peer, *options):
    run = fitted(data, "--time", seconds, *options)
    kept = ("test", "interval", "subject_level", "confounds", "seconds", "trials")
    members = [f"{one['weight']:.0%} {one['recipe']}" for one in run["winners"]]
    record("clinic", work=work, budget=int(seconds), peer=peer, members=members, **{key: run.get(key) for key in kept})


def turning(seconds, name="twenty_each.csv"):
    rows = pd.read_csv(manifest := DATA / "remap/turning" / name)
    peer = two_classes([summary_features(manifest.parent / path) for path in rows.path], rows)
    shoal(f"turning/{name}", manifest, seconds, peer, "--folds", "subject")


def all_turns(seconds):
    turning(seconds, "labels.csv")


def grades(seconds):
    rows = pd.read_csv((folder := DATA / "remap/sit_to_stand") / "labels.csv").dropna(subset="updrs_3_9")
    features = [summary_features(folder / path) for path in rows.path]
    answers = left_out(RidgeCV(np.geomspace(1, 1e4, 9)), features, rows, "updrs_3_9").round().clip(0, 4)
    peer = {"kappa": cohen_kappa_score(rows.updrs_3_9, answers, weights="quadratic")}
    shoal("sit_to_stand", folder, seconds, peer, "--folds", "subject", "--target", "updrs_3_9", "--problem", "ordinal")


def freezing(seconds):
    """Each labelled span is cut into whole windows of 4 s."""
    spans, rows, features = pd.read_csv(DATA / "daphnet/labels.csv"), [], []
    recordings = {path: pd.read_csv(DATA / "daphnet" / path) for path in set(spans.path)}
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    with tempfile.TemporaryDirectory() as folder:
        for span in spans.itertuples():
            for first in range(round(span.start * RATE), round(span.end * RATE) - WINDOW + 1, WINDOW):
                window = recordings[span.path][first : first + WINDOW]
                window.to_csv(Path(folder, f"{len(rows)}.csv"), index=False)
                rows.append((f"{len(rows)}.csv", span.label, span.subject))
                powers = np.abs(np.fft.rfft(window.iloc[:, 1:], axis=0)) ** 2
                features.append(
                    np.log([powers[(hertz >= low) & (hertz < high)].sum(0) + 1 for low, high in BANDS]).ravel()
                )
        rows = pd.DataFrame(rows, columns=["path", "label", "subject"])
        rows.to_csv(Path(folder, "labels.csv"), index=False)
        options = ("--kind", "series", "--folds", "subject", "--metric", "auc")
        shoal("daphnet", folder, seconds, two_classes(features, rows), *options)


def archive(seconds):
    for name in ARCHIVE:
        shoal(name, DATA / "series" / name, seconds, None, "--metric", "accuracy")


def minirocket():
    """The mean of three seeds. Series of unequal length are resampled to 25 steps."""
    from aeon.classification.convolution_based import MiniRocketClassifier
    from aeon.datasets import load_from_ts_file

    def half(name, which):
        cases, labels = load_from_ts_file(str(DATA / "series" / name / f"{name}_{which}.ts"))
        if isinstance(cases, list):
            cases = [
                [np.interp(np.linspace(0, len(row) - 1, 25), range(len(row)), row) for row in one] for one in cases
            ]
        return np.array(cases), labels

    for name in ARCHIVE:
        train, test = half(name, "TRAIN"), half(name, "TEST")
        scores = [MiniRocketClassifier(random_state=seed).fit(*train).score(*test) for seed in range(3)]
        record("clinic", work=name, peer={"accuracy": np.mean(scores)})


if __name__ == "__main__":
    parts = (turning, all_turns, grades, freezing, archive, minirocket)
    {part.__name__: part for part in parts}[sys.argv[1]](*sys.argv[2:])
