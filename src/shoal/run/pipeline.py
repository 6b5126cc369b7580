"""read -> split -> cache -> search -> final model -> test once. Every stage can be entered again."""

import platform
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib.metadata import version
from math import inf
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np

from shoal.clock import Clock
from shoal.data.cache import remove_cache
from shoal.data.split import Split, leaked_into_test
from shoal.files import read_json, write_csv, write_json
from shoal.options import Options
from shoal.optuna.quiet import quiet_optuna
from shoal.outputs import run_output
from shoal.progress import Progress
from shoal.run.executors import executors
from shoal.run.folder import RunFolder
from shoal.run.inspection import Inspection, inspect_data
from shoal.run.migrations import FORMAT
from shoal.run.resuming import named_splits, recover
from shoal.run.saved_model import discard_staged, load_model, publish_model, stage_model
from shoal.run.scores import beside_trivial, confound_scores, metric_named, rows, summarise
from shoal.run.seen import record_seen
from shoal.run.testing import is_tested, pooled_tests, save_test, write_evidence
from shoal.search.context import Context
from shoal.search.coordinator import Coordinator
from shoal.search.executors import Executor
from shoal.search.final import Finisher
from shoal.search.plan import Budget
from shoal.search.proposer import Proposer, check_swarm, within
from shoal.search.recipes import Recipe
from shoal.search.store import Store, opened
from shoal.search.summary import summary_of
from shoal.targets.objective import Objective
from shoal.tasks import kind_named
from shoal.tasks.contract import Data, Explanation, Setup
from shoal.training.hardware import Hardware
from shoal.version import __version__

CLOSING_SECONDS = 1.6  # to write the scores and the report, which may take a tenth of a short budget
SAVING_SECONDS = 0.3  # to save a model and reload it
BACKBONE_SECONDS = 2.0  # the same for what a model holds beside it
MANY_FAILURES = 0.25  # of the trials


def run_fit(data: Data, folder: RunFolder, options: Options, started: float, progress: Progress) -> None:
    """The folder must be claimed. `started` is when the command began, by `clock.now`."""
    hardware = Hardware.choose(options.device)
    if options.swarm:
        check_swarm(options.swarm)
    clock, is_resumed = Clock(started), folder.plan.exists()
    if is_resumed:
        folder.check_options(options)
        clock.earlier = folder.read_clock()["seconds"]
    has_more_to_do = not folder.metrics.exists() or options.exceeds(read_json(folder.metrics))
    if options.time and has_more_to_do:
        progress.seconds_left = lambda: (options.time or 0.0) - clock.now()
    inspection = inspect_data(data, options, folder.cache, progress)
    if is_resumed:
        folder.check_data(inspection.task.fingerprint, inspection.task.column_names)
    progress.say(str(inspection))
    if has_more_to_do:
        progress.say(
            f"{'Resuming' if is_resumed else 'Starting'} {folder.path} on {'Ray' if options.ray else hardware}."
        )
        progress.show("preparing")
        with quiet_optuna():
            if is_resumed:
                recover(folder, len(inspection.splits), metric_named(inspection.task, options.metric), clock, progress)
            _Fit(name_of(data), inspection, folder, options, clock, progress).run()
    else:
        load_model(folder.path, options.device)  # or a damaged model would pass for a finished one
        progress.say(f"{folder.path} is finished. Give it a larger budget to go on.")
        write_evidence(inspection.task, inspection.splits, folder)
    remove_cache(folder.cache)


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
        self.swarm = self.options.swarm or kind_named(self.inspection.kind).swarm
        self._prepare(self.folder.read_plan()["choices"] if self.folder.plan.exists() else None, self.splits[0])
        if self.prepared.has_learned:
            self.splits = [replace(split, folds=split.folds[:1]) for split in self.splits]
        for note in self.prepared.notes:
            self.progress.say(f"Note: {note}")
        self._clocked = -inf
        self._earlier_phases = self.folder.read_clock().get("phases", {})

    def run(self) -> None:
        if not self.folder.plan.exists():
            write_json(self.folder.plan, self._plan())
        results = []
        with ExitStack() as running:
            for index, split in enumerate(self.splits):
                if index and not self.prepared.fits_every_split:
                    running.close()
                    self._prepare(self.prepared.choices, split)
                if index == 0 or not self.prepared.fits_every_split:
                    searching, training = running.enter_context(executors(self.prepared.trainer, self.options))
                results.append(self._fold(index, searching, training))
        self._write_results(results)

    def _prepare(self, choices: Mapping[str, Any] | None, split: Split) -> None:
        setup = Setup(choices, self.splits, split, self.folder.path, self.folder.cache)
        self.prepared = self.task.prepare(setup, self.progress)

    def _write_results(self, results: Sequence[Mapping[str, Any]]) -> None:
        task, metric, kept = self.task, self.metric, results[-1]
        tested, statistics = pooled_tests(self.splits, self.folder)
        leaked = np.concatenate([leaked_into_test(task.samples, split) for split in self.splits])
        metrics = summarise(task, metric, tested, statistics, leaked)
        write_evidence(task, self.splits, self.folder)
        if len(tested):
            metrics["trivial"], warnings = beside_trivial(task, metric, self.splits[-1].final, tested, statistics)
            metrics["warnings"][:0] = warnings
            metrics["confounds"] = confound_scores(task, metric, self.splits)
            with run_output(self.folder.path / "test_predictions.csv") as partial:
                write_csv(partial, rows(task, metric, tested, statistics))
        trials = sum(result["trials"] for result in results)
        causes = [cause for result in results for cause in result.get("failures", [])]
        if len(causes) > MANY_FAILURES * trials:
            metrics["warnings"].append(f"{len(causes)} of {trials} trials failed, most with {mode(causes)}")
        finishes = read_json(self.folder.metrics)["finishes"] if self.folder.metrics.exists() else 0
        self._save_clock()
        metrics |= {
            "validation": {metric.name: kept["validation"]},
            "default_validation": {metric.name: kept["default_validation"]},
            **{key: kept[key] for key in ("validation_loss", "winners", "recipes", "history", "outlook", "findings")},
            "prediction_seconds": results[0]["prediction_seconds"],
            "kind": self.inspection.kind,
            "trials": trials,
            "folds": len(self.splits) - 1 or None,
            "notes": [
                *self.inspection.notes,
                *self.prepared.notes,
                *dict.fromkeys(note for one in results for note in one["notes"]),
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
        with opened(home, self.metric.higher_is_better) as store:
            notes = store.study.notes
            if notes.get("result", {}).get("budget") != self.options.budget() or not is_tested(home):
                context = self._context(store, split, len(self.splits) - index, label)
                try:
                    store.study.note("result", self._search_and_test(context, home, searching, training))
                except KeyboardInterrupt, SystemExit:  # Ray turns SIGTERM into the second
                    self._keep_best(home, split)
                    raise
            publish_model(home)
            return dict(notes["result"])

    def _search_and_test(self, context: Context, home: Path, searching: Executor, training: Executor) -> dict[str, Any]:
        options, split = self.options, context.split
        finisher = Finisher(context)
        if finisher.needs_a_search():
            coordinator = Coordinator(context, Proposer(self.swarm, options.seed, not options.published), searching)
            write_json(self.folder.plan, {**read_json(self.folder.plan), "search": coordinator.plan().described()})
            coordinator.search()
        notes = finisher.finish(training)
        for note in notes:
            self.progress.say(f"Note: {note}")
        summary = summary_of(context)
        model = load_model(self._stage(context.store, split, home), options.device)  # as it was saved
        started = self.clock.now()
        statistics = self.task.test(model, split.test, self.progress)
        seconds = (self.clock.now() - started) / len(split.test) if len(split.test) else None
        explanation = self.task.explain(model, split, statistics) if self._explains(split) else Explanation()
        save_test(home, statistics, explanation)
        findings = list(explanation.lines)
        return {
            "budget": options.budget(),
            **summary,
            "notes": notes,
            "findings": findings,
            "prediction_seconds": seconds,
        }

    def _explains(self, split: Split) -> bool:
        """The model that is kept; and the first fold's, for what takes test samples to show."""
        return split is self.splits[0] or split is self.splits[-1]

    def _recipes(self, split: Split) -> dict[str, Recipe]:
        recipes = within(self.prepared.recipes(split.folds[0].train), self.prepared.trainer, self.options.max_params)
        return {recipe.name: recipe for recipe in recipes}

    def _stage(self, store: Store, split: Split, home: Path) -> Path:
        members = store.best_so_far()
        trainer, names = self.prepared.trainer, {"kind": self.inspection.kind, "metric": self.metric.name}
        spec = {**names, **trainer.model_spec(members, split.final), **self.task.target.spec(split.final)}
        spec |= self.task.target.calibration(store.out_of_fold(), spec)
        beside = self.prepared.tensors(members) if self.prepared.tensors else {}
        return stage_model(spec, {**trainer.ensemble(members).state_dict(), **beside}, home)

    def _context(self, store: Store, split: Split, searches_left: int, label: str) -> Context:
        """A search gets an equal share of the time that is left, and keeps it when it is resumed."""
        options, now = self.options, self.clock.now()
        if store.study.notes.get("share", {}).get("budget") != options.budget():
            end = options.time - min(CLOSING_SECONDS, options.time / 10) if options.time else inf
            deadline = now + (end - now) / searches_left
            store.study.note("share", {"budget": options.budget(), "deadline": deadline})
        budget = Budget(store.study.notes["share"]["deadline"], options.trials, options.epochs)

        def closing_seconds(validation_seconds: float) -> float:
            saving = SAVING_SECONDS + (BACKBONE_SECONDS if self.prepared.tensors else 0.0)
            return saving + self.task.closing_seconds(split, validation_seconds, self._explains(split))

        def tick(phase: str) -> None:
            self.progress.show(label + phase, store.status(self.metric.title))
            if self.clock.now() > self._clocked + 1:
                self._save_clock()

        objective = Objective(self.task.target, self.metric, self.task.target.spec(split.folds[0].train))
        trainer, recipes = self.prepared.trainer, self._recipes(split)
        return Context(
            store, trainer, objective, recipes, split, budget, options.max_params, self.clock, closing_seconds, tick
        )

    def _keep_best(self, home: Path, split: Split) -> None:
        """After Ctrl-C. The model is not tested, since the run is not finished; a tested one is not replaced."""
        self._save_clock()
        with opened(home, self.metric.higher_is_better) as store:
            discard_staged(home)
            if (is_trained := bool(store.best_so_far())) and not self.folder.metrics.exists():
                self._stage(store, split, self.folder.path)
        if self.folder.metrics.exists():
            self.progress.say(f"The tested model in {self.folder.path} is unchanged.")
        elif is_trained:
            publish_model(self.folder.path)
            self.progress.say(f"The best model so far is in {self.folder.path}. It is usable, but has not been tested.")
        elif (finished := self.folder.path / "folds" / "1" / "model").exists():
            shutil.copytree(finished, self.folder.path / "model", dirs_exist_ok=True)
            self.progress.say(f"The first fold's model is in {self.folder.path}.")
        else:
            self.progress.say("No trial had been saved yet, so there is no model.")

    def _save_clock(self) -> None:
        self._clocked = self.clock.now()
        spent = self.progress.spent()
        phases = Counter({"starting": self._clocked - self.clock.earlier - sum(spent.values()), **spent})
        write_json(self.folder.clock, {"seconds": self._clocked, "phases": phases + Counter(self._earlier_phases)})

    def _plan(self) -> dict[str, Any]:
        libraries = {name: version(name) for name in ("torch", "optuna", "numpy")}
        return {
            "shoal_format": FORMAT,
            "kind": self.inspection.kind,
            "fingerprint": self.task.fingerprint,
            "columns": list(self.task.column_names),
            "summary": self.task.summary(),
            "classes": list(self.task.target.classes),
            "data": self.data_name,
            "metric": self.metric.name,
            "higher_is_better": self.metric.higher_is_better,
            "budget": self.options.budget(),
            "swarm": self.swarm,
            "seed": self.options.seed,
            "options": self.options.lasting(),
            "choices": self.prepared.choices,
            "space": {name: recipe.describe() for name, recipe in self._recipes(self.splits[-1]).items()},
            "versions": {"shoal": __version__, "python": platform.python_version(), **libraries},
            **named_splits(self.task.samples, self.splits),
            **record_seen(self.task.samples, self.splits[-1].seen, self.folder),
        }
