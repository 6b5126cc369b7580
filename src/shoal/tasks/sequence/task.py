"""The part of a task that every set of labelled recordings has."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from shoal.data.cache import WINDOWS
from shoal.data.copies import Signatures
from shoal.data.covariates import Covariate, coded, learned_from
from shoal.data.labelled import Labelled
from shoal.data.samples import Indices, Samples
from shoal.data.sequences import Clip, Clips
from shoal.data.spans import NOTHING
from shoal.data.split import Split
from shoal.data.table.target import CLASSIFICATION, ORDINAL, REGRESSION, strata_of
from shoal.errors import ShoalError, listing
from shoal.options import Options
from shoal.progress import Progress
from shoal.targets.classes import Classes
from shoal.targets.events import event_scores, timeline_figures
from shoal.targets.figures import Figure
from shoal.targets.metrics import Statistics
from shoal.targets.regression import Regression
from shoal.tasks.contract import Setup, Task
from shoal.tasks.sequence.problem import target_of
from shoal.tasks.sequence.spanned import Spanned
from shoal.tasks.sequence.spotting import Watcher

if TYPE_CHECKING:
    from shoal.tasks.sequence.model import SequenceModel, TimedModel
    from shoal.tasks.sequence.trainer import SequenceTrainer

EXPLAINED = 800  # passes of the model, with which its influences are measured
TIMED_PASSES = 26  # of them for each recording, beside one for each joint or channel


class Found(Protocol):
    @property
    def files(self) -> Sequence[Labelled]: ...
    @property
    def fingerprint(self) -> str: ...
    @property
    def digests(self) -> Sequence[str]: ...
    @property
    def signatures(self) -> Signatures: ...
    @property
    def notes(self) -> Sequence[str]: ...


def as_trained(options: Options, spec: Mapping[str, Any] | None) -> Options:
    """New data has the columns that a model was trained on."""
    if spec is None:
        return options
    return replace(options, target=options.target or spec["targets"], input=[one["name"] for one in spec["inputs"]])


class SequenceTask[M: SequenceModel](Task[Classes | Regression, M]):
    """`sources` are what a model is given for each sample, and `durations` are in any one unit."""

    def __init__(
        self,
        found: Found,
        sources: Sequence[Any],
        durations: NDArray[Any],
        options: Options,
        spec: Mapping[str, Any] | None,
    ) -> None:
        self.files, self.sources, self.durations = found.files, sources, durations
        self.spanned = Spanned.of(found.files, spec) if found.files[0].spans else None
        digests, signatures, group = found.digests, None if self.spanned else found.signatures, "subject"
        if self.spanned:
            self.files, cells = self.spanned.files, zip(self.spanned.owners, self.spanned.cells, strict=True)
            digests = [f"{found.digests[row]}{cell}" for row, cell in cells]
            self.durations = np.full(len(digests), self.spanned.windows.seconds)
            group = "subject" if any(file.subject for file in found.files) else "recording"
            if spec and NOTHING in self.spanned.labels and NOTHING not in spec["classes"]:
                spec = {**spec, "classes": [*spec["classes"], NOTHING]}
        columns = ((file.name, file.label, file.subject, file.split, file.cells) for file in self.files)
        names, labels, subjects, splits, self.cells = zip(*columns, strict=True)
        self.problem, target = target_of(labels, options, spec)
        if self.spanned and self.problem != CLASSIFICATION:
            raise ShoalError("Spans take classes, and no numbers or grades. Cut the recordings into a file for each.")
        classes = [target.numbers] if isinstance(target, Classes) else []
        strata = classes[0] if classes else strata_of(target.numbers[:, 0], splits)
        samples = Samples(
            names,
            subjects,
            splits,
            digests,
            labels,
            strata.tolist(),
            signatures=signatures,
            group=group,
            categories=classes,
        )
        super().__init__(samples, target, found.fingerprint, options, [*found.notes, *target.notes])
        if spec is None:
            self._covariates(np.arange(len(names)))  # so that a bad cell is named before any training

    def target_lines(self) -> list[str]:
        lines = [self.target.summary()]
        if self.spanned:
            windows, count = self.spanned.windows, sum(len(one.spans) for one in self.spanned.recordings)
            lines.insert(0, f"{count} spans, in samples of {windows.hop:g} s, each seen through {windows.seconds:g} s")
        if self.problem == CLASSIFICATION and all(name.isdecimal() for name in self.target.classes):
            lines.append(f"If they are ordered grades or amounts, add --problem {ORDINAL} or {REGRESSION}")
        return (
            [*lines, f"Inputs beside the recording: {listing(self.options.input, 30)}"] if self.options.input else lines
        )

    def trainer[T: SequenceTrainer](self, kind: type[T], clips: Clips, spec: Mapping[str, Any], setup: Setup) -> T:
        covariates = self._covariates(setup.split.folds[0].train)
        spec = {
            **spec,
            "problem": self.problem,
            "targets": list(self.options.target),
            "inputs": list(map(asdict, covariates)),
        }
        if self.spanned:
            clips = self._windows(
                self.spanned, partial(cast("type[SequenceModel]", kind.model).watcher_of, spec), clips, setup
            )
            spec["windows"] = asdict(self.spanned.windows)
        clips = replace(clips, inputs=coded(covariates, self.cells))
        return kind(clips, self.target, self.samples.units, spec, self.options.device)

    def test(self, model: M, samples: Indices, progress: Progress) -> Statistics:
        progress.show("testing")
        model = model.at_rate(self.options.rate)
        if self.spanned and isinstance(self.target, Classes):
            return self.spanned.test(model, samples, self.target)
        sources, inputs = [self.sources[index] for index in samples], self._inputs(model, samples)
        if model.windows:
            outputs = np.concatenate(
                [model.outputs_along(one, [None], own[None]) for one, own in zip(sources, inputs, strict=True)]
            )
        else:
            outputs = model.outputs(sources, inputs)
        if isinstance(self.target, Regression):  # with nobody in a clip, the answer is the usual one
            outputs = np.where(np.isnan(outputs), model.network.members[0].get_buffer("target_mean").item(), outputs)
        return self.target.statistics_of(self.target.predictions(samples, outputs), model.spec)

    def details(self, statistics: Statistics, tested: Indices) -> dict[str, Any]:
        details = super().details(statistics, tested)
        timelines = self.spanned.timelines(statistics, tested, self.target.classes) if self.spanned else {}
        return details | {"timeline": event_scores(timelines)} if timelines else details

    def figures(self, statistics: Statistics, tested: Indices) -> list[Figure]:
        timelines = self.spanned.timelines(statistics, tested, self.target.classes) if self.spanned else {}
        return [*timeline_figures(timelines), *super().figures(statistics, tested)]

    def confounds(self, split: Split) -> dict[str, Statistics]:
        from shoal.solvers.confounds import linear_outputs

        target, train = self.target, split.final
        alone = {"the recording's length": np.log(self.durations)[:, None]} if np.ptp(self.durations) > 0 else {}
        if self.options.input:
            alone[listing(self.options.input)] = coded(self._covariates(train), self.cells)
        classifies = isinstance(target, Classes)
        y = np.eye(len(target.classes))[target.numbers[train]] if isinstance(target, Classes) else target.numbers[train]
        outputs = {name: linear_outputs(x[train], y, x[split.test], classifies) for name, x in alone.items()}
        spec = target.spec(train)
        return {name: target.statistics_of(target.predictions(split.test, own), spec) for name, own in outputs.items()}

    def _windows(self, spanned: Spanned, watcher: Callable[[], Watcher], whole: Clips, setup: Setup) -> Clips:
        """`whole` are the recordings that they are cut from."""
        nobody = Clip(np.zeros((1, *whole.shape), dtype=np.float32), 1.0)
        clips = spanned.clips(np.arange(len(self.samples)), watcher, self.options.rate)
        return Clips.stored((clip or nobody for clip in clips), setup.cache / WINDOWS)

    def _covariates(self, train: Indices) -> list[Covariate]:
        return learned_from(self.options.input, self.cells, train)

    def _inputs(self, model: M, samples: Indices) -> NDArray[np.float32]:
        return coded(model.covariates, [self.cells[index] for index in samples])


class TimedTask[M: TimedModel](SequenceTask[M]):
    """Of recordings that are quick to read again, and whose joints or channels can be blanked."""

    read_seconds: float

    def closing_seconds(self, split: Split, validation_seconds: float, explains: bool) -> float:
        each = validation_seconds / len(split.folds[0].validation)
        reading = self.read_seconds / len(self.samples)
        return 1.2 * ((each + reading) * len(split.test) + (each * EXPLAINED / 2 if explains else 0.0))

    def explained(self, model: M, split: Split) -> tuple[list[Clip], NDArray[np.float32]]:
        """Some training recordings of every class, and their inputs."""
        by_class = split.final[np.array(self.samples.strata)[split.final].argsort(kind="stable")]
        count = max(4, EXPLAINED // (len(model.parts) + TIMED_PASSES))
        chosen = by_class[:: 1 + len(by_class) // count]
        model, chosen = model.at_rate(self.options.rate), np.sort(chosen)
        if self.spanned:
            clips = list(self.spanned.clips(chosen, model.watcher, self.options.rate))
        else:
            clips = [model.clip_of(self.sources[index]) for index in chosen]
        return list(filter(None, clips)), self._inputs(model, chosen[list(map(bool, clips))])
