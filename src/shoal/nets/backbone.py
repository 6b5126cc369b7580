"""Turns a clip's frames into features: by a timm network, or by a tiny one that starts from nothing."""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from shoal.nets.folding import folded
from shoal.nets.timm_models import timm_model

SCRATCH = "scratch"
AT_ONCE = 8  # frames, whose maps stay in the processor's cache
GRID = 4  # cells along a side, in which the place of the change is told


class Backbone(nn.Module):
    """One clip's (frames, side, side, 3) bytes -> (frames, features). `weights` is timm's pretrained state.

    Without `focus` it gives the network's own pooled output, in which a hand is a small part of the room. With it,
    the last stage is left out, and the finer maps before it are pooled where they differ from the clip's mean.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, focus: bool, weights: Mapping[str, Tensor] | None = None) -> None:
        super().__init__()
        self.focus = focus
        self.network: Any
        if name == SCRATCH:
            self.network, self.channels = _tiny(), 32
        elif focus:
            self.network = timm_model(name, weights, features_only=True, out_indices=[-2])
            self.channels = self.network.feature_info.channels()[0]
        else:
            self.network = timm_model(name, weights, num_classes=0)
            self.channels = self.network.head_hidden_size
        self.config = getattr(
            self.network, "pretrained_cfg", {"mean": [0.5] * 3, "std": [0.25] * 3, "input_size": [64]}
        )
        self.register_buffer("mean", 255 * torch.tensor(self.config["mean"]))
        self.register_buffer("deviation", 255 * torch.tensor(self.config["std"]))

    def forward(self, frames: Tensor) -> Tensor:
        return self.pooled(torch.cat([self.maps(part) for part in frames.split(AT_ONCE)])[None])[0]

    def pooled(self, maps: Tensor) -> Tensor:
        """(clips, frames, channels, height, width) -> (clips, frames, features)"""
        if not self.focus:
            return maps.mean(dim=(3, 4))
        changes = maps - maps.mean(dim=1, keepdim=True)
        weights = (changes * changes).mean(dim=2, keepdim=True) ** 2 + 1e-12
        weights = weights / weights.mean(dim=(3, 4), keepdim=True)
        where = functional.adaptive_avg_pool2d(weights.flatten(0, 1), GRID).view(*maps.shape[:2], -1).sqrt()
        return torch.cat([*(part.mean(dim=(3, 4)) for part in (maps, maps * weights, changes.relu())), where], dim=2)

    def maps(self, frames: Tensor) -> Tensor:
        """(frames, channels, height, width), for each frame on its own."""
        standard = ((frames - self.mean) / self.deviation).to(next(self.network.parameters()).dtype)
        output = self.network(standard.permute(0, 3, 1, 2))
        maps: Tensor = (output[0] if isinstance(output, list) else output).float()
        if maps.ndim == 2:
            return maps[..., None, None]
        return maps.permute(0, 3, 1, 2) if getattr(self.network, "output_fmt", "") == "NHWC" else maps

    def frozen(self, bf16: bool) -> Backbone:
        """A faster copy that can't be trained: with batch norm folded, and perhaps in bf16."""
        side = self.config["input_size"][-1]
        copy = folded(self, (torch.arange(side * side * 3) % 251).view(1, side, side, 3))
        # Inception's second layer takes small differences of the first's outputs, which bf16 would round away.
        stem = list(takewhile(_is_conv_block, copy.network.children()))[:2] if bf16 else []
        blocks = copy.network.children() if stem else [copy.network]
        for block in blocks if bf16 else []:
            block.to(torch.float32 if block in stem else torch.bfloat16)
        if stem:
            stem[-1].register_forward_hook(lambda _, __, output: output.bfloat16())
        return copy


def _is_conv_block(module: nn.Module) -> bool:
    return type(module).__name__ == "ConvNormAct"


def _tiny() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 16), (16, 32), (32, 32)):
        layers += [nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)
