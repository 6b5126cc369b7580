"""Finds each image's mask: from a manifest, from the names of folders and files, or as a labelling tool left them."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from shoal.data.folders import walk_samples
from shoal.data.manifest import MASK_COLUMNS, PATH_COLUMNS, SPLIT_WORDS, Listing, Manifest, manifest_of, refuse_group
from shoal.data.names import name_key
from shoal.data.segmentation.formats import SUFFIXES
from shoal.data.subjects import subjects_in_paths
from shoal.errors import ShoalError, listing
from shoal.files import read_json

_IMAGE_WORDS = {"image", "images", "img", "imgs", "photo", "photos", "jpegimages", "sat"}
_MASK_WORDS = {"mask", "masks", "label", "labels", "annotation", "annotations", "gt", "groundtruth", "seg"}
_ALSO_OF_IMAGES = {"label", "annotation", "seg"}  # as in to_label/ or road_seg_01/
VOC_VOID = 255
_CHANNEL = re.compile(r"(.+)_(\d{4})")


@dataclass(frozen=True)
class Pair:
    image: Path
    mask: Path
    image_name: str  # as the user knows it: relative to the folder, or as the manifest has it
    mask_name: str
    subject: str = ""
    split: str = ""
    class_names: tuple[str, ...] = ()  # of this mask's values, if a file beside it lists them
    void: int | None = None  # the value that its labelling tool gives to what is not labelled


@dataclass(frozen=True)
class _File:
    """What a file's path says about it."""

    name: str
    role: str  # "image" or "mask"; empty if no folder says
    split: str
    folders: tuple[str, ...]  # the words of its folders that mean nothing to us
    stem: str

    @property
    def is_mask(self) -> bool:
        return self.role == "mask" or (not self.role and bool(_MASK_WORDS & set(_words(self.stem))))

    def key(self, exact: bool) -> tuple[str, ...]:
        bare = [word for word in _words(self.stem) if word not in _IMAGE_WORDS | _MASK_WORDS]
        return (self.split, *self.folders, "/", *([self.stem] if exact else bare))


def find_pairs(data: Path, group: str | None) -> Listing[Pair]:
    if path := manifest_of(data):
        return _from_manifest(Manifest(path), group)
    if not data.is_dir():
        raise ShoalError(f"{data} is one file. Give a folder with images/ and masks/, or a manifest.")
    refuse_group(data, group)
    if export := find_export(data):
        pairing, folders = export.pairing, export.folders
    else:
        pairing = _from_names(data, _walk(data))
        folders = [_own_folders(pair.image_name) for pair in pairing.files]
    names, has_test = [pair.image_name for pair in pairing.files], any(pair.split == "test" for pair in pairing.files)
    subjects, notes = subjects_in_paths(folders, names, group, str(data), not has_test)
    pairs = [replace(pair, subject=subject) for pair, subject in zip(pairing.files, subjects, strict=True)]
    return Listing(pairs, pairing.problems, pairing.notes + notes)


def has_masks(data: Path) -> bool:
    if path := manifest_of(data):
        return Manifest(path).find(MASK_COLUMNS) is not None
    return data.is_dir() and (any(file.is_mask for file in _walk(data)) or find_export(data) is not None)


def unused_folders(data: Path, pairs: Sequence[Pair]) -> list[str]:
    """The outermost folders in which no image and no mask is read."""
    files = {path for pair in pairs for path in (pair.image, pair.mask)}
    used = files | {folder for parent in {path.parent for path in files} for folder in (parent, *parent.parents)}
    if not any(path.parent == data for path in used):  # a manifest whose paths are spelled another way
        return []
    found = walk_samples(data, lambda path: path not in used and path.is_dir())
    return [f"{path.relative_to(data).as_posix()}/" for path in found if path.name != "ImageSets"]


def find_images(source: Path, say: Callable[[str], None]) -> list[tuple[Path, Path]]:
    """The images to predict, each with the relative path that its mask takes after."""
    if path := manifest_of(source):
        manifest = Manifest(path)
        images = [manifest.locate(cell).absolute() for cell in manifest.cells(PATH_COLUMNS) if cell]
    elif export := find_export(source):
        images = [image.absolute() for image in export.images]
    elif source.is_dir():
        images = [(source / name).absolute() for name in _all_but_masks(source, say)]
    else:
        images = [source.absolute()]
    if not images:
        raise ShoalError(f"{source} holds no images ({listing(SUFFIXES, 20)}).")
    refuse_channel_files(images)
    if len({name_key(image.stem) for image in images}) == len(set(images)):
        return [(image, Path(image.name)) for image in images]
    common = os.path.commonpath([os.path.normpath(image.parent) for image in images])
    return [(image, Path(os.path.normpath(image)).relative_to(common)) for image in images]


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
    def pair(image: str, mask: str, subject: str, split: str) -> Pair:
        names = image.replace("\\", "/"), mask.replace("\\", "/")
        return Pair(manifest.locate(image), manifest.locate(mask), *names, subject, split)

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
                pairing.files.append(Pair(root / image.name, root / mask.name, image.name, mask.name, "", image.split))
                places.add(image.folders)
            else:
                files += members
    for file in sorted(files, key=lambda file: file.name):
        if places and file.folders not in places and _is_a_variant(file):
            aside.append(file)
        elif len({other.is_mask for other in alike[file.key(False)]}) == 2:
            rivals = listing([other.name for other in alike[file.key(False)] if other is not file])
            pairing.problems.append(f"{file.name}: can't tell which of these it goes with: {rivals}")
        else:
            pairing.problems.append(f"{file.name}: has no {'image' if file.is_mask else 'mask'}")
    if aside:
        folders = sorted({Path(file.name).parent.as_posix() + "/" for file in aside})
        pairing.notes.append(f"Left out {len(aside)} image(s) in folders that have no masks: {listing(folders)}")
    pairing.files.sort(key=lambda pair: pair.image_name)
    return pairing


def _own_folders(name: str) -> tuple[str, ...]:
    """Those that say neither what a file is nor which split it is in."""
    return tuple(part for part in Path(name).parent.parts if not {*_IMAGE_WORDS, *SPLIT_WORDS} & set(_words(part)))


def _is_a_variant(file: _File) -> bool:
    """Whether it lies in a folder such as images_old/, which is other data and not a mistake."""
    known = _IMAGE_WORDS | _MASK_WORDS
    folders = [set(_words(part)) - set(SPLIT_WORDS) for part in Path(file.name).parent.parts]
    return any(words & known and words - known for words in folders)


def _walk(root: Path) -> list[_File]:
    found = walk_samples(root, lambda path: path.name.lower().endswith(SUFFIXES) and not path.is_dir())
    return [_describe(path.relative_to(root)) for path in found]


def _describe(path: Path) -> _File:
    words = [word for part in path.parent.parts for word in _words(part)]
    role = "mask" if _MASK_WORDS & set(words) else "image" if _IMAGE_WORDS & set(words) else ""
    split = next((SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS), "")
    rest = tuple(word for word in words if word not in {*_IMAGE_WORDS, *_MASK_WORDS, *SPLIT_WORDS})
    return _File(path.as_posix(), role, split, rest, name_key(path.stem))


def _words(name: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", re.sub(r"ground[ _-]truths?", "gt", name_key(name)))


@dataclass
class Export:
    images: list[Path]  # with or without masks
    pairing: Listing[Pair] = field(default_factory=Listing)
    folders: list[tuple[str, ...]] = field(default_factory=list)  # round each pair, that the user made


def find_export(root: Path) -> Export | None:
    """None if the folder is laid out in none of these ways."""
    if not root.is_dir():
        return None
    inner = {path.name.lower(): path for path in root.iterdir() if not path.name.startswith(".")}
    if {"jpegimages", "segmentationclass"} <= inner.keys():
        return _voc(root, inner["jpegimages"], inner["segmentationclass"])
    if {"imagestr", "labelstr"} <= inner.keys():
        return _nnunet(root, inner)
    return _labelme(root)


def refuse_channel_files(images: list[Path]) -> None:
    """nnU-Net keeps each channel of a case in a file of its own."""
    for image in images:
        found = _CHANNEL.fullmatch(image.stem)
        if found and int(found[2]) > 0 and image.parent.name.lower() in ("imagestr", "imagests"):
            raise ShoalError(
                f"{image} is a further channel of the case {found[1]}, and Shoal reads one file for each image. "
                f"Stack each case's channels as the bands of one TIFF, such as {found[1]}_0000.tif."
            )


def _voc(root: Path, image_folder: Path, mask_folder: Path) -> Export:
    """VOC holds many more images than masks, for its other tasks."""
    images, masks = _by_stem(image_folder), _by_stem(mask_folder)
    splits = _voc_splits(root / "ImageSets" / "Segmentation")
    export = Export(list(images.values()))
    for stem, mask in masks.items():
        if stem in images:
            export.pairing.files.append(_pair(root, images[stem], mask, splits.get(stem, ""), void=VOC_VOID))
            export.folders.append(mask.parent.relative_to(mask_folder).parts)
        else:
            export.pairing.problems.append(f"{_name(root, mask)}: has no image in {image_folder.name}/")
    if spare := [_name(root, image) for stem, image in images.items() if stem not in masks]:
        export.pairing.notes.append(f"Left out {len(spare)} image(s) that have no mask: {listing(spare, 3)}")
    return export


def _voc_splits(folder: Path) -> dict[str, str]:
    lists = [path for path in sorted(folder.glob("*.txt")) if path.stem.lower() in SPLIT_WORDS]
    return {name_key(stem): SPLIT_WORDS[path.stem.lower()] for path in lists for stem in _lines(path)}


def _nnunet(root: Path, inner: Mapping[str, Path]) -> Export:
    export, void = Export([]), _nnunet_void(root / "dataset.json")
    for part, split in (("tr", ""), ("ts", "test")):
        files = _images_in(inner[f"images{part}"]) if f"images{part}" in inner else []
        refuse_channel_files(files)
        export.images += files
        if f"labels{part}" not in inner:
            continue
        masks = _by_stem(inner[f"labels{part}"])
        for image in files:
            if mask := masks.pop(name_key(image.stem.removesuffix("_0000")), None):
                export.pairing.files.append(_pair(root, image, mask, split, void=void))
                export.folders.append(())
            else:
                export.pairing.problems.append(f"{_name(root, image)}: has no mask")
        export.pairing.problems += [f"{_name(root, mask)}: has no image" for mask in masks.values()]
    if not export.images:
        raise ShoalError(f"{inner['imagestr']} holds no images ({listing(SUFFIXES, 20)}). Save volumes as slices.")
    return export


def _nnunet_void(description: Path) -> int | None:
    labels = read_json(description).get("labels") if description.is_file() else None
    void = labels.get("ignore") if isinstance(labels, dict) else None
    return void if isinstance(void, int) else None


def _labelme(root: Path) -> Export | None:
    """A folder for each image, as labelme's json_to_dataset writes it, at any depth."""
    lists = walk_samples(root, lambda path: path.name == "label_names.txt")
    folders = [path.parent for path in lists if (path.parent / "label.png").is_file()]
    if not folders:
        return None
    export = Export([folder / "img.png" for folder in folders])
    for folder in folders:
        above = folder.relative_to(root).parts[:-1]
        split = next((SPLIT_WORDS[part.lower()] for part in above if part.lower() in SPLIT_WORDS), "")
        names = tuple(_lines(folder / "label_names.txt"))
        export.pairing.files.append(_pair(root, folder / "img.png", folder / "label.png", split, names, VOC_VOID))
        export.folders.append(tuple(part for part in above if part.lower() not in SPLIT_WORDS))
    return export


def _pair(
    root: Path, image: Path, mask: Path, split: str, names: tuple[str, ...] = (), void: int | None = None
) -> Pair:
    return Pair(image, mask, _name(root, image), _name(root, mask), "", split, names, void)


def _images_in(folder: Path) -> list[Path]:
    return list(walk_samples(folder, lambda path: path.name.lower().endswith(SUFFIXES) and not path.is_dir()))


def _by_stem(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in _images_in(folder):
        first = files.setdefault(name_key(_name(folder, path.with_suffix(""))), path)
        if first != path:
            raise ShoalError(f"{first} and {path.name} have the same stem. Remove or rename one.")
    return files


def _name(root: Path, path: Path) -> str:
    return path.relative_to(root).as_posix()


def _lines(path: Path) -> list[str]:
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    return [line.strip() for line in text.splitlines() if line.strip()]
