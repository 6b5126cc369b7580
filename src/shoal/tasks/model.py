"""What every trained model is: a spec, which model.json holds, and an ensemble's weights."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from shoal.errors import ShoalError
from shoal.nets import Ensemble
from shoal.options import flag
from shoal.progress import Progress
from shoal.training.hardware import Hardware
from shoal.training.loop import seeded

Spec = Mapping[str, Any]
MEMBERS = "members."  # starts the names of the ensemble's tensors
_ABOUT_READING = ("sheet", "rate", "nodata")


class Request(NamedTuple):
    """The options of `predict`."""

    top: int | None = None
    sheet: str | None = None
    rate: float | None = None  # of recordings whose files give none
    nodata: float | None = None  # a fill value that the images don't declare
    threshold: float | None = None  # the probability from which the positive class is the answer
    probabilities: bool = False
    polygons: bool = False
    min_area: float | None = None  # of a polygon, in hectares
    by_subject: bool = False
    timeline: bool = False
    reject: float | None = None  # the share of known samples that may go unanswered


@dataclass(frozen=True)
class TensorSpec:
    """An input or the output of an exported graph."""

    name: str
    dtype: str
    shape: Sequence[int | str]  # a name stands for any size
    meaning: str
    usual: tuple[Any, Any] = (0.0, 1.0)  # a range of values, to check the graph on


@dataclass(frozen=True)
class Graph:
    network: nn.Module
    inputs: Sequence[TensorSpec]
    output: TensorSpec
    before: Sequence[str]  # the steps from a file to the inputs
    metadata: Mapping[str, Any] = field(default_factory=dict)  # that the file carries, beside its classes


class Model(ABC):
    """From the user's raw input to an answer in the user's own terms."""

    takes: ClassVar[Sequence[str]]  # the fields of a Request that it can meet

    def __init__(self, spec: Spec, tensors: Mapping[str, Tensor], device: str | None) -> None:
        self.spec, self.hardware = spec, self.hardware_for(device)
        self.classes: Sequence[str] = spec["classes"]
        with seeded(0, self.hardware):
            members = [self.build(spec, architecture) for architecture in spec["members"]]
        network = Ensemble(members, spec.get("weights", ()), spec.get("sharpness", ()))
        network.load_state_dict({name: tensor for name, tensor in tensors.items() if name.startswith(MEMBERS)})
        self.network = self.hardware.place(network).eval()

    def check(self, request: Request) -> None:
        """An option that would change the answers or the files is not passed over in silence."""
        for name, value in request._asdict().items():
            if value != Request._field_defaults[name] and name not in (*self.takes, *_ABOUT_READING):
                raise ShoalError(f"{flag(name)} does not apply to this {self.spec['kind']} model. Leave it out.")

    @staticmethod
    def hardware_for(device: str | None) -> Hardware:
        return Hardware.choose(device)

    @staticmethod
    @abstractmethod
    def build(spec: Spec, architecture: Spec) -> nn.Module:
        """One member, to load weights into."""

    @abstractmethod
    def predict(self, source: Any) -> Any: ...

    @abstractmethod
    def predict_files(self, inputs: Sequence[Path], out: Path, progress: Progress, request: Request = Request()) -> str:
        """Write the answers, and return a line that says what was written."""

    @abstractmethod
    def graph(self) -> Graph:
        """What `export` writes."""

    @abstractmethod
    def graph_inputs(self, source: Any) -> dict[str, Any]:
        """The exported graph's inputs for one source of `predict`, by name."""
