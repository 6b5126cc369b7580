"""What has been extracted from clips, kept by their content and shared by all of a user's runs."""

import atexit
import hashlib
import io
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp
from typing import Any, Protocol
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from shoal.data.cache import code_digest
from shoal.data.video.decoding import Footage, read_footage
from shoal.data.video.motion import CANDIDATES
from shoal.errors import ShoalError
from shoal.files import write_bytes

Extract = dict[str, NDArray[Any]]


class Extractor(Protocol):
    """It is called from several threads at once."""

    @property
    def key(self) -> str:
        """Names everything that its result depends on, besides the clip and the code in this package."""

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
    folder = _root(os.environ.get("SHOAL_CACHE"), user_cache_path("shoal")) / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


@cache
def _root(named: str | None, usual: Path) -> Path:
    """Where the home folder can't be written, as in many containers, the cache lasts as long as the process."""
    root = Path(named or usual)
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        TemporaryFile(dir=root).close()
    except OSError as error:
        if named:
            raise ShoalError(f"SHOAL_CACHE names {named}, which can't be written: {error.strerror}.") from None
        root = Path(mkdtemp(prefix="shoal-"))
        atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root


def key_of(extractor: Extractor) -> str:
    """With the code that decodes and extracts, so that a fix to either retires what was made before it."""
    return f"{extractor.key}, {_decoders()}"


@cache
def _decoders() -> str:
    return f"{code_digest('data/video')}, av {version('av')}, pillow {version('pillow')}"


def is_stored(source: Source, extractor: Extractor) -> bool:
    return _entry(source, extractor.key).exists()


def extracted(source: Source, extractor: Extractor, keep: bool = True) -> Extract:
    def extract() -> Extract:
        return extractor(read_footage(source.path, source.name, CANDIDATES, extractor.side))

    return kept(source, extractor.key, extract, keep)


def kept(source: Source, key: str, make: Callable[[], Extract], keep: bool = True) -> Extract:
    with suppress(OSError, ValueError, EOFError, BadZipFile), _entry(source, key).open("rb") as file:
        return dict(np.load(file, allow_pickle=False))  # an entry that is missing or torn is made again
    extract = make()
    if keep:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **extract)
        write_bytes(_entry(source, key), buffer.getvalue(), durable=False)
    return extract


def _entry(source: Source, key: str) -> Path:
    name = hashlib.sha256(f"{source.digest} {key}, {_decoders()}".encode()).hexdigest()[:40]
    return user_cache("clips") / f"{name}.npz"
