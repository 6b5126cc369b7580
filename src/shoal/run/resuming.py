"""What a run goes on from: its plan, and its study and checkpoints if they are whole."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from shoal.clock import Clock
from shoal.data.cache import remove_cache
from shoal.data.samples import Samples
from shoal.data.split import Split
from shoal.errors import ShoalError
from shoal.files import read_json
from shoal.options import Options
from shoal.progress import Progress
from shoal.run.folder import RunFolder
from shoal.run.inspection import inspect_data
from shoal.run.saved_model import load_model
from shoal.search.store import opened
from shoal.targets.metrics import Metric
from shoal.tasks.contract import Data


def named_splits(samples: Samples, splits: Sequence[Split]) -> dict[str, Any]:
    parts = [{"train": s.folds[0].train, "validation": s.folds[0].validation, "test": s.test} for s in splits]
    named = [{part: [samples.names[index] for index in rows] for part, rows in split.items()} for split in parts]
    return {"split": named[-1], "folds": named[:-1]}


def finished_in_format_1(data: Data, folder: RunFolder, options: Options, progress: Progress) -> bool:
    """Such a run can't go on, since its trials kept no predictions. If it has had this budget, it need not."""
    if not folder.plan.exists() or (plan := folder.read_plan())["shoal_format"] > 1:
        return False
    folder.check_options(options)
    started = f"{folder.path} was started by Shoal {plan['versions']['shoal']}"
    unchanged = "It is unchanged, and still predicts if it has a model. To train, name another --out."
    if not folder.metrics.exists() or options.exceeds(read_json(folder.metrics)):
        raise ShoalError(f"{started}, whose search can't be trained further. {unchanged}")
    task, spec = inspect_data(data, options, None, progress).task, load_model(folder.path, options.device).spec
    columns = [*(field["name"] for field in spec.get("fields", [])), *spec.get("targets", [])]
    if task.fingerprint != plan["fingerprint"] or list(task.column_names) != columns:
        raise ShoalError(f"{started} on other data than this, or it read this in another way. {unchanged}")
    return True


def recover(folder: RunFolder, searches: int, metric: Metric, clock: Clock, progress: Progress) -> None:
    """A finished run is left as it is, since a new start might end below its model. Any other starts again."""
    is_finished = folder.metrics.exists()
    homes = [folder.home_of(index, searches) for index in range(searches)]
    damaged = [home for home in homes if not _can_go_on(home, metric, is_finished)]
    if damaged and is_finished:
        remove_cache(folder.cache)
        raise ShoalError(
            f"The study or the checkpoints in {damaged[0]} are damaged or missing, so this run can't be trained "
            "further. Its model and score are unchanged. Restore them from a copy, or start anew with another --out."
        )
    for home in damaged:
        progress.say(f"The study or the checkpoints in {home} are damaged or missing, so its search starts again.")
        (home / "study.db").replace(home / "study.damaged.db")
        clock.earlier = 0.0


def _can_go_on(home: Path, metric: Metric, is_finished: bool) -> bool:
    if not (home / "study.db").exists():
        return not is_finished
    try:
        with opened(home, metric.higher_is_better) as store:
            return store.is_whole() and (store.final is not None or not is_finished)
    except ShoalError, KeyError:  # the second, if it holds no study
        return False
