"""Recordings that are labelled by spans. Their samples are the cells of time, and each lies with its recording."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal.data.labelled import Labelled
from shoal.data.samples import Indices
from shoal.data.sequences import Clip
from shoal.data.spans import NOTHING, Labelling, Windows
from shoal.targets.classes import Classes
from shoal.targets.events import Timelines
from shoal.targets.metrics import Statistics, records
from shoal.tasks.sequence.spotting import Watcher
from shoal.threads import on_all_cores

if TYPE_CHECKING:
    from shoal.tasks.sequence.model import SequenceModel

FINE = Windows(0.4, 0.1)  # the cells on which a model of single clips is scored


@dataclass(frozen=True)
class Spanned:
    recordings: Sequence[Labelled]
    windows: Windows
    owners: Sequence[int]  # each sample's recording
    cells: Sequence[int]
    labels: Sequence[str]

    @classmethod
    def of(cls, recordings: Sequence[Labelled], spec: Mapping[str, Any] | None) -> Spanned:
        trained_on = [one for one in recordings if one.split != "test"] or recordings
        windows = Windows(**spec["windows"]) if spec and spec.get("windows") else FINE
        if spec is None:
            windows = Windows.fitting([span for one in trained_on for span in one.spans])
        rows = [(row, *cell) for row, one in enumerate(recordings) for cell in windows.labelled(one.spans)]
        return cls(recordings, windows, *map(list, zip(*rows, strict=True)))

    @property
    def files(self) -> list[Labelled]:
        """One for each sample. With no subject, the recording is one."""
        return [
            replace(
                one,
                name=f"{one.name}[{(cell + 0.5) * self.windows.hop:.2f}]",
                label=label,
                subject=one.subject or one.name,
            )
            for row, cell, label in zip(self.owners, self.cells, self.labels, strict=True)
            for one in [self.recordings[row]]
        ]

    def clips(self, samples: Indices, watcher: Callable[[], Watcher], rate: float | None) -> Iterator[Clip | None]:
        """Of samples that are in order."""

        def cut(group: tuple[int, list[int]]) -> list[Clip | None]:
            recording, own = self.recordings[group[0]], watcher()
            cells = [self.cells[index] for index in group[1]]
            return list(own.clips_of(own.observed(recording.path, rate), self.windows, cells, recording.name))

        return (clip for clips in on_all_cores(cut, self._by_recording(samples)) for clip in clips)

    def test(self, model: SequenceModel, samples: Indices, target: Classes) -> Statistics:
        """Each cell gets what `predict --timeline` says of its middle."""
        count, hop = len(target.classes), self.windows.hop
        nothing = target.classes.index(NOTHING) if NOTHING in target.classes else -1
        shares, times = np.zeros((len(samples), count), dtype=np.float32), np.full((len(samples), 2), np.nan)
        answers, rows = np.full(len(samples), nothing), {index: row for row, index in enumerate(samples.tolist())}

        def follow(group: tuple[int, list[int]]) -> None:
            recording, places = self.recordings[group[0]], {self.cells[index]: rows[index] for index in group[1]}
            stream, frames = model.streamed(recording.path, recording.cells)

            def keep(middle: float, own: Any) -> None:
                if model.windows and (row := places.get(int(middle / hop))) is not None:
                    shares[row, : len(own)] = own

            stream.on_piece = keep
            for span in stream.through(frames):
                covered = [places[cell] for cell in self.windows.cells(span.start, span.end) if cell in places]
                answers[covered], times[covered] = target.classes.index(span.prediction), span[:2]

        list(on_all_cores(follow, self._by_recording(samples)))
        if not model.windows:
            shares = np.eye(count, dtype=np.float32)[answers] * (answers >= 0)[:, None]
        weights = [*model.spec["class_weights"], 1.0][:count]
        spec = {**model.spec, "classes": target.classes, "class_weights": weights, "confidences": None}
        statistics = target.statistics_of(target.predictions(samples, shares), spec)
        fields = {name: statistics[name] for name in statistics.dtype.names or ()}
        return records(**fields | {"prediction": answers, "span": times})

    def timelines(self, statistics: Statistics, tested: Indices, classes: Sequence[str]) -> Timelines:
        found: dict[int, set[Labelling]] = {self.owners[index]: set() for index in tested}
        for index, number, (start, end) in zip(
            tested, statistics["prediction"], statistics["span"].tolist(), strict=True
        ):
            if not np.isnan(start):
                found[self.owners[index]].add(Labelling(start, end, classes[number]))
        true = {row: [span for span in self.recordings[row].spans if span.label != NOTHING] for row in found}
        return {self.recordings[row].name: (true[row], sorted(spans)) for row, spans in found.items() if true[row]}

    def _by_recording(self, samples: Indices) -> list[tuple[int, list[int]]]:
        return [(row, list(own)) for row, own in groupby(samples.tolist(), self.owners.__getitem__)]
