"""Images and masks as a task for the pipeline. Torch is imported only when there is training to do."""

from collections.abc import Iterable, Mapping, Sequence
from math import prod, sqrt
from statistics import median
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.cache import MappedFile
from shoal.data.images.coding import IGNORED, Labels
from shoal.data.images.dataset import ImageSet
from shoal.data.images.opening import open_raster
from shoal.data.images.scan import pooled
from shoal.data.samples import Indices
from shoal.data.split import Split
from shoal.errors import ShoalError, listing
from shoal.options import Options
from shoal.progress import Progress
from shoal.search.contract import Member
from shoal.search.evidence import Metric, Tallies
from shoal.search.space import SearchSpace
from shoal.tasks.class_exhibits import SCORE_BINS, class_exhibits, score_counts
from shoal.tasks.class_scores import ACCURACY, MEAN_DICE, MEAN_IOU, confusion_of, dice, iou, tally, tally_of
from shoal.tasks.contract import Explanation, Model, Prepared, Setup
from shoal.tasks.exhibits import Exhibit
from shoal.tasks.pretrained import fetch_weights
from shoal.tasks.segmentation.description import declared_lines
from shoal.tasks.segmentation.evidence import mask_pictures
from shoal.tasks.segmentation.orientation import harmless_flips
from shoal.tasks.segmentation.space import Traits, search_space, wanted_encoders

if TYPE_CHECKING:
    from shoal.tasks.segmentation.model import SegmentationModel
    from shoal.tasks.segmentation.tiles import Strip
    from shoal.tasks.segmentation.trainer import UNetTrainer

MOST_CONFUSED = 40  # classes for which each test image keeps a confusion matrix
DETAIL_KEPT = 0.8  # the IoU that every class must keep when its masks are shifted by one output pixel


class SegmentationTask:
    default_swarm = "pso"
    metrics: Sequence[Metric] = (MEAN_IOU, MEAN_DICE, ACCURACY)
    column_names: Sequence[str] = ()

    def __init__(self, images: ImageSet, options: Options, classes: Sequence[str]) -> None:
        self.images, self.options, self.classes = images, options, classes
        self.samples, self.fingerprint, self.notes = images.samples, images.fingerprint, images.notes

    def summary(self) -> list[str]:
        items, layout = self.images.items, self.images.layout
        sizes = sorted({(item.window.width, item.window.height) for item in items}, key=prod)
        extremes = " to ".join(dict.fromkeys(f"{width}x{height}" for width, height in (sizes[0], sizes[-1])))
        counts = np.sum([item.class_pixels for item in items], axis=0)
        total = sum(prod(item.labels.shape) for item in items)
        shares = [f"{name} ({count / total:.1%})" for name, count in zip(self.classes, counts, strict=True)]
        what = (
            f"{len(items)} blocks of {len(set(self.images.rows))} scene(s)"
            if items[0].is_block
            else f"{len(items)} images"
        )
        named_by = "name" if self.images.coding.class_names else "mask value"
        unlabelled = f"; {total - counts.sum():,} pixels are not labelled" if counts.sum() < total else ""
        return [
            f"{what} of {extremes} pixels, {layout.bands} band(s), {layout.dtype}",
            f"{len(self.classes)} classes, by {named_by}: {listing(shares, 30)}{unlabelled}",
            *declared_lines(self.images),
        ]

    def prepare(self, setup: Setup, progress: Progress) -> Prepared:
        earlier = setup.earlier
        names = earlier["encoders"] if earlier else wanted_encoders(self.options.set, self.options.published)
        weights = {}
        try:
            for name in names:
                weights[name] = fetch_weights(name)
        except ShoalError as error:
            if earlier or "encoder" in self.options.set:
                raise
            progress.say(f"{error} Going on without." if weights else f"{error} Searching from scratch.")
        return Prepared(self._trainer(weights), {"encoders": list(weights)})

    def space(self, prepared: Prepared, train: Indices) -> SearchSpace:
        side = median(sqrt(prod(self.images.items[index].labels.shape)) for index in train)
        assert self.images.cache is not None
        flips = harmless_flips(self.images.cache, [self.images.items[index] for index in train])
        traits = Traits(side, self._downscale(train), flips, self.options.tile)
        return search_space(traits, prepared.choices["encoders"], self.options.set, self.options.published)

    def closing_seconds(self, split: Split, validation_seconds: float) -> float:
        from shoal.tasks.segmentation.trainer import VALIDATION_PIXELS

        def pixels(samples: Indices) -> int:
            return sum(prod(self.images.items[index].labels.shape) for index in samples)

        predicting = validation_seconds * pixels(split.test) / min(VALIDATION_PIXELS, pixels(split.folds[0].validation))
        drawing = predicting * 3 / max(3, len(split.test))  # the report's three masks
        reading = self.images.read_seconds * len(split.test) / len(self.samples)
        return 1.2 * (predicting + drawing) + 1.5 * reading

    def assemble(self, members: Sequence[Member], trained_on: Indices) -> Model:
        from shoal.tasks.segmentation.model import SegmentationModel, architecture_of, tile_for

        trainer = self._trainer({})
        return SegmentationModel(
            trainer.hardware.place(trainer.ensemble(members)),
            [architecture_of(member.settings) for member in members],
            self.images.layout,
            self.images.coding,
            self.options.tile or tile_for(min(member.settings["downscale"] for member in members)),
            pooled(np.array([self.images.items[index].moments for index in trained_on]))[:, 3:].tolist(),
            trainer.hardware,
        )

    def test(self, model: "SegmentationModel", samples: Indices, progress: Progress) -> Tallies:
        """Under a tally's three rows stand the confusion matrix and, for two classes, the counts of their scores."""
        from shoal.tasks.segmentation.many import Area, predict_each

        count = len(self.classes)
        tallies = np.zeros((len(samples), 3 + count * (count <= MOST_CONFUSED) + SCORE_BINS * (count == 2), count))
        pairs = [self.images.pairs[self.images.rows[index]] for index in samples]

        def score(row: int, strips: "Iterable[Strip]") -> None:
            with open_raster(pairs[row].mask, pairs[row].mask_name) as mask:
                for window, labels, votes in strips:
                    truth = self.images.truth(samples[row], mask, window)
                    confusion = confusion_of(truth, labels, count)
                    parts = [tally_of(confusion), confusion, *([_scores(truth, labels, votes)] if count == 2 else [])]
                    tallies[row] += np.concatenate(parts)[: tallies.shape[1]]

        windows = [self.images.items[index].window for index in samples]
        areas = [Area(pair.image, pair.image_name, window) for pair, window in zip(pairs, windows, strict=True)]
        predict_each(model.with_nodata(self.options.nodata), areas, score, progress, "testing")
        return tallies

    def explain(self, model: "SegmentationModel", split: Split, tallies: Tallies) -> Explanation:
        return Explanation([], mask_pictures(self.images, model, split.test, tallies) if len(split.test) else [])

    def exhibits(self, tallies: Tallies, tested: Indices) -> list[Exhibit]:
        confusion, scores = np.split(tallies.sum(axis=0)[3:], [len(self.classes)])
        return class_exhibits(self.classes, confusion, scores, "pixels") if len(confusion) else []

    def trivial(self, trained_on: Indices, tallies: Tallies, tested: Indices) -> tuple[str, Tallies]:
        pixels = np.sum([self.images.items[index].class_pixels for index in trained_on], axis=0)
        truth, guess = tallies[:, 1], np.arange(len(pixels)) == pixels.argmax()
        return "the commonest class everywhere", np.stack([truth * guess, truth, truth.sum(1)[:, None] * guess], axis=1)

    def by_class(self, tallies: Tallies) -> dict[str, dict[str, float | None]]:
        sums = tallies.sum(axis=0)
        columns = zip(self.classes, iou(sums).tolist(), dice(sums).tolist(), sums[1].tolist(), strict=True)
        return {
            name: {
                "iou": overlap if pixels else None,
                "dice": twice if pixels else None,
                "pixels": int(pixels),
            }
            for name, overlap, twice, pixels in columns
        }

    def never_predicted(self, tallies: Tallies) -> list[str]:
        _, truth, predicted = tallies.sum(axis=0)[:3]
        return [self.classes[number] for number in np.flatnonzero((truth > 0) & (predicted == 0)).tolist()]

    def columns(self, tallies: Tallies) -> dict[str, list[Any]]:
        overlaps = np.where(tallies[:, 1] > 0, iou(tallies), None).T.tolist()  # type: ignore[call-overload]
        scores = {f"iou {name}": column for name, column in zip(self.classes, overlaps, strict=True)}
        return {"pixels": tallies[:, 1].sum(axis=1).astype(int).tolist(), **scores}

    def _trainer(self, weights: Mapping[str, MappedFile]) -> "UNetTrainer":
        from shoal.tasks.segmentation.trainer import UNetTrainer

        assert self.images.cache is not None
        return UNetTrainer(self.images.cache, self.images.items, weights, self.options.tile, self.options.device)

    def _downscale(self, train: Indices) -> int:
        """Half resolution is four times as fast. It is the default unless it would blur thin classes away."""
        assert self.images.cache is not None
        sums = np.zeros((3, len(self.classes)))
        for index in train[:: 1 + len(train) // 64]:
            labels = self.images.cache[self.images.items[index].labels][:1024, :1024]
            if labels.min() < IGNORED and min(labels.shape) > 2:
                sums += tally(labels[2:, 2:], labels[:-2, :-2], len(self.classes))
        common = sums[1] > 0.01 * sums[1].sum()
        common |= sums[1] > 0 if common.sum() < 2 else False
        return 2 if iou(sums)[common].min(initial=1.0) >= DETAIL_KEPT else 1


def _scores(truth: Labels, predicted: Labels, votes: NDArray[np.float32]) -> NDArray[np.intp]:
    """Of every other pixel each way, which is plenty for a curve."""
    truth, votes = truth[::2, ::2], votes[:, ::2, ::2]
    counted = (truth < 2) & (predicted[::2, ::2] < 2)
    return score_counts(truth[counted], votes[1][counted] / votes.sum(axis=0)[counted])
