"""The recipes for a table: what the fish swarm tunes in each, and where it starts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from shoal.errors import unknown
from shoal.search.recipes import Recipe, Setting, Settings, pinned, tuning
from shoal.swarm.space import Categorical, Integer, Real

RBF, TREES, LINEAR, QUADRATIC, WAVELET, GRAPH = "rbf", "trees", "linear", "quadratic", "wavelet", "sbgc-lstm"
DEGREES = {LINEAR: 1, QUADRATIC: 2}
BASES = ["blended", "diamond", "exponential", "matern", "gaussian"]
ALL_CENTRES = 8000  # rows up to which every one is a centre, if time allows
MANY_ROWS = 20_000
MOST_TREES = 12_000  # over all rounds and outputs
TRANSFORM = Setting(Categorical(["unskewed", "standard"]), "unskewed")
SMOOTHING = Setting(Real(0.1, 10.0, log=True), 1.0, limits=(0.0, 1e6))
SCHEDULE = ("noise", "learning_rate", "weight_decay")
# As published: one spread, no ridge, one network, and inputs that are only standardised.
PUBLISHED = {
    "transform": "standard",
    "basis": "gaussian",
    "relevance": 0.0,
    "smoothing": 0.0,
    "copies": 1,
    "noise": 0.0,
    "embedding": 0,
}


def table_recipes(rows: int, outputs: int, model: str | None, pins: Mapping[str, str], published: bool) -> list[Recipe]:
    rbf, trees, wavelet = _rbf(rows, published), _trees(rows, outputs), _wavelet(rows > MANY_ROWS)
    recipes = [rbf, trees, *map(_polynomial, DEGREES), wavelet]
    if rows > MANY_ROWS:
        recipes = [trees, wavelet, *map(_polynomial, DEGREES), rbf]
    known = {recipe.name: recipe for recipe in [*recipes, _graph(rows > MANY_ROWS)]}
    if model not in (None, *known):
        raise unknown("model for tables:", model, known)
    if model or "family" in pins:
        recipes = [known[model]] if model else list(known.values())
    elif published:
        recipes = [rbf, wavelet]
    return pinned([_as_published(recipe) for recipe in recipes] if published else recipes, pins)


def architecture_of(settings: Settings) -> dict[str, Any]:
    """The arguments that build a network. They are saved, so a model does not depend on the recipes."""
    family = settings["family"]
    if family == GRAPH:
        return {"family": GRAPH, "width": round(settings["graph_width"] / 8) * 8}
    if family == TREES:
        return {"family": TREES, "depth": settings["tree_depth"]}
    names = {RBF: ["basis"], WAVELET: ["width", "depth", "wavelet", "copies", "embedding"]}.get(family, [])
    return {name: settings[name] for name in ("family", *names)}


def _rbf(rows: int, published: bool) -> Recipe:
    most = ALL_CENTRES if rows <= ALL_CENTRES and not published else 2000
    settings = {
        "family": Setting.only(RBF),
        "transform": TRANSFORM,
        "basis": Setting(Categorical(BASES), BASES[0]),
        "spread": Setting(
            Real(0.05 if published else 0.3, 8.0, log=True), 0.3 if published else 3.0, limits=(1e-4, 1e4)
        ),
        "relevance": Setting(Real(0.0, 1.3), 0.75, limits=(0.0, 3.0)),
        "smoothing": SMOOTHING,
        "solver": Setting(Categorical(["exact", "grown"]), "exact", tuned=published),
        "units": Setting(
            Integer(8, 256, log=True), 64, lambda chosen: chosen["solver"] == "grown", (1, 2000), published
        ),
        "centres": Setting(
            Integer(128, ALL_CENTRES, log=True),
            most,
            lambda chosen: chosen["solver"] == "exact",
            (1, ALL_CENTRES),
            False,
        ),
    }
    variants: list[Settings] = [
        {"basis": "matern", "spread": 1.0, "relevance": 1.0},
        {"basis": "gaussian", "spread": 1.0, "relevance": 1.0, "transform": "standard"},
    ]
    smaller: list[Settings] = [{"centres": 1024}, {"centres": 256}, *({"solver": "grown", "units": n} for n in (64, 8))]
    return Recipe(RBF, settings, True, variants, smaller)


def _trees(rows: int, outputs: int) -> Recipe:
    """More rows bear larger trees, and need larger steps to finish in time."""
    many = rows > MANY_ROWS
    settings = {
        "family": Setting.only(TREES),
        "leaves": Setting(Integer(4, 256, log=True), 96 if many else 40, limits=(2, 4096)),
        "leaf_rows": Setting(Integer(1, 100, log=True), 40 if many else 2, limits=(1, 100_000)),
        "column_share": Setting(Real(0.15, 1.0), 0.4, limits=(0.01, 1.0)),
        "row_share": Setting(Real(0.5, 1.0), 0.8, limits=(0.05, 1.0)),
        "leaf_decay": Setting(Real(0.01, 30.0, log=True), 2.0, limits=(0.0, 1e6)),
        "random_splits": Setting(Categorical([False, True]), False),
        "shrinkage": Setting(Real(0.015, 0.2, log=True), 0.1 if many else 0.05, limits=(1e-4, 1.0)),
        "tree_depth": Setting(Integer(2, 12), 10 if many else 7, limits=(1, 24), tuned=False),
        "rounds": Setting(Integer(1, 100_000), max(10, min(3000, MOST_TREES // outputs)), tuned=False),
    }
    variants: list[Settings] = [{"random_splits": True, "column_share": 0.9, "shrinkage": 0.08}, {"leaves": 6}]
    smaller: list[Settings] = [
        {"leaves": n, "rounds": r, "shrinkage": s} for n, r, s in [(16, 500, 0.1), (8, 100, 0.2)]
    ]
    return Recipe(TREES, settings, True, variants, smaller)


def _polynomial(family: str) -> Recipe:
    settings = tuning(
        {"family": Setting.only(family), "transform": TRANSFORM, "smoothing": SMOOTHING}, (), transform="standard"
    )
    return Recipe(family, settings, True, [{"transform": "unskewed"}])


def _wavelet(many: bool) -> Recipe:
    settings = {
        "family": Setting.only(WAVELET),
        "embedding": Setting(Categorical([0, 4, 8, 16]), 8),
        "wavelet": Setting(Categorical(["morlet", "mexican-hat", "logistic"]), "morlet"),
        "depth": Setting(Integer(1, 3), 2),
        "width": Setting(Integer(16, 256, log=True), 128 if many else 48, limits=(1, 4096)),
        "copies": Setting(Integer(1, 8, log=True), 1 if many else 4, limits=(1, 64)),
        "dilation": Setting(Real(0.5, 6.0, log=True), 2.0, limits=(0.01, 100.0)),
        **_training(many),
    }
    plain = {"embedding": 0, "noise": 0.25, "weight_decay": 4.0}  # for noisy targets
    tuned = ("embedding", "width", "dilation", *SCHEDULE)
    smaller: list[Settings] = [{"width": n, "copies": 1, "depth": 1, "embedding": 0} for n in (128, 16)]
    return Recipe(WAVELET, tuning(settings, tuned), False, [plain], smaller, SCHEDULE)


def _graph(many: bool) -> Recipe:
    width = Setting(Integer(16, 64, log=True), 16, limits=(8, 512))
    settings = {"family": Setting.only(GRAPH), "graph_width": width, **_training(many)}
    return Recipe(GRAPH, tuning(settings, ("graph_width", *SCHEDULE)), schedule=SCHEDULE)


def _training(many: bool) -> dict[str, Setting]:
    decay = Real(1e-3, 1.0, log=True) if many else Real(0.03, 6.0, log=True)
    return {
        "transform": TRANSFORM,
        "noise": Setting(Real(0.0, 0.3), 0.0 if many else 0.05, limits=(0.0, 10.0)),
        "batch_size": Setting(Integer(64, 1024, log=True), 512 if many else 128, limits=(2, 65536)),
        "learning_rate": Setting(Real(1e-3, 3e-2, log=True), 5e-3 if many else 1e-2, limits=(1e-7, 1e9)),
        "weight_decay": Setting(decay, 0.01 if many else 1.0, limits=(0.0, 100.0)),
    }


def _as_published(recipe: Recipe) -> Recipe:
    """The swarm tunes all that the paper leaves open."""
    open_to_tuning = set(recipe.settings) - {*PUBLISHED, "centres", "rounds"}
    return replace(recipe, settings=tuning(recipe.settings, open_to_tuning, **PUBLISHED))
