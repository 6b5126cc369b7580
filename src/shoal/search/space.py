"""A task's settings: their ranges, their defaults, and the user's pins."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from shoal.errors import ShoalError, unknown
from shoal.swarm.space import Categorical, Dimension, Integer, Real, levels

Settings = dict[str, Any]


@dataclass(frozen=True)
class Setting:
    """`limits` is what the user may pin it to, where that is wider than the range that is searched."""

    dimension: Dimension
    default: Any
    applies: Callable[[Settings], bool] | None = None  # given the settings before it
    limits: tuple[float, float] | None = None

    @property
    def free(self) -> bool:
        if isinstance(self.dimension, Real):
            return self.dimension.low < self.dimension.high
        return levels(self.dimension) > 1

    def nearest(self, value: Any) -> Any:
        """The value if it is in range; otherwise the closest bound, or the first choice."""
        if isinstance(self.dimension, Categorical):
            return value if value in self.dimension.choices else self.dimension.choices[0]
        return min(max(value, self.dimension.low), self.dimension.high)

    def fixed(self) -> "Setting":
        return replace(self, dimension=Categorical([self.default]))


@dataclass(frozen=True)
class SearchSpace:
    """`rivals` and `smaller` hold changes to the default.

    Rivals are the task's other strong candidates, which are tried right after it. The smaller ones, each
    smaller than the last, take its place when its size is capped.
    """

    settings: Mapping[str, Setting]
    rivals: Sequence[Settings] = ()
    smaller: Sequence[Settings] = ()

    def build(self, choose: Callable[[str, Setting], Any]) -> Settings:
        """Choose a value for each setting that applies, in order."""
        chosen: Settings = {}
        for name, setting in self.settings.items():
            if setting.applies is None or setting.applies(chosen):
                chosen[name] = choose(name, setting) if setting.free else setting.default
        return chosen

    def defaults(self) -> Settings:
        return self.build(lambda _, setting: setting.default)

    def with_defaults(self, changes: Settings) -> "SearchSpace":
        moved = {name: replace(s, default=s.nearest(changes.get(name, s.default))) for name, s in self.settings.items()}
        return replace(self, settings=moved)

    def describe(self) -> dict[str, Any]:
        return {name: {**asdict(s.dimension), "default": s.default} for name, s in self.settings.items()}


def pinned(settings: Mapping[str, Setting], pins: Mapping[str, str]) -> dict[str, Setting]:
    """The settings after each `--set NAME=VALUE`, `NAME=LOW..HIGH` or `NAME=A,B,C`."""
    result = dict(settings)
    for name, text in pins.items():
        if name not in settings:
            raise unknown("setting", name, settings)
        narrowed = replace(settings[name], dimension=_dimension(name, text, settings[name]))
        result[name] = replace(narrowed, default=narrowed.nearest(narrowed.default))
    return result


def _dimension(name: str, text: str, setting: Setting) -> Dimension:
    old = setting.dimension
    words = [word.strip() for word in text.replace("..", ",").split(",")]
    if isinstance(old, Categorical):
        choices = {str(choice).lower(): choice for choice in old.choices}
        if strangers := [word for word in words if word.lower() not in choices]:
            raise unknown(f"value for {name}:", strangers[0], choices)
        return Categorical([choices[word.lower()] for word in words])
    low, high = setting.limits or (old.low, old.high)
    try:
        numbers = [int(word) if isinstance(old, Integer) else float(word) for word in words]
    except ValueError:
        numbers = []
    if not numbers or not all(low <= number <= high for number in numbers):
        kind = "whole numbers" if isinstance(old, Integer) else "numbers"
        raise ShoalError(f"--set {name}={text}: {name} takes {kind} from {low:g} to {high:g}.")
    if ".." in text:
        return replace(old, low=min(numbers), high=max(numbers), log=old.log and min(numbers) > 0)  # type: ignore[arg-type]
    return Categorical(numbers)
