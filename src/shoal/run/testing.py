"""What each search's test showed, and its pooling into evidence.json, which the report draws."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shoal.data.samples import Indices
from shoal.data.split import Split
from shoal.files import read_json, write_array, write_json
from shoal.run.folder import RunFolder
from shoal.targets.metrics import Statistics
from shoal.tasks.contract import Explanation, Task

STATISTICS, EXPLAINED = "test_tallies.npy", "test_exhibits.json"


def save_test(home: Path, statistics: Statistics, explanation: Explanation) -> None:
    write_array(home / STATISTICS, statistics)
    write_json(home / EXPLAINED, {"exhibits": [figure.saved() for figure in explanation.figures]})


def is_tested(home: Path) -> bool:
    """Whether its test is on the disk, and whole."""
    try:
        np.load(home / STATISTICS)
        return "exhibits" in read_json(home / EXPLAINED)
    except OSError, ValueError, EOFError:
        return False


def pooled_tests(splits: Sequence[Split], folder: RunFolder) -> tuple[Indices, Statistics]:
    """The tested samples in order, and their statistics."""
    tested = np.concatenate([split.test for split in splits])
    statistics = np.concatenate(
        [np.load(folder.home_of(index, len(splits)) / STATISTICS) for index in range(len(splits))]
    )
    return np.sort(tested), statistics[tested.argsort()]


def write_evidence(task: Task[Any, Any], splits: Sequence[Split], folder: RunFolder) -> None:
    """With folds, the kept model has no test samples, so the first fold shows what takes some."""
    homes = [folder.home_of(index, len(splits)) for index in range(len(splits))]
    if all(map(is_tested, homes)):
        tested, statistics = pooled_tests(splits, folder)
        shown = task.figures(statistics, tested) if len(tested) else []
        explained = read_json(homes[-1] / EXPLAINED)["exhibits"] or read_json(homes[0] / EXPLAINED)["exhibits"]
        write_json(folder.evidence, {"exhibits": [*(one.saved() for one in shown), *explained]})
