"""read -> split -> cache -> search -> final model -> test once. Every stage can be entered again."""

import platform
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from shoal import __version__
from shoal.data.split import Split, copied_into_test
from shoal.errors import ShoalError
from shoal.files import read_json, write_csv, write_json
from shoal.options import Options
from shoal.optuna.quiet import quiet_optuna
from shoal.progress import Progress
from shoal.run.evidence import is_tested, pooled_tests, save_test, write_evidence
from shoal.run.folder import FORMAT, RunFolder
from shoal.run.inspection import Inspection, inspect_data
from shoal.run.saved_model import load_model, publish_model, stage_model
from shoal.run.scores import metric_named, rows, summarise
from shoal.run.workforce import executors
from shoal.search.budget import Budget, Clock
from shoal.search.checkpoints import Checkpoints
from shoal.search.context import Context
from shoal.search.contract import Member
from shoal.search.coordinator import Coordinator
from shoal.search.executors import Executor
from shoal.search.final import Finisher, best_so_far
from shoal.search.ledger import Ledger
from shoal.search.proposer import Proposer, check_swarm, within
from shoal.search.trials import Trials
from shoal.tasks.contract import Data, Setup
from shoal.training.hardware import Hardware

CLOSING_SECONDS = 1.8  # to write the scores and the report, which may take a tenth of a short budget
SAVING_SECONDS = 0.3  # to save a network and reload it


def run_fit(data: Data, folder: RunFolder, options: Options, started: float, progress: Progress) -> None:
    """The folder must be claimed. `started` is when the command began, by `time.monotonic`."""
    hardware = Hardware.choose(options.device)
    if options.swarm:
        check_swarm(options.swarm)
    clock = Clock(started)
    if folder.plan.exists():
        folder.check_options(options)
        clock.earlier = read_json(folder.clock)["seconds"] if folder.clock.exists() else 0.0
    if options.time:
        progress.seconds_left = lambda: (options.time or 0.0) - clock.now()
    inspection = inspect_data(data, options, folder.cache, progress)
    if folder.plan.exists() and folder.read_plan()["fingerprint"] != inspection.task.fingerprint:
        shutil.rmtree(folder.cache)
        raise ShoalError(f"{folder.path} was started on other data than this. Choose another --out.")
    progress.say(str(inspection))
    if folder.metrics.exists() and not options.exceeds(read_json(folder.metrics)["budget"]):
        progress.say(f"{folder.path} is finished. Give it a larger budget to go on.")
        write_evidence(inspection.task, inspection.splits, folder)
    else:
        verb = "Resuming" if folder.plan.exists() else "Starting"
        progress.say(f"{verb} {folder.path} on {'Ray' if options.ray else hardware}.")
        progress.show("preparing")
        with quiet_optuna():
            _Fit(name_of(data), inspection, folder, options, clock, progress).run()
    shutil.rmtree(folder.cache, ignore_errors=True)


def name_of(data: Data) -> str:
    return data.resolve().name if isinstance(data, Path) else "DATA"


@dataclass
class _Fit:
    data_name: str
    inspection: Inspection
    folder: RunFolder
    options: Options
    clock: Clock
    progress: Progress

    def __post_init__(self) -> None:
        self.task, self.splits = self.inspection.task, self.inspection.splits
        self.metric = metric_named(self.task, self.options.metric)
        self.swarm = self.options.swarm or self.task.default_swarm
        earlier = self.folder.read_plan()["choices"] if self.folder.plan.exists() else None
        self.prepared = self.task.prepare(
            Setup(earlier, self.splits, self.folder.path, self.folder.cache), self.progress
        )
        if self.prepared.has_learned:
            self.splits = [replace(split, folds=split.folds[:1]) for split in self.splits]
        for note in self.prepared.notes:
            self.progress.say(f"Note: {note}")
        self._clocked = -inf
        self._earlier_phases = read_json(self.folder.clock).get("phases", {}) if self.folder.clock.exists() else {}

    def run(self) -> None:
        if not self.folder.plan.exists():
            write_json(self.folder.plan, self._plan())
        with executors(self.prepared.trainer, self.options) as (searching, training):
            results = [self._fold(index, searching, training) for index in range(len(self.splits))]
        tested, tallies = pooled_tests(self.splits, self.folder)
        copies = np.concatenate([copied_into_test(self.task.samples, split) for split in self.splits])
        kept = results[-1]
        guess, guessed = self.task.trivial(self.splits[-1].final, tallies, tested)
        write_evidence(self.task, self.splits, self.folder)
        finishes = read_json(self.folder.metrics)["finishes"] if self.folder.metrics.exists() else 0
        write_csv(self.folder.path / "test_predictions.csv", rows(self.task, self.metric, tested, tallies))
        self._save_clock()
        metrics = {
            **summarise(self.task, self.metric, tested, tallies, copies),
            "trivial": {"guess": guess, self.metric.name: self.metric.score(guessed)},
            "validation": {self.metric.name: kept["validation"]},
            "default_validation": {self.metric.name: kept["default_validation"]},
            "winners": kept["winners"],
            "findings": kept["findings"],
            "kind": self.inspection.kind,
            "trials": sum(result["trials"] for result in results),
            "folds": len(self.splits) - 1 or None,
            "notes": [
                *self.inspection.notes,
                *self.prepared.notes,
                *(note for one in results for note in one["notes"]),
            ],
            "finishes": finishes + 1,
            "budget": self.options.budget(),
            "seconds": round(self.clock.now(), 1),
        }
        write_json(self.folder.metrics, metrics)

    def _fold(self, index: int, searching: Executor, training: Executor) -> dict[str, Any]:
        """One whole search, its final model and that model's test. The last one is the run's own."""
        split, is_last = self.splits[index], index == len(self.splits) - 1
        home = self.folder.home_of(index, len(self.splits))
        label = ""
        if self.options.folds:
            label = "all data, " if is_last else f"fold {index + 1} of {len(self.splits) - 1}, "
        with self._trials(home) as trials:
            notes = trials.ledger.notes
            if notes.get("result", {}).get("budget") != self.options.budget() or not is_tested(home):
                context = self._context(trials, split, len(self.splits) - index, label)
                try:
                    trials.ledger.note("result", self._search_and_test(context, home, searching, training))
                except KeyboardInterrupt:
                    self._keep_best(home, split)
                    raise
            publish_model(home)
            return dict(notes["result"])

    def _search_and_test(self, context: Context, home: Path, searching: Executor, training: Executor) -> dict[str, Any]:
        options, split = self.options, context.split
        finisher = Finisher(context, self.task.samples.units, options.published, options.max_params)
        if not finisher.has_chosen:
            space = within(self.task.space(self.prepared, split.folds[0].train), context.trainer, options.max_params)
            proposer = Proposer(space, context.trainer, self.swarm, options.seed, options.published, options.max_params)
            Coordinator(context, proposer, searching).search()
        verdict = finisher.finish(training)
        for note in verdict.notes:
            self.progress.say(f"Note: {note}")
        staged = self._stage(verdict.members, split, home)
        model, _ = load_model(staged, options.device)  # what is tested is what was saved
        tallies = self.task.test(model, split.test, self.progress)
        explanation = self.task.explain(model, split, tallies)
        save_test(home, tallies, explanation)
        return {
            "budget": options.budget(),
            "validation": verdict.validation,
            "default_validation": verdict.default_validation,
            "winners": [
                {"trial": n, "settings": m.settings, "parameters": context.trainer.size(m.settings).parameters}
                for n, m in zip(verdict.numbers, verdict.members, strict=True)
            ],
            "trials": len(context.trials.ledger.trials),
            "notes": verdict.notes,
            "findings": list(explanation.lines),
        }

    def _stage(self, members: list[Member], split: Split, home: Path) -> Path:
        return stage_model(self.task.assemble(members, split.final), self.inspection.kind, self.metric.name, home)

    def _context(self, trials: Trials, split: Split, searches_left: int, label: str) -> Context:
        """A search gets an equal share of the time that is left, and keeps it when it is resumed."""
        options, now = self.options, self.clock.now()
        if trials.ledger.notes.get("share", {}).get("budget") != options.budget():
            deadline = (
                now + (options.time - now) / searches_left - min(CLOSING_SECONDS, options.time / 10)
                if options.time
                else inf
            )
            trials.ledger.note("share", {"budget": options.budget(), "deadline": deadline})
        budget = Budget(trials.ledger.notes["share"]["deadline"], options.trials, options.epochs)

        def closing_seconds(validation_seconds: float) -> float:
            return SAVING_SECONDS + self.task.closing_seconds(split, validation_seconds)

        def tick(phase: str) -> None:
            self.progress.show(label + phase, trials.summary())
            if self.clock.now() > self._clocked + 1:
                self._save_clock()

        return Context(trials, self.prepared.trainer, split, budget, self.clock, options.seed, closing_seconds, tick)

    def _keep_best(self, home: Path, split: Split) -> None:
        """After Ctrl-C. The model is not tested, since the run is not finished; a tested one is not replaced."""
        self._save_clock()
        with self._trials(home) as trials:
            members = best_so_far(trials)
        if self.folder.metrics.exists():
            self.progress.say(f"The tested model in {self.folder.path} is unchanged.")
        elif members:
            self._stage(members, split, self.folder.path)
            publish_model(self.folder.path)
            self.progress.say(f"The best model so far is in {self.folder.path}. It is usable, but has not been tested.")
        elif (finished := self.folder.path / "folds" / "1" / "model").exists():
            shutil.copytree(finished, self.folder.path / "model", dirs_exist_ok=True)
            self.progress.say(f"The first fold's model is in {self.folder.path}.")
        else:
            self.progress.say("No trial had been saved yet, so there is no model.")

    @contextmanager
    def _trials(self, home: Path) -> Iterator[Trials]:
        checkpoints = Checkpoints(home / "checkpoints")
        with closing(Ledger(home / "study.db", self.metric.higher_is_better)) as ledger:
            yield Trials(ledger, checkpoints, self.metric)

    def _save_clock(self) -> None:
        self._clocked = self.clock.now()
        spent = self.progress.spent()
        phases = Counter({"starting": self._clocked - self.clock.earlier - sum(spent.values()), **spent})
        write_json(self.folder.clock, {"seconds": self._clocked, "phases": phases + Counter(self._earlier_phases)})

    def _plan(self) -> dict[str, Any]:
        names = self.task.samples.names
        space = self.task.space(self.prepared, self.splits[-1].folds[0].train)
        splits = [{"train": s.folds[0].train, "validation": s.folds[0].validation, "test": s.test} for s in self.splits]
        named = [{part: [names[index] for index in indices] for part, indices in split.items()} for split in splits]
        libraries = {name: version(name) for name in ("torch", "optuna", "numpy")}
        return {
            "shoal_format": FORMAT,
            "kind": self.inspection.kind,
            "fingerprint": self.task.fingerprint,
            "summary": self.task.summary(),
            "classes": list(self.task.classes),
            "data": self.data_name,
            "metric": self.metric.name,
            "higher_is_better": self.metric.higher_is_better,
            "budget": self.options.budget(),
            "swarm": self.swarm,
            "seed": self.options.seed,
            "options": self.options.lasting(),
            "choices": self.prepared.choices,
            "space": within(space, self.prepared.trainer, self.options.max_params).describe(),
            "versions": {"shoal": __version__, "python": platform.python_version(), **libraries},
            "split": named[-1],
            "folds": named[:-1],
            "inputs": sorted({self.task.samples.inputs[index] for index in self.splits[-1].seen}),
        }
