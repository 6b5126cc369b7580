"""From raw pixels to class probabilities, in one module."""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

from shoal.nets.unet import EncoderUNet, UNet


class Segmenter(nn.Module):
    """A network with its preprocessing: shrink by `downscale`, standardise, and treat NaN as average."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, network: UNet | EncoderUNet, bands: int, downscale: int = 1) -> None:
        super().__init__()
        self.network = network
        self.downscale = downscale
        self.register_buffer("mean", torch.zeros(bands, 1, 1))
        self.register_buffer("deviation", torch.ones(bands, 1, 1))

    def standardise(self, raw: Tensor) -> Tensor:
        if (step := self.downscale) > 1:  # avg_pool2d takes four times as long on a few interleaved bands
            rows = reduce(Tensor.add, (raw[..., first::step, :] for first in range(step)))
            raw = reduce(Tensor.add, (rows[..., first::step] for first in range(step))) / step**2
        return ((raw - self.mean) / self.deviation).nan_to_num(0.0).clamp(-20.0, 20.0)

    def forward(self, raw: Tensor) -> Tensor:
        """Floats (batch, bands, height, width) of any size -> probabilities (batch, classes, height, width)"""
        height, width = raw.shape[-2:]
        multiple = self.downscale * self.network.stride
        padded, padding = raw, (0, -width % multiple, 0, -height % multiple)
        if torch.compiler.is_exporting() or any(padding):
            padded = functional.pad(raw, padding, mode="replicate")
        probabilities = self.network(self.standardise(padded)).float().contiguous().softmax(dim=1)
        return functional.interpolate(probabilities, size=padded.shape[-2:], mode="bilinear")[..., :height, :width]
