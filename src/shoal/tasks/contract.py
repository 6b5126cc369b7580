"""What a kind of data gives the pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from shoal.data.samples import Indices, Samples
from shoal.data.split import Split
from shoal.options import Options
from shoal.progress import Progress
from shoal.search.contract import Member, Trainer
from shoal.search.evidence import Metric, Tallies
from shoal.search.space import SearchSpace
from shoal.tasks.exhibits import Exhibit

if TYPE_CHECKING:
    from torch import Tensor, nn

Data = Any  # a path; for a table, perhaps a DataFrame


class Request(NamedTuple):
    """The options of `predict`."""

    top: int | None = None
    sheet: str | None = None
    rate: float | None = None  # of recordings whose files give none
    nodata: float | None = None  # a fill value that the images don't declare


@dataclass(frozen=True)
class Port:
    """An input or the output of an exported graph."""

    name: str
    dtype: str
    shape: Sequence[int | str]  # a name stands for any size
    meaning: str
    usual: tuple[Any, Any] = (0.0, 1.0)  # a range of values, to check the graph on


@dataclass(frozen=True)
class Graph:
    network: "nn.Module"
    inputs: Sequence[Port]
    output: Port
    before: Sequence[str]  # the steps from a file to the inputs


@dataclass(frozen=True)
class Explanation:
    lines: Sequence[str] = ()
    exhibits: Sequence[Exhibit] = ()


class Model(Protocol):
    """A trained model, from the user's raw input to an answer in the user's own terms."""

    def spec(self) -> dict[str, Any]:
        """What model.json holds."""

    def tensors(self) -> "dict[str, Tensor]": ...

    def predict(self, source: Any) -> Any: ...

    def predict_files(self, inputs: Sequence[Path], out: Path, progress: Progress, request: Request = Request()) -> str:
        """Write the answers, and return a line that says what was written."""

    def graph(self) -> Graph:
        """What `export` writes."""

    def graph_inputs(self, source: Any) -> dict[str, Any]:
        """The exported graph's inputs for one source of `predict`, by name."""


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
    choices: dict[str, Any]  # what was decided from circumstances; a resumed run gets it back
    notes: Sequence[str] = ()
    has_learned: bool = False  # from the first fold's training samples, so that no other fold can validate
    fits_every_split: bool = True  # False if it has learned from this split's samples


class Task(Protocol):
    """Labelled data that has been read and checked."""

    default_swarm: str
    metrics: Sequence[Metric]  # the default first
    samples: Samples
    fingerprint: str  # of the values
    column_names: Sequence[str]  # where inputs and targets go by name
    classes: Sequence[str]
    notes: Sequence[str]

    def summary(self) -> list[str]:
        """Lines on what was found."""

    def prepare(self, setup: Setup, progress: Progress) -> Prepared: ...

    def space(self, prepared: Prepared, train: Indices) -> SearchSpace: ...

    def closing_seconds(self, split: Split, validation_seconds: float) -> float:
        """About how long one network will take to test."""

    def assemble(self, members: Sequence[Member], trained_on: Indices) -> Model: ...

    def test(self, model: Any, samples: Indices, progress: Progress) -> Tallies:
        """Score the model as `predict` runs it, from the original files."""

    def explain(self, model: Any, split: Split, tallies: Tallies) -> Explanation:
        """What takes the model to show. `tallies` are those of the split's test samples."""

    def exhibits(self, tallies: Tallies, tested: Indices) -> list[Exhibit]:
        """What the test's tallies show."""

    def trivial(self, trained_on: Indices, tallies: Tallies, tested: Indices) -> tuple[str, Tallies]:
        """The guess that ignores the inputs, and its tallies."""

    def by_class(self, tallies: Tallies) -> dict[str, dict[str, float | None]]: ...

    def never_predicted(self, tallies: Tallies) -> list[str]:
        """The classes that the test holds, and that are never the answer."""

    def columns(self, tallies: Tallies) -> dict[str, list[Any]]:
        """Of test_predictions.csv."""


class Kind(Protocol):
    """The functions of a task's package."""

    EXPECTS: str
    PREDICTIONS: str  # a fitting --out for `predict`
    DEMO_OPTIONS: Mapping[str, Any]

    def recognises(self, data: Path) -> bool: ...

    def read(
        self,
        data: Data,
        options: Options,
        cache: Path | None,
        progress: Progress,
        spec: Mapping[str, Any] | None = None,
    ) -> Task:
        """With a model's `spec`, the data is read in that model's terms, to evaluate it.

        If its entry `in_blocks` is true, a few scenes are cut as for training, since the model has seen parts of them.
        """

    def restore(self, spec: Mapping[str, Any], tensors: "Mapping[str, Tensor]", device: str | None) -> Model: ...

    def write_demo(self, folder: Path) -> str:
        """Write a small data set, and return a line that says what it is."""
