import itertools
import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from optuna.trial import TrialState
from toy import LINE, NET, SPLIT, Toy, recipe, search

from shoal import Real, ShoalError
from shoal.search.plan import Budget
from shoal.search.proposer import POPULATION, PUBLISHED_MOVES
from shoal.search.recipes import Setting
from shoal.search.study import Study, read_trials
from shoal.swarm import swarm_named

INHERITING = replace(NET, schedule=["x"])


def epochs_of(member):
    return json.loads(member.checkpoint)


@pytest.mark.parametrize("seconds", [40, 200, 1500])
@pytest.mark.parametrize("recipes", [[NET], [NET, LINE]], ids=["alone", "beside a solved one"])
def test_the_budget_is_used_and_kept(tmp_path, seconds, recipes):
    toy = Toy()
    search(tmp_path, toy, Budget(seconds), recipes)
    assert 0.9 * seconds < toy.time <= seconds
    assert not any(set(SPLIT.test) & {*fold.train, *fold.validation} for job in toy.jobs for fold in job.folds)


def test_a_budget_under_one_training_goes_wholly_to_the_default_and_says_so(tmp_path):
    found = search(tmp_path, Toy(epochs=600), Budget(200), [NET, recipe("other")])
    assert (len(found.trials), epochs_of(found.members[0])) == (1, pytest.approx(198, abs=2))
    assert "the net network had 33% of a full training" in found.summary["outlook"]


def test_a_solved_recipe_goes_first_and_stands_alone_where_a_fifth_of_a_training_does_not_fit(tmp_path):
    toy = Toy(epochs=600)
    found = search(tmp_path, toy, Budget(60), [NET, LINE])
    assert toy.jobs[0].settings["family"] == "line"
    assert list(found.plan.recipes) == ["line"]
    assert {member.settings["family"] for member in found.members} == {"line"}
    assert "none for net" in found.summary["outlook"]


def test_small_data_is_cross_validated_and_the_model_has_seen_every_sample(tmp_path):
    toy = Toy()
    found = search(tmp_path, toy, Budget(trials=4), [LINE])
    assert len(np.load(tmp_path / f"checkpoints/{found.trials[0].predictions}.npy")) == 50
    assert list(toy.jobs[-1].folds[0].train) == list(range(50))


@pytest.mark.parametrize(("seconds", "folds"), [(30, 1), (300, 5)])
def test_a_network_is_cross_validated_where_that_is_cheap(tmp_path, seconds, folds):
    found = search(tmp_path, Toy(epochs=10), Budget(seconds))
    assert {trial.folds for trial in found.trials if trial.state == "complete"} == {folds}


@pytest.mark.parametrize("swarm", ["pso", "eoa", "afsa", "tpe", "random"])
def test_starts_from_the_default_and_stops_what_falls_behind(tmp_path, swarm):
    found = search(tmp_path, Toy(), Budget(trials=25, epochs=9), [replace(LINE, variants=[{"x": 0.9}])], swarm)
    assert [trial.settings["x"] for trial in found.trials[:2]] == [0.8, 0.9]
    assert [trial.folds for trial in found.trials[:2]] == [5, 5]
    assert (len(found.trials), sum(trial.folds == 1 for trial in found.trials) >= 4) == (25, True)
    assert found.members[0].settings["x"] == pytest.approx(0.3, abs=0.1)
    assert len(list(tmp_path.glob("checkpoints/*.pt"))) <= 7
    assert len(list(tmp_path.glob("checkpoints/*.npy"))) == 25


def test_the_study_holds_each_trials_settings_state_and_score(tmp_path):
    found = search(tmp_path, Toy(), Budget(trials=12, epochs=9), [LINE])
    states = {"running": TrialState.RUNNING, "complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}
    for trial, kept in zip(found.trials, read_trials(tmp_path / "study.db"), strict=True):
        assert (kept.params["x"], kept.state) == (trial.settings["x"], states[trial.state])
        assert kept.intermediate_values[1] == trial.early_score
        assert kept.value == (None if trial.state == "running" else trial.score)


def test_a_paused_trial_goes_on_from_its_checkpoint_once_others_do_worse(tmp_path):
    class Worsening(Toy):
        def errors(self, settings, epochs):
            return np.full(60, len({job.seed for job in self.jobs if job.seed <= self.jobs[-1].seed}) + 1 / epochs)

    toy = Worsening()
    found = search(tmp_path, toy, Budget(trials=14, epochs=9), [NET])
    fresh = [trial for trial in found.trials if trial.lineage == trial.number]
    own = [place for place, job in enumerate(toy.jobs) if job.seed == fresh[1].seed and job.cool_from is None]
    assert (fresh[1].state, [toy.jobs[place].done.epochs for place in own]) == ("complete", [0, 3])
    assert own[1] > own[0] + 1
    assert fresh[-1].saved.epochs == 3


@pytest.mark.parametrize("swarm", ["pso", "eoa", "afsa"])
def test_a_swarm_finds_better_than_random_draws_in_five_dimensions(tmp_path, swarm):
    class Bowl(Toy):
        def errors(self, settings, epochs):
            return np.full(60, sum((settings[name] - 0.3) ** 2 for name in "abcde"))

    settings = {name: Setting(Real(0, 1), 0.6) for name in "abcde"} | {"size": Setting.only(1.0)}
    bowl = [replace(LINE, settings=settings)]
    found, drawn = (search(tmp_path / name, Bowl(), Budget(trials=40), bowl, name) for name in (swarm, "random"))
    assert found.summary["validation"] < drawn.summary["validation"] / 2


def test_of_two_recipes_whose_curves_cross_the_one_that_ends_better_wins(tmp_path):
    class Crossing(Toy):
        def errors(self, settings, epochs):
            return np.full(60, 6.5 / (1 + epochs) if settings["family"] == "slow" else 0.5 + 1 / (1 + epochs))

    recipes = [NET, recipe("slow")]
    short, long = (search(tmp_path / str(n), Crossing(), Budget(trials=2, epochs=n), recipes) for n in (3, 27))
    assert long.trials[0].early_loss < long.trials[1].early_loss
    assert [[member.settings["family"] for member in one.members] for one in (short, long)] == [["net"], ["slow"]]


def test_moves_inherit_the_leaders_training_and_change_only_its_schedule(tmp_path):
    found = search(tmp_path, Toy(), Budget(trials=8, epochs=9), [INHERITING])
    heirs = [trial for trial in found.trials if trial.inherited.name]
    assert len(heirs) >= 3
    for heir in heirs:
        assert heir.settings["size"] == found.trials[heir.lineage].settings["size"]
        assert heir.saved.epochs == heir.inherited.epochs + 9
    assert len({heir.settings["x"] for heir in heirs}) > 1


def test_time_goes_to_the_recipe_that_pays(tmp_path):
    class OneIsPoor(Toy):
        def errors(self, settings, epochs):
            return super().errors(settings, epochs) + 5 * (settings["family"] == "poor")

    found = search(tmp_path, OneIsPoor(), Budget(trials=30), [recipe("poor", solved=True), LINE])
    counts = Counter(trial.recipe for trial in found.trials)
    assert counts["line"] > 3 * counts["poor"] > 0


def test_the_published_method_pauses_nothing_and_keeps_its_best_network(tmp_path):
    found = search(tmp_path, Toy(noise=1.0), Budget(trials=12, epochs=9), [INHERITING], published=True)
    assert {(trial.state, trial.saved.epochs) for trial in found.trials} == {("complete", 9)}
    assert [member.settings for member in found.members] == [min(found.trials, key=lambda one: one.loss).settings]


@pytest.mark.parametrize("swarm", ["pso", "eoa", "afsa"])
def test_the_published_swarm_gets_the_trials_to_move(tmp_path, swarm):
    found = search(tmp_path, Toy(epochs=6000), Budget(300), swarm=swarm, published=True)
    replayed, moves = swarm_named(swarm)(2, population=POPULATION, seed=0), -1
    for trial in found.trials:
        asked = replayed.ask(1)
        replayed.tell(asked, [trial.loss])
        moves += asked.tickets[0] == 0  # the first member's own place
    assert moves >= PUBLISHED_MOVES


def test_members_are_added_where_they_err_elsewhere_and_the_size_allows(tmp_path):
    budget = Budget(trials=12)
    assert len(search(tmp_path / "a", Toy(), budget, [LINE]).members) == 1
    many = search(tmp_path / "b", Toy(signal=0, noise=3), budget, [LINE])
    assert 1 < len(many.members) <= 5
    assert sum(member.weight for member in many.members) == pytest.approx(1)
    assert many.summary["validation"] < 0.8 * many.summary["recipes"][0]["validation"]
    capped = search(tmp_path / "c", Toy(signal=0, noise=3), budget, [LINE], max_params=150)
    assert len(capped.members) == 1
    assert max(trial.settings["size"] for trial in capped.trials) <= 1.505


@pytest.mark.parametrize(("one", "dearest"), [(NET, 3), (LINE, 60)])
def test_a_candidate_too_slow_for_the_time_is_not_started(tmp_path, one, dearest):
    found = search(tmp_path, Toy(), Budget(400), [one], "random")
    assert len(found.trials) > 3
    assert max(trial.settings["size"] for trial in found.trials) <= dearest


def test_a_trial_that_fails_is_recorded_with_its_cause(tmp_path):
    found = search(tmp_path, Toy(breaks=lambda settings: settings["x"] > 0.75), Budget(trials=10, epochs=3))
    first = read_trials(tmp_path / "study.db")[0]
    assert (first.state, first.user_attrs["cause"], len(found.trials)) == (TrialState.FAIL, "MemoryError: too big", 10)
    assert found.members[0].settings["x"] <= 0.75


def test_a_default_that_diverges_late_is_replaced_while_there_is_time(tmp_path):
    toy = Toy(epochs=600)
    toy.breaks = lambda settings: settings["x"] == 0.8 and toy.time > 60
    found = search(tmp_path, toy, Budget(200))
    assert ([trial.state for trial in found.trials], toy.time <= 200) == (["failed", "complete"], True)
    assert epochs_of(found.members[0]) > 130


@pytest.mark.parametrize("budget", [Budget(600), Budget(trials=20, epochs=3)], ids=["timed", "counted"])
def test_a_recipe_that_always_fails_is_given_up_and_so_is_a_search_of_such(tmp_path, budget):
    toy = Toy(breaks=lambda settings: settings["family"] == "net")
    assert sum(trial.recipe == "net" for trial in search(tmp_path / "a", toy, budget, [NET, LINE]).trials) <= 5
    with pytest.raises(ShoalError, match=r"5 trials in a row failed:\n  MemoryError: too big"):
        search(tmp_path / "b", replace(toy, time=0.0), budget, [NET])


@pytest.mark.parametrize("swarm", ["pso", "tpe"])
def test_ten_trials_and_ten_more_are_twenty(tmp_path, swarm):
    def story(name, trials):
        return search(tmp_path / name, Toy(noise=0.3), Budget(trials=trials, epochs=9), [INHERITING, LINE], swarm).story

    story("parts", 1), story("parts", 10)
    assert story("parts", 20) == story("whole", 20)


def test_more_time_lengthens_the_trials_and_goes_on_from_the_leader(tmp_path):
    toy = Toy()
    first, second = (search(tmp_path, toy, Budget(seconds)) for seconds in (20, 600))
    assert second.trials[:1] == first.trials
    assert (second.trials[1].inherited, second.trials[1].generation) == (first.trials[0].saved, 1)
    assert second.summary["validation"] < first.summary["validation"]
    assert 540 < toy.time <= 600


def test_more_time_gives_a_solved_recipe_more_folds(tmp_path):
    toy = Toy()
    first, second = (search(tmp_path, toy, Budget(seconds), [LINE]) for seconds in (4, 60))
    assert [one.trials[one.summary["winners"][0]["trial"]].folds for one in (first, second)] == [1, 5]


def test_a_little_more_time_trains_the_same_model_further(tmp_path):
    toy = Toy()
    first, second = (search(tmp_path, toy, Budget(seconds)) for seconds in (100, 110))
    assert second.trials == first.trials
    assert epochs_of(second.members[0]) > epochs_of(first.members[0]) + 5


def test_a_little_more_time_after_an_interrupted_extension_keeps_the_members(tmp_path):
    def interrupt(settings):
        if toy.time > 200:
            raise KeyboardInterrupt

    toy = Toy()
    first = search(tmp_path, toy, Budget(100))
    toy.breaks = interrupt
    with pytest.raises(KeyboardInterrupt):
        search(tmp_path, toy, Budget(2000))
    toy.breaks = lambda _: False
    second = search(tmp_path, toy, Budget(toy.time + 10))
    assert second.summary["winners"] == first.summary["winners"]
    assert epochs_of(second.members[0]) > epochs_of(first.members[0]) + 5


def test_dying_before_any_write_changes_nothing(tmp_path, monkeypatch):
    def story(name):
        return search(tmp_path / name, Toy(noise=0.3), Budget(trials=8, epochs=3), [INHERITING, LINE]).story

    def mortal(write):
        def dying(*arguments):
            if not writes:
                raise SystemExit
            writes.pop()
            write(*arguments)

        return dying

    whole = story("whole")
    for name in ("add", "save", "note"):
        monkeypatch.setattr(Study, name, mortal(getattr(Study, name)))
    for lives in itertools.count():
        writes = [None] * (1 + lives % 2)
        try:
            assert story("parts") == whole
            break
        except SystemExit:
            assert lives < 200
    assert lives > 12
