"""The GPU's path. The meta device stands in where there is none: it has no values to read, and mixes with no other."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from shoal.search.contract import Job, Member
from shoal.training.hardware import Hardware


def moved(trainer, hardware):
    copy = object.__new__(type(trainer))
    vars(copy).update(trainer.__getstate__(), hardware=hardware)
    return copy


class Waits(TorchDispatchMode):
    """Lists what would make the host wait: a blocking copy to the device, or an index that is still on the host."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operator, _, arguments=(), named=None):
        named, name = named or {}, operator.__name__.split(".")[0]
        if name == "_to_copy" and arguments[0].is_cpu and named.get("device") == torch.device("meta"):
            self.found += [name] * (not named.get("non_blocking"))
        if name in ("index", "index_put_") and arguments[0].is_meta:
            self.found += [name for index in arguments[1] if index is not None and index.is_cpu]
        return operator(*arguments, **named)


@pytest.mark.parametrize("fits", [True, False])
def test_no_step_makes_the_host_wait(prepared, fits, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it does not know the meta device
    trainer, settings, fold = prepared
    meta = Hardware(torch.device("meta"), bf16=False)
    trainer = moved(trainer, meta)
    if fits and hasattr(trainer, "stored"):
        stored = trainer.stored
        trainer.stored = [one.to("meta") for one in stored] if isinstance(stored, tuple) else stored.to("meta")
    spec = trainer.training_spec(settings, fold.train, 0, fresh=False)
    meta.place(spec.network)
    with Waits() as waits:
        loss = spec.loss(0, np.random.default_rng(0))
        loss.backward()
    assert (loss.is_meta, waits.found) == (True, [])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_what_a_gpu_trains_answers_the_same_on_the_cpu(prepared):
    trainer, settings, fold = prepared
    gpu = moved(trainer, replace(Hardware.choose("cuda"), bf16=trainer.hardware.bf16))
    outcome = gpu.advance(Job(settings, 0, [fold], "epochs", 5))
    on_cpu = trainer.validate(trainer.ensemble([Member(settings, outcome.checkpoint)]).members[0], fold)
    assert np.abs(trainer.calibrated(on_cpu)[0]["outputs"] - outcome.predictions["outputs"]).mean() < 0.01
