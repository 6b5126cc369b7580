"""The evidence that a task gives the report: numbers and pictures, with nothing on how they are drawn."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Exhibit:
    title: str
    caption: str

    def saved(self) -> dict[str, Any]:
        return {"type": type(self).__name__.lower(), **asdict(self)}


@dataclass(frozen=True)
class Table(Exhibit):
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    bars: int | None = None  # the column that is also drawn as bars


@dataclass(frozen=True)
class Confusion(Exhibit):
    classes: Sequence[str]
    cells: Sequence[Sequence[int]]  # the true class, the predicted one and the count, where that is not 0


@dataclass(frozen=True)
class Plot(Exhibit):
    axes: Mapping[str, Sequence[float]]  # x and y, by their names
    guide: str  # "diagonal" or "zero"
    joined: bool = False


@dataclass(frozen=True)
class Figure(Exhibit):
    """A body, with a number on each joint."""

    joints: Sequence[str]
    places: Sequence[Sequence[float]]  # x to the right and y up
    bones: Sequence[Sequence[int]]
    values: Sequence[float]
    top: float  # of the colour scale, which starts at 0


@dataclass(frozen=True)
class Timeline(Exhibit):
    rows: Sequence[str]
    values: Sequence[Sequence[float]]  # (rows, steps), from 0 to 1


@dataclass(frozen=True)
class Pictures(Exhibit):
    pictures: Sequence[tuple[str, str]]  # a caption, and a JPEG in base64


def jpeg(pixels: NDArray[np.uint8]) -> str:
    from PIL import Image

    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=85, subsampling=0)
    return base64.b64encode(buffer.getvalue()).decode()
