import pytest
import torch
from torch import nn

from shoal.nets import EncoderUNet, UNet
from shoal.nets.folding import folded


class SkipBetween(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.norm = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)

    def forward(self, x):
        x = self.convolution(x)
        return x + self.norm(x)


@pytest.mark.parametrize(
    ("build", "norms_left"),
    [
        (lambda: UNet(3, 2, [[(8, 3)]]), 0),
        (lambda: EncoderUNet(3, 2, "mobilenetv3_small_100"), 0),
        (lambda: EncoderUNet(3, 2, "resnet18"), 0),
        (SkipBetween, 1),
    ],
)
def test_folding_keeps_the_answers(build, norms_left):
    torch.manual_seed(0)
    network, x = build(), torch.randn(4, 3, 64, 64)
    for _ in range(10):
        network(3 * x + 1)
    copy = folded(network.eval(), x[:1])
    assert sum(isinstance(module, nn.BatchNorm2d) for module in copy.modules()) == norms_left
    torch.testing.assert_close(copy(x), network(x), atol=1e-4, rtol=1e-3)
