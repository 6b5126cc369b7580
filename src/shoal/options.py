"""The options of `fit`, checked once, under the same names on the command line and in Python."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from numbers import Integral
from typing import Any

from shoal.errors import ShoalError

DEFAULT_SECONDS = 600.0
DEFAULT_TRIALS = 10
MAY_CHANGE = ("time", "trials", "epochs", "workers", "device", "ray", "show_frames")
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_PART = r"(\d+(?:[.,]\d+)?|\.\d+) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?)(?![a-z]) ?"


@dataclass(frozen=True)
class Options:
    # data
    kind: str | None = None
    group: str | None = None
    folds: int | str | None = None
    split_seed: int = 0
    skip_bad: bool = False
    ignore: Sequence[str] = ()
    nodata: float | None = None
    tile: int | None = None
    bones: str | None = None
    rate: float | None = None
    target: Sequence[str] = ()
    problem: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    sheet: str | None = None
    order_by: str | None = None
    show_frames: bool = False
    # search
    metric: str | None = None
    model: str | None = None
    swarm: str | None = None
    set: Mapping[str, str] = field(default_factory=dict)
    published: bool = False
    max_params: int | None = None
    seed: int = 0
    # budget
    time: float | None = None
    trials: int | None = None
    epochs: int | None = None
    # hardware
    workers: int | None = None
    device: str | None = None
    ray: str | None = None

    @classmethod
    def parse(cls, **given: Any) -> "Options":
        """Options from what a user typed or passed, such as `time="5m"` and `set=["width=16"]`."""
        values = {name: value for name, value in given.items() if value is not None}
        for name, parser in _PARSERS.items():
            if name in values:
                values[name] = parser(values[name])
        for name, least in _LEAST.items():
            if name in values and not (isinstance(values[name], Integral) and values[name] >= least):
                raise ShoalError(f"{flag(name)} must be a whole number, {least} or more; not {values[name]!r}.")
        values.update({name: int(values[name]) for name in _LEAST if name in values})
        if "ray" in values and values.get("device") != "cpu":
            values.pop("device", None)  # each of the cluster's workers uses the GPU that it is given
        if "time" not in values and "trials" not in values:
            values.update({"trials": DEFAULT_TRIALS} if "epochs" in values else {"time": DEFAULT_SECONDS})
        return cls(**values)

    def lasting(self) -> dict[str, Any]:
        """The options that must stay the same when a run is resumed, as JSON holds them."""
        lasting = {name: value for name, value in asdict(self).items() if name not in MAY_CHANGE}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in lasting.items()}

    def budget(self) -> dict[str, float | None]:
        return {"time": self.time, "trials": self.trials, "epochs": self.epochs}

    def exceeds(self, finished: Mapping[str, Any]) -> bool:
        """Whether this budget asks for more than a finished run has had, by its metrics.json.

        An amount that the run was not given is held against what it has used. Epochs count only against epochs.
        """
        given = finished["budget"]
        had = {"time": given["time"] or finished["seconds"], "trials": given["trials"] or finished["trials"]}
        had["epochs"] = given["epochs"] or math.inf
        return any(amount and amount > had[name] for name, amount in self.budget().items())


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse_duration(given: str | float) -> float:
    """Seconds from "90s", "5m", "1h 30m" or a number of seconds."""
    text = " ".join(str(given).lower().split())
    seconds = 0.0
    if re.fullmatch(r"\d+(\.\d*)?", text):
        seconds = float(text)
    elif re.fullmatch(f"(?:{_PART})+", text):
        seconds = sum(float(n.replace(",", ".")) * _SECONDS_IN[unit[0]] for n, unit in re.findall(_PART, text))
    if not 0 < seconds < math.inf:
        raise ShoalError(f"--time {given!r} is not a length of time. Write it like 90s, 10m or 1h30m.")
    return seconds


def _parse_rate(given: str | float) -> float:
    with suppress(ValueError):
        if 0 < (rate := float(str(given).lower().removesuffix("hz").replace(",", "."))) < math.inf:
            return rate
    raise ShoalError(f"--rate {given!r} is not a number of frames a second. Write it like 30 or 59.94.")


def _parse_nodata(given: str | float) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(given)):
            return value
    raise ShoalError(f"--nodata {given!r} is not a pixel value. Write it like -9999 or 0; NaN is always no data.")


def _parse_count(given: str | float) -> int:
    text = str(given).lower().strip()
    try:
        return int(float(text.rstrip("km")) * {"k": 1e3, "m": 1e6}.get(text[-1:], 1))
    except (ValueError, OverflowError):
        raise ShoalError(f"--max-params {given!r} is not a count. Write it like 500000, 500k or 2M.") from None


def _parse_folds(given: str | int) -> int | str:
    text = str(given).lower().strip()
    if text != "subject" and not (text.isdecimal() and int(text) >= 2):
        raise ShoalError(f"--folds must be a number of 2 or more, or 'subject'; not {given!r}.")
    return text if text == "subject" else int(text)


def _parse_pins(given: Mapping[str, Any] | Sequence[str] | str) -> dict[str, str]:
    if isinstance(given, Mapping):
        joints: dict[type, str] = {tuple: "..", list: ","}  # a range, and choices
        return {k: joints[type(v)].join(map(str, v)) if type(v) in joints else str(v) for k, v in given.items()}
    pins = {}
    for item in [given] if isinstance(given, str) else given:
        name, equals, value = item.partition("=")
        if not equals:
            raise ShoalError(f"--set {item!r} needs a value. Write NAME=VALUE, NAME=LOW..HIGH or NAME=A,B,C.")
        pins[name.strip().lower().replace("-", "_")] = value.strip()
    return pins


def _parse_values(given: Any) -> tuple[str, ...]:
    return tuple(value.lower() for value in _parse_columns(given))


def _parse_columns(given: Any) -> tuple[str, ...]:
    return tuple(str(name).strip() for name in (given if isinstance(given, list | tuple) else [given]))


def _parse_group(given: str) -> str:
    """A column's name, or one of two words."""
    return _parse_name(given) if _parse_name(given) in ("none", "folder") else str(given)


def _parse_name(given: str) -> str:
    return str(given).strip().lower()


_PARSERS: dict[str, Any] = {
    "time": parse_duration,
    "max_params": _parse_count,
    "folds": _parse_folds,
    "set": _parse_pins,
    "ignore": _parse_values,
    "group": _parse_group,
    "rate": _parse_rate,
    "nodata": _parse_nodata,
    **dict.fromkeys(["target", "drop", "keep", "categorical"], _parse_columns),
    **dict.fromkeys(["bones", "sheet", "order_by"], str),
    **dict.fromkeys(["kind", "metric", "model", "swarm", "device", "problem"], _parse_name),
}
_LEAST = {"split_seed": 0, "seed": 0, "tile": 16, "max_params": 1, "trials": 1, "epochs": 1, "workers": 1}
