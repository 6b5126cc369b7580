"""Lists labelled files, from a manifest or from a folder for each class."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from shoal.data.folders import IsSample, walk_samples
from shoal.data.manifest import (
    LABEL_COLUMNS,
    PATH_COLUMNS,
    SPLIT_WORDS,
    Listing,
    Manifest,
    lists_files,
    manifest_of,
    refuse_group,
)
from shoal.data.names import class_names, missing_marks, name_key
from shoal.data.spans import NOTHING, Labelling, in_order
from shoal.data.spreadsheets import column_key
from shoal.data.subjects import are_labels, names_a_person, subjects_in_paths
from shoal.errors import ShoalError, listing
from shoal.options import Options

_CLUTTER = ("", ".txt", ".md", ".db", ".ini")


@dataclass(frozen=True)
class Labelled:
    path: Path
    name: str
    label: str
    subject: str = ""
    split: str = ""
    cells: Sequence[str] = ()  # of the columns that --input names
    spans: Sequence[Labelling] = ()  # in order, if parts of it are labelled and not the whole

    def described(self, digest: str) -> list[str]:
        """Its part of a fingerprint, which stays the same when the data is moved."""
        return [self.path.name, self.label, self.subject, self.split, digest, *self.cells, *map(ascii, self.spans)]


class Input(NamedTuple):
    """Something to predict."""

    name: str
    source: Any
    subject: str = ""
    cells: Sequence[str] = ()
    span: tuple[float, float] | None = None


def labelled_paths(data: Path, is_sample: IsSample) -> list[Path]:
    if path := manifest_of(data):
        manifest = Manifest(path)
        listed = manifest.cells(PATH_COLUMNS) if manifest.find(PATH_COLUMNS) else []
        return [path for cell in listed if cell and is_sample(path := manifest.locate(cell))]
    return [sample for sample in walk_samples(data, is_sample) if sample.parent != data]


def list_labelled(data: Path, options: Options, is_sample: IsSample) -> Listing[Labelled]:
    if len(options.target) > 1:
        raise ShoalError("Recordings take one --target. Fit each on its own.")
    if path := manifest_of(data):
        return _from_manifest(Manifest(path), options)
    if options.target or options.input:
        raise ShoalError(f"--target and --input name columns, but {data} has no labels.csv. Add one that has them.")
    group = options.group
    refuse_group(data, group)
    return _from_folders(data, group, is_sample)


def _from_manifest(manifest: Manifest, options: Options) -> Listing[Labelled]:
    called = options.target[0] if options.target else "label"
    if column_key(called) in map(column_key, options.input):
        raise ShoalError(f"--input {called} is what is to be predicted. Leave it out.")
    answers = manifest.named(called, "--target") if options.target else manifest.cells(LABEL_COLUMNS)
    if options.target:
        gaps = missing_marks(answers)
        answers = ["" if answer in gaps else answer for answer in answers]
    cells, spans = _cells_by_row(manifest, options.input), manifest.spans()

    def file(number: int, name: str, label: str, subject: str, split: str) -> Labelled:
        own = [Labelling(*spans[number], NOTHING if name_key(label) == NOTHING else label)] if spans else []
        return Labelled(manifest.locate(name), name, label, subject, split, cells[number], own)

    found = manifest.listing(class_names(answers), called, options.group, file)
    return replace(found, files=_by_recording(found.files)) if spans else found


def _by_recording(rows: Sequence[Labelled]) -> list[Labelled]:
    recordings: defaultdict[Path, list[Labelled]] = defaultdict(list)
    for row in rows:
        recordings[row.path.resolve()].append(row)
    for first, *others in recordings.values():
        if any(
            (other.subject, other.split, other.cells) != (first.subject, first.split, first.cells) for other in others
        ):
            raise ShoalError(
                f"The rows of {first.name} differ in subject, split or inputs, and a recording has one of each."
            )
    return [replace(own[0], spans=in_order([row.spans[0] for row in own], own[0].name)) for own in recordings.values()]


def _cells_by_row(manifest: Manifest, names: Sequence[str]) -> dict[int, list[str]]:
    columns = [manifest.named(name, "--input") for name in names]
    return {number: cells for number, *cells in zip(manifest.row_numbers, *columns, strict=True)}


def _from_folders(root: Path, group: str | None, is_sample: IsSample) -> Listing[Labelled]:
    found, within, strays, notes = [], [], [], []
    paths = {path: is_sample(path) for path in walk_samples(root, lambda path: is_sample(path) or not path.is_dir())}
    splits = _split_folders(root, {path.relative_to(root).parts[:-1] for path, is_read in paths.items() if is_read})
    for path, is_read in paths.items():
        name, folders = path.relative_to(root).as_posix(), path.relative_to(root).parts[:-1]
        depth = next((depth for depth in range(len(folders)) if folders[: depth + 1] in splits), None)
        label, *inner = [folder for place, folder in enumerate(folders) if place != depth] or [""]
        split = "" if depth is None else SPLIT_WORDS[folders[depth].lower()]
        if label and is_read:
            found.append(Labelled(path, name, label, "", split))
            within.append(inner)
        elif is_read:
            notes.append(f"Left out {path.name}, which is in no class's folder.")
        elif label and path.suffix.lower() not in _CLUTTER:
            strays.append(name)
    if strays:
        notes.append(f"Left out {len(strays)} file(s) of a type that is not read: {listing(strays, 5)}.")
    labels, has_test = class_names([file.label for file in found]), any(file.split == "test" for file in found)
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


def _split_folders(root: Path, homes: set[tuple[str, ...]]) -> set[tuple[str, ...]]:
    """`homes` are the folders that hold samples. "Train" and "test" are signs too, so beside other classes they are."""
    children: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
    for home in homes:
        for depth, name in enumerate(home):
            children[home[:depth]].add(name)
    splits = set()
    for parent, names in children.items():
        named = {name for name in names if name.lower() in SPLIT_WORDS}
        inner = {name for split in named for name in children.get((*parent, split), ())}
        if named == names:
            splits |= {(*parent, name) for name in named}
        elif inner and not all(map(names_a_person, inner)):
            raise ShoalError(
                f"Can't tell whether {listing(sorted(named))} in {root.joinpath(*parent)} are classes or a split, "
                f"since they lie beside {listing(sorted(names - named))}. Move those, or write a labels.csv."
            )
    return splits


def list_inputs(source: Path, is_sample: IsSample, columns: Sequence[str]) -> list[Input]:
    """The files to predict, each with its cells of these columns."""
    path = manifest_of(source)
    if path and (source.is_dir() or not is_sample(source) or _lists_files(path)):
        manifest = Manifest(path)
        cells, spans = _cells_by_row(manifest, columns), manifest.spans()
        rows = zip(manifest.row_numbers, manifest.cells(PATH_COLUMNS), manifest.people(), strict=True)
        return [Input(name, manifest.locate(name), who, cells[row], spans.get(row)) for row, name, who in rows if name]
    if columns:
        raise ShoalError(f"This model also needs {listing(columns)}. List {source} in a manifest with those columns.")
    samples = [source] if source.is_file() or is_sample(source) else list(walk_samples(source, is_sample))
    if not samples:
        raise ShoalError(f"{source} holds nothing that this model can read.")
    return [Input(str(sample), sample) for sample in samples]


def _lists_files(path: Path) -> bool:
    """A CSV may be a manifest, or itself a sample."""
    try:
        return lists_files(path)
    except ShoalError:
        return False
