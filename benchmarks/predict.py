"""Predicting, beside the cost of importing torch and beside plain PyTorch.

python benchmarks/predict.py
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from generated import OPTIONS
from harness import DATA, medians, record

import shoal

BRIEF = {"trials": 1, "epochs": 1, "quiet": True}


def cold(home):
    def python(*words):
        return lambda: subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)

    table, walks = DATA / "concrete/concrete.csv", DATA / "pathological_gait"
    (home / "row.csv").write_text("\n".join(table.read_text().splitlines()[:2]))
    inputs = {"table": home / "row.csv", "skeleton": next((walks / "sequences").iterdir())}
    shoal.fit(table, target="strength", out=home / "table", **BRIEF)
    shoal.fit(walks, out=home / "skeleton", **BRIEF)
    works = {"import torch": python("-c", "import torch")}
    for kind, path in inputs.items():
        works[kind] = python("-m", "shoal", "predict", home / kind, path, "--out", home / f"{kind}.csv")
    record("predict", seconds=medians(works, 3))


def masks(home):
    """Both read PNG files and write masks. Plain PyTorch takes them in batches of eight."""
    import torch
    from PIL import Image

    from shoal.progress import Progress

    run = shoal.fit(DATA / "ombria_s2", out=home / "floods", **OPTIONS["segmentation"], **BRIEF)
    model, plain = shoal.load(run), shoal.load(run).network.to(memory_format=torch.contiguous_format)
    tiles = [np.asarray(Image.open(path)) for path in sorted((DATA / "ombria_s2/images").iterdir())[:160]]
    large = [np.vstack([np.hstack(tiles[n + row :][:4]) for row in range(0, 16, 4)]) for n in range(16)]

    def plainly(files):
        for first in range(0, len(files), 8):
            pixels = np.array([Image.open(path) for path in files[first : first + 8]], dtype=np.float32)
            with torch.no_grad():
                labels = plain(torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous()).max(dim=1).indices
            for number, mask in enumerate(labels.byte().numpy(), start=first):
                Image.fromarray(mask * 255).save(home / f"plain{number}.png")

    for side, images in ((256, tiles), (1024, large)):
        (home / str(side)).mkdir()
        files = [home / f"{side}/{number}.png" for number in range(len(images))]
        for path, image in zip(files, images, strict=True):
            Image.fromarray(image).save(path, compress_level=1)
        works = {
            "plain": lambda files=files: plainly(files),
            "shoal": lambda files=files: model.predict_files(files, home / "masks", Progress()),
        }
        record(
            "predict", side=side, images_a_second={k: round(len(files) / v, 1) for k, v in medians(works, 3).items()}
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for part in (cold, masks):
            part(Path(folder))
