"""Finds each image's mask: from a manifest, from the names of folders and files, or as a labelling tool left them."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from shoal.data.folders import walk_samples
from shoal.data.manifest import MASK_COLUMNS, SPLIT_WORDS, Listing, Manifest, manifest_of, refuse_group
from shoal.data.names import name_key
from shoal.data.segmentation.annotations import dialect_of
from shoal.data.segmentation.exports import coco_export, coco_files, find_export
from shoal.data.segmentation.formats import SUFFIXES
from shoal.data.segmentation.layers import LAYER_SUFFIXES
from shoal.data.segmentation.pair import Pair
from shoal.data.segmentation.scenes import IMAGE_WORDS, MAIN, Found, Scene, grouped, scenes_in
from shoal.data.subjects import subjects_in_paths
from shoal.errors import ShoalError, listing

_MASK_WORDS = {"mask", "masks", "label", "labels", "annotation", "annotations", "gt", "groundtruth", "seg"}
_ALSO_OF_IMAGES = {"label", "annotation", "seg"}  # as in to_label/ or road_seg_01/


@dataclass(frozen=True)
class _File:
    """What a file's path says about it."""

    name: str
    role: str  # "image" or "mask"; empty if no folder says
    split: str
    folders: tuple[str, ...]  # the words of its folders that mean nothing to us
    stem: str
    sources: Mapping[str, Path] = field(default_factory=dict)  # of a scene of several files

    @property
    def is_mask(self) -> bool:
        return self.role == "mask" or (not self.role and bool(_MASK_WORDS & set(_words(self.stem))))

    def key(self, exact: bool) -> tuple[str, ...]:
        bare = [word for word in _words(self.stem) if word not in IMAGE_WORDS | _MASK_WORDS]
        return (self.split, *self.folders, "/", *([self.stem] if exact else bare))


def find_pairs(data: Path, group: str | None, sources: Sequence[str] = ()) -> Listing[Pair]:
    """`sources` are a model's, if it has several."""
    if path := manifest_of(data):
        return _from_manifest(Manifest(path), group)
    if not data.is_dir():
        raise ShoalError(f"{data} is one file. Give a folder with images/ and masks/, or a manifest.")
    refuse_group(data, group)
    files = _with_polygons(data, _walk(data))
    is_coco = not any(file.is_mask for file in files) and coco_files(data)
    if export := coco_export(data) if is_coco else find_export(data):
        pairing, folders = export.pairing, export.folders
    else:
        pairing = _from_names(data, _as_scenes(data, files, sources))
        folders = [_own_folders(pair.image_name) for pair in pairing.files]
    names, has_test = [pair.image_name for pair in pairing.files], any(pair.split == "test" for pair in pairing.files)
    subjects, notes = subjects_in_paths(folders, names, group, str(data), not has_test)
    pairs = [replace(pair, subject=subject) for pair, subject in zip(pairing.files, subjects, strict=True)]
    return Listing(pairs, pairing.problems, pairing.notes + notes)


def has_masks(data: Path) -> bool:
    if path := manifest_of(data):
        return Manifest(path).find(MASK_COLUMNS) is not None
    if not (images := _walk(data)):
        return find_export(data) is not None
    return bool(any(file.is_mask for file in _with_polygons(data, images)) or find_export(data) or coco_files(data))


def unused_folders(data: Path, pairs: Sequence[Pair]) -> list[str]:
    """The outermost folders in which no image and no mask is read."""
    files = {path for pair in pairs for path in (*pair.scene.files.values(), pair.mask)}
    used = files | {folder for parent in {path.parent for path in files} for folder in (parent, *parent.parents)}
    if not any(path.parent == data for path in used):  # a manifest whose paths are spelled another way
        return []
    found = walk_samples(data, lambda path: path not in used and path.is_dir())
    return [f"{path.relative_to(data).as_posix()}/" for path in found if path.name != "ImageSets"]


def find_scenes(inputs: Sequence[Path], sources: Sequence[str], say: Callable[[str], None]) -> list[tuple[Scene, Path]]:
    """What a model of these sources is to predict, each with the relative path that its mask takes after."""
    found: list[list[Found]] = []
    loose: list[Path] = []  # a scene's files may be named one by one, or lie in several of the folders

    def scenes(images: Sequence[Path]) -> list[Found]:
        paths = list(dict.fromkeys(image.absolute() for image in images))
        return grouped(paths, sources) if len(sources) > 1 else [Found(path, {sources[0]: path}) for path in paths]

    for given in inputs:
        if path := manifest_of(given):
            rows = [files for files in scenes_in(Manifest(path)).values() if MAIN in files]
            own = [Found(files[MAIN].absolute(), files) for files in rows]
        else:
            export = find_export(given)
            names = _all_but_masks(given, say) if given.is_dir() and not export else [""]
            own = scenes(export.images if export else [given / name for name in names])
        if not own:
            raise ShoalError(f"{given} holds no images ({listing(SUFFIXES, 20)}).")
        if path or len(sources) == 1:
            found.append(own)
        else:
            loose += [file for one in own for file in one.files.values()]
    return [scene for own in [*found, scenes(loose)] for scene in _with_places(own)]


def _with_places(found: Sequence[Found]) -> list[tuple[Scene, Path]]:
    paths = [Path(os.path.normpath(one.path)) for one in found]
    if len({name_key(path.stem) for path in paths}) == len(set(paths)):
        places = [Path(path.name) for path in paths]
    else:
        common = os.path.commonpath([path.parent for path in paths])
        places = [path.relative_to(common) for path in paths]
    scenes = (Scene(files, str(next(iter(files.values())))) for _, files in found)
    return list(zip(scenes, places, strict=True))


def _all_but_masks(root: Path, say: Callable[[str], None]) -> list[str]:
    """A folder holds masks if its name says nothing else, or if it is named for them and its files have images."""
    files = _walk(root)
    masks = {pair.mask_name for pair in _from_folder(root, files).files}
    for pair in _from_names(root, files).files:
        if (_MASK_WORDS - _ALSO_OF_IMAGES) & set(_words(pair.mask_name)):
            masks.add(pair.mask_name)
    skipped = {file.name for file in files if file.role == "mask" and (file.name in masks or _says_only_mask(file))}
    if skipped:
        folders = sorted({f"{(root / name).parent}/" for name in skipped})
        say(f"Note: {len(skipped)} file(s) are taken for masks, and not predicted: {listing(folders)}")
    return [file.name for file in files if file.name not in skipped]


def _says_only_mask(file: _File) -> bool:
    folders = [set(_words(part)) - set(SPLIT_WORDS) for part in Path(file.name).parent.parts]
    return any(words and words <= _MASK_WORDS for words in folders)


def _from_names(root: Path, files: list[_File]) -> Listing[Pair]:
    pairing = _from_folder(root, files)
    # Words such as "satellite" in one folder's name alone keep every image from its mask.
    return pairing if pairing.files else _from_folder(root, [replace(file, folders=()) for file in files])


def _from_manifest(manifest: Manifest, group: str | None) -> Listing[Pair]:
    scenes = scenes_in(manifest)

    def pair(number: int, image: str, mask: str, subject: str, split: str) -> Pair:
        scene = Scene(scenes[number], image.replace("\\", "/"))
        return Pair(scene, manifest.locate(mask), mask.replace("\\", "/"), subject, split)

    return manifest.listing(manifest.cells(MASK_COLUMNS), "mask", group, pair)


def _from_folder(root: Path, files: list[_File]) -> Listing[Pair]:
    in_named_folders = {file.role for file in files} >= {"image", "mask"}
    aside = [file for file in files if in_named_folders and not file.role]
    files = [file for file in files if file.role or not in_named_folders]
    pairing = Listing[Pair]()
    places = set()
    for exact in (True, False):  # first equal stems, then stems that are equal but for words like "_mask"
        alike = defaultdict(list)
        for file in files:
            alike[file.key(exact)].append(file)
        files = []
        for members in alike.values():
            if sorted(file.is_mask for file in members) == [False, True]:
                image, mask = sorted(members, key=lambda file: file.is_mask)
                scene = Scene(image.sources or {MAIN: root / image.name}, image.name)
                pairing.files.append(Pair(scene, root / mask.name, mask.name, "", image.split))
                places.add(image.folders)
            else:
                files += members
    for file in sorted(files, key=lambda file: file.name):
        if places and file.folders not in places and _is_a_variant(file):
            aside.append(file)
        elif len({other.is_mask for other in alike[file.key(False)]}) == 2:
            rivals = listing([other.name for other in alike[file.key(False)] if other is not file])
            pairing.problems.append(f"{file.name}: can't tell which of these it goes with: {rivals}")
        elif pairing.files and not file.is_mask and all(pair.mask.suffix.lower() == ".json" for pair in pairing.files):
            aside.append(file)  # labelme saves nothing for an image that nobody has opened
        else:
            pairing.problems.append(f"{file.name}: has no {'image' if file.is_mask else 'mask'}")
    if aside:
        folders = sorted({Path(file.name).parent.as_posix() + "/" for file in aside})
        pairing.notes.append(f"Left out {len(aside)} image(s) that have no masks, in: {listing(folders)}")
    pairing.files.sort(key=lambda pair: pair.image_name)
    return pairing


def _own_folders(name: str) -> tuple[str, ...]:
    """Those that say neither what a file is nor which split it is in."""
    return tuple(part for part in Path(name).parent.parts if not {*IMAGE_WORDS, *SPLIT_WORDS} & set(_words(part)))


def _is_a_variant(file: _File) -> bool:
    """Whether it lies in a folder such as images_old/, which is other data and not a mistake."""
    known = IMAGE_WORDS | _MASK_WORDS
    folders = [set(_words(part)) - set(SPLIT_WORDS) for part in Path(file.name).parent.parts]
    return any(words & known and words - known for words in folders)


def _as_scenes(root: Path, files: Sequence[_File], sources: Sequence[str]) -> list[_File]:
    """With one entry for all the files of a scene."""
    masks = [file for file in files if file.is_mask]
    images = [Path(file.name) for file in files if not file.is_mask]

    def entry(found: Found) -> _File:
        first = next(iter(found.files.values()))
        if list(found.files) == [MAIN]:
            return replace(_describe(found.path), name=first.as_posix())
        own = {source: root / path for source, path in found.files.items()}
        return replace(_describe(found.path), name=first.as_posix(), sources=own)

    return [*map(entry, grouped(images, sources, [Path(mask.name) for mask in masks])), *masks]


def _with_polygons(root: Path, rasters: Sequence[_File]) -> list[_File]:
    """Polygons are labels in a folder of masks, unless a mask was made from them; or beside images without masks."""
    masks = {file.key(False) for file in rasters if file.is_mask}
    images = {file.key(False) for file in rasters if not file.is_mask}
    layers = []
    for path in walk_samples(root, lambda path: path.suffix.lower() in LAYER_SUFFIXES and not path.is_dir()):
        file = _describe(path.relative_to(root))
        is_wanted = file.key(False) not in masks if file.role == "mask" else not masks and file.key(False) in images
        if is_wanted and (path.suffix.lower() != ".json" or dialect_of(path) in ("labelme", "geojson")):
            layers.append(replace(file, role="mask"))
    return [*rasters, *layers]


def _walk(root: Path) -> list[_File]:
    found = walk_samples(root, lambda path: path.name.lower().endswith(SUFFIXES) and not path.is_dir())
    return [_describe(path.relative_to(root)) for path in found]


def _describe(path: Path) -> _File:
    words = [word for part in path.parent.parts for word in _words(part)]
    role = "mask" if _MASK_WORDS & set(words) else "image" if IMAGE_WORDS & set(words) else ""
    split = next((SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS), "")
    rest = tuple(word for word in words if word not in {*IMAGE_WORDS, *_MASK_WORDS, *SPLIT_WORDS})
    return _File(path.as_posix(), role, split, rest, name_key(path.stem))


def _words(name: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", re.sub(r"ground[ _-]truths?", "gt", name_key(name)))
