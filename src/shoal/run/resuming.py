"""What a run goes on from: the splits of its plan, and its study and checkpoints if they are whole."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shoal.data.cache import remove_cache
from shoal.data.samples import Indices, Samples
from shoal.data.split import Fold, Split
from shoal.errors import ShoalError
from shoal.progress import Progress
from shoal.run.folder import RunFolder
from shoal.search.budget import Clock
from shoal.search.checkpoints import Checkpoints
from shoal.search.trials import opened_trials
from shoal.targets.metrics import Metric
from shoal.version import __version__


def named_splits(samples: Samples, splits: Sequence[Split]) -> dict[str, Any]:
    parts = [{"train": s.folds[0].train, "validation": s.folds[0].validation, "test": s.test} for s in splits]
    named = [{part: [samples.names[index] for index in rows] for part, rows in split.items()} for split in parts]
    return {"split": named[-1], "folds": named[:-1]}


def planned_splits(samples: Samples, splits: Sequence[Split], plan: Mapping[str, Any]) -> list[Split]:
    """Today's `splits` if they are the plan's. They may differ if another release drew those."""
    saved = [*plan["folds"], plan["split"]]
    if plan["versions"]["shoal"] == __version__ or named_splits(samples, splits).items() <= plan.items():
        return list(splits)
    rows = defaultdict(list)
    for row, name in enumerate(samples.names):
        rows[name].append(row)

    def rows_of(names: Sequence[str]) -> Indices:
        if not rows.keys() >= set(names):
            raise ShoalError("This run's data is now cut into other samples, so it can't go on. Choose another --out.")
        return np.unique(np.array([row for name in names for row in rows[name]], dtype=np.intp))

    def split_of(parts: Mapping[str, Sequence[str]]) -> Split:
        train, validation = rows_of(parts["train"]), rows_of(parts["validation"])
        is_users = not plan["folds"] and "val" in samples.splits
        return Split(
            (Fold(train, validation),), train if is_users else np.union1d(train, validation), rows_of(parts["test"])
        )

    return [split_of(parts) for parts in saved]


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
        Checkpoints(home / "checkpoints").keep_only([])
        (home / "study.db").replace(home / "study.damaged.db")
        clock.earlier = 0.0


def _can_go_on(home: Path, metric: Metric, is_finished: bool) -> bool:
    if not (home / "study.db").exists():
        return not is_finished
    try:
        with opened_trials(home, metric) as trials:
            return trials.can_go_on() and ("final" in trials.ledger.notes or not is_finished)
    except (ShoalError, KeyError):  # the second, if it holds no study
        return False
