"""The baselines: what one would write with plain PyTorch and the usual readers."""

import av
import numpy as np
import pandas as pd
import torch
from PIL import Image

from shoal.nets.depthwise import DepthwiseConv2d
from shoal.options import Options
from shoal.progress import Progress
from shoal.run.inspection import inspect_data
from shoal.tasks.contract import Setup


def read(data):
    """Decodes every file, and checks nothing."""

    def frames(path):
        with av.open(str(path)) as clip:
            return [frame.to_ndarray(format="rgb24") for frame in clip.decode(video=0)]

    readers = {".png": lambda path: np.asarray(Image.open(path)), ".npy": np.load, ".mp4": frames, ".csv": pd.read_csv}
    for path in data.rglob("*.*"):
        readers[path.suffix](path)


def prepared(data, home, **options):
    """Shoal's trainer for the data, its default settings and its training samples."""
    found = inspect_data(data, Options.parse(**options), home, Progress())
    ready, train = (
        found.task.prepare(Setup(None, found.splits, found.splits[0], home, home), Progress()),
        found.splits[0].folds[0].train,
    )
    return ready.trainer, ready.recipes(train)[0].defaults(), train


def stepper(spec, device):
    """One step of the same network on Shoal's batches, in fp32 with torch's own layers and its default AdamW."""
    for module in spec.network.to(device).modules():
        if isinstance(module, DepthwiseConv2d):
            module.__class__ = torch.nn.Conv2d
    optimizer, rng = torch.optim.AdamW(spec.network.parameters(), spec.learning_rate), np.random.default_rng(0)

    def step(number):
        optimizer.zero_grad()
        spec.loss(number % 90, rng).backward()
        optimizer.step()

    return step


@torch.no_grad()
def predict(model, sources):
    """The exported graph's network, in fp32, on one file after another. It writes nothing."""
    network = model.graph().network.eval()
    for source in sources:
        inputs = [torch.from_numpy(values).split(1024) for values in model.graph_inputs(source).values()]
        for batch in zip(*inputs, strict=True):
            network(*batch)
