"""A task's recipes: their settings' ranges and defaults, and the user's pins."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from shoal.errors import ShoalError, listing, unknown
from shoal.swarm.space import Categorical, Dimension, Integer, Real, levels

Settings = dict[str, Any]


@dataclass(frozen=True)
class Setting:
    """`limits` is what the user may pin it to, where that is wider than the range that is searched."""

    dimension: Dimension
    default: Any
    applies: Callable[[Settings], bool] | None = None  # given the settings before it
    limits: tuple[float, float] | None = None
    tuned: bool = True

    @classmethod
    def only(cls, value: Any) -> Setting:
        """What makes a recipe what it is. Pinning it to another value leaves the recipe out."""
        return cls(Categorical([value]), value)

    @property
    def free(self) -> bool:
        if isinstance(self.dimension, Real):
            return self.tuned and self.dimension.low < self.dimension.high
        return self.tuned and levels(self.dimension) > 1

    def nearest(self, value: Any) -> Any:
        """The value if it is in range; otherwise the closest bound, or the first choice."""
        if isinstance(self.dimension, Categorical):
            return value if value in self.dimension.choices else self.dimension.choices[0]
        return min(max(value, self.dimension.low), self.dimension.high)


@dataclass(frozen=True)
class Recipe:
    """A kind of model, which is either `solved` in one go or trained by gradients. Its defaults are tried first.

    `variants` and `smaller` hold changes to the defaults. Variants are tried before the swarm moves. The smaller ones,
    each smaller than the last, take the defaults' place when size or time is short.
    """

    name: str
    settings: Mapping[str, Setting]
    solved: bool = False
    variants: Sequence[Settings] = ()
    smaller: Sequence[Settings] = ()
    schedule: Collection[str] = ()  # the settings that may change in the middle of a training
    is_quick: bool = False  # to train, so that under a time budget it goes before the others

    def build(self, choose: Callable[[str, Setting], Any]) -> Settings:
        """Choose a value for each setting that applies, in order."""
        chosen: Settings = {}
        for name, setting in self.settings.items():
            if setting.applies is None or setting.applies(chosen):
                chosen[name] = choose(name, setting) if setting.free else setting.default
        return chosen

    def defaults(self) -> Settings:
        return self.build(lambda _, setting: setting.default)

    def with_defaults(self, changes: Settings) -> Recipe:
        moved = {
            name: replace(s, default=s.nearest(changes[name])) for name, s in self.settings.items() if name in changes
        }
        return replace(self, settings={**self.settings, **moved})

    def describe(self) -> dict[str, Any]:
        return {
            name: {**asdict(s.dimension), "default": s.default, "tuned": s.free} for name, s in self.settings.items()
        }


def tuning(settings: Mapping[str, Setting], names: Collection[str], **held: Any) -> dict[str, Setting]:
    """Of these settings, the swarm moves only `names`. The others keep their defaults, or the values in `held`."""
    return {
        name: replace(setting, tuned=name in names, default=held.get(name, setting.default))
        for name, setting in settings.items()
    }


def pinned(recipes: Sequence[Recipe], pins: Mapping[str, str]) -> list[Recipe]:
    """The recipes after each `--set NAME=VALUE`, `NAME=LOW..HIGH` or `NAME=A,B,C`.

    A recipe stays if it can take the pins, and has one of them that not all recipes have.
    """
    for name, text in pins.items():
        _check(name, text, recipes)
    narrowed = [result for recipe in recipes if (result := _narrowed(recipe, pins))]
    if not narrowed:
        raise ShoalError(f"No recipe goes with all of --set {listing([f'{n}={text}' for n, text in pins.items()])}.")
    telling = {name for name in pins if not all(name in recipe.settings for recipe in narrowed)}
    kept = [recipe for recipe in narrowed if telling & set(recipe.settings)] or narrowed
    return [one for place, one in enumerate(kept) if all(one.defaults() != other.defaults() for other in kept[:place])]


def _check(name: str, text: str, recipes: Sequence[Recipe]) -> None:
    dimensions = [recipe.settings[name].dimension for recipe in recipes if name in recipe.settings]
    if not dimensions:
        raise unknown("setting", name, dict.fromkeys(name for recipe in recipes for name in recipe.settings))
    if all(isinstance(one, Categorical) for one in dimensions):
        known = dict.fromkeys(str(c).lower() for one in dimensions if isinstance(one, Categorical) for c in one.choices)
        if strangers := [word for word in _words(text) if word not in known]:
            raise unknown(f"value for {name}:", strangers[0], known)


def _narrowed(recipe: Recipe, pins: Mapping[str, str]) -> Recipe | None:
    settings = dict(recipe.settings)
    for name in filter(settings.__contains__, pins):
        if (dimension := _dimension(name, pins[name], settings[name])) is None:
            return None
        settings[name] = replace(settings[name], dimension=dimension, tuned=True)
        settings[name] = replace(settings[name], default=settings[name].nearest(settings[name].default))
    return replace(recipe, settings=settings)


def _dimension(name: str, text: str, setting: Setting) -> Dimension | None:
    old = setting.dimension
    if isinstance(old, Categorical):
        choices = {str(choice).lower(): choice for choice in old.choices}
        wanted = [choices[word] for word in _words(text) if word in choices]
        return Categorical(wanted) if wanted else None
    low, high = setting.limits or (old.low, old.high)
    try:
        numbers = [int(word) if isinstance(old, Integer) else float(word) for word in _words(text)]
    except ValueError:
        numbers = []
    if not numbers or not all(low <= number <= high for number in numbers):
        kind = "whole numbers" if isinstance(old, Integer) else "numbers"
        raise ShoalError(f"--set {name}={text}: {name} takes {kind} from {low:g} to {high:g}.")
    if ".." in text:
        return replace(old, low=min(numbers), high=max(numbers), log=old.log and min(numbers) > 0)  # type: ignore[arg-type]
    return Categorical(numbers)


def _words(text: str) -> list[str]:
    return [word.strip().lower() for word in text.replace("..", ",").split(",")]
