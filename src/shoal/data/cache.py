"""Decoded data, written once and memory-mapped by every trial and worker."""

import hashlib
import math
import threading
import weakref
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal.errors import ShoalError
from shoal.files import read_json, remove_files, sha256_of, write_json

ARRAYS, PICTURES, WINDOWS, INDEX = (
    "arrays",
    "pictures",
    "windows",
    "index.json",
)  # all the files that a run's cache holds
FEATURES = "features"  # a cache within it, of what a frozen encoder makes of the arrays


class Slot(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: str


class MappedFile:
    """A file's bytes. It pickles as its path, unless a cluster swaps in the bytes themselves."""

    opened: ClassVar[weakref.WeakSet[MappedFile]] = weakref.WeakSet()

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.opened.add(self)

    @classmethod
    def of_bytes(cls, named: tuple[str, NDArray[np.uint8]]) -> MappedFile:
        file = cls(Path(named[0]))
        file.content = named[1]
        return file

    @cached_property
    def content(self) -> NDArray[np.uint8]:
        return np.asarray(np.memmap(self.path, dtype=np.uint8, mode="r"))

    def __getitem__(self, slot: Slot) -> NDArray[Any]:
        return np.ndarray(slot.shape, slot.dtype, self.content, slot.offset)

    def __reduce__(self) -> tuple[Any, ...]:
        return MappedFile, (self.path,)


class CacheWriter:
    """Lets several threads fill one file, strip by strip. With no path it only hands out slots.

    It writes through the file and not through a map, where a full disk would crash the process.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._end = 0
        self._lock = threading.Lock()
        if path:
            path.unlink(missing_ok=True)  # a new file, since a worker may still have the old one mapped
            path.touch()

    def reserve(self, shape: tuple[int, ...], dtype: str) -> Slot:
        with self._lock:
            slot = Slot(self._end, shape, dtype)
            self._end += math.ceil(math.prod(shape) * np.dtype(dtype).itemsize / 64) * 64
        return slot

    def write(self, slot: Slot, first_row: int, rows: NDArray[Any]) -> None:
        if self._path:
            stored = np.ascontiguousarray(rows, dtype=slot.dtype)
            with self._path.open("r+b") as file:
                file.seek(slot.offset + first_row * stored[0].nbytes)
                file.write(stored.data)


def remembered(folder: Path | None, key: list[Any], scan: Callable[[CacheWriter], dict[str, Any]]) -> dict[str, Any]:
    """What `scan` returns as it fills the folder's arrays. It runs again if `key`, the readers or a byte changed."""
    if folder is None:
        return scan(CacheWriter(None))
    key = [code_digest("data"), *key]
    with suppress(OSError, ShoalError):
        index = read_json(folder / INDEX)
        if index.get("key") == key and index.get("checksum") == _checksum(folder / ARRAYS):
            return index
    index = {"key": key, **scan(CacheWriter(folder / ARRAYS)), "checksum": _checksum(folder / ARRAYS)}
    write_json(folder / INDEX, index)
    return index


def remove_cache(folder: Path) -> None:
    """Its maps are let go first, since Windows can't delete a mapped file."""
    for file in list(MappedFile.opened):
        if file.path.is_relative_to(folder.absolute()):
            vars(file).pop("content", None)
    with suppress(PermissionError):  # another program has one open; the next fit deletes it
        for place in (folder / FEATURES, folder):
            remove_files(place, (ARRAYS, PICTURES, WINDOWS, INDEX))


@cache
def code_digest(*parts: str) -> str:
    """Of these modules or packages of Shoal. In a cache's key, it retires what earlier code has made."""
    places = [Path(__file__).parents[1] / part for part in parts]
    files = [file for place in places for file in (sorted(place.rglob("*.py")) if place.is_dir() else [place])]
    return hashlib.sha256("".join(map(sha256_of, files)).encode()).hexdigest()[:16]


def _checksum(path: Path) -> int:
    total = 0
    with path.open("rb") as file:
        while part := file.read(2**22):
            total = zlib.crc32(part, total)
    return total


def digest_of(path: Path) -> str:
    """Of a file's bytes, or of a folder's files. Empty if it can't be read, which its reader will report."""
    try:
        if path.is_dir():
            return "".join(digest_of(inner)[:8] for inner in sorted(path.glob("[!.]*")) if inner.is_file())
        if not path.is_file():  # a device or a pipe may never end
            return ""
        return sha256_of(path)
    except OSError, ValueError:
        return ""
