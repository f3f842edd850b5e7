import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from odlib.model.reference_sample import _nth_distance

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("n", [0, 2, 10])
def test_the_nth_distance_is_that_of_a_full_sort(n):
    rows = RANDOM.normal(size=(700, 5)).round()
    units = RANDOM.uniform(0.1, 2, len(rows))
    expected = np.sort(cdist(rows, rows) / units, axis=1)[:, n]
    np.testing.assert_allclose(_nth_distance(rows, rows, n, units), expected, atol=1e-5)


def test_the_distances_between_reviews_are_never_held_at_once():
    rows = RANDOM.normal(size=(8000, 5))
    tracemalloc.start()
    _nth_distance(rows, rows, 2)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(rows) ** 2 * 8 / 20
