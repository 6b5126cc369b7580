"""What every network does once a trainer has built it."""

import pickle

import numpy as np
import torch

from shoal.data.split import Fold
from shoal.nets import Ensemble
from shoal.search.contract import Job, Member
from shoal.tasks.segmentation.trainer import UNetTrainer
from shoal.training.loop import seeded


def sharpened(predictions, sharpness):
    return Ensemble([torch.nn.Identity()], sharpness=[sharpness])(torch.tensor(predictions["outputs"].copy())).numpy()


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
    unreached = [name for name, weight in spec.network.named_parameters() if weight.grad is None and weight.numel()]
    has_one_step = "graph_width" in settings  # on a table's row, so no state is carried over
    assert all(has_one_step and "from_state" in name for name in unreached)
    assert all(weight.isfinite().all() for weight in weights)
    assert losses[-1] < losses[0]


def test_its_checkpoint_answers_alike_in_a_worker_and_in_any_batch(prepared):
    trainer, settings, fold = prepared
    outcome = trainer.advance(Job(settings, 0, [fold], "epochs", 0.2))
    worker, members = pickle.loads(pickle.dumps(trainer)), [Member(settings, outcome.checkpoint, w) for w in (0.3, 0.7)]
    ensemble = worker.hardware.place(worker.ensemble(members))
    again = worker.validate(ensemble.members[1], fold)
    sharpness = outcome.learned.get("sharpness", 1)
    np.testing.assert_array_equal(again["truth"], outcome.predictions["truth"])
    np.testing.assert_allclose(sharpened(again, sharpness), outcome.predictions["outputs"], atol=0.01)
    if not isinstance(worker, UNetTrainer):  # whose sample of pixels depends on the fold
        alone = worker.validate(ensemble.members[0], Fold(fold.train, fold.validation[-1:]))
        np.testing.assert_allclose(sharpened(alone, sharpness), outcome.predictions["outputs"][-1:], atol=1e-4)


def test_its_size_counts_its_weights(prepared):
    trainer, settings, _ = prepared
    size = trainer.size(settings)
    assert (size.parameters - size.shared, size.cost > 0) == (
        sum(one.numel() for one in trainer.network(settings).parameters()),
        True,
    )
