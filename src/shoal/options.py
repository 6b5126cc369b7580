"""The options of `fit`, each declared once for the command line and for Python."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

from shoal.errors import ShoalError, unknown

DEFAULT_SECONDS = 600.0
DEFAULT_TRIALS = 10
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_PART = r"(\d+(?:[.,]\d+)?|\.\d+) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?)(?![a-z]) ?"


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
    except ValueError, OverflowError:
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


def _parse_names(given: Mapping[Any, str] | str) -> dict[str, str]:
    if isinstance(given, Mapping):
        return {str(value).strip(): str(name).strip() for value, name in given.items()}
    entries = [entry.partition("=") for entry in re.split(r"[,;](?=[^,;=]*=)", given)]
    if not all(value.strip() and name.strip() for value, _, name in entries):
        raise ShoalError(f"--names {given!r} needs a name for each value. Write it like 0=dry,255=flood.")
    return _parse_names({value: name for value, _, name in entries})


def _parse_values(given: Any) -> tuple[str, ...]:
    return tuple(value.lower() for value in _parse_columns(given))


def _parse_columns(given: Any) -> tuple[str, ...]:
    return tuple(str(name).strip() for name in (given if isinstance(given, list | tuple) else [given]))


def _parse_group(given: str) -> str:
    """A column's name, or one of two words."""
    return _parse_name(given) if _parse_name(given) in ("none", "folder") else str(given)


def _parse_name(given: str) -> str:
    return str(given).strip().lower()


@dataclass(frozen=True)
class Option:
    help: str
    metavar: str | None
    parse: Callable[[Any], Any]
    typed: Any = str  # on the command line
    least: int | None = None  # of a whole number
    panel: str = "Data"  # of --help
    kinds: Sequence[str] = ()  # the only ones that use it
    commands: Sequence[str] = ("inspect",)  # that take it, besides `fit`
    may_change: bool = False  # when a run is resumed

    def value_of(self, name: str, given: Any) -> Any:
        value = self.parse(given)
        if self.least is None:
            return value
        if not (isinstance(value, Integral) and int(value) >= self.least):
            raise ShoalError(f"{flag(name)} must be a whole number, {self.least} or more; not {value!r}.")
        return int(value)


def _option(text: str, metavar: str | None, parse: Any = lambda given: given, default: Any = None, **more: Any) -> Any:
    return field(default_factory=lambda: copy(default), metadata={"option": Option(text, metavar, parse, **more)})


_READING, _ALL = ("inspect", "evaluate"), ("inspect", "evaluate", "predict")
_images = partial(_option, panel="Images", kinds=["segmentation"])
_skeletons = partial(_option, panel="Skeletons", kinds=["skeleton"])
_RECORDINGS = ["skeleton", "series", "video"]
_tables = partial(_option, panel="Tables", kinds=["table"])
_video = partial(_option, panel="Video", kinds=["video"], commands=())
_search = partial(_option, panel="Search", commands=())
_hardware = partial(_option, panel="Hardware", commands=(), may_change=True)


def _columns(text: str) -> Any:
    return _tables(text, "COLUMN", _parse_columns, typed=list[str], default=())


@dataclass(frozen=True)
class Options:
    time: float | None = _search(
        "For the whole command, like 90s or 2h. Default: 10m.", "TIME", parse_duration, panel="Options", may_change=True
    )
    kind: str | None = _option("The kind of data. By default it is recognised.", "KIND", _parse_name)
    group: str | None = _option(
        "The subject column; 'folder' for each file's folder; or 'none'.", "COLUMN", _parse_group, commands=_READING
    )
    target: Sequence[str] = _option(
        "The column, or the polygons' attribute, to predict; several, if numbers.",
        "COLUMN",
        _parse_columns,
        typed=list[str],
        default=(),
        commands=_READING,
    )
    problem: str | None = _option(
        "classification, ordinal or regression.", "NAME", _parse_name, kinds=[*_RECORDINGS, "table"]
    )
    input: Sequence[str] = _option(
        "A manifest's column, as an input beside the recording.",
        "COLUMN",
        _parse_columns,
        typed=list[str],
        default=(),
        kinds=_RECORDINGS,
    )
    rate: float | None = _option(
        "Frames a second, for files that give none.", "HZ", _parse_rate, commands=_ALL, kinds=_RECORDINGS[:2]
    )
    positive: str | None = _option("The class that is looked for.", "LABEL", str, commands=_READING)
    folds: int | str | None = _option("Cross-validate the whole search: K or 'subject'.", "K", _parse_folds)
    split_seed: int = _option("Draws another split.", "N", typed=int, least=0, default=0)
    skip_bad: bool = _option(
        "Go on without files that can't be used.", None, typed=bool, default=False, commands=_READING
    )
    ignore: Sequence[str] = _images(
        "A mask value or '#RRGGBB' that is no class.",
        "VALUE",
        _parse_values,
        typed=list[str],
        default=(),
        commands=_READING,
    )
    nodata: float | None = _images("A fill value that the images don't declare.", "VALUE", _parse_nodata, commands=_ALL)
    names: Mapping[str, str] = _images("Class names, like 0=dry,255=flood.", "VALUE=NAME", _parse_names, default={})
    area: str | None = _images("Where polygons were drawn: a file, or 'all'.", "FILE", str, commands=_READING)
    tile: int | None = _images("The side of training and prediction tiles.", "PIXELS", typed=int, least=16)
    bones: str | None = _skeletons("Your own bones: two joints a line.", "FILE", str, typed=Path)
    drop: Sequence[str] = _columns("A column to leave out.")
    keep: Sequence[str] = _columns("A column to use, though it looks like an ID.")
    categorical: Sequence[str] = _columns("A column of codes, and not amounts.")
    sheet: str | None = _tables("The worksheet to read.", "NAME", str, commands=_ALL)
    order_by: str | None = _tables("Test on the latest rows by this column; or 'none'.", "COLUMN", str)
    show_frames: bool = _video(
        "Put frames, and so faces, in the report.", None, typed=bool, default=False, may_change=True
    )
    metric: str | None = _search("What to optimise, such as mean_iou.", "NAME", _parse_name, commands=("evaluate",))
    model: str | None = _search("The family of networks.", "NAME", _parse_name)
    swarm: str | None = _search("pso, eoa, afsa, tpe or random.", "NAME", _parse_name)
    set: Mapping[str, str] = _search(
        "Pin a setting: a value, LOW..HIGH or A,B.", "NAME=VALUE", _parse_pins, typed=list[str], default={}
    )
    published: bool = _search("The paper's method alone.", None, typed=bool, default=False)
    max_params: int | None = _search("A cap on the model's size, like 500k.", "N", _parse_count, least=1)
    seed: int = _search("Seeds the search. It does not move the split.", "N", typed=int, least=0, default=0)
    trials: int | None = _search(
        "In place of --time, for a run that repeats exactly.", "N", typed=int, least=1, may_change=True
    )
    epochs: int | None = _search("The length of a trial, with --trials.", "N", typed=int, least=1, may_change=True)
    workers: int | None = _hardware("Trials to train at once.", "N", typed=int, least=1)
    device: str | None = _hardware(
        "cpu, cuda, cuda:N or mps. By default the fastest.", "NAME", _parse_name, commands=("evaluate", "predict")
    )
    ray: str | None = _hardware("Train on a running Ray cluster.", "ADDRESS")

    @classmethod
    def parse(cls, **given: Any) -> Options:
        """Options from what a user typed or passed, such as `time="5m"` and `set=["width=16"]`."""
        if strangers := [name for name in given if name not in DECLARED]:
            raise unknown("option", strangers[0], list(DECLARED))
        values = {name: DECLARED[name].value_of(name, value) for name, value in given.items() if value is not None}
        if "ray" in values and values.get("device") != "cpu":
            values.pop("device", None)  # each of the cluster's workers uses the GPU that it is given
        if "time" not in values and "trials" not in values:
            values.update({"trials": DEFAULT_TRIALS} if "epochs" in values else {"time": DEFAULT_SECONDS})
        return cls(**values)

    def lasting(self) -> dict[str, Any]:
        """The options that must stay the same when a run is resumed, as JSON holds them."""
        lasting = {name: value for name, value in asdict(self).items() if not DECLARED[name].may_change}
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


DECLARED: dict[str, Option] = {one.name: one.metadata["option"] for one in fields(Options)}
