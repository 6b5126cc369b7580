"""A trained segmentation model: from an image to a mask in the user's own coding."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shoal.data.images.coding import Coding, Labels
from shoal.data.images.layout import Layout, Ranges, reduced_shape, resized
from shoal.data.images.opening import open_raster
from shoal.data.images.rasters import Pixels, Raster, Window
from shoal.data.images.writing import no_data_key, value_table
from shoal.errors import ShoalError
from shoal.nets import EncoderUNet, Ensemble, Segmenter, UNet
from shoal.nets.folding import folded
from shoal.options import Options
from shoal.progress import Progress
from shoal.search.space import Settings
from shoal.tasks.contract import Graph, Port, Request
from shoal.tasks.gradient import restored
from shoal.tasks.segmentation.mask_files import write_masks
from shoal.tasks.segmentation.space import SCRATCH, blocks_of, rounded
from shoal.tasks.segmentation.tiles import Strip, Tiler
from shoal.training.hardware import Hardware

LARGEST_WINDOW = 4096  # pixels a side that are read for one tile of a finer map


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
    ranges: Ranges
    hardware: Hardware
    asks_about_fills: bool = True  # until the user has said what the new images' fill is

    @classmethod
    def restore(cls, spec: Mapping[str, Any], tensors: Mapping[str, Tensor], device: str | None) -> "SegmentationModel":
        layout, coding, hardware = Layout.of_model(spec), Coding(**spec["coding"]), Hardware.choose(device)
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

    @cached_property
    def tiler(self) -> Tiler:
        low, high = torch.tensor(self.ranges, dtype=torch.float32).T[..., None, None]
        example = torch.lerp(low, high, (torch.arange(64 * 64) % 61).view(1, 1, 64, 64) / 60)
        network = self.hardware.place(folded(self.network, example.to(self.hardware.device)))
        return Tiler(network, self.hardware, len(self.classes), self.tile)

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

    def with_nodata(self, nodata: float | None) -> "SegmentationModel":
        """For images whose undeclared fill is this value, in place of the one that `fit` was given."""
        if nodata is None:
            return self
        layout = self.layout.with_nodata(Options.parse(nodata=nodata).nodata)
        return replace(self, layout=layout, asks_about_fills=False)

    def check(self, raster: Raster) -> None:
        self.layout.check(raster, self.ranges if self.asks_about_fills else None)

    def predict(self, source: Any, *, nodata: float | None = None) -> NDArray[Any]:
        """The mask of an image file, or of an array of shape (height, width) or (height, width, bands).

        It holds the values or colours of the training masks. A stack of arrays gives a stack of masks.
        `nodata` is a fill value that the image does not declare.
        """
        model = self.with_nodata(nodata)
        if not isinstance(source, str | PathLike) and np.ndim(source) == 4:
            return np.stack([model.predict(image) for image in source])
        with model._opened(source) as raster:
            strips = model.strips(raster, raster.header.whole, lambda text: warnings.warn(text, stacklevel=2))
            return np.asarray(value_table(self.coding)[np.concatenate([labels for _, labels in strips])])

    def predict_files(self, inputs: Sequence[Path], out: Path, progress: Progress, request: Request = Request()) -> str:
        if request.top:
            raise ShoalError("--top lists the likeliest labels, and this model writes masks. Leave it out.")
        return f"Wrote {write_masks(self.with_nodata(request.nodata), inputs, out, progress)} mask(s) to {out}"

    def graph(self) -> Graph:
        low, high = np.transpose(self.ranges)[..., None, None]
        meaning = f"values as in the training files ({self.layout.dtype}), with NaN for no data"
        pixels = Port("pixels", "float32", ["batch", self.layout.bands, "height", "width"], meaning, (low, high))
        output = Port(
            "probabilities", "float32", ["batch", len(self.classes), "height", "width"], "of each of `classes`"
        )
        before = ["Decode the image upright, with the training images' bands first."]
        if any(band.name or band.is_scaled for band in self.layout.wanted):
            before.append("Bring the bands to the order, the scale and the offset of `layout.declared`.")
        if self.layout.pixel_size:
            before.append(f"Resample a map to pixels of {self.layout.pixel_size:.4g} {self.layout.pixel_unit}.")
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
            glimpses.append(_glimpse(pixels))
            return pixels

        tiler, reduction = self.tiler, self.layout.reduction(raster.header)
        if self.layout.pixel_size and reduction > 1:
            tiler = replace(tiler, tile=min(self.tile, int(LARGEST_WINDOW / reduction)))
        yield from tiler.strips(read, area, reduction)
        self._check_bands(np.concatenate(glimpses, axis=1), raster.header.name, warn)

    def strips_of_each(
        self, rasters: Sequence[Raster], area: Window, warn: Callable[[str], None]
    ) -> Iterable[Iterable[Strip]]:
        """For one of the tiler's `batches`."""
        reductions = {self.layout.reduction(raster.header) for raster in rasters}
        if len(rasters) == 1 or len(reductions) > 1 or min(reductions) < 1:
            return [self.voted_strips(raster, area, warn) for raster in rasters]
        images = [self.layout.read(raster, area) for raster in rasters]
        for raster, pixels in zip(rasters, images, strict=True):
            self._check_bands(_glimpse(pixels), raster.header.name, warn)
        return [[strip] for strip in self.tiler.together(images, area, reductions.pop())]

    def _check_bands(self, glimpse: NDArray[np.float32], name: str, warn: Callable[[str], None]) -> None:
        known = glimpse[:, ~np.isnan(glimpse[0])]
        if known.size == 0:
            return
        low, high = np.transpose(self.ranges)
        span, least, greatest = high - low, known.min(axis=1), known.max(axis=1)
        outside = (np.abs(known - (low + high)[:, None] / 2) > 0.75 * span[:, None]).mean(axis=1) > 0.25
        squeezed = (least < greatest) & (greatest - least < span / 100) & (known != known.round()).any(axis=1)
        strange = [
            f"band {self.layout.wanted[n].name or n + 1} runs from {least[n]:.4g} to {greatest[n]:.4g}, "
            f"but from {low[n]:.4g} to {high[n]:.4g} in training"
            for n in np.flatnonzero(outside | squeezed)
        ]
        if strange:
            warn(f"{name}: {'; '.join(strange)}. Is it in other units? Its mask may be wrong.")

    @contextmanager
    def _opened(self, source: Any) -> Iterator[Raster]:
        is_file = isinstance(source, str | PathLike)
        with open_raster(Path(source)) if is_file else nullcontext(self._as_raster(source)) as raster:
            self.check(raster)
            yield raster

    def _as_raster(self, source: Any) -> Raster:
        pixels = np.asarray(source)
        if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "buif" or pixels.size == 0:
            raise ShoalError(f"Expected numbers of shape (height, width, bands); got {pixels.shape} of {pixels.dtype}.")
        pixels = np.atleast_3d(pixels)
        if pixels.shape[-1] > self.layout.bands + 1 and pixels.shape[0] == self.layout.bands:
            pixels = np.moveaxis(pixels, 0, -1)  # bands first, as rasterio reads them
        return Raster(pixels)


def _glimpse(pixels: Pixels) -> NDArray[np.float32]:
    """(bands, about a thousand pixels)"""
    few = pixels[:: 1 + pixels.shape[0] // 32, :: 1 + pixels.shape[1] // 32]
    return few.reshape(-1, pixels.shape[-1]).T.astype(np.float32, order="C")
