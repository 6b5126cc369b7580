"""A scene is a file for each source: a date, a sensor or a band. This tells from their paths which files are one."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from shoal.data.folders import natural_order
from shoal.data.manifest import PATH_COLUMNS, SPLIT_WORDS, Manifest
from shoal.data.names import name_key
from shoal.data.segmentation.formats import SUFFIXES, open_raster
from shoal.data.segmentation.rasters import Raster
from shoal.errors import BadFile, ShoalError, listing

MAIN = "image"  # the source in images/ or under `path`
IMAGE_WORDS = {"image", "images", "img", "imgs", "photo", "photos", "jpegimages", "sat"}
_BAND = re.compile(r"(.+)_(?:b0?(\d{1,2}a?)|(vv|vh|hh|hv))(?:_\d+m)?", re.IGNORECASE)
_CHANNEL = re.compile(r"(.+)_(\d{4})")  # nnU-Net's


@dataclass(frozen=True)
class Scene:
    files: Mapping[str, Path]  # by source. The first gives the grid
    name: str

    @property
    def image(self) -> Path:
        return next(iter(self.files.values()))

    def only(self, sources: Sequence[str]) -> Scene:
        """With these sources, in their order."""
        if lacking := [source for source in sources if source not in self.files]:
            raise BadFile(
                f"{self.name}: lacks the source {listing(lacking)}, and every scene needs {listing(sources, 20)}. "
                "Give it in a folder images_NAME/, in a column path_NAME, or as a band's file like STEM_B03.tif"
            )
        return replace(self, files={source: self.files[source] for source in sources})

    @contextmanager
    def opened(self) -> Iterator[Raster]:
        first, *others = self.files
        with ExitStack() as stack:
            raster = stack.enter_context(open_raster(self.files[first], self.name))
            raster.others = {one: stack.enter_context(open_raster(self.files[one])) for one in others}
            yield raster


class Found(NamedTuple):
    path: Path  # as if it were one file
    files: dict[str, Path]


def source_order(name: str) -> tuple[bool, list[tuple[int, str]]]:
    return name != MAIN, natural_order(name)


def scenes_in(manifest: Manifest) -> dict[int, dict[str, Path]]:
    """Each row's files, by its number. An empty cell is a source that is lacking."""
    columns = {MAIN: manifest.cells(PATH_COLUMNS)}
    for key, cells in manifest.columns_like(r"path_\w+", lambda cell: cell.lower().endswith(SUFFIXES)).items():
        columns[key.removeprefix("path_")] = cells
    return {
        number: {source: manifest.locate(cell) for source, cell in zip(columns, cells, strict=True) if cell}
        for number, *cells in zip(manifest.row_numbers, *columns.values(), strict=True)
    }


def grouped(paths: Sequence[Path], wanted: Collection[str] = (), masks: Sequence[Path] = ()) -> list[Found]:
    """A folder's or a band's name is a source's if it is `wanted`, or if files differ by it alone.

    It is none if one of the `masks` has it too: images_2020/ beside masks_2020/ is more scenes.
    """
    stems = {name_key(mask.stem) for mask in masks}
    folders = {frozenset(_tokens(part)) for mask in masks for part in mask.parent.parts}
    by_band = _telling({path: _without_band(path) for path in paths if name_key(path.stem) not in stems}, wanted)
    unbanded = {path: by_band.get(path, (path, "")) for path in paths}
    readings = {path: _without_folder(bare) for path, (bare, _) in unbanded.items()}
    labelled = {name for _, name in readings.values() if name and any(set(_tokens(name)) < own for own in folders)}
    by_folder = _telling({path: one for path, one in readings.items() if one[1] not in labelled}, wanted)
    scenes: dict[str, Found] = {}
    for path, (bare, band) in unbanded.items():
        whole, folder = by_folder.get(path, (bare, ""))
        source = "_".join(filter(None, [folder, band.replace(MAIN, "")])) or MAIN
        key = _key(whole) if path in by_band or path in by_folder else str(path)
        files = scenes.setdefault(key, Found(whole, {})).files
        if files.setdefault(source, path) != path:
            raise ShoalError(f"{files[source]} and {path} are both the source {source} of one scene. Remove one.")
    return [
        Found(whole, {one: files[one] for one in sorted(files, key=source_order)}) for whole, files in scenes.values()
    ]


def _telling(readings: Mapping[Path, tuple[Path, str]], wanted: Collection[str]) -> dict[Path, tuple[Path, str]]:
    """Of each file's path without a name, and that name: those whose name is a source's."""
    names_of = defaultdict(set)
    for bare, name in readings.values():
        names_of[_key(bare)].add(name)
    telling = {name for names in names_of.values() if len(names) > 1 for name in names}
    known = {name for _, name in readings.values()}
    telling |= {name for name in known if any(f"_{name or MAIN}_" in f"_{source}_" for source in wanted)}
    return {path: reading for path, reading in readings.items() if reading[1] in telling}


def _without_band(path: Path) -> tuple[Path, str]:
    if path.parent.name.lower() in ("imagestr", "imagests") and (found := _CHANNEL.fullmatch(path.stem)):
        return path.with_stem(found[1]), found[2] if int(found[2]) else MAIN
    if found := _BAND.fullmatch(path.stem):
        return path.with_stem(found[1]), (found[3] or f"b{found[2]}").lower()
    return path, ""


def _without_folder(path: Path) -> tuple[Path, str]:
    parts = list(path.parts)
    for place in reversed(range(len(parts) - 1)):
        if IMAGE_WORDS & set(tokens := _tokens(parts[place])):
            parts[place] = "_".join(["images", *(token for token in tokens if token in SPLIT_WORDS)])
            return Path(*parts), "_".join(token for token in tokens if token not in {*IMAGE_WORDS, *SPLIT_WORDS})
    return path, ""


def _tokens(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name_key(name))


def _key(path: Path) -> str:
    return name_key(str(path.with_suffix("")))
