"""Splits that no source crosses, and what is wrong with the user's own.

Whole units are dealt out. What still shares a source with a held-out sample is then left out of training.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shoal.data.samples import Indices, Samples
from shoal.errors import ShoalError, listing

STRANGERS = {
    "subject": "people or scenes",
    "group": "scenes",
    "recording": "recordings",
}  # what a split by them tests on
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

    @cached_property
    def seen(self) -> Indices:
        return np.flatnonzero(np.bincount(np.concatenate([self.final, self.folds[0].validation])))


def make_split(samples: Samples, seed: int) -> Split:
    """The user's split where they gave one, and Shoal's for what they left open."""
    if samples.order is not None:
        return _by_time(samples, samples.order)
    given = samples.marks
    test, validation = np.flatnonzero(given == "test"), np.flatnonzero(given == "val")
    rest = np.flatnonzero((given != "test") & (given != "val"))
    if len(test):  # a row with no split follows its subject, and is no way round for a copy
        test = np.union1d(test, np.flatnonzero((given == "") & np.isin(samples.units, samples.units[test])))
        rest = _without(rest, np.union1d(test, np.flatnonzero((given == "") & samples.sharing_a_source(test))))
    elif "all" not in given:
        _need(samples, rest, 2 if len(validation) else 3, "training, validation and test")
        test = _without_the_untrained(
            samples, _deal(samples, _open_to_testing(samples, rest), TEST_PARTS, seed)[0], rest
        )
        rest = _apart(samples, rest, test)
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
    return [_with_validation(samples, _apart(samples, everyone, test), test, seed) for test in tests]


def leaked_into_test(samples: Samples, split: Split) -> Indices:
    """The test samples that copy one outside the test set, or lie on its ground."""
    return split.test[samples.sharing_a_source(split.seen)[split.test]]


def weaknesses(samples: Samples, split: Split) -> list[str]:
    """What a reader of the test score should know about the split."""
    notes = []
    if len(split.test) == 0:
        notes.append("Every sample is marked for training, so there is no test score.")
    elif not samples.has_subjects:
        notes.append(f"No {samples.group}s are known, so the score is not tested on new {STRANGERS[samples.group]}.")
    elif unnamed := samples.subjects.count(""):
        notes.append(f"{unnamed} sample(s) have no {samples.group}. Each is treated as one of its own.")
    parts = {
        "test": (split.test, split.seen),
        "validation": (split.folds[0].validation, split.folds[0].train),
    }
    for name, (held, others) in parts.items() if samples.has_subjects else ():
        shared = sorted(({samples.subjects[i] for i in held} & {samples.subjects[i] for i in others}) - {""})
        if shared:
            notes.append(
                f"Your split leaks: these {samples.group}s are in both training and {name}: {listing(shared)}."
            )
    if leaked := [samples.names[index] for index in leaked_into_test(samples, split)]:
        what = "copy training ones" + (" or lie on their ground" if samples.footprints else "")
        notes.append(f"Your split leaks: {len(leaked)} test sample(s) {what}: {listing(leaked)}.")
    if unused := len(samples) - len(split.seen) - len(split.test):
        notes.append(f"{unused} sample(s) copy or overlap test samples, and are left out of training.")
    copies = samples.copies()
    if copies:
        example = " and ".join(samples.names[index] for index in copies[0][:2])
        notes.append(
            f"{len(copies)} input(s) occur more than once, as exact or altered copies ({samples.called} {example}). "
            "Shoal never puts copies on both sides."
        )
    alike = ([index for index in members if samples.inputs[index] == samples.inputs[members[0]]] for members in copies)
    if conflicts := [members for members in alike if len({samples.labels[index] for index in members}) > 1]:
        names = [" = ".join(samples.names[index] for index in members[:3]) for members in conflicts]
        notes.append(f"Copies with conflicting labels, all kept, by {samples.called}: {listing(names, 5)}.")
    return notes


def _by_time(samples: Samples, times: NDArray[np.float64]) -> Split:
    """The latest samples are tested on, and the latest of the rest validate. Equal times stay together."""

    def late(among: Indices, parts: int, kept: int) -> Indices:
        distinct, counts = np.unique(times[among], return_counts=True)
        if len(distinct) <= kept:
            raise ShoalError("--order-by needs at least three different times: for training, validation and test.")
        first_late = kept + np.abs(counts.cumsum()[kept - 1 : -1] - len(among) * (1 - 1 / parts)).argmin()
        return np.extract(times[among] >= distinct[first_late], among)

    test = late(np.arange(len(times)), TEST_PARTS, 2)
    rest = _apart(samples, np.arange(len(times)), test)
    return Split((_fold(samples, rest, late(rest, VALIDATION_PARTS, 1)),), rest, test)


def _open_to_testing(samples: Samples, rest: Indices) -> Indices:
    """Where the user has marked some samples for training and left others open, the test comes from the others."""
    marked = samples.marks != ""
    unmarked = rest[~np.isin(samples.units[rest], samples.units[marked])]
    return unmarked if samples.count_units(unmarked) >= TEST_PARTS else rest


def _with_validation(samples: Samples, rest: Indices, test: Indices, seed: int) -> Split:
    _need(samples, rest, 2, "training and validation")
    parts = (_without_the_untrained(samples, part, rest) for part in _deal(samples, rest, VALIDATION_PARTS, seed))
    return Split(tuple(_fold(samples, rest, part) for part in parts), rest, test)


def _fold(samples: Samples, among: Indices, validation: Indices) -> Fold:
    """A validation that overlaps its training steers a little worse, which is better than nothing to train on."""
    train = among[~samples.sharing_a_source(validation)[among]]
    return Fold(train if len(train) else _without(among, validation), validation)


def _apart(samples: Samples, among: Indices, test: Indices) -> Indices:
    """What can be trained on beside this test set."""
    rest = among[~samples.sharing_a_source(test)[among]]
    if samples.count_units(rest) < min(2, samples.count_units(_without(among, test))):
        fix = "Use --group none to split by the ground and the originals" if samples.has_subjects else "Add other data"
        raise ShoalError(
            "Nearly every sample copies or overlaps a test sample, so nothing is left to train on. "
            f"{fix}, or give a split of your own."
        )
    return rest


def _without_the_untrained(samples: Samples, held: Indices, among: Indices) -> Indices:
    """Gives units back to training until it has every category, as long as half of them stay held out."""
    spare = samples.count_units(held) // 2
    is_trained = np.zeros(len(samples), dtype=bool)
    is_trained[among] = True
    is_trained[held] = False
    for codes in samples.categories:
        while spare:
            counts = np.bincount(codes[is_trained] + 1, minlength=codes.max() + 2)
            lacking = held[(codes[held] >= 0) & (counts[codes[held] + 1] == 0)]
            if len(lacking) == 0:
                break
            returned = samples.units[held] == samples.units[lacking[0]]
            is_trained[held[returned]] = True
            held, spare = held[~returned], spare - 1
    return held


def _without(rows: Indices, others: Indices) -> Indices:
    return rows[np.isin(rows, others, invert=True, kind="table")]


def _numbered(values: Indices) -> Indices:
    """From 0 and in their order, as `np.unique` would, without its sort."""
    return np.asarray((np.bincount(values) > 0).cumsum()[values] - 1)


def _need(samples: Samples, among: Indices, count: int, purpose: str) -> None:
    found = samples.count_units(among)
    if found < count:
        what = "subject(s)" if samples.has_subjects else "distinct sample(s)"
        fix = "Add subjects, or use --group none for a score on known ones." if samples.has_subjects else "Add data."
        raise ShoalError(f"There are {found} {what} for {purpose}, which takes at least {count}. {fix}")


def _deal(samples: Samples, among: Indices, parts: int, seed: int) -> list[Indices]:
    """Deal whole units out like cards, stratum by stratum, and keep the most even of several deals."""
    units = _numbered(samples.units[among])
    strata = _numbered(np.asarray(samples.strata)[among])
    count, totals = int(units.max()) + 1, np.bincount(strata)
    parts = min(parts, count)
    ranks = np.full(count, len(totals), dtype=np.uint16)  # of each unit's rarest stratum
    np.minimum.at(ranks, units, totals.argsort(kind="stable").argsort().astype(np.uint16)[strata])
    rng = np.random.default_rng(seed)

    def deal() -> Indices:
        shuffled = rng.random(count).argsort()
        places = np.empty(count, dtype=np.intp)
        places[shuffled[ranks[shuffled].argsort(kind="stable")]] = np.arange(count)
        hands: Indices = ((places + rng.integers(parts)) % parts)[units]
        return hands

    def unevenness(hands: Indices) -> float:
        held = np.bincount(hands * len(totals) + strata, minlength=parts * len(totals)).reshape(parts, -1)
        untrainable = (held[0] == totals).sum()  # the first part is held out, and must not take a whole stratum
        lost = (samples.sharing_a_source(among[hands == 0])[among] & (hands != 0)).sum()
        return float(((held - totals / parts) ** 2 / totals).sum() + len(among) * untrainable + lost)

    deals = [deal() for _ in range(np.clip(1_000_000 // len(among), 1, 64))]
    hands = min(deals, key=unevenness) if len(deals) > 1 else deals[0]
    return [among[hands == part] for part in range(parts)]
