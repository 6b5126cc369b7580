"""The plan: which recipes a budget affords, and how long and on how many folds their trials run."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from math import ceil, inf
from typing import Any

from shoal.search.contract import Unit

SLICE = 30.0  # seconds of training between checkpoints: the most that a kill can cost
REFIT = 1.6  # the cost of solving on all samples, against solving one fold
FIRST_FOLDS = 0.5  # of the time, that cross-validating the solved recipes' defaults may take
TELLING = 0.2  # of a full training, before which a network says little of how it will end
SEVERAL = 4  # more trials of each trained recipe that the time must hold, for racing them and for each fold
TRAINING = 0.8  # of a brief trial's time; the rest goes to building and saving it
MEMBERS = 5  # so that an ensemble predicts in at most five times its dearest member's time


@dataclass(frozen=True)
class Budget:
    deadline: float = inf  # on the run's clock
    trials: int | None = None
    epochs: int | None = None

    @property
    def timed(self) -> bool:
        return self.deadline < inf


@dataclass(frozen=True)
class Cost:
    """Of a recipe's defaults, solved or fully trained on one fold. A counted run has no seconds."""

    solved: bool
    epochs: float
    seconds: float = 0.0
    validation_seconds: float = 0.0
    is_quick: bool = False  # so that it does not take the place of the first recipe that is not


@dataclass(frozen=True)
class Terms:
    """What each trial of a recipe gets. Trials compare only under the same terms, which `generation` numbers."""

    folds: int
    length: float | None  # in the plan's unit; None if it is solved
    races: bool  # so that a trial which starts badly is paused
    generation: int = 0


@dataclass(frozen=True)
class Plan:
    budget: Budget
    unit: Unit
    recipes: Mapping[str, Terms]
    cooling: float  # a member's final training, against the length of its trial
    final_seconds: float = 0.0  # at least
    members: int = MEMBERS
    guided: bool = True  # a surrogate picks among the swarm's moves, and a move may inherit the leader's checkpoint

    @classmethod
    def read(cls, saved: Mapping[str, Any]) -> Plan:
        recipes = {name: Terms(**terms) for name, terms in saved["recipes"].items()}
        return cls(**{**saved, "budget": Budget(**saved["budget"]), "recipes": recipes})

    def described(self) -> dict[str, Any]:
        """For plan.json, which has the budget as it was given."""
        return {name: value for name, value in asdict(self).items() if name != "budget"}

    def after(self, earlier: Plan) -> Plan:
        """For a run whose budget has changed. Terms change only where they grow by half."""

        def terms(new: Terms, old: Terms) -> Terms:
            is_other = new.length is not None and self.unit != earlier.unit
            if is_other or new.folds * (new.length or 1) >= 1.5 * old.folds * (old.length or 1):
                return replace(new, generation=old.generation + 1)
            return old

        known = earlier.recipes
        return replace(self, recipes={n: terms(t, known[n]) if n in known else t for n, t in self.recipes.items()})


def make_plan(
    budget: Budget, seconds: float, costs: Mapping[str, Cost], folds: int, workers: int, published_trials: int = 0
) -> Plan:
    """`seconds` are left, trained recipes get them in the order of `costs`, and the data has use for `folds`.

    The published method needs `published_trials` of a recipe for its swarm to move.
    """
    if not budget.timed:
        recipes = {
            name: Terms(folds, None, True) if cost.solved else Terms(1, ceil(cost.epochs), True)
            for name, cost in costs.items()
        }
        plan = Plan(budget, "epochs", recipes, cooling=0.5)
    elif published_trials:
        each = seconds / 2 * workers / published_trials / len(costs)
        recipes = {name: _brief(cost, each) for name, cost in costs.items()}
        has_training = not all(cost.solved for cost in costs.values())
        plan = Plan(budget, "seconds", recipes, cooling=1.0, final_seconds=seconds / 2 if has_training else 0.0)
    else:
        plan = Plan(budget, "seconds", _afforded(seconds, costs, folds, workers), cooling=1.0)
    if not published_trials:
        return plan
    unraced = {name: replace(terms, folds=1, races=False) for name, terms in plan.recipes.items()}
    return replace(plan, recipes=unraced, members=1, guided=False)


def _brief(cost: Cost, seconds: float) -> Terms:
    length = min(cost.seconds, max(TRAINING * seconds - cost.validation_seconds, seconds / 4))
    return Terms(1, None if cost.solved else length, False)


def _afforded(seconds: float, costs: Mapping[str, Cost], folds: int, workers: int) -> dict[str, Terms]:
    """A trial is half of a training. Its other half is the final one, on all samples."""
    recipes = {}
    solved = sorted((name for name in costs if costs[name].solved), key=lambda name: costs[name].seconds)
    spare = FIRST_FOLDS * seconds * workers
    for place, name in enumerate(solved):
        each = costs[name].seconds + costs[name].validation_seconds
        more = int(min(folds - 1, max(spare, 0) / (len(solved) - place) / each))
        recipes[name] = Terms(1 + more, None, True)
        spare, seconds = spare - more * each, seconds - more * each / workers - REFIT * costs[name].seconds
    lengths = {}
    least = TELLING if solved else -inf  # of a full training, that the time must hold
    for name in (name for name in costs if not costs[name].solved):
        full = costs[name].seconds
        if seconds >= least * full:
            lengths[name] = max(min(full, seconds) / 2, 1e-3)
            seconds -= lengths[name] * (1 + 1 / workers)
        least = TELLING if costs[name].is_quick else 1.0
    for name, length in lengths.items():
        rounds = int(seconds * workers / (SEVERAL * sum(lengths.values())))
        recipes[name] = Terms(max(1, min(folds, rounds)) if length < SLICE else 1, length, rounds > 0)
    return {name: recipes[name] for name in costs if name in recipes}
