"""What a set's files say about themselves, gathered as they are read, for `inspect` to show."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from shoal.data.skeletons.body import Body
from shoal.data.skeletons.naming import ABSENT
from shoal.data.skeletons.rates import Rates, span
from shoal.data.skeletons.recording import Frames, Recording
from shoal.errors import listing

MOST_NAMED = 150


class Survey:
    def __init__(self, body: Body) -> None:
        self.body = body
        self.absent = Counter[int]()  # files, by joint
        self.unused, self.remarks, self.units = Counter[str](), Counter[str](), Counter[str]()
        self.is_read_anew = False
        self.declared: list[float] = []
        self.silent: list[str] = []  # the files that give no rate, and need one
        self.lowest, self.highest = np.full(body.dimensions, np.inf), np.full(body.dimensions, -np.inf)

    def add(self, recording: Recording, name: str, positions: Frames) -> None:
        places = self.body.places(recording)
        self.absent.update(joint for joint, place in enumerate(places) if place == ABSENT)
        self.unused.update(recording.names[place] for place in sorted(set(range(len(recording.names))) - set(places)))
        self.unused.update(recording.unused)
        self.remarks.update(recording.remarks)
        if len(positions) < len(recording.values) or np.isnan(positions).any():
            self.remarks["have missing or corrupt joints, which are filled in from the frames around"] += 1
        self.units[recording.units] += 1
        self.is_read_anew |= recording.is_read_anew
        if recording.rate:
            self.declared.append(recording.rate)
        elif len(recording.values) > 1:
            self.silent.append(name)
        axes = np.ascontiguousarray(positions.reshape(-1, self.body.dimensions).T)
        self.lowest = np.fmin(self.lowest, np.fmin.reduce(axes, axis=1))
        self.highest = np.fmax(self.highest, np.fmax.reduce(axes, axis=1))

    def lines(self, rates: Rates, given: float | None) -> list[str]:
        body = self.body
        units = " and ".join(unit or "units that are not stated" for unit in self.units)
        ranges = zip("xyz", self.lowest, self.highest, strict=False)
        lines = [
            f"Joints: {listing(body.columns if body.has_names else body.joints, MOST_NAMED)}",
            f"Frames a second: {self._rates(rates, given)}",
            f"Coordinates, in {units}: {', '.join(f'{axis} {low:.5g} to {high:.5g}' for axis, low, high in ranges)}",
        ]
        return [*lines, f"Not used: {listing(list(self.unused), MOST_NAMED)}"] if self.unused else lines

    def notes(self) -> list[str]:
        notes = [f"{count} recording(s) {remark}." for remark, count in self.remarks.items()]
        if self.absent:
            names: Sequence[str] = [self.body.columns[joint] for joint in self.absent]
            notes.append(f"Some recordings lack {listing(names)}. Such a joint is put among its neighbours.")
        return notes

    def _rates(self, rates: Rates, given: float | None) -> str:
        parts = [f"{span(self.declared)}, as {len(self.declared)} file(s) say"] if self.declared else []
        if self.silent or not parts:
            source = "from --rate" if given else "assumed (--rate gives another)"
            parts.append(f"{given or rates.undeclared or rates.usual:g}, {source}, where a file gives none")
        return "; ".join(parts)
