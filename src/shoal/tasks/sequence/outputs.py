"""Predicts files: a row for each, for each subject, or for each span in which something happens."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from shoal.data.covariates import Covariate, coded
from shoal.data.labelled import Input
from shoal.data.spans import NOTHING, Windows
from shoal.errors import BadFile, ShoalError, listing
from shoal.files import write_csv
from shoal.outputs import new_output
from shoal.progress import Progress
from shoal.targets.classes import Classifier
from shoal.tasks.model import Request
from shoal.tasks.sequence.stream import Span, Stream

Part = tuple[float, float] | None  # of a recording, in seconds; None for all of it
Outputs = NDArray[np.float32]


class Predicting(Protocol):
    regresses: bool
    windows: Windows | None
    covariates: list[Covariate]

    @property
    def classifier(self) -> Classifier: ...
    def listed(self, source: Path) -> list[Input]: ...
    def outputs(self, sources: Sequence[Any], inputs: Outputs, progress: Progress | None = None) -> Outputs: ...
    def outputs_along(self, source: Any, spans: Sequence[Part], inputs: Outputs) -> Outputs: ...
    def streamed(self, source: Any, cells: Sequence[str], classifier: Classifier) -> tuple[Stream, Iterable[Any]]: ...


def write_predictions(
    model: Predicting, sources: Sequence[Path], out: Path, progress: Progress, request: Request
) -> str:
    is_about_labels = request.top or request.timeline or (request.threshold, request.reject) != (None, None)
    classifier = (
        model.classifier.asked(request.threshold, request.reject) if is_about_labels or not model.regresses else None
    )
    if request.timeline and (request.top or request.by_subject):
        raise ShoalError("--timeline writes spans, and does not go with --top or --by-subject.")
    with new_output(out) as partial:
        listed = [one for source in sources for one in model.listed(source)]
        try:
            if classifier and request.timeline:
                write_csv(partial, rows := list(_spans(model, listed, classifier, progress)), ["path", *Span._fields])
            else:
                write_csv(partial, rows := _answers(model, listed, classifier, request, progress))
        except BadFile as problems:
            raise ShoalError(f"Nothing was written:\n  {problems}") from None
    return f"Wrote {len(rows)} {'span' if request.timeline else 'prediction'}(s) to {out}"


def _spans(
    model: Predicting, listed: Sequence[Input], classifier: Classifier, progress: Progress
) -> Iterator[dict[str, Any]]:
    for one in {one.name: one for one in listed}.values():
        stream, frames = model.streamed(one.source, one.cells, classifier)
        progress.show("predicting", one.name)
        for span in stream.through(frames):
            progress.show("predicting", f"{one.name}, {span.end:,.0f} s")
            yield {"path": one.name, **span._asdict()}


def _answers(
    model: Predicting, listed: Sequence[Input], classifier: Classifier | None, request: Request, progress: Progress
) -> list[dict[str, Any]]:
    if request.by_subject and (unnamed := [one.name for one in listed if not one.subject]):
        raise ShoalError(f"--by-subject needs a manifest that names the subject of each file: {listing(unnamed)}.")
    outputs = _outputs(model, listed, progress)
    is_answered = np.isfinite(outputs[:, 0]) if model.regresses else outputs.any(axis=1)
    if empty := [one.name for one, answered in zip(listed, is_answered, strict=True) if not answered]:
        progress.say(f"Nobody was found in {listing(empty)}, or nothing moves there, so their predictions are empty.")

    def answer(rows: Sequence[int]) -> dict[str, Any]:
        pooled = outputs[[row for row in rows if is_answered[row]] or rows[:1]]
        if classifier is None:
            return {"prediction": float(f"{pooled.mean():.6g}") if np.isfinite(pooled).all() else ""}
        cells = classifier.row(pooled, request.top)
        return cells | {"prediction": ""} if model.windows and cells["prediction"] == NOTHING else cells

    if request.by_subject:
        people: dict[str, list[int]] = {}
        for row, one in enumerate(listed):
            people.setdefault(one.subject, []).append(row)
        return [{"subject": name, **answer(rows), "recordings": len(rows)} for name, rows in people.items()]
    times = ("start", "end") if any(one.span for one in listed) else ()
    return [
        {"path": one.name, **dict(zip(times, one.span or ("", ""), strict=False)), **answer([row])}
        for row, one in enumerate(listed)
    ]


def _outputs(model: Predicting, listed: Sequence[Input], progress: Progress) -> Outputs:
    inputs = coded(model.covariates, [one.cells for one in listed])
    if not (model.windows or any(one.span for one in listed)):
        return model.outputs([one.source for one in listed], inputs, progress)
    parts = []
    for name, group in groupby(range(len(listed)), lambda row: listed[row].name):
        rows = list(group)
        progress.show("predicting", name)
        parts.append(model.outputs_along(listed[rows[0]].source, [listed[row].span for row in rows], inputs[rows]))
    return np.concatenate(parts)
