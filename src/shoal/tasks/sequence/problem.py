"""What a manifest's labels are: classes, ordered grades or numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shoal.data.covariates import numbers_in
from shoal.data.table.target import CLASSIFICATION, FEW_CODES, ORDINAL, REGRESSION, check_problem
from shoal.errors import ShoalError, listing
from shoal.options import Options
from shoal.targets.classes import Classes
from shoal.targets.problems import class_target, problem_asked
from shoal.targets.regression import Regression


def target_of(
    labels: Sequence[str], options: Options, spec: Mapping[str, Any] | None
) -> tuple[str, Classes | Regression]:
    name = next(iter(options.target), "label")
    check_problem(options.problem)
    problem = spec["problem"] if spec else problem_asked(options) or _guessed(labels, name)
    if problem != REGRESSION:
        return problem, class_target(labels, problem, options, spec)
    numbers = numbers_in(labels, name)[0]
    if strays := sorted({label for label, number in zip(labels, numbers, strict=True) if np.isnan(number)}):
        raise ShoalError(f"{name!r} holds {listing(strays)}, which regression can't take. Write numbers.")
    return problem, Regression(spec["classes"] if spec else [name], numbers[:, None])


def _guessed(labels: Sequence[str], name: str) -> str:
    """A few values are classes, and so are many whole numbers that count up. Many with fractions are amounts."""
    distinct = sorted(set(labels))
    if len(distinct) <= FEW_CODES and len(labels) > 2 * len(distinct):
        return CLASSIFICATION
    numbers = numbers_in(distinct, name)[0]
    if np.isnan(numbers).any():
        return CLASSIFICATION
    if (numbers % 1).any():
        return REGRESSION
    if len(distinct) > FEW_CODES and not (numbers.min() in (0, 1) and np.ptp(numbers) == len(numbers) - 1):
        raise ShoalError(
            f"Can't tell whether {name!r} holds scores or codes: it has {len(distinct)} whole numbers from "
            f"{numbers.min():g} to {numbers.max():g}. Add --problem {REGRESSION}, {ORDINAL} or {CLASSIFICATION}."
        )
    return CLASSIFICATION
