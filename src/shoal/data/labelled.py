"""Lists labelled files, from a manifest or from a folder for each class."""

from dataclasses import dataclass, replace
from pathlib import Path

from shoal.data.folders import IsSample, walk_samples
from shoal.data.manifest import LABEL_COLUMNS, PATH_COLUMNS, SPLIT_WORDS, Listing, Manifest, manifest_of, refuse_group
from shoal.data.names import one_spelling
from shoal.data.subjects import are_labels, subjects_in_paths
from shoal.errors import ShoalError, listing

_CLUTTER = ("", ".txt", ".md", ".db", ".ini")


@dataclass(frozen=True)
class Labelled:
    path: Path
    name: str
    label: str
    subject: str = ""
    split: str = ""

    def described(self, digest: str) -> list[str]:
        """Its part of a fingerprint, which stays the same when the data is moved."""
        return [self.path.name, self.label, self.subject, self.split, digest]


def count_labelled(data: Path, is_sample: IsSample) -> int:
    if path := manifest_of(data):
        manifest = Manifest(path)
        listed = manifest.cells(PATH_COLUMNS) if manifest.find(PATH_COLUMNS) and manifest.find(LABEL_COLUMNS) else []
        return sum(is_sample(manifest.locate(cell)) for cell in listed if cell)
    return sum(sample.parent != data for sample in walk_samples(data, is_sample))


def list_labelled(data: Path, group: str | None, is_sample: IsSample) -> Listing[Labelled]:
    if path := manifest_of(data):
        manifest = Manifest(path)
        return manifest.listing(
            one_spelling(manifest.cells(LABEL_COLUMNS)),
            "label",
            group,
            lambda name, *rest: Labelled(manifest.locate(name), name, *rest),
        )
    refuse_group(data, group)
    return _from_folders(data, group, is_sample)


def _from_folders(root: Path, group: str | None, is_sample: IsSample) -> Listing[Labelled]:
    found, within, strays, notes = [], [], [], []
    for path in walk_samples(root, lambda path: is_sample(path) or not path.is_dir()):
        name, folders = path.relative_to(root).as_posix(), path.relative_to(root).parts[:-1]
        label, *inner = [folder for folder in folders if folder.lower() not in SPLIT_WORDS] or [""]
        split = next((SPLIT_WORDS[folder.lower()] for folder in folders if folder.lower() in SPLIT_WORDS), "")
        if label and is_sample(path):
            found.append(Labelled(path, name, label, "", split))
            within.append(inner)
        elif is_sample(path):
            notes.append(f"Left out {path.name}, which is in no class's folder.")
        elif label and path.suffix.lower() not in _CLUTTER:
            strays.append(name)
    if strays:
        notes.append(f"Left out {len(strays)} file(s) of a type that is not read: {listing(strays, 5)}.")
    labels, has_test = one_spelling([file.label for file in found]), any(file.split == "test" for file in found)
    subjects, said = subjects_in_paths(within, [file.name for file in found], group, str(root), may_ask=not has_test)
    if group is None and are_labels(subjects, labels):
        subjects, said = [""] * len(found), []
    if any(within) and not any(subjects):
        said.append(
            f"The first folders are the classes, and those within, such as {max(within)[0]!r}, mean nothing. "
            "If they are subjects, add --group folder. If they are the classes, list the files in a labels.csv."
        )
    files = [replace(file, label=a, subject=b) for file, a, b in zip(found, labels, subjects, strict=True)]
    return Listing(files, [], notes + said)


def list_inputs(source: Path, is_sample: IsSample) -> list[tuple[str, Path]]:
    """The files to predict, each with the name that its row gets."""
    path = manifest_of(source)
    if path and (source.is_dir() or not is_sample(source) or _lists_files(path)):
        manifest = Manifest(path)
        return [(cell, manifest.locate(cell)) for cell in manifest.cells(PATH_COLUMNS) if cell]
    samples = [source] if source.is_file() or is_sample(source) else list(walk_samples(source, is_sample))
    if not samples:
        raise ShoalError(f"{source} holds nothing that this model can read.")
    return [(str(sample), sample) for sample in samples]


def _lists_files(path: Path) -> bool:
    """A CSV may be a manifest, or itself a sample."""
    try:
        return Manifest(path).find(PATH_COLUMNS) is not None
    except ShoalError:
        return False
