"""DINOv2's vision transformer (Oquab et al., 2024) as a frozen encoder.

It is written out because timm takes seconds to import, and its resampling of positions does not export to ONNX.
"""

from collections.abc import Mapping
from copy import deepcopy
from math import isqrt
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from shoal.nets.int8 import Int8Linear

PATCH = 14  # pixels a side
HEAD_WIDTH = 64
STAGES = 4  # equal runs of blocks, after each of which the tokens are tapped


def frozen_state(published: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """From timm's state. The norms' gains and the layer scales are folded into the linear layers beside them."""
    positions = published["pos_embed"][0]
    side = isqrt(len(positions) - 1)
    state = {
        "embed.weight": published["patch_embed.proj.weight"],
        "embed.bias": published["patch_embed.proj.bias"],
        "summary": published["cls_token"] + positions[0],
        "positions": positions[1:].T.reshape(1, -1, side, side),
    }
    for block in range(sum(name.endswith("ls1.gamma") for name in published)):
        own = {name.split(".", 2)[2]: value for name, value in published.items() if name.startswith(f"blocks.{block}.")}
        for name, source, norm in (("qkv", "attn.qkv", "norm1"), ("widen", "mlp.fc1", "norm2")):
            weight = own[f"{source}.weight"]
            state[f"blocks.{block}.{name}.weight"] = weight * own[f"{norm}.weight"]
            state[f"blocks.{block}.{name}.bias"] = own[f"{source}.bias"] + weight @ own[f"{norm}.bias"]
        for name, source, scale in (("mix", "attn.proj", "ls1.gamma"), ("narrow", "mlp.fc2", "ls2.gamma")):
            state[f"blocks.{block}.{name}.weight"] = own[f"{source}.weight"] * own[scale][:, None]
            state[f"blocks.{block}.{name}.bias"] = own[f"{source}.bias"] * own[scale]
    return state


def _normalised(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], eps=1e-6)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(_normalised(x)).unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        x = x + self.mix(functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))
        output: Tensor = x + self.narrow(functional.gelu(self.widen(_normalised(x))))
        return output


class DinoV2(nn.Module):
    """Built around a `frozen_state`, which may have been cut after any stage of `blocks_a_stage` blocks."""

    summary: Tensor
    positions: Tensor

    def __init__(self, state: Mapping[str, Tensor], blocks_a_stage: int) -> None:
        super().__init__()
        self.width, self.blocks_a_stage = len(state["embed.bias"]), blocks_a_stage
        with torch.device("meta"):
            self.embed = nn.Conv2d(3, self.width, PATCH, PATCH)
            self.blocks = nn.ModuleList(_Block(self.width) for name in state if name.endswith("qkv.bias"))
        for name in ("summary", "positions"):
            self.register_buffer(name, state[name])
        self.load_state_dict({name: value.float() for name, value in state.items()}, assign=True)
        self.requires_grad_(False).eval()

    @property
    def size(self) -> int:
        return sum(tensor.numel() for tensor in self.state_dict().values())

    def forward(self, pictures: Tensor) -> Tensor:
        """(batch, 3, 14 rows, 14 columns) -> (batch, rows, columns, stages, width)"""
        grid = self.embed(pictures)
        grid = grid + functional.interpolate(self.positions, size=grid.shape[-2:], mode="bicubic")
        x = torch.cat([self.summary.expand(grid.shape[0], -1, -1), grid.flatten(2).transpose(1, 2)], dim=1)
        taps = []
        for number, block in enumerate(self.blocks, start=1):
            x = block(x)
            if number % self.blocks_a_stage == 0:
                taps.append(_normalised(x[:, 1:]))
        tokens: Tensor = torch.stack(taps, dim=2).unflatten(1, grid.shape[-2:])
        return tokens

    def faster(self, bf16: bool) -> DinoV2:
        """A copy whose linear layers are in bf16, for use under autocast; or else, on a CPU, in 8 bits."""
        copy = deepcopy(self, {id(tensor): tensor for tensor in self.parameters()})
        block: Any
        for block in copy.blocks:
            for name, layer in block.named_children():
                if bf16:
                    layer.weight, layer.bias = (nn.Parameter(one.bfloat16(), False) for one in layer.parameters())
                elif layer.weight.is_cpu:
                    setattr(block, name, Int8Linear(layer.weight, layer.bias))
        return copy
