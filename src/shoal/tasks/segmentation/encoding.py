"""How finely the frozen encoder looks at the images, given what the time affords."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, prod, sqrt
from statistics import median

from shoal.tasks.segmentation.parts import Cutting

Shape = Sequence[int]  # an image's height and width

NATIVE = 14  # pixels a side to a token, at which the encoder sees an image as it is
FINEST = 0.8  # of the usual pitch, for masks with thin classes
COARSE = 1.5  # of it, from which fewer images cost less than a coarser pitch does
COARSEST = 2.3  # of it, past which trained encoders do better
FEWEST_TOKENS = 16  # along a side, to which small images are enlarged
TILE = 32  # tokens a side, since attention's cost grows with the square of their number
LARGEST_TILE = 46  # where that takes a usual image whole
EVEN = 1300  # tokens in a tile, at which attention costs as much as all else
TESTING = 0.5  # of the work, at most
VALIDATING = 0.2  # of what testing leaves, at most
LEAST_WORK = 15_000  # for training, under which the features would teach too little


def work_of(tokens: int) -> float:
    """Of one pass over a tile, in tokens that attend to nothing."""
    return tokens * (1 + tokens / EVEN)


@dataclass(frozen=True)
class Encoding:
    pitch: int  # pixels a side to a token
    tile: int  # in pixels
    validated: int = Cutting().validated

    @property
    def cutting(self) -> Cutting:
        return Cutting(self.tile, self.pitch, self.validated)

    def work(self, shapes: Sequence[Shape], overlap: float = 0.0) -> float:
        def of_one(shape: Shape) -> float:
            counts = [ceil(side / self.tile) for side in shape]
            covered = (side + overlap * self.tile * (count - 1) for side, count in zip(shape, counts, strict=True))
            tokens = prod(ceil(side / count / self.pitch) for side, count in zip(covered, counts, strict=True))
            return prod(counts) * work_of(tokens)

        return sum(map(of_one, shapes))


def at_pitch(pitch: int, shapes: Sequence[Shape], tile: int | None) -> Encoding:
    longest = ceil(median(max(shape) for shape in shapes) / pitch)
    tokens = max(TILE, longest) if longest <= LARGEST_TILE else TILE
    return Encoding(pitch, max(pitch, min(tokens * pitch, tile or tokens * pitch)))


def usual_pitch(shapes: Sequence[Shape]) -> int:
    return max(2, min(NATIVE, round(median(sqrt(prod(shape)) for shape in shapes) / FEWEST_TOKENS)))


def afforded(
    shapes: Sequence[Shape], testing: Callable[[Encoding], float], work: float, fine: bool, tile: int | None
) -> Encoding | None:
    """The finest pitch at which `work` holds the test and all `shapes`; or else a coarse one, for some of them."""
    usual = usual_pitch(shapes)
    for pitch in range(round(FINEST * usual) if fine else usual, round(COARSEST * usual) + 1):
        encoding = at_pitch(pitch, shapes, tile)
        tested, whole = testing(encoding), encoding.work(shapes)
        holds_a_sample = pitch >= COARSE * usual and tested <= TESTING * work and work - tested >= LEAST_WORK
        if tested + whole <= work or holds_a_sample:
            return encoding
    return None
