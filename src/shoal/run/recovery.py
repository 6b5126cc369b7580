"""What becomes of a run whose study or checkpoints are damaged or gone."""

from pathlib import Path

from shoal.data.cache import remove_cache
from shoal.errors import ShoalError
from shoal.progress import Progress
from shoal.run.folder import RunFolder
from shoal.search.budget import Clock
from shoal.search.checkpoints import Checkpoints
from shoal.search.evidence import Metric
from shoal.search.trials import opened_trials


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
