"""One layer of graph-convolutional LSTM, and its attention over joints."""

import torch
from torch import Tensor, nn
from torch.nn import functional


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
