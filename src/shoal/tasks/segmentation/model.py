"""A trained segmentation model: from an image to a mask in the user's own coding."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from shoal.data.segmentation.coding import IGNORED, Coding, Labels
from shoal.data.segmentation.formats import open_raster
from shoal.data.segmentation.layout import Layout, Ranges, reduced_shape, resized
from shoal.data.segmentation.rasters import Pixels, Raster
from shoal.data.segmentation.scenes import Scene
from shoal.data.segmentation.writing import value_table
from shoal.data.spreadsheets import column_key
from shoal.errors import ShoalError
from shoal.nets import EncoderUNet, Segmenter, UNet
from shoal.nets.folding import folded
from shoal.nets.token_unet import SharedPass, TokenUNet
from shoal.options import Options
from shoal.progress import Progress
from shoal.targets.classes import thresholded
from shoal.tasks.model import Graph, Model, Request, Spec, TensorSpec
from shoal.tasks.segmentation.inference import Predictor
from shoal.tasks.segmentation.outputs import Outputs
from shoal.tasks.segmentation.tiles import OVERLAP, Tiler
from shoal.tasks.segmentation.tokens import encoder_of

FROZEN = "frozen."  # starts the names of the shared encoder's tensors


def segmenter_of(
    architecture: Mapping[str, Any], bands: int, classes: int, weights: Mapping[str, Tensor] | None = None
) -> Segmenter:
    arguments = {name: value for name, value in architecture.items() if name != "downscale"}
    if "encoder" in arguments:
        arguments["weights"] = weights
    network = EncoderUNet if "encoder" in arguments else UNet if "blocks" in arguments else TokenUNet
    return Segmenter(network(bands, classes, **arguments), bands, architecture.get("downscale", 1))


class SegmentationModel(Model):
    """Its network takes raw floats, as (batch, bands, height, width), and gives class probabilities."""

    takes = ("threshold", "probabilities", "polygons", "min_area")

    def __init__(self, spec: Spec, tensors: Mapping[str, Tensor], device: str | None) -> None:
        super().__init__(spec, tensors, device)
        self.layout, self.coding = Layout(**spec["layout"]), Coding(**spec["coding"])
        self.tile: int = spec["tile"]
        self.positive: int | None = spec["positive"]
        self.ranges: Ranges = spec["ranges"]
        self.asks_about_fills = True  # until the user has said what the new images' fill is
        self.whole: nn.Module = self.network
        if reading := spec.get("frozen"):
            state = {name.removeprefix(FROZEN): tensors[name] for name in tensors if name.startswith(FROZEN)}
            encoder = encoder_of(reading, state, reading["blocks_a_stage"])
            self.whole = self.hardware.place(SharedPass(self.network, encoder)).eval()

    @staticmethod
    def build(spec: Spec, architecture: Spec) -> Segmenter:
        return segmenter_of(architecture, len(Layout(**spec["layout"]).all_bands), len(spec["coding"]["keys"]))

    @cached_property
    def tiler(self) -> Tiler:
        low, high = torch.tensor(self.ranges, dtype=torch.float32).T[..., None, None]
        example = torch.lerp(low, high, (torch.arange(64 * 64) % 61).view(1, 1, 64, 64) / 60)
        network = self.hardware.place(folded(self.whole, example.to(self.hardware.device)))
        if isinstance(network, SharedPass):
            network.encoder = network.encoder.faster(self.hardware.bf16)
        return Tiler(network, self.hardware, len(self.classes), self.tile)

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.tiler, self.layout, self.ranges, self.asks_about_fills)

    def with_nodata(self, nodata: float | None) -> Self:
        """For images whose undeclared fill is this value, in place of the one that `fit` was given."""
        if nodata is None:
            return self
        model = copy(self)
        model.layout, model.asks_about_fills = self.layout.with_nodata(Options.parse(nodata=nodata).nodata), False
        return model

    def predict(self, source: Any, *, nodata: float | None = None, threshold: float | None = None) -> NDArray[Any]:
        """The mask of an image file, or of an array of shape (height, width) or (height, width, bands).

        It holds the values or colours of the training masks. A stack of arrays gives a stack of masks. A model of
        several sources takes a dict of them by name. `nodata` is a fill value that the image does not declare, and
        `threshold` the probability from which a pixel is of the positive class.
        """
        table = value_table(self.coding)
        return self._answers(source, self._predictor(nodata, threshold), lambda labels, _: table[labels])

    def predict_proba(self, source: Any, *, nodata: float | None = None) -> NDArray[np.float32]:
        """(height, width, classes) in the order of `classes`, with NaN where there is no data."""

        def known(labels: Labels, probabilities: NDArray[np.float32]) -> NDArray[np.float32]:
            return np.where((labels == IGNORED)[..., None], np.nan, np.moveaxis(probabilities, 0, -1))

        return self._answers(source, self._predictor(nodata, None), known)

    def predict_files(self, inputs: Sequence[Path], out: Path, progress: Progress, request: Request = Request()) -> str:
        predictor = self._predictor(request.nodata, request.threshold)
        return Outputs(predictor, self.coding, self.positive, request).write(inputs, out, progress)

    def _predictor(self, nodata: float | None, threshold: float | None) -> Predictor:
        predictor = self.with_nodata(nodata).predictor
        if threshold is None:
            return predictor
        return replace(predictor, tiler=replace(self.tiler, threshold=thresholded(self.positive, threshold)))

    def _answers(self, source: Any, predictor: Predictor, of_strip: Callable[..., NDArray[Any]]) -> NDArray[Any]:
        if not isinstance(source, str | PathLike | Mapping) and np.ndim(source) == 4:
            return np.stack([self._answers(image, predictor, of_strip) for image in source])
        with self._opened(source) as raster:
            predictor.check(raster)
            strips = predictor.strips(raster, raster.header.whole, lambda text: warnings.warn(text, stacklevel=2))
            return np.concatenate([of_strip(*strip[1:]) for strip in strips])

    def graph(self) -> Graph:
        low, high = np.transpose(self.ranges)[..., None, None]
        meaning = f"values as in the training files ({self.layout.dtype}), with NaN for no data"
        pixels = TensorSpec(
            "pixels", "float32", ["batch", len(self.layout.all_bands), "height", "width"], meaning, (low, high)
        )
        output = TensorSpec(
            "probabilities", "float32", ["batch", len(self.classes), "height", "width"], "of each of `classes`"
        )
        before = ["Decode the image upright, with the training images' bands first."]
        if self.layout.further:
            before.append(
                "Bring every source onto the first one's grid, and stack their bands as `sources` lists them."
            )
        if any(band.name or band.is_scaled for band in self.layout.wanted):
            before.append("Bring the bands to the order, the scale and the offset of `layout.declared`.")
        if self.layout.pixel_size:
            before.append(f"Resample a map to pixels of {self.layout.pixel_size:.4g} {self.layout.pixel_unit}.")
        if self.layout.photo_sides:
            before.append(
                "Shrink a photo that is much larger than the training ones (`layout.photo_sides`) to their size."
            )
        before.append(f"Cut an image of more than {self.tile} pixels a side into tiles that overlap, to save memory.")
        metadata = {
            "bands": [band._asdict() for band in self.layout.all_bands],
            "sources": {name: list(range(span.start, span.stop)) for name, span in self.layout.spans.items()},
            "pixel_size": self.layout.pixel_size,
            "pixel_unit": self.layout.pixel_unit,
            "class_values": value_table(self.coding)[: len(self.classes)].tolist(),
            "tile_size": self.tile,
            "tile_overlap": round(self.tile * OVERLAP),
        }
        return Graph(self.whole, [pixels], output, before, metadata)

    def graph_inputs(self, source: Any) -> dict[str, Any]:
        with self._opened(source) as raster:
            self.predictor.check(raster)
            whole = raster.header.whole
            pixels = resized(
                self.layout.read(raster, whole), reduced_shape(whole, self.layout.reduction(raster.header))
            )
        return {"pixels": np.ascontiguousarray(np.moveaxis(pixels, -1, 0)[None], dtype=np.float32)}

    @contextmanager
    def _opened(self, source: Any) -> Iterator[Raster]:
        names = self.layout.source_names
        if not isinstance(source, Mapping):
            is_stacked = len(names) > 1 and not isinstance(source, str | PathLike)
            pixels = _as_pixels(source, len(self.layout.all_bands)) if is_stacked else np.zeros(0)
            is_whole = pixels.shape[-1] == len(self.layout.all_bands)
            source = (
                {name: pixels[..., span] for name, span in self.layout.spans.items()}
                if is_whole
                else {names[0]: source}
            )
        given = Scene({column_key(name): one for name, one in source.items()}, "The dict of sources").only(names)
        with ExitStack() as stack:
            first, *others = (
                stack.enter_context(open_raster(Path(one)))
                if isinstance(one, str | PathLike)
                else Raster(_as_pixels(one, layout.bands))
                for one, layout in zip(given.files.values(), [self.layout, *self.layout.others.values()], strict=True)
            )
            first.others = dict(zip(names[1:], others, strict=True))
            yield first


def _as_pixels(source: Any, bands: int) -> Pixels:
    pixels = np.asarray(source)
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "buif" or pixels.size == 0:
        raise ShoalError(f"Expected numbers of shape (height, width, bands); got {pixels.shape} of {pixels.dtype}.")
    pixels = np.atleast_3d(pixels)
    is_bands_first = pixels.shape[-1] > bands + 1 and pixels.shape[0] == bands  # as rasterio reads them
    return np.moveaxis(pixels, 0, -1) if is_bands_first else pixels
