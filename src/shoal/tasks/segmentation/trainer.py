"""Builds U-Nets, trains them on augmented crops of the cached images, and validates them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from itertools import repeat
from math import ceil, exp
from statistics import median
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from shoal.data.cache import MappedFile
from shoal.data.samples import Indices
from shoal.data.segmentation.coding import IGNORED
from shoal.data.segmentation.dataset import ImageSet
from shoal.data.segmentation.rasters import Raster, Window
from shoal.data.segmentation.scan import Item, pooled
from shoal.data.segmentation.writing import no_data_key
from shoal.data.split import Fold
from shoal.nets import Segmenter
from shoal.options import Options
from shoal.search.contract import Member, Size
from shoal.search.recipes import Settings
from shoal.targets.masks import Masks
from shoal.targets.metrics import Predictions
from shoal.tasks.segmentation.model import SegmentationModel, segmenter_of
from shoal.tasks.segmentation.recipes import SCRATCH, blocks_of, rounded
from shoal.tasks.segmentation.tiles import Tiler
from shoal.tasks.trainer import FullTraining, Trainer
from shoal.training.batches import Batches
from shoal.training.hardware import resident, sent, view_of
from shoal.training.loop import TrainingSpec, seeded

VALIDATION_PIXELS = 2**24  # past this, validation looks at evenly spaced windows
VALIDATION_WINDOW = 1024
CROP_UNIT = 32  # the stride of the deepest encoder
TURNS: list[Callable[[Tensor], Tensor]] = [lambda t: t.flip(-1), lambda t: t.flip(-2), lambda t: t.transpose(-1, -2)]


class UNetTrainer(Trainer):
    model = SegmentationModel
    full_training = FullTraining(steps=3000, fewest_epochs=30, most_epochs=400)

    def __init__(self, images: ImageSet, target: Masks, weights: Mapping[str, MappedFile], options: Options) -> None:
        coding = images.coding
        spec = {"layout": asdict(images.layout), "coding": asdict(coding), "no_data": no_data_key(coding)}
        super().__init__(spec, options.device)
        assert images.cache is not None
        self.cache, self.items, self.weights, self.tile = images.cache, images.items, weights, options.tile
        self.target, self.bands, self.classes = target, images.layout.bands, len(target.classes)

    @cached_property
    def stored(self) -> Tensor:
        return resident(self.cache.content, self.hardware.device)

    def architecture(self, settings: Settings) -> dict[str, Any]:
        if settings["encoder"] == SCRATCH:
            return {"downscale": settings["downscale"], "blocks": blocks_of(settings)}
        kept = {name: settings[name] for name in ("downscale", "encoder", "depth", "first_stage")}
        return {**kept, "width": rounded(settings["decoder_width"])}

    def model_spec(self, members: Sequence[Member], trained_on: Indices) -> dict[str, Any]:
        return {
            **super().model_spec(members, trained_on),
            "tile": self._tile(min(member.settings["downscale"] for member in members)),
            "ranges": pooled(np.array([self.items[index].moments for index in trained_on]))[:, 3:].tolist(),
        }

    def training_spec(self, settings: Settings, train: Indices, seed: int, fresh: bool) -> TrainingSpec:
        pretrained = self.weights.get(settings["encoder"]) if fresh else None
        weights = safetensors.torch.load(pretrained.content.tobytes()) if pretrained else None
        segmenter = segmenter_of(self.architecture(settings), self.bands, self.classes, weights)
        count, total, squares = pooled(np.array([self.items[index].moments for index in train])).T[:3]
        deviation = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
        segmenter.mean.view(-1).copy_(torch.from_numpy(total / count))
        segmenter.deviation.view(-1).copy_(torch.from_numpy(np.where(deviation > 0, deviation, 1.0)))
        crops = self._crops(settings, train, seed)

        def loss(step: int, rng: np.random.Generator) -> Tensor:
            pixels, labels = crops.batch(step, rng, segmenter)
            return self.target.loss(segmenter.network(pixels), labels, settings["dice_weight"])

        slowed = {} if settings["encoder"] == SCRATCH else {"network.encoder.": settings["encoder_rate"]}
        return TrainingSpec(segmenter, loss, settings["learning_rate"], settings["weight_decay"], slowed)

    def steps_per_epoch(self, settings: Settings, train: Indices) -> int:
        return self._crops(settings, train).batches.per_epoch

    def validate(self, network: nn.Module, fold: Fold) -> Predictions:
        samples = fold.validation
        downscale = min(module.downscale for module in network.modules() if isinstance(module, Segmenter))
        tiler, chances = (
            Tiler(network, self.hardware, self.classes, self._tile(downscale)),
            self.target.chances(samples),
        )
        windows = validation_windows([self.items[index] for index in samples])
        parts: list[list[Predictions]] = [[] for _ in windows]
        for batch in tiler.batches([area for _, area in windows]):
            area = windows[batch[0]][1]
            images = [self.cache[self.items[samples[windows[index][0]]].pixels] for index in batch]
            if len(batch) == 1:
                answers = zip(repeat(batch[0]), tiler.strips(Raster(images[0]).read, area))
            else:
                answers = zip(batch, tiler.together([image[area.slices] for image in images], area), strict=True)
            for index, (window, _, votes) in answers:
                truth = self.cache[self.items[samples[windows[index][0]]].labels][window.slices]
                parts[index].append(self.target.predictions(truth, votes, _luck(window, index), chances))
        return np.concatenate([part for own in parts for part in own])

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

    def _tile(self, downscale: int) -> int:
        return self.tile or min(1024, 768 * downscale)

    def _crops(self, settings: Settings, train: Indices, seed: int = 0) -> Crops:
        return Crops(self.stored, [self.items[index] for index in train], settings, self.tile, seed)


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


def _luck(window: Window, number: int) -> NDArray[np.float64]:
    """From 0 to 1 for each pixel, by its place alone, so that all networks are judged on the same ones.

    The steps are those of the R2 sequence and of the golden ratio, which spread any share of them evenly.
    """
    rows, columns = np.ogrid[window.slices]
    return np.asarray((0.7548776662 * rows + 0.5698402910 * columns + 0.6180339887 * number) % 1)


def _count_products(products: list[float], module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
    places = min(inputs[0][0, 0].numel(), output[0, 0].numel())
    products.append(places * module.get_parameter("weight").numel())


class Crops:
    """An epoch draws from each image as many crops as it would take to cover it. None leaves its image."""

    def __init__(self, cache: Tensor, items: Sequence[Item], settings: Settings, tile: int | None, seed: int) -> None:
        self.cache, self.items, self.settings = cache, items, settings
        self.downscale = settings["downscale"]
        usual_side = median(max(item.labels.shape) for item in items)
        side = min(settings["crop"], min(usual_side, tile or usual_side) / self.downscale)
        self.side = max(1, round(side / CROP_UNIT)) * CROP_UNIT  # as the network sees it
        area = (self.side * self.downscale) ** 2
        counts = [max(1, round(np.prod(item.labels.shape) / area)) for item in items]
        self.batches = Batches(np.repeat(np.arange(len(items)), counts), settings["batch_size"], seed)

    def batch(self, step: int, rng: np.random.Generator, segmenter: Segmenter) -> tuple[Tensor, Tensor]:
        """Standardised pixels (batch, bands, side, side) and their labels, on the segmenter's device."""
        side = round(self.side * exp(self.settings["zoom"] * rng.uniform(-1, 1)))
        pixels, labels = self._cut([self.items[index] for index in self.batches[step]], side * self.downscale, rng)
        middle = self.downscale // 2
        device = segmenter.mean.device
        x = segmenter.standardise(sent(pixels, device).permute(0, 3, 1, 2))
        y = sent(labels[:, None, middle :: self.downscale, middle :: self.downscale].contiguous(), device)
        if side != self.side:
            x = functional.interpolate(x, size=self.side, mode="bilinear")
            y = functional.interpolate(y.float(), size=self.side, mode="nearest-exact")
        x, y = self._flipped(x, y, rng)
        return self._jittered(x, rng).contiguous(memory_format=torch.channels_last), y[:, 0].long()

    def _cut(self, items: Sequence[Item], side: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """An image smaller than the crop is padded as in prediction, and the padding is not labelled."""
        pixels = self.cache.new_empty((len(items), side, side, items[0].pixels.shape[-1]), dtype=torch.float32)
        labels = self.cache.new_full((len(items), side, side), IGNORED)
        for row, item in enumerate(items):
            # Drawn a little past the edges and pushed back, or pixels near an edge would rarely be seen.
            reach = [(extent - side, side // 4 if extent > side else 0) for extent in item.labels.shape]
            top, left = (
                int(np.clip(rng.integers(-past, max(room, 0) + past + 1), 0, max(room, 0))) for room, past in reach
            )
            window = np.s_[top : top + side, left : left + side]
            known = view_of(self.cache, *item.labels)[window]
            height, width = known.shape
            labels[row, :height, :width] = known
            pixels[row, :height, :width] = view_of(self.cache, *item.pixels)[window]
            if min(height, width) < side:
                pixels[row, height:, :width] = pixels[row, height - 1, :width].clone()
                pixels[row, :, width:] = pixels[row, :, width - 1, None].clone()
        return pixels, labels

    def _flipped(self, x: Tensor, y: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        for turn in TURNS[: {"none": 0, "horizontal": 1, "all": 3}[self.settings["flips"]]]:
            rows = sent(np.flatnonzero(rng.random(len(x)) < 0.5), x.device)
            x[rows], y[rows] = turn(x[rows]), turn(y[rows])
        return x, y

    def _jittered(self, x: Tensor, rng: np.random.Generator) -> Tensor:
        """A random gain and offset for each crop, mostly the same in all its bands."""
        noise = rng.standard_normal((2, len(x), 1, 1, 1)) + 0.3 * rng.standard_normal((2, *x.shape[:2], 1, 1))
        gain, offset = sent((self.settings["jitter"] * noise).astype(np.float32), x.device)
        return torch.addcmul(offset, x, gain.exp())
