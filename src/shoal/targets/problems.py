"""From the options, or from a model's spec, to a target of classes or of grades."""

from collections.abc import Mapping, Sequence
from typing import Any

from shoal.data.table.target import CLASSIFICATION, ORDINAL, REGRESSION
from shoal.options import Options
from shoal.targets.classes import Classes, positive_among
from shoal.targets.grades import Grades

_IMPLIED = {
    **dict.fromkeys(["accuracy", "balanced_accuracy", "auc", "log_loss"], CLASSIFICATION),
    **dict.fromkeys(["rmse", "mae", "r2"], REGRESSION),
    "kappa": ORDINAL,
}


def problem_asked(options: Options) -> str | None:
    return options.problem or _IMPLIED.get(options.metric or "", CLASSIFICATION if options.positive else None)


def class_target(labels: Sequence[str], problem: str, options: Options, spec: Mapping[str, Any] | None) -> Classes:
    known = spec["classes"] if spec else None
    if problem == ORDINAL:
        return Grades(labels, known, options.metric)
    target = Classes(labels, known, options.metric)
    if options.positive is not None:
        target.positive = positive_among(target.classes, options.positive)
    elif spec and spec["positive"] is not None:
        target.positive = spec["positive"]
    return target
