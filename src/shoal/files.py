"""Writing files so that a crash leaves the old one or the new one, never half of either."""

import csv
import hashlib
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate, chain, count, islice
from pathlib import Path
from typing import Any

from shoal.errors import ShoalError
from shoal.limits import JSON_DEPTH

_NEITHER_BRACKET_NOR_QUOTE = bytes(set(range(256)) - set(b'[]{}"'))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields an empty file that no other writer has, which becomes `path` if the block succeeds."""
    for number in count(1):
        partial = path.with_name(f".{path.name}.partial" if number == 1 else f".{path.name}.{number}.partial")
        with suppress(FileExistsError):
            partial.touch(exist_ok=False)
            break
    try:
        yield partial
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def remove_files(folder: Path, names: Iterable[str]) -> None:
    """These files, and then the folder unless someone has put something else there."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_bytes(path: Path, content: bytes, durable: bool = True) -> None:
    """`durable` waits for the disk, so that the file also survives a power cut."""
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, (json.dumps(content, indent=1) + "\n").encode())


def write_array(path: Path, array: Any) -> None:
    import numpy as np

    buffer = io.BytesIO()
    np.save(buffer, array)
    write_bytes(path, buffer.getvalue())


def parse_json(content: bytes) -> Any:
    """The depth is measured first, since the parser recurses."""
    marks = re.sub(rb'"[^"]*"?', b"", re.sub(rb"\\.", b"", content).translate(None, _NEITHER_BRACKET_NOR_QUOTE))
    JSON_DEPTH.check(max(accumulate(1 if mark in b"[{" else -1 for mark in marks), default=0))
    return json.loads(content)


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = parse_json(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ShoalError(f"{path} is damaged: {error}. Restore it from a copy.") from None
    if not isinstance(content, dict):
        raise ShoalError(f"{path} is damaged: it holds no JSON object. Restore it from a copy.")
    return content


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    """The `columns` are by default the first row's. Text that a spreadsheet would run gets a leading apostrophe."""
    rows = iter(rows)
    first = list(islice(rows, 1))
    columns = columns or [column for row in first for column in row]
    # A file's name need not be UTF-8, and its odd bytes are spelled out.
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(map(_inert, columns))
        writer.writerows([_inert(row.get(column)) for column in columns] for row in chain(first, rows))


def _inert(cell: Any) -> Any:
    if not (isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))):
        return cell
    return cell if cell[1:].replace(".", "", 1).isdecimal() and cell[0] in "+-" else f"'{cell}"
