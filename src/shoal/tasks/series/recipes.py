"""The recipes for series, given how long they are."""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil
from typing import Any

from shoal.search.recipes import Recipe, Setting, Settings, pinned, tuning
from shoal.swarm.space import Integer, Real
from shoal.tasks.sequence.recipes import (
    BILSTM,
    BILSTM_SCHEDULE,
    RIDGE,
    bilstm_architecture,
    bilstm_settings,
    of_family,
    ridge_architecture,
    ridge_recipe,
)

GRAPH = "sbgc-lstm"
MOST_FRAMES = 1024
STEPS = 20  # of a recurrent network, about


def series_recipes(length: int, model: str | None, pins: Mapping[str, str]) -> list[Recipe]:
    """`length` is that of a long series among the usual ones, so that few lose detail."""
    usual = max(8, min(length, MOST_FRAMES))
    frames = Setting(Integer(4, max(8, usual), log=True), usual, limits=(4, 4096), tuned=False)
    ridge = ridge_recipe(frames, {"spectrum": Setting(Real(0.02, 0.98), 0.35, limits=(0.0, 1.0))})
    ridge = replace(ridge.with_defaults({"statistics": 0.1}), variants=[{"spectrum": 0.9}, {"spectrum": 0.02}])
    shared = {
        "frames": frames,
        "stretch": Setting(Real(0.0, 0.3), 0.1, limits=(0.0, 1.0)),
        "noise": Setting(Real(0.0, 0.3), 0.05, limits=(0.0, 2.0)),
        **bilstm_settings(input_dropout=0.2),
    }
    tuned, held = ("window", *BILSTM_SCHEDULE), {"window": 0.9, "learning_rate": 4e-3}
    bilstm = tuning({"family": Setting.only(BILSTM), **shared}, tuned, width=64, **held)
    own = {
        name: setting for name, setting in shared.items() if name not in ("depth", "pooling", "embed", "input_dropout")
    }
    graph = tuning({"family": Setting.only(GRAPH), **own}, tuned, width=48, dropout=0.2, **held)
    recipes = [
        ridge,
        Recipe(BILSTM, bilstm, smaller=[{"width": 48}], schedule=BILSTM_SCHEDULE, is_quick=True),
        Recipe(GRAPH, graph, schedule=BILSTM_SCHEDULE),
    ]
    return pinned(of_family(recipes, model, "series"), pins)


def architecture_of(settings: Settings) -> dict[str, Any]:
    """The arguments that build a network. They are saved, so a model does not depend on the recipes."""
    if settings["family"] == RIDGE:
        return ridge_architecture(settings)
    patch = ceil(settings["frames"] / STEPS)
    reading = {"family": settings["family"], "patch": patch, "frames": ceil(settings["frames"] / patch) * patch}
    if settings["family"] == BILSTM:
        return bilstm_architecture(settings) | reading
    graph = {"pooling": [1, 2, 2], "residual": True, "learn_graph": True, "joint_codes": True}
    return {name: settings[name] for name in ("window", "width", "dropout")} | graph | reading
