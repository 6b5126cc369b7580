"""A trained segmentation model: from an image to a mask in the user's own coding."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from shoal.data.images.coding import Coding, Labels
from shoal.data.images.layout import Layout, reduced_shape, resized
from shoal.data.images.pairs import find_images
from shoal.data.images.rasters import Pixels, Raster, Window, open_raster
from shoal.data.images.writing import is_prediction, no_data_key, suffix_for, value_table, write_mask
from shoal.errors import BadFile, ShoalError
from shoal.nets import EncoderUNet, Ensemble, Segmenter, UNet
from shoal.progress import Progress
from shoal.search.space import Settings
from shoal.tasks.contract import Graph, Port, Request
from shoal.tasks.gradient import restored
from shoal.tasks.segmentation.space import SCRATCH, blocks_of, rounded
from shoal.tasks.segmentation.tiles import Strip, Tiler
from shoal.threads import cores, on_all_cores
from shoal.training.hardware import Hardware, one_core_a_thread

SMALL = 2**21  # pixels


def architecture_of(settings: Settings) -> dict[str, Any]:
    """The arguments that build a network. They are saved, so a model does not depend on the search space."""
    if settings["encoder"] == SCRATCH:
        return {"downscale": settings["downscale"], "blocks": blocks_of(settings)}
    kept = {name: settings[name] for name in ("downscale", "encoder", "depth", "first_stage")}
    return {**kept, "width": rounded(settings["decoder_width"])}


def build(
    architecture: Mapping[str, Any], bands: int, classes: int, weights: Mapping[str, Tensor] | None = None
) -> Segmenter:
    arguments = {name: value for name, value in architecture.items() if name != "downscale"}
    if "blocks" in arguments:
        return Segmenter(UNet(bands, classes, **arguments), bands, architecture["downscale"])
    return Segmenter(EncoderUNet(bands, classes, **arguments, weights=weights), bands, architecture["downscale"])


def tile_for(downscale: int) -> int:
    return min(1024, 768 * downscale)


@dataclass(frozen=True)
class SegmentationModel:
    network: Ensemble  # raw floats (batch, bands, height, width) -> class probabilities
    architectures: Sequence[Mapping[str, Any]]
    layout: Layout
    coding: Coding
    tile: int
    ranges: Sequence[Sequence[float]]  # each band's least and greatest training value
    hardware: Hardware

    @classmethod
    def restore(cls, spec: Mapping[str, Any], tensors: Mapping[str, Tensor], device: str | None) -> "SegmentationModel":
        layout, coding, hardware = Layout(**spec["layout"]), Coding(**spec["coding"]), Hardware.choose(device)
        return cls(
            restored(lambda member: build(member, layout.bands, len(coding.keys)), spec["members"], tensors, hardware),
            spec["members"],
            layout,
            coding,
            spec["tile"],
            spec["ranges"],
            hardware,
        )

    @property
    def classes(self) -> list[str]:
        return self.coding.names

    def spec(self) -> dict[str, Any]:
        return {
            "classes": self.classes,
            "members": list(self.architectures),
            "layout": asdict(self.layout),
            "coding": asdict(self.coding),
            "no_data": no_data_key(self.coding),
            "tile": self.tile,
            "ranges": self.ranges,
        }

    def tensors(self) -> dict[str, Tensor]:
        return self.network.state_dict()

    def predict(self, source: Any) -> NDArray[Any]:
        """The mask of an image file, or of an array of shape (height, width) or (height, width, bands).

        It holds the values or colours of the training masks. A stack of arrays gives a stack of masks.
        """
        if not isinstance(source, str | PathLike) and np.ndim(source) == 4:
            return np.stack([self.predict(image) for image in source])
        with self._opened(source) as raster:
            strips = self.strips(raster, raster.header.whole, lambda text: warnings.warn(text, stacklevel=2))
            return np.asarray(value_table(self.coding)[np.concatenate([labels for _, labels in strips])])

    def predict_files(self, inputs: Sequence[Path], out: Path, progress: Progress, request: Request = Request()) -> str:
        if request.top:
            raise ShoalError("--top lists the likeliest labels, and this model writes masks. Leave it out.")
        jobs = self._targets([found for source in inputs for found in find_images(source)], out)

        def write(job: tuple[Path, Path]) -> None:
            job[0].parent.mkdir(parents=True, exist_ok=True)
            with open_raster(job[1]) as raster:
                write_mask(job[0], self.strips(raster, raster.header.whole, progress.say), raster.header, self.coding)

        def written() -> Iterator[None]:
            """Small images go side by side, on a core each. A large one gets all the cores, and all the memory."""
            small = [(target, image) for target, (image, pixels) in jobs.items() if pixels <= SMALL]
            with one_core_a_thread() if len(small) >= cores() else nullcontext():
                yield from on_all_cores(write, small)
            yield from map(write, [(target, image) for target, (image, pixels) in jobs.items() if pixels > SMALL])

        progress.show("predicting", f"0 of {len(jobs)} images")
        for count, _ in enumerate(written(), start=1):
            progress.show("predicting", f"{count} of {len(jobs)} images")
        return f"Wrote {len(jobs)} mask(s) to {out}"

    def graph(self) -> Graph:
        low, high = np.transpose(self.ranges)[..., None, None]
        meaning = f"values as in the training files ({self.layout.dtype}), with NaN for no data"
        pixels = Port("pixels", "float32", ["batch", self.layout.bands, "height", "width"], meaning, (low, high))
        output = Port(
            "probabilities", "float32", ["batch", len(self.classes), "height", "width"], "of each of `classes`"
        )
        before = ["Decode the image upright, with the training images' bands first."]
        if self.layout.photo_sides:
            before.append(
                "Shrink a photo that is much larger than the training ones (`layout.photo_sides`) to their size."
            )
        before.append(f"Cut an image of more than {self.tile} pixels a side into tiles that overlap, to save memory.")
        return Graph(self.network, [pixels], output, before)

    def graph_inputs(self, source: Any) -> dict[str, Any]:
        with self._opened(source) as raster:
            whole = raster.header.whole
            pixels = resized(
                self.layout.read(raster, whole), reduced_shape(whole, self.layout.reduction(raster.header))
            )
        return {"pixels": np.ascontiguousarray(np.moveaxis(pixels, -1, 0)[None], dtype=np.float32)}

    def strips(self, raster: Raster, area: Window, warn: Callable[[str], None]) -> Iterator[tuple[Window, Labels]]:
        return ((window, labels) for window, labels, _ in self.voted_strips(raster, area, warn))

    def voted_strips(self, raster: Raster, area: Window, warn: Callable[[str], None]) -> Iterator[Strip]:
        glimpses = []

        def read(window: Window) -> Pixels:
            pixels = self.layout.read(raster, window)
            glimpse = pixels[:: 1 + window.height // 32, :: 1 + window.width // 32]
            glimpses.append(glimpse.astype(np.float32).reshape(-1, self.layout.bands))
            return pixels

        tiler = Tiler(self.network, self.hardware, len(self.classes), self.tile)
        yield from tiler.strips(read, area, self.layout.reduction(raster.header))
        if strange := self._strange_bands(np.concatenate(glimpses)):
            warn(f"{raster.header.name}: {'; '.join(strange)}. Is it in other units? Its mask may be wrong.")

    def _strange_bands(self, pixels: NDArray[np.float32]) -> list[str]:
        strange = []
        for band, (values, (low, high)) in enumerate(
            zip(pixels[~np.isnan(pixels[:, 0])].T, self.ranges, strict=True), 1
        ):
            if len(values) == 0:
                break
            span = high - low
            outside = (values < low - span / 4) | (values > high + span / 4)
            squeezed = 0 < np.ptp(values) < span / 100 and (values % 1).any()
            if outside.mean() > 0.25 or squeezed:
                seen = f"{values.min():.4g} to {values.max():.4g}"
                strange.append(f"band {band} runs from {seen}, but from {low:.4g} to {high:.4g} in training")
        return strange

    def _opened(self, source: Any) -> AbstractContextManager[Raster]:
        return open_raster(Path(source)) if isinstance(source, str | PathLike) else nullcontext(self._as_raster(source))

    def _as_raster(self, source: Any) -> Raster:
        pixels = np.asarray(source)
        if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "buif" or pixels.size == 0:
            raise ShoalError(f"Expected numbers of shape (height, width, bands); got {pixels.shape} of {pixels.dtype}.")
        pixels = np.atleast_3d(pixels)
        if pixels.shape[-1] > self.layout.bands + 1 and pixels.shape[0] == self.layout.bands:
            pixels = np.moveaxis(pixels, 0, -1)  # bands first, as rasterio reads them
        return Raster(pixels)

    def _targets(self, images: Sequence[tuple[Path, Path]], out: Path) -> dict[Path, tuple[Path, int]]:
        """Where each mask goes, with its image and that image's pixels. Every problem is found before any writing."""
        if out.is_file():
            raise ShoalError(f"--out {out} is a file. Name a folder for the masks.")
        targets: dict[Path, tuple[Path, int]] = {}
        problems = []
        for image, relative in images:
            try:
                with open_raster(image) as raster:
                    self.layout.check(raster.header)
                    target = out / relative.with_suffix(suffix_for(raster.header))
            except BadFile as problem:
                problems.append(str(problem))
                continue
            if targets.setdefault(target, (image, prod(raster.header.whole[2:])))[0] != image:
                problems.append(f"{image}: its mask and that of {targets[target][0]} would both be {target}")
            elif target.exists() and not is_prediction(target):
                problems.append(f"{target}: exists and is not a prediction of Shoal's; choose another --out")
        if problems:
            raise ShoalError("Nothing was written:" + "".join(f"\n  {problem}" for problem in problems))
        return targets
