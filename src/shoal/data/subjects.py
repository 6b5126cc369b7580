"""Finds whose each sample is, from a table's columns or from the files' paths. Where that is not certain, it asks."""

import re
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from shoal.data.names import name_key, one_spelling
from shoal.errors import ShoalError, listing

NO_GROUP, BY_FOLDER = "none", "folder"  # values of --group that name no column
FEWEST = 3  # subjects, that can be split
MANY = 10  # values, from which a column is more like subjects than like a category

_PERSON = "subject|subj|patient|signer|participant|person|proband|volunteer"  # which name nothing else
_BEING = (  # which may name a category too, as in "student: yes"
    "sub|pat|pt|user|customer|cust|client|speaker|donor|individual|respondent|human|student|employee|member|player|"
    "athlete|child|infant|writer|driver|actor|performer|animal|mouse|rat|cow|dog|pig|horse"
)
_ID = "id|uid|uuid|guid|no|nr|nbr|#"
_TAG = f"{_ID}|num|number|name|code|key|idx|index|identifier|ref"
_PERSON_COLUMN = re.compile(
    rf"({_PERSON})|(\w+ )?({_PERSON}|{_BEING}) ?({_TAG})|({_TAG}) (of )?({_PERSON}|{_BEING})|pid|usubjid|mrn"
)
_BARE_ID_COLUMN = re.compile(rf"({_BEING})|id|uid|name|(case|record|study) ?({_ID})")
_GROUP_COLUMN = re.compile("group ?(id)?")
_ID_COLUMN = re.compile(rf".+ ({_ID})")
_PERSON_NAME = re.compile(rf"({_PERSON}|{_BEING}|case|s|p)[ _#-]?\d+", re.IGNORECASE)
_PERSON_IN_NAME = re.compile(rf"(?<![a-z])({_PERSON}|sub|pt|human|user|speaker)[ _#-]?\d+", re.IGNORECASE)


class Subjects(NamedTuple):
    names: list[str]  # empty where unknown
    notes: list[str]


def subject_columns(
    names: Sequence[str], cells: Callable[[int], pd.Series], labels: Sequence[str] | None, source: str, is_table: bool
) -> list[int]:
    """The place of the subject's column, and then those of others that only name people; none if there is no subject.

    `labels` are the rows' classes, if they have any. In a table, a column that is no subject is an input.
    """

    def distinct(place: int) -> int:
        return int(cells(place).nunique())

    def repeats(place: int) -> bool:
        return MANY <= distinct(place) < len(cells(place))

    words = [_words(name) for name in names]
    people = [place for place, own in enumerate(words) if _PERSON_COLUMN.fullmatch(own)]
    people += [] if people else [p for p, own in enumerate(words) if _BARE_ID_COLUMN.fullmatch(own) and repeats(p)]
    if people:
        return _widest_first(people, names, cells, source)
    for place, own in enumerate(words):
        if _GROUP_COLUMN.fullmatch(own) and (not is_table or distinct(place) >= MANY):
            return [place]
    for place, own in enumerate(words):
        is_group = _GROUP_COLUMN.fullmatch(own) and distinct(place) >= FEWEST
        if reason := "it may as well be a trial's arm" if is_group else _why_like_subjects(own, cells(place), labels):
            raise _two_readings(source, names[place], reason, is_table)
    return []


def people_columns(names: Sequence[str]) -> list[int]:
    return [place for place, name in enumerate(names) if _PERSON_COLUMN.fullmatch(_words(name))]


def subjects_in_paths(
    folders: Sequence[Sequence[str]], files: Sequence[str], group: str | None, source: str, may_ask: bool
) -> Subjects:
    """`folders` are those round each file that mean nothing else, outermost first."""
    if group == NO_GROUP or not files:
        return Subjects([""] * len(files), [])
    if group == BY_FOLDER:
        if not any(folders):
            raise ShoalError(f"--group folder needs a folder for each subject, and {source} has none.")
        return Subjects(
            one_spelling([own[0] if own else "" for own in folders]),
            ["Each folder's samples stay together in the split."],
        )
    in_folders = one_spelling([next(filter(_PERSON_NAME.fullmatch, own), "") for own in folders])
    paths = ["/".join([*own, PurePosixPath(file).stem]) for own, file in zip(folders, files, strict=True)]
    in_names = one_spelling([found[0] if (found := _PERSON_IN_NAME.search(path)) else "" for path in paths])
    for names, what, fewest in ((in_folders, "folders", 1), (in_names, "names", FEWEST)):
        if sum(map(bool, names)) >= 0.9 * len(names) and len(set(names) - {""}) >= fewest:
            note = f"The {what}, such as {max(names)!r}, keep samples together in the split (--group none undoes that)."
            return Subjects(names, [note])
    outermost = sorted({own[0] for own in folders if own})
    if may_ask and FEWEST <= len(outermost) < sum(map(bool, folders)):
        raise ShoalError(
            f"{source} has the folders {listing(outermost, 4)}. If each is a person, a scene or a session, add "
            "--group folder, so that none is on both sides of the split. If they mean nothing, add --group none."
        )
    return Subjects([""] * len(files), [])


def names_a_person(name: str) -> bool:
    return bool(_PERSON_NAME.fullmatch(name))


def are_labels(names: Sequence[str], labels: Sequence[str] | None) -> bool:
    """Whether the task is to tell these people apart, so that each must be on both sides."""
    return labels is not None and len(set(zip(names, labels, strict=True))) == len(set(labels)) == len(set(names))


def _words(name: str) -> str:
    """Both "PatientNo." and "patient_no" become "patient no"."""
    return " ".join(re.findall(r"[^\W_]+|#", name_key(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))))


def _widest_first(
    places: Sequence[int], names: Sequence[str], cells: Callable[[int], pd.Series], source: str
) -> list[int]:
    """A patient's number and name agree, and a case lies within a patient. Columns that cross are two readings."""
    widest, *others = sorted(places, key=lambda place: cells(place).nunique())
    for other in others:
        pairs = pd.DataFrame({"inner": cells(other), "outer": cells(widest)}).drop_duplicates()
        if pairs[(pairs != "").all(axis=1)]["inner"].duplicated().any():
            raise ShoalError(
                f"{source}: both {names[widest]!r} and {names[other]!r} may be the subject, and they cut across each "
                "other. Name the one that the model must be new to with --group, or use --group none."
            )
    enough = [place for place in (widest, *others) if cells(place).nunique() >= FEWEST] or [widest]
    return [enough[0], *(place for place in (widest, *others) if place != enough[0])]


def _why_like_subjects(words: str, cells: pd.Series, labels: Sequence[str] | None) -> str | None:
    if pd.api.types.is_float_dtype(cells) and (cells.head(1000) % 1 > 0).any():
        return None
    codes, values = pd.factorize(cells, sort=True)
    if not MANY <= len(values) <= len(cells) / 1.5:
        return None
    one_label_each, classes = False, 0
    if labels is not None:
        numbers, known = pd.factorize(np.asarray(labels, dtype=object))
        of_value = np.zeros(len(values) + 1, dtype=np.intp)
        of_value[codes] = numbers
        one_label_each, classes = bool((of_value[codes] == numbers).all()), len(known)
    if one_label_each and len(values) < FEWEST * classes:  # the label in other words
        return None
    if _ID_COLUMN.fullmatch(words):
        return "it is named like an ID, and its values repeat"
    if all(_PERSON_NAME.fullmatch(str(value)) for value in values[:100] if value):
        return f"it holds names like {values[-1]!r}"
    if one_label_each and pd.to_numeric(pd.Series(values[:100]), errors="coerce").isna().mean() > 0.5:
        return f"each of its {len(values)} values has one label throughout"
    return None


def _two_readings(source: str, column: str, reason: str, is_table: bool) -> ShoalError:
    otherwise = "If it is an ordinary input" if is_table else "If not"
    return ShoalError(
        f"{source}: can't tell whether {column!r} names subjects; {reason}. If the model is for new ones, add "
        f"--group {column!r}, so that none is on both sides of the split. {otherwise}, add --group none."
    )
