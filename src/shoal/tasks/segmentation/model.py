"""A trained segmentation model: from an image to a mask in the user's own coding."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from copy import copy
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from shoal.data.segmentation.coding import Coding
from shoal.data.segmentation.formats import open_raster
from shoal.data.segmentation.layout import Layout, Ranges, reduced_shape, resized
from shoal.data.segmentation.pairs import find_images
from shoal.data.segmentation.rasters import Header, Raster
from shoal.data.segmentation.writing import is_prediction, suffix_for, value_table, write_mask
from shoal.errors import ShoalError
from shoal.nets import EncoderUNet, Segmenter, UNet
from shoal.nets.folding import folded
from shoal.nets.token_unet import SharedPass, TokenUNet
from shoal.options import Options
from shoal.progress import Progress
from shoal.tasks.model import Graph, Model, Request, Spec, TensorSpec
from shoal.tasks.segmentation.inference import Area, Predictor
from shoal.tasks.segmentation.tiles import Strip, Tiler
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

    def __init__(self, spec: Spec, tensors: Mapping[str, Tensor], device: str | None) -> None:
        super().__init__(spec, tensors, device)
        self.layout, self.coding = Layout(**spec["layout"]), Coding(**spec["coding"])
        self.tile: int = spec["tile"]
        self.ranges: Ranges = spec["ranges"]
        self.asks_about_fills = True  # until the user has said what the new images' fill is
        self.whole: nn.Module = self.network
        if reading := spec.get("frozen"):
            state = {name.removeprefix(FROZEN): tensors[name] for name in tensors if name.startswith(FROZEN)}
            encoder = encoder_of(reading, state, reading["blocks_a_stage"])
            self.whole = self.hardware.place(SharedPass(self.network, encoder)).eval()

    @staticmethod
    def build(spec: Spec, architecture: Spec) -> Segmenter:
        return segmenter_of(architecture, spec["layout"]["bands"], len(spec["coding"]["keys"]))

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
        return Predictor(self.tiler, self.layout, self.ranges)

    def with_nodata(self, nodata: float | None) -> Self:
        """For images whose undeclared fill is this value, in place of the one that `fit` was given."""
        if nodata is None:
            return self
        model = copy(self)
        model.layout, model.asks_about_fills = self.layout.with_nodata(Options.parse(nodata=nodata).nodata), False
        return model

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
            strips = model.predictor.strips(raster, raster.header.whole, lambda text: warnings.warn(text, stacklevel=2))
            return np.asarray(value_table(self.coding)[np.concatenate([labels for _, labels, _ in strips])])

    def predict_files(self, inputs: Sequence[Path], out: Path, progress: Progress, request: Request = Request()) -> str:
        if request.top:
            raise ShoalError("--top lists the likeliest labels, and this model writes masks. Leave it out.")
        return f"Wrote {write_masks(self.with_nodata(request.nodata), inputs, out, progress)} mask(s) to {out}"

    def graph(self) -> Graph:
        low, high = np.transpose(self.ranges)[..., None, None]
        meaning = f"values as in the training files ({self.layout.dtype}), with NaN for no data"
        pixels = TensorSpec("pixels", "float32", ["batch", self.layout.bands, "height", "width"], meaning, (low, high))
        output = TensorSpec(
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
        return Graph(self.whole, [pixels], output, before)

    def graph_inputs(self, source: Any) -> dict[str, Any]:
        with self._opened(source) as raster:
            whole = raster.header.whole
            pixels = resized(
                self.layout.read(raster, whole), reduced_shape(whole, self.layout.reduction(raster.header))
            )
        return {"pixels": np.ascontiguousarray(np.moveaxis(pixels, -1, 0)[None], dtype=np.float32)}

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


class _Job(NamedTuple):
    image: Path
    header: Header
    target: Path


def write_masks(model: SegmentationModel, inputs: Sequence[Path], out: Path, progress: Progress) -> int:
    jobs = _jobs([found for source in inputs for found in find_images(source, progress.say)], out, model)

    def write(index: int, strips: Iterable[Strip]) -> None:
        job = jobs[index]
        job.target.parent.mkdir(parents=True, exist_ok=True)
        write_mask(job.target, (strip[:2] for strip in strips), job.header, model.coding)

    areas = [Area(job.image, str(job.image), job.header.whole) for job in jobs]
    model.predictor.each(areas, write, progress, "predicting")
    return len(jobs)


def _jobs(images: Sequence[tuple[Path, Path]], out: Path, model: SegmentationModel) -> list[_Job]:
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
