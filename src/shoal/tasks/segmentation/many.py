"""Runs a model over many image files: small ones in batches, a batch to a core."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from shoal.data.images.opening import open_raster
from shoal.data.images.rasters import Window
from shoal.progress import Progress
from shoal.tasks.segmentation.tiles import Strip
from shoal.training.hardware import a_core_each

if TYPE_CHECKING:
    from shoal.tasks.segmentation.model import SegmentationModel

SMALL = 2**21  # pixels


class Area(NamedTuple):
    image: Path
    name: str
    window: Window


def predict_each(
    model: "SegmentationModel",
    areas: Sequence[Area],
    take: Callable[[int, Iterable[Strip]], None],
    progress: Progress,
    phase: str,
) -> None:
    """Calls `take` with each area's number and its strips, from several threads."""

    def run(batch: list[int]) -> int:
        with ExitStack() as stack:
            rasters = [stack.enter_context(open_raster(areas[index].image, areas[index].name)) for index in batch]
            answers = model.strips_of_each(rasters, areas[batch[0]].window, progress.say)
            for index, strips in zip(batch, answers, strict=True):
                take(index, strips)
        return len(batch)

    def counts() -> Iterator[int]:
        """A large image gets all the cores, and all the memory."""
        batches = model.tiler.batches([area.window for area in areas])
        sizes = [prod(areas[batch[0]].window[2:]) for batch in batches]
        yield from a_core_each(run, [batch for batch, size in zip(batches, sizes, strict=True) if size <= SMALL])
        yield from (run(batch) for batch, size in zip(batches, sizes, strict=True) if size > SMALL)

    done = 0
    progress.show(phase, f"0 of {len(areas)} images")
    for count in counts():
        done += count
        progress.show(phase, f"{done} of {len(areas)} images")
