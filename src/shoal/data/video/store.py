"""What has been extracted from clips, kept by their content and shared by all of a user's runs."""

import hashlib
import io
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, Protocol
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from shoal.data.video.decoding import Footage, read_footage
from shoal.data.video.motion import CANDIDATES

Extract = dict[str, NDArray[Any]]


class Extractor(Protocol):
    """It is called from several threads at once."""

    @property
    def key(self) -> str:
        """Names everything that its result depends on, besides the clip."""

    @property
    def side(self) -> int:
        """The shorter side at which frames are decoded for it."""

    @property
    def work(self) -> float:
        """For one clip, in any unit that is the same for its whole family."""

    def __call__(self, footage: Footage) -> Extract: ...


@dataclass(frozen=True)
class Source:
    path: Path
    name: str
    digest: str  # of its bytes


def user_cache(name: str) -> Path:
    """A folder that only this user can read: it holds traces of their data."""
    root = Path(os.environ.get("SHOAL_CACHE") or user_cache_path("shoal"))
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (root / name).mkdir(mode=0o700, exist_ok=True)
    return root / name


def write_shared(path: Path, content: bytes) -> None:
    """Atomic even when two threads or runs write the same entry."""
    with NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as file:
        file.write(content)
    Path(file.name).replace(path)


def is_stored(source: Source, extractor: Extractor) -> bool:
    return _entry(source, extractor).exists()


def extracted(source: Source, extractor: Extractor, keep: bool = True) -> Extract:
    with suppress(OSError, ValueError, EOFError, BadZipFile), _entry(source, extractor).open("rb") as file:
        return dict(np.load(file, allow_pickle=False))  # an entry that is missing or torn is made again
    extract = extractor(read_footage(source.path, source.name, CANDIDATES, extractor.side))
    if keep:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **extract)
        write_shared(_entry(source, extractor), buffer.getvalue())
    return extract


def _entry(source: Source, extractor: Extractor) -> Path:
    return user_cache("clips") / f"{hashlib.sha256(f'{source.digest} {extractor.key}'.encode()).hexdigest()[:40]}.npz"
