"""`minimize`: one call around the swarms."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from math import inf
from typing import Any, NoReturn

from shoal.errors import ShoalError
from shoal.swarm.base import Swarm, swarm_named
from shoal.swarm.hybrid import Hybrid
from shoal.swarm.objective import Callback, Function, LimitReached, Limits, MapLike, Objective
from shoal.swarm.result import Result
from shoal.swarm.space import Bounds, Space

DEFAULT_EVALUATIONS = 10_000


def minimize(
    f: Function,
    bounds: Bounds,
    *,
    swarm: str | None = None,
    population: int | None = None,
    max_evals: int | None = None,
    max_time: float | None = None,
    target: float | None = None,
    seed: int | None = None,
    x0: Any = None,
    maximize: bool = False,
    constraints: Function | Sequence[Function] = (),
    vectorized: bool = False,
    workers: int | MapLike = 1,
    callback: Callback | None = None,
    progress: bool = False,
    options: Mapping[str, Any] | None = None,
) -> Result:
    """Find the least value of `f` within `bounds`.

    >>> result = minimize(lambda x: (x[0] - 1) ** 2 + x[1] ** 2, [(-5, 5), (-5, 5)], seed=0)
    >>> round(float(result.x[0]), 4), result.nfev
    (1.0, 10000)

    Args:
        f: Takes an array; a list if some dimensions are not real; a dict if `bounds` is one.
        bounds: `(low, high)` pairs or `Real`, `Integer` and `Categorical` dimensions, in a list or a dict.
        swarm: "pso", "eoa" or "afsa" for that algorithm alone. The default is a stronger hybrid.
        population: The swarm's size.
        max_evals: Every call of `f` counts. 10,000 unless this or `max_time` is given.
        max_time: Seconds.
        target: Stop at a value this good.
        seed: Makes the search repeatable, unless `max_time` is given.
        x0: A starting point, which is evaluated first.
        maximize: Find the greatest value instead.
        constraints: Functions of the same argument as `f`, each at most 0 where it is allowed.
        vectorized: `f` and the constraints take an (n, d) array and return n values.
        workers: A number of processes, or a function like `map` that evaluates a batch.
        callback: Gets the `Result` so far after each batch, and stops the search by returning True.
        progress: Show a progress bar.
        options: Constants of the named swarm, such as `{"inertia": 0.6}`.
    """
    space = Space(bounds)
    limits = _limits(max_evals, max_time, target)
    start = None if x0 is None else space.encode(x0)
    if options and swarm is None:
        raise ShoalError("options sets the constants of a named swarm. Give swarm='pso', 'eoa' or 'afsa' too.")
    if vectorized and workers != 1:
        raise ShoalError("Give either vectorized=True or workers, not both.")
    with ExitStack() as stack:
        objective = Objective(
            f,
            space,
            limits,
            sign=-1.0 if maximize else 1.0,
            constraints=[constraints] if callable(constraints) else list(constraints),
            vectorized=vectorized,
            workers=workers if callable(workers) else _processes(workers, stack),
            callbacks=([_progress_bar(limits, stack)] if progress else []) + ([callback] if callback else []),
        )
        try:
            if swarm is None:
                Hybrid(objective, population, seed).run(start)
            chosen = swarm_named(swarm)(len(space.levels), population=population, seed=seed, **(options or {}))
            if start is not None:
                chosen.start_at(start)
            _drive(chosen, objective)
        except LimitReached as reason:
            return objective.result(str(reason))


def _drive(swarm: Swarm, objective: Objective) -> NoReturn:
    while True:
        swarm.horizon = objective.horizon
        proposal = swarm.ask()
        swarm.tell(proposal, objective(proposal.points))


def _limits(max_evals: int | None, max_time: float | None, target: float | None) -> Limits:
    if max_evals is not None and not 1 <= max_evals < inf:
        raise ShoalError(f"max_evals must be at least 1, not {max_evals}.")
    if max_time is not None and not 0 < max_time < inf:
        raise ShoalError(f"max_time must be a positive number of seconds, not {max_time}.")
    evaluations = int(max_evals) if max_evals else (inf if max_time else DEFAULT_EVALUATIONS)
    return Limits(evaluations, max_time or inf, target)


def _processes(count: int, stack: ExitStack) -> MapLike | None:
    if count == 1:
        return None
    if count < 1 and count != -1:
        raise ShoalError(f"workers must be a count of processes, -1 for all cores, or a map; not {count}.")
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(None if count == -1 else count)
    stack.callback(pool.shutdown, kill_workers=True)
    mapper: MapLike = pool.map
    return mapper


def _progress_bar(limits: Limits, stack: ExitStack) -> Callback:
    from rich.console import Console
    from rich.progress import Progress

    bar = stack.enter_context(Progress(console=Console(stderr=True)))
    task = bar.add_task("searching", total=1.0)

    def show(result: Result) -> None:
        share = max(result.nfev / limits.evaluations, (bar.tasks[0].elapsed or 0.0) / limits.seconds)
        bar.update(task, completed=share, description=f"best {result.fun:.6g} in {result.nfev} evaluations")

    return show
