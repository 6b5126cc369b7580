"""A U-Net on frozen features: the encoder that an ensemble's members share, and the light network that each trains."""

from collections.abc import Sequence
from copy import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from shoal.nets.dinov2 import PATCH, DinoV2
from shoal.nets.ensemble import Ensemble
from shoal.nets.unet import Segmenter, convolutions, padded_to, standardised

CELL = 16  # pixels a side that the contracting path sees of each token
MOST_GROUPS = 4  # of bands, since each costs a pass of the encoder


def band_groups(bands: int) -> list[list[int]]:
    """The threes that the encoder sees as pictures. Of very many bands it sees some, evenly spaced."""
    seen = np.linspace(0, bands - 1, min(bands, 3 * MOST_GROUPS)).round().astype(int).tolist()
    seen += seen[-1:] * (-len(seen) % 3)
    return [seen[first : first + 3] for first in range(0, len(seen), 3)]


class TokenEncoder(nn.Module):
    """Raw (batch, bands, height, width) -> (batch, rows, columns, stages, channels), a token to `pitch` pixels."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, transformer: DinoV2, pitch: int, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.transformer, self.pitch, self.groups = transformer, pitch, band_groups(len(mean))
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1))
        self.register_buffer("deviation", torch.tensor(deviation).view(-1, 1, 1))

    def forward(self, raw: Tensor) -> Tensor:
        x = standardised(padded_to(raw, self.pitch), self.mean, self.deviation)
        size = [side // self.pitch * PATCH for side in x.shape[-2:]]
        pictures = (functional.interpolate(x[:, group], size=size, mode="bilinear") for group in self.groups)
        return torch.cat([self._tokens(some) for some in pictures], dim=-1)

    def faster(self, bf16: bool) -> TokenEncoder:
        faster = copy(self)
        faster._modules = {"transformer": self.transformer.faster(bf16)}
        return faster

    def _tokens(self, pictures: Tensor) -> Tensor:
        """One picture's tokens fit a CPU's cache, and in 8 bits it must not share its rounding with another."""
        is_apart = pictures.is_cpu and not torch.compiler.is_exporting()
        return torch.cat([self.transformer(some) for some in (pictures.split(1) if is_apart else [pictures])])


class TokenUNet(nn.Module):
    """Classifies the tokens of some `stages`, and refines that answer with a shallow contracting path on every band.

    `path` has the (width, kernel size) of each level, the finest first. Each level doubles the logits' resolution.
    """

    centre: Tensor

    def __init__(
        self,
        bands: int,
        classes: int,
        pitch: int,
        channels: int,
        stages: Sequence[int],
        width: int,
        path: Sequence[tuple[int, int]],
    ) -> None:
        super().__init__()
        self.stride, self.stages, self.dropout = pitch, slice(*stages), 0.0
        channels *= stages[1] - stages[0]
        self.register_buffer("centre", torch.zeros(channels, 1, 1))
        self.project, self.context = convolutions(channels, [(width, 1)]), convolutions(width, [(width // 2, 3)])
        self.down, self.narrow, self.merge = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        widths = [bands, *(level_width for level_width, _ in path), width // 2]
        for level, (level_width, kernel) in enumerate(path):
            stride = 2 if level else CELL >> len(path)
            convolution = nn.Conv2d(widths[level], level_width, stride + 2, stride, padding=1, bias=False)
            self.down.append(nn.Sequential(convolution, nn.BatchNorm2d(level_width), nn.ReLU(inplace=True)))
            self.narrow.insert(0, nn.Conv2d(widths[level + 2], level_width, 1))
            self.merge.insert(0, convolutions(level_width, [(level_width, kernel)]))
        self.coarse, self.head = nn.Conv2d(width, classes, 1), nn.Conv2d(widths[1], classes, 1)

    def forward(self, x: Tensor, tokens: Tensor, kept: Tensor | None = None) -> Tensor:
        """Standardised pixels and their `TokenEncoder`'s output -> logits (batch, classes, 2^levels rows, ...)

        In training, `kept` is 0 for the (batch, channels) of the tokens that are to be dropped in every stage.
        """
        x = functional.interpolate(x, size=[CELL * side for side in tokens.shape[1:3]], mode="bilinear")
        skips = []
        for down in self.down:
            skips.append(x := down(x))
        features = tokens[:, :, :, self.stages].flatten(3).permute(0, 3, 1, 2) - self.centre
        if self.training:
            scales = (
                torch.ones_like(features[..., 0, 0]) if kept is None else kept.tile(features.shape[1] // kept.shape[1])
            )
            features = features * functional.dropout(scales, self.dropout)[..., None, None]
        features = self.project(features)
        x = self.context(features)
        for narrow, merge in zip(self.narrow, self.merge, strict=True):
            x = merge(functional.interpolate(narrow(x), scale_factor=2.0, mode="bilinear") + skips.pop())
        # With this shortcut a few hundred steps teach the rare classes.
        logits: Tensor = self.head(x) + functional.interpolate(self.coarse(features), x.shape[-2:], mode="bilinear")
        return logits


class SharedPass(nn.Module):
    """An ensemble of segmenters, of which those on tokens share one pass of the encoder."""

    def __init__(self, ensemble: Ensemble, encoder: TokenEncoder) -> None:
        super().__init__()
        self.ensemble, self.encoder = ensemble, encoder

    def forward(self, raw: Tensor) -> Tensor:
        tokens = self.encoder(raw)

        def answer(member: Segmenter) -> Tensor:
            probabilities: Tensor = member(raw, tokens) if isinstance(member.network, TokenUNet) else member(raw)
            return probabilities

        return self.ensemble.mean(answer)
