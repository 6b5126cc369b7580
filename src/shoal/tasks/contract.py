"""What a kind of data gives the pipeline: a `Kind`, which reads a `Task`, which prepares a trainer.

Torch is imported only when there is training or predicting to do, so trainers and models have modules of their own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shoal.data.samples import Indices, Samples
from shoal.data.split import Split
from shoal.options import Options
from shoal.progress import Progress
from shoal.search.contract import Member
from shoal.search.recipes import Recipe
from shoal.targets import Target
from shoal.targets.figures import Figure
from shoal.targets.metrics import Statistics

if TYPE_CHECKING:
    from torch import Tensor

    from shoal.tasks.model import Model
    from shoal.tasks.trainer import Trainer

Data = Any  # a path; or a DataFrame for a table, or Cases for series


@dataclass(frozen=True)
class Setup:
    earlier: Mapping[str, Any] | None  # the choices of the command that started the run
    splits: Sequence[Split]  # the last is that of the model that is kept
    split: Split  # the one that is to be trained on
    home: Path  # the run folder
    cache: Path  # within it, for what can be made again


@dataclass(frozen=True)
class Prepared:
    trainer: Trainer
    recipes: Callable[[Indices], Sequence[Recipe]]  # given the samples that trials train on; the default first
    choices: dict[str, Any] = field(default_factory=dict)  # made from circumstances; a resumed run gets them back
    notes: Sequence[str] = ()
    tensors: Callable[[Sequence[Member]], Mapping[str, Tensor]] | None = None  # that a model of these holds beside them
    has_learned: bool = False  # from the first fold's training samples, so that no other fold can validate
    fits_every_split: bool = True  # False if it has learned from this split's samples


@dataclass(frozen=True)
class Explanation:
    lines: Sequence[str] = ()
    figures: Sequence[Figure] = ()


@dataclass
class Task[T: Target, M: Model](ABC):
    """Labelled data that has been read and checked."""

    samples: Samples
    target: T
    fingerprint: str  # of the values
    options: Options
    notes: Sequence[str]
    column_names: Sequence[str] = ()  # where inputs and targets go by name

    @abstractmethod
    def summary(self) -> list[str]:
        """Lines on what was found."""

    @abstractmethod
    def prepare(self, setup: Setup, progress: Progress) -> Prepared: ...

    @abstractmethod
    def test(self, model: M, samples: Indices, progress: Progress) -> Statistics:
        """Score the model as `predict` runs it, from the original files."""

    def closing_seconds(self, split: Split, validation_seconds: float, explains: bool) -> float:
        """About how long a model will take to test and explain, from how long its members take to validate."""
        return 1.2 * len(split.test) * (validation_seconds / len(split.folds[0].validation) + 0.002)

    def explain(self, model: M, split: Split, statistics: Statistics) -> Explanation:
        """What takes the model to show. `statistics` are those of the split's test samples."""
        return Explanation()

    def confounds(self, split: Split) -> dict[str, Statistics]:
        """How the split's test samples fare with a plain model of something that should not tell, by its name."""
        return {}

    def details(self, statistics: Statistics, tested: Indices) -> dict[str, Any]:
        """Further entries of metrics.json."""
        return self.target.details(statistics, self.samples, tested)

    def figures(self, statistics: Statistics, tested: Indices) -> list[Figure]:
        return self.target.figures(statistics)


@dataclass(frozen=True)
class Kind:
    """Each package in `tasks` has one, as `KIND`."""

    expects: str  # the layout of its data
    recognises: Callable[[Path], bool]
    # Given the folder to cache in, and perhaps a model's spec: the data is then read in that model's terms. If the
    # spec's entry `in_blocks` is true, a few scenes are cut as for training, since the model has seen parts of them.
    read: Callable[[Data, Options, Path | None, Progress, Mapping[str, Any] | None], Task[Any, Any]]
    model: Callable[[], type[Model]]  # imports it
    write_demo: Callable[[Path], str]  # returns a line that says what the data is
    demo_options: Mapping[str, Any]
    swarm: str = "pso"
    predictions: str = "predictions.csv"  # a fitting --out for `predict`
