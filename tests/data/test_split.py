import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shoal import ShoalError
from shoal.data.ground import EARTH, Footprints
from shoal.data.samples import Samples
from shoal.data.split import leaked_into_test, make_split, outer_splits, weaknesses


def samples_of(count, **fields):
    names = [f"s{number}" for number in range(count)]
    plain = {"subjects": [""] * count, "splits": [""] * count, "inputs": names, "labels": names, "strata": [0] * count}
    return Samples(names, **{**plain, **fields})


def parts_of(samples, seed):
    """Every set that is trained on, beside what is held out from it."""
    for split in [make_split(samples, seed), *outer_splits(samples, 3, seed)]:
        yield split.seen, split.test
        yield from ((fold.train, fold.validation) for fold in split.folds)


@given(people=st.integers(12, 30), copied=st.lists(st.integers(0, 10**6), max_size=12), seed=st.integers(0, 9))
def test_no_subject_and_no_copy_crosses_any_split_and_copies_join_no_people(people, copied, seed):
    subjects, inputs = np.arange(4 * people) // 4, np.arange(4 * people)
    for number in copied:
        inputs[number % len(inputs)] = inputs[number // 1000 % len(inputs)]
    samples = samples_of(len(inputs), subjects=[f"p{s}" for s in subjects], inputs=[f"i{i}" for i in inputs])
    assert len(set(samples.units)) == people
    tests = np.concatenate([split.test for split in outer_splits(samples, 3, seed)])
    assert sorted(tests) == list(range(len(inputs)))
    for trained, held in parts_of(samples, seed):
        assert len(trained) >= len(inputs) / 4
        assert not set(subjects[trained]) & set(subjects[held])
        assert not set(inputs[trained]) & set(inputs[held])


@given(
    shape=st.tuples(st.integers(6, 12), st.integers(6, 12)),
    step=st.sampled_from([0.5, 0.75, 1.0]),
    dates=st.integers(1, 2),
    seed=st.integers(0, 9),
)
def test_no_ground_crosses_a_split_and_overlapping_chips_stay_usable(shape, step, dates, seed):
    origins = np.tile(np.argwhere(np.ones(shape)) * step, (dates, 1))
    corners = origins[:, None] + np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    samples = samples_of(len(origins), footprints=Footprints([EARTH] * len(origins), corners))
    split = make_split(samples, seed)
    for trained, held in [(split.seen, split.test), (split.folds[0].train, split.folds[0].validation)]:
        assert np.abs(origins[trained][:, None] - origins[held]).max(axis=-1).min() >= 1
    assert len(split.test) > 0.08 * len(samples)
    assert len(split.final) == len(samples) - len(split.test) if step == 1 else len(split.final) > 0.45 * len(samples)


@given(counts=st.lists(st.integers(1, 12), min_size=2, max_size=8), levels=st.integers(1, 5), seed=st.integers(0, 99))
def test_unshared_data_is_never_refused_and_every_class_and_category_is_trained_on(counts, levels, seed):
    classes = np.repeat(np.arange(len(counts) + 1), [30, *counts])
    category = np.minimum(np.random.default_rng(seed).permutation(len(classes)) // 2, levels)  # of two rows each
    split = make_split(samples_of(len(classes), strata=classes.tolist(), categories=[classes, category]), seed)
    assert len(split.final) + len(split.test) == len(classes)
    assert len(split.test) >= 3
    assert (set(classes[split.final]), set(category[split.final])) == (set(classes), set(category))


@pytest.mark.parametrize("count", range(3, 12))
def test_three_distinct_samples_are_enough(count):
    split = make_split(samples_of(count, strata=list(range(count)), categories=[np.arange(count)]), 0)
    assert min(len(split.test), len(split.folds[0].train), len(split.folds[0].validation)) >= 1


def test_a_copy_does_not_move_a_row_in_time():
    samples = samples_of(20, inputs=[f"i{row % 19}" for row in range(20)], order=np.arange(20.0))
    split = make_split(samples, 0)
    assert (split.test.tolist(), split.final.tolist()) == ([16, 17, 18, 19], list(range(1, 16)))


def test_rows_marked_for_training_are_not_tested_on_while_others_are_open():
    assert make_split(samples_of(40, splits=["train"] * 20 + [""] * 20), 0).test.min() >= 20


def test_every_class_gets_its_share_and_rare_ones_are_trained_on():
    strata = np.repeat(range(5), [100, 100, 100, 4, 2])
    split = make_split(samples_of(306, strata=strata.tolist()), 0)
    assert np.bincount(strata[split.test])[:3].tolist() == [20, 20, 20]
    assert set(strata[split.folds[0].train]) == set(range(5))


def test_the_split_seed_moves_the_split():
    first, again, other = (make_split(samples_of(50), seed).test.tolist() for seed in (0, 0, 1))
    assert first == again != other


def test_the_users_split_is_obeyed_and_its_leaks_are_named():
    splits = ["train", "train", "val", "test", "test"]
    samples = samples_of(5, splits=splits, subjects=list("abcad"), inputs=list("vwxyw"))
    split = make_split(samples, 0)
    assert (split.final.tolist(), split.folds[0].validation.tolist(), split.test.tolist()) == ([0, 1], [2], [3, 4])
    assert leaked_into_test(samples, split).tolist() == [4]
    notes = " ".join(weaknesses(samples, split))
    for part in (
        "both training and test: a",
        "copy training ones: s4",
        "all kept, by path: s1 = s4",
    ):
        assert part in notes


def test_leaves_one_subject_out():
    samples = samples_of(8, subjects=list("aabbccdd"))
    tests = sorted(split.test.tolist() for split in outer_splits(samples, "subject", 0))
    assert tests == [[], [0, 1], [2, 3], [4, 5], [6, 7]]


def test_too_few_subjects_are_refused_and_not_mixed():
    with pytest.raises(ShoalError, match=r"2 subject\(s\).*--group none"):
        make_split(samples_of(20, subjects=list("ab") * 10), 0)
