import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from odlib.kernels.centres import Centres
from odlib.kernels.tiles import apply


@st.composite
def centres_and_rows(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    count, rows, columns = draw(st.integers(1, 40)), draw(st.integers(1, 150)), draw(st.integers(1, 9))
    points, shares = rng.normal(size=(count, columns)), rng.dirichlet(np.ones(count))
    return Centres(points.astype("f4"), shares.astype("f4")), (2 * rng.normal(size=(rows, columns))).astype("f4")


@given(centres_and_rows())
def test_the_nearest_centre_matches_brute_force(case):
    centres, x = case
    squared = cdist(x, centres.points, "sqeuclidean")
    distance, which = apply(centres.nearest, x).T
    np.testing.assert_allclose(distance**2, squared.min(axis=1), atol=1e-4)
    np.testing.assert_allclose(squared[np.arange(len(x)), which.astype(int)], squared.min(axis=1), atol=1e-4)


@given(centres_and_rows(), st.floats(0.02, 0.6))
def test_the_distance_to_a_share_matches_sorting(case, share):
    centres, x = case
    squared = cdist(x, centres.points, "sqeuclidean")
    taken = np.diff(np.minimum(centres.shares[squared.argsort(axis=1)].cumsum(axis=1), share), prepend=0)
    expected = np.sqrt((np.sort(squared, axis=1) * taken).sum(axis=1) / share)
    found = apply(lambda tiles: centres.distance_to_shares(tiles, [share]), x)[:, 0]
    np.testing.assert_allclose(found, expected, rtol=0.01, atol=0.02)


def test_fitting_finds_clusters_and_leaves_strays_out():
    rng = np.random.default_rng(0)
    rows = (np.repeat([0, 5, 40], [700, 290, 10])[:, None] + rng.normal(0, 0.1, (1000, 2))).astype("f4")
    centres = Centres.fit(rows, 10, rng, kept=0.95)
    assert centres.points.max() < 6
    assert centres.shares[centres.points[:, 0] < 2].sum() == pytest.approx(0.7, abs=0.04)


def test_equal_rows_give_one_centre():
    centres = Centres.fit(np.ones((50, 3), "f4"), 5, np.random.default_rng(0))
    assert (centres.points.tolist(), centres.shares.tolist()) == ([[1, 1, 1]], [1])
