"""Wavelet networks: h = psi((w . x - b) / a), with learned translations b and dilations a."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

WAVELETS: dict[str, Callable[[Tensor], Tensor]] = {
    "morlet": lambda z: (1.75 * z).cos() * (-0.5 * z * z).exp(),
    "mexican-hat": lambda z: (1 - (square := z * z)) * (-0.5 * square).exp(),
    "logistic": torch.sigmoid,
}


class WaveletNetwork(nn.Module):
    """The mean of several independent `copies`, which small data trains in little more than the time of one.

    >>> WaveletNetwork(inputs=3, outputs=2, width=8)(torch.zeros(5, 3)).shape
    torch.Size([5, 2])
    """

    def __init__(
        self, inputs: int, outputs: int, width: int = 32, depth: int = 1, wavelet: str = "morlet", copies: int = 1
    ) -> None:
        super().__init__()
        self.wavelet, self.copies = wavelet, copies
        self.layers = nn.ModuleList(WaveletLayer(copies, *sizes) for sizes in pairwise([inputs, *[width] * depth]))
        self.weights = nn.Parameter(0.1 * torch.randn(copies, width, outputs) / width**0.5)
        self.bias = nn.Parameter(torch.zeros(copies * outputs))

    def forward(self, x: Tensor) -> Tensor:
        """(n, inputs) -> (n, outputs)"""
        return self.each(x).mean(dim=0)

    def each(self, x: Tensor) -> Tensor:
        """(n, inputs) -> (copies, n, outputs)"""
        return torch.baddbmm(self.bias.view(self.copies, 1, -1), self.hidden(x), self.weights)

    @property
    def output_biases(self) -> list[Tensor]:
        return [self.bias]

    def hidden(self, x: Tensor) -> Tensor:
        h = x.to(self.weights.dtype).expand(self.copies, -1, -1)
        for layer in self.layers:
            h = WAVELETS[self.wavelet](layer(h))
        return h

    @torch.no_grad()
    def scatter(self, x: Tensor, dilation: float = 1.0) -> None:
        """Centre each unit on a sample of its own, and dilate it to that many deviations of what it sees."""
        h = x.expand(self.copies, -1, -1)
        for layer in self.layers:
            assert isinstance(layer, WaveletLayer)
            seen = h @ layer.weights
            samples = torch.randint(len(x), (self.copies, 1, seen.shape[-1]))
            deviations = seen.std(dim=1, correction=0).flatten()
            reach = dilation / 4 if self.wavelet == "logistic" else dilation  # it bends more slowly
            layer.translations.copy_(seen.gather(1, samples).flatten())
            layer.log_dilations.copy_((reach * deviations.where(deviations > 1e-6, 1.0)).log())
            h = WAVELETS[self.wavelet](layer(h))


class WaveletLayer(nn.Module):
    """(w . x - b) / a. Its translations and dilations are flat, which spares them from weight decay."""

    def __init__(self, copies: int, inputs: int, width: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.randn(copies, inputs, width) / inputs**0.5)
        self.translations = nn.Parameter(torch.zeros(copies * width))
        self.log_dilations = nn.Parameter(torch.zeros(copies * width))

    def forward(self, h: Tensor) -> Tensor:
        squeeze = (-self.log_dilations).exp().view(len(self.weights), 1, -1)
        return torch.baddbmm(-self.translations.view_as(squeeze) * squeeze, h, self.weights * squeeze)
