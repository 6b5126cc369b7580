"""What a file declares about a band, and when two bands' names or units mean the same."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from shoal.data.names import name_key

PRIMARIES = ("red", "green", "blue")
_NUMBERED = re.compile(r"^(band|layer|channel|lyr)(?=\d+$)")
_LENGTHS = {  # in metres
    **dict.fromkeys(["m", "metre", "meter", "metres", "meters"], 1.0),
    **dict.fromkeys(["ft", "foot", "feet"], 0.3048),
    "us survey foot": 1200 / 3937,
    "km": 1e3,
    "cm": 1e-2,
    "mm": 1e-3,
}


class Band(NamedTuple):
    """What is measured is the stored value times `scale`, plus `offset`, in `unit`."""

    name: str = ""
    colour: str = ""  # one of PRIMARIES, if a viewer shows it so
    unit: str = ""
    scale: float = 1.0
    offset: float = 0.0

    @property
    def key(self) -> str:
        return _key_of(self.name)

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    @property
    def scaling(self) -> str:
        return f"scale {self.scale:g} and offset {self.offset:g}" if self.is_scaled else "no scale or offset"


RGB = tuple(Band(colour=colour) for colour in PRIMARIES)


@lru_cache(maxsize=4096)
def _key_of(name: str) -> str:
    """One for "B03" and "b3", and one for "Band 1" and "layer_1"."""
    key = "".join(word.lstrip("0") or "0" for word in re.findall(r"\d+|[^\W\d_]+", name_key(name)))
    return _NUMBERED.sub("#", key)


def are_named(bands: Sequence[Band]) -> bool:
    """Whether each has a name of its own."""
    return len({band.key for band in bands} - {""}) == len(bands) > 0


def are_numbered(bands: Sequence[Band]) -> bool:
    """Whether their names are like "Band 4", which can be matched only with other such names."""
    return any(band.key.startswith("#") for band in bands)


def unit_factor(given: str, wanted: str) -> float | None:
    """What turns an amount in one unit into the other, if that is known. A unit that is not declared fits any."""
    given, wanted = given.strip().lower(), wanted.strip().lower()
    if given == wanted or not given or not wanted:
        return 1.0
    if given in _LENGTHS and wanted in _LENGTHS:
        return _LENGTHS[given] / _LENGTHS[wanted]
    return None
