"""Video: a class for each clip, from a backbone's features or from pose and hand landmarks."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shoal.data.labelled import count_labelled
from shoal.data.video.dataset import read_videos
from shoal.data.video.decoding import is_clip
from shoal.options import Options
from shoal.progress import Progress
from shoal.tasks.contract import Model, Task
from shoal.tasks.video.demo import write_demo
from shoal.tasks.video.task import VideoTask
from shoal.tasks.video.wishes import Wishes

if TYPE_CHECKING:
    from torch import Tensor

__all__ = ["DEMO_OPTIONS", "EXPECTS", "PREDICTIONS", "read", "recognises", "restore", "write_demo"]

EXPECTS = "a folder of clips for each class, or a manifest with the columns path and label"
PREDICTIONS = "predictions.csv"
DEMO_OPTIONS = {"time": 45, "set": {"backbone": "scratch"}}


def recognises(data: Path) -> bool:
    return count_labelled(data, is_clip) > 0


def read(
    data: Path, options: Options, cache: Path | None, progress: Progress, spec: Mapping[str, Any] | None = None
) -> Task:
    wishes = Wishes.of(options)
    return VideoTask(read_videos(data, options, progress), wishes, options, spec["classes"] if spec else None)


def restore(spec: Mapping[str, Any], tensors: "Mapping[str, Tensor]", device: str | None) -> Model:
    from shoal.tasks.video.model import VideoModel

    return VideoModel.restore(spec, tensors, device)
