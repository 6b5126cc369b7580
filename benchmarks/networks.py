"""Each default network's speed, as a share of this device's matrix-product peak, and beside plain PyTorch.

python benchmarks/networks.py [DEVICE]
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import generated
import numpy as np
import plain
import torch
from harness import medians, record
from torch.utils.flop_counter import FlopCounterMode

from shoal.nets import RBFNetwork
from shoal.tasks.video.config import INCEPTION
from shoal.tasks.video.features import Weights
from shoal.training.hardware import Hardware
from shoal.training.loop import Training

TRAINED = {
    "U-Net, MobileNetV3 encoder": ("segmentation", generated.OPTIONS["segmentation"]),
    "U-Net from scratch": ("segmentation", {"set": {"encoder": "none"}}),
    "SBGC-LSTM": ("skeleton", {}),
    "BiLSTM": ("video", generated.OPTIONS["video"]),
    "wavelet network": ("table", generated.OPTIONS["table"]),
}
STEPS = 8
HARDWARE = Hardware.choose(*sys.argv[1:])


def waited(work):
    work()
    if HARDWARE.device.type != "cpu":
        torch.accelerator.synchronize()


def timed(works):
    return medians({way: partial(waited, work) for way, work in works.items()}, 5)


def peak(dtype):
    a = torch.randn(*[2048 if HARDWARE.device.type == "cpu" else 8192] * 2, device=HARDWARE.device).to(dtype)
    return 2 * len(a) ** 3 / timed({"": lambda: a @ a})[""]


def products(work):
    """Fused LSTM kernels hide theirs, and torch's formula counts a grouped convolution's gradients as dense."""

    def backward(gradient, x, weight, *rest, **_):
        transposed, wanted = rest[4], rest[7]
        return 2 * np.prod(weight) * x[0] * np.prod((x if transposed else gradient)[2:]) * sum(wanted[:2])

    counter = FlopCounterMode(display=False, custom_mapping={torch.ops.aten.convolution_backward: backward})
    with torch.backends.mkldnn.flags(enabled=False), torch.backends.cudnn.flags(enabled=False), counter:
        work()
    return counter.get_total_flops()


def compare(name, works, count, dtype, repeats=1):
    times = {way: spent / repeats for way, spent in timed(works).items()}
    rate, most = count / times["shoal"], peak(dtype)
    record("networks", network=name, device=str(HARDWARE), dtype=str(dtype), gflops=round(rate / 1e9),
           peak=round(most / 1e9), share=round(rate / most, 3),
           milliseconds={way: round(1000 * spent, 1) for way, spent in times.items()})  # fmt: skip


def trained(name, kind, options, home):
    generated.write(kind, 2 * generated.SMALL[kind], home / "data")
    trainer, settings, train = plain.prepared(home / "data", home, device=str(HARDWARE.device), **options)
    step = plain.stepper(trainer.training_spec(settings, train, 0, True), HARDWARE.device)
    training = Training(trainer.training_spec(settings, train, 0, True), trainer.hardware, 0)
    works = {
        "shoal": lambda: training.run(lambda steps, _: 1.0 if steps < STEPS else None),
        "plain": lambda: [step(number) for number in range(STEPS)],
    }
    compare(name, works, products(lambda: step(0)), torch.bfloat16 if trainer.hardware.bf16 else torch.float32, STEPS)


@torch.no_grad()
def frozen():
    weights, frames = Weights.pretrained(INCEPTION, False, HARDWARE), torch.randint(255, (8, 299, 299, 3)).byte()
    weights.features(frames.numpy())
    network = weights.backbone.eval().to(HARDWARE.device)
    works = {"shoal": lambda: weights.features(frames.numpy()), "plain": lambda: network(frames.to(HARDWARE.device))}
    compare("Inception-v3", works, products(works["plain"]), torch.bfloat16 if HARDWARE.bf16 else torch.float32)
    rbf, x = RBFNetwork(30, 1, "blended").to(HARDWARE.device), torch.randn(1024, 30).double().to(HARDWARE.device)
    rbf.centres, rbf.weights = x.flip(1), x[:, :1]
    compare("RBF network", {"shoal": lambda: rbf(x)}, 2 * products(lambda: rbf(x)), torch.float64)  # two distances


if __name__ == "__main__":
    for name, (kind, options) in TRAINED.items():
        with tempfile.TemporaryDirectory() as folder:
            os.environ["SHOAL_CACHE"] = folder
            trained(name, kind, options, Path(folder))
    frozen()
