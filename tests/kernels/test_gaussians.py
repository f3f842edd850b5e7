import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from odlib.kernels.gaussians import Gaussians, distances
from odlib.kernels.tiles import apply, from_tiles, to_tiles


@given(st.integers(1, 140), st.integers(1, 11), st.integers(1, 4), st.integers(0, 99))
def test_the_square_is_twice_minus_the_best_log_density_plus_a_constant(rows, columns, components, seed):
    random = np.random.default_rng(seed)
    means = random.normal(size=(components, columns))
    roots = random.normal(size=(components, columns, columns))
    covariances = roots @ roots.mT + np.eye(columns)
    shares = random.dirichlet(np.full(components, 5))
    x = random.normal(size=(rows, columns)).astype(np.float32)

    def log_density(points):
        each = zip(means, covariances, shares, strict=True)
        return np.max([np.atleast_1d(multivariate_normal(m, c).logpdf(points)) + np.log(s) for m, c, s in each], axis=0)

    exact = 1 + 2 * (log_density(means).max() - log_density(x))
    np.testing.assert_allclose(apply(Gaussians.from_moments(means, covariances, shares), x)[:, 0] ** 2, exact, 1e-4)


@given(st.integers(1, 140), st.integers(1, 11), st.integers(0, 99))
def test_distances_between_rows(rows, columns, seed):
    x, y = np.random.default_rng(seed).normal(size=(2, rows, columns)).astype(np.float32)
    found = from_tiles(distances(to_tiles(x), to_tiles(y)), rows)[:, 0]
    np.testing.assert_allclose(found, np.linalg.norm(x - y, axis=1), 1e-5)
