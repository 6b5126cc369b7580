"""Finds when and where something moves in a clip, so that frames and pixels are spent there."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shoal.data.video.decoding import Footage

CANDIDATES = 48  # frames that are decoded from a clip, to choose from
COARSE = 48  # pixels along the shorter side, when looking for motion
FLICKER = 8  # grey levels that change without any motion
CUT = 0.5  # the share of pixels whose change at once is a cut or a fade, and no motion
STILL = 0.02  # the share of the motion that is left out at each end, or each edge


class Motion:
    def __init__(self, footage: Footage) -> None:
        self.footage = footage
        self.shrink = max(1, min(footage.frames[0].shape[:2]) // COARSE)
        greys = [Image.fromarray(frame).reduce(self.shrink).convert("L") for frame in footage.frames]
        self.changes = np.maximum(np.abs(np.diff(np.array(greys, dtype=np.float32), axis=0)) - FLICKER, 0)
        self.changes[(self.changes > 0).mean(axis=(1, 2)) > CUT] = 0

    def busiest(self, count: int) -> Footage:
        """Up to `count` evenly spaced frames, without the stillness at either end."""
        first, last = _bulk(self.changes.sum(axis=(1, 2)))
        return thinned(self.footage, count, first, last)

    def box(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom of a square around the motion. It may pass the frame's edges."""
        height, width = self.footage.frames[0].shape[:2]
        moved = self.changes.sum(axis=0)
        (left, right), (top, bottom) = (np.multiply(_bulk(moved.sum(axis=axis)), self.shrink) for axis in (0, 1))
        side = float(np.clip(1.25 * max(right - left, bottom - top), 0.6 * min(height, width), max(height, width)))

        def start(low: float, high: float, extent: int) -> float:
            return float(np.clip((low + high - side) / 2, min(0, extent - side), max(0, extent - side)))

        x, y = start(left, right, width), start(top, bottom, height)
        return x, y, x + side, y + side


def thinned(footage: Footage, count: int, first: int = 0, last: int | None = None) -> Footage:
    last = len(footage.frames) - 1 if last is None else last
    chosen = np.linspace(first, last, min(count, last - first + 1)).round().astype(int)
    rate = footage.rate * (len(chosen) - 1) / (last - first) if last > first else footage.rate
    return Footage([footage.frames[index] for index in chosen], rate, footage.length)


def _bulk(amounts: NDArray[np.float32]) -> tuple[int, int]:
    """The edges between which nearly all of the amount lies; the outermost if there is none."""
    if not amounts.any():
        return 0, len(amounts)
    first, last = np.searchsorted(amounts.cumsum() / amounts.sum(), [STILL, 1 - STILL])
    return int(first), int(last) + 1
