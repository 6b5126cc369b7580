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
from harness import DATA, measured, record

TILES = DATA / "ombria_s2"


def shoal(name, budget, seed, *options):
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        _, seconds, gigabytes = measured(
            "-m", "shoal", "fit", TILES, "--time", budget, "--seed", seed, "--out", run, *options
        )
        metrics = json.loads((run / "metrics.json").read_text())
    winners = [(winner["trial"], winner["settings"]["encoder"]) for winner in metrics["winners"]]
    record("flood", tool=name, budget=budget, seed=seed, mean_iou=round(metrics["test"]["mean_iou"], 4),
           seconds=seconds, gigabytes=gigabytes, trials=metrics["trials"], winners=winners)  # fmt: skip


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
    from shoal.tasks.contract import Setup
    from shoal.tasks.segmentation.trainer import segmentation_loss
    from shoal.training.hardware import Hardware
    from shoal.training.loop import Training

    with tempfile.TemporaryDirectory() as folder:
        inspection = inspect_data(TILES, Options.parse(), Path(folder), Progress())
        prepared, train = (
            inspection.task.prepare(Setup(None, inspection.splits, Path(), Path()), Progress()),
            inspection.splits[0].final,
        )
        space = inspection.task.space(prepared, train)
        networks = [{}, *space.rivals, {"encoder": "none"}]
        for side, changes in [(side, changes) for side in (128, 256) for changes in networks]:
            settings = space.with_defaults({**changes, "crop": side, "downscale": 256 // side}).defaults()
            count = 8 if side == 128 else 2
            plain = prepared.trainer.network(settings).network
            for module in plain.modules():
                if isinstance(module, DepthwiseConv2d):
                    module.__class__ = torch.nn.Conv2d
            optimizer = torch.optim.AdamW(plain.parameters())
            x, y = torch.randn(8, 3, side, side), torch.randint(2, (8, side, side))
            hardware = Hardware.choose("cpu")
            ways = {"shoal": hardware, "shoal in fp32": Hardware(hardware.device, bf16=False)}
            loops = {way: Training(prepared.trainer.lesson(settings, train, 0, True), h, 0) for way, h in ways.items()}
            times = {way: [] for way in ["plain", *loops]}
            for _ in range(6):
                started = time.monotonic()
                for _ in range(count):
                    optimizer.zero_grad()
                    segmentation_loss(plain(x), y, 1.0).backward()
                    optimizer.step()
                times["plain"].append(time.monotonic() - started)
                for way, loop in loops.items():
                    times[way].append(loop.run(lambda steps, _, count=count: 1.0 if steps < count else None)[1])
            milliseconds = {way: round(1000 * np.median(spent[1:]) / count) for way, spent in times.items()}
            record(
                "flood_step", encoder=settings["encoder"], side=side, hardware=str(hardware), milliseconds=milliseconds
            )


def scene(side=10_000):
    """Predict one large GeoTIFF, tiled from the real images."""
    import rasterio
    from PIL import Image

    with tempfile.TemporaryDirectory() as folder:
        path, run = Path(folder, "scene.tif"), Path(folder, "run")
        tiles = [np.asarray(Image.open(tile)) for tile in sorted((TILES / "images").iterdir())[: side // 256 + 1]]
        place = {"crs": "EPSG:32634", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)}
        with rasterio.open(path, "w", driver="GTiff", width=side, height=side, count=3, dtype="uint8", **place) as file:
            strip = np.hstack(tiles)[:, :side].transpose(2, 0, 1)
            for top in range(0, side, 256):
                file.write(strip[:, : side - top], window=((top, min(side, top + 256)), (0, side)))
        measured("-m", "shoal", "fit", TILES, "--trials", 2, "--epochs", 2, "--out", run)
        members = [member.get("encoder") for member in json.loads((run / "model/model.json").read_text())["members"]]
        _, seconds, gigabytes = measured("-m", "shoal", "predict", run, path, "--out", Path(folder, "masks"))
    record("flood_scene", side=side, members=members, seconds=seconds, gigabytes=gigabytes)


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
