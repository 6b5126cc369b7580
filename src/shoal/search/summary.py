"""What a search did, for metrics.json. Scores that stand side by side are on the same validation samples."""

from operator import attrgetter
from typing import Any

from shoal.errors import listing
from shoal.search.context import Context
from shoal.search.selection import blended
from shoal.search.store import Finalist
from shoal.search.trials import Selection, Trial, candidates

WORTHWHILE = 0.01  # the share of the loss that the second half of a search must have gained, for more to be promising


def summary_of(context: Context) -> dict[str, Any]:
    assert context.store.final is not None
    trials, members = context.trials, sorted(context.store.final.members, key=lambda member: -member.weight)
    best = {trial.recipe: trial for trial in reversed(candidates(trials)) if trial.state == "complete"}
    default = next((trial for trial in trials if trial.recipe == next(iter(context.recipes))), None)
    compared = [*best.values(), *(trials[member.trial] for member in members)]
    if default and default.state == "complete" and default.generation == best[default.recipe].generation:
        compared.append(default)
    predictions = {trial.number: context.store.predictions(trial) for trial in compared}
    blend = blended(predictions, {member.trial: member.weight for member in members})

    def judged(trial: Trial | None) -> dict[str, float | None]:
        if trial is None or len(predictions.get(trial.number, ())) < len(blend):
            return {"validation": None, "loss": None}
        own = predictions[trial.number][: len(blend)]
        return {"validation": context.objective.score(own), "loss": context.objective.loss(own)}

    history = _history(context)
    return {
        "validation": context.objective.score(blend),
        "validation_loss": context.objective.loss(blend),
        "default_validation": judged(default)["validation"],
        "winners": [_winner(context, member) for member in members],
        "recipes": [
            {
                "name": name,
                "trials": sum(trial.recipe == name for trial in trials),
                "seconds": round(sum(trial.spent for trial in trials if trial.recipe == name), 2),
                **judged(best.get(name)),
            }
            for name in context.recipes
        ],
        "history": [[round(selection.seconds, 2), selection.score] for selection in history],
        "outlook": _outlook(context, history),
        "trials": len(trials),
        "failures": [trial.cause for trial in trials if trial.cause],
    }


def _winner(context: Context, member: Finalist) -> dict[str, Any]:
    trial = context.trials[member.trial]
    return {
        "trial": trial.number,
        "recipe": trial.recipe,
        "weight": member.weight,
        "settings": trial.final_settings,
        "parameters": context.trainer.size(trial.final_settings).parameters,
    }


def _history(context: Context) -> list[Selection]:
    """The ensembles that were scored on the same folds as the last."""
    selections = sorted((trial.selection for trial in context.trials if trial.selection), key=attrgetter("order"))
    return [selection for selection in selections if selection.folds == selections[-1].folds]


def _outlook(context: Context, history: list[Selection]) -> str:
    assert context.store.final is not None
    for member in context.store.final.members:
        trial = context.trials[member.trial]
        if not context.recipes[trial.recipe].solved:
            share = member.saved.epochs / context.trainer.enough_epochs(trial.settings, context.split.final)
            if share < 0.7:
                return f"More time is likely to help: the {trial.recipe} network had {share:.0%} of a full training."
    tried = {trial.recipe for trial in context.trials if trial.stage or trial.cause}
    if untried := [name for name in context.recipes if name not in tried]:
        return f"More time may help: there was none for {listing(untried)}."
    if len(history) == 1:
        return "More time may help: only one ensemble was scored."
    first, last = history[0], history[-1]
    halfway = [one for one in history if one.seconds <= (first.seconds + last.seconds) / 2][-1]
    if (gain := 1 - last.loss / halfway.loss if halfway.loss else 0.0) > WORTHWHILE:
        return f"More time may help: the second half of the search lowered the validation loss by {gain:.0%}."
    return "More time is unlikely to help much: the second half of the search gained under 1%. More data might."
