"""A trained classifier of sequences: from files or arrays to labels."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from shoal.data.labelled import list_inputs
from shoal.data.samples import Indices
from shoal.data.sequences import Clip, Clips
from shoal.errors import BadFile, ShoalError, listing, or_problem
from shoal.files import write_csv
from shoal.nets import Ensemble
from shoal.nets.preprocessing import Extents, averaged
from shoal.outputs import new_output
from shoal.progress import Progress
from shoal.targets.classes import DECISION, Classifier
from shoal.tasks.model import Model, Request, TensorSpec
from shoal.training.hardware import as_tensor

Read = Clip | BadFile | None  # None where nobody was found

BATCH = 32


class SequenceModel(Model):
    ARRAY_AXES: ClassVar[int]  # of one input

    takes = ("top",)

    @property
    def classifier(self) -> Classifier:
        return Classifier.saved_in(self.spec)

    @abstractmethod
    def is_input(self, path: Path) -> bool: ...

    @abstractmethod
    def clip_of(self, source: Any) -> Clip | None:
        """A file or an array as the networks take it."""

    def predict(self, source: Any) -> Any:
        """The label of a file or an array; None if nobody is found in it. A list of them gives a list."""
        numbers = self.classifier.decide(np.atleast_2d(self.predict_proba(source)))
        labels = [self.classes[number] if number >= 0 else None for number in numbers]
        return labels if self._is_many(source) else labels[0]

    def predict_proba(self, source: Any) -> NDArray[np.float32]:
        """A probability for each of `classes`; for a list of sources, a row each."""
        is_many, answers = self._is_many(source), []
        for batch in self._batches(source if is_many else [source]):
            if problem := next((read for read in batch if isinstance(read, BadFile)), None):
                raise problem
            answers.append(self._answers(batch))
        return np.concatenate(answers) if is_many else np.asarray(answers[0][0])

    def predict_files(self, inputs: Sequence[Path], out: Path, progress: Progress, request: Request = Request()) -> str:
        with new_output(out) as partial:
            rows = self._rows(inputs, progress, request.top)
            write_csv(partial, rows)
        return f"Wrote {len(rows)} prediction(s) to {out}"

    def _rows(self, inputs: Sequence[Path], progress: Progress, top: int | None) -> list[dict[str, Any]]:
        names, paths = zip(*(found for source in inputs for found in list_inputs(source, self.is_input)), strict=True)
        answers: list[NDArray[np.float32]] = []
        problems: list[str] = []
        progress.show("predicting", f"0 of {len(paths)}")
        for batch in self._batches(paths):
            problems += [f"\n  {read}" for read in batch if isinstance(read, BadFile)]
            answers += list(self._answers(batch))
            progress.show("predicting", f"{len(answers)} of {len(paths)}")
        if problems:
            raise ShoalError(f"Nothing was written:{''.join(problems)}")
        named = list(zip(names, answers, strict=True))
        if empty := [name for name, answer in named if not answer.any()]:
            progress.say(f"Nobody was found in {listing(empty)}, so their predictions are empty.")
        return [{"path": name, **self.classifier.row(answer, top)} for name, answer in named]

    @property
    def output(self) -> TensorSpec:
        return TensorSpec("probabilities", "float32", ["batch", len(self.classes)], f"of each of `classes`. {DECISION}")

    def _read_all(self, sources: Sequence[Any]) -> list[Read]:
        return list(map(or_problem(self.clip_of), sources))

    def _batches(self, sources: Sequence[Any]) -> Iterator[list[Read]]:
        return (self._read_all(sources[first : first + BATCH]) for first in range(0, len(sources), BATCH))

    def _answers(self, batch: Sequence[Read]) -> NDArray[np.float32]:
        answers = np.zeros((len(batch), len(self.classes)), dtype=np.float32)
        if found := {row: read for row, read in enumerate(batch) if isinstance(read, Clip)}:
            clips = Clips.joined(found.values())
            answers[list(found)] = probabilities_of(self.network, clips, np.arange(len(found)))
        return answers

    def _is_many(self, source: Any) -> bool:
        if isinstance(source, list | tuple) and source:
            return isinstance(source[0], str | PathLike) or np.ndim(source[0]) == self.ARRAY_AXES
        return isinstance(source, np.ndarray) and source.ndim == self.ARRAY_AXES + 1


def extents_of(clips: Clips, rows: Indices) -> Extents:
    starts = np.cumsum(clips.lengths) - clips.lengths
    columns = (starts[rows], clips.lengths[rows] - 1, clips.rates[rows])
    return Extents(*(torch.tensor(column, dtype=torch.float64)[:, None] for column in columns))


@torch.no_grad()
def probabilities_of(ensemble: Ensemble, clips: Clips, rows: Indices) -> NDArray[np.float32]:
    """(rows, classes). In full precision, so that its batch does not matter."""
    stored = as_tensor(clips.frames)
    batches = np.split(rows, range(BATCH, len(rows), BATCH))
    return torch.cat([averaged(ensemble, stored, extents_of(clips, batch)) for batch in batches]).cpu().numpy()
