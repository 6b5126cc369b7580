"""A trained model of sequences: from files or arrays to labels or numbers."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from math import ceil
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from shoal.data.covariates import Covariate, coded
from shoal.data.labelled import Input, list_inputs
from shoal.data.samples import Indices
from shoal.data.sequences import Clip, Clips
from shoal.data.skeleton.rates import Rates
from shoal.data.spans import NOTHING, Windows
from shoal.data.spreadsheets import column_key, text_of
from shoal.data.table.target import REGRESSION
from shoal.errors import BadFile, ShoalError, listing, or_problem
from shoal.nets import Ensemble
from shoal.nets.preprocessing import Extents, WholeClips, averaged, views
from shoal.nets.sequence import SequenceClassifier
from shoal.options import Options
from shoal.progress import Progress
from shoal.targets.classes import Classifier, decision_of
from shoal.tasks.model import Graph, Model, Request, Spec, TensorSpec
from shoal.tasks.sequence.motion import Rest
from shoal.tasks.sequence.outputs import Part, write_predictions
from shoal.tasks.sequence.spotting import Watcher
from shoal.tasks.sequence.stream import Span, Stream
from shoal.training.hardware import as_tensor

Read = Clip | BadFile | None  # None where nobody was found
Given = Mapping[str, Any] | pd.DataFrame | None  # the inputs beside the recordings, by name: a value, or one for each

BATCH = 32


def head_of(spec: Spec) -> dict[str, Any]:
    """The arguments that every network of a model shares."""
    inputs = sum(len(one["mean"]) for one in spec["inputs"])
    return {"classes": len(spec["classes"]), "inputs": inputs, "regresses": spec["problem"] == REGRESSION}


class SequenceModel(Model):
    """For regression, `classes` holds the target's name."""

    ARRAY_AXES: ClassVar[int]  # of one input
    takes = ("top", "threshold", "by_subject", "timeline", "reject")

    def __init__(self, spec: Spec, tensors: Mapping[str, Tensor], device: str | None) -> None:
        super().__init__(spec, tensors, device)
        self.covariates = [Covariate(**one) for one in spec["inputs"]]
        self.regresses = spec["problem"] == REGRESSION
        self.rest = Rest(**spec["rest"]) if spec.get("rest") else None
        self.windows = Windows(**spec["windows"]) if spec.get("windows") else None  # if it was trained on spans
        self.given_rate: float | None = None  # of the inputs that give none

    @property
    def classifier(self) -> Classifier:
        if self.regresses:
            raise ShoalError("This model predicts an amount, and so has no classes and no probabilities.")
        return Classifier.saved_in(self.spec)

    @abstractmethod
    def is_input(self, path: Path) -> bool: ...

    @staticmethod
    @abstractmethod
    def watcher_of(spec: Spec) -> Watcher: ...

    def watcher(self) -> Watcher:
        """A new one, for one recording."""
        return self.watcher_of(self.spec)

    @abstractmethod
    def clip_of(self, source: Any) -> Clip | None:
        """A file or an array as the networks take it."""

    @abstractmethod
    def _clip_inputs(self, source: Any) -> dict[str, Any]:
        """Those of the exported graph's inputs that come from the recording."""

    def at_rate(self, rate: float | None) -> Self:
        """The same model, for files and arrays that have this many frames a second and don't say so."""
        if rate is None:
            return self
        model = copy(self)
        model.given_rate = Options.parse(rate=rate).rate
        return model

    def predict(
        self, source: Any, *, rate: float | None = None, inputs: Given = None, reject: float | None = None
    ) -> Any:
        """The label or the number of a file or an array. A list of them gives a list.

        The label is None if nobody is found, if nothing moves, or if it is so unlike every class that the share
        `reject` of known samples is less so. `inputs` are the values of the columns that `--input` named, such as
        `{"age": 71}`, or a list for each.
        """
        outputs = self._outputs_for(source, rate, inputs)
        if self.regresses:
            answers = outputs[:, 0]
        else:
            classifier = self.classifier.asked(reject=reject)
            answers = self._labels([classifier.answer(row[None]) for row in outputs])
        return answers if self._is_many(source) else answers[0]

    def stream(
        self, rate: float, *, inputs: Given = None, threshold: float | None = None, reject: float | None = None
    ) -> Stream:
        """For frames that come at this rate: its `push(frame)` returns the spans that have just ended."""
        rate = Options.parse(rate=rate).rate or 0.0
        return self._stream(self.watcher(), rate, self._coded(inputs, 1), self.classifier.asked(threshold, reject))

    def timeline(
        self,
        source: Any,
        *,
        rate: float | None = None,
        inputs: Given = None,
        threshold: float | None = None,
        reject: float | None = None,
    ) -> list[Span]:
        """The spans of a file or an array in which something happens."""
        rate, frames = self.watcher().frames(source, self.at_rate(rate).given_rate)
        return list(self.stream(rate, inputs=inputs, threshold=threshold, reject=reject).through(frames))

    def streamed(
        self, source: Any, cells: Sequence[str], classifier: Classifier | None = None
    ) -> tuple[Stream, Iterable[Any]]:
        """A stream for one file, given its cells of the inputs; and its frames."""
        rate, frames = (watcher := self.watcher()).frames(source, self.given_rate)
        return self._stream(watcher, rate, coded(self.covariates, [cells]), classifier or self.classifier), frames

    def predict_proba(self, source: Any, *, rate: float | None = None, inputs: Given = None) -> NDArray[np.float32]:
        """A probability for each of `classes`; for a list of sources, a row each."""
        outputs = self._outputs_for(source, rate, inputs)[:, : len(self.classifier.classes)]
        return outputs if self._is_many(source) else np.asarray(outputs[0])

    def predict_files(self, inputs: Sequence[Path], out: Path, progress: Progress, request: Request = Request()) -> str:
        return write_predictions(self.at_rate(request.rate), inputs, out, progress, request)

    def graph_inputs(self, source: Any, *, rate: float | None = None, inputs: Given = None) -> dict[str, Any]:
        beside = {"inputs": self._coded(inputs, 1)} if self.covariates else {}
        return {**self.at_rate(rate)._clip_inputs(source), **beside}

    def listed(self, source: Path) -> list[Input]:
        return list_inputs(source, self.is_input, [one.name for one in self.covariates])

    def outputs(
        self, sources: Sequence[Any], inputs: NDArray[np.float32], progress: Progress | None = None
    ) -> NDArray[np.float32]:
        """(sources, classes). Every file that can't be read is named."""
        outputs, problems = [np.zeros((0, len(self.classes)), dtype=np.float32)], list[BadFile]()
        for first in range(0, len(sources), BATCH):
            batch = self._read_all(sources[first : first + BATCH])
            problems += [read for read in batch if isinstance(read, BadFile)]
            outputs.append(self.classified([one if isinstance(one, Clip) else None for one in batch], inputs[first:]))
            if progress:
                progress.show("predicting", f"{first + len(batch)} of {len(sources)}")
        if problems:
            raise BadFile("\n  ".join(map(str, problems)))
        return np.concatenate(outputs)

    def classified(self, clips: Sequence[Clip | None], inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        """A row for each: of zeros, or for a number NaN, where there is nobody or nothing moves."""
        outputs = np.full((len(clips), len(self.classes)), np.nan if self.regresses else 0, dtype=np.float32)
        if found := {
            row: clip for row, clip in enumerate(clips) if clip and not (self.rest and self.rest.is_still(clip))
        }:
            joined = Clips.joined(found.values(), inputs[list(found)])
            outputs[list(found)] = outputs_of(self.network, joined, np.arange(len(found)))
        return outputs

    def outputs_along(self, source: Any, spans: Sequence[Part], inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        """For each of these parts of one recording. A model of spans takes the mean over its windows there."""
        observed = observations, rate = (watcher := self.watcher()).observed(source, self.given_rate)
        outputs = []
        for (start, end), own in zip((span or (0.0, len(observations) / rate) for span in spans), inputs, strict=True):
            if start * rate >= len(observations):
                raise BadFile(
                    f"{source}: lasts {len(observations) / rate:.1f} s, and has a span after that. Write seconds"
                )
            if self.windows:
                cells = self.windows.cells(start, end) or [int(start / self.windows.hop)]
                clips = list(watcher.clips_of(observed, self.windows, cells, str(source)))
            else:
                clips = [watcher.clip(observations[int(start * rate) : ceil(end * rate)], rate)]
            each = self.classified(clips, np.tile(own, (len(clips), 1)))
            outputs.append(each[0] if len(each) == 1 else each.sum(axis=0) / (each.sum() or 1))
        return np.array(outputs)

    def _outputs_for(self, source: Any, rate: float | None, inputs: Given) -> NDArray[np.float32]:
        model, sources = self.at_rate(rate), source if self._is_many(source) else [source]
        beside = self._coded(inputs, len(sources))
        if self.windows:
            return np.concatenate(
                [model.outputs_along(one, [None], own[None]) for one, own in zip(sources, beside, strict=True)]
            )
        return model.outputs(sources, beside)

    def _stream(self, watcher: Watcher, rate: float, inputs: NDArray[np.float32], classifier: Classifier) -> Stream:
        if (cutting := self.windows or self.rest) is None:
            raise ShoalError("This model is from a release that did not learn what rest looks like. Fit it again.")
        return Stream(
            watcher, rate, cutting, lambda clips: self.classified(clips, inputs.repeat(len(clips), 0)), classifier
        )

    def _coded(self, inputs: Given, count: int) -> NDArray[np.float32]:
        given = {column_key(name): values for name, values in ({} if inputs is None else inputs).items()}
        if lacking := [one.name for one in self.covariates if column_key(one.name) not in given]:
            raise ShoalError(f"This model also needs {listing(lacking)}. Give inputs={{{lacking[0]!r}: ...}}.")
        columns = [text_of(pd.Series(np.ravel(given[column_key(one.name)]))).tolist() for one in self.covariates]
        if any(len(column) not in (1, count) for column in columns):
            raise ShoalError(f"Each of the inputs needs one value, or one for each of the {count} recordings.")
        return coded(self.covariates, [[column[row % len(column)] for column in columns] for row in range(count)])

    def _labels(self, numbers: Sequence[int]) -> Any:
        names = [None if self.windows and name == NOTHING else name for name in self.classes]
        return [[*names, None][number] for number in numbers]

    def _graph(
        self,
        ports: Sequence[TensorSpec],
        before: Sequence[str],
        prepare: Callable[[Tensor], Tensor],
        rate: float | None,
    ) -> Graph:
        """With no `rate`, the second of the ports gives each clip's."""
        shape: list[int | str] = ["batch", len(self.classes)]
        output = TensorSpec("predictions", "float32", shape, f"of {self.classes[0]}")
        if not self.regresses:
            output = TensorSpec("probabilities", "float32", shape, f"of each of `classes`. {decision_of(self.spec)}")
        if count := head_of(self.spec)["inputs"]:
            meaning = (
                "each of `inputs`, one-hot if it has `levels`, less its `mean` and over its `deviation`; 0 if unknown"
            )
            ports = [*ports, TensorSpec("inputs", "float32", ["batch", count], meaning, (-1, 1))]
        return Graph(WholeClips(self.network, prepare, rate), ports, output, before)

    def _read_all(self, sources: Sequence[Any]) -> list[Read]:
        return list(map(or_problem(self.clip_of), sources))

    def _is_many(self, source: Any) -> bool:
        if isinstance(source, list | tuple) and source:
            return isinstance(source[0], str | PathLike) or np.ndim(source[0]) == self.ARRAY_AXES
        return isinstance(source, np.ndarray) and source.ndim == self.ARRAY_AXES + 1


class TimedModel(SequenceModel):
    """Of recordings whose files may not give their rate, and whose `parts` can be blanked: joints or channels."""

    def __init__(self, spec: Spec, tensors: Mapping[str, Tensor], device: str | None) -> None:
        super().__init__(spec, tensors, device)
        self.rates = Rates.saved_in(spec)

    @property
    @abstractmethod
    def parts(self) -> Sequence[str]: ...

    @abstractmethod
    def clip_of(self, source: Any) -> Clip: ...

    @property
    def rate(self) -> float:
        """The training data's usual frames a second, which the exported graph takes."""
        return self.rates.usual

    def influence(self, source: Any, *, inputs: Given = None) -> NDArray[np.float32]:
        """For each part, how far the answer's log-odds, or the number, fall when that part's features are average."""
        return self.falls(self.clip_of(source), self._coded(inputs, 1)[0], np.eye(len(self.parts))[:, None, :])

    @torch.no_grad()
    def falls(self, clip: Clip, inputs: NDArray[np.float32], blanked: NDArray[Any]) -> NDArray[np.float32]:
        """For each of (cases, phases, parts), in which 1 blanks a part during that phase of the recording."""
        kept = 1 - torch.tensor(np.concatenate([blanked, 0 * blanked[:1]]), dtype=torch.float32)  # the last keeps all
        kept, beside = kept.to(self.hardware.device), torch.tensor(inputs[None]).to(self.hardware.device)

        def answers(member: SequenceClassifier) -> Tensor:
            x = self._features(member, clip, 1.0)
            phases = torch.arange(x.shape[1]) * kept.shape[1] // x.shape[1]
            cases = (x * part[:, phases, :, None] for part in kept.split(BATCH))
            return torch.cat([member.answer(member.joined(case, beside.expand(len(case), -1))) for case in cases])

        mean = self.network.mean(answers)
        if self.regresses or "grading" in self.spec:
            values = mean[:, 0] if self.regresses else mean @ torch.arange(mean.shape[1]).to(mean)
        else:
            values = mean[:, int(self.classifier.decide(mean[-1].cpu().numpy()))].logit(eps=1e-6)
        return (values[-1] - values[:-1]).cpu().numpy()

    def _features(self, member: SequenceClassifier, clip: Clip, window: float) -> Tensor:
        extents = extents_of(Clips.joined([clip]), np.arange(1))
        x, seconds = views(torch.from_numpy(clip.frames), extents, member.frames, window)
        return member.features(member.aligned(x.to(self.hardware.device)), seconds.to(self.hardware.device))


def extents_of(clips: Clips, rows: Indices) -> Extents:
    starts = np.cumsum(clips.lengths) - clips.lengths
    columns = (starts[rows], clips.lengths[rows] - 1, clips.rates[rows])
    return Extents(*(torch.tensor(column, dtype=torch.float64)[:, None] for column in columns))


def inputs_of(clips: Clips, rows: Indices) -> Tensor:
    return torch.zeros(len(rows), 0) if clips.inputs is None else torch.from_numpy(clips.inputs[rows])


@torch.no_grad()
def outputs_of(ensemble: Ensemble, clips: Clips, rows: Indices) -> NDArray[np.float32]:
    """(rows, classes). In full precision, so that its batch does not matter."""
    stored, batches = as_tensor(clips.frames), np.split(rows, range(BATCH, len(rows), BATCH))
    answers = [averaged(ensemble, stored, extents_of(clips, batch), inputs_of(clips, batch)) for batch in batches]
    return torch.cat(answers).cpu().numpy()
