import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from odlib.kernels.density import Patterns
from odlib.kernels.tiles import apply


def brute_force(patterns, x):
    distances = ((x[:, None].astype(np.float64) - patterns.centres) ** 2).sum(axis=2)
    exponents = patterns.log_weights - distances / (2 * patterns.sigmas**2)
    return np.stack([logsumexp(exponents[:, patterns.classes == k], axis=1) for k in range(patterns.class_count)], 1)


def network(random, count, dimensions, classes, sigmas):
    centres = random.normal(size=(count, dimensions))
    return Patterns.from_arrays(centres, random.normal(size=count), sigmas, np.arange(count) % classes, classes)


@given(
    seed=st.integers(0, 1000),
    rows=st.integers(1, 150),
    count=st.integers(3, 200),
    dimensions=st.integers(1, 20),
    classes=st.integers(1, 3),
    sigma=st.sampled_from([0.003, 0.3, 30]),
    deviations=st.sampled_from([1, 10, 1e6, 1e12]),
)
def test_matches_float64_brute_force(seed, rows, count, dimensions, classes, sigma, deviations):
    random = np.random.default_rng(seed)
    patterns = network(random, count, dimensions, classes, sigma * random.choice([1, 1.5, 2], count))
    x = (random.normal(size=(rows, dimensions)) * deviations).astype(np.float32)
    np.testing.assert_allclose(apply(patterns.log_density, x), brute_force(patterns, x), rtol=3e-6, atol=1e-5)


def test_the_log_ratio_survives_a_million_deviations():
    random = np.random.default_rng(0)
    patterns = network(random, 300, 8, 2, 0.3)
    x = (random.normal(size=(200, 8)) * 1e6).astype(np.float32)
    ours, exact = np.diff(apply(patterns.log_density, x)), np.diff(brute_force(patterns, x))
    np.testing.assert_allclose(ours, exact, atol=1e-4 * np.abs(exact).mean())


def test_a_far_row_does_not_change_its_neighbours():
    random = np.random.default_rng(0)
    patterns = network(random, 77, 5, 2, random.choice([0.2, 0.4], 77))
    x = random.normal(size=(20, 5)).astype(np.float32)
    beside_far = apply(patterns.log_density, np.vstack([x, np.full((1, 5), 1e9)]))
    np.testing.assert_array_equal(beside_far[:-1], apply(patterns.log_density, x))


def test_joined_networks_add_their_densities():
    random = np.random.default_rng(0)
    parts = [network(random, 40, 3, 2, sigma) for sigma in (0.2, 0.9)]
    x = random.normal(size=(30, 3))
    summed = np.logaddexp(*(apply(part.log_density, x) for part in parts))
    np.testing.assert_allclose(apply(Patterns.join(parts).log_density, x), summed, atol=1e-5)


def test_a_class_without_patterns_has_no_density():
    densities = apply(Patterns.from_arrays(np.zeros((1, 2)), 0.0, 1.0, 1, 2).log_density, np.zeros((1, 2)))
    assert densities.tolist() == [[-np.inf, 0.0]]


def test_refuses_rows_of_another_width():
    with pytest.raises(ValueError, match="2 dimensions, not 3"):
        apply(Patterns.from_arrays(np.zeros((1, 2)), 0.0, 1.0, 0, 1).log_density, np.zeros((1, 3)))
