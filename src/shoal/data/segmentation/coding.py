"""Works out which mask values are classes, also where masks write them differently, and turns masks into classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from shoal.data.names import class_names, places_among
from shoal.data.segmentation.masks import (
    COLOUR,
    TRANSPARENT,
    UNLABELLED,
    Census,
    Keys,
    colours_of,
    combined,
    key_name,
    key_of_colour,
    parse_key,
    recoded,
    runs,
    voc_colour,
)
from shoal.data.segmentation.pair import Pair
from shoal.errors import ShoalError, listing
from shoal.limits import MASK_CLASSES

Labels = NDArray[np.uint8]

IGNORED = 255  # the class number of a pixel that is neither trained on nor scored
STRAY_SHARE = 1e-4
SOLID_SHARE = 0.3  # of a value's pixels that lie inside patches of it, if it is more than an edge or a speck
SAME_COLOUR = 0.2  # of the distance from the darkest class to the brightest
Recoding = dict[int, int]  # from one mask's own keys to the set's; the others stay

VOC_VOID = key_of_colour(224, 224, 192)


@dataclass(frozen=True)
class Coding:
    """Class i is written as `keys[i]`."""

    keys: Sequence[int]
    ignored: Sequence[int] = ()
    anchors: Sequence[int] = ()  # for soft or noisy masks: a pixel is of the class with the nearest anchor
    palette: Sequence[int] = ()  # each class's index, if all masks share one palette
    colours: Sequence[int] = ()  # each class's colour, if the keys are the indices of a colour table
    class_names: Sequence[str] = ()  # if the masks' files give them

    @property
    def coloured(self) -> bool:
        return max(self.keys) >= COLOUR

    @property
    def names(self) -> list[str]:
        return list(self.class_names) or [key_name(key, self.coloured) for key in self.keys]

    def labels(self, keys: Keys, recoding: Mapping[int, int]) -> Labels:
        starts, lengths = runs(keys)
        present, which = np.unique(keys.ravel()[starts], return_inverse=True)
        classes = self.classes_of(recoded(present, recoding))
        return classes[which].repeat(lengths).reshape(keys.shape)

    def classes_of(self, keys: Keys) -> Labels:
        if self.anchors:
            distances = _distances(keys, np.array(self.anchors))
            between = (len(self.keys) > 2) & (distances.min(axis=1) > _tolerance(np.array(self.anchors)))
            classes = np.where(between, IGNORED, distances.argmin(axis=1))
        else:
            numbers = {key: number for number, key in enumerate(self.keys)}
            classes = np.array([numbers.get(key, IGNORED) for key in keys.tolist()])
        return np.where(np.isin(keys, [UNLABELLED, *self.ignored]), IGNORED, classes).astype(np.uint8)


def infer_coding(
    censuses: Sequence[Census], ignored: Sequence[int], known: Coding | None = None
) -> tuple[Coding, list[str]]:
    """The coding of these masks, and notes on it. With a model's `known` coding, they must fit that."""
    total = without(combined(list(censuses)), ignored)
    coding = replace(coding_of(total), ignored=list(ignored))
    notes = []
    if coding.anchors:
        far = _distances(total.keys, np.array(coding.anchors)).min(axis=1) > _tolerance(np.array(coding.anchors))
        if total.pixels[far].sum() > 0.4 * total.pixels.sum():
            raise ShoalError(f"The masks hold {len(total.keys)} shades, like photos. Are images and masks swapped?")
        notes.append(
            f"The masks have soft edges or JPEG noise ({len(total.keys)} values). "
            f"They are read as {'two' if len(coding.keys) == 2 else len(coding.keys)} classes, by the nearest value."
        )
    elif coding.coloured:
        stray = [key for key in _strays(total, censuses) if not (known and key in known.keys)]
        if stray and len(coding.keys) - len(stray) >= 2:
            coding = Coding([key for key in coding.keys if key not in stray], [*ignored, *stray])
            names = listing([key_name(key, True) for key in stray])
            notes.append(
                f"Stray colours, which only specks or gaps in a few masks have, are not trained on or scored: {names}."
            )
    if known:
        return _matched(coding, known), notes
    _check_count(coding, unlabelled=any(UNLABELLED in census.keys for census in censuses))
    if len(coding.keys) > 2 and coding.keys[-1] == 255 and coding.keys[-2] < 64:
        notes.append("The value 255 is read as a class. If it means 'not labelled', add --ignore 255.")
    return replace(coding, palette=_shared_palette(censuses, coding)), notes


def _strays(total: Census, censuses: Sequence[Census]) -> list[int]:
    """Rare colours that are no small objects: those are found in most masks, or form patches.

    A patch of black is no object either, but a gap that was left between two polygons.
    """
    is_patchy = (total.solid >= SOLID_SHARE * total.pixels) & (total.keys != 0)
    is_speck = (total.pixels < STRAY_SHARE * total.pixels.sum()) & ~is_patchy
    most = max(2, len(censuses) / 2)
    return [key for key in total.keys[is_speck].tolist() if sum(key in own.keys for own in censuses) <= most]


def coding_of(total: Census) -> Coding:
    """Every value is a class, unless most values are only found on edges or in noise."""
    edge_only = total.solid < SOLID_SHARE * total.pixels
    blurred = edge_only.sum() >= max(3, len(total.keys) / 2) and np.ptp(total.keys) > 64
    if len(total.keys) <= 2 or not (total.lossy or blurred):
        return Coding(total.keys.tolist())
    tolerance = _tolerance(total.keys)
    anchors: list[int] = []
    for index in np.argsort(-total.solid, kind="stable")[:2000]:
        key = total.keys[index : index + 1]
        is_new = not anchors or _distances(key, np.array(anchors)).min() > tolerance
        is_small_object = not total.lossy and key[0] >= COLOUR and not edge_only[index]
        if is_new and (is_small_object or total.solid[index] > 0.002 * total.pixels.sum()):
            anchors.append(int(key[0]))
    shades = colours_of(np.array(anchors, dtype=np.int64))
    if len(anchors) > 2 or np.ptp(shades, axis=1).max(initial=0) > 32:
        return Coding(sorted(anchors), anchors=sorted(anchors))
    greys = colours_of(total.keys)[:, 1]  # two greys; a rare class may have no patch of its own value
    dark, bright = (shades.min(), shades.max()) if len(anchors) == 2 else (greys.min(), greys.max())
    return Coding([0, 255], anchors=[0, 255] if dark < 32 and 223 < bright < 256 else [int(dark), int(bright)])


def _matched(found: Coding, known: Coding) -> Coding:
    """How to read new masks as a model's classes."""
    if set(found.keys) <= set(known.keys) and not found.anchors:
        return Coding(known.keys, found.ignored)
    if len(found.keys) == len(known.keys) == 2 and found.keys[0] == known.keys[0] == 0:
        return found  # black and one other value, whatever it is
    if found.anchors or known.anchors:
        return Coding(known.keys, found.ignored, known.anchors or known.keys)
    strangers = [key_name(key, found.coloured) for key in found.keys if key not in known.keys]
    raise ShoalError(
        f"The masks hold values that the model does not know: {listing(strangers)}. "
        f"Its classes are {listing(known.names, 20)}. Use --ignore VALUE to leave one out."
    )


def _check_count(coding: Coding, unlabelled: bool) -> None:
    MASK_CLASSES.check(len(coding.keys), "The set of masks")
    if len(coding.keys) < 2:
        found = f"only the value {coding.names[0]}" if coding.keys else "no labelled pixel"
        hint = " If their declared no-data value is really a class, add --ignore none." if unlabelled else ""
        raise ShoalError(f"The masks hold {found}, and segmentation needs two classes or more.{hint}")


def _shared_palette(censuses: Sequence[Census], coding: Coding) -> list[int]:
    indices = [{census.palette[key] for census in censuses if key in census.palette} for key in coding.keys]
    if not all(census.palette for census in censuses) or any(len(found) != 1 for found in indices):
        return []
    palette = [found.pop() for found in indices]
    return palette if len(set(palette)) == len(palette) else []


def without(census: Census, ignored: Sequence[int]) -> Census:
    kept = ~np.isin(census.keys, [UNLABELLED, *ignored])
    return Census(census.keys[kept], census.pixels[kept], census.solid[kept], census.lossy)


def _distances(keys: Keys, anchors: Keys) -> NDArray[np.float64]:
    """(keys, anchors): the root mean square difference of their colours."""
    gaps = colours_of(keys)[:, None].astype(np.float32) - colours_of(anchors).astype(np.float32)
    return np.asarray(np.sqrt((gaps**2).mean(axis=-1)))


def _tolerance(keys: Keys) -> float:
    return SAME_COLOUR * float(np.ptp(colours_of(keys), axis=0).max())


@dataclass
class Recoder:
    """Each step looks at the masks as the earlier steps have left them."""

    pairs: Sequence[Pair]
    censuses: list[Census]
    ignored: Sequence[int]
    keep_no_data: bool
    known: Coding | None
    recodings: list[Recoding] = field(default_factory=list)
    class_names: dict[int, str] = field(default_factory=dict)  # by key
    colours: dict[int, int] = field(default_factory=dict)  # by key, where the keys index a colour table
    notes: list[str] = field(default_factory=list)

    def run(self) -> None:
        self.recodings = [{} for _ in self.censuses]
        self._leave_out_voids()
        self._match_names()
        self._match_colour_tables()
        self._settle_transparency()
        self._whiten_ones()

    def described(self, coding: Coding) -> Coding:
        """With the names and the colours that the masks' files give all its classes."""
        if self.class_names.keys() >= set(coding.keys):
            coding = replace(coding, class_names=[self.class_names[key] for key in coding.keys])
        if self.colours.keys() >= set(coding.keys):
            coding = replace(coding, colours=[self.colours[key] for key in coding.keys])
        return coding

    def _apply(self, row: int, step: Mapping[int, int]) -> None:
        census, earlier = self.censuses[row], self.recodings[row]
        step = {key: new for key, new in step.items() if key != new and key in census.keys}
        if step:
            self.recodings[row] = step | {key: step.get(new, new) for key, new in earlier.items()}
            merged = combined([replace(census, keys=recoded(census.keys, step))])
            palette = {step.get(key, key): index for key, index in census.palette.items()}
            self.censuses[row] = replace(merged, palette=palette, colour_table=census.colour_table)

    def _leave_out_voids(self) -> None:
        for row, pair in enumerate(self.pairs):
            if pair.void is not None:
                void = [key for key, index in self._indices(row).items() if index == pair.void or key == VOC_VOID]
                self._apply(row, dict.fromkeys(void, UNLABELLED))

    def _indices(self, row: int) -> dict[int, int]:
        """The number that the file stores for each of its keys."""
        census = self.censuses[row]
        return {key: census.palette.get(key, key) for key in census.keys.tolist() if key >= 0}

    def _match_names(self) -> None:
        """Masks that each come with a list of names number their classes anew."""
        names = {name for pair in self.pairs for name in pair.class_names}
        if not names or (self.known and not self.known.class_names):
            self.class_names = {key: name for pair in self.pairs[:1] for key, name in pair.legend.items()}
            return
        names = set(class_names(sorted(names)))
        keys = {name: key for key, name in enumerate(sorted(names, key=lambda name: (not _is_background(name), name)))}
        if self.known:
            keys = dict(zip(self.known.class_names, self.known.keys, strict=True))
        for row, pair in enumerate(self.pairs):
            self._apply(row, {key: _key_named(pair, index, keys) for key, index in self._indices(row).items()})
            self.censuses[row] = replace(self.censuses[row], palette={})
        self.class_names = {key: name for name, key in keys.items()}
        if not any(pair.drawing for pair in self.pairs):
            self.colours = {key: voc_colour(key) for key in keys.values()}

    def _match_colour_tables(self) -> None:
        """A table's indices are the classes if they mean the same everywhere. Otherwise its colours are."""
        tables = [census.colour_table for census in self.censuses]
        entries = {entry for table in tables for entry in table.items()}
        known = dict(zip(self.known.colours, self.known.keys, strict=False)) if self.known else {}
        if self._indices_are_classes(entries | {(key, colour) for colour, key in known.items()}):
            self.colours |= dict(entries)
        else:
            for row, table in enumerate(tables):
                self._apply(row, {index: colour for index, colour in table.items() if index not in self.ignored})
        for row, census in enumerate(self.censuses):
            if self.known and not set(without(census, self.ignored).keys.tolist()) <= set(self.known.keys):
                self._apply(row, known)

    def _indices_are_classes(self, entries: set[tuple[int, int]]) -> bool:
        indices, colours = {index for index, _ in entries}, {colour for _, colour in entries}
        plain = {key for census in self.censuses if not census.colour_table for key in census.keys.tolist()}
        plain |= set(self.known.keys) if self.known else set()
        is_shared = len(indices) == len(entries)
        tells_apart = all(len(set(c.colour_table.values())) == len(c.colour_table) for c in self.censuses)
        agree = is_shared and (len(colours) == len(entries) or not tells_apart)
        return agree and len(colours & plain) <= len(indices & plain)

    def _settle_transparency(self) -> None:
        rows = [row for row, census in enumerate(self.censuses) if TRANSPARENT in census.keys]
        if rows:
            step = self._meaning_of_transparency(rows)
            for row in rows:
                self._apply(row, step)

    def _meaning_of_transparency(self, rows: Sequence[int]) -> Recoding:
        """Beside an opaque background it is not labelled. Round the paint of a single class, it is the background."""
        total = combined([self.censuses[row] for row in rows])
        opaque = without(total, [TRANSPARENT])
        has_black = opaque.solid[opaque.keys == 0].any()
        if has_black and all(census.keys.max() <= 0 for census in self.censuses):
            return {TRANSPARENT: 255}  # black paint, on a white page
        if self.keep_no_data or 0 in self.ignored:
            return {TRANSPARENT: 0}
        if has_black:
            return {TRANSPARENT: UNLABELLED}
        if self.known:
            return {TRANSPARENT: 0 if 0 in self.known.keys else UNLABELLED}
        on_black = combined([replace(total, keys=recoded(total.keys, {TRANSPARENT: 0}))])
        if len(coding_of(without(on_black, self.ignored)).keys) <= 2:
            return {TRANSPARENT: 0}
        share = total.pixels[total.keys == TRANSPARENT].sum() / total.pixels.sum()
        raise background_question([self.pairs[row].mask_name for row in rows], f"{share:.0%} is transparent", 0)

    def _whiten_ones(self) -> None:
        """Masks that are coded 0/1, in a set whose other masks are coded 0/255."""
        kept = [without(census, self.ignored) for census in self.censuses]
        ones = {row for row, census in enumerate(kept) if not census.lossy and census.keys.max(initial=0) == 1}
        others = [census for row, census in enumerate(kept) if row not in ones and census.keys.any()]
        if ones and others and set(coding_of(combined(others)).keys) <= {0, 255}:
            self.notes.append("Masks coded 0/1 and masks coded 0/255 are read as the same two classes.")
            for row in ones:
                self._apply(row, {1: 255})


def hidden_values(censuses: Sequence[Census]) -> set[int]:
    """The declared no-data values that masks hold, and that could be classes."""
    return {census.no_data for census in censuses if census.no_data is not None and UNLABELLED in census.keys}


def refuse_hidden_background(pairs: Sequence[Pair], censuses: Sequence[Census], ignored: Sequence[int]) -> None:
    """A GIS that burns polygons into a raster declares all that lies between them as no data."""
    for value in sorted(hidden_values(censuses) - set(ignored)):
        rows = [row for row, census in enumerate(censuses) if census.no_data == value]
        total = combined([censuses[row] for row in rows])
        share = total.pixels[total.keys == UNLABELLED].sum() / total.pixels.sum()
        if value == 0 or (share > 0.5 and not np.any(total.keys == 0)):
            what = f"{share:.0%} is {value}, which is declared as no data"
            raise background_question([pairs[row].mask_name for row in rows], what, value)


def background_question(names: Sequence[str], what: str, value: int) -> ShoalError:
    return ShoalError(
        f"Of the masks {listing(names, 3)}, {what}. If that is the background, add --ignore none, so that it is "
        f"learned as a class. If it is not labelled, add --ignore {value}."
    )


def named(coding: Coding, given: Mapping[str, str]) -> Coding:
    """With the names of --names, by the classes' values."""
    names = dict(zip(coding.keys, coding.names, strict=True))
    for value, name in given.items():
        if (key := parse_key(value, "--names")) not in names:
            values = [key_name(key, coding.coloured) for key in coding.keys]
            raise ShoalError(f"--names: no class has the value {value}. The masks' values are {listing(values, 20)}.")
        names[key] = name
    if len(set(names.values())) < len(names):
        raise ShoalError(f"--names gives two classes one name: {listing(list(names.values()), 20)}.")
    return replace(coding, class_names=list(names.values())) if given else coding


def _is_background(name: str) -> bool:
    return name.strip("_") == "background"


def _key_named(pair: Pair, index: int, keys: Mapping[str, int]) -> int:
    if index == 0 and (not pair.class_names or _is_background(pair.class_names[0])):
        return 0
    if index >= len(pair.class_names):
        raise ShoalError(f"{pair.mask_name} holds the value {index}, where the other labels have names. Name it.")
    name = pair.class_names[index]
    if (place := places_among([name], list(keys))[0]) < 0:
        raise ShoalError(f"{pair.mask_name} holds {name!r}, but the model's classes are {listing(list(keys), 20)}.")
    return list(keys.values())[place]
