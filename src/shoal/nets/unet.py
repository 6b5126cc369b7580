"""U-Nets, from scratch or on a pretrained encoder, and the module that puts their preprocessing before them."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from shoal.nets.depthwise import speed_up_depthwise
from shoal.nets.timm_models import timm_model

Block = Sequence[tuple[int, int]]  # each layer's (width, kernel size)

ORIGINAL: Sequence[Block] = tuple(((width, 3), (width, 3)) for width in (64, 128, 256, 512))


def convolutions(channels: int, block: Block) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width, kernel in block:
        convolution = nn.Conv2d(channels, width, kernel, padding=kernel // 2, bias=False)
        layers += [convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
        channels = width
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """A U-Net whose expanding path mirrors the given contracting blocks.

    >>> net = UNet(bands=3, classes=2, blocks=[[(8, 3)], [(16, 5), (16, 3)]])
    >>> net(torch.zeros(1, 3, 32, 48)).shape
    torch.Size([1, 2, 32, 48])

    The bridge between the paths is twice as wide as the last layer, so the default blocks give the
    original network, of widths 64 to 1024. Height and width must be multiples of `stride`.
    """

    def __init__(self, bands: int, classes: int, blocks: Sequence[Block] = ORIGINAL) -> None:
        super().__init__()
        self.stride = 2 ** len(blocks)
        self.down, self.up, self.merge = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        channels = bands
        for block in blocks:
            self.down.append(convolutions(channels, block))
            channels = block[-1][0]
        self.bridge = convolutions(channels, [(2 * channels, 3)] * 2)
        channels *= 2
        for block in reversed(blocks):
            skip = block[-1][0]
            self.up.append(nn.ConvTranspose2d(channels, skip, 2, stride=2))
            self.merge.append(convolutions(2 * skip, block[::-1]))
            channels = block[0][0]
        self.head = nn.Conv2d(channels, classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        """(batch, bands, height, width) -> logits (batch, classes, height, width)"""
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = functional.max_pool2d(skips[-1], 2)
        x = self.bridge(x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([up(x), skips.pop()], dim=1))
        logits: Tensor = self.head(x)
        return logits


class EncoderUNet(nn.Module):
    """A light U-Net decoder on some `stages` of a timm encoder.

    `weights` is the pretrained model's state; timm adapts its first layer to the bands. The logits have the
    resolution of the first stage. An encoder that takes one size only is run on each `window` of that size. With
    `detail`, a shallow contracting path gives the finer stages that a vision transformer lacks. The `shortcut`
    adds a classifier of the decoder's coarsest level to the logits, with which rare classes are learned far sooner.
    """

    def __init__(
        self,
        bands: int,
        classes: int,
        encoder: str,
        stages: Sequence[int] = range(4),
        width: int = 16,
        window: int = 0,
        detail: bool = False,
        shortcut: bool = True,
        weights: Mapping[str, Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.encoder = timm_model(encoder, weights, features_only=True, in_chans=bands, out_indices=list(stages))
        speed_up_depthwise(self.encoder)
        maps = self.encoder.feature_info.get_dicts()
        self.window, self.stride = window, window or maps[-1]["reduction"]
        self.detail = nn.ModuleList()
        if detail:
            self.detail.append(nn.Sequential(nn.PixelUnshuffle(4), *convolutions(16 * bands, [(2 * width, 3)])))
            self.detail.append(nn.Sequential(nn.MaxPool2d(2), *convolutions(2 * width, [(4 * width, 3)])))
            maps = [{"reduction": 4, "num_chs": 2 * width}, {"reduction": 8, "num_chs": 4 * width}, *maps]
        self.narrow, self.merge = nn.ModuleList(), nn.ModuleList()
        channels = maps[-1]["num_chs"]
        for stage in reversed(maps[:-1]):
            merged = width * max(1, stage["reduction"] // 2)
            self.narrow.append(convolutions(channels, [(merged, 1)]))
            self.merge.append(convolutions(merged + stage["num_chs"], [(merged, 3)]))
            channels = merged
        self.head = nn.Conv2d(channels, classes, 1)
        has_shortcut = shortcut and len(maps) > 2
        self.coarse = nn.Conv2d(width * max(1, maps[-2]["reduction"] // 2), classes, 1) if has_shortcut else None

    def forward(self, x: Tensor) -> Tensor:
        """(batch, bands, height, width) -> logits (batch, classes, height / s, width / s)"""
        details = list(accumulate(self.detail, lambda finer, level: level(finer), initial=x))[1:]
        *skips, x = *details, *self._encoded(x)
        levels = []
        for narrow, merge in zip(self.narrow, self.merge, strict=True):
            skip = skips.pop()
            levels.append(x := merge(torch.cat([functional.interpolate(narrow(x), size=skip.shape[-2:]), skip], dim=1)))
        logits: Tensor = self.head(x)
        if self.coarse:
            logits = logits + functional.interpolate(self.coarse(levels[0]), size=x.shape[-2:], mode="bilinear")
        return logits

    def _encoded(self, x: Tensor) -> list[Tensor]:
        if self.window:
            grid = x.unflatten(3, (-1, self.window)).unflatten(2, (-1, self.window)).permute(0, 2, 4, 1, 3, 5)
            x = grid.flatten(0, 2)
        maps: list[Tensor] = self.encoder(x)
        if getattr(self.encoder, "output_fmt", "") == "NHWC":
            maps = [one.permute(0, 3, 1, 2) for one in maps]
        if self.window:
            maps = [one.unflatten(0, grid.shape[:3]).permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3) for one in maps]
        return maps


def standardised(raw: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    """NaN counts as average."""
    return ((raw - mean) / deviation).nan_to_num(0.0).clamp(-20.0, 20.0)


def padded_to(raw: Tensor, multiple: int) -> Tensor:
    padding = (0, -raw.shape[-1] % multiple, 0, -raw.shape[-2] % multiple)
    return functional.pad(raw, padding, mode="replicate") if torch.compiler.is_exporting() or any(padding) else raw


class Segmenter(nn.Module):
    """A network with its preprocessing: shrink by `downscale`, and standardise. Sizes are multiples of its `stride`."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, network: Any, bands: int, downscale: int = 1) -> None:
        super().__init__()
        self.network = network
        self.downscale = downscale
        self.register_buffer("mean", torch.zeros(bands, 1, 1))
        self.register_buffer("deviation", torch.ones(bands, 1, 1))

    def standardise(self, raw: Tensor) -> Tensor:
        if (step := self.downscale) > 1:  # avg_pool2d takes four times as long on a few interleaved bands
            rows = reduce(Tensor.add, (raw[..., first::step, :] for first in range(step)))
            raw = reduce(Tensor.add, (rows[..., first::step] for first in range(step))) / step**2
        return standardised(raw, self.mean, self.deviation)

    def forward(self, raw: Tensor, *tokens: Tensor) -> Tensor:
        """Floats (batch, bands, height, width) of any size -> probabilities (batch, classes, height, width)"""
        height, width = raw.shape[-2:]
        padded = padded_to(raw, self.downscale * self.network.stride)
        probabilities = self.network(self.standardise(padded), *tokens).float().contiguous().softmax(dim=1)
        return functional.interpolate(probabilities, size=padded.shape[-2:], mode="bilinear")[..., :height, :width]
