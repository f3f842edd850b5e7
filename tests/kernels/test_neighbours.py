import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from odlib.kernels.neighbours import LabelledPoints
from odlib.kernels.tiles import from_tiles, to_tiles


@given(st.integers(1, 150), st.integers(1, 90), st.integers(1, 9), st.integers(1, 12), st.integers(0, 99))
def test_neighbours_equal_a_stable_sort(rows, size, dimensions, count, seed):
    rng = np.random.default_rng(seed)
    # Small whole numbers have exact distances, and many ties.
    x, points = (rng.integers(-4, 5, (n, dimensions)) for n in (rows, size))
    classes = rng.integers(0, 3, size)
    found, closest = LabelledPoints.from_arrays(points, classes, 3).nearest(to_tiles(x), count)
    squares = cdist(x, points, "sqeuclidean")
    expected = classes[np.argsort(squares, axis=1, kind="stable")[:, :count]]
    expected = np.pad(expected, ((0, 0), (0, count - expected.shape[1])), constant_values=-1)
    np.testing.assert_array_equal(from_tiles(found, rows), expected)
    by_class = [squares[:, classes == k].min(axis=1, initial=np.inf) for k in range(3)]
    np.testing.assert_array_equal(from_tiles(closest, rows).T, by_class)
