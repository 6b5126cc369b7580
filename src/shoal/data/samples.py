"""What every kind of data says about its samples, so that they can be split and scored honestly."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shoal.errors import ShoalError

Indices = NDArray[np.intp]

MOST_NAMED = 1000  # problems in one message


@dataclass(frozen=True)
class Samples:
    names: Sequence[str]
    subjects: Sequence[str]  # empty where unknown
    splits: Sequence[str]  # the user's own "train", "val" or "test"; empty where Shoal is to choose
    inputs: Sequence[str]  # a digest of each input: equal for copies
    labels: Sequence[str]  # a digest of each label
    strata: Sequence[int]  # each split should get its share of every stratum
    order: NDArray[np.float64] | None = None  # with a time for each sample, the latest are tested on
    called: str = "path"  # what the names are

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def has_subjects(self) -> bool:
        return any(self.subjects)

    @cached_property
    def units(self) -> Indices:
        """A number for each sample, shared by all that a subject or a copy ties together."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        everyone = np.arange(len(self))
        ties = np.concatenate([first_alike(self.subjects), first_alike(self.inputs)])
        graph = coo_array((np.ones(len(ties)), (np.tile(everyone, 2), ties)), shape=(len(self), len(self)))
        return connected_components(graph, directed=False)[1].astype(np.intp)

    def copies(self) -> list[list[int]]:
        """Each set of samples with one input."""
        firsts, sets = first_alike(self.inputs), dict[int, list[int]]()
        for index in np.flatnonzero(np.bincount(firsts)[firsts] > 1).tolist():
            sets.setdefault(int(firsts[index]), []).append(index)
        return list(sets.values())


def first_alike(keys: Sequence[str]) -> Indices:
    firsts: dict[str, int] = {}
    return np.array([firsts.setdefault(key, index) if key else index for index, key in enumerate(keys)])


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
