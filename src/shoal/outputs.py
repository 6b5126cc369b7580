"""Files that Shoal writes and people may then edit. A hidden receipt beside each tells whether they have."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from shoal.errors import ShoalError
from shoal.files import replacing, sha256_of, write_bytes


@contextmanager
def new_output(path: Path) -> Iterator[Path]:
    """For a file that the user names. Yields where to write it, unless something of theirs is in its place."""
    refuse_to_overwrite(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with _with_receipt(path) as partial:
        yield partial
        refuse_to_overwrite(path)  # they may have saved it meanwhile


@contextmanager
def run_output(path: Path) -> Iterator[Path]:
    """For a file of a run, whose name is fixed. One that has been edited is kept, as NAME.edited-1.SUFFIX."""
    with _with_receipt(path) as partial:
        yield partial
        if path.exists() and not is_untouched(path):
            names = (path.with_stem(f"{path.stem}.edited-{number}") for number in count(1))
            path.rename(next(name for name in names if not name.exists()))


def remove_output(path: Path) -> None:
    """Unless it has been edited."""
    if is_untouched(path):
        path.unlink()
        _receipt_of(path).unlink()


def sign(path: Path, content: Path | None = None) -> None:
    """Record that Shoal wrote the file. With the `content` that is about to replace it, either one counts."""
    digests = [sha256_of(content or path)]
    if content and is_untouched(path):
        digests.append(sha256_of(path))
    write_bytes(_receipt_of(path), "\n".join(digests).encode())


@contextmanager
def _with_receipt(path: Path) -> Iterator[Path]:
    with replacing(path) as partial:
        yield partial
        sign(path, partial)


def refuse_to_overwrite(path: Path) -> None:
    if path.exists() and not is_untouched(path):
        what = (
            "has been changed since Shoal wrote it" if _receipt_of(path).exists() else "is not a prediction of Shoal's"
        )
        raise ShoalError(f"{path} exists and {what}, so nothing was written. Move it away, or name another file.")


def is_untouched(path: Path) -> bool:
    receipt = _receipt_of(path)
    return path.is_file() and receipt.is_file() and sha256_of(path).encode() in receipt.read_bytes().split()


def _receipt_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")
