from dataclasses import replace

import pytest
import torch
from torch import nn

from shoal import ShoalError
from shoal.training.adamw import AdamW, Group
from shoal.training.hardware import Hardware
from shoal.training.loop import Diverged, Training, TrainingSpec, averaged_weights

CPU = Hardware.choose("cpu")


def line_fitting(scale=1.0):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(1, 16), nn.BatchNorm1d(16), nn.Dropout(0.1), nn.Linear(16, 1))

    def loss(step, rng):
        x = torch.tensor(rng.standard_normal((32, 1)), dtype=torch.float32)
        return scale * ((network(x) - 3 * x) ** 2).mean()

    return TrainingSpec(network, loss, learning_rate=0.02, weight_decay=0.01)


def train(steps, checkpoint=None, spec=None):
    training = Training(spec or line_fitting(), CPU, seed=0, checkpoint=checkpoint)
    training.run(lambda done, _: 1.0 if done < steps else None)
    return training.checkpoint()


def test_the_averaged_weights_have_learned():
    network = line_fitting().network.eval()
    network.load_state_dict(averaged_weights(train(200)))
    assert network(torch.ones(1, 1)).item() == pytest.approx(3, abs=0.5)  # batch statistics shrink the slope


def test_going_on_from_checkpoints_equals_never_stopping():
    in_parts = train(30, train(15, train(5)))
    torch.testing.assert_close(averaged_weights(in_parts), averaged_weights(train(50)), rtol=0, atol=0)


def test_divergence_is_an_error():
    with pytest.raises(Diverged):
        train(3, spec=line_fitting(scale=float("inf")))


def test_the_callers_random_state_is_left_alone():
    spec = line_fitting()
    before = torch.get_rng_state()
    train(3, spec=spec)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("name", ["tpu", "cuda:99", "cpu:x"])
def test_a_device_that_is_not_there_is_refused(name):
    with pytest.raises(ShoalError, match="not available"):
        Hardware.choose(name)


def test_a_checkpoint_trains_on_under_the_settings_that_inherit_it():
    decayed = replace(line_fitting(), weight_decay=20.0)
    weights = [averaged_weights(train(40, train(20), spec))["0.weight"].norm() for spec in (line_fitting(), decayed)]
    assert weights[1] < weights[0] / 2


def test_the_optimizer_takes_the_steps_of_torchs_own():
    ours, theirs = (line_fitting().network.eval() for _ in range(2))
    optimizer = AdamW([Group(list(ours.parameters()), 0.04, 0.3)])
    reference = torch.optim.AdamW(theirs.parameters(), 0.02, weight_decay=0.3)
    for x in torch.randn(5, 8, 1):
        reference.zero_grad()
        for network in (ours, theirs):
            network(x).square().mean().backward()
        optimizer.step(0.5)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
