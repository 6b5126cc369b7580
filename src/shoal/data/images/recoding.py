"""Brings masks that write the same classes in different ways to one set of keys, or asks where that is not certain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shoal.data.images.coding import Coding, coding_of, without
from shoal.data.images.masks import TRANSPARENT, UNLABELLED, Census, combined, key_of_colour, recoded
from shoal.data.images.pair import Pair
from shoal.errors import ShoalError, listing

Recoding = dict[int, int]  # from one mask's own keys to the set's; the others stay

BACKGROUND = "_background_"  # labelme's
VOC_VOID = key_of_colour(224, 224, 192)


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
            return
        keys = {name: key for key, name in enumerate(sorted(names, key=lambda name: (name != BACKGROUND, name)))}
        if self.known:
            keys = dict(zip(self.known.class_names, self.known.keys, strict=True))
        for row, pair in enumerate(self.pairs):
            self._apply(row, {key: _key_named(pair, index, keys) for key, index in self._indices(row).items()})
            self.censuses[row] = replace(self.censuses[row], palette={})
        self.class_names = {key: name for name, key in keys.items()}
        self.colours = {key: _voc_colour(key) for key in keys.values()}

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


def _key_named(pair: Pair, index: int, keys: Mapping[str, int]) -> int:
    if index >= len(pair.class_names):
        raise ShoalError(f"{pair.mask_name} holds the value {index}, which label_names.txt does not name. Add it.")
    name = pair.class_names[index]
    if name not in keys:
        raise ShoalError(f"{pair.mask_name} holds {name!r}, but the model's classes are {listing(list(keys), 20)}.")
    return keys[name]


def _voc_colour(index: int) -> int:
    """PASCAL VOC's, which labelme uses: the index's bits are dealt out to the three colours, highest bit first."""
    channels = [sum((index >> (3 * turn + channel) & 1) << (7 - turn) for turn in range(3)) for channel in range(3)]
    return key_of_colour(*channels)
