"""Reads and checks a whole set of images and masks, and decodes it once into the cache."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal import clock
from shoal.data.cache import ARRAYS, CacheWriter, MappedFile, digest_of, remembered
from shoal.data.copies import unpacked
from shoal.data.ground import FEWEST_SCENES, Footprints
from shoal.data.samples import Samples, refuse_or_note
from shoal.data.segmentation.coding import (
    Coding,
    Labels,
    Recoder,
    hidden_values,
    infer_coding,
    named,
    refuse_hidden_background,
)
from shoal.data.segmentation.labels import completed
from shoal.data.segmentation.layout import Layout, Ranges, choose_layout
from shoal.data.segmentation.masks import parse_key, read_keys
from shoal.data.segmentation.pair import Pair
from shoal.data.segmentation.pairs import find_pairs
from shoal.data.segmentation.provenance import footprints_of, image_signatures
from shoal.data.segmentation.rasters import Raster, Window
from shoal.data.segmentation.scan import Decoder, Glance, Item, Look, look_at
from shoal.data.segmentation.surveys import in_other_units, refuse_unknown_fills
from shoal.errors import BadFile, ShoalError, listing, or_problem
from shoal.options import Options
from shoal.progress import Progress
from shoal.threads import on_all_cores

GROUP = "group"  # of images that stay together, which may show an event, a place or a specimen
DECODING_PASSES = 3.0  # of the time that checking takes, that checking and decoding do


class Known(NamedTuple):
    """What a model was trained on."""

    layout: Layout
    coding: Coding
    ranges: Ranges


@dataclass(frozen=True)
class ImageSet:
    source: Path
    pairs: Sequence[Pair]
    fingerprint: str
    cache: MappedFile | None
    layout: Layout
    coding: Coding
    keep_no_data: bool
    items: Sequence[Item]
    rows: Sequence[int]  # the pair that each item comes from
    footprints: Footprints
    no_data: Sequence[str]  # the values that mark it in the images, and how each is known
    notes: Sequence[str]
    read_seconds: float

    @cached_property
    def samples(self) -> Samples:
        pairs = [self.pairs[row] for row in self.rows]
        signatures = image_signatures([item.signature for item in self.items])
        has_features = [row.any() for row in signatures.values]  # a blank slice equals another by chance
        return Samples(
            names=[_name(pair, item) for pair, item in zip(pairs, self.items, strict=True)],
            subjects=[pair.subject for pair in pairs],
            splits=[pair.split for pair in pairs],
            inputs=[item.digests[0] for item in self.items],
            labels=[item.digests[1] for item in self.items],
            strata=_strata(
                np.array([item.class_pixels for item in self.items]), [pair.split != "test" for pair in pairs]
            ),
            copy_keys=[item.digests[0] if kept else "" for item, kept in zip(self.items, has_features, strict=True)],
            signatures=signatures,
            footprints=self.footprints,
            group=GROUP,
        )

    def truth(self, index: int, mask: Raster, window: Window) -> Labels:
        """Class numbers of a part of one sample's mask, at its full size."""
        return self.coding.labels(read_keys(mask, window, self.keep_no_data), self.items[index].recoding)


def read_images(
    data: Path,
    options: Options,
    cache: Path | None,
    progress: Progress,
    known: Known | None = None,
    may_cut: bool = True,
) -> ImageSet:
    """With no `cache` folder, everything is checked and nothing is kept. `known` comes from a model."""
    progress.show("reading", str(data))
    sources = known.layout.source_names if known else []
    pairing = find_pairs(data, options.group, sources if len(sources) > 1 else ())
    if not pairing.files:
        found = "".join(f"\n  {problem}" for problem in pairing.problems[:10])
        raise ShoalError(f"No image in {data} has a mask. Put them in images/ and masks/ under the same names.{found}")
    pairing = completed(pairing, options, sources)
    if not (pairs := pairing.files):
        refuse_or_note(pairing.problems, skip_bad=False)
    digests = list(progress.paced(on_all_cores(_digests, pairs), len(pairs), "images", passes=DECODING_PASSES))
    described = (
        ascii([pair.image.name, pair.subject, pair.split, *own, *pair.class_names])
        for pair, own in zip(pairs, digests, strict=True)
    )
    fingerprint = hashlib.sha256("".join(described).encode()).hexdigest()
    scan = _Scan(pairs, [image for image, _ in digests], options, progress, list(pairing.problems), known)
    key = [fingerprint, list(pairs[0].scene.files), ascii(pairs[0].legend), pairing.problems, options.lasting()]
    index = remembered(cache, key, lambda writer: scan.run(writer, may_cut))
    return ImageSet(
        data,
        pairing.files,
        fingerprint,
        MappedFile(cache / ARRAYS) if cache else None,
        Layout(**index["layout"]),
        Coding(**index["coding"]),
        index["keep_no_data"],
        [Item.from_json(fields) for fields in index["items"]],
        index["rows"],
        Footprints(index["frames"], np.array(index["corners"])),
        index["no_data"],
        [*pairing.notes, *index["notes"]],
        index["seconds"],
    )


@dataclass
class _Scan:
    pairs: Sequence[Pair]
    digests: Sequence[str]  # of the images' files
    options: Options
    progress: Progress
    problems: list[str]
    known: Known | None

    def run(self, writer: CacheWriter, may_cut: bool) -> dict[str, Any]:
        started, pairs, known = clock.now(), self.pairs, self.known
        keep_no_data = "none" in self.options.ignore
        looks, left_out = self._looks(range(len(pairs)), keep_no_data)
        if not keep_no_data and self._hides_a_known_class(looks):
            keep_no_data = True
            looks, _ = self._looks(list(looks), keep_no_data)
        recoder = self._recoder(looks, keep_no_data)
        recodings = dict(zip(looks, recoder.recodings, strict=True))
        coding, notes = infer_coding(recoder.censuses, recoder.ignored, recoder.known)
        coding, notes = recoder.described(coding), [*recoder.notes, *notes, *left_out]
        coding = coding if known else named(coding, self.options.names)
        in_blocks = may_cut and self._has_few_scenes(
            {row: look for row, look in looks.items() if look.pair.split != "test"}
        )
        layout = (known.layout if known else self._layout(looks, in_blocks)).with_nodata(self.options.nodata)
        ranges = known.ranges if known and self.options.nodata is None else None

        decoder = Decoder(layout, coding, keep_no_data, writer, ranges)
        sound = list(looks) if known else self._in_one_unit(looks)
        decoded = self._each(lambda row: decoder.decode(pairs[row], recodings[row], in_blocks), sound, 1.0)
        if not any(decoded.values()):
            self._give_up()
        notes += refuse_or_note(self.problems, self.options.skip_bad)
        if empty := [pairs[row].image_name for row, items in decoded.items() if not items]:
            notes.append(f"Left out {len(empty)} image(s) with no labelled pixel: {listing(empty)}.")
        if in_blocks:
            notes.append("There are few scenes, so each is cut into blocks. No training tile crosses a block's edge.")
        if layout.photo_sides and not known:
            notes.append("Large photos are shrunk for the network; masks come back at full size. --tile undoes that.")
        if resampled := [pairs[row].image_name for row in decoded if _is_resampled(layout, looks[row])]:
            size = f"{layout.pixel_size:.4g} {layout.pixel_unit}"
            notes.append(f"{len(resampled)} image(s) are resampled to pixels of {size}: {listing(resampled, 3)}.")
        rows = [row for row, items in decoded.items() for _ in items]
        items = [item for own in decoded.values() for item in own]
        pictures = [self._picture(row, item) for row, item in zip(rows, items, strict=True)]
        footprints = footprints_of([looks[row].header for row in rows], [item.window for item in items], pictures)
        return {
            "layout": asdict(layout),
            "coding": asdict(coding),
            "keep_no_data": keep_no_data,
            "no_data": _no_data(layout, [one for look in looks.values() for one in look.sources.values()]),
            "items": [asdict(item) for item in items],
            "rows": rows,
            "frames": footprints.frames,
            "corners": footprints.corners.tolist(),
            "notes": notes,
            "seconds": clock.now() - started,
        }

    def _looks(self, rows: Sequence[int], keep_no_data: bool) -> tuple[dict[int, Look], list[str]]:
        """Of the sound pairs whose masks are truth, and a note on those whose masks are not."""
        nodata = self.options.nodata
        looks = self._each(lambda row: look_at(self.pairs[row], keep_no_data, nodata), rows, DECODING_PASSES)
        placed = {look.pair.mask for look in looks.values() if not look.is_blank}
        for row, (drawing, look) in {row: (look.pair.drawing, look) for row, look in looks.items()}.items():
            if drawing and drawing.crs and drawing.shapes and look.pair.mask not in placed:
                self.problems.append(f"{look.pair.mask_name}: no polygon lies on {look.pair.image_name}. Check the CRS")
                del looks[row]
        predicted = [looks.pop(row).pair.mask_name for row in list(looks) if looks[row].is_prediction]
        own_work = f"{len(predicted)} mask(s) are Shoal's own predictions, which nobody has corrected, and so no truth"
        if not looks:
            self._give_up(*[own_work] if predicted else [])
        return looks, [f"{own_work}. They are left out: {listing(predicted)}."] if predicted else []

    def _hides_a_known_class(self, looks: Mapping[int, Look]) -> bool:
        hidden = hidden_values([look.census for look in looks.values()]) - set(self._ignored())
        return bool(self.known and hidden and hidden <= set(self.known.coding.keys))

    def _ignored(self) -> list[int]:
        ignored = [parse_key(text) for text in self.options.ignore if text != "none"]
        return [*ignored, *self.known.coding.ignored] if self.known else ignored

    def _recoder(self, looks: Mapping[int, Look], keep_no_data: bool) -> Recoder:
        pairs, censuses = [look.pair for look in looks.values()], [look.census for look in looks.values()]
        if not (keep_no_data or self.known):
            refuse_hidden_background(pairs, censuses, self._ignored())
        recoder = Recoder(pairs, censuses, self._ignored(), keep_no_data, self.known.coding if self.known else None)
        recoder.run()
        return recoder

    def _layout(self, looks: Mapping[int, Look], in_blocks: bool) -> Layout:
        def of_source(source: str) -> Layout:
            glances = [look.sources[source] for look in looks.values()]
            if self.options.nodata is None:
                refuse_unknown_fills({one.header.name: one.survey for one in glances})
            headers, surveys, graded = zip(*glances, strict=True)
            alpha_is_data = all(header.alpha for header in headers) and any(graded)
            layout = choose_layout(headers, surveys, alpha_is_data, not (in_blocks or self.options.tile))
            return replace(layout, source=source)

        first, *others = map(of_source, self.pairs[0].scene.files)
        unscaled = (replace(other, photo_sides=None, pixel_size=None) for other in others)  # they follow the first
        return replace(first, further={other.source: asdict(other) for other in unscaled})

    def _in_one_unit(self, looks: Mapping[int, Look]) -> list[int]:
        """The rows but for those in other units that no file declares, which become problems."""
        left_out: set[int] = set()
        for source in self.pairs[0].scene.files:
            glances = {row: look.sources[source] for row, look in looks.items()}
            bare = [row for row, one in glances.items() if not any(b.is_scaled or b.unit for b in one.header.bands)]
            strange = in_other_units({row: glances[row].survey for row in bare})
            self.problems += [f"{glances[row].header.name}: {problem}" for row, problem in strange.items()]
            left_out |= strange.keys()
        return [row for row in looks if row not in left_out]

    def _has_few_scenes(self, looks: Mapping[int, Look]) -> bool:
        """Many dates of one footprint, or chips that mostly overlap, are few scenes too."""
        if len(looks) < FEWEST_SCENES or any(look.pair.subject for look in looks.values()):
            return len(looks) < FEWEST_SCENES
        headers = [look.header for look in looks.values()]
        wholes = footprints_of(headers, [header.whole for header in headers], [str(row) for row in looks])
        return round(wholes.scenes()) < FEWEST_SCENES

    def _picture(self, row: int, item: Item) -> str:
        """Equal files are one picture, unless they are blank."""
        return self.digests[row] if item.is_block or unpacked([item.signature]).any() else f"blank {row}"

    def _each[Output](self, work: Callable[[int], Output], rows: Sequence[int], passes: float) -> dict[int, Output]:
        """The result for each row whose files are sound; the others become problems."""
        results, outcomes = {}, self.progress.paced(on_all_cores(or_problem(work), rows), len(rows), "images", passes)
        for row, result in zip(rows, outcomes, strict=True):
            if isinstance(result, BadFile):
                self.problems.append(str(result))
            else:
                results[row] = result
        return results

    def _give_up(self, *reasons: str) -> None:
        lines = "".join(f"\n  {problem}" for problem in [*reasons, *self.problems])
        raise ShoalError(f"No image with a labelled pixel can be used.{lines}")


def _is_resampled(layout: Layout, look: Look) -> bool:
    return layout.pixel_size is not None and layout.reduction(look.header) != 1


def _no_data(layout: Layout, glances: Sequence[Glance]) -> list[str]:
    found = [f"{one.header.no_data:.10g} (declared)" for one in glances if one.header.no_data is not None]
    seen = {fill for one in glances for fill in one.survey.usual_fills}
    found += [f"{fill:.10g} (not declared)" for fill in layout.fills if fill in seen]
    if layout.nodata is not None:
        found.append(f"{layout.nodata:.10g} (--nodata)")
    return list(dict.fromkeys(found))


def _digests(pair: Pair) -> tuple[str, str]:
    return "".join(map(digest_of, pair.scene.files.values())), pair.drawing.digest if pair.drawing else digest_of(
        pair.mask
    )


def _name(pair: Pair, item: Item) -> str:
    rows, columns = item.window.slices
    block = f"[{rows.start}:{rows.stop}, {columns.start}:{columns.stop}]" if item.is_block else ""
    return pair.image_name + block


def _strata(class_pixels: NDArray[np.int64], open_to_choice: Sequence[bool]) -> list[int]:
    """Each sample's most telling class, and whether it has much of it. The user's test masks have no say."""
    shares = class_pixels / class_pixels.sum(axis=1, keepdims=True)
    counted = np.array(open_to_choice) | (not any(open_to_choice))
    telling = (shares / (shares[counted].mean(axis=0) + 1e-12)).argmax(axis=1)
    strata = 2 * telling
    for label in np.unique(telling[counted]):
        rows = counted & (telling == label)
        strata[rows] += shares[rows, label] > np.median(shares[rows, label])
    return [int(stratum) for stratum in strata]
