"""The recipes of each route: what the swarm tunes in them, and where it starts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from shoal.data.skeleton.body import Body
from shoal.data.video.signer import HANDS, SIGNER
from shoal.search.recipes import Recipe, Setting, Settings, pinned, tuning
from shoal.swarm.space import Categorical, Integer, Real
from shoal.tasks.sequence.recipes import (
    BILSTM,
    BILSTM_ONLY,
    BILSTM_SCHEDULE,
    RIDGE,
    bilstm_architecture,
    bilstm_settings,
    ridge_architecture,
    ridge_recipe,
)
from shoal.tasks.skeleton import recipes as skeleton
from shoal.tasks.skeleton.recipes import SWITCH

STREAMS = ["joints+hands+directions", "joints+hands+directions+motion", "joints+hands+motion", "joints+directions"]
# The published head. PSO still tunes its frames, dropout and training settings.
PUBLISHED = {
    "width": 256,
    "depth": 2,
    "pooling": "last",
    "embed": False,
    "centring": 0.0,
    "window": 1.0,
    "mixup": 0.0,
    "smoothing": 0.0,
}
_GRAPH = ("head", "rules", "spread", "focus")


def feature_recipes(extracted: int, pins: Mapping[str, str], published: bool) -> list[Recipe]:
    frames = Setting(Integer(4, max(8, extracted), log=True), max(4, extracted), limits=(2, 512))
    centring = Setting(Real(0.0, 1.0), 0.7)
    settings = {
        "family": Setting.only(BILSTM),
        "frames": frames,
        "centring": centring,
        **bilstm_settings(input_dropout=0.6),
    }
    bilstm = Recipe(
        BILSTM, tuning(settings, ("centring", *BILSTM_SCHEDULE)), smaller=[{"width": 32}], schedule=BILSTM_SCHEDULE
    )
    if published:
        return pinned([replace(bilstm, settings=tuning(settings, set(settings) - set(PUBLISHED), **PUBLISHED))], pins)
    peaks = replace(bilstm.with_defaults({"centring": 0.9, "pooling": "max"}), name=f"{BILSTM} on peaks")
    return pinned([bilstm, ridge_recipe(replace(frames, tuned=False), {"centring": centring}), peaks], pins)


def landmark_recipes(pins: Mapping[str, str], whole: bool = False) -> list[Recipe]:
    """A `whole` body's speed tells much, and it is not mirrored, which would swap the affected side."""
    borrowed, shared = skeleton.settings_for(SIGNER), bilstm_settings(input_dropout=0.3)
    frames = Setting(Integer(8, 48 if whole else 24, log=True), 32 if whole else 12, limits=(2, 512))
    reading = {"streams": Setting(Categorical(STREAMS), STREAMS[whole]), "either_hand": Setting(SWITCH, not whole)}
    common = {
        **reading,
        "frames": frames,
        **{name: setting for name, setting in shared.items() if name not in BILSTM_ONLY},
        "turn": Setting(Real(0.0, 40.0), 15.0, limits=(0.0, 180.0)),
        **{name: borrowed[name] for name in ("tilt", "stretch", "noise")},
    }

    def trained(family: str, own: Mapping[str, Setting]) -> Recipe:
        settings = tuning({"family": Setting.only(family), **common, **own}, ("streams", *BILSTM_SCHEDULE))
        return Recipe(family, settings, smaller=[{"width": 32, "graph_width": 32}], schedule=BILSTM_SCHEDULE)

    bilstm = trained(BILSTM, {name: shared[name] for name in BILSTM_ONLY})
    motion = replace(bilstm.with_defaults({"either_hand": False, "streams": STREAMS[1]}), name=f"{BILSTM} on motion")
    graph = trained(skeleton.GRAPH, {"graph_width": borrowed["width"], **{name: borrowed[name] for name in _GRAPH}})
    return pinned([bilstm, ridge_recipe(frames, tuning(reading, ["streams"])), motion, graph], pins)


def frame_architecture(settings: Settings, features: int) -> dict[str, Any]:
    """The arguments that build a network. They are saved, so a model does not depend on the recipes."""
    reading = {"features": features, "centring": settings["centring"]}
    if settings["family"] == RIDGE:
        return reading | ridge_architecture(settings)
    return reading | bilstm_architecture(settings)


def sign_architecture(settings: Settings, body: Body) -> dict[str, Any]:
    if settings["family"] == RIDGE:
        architecture = ridge_architecture(settings)
    elif settings["family"] == BILSTM:
        architecture = {"family": BILSTM} | bilstm_architecture(settings)
    else:
        graph = {name: setting.default for name, setting in skeleton.settings_for(SIGNER).items() if name != "rules"}
        architecture = skeleton.architecture_of(graph | settings | {"width": settings["graph_width"]}, body)
    twins = body.mirrored if settings["either_hand"] else []
    return architecture | {"streams": settings["streams"].split("+"), "across": [], "hands": HANDS, "twins": twins}
