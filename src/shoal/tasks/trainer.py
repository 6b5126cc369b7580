"""Carries out the search's jobs: by the gradient loop, or by a task's own solvers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from math import ceil, inf
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from shoal import clock
from shoal.data.samples import Indices
from shoal.data.split import Fold
from shoal.nets import Ensemble
from shoal.search.contract import Job, Member, Outcome, Size, Work
from shoal.search.recipes import Settings
from shoal.targets.metrics import Predictions
from shoal.tasks.model import Model, Spec
from shoal.training.batches import Batches
from shoal.training.hardware import Hardware
from shoal.training.loop import Training, TrainingSpec, averaged_weights, checkpoint_of, seeded

FEWEST_STEPS = 3  # of a timed training. The first are slow, while kernels are chosen, and don't tell the pace


class FullTraining(NamedTuple):
    steps: int
    fewest_epochs: float
    most_epochs: float = inf


class Solved(NamedTuple):
    networks: Sequence[nn.Module]  # one for each of the job's folds
    learned: Settings


class Trainer(ABC):
    """It is pickled to workers. `spec` is the part of model.json that its model's `build` needs."""

    model: ClassVar[type[Model]]
    full_training: ClassVar[FullTraining]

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
    def validate(self, network: nn.Module, fold: Fold) -> Predictions:
        """For the fold's validation samples; or, if they are many, for some that depend on the fold alone."""

    @abstractmethod
    def size(self, settings: Settings) -> Size: ...

    def solver(self, settings: Settings) -> Callable[[Job], Solved]:
        """For a task that has solved recipes. What it imports is not counted as a recipe's cost."""
        raise NotImplementedError

    def calibrated(self, predictions: Predictions) -> tuple[Predictions, Settings]:
        """A trained network's predictions as the ensemble will take them, and the `sharpness` that this takes."""
        return predictions, {}

    def network(self, settings: Settings) -> Any:
        return self.model.build(self.spec, self.architecture(settings))

    def steps_per_epoch(self, settings: Settings, train: Indices) -> int:
        return Batches(train, settings["batch_size"]).per_epoch

    def enough_epochs(self, settings: Settings, train: Indices) -> float:
        steps, fewest, most = self.full_training
        return max(fewest, min(most, ceil(steps / self.steps_per_epoch(settings, train))))

    def model_spec(self, members: Sequence[Member], trained_on: Indices) -> dict[str, Any]:
        architectures = [self.architecture(member.settings) for member in members]
        weights, sharpness = [one.weight for one in members], [one.settings.get("sharpness", 1.0) for one in members]
        return {**self.spec, "members": architectures, "weights": weights, "sharpness": sharpness}

    def advance(self, job: Job) -> Outcome:
        return self._solved(job) if job.solves else self._trained(job)

    def ensemble(self, members: Sequence[Member]) -> Ensemble:
        with seeded(0, self.hardware):
            networks = [self.network(member.settings) for member in members]
        for network, member in zip(networks, members, strict=True):
            network.load_state_dict(averaged_weights(member.checkpoint))
        return Ensemble(networks, [member.weight for member in members]).eval()

    def _solved(self, job: Job) -> Outcome:
        solve, started = self.solver(job.settings), clock.now()
        with seeded(job.seed, self.hardware):
            networks, learned = solve(job)
        done = Work(1.0, (clock.now() - started) / len(job.folds))
        return Outcome(checkpoint_of(networks[0]), done, True, *self._validated(networks, job), done.seconds, learned)

    def _trained(self, job: Job) -> Outcome:
        (fold,) = job.folds
        with seeded(job.seed, self.hardware):
            spec = self.training_spec(job.settings, fold.train, job.seed, fresh=job.checkpoint is None)
        training = Training(spec, self.hardware, job.seed, job.checkpoint)
        per_epoch, times = self.steps_per_epoch(job.settings, fold.train), list[float]()

        def done_after(steps: int, seconds: float) -> Work:
            return Work(round(job.done.epochs * per_epoch + steps, 6) / per_epoch, job.done.seconds + seconds)

        def rate(steps: int, seconds: float) -> float | None:
            times.append(seconds)
            done = done_after(steps, seconds)[job.unit]
            has_begun = training.steps >= (FEWEST_STEPS if job.unit == "seconds" else 1)
            if (has_begun and done >= job.goal) or (steps and seconds >= job.pause_after):
                return None
            if job.cool_from is None:
                return 1.0
            cooled = min(1.0, (done - job.cool_from) / (job.goal - job.cool_from))
            return min(1 - cooled, 0.2 + 30 * cooled)  # the ramp eases in a network that was cooled before

        done = done_after(*training.run(rate))
        checkpoint, reached = training.checkpoint(), done[job.unit] >= job.goal
        pace = per_epoch * float(np.median(np.diff(times))) if len(times) > 1 else done.seconds / done.epochs
        training.network.load_state_dict(training.average, strict=False)
        predictions, seconds = self._validated([training.network] if reached else [], job)
        predictions, learned = (None, {}) if predictions is None else self.calibrated(predictions)
        return Outcome(checkpoint, done, reached, predictions, seconds, pace, learned)

    def _validated(self, networks: Sequence[nn.Module], job: Job) -> tuple[Predictions | None, float]:
        """The predictions, and the seconds for each fold."""
        if not (networks and len(job.folds[0].validation)):
            return None, 0.0
        started, pairs = clock.now(), zip(networks, job.folds, strict=True)
        parts = [self.validate(self.hardware.place(network).eval(), fold) for network, fold in pairs]
        return np.concatenate(parts), (clock.now() - started) / len(parts)


def start_at_prior(biases: Sequence[Tensor], prior: NDArray[np.float64]) -> None:
    """Or a brief training would leave a rare class far likelier than it is. Each bias is flat: (copies x classes)."""
    logits = np.log(prior / prior.max())
    for bias in biases:
        bias.detach().view(-1, len(prior)).add_(bias.new_tensor(logits))
