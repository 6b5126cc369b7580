"""Reads and checks a whole set of images and masks, and decodes it once into the cache."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

import numpy as np

from shoal.data.cache import CacheWriter, MappedFile, digest_of, remembered
from shoal.data.images.coding import Coding, Labels, infer_coding, written_as_ones
from shoal.data.images.layout import Layout, choose_layout
from shoal.data.images.masks import parse_key, read_keys
from shoal.data.images.pairs import Pair, find_pairs
from shoal.data.images.rasters import Raster, Window
from shoal.data.images.scan import Decoder, Item, look_at
from shoal.data.samples import Samples, refuse_or_note
from shoal.errors import BadFile, ShoalError, listing, or_problem
from shoal.options import Options
from shoal.progress import Progress
from shoal.threads import on_all_cores

FEWEST_WHOLE_IMAGES = 5  # with fewer to train on, each is cut into blocks
Output = TypeVar("Output")


@dataclass(frozen=True)
class ImageSet:
    pairs: Sequence[Pair]
    fingerprint: str
    cache: MappedFile | None
    layout: Layout
    coding: Coding
    keep_no_data: bool
    items: Sequence[Item]
    rows: Sequence[int]  # the pair that each item comes from
    notes: Sequence[str]
    read_seconds: float

    @cached_property
    def samples(self) -> Samples:
        pairs = [self.pairs[row] for row in self.rows]
        return Samples(
            names=[_name(pair, item) for pair, item in zip(pairs, self.items, strict=True)],
            subjects=[pair.subject for pair in pairs],
            splits=[pair.split for pair in pairs],
            inputs=[item.digests[0] for item in self.items],
            labels=[item.digests[1] for item in self.items],
            strata=_strata(
                np.array([item.class_pixels for item in self.items]), [pair.split != "test" for pair in pairs]
            ),
        )

    def truth(self, index: int, mask: Raster, window: Window) -> Labels:
        """Class numbers of a part of one sample's mask, at its full size."""
        return self.coding.labels(read_keys(mask, window, self.keep_no_data), self.items[index].ones_are_white)


def read_images(
    data: Path,
    options: Options,
    cache: Path | None,
    progress: Progress,
    known: tuple[Layout, Coding] | None = None,
) -> ImageSet:
    """With no `cache` folder, everything is checked and nothing is kept. `known` comes from a model."""
    progress.show("reading", str(data))
    pairing = find_pairs(data, options.group)
    if not pairing.files:
        found = "".join(f"\n  {problem}" for problem in pairing.problems[:10])
        raise ShoalError(f"No image in {data} has a mask. Put them in images/ and masks/ under the same names.{found}")
    fingerprint = hashlib.sha256("".join(on_all_cores(_hash, pairing.files)).encode()).hexdigest()
    scan, key = _Scan(options, progress, list(pairing.problems)), [fingerprint, pairing.problems, options.lasting()]
    index = remembered(cache, key, lambda writer: scan.run(pairing.files, writer, known))
    return ImageSet(
        pairing.files,
        fingerprint,
        MappedFile(cache / "arrays") if cache else None,
        Layout(**index["layout"]),
        Coding(**index["coding"]),
        "none" in options.ignore,
        [Item.from_json(fields) for fields in index["items"]],
        index["rows"],
        [*pairing.notes, *index["notes"]],
        index["seconds"],
    )


@dataclass
class _Scan:
    options: Options
    progress: Progress
    problems: list[str]

    def run(self, pairs: Sequence[Pair], writer: CacheWriter, known: tuple[Layout, Coding] | None) -> dict[str, Any]:
        started = monotonic()
        keep_no_data = "none" in self.options.ignore
        ignored = [parse_key(text) for text in self.options.ignore if text != "none"]
        ignored += known[1].ignored if known else []
        looks = self._each("checked", lambda row: look_at(pairs[row], keep_no_data), range(len(pairs)))
        if not looks:
            self._give_up()
        censuses = [look.census for look in looks.values()]
        ones = dict(zip(looks, written_as_ones(censuses, ignored), strict=True))
        coding, notes = infer_coding(censuses, list(ones.values()), ignored, known[1] if known else None)
        trainable = [row for row in looks if pairs[row].split != "test"]
        in_blocks = not known and len(trainable) < FEWEST_WHOLE_IMAGES
        headers = [look.header for look in looks.values()]
        alpha_is_data = all(header.alpha for header in headers) and any(look.graded_alpha for look in looks.values())
        layout = known[0] if known else choose_layout(headers, alpha_is_data, not (in_blocks or self.options.tile))

        decoder = Decoder(layout, coding, keep_no_data, writer)
        decoded = self._each("decoded", lambda row: decoder.decode(pairs[row], ones[row], in_blocks), list(looks))
        if not any(decoded.values()):
            self._give_up()
        notes += refuse_or_note(self.problems, self.options.skip_bad)
        if empty := [pairs[row].image_name for row, items in decoded.items() if not items]:
            notes.append(f"Left out {len(empty)} image(s) with no labelled pixel: {listing(empty)}.")
        if in_blocks:
            notes.append("There are few scenes, so each is cut into blocks. No training tile crosses a block's edge.")
        if layout.photo_sides and not known:
            notes.append("Large photos are shrunk for the network; masks come back at full size. --tile undoes that.")
        return {
            "layout": asdict(layout),
            "coding": asdict(coding),
            "items": [asdict(item) for items in decoded.values() for item in items],
            "rows": [row for row, items in decoded.items() for _ in items],
            "notes": notes,
            "seconds": monotonic() - started,
        }

    def _each(self, verb: str, work: Callable[[int], Output], rows: Sequence[int]) -> dict[int, Output]:
        """The result for each row whose files are sound; the others become problems."""
        results = {}
        for count, (row, result) in enumerate(zip(rows, on_all_cores(or_problem(work), rows), strict=True), start=1):
            if isinstance(result, BadFile):
                self.problems.append(str(result))
            else:
                results[row] = result
            self.progress.show("reading", f"{verb} {count} of {len(rows)} images")
        return results

    def _give_up(self) -> None:
        lines = "".join(f"\n  {problem}" for problem in self.problems)
        raise ShoalError(f"No image with a labelled pixel can be used.{lines}")


def _hash(pair: Pair) -> str:
    return ascii([pair.image.name, pair.subject, pair.split, digest_of(pair.image), digest_of(pair.mask)])


def _name(pair: Pair, item: Item) -> str:
    rows, columns = item.window.slices
    block = f"[{rows.start}:{rows.stop}, {columns.start}:{columns.stop}]" if item.is_block else ""
    return pair.image_name + block


def _strata(class_pixels: np.typing.NDArray[np.int64], open_to_choice: Sequence[bool]) -> list[int]:
    """Each sample's most telling class, and whether it has much of it. The user's test masks have no say."""
    shares = class_pixels / class_pixels.sum(axis=1, keepdims=True)
    counted = np.array(open_to_choice) | (not any(open_to_choice))
    telling = (shares / (shares[counted].mean(axis=0) + 1e-12)).argmax(axis=1)
    strata = 2 * telling
    for label in np.unique(telling[counted]):
        rows = counted & (telling == label)
        strata[rows] += shares[rows, label] > np.median(shares[rows, label])
    return [int(stratum) for stratum in strata]
