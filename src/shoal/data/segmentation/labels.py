"""Makes pairs ready to be read: their polygons are loaded, and their sources put in one order."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from math import prod
from pathlib import Path

from shoal.data.manifest import Listing
from shoal.data.segmentation.annotations import dialect_of, read_labelme
from shoal.data.segmentation.drawings import Drawing, drawing_of
from shoal.data.segmentation.formats import open_raster
from shoal.data.segmentation.layers import LAYER_SUFFIXES, read_layer
from shoal.data.segmentation.pair import Pair
from shoal.data.segmentation.scenes import MAIN, source_order
from shoal.errors import BadFile, ShoalError
from shoal.options import Options

EVERYWHERE = "all"  # a value of --area


def completed(pairing: Listing[Pair], options: Options, sources: Sequence[str] | None) -> Listing[Pair]:
    """`sources` are a model's."""
    if len(options.target) > 1:
        raise ShoalError("Masks take one --target: the polygons' attribute that holds the class.")
    is_limited = options.area is not None and options.area.lower() != EVERYWHERE
    area = read_layer(Path(options.area or ""), f"--area {options.area}") if is_limited else None
    sources = sources or _sources_of(pairing.files)

    @cache
    def drawing(path: Path, name: str) -> Drawing:
        if path.suffix.lower() == ".json" and dialect_of(path) == "labelme":
            return read_labelme(path, name)
        found = drawing_of(read_layer(path, name), name, next(iter(options.target), None))
        if options.area is None:
            raise ShoalError(
                f"{name} holds polygons, and does not say where they were looked for. If you drew all that there is in "
                "every image, add --area all. If you drew only in a part, add --area FILE with that part's outline; "
                "outside it, nothing is then labelled."
            )
        return replace(found, area=area)

    done = Listing[Pair]([], list(pairing.problems), list(pairing.notes))
    for pair in pairing.files:
        try:
            if pair.drawing is None and pair.mask.suffix.lower() in LAYER_SUFFIXES:
                pair = pair.drawn(drawing(pair.mask, pair.mask_name))
            done.files.append(replace(pair, scene=pair.scene.only(sources)))
        except BadFile as problem:
            done.problems += [] if str(problem) in done.problems[-1:] else [str(problem)]
    if area and done.files and not any(pair.drawing and pair.drawing.crs for pair in done.files):
        raise ShoalError("--area is for polygons from a GIS, and these labels are none. Leave it out.")
    return done


def _sources_of(pairs: Sequence[Pair]) -> list[str]:
    """The first gives the grid: one of the mask's size; else the main one; else the one with the most pixels."""
    names = sorted({source for pair in pairs for source in pair.scene.files}, key=source_order)
    for pair in pairs[:5] if len(names) > 1 else ():
        with suppress(BadFile):  # it is named when it is read
            sizes = {source: _size_of(path) for source, path in pair.scene.only(names).files.items()}
            mask = None if pair.mask.suffix.lower() in LAYER_SUFFIXES else _size_of(pair.mask)
            first = max(names, key=lambda source: (sizes[source] == mask, source == MAIN, prod(sizes[source])))
            return sorted(names, key=lambda source: source != first)
    return names


def _size_of(path: Path) -> tuple[int, int]:
    with open_raster(path) as raster:
        return raster.header.height, raster.header.width
