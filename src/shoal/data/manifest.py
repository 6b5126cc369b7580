"""Manifests: tables that list files, with the subject and the split of each."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import pandas as pd

from shoal.data.names import one_spelling
from shoal.data.spans import span_of
from shoal.data.spreadsheets import SUFFIXES, column_key, read_parts, read_table, text_of
from shoal.data.subjects import (
    BY_FOLDER,
    NO_GROUP,
    Subjects,
    are_labels,
    people_columns,
    subject_columns,
    subjects_in_paths,
)
from shoal.errors import ShoalError, listing, unknown

PATH_COLUMNS = ("path", "image", "image_path", "file", "filename", "file_name", "filepath", "file_path")
LABEL_COLUMNS = ("label", "class")
MASK_COLUMNS = ("mask", "mask_path")
_EXPECTED = (*PATH_COLUMNS, "mask", "label", "split")
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass
class Listing[File]:
    files: list[File] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def manifest_of(data: Path) -> Path | None:
    """The manifest that DATA is, or that it holds as labels.csv."""
    if not data.exists():
        raise ShoalError(f"{data} does not exist.")
    if data.is_dir():
        return next((path for path in sorted(data.iterdir()) if path.name.lower() == "labels.csv"), None)
    return data if data.suffix.lower() in SUFFIXES else None


def lists_files(path: Path) -> bool:
    """From its header alone, since a table of samples may be large."""
    return any(column_key(name) in PATH_COLUMNS for name in next(read_parts(path, _EXPECTED), ()))


class Manifest:
    def __init__(self, path: Path, table: pd.DataFrame | None = None) -> None:
        """`table` is its content, if that has been read."""
        self.path = path
        self._table = read_table(path, _EXPECTED) if table is None else table
        self._keys = [column_key(name) for name in self._table.columns]
        self._used: set[str] = set()

    @property
    def row_numbers(self) -> list[int]:
        return self._table.index.tolist()

    def find(self, names: Sequence[str]) -> str | None:
        """The first of these columns that there is."""
        return next((name for name in names if name in self._keys), None)

    def cells(self, names: Sequence[str]) -> list[str]:
        key = self.find(names)
        if key is None:
            found = listing([name for name in self._table.columns if name])
            raise ShoalError(f"{self.path} needs a column named {names[0]!r}. Its columns are: {found}.")
        if self._keys.count(key) > 1:
            raise ShoalError(f"{self.path} has two columns named {key!r}. Remove or rename one.")
        self._used.add(key)
        return text_of(self._table.iloc[:, self._keys.index(key)]).tolist()

    def named(self, name: str, option: str) -> list[str]:
        """The cells of the column that an option names."""
        if column_key(name) not in self._keys:
            raise unknown(f"{option} column of {self.path}:", name, filter(None, self._table.columns))
        return self.cells([column_key(name)])

    def columns_like(self, pattern: str, is_fitting: Callable[[str], bool]) -> dict[str, list[str]]:
        """The cells of the columns that have such a name, and a fitting cell."""
        named = [(place, key) for place, key in enumerate(self._keys) if re.fullmatch(pattern, key)]
        keys = [key for place, key in named if any(map(is_fitting, text_of(self._table.iloc[:, place])))]
        return {key: self.cells([key]) for key in keys}

    def locate(self, cell: str) -> Path:
        """Paths are absolute or relative to the manifest, with either kind of slash."""
        path = self.path.parent / cell.replace("\\", "/")
        try:
            with suppress(FileNotFoundError, NotADirectoryError, ValueError):  # these are its reader's to report
                path.stat()
        except OSError as error:
            raise ShoalError(f"{self.path} lists {cell[:80]!r}, which can't be opened: {error.strerror}.") from None
        return path

    def listing[File](
        self, answers: Sequence[str], called: str, group: str | None, file: Callable[..., File]
    ) -> Listing[File]:
        """`file(number, path, answer, subject, split)` for each row that has a path and one of the `answers`."""
        subjects, notes = self._subjects_of_files(group, None if called == "mask" else answers)
        found, unanswered = Listing[File](notes=notes), []
        rows = zip(self.row_numbers, self.cells(PATH_COLUMNS), answers, subjects, self.splits(), strict=True)
        for number, name, answer, subject, split in rows:
            if name and answer:
                found.files.append(file(number, name, answer, subject, split))
            elif name and called not in ("label", "mask"):
                unanswered.append(number)
            else:
                lack = f"{name} has no {called}" if name else "there is no path"
                found.problems.append(f"{self.path.name}, row {number}: {lack}")
        if unanswered:
            found.notes.append(f"Left out {len(unanswered)} row(s) with no {called}: {listing(unanswered)}.")
        if unused := [
            name for name, key in zip(self._table.columns, self._keys, strict=True) if key and key not in self._used
        ]:
            found.notes.append(f"These columns of {self.path.name} are not used: {listing(unused, 30)}.")
        return found

    def subject_places(self, group: str | None, labels: Sequence[str] | None, is_table: bool) -> list[int]:
        """The place of the subject's column, if there is one, and then those of other names for people."""
        names = list(self._table.columns)
        if group == NO_GROUP:
            return []
        if group is None:
            unread = () if is_table else (*PATH_COLUMNS, *LABEL_COLUMNS, *MASK_COLUMNS)
            free = [
                place
                for place, key in enumerate(self._keys)
                if key and key not in ("split", *unread, *([] if is_table else self._used))
            ]

            def cells(place: int) -> pd.Series:
                return self._table.iloc[:, free[place]]

            found = subject_columns([names[place] for place in free], cells, labels, str(self.path), is_table)
            return [free[place] for place in found]
        if column_key(group) not in self._keys:
            raise unknown(f"--group column of {self.path}:", group, [*filter(None, self._keys), NO_GROUP])
        named = self._keys.index(column_key(group))
        return [named, *(place for place in people_columns(names) if place != named)]

    def subjects(self, place: int) -> Subjects:
        note = f"The column {self._keys[place]!r} keeps samples together in the split (--group names another, or none)."
        names = one_spelling(self.cells([self._keys[place]]))
        blanks = names.count("")
        if names[0] and blanks >= len(names) / 2 and len(set(names)) - 1 == len(names) - blanks > 1:
            raise ShoalError(
                f"{self.path}: {self._keys[place]!r} names each subject once and is then empty, as merged cells are "
                "when they are saved as text. Fill it in for every row, or add --group none."
            )
        return Subjects(names, [note])

    def splits(self) -> list[str]:
        """Each row's train, val or test; empty where Shoal is to choose. If all are train, there is to be no test."""
        if self.find(["split"]) is None:
            return [""] * len(self._table)
        cells = self.cells(["split"])
        for number, cell in zip(self.row_numbers, cells, strict=True):
            if cell and cell.lower() not in SPLIT_WORDS:
                raise ShoalError(f"{self.path}, row {number}: the split is {cell!r}. Write train, val or test.")
        splits = [SPLIT_WORDS.get(cell.lower(), "") for cell in cells]
        return ["all"] * len(splits) if set(splits) == {"train"} else splits

    def spans(self) -> dict[int, tuple[float, float]]:
        """The start and the end of each row that has a path, by its number; none unless some row gives them."""
        if not ({"start", "end"} <= set(self._keys) and any(self.cells(["start"]) + self.cells(["end"]))):
            return {}
        rows = zip(self.row_numbers, self.cells(PATH_COLUMNS), self.cells(["start"]), self.cells(["end"]), strict=True)
        return {number: span_of(start, end, f"{self.path}, row {number}") for number, path, start, end in rows if path}

    def people(self) -> list[str]:
        """Each row's subject; empty unless that is certain."""
        try:
            return self._subjects_of_files(None, None).names
        except ShoalError:
            return [""] * len(self._table)

    def _subjects_of_files(self, group: str | None, labels: Sequence[str] | None) -> Subjects:
        may_be_column = group != BY_FOLDER or BY_FOLDER in self._keys
        if may_be_column and (places := self.subject_places(group, labels, is_table=False)):
            return self.subjects(places[0])
        paths = [PurePosixPath(cell.replace("\\", "/")) for cell in self.cells(PATH_COLUMNS)]
        folders = [path.parent.parts[-1:] if group == BY_FOLDER else path.parent.parts[-3:] for path in paths]
        if len(set(folders)) == 1:
            folders = [()] * len(paths)
        found = subjects_in_paths(folders, [path.name for path in paths], group, str(self.path), may_ask=False)
        return Subjects([""] * len(paths), []) if group is None and are_labels(found.names, labels) else found


def refuse_group(folder: Path, group: str | None) -> None:
    if group not in (None, NO_GROUP, BY_FOLDER):
        raise ShoalError(f"--group {group} names a column, but {folder} has no labels.csv. Add one that has it.")
