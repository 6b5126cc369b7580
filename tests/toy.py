"""A make-believe task with a make-believe clock, so that hours of search take milliseconds."""

import json
import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shoal import Real
from shoal.data.split import Fold, Split
from shoal.optuna.quiet import quiet_optuna
from shoal.search.context import Context
from shoal.search.contract import Outcome, Size, Work
from shoal.search.coordinator import Coordinator
from shoal.search.executors import InProcess
from shoal.search.final import Finisher
from shoal.search.proposer import Proposer, within
from shoal.search.recipes import Recipe, Setting
from shoal.search.store import opened
from shoal.search.summary import summary_of
from shoal.targets.objective import Objective
from shoal.targets.regression import RMSE, Regression

KNOWN = np.arange(50)
SPLIT = Split(tuple(Fold(KNOWN[k != KNOWN % 5], KNOWN[k == KNOWN % 5]) for k in range(5)), KNOWN, np.arange(50, 60))
TARGET = Regression(["y"], np.zeros((60, 1)))


def recipe(name, solved=False, **more):
    settings = {"x": Setting(Real(0, 1), 0.8), "size": Setting(Real(1, 1000, log=True), 1.0)}
    return Recipe(name, {"family": Setting.only(name), **settings}, solved, **more)


NET, LINE = recipe("net"), recipe("line", solved=True)


@dataclass
class Toy:
    """An epoch takes a second and 60 are enough; a solve takes `size` seconds. The best x is 0.3."""

    signal: float = 1.0
    noise: float = 0.0
    breaks: object = lambda settings: False
    epochs: int = 60
    time: float = 0.0
    jobs: list = field(default_factory=list)

    def now(self):
        return self.time

    def advance(self, job):
        self.jobs.append(job)
        if self.breaks(job.settings):
            raise MemoryError("too big")
        assert job.done.epochs == (json.loads(job.checkpoint) if job.checkpoint else 0)
        seconds = job.settings["size"] if job.solves else max(0.0, min(job.goal - job.done.epochs, job.pause_after))
        self.time += seconds * len(job.folds)
        done = Work(1.0, seconds) if job.solves else Work(*[job.done.epochs + seconds] * 2)
        reached, rows = job.solves or done.epochs >= job.goal - 1e-9, np.concatenate([f.validation for f in job.folds])
        errors = self.errors(job.settings, done.epochs)[rows, None]
        predictions = TARGET.predictions(rows, errors) if reached and len(rows) else None
        return Outcome(
            json.dumps(done.epochs).encode(), done, reached, predictions, 0.0, seconds if job.solves else 1.0
        )

    def errors(self, settings, epochs):
        own = np.random.default_rng(zlib.crc32(repr(settings).encode())).standard_normal(60)
        return self.signal * (settings["x"] - 0.3) ** 2 + 1 / (1 + epochs) + self.noise * own

    def size(self, settings):
        return Size(round(100 * settings["size"]), settings["size"])

    def enough_epochs(self, settings, train):
        return self.epochs


class Result(NamedTuple):
    members: list
    trials: list
    summary: dict
    plan: object

    @property
    def story(self):
        return [(t.settings, t.state, t.early_loss, t.loss, t.lineage) for t in self.trials], self.members


def search(folder, toy, budget, recipes=(NET,), swarm="pso", published=False, max_params=None):
    with quiet_optuna(), opened(folder, maximize=False) as store:
        fitted = {one.name: one for one in within(recipes, toy, max_params)}
        objective = Objective(TARGET, RMSE, {})
        context = Context(store, toy, objective, fitted, SPLIT, budget, max_params, toy, lambda _: 1.0, lambda _: None)
        finisher = Finisher(context)
        if finisher.needs_a_search():
            coordinator = Coordinator(context, Proposer(swarm, 0, not published), InProcess(toy))
            coordinator.plan()
            coordinator.search()
        finisher.finish(InProcess(toy))
        return Result(store.best_so_far(), context.trials, summary_of(context), store.plan)
