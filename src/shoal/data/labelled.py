"""Lists labelled files, from a manifest or from a folder for each class."""

from dataclasses import dataclass
from pathlib import Path

from shoal.data.folders import IsSample, walk_samples
from shoal.data.manifest import PATH_COLUMNS, SPLIT_WORDS, Listing, Manifest, manifest_of, one_spelling, refuse_group
from shoal.errors import ShoalError

LABEL_COLUMNS = ("label", "class")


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
    listing = Listing[Labelled]()
    found = []
    for sample in walk_samples(data, is_sample):
        folders = sample.relative_to(data).parts[:-1]
        classes = [folder for folder in folders if folder.lower() not in SPLIT_WORDS]
        split = next((SPLIT_WORDS[folder.lower()] for folder in folders if folder.lower() in SPLIT_WORDS), "")
        if classes:
            found.append((sample, classes[0], split))
        else:
            listing.notes.append(f"Left out {sample.name}, which is in no class's folder.")
    labels = one_spelling([label for _, label, _ in found])
    for (sample, _, split), label in zip(found, labels, strict=True):
        listing.files.append(Labelled(sample, sample.relative_to(data).as_posix(), label, "", split))
    return listing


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
