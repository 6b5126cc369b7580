"""MediaPipe's four models on LiteRT: two that detect a person or a palm, and two that place its joints.

Points in a picture are complex numbers, x + iy, which makes turning and scaling one product.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shoal.data.video.mediapipe_files import model_files

Points = NDArray[np.complex128]

PALM = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]  # the joints that a hand's region is drawn round


@dataclass(frozen=True)
class Region:
    """A square. `up` runs from its lower edge to its upper one."""

    centre: complex
    up: complex

    def picture(self, image: Image.Image, pixels: int) -> NDArray[np.float32]:
        """(1, pixels, pixels, 3) from 0 to 1, and black outside the image."""
        step, corner = 1j * self.up / pixels, self.places(np.zeros(2))
        matrix = (step.real, -step.imag, float(corner.real), step.imag, step.real, float(corner.imag))
        cut = image.transform((pixels, pixels), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
        return np.asarray(cut, dtype=np.float32)[None] * np.float32(1 / 255)

    def places(self, within: NDArray[Any]) -> Points:
        """From (..., x y) between 0 and 1 to the image."""
        return np.asarray(self.centre + 1j * self.up * (within[..., 0] - 0.5 + 1j * (within[..., 1] - 0.5)))


@dataclass(frozen=True)
class Found:
    points: Points
    depths: NDArray[np.float64]  # in pixels, growing away from the camera
    confidence: float
    region: Region  # where to look for it again


class Finders:
    """For one thread."""

    def __init__(self) -> None:
        self._person, self._pose, self._palm, self._hand = map(_Model, model_files())

    def person(self, image: Image.Image) -> Region | None:
        whole = Region(complex(*image.size) / 2, -1j * max(image.size))
        boxes, scores = self._person(2 * whole.picture(image, 224) - 1)
        found = _detection(boxes, scores, 224, {8: 2, 16: 2, 32: 6})
        return None if found is None else _around_body(*whole.places(found[2:4]))

    def pose(self, image: Image.Image, region: Region) -> Found:
        """33 joints. The model adds two points, the hips' centre and one above the head, that give its region."""
        joints, presence, *_ = self._pose(region.picture(image, 256))
        joints = joints.reshape(-1, 5) / 256
        points = region.places(joints)
        return Found(points[:33], joints[:33, 2] * abs(region.up), presence.item(), _around_body(*points[33:35]))

    def palm(self, image: Image.Image, region: Region) -> Region | None:
        boxes, scores = self._palm(region.picture(image, 192))
        found = _detection(boxes, scores, 192, {8: 2, 16: 6})
        if found is None:
            return None
        centre, _, wrist, _, knuckle = region.places(found[:5])
        up = _unit(knuckle - wrist) * found[1].max() * abs(region.up)
        return Region(centre + up / 2, 2.6 * up)

    def hand(self, image: Image.Image, region: Region) -> Found:
        """21 joints."""
        joints, presence, *_ = self._hand(region.picture(image, 224))
        joints = joints.reshape(-1, 3) / 224
        points = region.places(joints)
        return Found(points, joints[:, 2] * abs(region.up) / 0.4, presence.item(), _around_hand(points))


_idle: list[Finders] = []
_lock = threading.Lock()


@contextmanager
def borrowed_finders() -> Iterator[Finders]:
    """They are slow to load, so they outlive the threads that use them."""
    with _lock:
        finders = _idle.pop() if _idle else Finders()
    yield finders
    _idle.append(finders)


class _Model:
    def __init__(self, content: bytes) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self._interpreter = Interpreter(model_content=content, num_threads=1)
        self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()[:2]]

    def __call__(self, picture: NDArray[np.float32]) -> list[NDArray[np.float64]]:
        self._interpreter.set_tensor(self._input, picture)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index)[0].astype(np.float64) for index in self._outputs]


def _detection(boxes: NDArray[Any], logits: NDArray[Any], pixels: int, anchors: dict[int, int]) -> NDArray[Any] | None:
    """The surest box, as rows of x and y from 0 to 1: its centre, its size, and then its key points.

    `anchors` says how many boxes each cell of the grid of each stride proposes, as offsets from its middle.
    """
    best = int(logits.argmax())
    if logits.ravel()[best] < 0:
        return None
    middles = [
        ((np.indices((pixels // stride,) * 2).T.reshape(-1, 2) + 0.5) * stride).repeat(count, axis=0)
        for stride, count in anchors.items()
    ]
    found = boxes[best].reshape(-1, 2) + np.concatenate(middles)[best]
    found[1] = boxes[best, 2:4]
    return np.asarray(found / pixels)


def _around_body(hips: complex, above_head: complex) -> Region:
    return Region(hips, 2.5 * (above_head - hips))


def _around_hand(points: Points) -> Region:
    up = _unit((points[5] + 2 * points[9] + points[13]) / 4 - points[0])
    along = points[PALM] / up  # the real part runs up the hand
    low, high = complex(along.real.min(), along.imag.min()), complex(along.real.max(), along.imag.max())
    extent = high - low
    return Region(((low + high) / 2 + 0.1 * extent.real) * up, 2 * max(extent.real, extent.imag) * up)


def _unit(direction: complex) -> complex:
    return direction / abs(direction) if direction else -1j
