"""Generated data of each kind and of any size, on which nothing was tuned."""

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import make_friedman1

from shoal.tasks.segmentation.demo import scene
from shoal.tasks.skeleton.demo import GAITS, walk
from shoal.tasks.video.demo import GESTURES, gesture, write_clip

SMALL = {"segmentation": 100, "skeleton": 200, "video": 50, "table": 20_000}  # samples
OPTIONS = {
    "segmentation": {"set": {"encoder": "mobilenetv3_large_100.ra_in1k"}},
    "skeleton": {},
    "video": {"set": {"pixels": 96, "extracted": 8, "finetune": False}},
    "table": {"target": "y", "model": "wavelet"},
}


def write(kind, count, folder):
    """Returns what there is to predict."""
    rng, rows = np.random.default_rng(count), []
    folder.mkdir(parents=True)
    if kind == "table":
        x, y = make_friedman1(count, 20, noise=1.0, random_state=count)
        table = pd.DataFrame(x.round(5)).add_prefix("x").assign(site=rng.choice(list("abcde"), count), y=y)
        table.to_csv(folder / "labels.csv", index=False)
        return [folder / "labels.csv"]
    for number in range(count):
        if kind == "segmentation":
            image, water = scene(rng, 192)
            rows.append({"path": f"{number}.png", "mask": f"{number}_mask.png"})
            Image.fromarray(image.clip(0, 255).astype(np.uint8)).save(folder / rows[-1]["path"], compress_level=1)
            Image.fromarray(water).save(folder / rows[-1]["mask"])
        elif kind == "skeleton":
            rows.append({"path": f"{number}.npy", "label": GAITS[number % 5]})
            np.save(folder / rows[-1]["path"], walk(rows[-1]["label"], rng))
        else:
            rows.append({"path": f"{number}.mp4", "label": GESTURES[number % 5]})
            write_clip(folder / rows[-1]["path"], gesture(rows[-1]["label"], rng, number // 5))
    pd.DataFrame(rows).to_csv(folder / "labels.csv", index=False)
    return [folder / row["path"] for row in rows]
