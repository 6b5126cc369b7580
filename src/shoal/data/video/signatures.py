"""What stays the same in a clip's altered copies: the low frequencies of its scene and of its motion."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.copies import Signatures, cosines, unit

TIME_WAVES, WAVES = 7, 7
LIMIT = 0.4
_SHAPE = (TIME_WAVES, WAVES, WAVES)
_WEIGHTS = np.hypot(*np.indices((WAVES, WAVES)))


def signature_of(frames: NDArray[np.uint8]) -> NDArray[np.float32]:
    """The motion counts as much as the scene, which all of one signer's clips share."""
    grey = frames.mean(axis=-1, dtype=np.float32)
    time, down, across = (cosines(count, length) for count, length in zip(_SHAPE, grey.shape, strict=True))
    waves = np.tensordot(time, down @ grey @ across.T, axes=1)
    return unit(np.concatenate([unit(_WEIGHTS * waves[0], faintest=0.01), unit(waves[1:], faintest=0.05)]), 0.0)


def clip_signatures(values: Sequence[NDArray[Any]]) -> Signatures:
    places, (_, rows, columns) = 1 + np.arange(np.prod(_SHAPE)).reshape(_SHAPE), np.indices(_SHAPE)
    views = [places * down**rows * across**columns for down in (1, -1) for across in (1, -1)]
    return Signatures(np.array(values, dtype=np.float32), LIMIT, np.reshape(views, (len(views), -1)))
