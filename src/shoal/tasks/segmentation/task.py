"""Images and masks as a task for the pipeline. Torch is imported only when there is training to do."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from math import prod, sqrt
from statistics import median
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal.data.cache import MappedFile
from shoal.data.samples import Indices
from shoal.data.segmentation.areas import Hectares
from shoal.data.segmentation.coding import IGNORED
from shoal.data.segmentation.dataset import ImageSet
from shoal.data.segmentation.pairs import unused_folders
from shoal.data.segmentation.rasters import Band
from shoal.data.segmentation.scan import pooled
from shoal.data.split import Split
from shoal.errors import ShoalError, listing
from shoal.options import Options
from shoal.progress import Progress
from shoal.search.recipes import Recipe
from shoal.targets.masks import Masks, counts_of, iou
from shoal.targets.metrics import Statistics
from shoal.tasks.contract import Explanation, Prepared, Setup, Task
from shoal.tasks.pretrained import fetch_weights
from shoal.tasks.segmentation.explanation import mask_pictures
from shoal.tasks.segmentation.parts import Cutting
from shoal.tasks.segmentation.recipes import Traits, harmless_flips, is_frozen, mask_recipes, wanted_encoders

if TYPE_CHECKING:
    from shoal.tasks.segmentation.frozen_route import Encoded
    from shoal.tasks.segmentation.model import SegmentationModel
    from shoal.tasks.segmentation.tiles import Strip

LOADING_SECONDS = 1.8  # to build and fold the saved networks, and for Python to unload timm
DETAIL_KEPT = 0.8  # the IoU that every class must keep when its masks are shifted by one output pixel


class SegmentationTask(Task[Masks, "SegmentationModel"]):
    def __init__(self, images: ImageSet, options: Options, classes: Sequence[str], positive: int | None) -> None:
        target = Masks(classes, np.array([item.class_pixels for item in images.items]), positive)
        super().__init__(images.samples, target, images.fingerprint, options, images.notes)
        self.images = images
        self._cutting, self._encoding_seconds = Cutting(), 0.0  # until a frozen encoder is prepared

    def summary(self) -> list[str]:
        items, layout = self.images.items, self.images.layout
        sizes = sorted({(item.window.width, item.window.height) for item in items}, key=prod)
        extremes = " to ".join(dict.fromkeys(f"{width}x{height}" for width, height in (sizes[0], sizes[-1])))
        counts = self.target.pixels.sum(axis=0)
        total = sum(prod(item.labels.shape) for item in items)
        shares = [f"{name} ({count / total:.1%})" for name, count in zip(self.target.classes, counts, strict=True)]
        what = (
            f"{len(items)} blocks of {len(set(self.images.rows))} scene(s)"
            if items[0].is_block
            else f"{len(items)} images"
        )
        named_by = "name" if self.images.coding.class_names else "mask value"
        unlabelled = f"; {total - counts.sum():,} pixels are not labelled" if counts.sum() < total else ""
        return [
            f"{what} of {extremes} pixels, {len(layout.all_bands)} band(s), {layout.dtype}",
            f"{len(self.target.classes)} classes, by {named_by}: {listing(shares, 30)}{unlabelled}",
            *declared_lines(self.images),
        ]

    def prepare(self, setup: Setup, progress: Progress) -> Prepared:
        from shoal.tasks.segmentation.trainer import UNetTrainer

        weights = self._weights(setup.earlier, progress)
        traits, frozen = self._traits(setup.split.folds[0].train), [name for name in weights if is_frozen(name)]
        if len(frozen) > 1:
            raise ShoalError(f"--set encoder takes one frozen encoder, which all members share; not {listing(frozen)}.")
        encoded = self._encode(frozen[0], weights, traits, setup, progress) if frozen else None
        names = [name for name in weights if encoded or name not in frozen]
        trained = {name: weights[name] for name in names if name not in frozen}
        choices: dict[str, Any] = {"encoders": names}
        if encoded is None:
            trainer = UNetTrainer(self.images, self.target, trained, self.options, self._cutting, None)
            return Prepared(trainer, partial(self._recipes, names), choices)
        self._cutting, self._encoding_seconds = encoded.encoding.cutting, encoded.testing_seconds
        trainer = UNetTrainer(self.images, self.target, trained, self.options, self._cutting, encoded.tokens)
        choices |= {"encoding": asdict(encoded.encoding), "tiles": len(encoded.tokens.entries)}
        recipes = partial(self._recipes, names, pitch=encoded.encoding.pitch)
        return Prepared(trainer, recipes, choices, [encoded.note], trainer.shared_tensors, has_learned=True)

    def closing_seconds(self, split: Split, validation_seconds: float, explains: bool) -> float:
        def pixels(samples: Indices) -> int:
            return sum(prod(self.images.items[index].labels.shape) for index in samples)

        validated = min(self._cutting.validated, pixels(split.folds[0].validation))
        predicting = validation_seconds * pixels(split.test) / validated
        drawing = predicting * 3 * explains / max(3, len(split.test))  # the report's three masks
        reading = self.images.read_seconds * len(split.test) / len(self.samples)
        return 1.2 * (predicting + drawing) + 1.5 * reading + (self._encoding_seconds or LOADING_SECONDS)

    def test(self, model: SegmentationModel, samples: Indices, progress: Progress) -> Statistics:
        from shoal.tasks.segmentation.inference import Area

        statistics = self.target.statistics(len(samples), for_test=True)
        pairs = [self.images.pairs[self.images.rows[index]] for index in samples]

        def score(row: int, strips: Iterable[Strip]) -> None:
            with pairs[row].scene.opened() as image, pairs[row].opened_mask(image.header) as mask:
                ground = Hectares(image.header) if image.header.is_on_map else None
                for window, labels, votes in strips:
                    truth = self.images.truth(samples[row], mask, window)
                    self.target.count(statistics[row], truth, labels, votes)
                    if ground:
                        counted = (
                            np.where(np.maximum(truth, labels) == IGNORED, IGNORED, one) for one in (truth, labels)
                        )
                        statistics[row]["hectares"] += [ground.by_label(one, window)[: len(votes)] for one in counted]

        windows = [self.images.items[index].window for index in samples]
        areas = [Area(pair.scene, window) for pair, window in zip(pairs, windows, strict=True)]
        model.with_nodata(self.options.nodata).predictor.each(areas, score, progress, "testing")
        return statistics

    def explain(self, model: SegmentationModel, split: Split, statistics: Statistics) -> Explanation:
        return Explanation([], mask_pictures(self.images, model, split.test, statistics) if len(split.test) else [])

    def _weights(self, earlier: Mapping[str, Any] | None, progress: Progress) -> dict[str, MappedFile]:
        weights = {}
        for name in earlier["encoders"] if earlier else wanted_encoders(self.options.set, self.options.published):
            try:
                weights[name] = fetch_weights(name)
            except ShoalError as error:
                if earlier or "encoder" in self.options.set:
                    raise
                progress.say(f"{error} Going on without.")
        if not weights and wanted_encoders(self.options.set, self.options.published) and not earlier:
            progress.say("Searching from scratch.")
        return weights

    def _encode(
        self, name: str, weights: Mapping[str, MappedFile], traits: Traits, setup: Setup, progress: Progress
    ) -> Encoded | None:
        """None if the pins, the cap on parameters or the time leave the frozen encoder out."""
        from shoal.tasks.segmentation.frozen_route import FrozenRoute

        recipes = mask_recipes(traits, list(weights), self.options.set, self.options.published)
        if recipes[0].defaults()["encoder"] != name:
            return None
        pitch, flips = recipes[0].settings["pitch"], recipes[0].defaults()["flips"]
        if pitch.free:
            raise ShoalError("--set pitch takes one value, since it is decided before the search.")
        route = FrozenRoute(
            self.images, name, weights[name], replace(traits, flips=flips), setup, self.options, progress
        )
        return route.encoded(pitch.default if "pitch" in self.options.set else None, is_alone=len(recipes) == 1)

    def _recipes(self, encoders: list[str], train: Indices, pitch: int = 0) -> list[Recipe]:
        traits = replace(self._traits(train), pitch=pitch)
        return mask_recipes(traits, encoders, self.options.set, self.options.published)

    def _traits(self, train: Indices) -> Traits:
        side = median(sqrt(prod(self.images.items[index].labels.shape)) for index in train)
        assert self.images.cache is not None
        flips = harmless_flips(self.images.cache, [self.images.items[index] for index in train])
        return Traits(
            side,
            self._downscale(train),
            flips,
            self.options.tile,
            len(self.images.layout.spans),
            len(self.target.classes),
        )

    def _downscale(self, train: Indices) -> int:
        """Half resolution is four times as fast. It is the default unless it would blur thin classes away."""
        assert self.images.cache is not None
        shifted = self.target.statistics(1)
        for index in train[:: 1 + len(train) // 64]:
            labels = self.images.cache[self.images.items[index].labels][:1024, :1024]
            if labels.min() < IGNORED and min(labels.shape) > 2:
                self.target.count(shifted[0], labels[2:, 2:], labels[:-2, :-2])
        pixels = shifted["truth"][0]
        common = pixels > 0.01 * pixels.sum()
        if common.sum() < 2:
            common = pixels > 0
        return 2 if iou(counts_of(shifted)[0])[common].min(initial=1.0) >= DETAIL_KEPT else 1


def declared_lines(images: ImageSet) -> list[str]:
    layout = images.layout
    ranges = pooled(np.array([item.moments for item in images.items]))[:, 3:].tolist()
    bands = [_band(number, band, *ranges[number]) for number, band in enumerate(layout.all_bands)]
    facts = {
        "Sources": listing(layout.source_names, 30) if layout.further else "",
        "Bands": listing(bands, 30),
        "Pixel size": f"{layout.pixel_size:.4g} {layout.pixel_unit}" if layout.pixel_size else "",
        "CRS": listing(layout.crs),
        "No data": listing(images.no_data),
        "Folders that are not used": listing(unused_folders(images.source, images.pairs), 30),
    }
    return [f"{title}: {fact}" for title, fact in facts.items() if fact]


def _band(number: int, band: Band, least: float, greatest: float) -> str:
    low, high = sorted(value * band.scale + band.offset for value in (least, greatest))
    measured = f"{low:.5g} to {high:.5g} {band.unit}".strip()
    scaling = f", stored with {band.scaling}" if band.is_scaled else ""
    return f"{band.name or band.colour or number + 1} ({measured}{scaling})"
