"""What every network does once a trainer has built it."""

import pickle

import numpy as np
import torch

from shoal.data.split import Fold
from shoal.search.contract import Job, Member, Work
from shoal.training.loop import seeded


def test_its_loss_reaches_every_weight_and_falls(prepared):
    trainer, settings, fold = prepared
    with seeded(0, trainer.hardware):
        spec = trainer.training_spec(settings, fold.train, 0, True)
        weights = [weight for weight in spec.network.parameters() if weight.requires_grad]
        optimizer, losses = torch.optim.Adam(weights, 1e-3), []
        for _ in range(8):
            optimizer.zero_grad()
            losses.append(spec.loss(0, np.random.default_rng(0)))
            losses[-1].backward()
            optimizer.step()
    unreached = [name for name, weight in spec.network.named_parameters() if weight.grad is None]
    has_one_step = settings.get("family") == "sbgc-lstm"  # on a table's row, so no state is carried over
    assert all(has_one_step and "from_state" in name for name in unreached)
    assert all(weight.isfinite().all() for weight in weights)
    assert losses[-1] < losses[0]


def test_its_checkpoint_answers_alike_in_a_worker_in_an_ensemble_and_in_any_batch(prepared):
    trainer, settings, fold = prepared
    outcome = trainer.advance(Job(settings, 0, fold, None, Work(), "epochs", 0.2))
    worker, member = pickle.loads(pickle.dumps(trainer)), Member(settings, outcome.checkpoint)
    alone = worker.assess([member, member], Fold(fold.train, fold.validation[-1:]))
    for field in alone.dtype.names:
        expected = outcome.statistics[field][-1:]
        np.testing.assert_allclose(alone[field], expected, atol=1e-5 + 0.01 * expected.sum() * (expected.ndim > 1))


def test_its_size_counts_its_weights(prepared):
    trainer, settings, _ = prepared
    size = trainer.size(settings)
    assert (size.parameters, size.cost > 0) == (
        sum(one.numel() for one in trainer.network(settings).parameters()),
        True,
    )
