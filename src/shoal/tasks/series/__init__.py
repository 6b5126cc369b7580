"""Series: an answer for each recording of channels over time, such as joint angles, forces or accelerations."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shoal.data.labelled import labelled_paths
from shoal.data.series.channels import Channels
from shoal.data.series.dataset import Trained, archives_in, read_all_series
from shoal.data.series.formats import OPENSIM, is_series, read_series
from shoal.data.skeleton.rates import Rates
from shoal.data.skeleton.sensors import may_be_joints
from shoal.data.table.target import REGRESSION
from shoal.errors import BadFile
from shoal.options import Options
from shoal.progress import Progress
from shoal.tasks.contract import Data, Kind, Task
from shoal.tasks.sequence.task import as_trained
from shoal.tasks.series.demo import write_demo
from shoal.tasks.series.task import SeriesTask

if TYPE_CHECKING:
    from shoal.tasks.model import Model


def recognises(data: Path) -> bool:
    """By its format, or by columns that can't be a skeleton's. Bare arrays and x, y and z take --kind."""
    if archives_in(data):
        return True
    paths = labelled_paths(data, is_series)[:3]
    try:
        return bool(paths) and all(
            path.suffix.lower() in OPENSIM or not may_be_joints(read_series(path, "").names) for path in paths
        )
    except BadFile:
        return False


def read(
    data: Data, options: Options, cache: Path | None, progress: Progress, spec: Mapping[str, Any] | None
) -> Task[Any, Any]:
    options = as_trained(options, spec)
    trained = Trained(Channels(**spec["channels"]), Rates.saved_in(spec)) if spec else None
    found = read_all_series(data, options, cache, progress, trained)
    if found.has_amounts and not options.problem:
        options = replace(options, problem=REGRESSION)
    return SeriesTask(found, options, spec)


def _model() -> type[Model]:
    from shoal.tasks.series.model import SeriesModel

    return SeriesModel


KIND = Kind(
    expects="tables or .mot files of channels over time, in a folder for each class or in a manifest; or .ts files",
    recognises=recognises,
    read=read,
    model=_model,
    write_demo=write_demo,
    demo_options={"time": 25, "epochs": 40},
    swarm="eoa",
)
