"""Segmentation: a class for every pixel, by PSO-UNET."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shoal.data.segmentation.coding import Coding
from shoal.data.segmentation.dataset import Known, read_images
from shoal.data.segmentation.layout import Layout
from shoal.data.segmentation.masks import key_name
from shoal.data.segmentation.pairs import has_masks
from shoal.errors import unknown
from shoal.options import Options
from shoal.progress import Progress
from shoal.targets.classes import positive_among
from shoal.tasks.contract import Kind, Task
from shoal.tasks.segmentation.demo import write_demo
from shoal.tasks.segmentation.task import SegmentationTask

if TYPE_CHECKING:
    from shoal.tasks.model import Model


def read(
    data: Path,
    options: Options,
    cache: Path | None,
    progress: Progress,
    spec: Mapping[str, Any] | None,
) -> Task[Any, Any]:
    if options.model not in (None, "unet"):
        raise unknown("model for segmentation:", options.model, ["unet"])
    known = Known(Layout(**spec["layout"]), Coding(**spec["coding"]), spec["ranges"]) if spec else None
    images = read_images(data, options, cache, progress, known, may_cut=spec is None or spec.get("in_blocks", False))
    classes = spec["classes"] if spec else images.coding.names
    positive = spec["positive"] if spec else 1 if len(classes) == 2 else None
    if options.positive is not None:
        values = [key_name(key, images.coding.coloured) for key in images.coding.keys]
        by_value = options.positive in values and options.positive not in classes
        positive = positive_among(values if by_value else classes, options.positive)
    return SegmentationTask(images, options, classes, positive)


def _model() -> type[Model]:
    from shoal.tasks.segmentation.model import SegmentationModel

    return SegmentationModel


KIND = Kind(
    expects="a folder with images/ and masks/, a VOC, COCO, labelme or nnU-Net one, or a manifest with path and mask",
    recognises=has_masks,
    read=read,
    model=_model,
    write_demo=write_demo,
    # From scratch, so nothing is downloaded.
    demo_options={"time": 45, "epochs": 25, "names": "0=dry,255=flood", "set": {"encoder": "none"}},
    predictions="predictions",
)
