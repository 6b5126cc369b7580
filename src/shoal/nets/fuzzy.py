"""A classification head of fuzzy rules, and the kernel clustering that starts them."""

import torch
from torch import Tensor, nn


class FuzzyHead(nn.Module):
    """firing = softmax_r(-mean_d (x_d - v_rd)^2 / (2 var_rd));  logits = sum_r firing_r (W_r x + b_r)

    x is a standardised, low-dimensional embedding of the features. The rules begin as copies of one
    another, so the head is linear during the warm-up, until `start_rules` gives each its own centre.
    """

    def __init__(self, features: int, classes: int, rules: int) -> None:
        super().__init__()
        size = min(features, max(16, classes))
        self.embed = nn.Sequential(nn.Linear(features, size, bias=False), nn.BatchNorm1d(size, affine=False))
        self.centres = nn.Parameter(torch.zeros(rules * size))  # flat, which spares them from weight decay
        self.log_variances = nn.Parameter(torch.zeros(rules * size))
        first = nn.Linear(size, classes)
        self.weights = nn.Parameter(first.weight.detach().repeat(rules, 1, 1))
        self.biases = nn.Parameter(torch.zeros(rules * classes))

    def forward(self, features: Tensor) -> Tensor:
        """(n, features) -> (n, classes)"""
        x = self.embed(features).float()
        rules = len(self.weights)
        gaps = (x[:, None] - self.centres.view(rules, -1)) ** 2 / (2 * self.log_variances.view(rules, -1).exp())
        firing = (-gaps.mean(dim=-1)).softmax(dim=-1)
        answers = nn.functional.linear(x, self.weights.flatten(0, 1), self.biases).unflatten(1, (rules, -1))
        logits: Tensor = (firing[..., None] * answers).sum(dim=1)
        return logits

    @torch.no_grad()
    def start_rules(self, features: Tensor) -> None:
        x = self.embed(features).float()
        with torch.autocast(x.device.type, enabled=False):
            centres, memberships = kernel_clusters(x, len(self.weights))
            shares = memberships**2 / (memberships**2).sum(dim=1, keepdim=True)
            variances = (shares[..., None] * (x - centres[:, None]) ** 2).sum(dim=1)
        self.centres.copy_(centres.flatten())
        self.log_variances.copy_(variances.clamp(min=0.05).log().flatten())


def kernel_clusters(x: Tensor, count: int, fuzziness: float = 1.5, rounds: int = 30) -> tuple[Tensor, Tensor]:
    """Kernel fuzzy c-means, from points that are far apart. Gives the centres v and (count, n) memberships u.

    K_ri = exp(-|x_i - v_r|^2 / s^2);  u_ri ~ (1 - K_ri)^(-1/(m-1));  v_r = sum_i u^m K x_i / sum_i u^m K
    """
    squares = torch.cdist(x, x) ** 2
    scale = squares.median().clamp(min=1e-6)
    chosen = [int(squares.sum(dim=1).argmin())]
    while len(chosen) < count:
        chosen.append(int(squares[chosen].min(dim=0).values.argmax()))
    centres = x[chosen]
    for _ in range(rounds):
        kernel = torch.exp(-(torch.cdist(centres, x) ** 2) / scale)
        memberships = (-(1 - kernel).clamp(min=1e-6).log() / (fuzziness - 1)).softmax(dim=0)
        weights = memberships**fuzziness * kernel
        centres = weights @ x / weights.sum(dim=1, keepdim=True).clamp(min=1e-12)
    return centres, memberships
