"""Carries out the search's jobs with the gradient loop, for any task that trains by gradients."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from math import ceil, inf
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from shoal import clock
from shoal.data.samples import Indices
from shoal.data.split import Fold
from shoal.nets import Ensemble
from shoal.search.contract import Job, Member, Outcome, Size, Work
from shoal.search.space import Settings
from shoal.targets.metrics import Statistics
from shoal.tasks.model import Model, Spec
from shoal.training.batches import Batches
from shoal.training.hardware import Hardware
from shoal.training.loop import Training, TrainingSpec, averaged_weights, seeded

ENOUGH_STEPS = 1200


class Trainer(ABC):
    """It is pickled to workers. `spec` is the part of model.json that its model's `build` needs."""

    model: ClassVar[type[Model]]
    enough: ClassVar[tuple[float, float]] = (30, inf)  # the fewest and the most epochs that a full training takes

    def __init__(self, spec: Spec, device: str | None) -> None:
        self.spec, self.device = spec, device

    @cached_property
    def hardware(self) -> Hardware:
        return self.model.hardware_for(self.device)

    def __getstate__(self) -> dict[str, object]:
        """A worker chooses its own hardware, and puts the data there itself."""
        return {name: value for name, value in vars(self).items() if name not in ("hardware", "stored")}

    @abstractmethod
    def architecture(self, settings: Settings) -> dict[str, Any]:
        """The arguments that build a network. They are saved, so a model does not depend on the search space."""

    @abstractmethod
    def training_spec(self, settings: Settings, train: Indices, seed: int, fresh: bool) -> TrainingSpec:
        """`fresh` asks for a network that is ready to start from; otherwise a checkpoint will fill it."""

    @abstractmethod
    def validate(self, network: nn.Module, fold: Fold) -> Statistics:
        """On the fold's validation samples."""

    @abstractmethod
    def size(self, settings: Settings) -> Size: ...

    def network(self, settings: Settings) -> Any:
        return self.model.build(self.spec, self.architecture(settings))

    def steps_per_epoch(self, settings: Settings, train: Indices) -> int:
        return Batches(train, settings["batch_size"]).per_epoch

    def enough_epochs(self, settings: Settings, train: Indices) -> float:
        fewest, most = self.enough
        return max(fewest, min(most, ceil(ENOUGH_STEPS / self.steps_per_epoch(settings, train))))

    def model_spec(self, members: Sequence[Member], trained_on: Indices) -> dict[str, Any]:
        return {**self.spec, "members": [self.architecture(member.settings) for member in members]}

    def advance(self, job: Job) -> Outcome:
        with seeded(job.seed, self.hardware):
            spec = self.training_spec(job.settings, job.fold.train, job.seed, fresh=job.checkpoint is None)
        training = Training(spec, self.hardware, job.seed, job.checkpoint)
        per_epoch = self.steps_per_epoch(job.settings, job.fold.train)

        def done_after(steps: int, seconds: float) -> Work:
            return Work(round(job.done.epochs * per_epoch + steps, 6) / per_epoch, job.done.seconds + seconds)

        def rate(steps: int, seconds: float) -> float | None:
            done = done_after(steps, seconds)[job.unit]
            if (training.steps and done >= job.goal) or (steps and seconds >= job.pause_after):
                return None
            if job.cool_from is None:
                return 1.0
            cooled = (done - job.cool_from) / (job.goal - job.cool_from)
            return min(1 - cooled, 0.2 + 30 * cooled)  # the ramp eases in a network that was cooled before

        done = done_after(*training.run(rate))
        checkpoint = training.checkpoint()
        started, statistics = clock.now(), None
        if len(job.fold.validation):
            training.network.load_state_dict(training.average, strict=False)
            statistics = self.validate(training.network.eval(), job.fold)
        return Outcome(checkpoint, done, done[job.unit] >= job.goal, statistics, clock.now() - started)

    def assess(self, members: Sequence[Member], fold: Fold) -> Statistics:
        return self.validate(self.hardware.place(self.ensemble(members)), fold)

    def ensemble(self, members: Sequence[Member]) -> Ensemble:
        with seeded(0, self.hardware):
            networks = [self.network(member.settings) for member in members]
        for network, member in zip(networks, members, strict=True):
            network.load_state_dict(averaged_weights(member.checkpoint))
        return Ensemble(networks).eval()


def start_at_prior(biases: Sequence[Tensor], prior: NDArray[np.float64]) -> None:
    """Or a brief training would leave a rare class far likelier than it is. Each bias is flat: (copies x classes)."""
    logits = np.log(prior / prior.max())
    for bias in biases:
        bias.detach().view(-1, len(prior)).add_(bias.new_tensor(logits))
