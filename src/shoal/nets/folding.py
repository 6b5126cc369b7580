"""Folds batch norm into the convolution before it, which saves a network that only predicts a pass over each map."""

from copy import deepcopy
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


@torch.no_grad()
def folded[Module: nn.Module](network: Module, example: Tensor) -> Module:
    """A copy that can't be trained. It stays unfolded if the example's answer moves, as where a skip leaves between."""
    copy = deepcopy(network).eval().requires_grad_(False)
    calls: list[tuple[Any, Tensor, Tensor]] = []
    hooks = [
        module.register_forward_hook(lambda module, inputs, output: calls.append((module, inputs[0], output)))
        for module in copy.modules()
        if isinstance(module, nn.Conv2d | nn.BatchNorm2d)
    ]
    before = copy(example)
    for hook in hooks:
        hook.remove()
    swaps: dict[nn.Module, nn.Module] = {}
    for (convolution, _, made), (norm, taken, _) in pairwise(calls):
        if made is taken and isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            swaps[convolution] = fuse_conv_bn_eval(convolution, norm)
            swaps[norm] = getattr(norm, "act", nn.Identity())  # timm's norms hold their activations
    for parent in list(copy.modules()):
        for name, child in parent.named_children():
            setattr(parent, name, swaps.get(child, child))
    is_same = (copy(example) - before).abs().max() <= 1e-3 * before.abs().max()
    return copy if is_same else deepcopy(network).eval().requires_grad_(False)
