"""Splits that no subject and no copy crosses, and what is wrong with the user's own."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shoal.data.samples import Indices, Samples, first_alike
from shoal.errors import ShoalError, listing

TEST_PARTS = 5  # a fifth is for testing,
VALIDATION_PARTS = 5  # and a fifth of the rest for validation


@dataclass(frozen=True)
class Fold:
    train: Indices
    validation: Indices


@dataclass(frozen=True)
class Split:
    """`folds[0]` is the validation split. The others rotate it, for a search that can afford them."""

    folds: tuple[Fold, ...]
    final: Indices  # what the final model trains on
    test: Indices

    @property
    def seen(self) -> Indices:
        return np.union1d(self.folds[0].train, self.folds[0].validation)


def make_split(samples: Samples, seed: int) -> Split:
    """The user's split where they gave one, and Shoal's for what they left open."""
    if samples.order is not None:
        return _by_time(samples.order[first_alike(samples.inputs)])
    given = np.array(samples.splits)
    test, validation = np.flatnonzero(given == "test"), np.flatnonzero(given == "val")
    rest = np.flatnonzero((given != "test") & (given != "val"))
    if len(test) == 0:
        _need(samples, rest, 2 if len(validation) else 3, "training, validation and test")
        test = _deal(samples, rest, TEST_PARTS, seed)[0]
    else:  # a row with no split follows its subject or its copy
        unassigned = rest[given[rest] == ""]
        test = np.union1d(test, unassigned[np.isin(samples.units[unassigned], samples.units[test])])
    rest = np.setdiff1d(rest, test)
    if len(validation) == 0:
        return _with_validation(samples, rest, test, seed)
    _need(samples, rest, 1, "training")
    return Split((Fold(rest, validation),), rest, test)


def outer_splits(samples: Samples, folds: int | str, seed: int) -> list[Split]:
    """One split for each test fold, then one with no test part, for the model that is kept."""
    everyone = np.arange(len(samples))
    if folds == "subject" and not samples.has_subjects:
        raise ShoalError("--folds subject needs a subject column. Name one with --group, or give a number.")
    count = len(np.unique(samples.units)) if isinstance(folds, str) else folds
    _need(samples, everyone, max(count, 4 if count == 2 else 3), f"{count} folds")
    tests = [*_deal(samples, everyone, count, seed), everyone[:0]]
    return [_with_validation(samples, np.setdiff1d(everyone, test), test, seed) for test in tests]


def copied_into_test(samples: Samples, split: Split) -> Indices:
    """The test samples whose input also occurs outside the test set."""
    seen = {samples.inputs[index] for index in split.seen}
    return split.test[[samples.inputs[index] in seen for index in split.test]]


def weaknesses(samples: Samples, split: Split) -> list[str]:
    """What a reader of the test score should know about the split."""
    notes = []
    if not samples.has_subjects:
        notes.append("No subjects are known, so the score is not tested on new people or scenes.")
    elif unnamed := samples.subjects.count(""):
        notes.append(f"{unnamed} sample(s) have no subject. Each is treated as a subject of its own.")
    parts = {
        "test": (split.test, split.seen),
        "validation": (split.folds[0].validation, split.folds[0].train),
    }
    for name, (held, others) in parts.items():
        shared = sorted(({samples.subjects[i] for i in held} & {samples.subjects[i] for i in others}) - {""})
        if shared:
            notes.append(f"Your split leaks: these subjects are in both training and {name}: {listing(shared)}.")
    if leaked := [samples.names[index] for index in copied_into_test(samples, split)]:
        notes.append(f"Your split leaks: {len(leaked)} test sample(s) copy training ones: {listing(leaked)}.")
    copies = samples.copies()
    if copies:
        notes.append(f"{len(copies)} input(s) occur more than once. Shoal never splits copies apart.")
    conflicts = [members for members in copies if len({samples.labels[index] for index in members}) > 1]
    if conflicts:
        names = [" = ".join(samples.names[index] for index in members[:3]) for members in conflicts]
        notes.append(f"Copies with conflicting labels, all kept, by {samples.called}: {listing(names, 5)}.")
    return notes


def _by_time(times: NDArray[np.float64]) -> Split:
    """The latest samples are tested on, and the latest of the rest validate. Equal times stay together."""

    def cut(among: Indices, parts: int, kept: int) -> tuple[Indices, Indices]:
        distinct, counts = np.unique(times[among], return_counts=True)
        if len(distinct) <= kept:
            raise ShoalError("--order-by needs at least three different times: for training, validation and test.")
        first_late = kept + np.abs(counts.cumsum()[kept - 1 : -1] - len(among) * (1 - 1 / parts)).argmin()
        return among[times[among] < distinct[first_late]], among[times[among] >= distinct[first_late]]

    rest, test = cut(np.arange(len(times)), TEST_PARTS, 2)
    return Split((Fold(*cut(rest, VALIDATION_PARTS, 1)),), rest, test)


def _with_validation(samples: Samples, rest: Indices, test: Indices, seed: int) -> Split:
    _need(samples, rest, 2, "training and validation")
    parts = _deal(samples, rest, VALIDATION_PARTS, seed)
    return Split(tuple(Fold(np.setdiff1d(rest, part), part) for part in parts), rest, test)


def _need(samples: Samples, among: Indices, count: int, purpose: str) -> None:
    found = len(np.unique(samples.units[among]))
    if found < count:
        what = "subject(s)" if samples.has_subjects else "distinct sample(s)"
        fix = "Add subjects, or use --group none for a score on known ones." if samples.has_subjects else "Add data."
        raise ShoalError(f"There are {found} {what} for {purpose}, which takes at least {count}. {fix}")


def _deal(samples: Samples, among: Indices, parts: int, seed: int) -> list[Indices]:
    """Deal whole units out like cards, stratum by stratum, and keep the most even of several deals."""
    units = np.unique(samples.units[among], return_inverse=True)[1]
    strata = np.unique(np.array(samples.strata)[among], return_inverse=True)[1]
    count, totals = units.max() + 1, np.bincount(strata)
    parts = min(parts, count)
    rarest = np.full(count, np.inf)
    np.minimum.at(rarest, units, totals[strata] + strata / len(totals))
    rng = np.random.default_rng(seed)

    def deal() -> Indices:
        places = np.lexsort((rng.random(count), rarest)).argsort()
        hands: Indices = ((places + rng.integers(parts)) % parts)[units]
        return hands

    def unevenness(hands: Indices) -> float:
        held = np.bincount(hands * len(totals) + strata, minlength=parts * len(totals)).reshape(parts, -1)
        untrainable = (held[0] == totals).sum()  # the first part is held out, and must not take a whole stratum
        return float(((held - totals / parts) ** 2 / totals).sum() + len(among) * untrainable)

    hands = min((deal() for _ in range(np.clip(1_000_000 // len(among), 1, 64))), key=unevenness)
    return [among[hands == part] for part in range(parts)]
