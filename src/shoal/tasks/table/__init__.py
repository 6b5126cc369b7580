"""Tables: a class or amounts for each row, by RBF and wavelet networks."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shoal.data.manifest import lists_files, manifest_of
from shoal.data.names import MISSING
from shoal.data.tabular.dataset import read_rows
from shoal.data.tabular.schema import Field
from shoal.data.tabular.target import CLASSIFICATION, REGRESSION
from shoal.options import Options
from shoal.progress import Progress
from shoal.tasks.contract import Data, Model, Task
from shoal.tasks.labels import Labels
from shoal.tasks.table.amounts import Amounts
from shoal.tasks.table.task import TableTask

if TYPE_CHECKING:
    from torch import Tensor

EXPECTS = "a CSV, TSV, xlsx or Parquet file, and --target to name the column to predict"
PREDICTIONS = "predictions.csv"
DEMO_OPTIONS = {"time": 20, "target": "diagnosis"}


def recognises(data: Path) -> bool:
    """Without --target. One that lists files is a manifest."""
    return (path := manifest_of(data)) is not None and not lists_files(path)


def read(
    data: Data, options: Options, cache: Path | None, progress: Progress, spec: Mapping[str, Any] | None = None
) -> Task:
    progress.show("reading")
    if spec:
        options = replace(options, target=spec["targets"], problem=spec["problem"])
        if any(name.lower() in MISSING for name in spec["classes"]):
            options = replace(options, keep=spec["targets"])
        return TableTask(read_rows(data, options, [Field(**one) for one in spec["fields"]]), options, spec["classes"])
    problems = {
        m.name: name for name, truth in ((REGRESSION, Amounts), (CLASSIFICATION, Labels)) for m in truth.metrics
    }
    problem = options.problem or problems.get(options.metric or "")
    return TableTask(read_rows(data, replace(options, problem=problem), None), options, None)


def restore(spec: Mapping[str, Any], tensors: "Mapping[str, Tensor]", device: str | None) -> Model:
    from shoal.tasks.table.model import TableModel

    return TableModel.restore(spec, tensors, device)


def write_demo(folder: Path) -> str:
    from sklearn.datasets import load_breast_cancer

    cancer = load_breast_cancer(as_frame=True)
    folder.mkdir(parents=True, exist_ok=True)
    cancer.data.assign(diagnosis=cancer.target_names[cancer.target]).to_csv(folder / "labels.csv", index=False)
    return "the Wisconsin breast cancer measurements (Wolberg, Street and Mangasarian), which scikit-learn ships."
