"""One task for each kind of data. Nothing outside this package branches on the kind."""

from collections import Counter
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import cast

from shoal.data.arrays import Cases
from shoal.data.folders import walk_samples
from shoal.data.manifest import LABEL_COLUMNS, PATH_COLUMNS, Manifest, lists_files, manifest_of
from shoal.errors import ShoalError, listing, unknown
from shoal.options import DECLARED, Options, flag
from shoal.tasks.contract import Data, Kind

KINDS = ("segmentation", "series", "skeleton", "video", "table")


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise unknown("kind", name, KINDS)
    return cast(Kind, import_module(f"shoal.tasks.{name}").KIND)


def kind_of(data: Data, options: Options) -> str:
    """The named kind, or else the first that recognises the data."""
    if not isinstance(data, Path):
        return "series" if isinstance(data, Cases) else "table"
    if not data.exists():
        raise ShoalError(f"{data} does not exist.")
    name = options.kind or ("table" if options.target and manifest_of(data) and not _lists_samples(data) else None)
    if name:
        return name
    for candidate in sorted(KINDS, key=lambda kind: kind != "table"):  # or each would read a large table in turn
        if kind_named(candidate).recognises(data):
            return candidate
    expected = "".join(f"\n  {candidate}: {kind_named(candidate).expects}" for candidate in KINDS)
    raise ShoalError(f"Can't tell what kind of data {data} is: {_what_is_there(data)}. Shoal reads:{expected}")


def unused_options(kind: str, options: Options) -> list[str]:
    """A note on each option that was given, and belongs to another kind."""
    return [
        f"{flag(name)} is not used: it is for {' and '.join(option.kinds)} data."
        for name, option in DECLARED.items()
        if option.kinds and kind not in option.kinds and getattr(options, name) != getattr(Options(), name)
    ]


def _lists_samples(data: Path) -> bool:
    """A table may have a column of file names too, but then those files are not at hand."""
    path = manifest_of(data)
    if path is None or not lists_files(path):
        return False
    manifest = Manifest(path)
    is_there = any(cell and manifest.locate(cell).exists() for cell in manifest.cells(PATH_COLUMNS)[:20])
    return is_there and any(kind_named(kind).recognises(data) for kind in KINDS)


def _what_is_there(data: Path) -> str:
    if path := manifest_of(data):
        manifest = Manifest(path)
        if not manifest.find(LABEL_COLUMNS):
            return "it lists files, but has no column named label or mask"
        return (
            f"what it lists, such as {max(manifest.cells(PATH_COLUMNS))!r}, has no extension of a clip or a recording"
        )
    if not data.is_dir():
        return "it is no folder and no table. If it is an archive, unpack it"
    suffixes = Counter(path.suffix.lower() for path in islice(walk_samples(data, Path.is_file), 10_000))
    held = listing([f"{count} {suffix or 'other'}" for suffix, count in suffixes.most_common()], 4)
    return f"it holds {held} file(s), but no labels.csv and none of these layouts" if held else "it is empty"
