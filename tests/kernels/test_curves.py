import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odlib.kernels.curves import Curves
from odlib.kernels.tiles import apply, to_tiles


@given(st.integers(0, 999), st.integers(1, 150), st.lists(st.integers(1, 40), min_size=1, max_size=5))
def test_curves_match_interpolation(seed, rows, knot_counts):
    rng = np.random.default_rng(seed)
    columns = [(np.sort(rng.normal(size=n).astype(np.float32)), rng.normal(size=n)) for n in knot_counts]
    x = (rng.normal(size=(rows, len(columns))) * rng.choice([1, 1e12], (rows, 1))).astype(np.float32)
    expected = np.column_stack([np.interp(values, *column) for values, column in zip(x.T, columns, strict=True)])
    np.testing.assert_allclose(apply(Curves.through(columns), x), expected, atol=2e-5)
    parts = to_tiles(x[:, :1]), to_tiles(x[:, 1:])
    np.testing.assert_allclose(Curves.through(columns).highest(*parts).ravel()[:rows], expected.max(axis=1), atol=2e-5)


def test_knots_may_be_unordered_repeated_or_all_but_equal():
    curves = Curves.through([(np.array([1, 0, 1e-44, 1]), np.array([5, 2, 3, 9]))])
    assert apply(curves, np.array([[-1], [0], [2]], np.float32)).ravel() == pytest.approx([2, 2, 5], abs=1)


def test_the_width_is_checked():
    with pytest.raises(ValueError, match="1 columns, not 2"):
        Curves.through([(np.zeros(1), np.zeros(1))])(to_tiles(np.zeros((1, 2))))
