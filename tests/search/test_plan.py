from dataclasses import asdict

from hypothesis import given
from hypothesis import strategies as st

from shoal.search.plan import Budget, Cost, Plan, make_plan

COSTS = {
    "line": Cost(True, 1, 0.1),
    "rbf": Cost(True, 1, 4.0),
    "net": Cost(False, 50, 100.0),
    "big": Cost(False, 50, 400.0),
}


def planned(seconds, workers=1):
    return make_plan(Budget(seconds), seconds, COSTS, 5, workers)


def test_a_larger_budget_affords_more_folds_more_recipes_and_longer_trials():
    def terms(seconds):
        return {name: (one.folds, one.length and round(one.length)) for name, one in planned(seconds).recipes.items()}

    assert terms(15) == {"line": (5, None), "rbf": (2, None)}
    assert terms(63) == {"line": (5, None), "rbf": (5, None), "net": (1, 20)}
    assert terms(600) == {"line": (5, None), "rbf": (5, None), "net": (1, 50), "big": (1, 200)}


@given(st.floats(10, 1e5), st.integers(1, 8))
def test_each_recipes_first_trial_and_its_final_training_fit_in_the_time(seconds, workers):
    plan = planned(seconds, workers)
    trained = [terms for terms in plan.recipes.values() if terms.length]
    folds = sum((terms.folds - 1) * COSTS[name].seconds for name, terms in plan.recipes.items() if not terms.length)
    assert folds / workers + sum(terms.length * (1 + terms.folds / workers) for terms in trained) <= seconds
    assert Plan.read(asdict(plan)) == plan


def test_a_counted_plan_depends_on_no_seconds():
    budget, unmeasured = Budget(trials=9), {name: Cost(cost.solved, cost.epochs) for name, cost in COSTS.items()}
    assert make_plan(budget, 1.0, COSTS, 5, 1) == make_plan(budget, float("inf"), unmeasured, 5, 4)


def test_a_quick_recipe_does_not_crowd_out_the_default():
    costs = {"quick": Cost(False, 50, 10.0, is_quick=True), "net": COSTS["net"], "big": COSTS["big"]}
    assert {name: terms.length for name, terms in make_plan(Budget(50), 50, costs, 5, 1).recipes.items()} == {
        "quick": 5,
        "net": 20,
    }
