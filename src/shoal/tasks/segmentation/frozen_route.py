"""Times the frozen encoder, decides what the budget affords of it, and fills the cache of its features."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np
import torch

from shoal import clock
from shoal.data.cache import ARRAYS, FEATURES, CacheWriter, MappedFile, code_digest, remembered
from shoal.data.samples import Indices
from shoal.data.segmentation.coding import IGNORED
from shoal.data.segmentation.dataset import ImageSet
from shoal.data.segmentation.scan import band_statistics
from shoal.nets.dinov2 import PATCH, STAGES, DinoV2
from shoal.nets.token_unet import TokenEncoder, band_groups
from shoal.options import Options
from shoal.progress import Progress
from shoal.tasks.contract import Setup
from shoal.tasks.segmentation.encoding import VALIDATING, Encoding, Shape, afforded, at_pitch, usual_pitch, work_of
from shoal.tasks.segmentation.parts import Part
from shoal.tasks.segmentation.recipes import Traits
from shoal.tasks.segmentation.tiles import OVERLAP
from shoal.tasks.segmentation.tokens import VIEWS, Entry, Extractor, Frozen, Tokens
from shoal.training.hardware import Hardware, a_core_each

# The encoder's share of the time, on the training images and the test ones. Once a decoder has had its first seconds,
# it gains more from further ones than from finer features.
FIRST_SHARE, FIRST_SECONDS, LATER_SHARE = 0.72, 50.0, 0.4
RESERVED = 5.0  # seconds that the search needs, however short it is
COUNTED_WORK = 400_000  # of a run without a clock
COUNTED_VIEWS = 2
MOST_BYTES = 4 * 2**30  # of features on disk
ROOM = 500_000  # parameters that --max-params must leave beside the encoder
TIMED_SIDE = 20  # tokens
PICTURES = 3  # test images that the report predicts again, one at a time
MARGIN = 1.08  # on the test's time


class Encoded(NamedTuple):
    encoding: Encoding
    tokens: Tokens
    testing_seconds: float  # of the encoder, for one split
    note: str


@dataclass
class FrozenRoute:
    images: ImageSet
    name: str
    weights: MappedFile
    traits: Traits
    setup: Setup
    options: Options
    progress: Progress

    def __post_init__(self) -> None:
        self.hardware = Hardware.choose(self.options.device)
        self.train = self.setup.split.folds[0].train
        self.groups = len(band_groups(self.images.layout.bands))

    @cached_property
    def transformer(self) -> DinoV2:
        return self.hardware.place(DinoV2(*Frozen(self.weights, {}).state()))

    @cached_property
    def faster(self) -> DinoV2:
        return self.transformer.faster(self.hardware.bf16)

    @cached_property
    def speed(self) -> float:
        """Work a second, on all cores. A GPU's first pass is start-up, and is not counted."""
        transformer, is_cpu = self.faster, self.hardware.device.type == "cpu"

        def run(picture: torch.Tensor) -> None:
            with torch.inference_mode(), self.hardware.autocast():
                transformer(picture.to(self.hardware.device)).cpu()

        pictures = [torch.ones(1, 3, PATCH * TIMED_SIDE, PATCH * TIMED_SIDE)] * torch.get_num_threads()
        run(pictures[0][..., :PATCH, :PATCH] if is_cpu else pictures[0])
        passes = []
        for _ in range(2):
            started = clock.now()
            list(a_core_each(run, pictures))
            passes.append(clock.now() - started)
        return len(pictures) * work_of(TIMED_SIDE**2) / min(passes) / self.groups

    def encoded(self, pitch: int | None, is_alone: bool) -> Encoded | None:
        """None if the encoder is too large or too slow, unless its recipe `is_alone`."""
        earlier, most = self.setup.earlier, self.options.max_params
        if most and not is_alone and self.transformer.size + ROOM > most:
            return None
        encoding = Encoding(**earlier["encoding"]) if earlier else self._choose(pitch, is_alone)
        if encoding is None:
            self.progress.say(f"Note: {self.name} is left out, since the time is too short for it to see the images.")
            return None
        tokens, speed = self._tokens(encoding, earlier["tiles"] if earlier else 0)
        seconds = MARGIN * self._testing(encoding) / speed / len(self.setup.splits)
        times = sum(entry.part.pixels for entry in tokens.entries) / sum(map(prod, self._shapes(self._seen)))
        seen = f"{times:.1f} views of each image" if times > 1.05 else f"{min(times, 1):.0%} of the images' area"
        note = f"{self.name} gave a feature for every {encoding.pitch} x {encoding.pitch} pixels, in {seen}."
        return Encoded(encoding, tokens, seconds, note)

    def _choose(self, pitch: int | None, is_alone: bool) -> Encoding | None:
        shapes, tile, work = self._shapes(self._seen), self.options.tile, self._work()
        if pitch or not self.options.time:
            encoding = at_pitch(pitch or usual_pitch(shapes), shapes, tile)
        elif found := afforded(shapes, self._testing, work, self.traits.downscale == 1, tile):
            encoding = found
        elif is_alone:
            encoding = at_pitch(2 * usual_pitch(shapes), shapes, tile)
        else:
            return None
        spare = work - self._testing(encoding) if self.options.time else work
        pixels = prod(shapes[0]) / encoding.work(shapes[:1]) * VALIDATING * spare / len(self.setup.splits)
        return replace(encoding, validated=int(np.clip(pixels, 1, encoding.validated)))

    def _testing(self, encoding: Encoding) -> float:
        """The work of all the tests, and of the report's pictures."""
        tested = [self._shapes(split.test) for split in self.setup.splits]
        return sum(encoding.work([*shapes, *shapes[:PICTURES] * 2], OVERLAP) for shapes in tested)

    def _tokens(self, encoding: Encoding, earlier: int) -> tuple[Tokens, float]:
        """With the work a second that they were computed at."""
        mean, deviation = band_statistics(self.images.items, self.train)
        reading = {"name": self.name, "pitch": encoding.pitch, "mean": mean.tolist(), "deviation": deviation.tolist()}

        folder = self.setup.cache / FEATURES
        folder.mkdir(exist_ok=True)
        code = code_digest("nets", "tasks/segmentation")
        key = [code, self.images.fingerprint, reading, asdict(encoding), self.options.lasting()]
        index = remembered(folder, key, partial(self._extracted, encoding, reading, earlier))
        entries = [Entry.read(saved) for saved in index["entries"]]
        tokens = Tokens(Frozen(self.weights, reading), MappedFile(folder / ARRAYS), entries, *index["size"])
        return tokens, index["speed"]

    def _extracted(
        self, encoding: Encoding, reading: Mapping[str, Any], earlier: int, writer: CacheWriter
    ) -> dict[str, Any]:
        """A run that goes on gets at least the `earlier` number of tiles, or its training would narrow to fewer."""
        wanted, least = self._wanted(encoding)
        works = np.cumsum([encoding.work([part.window[2:]]) for part, _ in wanted])
        sizes = np.cumsum([part.pixels / encoding.pitch**2 for part, _ in wanted])
        most = np.sum(sizes * self.groups * STAGES * self.transformer.width <= MOST_BYTES)
        tested, seconds = self._testing(encoding), self._seconds()
        if earlier and self.progress.seconds_left:
            needed = (works[:earlier].max() + tested) / self.speed
            if needed > self.progress.seconds_left():
                raise self.progress.too_little_time("Computing the images' features again", needed)
        encoder = TokenEncoder(self.faster, encoding.pitch, reading["mean"], reading["deviation"])
        ranks = self._class_pixels().argsort().argsort().astype(np.uint8)
        extractor = Extractor(self.images, self.hardware.place(encoder), self.hardware, ranks)
        entries, started = list[Entry](), clock.now()
        for entry in extractor.extract(wanted, writer):
            entries.append(entry)
            self.progress.show("computing features", f"{len(entries)} tiles")
            done, spent = works[len(entries) - 1], clock.now() - started
            # The pace is that of the whole job by now, which tells the test's time better than the first timing.
            testing = tested / max(done / spent, self.speed / 2)
            has_room = spent + testing < seconds if self.options.time else done < self._work()
            if len(entries) >= max(least, earlier) and not (has_room and len(entries) < most):
                break
        return {
            "entries": entries,
            "size": [self.transformer.size, len(self.transformer.blocks)],
            "speed": float(done / spent),
        }

    @property
    def _seen(self) -> Indices:
        return np.unique(np.concatenate([split.seen for split in self.setup.splits]))

    def _shapes(self, samples: Indices) -> list[Shape]:
        return [self.images.items[index].labels.shape for index in samples]

    def _seconds(self) -> float:
        left = (self.progress.seconds_left or (lambda: inf))() - RESERVED * len(self.setup.splits)
        return FIRST_SHARE * min(left, FIRST_SECONDS) + LATER_SHARE * max(0.0, left - FIRST_SECONDS)

    def _work(self) -> float:
        return self.speed * self._seconds() if self.options.time else COUNTED_WORK / self.groups

    def _class_pixels(self) -> np.typing.NDArray[np.float64]:
        """In the training samples, for each label; infinite for what is no class."""
        counts = np.full(IGNORED + 1, inf)
        own = np.sum([self.images.items[index].class_pixels for index in self.train], axis=0)
        counts[: len(own)] = own
        return counts

    def _wanted(self, encoding: Encoding) -> tuple[list[tuple[Part, int]], int]:
        """Each part in each view, the most needed first; and how many of them no search can do without.

        The order is random but for a lean to images with rare classes, which a small sample would miss.
        """
        cache, items, cutting = self.images.cache, self.images.items, encoding.cutting
        assert cache is not None
        parts, totals = cutting.parts(cache, items, self._seen), self._class_pixels()
        counts = np.array([items[part.item].class_pixels for part in parts])
        rarity = (counts / counts.sum(axis=1, keepdims=True)) @ np.maximum(totals[: counts.shape[1]], 1) ** -0.5
        parts = [parts[index] for index in (np.random.default_rng(0).exponential(size=len(parts)) / rarity).argsort()]
        needed: list[Part] = []
        for fold in (split.folds[0] for split in self.setup.splits):
            train = set(fold.train.tolist())
            needed += [*cutting.validation(cache, items, fold.validation), next(p for p in parts if p.item in train)]
        firsts = dict.fromkeys([*needed, *parts])
        views = VIEWS[self.traits.flips][1 : None if self.options.time else COUNTED_VIEWS]
        return [*((part, 0) for part in firsts), *((part, view) for view in views for part in parts)], len(set(needed))
