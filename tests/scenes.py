"""Tiny, easy segmentation data, and the options that fit it in about a second."""

import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image

TINY = {f"block{block}_layers": 1 for block in range(1, 5)} | {f"block{block}_width1": 8 for block in range(1, 5)}
QUICK = {"trials": 1, "epochs": 2, "set": {**TINY, "downscale": 1}, "quiet": True}
TINY_FLAGS = [word for name, value in QUICK["set"].items() for word in ("--set", f"{name}={value}")]
GRID = rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)


def scene(seed, height=32, width=32):
    """A blue rectangle of water on brown land, and where the water is."""
    rng = np.random.default_rng(seed)
    water = np.zeros((height, width), dtype=bool)
    top, left = rng.integers(height // 2), rng.integers(width // 2)
    water[top : top + height // 2, left : left + rng.integers(width // 4, width // 2)] = True
    image = np.where(water[..., None], [30, 60, 160], [170, 140, 70]) + rng.integers(-20, 20, (height, width, 3))
    return image.astype(np.uint8), water


def black_and_white(water):
    return Image.fromarray(water.astype(np.uint8) * 255)


def save(picture, path, **arguments):
    path.parent.mkdir(parents=True, exist_ok=True)
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(path, **arguments)
    return path


def write_set(folder, count=10, draw=black_and_white, suffix=".png", size=(32, 32)):
    for number in range(count):
        image, water = scene(number, *size)
        save(image, folder / "images" / f"{number:02}.png")
        save(draw(water), folder / "masks" / f"{number:02}{suffix}")
    return folder


def write_manifest(folder, header, cells, count=10):
    rows = [f"images/{n:02}.png,masks/{n:02}.png,{cells(n)}" for n in range(count)]
    (folder / "labels.csv").write_text("\n".join([f"path,mask,{header}", *rows]) + "\n")
    return folder


def grid_at(column, row=0, step=32):
    """The transform of the tile that lies this many steps of pixels east and south of GRID."""
    return GRID * rasterio.Affine.translation(column * step, row * step)


def write_geotiff(path, pixels, transform=GRID, crs="EPSG:32634", declared=None, table=None, **profile):
    """`declared` sets what rasterio calls descriptions, units, scales and offsets."""
    path.parent.mkdir(parents=True, exist_ok=True)
    bands = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    with rasterio.open(path, "w", "GTiff", dtype=bands.dtype, transform=transform, crs=crs, **shape, **profile) as file:
        if table:
            file.write_colormap(1, table)
        file.write(bands)
        for name, values in (declared or {}).items():
            setattr(file, name, values)
    return path


def command(*words):
    return [sys.executable, "-m", "shoal", *map(str, words)]


def run_shoal(*words, **arguments):
    return subprocess.run(command(*words), capture_output=True, text=True, check=False, timeout=600, **arguments)


def saved_in_format_1(name, folder):
    """Unpacks `data`, a whole `run` of release 0.3.0 on it, and that run's answers in expected.json."""
    with tarfile.open(Path(__file__).parent / f"run/format1/{name}.tar.xz") as archive:
        archive.extractall(folder / name, filter="data")
    return folder / name
