"""Predicts a mask for each of many image files, and writes it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from shoal.data.images.layout import Layout
from shoal.data.images.pairs import find_images
from shoal.data.images.rasters import Header, open_raster
from shoal.data.images.writing import is_prediction, suffix_for, write_mask
from shoal.errors import BadFile, ShoalError
from shoal.progress import Progress
from shoal.threads import cores, on_all_cores
from shoal.training.hardware import one_core_a_thread

if TYPE_CHECKING:
    from shoal.tasks.segmentation.model import SegmentationModel

SMALL = 2**21  # pixels


class _Job(NamedTuple):
    image: Path
    header: Header
    target: Path


def write_masks(model: "SegmentationModel", inputs: Sequence[Path], out: Path, progress: Progress) -> int:
    jobs = _jobs([found for source in inputs for found in find_images(source)], out, model.layout)
    shapes = [(job.header.whole, model.layout.reduction(job.header)) for job in jobs]
    batches = [[jobs[index] for index in batch] for batch in model.tiler.batches(shapes)]

    def write(batch: list[_Job]) -> int:
        with ExitStack() as stack:
            rasters = [stack.enter_context(open_raster(job.image)) for job in batch]
            for job, strips in zip(batch, model.strips_of_each(rasters, progress.say), strict=True):
                job.target.parent.mkdir(parents=True, exist_ok=True)
                write_mask(job.target, (strip[:2] for strip in strips), job.header, model.coding)
        return len(batch)

    def written() -> Iterator[int]:
        """Small images go side by side, a batch to a core. A large one gets all the cores, and all the memory."""
        small = [batch for batch in batches if prod(batch[0].header.whole[2:]) <= SMALL]
        with one_core_a_thread() if len(small) >= cores() else nullcontext():
            yield from on_all_cores(write, small)
        yield from (write(batch) for batch in batches if prod(batch[0].header.whole[2:]) > SMALL)

    done = 0
    progress.show("predicting", f"0 of {len(jobs)} images")
    for count in written():
        done += count
        progress.show("predicting", f"{done} of {len(jobs)} images")
    return done


def _jobs(images: Sequence[tuple[Path, Path]], out: Path, layout: Layout) -> list[_Job]:
    """Every problem that a header shows is found before anything is written."""
    if out.is_file():
        raise ShoalError(f"--out {out} is a file. Name a folder for the masks.")
    jobs: dict[Path, _Job] = {}
    problems = []
    for image, relative in images:
        try:
            with open_raster(image) as raster:
                layout.check(raster.header)
        except BadFile as problem:
            problems.append(str(problem))
            continue
        target = out / relative.with_suffix(suffix_for(raster.header))
        if (first := jobs.setdefault(target, _Job(image, raster.header, target))).image != image:
            problems.append(f"{image}: its mask and that of {first.image} would both be {target}")
        elif target.exists() and not is_prediction(target):
            problems.append(f"{target}: exists and is not a prediction of Shoal's; choose another --out")
    if problems:
        raise ShoalError("Nothing was written:" + "".join(f"\n  {problem}" for problem in problems))
    return list(jobs.values())
