"""The public functions. The command line calls these, with options of the same names."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shoal import clock
from shoal.data.arrays import Cases, with_answers
from shoal.errors import ShoalError
from shoal.files import read_json
from shoal.options import Options
from shoal.progress import display, format_number
from shoal.run.evaluation import evaluate_model
from shoal.run.folder import RunFolder
from shoal.run.inspection import Inspection, inspect_data
from shoal.run.saved_model import load_model
from shoal.run.scores import headline, score_lines, search_lines, warning_lines
from shoal.signals import stopping_like_ctrl_c
from shoal.tasks.contract import Data

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from pandas import DataFrame

    from shoal.tasks.model import Model

Location = str | PathLike[str]
type Source = Location | DataFrame | NDArray[Any] | Sequence[Any]


@dataclass(frozen=True)
class Run:
    """A finished run. `metrics` is the contents of its metrics.json."""

    path: Path
    metrics: dict[str, Any]

    @property
    def score(self) -> float:
        """On the test set, by the run's metric; NaN if every sample was trained on."""
        score = self.metrics["test"][self.metrics["metric"]]
        return math.nan if score is None else float(score)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, {self.metrics['metric']}={format_number(self.score)})"


def fit(data: Source, y: Any = None, *, out: Location | None = None, quiet: bool = False, **options: Any) -> Run:
    """Search for a network, train it and test it. Called again with the same `out`, it resumes.

    `options` are those of `shoal fit --help`, such as `time="5m"`, `group="patient"` or
    `set={"batch_size": 16, "jitter": (0.0, 0.2)}`. `out` defaults to runs/ and the data's name. With `y`,
    `data` is an array of (rows, inputs) or of (cases, channels, time), a list of the latter's cases, or a DataFrame.
    """
    return fit_since(clock.now(), *_given(data, y, options), None if out is None else Path(out), quiet)


def fit_since(started: float, data: Data, options: Options, out: Path | None, quiet: bool = False) -> Run:
    """`fit`, with the budget counted from `started`."""
    folder = RunFolder(out or Path("runs", _name_of(data)))
    with stopping_like_ctrl_c(), clock.noticing_suspension(), display(quiet) as progress:
        from shoal.report import write_report
        from shoal.run.pipeline import run_fit
        from shoal.run.resuming import finished_in_format_1

        if finished_in_format_1(data, folder, options, progress):
            run = Run(folder.path, read_json(folder.metrics))
            progress.say(f"{folder.path} is finished.\n{headline(run.metrics)}")
            return run
        with folder.claimed():
            run_fit(data, folder, options, started, progress)
            write_report(folder.path)
        run = Run(folder.path, read_json(folder.metrics))
        results = [*search_lines(run.metrics), *run.metrics["findings"], *score_lines(run.metrics)]
        progress.say("\n".join([*warning_lines(run.metrics), *results]))
    return run


def load(run: Location, device: str | None = None) -> Model:
    """The model of a run folder, ready to `predict`."""
    return load_model(Path(run), device)


def export(run: Location) -> Path:
    """Write a run's model as model.onnx, and describe its inputs in model.json."""
    from shoal.run.export import export_model

    return export_model(Path(run))


def inspect(data: Source, y: Any = None, *, quiet: bool = False, **options: Any) -> Inspection:
    """Check the data and split it as `fit` would, without training. Print the result to read it."""
    with display(quiet) as progress:
        return inspect_data(*_given(data, y, options), None, progress)


def evaluate(
    run: Location, data: Source, y: Any = None, *, out: Location | None = None, quiet: bool = False, **options: Any
) -> dict[str, Any]:
    """Score a run's model on all of `data`. The result has the test entries of metrics.json.

    The folder `out` gets metrics.json, test_predictions.csv and report.html.
    """
    folder = None if out is None else Path(out)
    with display(quiet) as progress:
        evaluation = evaluate_model(Path(run), *_given(data, y, options), folder, progress)
        if folder:
            from shoal.report import write_evaluation

            progress.say(f"Report: {write_evaluation(evaluation, folder)}")
    return evaluation.metrics


def _given(source: Source, y: Any, options: Mapping[str, Any]) -> tuple[Data, Options]:
    import pandas as pd

    if y is not None:
        data, targets = with_answers(source, y)
        return data, Options.parse(**{**options, "target": targets})
    if not isinstance(source, str | PathLike | pd.DataFrame):
        raise ShoalError("Arrays need their answers too: give X and y.")
    return source if isinstance(source, pd.DataFrame) else Path(source), Options.parse(**options)


def _name_of(data: Data) -> str:
    if not isinstance(data, Path):
        return "series" if isinstance(data, Cases) else "table"
    return data.resolve().parent.name if data.name.lower() == "labels.csv" else data.resolve().stem
