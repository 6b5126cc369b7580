"""The search on a make-believe task with a make-believe clock, so that hours take milliseconds."""

import itertools
import json
from dataclasses import dataclass, field, replace
from math import inf

import numpy as np
import pytest
from optuna.trial import TrialState

from shoal import Real, ShoalError
from shoal.data.split import Fold, Split
from shoal.search.budget import Budget
from shoal.search.checkpoints import Checkpoints
from shoal.search.context import Context
from shoal.search.contract import Outcome, Size, Work
from shoal.search.coordinator import Coordinator
from shoal.search.executors import InProcess
from shoal.search.final import Finisher
from shoal.search.study import Ledger
from shoal.search.proposer import Proposer
from shoal.search.recipes import SearchSpace, Setting
from shoal.search.trials import Trials
from shoal.targets.metrics import Metric

LOSS = Metric(
    "loss",
    "loss",
    lambda values, _: values,
    lambda sums: sums[:, 0] / sums[:, 1],
    extremes=None,
    higher_is_better=False,
)
SPACE = SearchSpace({"x": Setting(Real(0, 1), 0.8), "size": Setting(Real(1, 1000, log=True), 1.0)})
KNOWN = np.arange(50)
SPLIT = Split(tuple(Fold(KNOWN[k != KNOWN % 5], KNOWN[k == KNOWN % 5]) for k in range(5)), KNOWN, np.arange(50, 60))


@dataclass
class Toy:
    """An epoch takes a second, 60 are enough, and the best x is 0.3. It is its own clock."""

    signal: float = 1.0
    noise: float = 0.0
    breaks: object = lambda settings: False
    time: float = 0.0
    jobs: list = field(default_factory=list)

    def now(self):
        return self.time

    def advance(self, job):
        self.jobs.append(job)
        if self.breaks(job.settings):
            raise MemoryError("too big")
        assert job.done.epochs == (json.loads(job.checkpoint) if job.checkpoint else 0)
        seconds = max(0.0, min(job.goal - job.done.epochs, job.pause_after))
        self.time += seconds
        done = job.done.epochs + seconds
        statistics = self.statistics([(job.settings, done)], job.fold.validation) if len(job.fold.validation) else None
        return Outcome(json.dumps(done).encode(), Work(done, done), done >= job.goal - 1e-9, statistics, 0.0)

    def statistics(self, members, samples):
        errors = [
            self.noise * np.random.default_rng(int((s["x"] + s["size"]) * 1e9)).standard_normal(60) for s, _ in members
        ]
        loss = np.mean([self.signal * (s["x"] - 0.3) ** 2 + 1 / (1 + done) for s, done in members])
        return np.column_stack([loss + np.mean(errors, axis=0)[samples] ** 2, np.ones(len(samples))])

    def assess(self, members, fold):
        return self.statistics(
            [(member.settings, json.loads(member.checkpoint)) for member in members], fold.validation
        )

    def size(self, settings):
        return Size(round(100 * settings["size"]), settings["size"])

    def enough_epochs(self, settings, train):
        return 60


def search(folder, toy, budget, swarm="pso", published=False, max_params=None, ledger_class=Ledger):
    folder.mkdir(exist_ok=True)
    ledger = ledger_class(folder / "study.db", maximize=False)
    try:
        trials = Trials(ledger, Checkpoints(folder / "checkpoints"), LOSS)
        context = Context(trials, toy, SPLIT, budget, toy, 0, lambda _: 1.0, lambda _: None)
        finisher = Finisher(context, np.arange(60), published, max_params)
        if not finisher.has_chosen:
            Coordinator(context, Proposer(SPACE, toy, swarm, 0, published, max_params), InProcess(toy)).search()
        verdict = finisher.finish(InProcess(toy))
        ledger.load()
        return verdict, ledger.trials
    finally:
        ledger.close()


def story(trials):
    return [(trial.params, trial.state, trial.intermediate_values) for trial in trials]


def final_seconds(toy):
    return sum(min(job.pause_after, job.goal - job.done.seconds) for job in toy.jobs if job.cool_from is not None)


@pytest.mark.parametrize(("seconds", "least", "most"), [(40, 0.65, 0.9), (1500, 0.1, 0.3)])
def test_a_short_budget_goes_to_the_final_model_and_a_long_one_to_the_search(tmp_path, seconds, least, most):
    toy = Toy()
    search(tmp_path, toy, Budget(seconds))
    assert 0.9 * seconds < toy.time <= seconds
    assert least < final_seconds(toy) / seconds < most


@pytest.mark.parametrize(
    ("seconds", "epochs", "published", "searched"),
    [(200, 600, False, False), (200, 300, False, True), (400, 6000, False, True), (200, 600, True, True)],
)
def test_a_budget_too_brief_to_compare_networks_trains_the_default(
    tmp_path, monkeypatch, seconds, epochs, published, searched
):
    monkeypatch.setattr(Toy, "enough_epochs", lambda *_: epochs)
    verdict, trials = search(tmp_path, Toy(), Budget(seconds), published=published)
    assert (len(trials) > 1) == searched
    assert any("All the time went to the default" in note for note in verdict.notes) != searched


def test_a_run_that_was_too_brief_searches_when_it_is_given_more(tmp_path):
    toy = Toy()
    assert len(search(tmp_path, toy, Budget(20))[1]) == 1
    verdict, _ = search(tmp_path, toy, Budget(900))
    assert verdict.members[0].settings["x"] == pytest.approx(0.3, abs=0.15)
    assert not verdict.notes


@pytest.mark.parametrize("swarm", ["pso", "eoa", "afsa", "tpe", "random"])
def test_starts_from_the_default_and_prunes(tmp_path, swarm):
    toy = Toy()
    verdict, trials = search(tmp_path, toy, Budget(trials=25, epochs=9), swarm)
    assert trials[0].params == {"x": 0.8, "size": 1.0}
    assert len(trials) == 25
    assert sum(trial.state == TrialState.PRUNED for trial in trials) >= 8
    assert verdict.members[0].settings["x"] == pytest.approx(0.3, abs=0.1)
    assert len(list((tmp_path / "checkpoints").glob("*.pt"))) <= 5
    assert not any(set(SPLIT.test) & {*job.fold.train, *job.fold.validation} for job in toy.jobs)


@pytest.mark.parametrize("swarm", ["pso", "eoa", "afsa"])
def test_a_swarm_finds_better_than_random_draws_in_five_dimensions(tmp_path, monkeypatch, swarm):
    class Bowl(Toy):
        def statistics(self, members, samples):
            loss = np.mean([sum((settings[name] - 0.3) ** 2 for name in "abcde") for settings, _ in members])
            return np.tile([loss, 1.0], (len(samples), 1))

    wide = {name: Setting(Real(0, 1), 0.6) for name in "abcde"} | {"size": Setting(Real(1, 1), 1.0)}
    monkeypatch.setitem(globals(), "SPACE", SearchSpace(wide))
    found, drawn = (search(tmp_path / name, Bowl(), Budget(trials=40, epochs=1), name)[0] for name in (swarm, "random"))
    assert found.validation < drawn.validation / 2


def test_of_two_curves_that_cross_the_one_that_ends_better_wins(tmp_path, monkeypatch):
    class Crossing(Toy):
        """A larger network starts slower and ends lower; the curves cross at 10 epochs."""

        def statistics(self, members, samples):
            loss = np.mean([(1 + 5.5 * (s["size"] > 1)) / (1 + done) + 0.5 * (s["size"] == 1) for s, done in members])
            return np.tile([loss, 1.0], (len(samples), 1))

    monkeypatch.setitem(globals(), "SPACE", replace(SPACE, rivals=[{"size": 2.0}]))
    short, long = (search(tmp_path / str(epochs), Crossing(), Budget(trials=2, epochs=epochs)) for epochs in (3, 27))
    first_rungs = [trial.intermediate_values[min(trial.intermediate_values)] for trial in long[1]]
    assert first_rungs[0] < first_rungs[1]
    assert (short[0].numbers, long[0].numbers) == ([0], [1])


def test_the_published_method_prunes_nothing_and_keeps_one_network(tmp_path):
    verdict, trials = search(tmp_path, Toy(noise=1.0), Budget(trials=12, epochs=9), published=True)
    assert {trial.state for trial in trials} == {TrialState.COMPLETE}
    assert verdict.numbers == [min(trials, key=lambda trial: trial.value).number]


def test_a_gain_within_the_noise_does_not_unseat_the_default(tmp_path):
    class Lucky(Toy):
        def statistics(self, members, samples):
            swing = (members[0][0]["x"] != 0.8) * (np.resize([1.0, -1.0], len(samples)) - 0.05)
            return np.column_stack([5 + swing, np.ones(len(samples))])

    verdict, trials = search(tmp_path, Lucky(), Budget(trials=5, epochs=3))
    assert min(trial.value for trial in trials) < trials[0].value
    assert verdict.numbers == [0]


@pytest.mark.parametrize(("seconds", "unseated"), [(60, False), (1000, True)])
def test_a_glimpse_needs_stronger_evidence_to_unseat_the_default(tmp_path, seconds, unseated):
    class Slight(Toy):
        def statistics(self, members, samples):
            swing = (members[0][0]["x"] != 0.8) * (np.resize([1.0, -1.0], len(samples)) - 0.6)
            return np.column_stack([5 + swing, np.ones(len(samples))])

    verdict, trials = search(tmp_path, Slight(), Budget(seconds))
    assert min(trial.value for trial in trials if trial.state == TrialState.COMPLETE) < trials[0].value
    assert (verdict.numbers != [0]) == unseated


def test_ensembles_only_where_validation_gains_and_the_size_allows(tmp_path):
    budget = Budget(trials=12, epochs=1)
    assert len(search(tmp_path / "a", Toy(), budget)[0].members) == 1
    assert len(search(tmp_path / "b", Toy(signal=0, noise=1), budget)[0].members) > 1
    verdict, trials = search(tmp_path / "c", Toy(signal=0, noise=1), budget, max_params=150)
    assert len(verdict.members) == 1
    assert max(trial.params["size"] for trial in trials) <= 1.505


@pytest.mark.parametrize(
    ("is_share", "seconds", "alone"), [(True, 3000, False), (False, 3000, True), (True, 100, True)]
)
def test_a_tie_in_accuracy_is_enough_for_an_ensemble_if_time_is_to_spare(
    tmp_path, monkeypatch, is_share, seconds, alone
):
    monkeypatch.setitem(globals(), "LOSS", replace(LOSS, is_share=is_share))
    monkeypatch.setattr(Toy, "statistics", lambda self, members, samples: np.ones((len(samples), 2)))
    verdict, _ = search(tmp_path, Toy(), Budget(seconds, trials=6))
    assert (len(verdict.members) == 1) == alone


def test_a_candidate_too_slow_for_the_time_is_not_started(tmp_path):
    _, trials = search(tmp_path, Toy(), Budget(400), swarm="random")
    assert len(trials) > 3
    assert max(trial.params["size"] for trial in trials) <= 400 / 2 / 60


@pytest.mark.parametrize(("seconds", "folds"), [(300, 1), (3000, 3)])
def test_cross_validates_where_that_is_cheap(tmp_path, seconds, folds):
    toy = Toy()
    search(tmp_path, toy, Budget(seconds, trials=4))
    assert len({tuple(job.fold.validation) for job in toy.jobs} - {()}) == folds


def test_a_trial_that_fails_is_recorded_with_its_cause(tmp_path):
    verdict, trials = search(tmp_path, Toy(breaks=lambda settings: settings["x"] > 0.75), Budget(trials=10, epochs=3))
    assert (trials[0].state, trials[0].user_attrs["cause"]) == (TrialState.FAIL, "MemoryError: too big")
    assert len(trials) == 10
    assert verdict.members[0].settings["x"] <= 0.75


def test_gives_up_with_the_cause_when_every_trial_fails(tmp_path):
    with pytest.raises(ShoalError, match="MemoryError: too big"):
        search(tmp_path, Toy(breaks=lambda settings: True), Budget(600))


@pytest.mark.parametrize("swarm", ["pso", "tpe"])
def test_ten_trials_and_ten_more_are_twenty(tmp_path, swarm):
    search(tmp_path / "parts", Toy(), Budget(trials=10, epochs=9), swarm)
    parts, whole = (search(tmp_path / name, Toy(), Budget(trials=20, epochs=9), swarm) for name in ("parts", "whole"))
    assert story(parts[1]) == story(whole[1])
    assert parts[0] == whole[0]


def test_more_time_lengthens_the_trials_and_goes_on_from_the_finalists(tmp_path):
    toy = Toy()
    first, before = search(tmp_path, toy, Budget(40))
    second, after = search(tmp_path, toy, Budget(600))
    assert story(after[: len(before)]) == story(before)
    assert "continues" in after[len(before)].user_attrs
    assert second.validation < first.validation
    assert 540 < toy.time <= 600


def test_a_little_more_time_trains_the_same_model_further(tmp_path):
    toy = Toy()
    first, before = search(tmp_path, toy, Budget(100))
    second, after = search(tmp_path, toy, Budget(110))
    assert len(after) == len(before)
    assert json.loads(second.members[0].checkpoint) > json.loads(first.members[0].checkpoint) + 5


def test_dying_before_any_write_changes_nothing(tmp_path):
    budget = Budget(inf, trials=7, epochs=3)
    whole = search(tmp_path / "whole", Toy(), budget)
    for lives in itertools.count():

        class Mortal(Ledger):
            left = 1 + lives % 2  # writes that this life makes

            def __getattribute__(self, name):
                if name in ("enter", "note", "note_trial", "report", "end"):
                    self.left -= 1
                    if self.left < 0:
                        raise SystemExit
                return super().__getattribute__(name)

        try:
            parts = search(tmp_path / "parts", Toy(), budget, ledger_class=Mortal)
            break
        except SystemExit:
            assert lives < 200
    assert lives > 20
    assert story(parts[1]) == story(whole[1])
    assert parts[0] == whole[0]
