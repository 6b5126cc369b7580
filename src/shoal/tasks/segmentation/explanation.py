"""Pictures of the best, a typical and the worst test mask."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shoal.data.samples import Indices
from shoal.data.segmentation.coding import IGNORED, Labels
from shoal.data.segmentation.dataset import ImageSet
from shoal.data.segmentation.rasters import Pixels, Window
from shoal.data.segmentation.writing import class_colours
from shoal.targets.figures import Figure, Pictures, jpeg
from shoal.targets.masks import MEAN_IOU
from shoal.targets.metrics import Statistics

if TYPE_CHECKING:
    from shoal.tasks.segmentation.model import SegmentationModel

SIDE = 300  # of a picture
LARGEST = 1024  # pixels a side that are shown of an image, from its middle
MOST_SOURCES, MOST_NAMED = 6, 40
MISSED, FALSE_ALARM, WRONG = (255, 214, 0), (230, 20, 140), (230, 30, 30)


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
        caption = f"{images.samples.names[tested[row]]}, mean IoU {scores[row]:.3f}."
        figures.append(Pictures(f"The {rank} mask", caption, *_panels(images, model, int(tested[row]))))
    return figures


def _panels(
    images: ImageSet, model: SegmentationModel, index: int
) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    """The pictures, and their legend."""
    pair, (top, left, height, width) = images.pairs[images.rows[index]], images.items[index].window
    tall, wide = min(height, LARGEST), min(width, LARGEST)
    area = Window(top + (height - tall) // 2, left + (width - wide) // 2, tall, wide)
    with pair.scene.opened() as image, pair.opened_mask(image.header) as mask:
        predicted = np.concatenate([labels for _, labels, _ in model.predictor.strips(image, area, lambda _: None)])
        pixels, truth = model.layout.read(image, area), images.truth(index, mask, area)
    panels = {name: _visible(pixels[..., bands]) for name, bands in list(model.layout.spans.items())[:MOST_SOURCES]}
    picture, colours, positive = next(iter(panels.values())), class_colours(model.coding), model.positive
    is_binary = len(colours) == 2 and positive is not None
    shown = [number for number in np.union1d(truth, predicted).tolist() if number != IGNORED]
    tints = {number: colours[number] for number in ([positive] if is_binary and positive is not None else shown)}
    faults = {"missed": MISSED, "false alarm": FALSE_ALARM} if is_binary else {"wrong": WRONG}
    is_wrong = (truth != predicted) & (np.maximum(truth, predicted) != IGNORED)
    errors = np.where(is_wrong, is_binary & (truth != positive), IGNORED).astype(np.uint8)
    panels |= {"truth": _tinted(picture, truth, tints), "prediction": _tinted(picture, predicted, tints)}
    panels["errors"] = _tinted(picture.mean(axis=-1, keepdims=True), errors, dict(enumerate(faults.values())))
    size = (max(1, SIDE * wide // max(tall, wide)), max(1, SIDE * tall // max(tall, wide)))
    legend = [*((model.classes[number], tint) for number, tint in tints.items()), *faults.items()][-MOST_NAMED:]
    return (
        [(name, jpeg(np.asarray(Image.fromarray(panel).resize(size)))) for name, panel in panels.items()],
        [(name, f"#{bytes(colour).hex()}") for name, colour in legend],
    )


def _visible(pixels: Pixels) -> NDArray[np.uint8]:
    """Its first three bands, or its first in grey, stretched to their range."""
    bands = pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., [0, 0, 0]]
    known = bands[np.isfinite(bands)]
    low, high = np.percentile(known, [1, 99]) if known.size else (0, 1)
    return np.asarray(np.nan_to_num(np.clip((bands - low) / (high - low or 1), 0, 1)) * 255, dtype=np.uint8)


def _tinted(picture: Pixels, labels: Labels, tints: dict[int, tuple[int, ...]]) -> NDArray[np.uint8]:
    table = np.zeros((IGNORED + 1, 3))
    table[list(tints)] = np.reshape(list(tints.values()), (-1, 3))
    is_tinted = np.isin(labels, list(tints))[..., None]
    return np.where(is_tinted, 0.25 * picture + 0.75 * table[labels], picture).astype(np.uint8)
