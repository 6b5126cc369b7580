"""A wavelet network whose inputs are embedded first."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from shoal.nets.wavelet import WAVELETS, WaveletNetwork


class EmbeddedWaveletNetwork(WaveletNetwork):
    """Each number also passes `embedding` wavelets of its own, so that a step or a bump in one input is easy to learn.

    Each category becomes a learned vector of at most that length. The inputs are those of `Inputs`: the `numbers`,
    then marks for gaps, then one-hot categories with these `levels`.
    """

    blocks: Tensor

    def __init__(
        self, inputs: int, outputs: int, numbers: int, levels: Sequence[int], embedding: int, **network: Any
    ) -> None:
        blocks = torch.block_diag(torch.ones(0, 0), *(torch.ones(count, min(count, embedding)) for count in levels))
        super().__init__(inputs - len(blocks) + numbers * embedding + blocks.shape[1], outputs, **network)
        self.numbers, self.plain, self.embedding = numbers, inputs - len(blocks), embedding
        self.register_buffer("blocks", blocks, persistent=False)
        self.vectors = nn.Parameter(0.5 * torch.randn_like(blocks))
        # Flat, which spares them from weight decay. Each wavelet starts over its own part of a normal's range.
        places = torch.special.ndtri((torch.arange(embedding) + 0.5) / embedding)
        self.places = nn.Parameter(places.repeat(numbers))
        self.log_widths = nn.Parameter(torch.full([numbers * embedding], 3 / embedding).log())

    def hidden(self, x: Tensor) -> Tensor:
        return super().hidden(self.embedded(x))

    def scatter(self, x: Tensor, dilation: float = 1.0) -> None:
        super().scatter(self.embedded(x).detach(), dilation)

    def embedded(self, x: Tensor) -> Tensor:
        x = x.to(self.weights.dtype)
        parts = [x[:, : self.plain]]
        if self.numbers:
            repeated = x[:, : self.numbers, None].expand(-1, -1, self.embedding).flatten(1)
            parts.append(WAVELETS["mexican-hat"]((repeated - self.places) * (-self.log_widths).exp()))
        if len(self.blocks):
            parts.append(x[:, self.plain :] @ (self.vectors * self.blocks))
        return torch.cat(parts, dim=1)
