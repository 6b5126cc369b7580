"""Works out which mask values are classes, and turns masks into class numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from shoal.data.images.masks import COLOUR, UNLABELLED, Census, Keys, colours_of, combined, key_name, recoded, runs
from shoal.errors import ShoalError, listing
from shoal.limits import MASK_CLASSES

Labels = NDArray[np.uint8]

IGNORED = 255  # the class number of a pixel that is neither trained on nor scored
STRAY_SHARE = 1e-4
SOLID_SHARE = 0.3  # of a value's pixels that lie inside patches of it, if it is more than an edge or a speck
SAME_COLOUR = 0.2  # of the distance from the darkest class to the brightest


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
