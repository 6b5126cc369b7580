"""SBGC-LSTM: graph-convolutional LSTMs with attention, over a temporal hierarchy."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import mul
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from shoal.nets.fuzzy import FuzzyHead
from shoal.nets.graph import Graph, GraphLSTM, JointAttention


class Reading(NamedTuple):
    features: Tensor  # (2, time, batch, width): the global and the local feature at the top
    attention: list[Tensor]  # for each layer, (time, batch, joints)


class SBGCLSTM(nn.Module):
    """Classifies sequences of features on the joints of a graph.

    >>> net = SBGCLSTM(joints=3, bones=[(0, 1), (1, 2)], channels=2, classes=4, width=8)
    >>> net(torch.zeros(5, 16, 3, 2)).shape
    torch.Size([5, 4])

    `pooling` is the stride in time before each layer. With `rules`, the heads are fuzzy. `residual`,
    `learn_graph` and `joint_codes` (a learned vector that tells each joint apart) are not in the paper.
    """

    def __init__(
        self,
        joints: int,
        bones: Sequence[Sequence[int]],
        channels: int,
        classes: int,
        width: int = 512,
        pooling: Sequence[int] = (2, 2, 2),
        dropout: float = 0.5,
        rules: int = 0,
        attention: bool = True,
        residual: bool = False,
        learn_graph: bool = False,
        joint_codes: bool = False,
    ) -> None:
        super().__init__()
        self.joints, self.pooling, self.residual = joints, list(pooling), residual
        subsets = Graph(joints, bones).subsets()
        self.embed = nn.Linear(channels, width // 2)
        self.joint_codes = nn.Parameter(0.3 * torch.randn(joints, width // 2)) if joint_codes else None
        self.even_out = nn.LSTM(width // 2 * 2, width)
        self.layers = nn.ModuleList(GraphLSTM(subsets, width, width, learn_graph) for _ in pooling)
        self.norms = nn.ModuleList(nn.LayerNorm(width) if residual else nn.Identity() for _ in pooling)
        self.attention = nn.ModuleList(JointAttention(width, joints) for _ in pooling if attention)
        self.dropout = nn.Dropout(dropout)
        self.heads = nn.ModuleList(
            FuzzyHead(width, classes, rules) if rules else nn.Linear(width, classes) for _ in "gl"
        )

    def forward(self, x: Tensor) -> Tensor:
        """(batch, time, joints, channels) -> (batch, classes): both heads' mean probabilities at the last step."""
        return self.logits(self.read(x).features[:, -1:])[:, 0].float().softmax(dim=-1).mean(dim=0)

    def scores(self, x: Tensor) -> Tensor:
        """Both heads' mean outputs at the last step, where they are amounts."""
        return self.logits(self.read(x).features[:, -1:])[:, 0].float().mean(dim=0)

    def read(self, x: Tensor) -> Reading:
        places = self.embed(x.transpose(0, 1))  # P_t
        changes = torch.diff(places, dim=0, prepend=places[:1])  # V_t = P_t - P_(t-1)
        if self.joint_codes is not None:
            places = places + self.joint_codes.to(places.dtype)
        h = self.even_out(torch.cat([places, changes], dim=-1).flatten(1, 2))[0].unflatten(1, places.shape[1:3])
        attention = []
        for index, (stride, norm, layer) in enumerate(zip(self.pooling, self.norms, self.layers, strict=True)):
            pooled = _pooled(h, stride)
            states = layer(norm(pooled))
            if self.residual:
                states = states + pooled
            weights = self.attention[index](states) if self.attention else torch.full_like(states[..., :1], 0.5)
            attention.append(weights[..., 0].float())
            local = weights * states
            h = states + local  # H = (1 + a) R
        # The sums over joints are divided by their number, which only rescales the heads' weights.
        return Reading(torch.stack([h.mean(dim=2), local.mean(dim=2)]), attention)

    def logits(self, features: Tensor) -> Tensor:
        """(2, time, batch, width) -> (2, time, batch, classes)"""
        answers = [head(self.dropout(part).flatten(0, 1)) for head, part in zip(self.heads, features, strict=True)]
        return torch.stack(answers).view(*features.shape[:3], -1)

    @property
    def output_biases(self) -> list[Tensor]:
        return [head.get_parameter("biases" if isinstance(head, FuzzyHead) else "bias") for head in self.heads]

    def loss(
        self,
        x: Tensor,
        labels: Tensor,
        spread: float = 0.01,
        focus: float = 0.001,
        criterion: Callable[[Tensor, Tensor], Tensor] = functional.cross_entropy,
    ) -> Tensor:
        """Both heads' cross-entropy at every step, and two terms on attention, weighted by lambda and beta.

        `labels` are class numbers, or rows of probabilities.
        """
        reading = self.read(x)
        logits = self.logits(reading.features).float()
        steps = 2 * logits.shape[1]
        loss = steps * criterion(logits.flatten(0, 2), torch.cat([labels] * steps))
        for a in reading.attention:
            loss = loss + spread * ((1 - a.mean(dim=0)) ** 2).sum(dim=-1).mean()  # every joint gets attention
            loss = loss + focus * (a.sum(dim=-1) ** 2).mean()  # few joints at a time
        return loss

    def cost(self, frames: int) -> float:
        """Of reading one clip, in multiply-adds. Elementwise work is counted as 64 more inputs to each unit."""
        steps = frames * (2 + sum(6 / stride for stride in accumulate(self.pooling, mul)))  # three subsets, twice
        width = self.even_out.hidden_size
        return float(steps * self.joints * 4 * width * (width + 64))

    @torch.no_grad()
    def start_rules(self, x: Tensor) -> None:
        """After a warm-up: cluster these samples' embeddings, and let each cluster start one fuzzy rule."""
        for head, features in zip(self.heads, self.read(x).features[:, -1], strict=True):
            if isinstance(head, FuzzyHead):
                head.start_rules(features)


def _pooled(h: Tensor, stride: int) -> Tensor:
    """Average pooling over time. What does not fill a window is dropped from the start, not the end."""
    stride = min(stride, len(h))
    return h if stride == 1 else h[len(h) % stride :].unflatten(0, (-1, stride)).mean(dim=1)
