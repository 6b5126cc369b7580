import pytest
import safetensors.torch
import timm
import torch
from scenes import scene
from torch.nn import functional

from shoal.nets.dinov2 import DinoV2, frozen_state
from shoal.nets.token_unet import TokenEncoder, band_groups
from shoal.tasks.segmentation.recipes import DINOV2
from shoal.tasks.segmentation.tokens import viewed


@pytest.fixture(scope="module")
def published(pretrained):
    return safetensors.torch.load_file(pretrained[DINOV2].path)


def picture(seed, side):
    return torch.tensor(scene(seed, side, side)[0]).permute(2, 0, 1)[None].float()


def test_it_gives_timms_tokens(published):
    reference, x = timm.create_model(DINOV2).eval(), picture(0, 518) / 64 - 2
    reference.load_state_dict(published)
    with torch.no_grad():
        taps = reference.forward_intermediates(x, [2, 5, 8, 11], output_fmt="NLC", intermediates_only=True)
    expected = functional.layer_norm(torch.stack(taps, dim=2), [384], eps=1e-6)
    torch.testing.assert_close(DinoV2(frozen_state(published), 3)(x).flatten(1, 2), expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("bf16", [False, True])
def test_its_faster_copies_agree_with_it_in_any_batch(published, bf16):
    encoder = TokenEncoder(DinoV2(frozen_state(published), 3), 8, [120.0] * 3, [60.0] * 3)
    x, faster = torch.cat([picture(0, 61), 3 * picture(1, 61)]), encoder.faster(bf16)
    with torch.autocast("cpu", enabled=bf16):
        together, alone = faster(x), faster(x[:1])
    assert functional.cosine_similarity(together.float(), encoder(x), dim=-1).mean() > 0.97
    torch.testing.assert_close(together[:1], alone)
    assert encoder.transformer.blocks[0].qkv.weight.dtype == torch.float32


def test_bands_go_through_the_encoder_in_threes():
    assert [band_groups(bands) for bands in (1, 3, 5)] == [[[0, 0, 0]], [[0, 1, 2]], [[0, 1, 2], [3, 4, 4]]]
    assert band_groups(100) == [[0, 9, 18], [27, 36, 45], [54, 63, 72], [81, 90, 99]]


@pytest.mark.parametrize("view", range(8))
def test_a_view_is_turned_back_to_where_it_was(view):
    maps = torch.arange(6).view(2, 3)
    assert torch.equal(viewed(viewed(maps, view), view, back=True), maps)
