"""Images and their labels as a labelling tool left them."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from shoal.data.folders import walk_samples
from shoal.data.manifest import SPLIT_WORDS, Listing
from shoal.data.names import name_key
from shoal.data.segmentation.annotations import dialect_of, read_coco
from shoal.data.segmentation.formats import SUFFIXES
from shoal.data.segmentation.masks import key_of_colour, voc_colour
from shoal.data.segmentation.pair import Pair
from shoal.data.segmentation.scenes import MAIN, Scene, grouped
from shoal.errors import ShoalError, listing
from shoal.files import read_json

VOC_VOID = 255
LOOKED_AT = 12  # JSON files, of which one must be COCO's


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


def _voc(root: Path, image_folder: Path, mask_folder: Path) -> Export:
    """VOC holds many more images than masks, for its other tasks."""
    images, masks = _by_stem(image_folder), _by_stem(mask_folder)
    splits = _voc_splits(root / "ImageSets" / "Segmentation")
    export, legend = Export(list(images.values())), _voc_legend(root)
    for stem, mask in masks.items():
        if stem in images:
            export.pairing.files.append(
                _pair(root, images[stem], mask, splits.get(stem, ""), void=VOC_VOID, legend=legend)
            )
            export.folders.append(mask.parent.relative_to(mask_folder).parts)
        else:
            export.pairing.problems.append(f"{_name(root, mask)}: has no image in {image_folder.name}/")
    if spare := [_name(root, image) for stem, image in images.items() if stem not in masks]:
        export.pairing.notes.append(f"Left out {len(spare)} image(s) that have no mask: {listing(spare, 3)}")
    return export


def _voc_legend(root: Path) -> dict[int, str]:
    """From labelme2voc's list of names, or from CVAT's lines of name:red,green,blue:parts:actions."""
    legend = dict(enumerate(_lines(root / "class_names.txt")))
    legend |= {voc_colour(index): name for index, name in legend.items()}
    for line in _lines(root / "labelmap.txt"):
        if found := re.fullmatch(r"([^#:][^:]*):(\d{1,3}),(\d{1,3}),(\d{1,3})(:.*)?", line):
            legend[key_of_colour(*map(int, found.groups()[1:4]))] = found[1]
    return legend


def _voc_splits(folder: Path) -> dict[str, str]:
    lists = [path for path in sorted(folder.glob("*.txt")) if path.stem.lower() in SPLIT_WORDS]
    return {name_key(stem): SPLIT_WORDS[path.stem.lower()] for path in lists for stem in _lines(path)}


def _nnunet(root: Path, inner: Mapping[str, Path]) -> Export:
    export, values = Export([]), _nnunet_values(root / "dataset.json")
    void, legend = values.pop("ignore", None), {value: name for name, value in values.items()}
    for part, split in (("tr", ""), ("ts", "test")):
        files = _images_in(inner[f"images{part}"]) if f"images{part}" in inner else []
        export.images += files
        if f"labels{part}" not in inner:
            continue
        masks = _by_stem(inner[f"labels{part}"])
        for case, channels in grouped(files):
            image = next(iter(channels.values()))
            if mask := masks.pop(name_key(case.stem if len(channels) > 1 else image.stem.removesuffix("_0000")), None):
                scene = Scene(channels, _name(root, image))
                export.pairing.files.append(Pair(scene, mask, _name(root, mask), "", split, void=void, legend=legend))
                export.folders.append(())
            else:
                export.pairing.problems.append(f"{_name(root, image)}: has no mask")
        export.pairing.problems += [f"{_name(root, mask)}: has no image" for mask in masks.values()]
    if not export.images:
        raise ShoalError(f"{inner['imagestr']} holds no images ({listing(SUFFIXES, 20)}). Save volumes as slices.")
    return export


def _nnunet_values(description: Path) -> dict[str, int]:
    labels = read_json(description).get("labels") if description.is_file() else None
    return {name: value for name, value in labels.items() if isinstance(value, int)} if isinstance(labels, dict) else {}


def coco_files(root: Path) -> list[Path]:
    files = islice(walk_samples(root, lambda path: path.suffix.lower() == ".json"), LOOKED_AT)
    return [path for path in files if dialect_of(path) == "coco"]


def coco_export(root: Path) -> Export:
    """A file name is matched by as much of its path as it gives, and then by what lies nearest the JSON file."""
    export, named = Export(_images_in(root)), defaultdict(list)
    for image in export.images:
        named[name_key(image.name)].append(image)
    for path in coco_files(root):
        words = re.findall("[a-z]+", _name(root, path).lower())
        split = next((SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS), "")
        for listed, drawing in read_coco(path, _name(root, path)).items():
            parts = PurePosixPath(listed.replace("\\", "/")).parts
            found = named[name_key(parts[-1])]
            found = [one for one in found if one.parts[-len(parts) :] == parts] or found
            found = [one for one in found if one.is_relative_to(path.parent)] or found
            found = [one for one in found if split and split in _name(root, one.parent).lower()] or found
            if len(found) == 1:
                export.pairing.files.append(_pair(root, found[0], path, split).drawn(drawing))
                export.folders.append(())
            else:
                export.pairing.problems.append(
                    f"{_name(root, path)}: lists {listed}, and {len(found)} images have that name"
                )
    return export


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
        export.pairing.files.append(
            _pair(root, folder / "img.png", folder / "label.png", split, class_names=names, void=VOC_VOID)
        )
        export.folders.append(tuple(part for part in above if part.lower() not in SPLIT_WORDS))
    return export


def _pair(root: Path, image: Path, mask: Path, split: str, **fields: Any) -> Pair:
    return Pair(Scene({MAIN: image}, _name(root, image)), mask, _name(root, mask), "", split, **fields)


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
