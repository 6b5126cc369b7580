"""Sign recognition on WLASL100, beside an SVM on the same landmarks and the published head on the same features.

    python benchmarks/video.py scores [landmarks|inception-bilstm] | speed

"given" is the `split` of labels.csv, from an empty cache. "unseen" drops it, and tests on new signers. It reuses that
cache, so it gets about the time that was left after extraction.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, measured, record, resampled

SIGNS = DATA / "wlasl100"
BUDGETS = {"landmarks": {"given": "15m", "unseen": "7m"}, "inception-bilstm": {"given": "10m", "unseen": "5m"}}


def scores(models="landmarks,inception-bilstm"):
    for model in models.split(","):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["SHOAL_CACHE"] = str(Path(folder, "cache"))
            for split in BUDGETS[model]:
                table = pd.read_csv(SIGNS / "labels.csv").drop(columns=["split"] * (split == "unseen"))
                table.assign(path=[SIGNS / path for path in table.path]).to_csv(Path(folder, "labels.csv"), index=False)
                fit(Path(folder), model, split)


def fit(folder, model, split):
    chosen = ["--model", model] * (model != "landmarks")
    command = [
        "-m",
        "shoal",
        "fit",
        folder / "labels.csv",
        "--out",
        folder / split,
        "--time",
        BUDGETS[model][split],
        *chosen,
    ]
    _, seconds, gigabytes = measured(*command)
    metrics, plan = (json.loads((folder / split / name).read_text()) for name in ("metrics.json", "plan.json"))
    record("video", split=split, model=model, **metrics["test"], interval=metrics["interval"],
           samples=metrics["samples"], seconds=seconds, gigabytes=gigabytes, trials=metrics["trials"],
           winners=metrics["winners"], reading=plan["choices"], peer=peer(folder, split, plan))  # fmt: skip


def peer(folder, split, plan):
    """The best of three strengths on the test set, which flatters it: an SVM on the landmarks, or ridge on features."""
    from sklearn.linear_model import RidgeClassifier
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    import shoal
    from shoal.data.sequences import Clips
    from shoal.data.video.signer import HANDS

    model, table = shoal.load(folder / split), pd.read_csv(folder / "labels.csv")
    clips = [model.clip_of(path) for path in table.path]
    found = np.array([clip is not None for clip in clips])
    x = resampled(Clips.joined(filter(None, clips)), 16)
    if plan["choices"]["model"] == "landmarks":
        for hand in HANDS:
            x[:, :, hand[1:]] -= x[:, :, hand[:1]]
        x, peers = x.reshape(len(x), -1), [SVC(kernel="linear"), SVC(C=10), SVC(C=100)]
    else:
        x, peers = x.mean(axis=1), [RidgeClassifier(alpha) for alpha in (10, 100, 1000)]
    test, labels = table.path.isin(plan["split"]["test"]).to_numpy()[found], table.label.to_numpy()[found]
    x = StandardScaler().fit(x[~test]).transform(x)
    hits = [(one.fit(x[~test], labels[~test]).predict(x[test]) == labels[test]).sum() for one in peers]
    return max(hits) / len(plan["split"]["test"])


def speed():
    """Inception's features against plain fp32 timm, on the whole network."""
    import timm
    import torch

    from shoal.data.video.decoding import read_footage
    from shoal.tasks.pretrained import fetch_weights
    from shoal.tasks.video.config import INCEPTION
    from shoal.tasks.video.features import Features, Weights
    from shoal.training.hardware import Hardware

    weights = Weights.pretrained(INCEPTION, False, Hardware.choose("cpu"))
    saved = {"file": fetch_weights(INCEPTION).path}
    plain = timm.create_model(INCEPTION, pretrained=True, pretrained_cfg_overlay=saved, num_classes=0).eval()
    paths = sorted((SIGNS / "videos").iterdir())[::100]
    batches = [Features(weights, 16, 299).pictures(read_footage(path, "", 48, 448))[0] for path in paths]

    def plainly(frames):
        x = (torch.from_numpy(frames) - weights.backbone.mean) / weights.backbone.deviation
        with torch.inference_mode():
            return plain(x.permute(0, 3, 1, 2).contiguous()).numpy()

    times, cosines = {"plain": [], "shoal": []}, []
    for batch in batches:
        results = []
        for name, work in {"plain": plainly, "shoal": weights.features}.items():
            started = time.perf_counter()
            results.append(torch.from_numpy(work(batch)))
            times[name].append((time.perf_counter() - started) / len(batch))
        cosines += torch.cosine_similarity(*results).tolist()
    milliseconds = {name: round(1000 * np.median(seconds), 1) for name, seconds in times.items()}
    record("video_speed", milliseconds=milliseconds, least_cosine=min(cosines))


if __name__ == "__main__":
    {part.__name__: part for part in (scores, speed)}[sys.argv[1]](*sys.argv[2:])
