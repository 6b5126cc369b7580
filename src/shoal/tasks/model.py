"""What every trained model is: a spec, which model.json holds, and an ensemble's weights."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn

from shoal.nets import Ensemble
from shoal.progress import Progress
from shoal.training.hardware import Hardware
from shoal.training.loop import seeded

Spec = Mapping[str, Any]
MEMBERS = "members."  # starts the names of the ensemble's tensors


class Request(NamedTuple):
    """The options of `predict`."""

    top: int | None = None
    sheet: str | None = None
    rate: float | None = None  # of recordings whose files give none
    nodata: float | None = None  # a fill value that the images don't declare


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


class Model(ABC):
    """From the user's raw input to an answer in the user's own terms."""

    def __init__(self, spec: Spec, tensors: Mapping[str, Tensor], device: str | None) -> None:
        self.spec, self.hardware = spec, self.hardware_for(device)
        self.classes: Sequence[str] = spec["classes"]
        with seeded(0, self.hardware):
            members = [self.build(spec, architecture) for architecture in spec["members"]]
        network = Ensemble(members, spec.get("weights", ()), spec.get("sharpness", ()))
        network.load_state_dict({name: tensor for name, tensor in tensors.items() if name.startswith(MEMBERS)})
        self.network = self.hardware.place(network).eval()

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
