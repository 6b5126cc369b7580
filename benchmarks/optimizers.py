"""`shoal.minimize` beside other libraries: quality on BBOB, speed on Rastrigin, and ablations.

    pip install ".[bench]" && pip install --no-deps mealpy
    python benchmarks/optimizers.py quality|ablation|speed

Quality is the share of 51 targets, from 1e2 down to 1e-8 above the optimum, that a run reaches within
1,000 evaluations a dimension. Shoal's constants were chosen on instances 1 to 10; these are others.
"""

import argparse
import contextlib
import multiprocessing
import tempfile
import time
from functools import partial

import ioh
import numpy as np
from harness import in_parallel, record

import shoal

TARGETS = np.logspace(2, -8, 51)


class Spent(Exception):
    """Holds every library to the same number of evaluations."""


def run_shoal(f, dimensions, budget, seed, population=None, **arguments):
    bounds = [(-5, 5)] * dimensions
    shoal.minimize(f, bounds, max_evals=budget, seed=seed, population=population, vectorized=True, **arguments)


def run_pyswarms(f, dimensions, budget, seed, population=50):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # it writes a log file
        from pyswarms.single import GlobalBestPSO

        np.random.seed(seed)  # noqa: NPY002
        box = (np.full(dimensions, -5.0), np.full(dimensions, 5.0))
        swarm = GlobalBestPSO(population, dimensions, {"c1": 1.496, "c2": 1.496, "w": 0.7298}, bounds=box)
        swarm.optimize(f, budget // population, verbose=False)


def run_sko_pso(f, dimensions, budget, seed, population=50):
    multiprocessing.set_start_method(None, force=True)  # importing sko sets it
    from sko.PSO import PSO
    from sko.tools import set_run_mode

    def batch(points):
        return f(points)

    set_run_mode(batch, "vectorization")
    np.random.seed(seed)  # noqa: NPY002
    PSO(batch, dimensions, population, budget // population, [-5] * dimensions, [5] * dimensions).run()


def run_sko_afsa(f, dimensions, budget, seed, population=50):
    multiprocessing.set_start_method(None, force=True)
    from sko.AFSA import AFSA

    np.random.seed(seed)  # noqa: NPY002
    AFSA(f, dimensions, size_pop=population, max_iter=budget).run()


def run_mealpy(family, name, f, dimensions, budget, seed, population=50):
    import mealpy

    box = mealpy.FloatVar(lb=[-5.0] * dimensions, ub=[5.0] * dimensions)
    optimizer = getattr(getattr(mealpy, family), name)(epoch=budget // population, pop_size=population)
    optimizer.solve({"obj_func": f, "bounds": box, "minmax": "min", "log_to": None}, seed=seed)


def run_scipy(f, dimensions, budget, seed):
    from scipy.optimize import differential_evolution

    differential_evolution(f, [(-5, 5)] * dimensions, maxiter=budget, tol=0, rng=seed)


def run_pycma(f, dimensions, budget, seed):
    import cma

    rng = np.random.default_rng(seed)
    options = {"bounds": [-5, 5], "seed": seed + 1, "verbose": -9, "maxfevals": budget}
    cma.fmin2(None, lambda: rng.uniform(-4, 4, dimensions), 2, options, restarts=9,
              parallel_objective=lambda points: list(f(np.array(points))))  # fmt: skip


TOOLS = {
    "shoal default": run_shoal,
    "shoal pso": partial(run_shoal, swarm="pso"),
    "shoal eoa": partial(run_shoal, swarm="eoa"),
    "shoal afsa": partial(run_shoal, swarm="afsa"),
    "pyswarms": run_pyswarms,
    "scikit-opt pso": run_sko_pso,
    "scikit-opt afsa": run_sko_afsa,
    "mealpy pso": partial(run_mealpy, "PSO", "OriginalPSO"),
    "mealpy l-shade": partial(run_mealpy, "SHADE", "L_SHADE"),
    "scipy differential evolution": run_scipy,
    "pycma ipop": run_pycma,
}
ABLATIONS = {
    "eoa": TOOLS["shoal eoa"],
    "eoa, antennae at random": partial(run_shoal, swarm="eoa", options={"direction": "random"}),
    "eoa without antennae": partial(run_shoal, swarm="eoa", options={"antennae": False}),
    "afsa": TOOLS["shoal afsa"],
    "afsa without competition and survival": partial(run_shoal, swarm="afsa", options={"survival": False}),
}


def targets_reached(tool, function, instance, dimensions):
    problem = ioh.get_problem(function, instance, dimensions)
    budget = 1000 * dimensions

    def f(points):
        room = budget - problem.state.evaluations
        values = problem(points if np.ndim(points) == 1 else points[:room])
        if problem.state.evaluations >= budget:
            raise Spent
        return np.asarray(values) if np.ndim(points) == 2 else values

    with contextlib.suppress(Spent):
        tool(f, dimensions, budget, 100 * instance + function)
    return np.mean(problem.state.current_best.y - problem.optimum.y <= TARGETS)


def quality(tools, dimensions, instances):
    for name, tool in tools.items():
        jobs = [(tool, function, instance, dimensions) for instance in instances for function in range(1, 25)]
        by_instance = np.reshape(in_parallel(targets_reached, jobs), (len(instances), 24)).mean(axis=1)
        error = by_instance.std(ddof=1) / np.sqrt(len(instances))
        record("bbob", tool=name, dimensions=dimensions, share=by_instance.mean().round(3), error=error.round(3))


def speed(budget=50_000, repeats=9):
    """Thousand evaluations a second: the median of runs that take turns, after one to warm up."""
    count = 0

    def rastrigin(points):
        nonlocal count
        count += len(points) if points.ndim == 2 else 1
        if count > budget:
            raise Spent
        return 300 + (points**2 - 10 * np.cos(2 * np.pi * points)).sum(axis=-1)

    rates = {name: [] for name in TOOLS if name.startswith(("shoal", "pyswarms", "scikit-opt"))}
    for seed in range(repeats + 1):
        for name, measured in rates.items():
            time.sleep(0.2)  # or BLAS threads left spinning by the last tool slow this one
            count, started = 0, time.perf_counter()
            with contextlib.suppress(Spent):
                TOOLS[name](rastrigin, 30, budget, seed, population=50)
            measured.append(count / (time.perf_counter() - started) / 1000)
    for name, measured in rates.items():
        record("optimizer_speed", tool=name, thousand_a_second=round(np.median(measured[1:])))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["quality", "ablation", "speed"])
    part = parser.parse_args().part
    if part == "speed":
        speed()
    elif part == "ablation":
        quality(ABLATIONS, 10, range(11, 21))
    else:
        quality(TOOLS, 10, range(11, 16))
        quality(TOOLS, 2, range(11, 16))
        quality(TOOLS, 40, range(11, 13))
