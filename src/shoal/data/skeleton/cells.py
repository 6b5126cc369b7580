"""What the cells of a recording's text hold: numbers, times and rates."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.skeleton.rates import in_seconds
from shoal.data.skeleton.recording import Numbers
from shoal.data.table.numbers import NO_NUMBER
from shoal.errors import ShoalError

Cells = NDArray[Any]

RATE_NAMES = ("fps", "rate", "frame_rate", "framerate", "sampling_rate", "sample_rate", "frequency")
BLANKS = frozenset(NO_NUMBER)
NUMBER = re.compile(r"[-+\u2212]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
_RATE_LINE = re.compile(
    rf"^\W{{0,9}}(?:{'|'.join(RATE_NAMES).replace('_', '.')})(?:\W*hz)?[^\w\n]+(\d+(?:[.,]\d+)?) ?(?:hz|fps)?[^\w\n]*$",
    re.IGNORECASE | re.MULTILINE,
)


def numbers_of(cells: Cells) -> Numbers:
    return np.array([_number(cell) for cell in cells.ravel()], dtype=np.float64).reshape(cells.shape)


def _number(cell: str) -> float:
    try:
        return np.nan if cell.lower() in BLANKS else float(cell.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        raise ShoalError(f"{cell!r} is no number. Write it like -1234.5, or leave its cell empty") from None


def numbers_if_any(cells: Cells) -> Numbers | None:
    """For a column that may as well hold text, as one named frame may hold the names of pictures."""
    return numbers_of(cells) if any(map(NUMBER.fullmatch, cells)) else None


def seconds_of(cells: Cells, unit: str) -> Numbers | None:
    """Of a clock's times, such as 10:41:59.967, the seconds are enough: frames are less than half a minute apart."""
    if ":" in cells[0]:
        found = [re.search(r":(\d\d[.,]\d+|\d\d(?![:\d]))", cell) for cell in cells]
        seconds = numbers_of(np.array([match[1] if match else "" for match in found]))
        return np.unwrap(seconds, period=60)
    times = numbers_if_any(cells)
    return None if times is None else in_seconds(times, unit)


def rate_in_title(text: str) -> float | None:
    """Of a line such as `# Frame rate: 60 Hz` above the columns."""
    found = _RATE_LINE.search(text[:5000])
    return rate_of(found[1]) if found else None


def rate_of(cell: str) -> float | None:
    """None for 0, which programs write where they don't know."""
    with suppress(ValueError):
        if 0 < (rate := float(cell.replace(",", "."))) < np.inf:
            return rate
    return None
