"""What stays the same in a recording's altered copies: how each joint's distance from the body's middle moves."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shoal.data.copies import Signatures, cosines, unit, unpacked
from shoal.data.skeleton.body import Body
from shoal.data.skeleton.recording import Frames

WAVES = 16
LIMIT, GAP = 0.4, 2.5  # takes of one movement are more alike than pictures are
_WEIGHTS = np.arange(1, WAVES + 1)[:, None] ** 0.3  # two takes differ in their quicker waves


def signature_of(frames: Frames) -> NDArray[np.float32]:
    """Of frames with no gaps. Units, place, direction and frame rate don't move it, and the build is taken off."""
    reaches = np.linalg.norm(frames - frames.mean(axis=1, keepdims=True), axis=-1)
    return unit(_WEIGHTS * (cosines(WAVES + 1, len(frames))[1:] @ reaches), faintest=1e-4 * float(reaches.mean()))


def recording_signatures(packed: Sequence[str], body: Body) -> Signatures:
    """A copy may have left and right swapped, or run backwards."""
    places = 1 + np.arange(WAVES * len(body.joints)).reshape(WAVES, -1)
    backwards = (-1) ** np.arange(1, WAVES + 1)[:, None]
    views = [way * sides for way in (1, backwards) for sides in (places, places[:, body.mirrored])]
    return Signatures(unpacked(packed), LIMIT, np.reshape(views, (len(views), -1)), GAP, keeps_class=True)
