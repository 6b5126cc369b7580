"""Pictures of the best, a typical and the worst test mask."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shoal.data.samples import Indices
from shoal.data.segmentation.coding import IGNORED, Labels
from shoal.data.segmentation.dataset import ImageSet
from shoal.data.segmentation.formats import open_raster
from shoal.data.segmentation.rasters import Pixels, Window
from shoal.errors import listing
from shoal.targets.figures import Figure, Pictures, jpeg
from shoal.targets.masks import MEAN_IOU
from shoal.targets.metrics import Statistics

if TYPE_CHECKING:
    from shoal.tasks.segmentation.model import SegmentationModel

SIDE = 300  # of a picture
LARGEST = 1024  # pixels a side that are shown of an image, from its middle
COLOURS = {
    "cyan": (0, 220, 255),
    "orange": (255, 150, 0),
    "pink": (255, 80, 200),
    "green": (40, 200, 70),
    "yellow": (255, 240, 60),
    "blue": (50, 80, 255),
    "red": (230, 30, 30),
    "purple": (140, 60, 200),
    "white": (255, 255, 255),
}


def mask_pictures(images: ImageSet, model: SegmentationModel, tested: Indices, statistics: Statistics) -> list[Figure]:
    """Of images with more than one class, if there are any: an empty mask that is right shows nothing."""
    present = (statistics["truth"] > 0).sum(axis=1)
    rows, scores = (
        np.flatnonzero(present >= min(2, present.max())),
        MEAN_IOU.by_group(statistics, np.arange(len(tested))),
    )
    ranked = rows[scores[rows].argsort(kind="stable")]
    figures: list[Figure] = []
    for row, rank in {ranked[-1]: "best", ranked[len(ranked) // 2]: "typical", ranked[0]: "worst"}.items():
        caption = f"{images.samples.names[tested[row]]}, mean IoU {scores[row]:.3f}. {_legend(model.classes)}"
        figures.append(Pictures(f"The {rank} mask", caption, _panels(images, model, int(tested[row]))))
    return figures


def _panels(images: ImageSet, model: SegmentationModel, index: int) -> list[tuple[str, str]]:
    pair, (top, left, height, width) = images.pairs[images.rows[index]], images.items[index].window
    tall, wide = min(height, LARGEST), min(width, LARGEST)
    area = Window(top + (height - tall) // 2, left + (width - wide) // 2, tall, wide)
    with open_raster(pair.image, pair.image_name) as image, open_raster(pair.mask, pair.mask_name) as mask:
        predicted = np.concatenate([labels for _, labels, _ in model.predictor.strips(image, area, lambda _: None)])
        picture, truth = _visible(model.layout.read(image, area)), images.truth(index, mask, area)
    size = (max(1, SIDE * wide // max(tall, wide)), max(1, SIDE * tall // max(tall, wide)))
    panels = {"image": picture, "truth": _tinted(picture, truth), "prediction": _tinted(picture, predicted)}
    return [(name, jpeg(np.asarray(Image.fromarray(pixels).resize(size)))) for name, pixels in panels.items()]


def _visible(pixels: Pixels) -> NDArray[np.uint8]:
    """Its first three bands, or its first in grey, stretched unless they are bytes."""
    bands = pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., [0, 0, 0]]
    if bands.dtype != np.uint8:
        known = bands[np.isfinite(bands)]
        low, high = np.percentile(known, [1, 99]) if known.size else (0, 1)
        bands = np.nan_to_num(np.clip((bands - low) / (high - low or 1), 0, 1)) * 255
    return bands.astype(np.uint8)


def _tinted(picture: NDArray[np.uint8], labels: Labels) -> NDArray[np.uint8]:
    tints = np.array(list(COLOURS.values()))[(labels.astype(int) - 1) % len(COLOURS)]
    plain = ((labels == 0) | (labels == IGNORED))[..., None]
    return np.where(plain, picture, (picture + tints) // 2).astype(np.uint8)


def _legend(classes: Sequence[str]) -> str:
    named = [f"{colour} is {name}" for colour, name in zip(COLOURS, classes[1:], strict=False)]
    repeats = ", and then the colours repeat" if len(classes) > len(COLOURS) + 1 else ""
    return f"Class {classes[0]} is left clear; {listing(named, len(COLOURS))}{repeats}."
