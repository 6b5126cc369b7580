"""Synthetic flood scenes, for a demo that needs no data."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

REGIONS, TILES_PER_REGION, SIDE = 15, 8, 96
FIELD, FOREST, FLOOD, SHADOW = np.array([[150, 140, 90], [55, 95, 55], [85, 90, 85], [60, 70, 70]])


def write_demo(folder: Path) -> str:
    rng = np.random.default_rng(0)
    rows = ["path,mask,group"]
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for region in range(REGIONS):
        light = rng.uniform(0.8, 1.2) * rng.uniform(0.93, 1.07, 3)
        for tile in range(TILES_PER_REGION):
            image, flooded = scene(rng)
            name = f"region{region:02}_{tile}.png"
            Image.fromarray((image * light).clip(0, 255).astype(np.uint8)).save(folder / "images" / name)
            Image.fromarray(flooded.astype(np.uint8) * 255).save(folder / "masks" / name)
            rows.append(f"images/{name},masks/{name},region{region:02}")
    (folder / "labels.csv").write_text("\n".join(rows) + "\n")
    return f"{len(rows) - 1} synthetic flood scenes. They are not real, so the score says nothing about real floods."


def scene(rng: np.random.Generator, side: int = SIDE) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Smooth water in the low ground of a textured land, with cloud shadows of nearly the same colour."""

    def relief(cells: int) -> NDArray[np.float64]:
        coarse = Image.fromarray(rng.standard_normal((cells, cells)).astype(np.float32))
        return np.asarray(coarse.resize((side, side), Image.Resampling.BICUBIC), dtype=np.float64)

    flooded = relief(4) + 0.35 * relief(12) < rng.uniform(-1.0, 0.0)
    wooded = (1 / (1 + np.exp(-3 * relief(8))))[..., None]
    land = wooded * FOREST + (1 - wooded) * FIELD
    land = np.where((relief(5) > 1.0)[..., None], SHADOW, land) + 14 * relief(48)[..., None]
    water = FLOOD + 8 * relief(6)[..., None]
    return np.where(flooded[..., None], water, land) + rng.normal(0, 7, (side, side, 3)), flooded
