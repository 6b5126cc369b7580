"""Labelled series as a task for the pipeline. Torch is imported only when there is training to do."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal.data.series.dataset import SeriesSet
from shoal.data.split import Split
from shoal.options import Options
from shoal.progress import Progress
from shoal.targets.figures import Table
from shoal.targets.metrics import Statistics
from shoal.tasks.contract import Explanation, Prepared, Setup
from shoal.tasks.sequence.explanation import influence_of
from shoal.tasks.sequence.task import TimedTask
from shoal.tasks.series.recipes import MOST_FRAMES, series_recipes

if TYPE_CHECKING:
    from shoal.tasks.series.model import SeriesModel

SHOWN = 20  # channels


class SeriesTask(TimedTask["SeriesModel"]):
    def __init__(self, found: SeriesSet, options: Options, spec: Mapping[str, Any] | None) -> None:
        super().__init__(found, found.sources, found.clips.lengths / found.clips.rates, options, spec)
        self.found, self.read_seconds = found, found.read_seconds

    def summary(self) -> list[str]:
        lengths, channels = self.found.clips.lengths, self.found.trained.channels.names
        first = f"{len(lengths)} series of {lengths.min()} to {lengths.max()} samples, in {len(channels)} channel(s)"
        return [first, *self.found.understood, *self.target_lines()]

    def prepare(self, setup: Setup, progress: Progress) -> Prepared:
        from shoal.tasks.series.trainer import SeriesTrainer

        clips, (channels, rates), train = self.found.clips, self.found.trained, setup.split.folds[0].train
        seconds = float(np.median(self.durations[train]))
        length = round(seconds * rates.usual if self.spanned else np.quantile(clips.lengths[train], 0.9))
        hertz = [1.5 / seconds, min(length, MOST_FRAMES) / seconds / 3]
        spec = {"channels": asdict(channels), **rates.spec(), "hertz": hertz}
        recipes = series_recipes(length, self.options.model, self.options.set)
        notes = (
            [f"Series are read at {MOST_FRAMES} points, so quicker changes are lost."] if length > MOST_FRAMES else []
        )
        return Prepared(self.trainer(SeriesTrainer, clips, spec, setup), lambda _: recipes, notes=notes)

    def explain(self, model: SeriesModel, split: Split, statistics: Statistics) -> Explanation:
        found = influence_of(model, *self.explained(model, split), "channel")
        rows = [(model.parts[part], float(found.shares[part])) for part in np.argsort(-found.shares)[:SHOWN]]
        table = Table("The channels that it relies on", found.caption, ["channel", "share"], rows, bars=1)
        return Explanation(found.lines, [table, found.timeline])
