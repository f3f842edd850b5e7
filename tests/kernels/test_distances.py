import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from odlib.kernels.distances import nth_distance


@given(st.integers(0, 150), st.integers(0, 40), st.integers(1, 7), st.sampled_from([0, 2, 10]))
def test_the_nth_distance_is_that_of_a_full_sort(row_count, point_count, dimensions, n):
    random = np.random.default_rng(row_count)
    rows = random.normal(size=(row_count, dimensions)).round()
    points = random.normal(size=(point_count, dimensions)).round()
    units = random.uniform(0.001, 2, point_count)
    ordered = np.sort(cdist(rows, points) / units, axis=1)
    expected = ordered[:, n] if n < point_count else np.full(row_count, np.inf)
    np.testing.assert_allclose(nth_distance(rows, points, n, units), expected, rtol=1e-5)
