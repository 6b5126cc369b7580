"""Skeletons: a class for each recording of joints over time, by SBGC-LSTM."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.labelled import labelled_paths
from shoal.data.skeleton.body import Body
from shoal.data.skeleton.dataset import Trained, read_skeletons
from shoal.data.skeleton.formats import is_recording
from shoal.data.skeleton.rates import Rates
from shoal.data.skeleton.recording import Frames
from shoal.data.video.decoding import is_clip
from shoal.options import Options
from shoal.progress import Progress
from shoal.tasks.contract import Kind, Task
from shoal.tasks.sequence.task import as_trained
from shoal.tasks.skeleton.demo import write_demo
from shoal.tasks.skeleton.task import SkeletonTask

if TYPE_CHECKING:
    from shoal.tasks.model import Model


def recognises(data: Path) -> bool:
    """Keypoints may lie beside their videos, but a stray JSON file does not make videos skeletons."""
    return (count := len(labelled_paths(data, is_recording))) > 0 and 2 * count >= len(labelled_paths(data, is_clip))


def read(
    data: Path, options: Options, cache: Path | None, progress: Progress, spec: Mapping[str, Any] | None
) -> Task[Any, Any]:
    options = as_trained(options, spec)
    trained = Trained(Body(**spec["body"]), Rates.saved_in(spec)) if spec else None
    skeletons = read_skeletons(data, options, cache, progress, trained, _normalised)
    return SkeletonTask(skeletons, options, spec)


def _normalised(frames: Frames, body: Body) -> NDArray[np.float32]:
    from shoal.tasks.skeleton.watcher import normalised

    return normalised(frames, body)


def _model() -> type[Model]:
    from shoal.tasks.skeleton.model import SkeletonModel

    return SkeletonModel


KIND = Kind(
    expects="a folder of recordings for each class, or a manifest with the columns path and label",
    recognises=recognises,
    read=read,
    model=_model,
    write_demo=write_demo,
    demo_options={"time": 40, "epochs": 60},
    swarm="eoa",
)
