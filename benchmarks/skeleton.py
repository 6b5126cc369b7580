"""aeon's MiniRocket on the skeleton sets, and SBGC-LSTM's speed and parts. Shoal's scores are in suite.py.

    python benchmarks/skeleton.py peer | speed | ablation

Accuracy is on the `split` of each set's labels.csv. Shoal's time is that of the whole command.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import DATA, ROOT, fitted, record, resampled

SETS = ("pathological_gait", "nw_ucla")
ABLATIONS = {
    "default": [],
    "no attention": ["attention=false"],
    "no hierarchy": ["pooling=1-1-1"],
    "fuzzy head": ["head=fuzzy"],
}


def shoal(name, variant, *options):
    run = fitted(DATA / name, "--metric", "accuracy", *options)
    kept = {key: run[key] for key in ("score", "test_without_copies", "seconds", "gigabytes", "trials", "findings")}
    record("skeleton", data=name, tool=f"shoal {variant}", **kept, winners=[one["trial"] for one in run["winners"]])


def peer():
    """MiniRocket on Shoal's cleaned joints, resampled to 64 frames and prepared in three ways."""
    from aeon.classification.convolution_based import MiniRocketClassifier

    from shoal.options import Options
    from shoal.progress import Progress
    from shoal.run.inspection import inspect_data

    for name in SETS:
        with tempfile.TemporaryDirectory() as folder:
            inspection = inspect_data(DATA / name, Options.parse(), Path(folder), Progress())
            task, split = inspection.task, inspection.splits[0]
            x = resampled(task.skeletons.clips, 64)
        preparations = {"joints": x, "centred": (x - x[:, :, :1])[:, :, 1:], "from the first pose": x - x[:, :1]}
        for preparation, joints in preparations.items():
            series = joints.reshape(len(x), 64, -1).transpose(0, 2, 1)
            series = series + 1e-5 * np.random.default_rng(0).standard_normal(series.shape)  # it refuses constants
            started, labels = time.monotonic(), task.target.numbers
            model = MiniRocketClassifier(n_jobs=-1, random_state=0).fit(series[split.final], labels[split.final])
            accuracy, seconds = model.score(series[split.test], labels[split.test]), round(time.monotonic() - started)
            record("skeleton", data=name, tool=f"minirocket, {preparation}", accuracy=accuracy, seconds=seconds)


def speed():
    """One layer's forward and backward pass against the literal equations in fp32; and one prediction."""
    import torch

    import shoal
    from shoal.data.skeleton.joints import LAYOUTS
    from shoal.nets.graph import Graph, GraphLSTM, JointAttention
    from shoal.training.hardware import Hardware

    sys.path.append(str(ROOT / "tests"))
    from literal import literal_layer

    def milliseconds(work):
        times = []
        for _ in range(15):
            started = time.perf_counter()
            work()
            times.append(time.perf_counter() - started)
        return round(1000 * np.median(times), 1)

    def layer_times(width):
        cell, attention = GraphLSTM(Graph(25, LAYOUTS[1].bones).subsets(), width, width), JointAttention(width, 25)
        x = torch.randn(16, 32, 25, width, requires_grad=True)

        def fused():
            with Hardware.choose("cpu").autocast():
                states = cell(x)
                ((1 + attention(states)) * states).sum().backward()

        return {
            "literal": milliseconds(lambda: literal_layer(cell, attention, x).sum().backward()),
            "fused": milliseconds(fused),
        }

    for width in (48, 128):
        record("skeleton_speed", width=width, milliseconds=layer_times(width))
    with tempfile.TemporaryDirectory() as run:
        model = shoal.load(shoal.fit(DATA / SETS[0], out=run, trials=1, epochs=1, quiet=True))
    path = next((DATA / SETS[0] / "sequences").iterdir())
    record("skeleton_speed", one_prediction_milliseconds=milliseconds(lambda: model.predict(path)))


def ablation():
    for name in SETS:
        for variant, pins in ABLATIONS.items():
            shoal(name, variant, "--trials", 1, "--epochs", 20, *(f"--set={pin}" for pin in pins))


if __name__ == "__main__":
    {part.__name__: part for part in (peer, speed, ablation)}[sys.argv[1]](*sys.argv[2:])
