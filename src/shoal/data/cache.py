"""Decoded data, written once and memory-mapped by every trial and worker."""

import hashlib
import math
import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal import __version__
from shoal.files import read_json, write_json


class Slot(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: str


class MappedFile:
    """A file's bytes. It pickles as its path, unless a cluster swaps in the bytes themselves."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()

    @classmethod
    def of_bytes(cls, named: tuple[str, NDArray[np.uint8]]) -> "MappedFile":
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
    """What `scan` returns as it fills the folder's "arrays". It runs again only when `key` has changed."""
    if folder is None:
        return scan(CacheWriter(None))
    path, key = folder / "index.json", [__version__, *key]
    if path.exists() and (index := read_json(path))["key"] == key:
        return index
    path.unlink(missing_ok=True)
    index = {"key": key, **scan(CacheWriter(folder / "arrays"))}
    write_json(path, index)
    return index


def digest_of(path: Path) -> str:
    """Of a file's bytes, or of a folder's files. Empty if it can't be read, which its reader will report."""
    try:
        if path.is_dir():
            return "".join(digest_of(inner)[:8] for inner in sorted(path.glob("[!.]*")) if inner.is_file())
        if not path.is_file():  # a device or a pipe may never end
            return ""
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):
        return ""
