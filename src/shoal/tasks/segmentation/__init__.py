"""Segmentation: a class for every pixel, by PSO-UNET."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shoal.data.images.coding import Coding
from shoal.data.images.dataset import Known, read_images
from shoal.data.images.layout import Layout
from shoal.data.images.pairs import has_masks as recognises
from shoal.errors import unknown
from shoal.options import Options
from shoal.progress import Progress
from shoal.tasks.contract import Model, Task
from shoal.tasks.segmentation.demo import write_demo
from shoal.tasks.segmentation.task import SegmentationTask

if TYPE_CHECKING:
    from torch import Tensor

__all__ = ["DEMO_OPTIONS", "EXPECTS", "PREDICTIONS", "read", "recognises", "restore", "write_demo"]

EXPECTS = "a folder with images/ and masks/, a VOC, labelme or nnU-Net one, or a manifest with path and mask"
PREDICTIONS = "predictions"
DEMO_OPTIONS = {"time": 45, "epochs": 25, "set": {"encoder": "none"}}  # from scratch, so nothing is downloaded


def read(
    data: Path,
    options: Options,
    cache: Path | None,
    progress: Progress,
    spec: Mapping[str, Any] | None = None,
) -> Task:
    if options.model not in (None, "unet"):
        raise unknown("model for segmentation:", options.model, ["unet"])
    known = Known(Layout.of_model(spec), Coding(**spec["coding"]), spec["ranges"]) if spec else None
    images = read_images(data, options, cache, progress, known, may_cut=spec is None or spec.get("in_blocks", False))
    return SegmentationTask(images, options, spec["classes"] if spec else images.coding.names)


def restore(spec: Mapping[str, Any], tensors: "Mapping[str, Tensor]", device: str | None) -> Model:
    from shoal.tasks.segmentation.model import SegmentationModel

    return SegmentationModel.restore(spec, tensors, device)
