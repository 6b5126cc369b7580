"""Depthwise convolutions with a backward pass that is fast on CPUs.

oneDNN falls back to slow general kernels for the input gradient of a strided depthwise convolution, and
for the bf16 weight gradient of one wider than 3. In a MobileNet those take most of a training step.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        return functional.conv2d(x, weight.to(x.dtype), None, stride, weight.shape[-1] // 2, 1, len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight = ctx.saved_tensors
        stride, padding, groups = ctx.stride, weight.shape[-1] // 2, len(weight)
        spread = gradient
        if stride > 1:  # with zeros between its values, a plain convolution by the flipped kernel will do
            spread = torch.zeros_like(x)
            spread[..., ::stride, ::stride] = gradient
        to_input = functional.conv2d(spread, weight.flip(-1, -2).to(x.dtype), None, 1, padding, 1, groups)
        if padding > 1:
            x, gradient = x.float(), gradient.float()
        to_weight = conv2d_weight(x, weight.shape, gradient, stride, padding, 1, groups)
        return to_input, to_weight.to(weight.dtype), None


class DepthwiseConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if input.device.type != "cpu" or not (self.training and torch.is_grad_enabled()):
            return super().forward(input)
        x = input.to(torch.get_autocast_dtype("cpu")) if torch.is_autocast_enabled("cpu") else input
        output: Tensor = _Depthwise.apply(x, self.weight, self.stride[0])
        return output


def speed_up_depthwise(network: nn.Module) -> None:
    """Give the slow cases the faster backward pass. Their weights and their results stay the same."""
    for module in network.modules():
        if type(module) is nn.Conv2d and module.groups == module.in_channels == module.out_channels:
            kernel, stride = module.kernel_size[0], module.stride[0]
            shape = (module.kernel_size, module.stride, module.padding, module.dilation, module.padding_mode)
            plain = shape == ((kernel,) * 2, (stride,) * 2, (kernel // 2,) * 2, (1, 1), "zeros") and kernel % 2
            if plain and module.bias is None and (kernel > 3 or stride > 1):
                module.__class__ = DepthwiseConv2d
