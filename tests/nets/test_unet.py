import copy

import pytest
import torch
from torch import nn

from shoal.nets import EncoderUNet, Segmenter, UNet
from shoal.nets.depthwise import DepthwiseConv2d, speed_up_depthwise
from shoal.nets.timm_models import encoder_layout


def shapes(blocks):
    return [[(m.out_channels, m.kernel_size[0]) for m in block if isinstance(m, nn.Conv2d)] for block in blocks]


def test_the_decoder_mirrors_the_encoder():
    blocks = [[(8, 5)], [(16, 3), (24, 1), (12, 5)]]
    net = UNet(3, 2, blocks)
    assert shapes(net.down) == blocks
    assert shapes(net.merge) == [block[::-1] for block in blocks[::-1]]


def test_the_default_is_the_original_of_31_million_parameters():
    with torch.device("meta"):
        assert round(sum(parameter.numel() for parameter in UNet(3, 2).parameters()) / 1e6) == 31


@pytest.mark.parametrize("make", [lambda: UNet(5, 3, [[(4, 3)]] * 4), lambda: EncoderUNet(5, 3, "resnet18", range(3))])
@pytest.mark.parametrize("size", [(1, 1), (65, 97)])
def test_a_segmenter_answers_at_any_size_even_with_holes(make, size):
    raw = torch.randn(2, 5, *size)
    raw[0, :, 0, 0] = torch.nan
    probabilities = Segmenter(make(), bands=5, downscale=3).eval()(raw)
    torch.testing.assert_close(probabilities.sum(dim=1), torch.ones(2, *size))


@pytest.mark.parametrize(
    "name", ["convnext_atto", "swin_tiny_patch4_window7_224", "vit_tiny_patch16_224", "levit_128s"]
)
@pytest.mark.parametrize(("first_stage", "depth"), [(0, 5), (1, 3)])
def test_any_encoder_with_features_takes_any_size(name, first_stage, depth):
    network = Segmenter(EncoderUNet(2, 3, name, **encoder_layout(name, first_stage, depth)), bands=2).eval()
    with torch.no_grad():
        torch.testing.assert_close(network(torch.randn(1, 2, 50, 230)).sum(dim=1), torch.ones(1, 50, 230))


def test_an_encoder_name_cannot_reach_for_the_network():
    with pytest.raises(ValueError, match="no model"):
        EncoderUNet(3, 2, "hf-hub:someone/resnet18")


@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (5, 1), (5, 2)])
@pytest.mark.parametrize("side", [8, 9])
def test_the_fast_depthwise_backward_pass_gives_torchs_gradients(kernel, stride, side):
    torch.manual_seed(0)
    plain = nn.Conv2d(6, 6, kernel, stride, kernel // 2, groups=6, bias=False)
    fast = copy.deepcopy(plain)
    speed_up_depthwise(fast)
    assert isinstance(fast, DepthwiseConv2d)
    x = torch.randn(2, 6, side, 12, requires_grad=True)
    results = [(layer(x), *torch.autograd.grad(layer(x).sin().sum(), [x, layer.weight])) for layer in (plain, fast)]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
