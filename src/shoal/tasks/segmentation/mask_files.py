"""Predicts a mask for each of many image files, and writes it."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from shoal.data.images.opening import open_raster
from shoal.data.images.pairs import find_images
from shoal.data.images.rasters import Header
from shoal.data.images.writing import is_prediction, suffix_for, write_mask
from shoal.errors import ShoalError
from shoal.progress import Progress
from shoal.tasks.segmentation.many import Area, predict_each
from shoal.tasks.segmentation.tiles import Strip

if TYPE_CHECKING:
    from shoal.tasks.segmentation.model import SegmentationModel


class _Job(NamedTuple):
    image: Path
    header: Header
    target: Path


def write_masks(model: "SegmentationModel", inputs: Sequence[Path], out: Path, progress: Progress) -> int:
    jobs = _jobs([found for source in inputs for found in find_images(source, progress.say)], out, model)

    def write(index: int, strips: Iterable[Strip]) -> None:
        job = jobs[index]
        job.target.parent.mkdir(parents=True, exist_ok=True)
        write_mask(job.target, (strip[:2] for strip in strips), job.header, model.coding)

    areas = [Area(job.image, str(job.image), job.header.whole) for job in jobs]
    predict_each(model, areas, write, progress, "predicting")
    return len(jobs)


def _jobs(images: Sequence[tuple[Path, Path]], out: Path, model: "SegmentationModel") -> list[_Job]:
    """Every problem that a header or a glimpse shows is found before anything is written."""
    if out.is_file():
        raise ShoalError(f"--out {out} is a file. Name a folder for the masks.")
    jobs: dict[Path, _Job] = {}
    problems = []
    for image, relative in images:
        try:
            with open_raster(image) as raster:
                model.check(raster)
        except ShoalError as problem:
            problems.append(str(problem))
            continue
        target = out / relative.with_suffix(suffix_for(raster.header))
        if (first := jobs.setdefault(target, _Job(image, raster.header, target))).image != image:
            problems.append(f"{image}: its mask and that of {first.image} would both be {target}")
        elif target.exists() and not is_prediction(target):
            problems.append(
                f"{target}: is not a prediction of Shoal's, or has been changed since; choose another --out"
            )
    if problems:
        raise ShoalError("Nothing was written:" + "".join(f"\n  {problem}" for problem in problems))
    return list(jobs.values())
