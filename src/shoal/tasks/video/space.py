"""What the swarm searches on each route, and where it starts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from shoal.data.video.signer import HANDS, SIGNER
from shoal.search.space import SearchSpace, Setting, Settings, pinned
from shoal.swarm.space import Categorical, Integer, Real
from shoal.tasks.skeleton import space as skeleton
from shoal.tasks.skeleton.space import SWITCH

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
_BILSTM = ("width", "depth", "pooling", "embed", "input_dropout")


def feature_space(extracted: int, pins: Mapping[str, str], published: bool) -> SearchSpace:
    settings = {
        "frames": Setting(Integer(4, max(8, extracted), log=True), max(4, extracted), limits=(2, 512)),
        "centring": Setting(Real(0.0, 1.0), 0.7),
        **_shared(input_dropout=0.6),
    }
    fixed = {name: Setting(Categorical([v]), v) for name, v in PUBLISHED.items() if published and name not in pins}
    return SearchSpace(pinned(settings | fixed, pins), [{"centring": 0.9, "pooling": "max"}], [{"width": 32}])


def landmark_space(pins: Mapping[str, str]) -> SearchSpace:
    borrowed = skeleton.settings_for(SIGNER)
    settings = {
        "family": Setting(Categorical(["bilstm", "sbgc-lstm"]), "bilstm"),
        "streams": Setting(Categorical(STREAMS), STREAMS[0]),
        "frames": Setting(Integer(8, 24, log=True), 12, limits=(2, 512)),
        "either_hand": Setting(SWITCH, True),
        **_shared(input_dropout=0.3),
        "graph_width": borrowed["width"],
        **{name: borrowed[name] for name in _GRAPH},
        "turn": Setting(Real(0.0, 40.0), 15.0, limits=(0.0, 180.0)),
        **{name: borrowed[name] for name in ("tilt", "stretch", "noise")},
    }
    for name in _BILSTM:
        settings[name] = replace(settings[name], applies=lambda chosen: chosen["family"] == "bilstm")
    for name in ("graph_width", *_GRAPH):
        settings[name] = replace(settings[name], applies=settings[name].applies or _is_graph)
    rivals: list[Settings] = [{"either_hand": False}, {"family": "sbgc-lstm"}]
    return SearchSpace(pinned(settings, pins), rivals, [{"width": 32}])


def frame_architecture(settings: Settings, features: int) -> dict[str, Any]:
    """The arguments that build a network. They are saved, so a model does not depend on the search space."""
    return {
        "features": features,
        **{name: settings[name] for name in ("frames", "window", "centring")},
        **_head(settings),
    }


def sign_architecture(settings: Settings) -> dict[str, Any]:
    if _is_graph(settings):
        graph = {name: setting.default for name, setting in skeleton.settings_for(SIGNER).items() if name != "rules"}
        architecture = skeleton.architecture_of(graph | settings | {"width": settings["graph_width"]}, SIGNER)
    else:
        architecture = {name: settings[name] for name in ("family", "frames", "window")} | _head(settings)
    twins = SIGNER.mirrored if settings["either_hand"] else []
    return architecture | {"streams": settings["streams"].split("+"), "across": [], "hands": HANDS, "twins": twins}


def _shared(input_dropout: float) -> dict[str, Setting]:
    return {
        "window": Setting(Real(0.6, 1.0), 0.85, limits=(0.02, 1.0)),
        "width": Setting(Integer(48, 256, log=True), 128, limits=(8, 1024)),
        "depth": Setting(Integer(1, 2), 1, limits=(1, 6)),
        "pooling": Setting(Categorical(["mean", "max", "last"]), "mean"),
        "embed": Setting(SWITCH, True),
        "input_dropout": Setting(Real(0.0, 0.8), input_dropout, limits=(0.0, 0.95)),
        "dropout": Setting(Real(0.0, 0.7), 0.4, limits=(0.0, 0.9)),
        "smoothing": Setting(Real(0.0, 0.3), 0.1, limits=(0.0, 0.9)),
        "mixup": Setting(Real(0.0, 1.5), 0.5, limits=(0.0, 10.0)),
        "batch_size": Setting(Integer(16, 64, log=True), 32, limits=(2, 1024)),
        "learning_rate": Setting(Real(3e-4, 1e-2, log=True), 2e-3, limits=(1e-7, 1e9)),
        "weight_decay": Setting(Real(1e-2, 1.0, log=True), 0.1, limits=(0.0, 10.0)),
    }


def _head(settings: Settings) -> dict[str, Any]:
    return {name: settings[name] for name in (*_BILSTM, "dropout")} | {"width": round(settings["width"] / 8) * 8}


def _is_graph(settings: Settings) -> bool:
    return bool(settings["family"] == "sbgc-lstm")
