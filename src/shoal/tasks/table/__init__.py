"""Tables: a class or amounts for each row, by RBF and wavelet networks, boosted trees and polynomials."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shoal.data.manifest import lists_files, manifest_of
from shoal.data.names import MISSING
from shoal.data.table.dataset import read_rows
from shoal.data.table.schema import Field
from shoal.options import Options
from shoal.progress import Progress
from shoal.targets.problems import problem_asked
from shoal.tasks.contract import Data, Kind, Task
from shoal.tasks.table.task import TableTask

if TYPE_CHECKING:
    from shoal.tasks.model import Model


def recognises(data: Path) -> bool:
    """Without --target. One that lists files is a manifest."""
    return (path := manifest_of(data)) is not None and not lists_files(path)


def read(
    data: Data, options: Options, cache: Path | None, progress: Progress, spec: Mapping[str, Any] | None
) -> Task[Any, Any]:
    progress.show("reading")
    if spec:
        options = replace(options, target=spec["targets"], problem=spec["problem"])
        if any(name.lower() in MISSING for name in spec["classes"]):
            options = replace(options, keep=spec["targets"])
        return TableTask(read_rows(data, options, [Field(**one) for one in spec["fields"]]), options, spec)
    return TableTask(read_rows(data, replace(options, problem=problem_asked(options)), None), options, None)


def _model() -> type[Model]:
    from shoal.tasks.table.model import TableModel

    return TableModel


def write_demo(folder: Path) -> str:
    from sklearn.datasets import load_breast_cancer

    cancer = load_breast_cancer(as_frame=True)
    folder.mkdir(parents=True, exist_ok=True)
    cancer.data.assign(diagnosis=cancer.target_names[cancer.target]).to_csv(folder / "labels.csv", index=False)
    return "the Wisconsin breast cancer measurements (Wolberg, Street and Mangasarian), which scikit-learn ships."


KIND = Kind(
    expects="a CSV, TSV, xlsx or Parquet file, and --target to name the column to predict",
    recognises=recognises,
    read=read,
    model=_model,
    write_demo=write_demo,
    demo_options={"time": 20, "target": "diagnosis"},
    swarm="afsa",
)
