"""Builds U-Nets, trains them on crops of the cached images or of their tokens, and validates them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from itertools import repeat
from math import ceil
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from shoal.data.cache import MappedFile
from shoal.data.samples import Indices
from shoal.data.segmentation.dataset import ImageSet
from shoal.data.segmentation.rasters import Raster, Window
from shoal.data.segmentation.scan import band_statistics, pooled
from shoal.data.segmentation.writing import no_data_key
from shoal.data.split import Fold
from shoal.nets import Segmenter
from shoal.nets.dinov2 import STAGES
from shoal.nets.timm_models import encoder_layout
from shoal.nets.token_unet import TokenUNet
from shoal.options import Options
from shoal.search.contract import Member, Size
from shoal.search.recipes import Settings
from shoal.targets.masks import Masks
from shoal.targets.metrics import Predictions
from shoal.tasks.segmentation.crops import Crops, TokenCrops, without_a_source
from shoal.tasks.segmentation.model import FROZEN, SegmentationModel, segmenter_of
from shoal.tasks.segmentation.parts import Cutting, Part
from shoal.tasks.segmentation.recipes import SCRATCH, TAPS, blocks_of, is_frozen, path_of, rounded
from shoal.tasks.segmentation.tiles import Tiler
from shoal.tasks.segmentation.tokens import STEP, Tokens
from shoal.tasks.trainer import FullTraining, Trainer
from shoal.training.hardware import a_core_each, resident, sent, view_of
from shoal.training.loop import TrainingSpec, seeded

Votes = tuple[int, Window, NDArray[np.float32]]  # a part's number, a window of its item, and (classes, height, width)

STEPS_ON_TOKENS = 2500  # of a full training


class UNetTrainer(Trainer):
    model = SegmentationModel
    full_training = FullTraining(steps=3000, fewest_epochs=30, most_epochs=400)

    def __init__(
        self,
        images: ImageSet,
        target: Masks,
        weights: Mapping[str, MappedFile],
        options: Options,
        cutting: Cutting,
        tokens: Tokens | None,
    ) -> None:
        coding = images.coding
        spec = {"layout": asdict(images.layout), "coding": asdict(coding), "no_data": no_data_key(coding)}
        super().__init__(spec, options.device)
        assert images.cache is not None
        self.cache, self.items, self.weights, self.tile = images.cache, images.items, weights, options.tile
        self.target, self.bands, self.classes = target, len(images.layout.all_bands), len(target.classes)
        self.spans = list(images.layout.spans.values())
        self.cutting, self._tokens = cutting, tokens

    @property
    def tokens(self) -> Tokens:
        assert self._tokens is not None
        return self._tokens

    @cached_property
    def stored(self) -> tuple[Tensor, ...]:
        """The bytes of the images, and of their tokens if there are any."""
        files = [self.cache, self._tokens.file] if self._tokens else [self.cache]
        return tuple(resident(file.content, self.hardware.device) for file in files)

    def architecture(self, settings: Settings) -> dict[str, Any]:
        encoder = settings["encoder"]
        if encoder == SCRATCH:
            return {"downscale": settings["downscale"], "blocks": blocks_of(settings)}
        if is_frozen(encoder):
            taps = {"channels": self.tokens.entries[0].tokens.shape[-1], "stages": TAPS[settings["taps"]]}
            widths = {"width": 2 * rounded(settings["token_width"] // 2), "path": path_of(settings)}
            return {"pitch": settings["pitch"], **taps, **widths}
        layout = encoder_layout(encoder, settings["first_stage"], settings["depth"])
        width = rounded(settings["decoder_width"])
        return {"downscale": settings["downscale"], "encoder": encoder, **layout, "width": width}

    def model_spec(self, members: Sequence[Member], trained_on: Indices) -> dict[str, Any]:
        spec = super().model_spec(members, trained_on)
        if self._stages(members):
            spec["frozen"] = {**self.tokens.frozen.reading, "blocks_a_stage": self.tokens.blocks // STAGES}
        ranges = pooled(np.array([self.items[index].moments for index in trained_on]))[:, 3:].tolist()
        return {**spec, "tile": min(map(self._tile, spec["members"])), "ranges": ranges}

    def shared_tensors(self, members: Sequence[Member]) -> dict[str, Tensor]:
        """Of the frozen encoder, as deep as these members look into it."""
        stages = self._stages(members)
        return {FROZEN + name: value for name, value in self.tokens.frozen.state(stages)[0].items()} if stages else {}

    def training_spec(self, settings: Settings, train: Indices, seed: int, fresh: bool) -> TrainingSpec:
        pretrained = self.weights.get(settings["encoder"]) if fresh else None
        weights = safetensors.torch.load(pretrained.content.tobytes()) if pretrained else None
        segmenter = segmenter_of(self.architecture(settings), self.bands, self.classes, weights)
        for buffer, values in zip(
            (segmenter.mean, segmenter.deviation), band_statistics(self.items, train), strict=True
        ):
            buffer.view(-1).copy_(torch.from_numpy(values))
        crops, network = self._crops(settings, train, seed), segmenter.network
        if isinstance(crops, TokenCrops):
            network.centre.view(-1).copy_(crops.centre()[network.stages].flatten())
            network.dropout = settings["dropout"]

        def loss(step: int, rng: np.random.Generator) -> Tensor:
            *inputs, labels = crops.batch(step, rng, segmenter)
            if settings.get("source_dropout"):
                inputs = without_a_source(inputs, self.spans, settings["source_dropout"], rng)
            return self.target.loss(network(*inputs), labels, settings["dice_weight"])

        slowed = {"network.encoder.": settings["encoder_rate"]} if "encoder_rate" in settings else {}
        return TrainingSpec(segmenter, loss, settings["learning_rate"], settings["weight_decay"], slowed)

    def steps_per_epoch(self, settings: Settings, train: Indices) -> int:
        return self._crops(settings, train).per_epoch

    def enough_epochs(self, settings: Settings, train: Indices) -> float:
        if is_frozen(settings["encoder"]):
            return min(self.full_training.most_epochs, ceil(STEPS_ON_TOKENS / self.steps_per_epoch(settings, train)))
        return super().enough_epochs(settings, train)

    def validate(self, network: nn.Module, fold: Fold) -> Predictions:
        assert isinstance(network, Segmenter)
        parts, chances = (
            self.cutting.validation(self.cache, self.items, fold.validation),
            self.target.chances(fold.validation),
        )
        answers = self._on_tokens if isinstance(network.network, TokenUNet) else self._on_pixels
        kept: list[list[Predictions]] = [[] for _ in parts]
        for number, window, votes in answers(network, parts):
            truth = self.cache[self.items[parts[number].item].labels][window.slices]
            kept[number].append(self.target.predictions(truth, votes, _luck(window, number), chances))
        return np.concatenate([predictions for own in kept for predictions in own])

    def size(self, settings: Settings) -> Size:
        """The cost is the multiply-adds of one training step's forward pass."""
        with seeded(0, self.hardware):
            network = self.network(settings).network.eval()
        products: list[float] = []
        for module in network.modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                module.register_forward_hook(partial(_count_products, products))
        inputs, shared = [torch.zeros(1, self.bands, *[side := max(32, network.stride)] * 2)], 0
        if isinstance(network, TokenUNet):
            inputs.append(torch.zeros(1, side := 1, 1, *self.tokens.entries[0].tokens.shape[2:]))
            shared = self.tokens.parameters
        with torch.no_grad():
            network(*inputs)
        share = (self._crops(settings, np.arange(len(self.items))).side / side) ** 2 * settings["batch_size"]
        return Size(shared + sum(one.numel() for one in network.parameters()), sum(products) * share, shared)

    def _on_pixels(self, segmenter: Segmenter, parts: Sequence[Part]) -> Iterator[Votes]:
        architecture = {"downscale": segmenter.downscale, "window": getattr(segmenter.network, "window", 0)}
        tiler = Tiler(segmenter, self.hardware, self.classes, self._tile(architecture))
        for batch in tiler.batches([part.window for part in parts]):
            area = parts[batch[0]].window
            images = [self.cache[self.items[parts[number].item].pixels] for number in batch]
            if len(batch) == 1:
                answers = zip(repeat(batch[0]), tiler.strips(Raster(images[0]).read, area))
            else:
                answers = zip(batch, tiler.together([image[area.slices] for image in images], area), strict=True)
            yield from ((number, window, votes) for number, (window, _, votes) in answers)

    def _on_tokens(self, segmenter: Segmenter, parts: Sequence[Part]) -> Iterable[Votes]:
        slots = {entry.part: entry.tokens for entry in self.tokens.entries if entry.view == 0}
        (cache, stored), device = self.stored, self.hardware.device

        def answer(number: int) -> Votes:
            item, window = part = parts[number]
            raw = sent(view_of(cache, *self.items[item].pixels)[window.slices], device).float().permute(2, 0, 1)
            with torch.inference_mode(), self.hardware.autocast():
                votes = segmenter(raw[None], sent(view_of(stored, *slots[part]), device)[None] * STEP)
            return number, window, votes[0].cpu().numpy()

        return a_core_each(answer, range(len(parts)))

    def _stages(self, members: Sequence[Member]) -> int:
        return max((TAPS[one.settings["taps"]][1] for one in members if "taps" in one.settings), default=0)

    def _tile(self, architecture: Mapping[str, Any]) -> int:
        if "pitch" in architecture:
            return self.cutting.side
        return int(self.tile or min(1024, (architecture.get("window") or 768) * architecture["downscale"]))

    def _crops(self, settings: Settings, train: Indices, seed: int = 0) -> Crops | TokenCrops:
        if is_frozen(settings["encoder"]):
            return TokenCrops(self.stored[0], self.items, self.stored[1], self.tokens, train, settings)
        items, window = [self.items[index] for index in train], self.architecture(settings).get("window", 0)
        return Crops(self.stored[0], self.cache, items, settings, self.tile, window, seed)


def _luck(window: Window, number: int) -> NDArray[np.float64]:
    """From 0 to 1 for each pixel, by its place alone, so that all networks are judged on the same ones.

    The steps are those of the R2 sequence and of the golden ratio, which spread any share of them evenly.
    """
    rows, columns = np.ogrid[window.slices]
    return np.asarray((0.7548776662 * rows + 0.5698402910 * columns + 0.6180339887 * number) % 1)


def _count_products(products: list[float], module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
    places = min(inputs[0][0, 0].numel(), output[0, 0].numel())
    products.append(places * module.get_parameter("weight").numel())
