"""Masks: a segmentation_models.pytorch U-Net as the suite's peer, and a scene of a Sentinel-2 tile's size.

    python benchmarks/flood.py peer SET SECONDS SHRINK | scene

Shoal's scores come from suite.py, and its time is that of the whole command. The peer's is training alone.
"""

import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
from harness import DATA, measured, record
from suite_sets import SETS, arguments

TILES = DATA / "ombria_s2"
CROP, BATCH = 128, 8


def labelled(name):
    """Each image with its classes, as Shoal reads them, and whether it is for testing."""
    from shoal.options import Options
    from shoal.progress import Progress
    from shoal.run.inspection import inspect_data

    with tempfile.TemporaryDirectory() as folder:
        options = Options.parse(ignore=SETS[name].options[1::2], tile=1024)  # with a tile, nothing is shrunk
        found = inspect_data(Path(arguments(name, folder)[0]), options, Path(folder), Progress())
        images, test = found.task.images, found.splits[0].test
        read = [(np.array(images.cache[one.pixels]), np.array(images.cache[one.labels])) for one in images.items]
    return read, np.isin(range(len(read)), test), len(found.task.target.classes)


def peer(name, budget, shrink):
    """A pretrained ResNet-18, channels last, bf16 where it is native, flips, Dice + cross-entropy, and a cosine."""
    import safetensors.torch
    import segmentation_models_pytorch as smp
    import torch
    from torch.nn.functional import cross_entropy, interpolate

    from shoal.tasks.pretrained import fetch_weights
    from shoal.training.hardware import Hardware

    torch.manual_seed(0)
    (read, is_test, classes), hardware, rng = labelled(name), Hardware.choose("cpu"), np.random.default_rng(0)
    train, scale = np.flatnonzero(~is_test), 1 / float(shrink)
    pixels = np.concatenate([read[index][0][::8, ::8].reshape(-1, 3) for index in train])
    x = [torch.tensor((image - pixels.mean(0)) / pixels.std(0)).float().permute(2, 0, 1)[None] for image, _ in read]
    x = [interpolate(image, scale_factor=scale, mode="area") for image in x]
    y = [interpolate(torch.tensor(mask)[None, None], scale_factor=scale, mode="nearest-exact") for _, mask in read]
    network = smp.Unet("resnet18", encoder_weights=None, classes=classes)
    network.encoder.load_state_dict(safetensors.torch.load_file(fetch_weights("resnet18.a1_in1k").path))
    optimizer = torch.optim.AdamW(hardware.place(network).parameters(), fused=True)
    dice, started = smp.losses.DiceLoss("multiclass", ignore_index=255), time.monotonic()

    def crop(index):
        top, left = (rng.integers(side - CROP + 1) for side in x[index].shape[-2:])
        flips = [axis for axis in ((-1,) if name == "camvid" else (-1, -2)) if rng.random() < 0.5]
        return [one[index][..., top : top + CROP, left : left + CROP].flip(flips) for one in (x, y)]

    while (share := (time.monotonic() - started) / float(budget)) < 1:
        optimizer.param_groups[0]["lr"] = 1e-3 * (1 + np.cos(np.pi * share)) / 2
        images, masks = map(torch.cat, zip(*map(crop, rng.choice(train, BATCH)), strict=True))
        with hardware.autocast():
            logits, truth = network(images.contiguous(memory_format=torch.channels_last)).float(), masks[:, 0].long()
        optimizer.zero_grad()
        (cross_entropy(logits, truth, ignore_index=255) + dice(logits.contiguous(), truth)).backward()
        optimizer.step()
    counts = np.zeros((256, classes))
    with torch.no_grad():
        for index in np.flatnonzero(is_test):
            truth, (height, width) = read[index][1], x[index].shape[-2:]
            padded = torch.nn.functional.pad(x[index], (0, -width % 32, 0, -height % 32), mode="replicate")
            logits = interpolate(network.eval()(padded)[..., :height, :width], truth.shape, mode="bilinear")
            np.add.at(counts, (truth, logits[0].argmax(0).numpy()), 1)
    counts = counts[:classes]
    overlaps = counts.diagonal() / (counts.sum(axis=0) + counts.sum(axis=1) - counts.diagonal())
    record("suite", data=name, way=f"smp 1/{shrink}", budget=int(budget), error=1 - overlaps.mean())


def scene(side=10_980, labelled=1000, strip=1500):
    """Two sources of a Sentinel-2 scene's size, tiled from the real images: 10 m optical, and 20 m radar.

    100 km2 are labelled. The fast model maps it all, and the frozen encoder a strip of its whole width.
    """
    import rasterio
    from PIL import Image

    def write(path, tiles, step=1, height=side):
        tiles = [np.atleast_3d(Image.open(tile)) for tile in sorted(tiles.iterdir())]
        rows = [np.hstack(tiles[6 * row :][: side // 256 + 1])[:, :side] for row in range(height // 256 + 1)]
        bands = np.vstack(rows)[:height:step, ::step].transpose(2, 0, 1).astype("uint16")
        if "masks" in path.parts:
            bands[:, labelled:] = bands[:, :, labelled:] = 7
        place = {"crs": "EPSG:32634", "transform": rasterio.Affine(10 * step, 0, 5e5, 0, -10 * step, 4e6)}
        path.parent.mkdir(parents=True)
        with rasterio.open(path, "w", "GTiff", *bands.shape[::-1], dtype="uint16", tiled=True, **place) as file:
            file.write(bands)

    def run(what, *words):
        output, seconds, gigabytes = measured("-m", "shoal", *words, mapped=False)
        said = [line for line in output.splitlines() if line.startswith(("Test", "Class", "Split"))]
        record("flood_scene", command=what, seconds=seconds, gigabytes_unmapped=gigabytes, said=said)

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, height in (("whole", side), ("strip", strip)):
            write(Path(name, "images/a.tif"), TILES / "images", 1, height)
            write(Path(name, "images_radar/a.tif"), DATA / "ombria_sources/radar", 2, height)
            write(Path(name, "masks/a.tif"), TILES / "masks", 1, height)
        run("fit, fast", "fit", "whole", "--ignore", 7, "--time", 30, "--max-params", "4M", "--out", "fast")
        run("map", "predict", "fast", "whole", "--out", "map")
        run("map, probabilities, polygons", "predict", "fast", "whole", "--out", "all", "--probabilities", "--polygons")
        run("fit, frozen", "fit", "strip", "--ignore", 7, "--trials", 1, "--epochs", 10, "--out", "frozen")
        run("map of the strip, frozen", "predict", "frozen", "strip", "--out", "slow")


if __name__ == "__main__":
    {"peer": peer, "scene": scene}[sys.argv[1]](*sys.argv[2:])
