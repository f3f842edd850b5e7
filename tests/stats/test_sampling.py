import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from odlib.stats.sampling import NEVER_HELD_OUT, hold_out, in_proportion, inlier_shards, stratified_folds

labels = st.lists(st.integers(-1, 4), min_size=1, max_size=80).map(np.array)


@given(st.integers(1, 50), st.integers(1, 9))
def test_shards_divide_the_rows_evenly(rows, count):
    shards = inlier_shards(np.arange(rows) * 2, count, seed=0)
    assert sorted(np.concatenate(shards)) == list(range(0, 2 * rows, 2))
    assert len(shards) == min(rows, count)
    assert np.ptp([len(shard) for shard in shards]) <= 1


@given(labels, st.integers(2, 10))
def test_every_training_fold_holds_every_class(y, count):
    folds = stratified_folds(y, count, seed=0)
    assert (folds[y == -1] == NEVER_HELD_OUT).all()
    assert all(set(y[folds != k]) == set(y) for k in range(count))
    for rows in (folds[y == k] for k in range(5) if (y == k).sum() > 1):
        assert np.ptp(np.bincount(rows, minlength=count)) <= 1


@given(labels, st.floats(0.01, 0.99))
def test_a_class_of_two_or_more_is_on_both_sides(y, share):
    held = hold_out(y, share, seed=0)
    assert set(y[~held]) == set(y)
    assert set(y[held]) == {k for k in range(5) if (y == k).sum() > 1}


def test_a_sample_in_proportion_undoes_the_surplus_of_rare_rows():
    rows = in_proportion(np.repeat([10.0, 1.0], 5000), seed=0)
    assert (rows < 5000).sum() == 5000
    assert 400 < (rows >= 5000).sum() < 600
    assert len(in_proportion(np.ones(100), seed=0, most=30)) == 30
