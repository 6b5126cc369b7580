"""Predicts files: a mask for each scene, and on request its probabilities and polygons."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shoal.data.segmentation.areas import Hectares
from shoal.data.segmentation.coding import IGNORED, Coding, Labels
from shoal.data.segmentation.pairs import find_scenes
from shoal.data.segmentation.products import polygon_file, probability_file, write_areas
from shoal.data.segmentation.rasters import Header, Window
from shoal.data.segmentation.scenes import Scene
from shoal.data.segmentation.writing import is_prediction, suffix_for, write_mask
from shoal.errors import ShoalError
from shoal.outputs import refuse_to_overwrite
from shoal.progress import Progress
from shoal.tasks.model import Request
from shoal.tasks.segmentation.inference import Area, Predictor
from shoal.tasks.segmentation.tiles import Strip


class _Job(NamedTuple):
    scene: Scene
    header: Header
    mask: Path
    probabilities: Path | None
    polygons: Path | None


@dataclass(frozen=True)
class Outputs:
    predictor: Predictor
    coding: Coding
    positive: int | None
    request: Request

    def write(self, inputs: Sequence[Path], out: Path, progress: Progress) -> str:
        if self.request.min_area is not None and not self.request.polygons:
            raise ShoalError("--min-area is the least area of a polygon. Add --polygons.")
        jobs = self._jobs(find_scenes(inputs, self.predictor.layout.source_names, progress.say), out)
        hectares = np.zeros((len(jobs), IGNORED + 1))

        def write(index: int, strips: Iterable[Strip]) -> None:
            hectares[index] = self._write(jobs[index], strips)

        self.predictor.each([Area(job.scene, job.header.whole) for job in jobs], write, progress, "predicting")
        said = f"Wrote {len(jobs)} mask(s) to {out}"
        by_name = {
            job.scene.name: dict(zip(self.coding.names, own.tolist(), strict=False))
            for job, own in zip(jobs, hectares, strict=True)
            if job.header.is_on_map
        }
        if by_name:
            write_areas(out / "areas.csv", by_name)
            if self.positive is not None:
                total = hectares[:, self.positive].sum()
                said += f"\nClass {self.coding.names[self.positive]} covers {total:,.2f} hectares; see areas.csv"
        return said

    def _write(self, job: _Job, strips: Iterable[Strip]) -> np.typing.NDArray[np.float64]:
        """Returns each label's hectares."""
        job.mask.parent.mkdir(parents=True, exist_ok=True)
        ground, hectares = Hectares(job.header) if job.header.is_on_map else None, np.zeros(IGNORED + 1)
        with ExitStack() as stack:
            files = []
            if job.probabilities:
                files.append(probability_file(job.probabilities, job.header, self.coding.names))
            if job.polygons:
                files.append(polygon_file(job.polygons, job.header, self._outlined(), self.request.min_area or 0.0))
            writers = [stack.enter_context(file) for file in files]

            def labels() -> Iterator[tuple[Window, Labels]]:
                for strip in strips:
                    for write in writers:
                        write(*strip)
                    hectares[:] += ground.by_label(strip[1], strip[0]) if ground else 0
                    yield strip[:2]

            write_mask(job.mask, labels(), job.header, self.coding)
        return hectares

    def _outlined(self) -> dict[int, str]:
        """Of two classes, the positive one; of more, all but a background."""
        names = dict(enumerate(self.coding.names))
        if len(names) == 2 and self.positive is not None:
            return {self.positive: names[self.positive]}
        return {number: name for number, name in names.items() if number or "background" not in name.lower()}

    def _jobs(self, scenes: Sequence[tuple[Scene, Path]], out: Path) -> list[_Job]:
        """Every problem that a header or a glimpse shows is found before anything is written."""
        if out.is_file():
            raise ShoalError(f"--out {out} is a file. Name a folder for the masks.")
        jobs: list[_Job] = []
        owners: dict[Path, Scene] = {}
        problems = []
        for scene, relative in scenes:
            try:
                job = self._job(scene, out / relative)
            except ShoalError as problem:
                problems.append(str(problem))
                continue
            is_new = job.mask not in owners
            for target in filter(None, job[2:]):
                if (first := owners.setdefault(target, job.scene)).files != job.scene.files:
                    problems.append(f"{scene.name}: its mask and that of {first.name} would both be {target}")
                    break
            jobs += [job] if is_new else []
        if problems:
            raise ShoalError("Nothing was written:" + "".join(f"\n  {problem}" for problem in problems))
        return jobs

    def _job(self, scene: Scene, place: Path) -> _Job:
        scene = scene.only(self.predictor.layout.source_names)
        with scene.opened() as raster:
            self.predictor.check(raster)
        mask = place.with_suffix(suffix_for(raster.header))
        if mask.exists() and not is_prediction(mask):
            raise ShoalError(f"{mask}: is not a prediction of Shoal's, or has been changed since; choose another --out")
        if self.request.polygons and not raster.header.is_on_map:
            raise ShoalError(f"{scene.name}: has no CRS, which --polygons needs")
        probabilities = place.with_name(f"{place.stem}_probability.tif") if self.request.probabilities else None
        polygons = place.with_suffix(".gpkg") if self.request.polygons else None
        for path in filter(None, (probabilities, polygons)):
            refuse_to_overwrite(path)
        return _Job(scene, raster.header, mask, probabilities, polygons)
