"""Video: a class for each clip, from a backbone's features or from pose and hand landmarks."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shoal.data.labelled import labelled_paths
from shoal.data.video.dataset import read_videos
from shoal.data.video.decoding import is_clip
from shoal.options import Options
from shoal.progress import Progress
from shoal.tasks.contract import Kind, Task
from shoal.tasks.sequence.task import as_trained
from shoal.tasks.video.config import Config
from shoal.tasks.video.demo import write_demo
from shoal.tasks.video.task import VideoTask

if TYPE_CHECKING:
    from shoal.tasks.model import Model


def recognises(data: Path) -> bool:
    return bool(labelled_paths(data, is_clip))


def read(
    data: Path, options: Options, cache: Path | None, progress: Progress, spec: Mapping[str, Any] | None
) -> Task[Any, Any]:
    options = as_trained(options, spec)
    config = Config.of(options)
    return VideoTask(read_videos(data, options, progress), config, options, spec)


def _model() -> type[Model]:
    from shoal.tasks.video.model import VideoModel

    return VideoModel


KIND = Kind(
    expects="a folder of clips for each class, or a manifest with the columns path and label",
    recognises=recognises,
    read=read,
    model=_model,
    write_demo=write_demo,
    demo_options={"time": 45, "set": {"backbone": "scratch"}},
)
