"""Skeletons: a class for each recording of joints over time, by SBGC-LSTM."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shoal.data.labelled import count_labelled
from shoal.data.skeletons.body import Body
from shoal.data.skeletons.dataset import Trained, read_skeletons
from shoal.data.skeletons.formats import is_recording
from shoal.data.skeletons.rates import Rates
from shoal.data.video.decoding import is_clip
from shoal.errors import unknown
from shoal.options import Options
from shoal.progress import Progress
from shoal.tasks.contract import Model, Task
from shoal.tasks.skeleton.demo import write_demo
from shoal.tasks.skeleton.task import SkeletonTask

if TYPE_CHECKING:
    from torch import Tensor

__all__ = ["DEMO_OPTIONS", "EXPECTS", "PREDICTIONS", "read", "recognises", "restore", "write_demo"]

EXPECTS = "a folder of recordings for each class, or a manifest with the columns path and label"
PREDICTIONS = "predictions.csv"
DEMO_OPTIONS = {"time": 40, "epochs": 60}


def recognises(data: Path) -> bool:
    """Keypoints may lie beside their videos, but a stray JSON file does not make videos skeletons."""
    return (count := count_labelled(data, is_recording)) > 0 and 2 * count >= count_labelled(data, is_clip)


def read(
    data: Path, options: Options, cache: Path | None, progress: Progress, spec: Mapping[str, Any] | None = None
) -> Task:
    if options.model not in (None, "sbgc-lstm"):
        raise unknown("model for skeletons:", options.model, ["sbgc-lstm"])
    trained = Trained(Body(**spec["body"]), Rates.saved_in(spec)) if spec else None
    skeletons = read_skeletons(data, options, cache, progress, trained)
    return SkeletonTask(skeletons, options, spec["classes"] if spec else None)


def restore(spec: Mapping[str, Any], tensors: "Mapping[str, Tensor]", device: str | None) -> Model:
    from shoal.tasks.skeleton.model import SkeletonModel

    return SkeletonModel.restore(spec, tensors, device)
