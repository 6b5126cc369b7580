"""Carries out the search's jobs with the gradient loop, for any task that trains by gradients."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from shoal import clock
from shoal.data.samples import Indices
from shoal.data.split import Fold
from shoal.nets import Ensemble
from shoal.search.contract import Job, Member, Outcome, Work
from shoal.search.evidence import Tallies
from shoal.search.space import Settings
from shoal.training.hardware import Hardware
from shoal.training.loop import Lesson, Training, averaged_weights, seeded


class Batches:
    """The rows of each step. Every epoch shuffles them anew, and its last batch wraps round to be full."""

    def __init__(self, rows: Indices, size: int, seed: int = 0) -> None:
        self.rows, self.size, self.seed = rows, size, seed
        self.per_epoch = ceil(len(rows) / size)
        self._epoch, self._order = -1, rows

    def __getitem__(self, step: int) -> Indices:
        epoch, place = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, np.random.default_rng([self.seed, epoch, 1]).permutation(self.rows)
        return self._order.take(np.arange(place * self.size, (place + 1) * self.size), mode="wrap")


class GradientTrainer(ABC):
    def __init__(self, device: str | None) -> None:
        self.device = device

    @cached_property
    def hardware(self) -> Hardware:
        return Hardware.choose(self.device)

    def __getstate__(self) -> dict[str, object]:
        """A worker chooses its own hardware, and puts the data there itself."""
        return {name: value for name, value in vars(self).items() if name not in ("hardware", "stored")}

    @abstractmethod
    def network(self, settings: Settings) -> nn.Module:
        """The architecture alone, to load weights into."""

    @abstractmethod
    def lesson(self, settings: Settings, train: Indices, seed: int, fresh: bool) -> Lesson:
        """`fresh` asks for a network that is ready to start from; otherwise a checkpoint will fill it."""

    @abstractmethod
    def steps_per_epoch(self, settings: Settings, train: Indices) -> int: ...

    @abstractmethod
    def validate(self, network: nn.Module, fold: Fold) -> Tallies:
        """A tally for each of the fold's validation samples."""

    def advance(self, job: Job) -> Outcome:
        with seeded(job.seed, self.hardware):
            lesson = self.lesson(job.settings, job.fold.train, job.seed, fresh=job.checkpoint is None)
        training = Training(lesson, self.hardware, job.seed, job.checkpoint)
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
        started, tallies = clock.now(), None
        if len(job.fold.validation):
            training.network.load_state_dict(training.average, strict=False)
            tallies = self.validate(training.network.eval(), job.fold)
        return Outcome(checkpoint, done, done[job.unit] >= job.goal, tallies, clock.now() - started)

    def assess(self, members: Sequence[Member], fold: Fold) -> Tallies:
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


def restored(
    build: Callable[[Any], nn.Module], members: Sequence[Any], tensors: Mapping[str, Tensor], hardware: Hardware
) -> Ensemble:
    """A saved ensemble, from its members' architectures and its weights."""
    with seeded(0, hardware):
        network = Ensemble([build(member) for member in members])
    network.load_state_dict(tensors)
    return hardware.place(network).eval()
