"""Flood segmentation on the OMBRIA Sentinel-2 tiles, beside a segmentation_models.pytorch U-Net.

    python benchmarks/flood.py scores|published|step|scene

Every figure is measured in a fresh process, one at a time. Shoal's time is that of the whole command;
the peers' is training alone.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import DATA, fitted, measured, record

TILES = DATA / "ombria_s2"


def shoal(name, budget, seed, *options):
    run = fitted(TILES, "--time", budget, "--seed", seed, *options)
    kept = {key: run[key] for key in ("score", "seconds", "gigabytes", "trials")}
    winners = [(winner["trial"], winner["settings"]["encoder"]) for winner in run["winners"]]
    record("flood", tool=name, budget=budget, seed=seed, **kept, winners=winners)


def peer(name, budget, seed):
    output, seconds, gigabytes = measured(__file__, "peer", name, budget, seed)
    record(
        "flood",
        tool=name,
        budget=budget,
        seed=seed,
        mean_iou=float(output),
        seconds=seconds,
        gigabytes=gigabytes,
    )


def train_peer(name, budget, seed):
    """The usual recipe: fp32, whole tiles, flips, Dice + cross-entropy, AdamW on a cosine fitted to the time."""
    import pandas as pd
    import segmentation_models_pytorch as smp
    import torch
    from PIL import Image

    from shoal.nets import UNet

    torch.manual_seed(int(seed))
    table = pd.read_csv(TILES / "labels.csv")
    x = torch.tensor(np.stack([Image.open(TILES / path) for path in table["path"]])).permute(0, 3, 1, 2).float()
    y = torch.tensor(np.stack([Image.open(TILES / path) for path in table["mask"]]) > 127).long()
    train = torch.tensor((table["split"] == "train").tolist())
    x = ((x - x[train].mean((0, 2, 3), keepdim=True)) / x[train].std((0, 2, 3), keepdim=True)).contiguous()
    network, batch = (smp.Unet("tu-resnet18.a1_in1k", classes=2), 8) if name == "smp" else (UNet(3, 2), 4)
    optimizer, dice = torch.optim.AdamW(network.parameters(), 1e-3), smp.losses.DiceLoss("multiclass")
    started = time.monotonic()
    while (share := (time.monotonic() - started) / float(budget)) < 1:
        optimizer.param_groups[0]["lr"] = 1e-3 * (1 + np.cos(np.pi * share)) / 2
        rows = train.nonzero()[torch.randperm(int(train.sum()))[:batch], 0]
        flips = [axis for axis in (-1, -2) if torch.rand(()) < 0.5]
        logits, truth = network(x[rows].flip(flips)), y[rows].flip(flips)
        optimizer.zero_grad()
        (torch.nn.functional.cross_entropy(logits, truth) + dice(logits, truth)).backward()
        optimizer.step()
    with torch.no_grad():
        predicted = torch.cat([network.eval()(part).argmax(1) for part in x[~train].split(4)])
    overlaps = [
        ((predicted == k) & (y[~train] == k)).sum() / ((predicted == k) | (y[~train] == k)).sum() for k in (0, 1)
    ]
    print(round(float(np.mean(overlaps)), 4))


def step():
    """Shoal's whole step, with cropping and augmentation, against plain fp32 on a batch that is ready."""
    import torch

    from shoal.nets.depthwise import DepthwiseConv2d
    from shoal.options import Options
    from shoal.progress import Progress
    from shoal.run.inspection import inspect_data
    from shoal.targets.masks import Masks
    from shoal.tasks.contract import Setup
    from shoal.training.hardware import Hardware
    from shoal.training.loop import Training

    with tempfile.TemporaryDirectory() as folder:
        inspection = inspect_data(TILES, Options.parse(), Path(folder), Progress())
        prepared, train = (
            inspection.task.prepare(Setup(None, inspection.splits, inspection.splits[0], Path(), Path()), Progress()),
            inspection.splits[0].final,
        )
        networks = [recipe for recipe in prepared.recipes(train) if "," not in recipe.name]
        for side, recipe in [(side, recipe) for side in (128, 256) for recipe in networks]:
            settings = recipe.with_defaults({"crop": side, "downscale": 256 // side}).defaults()
            count = 8 if side == 128 else 2
            plain = prepared.trainer.network(settings).network
            for module in plain.modules():
                if isinstance(module, DepthwiseConv2d):
                    module.__class__ = torch.nn.Conv2d
            optimizer = torch.optim.AdamW(plain.parameters())
            x, y = torch.randn(8, 3, side, side), torch.randint(2, (8, side, side))
            hardware = Hardware.choose("cpu")
            ways = {"shoal": hardware, "shoal in fp32": Hardware(hardware.device, bf16=False)}
            loops = {
                way: Training(prepared.trainer.training_spec(settings, train, 0, True), h, 0) for way, h in ways.items()
            }
            times = {way: [] for way in ["plain", *loops]}
            for _ in range(6):
                started = time.monotonic()
                for _ in range(count):
                    optimizer.zero_grad()
                    Masks.loss(plain(x), y, 1.0).backward()
                    optimizer.step()
                times["plain"].append(time.monotonic() - started)
                for way, loop in loops.items():
                    times[way].append(loop.run(lambda steps, _, count=count: 1.0 if steps < count else None)[1])
            milliseconds = {way: round(1000 * np.median(spent[1:]) / count) for way, spent in times.items()}
            record(
                "flood_step", encoder=settings["encoder"], side=side, hardware=str(hardware), milliseconds=milliseconds
            )


def scene(side=10_980, bands=13):
    """Fit on, and predict, one GeoTIFF of the size of a Sentinel-2 scene. It is tiled from the real images."""
    import rasterio
    from PIL import Image

    place = {"crs": "EPSG:32634", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6), "width": side, "height": side}
    with tempfile.TemporaryDirectory() as folder:
        data, run = Path(folder, "data"), Path(folder, "run")
        for part, count, dtype in (("images", bands, "uint16"), ("masks", 1, "uint8")):
            tiles = [np.atleast_3d(Image.open(tile)) for tile in sorted((TILES / part).iterdir())]
            (data / part).mkdir(parents=True)
            with rasterio.open(data / part / "a.tif", "w", "GTiff", count=count, dtype=dtype, **place) as file:
                for row, top in enumerate(range(0, side, 256)):
                    strip = np.hstack(tiles[6 * row :][: side // 256 + 1])[: side - top, :side].transpose(2, 0, 1)
                    file.write(strip[np.arange(count) % len(strip)], window=((top, min(side, top + 256)), (0, side)))
        for words in (["fit", data, "--time", "2m"], ["predict", run, data / "images"]):
            out = run if words[0] == "fit" else Path(folder, "masks")
            output, seconds, gigabytes = measured("-m", "shoal", *words, "--out", out, mapped=False)
            said = [line for line in output.splitlines() if line.startswith(("Test", "Wrote"))]
            record("flood_scene", command=words[0], seconds=seconds, gigabytes_unmapped=gigabytes, said=said)
        record("flood_scene", phases=json.loads((run / "clock.json").read_text())["phases"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["scores", "published", "step", "scene", "peer"])
    parser.add_argument("arguments", nargs="*")
    given = parser.parse_args()
    if given.part == "scores":
        for budget in (150, 300):
            for seed in range(3):
                shoal("shoal", budget, seed)
        peer("smp", 300, 0)
    elif given.part == "published":
        shoal("shoal --published", 300, 0, "--published")
        shoal("shoal from scratch", 300, 0, "--set", "encoder=none")
        peer("original", 300, 0)
    else:
        {"step": step, "scene": scene, "peer": train_peer}[given.part](*given.arguments)
