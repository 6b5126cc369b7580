"""One task for each kind of data. Nothing outside this package branches on the kind."""

from importlib import import_module
from pathlib import Path
from typing import cast

from shoal.data.manifest import manifest_of
from shoal.errors import ShoalError, unknown
from shoal.options import Options
from shoal.tasks.contract import Data, Kind

KINDS = ("segmentation", "skeleton", "video", "table")


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise unknown("kind", name, KINDS)
    return cast(Kind, import_module(f"shoal.tasks.{name}"))


def kind_of(data: Data, options: Options) -> str:
    """The named kind, or else the first that recognises the data. Only a table has a target."""
    if not isinstance(data, Path):
        return "table"
    if not data.exists():
        raise ShoalError(f"{data} does not exist.")
    name = options.kind or ("table" if options.target and manifest_of(data) else None)
    if name:
        return name
    for candidate in sorted(KINDS, key=lambda kind: kind != "table"):  # or each would read a large table in turn
        if kind_named(candidate).recognises(data):
            return candidate
    expected = "".join(f"\n  {candidate}: {kind_named(candidate).EXPECTS}" for candidate in KINDS)
    raise ShoalError(f"Can't tell what kind of data {data} is. Shoal reads:{expected}")
