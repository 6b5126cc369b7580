"""Walks a user's folders."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

IsSample = Callable[[Path], bool]  # a sample may be a file, or a folder of frames
_RUN_MARKS = ({"shoal.lock"}, {"plan.json", "study.db"}, {"plan.json", "folds"})


def walk_samples(root: Path, is_sample: IsSample) -> Iterator[Path]:
    """Hidden files and runs are passed over. Links are followed, unless they lead back to a folder on their way."""

    def walk(folder: Path, above: set[Path]) -> Iterator[Path]:
        if (real := folder.resolve()) in above:
            return
        with os.scandir(folder) as entries:
            folders = {entry.name: entry.is_dir() for entry in entries if not entry.name.startswith(".")}
        if folder != root and any(marks <= folders.keys() for marks in _RUN_MARKS):
            return
        inner = []
        for name in sorted(folders, key=natural_order):
            if folders[name] and name.startswith("__"):
                continue
            if is_sample(folder / name):
                yield folder / name
            elif folders[name]:
                inner.append(folder / name)
        for path in inner:
            yield from walk(path, above | {real})

    return walk(root, set(root.resolve().parents)) if root.is_dir() else iter(())


def natural_order(name: str) -> list[tuple[int, str]]:
    """Puts "2" before "10"."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.findall(r"\d{1,18}|\D+", name)]
