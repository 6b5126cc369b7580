"""A trained model of sequences: from files or arrays to labels or numbers."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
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
from shoal.data.spreadsheets import column_key, text_of
from shoal.data.table.target import REGRESSION
from shoal.errors import BadFile, ShoalError, listing, or_problem
from shoal.files import write_csv
from shoal.nets import Ensemble
from shoal.nets.preprocessing import Extents, WholeClips, averaged, views
from shoal.nets.sequence import SequenceClassifier
from shoal.options import Options
from shoal.outputs import new_output
from shoal.progress import Progress
from shoal.targets.classes import Classifier, decision_of
from shoal.tasks.model import Graph, Model, Request, Spec, TensorSpec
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
    takes = ("top", "threshold", "by_subject")

    def __init__(self, spec: Spec, tensors: Mapping[str, Tensor], device: str | None) -> None:
        super().__init__(spec, tensors, device)
        self.covariates = [Covariate(**one) for one in spec["inputs"]]
        self.regresses = spec["problem"] == REGRESSION

    @property
    def classifier(self) -> Classifier:
        if self.regresses:
            raise ShoalError("This model predicts an amount, and so has no classes and no probabilities.")
        return Classifier.saved_in(self.spec)

    @abstractmethod
    def is_input(self, path: Path) -> bool: ...

    @abstractmethod
    def clip_of(self, source: Any) -> Clip | None:
        """A file or an array as the networks take it."""

    @abstractmethod
    def _clip_inputs(self, source: Any) -> dict[str, Any]:
        """Those of the exported graph's inputs that come from the recording."""

    def at_rate(self, rate: float | None) -> Self:
        """The same model, for files and arrays that have this many frames a second and don't say so."""
        return self

    def predict(self, source: Any, *, rate: float | None = None, inputs: Given = None) -> Any:
        """The label or the number of a file or an array; None or NaN if nobody is found in it. A list gives a list.

        `inputs` are the values of the columns that `--input` named, such as `{"age": 71}`, or a list for each.
        """
        outputs = self._outputs_for(source, rate, inputs)
        answers = outputs[:, 0] if self.regresses else self._labels(self.classifier.decide(outputs))
        return answers if self._is_many(source) else answers[0]

    def predict_proba(self, source: Any, *, rate: float | None = None, inputs: Given = None) -> NDArray[np.float32]:
        """A probability for each of `classes`; for a list of sources, a row each."""
        outputs = self._outputs_for(source, rate, inputs)[:, : len(self.classifier.classes)]
        return outputs if self._is_many(source) else np.asarray(outputs[0])

    def predict_files(self, inputs: Sequence[Path], out: Path, progress: Progress, request: Request = Request()) -> str:
        with new_output(out) as partial:
            rows = self.at_rate(request.rate)._rows(inputs, progress, request)
            write_csv(partial, rows)
        return f"Wrote {len(rows)} prediction(s) to {out}"

    def graph_inputs(self, source: Any, *, rate: float | None = None, inputs: Given = None) -> dict[str, Any]:
        beside = {"inputs": self._coded(inputs, 1)} if self.covariates else {}
        return {**self.at_rate(rate)._clip_inputs(source), **beside}

    def listed(self, source: Path) -> list[Input]:
        return list_inputs(source, self.is_input, [one.name for one in self.covariates])

    def outputs(
        self, sources: Sequence[Any], inputs: NDArray[np.float32], progress: Progress | None = None
    ) -> NDArray[np.float32]:
        """(sources, classes). Every file that can't be read is named."""
        outputs = np.full((len(sources), len(self.classes)), np.nan if self.regresses else 0, dtype=np.float32)
        problems: list[BadFile] = []
        for first, batch in self._batches(sources):
            problems += [read for read in batch if isinstance(read, BadFile)]
            if found := {first + row: read for row, read in enumerate(batch) if isinstance(read, Clip)}:
                clips = Clips.joined(found.values(), inputs[list(found)])
                outputs[list(found)] = outputs_of(self.network, clips, np.arange(len(found)))
            if progress:
                progress.show("predicting", f"{first + len(batch)} of {len(sources)}")
        if problems:
            raise BadFile("\n  ".join(map(str, problems)))
        return outputs

    def _outputs_for(self, source: Any, rate: float | None, inputs: Given) -> NDArray[np.float32]:
        sources = source if self._is_many(source) else [source]
        return self.at_rate(rate).outputs(sources, self._coded(inputs, len(sources)))

    def _coded(self, inputs: Given, count: int) -> NDArray[np.float32]:
        given = {column_key(name): values for name, values in ({} if inputs is None else inputs).items()}
        if lacking := [one.name for one in self.covariates if column_key(one.name) not in given]:
            raise ShoalError(f"This model also needs {listing(lacking)}. Give inputs={{{lacking[0]!r}: ...}}.")
        columns = [text_of(pd.Series(np.ravel(given[column_key(one.name)]))).tolist() for one in self.covariates]
        if any(len(column) not in (1, count) for column in columns):
            raise ShoalError(f"Each of the inputs needs one value, or one for each of the {count} recordings.")
        return coded(self.covariates, [[column[row % len(column)] for column in columns] for row in range(count)])

    def _rows(self, inputs: Sequence[Path], progress: Progress, request: Request) -> list[dict[str, Any]]:
        is_plain = self.regresses and not request.top and request.threshold is None
        classifier = None if is_plain else self.classifier.with_threshold(request.threshold)
        listed = [one for source in inputs for one in self.listed(source)]
        if request.by_subject and (unnamed := [one.name for one in listed if not one.subject]):
            raise ShoalError(f"--by-subject needs a manifest that names the subject of each file: {listing(unnamed)}.")
        try:
            outputs = self.outputs(
                [one.source for one in listed], coded(self.covariates, [one.cells for one in listed]), progress
            )
        except BadFile as problems:
            raise ShoalError(f"Nothing was written:\n  {problems}") from None
        is_answered = np.isfinite(outputs[:, 0]) if self.regresses else outputs.any(axis=1)
        if empty := [one.name for one, answered in zip(listed, is_answered, strict=True) if not answered]:
            progress.say(f"Nobody was found in {listing(empty)}, so their predictions are empty.")

        def answer(rows: Sequence[int]) -> dict[str, Any]:
            pooled = outputs[[row for row in rows if is_answered[row]] or rows[:1]]
            if classifier:
                return classifier.row(pooled, request.top)
            return {"prediction": float(f"{pooled.mean():.6g}") if np.isfinite(pooled).all() else ""}

        if not request.by_subject:
            return [{"path": one.name, **answer([row])} for row, one in enumerate(listed)]
        people: dict[str, list[int]] = {}
        for row, one in enumerate(listed):
            people.setdefault(one.subject, []).append(row)
        return [{"subject": name, **answer(rows), "recordings": len(rows)} for name, rows in people.items()]

    def _labels(self, numbers: NDArray[np.intp]) -> Any:
        return [self.classes[number] if number >= 0 else None for number in numbers]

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

    def _batches(self, sources: Sequence[Any]) -> Iterator[tuple[int, list[Read]]]:
        return ((first, self._read_all(sources[first : first + BATCH])) for first in range(0, len(sources), BATCH))

    def _is_many(self, source: Any) -> bool:
        if isinstance(source, list | tuple) and source:
            return isinstance(source[0], str | PathLike) or np.ndim(source[0]) == self.ARRAY_AXES
        return isinstance(source, np.ndarray) and source.ndim == self.ARRAY_AXES + 1


class TimedModel(SequenceModel):
    """Of recordings whose files may not give their rate, and whose `parts` can be blanked: joints or channels."""

    def __init__(self, spec: Spec, tensors: Mapping[str, Tensor], device: str | None) -> None:
        super().__init__(spec, tensors, device)
        self.rates = Rates.saved_in(spec)
        self.given_rate: float | None = None  # of the inputs that give none

    @property
    @abstractmethod
    def parts(self) -> Sequence[str]: ...

    @abstractmethod
    def clip_of(self, source: Any) -> Clip: ...

    @property
    def rate(self) -> float:
        """The training data's usual frames a second, which the exported graph takes."""
        return self.rates.usual

    def at_rate(self, rate: float | None) -> Self:
        if rate is None:
            return self
        model = copy(self)
        model.given_rate = Options.parse(rate=rate).rate
        return model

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
