import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from odlib.stats.sampling import in_proportion, inlier_shards


@given(st.integers(1, 50), st.integers(1, 9))
def test_shards_divide_the_rows_evenly(rows, count):
    shards = inlier_shards(np.arange(rows) * 2, count, seed=0)
    assert sorted(np.concatenate(shards)) == list(range(0, 2 * rows, 2))
    assert len(shards) == min(rows, count)
    assert np.ptp([len(shard) for shard in shards]) <= 1


def test_a_sample_in_proportion_undoes_the_surplus_of_rare_rows():
    rows = in_proportion(np.repeat([10.0, 1.0], 5000), seed=0)
    assert (rows < 5000).sum() == 5000
    assert 400 < (rows >= 5000).sum() < 600
    assert len(in_proportion(np.ones(100), seed=0, most=30)) == 30
