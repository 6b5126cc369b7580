"""A body as a graph, and the LSTM and the attention that work on it."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components, shortest_path
from torch import Tensor, nn
from torch.nn import functional


class Graph:
    """Joints and bones, oriented from the body's centre: the joint that is nearest to all others."""

    def __init__(self, joints: int, bones: Sequence[Sequence[int]]) -> None:
        self.joints = joints
        self.links = np.zeros((joints, joints))
        for a, b in bones:
            self.links[a, b] = self.links[b, a] = 1
        hops = np.minimum(shortest_path(self.links, unweighted=True), joints)
        self.centre = int(hops.sum(axis=1).argmin())
        self.depths = hops[self.centre]

    def subsets(self) -> Tensor:
        """A_k, (3, joints, joints): the joint, its neighbours nearer the centre, and the others.

        All three are normalised by the full graph's degrees.
        """
        nearer = self.depths[None] < self.depths[:, None]
        scale = (self.links.sum(axis=1) + 1) ** -0.5
        subsets = np.stack([np.eye(self.joints), self.links * nearer, self.links * ~nearer])
        return torch.tensor(scale[:, None] * subsets * scale, dtype=torch.float32)

    def parents(self) -> Tensor:
        """Each joint's neighbour towards the centre; itself if it has none."""
        depths = np.where(self.links > 0, self.depths, np.inf)
        return torch.tensor(np.where(depths.min(axis=1) < self.depths, depths.argmin(axis=1), np.arange(self.joints)))

    def ends(self, most: int) -> Tensor:
        """The centre, and then each time the joint that is furthest from those before: hands, feet and head."""
        hops, chosen = np.minimum(shortest_path(self.links, unweighted=True), self.joints), [self.centre]
        while len(chosen) < min(most, self.joints):
            chosen.append(int(hops[chosen].min(axis=0).argmax()))
        return torch.tensor(chosen)

    def part_means(self) -> Tensor:
        """(joints, joints), which averages over each joint's body part: a chain between forks, such as a limb."""
        plain = self.links.sum(axis=1) <= 2
        parts = connected_components(self.links * (plain[:, None] == plain))[1]
        together = parts[:, None] == parts
        return torch.tensor(together / together.sum(axis=1, keepdims=True), dtype=torch.float32)


class GraphLSTM(nn.Module):
    """i, f, o = sigmoid(G(X_t) + G(R_(t-1)) + b); u = tanh(...); C_t = f C_(t-1) + i u; R_t = o tanh(C_t).

    G(X) = sum_k A_k X W_k. All gates and subsets share one product, and the input's part is computed for
    all steps at once, so the time loop holds two products a step.
    """

    subsets: Tensor

    def __init__(self, subsets: Tensor, inputs: int, width: int, learn_graph: bool = False) -> None:
        super().__init__()
        self.width = width
        self.register_buffer("subsets", subsets.clone())
        self.extra_links = nn.Parameter(torch.zeros_like(subsets)) if learn_graph else None
        self.from_input = nn.Linear(len(subsets) * inputs, 4 * width)  # rows i, f, o, u; columns by subset
        self.from_state = nn.Linear(len(subsets) * width, 4 * width, bias=False)
        with torch.no_grad():
            for layer in (self.from_input, self.from_state):
                nn.init.xavier_uniform_(layer.weight, gain=2.0)
            self.from_input.bias.zero_()[width : 2 * width] = 1.0  # remember by default

    def forward(self, x: Tensor) -> Tensor:
        """(time, batch, joints, inputs) -> R, (time, batch, joints, width)"""
        subsets = self.subsets if self.extra_links is None else self.subsets + self.extra_links
        mixing = subsets.transpose(0, 1).flatten(0, 1)  # (joints * subsets, joints), so results need no transposing
        driven = self.from_input(_gathered(mixing, x))
        mixing, weight = mixing.to(driven.dtype), self.from_state.weight.to(driven.dtype)
        outputs: list[Tensor] = []
        cell = driven.new_zeros(())
        for gates in driven.unbind():
            if outputs:
                gates = gates + functional.linear(_gathered(mixing, outputs[-1]), weight)
            opened, update = gates.split([3 * self.width, self.width], dim=-1)
            admit, keep, emit = opened.sigmoid().chunk(3, dim=-1)
            cell = torch.addcmul(keep * cell, admit, update.tanh())
            outputs.append(emit * cell.tanh())
        return torch.stack(outputs)


class JointAttention(nn.Module):
    """q_t = ReLU(sum_n W R_tn);  a_tn = sigmoid(U tanh(W_h R_tn + W_q q_t + b_s) + b_u)"""

    def __init__(self, width: int, joints: int) -> None:
        super().__init__()
        inner = max(8, width // 2)
        self.query = nn.Linear(width, inner, bias=False)
        self.from_query = nn.Linear(inner, inner)
        self.from_joint = nn.Linear(width, inner, bias=False)
        self.score = nn.Linear(inner, 1)
        with torch.no_grad():
            self.query.weight /= joints  # it sees a sum over joints

    def forward(self, states: Tensor) -> Tensor:
        """(time, batch, joints, width) -> (time, batch, joints, 1)"""
        query = self.query(states.sum(dim=2, keepdim=True)).relu()
        attention: Tensor = self.score((self.from_joint(states) + self.from_query(query)).tanh()).sigmoid()
        return attention


def _gathered(mixing: Tensor, x: Tensor) -> Tensor:
    """(..., joints, channels) -> (..., joints, subsets * channels): A_k X side by side."""
    flat = x.flatten(0, -3)
    return torch.bmm(mixing.expand(flat.shape[0], -1, -1), flat).view(*x.shape[:-1], -1)
