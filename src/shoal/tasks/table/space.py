"""What the fish swarm searches for a table, and where it starts."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shoal.errors import unknown
from shoal.search.space import SearchSpace, Setting, Settings, pinned
from shoal.swarm.space import Categorical, Integer, Real

RBF, WAVELET, GRAPH = "rbf", "wavelet", "sbgc-lstm"
BASES = ["blended", "diamond", "exponential", "matern", "gaussian"]
ALL_CENTRES = 2000  # rows up to which every one is a centre by default
MANY_ROWS = 20_000
RBF_SETTINGS = frozenset({"family", "basis", "spread", "relevance", "smoothing", "solver", "units", "centres"})
# As published: one spread, no ridge, one network, and inputs that are only standardised.
PUBLISHED = {
    "transform": "standard",
    "basis": "gaussian",
    "relevance": 0.0,
    "smoothing": 0.0,
    "copies": 1,
    "noise": 0.0,
}


def search_space(
    rows: int, bases: Sequence[str], model: str | None, pins: Mapping[str, str], published: bool
) -> SearchSpace:
    if model not in (None, RBF, WAVELET, GRAPH):
        raise unknown("model for tables:", model, [RBF, WAVELET, GRAPH])
    many = rows > MANY_ROWS
    families = [model] if model else [WAVELET, RBF] if many else [RBF, WAVELET]
    exact = rows <= ALL_CENTRES
    rbf, wavelet, trained = _of(RBF), _of(WAVELET), _of(WAVELET, GRAPH)
    settings = {
        "family": Setting(Categorical([RBF, WAVELET, GRAPH] if "family" in pins else families), families[0]),
        "transform": Setting(Categorical(["unskewed", "standard"]), "unskewed"),
        "basis": Setting(Categorical(list(bases)), bases[0], rbf),
        "spread": Setting(Real(0.05 if published else 0.3, 8.0, log=True), 0.3 if published else 3.0, rbf, (1e-4, 1e4)),
        "relevance": Setting(Real(0.0, 1.3), 0.75, rbf, limits=(0.0, 3.0)),
        "smoothing": Setting(Real(0.2, 30.0, log=True), 1.0, rbf, limits=(0.0, 1e6)),
        "solver": Setting(Categorical(["exact", "grown"]), "exact", rbf),
        "units": Setting(Integer(8, 256, log=True), 64, lambda chosen: chosen.get("solver") == "grown", (1, 2000)),
        "centres": Setting(
            Categorical([ALL_CENTRES]) if exact and "centres" not in pins else Integer(128, 1024, log=True),
            usual_centres(rows),
            lambda chosen: chosen.get("solver") == "exact",
            limits=(1, 8000),
        ),
        "wavelet": Setting(Categorical(["morlet", "mexican-hat", "logistic"]), "morlet", wavelet),
        "depth": Setting(Integer(1, 3), 2, wavelet),
        "width": Setting(Integer(16, 256, log=True), 128 if many else 48, wavelet, limits=(1, 4096)),
        "copies": Setting(Integer(1, 8, log=True), 1 if many else 4, wavelet, limits=(1, 64)),
        "dilation": Setting(Real(0.5, 6.0, log=True), 2.0, wavelet, limits=(0.01, 100.0)),
        "graph_width": Setting(Integer(16, 64, log=True), 16, _of(GRAPH), limits=(8, 512)),
        "noise": Setting(Real(0.0, 0.3), 0.0 if many else 0.05, trained, limits=(0.0, 10.0)),
        "batch_size": Setting(Integer(64, 1024, log=True), 512 if many else 128, trained, limits=(2, 65536)),
        "learning_rate": Setting(Real(1e-3, 3e-2, log=True), 5e-3 if many else 1e-2, trained, limits=(1e-7, 1e9)),
        "weight_decay": Setting(
            Real(*((1e-3, 1.0) if many else (0.03, 6.0)), log=True), 0.01 if many else 1.0, trained, limits=(0.0, 100.0)
        ),
    }
    for name, value in PUBLISHED.items() if published else ():
        if name not in pins:
            settings[name] = Setting(Categorical([value]), value, settings[name].applies)
    rivals: list[Settings] = [
        {"family": families[-1]},
        {"family": RBF, "basis": "matern", "spread": 1.0, "relevance": 1.0},
        {"family": RBF, "basis": "gaussian", "spread": 1.0, "relevance": 1.0, "transform": "standard"},
    ]
    smaller: list[Settings] = [
        {"solver": "grown", "units": n, "width": 2 * n, "copies": 1, "depth": 1} for n in (64, 8)
    ]
    return SearchSpace(pinned(settings, pins), rivals, smaller)


def usual_centres(rows: int) -> int:
    return ALL_CENTRES if rows <= ALL_CENTRES else 1024


def architecture_of(settings: Settings) -> dict[str, Any]:
    """The arguments that build a network. They are saved, so a model does not depend on the search space."""
    if settings["family"] == GRAPH:
        return {"family": GRAPH, "width": round(settings["graph_width"] / 8) * 8}
    names = ("basis",) if settings["family"] == RBF else ("width", "depth", "wavelet", "copies")
    return {name: settings[name] for name in ("family", *names)}


def _of(*families: str) -> Callable[[Settings], bool]:
    return lambda chosen: chosen["family"] in families
