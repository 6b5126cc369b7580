"""Writes the archives beside it: for each kind, data, a whole finished run, and that run's answers on the data.

It is run once, with the release that wrote the format (commit e84d079) first on PYTHONPATH.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import shoal
from shoal.tasks.segmentation.demo import scene
from shoal.tasks.skeleton.demo import walk
from shoal.tasks.video.demo import gesture, write_clip

RNG = np.random.default_rng(0)
TINY_UNET = {f"block{block}_{name}": value for block in range(1, 5) for name, value in (("layers", 1), ("width1", 4))}


def segmentation(data):
    for part in ("images", "masks"):
        (data / part).mkdir()
    for number in range(8):
        image, water = scene(RNG, 32)
        Image.fromarray(image.clip(0, 255).astype(np.uint8)).save(data / f"images/{number}.png")
        Image.fromarray(water.astype(np.uint8) * 255).save(data / f"masks/{number}.png")
    return {"epochs": 60, "set": {**TINY_UNET, "downscale": 1}}, sorted(data.glob("images/*"))


def skeleton(data):
    for gait in ("normal", "slow", "limp_left"):
        (data / gait).mkdir()
        for take in range(5):
            np.save(data / f"{gait}/{take}.npy", walk(gait, RNG)[:40].astype(np.float16))
    return {"epochs": 30, "set": {"width": 8}}, sorted(data.glob("*/*"))


def video(data):
    for name in ("raise", "lower", "wave"):
        (data / name).mkdir()
        for take in range(3):
            write_clip(data / f"{name}/{take}.mp4", gesture(name, RNG, take)[::2])
    return {"epochs": 10, "set": {"backbone": "scratch", "pixels": 32, "width": 8}}, sorted(data.glob("*/*"))


def table(data):
    """Amounts, with repeated rows, whose answers the RBF network recalls."""
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(1000, size=60), "D")
    rows = pd.DataFrame({"age": RNG.uniform(3, 90, 60).round(1), "noise": RNG.normal(size=60).round(2), "day": days})
    rows["site"] = RNG.choice(["North", "South", "East"], 60)
    rows["strength"] = (5 * np.log(rows.age) + 6 * (rows.site == "South") + RNG.normal(size=60)).round(2)
    pd.concat([rows, rows]).to_csv(data / "labels.csv", index=False)
    return {"epochs": 3, "target": "strength", "model": "rbf"}, data / "labels.csv"


def classes(data):
    """A table that drifts, which a later release would split by time."""
    rows = pd.DataFrame(RNG.normal(size=(60, 2)).round(2), columns=["a", "b"])
    rows["date"] = pd.date_range("2024-01-01", periods=60)
    rows["ill"] = np.where(0.3 * rows.a + np.linspace(-2, 1, 60) > 0, "yes", "no")
    rows.to_csv(data / "labels.csv", index=False)
    return {"epochs": 3, "target": "ill", "set": {"width": 4, "copies": 1}}, data / "labels.csv"


def main():
    here = Path(__file__).resolve().parent
    for write in (segmentation, skeleton, video, table, classes):
        os.chdir(home := tempfile.mkdtemp())
        Path("data").mkdir()
        options, inputs = write(Path("data"))
        options["trials"] = 2 if "target" in options else 1
        model = shoal.load(shoal.fit("data", out="run", quiet=True, **options))
        answers = [model.predict(one) for one in inputs] if write is segmentation else model.predict(inputs)
        saved = {"options": options, "answers": np.asarray(answers).tolist()}
        if write in (skeleton, video, classes):
            saved["probabilities"] = model.predict_proba(inputs).tolist()
        Path("expected.json").write_text(json.dumps(saved))
        shutil.make_archive(str(here / write.__name__), "xztar", home, owner="root", group="root")


if __name__ == "__main__":
    main()
