import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from shoal import ShoalError
from shoal.data.samples import Samples
from shoal.data.split import copied_into_test, make_split, outer_splits, weaknesses


def samples_of(count, **fields):
    names = [f"s{number}" for number in range(count)]
    plain = {"subjects": [""] * count, "splits": [""] * count, "inputs": names, "labels": names, "strata": [0] * count}
    return Samples(names, **{**plain, **fields})


ROWS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 200), st.integers(0, 3)), min_size=8, max_size=50)


@given(rows=ROWS, seed=st.integers(0, 9))
def test_no_subject_and_no_copy_crosses_any_split(rows, seed):
    subjects, inputs, strata = zip(*rows, strict=True)
    samples = samples_of(
        len(rows), subjects=[f"p{s}" for s in subjects], inputs=[f"i{i}" for i in inputs], strata=strata
    )
    assume(len(set(samples.units)) >= 4)
    folds = outer_splits(samples, 3, seed)
    assert sorted(np.concatenate([split.test for split in folds])) == list(range(len(rows)))
    for split in [make_split(samples, seed), *folds]:
        for fold in split.folds:
            parts = [fold.train, fold.validation, split.test]
            assert sorted(np.concatenate(parts)) == list(range(len(rows)))
            assert len(fold.train) and len(fold.validation)
            for keys in (subjects, inputs):
                assert sum(len({keys[index] for index in part}) for part in parts) == len(set(keys))
        assert not set(split.final) & set(split.test)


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
    assert copied_into_test(samples, split).tolist() == [4]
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
