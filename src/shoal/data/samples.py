"""What every kind of data says about its samples, so that they can be split and scored honestly.

Samples that share a source must not be on both sides of a split. A source is a subject, an original with its copies, or
a piece of ground.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shoal.data.copies import Signatures, near_copies
from shoal.data.ground import Footprints
from shoal.errors import ShoalError

Indices = NDArray[np.intp]

MOST_NAMED = 1000  # problems in one message
LARGEST_GROUND, LARGEST_BLOCK = 1 / 4, 1 / 10  # of the samples: connected ground past the first is cut into the second


class Digits(Sequence[str]):
    """Numbers that read as text, which takes a tenth of the memory. A hash of 0 reads as empty."""

    def __init__(self, numbers: NDArray[Any], form: str = "016x") -> None:
        self.numbers, self._form = numbers, form

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        return self._text(int(self.numbers[index]))

    def __iter__(self) -> Iterator[str]:
        return map(self._text, self.numbers.tolist())

    def _text(self, number: int) -> str:
        return format(number, self._form) if number or self._form == "d" else ""


@dataclass(frozen=True)
class Samples:
    names: Sequence[str]
    subjects: Sequence[str]  # empty where unknown
    splits: Sequence[str]  # the user's own "train", "val", "test" or "all"; empty where Shoal is to choose
    inputs: Sequence[str]  # a digest of each input
    labels: Sequence[str]  # a digest of each label
    strata: Sequence[int] | Indices  # each split should get its share of every stratum
    order: NDArray[np.float64] | None = None  # with a time for each sample, the latest are tested on
    called: str = "path"  # what the names are
    group: str = "subject"  # what users call a subject
    # Equal for exact copies: the input's digest, that XOR the label's, or empty for what may well be equal by chance.
    # Without them, every equal input is a copy.
    copy_keys: Sequence[str] | None = None
    signatures: Signatures | None = None
    footprints: Footprints | None = None
    categories: Sequence[NDArray[Any]] = ()  # a code for each sample, or -1; training should see each code

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def has_subjects(self) -> bool:
        return any(self.subjects)

    @cached_property
    def marks(self) -> NDArray[np.str_]:
        """`splits` as an array."""
        return np.array(self.splits) if any(self.splits) else np.full(len(self), "")

    def count_units(self, rows: Indices) -> int:
        return int(np.count_nonzero(np.bincount(self.units[rows])))

    @property
    def keys(self) -> Sequence[str]:
        return self.inputs if self.copy_keys is None else self.copy_keys

    @cached_property
    def originals(self) -> Indices:
        """A number for each sample, shared by an original and its exact or altered copies."""
        everyone, firsts = np.arange(len(self)), first_alike(self.keys)
        if self.signatures is None:
            return firsts
        distinct = np.flatnonzero(first_alike(self.inputs) == everyone)
        near = near_copies(self.signatures, distinct, np.array(self.strata))
        return _components(len(self), np.column_stack([everyone, firsts]), near) if len(near) else firsts

    @cached_property
    def units(self) -> Indices:
        """A number for each sample, shared by those that are dealt out together, and that a score takes as one.

        A subject is one unit, whatever it shares with another. Elsewhere copies and ground make the units.
        """
        if not self.has_subjects and self.footprints is None:
            return self.originals
        everyone, free = np.arange(len(self)), np.ones(len(self), dtype=bool)
        ties = []
        if self.has_subjects:
            free = np.array(self.subjects) == ""
            ties.append(np.column_stack([everyone, first_alike(self.subjects)]))
        for ground in self._connected_ground(free):
            assert self.footprints
            is_large = len(ground) > LARGEST_GROUND * len(self)
            blocks = self.footprints.blocks(ground, LARGEST_BLOCK * len(self)) if is_large else [ground]
            free[ground] = len(blocks) == 1  # or copies would chain its blocks together again
            ties += [np.column_stack([block, np.full_like(block, block[0])]) for block in blocks]
        rows = np.flatnonzero(free)
        _, firsts, which = np.unique(self.originals[rows], return_index=True, return_inverse=True)
        return _components(len(self), *ties, np.column_stack([rows, rows[firsts][which]]))

    def sharing_a_source(self, held: Indices) -> NDArray[np.bool_]:
        """For each sample, whether it is one of these, a copy of one, or on the ground of one."""
        shares = np.isin(self.originals, self.originals[held], kind="table")
        if self.footprints:
            places = self.footprints.places
            shares |= np.isin(places, self.footprints.around(places[held]))
        return shares

    def copies(self) -> list[list[int]]:
        """Each original with its copies."""
        sets = dict[int, list[int]]()
        for index in np.flatnonzero(np.bincount(self.originals)[self.originals] > 1).tolist():
            sets.setdefault(int(self.originals[index]), []).append(index)
        return list(sets.values())

    def _connected_ground(self, among: NDArray[np.bool_]) -> list[Indices]:
        if self.footprints is None:
            return []
        places, rows = self.footprints.places, np.flatnonzero(among)
        grounds = _components(int(places.max()) + 1, self.footprints.overlaps)[places[rows]]
        parts = np.split(rows[grounds.argsort(kind="stable")], np.bincount(grounds).cumsum())
        return [part for part in parts if len(part) > 1]


def _components(count: int, *pairs: Indices) -> Indices:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    starts, ends = np.concatenate(pairs).T
    graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.intp)


def first_alike(keys: Sequence[str]) -> Indices:
    """For each key, the place of the first that equals it. An empty one equals no other."""
    import pandas as pd

    values = keys.numbers if isinstance(keys, Digits) else np.array(keys, dtype=object)
    codes, everyone = pd.factorize(values)[0], np.arange(len(keys))
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))  # codes count up as they first occur
    return np.where(values.astype(bool), firsts[codes], everyone)


def refuse_or_note(problems: Sequence[str], skip_bad: bool, what: str = "file") -> list[str]:
    """One error that names every bad file; with `skip_bad`, a note that does."""
    if not problems:
        return []
    lines = "".join(f"\n  {problem}" for problem in problems[:MOST_NAMED]) + "\n  ..." * (len(problems) > MOST_NAMED)
    if skip_bad:
        return [f"Skipped {len(problems)} bad {what}(s):{lines}"]
    raise ShoalError(
        f"{len(problems)} {what}(s) can't be used:{lines}\nFix them, or add --skip-bad to go on without them."
    )
