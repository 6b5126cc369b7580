"""The recipes for skeletons: what the swarm tunes in each, and where it starts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from shoal.data.skeleton.body import Body
from shoal.errors import ShoalError
from shoal.search.recipes import Recipe, Setting, Settings, pinned, tuning
from shoal.swarm.space import Categorical, Integer, Real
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
STREAMS = [
    "joints+bones+motion",
    "joints+bones+motion+distances",
    "joints+bones+motion+parts",
    "bones+motion",
    "joints+motion",
    "joints+parts",
    "joints",
]
POOLING = ["1-2-2", "2-2-2", "2-2-1", "2-1-1", "1-1-1"]
SWITCH = Categorical([False, True])
SCHEDULE = ("learning_rate", "weight_decay", "dropout", "turn", "mixup")
TUNED = ("window", "frames", *SCHEDULE)
# Networks that see other streams through other windows err elsewhere, so they ensemble well.
VIEWS: dict[str, Settings] = {
    "on distances": {"streams": STREAMS[1], "frames": 12, "width": 32, "turn": 60.0, "tilt": 20.0},
    "on brief motion": {"streams": "joints+motion", "window": 0.55, "frames": 12, "width": 64},
}
# The paper's network and training. EOA still tunes its width, frames, dropout, rules, loss weights and rate.
PUBLISHED = {
    "streams": "joints+parts",
    "pooling": "2-2-2",
    "head": "fuzzy",
    "attention": True,
    "residual": False,
    "learn_graph": False,
    "joint_codes": False,
    "face_forward": False,
    "window": 1.0,
    "turn": 0.0,
    "tilt": 0.0,
    "stretch": 0.0,
    "noise": 0.0,
    "mixup": 0.0,
    "smoothing": 0.0,
}


def settings_for(body: Body) -> dict[str, Setting]:
    can_face = body.dimensions == 3 and bool(body.across)
    return {
        "streams": Setting(Categorical(STREAMS), STREAMS[0]),
        "frames": Setting(Integer(12, 64, log=True), 16, limits=(2, 512)),
        "window": Setting(Real(0.3, 1.0), 0.75, limits=(0.02, 1.0)),
        "width": Setting(Integer(32, 256, log=True), 48, limits=(8, 1024)),
        "pooling": Setting(Categorical(POOLING), "2-2-1"),
        "head": Setting(Categorical(["linear", "fuzzy"]), "linear"),
        "rules": Setting(Integer(2, 16, log=True), 6, lambda chosen: chosen.get("head") == "fuzzy", limits=(1, 64)),
        "attention": Setting(SWITCH, True),
        "residual": Setting(SWITCH, True),
        "learn_graph": Setting(SWITCH, True),
        "joint_codes": Setting(SWITCH, True),
        "face_forward": Setting(SWITCH if can_face else Categorical([False]), can_face),
        "spread": Setting(Real(1e-3, 0.1, log=True), 0.01, limits=(0.0, 10.0)),
        "focus": Setting(Real(1e-4, 0.01, log=True), 0.001, limits=(0.0, 10.0)),
        "dropout": Setting(Real(0.0, 0.5), 0.2, limits=(0.0, 0.9)),
        "smoothing": Setting(Real(0.0, 0.2), 0.1, limits=(0.0, 0.9)),
        "turn": Setting(Real(0.0, 90.0), 30.0, lambda _: body.dimensions == 3, limits=(0.0, 180.0)),
        "tilt": Setting(Real(0.0, 30.0), 10.0, limits=(0.0, 180.0)),
        "stretch": Setting(Real(0.0, 0.3), 0.1, limits=(0.0, 1.0)),
        "noise": Setting(Real(0.0, 0.03), 0.01, limits=(0.0, 1.0)),
        "mixup": Setting(Real(0.0, 1.0), 0.2, limits=(0.0, 10.0)),
        "mirror": Setting(SWITCH, False),
        "batch_size": Setting(Integer(16, 64, log=True), 32, limits=(2, 1024)),
        "learning_rate": Setting(Real(5e-4, 2e-2, log=True), 5e-3, limits=(1e-7, 1e9)),
        "weight_decay": Setting(Real(1e-3, 0.5, log=True), 0.05, limits=(0.0, 10.0)),
    }


def skeleton_recipes(body: Body, model: str | None, pins: Mapping[str, str], published: bool) -> list[Recipe]:
    settings = {"family": Setting.only(GRAPH), **settings_for(body)}
    smaller: list[Settings] = [{"width": 32}]
    graph = Recipe(GRAPH, tuning(settings, TUNED), smaller=smaller, schedule=SCHEDULE)
    if published:  # mirroring swaps the affected side, so it happens only on request
        recipes = [replace(graph, settings=tuning(settings, set(settings) - {*PUBLISHED, "mirror"}, **PUBLISHED))]
    else:
        reading = tuning({name: settings[name] for name in ("streams", "face_forward")}, (), streams=STREAMS[1])
        ridge = ridge_recipe(replace(settings["frames"], default=24), reading)
        others = [replace(graph.with_defaults(changes), name=f"{GRAPH} {name}") for name, changes in VIEWS.items()]
        recipes = [graph, ridge, _bilstm(settings), *others]
    recipes = pinned(of_family(recipes, model, "skeletons"), pins)
    mirrors = (recipe.settings["mirror"] for recipe in recipes if not recipe.solved)
    if any(mirror.free or mirror.default for mirror in mirrors) and body.mirrored == list(range(len(body.joints))):
        raise ShoalError("--set mirror needs to know left from right: a known layout, or joints named like left_knee.")
    return recipes


def _bilstm(graph: Mapping[str, Setting]) -> Recipe:
    """It reads the same streams as one vector, and takes a step in a sixth of the time."""
    borrowed = ("streams", "frames", "face_forward", "turn", "tilt", "stretch", "noise", "mirror")
    settings = {"family": Setting.only(BILSTM), **bilstm_settings(0.2), **{name: graph[name] for name in borrowed}}
    held = {"window": 0.75, "width": 96, "learning_rate": 3e-3, "turn": 60.0, "tilt": 20.0}
    settings = tuning(settings, ("streams", "window", *BILSTM_SCHEDULE), **held)
    return Recipe(BILSTM, settings, smaller=[{"width": 48}], schedule=BILSTM_SCHEDULE, is_quick=True)


def architecture_of(settings: Settings, body: Body) -> dict[str, Any]:
    """The arguments that build a network. They are saved, so a model does not depend on the recipes."""
    reading = {"across": body.across if settings["face_forward"] else [], "streams": settings["streams"].split("+")}
    if settings["family"] == RIDGE:
        return reading | ridge_architecture(settings)
    if settings["family"] == BILSTM:
        return reading | {"family": BILSTM} | bilstm_architecture(settings)
    kept = ("frames", "window", "dropout", "attention", "residual", "learn_graph", "joint_codes")
    return {
        **{name: settings[name] for name in kept},
        **reading,
        "width": round(settings["width"] / 8) * 8,
        "pooling": [int(stride) for stride in settings["pooling"].split("-")],
        "rules": settings.get("rules", 0),
    }
