"""What the recipes of every sequence share: a BiLSTM's settings, and the recipe that is solved in closed form."""

from collections.abc import Mapping, Sequence
from typing import Any

from shoal.errors import unknown
from shoal.search.recipes import Recipe, Setting, Settings
from shoal.swarm.space import Categorical, Integer, Real

RIDGE, BILSTM = "ridge", "bilstm"
BILSTM_ONLY = ("width", "depth", "pooling", "embed", "input_dropout")
BILSTM_SCHEDULE = ("input_dropout", "dropout", "mixup", "learning_rate", "weight_decay")
MOST_SAMPLES = 6000  # that it is solved on


def ridge_recipe(frames: Setting, reading: Mapping[str, Setting]) -> Recipe:
    """`reading` are the kind's settings for what is derived from each frame."""
    settings = {
        "family": Setting.only(RIDGE),
        **reading,
        "frames": frames,
        "statistics": Setting(Real(0.05, 0.95), 0.3, limits=(0.0, 1.0)),
        "ridge": Setting(Real(0.1, 10.0, log=True), 1.0, limits=(1e-6, 1e6)),
        "kernels": Setting(Integer(16, 4000, log=True), 1000, limits=(16, 10_000), tuned=False),
        "samples": Setting(Integer(100, MOST_SAMPLES, log=True), MOST_SAMPLES, tuned=False),
    }
    smaller: list[Settings] = [
        {"kernels": kernels, "samples": samples} for kernels, samples in [(500, 2000), (100, 500)]
    ]
    return Recipe(RIDGE, settings, solved=True, smaller=smaller)


def of_family(recipes: Sequence[Recipe], model: str | None, data: str) -> list[Recipe]:
    if model not in (None, *(families := dict.fromkeys(recipe.defaults()["family"] for recipe in recipes))):
        raise unknown(f"model for {data}:", model, families)
    return [recipe for recipe in recipes if model in (None, recipe.defaults()["family"])]


def ridge_architecture(settings: Settings) -> dict[str, Any]:
    return {"window": 1.0, **{name: settings[name] for name in ("family", "frames", "kernels")}}


def bilstm_settings(input_dropout: float) -> dict[str, Setting]:
    return {
        "window": Setting(Real(0.6, 1.0), 0.85, limits=(0.02, 1.0)),
        "width": Setting(Integer(48, 256, log=True), 128, limits=(8, 1024)),
        "depth": Setting(Integer(1, 2), 1, limits=(1, 6)),
        "pooling": Setting(Categorical(["mean", "max", "last"]), "mean"),
        "embed": Setting(Categorical([False, True]), True),
        "input_dropout": Setting(Real(0.0, 0.8), input_dropout, limits=(0.0, 0.95)),
        "dropout": Setting(Real(0.0, 0.7), 0.4, limits=(0.0, 0.9)),
        "smoothing": Setting(Real(0.0, 0.3), 0.1, limits=(0.0, 0.9)),
        "mixup": Setting(Real(0.0, 1.5), 0.5, limits=(0.0, 10.0)),
        "batch_size": Setting(Integer(16, 64, log=True), 32, limits=(2, 1024)),
        "learning_rate": Setting(Real(3e-4, 1e-2, log=True), 2e-3, limits=(1e-7, 1e9)),
        "weight_decay": Setting(Real(1e-2, 1.0, log=True), 0.1, limits=(0.0, 10.0)),
    }


def bilstm_architecture(settings: Settings) -> dict[str, Any]:
    return {name: settings[name] for name in ("frames", "window", *BILSTM_ONLY, "dropout")} | {
        "width": round(settings["width"] / 8) * 8
    }
