"""Bidirectional LSTM layers and a softmax."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional


class BiLSTM(nn.Module):
    """Classifies sequences of feature vectors. The defaults are the published network.

    >>> BiLSTM(features=10, classes=4, width=8)(torch.zeros(5, 16, 10)).shape
    torch.Size([5, 4])

    `pooling` over time is "last" (both directions' final states), "mean" or "max". With `embed`, each frame
    first passes a layer of its own, whose output also goes round the LSTM.
    """

    def __init__(
        self,
        features: int,
        classes: int,
        width: int = 256,
        depth: int = 2,
        pooling: str = "last",
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        embed: bool = False,
    ) -> None:
        super().__init__()
        self.pooling = pooling
        self.input_dropout, self.dropout = nn.Dropout(input_dropout), nn.Dropout(dropout)
        self.embed = (
            nn.Sequential(nn.Linear(features, 2 * width), nn.LayerNorm(2 * width), nn.GELU()) if embed else None
        )
        self.lstm = nn.LSTM(2 * width if embed else features, width, depth, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * width, classes)

    def forward(self, x: Tensor) -> Tensor:
        """(batch, time, features...) -> (batch, classes) probabilities"""
        return self.scores(x).softmax(dim=-1)

    def scores(self, x: Tensor) -> Tensor:
        x = x.flatten(2)
        x = x * self.input_dropout(torch.ones_like(x[:, :1]))  # the same features in every frame
        if self.embed is None:
            states = self.lstm(x)[0]
        else:
            x = self.embed(x)
            states = x + self.lstm(x)[0]
        logits: Tensor = self.head(self.dropout(self._pooled(states)))
        return logits.float()

    @property
    def output_biases(self) -> list[Tensor]:
        return [self.head.bias]

    def loss(
        self, x: Tensor, labels: Tensor, criterion: Callable[[Tensor, Tensor], Tensor] = functional.cross_entropy
    ) -> Tensor:
        """`labels` are class numbers, or rows of probabilities."""
        return criterion(self.scores(x), labels)

    def cost(self, frames: int) -> float:
        """Of reading one clip, in multiply-adds."""
        return frames * sum(parameter.numel() for parameter in self.parameters())

    def _pooled(self, states: Tensor) -> Tensor:
        if self.pooling == "last":
            forwards, backwards = states.chunk(2, dim=-1)
            return torch.cat([forwards[:, -1], backwards[:, 0]], dim=-1)
        return states.amax(dim=1) if self.pooling == "max" else states.mean(dim=1)
