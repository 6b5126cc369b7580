"""The folders that labelling tools and other programs write: PASCAL VOC and CVAT, labelme, and nnU-Net."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from shoal.data.folders import walk_samples
from shoal.data.images.opening import SUFFIXES
from shoal.data.images.pair import Pair
from shoal.data.manifest import SPLIT_WORDS, Listing
from shoal.data.names import name_key
from shoal.errors import ShoalError, listing
from shoal.files import read_json

VOC_VOID = 255
_CHANNEL = re.compile(r"(.+)_(\d{4})")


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
