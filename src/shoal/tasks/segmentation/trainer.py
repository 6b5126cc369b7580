"""Builds, trains and validates U-Nets on the cached images."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from itertools import repeat
from math import ceil

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from shoal.data.cache import MappedFile
from shoal.data.images.coding import IGNORED
from shoal.data.images.rasters import Raster, Window
from shoal.data.images.scan import Item, pooled
from shoal.data.samples import Indices
from shoal.data.split import Fold
from shoal.nets import Segmenter
from shoal.search.contract import Size
from shoal.search.evidence import Tallies
from shoal.search.space import Settings
from shoal.tasks.class_scores import tally
from shoal.tasks.gradient import GradientTrainer
from shoal.tasks.segmentation.crops import Crops
from shoal.tasks.segmentation.model import architecture_of, build, tile_for
from shoal.tasks.segmentation.space import SCRATCH
from shoal.tasks.segmentation.tiles import Tiler
from shoal.training.loop import Lesson, seeded
from shoal.training.transfers import resident

VALIDATION_PIXELS = 2**24  # past this, validation looks at evenly spaced windows
VALIDATION_WINDOW = 1024
ENOUGH_STEPS = 1200
ENOUGH_EPOCHS = 30


class UNetTrainer(GradientTrainer):
    def __init__(
        self,
        cache: MappedFile,
        items: Sequence[Item],
        weights: Mapping[str, MappedFile],
        tile: int | None,
        device: str | None,
    ) -> None:
        super().__init__(device)
        self.cache, self.items, self.weights, self.tile = cache, items, weights, tile
        self.bands, self.classes = items[0].pixels.shape[-1], len(items[0].class_pixels)

    @cached_property
    def stored(self) -> Tensor:
        return resident(self.cache.content, self.hardware.device)

    def network(self, settings: Settings) -> Segmenter:
        return build(architecture_of(settings), self.bands, self.classes)

    def lesson(self, settings: Settings, train: Indices, seed: int, fresh: bool) -> Lesson:
        pretrained = self.weights.get(settings["encoder"]) if fresh else None
        weights = safetensors.torch.load(pretrained.content.tobytes()) if pretrained else None
        segmenter = build(architecture_of(settings), self.bands, self.classes, weights)
        count, total, squares = pooled(np.array([self.items[index].moments for index in train])).T[:3]
        deviation = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
        segmenter.mean.view(-1).copy_(torch.from_numpy(total / count))
        segmenter.deviation.view(-1).copy_(torch.from_numpy(np.where(deviation > 0, deviation, 1.0)))
        crops = self._crops(settings, train, seed)

        def loss(step: int, rng: np.random.Generator) -> Tensor:
            pixels, labels = crops.batch(step, rng, segmenter)
            return segmentation_loss(segmenter.network(pixels), labels, settings["dice_weight"])

        slowed = {} if settings["encoder"] == SCRATCH else {"network.encoder.": settings["encoder_rate"]}
        return Lesson(segmenter, loss, settings["learning_rate"], settings["weight_decay"], slowed)

    def steps_per_epoch(self, settings: Settings, train: Indices) -> int:
        return self._crops(settings, train).batches.per_epoch

    def enough_epochs(self, settings: Settings, train: Indices) -> float:
        return max(ENOUGH_EPOCHS, ceil(ENOUGH_STEPS / self.steps_per_epoch(settings, train)))

    def validate(self, network: nn.Module, fold: Fold) -> Tallies:
        samples = fold.validation
        downscale = min(module.downscale for module in network.modules() if isinstance(module, Segmenter))
        tiler = Tiler(network, self.hardware, self.classes, self.tile or tile_for(downscale))
        tallies = np.zeros((len(samples), 3, self.classes))
        windows = validation_windows([self.items[index] for index in samples])
        for batch in tiler.batches([area for _, area in windows]):
            rows, area = [windows[index][0] for index in batch], windows[batch[0]][1]
            images = [self.cache[self.items[samples[row]].pixels] for row in rows]
            if len(batch) == 1:
                answers = zip(repeat(rows[0]), tiler.strips(Raster(images[0]).read, area))
            else:
                answers = zip(rows, tiler.together([image[area.slices] for image in images], area), strict=True)
            for row, (window, labels, _) in answers:
                tallies[row] += tally(self.cache[self.items[samples[row]].labels][window.slices], labels, self.classes)
        return tallies

    def size(self, settings: Settings) -> Size:
        """The cost is the multiply-adds of one training step's forward pass."""
        with seeded(0, self.hardware):
            network = self.network(settings).network.eval()
        products: list[float] = []
        for module in network.modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                module.register_forward_hook(partial(_count_products, products))
        with torch.no_grad():
            network(torch.zeros(1, self.bands, 32, 32))
        pixels = self._crops(settings, np.arange(len(self.items))).side ** 2 * settings["batch_size"]
        return Size(sum(parameter.numel() for parameter in network.parameters()), sum(products) * pixels / 32**2)

    def _crops(self, settings: Settings, train: Indices, seed: int = 0) -> Crops:
        return Crops(self.stored, [self.items[index] for index in train], settings, self.tile, seed)


def segmentation_loss(logits: Tensor, labels: Tensor, dice_weight: float) -> Tensor:
    """Cross-entropy plus soft Dice over the batch, which keeps a rare class from being ignored."""
    logits = logits.float().contiguous()
    if logits.shape[-2:] != labels.shape[-2:]:
        logits = functional.interpolate(logits, size=labels.shape[-2:], mode="bilinear")
    log_probabilities = logits.log_softmax(dim=1)
    known = labels[:, None] != IGNORED
    truth = (labels[:, None] == torch.arange(logits.shape[1], device=labels.device)[:, None, None]).float()
    entropy = -(log_probabilities * truth).sum() / known.sum().clamp(min=1)
    probabilities = log_probabilities.exp() * known
    over = (0, 2, 3)
    dice = (2 * (probabilities * truth).sum(over) + 1) / (probabilities.sum(over) + truth.sum(over) + 1)
    return entropy + dice_weight * (1 - dice.mean())


def validation_windows(items: Sequence[Item]) -> list[tuple[int, Window]]:
    """Which parts of which items are validated on."""
    windows = [
        (row, Window(top, left, min(VALIDATION_WINDOW, height - top), min(VALIDATION_WINDOW, width - left)))
        for row, (height, width) in enumerate(item.labels.shape for item in items)
        for top in range(0, height, VALIDATION_WINDOW)
        for left in range(0, width, VALIDATION_WINDOW)
    ]
    pixels = sum(window.height * window.width for _, window in windows)
    count = ceil(len(windows) * min(1.0, VALIDATION_PIXELS / pixels))
    return [windows[index] for index in np.linspace(0, len(windows) - 1, count).round().astype(int)]


def _count_products(products: list[float], module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
    places = min(inputs[0][0, 0].numel(), output[0, 0].numel())
    products.append(places * module.get_parameter("weight").numel())
