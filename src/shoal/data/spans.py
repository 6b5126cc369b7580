"""Labelled parts of long recordings, and the windows that are cut along them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, floor
from typing import NamedTuple

import numpy as np

from shoal.errors import ShoalError

NOTHING = "nothing"  # the class of the time between a recording's spans
HOPS = 4  # of a window along its own length
SHORTEST, LONGEST = 0.5, 4.0  # seconds of a window
ROUNDING = 0.02  # seconds by which spans may overlap


class Labelling(NamedTuple):
    start: float
    end: float
    label: str


@dataclass(frozen=True)
class Windows:
    """Time is cut into cells of `hop` seconds, each of which is judged by the window round its middle."""

    seconds: float
    hop: float

    @classmethod
    def fitting(cls, spans: Sequence[Labelling]) -> Windows:
        """As long as a short span, so that it holds one whole and little else."""
        seconds = round(
            float(np.clip(np.quantile([end - start for start, end, _ in spans], 0.25), SHORTEST, LONGEST)), 1
        )
        return cls(seconds, seconds / HOPS)

    def cells(self, start: float, end: float) -> range:
        """Those whose middles lie between."""
        return range(ceil(start / self.hop - 0.5), ceil(end / self.hop - 0.5))

    def labelled(self, spans: Sequence[Labelling]) -> list[tuple[int, str]]:
        """Each cell from a recording's first span to its last, with its label."""
        labels = dict.fromkeys(self.cells(spans[0].start, spans[-1].end), NOTHING)
        for start, end, label in spans:
            labels |= dict.fromkeys(self.cells(start, end), label)
        return list(labels.items())

    def frames(self, cell: int, rate: float) -> range:
        """Of its window. The first ones start with the recording, and are as long as the others."""
        first = max(0, floor(((cell + 0.5) * self.hop - self.seconds / 2) * rate + 0.5))
        return range(first, first + max(2, round(self.seconds * rate)))


def span_of(start: str, end: str, where: str) -> tuple[float, float]:
    times = _seconds(start), _seconds(end)
    if not 0 <= times[0] < times[1] < np.inf:
        raise ShoalError(
            f"{where}: {start!r} to {end!r} is no span. Write seconds like 12.5 or 1:02.5, the start first."
        )
    return times


def in_order(spans: Sequence[Labelling], name: str) -> list[Labelling]:
    ordered = sorted(set(spans))
    for first, second in pairwise(ordered):
        if second.start < first.end - ROUNDING:
            raise ShoalError(
                f"{name}: the spans from {first.start:g} s and from {second.start:g} s overlap, and a moment takes "
                "one label. Shorten one."
            )
    return ordered


def _seconds(text: str) -> float:
    if not re.fullmatch(r"(\d+:){0,2}\d*[.,]?\d+(e[-+]?\d+)?", text := text.lower().removesuffix("s").strip()):
        return np.nan
    return sum(float(part.replace(",", ".")) * 60.0**place for place, part in enumerate(reversed(text.split(":"))))
