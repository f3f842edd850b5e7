import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from odlib.stats.splitters import LaterRows, RandomHoldOut, StratifiedFolds

labels = st.lists(st.integers(-1, 4), min_size=2, max_size=80).map(np.array)
seeds = st.integers(0, 99)


def classes_in(y):
    return set(y) - {-1}


@given(labels, st.integers(2, 10))
def test_folds_spread_each_class_evenly_and_train_on_every_one(y, count):
    splits = StratifiedFolds().splits(y, count, seed=0)
    assert all(classes_in(y[split.train]) == classes_in(y) for split in splits)
    assert all(sorted([*split.train, *split.test]) == list(range(len(y))) for split in splits)
    for k in classes_in(y):
        tested = [np.sum(y[split.test] == k) for split in splits]
        assert np.ptp(tested) <= 1
        assert sum(tested) == (np.sum(y == k) if np.sum(y == k) > 1 else 0)


@given(labels, st.floats(0.01, 0.99))
def test_a_class_of_two_or_more_is_on_both_sides(y, share):
    (split,) = RandomHoldOut(share).splits(y, 5, seed=0)
    assert set(y[split.train]) == set(y)
    assert set(y[split.test]) == {k for k in range(5) if (y == k).sum() > 1}


@given(seeds)
def test_a_group_stays_on_one_side(seed):
    random = np.random.default_rng(seed)
    y, groups = random.integers(-1, 2, 300), random.integers(0, 40, 300) * 7
    for splitter in StratifiedFolds(groups), RandomHoldOut(0.3, groups):
        for split in splitter.splits(y, 4, seed):
            assert len(split.test) and not set(groups[split.train]) & set(groups[split.test])


@given(labels, seeds)
def test_grouped_folds_still_train_on_every_class(y, seed):
    groups = np.random.default_rng(seed).integers(0, 4, len(y))
    assert all(classes_in(y[split.train]) == classes_in(y) for split in StratifiedFolds(groups).splits(y, 3, seed))


@given(seeds, st.integers(0, 20))
def test_later_rows_are_tested_after_the_gap_and_never_inform_a_feature(seed, gap):
    random = np.random.default_rng(seed)
    times, y = random.integers(0, 100, 400).astype(float), random.integers(0, 2, 400)
    times[:5] = np.nan
    splitter = LaterRows(times, (70.0,), gap)
    (split,) = splitter.splits(y, 4, seed)
    assert set(split.test) == set(np.flatnonzero(times >= 70))
    assert set(split.train) == set(np.flatnonzero(times < 70 - gap))

    parts = splitter.cross_fitting(y, 5, seed)
    assert sorted(np.concatenate([part.test for part in parts])) == list(range(400))
    for part in parts:
        assert (times[part.train] < 70 - gap).all()
        assert not (np.abs(times[part.train, None] - times[part.test]) <= gap).any()


def test_a_kind_that_appears_late_lends_its_first_row_to_training():
    (split,) = LaterRows(np.arange(8.0), (4.0,)).splits(np.array([0, 1, 0, 0, 0, 2, 2, 1]), 4, 0)
    assert (split.train.tolist(), split.test.tolist()) == ([0, 1, 2, 3, 5], [4, 6, 7])
