"""One task for each kind of data. Nothing outside this package branches on the kind."""

from importlib import import_module
from pathlib import Path
from typing import cast

from shoal.errors import ShoalError, unknown
from shoal.tasks.contract import Kind

KINDS = ("segmentation", "skeleton", "video")


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise unknown("kind", name, KINDS)
    return cast(Kind, import_module(f"shoal.tasks.{name}"))


def kind_of(data: Path, name: str | None) -> str:
    """The named kind, or else the first that recognises the data."""
    if not data.exists():
        raise ShoalError(f"{data} does not exist.")
    for candidate in KINDS if name is None else [name]:
        if kind_named(candidate).recognises(data) or name:
            return candidate
    expected = "".join(f"\n  {candidate}: {kind_named(candidate).EXPECTS}" for candidate in KINDS)
    raise ShoalError(f"Can't tell what kind of data {data} is. Shoal reads:{expected}")
