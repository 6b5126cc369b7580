import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest

from shoal import Categorical, Integer, Real, ShoalError, minimize

every_swarm = pytest.mark.parametrize("swarm", [None, "pso", "eoa", "afsa"])
BOX = [(-5, 5)] * 3


def sphere(x):
    return ((x - 1) ** 2).sum(axis=-1)


def recording(function):
    def f(x):
        f.calls.append(x.copy())
        return function(x)

    f.calls = []
    return f


@every_swarm
def test_every_point_of_2000_generations_is_finite_and_inside(swarm):
    f = recording(lambda x: x[:, 0] - x[:, 1])
    minimize(f, [(0.001, 0.5)] * 2, swarm=swarm, population=10, max_evals=20_000, vectorized=True, seed=0)
    points = np.vstack(f.calls)
    assert len(points) == 20_000
    assert ((points >= 0.001) & (points <= 0.5)).all()


@every_swarm
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_recovers_from_whole_generations_without_a_value(swarm, bad):
    f = recording(lambda x: bad if len(f.calls) <= 60 or 200 < len(f.calls) < 260 else sphere(x))
    assert 0 <= minimize(f, BOX, swarm=swarm, population=10, max_evals=3000, seed=0).fun < 1e-2


@every_swarm
def test_says_so_when_nothing_is_ever_valid(swarm):
    with pytest.raises(ShoalError, match="No valid result"):
        minimize(lambda x: np.nan, BOX, swarm=swarm, max_evals=2000)


@every_swarm
def test_integers_and_choices_arrive_as_given_and_all_are_reached(swarm):
    choices = ["relu", None, (3, 3)]
    f = recording(lambda p: abs(p["n"] - 2) + (p["kind"] is not None) + abs(np.log10(p["rate"]) + 3))
    bounds = {"n": Integer(1, 4), "kind": choices, "rate": Real(1e-6, 1, log=True)}
    result = minimize(f, bounds, swarm=swarm, max_evals=2000, seed=0)
    assert {call["kind"] for call in f.calls} == set(choices)
    assert {(call["n"], type(call["n"])) for call in f.calls} == {(n, int) for n in (1, 2, 3, 4)}
    assert result.x == {"n": 2, "kind": None, "rate": pytest.approx(1e-3, rel=0.05)}


def test_a_space_without_real_dimensions_is_searched():
    result = minimize(
        lambda x: sum((v - 7) ** 2 for v in x[:-1]) + len(x[-1]), [range(100)] * 5 + [Categorical(["ab", "c"])], seed=0
    )
    assert result.x == [7, 7, 7, 7, 7, "c"]


@every_swarm
@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("allowed", [1, 37])
def test_makes_exactly_the_evaluations_allowed(swarm, vectorized, allowed):
    f = recording(sphere)
    result = minimize(f, BOX, swarm=swarm, population=10, max_evals=allowed, vectorized=vectorized)
    assert len(np.vstack(f.calls)) == result.nfev == allowed


@every_swarm
@pytest.mark.parametrize("vectorized", [False, True])
def test_an_objective_may_change_its_argument(swarm, vectorized):
    def vandal(x):
        value = sphere(x)
        x[...] = 99
        return value

    result = minimize(vandal, BOX, swarm=swarm, max_evals=500, vectorized=vectorized, seed=0)
    assert sphere(result.x) == result.fun


def test_a_fresh_process_repeats_the_history_and_touches_nothing(tmp_path):
    script = """
import logging, random, sys
import numpy as np
states = lambda: (random.getstate(), np.random.get_state()[1].tolist(), logging.root.level, list(logging.root.handlers))
before = states()
import shoal
for swarm in (None, "pso", "eoa", "afsa"):
    print(shoal.minimize(lambda x: float(np.cos(x).sum()), [(-9, 9)] * 4, swarm=swarm, seed=7, max_evals=900).history)
assert states() == before
assert not {"torch", "optuna"} & set(sys.modules)
"""
    tmp_path.chmod(0o555)
    first, second = (subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) for _ in range(2))
    assert first == second
    assert not list(tmp_path.iterdir())


@every_swarm
def test_maximises_from_a_starting_point_and_stops_at_the_target(swarm):
    f = recording(lambda x: 10 - sphere(x))
    result = minimize(f, BOX, swarm=swarm, maximize=True, x0=[4, 4, 4], target=9.9, seed=0)
    np.testing.assert_allclose(f.calls[0], [4, 4, 4])
    assert result.fun >= 9.9 > max(10 - sphere(x) for x in f.calls[:-1])
    assert result.history[-1] == (len(f.calls), result.fun)


@pytest.mark.parametrize(
    ("swarm", "stepped", "best", "tolerance"),
    [(None, False, 5885.33, 1e-4), (None, True, 6059.714, 0.01), ("eoa", False, 5885.33, 0.15)],
)
def test_designs_the_pressure_vessel(swarm, stepped, best, tolerance):
    unit = 0.0625 if stepped else 1

    def cost(x):
        shell, head, radius, length = x[0] * unit, x[1] * unit, x[2], x[3]
        return (
            0.6224 * shell * radius * length + 1.7781 * head * radius**2 + shell**2 * (3.1661 * length + 19.84 * radius)
        )

    def limits(x):
        volume = np.pi * x[2] ** 2 * (x[3] + 4 / 3 * x[2])
        return [0.0193 * x[2] - x[0] * unit, 0.00954 * x[2] - x[1] * unit, 1_296_000 - volume]

    bounds = [Integer(1, 99) if stepped else (0.0625, 6.1875)] * 2 + [(10, 200)] * 2
    result = minimize(cost, bounds, swarm=swarm, constraints=limits, max_evals=20_000, seed=0)
    assert result.success
    assert max(limits(result.x)) <= 0
    assert best - 0.01 <= result.fun <= best * (1 + tolerance)


def test_admits_it_when_no_point_meets_the_constraints():
    result = minimize(sphere, BOX, constraints=[lambda x: 6 - x[0]], max_evals=600, seed=0)
    assert not result.success
    assert result.violation == pytest.approx(1, abs=1e-3)


def test_the_default_solves_a_rotated_badly_scaled_problem():
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((8, 8)))[0]
    result = minimize(
        lambda x: np.abs((x - 1) @ rotation) @ np.logspace(0, 3, 8),
        [(-5, 5)] * 8,
        seed=0,
        vectorized=True,
        max_evals=15_000,
    )
    assert result.fun < 1e-5


@every_swarm
def test_a_time_limit_ends_the_search_between_calls(swarm):
    result = minimize(lambda x: time.sleep(0.02) or sphere(x), BOX, swarm=swarm, population=50, max_time=0.1)
    assert 1 <= result.nfev <= 6


def test_a_callback_sees_progress_and_can_stop_it(capsys):
    seen = []
    result = minimize(
        sphere, BOX, swarm="pso", population=10, progress=True, callback=lambda r: seen.append(r.nfev) or r.nfev >= 30
    )
    assert (seen, result.nfev) == ([10, 20, 30], 30)
    assert "30 evaluations" in capsys.readouterr().err


@pytest.mark.parametrize("workers", [map, 2])
def test_workers_give_the_same_search(workers):
    arguments = {"f": lambda x: float(x @ x), "bounds": BOX, "swarm": "eoa", "seed": 0, "max_evals": 200}
    assert minimize(**arguments, workers=workers).history == minimize(**arguments).history


def test_plots_its_convergence():
    from matplotlib.figure import Figure

    result = minimize(sphere, BOX, swarm="pso", max_evals=300, seed=0)
    assert result.plot(Figure().subplots()).lines[0].get_xydata()[-1].tolist() == [300, result.fun]


@every_swarm
def test_memory_does_not_grow_with_evaluations(swarm):
    def peak(evaluations):
        tracemalloc.start()
        minimize(lambda x: np.ones(len(x)), BOX, swarm=swarm, population=20, max_evals=evaluations, vectorized=True)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(100)  # imports
    assert peak(60_000) < peak(3000) + 300_000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bounds": [(0, 1), (5, -5)]}, r"bounds\[1\].*reversed"),
        ({"bounds": [(0, np.inf)]}, "finite"),
        ({"bounds": [(np.nan, 1)]}, "finite"),
        ({"bounds": []}, "empty"),
        ({"bounds": {"x": [0, 1]}}, "tuple"),
        ({"f": lambda x: x}, "one real number"),
        ({"f": lambda x: None}, "one real number"),
        ({"f": lambda x: x.sum(), "vectorized": True, "swarm": "pso"}, "one real number"),
        ({"x0": [9, 0, 0]}, "outside"),
        ({"swarm": "psa"}, "Did you mean pso"),
        ({"max_evals": 0}, "at least 1"),
    ],
)
def test_bad_arguments_get_a_clear_error(arguments, message):
    with pytest.raises(ShoalError, match=message):
        minimize(**{"f": sphere, "bounds": BOX, **arguments})


@every_swarm
@pytest.mark.parametrize("error", [KeyError("mine"), StopIteration()])
def test_the_objectives_exception_reaches_the_caller_unchanged(swarm, error):
    def f(x):
        f.calls += 1
        if f.calls == 9:
            raise error
        return sphere(x)

    f.calls = 0
    with pytest.raises(type(error)) as caught:
        minimize(f, BOX, swarm=swarm)
    assert caught.value is error
